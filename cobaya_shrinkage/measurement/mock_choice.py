"""Choosing mocks by their numbers."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from cobaya_shrinkage.measurement.options import Files
from cobaya_shrinkage.support.arrays import Flags, IntArray


@dataclass(frozen=True)
class Choice:
    """Which mocks of the set `option` to use. `excluding` is the option that leaves some out."""

    option: str
    excluding: str
    excluded: tuple[int, ...] = ()
    only: tuple[int, ...] = ()
    n_mocks: int | None = None
    mock_set: int = 0

    @classmethod
    def of(cls, files: Files, option: str) -> Self:
        """Return the choice among ``mocks`` or ``approximate_mocks``. All ``models`` are used."""
        if option == "models":
            return cls(option, "")
        if option != "mocks":
            return cls(option, "exclude_approximate_ids", files.exclude_approximate_ids or ())
        lists = files.exclude_mock_ids or (), files.mock_ids or ()
        return cls(option, "exclude_mock_ids", *lists, files.n_mocks, files.mock_set or 0)

    def without(self, ids: ArrayLike) -> str:
        """Return the way to leave out these mocks too."""
        if not self.excluding:
            return f"`{self.option}` to the others"
        return f"`{self.excluding}: {[*self.excluded, *np.ravel(ids).tolist()]}`"

    def wants(self, ids: IntArray) -> Flags:
        """Return which mocks the lists keep."""
        return ~np.isin(ids, self.excluded) & (np.isin(ids, self.only) if self.only else True)

    def check_known(self, ids: IntArray) -> None:
        """Refuse a listed number that no mock has."""
        for option, listed in (("mock_ids", self.only), (self.excluding, self.excluded)):
            for unknown in np.setdiff1d(listed, ids):
                raise ValueError(
                    f"`{option}` lists {unknown:.0f}, but no mock has that number. The {ids.size} "
                    f"mocks are numbered from {ids[0]} to {ids[-1]}."
                )

    def octal_doubts(self, files: Mapping[int, str]) -> Iterator[str]:
        """Warn of listed numbers that YAML may have made from the digits in another file's name."""
        for option, listed in (("mock_ids", self.only), (self.excluding, self.excluded)):
            for number in listed:
                meant = int(f"{number:o}")
                if meant != number and re.search(rf"(?<!\d)0+{meant}(?!\d)", files.get(meant, "")):
                    yield (
                        f"`{option}` lists mock {number} ({files.get(number)}). A YAML reads "
                        f"0{meant} as {number}, in octal: if you meant {files[meant]}, write "
                        f"{meant} with no zeros in front."
                    )

    def among(self, ids: IntArray) -> IntArray:
        """Return the numbers of the mocks to use."""
        ids, size = ids[self.wants(ids)], self.n_mocks
        if size and size > ids.size:
            raise ValueError(f"`n_mocks` is {size}, but there are only {ids.size} mocks.")
        if size and (self.mock_set + 1) * size > ids.size:
            raise ValueError(
                f"`mock_set` is {self.mock_set}, but {ids.size} mocks make only the sets 0 to "
                f"{ids.size // size - 1} of `n_mocks` = {size}."
            )
        ids = ids[self.mock_set * size :][:size] if size else ids
        if ids.size < 2 and self.excluding:
            raise ValueError(
                f"`{self.option}`: a covariance needs several mocks, but {ids.size} is left."
            )
        return ids
