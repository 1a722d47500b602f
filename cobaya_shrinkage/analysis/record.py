"""An estimate with the options behind it: what `export` writes, and what stands beside a chain."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from cobaya_shrinkage.estimators.method import Method
from cobaya_shrinkage.estimators.result import Estimate
from cobaya_shrinkage.estimators.stored import as_json as as_json
from cobaya_shrinkage.estimators.stored import is_stored
from cobaya_shrinkage.estimators.stored_bins import places as places_of
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import Array

is_record = is_stored


class _Unstated(Bins):
    """The columns of an estimate that was saved with no bins."""


@dataclass(frozen=True, eq=False)
class Record:
    """An estimate, with all that is needed to use it or to make it again.

    Attributes
    ----------
    estimate : Estimate
        With `covariance_scale` inside, and no other correction.
    bins : Bins
    added : ndarray of shape (d, d), or None
        The sum of the `covariance_add` files.
    method : Method
        With the estimator named.
    n_parameters : int or None
    options : mapping
        The options, as they were written.
    hashes : mapping
        The SHA-256 of each input's content, by option.
    """

    estimate: Estimate
    bins: Bins
    added: Array | None
    method: Method
    n_parameters: int | None
    options: Mapping[str, Any]
    hashes: Mapping[str, str]
    resolved: Mapping[str, Any] = field(default_factory=dict)

    def on_bins(self, bins: Bins, name: str) -> Self:
        """Return the record for `bins`, which may be fewer; `name` is its file, for errors."""
        places = np.arange(len(bins))
        if not isinstance(self.bins, _Unstated):
            places = places_of(self.bins, bins)
        elif len(bins) != len(self.bins):
            raise ValueError(
                f"The estimate {name} has {len(self.bins)} columns and does not state their bins, "
                f"but the cuts keep {len(bins)}. Use the same cuts, or estimate it with `bins`."
            )
        if (places < 0).any():
            raise ValueError(
                f"The export {name} has no single column for the data's bin "
                f"{bins.label(int(np.argmin(places)))}. Use the cuts that it was made with, or "
                "narrower ones, or make it again for these data."
            )
        block = np.ix_(places, places)
        return replace(
            self,
            estimate=replace(self.estimate, covariance=self.estimate.covariance[block], bins=bins),
            bins=bins,
            added=None if self.added is None else self.added[block],
        )

    def whole(self) -> Estimate:
        """Return the estimate with all the rest inside it."""
        origin: dict[str, Any] = {"method": asdict(self.method), "n_parameters": self.n_parameters}
        origin |= {"options": self.options, "resolved": self.resolved, "hashes": self.hashes}
        return replace(self.estimate, bins=self.bins, added=self.added, origin=origin)


def write_record(record: Record, path: Path) -> None:
    """Write `record` whole or not at all."""
    record.whole().save(path)


def read_record(path: Path) -> Record:
    """Return the record in `path`."""
    fit = Estimate.load(path)
    try:
        method = Method(**fit.origin["method"])
    except (TypeError, ValueError) as error:
        raise ValueError(f"The stored estimate {path} is damaged: {error}") from None
    bins = fit.bins or _Unstated(np.arange(fit.n_bins))
    rest = (fit.origin[key] for key in ("n_parameters", "options", "hashes", "resolved"))
    return Record(replace(fit, added=None, origin={}), bins, fit.added, method, *rest)
