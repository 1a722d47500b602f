"""Independent tasks over cores or MPI ranks, with the same bits however many there are."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from cobaya import mpi
from joblib import Parallel, cpu_count, delayed, parallel_config
from threadpoolctl import threadpool_limits

from cobaya_shrinkage.support.progress import progress, without_bars

T = TypeVar("T")


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Have the workers that start here ignore Ctrl-C: their parent stops them, with no noise."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def on_cores(
    function: Callable[[Any], T], tasks: Sequence[Any], label: str, jobs: int | None
) -> list[T]:
    """Return `function` of each task, from `jobs` processes; by default one a core."""
    jobs = 1 if mpi.more_than_one_process() else jobs or cpu_count()
    # BLAS sums in another order with more threads, so every task gets exactly one.
    with threadpool_limits(1), parallel_config("loky", inner_max_num_threads=1):
        calls = (delayed(without_bars)(function, task) for task in tasks)
        with _deaf_to_ctrl_c():
            results = Parallel(jobs, return_as="generator")(calls)
        # One task can take long, so the bar does not wait for it.
        return list(progress(results, label, len(tasks), delay=0))


def spread(
    function: Callable[[Any], T], tasks: Sequence[Any], label: str, jobs: int | None
) -> list[T]:
    """Return the same as `on_cores`; under MPI the ranks share the tasks, and all get all."""
    size = max(mpi.size(), 1)
    own = mpi.sync_errors(on_cores)(function, tasks[mpi.rank() :: size], label, jobs)
    shares = mpi.allgather(own)
    return [shares[index % size][index // size] for index in range(len(tasks))]


def led_by_root(
    work: Callable[[Any], T], function: Callable[[Any], Any], label: str, jobs: int | None
) -> T:
    """Run `work` on the first MPI rank alone, and give its result to all.

    `work` gets a map from tasks to `function` of each, in which all ranks or cores take part.
    """

    def lead() -> T:
        try:
            return work(lambda tasks: spread(function, mpi.share(tasks), label, jobs))
        finally:
            mpi.share(None)

    while not mpi.is_main_process() and (tasks := mpi.share()) is not None:
        try:
            spread(function, tasks, label, jobs)
        except Exception:  # The first rank has heard of it too, and ends the run.
            logging.getLogger(__name__).exception("%s: one has failed.", label)
    return mpi.from_root(lead)()
