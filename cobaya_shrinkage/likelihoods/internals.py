"""All reliance on what Cobaya does not make public. The tests of real runs pin it."""

import inspect
import logging
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from cobaya.model import Model
from cobaya.theory import Theory


def _caller_locals(module: str, function: str) -> dict[str, Any] | None:
    """Return the variables of the nearest call of a Cobaya function that led here."""
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_qualname == function and frame.f_globals["__name__"] == module:
            return dict(frame.f_locals)
        frame = frame.f_back
    return None


def model_being_built() -> Model | None:
    """Return the model whose likelihoods are being initialised: its theories already are."""
    call = _caller_locals("cobaya.model", "Model.__init__")
    return None if call is None else call["self"]


def chain_output() -> tuple[Path, bool] | None:
    """Return the run's output prefix and whether it is being resumed, if it has one."""
    call = _caller_locals("cobaya.run", "run") or {}
    # A run of `post` also starts in `run`, and a minimisation of one returns to it.
    output = call.get("out") or (_caller_locals("cobaya.post", "post") or {}).get("output_out")
    if not output:
        return None
    return Path(output.file_updated.removesuffix(".updated.yaml")), output.is_resuming()


def reweighted_chain() -> tuple[Mapping[str, Any], list[Any]] | None:
    """Return the info and the weights of the chain that `post` is about to reweight."""
    call = _caller_locals("cobaya.post", "post")
    if call is None or "in_collections" not in call:
        return None
    return call["info_in"], [chain["weight"].to_numpy() for chain in call["in_collections"]]


def after_reweighting(report: Callable[[int], None]) -> None:
    """Have `report` called with the effective sample size, once `post` has worked it out."""
    logger = logging.getLogger("post")

    def watch(record: logging.LogRecord) -> bool:
        if str(record.msg).startswith("Effective number of weighted samples"):
            logger.removeFilter(watch)
            report(int(record.getMessage().split()[-1]))
        return True

    # One report a run, however many of its likelihoods ask.
    logger.filters = [old for old in logger.filters if getattr(old, "__module__", "") != __name__]
    logger.addFilter(watch)


def spare_traceback(message: str) -> None:
    """Keep Cobaya from burying an error that it has just logged under a traceback, as 3.6 does."""
    logging.getLogger("exception handler").addFilter(
        lambda record: f"LoggedError: {message}" not in record.getMessage()
    )


def _normal_log_pdf(loc: float, scale: float, peak: float, x: float) -> float:
    return peak - ((x - loc) / scale) ** 2 / 2


def make_priors_picklable(model: Model) -> None:
    """Replace the closures of Cobaya's Gaussian priors, which would keep a model out of pools."""
    prior = model.prior
    for place, index in enumerate(prior._non_uniform_indices):
        if (pdf := prior.pdf[index]).dist.name == "norm":
            loc, scale = pdf.kwds["loc"], pdf.kwds["scale"]
            peak = float(prior._non_uniform_logpdf[place](loc))
            prior._non_uniform_logpdf[place] = partial(_normal_log_pdf, loc, scale, peak)


def ready_theories(model: Model, component: Theory) -> None:
    """Finish the start-up of the theories that `component` needs, which Cobaya does only later."""
    for theory in _upstream(model, component):
        theory.initialize_with_provider(model.provider)


def _upstream(model: Model, component: Theory) -> list[Theory]:
    return [theory for theory in model._component_order if theory in model._dependencies[component]]


def run_theories(
    model: Model, component: Theory, point: Mapping[str, float]
) -> dict[str, float] | None:
    """Run what `component` needs at a point; return its inputs, or None if a theory fails.

    The point holds every sampled parameter, and may override any other input.
    """
    sampled = {name: point[name] for name in model.parameterization.sampled_params()}
    inputs = model.parameterization.to_input(sampled) | dict(point)
    model.provider.set_current_input_params(inputs)
    needed = model._dependencies[component]
    for theory, upstream in zip(model._component_order, model._params_of_dependencies, strict=True):
        if theory in needed and not theory.check_cache_and_compute(
            {name: inputs[name] for name in theory.input_params},
            dependency_params=[inputs[name] for name in upstream],
            want_derived=True,
        ):
            return None
    own = {name: inputs[name] for name in component.input_params}
    return own | {name: model.provider.get_param(name) for name in component.input_params_extra}
