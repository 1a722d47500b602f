"""A run's YAML, opened as `cobaya-run` opens it but with no sampler and no output."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.input import load_input_dict
from cobaya.log import LoggedError, NoLogging
from cobaya.model import Model, get_model
from cobaya.yaml import InputSyntaxError

from cobaya_shrinkage.analysis.best_fit import BestFit, Sampled, Term, best_fit
from cobaya_shrinkage.commands.shared.plots import is_formula
from cobaya_shrinkage.likelihoods.base import ShrinkageLikelihood
from cobaya_shrinkage.measurement.options import MOCK_SELECTION
from cobaya_shrinkage.models.protocol import Params, linearize
from cobaya_shrinkage.support import validation
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.theories import points
from cobaya_shrinkage.theories.emulator.theory import Emulator
from cobaya_shrinkage.theories.parallel import spread

RunInput = str | os.PathLike[str] | Mapping[str, Any]
_MODEL_BLOCKS = ("likelihood", "theory", "params", "prior", "auto_params", "packages_path")
_MISFITS = ("chi2", "quadratic_form", "t_squared")
_SLOW = 20  # Evaluations a second. Boltzmann codes state 0.3 or less.


@dataclass(frozen=True)
class Run:
    """A live Cobaya model, those of its likelihoods that are this package's, and its `jobs`.

    `aside` holds, by likelihood, the options of mocks that only test its `covariance`.
    """

    model: Model
    likelihoods: list[ShrinkageLikelihood]
    jobs: int | None
    aside: Mapping[str, dict[str, Any]]

    def map(self, function: Callable[[Any], Any], tasks: Sequence[Any], label: str) -> list[Any]:
        """Return `function` of each task, from the run's processes or MPI ranks."""
        return spread(function, tasks, label, self.jobs)

    @property
    def warnings(self) -> list[str]:
        """What start-up warned of, and what the commands leave out."""
        lines = [f"{like}: {line}" for like in self.likelihoods for line in like.warnings]
        others = [key for key, one in self.model.likelihood.items() if one not in self.likelihoods]
        if names := ", ".join([*others, *self.model.prior.external]):
            lines.append(f"Other likelihoods and external priors are left out: {names}.")
        return lines

    @cached_property
    def labels(self) -> dict[str, str]:
        """The `latex` of the sampled and derived parameters."""
        known = self.model.parameterization
        infos = known.sampled_params_info() | known.derived_params_info()
        with NoLogging(logging.INFO):
            return {k: info["latex"] for k, info in infos.items() if is_formula(info.get("latex"))}

    @property
    def is_slow(self) -> bool:
        """Whether a part of the run states a `speed` at which a fit to each mock takes hours."""
        return any(0 < part.speed < _SLOW for part in self.model.components)

    def is_trusted_at(self, fit: BestFit) -> bool:
        """Return whether every emulator of the run was trained where a fit has landed."""
        theories = self.model.theory.values()
        return all(one.covers(fit.point) for one in theories if isinstance(one, Emulator))

    def with_mocks(self, purpose: str) -> list[ShrinkageLikelihood]:
        """Return the likelihoods that have mocks; there must be one."""
        has = {like: like.measurement.mocks is not None for like in self.likelihoods}
        if found := [like for like in has if has[like] or like.get_name() in self.aside]:
            return found
        raise ValueError(
            f"No likelihood of this run has mocks, and a covariance alone cannot {purpose}. Give "
            "`mocks`, or fetch them with `cobaya-install`."
        )

    @cached_property
    def _sampled(self) -> dict[str, Sampled]:
        return points.sampled_parameters(self.model)

    def best_fit(self, terms: Sequence[Term]) -> BestFit:
        """Fit the parameters that reach the terms' likelihoods; the others stay at their start."""
        likelihoods = [self.model.likelihood[one.name] for one in terms]
        reached = {name for like in likelihoods for name in points.reaching(self.model, like)}
        varied = {name: line for name, line in self._sampled.items() if name in reached}
        return best_fit(terms, varied, {name: line.start for name, line in self._sampled.items()})

    def derived(self, fit: BestFit) -> dict[str, tuple[float, Array]]:
        """Return each derived parameter of the YAML at a fit, with its gradient.

        One that the fitted parameters do not move is left out, and so are the χ² columns.
        """
        names = [
            name
            for name in self.model.parameterization.derived_params()
            if name not in fit.names and not name.startswith(_MISFITS)
        ]
        if not names:
            return {}

        def row(point: Params) -> Array:
            values = self.model.loglikes(dict(point), as_dict=True)[1]
            return np.array([[values.get(name, np.nan) for name in names]])

        lines = zip(fit.names, fit.parameters, strict=True)
        steps = {name: line.bracket(fit.point[name]) for name, line in lines if name in fit.point}
        around = linearize(row, fit.point, steps)
        gradients = np.pad(around.derivatives.T, ((0, 0), (0, len(fit.names) - len(steps))))
        return {
            name: (float(value), gradient)
            for name, value, gradient in zip(names, around.vector, gradients, strict=True)
            if np.isfinite(gradient).all() and gradient.any()
        }


def term(like: ShrinkageLikelihood) -> Term:
    """Return a likelihood as the run has it, for a fit."""
    data, added = like.analysis.measurement.data, like.analysis.measurement.added
    covariance, form = like.estimate.covariance, like.analysis.form(like.n_counted)
    return Term(like.get_name(), data, covariance, form, like.prediction, like.priors, added)


def _set_aside(likelihoods: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Take the options of the mocks out of those likelihoods that have a `covariance` too."""
    found = {}
    for name, block in likelihoods.items():
        if isinstance(block, dict) and block.get("covariance") is not None:
            keys = [key for key in ("mocks", *MOCK_SELECTION) if block.get(key) is not None]
            if {*keys} - {"mock_set"}:
                found[name] = {key: block.pop(key) for key in keys}
    return found


def open_run(
    source: RunInput,
    packages_path: str | None = None,
    jobs: int | None = None,
    set_aside: bool = False,
) -> Run:
    """Start the likelihoods of a YAML file, or of the same as a dictionary."""
    if jobs is not None:
        validation.integer("jobs", jobs, 1)
    name = "The run" if isinstance(source, Mapping) else str(source)
    if not isinstance(source, Mapping) and not Path(source).is_file():
        raise ValueError(f"There is no file {name}. Give the YAML that `cobaya-run` reads.")
    try:
        with NoLogging(logging.CRITICAL):
            info = load_input_dict(source)
            if not isinstance(info, Mapping) or not info.get("likelihood"):
                raise ValueError(f"{name} has no `likelihood:` block. Give the YAML of a run.")
            aside = _set_aside(info["likelihood"]) if set_aside else {}
            blocks = {key: info[key] for key in _MODEL_BLOCKS if info.get(key) not in (None, {})}
            model = get_model(blocks, packages_path=packages_path)
    except (LoggedError, InputSyntaxError) as error:
        raise ValueError(f"{name}: {error}") from None
    # Derivatives step through the slow parameters, and must not push out the central point.
    model.set_cache_size(2 * model.prior.d() + 3)
    ours = [like for like in model.likelihood.values() if isinstance(like, ShrinkageLikelihood)]
    if not ours:
        raise ValueError(f"{name} has no cobaya_shrinkage likelihood. Add one to `likelihood:`.")
    return Run(model, ours, jobs, aside)
