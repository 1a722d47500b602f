"""A small survey, and writers of it in each format."""

import io
import re
import tarfile
import zipfile

import h5py
import numpy as np
import pytest
from scipy.linalg import block_diag

import yaml
from cobaya_shrinkage.measurement.loader import load
from cobaya_shrinkage.measurement.options import AnyFiles, MultipoleFiles, VectorFiles

ELLS = (0, 2, 4)
EDGES = np.linspace(0, 0.12, 13)
K = (EDGES[1:] + EDGES[:-1]) / 2
MODES = np.round(4e5 * K**2)
MEAN = np.outer([1.0, 0.5, 0.1], 2e4 / (1 + (K / 0.05) ** 2))
_DRAWS = MEAN + 0.05 * MEAN[0] * np.random.default_rng(0).standard_normal((31, 3, 12))
DATA, MOCKS = _DRAWS[0], _DRAWS[1:]
FLAT = MOCKS.reshape(30, 36)
COVARIANCE = np.cov(FLAT.T)
CUTS = {"ells": [0, 2], "kmin": 0.01, "kmax": 0.1}
KEPT = np.r_[1:10, 13:22]
BARE_AXES = {"window_k": K, "window_ells": ELLS, "window_ells_out": ELLS}


def table(poles=DATA, k=K, header="k P0 P2 P4", delimiter=" ", comments="# "):
    stream = io.StringIO()
    rows = np.column_stack([k, *poles])
    names = header.replace(" ", delimiter)
    np.savetxt(stream, rows, delimiter=delimiter, header=names, comments=comments)
    return stream.getvalue()


def multipoles(folder, **options):
    """Load `data.txt`, which is written if it is not there, with the usual cuts."""
    if "data" not in options and not (folder / "data.txt").exists():
        (folder / "data.txt").write_text(table())
    return load(MultipoleFiles(**{"path": folder, "data": "data.txt", **CUTS, **options}))


def vector(folder, **options):
    return load(VectorFiles(path=folder, **options))


def read_measurement(**options):
    return load(AnyFiles(**options))


def pasted(read, match=None, **options):
    """Return what `read` gives once the line that its refusal offers is pasted as it stands."""
    with pytest.raises(ValueError, match=match) as refusal:
        read(**options)
    line = re.search(r"`((?:columns|segment|one_mock_per): [^`]+)`", str(refusal.value))[1]
    return read(**options | yaml.safe_load(line))


def save(folder, name, array=None, **arrays):
    """Write text, one array or named arrays, by the file's suffix, and return its name."""
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(array, str | bytes):
        path.write_bytes(array.encode() if isinstance(array, str) else array)
    elif name.endswith(".npz"):
        np.savez(path, **arrays)
    elif name.endswith(".npy"):
        np.save(path, array)
    else:
        np.savetxt(path, array, delimiter="," if name.endswith(".csv") else " ")
    return name


def mock_texts(count=30):
    return {f"mock_{n}.txt": table(mock) for n, mock in enumerate(MOCKS[:count], start=1)}


def mock_folder(folder, texts=None):
    for name, text in (texts or mock_texts()).items():
        save(folder, f"mocks/{name}", text)
    return "mocks"


def archive(folder, name, texts):
    if name.endswith(".zip"):
        with zipfile.ZipFile(folder / name, "w", zipfile.ZIP_DEFLATED) as packed:
            for member, text in texts.items():
                packed.writestr(zipfile.ZipInfo(member), text)
        return name
    with tarfile.open(folder / name, "w:gz" if name.endswith("gz") else "w") as packed:
        for member, text in texts.items():
            entry = tarfile.TarInfo(member)
            entry.size = len(text.encode())
            packed.addfile(entry, io.BytesIO(text.encode()))
    return name


def ps1d(poles, edges=EDGES, modes=MODES):
    """Return a spectrum laid out as the BOSS release's."""
    k, zero = (edges[1:] + edges[:-1]) / 2, np.zeros(len(modes))
    columns = [k, k, poles[0], zero, zero, zero, poles[1], zero, zero, zero, poles[2], zero, modes]
    rows = "".join(
        " ".join(f"{x:.14g}" for x in row) + "\n" for row in np.array(columns).T.tolist()
    )
    return (
        f"### header ###\nbins = {len(k)} dk = {edges[1]:g}\nSN(data+ran) = 3000.5\n"
        f"13 columns: k_central k_mean N_modes\n### header ###\n{rows}"
    )


def pypower_text(poles, k=K, modes=MODES):
    rows = [
        f"{n:.0f} {mid:.12e} {x:.12e} " + " ".join(f"{p:.15e}+{-1.0:.12e}j" for p in values)
        for n, mid, x, values in zip(modes, K, k, poles.T, strict=True)
    ]
    head = "# shotnoise = 3.0005e+03\n# wnorm = 1.0\n# nmodes kmid kavg P0(k) P2(k) P4(k)\n"
    return head + "\n".join(rows) + "\n"


def poles_tree(poles=DATA, k=K, ells=ELLS, binned=True, **attrs):
    """Return the state that lsstypes writes for multipoles."""
    leaves = {}
    for ell, value in zip(ells, poles, strict=True):
        leaves[str(ell)] = {
            "name": "mesh2_spectrum_pole",
            "coords_names": ["k"],
            "k": k,
            "value": value,
            "norm": np.full(len(k), 2.0),
            "num_shotnoise": np.full(len(k), 6001.0 * (ell == 0)),
            "nmodes": MODES if binned else np.ones(len(k)),
            "meta": {"ell": ell},
        } | ({"k_edges": k[:, None] + np.array([-0.005, 0.005])} if binned else {})
    return tree("mesh2_spectrum_poles", leaves) | {"attrs": attrs}


def tree(name, children):
    return {"name": name, "labels_values": list(children), **children}


def save_lsstypes(folder, name, state):
    def write(group, items):
        for key, item in items.items():
            if key == "attrs":
                group.attrs.update(item)
            elif isinstance(item, dict):
                write(group.create_group(key), item)
            else:
                group[key] = item

    with h5py.File(folder / name, "w") as root:
        write(root, state)
    return name


WRITERS = {
    "a.txt": lambda folder, name, poles: save(folder, name, table(poles)),
    "a.csv": lambda folder, name, poles: save(
        folder, name, table(poles, delimiter=",", comments="")
    ),
    "a.npy": lambda folder, name, poles: save(
        folder, name, np.rec.fromarrays([K, *poles], names="k,P0,P2,P4")
    ),
    "a.npz": lambda folder, name, poles: save(folder, name, k=K, ells=ELLS, data=poles),
    "ps1D.dat": lambda folder, name, poles: save(folder, name, ps1d(poles)),
    "pypower.txt": lambda folder, name, poles: save(folder, name, pypower_text(poles)),
    "a.h5": lambda folder, name, poles: save_lsstypes(folder, name, poles_tree(poles)),
}


THEORY_K = np.linspace(0.001, 0.2, 40)
WINDOW = np.random.default_rng(7).random((36, 120))
BAO_COVARIANCE = np.block(
    [[1e-4 * np.eye(2), np.full((2, 36), 0.01)], [np.full((36, 2), 0.01), COVARIANCE]]
)


def likelihood_file(folder, name="likelihood.h5", window=WINDOW, extra=None, **attrs):
    """Write a file nested as DESI's are, with the BAO first so that offsets matter.

    `extra` maps the name of each further theory block to its columns and its attributes.
    """

    def leaf(size, attrs):
        return {"name": "leaf", "value": np.full(size, 1.01), "coords_names": [], "attrs": attrs}

    def bao(fiducials):
        leaves = {q: leaf(1, fiducials.get(q, {})) for q in ("qpar", "qper")}
        return tree("tree", leaves) | {"attrs": {"zeff": 0.9}}

    observable = tree("tree", {"baorecon": bao({}), "spectrum": poles_tree(zeff=0.51)})
    theory = {
        "baorecon": bao({"qpar": {"DH_over_rd_fid": 17.5}, "qper": {"DM_over_rd_fid": 22.5}}),
        "spectrum": poles_tree(np.zeros((3, 40)), THEORY_K, binned=False),
    }
    for block, (columns, about) in (extra or {}).items():
        theory[block], window = leaf(columns.shape[1], about), np.c_[window, columns]
    state = {
        "name": "gaussian_likelihood",
        "observable": observable,
        "covariance": {
            "name": "covariance_matrix",
            "observable": observable,
            "value": BAO_COVARIANCE,
            "attrs": attrs,
        },
        "window": {
            "name": "window_matrix",
            "observable": observable,
            "theory": tree("tree", theory),
            "value": block_diag(np.eye(2), window),
        },
    }
    return save_lsstypes(folder, name, state)
