"""The directions in which parameters move a model, and in which the errors are calibrated."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cobaya_shrinkage.estimators.empirical_bayes.scatter import Scatter
from cobaya_shrinkage.support.arrays import Array

# Each direction adds noise, so more segments than this get no amplitudes of their own.
_MOST_SEGMENTS = 6


@dataclass(frozen=True, eq=False)
class Directions:
    """Where the errors must be right.

    Attributes
    ----------
    vectors : ndarray, shape (d, p)
        For the user's own columns.
    n_joint : int
        How many of the first ones are fitted together.
    """

    vectors: Array
    n_joint: int

    @classmethod
    def of(cls, scatter: Scatter, model: Array | None) -> Self:
        """Return the (p, d) derivatives of a `model`, or else those that most models have.

        Those are the amplitude, its slope in each block's x, and the amplitudes of a few segments.
        Where the mocks have no mean, an offset in units of σ stands in for it. Guesses are
        no parameters, so each is calibrated on its own, which adds less noise.
        """
        segments, x = scatter.segments, scatter.segments.x.copy()
        signal = np.where(scatter.signal == 0, scatter.level, scatter.signal)[:, None]
        if model is not None and model.any():
            # Each direction adds a little noise, so of the guesses only the amplitude stays.
            return cls(np.column_stack([model.T, scatter.transform.T @ signal]), len(model))
        blocks = getattr(scatter.bins, "block", 0 * x)
        for block in blocks == np.unique(blocks)[:, None]:
            x[block] = (x[block] - x[block].mean()) / (x[block].std() or 1)
        guesses = [signal, signal * x[:, None]]
        if len(segments.members) <= _MOST_SEGMENTS:
            guesses.append(segments.split(signal).toarray())
        return cls(scatter.transform.T @ np.hstack(guesses), 1)
