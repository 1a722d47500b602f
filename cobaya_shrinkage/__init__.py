"""Shrinkage covariances and their likelihoods, for Cobaya or any other sampler."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cobaya_shrinkage._version import __version__ as __version__

if TYPE_CHECKING:
    from cobaya_shrinkage.analysis.estimation import estimate as estimate
    from cobaya_shrinkage.commands.check.checking import check as check
    from cobaya_shrinkage.commands.check.validating import validate as validate
    from cobaya_shrinkage.commands.compare.comparing import compare as compare
    from cobaya_shrinkage.commands.export import export as export
    from cobaya_shrinkage.commands.fit.fitting import fit as fit
    from cobaya_shrinkage.commands.shared.budget import error_inflation as error_inflation
    from cobaya_shrinkage.commands.shared.budget import mocks_needed as mocks_needed
    from cobaya_shrinkage.estimators.result import Estimate as Estimate
    from cobaya_shrinkage.likelihoods.data_vector import DataVector as DataVector
    from cobaya_shrinkage.likelihoods.multipoles import Multipoles as Multipoles
    from cobaya_shrinkage.likelihoods.presets import BossNgcZ1 as BossNgcZ1
    from cobaya_shrinkage.likelihoods.presets import BossNgcZ3 as BossNgcZ3
    from cobaya_shrinkage.likelihoods.presets import BossSgcZ1 as BossSgcZ1
    from cobaya_shrinkage.likelihoods.presets import BossSgcZ3 as BossSgcZ3
    from cobaya_shrinkage.likelihoods.presets import Demo as Demo
    from cobaya_shrinkage.measurement.loader import read_mocks as read_mocks
    from cobaya_shrinkage.simulations.model import SimulatedModel as SimulatedModel
    from cobaya_shrinkage.statistics import AngularBins as AngularBins
    from cobaya_shrinkage.statistics import AngularCorrelationBins as AngularCorrelationBins
    from cobaya_shrinkage.statistics import Bins as Bins
    from cobaya_shrinkage.statistics import CorrelationBins as CorrelationBins
    from cobaya_shrinkage.statistics import JointBins as JointBins
    from cobaya_shrinkage.statistics import MultipoleBins as MultipoleBins
    from cobaya_shrinkage.statistics import TriangleBins as TriangleBins
    from cobaya_shrinkage.theories.emulator.theory import Emulator as Emulator

# Imported on first use, so that a script which needs only `estimate` never loads Cobaya.
_HOMES = {
    "AngularBins": "statistics",
    "AngularCorrelationBins": "statistics",
    "Bins": "statistics",
    "CorrelationBins": "statistics",
    "JointBins": "statistics",
    "TriangleBins": "statistics",
    "MultipoleBins": "statistics",
    "Estimate": "estimators.result",
    "estimate": "analysis.estimation",
    "BossNgcZ1": "likelihoods.presets",
    "BossNgcZ3": "likelihoods.presets",
    "BossSgcZ1": "likelihoods.presets",
    "BossSgcZ3": "likelihoods.presets",
    "Demo": "likelihoods.presets",
    "DataVector": "likelihoods.data_vector",
    "Emulator": "theories.emulator.theory",
    "Multipoles": "likelihoods.multipoles",
    "SimulatedModel": "simulations.model",
    "check": "commands.check.checking",
    "compare": "commands.compare.comparing",
    "error_inflation": "commands.shared.budget",
    "export": "commands.export",
    "fit": "commands.fit.fitting",
    "mocks_needed": "commands.shared.budget",
    "read_mocks": "measurement.loader",
    "validate": "commands.check.validating",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_HOMES])
