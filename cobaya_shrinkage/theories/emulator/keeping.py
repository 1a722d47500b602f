"""What is kept of an emulator: its steps and itself in the cache, and a copy beside its chain."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from cobaya_shrinkage.models.protocol import Params
from cobaya_shrinkage.support import cache
from cobaya_shrinkage.support.files import replacing
from cobaya_shrinkage.theories import internals
from cobaya_shrinkage.theories.emulator.exact_steps import ExactCode, Step
from cobaya_shrinkage.theories.emulator.surrogate import Surrogate

# A step that is taken again must agree to this part of each row's largest value.
_SAME = 1e-5
_ENDING = "emulator.npz"


def write(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write an ``.npz`` archive, whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft, draft.open("wb") as stream:
        np.savez(stream, **arrays)


def read(path: Path) -> dict[str, Any]:
    """Return an archive's arrays, or raise a `ValueError` if it is missing or damaged."""
    if path.is_relative_to(cache.folder() / "emulator"):
        cache.mark_used(path)
    try:
        with path.open("rb") as stream, np.load(stream, allow_pickle=False) as archive:
            return dict(archive)
    except MemoryError:
        raise
    except Exception as error:  # NumPy and zipfile report damage through unrelated exceptions.
        raise ValueError("it is damaged" if path.exists() else "it is missing") from error


def kept_step(exact: ExactCode, values: Params) -> Step | None:
    """Return an exact step, once it is on disk, so that no kill can lose it."""
    if (step := exact.step(values)) is not None:
        with suppress(OSError):  # Trouble with the cache costs only time.
            write(exact.folder / f"step-{cache.digest(step['inputs'].tolist())[:24]}.npz", step)
    return step


def _steps_in(folder: Path, exact: ExactCode) -> list[Step]:
    """Return a folder's steps, if they have every output. A damaged one is as good as none."""
    steps = []
    for path in sorted(folder.glob("step-*.npz")):
        with suppress(ValueError):
            steps.append(read(path))
            if not steps[-1].keys() >= set(exact.labels.values()):
                return []
    return steps


def _still_gives(exact: ExactCode, old: Step) -> bool:
    new = exact.step(exact.start | dict(zip(exact.varying, old["inputs"].tolist(), strict=True)))
    return new is not None and all(
        (np.abs(part - old[name]) <= _SAME * np.abs(part).max(axis=-1, keepdims=True)).all()
        for name, part in new.items()
    )


def cached_steps(exact: ExactCode) -> tuple[list[Step], int, bool]:
    """Return the cached steps that the code still gives, the steps taken, and if it has changed.

    No name or version shows every edit of a code, so one step of each folder is taken again. A run
    writes to one folder, which is emptied first if it is out of date.
    """
    steps, taken, changed = [], 0, False
    call, _ = exact.folder.name.split("-")
    for folder in sorted(exact.folder.parent.glob(f"{call}-*")):
        if old := _steps_in(folder, exact):
            taken += 1
            if _still_gives(exact, old[0]):
                steps += old
            elif folder == exact.folder:
                shutil.rmtree(folder, ignore_errors=True)
                changed = True
    return steps, taken, changed


def _trained(exact: ExactCode) -> Path:
    return exact.folder / f"trained-{cache.digest(exact.keys)[:24]}.npz"


def _load(path: Path, exact: ExactCode) -> Surrogate:
    surrogate = Surrogate.from_arrays(read(path))
    if not surrogate.serves(exact.keys):
        raise ValueError("it was trained for other parameters, samples or distances")
    return surrogate


def resumed(exact: ExactCode, version: Any) -> Surrogate | None:
    """On a resume, return the chain's emulator. `version` is Cobaya's record of it, if any."""
    if (path := internals.beside_chain(_ENDING)) is None or not internals.is_resuming():
        return None
    try:
        surrogate = _load(path, exact)
        if version and surrogate.fingerprint() != version["emulator"]:
            raise ValueError("it is another run's")
    except ValueError as error:
        raise ValueError(
            f"Cannot resume without the chain's emulator, {path}: {error}. A new one "
            "would change the chain's target. Put the file back, or start a new chain."
        ) from None
    return surrogate


def candidate(exact: ExactCode) -> Surrogate | None:
    """Return the emulator of the chain that `post` reweights, or else the cached one, if any."""
    reweighted = (internals.reweighted_samples() or [None])[0]
    for path in [*([Path(f"{reweighted}.{_ENDING}")] if reweighted else []), _trained(exact)]:
        with suppress(ValueError):
            return _load(path, exact)
    return None


def keep(surrogate: Surrogate, exact: ExactCode) -> None:
    """Store an emulator that has passed its test."""
    if exact.keys == surrogate.keys:
        with suppress(OSError):
            write(_trained(exact), surrogate.arrays())
        cache.trim()
    if path := internals.beside_chain(_ENDING):
        write(path, surrogate.arrays())
