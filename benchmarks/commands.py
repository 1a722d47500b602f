"""Check what `compare` and `fit` tell a user who has few mocks, and NERCOME's quick search.

python benchmarks/commands.py BOSS_FOLDER {verdicts,p-values,large,nercome}
"""

import argparse
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from cobaya_shrinkage import DataVector, check, compare, estimate, fit
from cobaya_shrinkage.commands.compare.contest import loss
from cobaya_shrinkage.commands.compare.recommendation import Recommendation
from cobaya_shrinkage.commands.shared import goodness
from cobaya_shrinkage.commands.shared.refits import Recipe
from cobaya_shrinkage.commands.shared.run import open_run
from cobaya_shrinkage.estimators.build import build
from cobaya_shrinkage.estimators.method import Method
from cobaya_shrinkage.estimators.nercome import candidate_splits
from cobaya_shrinkage.theories.parallel import on_cores

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import plain
from spectra import three_by_two


def boss(folder, **options):
    options = {"path": str(folder), "model": "kaiser", "estimator": "sample", **options}
    return {"likelihood": {"cobaya_shrinkage.BossNgcZ1": options}}


def verdicts(folder):
    """With 40 mocks, is the recommended estimator one of the best two by loss against all?"""
    reference = open_run(boss(folder)).likelihoods[0].estimate
    ranks = {"all estimators": [], "without empirical_bayes": []}
    for index in range(20):
        (section,) = compare(boss(folder, n_mocks=40, mock_set=index), max_sets=8).sections
        contest, losses = section.contest, {}
        for contender, recipe in contest.contenders.items():
            with suppress(ValueError):
                losses[contender] = loss(recipe.estimate(np.arange(40)).precision, reference)
        for found, left_out in zip(ranks.values(), (None, "empirical_bayes"), strict=True):
            # No estimator's scores depend on the others, so the trials need not be run again.
            entrants = {k: v for k, v in section.results[40].items() if k.estimator != left_out}
            order = [one for one in sorted(losses, key=losses.get) if one in entrants]
            choice = Recommendation(contest, 40, entrants, section.rows).choice
            found.append([*order, choice].index(choice) + 1)
    for label, found in ranks.items():
        print(f"{label}: among the best two in {np.sum(np.array(found) <= 2)} of 20: {found}")


def p_values(folder):
    """Simulate sets of 24 Gaussian mocks with the covariance of BOSS, and 100 data for each."""
    truth = open_run(boss(folder)).likelihoods[0].analysis
    request, directions = truth.request, truth.request.directions.T

    def trial(task):
        name, seed = task
        noise = np.random.default_rng(seed).standard_normal((124, 18)) @ truth.estimate.factor.T
        own = replace(request, mocks=request.mocks.mean(axis=0) + noise[:24])
        analysis = replace(truth, method=Method(name), request=own, estimate=build(name, own))
        refits, recipe = [], Recipe.of(analysis)
        if goodness.needs_calibration(analysis):
            refits = recipe.refits(recipe.cross_validation(), lambda f, tasks, _: map(f, tasks), "")
        found = goodness.Goodness(analysis, truth.measurement.data, directions, refits)
        return [found.tests_of(residual)[0].p_value for residual in noise[24:]]

    for name, count in (("sample", 200), ("empirical_bayes", 30)):
        found = np.array(on_cores(trial, [(name, seed) for seed in range(count)], name, None))
        for level in (0.05, 0.5):
            rates = np.mean(found < level, axis=1)
            error = rates.std(ddof=1) / np.sqrt(count)
            print(f"{name}, {count} sets: {rates.mean():.1%} ± {error:.1%} below {level}")


def large(_):
    """Time the commands on synthetic 3×2pt spectra, with 50 mocks and 7 parameters."""
    draws, bins, _ = three_by_two(5051)
    mean = draws[51:].mean(axis=0)
    lenses = np.array([(bins.first == f"g{i}") * 1 + (bins.second == f"g{i}") for i in range(5)])

    class Spectra(DataVector):
        def model_vector(self, amplitude, tilt, b0, b1, b2, b3, b4):
            biases = np.exp(np.array([b0, b1, b2, b3, b4]) @ lenses)
            return (1 + amplitude) * biases * (bins.ell / 300) ** tilt * mean

    with tempfile.TemporaryDirectory() as scratch:
        labels = {"ell": bins.ell, "first": bins.first, "second": bins.second}
        np.savez(Path(scratch, "data.npz"), data=draws[0], **labels)
        np.save(Path(scratch, "mocks.npy"), draws[1:51])
        files = {"path": scratch, "data": "data.npz", "mocks": "mocks.npy"}
        names = ["amplitude", "tilt", *(f"b{i}" for i in range(5))]
        run = {
            "likelihood": {"spectra": {"external": Spectra, **files}},
            "params": {name: {"prior": {"min": -0.5, "max": 0.5}} for name in names},
        }
        for command, output in ((fit, "fit.png"), (compare, "compare"), (check, "check")):
            start = time.process_time()
            result = command(run, Path(scratch, output), jobs=1)
            print(result.sections[0].verdict.sentences if command is compare else result)
            print(f"{command.__name__}, d = {len(bins)}: {time.process_time() - start:.0f} CPU s")


def nercome(folder):
    """Compare the quick search with the plain one, over seeds."""
    every = open_run(boss(folder)).likelihoods[0].measurement.mocks

    def apart(first, second):
        pairs = [(a, b) for a in first for b in second if a is not b]
        return np.mean([np.linalg.norm(a - b) / np.linalg.norm(a) for a, b in pairs])

    for mocks in (every[:24], every[24:48], every[48:78], every[100:200]):
        quick = [estimate(mocks, "nercome", seed=seed) for seed in range(12)]
        slow, splits = zip(
            *(plain.nercome(mocks, candidate_splits(len(mocks)), seed=seed) for seed in range(12)),
            strict=True,
        )
        ours = [one.diagnostics["split"] for one in quick]
        print(
            f"n = {len(mocks)}: split {np.mean(ours):.1f} ± {np.std(ours, ddof=1):.1f} "
            f"(plain {np.mean(splits):.1f} ± {np.std(splits, ddof=1):.1f}); matrices "
            f"{apart([one.covariance for one in quick], slow):.1%} from the plain ones, "
            f"which are {apart(slow, slow):.1%} from each other"
        )


if __name__ == "__main__":
    jobs = {"verdicts": verdicts, "p-values": p_values, "large": large, "nercome": nercome}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("job", choices=jobs)
    arguments = parser.parse_args()
    jobs[arguments.job](arguments.folder)
