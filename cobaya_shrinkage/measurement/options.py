"""The options that say which files to read and which bins and mocks to keep.

The class YAMLs give each option its default and its meaning. Its field here checks the value as
YAML gives it, and holds it tidied: paths as text, and lists as tuples.
"""

# ruff: noqa: RUF009 (`option` returns a `field`)

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, Literal

from cobaya_shrinkage.formats.contents import Columns
from cobaya_shrinkage.measurement import accepted
from cobaya_shrinkage.measurement.accepted import by_segment, file_name, file_or, list_of
from cobaya_shrinkage.statistics import STATISTICS
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.validation import choice, flag, integer, number

MOCK_SELECTION = ("n_mocks", "mock_set", "mock_ids", "exclude_mock_ids")

Sources = str | tuple[str, ...] | Array
Limits = float | tuple[float | None, ...] | Mapping[str, float | None]
Numbers = str | tuple[float, ...]


def option(check: accepted.Check, *held_as: str, file: bool = False) -> Any:
    """Declare an option that is None unless it is given.

    A `file` holds its values under the first of the meanings `held_as` that it has.
    """
    return field(default=None, metadata={"check": check, "held_as": held_as, "file": file})


_one = accepted.array_or(file_name)
_sources = by_segment(accepted.array_or(file_or(list_of(file_name))))
_numbers = file_or(list_of(number))
_ids = list_of(accepted.mock_number, empty=True)
_cut = by_segment(accepted.limit, accepted.limits)


@dataclass(frozen=True, kw_only=True, eq=False)
class Files:
    """The files and selections that every kind of data vector has."""

    path: str | None = option(file_name, file=True)
    data: str | Array | Mapping[str, str | Array] | None = option(by_segment(_one), file=True)
    mocks: Sources | Mapping[str, Sources] | None = option(_sources, file=True)
    columns: Columns | Mapping[str, Columns] | None = option(accepted.columns)
    one_mock_per: str | None = option(partial(choice, valid=("row", "column", "file")))
    n_mocks: int | None = option(accepted.count_or_all)
    mock_set: int | None = option(integer)
    mock_ids: tuple[int, ...] | None = option(list_of(accepted.mock_number, unique=True))
    exclude_mock_ids: tuple[int, ...] | None = option(_ids)
    approximate_mocks: Sources | Mapping[str, Sources] | None = option(_sources, file=True)
    exclude_approximate_ids: tuple[int, ...] | None = option(_ids)
    covariance: str | Array | None = option(_one, "covariance", file=True)
    covariance_n_mocks: float | None = option(accepted.mock_count)
    covariance_add: tuple[str, ...] | None = option(
        list_of(file_name, empty=True), "covariance", file=True
    )
    target: str | None = option(file_name, "target", "covariance", file=True)
    mask: str | tuple[bool | int, ...] | None = option(file_or(list_of(accepted.mask_entry)))
    window: str | Literal[False] | None = option(accepted.file_or_false, "window", file=True)

    def __post_init__(self) -> None:
        for declared in fields(self):
            if (value := getattr(self, declared.name)) is not None:
                checked = declared.metadata["check"](declared.name, value)
                object.__setattr__(self, declared.name, checked)
        if self.mocks is not None and self.covariance is not None:
            raise ValueError(
                "Give `mocks` or `covariance`, not both. To shrink the mocks towards that matrix, "
                "give it as `target`; to add it, as `covariance_add`."
            )
        if self.mocks is not None and self.covariance_n_mocks is not None:
            raise ValueError(
                "`covariance_n_mocks` describes a `covariance` file, but `mocks` are given. "
                "Remove it, or use `n_mocks` to take fewer mocks."
            )
        for name in MOCK_SELECTION if self.mocks is None else ():
            if getattr(self, name):
                raise ValueError(
                    f"`{name}` chooses among `mocks`, and there are none. Remove it. The number of "
                    "mocks behind a `covariance` is `covariance_n_mocks`."
                )
        if self.exclude_approximate_ids and self.approximate_mocks is None:
            raise ValueError(
                "`exclude_approximate_ids` chooses among `approximate_mocks`, and there are none. "
                "Remove it."
            )
        if self.mock_set and not self.n_mocks:
            raise ValueError("`mock_set` counts blocks of `n_mocks` mocks. Set `n_mocks` too.")


@dataclass(frozen=True, kw_only=True, eq=False)
class MultipoleFiles(Files):
    """The files and cuts of power-spectrum multipoles."""

    ells: tuple[int, ...] | None = option(list_of(accepted.multipole, unique=True))
    kmin: Limits | None = option(_cut)
    kmax: Limits | None = option(_cut)
    rebin: int | None = option(partial(integer, least=1))
    k: Numbers | None = option(_numbers, "mean", "x")
    shot_noise: float | None = option(partial(number, positive=True))
    bao: bool | None = option(flag)
    z: float | None = option(accepted.redshift)
    wide_angle: str | Literal[False] | None = option(accepted.file_or_false, "window", file=True)
    window_templates: bool | None = option(flag)
    window_k: Numbers | None = option(_numbers, "window_k", "x")
    window_ells: tuple[int, ...] | None = option(list_of(integer, unique=True))
    window_ells_out: tuple[int, ...] | None = option(list_of(integer, unique=True))


@dataclass(frozen=True, kw_only=True, eq=False)
class VectorFiles(Files):
    """The files and cuts of any summary statistic."""

    statistic: str | Mapping[str, str] | None = option(
        by_segment(partial(choice, valid=STATISTICS))
    )
    x: Numbers | None = option(_numbers, "x", "mean", "ell")
    segment: str | tuple[str | float, ...] | None = option(
        file_or(list_of(accepted.label)), "segment", "ell"
    )
    xmin: Limits | None = option(_cut)
    xmax: Limits | None = option(_cut)


@dataclass(frozen=True, kw_only=True, eq=False)
class AnyFiles(VectorFiles, MultipoleFiles):
    """The files and cuts of a covariance that is estimated with no model, but for some vectors."""

    models: Sources | Mapping[str, Sources] | None = option(_sources, file=True)


OPTIONS = {item.name: item for item in fields(AnyFiles)}
FILE_OPTIONS = tuple(name for name, item in OPTIONS.items() if item.metadata["file"])
# What a covariance can depend on: every option but those that only a model needs.
READ_OPTIONS = [name for name in OPTIONS if not name.startswith(("z", "window", "wide_angle"))]


def is_spectrum(files: Files) -> bool:
    """Say whether the vector is a power spectrum. With no model, an option such as `kmax` says."""
    if not isinstance(files, AnyFiles):
        return isinstance(files, MultipoleFiles)
    spectrum, vector = (
        [f.name for f in fields(kind)[len(fields(Files)) :] if getattr(files, f.name) is not None]
        for kind in (MultipoleFiles, VectorFiles)
    )
    spectrum = [name for name in spectrum if name != "bao"]
    if spectrum and (clash := [n for n in vector if getattr(files, n) != "power_multipoles"]):
        raise ValueError(
            f"`{spectrum[0]}` is for power-spectrum multipoles, and `{clash[0]}` for any "
            "statistic. Use `kmin`, `kmax` and `k`, or else `xmin`, `xmax` and `x`."
        )
    return bool(spectrum)
