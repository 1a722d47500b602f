"""`cobaya-shrinkage compare`: which estimator suits these mocks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from cobaya import mpi
from threadpoolctl import threadpool_limits

from cobaya_shrinkage.commands.compare.contest import Contest, Row
from cobaya_shrinkage.commands.compare.figures import figures
from cobaya_shrinkage.commands.compare.standings import Standings, write_csv
from cobaya_shrinkage.commands.shared.page import Findings, Output, claim_report
from cobaya_shrinkage.commands.shared.refits import Trial, disjoint_sets, folds
from cobaya_shrinkage.commands.shared.run import RunInput, open_run
from cobaya_shrinkage.estimators.guard import guard
from cobaya_shrinkage.estimators.intake import checked_mocks
from cobaya_shrinkage.estimators.table import ESTIMATORS
from cobaya_shrinkage.support import validation

_LEAST_MOCKS = 4
# Past this many bins, the estimates from all mocks are left out unless asked for: NERCOME is slow.
_LARGEST_UNASKED = 100


class Comparison(Findings[Standings]):
    """What `compare` found. Each likelihood with mocks has its `name`, `rows` and `verdict`."""

    @property
    def rows(self) -> list[Row]:
        """The rows of `summary.csv`, as dictionaries."""
        return [{"likelihood": part.name} | row for part in self.sections for row in part.rows]

    def write(self, folder: Path, jobs: int | None) -> None:
        """Write `summary.csv`, the page and its figures."""
        parameters = [name for part in self.sections for name in part.contest.names]
        write_csv(self.rows, parameters, folder / "summary.csv")
        self.write_page("compare", {s.name: [*figures(s)] for s in self.sections}, folder, jobs)


def _plan(contest: Contest, sizes: list[int], max_sets: int) -> tuple[list[int], list[Trial]]:
    """Return the sizes to tabulate, and the trials: those, and all mocks for the figures."""
    total, d = contest.request.mocks.shape
    if max(sizes, default=0) > total:
        raise ValueError(f"--n-mocks {max(sizes)} is more than the {total} mocks that there are.")
    if contest.reference is None:
        sizes = sizes or [total]
        count = min(5 if total > 100 else 10 if d > _LARGEST_UNASKED else 20, max(max_sets, 2))
        return sizes, [trial for n in sizes for trial in folds(n, total, count)]
    sizes = sizes or [d + 6]
    # The largest sets take longest, so they start first.
    tried = sorted({*sizes, total} if d <= _LARGEST_UNASKED else sizes, reverse=True)
    return sizes, [trial for n in tried for trial in disjoint_sets(n, total, max_sets)]


def compare(
    run: RunInput,
    output: Output = None,
    n_mocks: int | Sequence[int] | None = None,
    *,
    estimators: Sequence[str] | None = None,
    max_sets: int = 100,
    jobs: int | None = None,
    force: bool = False,
    packages_path: str | None = None,
) -> Comparison:
    """Compare every estimator, target and form on a run's own mocks.

    Parameters
    ----------
    run : path or mapping
        The YAML that `cobaya-run` reads, or the same as a dictionary.
    output : path, optional
        The folder for `report.html`, `summary.csv` and the figures.
    n_mocks : int or sequence of int, optional
        The sizes of the sets, which are drawn from all mocks whatever the run's `n_mocks`. The
        verdict is for the first. By default only the run's own mocks are used: in sets of
        d + 6 if there are enough for a reference, and else by cross-validation.
    estimators : sequence of str, optional
        The estimators in the contest; by default all.
    max_sets : int
        The most sets of each size.
    jobs : int, optional
        The number of processes; by default one a core. Under MPI, the ranks share the work.
    force : bool
        Whether to overwrite an earlier report.
    packages_path : str, optional
        Cobaya's packages path, in place of the run's.

    Returns
    -------
    Comparison
    """
    enough = partial(validation.integer, least=_LEAST_MOCKS)
    sizes = validation.each("n_mocks", n_mocks or (), enough)
    known = partial(validation.choice, valid=ESTIMATORS)
    names = validation.each("estimators", estimators or [*ESTIMATORS], known)
    validation.integer("max_sets", max_sets, 1)
    opened = open_run(run, packages_path, jobs)
    with_mocks = opened.with_mocks("tell estimators apart")
    for like in with_mocks:
        if kind := like.analysis.method.resampling:
            raise ValueError(
                f"{like} has `resampling: {kind}`. `compare` scores estimators on whole surveys "
                f"that they have not seen, and a {kind} holds only one. Keep the default "
                "estimator, and test it with `cobaya-shrinkage check`."
            )
    claim_report(output, ("report.html", "summary.csv"), with_mocks, force)

    sections, notes = [], opened.warnings
    for like in opened.likelihoods:
        if like not in with_mocks or like.analysis.request is None:
            notes.append(f"{like} was skipped: it has a covariance, but no mocks.")
            continue
        if like.measurement.added is not None or like.analysis.method.covariance_scale != 1:
            notes.append(f"{like} is compared without its covariance_scale and covariance_add.")
        request = like.analysis.request
        if sizes and (pool := like.with_every_mock()) is not like.measurement:
            # Start-up saw only the run's own mocks. No subset of a sound pool needs a guard.
            request = replace(request, mocks=checked_mocks(pool.mocks, pool.bins, pool.mock_ids))
            found = guard(request.mocks, pool.mock_ids, like.analysis.method.allow, pool.bins)
            notes += [f"{like}, among all its mocks: {line}" for line in found]
        with threadpool_limits(1, "blas"):
            contest = mpi.share(Contest(opened, like, request, names))
        shown, trials = _plan(contest, [*dict.fromkeys(sizes)], max_sets)
        results = contest.run(trials, opened.map, f"Comparing on {like}")
        sections.append(Standings(str(like), contest, results, shown))
    return Comparison(sections, notes).written(output, jobs)
