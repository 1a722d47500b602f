"""Timers for the speed benchmark."""

import subprocess
import sys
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


# A child's peak memory starts at its parent's, so a small process stands in between.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3)
"""


def process(*words, cwd=None):
    """Run a command; return its time, and the peak resident megabytes of its largest process."""
    printed = subprocess.check_output([sys.executable, "-c", LAUNCHER, *map(str, words)], cwd=cwd)
    return tuple(map(float, printed.split()))


def row(*cells):
    print(
        "| " + " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells) + " |",
        flush=True,
    )


def header(*cells):
    row(*cells)
    row(*["---"] * len(cells))
