"""What is kept of an emulator: its steps and itself in the cache, and a copy beside its chain."""

import hashlib
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from cobaya_shrinkage.models.protocol import Params
from cobaya_shrinkage.support import cache
from cobaya_shrinkage.theories import internals
from cobaya_shrinkage.theories.emulator import storage
from cobaya_shrinkage.theories.emulator.exact_steps import ExactCode, Step
from cobaya_shrinkage.theories.emulator.surrogate import Surrogate

# A step that is taken again must agree to this part of each row's largest value.
_SAME = 1e-5
_ENDING = "emulator.npz"


def fingerprint(surrogate: Surrogate) -> str:
    """Return a hash that any change of the emulator alters."""
    content = b"".join(np.asarray(array).tobytes() for array in surrogate.arrays().values())
    return hashlib.sha256(content).hexdigest()[:16]


def serves(surrogate: Surrogate, exact: ExactCode) -> bool:
    """Return whether an emulator was trained on this code, and has all that is asked of it."""
    return exact.keys.items() <= surrogate.keys.items()


def _read(path: Path) -> dict[str, Any]:
    arrays = storage.read(path)
    if path.is_relative_to(cache.folder() / "emulator"):
        cache.mark_used(path)
    return arrays


def _steps_in(folder: Path, exact: ExactCode) -> list[Step]:
    """Return a folder's steps, if they have every output. A damaged one is as good as none."""
    steps = []
    for path in sorted(folder.glob("step-*.npz")):
        with suppress(ValueError):
            steps.append(_read(path))
            if not steps[-1].keys() >= set(exact.labels.values()):
                return []
    return steps


def _agree(new: Step | None, old: Step) -> bool:
    return new is not None and all(
        (np.abs(part - old[name]) <= _SAME * np.abs(part).max(axis=-1, keepdims=True)).all()
        for name, part in new.items()
    )


def cached_steps(exact: ExactCode, values: Params) -> tuple[list[Step], int, bool]:
    """Return the cached steps that the code still gives, the steps taken, and if it has changed.

    No name or version shows every edit of a code, so one step of each folder is taken again, at the
    run's other `values`. A run writes to one folder, which is emptied first if it is out of date.
    """
    steps, taken, changed = [], 0, False
    call, _ = exact.folder.name.split("-")
    for folder in sorted(exact.folder.parent.glob(f"{call}-*")):
        if old := _steps_in(folder, exact):
            taken += 1
            inputs = dict(zip(exact.varying, old[0]["inputs"].tolist(), strict=True))
            if _agree(exact.step({**values, **inputs}), old[0]):
                steps += old
            elif folder == exact.folder:
                shutil.rmtree(folder, ignore_errors=True)
                changed = True
    return steps, taken, changed


def _load(path: Path, exact: ExactCode) -> Surrogate:
    surrogate = Surrogate.from_arrays(_read(path))
    if not serves(surrogate, exact):
        raise ValueError("it was trained for other parameters, samples or distances")
    return surrogate


def resumed(exact: ExactCode, version: Any) -> Surrogate | None:
    """On a resume, return the chain's emulator. `version` is Cobaya's record of it, if any."""
    if (path := internals.beside_chain(_ENDING)) is None or not internals.is_resuming():
        return None
    try:
        surrogate = _load(path, exact)
        if version and fingerprint(surrogate) != version["emulator"]:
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
    for path in [*([Path(f"{reweighted}.{_ENDING}")] if reweighted else []), exact.trained]:
        with suppress(ValueError):
            return _load(path, exact)
    return None


def keep(surrogate: Surrogate, exact: ExactCode) -> None:
    """Store an emulator that has passed its test."""
    if exact.keys == surrogate.keys:
        with suppress(OSError):  # Trouble with the cache costs only time.
            storage.write(exact.trained, surrogate.arrays())
        cache.trim()
    if path := internals.beside_chain(_ENDING):
        storage.write(path, surrogate.arrays())
