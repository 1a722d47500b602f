"""`cobaya-shrinkage estimate`, and what it writes for other codes."""

import gzip
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import sacc
from cobaya.log import LoggedError
from runs import command, info_of, loglike, model_of, write_multipoles

from cobaya_shrinkage import DataVector, Estimate, estimate, export, read_mocks
from cobaya_shrinkage.commands.cli import main

D = 12
ELL = np.tile([100.0, 200, 300, 400], 3)
TRACERS = np.repeat([("a", "a"), ("a", "b"), ("b", "b")], 4, axis=0)
MEAN = 1e3 / ELL
DATA, *MOCKS = MEAN * (1 + 0.1 * np.random.default_rng(0).standard_normal((31, D)))
HARTLAP = ["--estimator", "sample"]


def corrected(mocks):
    n, d = np.shape(mocks)
    return np.cov(np.transpose(mocks)) * (n - 1) / (n - d - 2)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("mocks.npy", MOCKS)
    return tmp_path


def run(*words):
    assert main(["estimate", *map(str, words)]) == 0


class Zero(DataVector):
    def model_vector(self):
        return np.zeros(len(self.measurement.full_bins))


def given_back(**options):
    return Zero({"params": {}, **options}).logp()


@pytest.mark.parametrize("name", ["empirical_bayes", "sample", "qis"])
def test_each_output_given_back_gives_the_gaussian_likelihood(name, capsys):
    files, _, _ = write_multipoles(Path("survey"), n_mocks=30)
    expected = loglike(model_of("Multipoles", **files, estimator=name, likelihood_form="gaussian"))
    info = info_of("Multipoles", **files, estimator=name)
    given = files | {"mocks": None, "likelihood_form": "gaussian"}
    for output, count in (("c.npy", np.inf), ("c.txt", None)):
        with pytest.warns(match="kaiser|not honest") as caught:
            (path,) = export(info, Path(output).resolve(), matrix="covariance")
        assert ("not honest" in str(caught[-1].message)) == (name != "empirical_bayes")
        again = model_of("Multipoles", **given, covariance=str(path), covariance_n_mocks=count)
        assert loglike(again) == pytest.approx(expected, rel=1e-10)
    with pytest.raises(LoggedError, match="correct it twice"):
        model_of("Multipoles", **given, covariance=str(path), covariance_n_mocks=30)


def test_the_command_does_what_python_does_and_cuts_nothing(capsys):
    files, data, mocks = write_multipoles(Path("survey"), n_mocks=24)
    run("survey/mocks", "-o", "fit.npz")
    printed = capsys.readouterr().out
    assert "d = 18 bins, n = 24 mocks. Estimator: empirical_bayes" in printed
    assert "not honest" not in printed
    read = read_mocks("survey/mocks")
    np.testing.assert_allclose(read.values, mocks)
    expected = estimate(read.values, bins=read.bins)
    np.testing.assert_allclose(Estimate.load("fit.npz").covariance, expected.covariance)

    stored = str(Path("fit.npz").resolve())
    (like,) = model_of(
        "Multipoles", **files | {"mocks": None}, covariance=stored
    ).likelihood.values()
    assert like.estimate.loglike(data) == pytest.approx(expected.loglike(data))


def test_a_bare_covariance_is_the_inverse_of_the_precision_with_all_inside(capsys):
    np.savetxt("extra.txt", np.diag(MEAN))
    options = [*HARTLAP, "--covariance-scale", "5e-1", "--covariance_add", "extra.txt"]
    run("mocks.npy", "-o", "c.npy", "--matrix", "covariance", *options)
    run("mocks.npy", "-o", "p.txt", "--matrix", "precision", *options)
    expected = 0.5 * corrected(MOCKS) + np.diag(MEAN)
    np.testing.assert_allclose(np.load("c.npy"), expected)
    np.testing.assert_allclose(np.loadtxt("p.txt") @ expected, np.eye(D), atol=1e-12)
    assert "not honest" in capsys.readouterr().out


def test_flags_cut_select_and_reach_the_estimator():
    slope = np.array([MEAN * ELL])
    np.savetxt("slope.txt", slope.T)
    approximate = MEAN * (1 + 0.1 * np.random.default_rng(1).standard_normal((60, D)))
    np.save("fast.npy", approximate)
    cuts = ["--mask", *range(2, D), "--exclude-mock-ids", 1, 2, "--approximate-mocks", "fast.npy"]
    run("mocks.npy", "-o", "fit.txt", "--directions", "slope.txt", *cuts)
    bins = read_mocks("mocks.npy", mask=list(range(2, D))).bins
    options = {"directions": slope[:, 2:], "approximate_mocks": approximate[:, 2:], "bins": bins}
    expected = estimate(np.array(MOCKS)[2:, 2:], **options)
    np.testing.assert_allclose(Estimate.load("fit.txt").covariance, expected.covariance)


def test_a_mapping_joins_statistics_and_takes_a_cut_for_each():
    np.save("second.npy", np.square(MOCKS)[:, :3] + np.roll(MOCKS, 1, axis=0)[:, :3])
    cut = ["--x", *range(D), 0, 1, 2, "--xmax", "{a: 4e0}"]
    run("{a: mocks.npy, b: second.npy}", "-o", "fit.npz", *cut, *HARTLAP)
    assert Estimate.load("fit.npz").n_bins == 5 + 3


def write_sacc(path, values, order):
    content = sacc.Sacc()
    content.metadata["survey"] = "synthetic"
    for name in "ab":
        content.add_tracer("NZ", name, np.arange(3.0), np.ones(3))
    window = sacc.BandpowerWindow(np.arange(5), np.arange(20.0).reshape(5, 4))
    for place in order:
        tags = {"ell": ELL[place], "window": window, "window_ind": int(place % 4)}
        kind = "cl_00" if place < 8 else "cl_ee"
        content.add_data_point(kind, tuple(TRACERS[place].tolist()), values[place], **tags)
    content.add_covariance(np.eye(D))
    (content.save_fits if path.endswith(".fits") else content.save_hdf5)(path)


@pytest.mark.parametrize(("source", "output"), [("d.fits", "o.h5"), ("d.hdf5", "o.fits")])
def test_sacc_comes_out_in_its_own_order_with_its_windows(source, output):
    order = np.random.default_rng(0).permutation(D)
    write_sacc(source, DATA, order)
    np.save("ordered.npy", np.array(MOCKS)[:, order])
    before = Path(source).read_bytes()
    run("ordered.npy", "--data", source, "-o", output, "--xmax", 300, *HARTLAP)
    assert Path(source).read_bytes() == before

    kept = order[ELL[order] <= 300]
    found = (sacc.Sacc.load_fits if output.endswith("fits") else sacc.Sacc.load_hdf5)(output)
    np.testing.assert_array_equal(found.mean, DATA[kept])
    expected = corrected(np.array(MOCKS)[:, kept])
    np.testing.assert_allclose(found.covariance.dense, expected)
    weights = [point["window"].weight[0, point["window_ind"]] for point in found.data]
    np.testing.assert_array_equal(weights, kept % 4)
    assert (found.metadata["survey"], set(found.tracers)) == ("synthetic", {"a", "b"})
    chi2 = DATA[kept] @ np.linalg.solve(expected, DATA[kept])
    assert given_back(data=output) == pytest.approx(-chi2 / 2, rel=1e-10)


def write_tree(group, values, ells="024"):
    group["name"], group["labels_names"] = "mesh2_spectrum_poles", "ells"
    group["labels_values"] = list(ells)
    group.attrs["zeff"] = 0.5
    for ell, part in zip(ells, values.reshape(3, 4), strict=True):
        leaf = group.create_group(ell)
        k = 0.02 * np.arange(1, 5)
        leaf["name"], leaf["meta/ell"] = "mesh2_spectrum_pole", int(ell)
        leaf["coords_names"], leaf["values_names"] = ["k"], ["value", "nmodes"]
        leaf["k"], leaf["k_edges"] = k, np.c_[k - 0.01, k + 0.01]
        leaf["value"], leaf["nmodes"] = part, 1e6 * k**2


def write_lsstypes(path, ells="024"):
    with h5py.File(path, "w") as file:
        file["name"] = "gaussian_likelihood"
        for name in ("observable", "covariance/observable", "window/observable", "window/theory"):
            write_tree(file.create_group(name), DATA, ells)
        file["covariance/name"], file["covariance/value"] = "covariance_matrix", np.eye(D)
        file["window/name"], file["window/value"] = "window_matrix", np.diag(np.arange(1.0, D + 1))


def everything_in(path):
    found = {}

    def note(name, item):
        found.update({f"{name}@{key}": repr(value) for key, value in item.attrs.items()})
        if isinstance(item, h5py.Dataset):
            found[name] = (item.dtype, np.asarray(item[()]).tolist())

    with h5py.File(path) as file:
        note("", file)
        file.visititems(note)
    return found


def assert_only_the_matrix_differs(source, output):
    old, new = everything_in(source), everything_in(output)
    changed = {name for name in {*old, *new} if repr(old.get(name)) != repr(new.get(name))}
    assert changed == {"covariance/value", "covariance@cobaya_shrinkage"}
    return new["covariance/value"][1]


def test_lsstypes_differs_only_in_the_matrix_and_the_mark():
    write_lsstypes("d.h5")
    run("mocks.npy", "--data", "d.h5", "-o", "o.h5", *HARTLAP)
    np.testing.assert_allclose(assert_only_the_matrix_differs("d.h5", "o.h5"), corrected(MOCKS))


def test_a_cut_applies_to_all_of_an_lsstypes_file():
    write_lsstypes("d.h5")
    run("mocks.npy", "--data", "d.h5", "-o", "o.h5", "--ells", 4, 0, "--kmax", 0.065, *HARTLAP)
    kept = [0, 1, 2, 8, 9, 10]
    with h5py.File("o.h5") as file:
        for tree in (file[f"{holder}observable"] for holder in ("", "window/", "covariance/")):
            assert tree["labels_values"].asstr()[()].tolist() == ["0", "4"]
            assert "2" not in tree
            np.testing.assert_array_equal(np.r_[tree["0/value"], tree["4/value"]], DATA[kept])
            assert (tree["4/k_edges"].shape, tree["4/nmodes"].shape) == ((3, 2), (3,))
        np.testing.assert_array_equal(file["window/value"], np.diag(np.arange(1.0, D + 1))[kept])
        assert file["window/theory/2/value"].shape == (4,)
        np.testing.assert_allclose(file["covariance/value"], corrected(np.array(MOCKS)[:, kept]))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_run_that_sorts_its_multipoles_exports_them_in_the_files_order():
    write_lsstypes("d.h5", ells="402")
    ascending = np.roll(MOCKS, -4, axis=1)
    np.savez("mocks.npz", mocks=ascending, k=0.02 * np.arange(1, 5), ells=[0, 2, 4])
    files = {"data": "d.h5", "mocks": "mocks.npz", "window": False, "ells": [0, 2, 4]}
    export(info_of("Multipoles", **files, model="kaiser", estimator="sample"), "o.h5")
    np.testing.assert_allclose(assert_only_the_matrix_differs("d.h5", "o.h5"), corrected(MOCKS))


def test_a_bare_lsstypes_spectrum_gets_a_covariance_file():
    with h5py.File("d.h5", "w") as file:
        write_tree(file, DATA)
    run("mocks.npy", "--data", "d.h5", "-o", "o.h5", *HARTLAP)
    chi2 = DATA @ np.linalg.solve(corrected(MOCKS), DATA)
    assert given_back(data="d.h5", covariance="o.h5") == pytest.approx(-chi2 / 2)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_survey_file_keeps_its_templates_and_counts_them_once(real_data):
    source = real_data("formats") / "desi_layouts" / "with_templates.h5"
    whole = read_mocks_like(source)
    np.save("whole.npy", whole)
    np.save("spectra.npy", whole[:, :72])
    np.save("extra.npy", np.diag(whole[:, :72].var(axis=0)))
    run("whole.npy", "--data", source, "-o", "all.h5", *HARTLAP)
    np.testing.assert_allclose(assert_only_the_matrix_differs(source, "all.h5"), corrected(whole))

    common = {"data": str(source), "model": "kaiser", "likelihood_form": "gaussian"}
    options = common | {
        "mocks": "spectra.npy",
        "estimator": "sample",
        "covariance_add": "extra.npy",
    }
    expected = loglike(model_of("Multipoles", **options))
    for name, option in (("cut.h5", "data"), ("fit.npz", "covariance")):
        export(info_of("Multipoles", **options), name)
        again = model_of("Multipoles", **common | {option: name})
        assert loglike(again) == pytest.approx(expected, rel=1e-9)


def read_mocks_like(source):
    with h5py.File(source) as file:
        tree = file["observable"]
        leaves = ["spectrum/0", "spectrum/2", "baorecon/qpar", "baorecon/qper"]
        data = np.concatenate([tree[f"{leaf}/value"] for leaf in leaves])
        return np.random.default_rng(0).multivariate_normal(data, file["covariance/value"], 100)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.npy -o o.npz", "absent.npy"),
        ("mocks.npy -o o.npy", "--matrix covariance"),
        ("mocks.npy -o o.npz --matrix covariance", "Name it .npy"),
        ("mocks.npy -o o.fits", "one SACC, twopoint or lsstypes file"),
        ("mocks.npy -o o.fits --data d.h5", "cannot be .fits"),
        ("mocks.npy -o o.h5 --data d.h5 --matrix precision", "holds a covariance"),
        ("mocks.npy -o o.h5 --data d.h5 --rebin 2", "joined"),
        ("mocks.npy -o d.h5 --data d.h5 --force", "never changed"),
        ("m*.npy -o mocks.npy --matrix covariance --force", "never changed"),
        ("mocks.npy -o o.txt --matrix precision --n-parameters 2", "plain Gaussian"),
        ("mocks.npy -o o.npz --estimator best", "Choose from"),
        ("mocks.npy -o o.npz --directions d.h5", "table of numbers"),
        ("mocks.npy -o o.npz --resampling jackknife --n-mocks 9", "cannot go with"),
        ("mocks.npy -o o.npz --xmax {a:[}", "not a YAML"),
        ("mocks.npy -o o.npy --matrix precision --estimator sample --n-mocks 13", "Hartlap"),
    ],
)
def test_bad_input_gives_one_line_and_changes_no_file(arguments, cause, capsys, folder):
    write_lsstypes("d.h5")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert main(["estimate", *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_gzipped_data_file_is_not_written_again(capsys, folder):
    write_lsstypes("d.h5")
    (folder / "d.h5").write_bytes(gzip.compress((folder / "d.h5").read_bytes()))
    assert main(["estimate", "mocks.npy", "--data", "d.h5", "-o", "o.h5"]) == 1
    assert "lsstypes file, unpacked" in capsys.readouterr().err


def test_the_command_loads_no_cobaya(folder):
    script = (
        "import sys; from cobaya_shrinkage.commands.cli import main;"
        "assert main(['estimate', 'mocks.npy', '-o', 'o.npz']) == 0;"
        "assert not {'cobaya', 'matplotlib'} & set(sys.modules)"
    )
    assert "Wrote o.npz" in command(sys.executable, "-c", script, cwd=folder)


def test_a_text_matrix_says_the_order_of_its_bins(capsys):
    np.savez("labelled.npz", mocks=MOCKS, x=ELL, segment=np.repeat(["a", "b", "c"], 4))
    run("labelled.npz", "--matrix", "covariance", "-o", "out.txt", *HARTLAP)
    order = "4 bins from segment a, x = 100 to segment a, x = 400; then 4 bins from segment b"
    assert order in capsys.readouterr().out
    assert order in Path("out.txt").read_text()


def test_every_option_has_a_flag_with_its_meaning_and_the_mocks_may_come_last(capsys):
    with pytest.raises(SystemExit):
        main(["estimate", "--help"])
    text = " ".join(capsys.readouterr().out.split())
    assert "--rebin X Combine this many" in text
    assert "--kmax X [X ...] See --kmin." in text
    np.savetxt("d.txt", DATA)
    run("-o", "o.npz", *HARTLAP, "--data", "d.txt", "mocks.npy")


def test_model_files_give_the_estimate_of_their_differences():
    Path("models").mkdir()
    vectors = {"fid": MEAN, "om0.32": MEAN * (1 + 1e-4 * ELL), "om0.28": MEAN * (1 - 1e-4 * ELL)}
    vectors["s8_0.85"] = DATA
    for name, vector in vectors.items():
        np.savetxt(f"models/cl_{name}.txt", np.c_[np.arange(D), vector][::-1], header="x value")
    np.savetxt("d.txt", np.c_[np.arange(D), DATA])
    np.savetxt("slopes.txt", [MEAN * ELL, DATA - MEAN])
    common = ["mocks.npy", "--data", "d.txt", "--xmax", 9.5]
    run(*common, "-o", "a.npz", "--models", "models")
    run(*common, "-o", "b.npz", "--directions", "slopes.txt")
    found, expected = (Estimate.load(name).covariance for name in ("a.npz", "b.npz"))
    np.testing.assert_allclose(found, expected, rtol=1e-6)
