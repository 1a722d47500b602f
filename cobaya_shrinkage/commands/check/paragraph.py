"""`methods.tex`: a paragraph for the paper, and `methods.bib` with just what it cites."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cobaya_shrinkage.analysis.analysis import Analysis
from cobaya_shrinkage.commands.check.questions import MOST_SHOWN
from cobaya_shrinkage.commands.shared.page import load_template
from cobaya_shrinkage.commands.shared.wording import Measured, listed, roughly
from cobaya_shrinkage.statistics import Bins, JointBins
from cobaya_shrinkage.support.files import write_whole

_ESCAPES = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)
_ESTIMATORS = {
    "sample": "the sample covariance",
    "empirical_bayes": r"the mean of an inverse-Wishart posterior \citep{Hall2019} around a "
    "target, with its scale calibrated by cross-validation",
    "covariance_shrinkage": r"linear shrinkage of the covariance, following \citet{Looijmans2025}",
    "precision_shrinkage": r"linear shrinkage of its inverse, following \citet{Looijmans2025}",
    "nercome": r"NERCOME, following \citet{Looijmans2025}",
    "qis": r"quadratic-inverse shrinkage \citep{Ledoit2022}",
}
_PHYSICAL_WORDS = {"multipoles", "correlation", "bispectrum", "angular", "joint"}


def _measured(pair: Sequence[float]) -> str:
    return f"${Measured(*pair)}$".replace("±", r"\pm")


def _each(pairs: Mapping[str, Sequence[float]], most: int | None = None) -> str:
    return listed(
        [rf"{_measured(pairs[n])} for \texttt{{{n.translate(_ESCAPES)}}}" for n in [*pairs][:most]]
    )


def _phrases(analysis: Analysis) -> dict[str, str]:
    """Return a phrase for each kind of target."""
    bins, second = analysis.measurement.bins, analysis.measurement.approximate_mocks
    size = 0 if second is None else len(second)
    blocks = bins.blocks.values() if isinstance(bins, JointBins) else [bins]
    parts = {rf"{one.description} \citep{{{one.citation}}}": None for one in blocks if one.citation}
    return {
        "approximate": f"the covariance of {size} approximate mocks",
        "user": "a covariance of our own",
        "physical": f"the Gaussian covariance of {listed([*parts] or [Bins.description])}",
        "generic": "a generic covariance",
    }


def _kind(name: str) -> str:
    """Return the kind of one of the default estimator's targets, from its name."""
    words = set(name.split())
    if given := words & {"approximate", "user"}:
        return min(given)
    return "physical" if words & _PHYSICAL_WORDS else "generic"


def _target(analysis: Analysis) -> str:
    """Return the sentence on what the estimate was shrunk toward, if anything."""
    method, phrases = analysis.method, _phrases(analysis)
    shares: dict[str, float] = {}
    for name, weight in analysis.estimate.diagnostics.get("weights", {}).items():
        shares[_kind(name)] = shares.get(_kind(name), 0) + weight
    used = [kind for kind in shares if shares[kind] >= 0.005]
    if len(used) > 1:
        each = [rf"{100 * shares[kind]:.0f}\% to {phrases[kind]}" for kind in used]
        return f"Cross-validation weights the targets, giving {listed(each)}."
    if used:
        return f"The target is {phrases[used[0]]}, adjusted to the mocks."
    if analysis.measurement.approximate_mocks is not None:
        return f"The target is {phrases['approximate']}."
    if method.target_file or method.target == "gaussian":
        return f"The target is {phrases['user' if method.target_file else 'physical']}."
    return ""


def write_methods(sections: Sequence[Any], bibtex: str, folder: Path) -> None:
    """Write a paragraph for each assessment, and the entries of `bibtex` that they cite."""
    template = load_template("check/methods.tex", "<%", "%>", "<<", ">>", "<#", "#>")
    helpers = {"escapes": _ESCAPES, "measured": _measured, "each": _each, "target": _target}
    content = {"estimators": _ESTIMATORS, "most_shown": MOST_SHOWN, "several": len(sections) > 1}
    filled = (template.render(helpers | content, roughly=roughly, section=one) for one in sections)
    wrapper = textwrap.TextWrapper(100, break_long_words=False, break_on_hyphens=False)
    text = "\n\n".join(wrapper.fill(" ".join(words.split())) for words in filled)
    entries = {one[1]: one[0] for one in re.finditer(r"@\w+\{(\w+),.*?\n\}\n", bibtex, re.DOTALL)}
    cited = dict.fromkeys(re.findall(r"\\cite[pt](?:\[[^]]*\])*\{(\w+)\}", text))
    header = "% Needs natbib, and methods.bib. cobaya-bib lists what to cite for the rest of a run."
    write_whole(folder / "methods.tex", f"{header}\n{text}\n")
    write_whole(folder / "methods.bib", "".join(entries[key] for key in cited))
