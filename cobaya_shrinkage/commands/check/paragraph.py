"""`methods.tex`: a paragraph for the paper, and `methods.bib` with just what it cites."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cobaya_shrinkage.analysis.analysis import Analysis
from cobaya_shrinkage.commands.shared.page import load_template
from cobaya_shrinkage.commands.shared.wording import Measured, each, listed, roughly, span
from cobaya_shrinkage.estimators.table import ESTIMATORS
from cobaya_shrinkage.statistics import Bins, JointBins
from cobaya_shrinkage.support.files import write_whole

_ESCAPES = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "ℓ": r"$\ell$"}
    | {sign: f"$\\{unicodedata.name(sign).split()[-1].lower()}$" for sign in "γθκξσχ"}
)
_GENERIC_TARGETS = {"generic", "modes", "factors", "isotropic", "diagonal"}
_MOST_SEGMENTS = 6


def _measured(pair: Sequence[float]) -> str:
    return f"${Measured(*pair)}$".replace("±", r"\pm")


def _symbol(labels: Mapping[str, str], name: str) -> str:
    return f"${labels[name]}$" if name in labels else name.translate(_ESCAPES)


def _each(labels: Mapping[str, str], values: Mapping[str, Any], show: Any = _measured) -> str:
    return each({_symbol(labels, name): show(value) for name, value in values.items()})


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
    request, statistics = analysis.request, _statistics(analysis.measurement.bins)
    cited = {rf"{s.description} \citep{{{s.citation}}}": None for s in statistics if s.citation}
    phrases = {"user": "a covariance of our own", "generic": "a generic covariance"}
    phrases["gaussian"] = f"the Gaussian covariance of {listed([*cited] or [Bins.description])}"
    phrases["empirical"], phrases["analytical"] = "diagonal", "the variance of Gaussian modes"
    if request is None or analysis.estimate.noise == "none":
        return {}
    kind = request.target if isinstance(request.target, str | None) else "user"
    if request.approximate is not None:
        kind = "approximate"
        phrases[kind] = f"the covariance of {len(request.approximate)} approximate mocks"
    shares: dict[str, float] = {}
    for name, weight in analysis.estimate.diagnostics.get("weights", {}).items():
        words = {*name.split()}
        own = "generic" if words & _GENERIC_TARGETS else "gaussian"
        phrase = phrases[min(words & {"approximate", "user"}, default=own)]
        shares[phrase] = shares.get(phrase, 0) + weight
    return {k: share for k, share in shares.items() if share >= 0.005} or (
        {phrases[kind]: 1} if kind in phrases else {}
    )


def _paragraphs(sections: Sequence[Any]) -> Iterator[str]:
    template = load_template("check/methods.tex", "<%", "%>", "<<", ">>", "<#", "#>")
    helpers = {"escapes": _ESCAPES, "measured": _measured, "listed": listed, "roughly": roughly}
    for one in sections:
        text = template.render(
            helpers | {"span": span, "several": len(sections) > 1, "section": one},
            each=partial(_each, one.labels),
            statistics=listed([*map(_scales, _statistics(one.analysis.measurement.bins))]),
            estimator=ESTIMATORS[one.analysis.estimate.estimator],
            targets=_targets(one.analysis),
        )
        text = re.sub(r" ([.,])", r"\1", " ".join(text.split()))
        yield textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)


def write_methods(sections: Sequence[Any], folder: Path) -> None:
    """Write a paragraph for each assessment, and the package's references that they cite."""
    text = "\n\n".join(_paragraphs(sections))
    files = (Path(__file__).parents[2] / "likelihoods").glob("*.bibtex")
    bibtex = "".join(path.read_text(encoding="utf-8") for path in files)
    entries = {one[1]: one[0] for one in re.finditer(r"@\w+\{(\w+),.*?\n\}\n", bibtex, re.DOTALL)}
    cited = dict.fromkeys(re.findall(r"\\cite[pt](?:\[[^]]*\])*\{(\w+)\}", text))
    header = "% Needs natbib, and methods.bib. cobaya-bib lists what to cite for the rest of a run."
    write_whole(folder / "methods.tex", f"{header}\n{text}\n")
    write_whole(folder / "methods.bib", "".join(entries.get(key, "") for key in cited))
