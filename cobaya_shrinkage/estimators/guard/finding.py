"""What the guard finds, and how it names mocks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cobaya_shrinkage.support.arrays import IntArray

# The chance, for each of the guard's tests, that it fires on a set of independent Gaussian mocks.
LEVEL = 1e-4
# Dependence stops the run if it would change the error bars by about this share or more.
HARMFUL = 0.05
# Outliers do if error bars would grow by this share. A fit loses less, as it weighs them down.
TOO_WIDE = 0.2
_MOST_NAMED = 12


@dataclass(frozen=True)
class Finding:
    """Something that is wrong with a set of mocks.

    Attributes
    ----------
    kind : {"outliers", "dependent_mocks"}
        The entry of `allow` that lifts it.
    stops : bool
        Whether it would spoil the error bars.
    message : str
        What was found, in a sentence or two.
    spare : tuple of int
        The numbers of the mocks whose removal would mend it, where that is known.
    """

    kind: str
    stops: bool
    message: str
    spare: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Names:
    """The `numbers` by which the user knows some mocks: their own, or else those of their rows."""

    numbers: IntArray
    are_rows: bool

    def of(self, places: Sequence[int] | IntArray) -> tuple[int, ...]:
        """Return the numbers of some of these mocks, in order."""
        return tuple(sorted(self.numbers[list(places)].tolist()))

    def one(self, place: int) -> str:
        """Name a mock."""
        return f"{'the mock in row' if self.are_rows else 'mock'} {self.numbers[place]}"

    def groups(self, groups: Iterable[Sequence[int] | IntArray]) -> str:
        """Name groups of mocks, as in "mocks (1, 2), (7 to 12)"."""
        named = listed([f"({_span(self.of(places))})" for places in groups])
        return f"{'the mocks in rows' if self.are_rows else 'mocks'} {named}"


def _span(numbers: Sequence[int]) -> str:
    if len(numbers) > 3 and numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"{numbers[0]} to {numbers[-1]}"
    return listed([str(number) for number in numbers])


def listed(items: Sequence[str], between: str = ", ") -> str:
    """Join the first of `items`, and count the rest."""
    more = len(items) - _MOST_NAMED
    return between.join(items[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
