"""Write the synthetic suite of yaml/simulations.yaml: peak counts on a Latin hypercube."""

from pathlib import Path

import numpy as np
from scipy.stats import qmc

HEIGHT = np.linspace(0.5, 4.25, 16)
rng = np.random.default_rng(0)


def simulate(omegam, sigma8, count):
    """Return `count` realisations, with Poisson noise and a coherent mode."""
    width = 1.5 * sigma8 / 0.8 * (omegam / 0.3) ** 0.5 * (1 + 0.01 * rng.normal(size=(count, 1)))
    return rng.poisson(9000 * (0.3 / omegam) ** 0.3 * np.exp(-HEIGHT / width))


folder = Path(__file__).parent / "suite"
points = qmc.scale(qmc.LatinHypercube(2, seed=0).random(40), [0.2, 0.6], [0.4, 1.0])
np.savez_compressed(
    folder / "simulations.npz",
    simulations=[simulate(*point, 1) for point in points],
    parameters=points,
    parameter_names=["omegam", "sigma8"],
)
np.savez_compressed(folder / "mocks.npz", mocks=simulate(0.3, 0.8, 40), x=HEIGHT)
np.savetxt(folder / "data.txt", np.c_[HEIGHT, simulate(0.3, 0.8, 1)[0]], "%g", header="x value")
