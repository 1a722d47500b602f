"""`methods.tex`: a paragraph for the paper, and `methods.bib` with just what it cites."""

import re
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cobaya_shrinkage.analysis.analysis import Analysis
from cobaya_shrinkage.commands.shared.page import load_template
from cobaya_shrinkage.commands.shared.wording import Measured, listed, roughly, span
from cobaya_shrinkage.estimators.table import ESTIMATORS
from cobaya_shrinkage.statistics import Bins, JointBins
from cobaya_shrinkage.support.files import write_whole

_ESCAPES = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "ℓ": r"$\ell$"}
    | {sign: f"$\\{unicodedata.name(sign).split()[-1].lower()}$" for sign in "γθκξσχ"}
)
# By a word in a target's name. Any other target is a statistic's physical one.
_TARGETS = {"user": "a covariance of our own", "empirical": "diagonal"}
_TARGETS |= {"analytical": "the variance of Gaussian modes, with no shot noise"}
_TARGETS |= dict.fromkeys(("generic", "modes", "factors", "isotropic", "diagonal"), "a generic one")
_SECOND = "the covariance of {} approximate mocks"
_MOST_SEGMENTS = 6


def _measured(pair: Sequence[float]) -> str:
    return f"${Measured(*pair)}$".replace("±", r"\pm")


def _each(labels: Mapping[str, str], pairs: Mapping[str, Sequence[float]]) -> str:
    symbols = (f"${labels[k]}$" if k in labels else k.translate(_ESCAPES) for k in pairs)
    return listed([f"{_measured(v)} for {k}" for k, v in zip(symbols, pairs.values(), strict=True)])


def _statistics(bins: Bins) -> list[Bins]:
    return [*bins.blocks.values()] if isinstance(bins, JointBins) else [bins]


def _scales(bins: Bins) -> str:
    """Name one statistic, with its segments and the range of their bins' centres."""
    segments, ranges = [*bins.segments.values()], dict[str, list[str]]()
    names = [bins.segment_label(at[0]) for at in segments]
    if len(segments) > _MOST_SEGMENTS or (type(bins) is Bins and not bins.is_labelled):
        names, segments = [f"{len(names)} segments" * (len(names) > 1)], [np.arange(len(bins))]
    unit = "".join(re.findall(r"\[(.*)\]", bins.x_label))
    for name, at in zip(names, segments, strict=True):
        where = f"centred on {bins.position} = {span(bins.scales[:, at].ravel(), '.3g')} {unit}"
        ranges.setdefault(f"in bins {where}" * bins.is_located, []).append(name)
    parts = "; ".join(f"{listed(own)} {where}".strip() for where, own in ranges.items())
    return f"{bins.description}{parts and f' ({parts})'}".translate(_ESCAPES)


def _targets(analysis: Analysis) -> dict[str, float]:
    """Return a phrase for each kind of target that was used, with its share of the estimate."""
    if (request := analysis.request) is None or analysis.estimate.noise == "none":
        return {}
    second, statistics = request.approximate, _statistics(analysis.measurement.bins)
    cited = {rf"{s.description} \citep{{{s.citation}}}": None for s in statistics if s.citation}
    physical = f"the Gaussian covariance of {listed([*cited] or [Bins.description])}"
    phrases = (
        _TARGETS if second is None else {"approximate": _SECOND.format(len(second))} | _TARGETS
    )
    only = "user" if isinstance(request.target, np.ndarray) else request.target
    only = only if second is None else "approximate"
    shares: Counter[str] = Counter()
    weights = analysis.estimate.diagnostics.get("weights", {only: 1} if only else {})
    for name, weight in weights.items():
        shares[next((phrases[k] for k in phrases if k in name.split()), physical)] += weight
    return {phrase: share for phrase, share in shares.items() if share >= 0.005}


def _paragraph(section: Any, several: bool) -> str:
    template = load_template("check/methods.tex", "<%", "%>", "<<", ">>", "<#", "#>")
    helpers = {"measured": _measured, "listed": listed, "roughly": roughly, "span": span}
    text = template.render(
        helpers | {"escapes": _ESCAPES, "several": several, "section": section},
        each=partial(_each, section.labels),
        statistics=listed([*map(_scales, _statistics(section.analysis.measurement.bins))]),
        estimator=ESTIMATORS[section.analysis.estimate.estimator],
        targets=_targets(section.analysis),
    )
    text = re.sub(r" ([.,])", r"\1", " ".join(text.split()))
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)


def write_methods(sections: Sequence[Any], folder: Path) -> None:
    """Write a paragraph for each assessment, and the package's references that they cite."""
    text = "\n\n".join(_paragraph(one, len(sections) > 1) for one in sections)
    files = (Path(__file__).parents[2] / "likelihoods").glob("*.bibtex")
    bibtex = "".join(path.read_text(encoding="utf-8") for path in files)
    entries = {one[1]: one[0] for one in re.finditer(r"@\w+\{(\w+),.*?\n\}\n", bibtex, re.DOTALL)}
    cited = dict.fromkeys(re.findall(r"\\cite[pt](?:\[[^]]*\])*\{(\w+)\}", text))
    header = "% Needs natbib, and methods.bib. cobaya-bib lists what to cite for the rest of a run."
    write_whole(folder / "methods.tex", f"{header}\n{text}\n")
    write_whole(folder / "methods.bib", "".join(entries.get(key, "") for key in cited))
