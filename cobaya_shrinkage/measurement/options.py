"""The options that say which files to read and which bins and mocks to keep.

Each field is one YAML option: its type, its check, and a line for the command line's help. It
takes the value as YAML gives it, and holds it tidied: paths as text, and lists as tuples.
"""

# ruff: noqa: RUF009 (`option` returns a `field`)

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, Literal

from cobaya_shrinkage.measurement import checks
from cobaya_shrinkage.readers.contents import Columns
from cobaya_shrinkage.statistics import STATISTICS
from cobaya_shrinkage.support.validation import flag, integer, number

MOCK_SELECTION = ("n_mocks", "mock_set", "mock_ids", "exclude_mock_ids")

Sources = str | tuple[str, ...]
Limits = float | tuple[float | None, ...] | Mapping[str, float | None]
Numbers = str | tuple[float, ...]


def option(check: checks.Check, meaning: str) -> Any:
    """Declare an option that is None unless it is given."""
    return field(default=None, metadata={"check": check, "help": meaning})


_sources = checks.by_segment(checks.file_or(checks.list_of(checks.file_name)))
_numbers = checks.file_or(checks.list_of(number))
_cut = checks.by_segment(checks.limit, checks.limits)


@dataclass(frozen=True, kw_only=True)
class Files:
    """The files and selections that every kind of data vector has."""

    path: str | None = option(checks.file_name, "the folder where relative file names start")
    data: str | Mapping[str, str] | None = option(
        checks.by_segment(checks.file_name), "the measurement's file"
    )
    mocks: Sources | Mapping[str, Sources] | None = option(
        _sources, "the mocks: files, folders, globs or archives"
    )
    columns: Columns | Mapping[str, Columns] | None = option(
        checks.columns, "the names of a table's columns, such as [k, P0, skip, P2]"
    )
    n_mocks: int | None = option(checks.count_or_all, "use a block of this many consecutive mocks")
    mock_set: int | None = option(integer, "which block of n_mocks, from 0")
    mock_ids: tuple[int, ...] | None = option(
        checks.list_of(integer, unique=True), "the numbers of the mocks to keep"
    )
    exclude_mock_ids: tuple[int, ...] | None = option(
        checks.list_of(integer, empty=True), "the numbers of the mocks to leave out"
    )
    approximate_mocks: Sources | Mapping[str, Sources] | None = option(
        _sources, "a second, larger and less accurate set of mocks"
    )
    exclude_approximate_ids: tuple[int, ...] | None = option(
        checks.list_of(integer, empty=True), "the numbers of the approximate mocks to leave out"
    )
    covariance: str | None = option(checks.file_name, "a sample covariance, in place of mocks")
    covariance_n_mocks: float | None = option(
        checks.mock_count,
        "the number of mocks behind the covariance; .inf if it needs no correction",
    )
    covariance_add: tuple[str, ...] | None = option(
        checks.list_of(checks.file_name, empty=True), "files of known covariances, added last"
    )
    target: str | None = option(checks.file_name, "a covariance to shrink towards")
    mask: str | tuple[bool | int, ...] | None = option(
        checks.file_or(checks.list_of(checks.mask_entry)),
        "the places to keep, from 0, or one flag a bin",
    )
    window: str | Literal[False] | None = option(
        checks.file_or_false, "the matrix from the theory to the data"
    )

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
        if self.mocks is None and self.selection:
            raise ValueError(
                f"`{self.selection[0]}` chooses among `mocks`, and there are none. Remove it. The "
                "number of mocks behind a `covariance` is `covariance_n_mocks`."
            )
        if self.exclude_approximate_ids and self.approximate_mocks is None:
            raise ValueError(
                "`exclude_approximate_ids` chooses among `approximate_mocks`, and there are none. "
                "Remove it."
            )
        if self.mock_set and not self.n_mocks:
            raise ValueError("`mock_set` counts blocks of `n_mocks` mocks. Set `n_mocks` too.")

    @property
    def selection(self) -> list[str]:
        """The options that are set and that choose among mocks."""
        return [name for name in MOCK_SELECTION if getattr(self, name)]


@dataclass(frozen=True, kw_only=True)
class MultipoleFiles(Files):
    """The files and cuts of power-spectrum multipoles."""

    ells: tuple[int, ...] | None = option(
        checks.list_of(checks.multipole, unique=True),
        "the multipoles of P(k) to keep, of 0, 2 and 4",
    )
    kmin: Limits | None = option(_cut, "the least k in h/Mpc: one number, or one a multipole")
    kmax: Limits | None = option(_cut, "the greatest k in h/Mpc: one number, or one a multipole")
    rebin: int | None = option(partial(integer, least=1), "join this many bins of P(k) into one")
    k: Numbers | None = option(_numbers, "the bins' wavenumbers, where no file states them")
    shot_noise: float | None = option(
        partial(number, positive=True), "the shot noise that was subtracted from the monopole"
    )
    bao: bool | None = option(flag, "whether to keep the BAO entries of the data's file")
    z: float | None = option(checks.redshift, "the effective redshift")
    wide_angle: str | Literal[False] | None = option(
        checks.file_or_false, "a matrix that acts before the window"
    )
    window_templates: bool | None = option(flag, "whether to marginalise a window's templates")
    window_k: Numbers | None = option(_numbers, "the theory k of a bare window's columns")
    window_ells: tuple[int, ...] | None = option(
        checks.list_of(integer, unique=True), "the multipoles of a bare window's columns"
    )
    window_ells_out: tuple[int, ...] | None = option(
        checks.list_of(integer, unique=True), "the multipoles of a bare window's rows"
    )


@dataclass(frozen=True, kw_only=True)
class VectorFiles(Files):
    """The files and cuts of any summary statistic."""

    statistic: str | Mapping[str, str] | None = option(
        checks.by_segment(checks.statistic), f"what the vector is: {', '.join(STATISTICS)}"
    )
    x: Numbers | None = option(_numbers, "each bin's position, where no file states it")
    segment: str | tuple[str | float, ...] | None = option(
        checks.file_or(checks.list_of(checks.label)), "each bin's segment, where no file states it"
    )
    xmin: Limits | None = option(_cut, "the least position: one number, or one a segment")
    xmax: Limits | None = option(_cut, "the greatest position: one number, or one a segment")


@dataclass(frozen=True, kw_only=True)
class AnyFiles(VectorFiles, MultipoleFiles):
    """The files and cuts of a covariance that is estimated with no model."""


# What a covariance can depend on: every option but those that only a model needs.
READ_OPTIONS = {
    item.name: item for item in fields(AnyFiles) if not item.name.startswith(("z", "wi"))
}
