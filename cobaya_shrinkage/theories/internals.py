"""All reliance on what Cobaya does not make public. A change there stops the run."""

import inspect
import logging
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple

import cobaya
from cobaya.log import LoggedError
from cobaya.model import Model
from cobaya.theory import Theory

# The functions of Cobaya whose calls we look into, with the variables that we read there.
_CALLS = {
    "run": ("cobaya.run", "run", {"out", "allow_changes", "updated_info"}),
    "post": ("cobaya.post", "post", {"info_in", "in_collections", "output_in", "output_out"}),
    "model": ("cobaya.model", "Model.__init__", {"self"}),
    "defaults": ("cobaya.input", "update_info", {"name", "input_info"}),
}
_SAMPLE_SIZE = "Effective number of weighted samples"


def _changed(what: str) -> LoggedError:
    return LoggedError(
        logging.getLogger("cobaya_shrinkage"),
        f"Cobaya {cobaya.__version__} no longer has {what}, which cobaya_shrinkage needs to record "
        "and check a run. Upgrade cobaya_shrinkage, or go back with `pip install cobaya==3.6.2`.",
    )


def _private(owner: Any, name: str) -> Any:
    try:
        return attrgetter(name)(owner)
    except AttributeError:
        raise _changed(f"`{name}`") from None


@cache
def _code(call: str) -> CodeType:
    module, function, variables = _CALLS[call]
    code = inspect.unwrap(_private(import_module(module), function)).__code__
    if missing := variables - {*code.co_varnames, *code.co_cellvars}:
        raise _changed(f"the variable `{min(missing)}` in `{module}.{function}`")
    return code


def _frame(call: str) -> FrameType | None:
    """Return the nearest call of a Cobaya function that led here."""
    code, frame = _code(call), inspect.currentframe()
    while frame is not None and frame.f_code is not code:
        frame = frame.f_back
    return frame


def _variables(call: str) -> dict[str, Any]:
    return {} if (frame := _frame(call)) is None else dict(frame.f_locals)


def model_being_built() -> Model | None:
    """Return the model whose likelihoods are being initialised: its theories already are."""
    return _variables("model").get("self")


def packages_path() -> str | None:
    """Return the packages path of the input that is getting its defaults, if it names one."""
    return _variables("defaults").get("input_info", {}).get("packages_path")


def resumed_options() -> Mapping[str, Any] | None:
    """On a resume, return the stored options of the likelihood that is getting its defaults.

    Under "params" are all of the run's.
    """
    frame = _frame("defaults")
    if frame is None or frame.f_back is None or frame.f_back.f_code is not _code("run"):
        return None
    output, name = frame.f_back.f_locals["out"], frame.f_locals["name"]
    if not (output and output.is_resuming()):
        return None
    # Cobaya reads this on one MPI rank for all, so every rank must get here.
    info = output.get_updated_info() or {}
    options = (info.get("likelihood") or {}).get(name)
    return options and options | {"params": info["params"]}


def allows_changes() -> bool:
    """Return whether the run is under `--allow-changes`."""
    return bool(_variables("run").get("allow_changes"))


def mcmc_options() -> dict[str, Any]:
    """Return the options with which Cobaya is about to start a new MCMC, if it is."""
    samplers = _variables("run").get("updated_info", {}).get("sampler", {})
    return {} if is_resuming() else samplers.get("mcmc", {})


def _prefix(output: Any) -> str | None:
    return _private(output, "file_updated").removesuffix(".updated.yaml") if output else None


def _output() -> Any:
    # A run of `post` also starts in `run`, and a minimisation of one returns to it.
    return _variables("run").get("out") or _variables("post").get("output_out")


def beside_chain(ending: str) -> Path | None:
    """Return the path of the run's own file with this ending, if the run has an output."""
    return Path(f"{prefix}.{ending}") if (prefix := _prefix(_output())) else None


def is_resuming() -> bool:
    """Return whether the run goes on with an earlier one."""
    return bool((output := _output()) and output.is_resuming())


def resumed_files() -> list[str]:
    """Return the files with the rows of the chain that is being resumed, if any."""
    output = _variables("run").get("out")
    return output.find_collections() if output and output.is_resuming() else []


class Reweighted(NamedTuple):
    """A chain under `post`: its prefix, if it has files, its samples and its input."""

    prefix: str | None
    samples: list[Any]
    info: Mapping[str, Any]


def reweighted() -> Reweighted | None:
    """Return the chain that `post` reweights, if it is running."""
    if "in_collections" not in (call := _variables("post")):
        return None
    return Reweighted(_prefix(call["output_in"]), call["in_collections"], call["info_in"])


def after_reweighting(report: Callable[[int], None]) -> None:
    """Have `report` called with the effective sample size, once `post` has worked it out."""
    logger = logging.getLogger("post")

    def watch(record: logging.LogRecord) -> bool:
        if str(record.msg).startswith(_SAMPLE_SIZE):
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


def ready_theories(model: Model, component: Theory) -> None:
    """Finish the start-up of the theories that `component` needs, which Cobaya does only later."""
    for theory in upstream(model, component):
        theory.initialize_with_provider(model.provider)


def upstream(model: Model, component: Theory) -> list[Theory]:
    """Return the theories that `component` needs, in the order in which they run."""
    needed = _private(model, "_dependencies")[component]
    return [theory for theory in _private(model, "_component_order") if theory in needed]


def parameters_above(model: Model, component: Theory) -> list[str]:
    """Return the input parameters that `component` requires, or that reach it through others."""
    place = [*_private(model, "_component_order")].index(component)
    return _private(model, "_params_of_dependencies")[place]


def run_theories(
    model: Model, component: Theory, point: Mapping[str, float]
) -> dict[str, float] | None:
    """Run what `component` needs at a point; return its inputs, or None if a theory fails.

    The point holds every sampled parameter, and may override any other input.
    """
    sampled = {name: point[name] for name in model.parameterization.sampled_params()}
    inputs = model.parameterization.to_input(sampled) | dict(point)
    model.provider.set_current_input_params(inputs)
    for theory in upstream(model, component):
        taken = {name: inputs[name] for name in theory.input_params}
        above = [inputs[name] for name in parameters_above(model, theory)]
        if not theory.check_cache_and_compute(taken, dependency_params=above, want_derived=True):
            return None
    own = {name: inputs[name] for name in component.input_params}
    return own | {name: model.provider.get_param(name) for name in component.input_params_extra}
