"""Time the readers. Run it as ``python benchmarks/reading.py [BOSS_FOLDER]``.

`boss_mocks` and `scaling` return what they measure, for a caller that prints its own table.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
import tracemalloc
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from cobaya_shrinkage.datasets import boss
from cobaya_shrinkage.formats.contents import Said
from cobaya_shrinkage.formats.disk import File
from cobaya_shrinkage.measurement.loader import load
from cobaya_shrinkage.measurement.options import MultipoleFiles, VectorFiles
from cobaya_shrinkage.measurement.sets import read_set
from cobaya_shrinkage.support.arrays import Array

ELLS = (0, 2, 4)
USUAL_N, USUAL_D = 100, 120


@contextmanager
def empty_cache() -> Iterator[None]:
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, COBAYA_SHRINKAGE_CACHE=folder),
    ):
        yield


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _time_boss(step: str, folder: str) -> float:
    paths = [Path(folder, name) for name in boss.Release("NGC_z1").mocks]

    def plain() -> None:
        for path in paths:
            with tarfile.open(path) as archive:
                for entry in archive:
                    if entry.isfile() and not Path(entry.name).name.startswith("."):
                        np.loadtxt(archive.extractfile(entry), skiprows=31)  # type: ignore[arg-type]

    def ours() -> None:
        read_set([File(path) for path in paths], Said(), listed=True)

    def everything() -> None:
        options, _ = boss.preset("NGC_z1", folder, {"ells": [0, 2], "kmin": 0.01, "kmax": 0.1})
        load(MultipoleFiles(**options))

    return seconds({"plain": plain, "ours": ours, "everything": everything}[step])


def boss_mocks(folder: str | Path, rounds: int = 3) -> dict[str, float]:
    """Time the 2048 mocks of BOSS NGC z1 against `numpy.loadtxt` on each member.

    Each time is the best of `rounds`, and is taken in a new process, so that it includes the
    libraries that a reader imports. ``repeat_all_files_s`` is the whole of `load`.
    """

    def run(step: str) -> float:
        command = [sys.executable, __file__, "--step", step, str(folder)]
        return float(subprocess.check_output(command))

    times = []
    for _ in range(rounds):
        with empty_cache():
            times.append([run(s) for s in ("plain", "ours", "ours", "everything", "everything")])
    plain, first, repeat, _, everything = np.min(times, axis=0).tolist()
    return {
        "loadtxt_s": plain,
        "first_s": first,
        "repeat_s": repeat,
        "first_speedup": plain / first,
        "repeat_speedup": plain / repeat,
        "repeat_all_files_s": everything,
    }


def _text(columns: list[Array], header: str, fmt: str = "%.8e") -> bytes:
    stream = io.BytesIO()
    np.savetxt(stream, np.column_stack(columns), fmt=fmt, header=header, comments="")
    return stream.getvalue()


def _table(k: Array, poles: Array) -> bytes:
    return _text([k, *poles], "# k P0 P2 P4")


def _ps1d(k: Array, poles: Array) -> bytes:
    mark, zero = "### header ###", np.zeros(k.size)
    header = f"{mark}\nbins = {k.size} dk = {2 * k[0]}\nSN(data+ran) = 1\nN_modes\n{mark}"
    values = [column for pole in poles for column in (pole, zero, zero, zero)][:10]
    return _text([k, k, *values, zero + 10], header, "%.10g")


def _pypower(k: Array, poles: Array) -> bytes:
    header = "# shotnoise = 1\n# wnorm = 1\n# nmodes kmid kavg P0(k) P2(k) P4(k)"
    return _text([np.full(k.size, 10), k, k, *poles], header, "%d %.8e %.8e" + " %.8e+0.0j" * 3)


def _lsstypes(k: Array, poles: Array) -> bytes:
    import h5py

    stream = io.BytesIO()
    with h5py.File(stream, "w") as root:
        root.update(name="mesh2_spectrum_poles", labels_values=list(map(str, ELLS)))
        for ell, value in zip(ELLS, poles, strict=True):
            leaf = root.create_group(str(ell))
            leaf.update(name="mesh2_spectrum_pole", coords_names=["k"], k=k, value=value)
    return stream.getvalue()


def _sacc(path: Path, k: Array, poles: Array) -> None:
    import sacc

    content = sacc.Sacc()
    for ell, value in zip(ELLS, poles, strict=True):
        content.add_tracer("misc", f"t{ell}")
        content.add_ell_cl("cl_00", f"t{ell}", f"t{ell}", k, value)
    content.add_covariance(np.eye(poles.size) + 0.1)
    content.save_fits(str(path))


_ONE_FILE_EACH = {
    "text folder": ("mocks", _table),
    "text zip": ("mocks.zip", _table),
    "ps1D tar.gz": ("mocks.tar.gz", _ps1d),
    "pypower folder": ("mocks", _pypower),
    "lsstypes folder": ("mocks", _lsstypes),
}
READERS = ("npy", "npz", "one text table", *_ONE_FILE_EACH, "text covariance", "sacc")


def _write_mocks(reader: str, folder: Path, k: Array, mocks: Array) -> Path:
    rows = mocks.reshape(len(mocks), -1)
    if reader not in _ONE_FILE_EACH:
        path = folder / f"mocks.{reader if reader.startswith('np') else 'txt'}"
        if reader == "npz":
            np.savez(path, mocks=mocks, k=k, ells=ELLS)
        else:
            (np.save if reader == "npy" else np.savetxt)(path, rows)
        return path
    name, write = _ONE_FILE_EACH[reader]
    loose = folder / "mocks"
    loose.mkdir()
    for number, poles in enumerate(mocks):
        (loose / f"mock_{number}").write_bytes(write(k, poles))
    if name.endswith(".zip"):
        with zipfile.ZipFile(folder / name, "w") as zipped:
            for path in loose.iterdir():
                zipped.write(path, path.name)
    elif name.endswith(".gz"):
        with tarfile.open(folder / name, "w:gz", compresslevel=1) as archive:
            archive.add(loose, "mocks")
    return folder / name


def _loader(reader: str, folder: Path, n: int, d: int) -> Callable[[], object]:
    """Write an input of n mocks and d bins, and return the call that loads it."""
    k = (np.arange(d // 3) + 0.5) * 0.6 / d
    data, *mocks = 1e4 + 100 * np.random.default_rng(0).standard_normal((n + 1, 3, k.size))
    options: dict[str, Any] = {"data": folder / "data.txt"}
    options["data"].write_bytes(_table(k, data))
    if reader == "sacc":
        _sacc(folder / "data.fits", k, data)
        return lambda: load(VectorFiles(data=folder / "data.fits", covariance_n_mocks=n))
    if reader == "text covariance":
        np.savetxt(folder / "covariance.txt", np.eye(d) + 0.1)
        options |= {"covariance": folder / "covariance.txt", "covariance_n_mocks": n}
    else:
        options["mocks"] = _write_mocks(reader, folder, k, np.array(mocks))
    return lambda: load(MultipoleFiles(**options))


def _measure(reader: str, n: int, d: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        load = _loader(reader, Path(folder), n, d)
        with empty_cache():
            first, repeat = seconds(load), seconds(load)
        # Tracing slows Python down, so memory has a run of its own.
        with empty_cache():
            tracemalloc.start()
            load()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
    figures = {"first_s": first, "repeat_s": repeat, "peak_mb": peak / 1e6}
    return {"reader": reader, "n": n, "d": d} | figures


def scaling(n: int = USUAL_N, d: int = USUAL_D) -> list[dict[str, Any]]:
    """Time a load through each reader at (n, d), (10 n, d) and (n, 10 d), with peak memory."""
    rows = []
    for reader in READERS:
        _measure(reader, 4, 12)  # pays for the imports
        has_mocks = reader not in ("text covariance", "sacc")
        sizes = [(n, d), (10 * n, d), (n, 10 * d)] if has_mocks else [(n, d), (n, 10 * d)]
        rows += [_measure(reader, *size) for size in sizes]
    return rows


if __name__ == "__main__":
    if sys.argv[1:2] == ["--step"]:
        print(_time_boss(*sys.argv[2:]))
    else:
        if sys.argv[1:]:
            print(json.dumps(boss_mocks(sys.argv[1]), indent=1))
        line = "{reader:16} n={n:<5} d={d:<5} {first_s:.3f} s, {repeat_s:.3f} s, {peak_mb:.1f} MB"
        for row in scaling():
            print(line.format(**row))
