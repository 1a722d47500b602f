"""Timers for the speed benchmark."""

import os
import subprocess
import time
import tracemalloc

import numpy as np


def best_times(*jobs, rounds=5):
    """Return each job's least CPU time. They take turns, so that a busy moment hits all alike."""
    times = np.empty((rounds, len(jobs)))
    for index in np.ndindex(times.shape):
        start = time.process_time()
        jobs[index[1]]()
        times[index] = time.process_time() - start
    return times.min(axis=0)


def peak_megabytes(job):
    """Return the most memory that a job's arrays hold at once."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def process(*words, cwd=None):
    """Run a command; return its time, and the peak resident megabytes of its largest process."""
    start = time.perf_counter()
    child = subprocess.Popen([str(word) for word in words], cwd=cwd, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{words} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1e3


def row(*cells):
    print(
        "| " + " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells) + " |",
        flush=True,
    )


def header(*cells):
    row(*cells)
    row(*["---"] * len(cells))
