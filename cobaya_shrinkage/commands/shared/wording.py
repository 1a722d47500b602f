"""Numbers and lists as they stand in a sentence."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple


class Measured(NamedTuple):
    """A number with its error."""

    value: float
    error: float

    def __str__(self) -> str:
        digits = 2 if self.error > 0.01 else 3
        if abs(self.value) > 1e4 or 0 < self.error < 5e-4:
            return with_error(*self, 2)
        return f"{self.value:.{digits}f} ± {self.error:.{digits}f}"

    @property
    def root(self) -> "Measured":
        """Its square root."""
        return Measured(self.value**0.5, self.error / self.value**0.5 / 2)


def with_error(value: float, error: float, digits: int = 3) -> str:
    """Return a value and its error, both to so many `digits` of the error."""
    place = math.floor(math.log10(error))
    if place < -6:
        power = math.floor(math.log10(max(abs(value), error)))
        return f"({with_error(value / 10**power, max(error / 10**power, 1e-6), digits)})e{power}"
    decimals = max(0, digits - 1 - place)
    return f"{value:.{decimals}f} ± {error:.{decimals}f}"


def span(values: Iterable[float], style: str = ".0%") -> str:
    """Return the range of some values, or one value if both ends read the same."""
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(f"{end:{style}}" for end in (ordered[0], ordered[-1])))


def roughly(*counts: float) -> str:
    """Return a count, or a range of them, to two digits."""
    return span((float(f"{count:.2g}") for count in counts), ".0f")


def listed(items: Sequence[str]) -> str:
    """Join words for a sentence."""
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))


def each(values: Mapping[str, object]) -> str:
    """List values for a sentence, each with its name."""
    return listed([f"{value} for {name}" for name, value in values.items()])
