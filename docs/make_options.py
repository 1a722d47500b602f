"""Write options.md from the commented YAML files beside the classes."""

import re
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "cobaya_shrinkage"
SECTIONS = {
    "Every likelihood": "ShrinkageLikelihood",
    "Multipoles, the BOSS presets and Demo": "Multipoles",
    "The BOSS presets": "Boss",
    "Demo": "Demo",
    "DataVector": "DataVector",
    "Emulator": "Emulator",
}
TOP = """<!-- Written by docs/make_options.py: edit the YAML files beside the classes. -->
# Options

Options are flat, and all are checked at start-up. This command prints all that one class takes,
with its default priors, and `cobaya-bib` prints what to cite:

```bash
cobaya-doc cobaya_shrinkage.Demo
```
"""


def row(paragraph):
    """Return a table's row for one comment and the options under it."""
    lines = paragraph.strip().splitlines()
    options = "<br>".join(f"`{line}`" for line in lines if not line.startswith("#"))
    meaning = " ".join(line.removeprefix("# ") for line in lines if line.startswith("#"))
    meaning = re.sub(r"([|*])", r"\\\1", meaning)
    return f"| {options} | {meaning} |\n"


def page():
    """Return the text of options.md."""
    text = TOP
    for title, name in SECTIONS.items():
        (path,) = FOLDER.rglob(f"{name}.yaml")
        paragraphs = path.read_text(encoding="utf-8").split("\n\n")
        text += f"\n## {title}\n\n| Option and default | Meaning |\n|---|---|\n"
        text += "".join(map(row, paragraphs))
    return text


if __name__ == "__main__":
    Path(__file__).with_name("options.md").write_text(page(), encoding="utf-8")
