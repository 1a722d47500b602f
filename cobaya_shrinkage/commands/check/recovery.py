"""Whether a model made of simulations recovers the parameters of points that it has not seen."""

from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from cobaya_shrinkage.commands.check.questions import FALSE_ALARMS, Verdict
from cobaya_shrinkage.commands.shared.refits import Mapper
from cobaya_shrinkage.simulations.model import SimulatedModel

# The most refits, which then leave out several points each, and the most simulations to fit.
# With under a dozen points, intervals that held a quarter of them would pass.
_REFITS, _TESTS, _LEAST_TO_PASS = 40, 120, 12


def _held(model: SimulatedModel, out: Any) -> dict[int, Any]:
    """Return how often the 68% intervals hold each parameter, at each point that is left `out`."""
    suite, kept = model.suite, np.setdiff1d(range(len(model.suite.rows)), out)
    given = [suite.rows[index] for index in kept], suite.points[kept], suite.names
    try:
        rest = SimulatedModel(*given, mocks=model.estimate, allow=["outliers"])
    except ValueError:  # The others cannot support a fit, as with one step in each parameter.
        return {}
    # No central interval could hold a point at the very edge of the prior.
    ends = np.column_stack([suite.low, suite.high]) @ [[1.1, -0.1], [-0.1, 1.1]]
    priors, held = [partial(np.interp, xp=[0, 1], fp=pair) for pair in ends], {}
    for index in out.tolist():
        rows = suite.rows[index][: max(_TESTS // len(suite.rows), 1)]
        ranks = np.mean([rest.sample(x, priors)[0] < suite.points[index] for x in rows], axis=1)
        held[index] = np.mean(np.abs(2 * ranks - 1) < 0.683, axis=0)
    return held


def verdict(model: SimulatedModel, mapper: Mapper) -> Verdict:
    """Leave out each point in turn, and fit its realisations with the others."""
    suite, tested = model.suite, np.random.default_rng(0).permutation(len(model.suite.rows))
    folds = np.array_split(tested[:_TESTS], min(len(tested), _REFITS))
    parts = mapper(partial(_held, model), folds, "Leaving out points")
    if not (held := dict(sorted(item for part in parts for item in part.items()))):
        return Verdict("recovery", "Every point is needed for the fit, so none could be left out.")
    shares = dict(zip(suite.names, np.mean([*held.values()], axis=0).tolist(), strict=True))
    # A point's realisations share the error of the interpolation, and so count as one.
    least = stats.binom.ppf(FALSE_ALARMS / len(shares), len(held), 0.683) / len(held)
    passed = False if min(shares.values()) < least else len(held) >= _LEAST_TO_PASS or None
    listed = ", ".join(f"{name} in {share:.0%}" for name, share in shares.items())
    finding = f"At {len(held)} points that were left out, the 68% intervals hold {listed}."
    finding += f" With so many, only a share under {least:.0%} is a sure fault."
    advice = "" if passed else "Simulate more points, or cut the roughest bins."
    answer = advice, {True: "Yes", False: "No", None: "Cannot tell"}[passed]
    texts = {suite.label(i): ", ".join(f"{x:.0%}" for x in row) for i, row in held.items()}
    table = [{"Left out": label, "Held": text} for label, text in texts.items()]
    return Verdict("recovery", finding, *answer, passed, {"recovered68": shares}, tables=[table])
