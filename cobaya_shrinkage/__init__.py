"""Shrinkage covariances and their likelihoods, for Cobaya or any other sampler."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cobaya_shrinkage.bins import Bins as Bins
    from cobaya_shrinkage.bins import MultipoleBins as MultipoleBins
    from cobaya_shrinkage.estimators import Estimate as Estimate
    from cobaya_shrinkage.estimators import estimate as estimate

__version__ = "0.1.0"

# Imported on first use, so that a script which needs only `estimate` never loads Cobaya.
_HOMES = {
    "Bins": "bins",
    "MultipoleBins": "bins",
    "Estimate": "estimators",
    "estimate": "estimators",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_HOMES])
