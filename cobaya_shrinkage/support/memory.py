"""Work that does not fit in memory: a refusal before it starts, and words for when it fails."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# Every estimator holds this many d × d matrices at once, and most hold more.
_LEAST_MATRICES = 3
# Python and its libraries take this many bytes, so no cap can be lower.
_SURELY_THERE = 2**26
_WAY_OUT = (
    "Memory grows as the square of the number of bins: cut or rebin the data, run fewer processes "
    "on this machine (`--jobs`, or MPI ranks), or ask for more memory."
)


def out_of_memory(error: BaseException) -> str:
    """Return the message for a `MemoryError`, or for a worker that the system has killed."""
    if not isinstance(error, MemoryError):
        return f"A worker process died, which most often means too little memory. {_WAY_OUT}"
    cause = f" ({str(error).rstrip('.')})" if str(error) else ""
    return f"There is not enough memory{cause}. {_WAY_OUT}"


def _group_caps(root: Path = Path("/")) -> Iterator[int]:
    """Yield the caps of this process's control groups, as Slurm and containers set them."""
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if name := {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controllers):
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                with suppress(OSError, ValueError):  # No cap is no file, or the word "max".
                    yield int((root / "sys/fs/cgroup" / controllers / folder / name).read_text())


def _cap() -> float:
    """Return the most bytes that this process can have, as far as the system tells."""
    caps: list[float] = [math.inf]
    with suppress(AttributeError, OSError, ValueError):
        caps.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(ImportError):
        import resource

        caps.append(resource.getrlimit(resource.RLIMIT_AS)[0])  # No limit is −1.
    with suppress(OSError):
        caps += _group_caps()
    return min(cap for cap in caps if cap > 0)


def check_room(n_bins: int) -> None:
    """Refuse an estimate that cannot fit, since past a job's cap it is killed with no message."""
    needed = _LEAST_MATRICES * 8 * n_bins**2
    if needed > _SURELY_THERE and needed > (cap := _cap()):
        raise ValueError(
            f"There is not enough memory: an estimate for {n_bins} bins takes at least "
            f"{needed / 2**30:.3g} GiB, and this job has {cap / 2**30:.3g} GiB. {_WAY_OUT}"
        )
