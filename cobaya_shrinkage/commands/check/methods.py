"""`methods.tex`: a paragraph for the paper, and `methods.bib` with just what it cites."""

import re
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path

from cobaya_shrinkage import __version__
from cobaya_shrinkage.analysis.analysis import Analysis
from cobaya_shrinkage.commands.check import latex
from cobaya_shrinkage.commands.check.subject import listed
from cobaya_shrinkage.likelihoods.base import ShrinkageLikelihood
from cobaya_shrinkage.likelihoods.presets import Boss
from cobaya_shrinkage.statistics import JointBins
from cobaya_shrinkage.support.files import write_whole

_ESTIMATORS = {
    "sample": "the sample covariance",
    "empirical_bayes": r"the mean of an inverse-Wishart posterior \citep{Hall2019} around a "
    "target, with its scale calibrated by cross-validation",
    "covariance_shrinkage": r"linear shrinkage of the covariance, following \citet{Looijmans2025}",
    "precision_shrinkage": r"linear shrinkage of its inverse, following \citet{Looijmans2025}",
    "nercome": r"NERCOME, following \citet{Looijmans2025}",
    "qis": r"quadratic-inverse shrinkage \citep{Ledoit2022}",
}
_PHYSICAL_TARGETS = {
    "power_multipoles": r"power-spectrum multipoles \citep{Grieb2016}",
    "correlation_multipoles": r"correlation-function multipoles \citep{Grieb2016}",
    "bispectrum": r"the bispectrum \citep{Scoccimarro1998}",
    "angular_spectra": r"angular spectra \citep{Knox1995}",
}
_PHYSICAL_WORDS = {"multipoles", "correlation", "bispectrum", "angular", "joint"}
_MODELS = {
    "kaiser": r"linear theory in redshift space \citep{Kaiser1987}",
    "one_loop": r"one-loop Lagrangian perturbation theory \citep{Chen2021}",
}
_TEMPLATES = {
    "standard": "It is fitted as a template, with two free dilations.",
    "shapefit": r"It is fitted as a ShapeFit template \citep{Brieden2021}.",
}


def _targets(analysis: Analysis) -> dict[str, str]:
    """Return a phrase for each kind of target."""
    bins, second = analysis.measurement.bins, analysis.measurement.approximate_mocks
    size = 0 if second is None else len(second)
    blocks = bins.blocks.values() if isinstance(bins, JointBins) else [bins]
    kinds = dict.fromkeys(block.statistic for block in blocks)
    parts = [_PHYSICAL_TARGETS[kind] for kind in kinds if kind in _PHYSICAL_TARGETS]
    return {
        "approximate": f"the covariance of {size} approximate mocks",
        "user": "a covariance of our own",
        "physical": f"the Gaussian covariance of {listed(parts or ['the statistic'])}",
        "generic": "a generic covariance",
    }


def _kind(name: str) -> str:
    """Return the kind of one of the default estimator's targets, from its name."""
    words = set(name.split())
    if given := words & {"approximate", "user"}:
        return min(given)
    return "physical" if words & _PHYSICAL_WORDS else "generic"


def _target(analysis: Analysis) -> Iterator[str]:
    method, phrases = analysis.method, _targets(analysis)
    shares: dict[str, float] = {}
    for name, weight in analysis.estimate.diagnostics.get("weights", {}).items():
        shares[_kind(name)] = shares.get(_kind(name), 0) + weight
    used = [kind for kind in shares if shares[kind] >= 0.005]
    if len(used) > 1:
        each = [f"{latex.percent(shares[kind])} to {phrases[kind]}" for kind in used]
        yield f"Cross-validation weights the targets, giving {listed(each)}."
    elif used:
        yield f"The target is {phrases[used[0]]}, adjusted to the mocks."
    elif analysis.measurement.approximate_mocks is not None:
        yield f"The target is {phrases['approximate']}."
    elif method.target_file or method.target == "gaussian":
        yield f"The target is {phrases['user' if method.target_file else 'physical']}."


def _unit(analysis: Analysis) -> str:
    return "jackknife regions" if analysis.method.resampling else "mocks"


def _likelihood(like: ShrinkageLikelihood) -> str:
    form, noise = like.analysis.form(like.n_counted), like.estimate.noise
    if form.is_gaussian:
        hartlap = r", with the precision debiased following \citet{Hartlap2007}"
        return "Gaussian" + (hartlap if noise == "wishart" else "")
    if noise == "predictive":
        return r"the predictive Student $t$ of \citet{Hall2019}"
    source = "Percival2022" if form.name == "percival" else "Sellentin2016"
    return rf"the Student $t$ of \citet{{{source}}}"


def _covariance(like: ShrinkageLikelihood) -> Iterator[str]:
    analysis, estimate = like.analysis, like.estimate
    points = f"The covariance of the {estimate.n_bins} data points"
    if estimate.noise == "none":
        yield f"{points} is taken as known."
    else:
        unit = _unit(analysis)
        yield (
            rf"{points} is estimated from {estimate.n_mocks:g} {unit} with \texttt{{cobaya\_"
            f"shrinkage}} {__version__}, by {_ESTIMATORS[estimate.estimator]}."
        )
        yield from _target(analysis)
    if analysis.method.covariance_scale != 1:
        yield f"The covariance is multiplied by {analysis.method.covariance_scale:g}."
    if analysis.measurement.added is not None:
        yield "A known covariance is added to it."
    yield f"The likelihood is {_likelihood(like)}."


def _model(like: ShrinkageLikelihood) -> Iterator[str]:
    options = like.record().options
    if isinstance(like, Boss):
        what = "window function" if options["data"] else "multipoles and their window function"
        yield rf"We take the BOSS DR12 {what} from \citet{{Beutler2021}}"
        own = options["mocks"] or options["covariance"]
        yield r"\citep[see also][]{Beutler2019}" + ("." if own else ",")
        if not own:
            yield r"with the Patchy mocks of \citet{Kitaura2016}."
    if "power_spectrum" not in options or options["model"] not in _MODELS:
        return
    yield f"The model is {_MODELS[options['model']]}."
    if options["power_spectrum"] in (None, "eisenstein_hu"):
        yield (
            r"Its linear spectrum is that of \citet{Eisenstein1998} at a fixed cosmology, from "
            r"\textsc{colossus} \citep{Diemer2018}."
        )
    if template := options.get("template"):
        yield _TEMPLATES[template]
    if options.get("prior_basis") == "physical":
        yield r"The nuisance parameters and their priors follow \citet{DESI2024V}."


def write(found: Mapping[ShrinkageLikelihood, latex.Numbers], folder: Path) -> None:
    """Write a paragraph for each likelihood, and the entries that they cite."""
    paragraphs = []
    entries: dict[str, str] = {}
    for like, numbers in found.items():
        heading = [rf"\paragraph{{{latex.escaped(like.get_name())}}}"] if len(found) > 1 else []
        findings = latex.results(numbers, _unit(like.analysis)) if numbers else ()
        words = " ".join([*heading, *_model(like), *_covariance(like), *findings])
        paragraphs.append(textwrap.fill(words, 100, break_long_words=False, break_on_hyphens=False))
        known = re.finditer(r"@\w+\{(\w+),.*?\n\}\n", like.get_bibtex(), re.DOTALL)
        entries |= {entry[1]: entry[0] for entry in known}
    text = "\n\n".join(paragraphs)
    cited = dict.fromkeys(re.findall(r"\\cite[pt](?:\[[^]]*\])*\{(\w+)\}", text))
    header = "% Needs natbib, and methods.bib. cobaya-bib lists what to cite for the rest of a run."
    write_whole(folder / "methods.tex", f"{header}\n{text}\n")
    write_whole(folder / "methods.bib", "".join(entries[key] for key in cited))
