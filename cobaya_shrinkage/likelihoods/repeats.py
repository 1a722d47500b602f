"""The refusal of data that two likelihoods of a run would both count."""

from collections.abc import Sequence

import numpy as np

from cobaya_shrinkage.measurement.measurement import Measurement

# Independent measurements never agree in this many fractional values, each at the same scale.
_ENOUGH = 3
WAY_OUT = "Give each its own data, or set `allow: [repeated_data]` if this is meant."


def _shared_entries(one: Measurement, other: Measurement) -> int:
    """Return how many entries two measurements have in common, or 0 if chance could explain it."""
    if np.array_equal(one.data, other.data):
        return len(one.data) if one.data.any() else 0  # A forecast's zeros measure nothing.
    # Single precision, so that a copy in another format still counts.
    first, second = (
        set(zip(part.bins.x.astype("f4").tolist(), part.data.astype("f4").tolist(), strict=True))
        for part in (one, other)
    )
    common = [value for _, value in first & second if value != round(value) or abs(value) > 1e4]
    return len(common) if len(common) >= min(_ENOUGH, len(first), len(second)) else 0


def problem(one: Measurement, other: Measurement, parameters: Sequence[str]) -> str | None:
    """Say what is wrong, if both measurements hold the same data and constrain `parameters`."""
    if not parameters or not (count := _shared_entries(one, other)):
        return None
    return (
        f"hold {count} identical data points and both constrain {', '.join(parameters)}, so those "
        "points would count twice and the errors would be too small."
    )
