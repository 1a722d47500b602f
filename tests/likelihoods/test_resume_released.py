"""Chains that a release started go on under the posterior that they began with.

Each chain in `stored/` is the output of `cobaya-run NAME.yaml`. Version 0.1 ran `kaiser`,
`one_loop`, `bare` and `doubled`; 0.2 ran `plain`, `template`, `emulated`, `named` and `cut`. All
their data are synthetic.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from cobaya import load_samples
from cobaya.log import LoggedError
from cobaya.model import get_model
from cobaya.run import run
from cobaya.yaml import yaml_load_file
from runs import loglike, model_of, only

from cobaya_shrinkage import Estimate
from cobaya_shrinkage.estimators import migration

DEMO, MULTIPOLES = "cobaya_shrinkage.Demo", "cobaya_shrinkage.Multipoles"
SIGNALS = "signals.Signals"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("stored"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def resume(source, length, options=None, name=DEMO, **flags):
    override = {"sampler": {"mcmc": {"max_samples": length}}}
    override |= {"likelihood": {name: options}} if options else {}
    return run(source, resume=True, override=override, **flags)[1].model


def assert_one_posterior(name, model, length):
    (chain,) = load_samples(name)
    assert len(chain) == length
    names = list(model.parameterization.sampled_params())
    found = [-model.logpost(row) for row in chain[names].to_numpy()]
    np.testing.assert_allclose(found, chain["minuslogpost"], atol=1e-4)


@pytest.mark.parametrize("name", ["kaiser", "one_loop", "plain", "template", "emulated", "cut"])
@pytest.mark.parametrize("endings", [(".yaml", ""), ("", ".yaml")])
def test_old_and_new_rows_follow_one_posterior(name, endings, stored):
    before = Path(f"{name}.1.txt").read_bytes()
    estimate = Estimate.load(next(Path().glob(f"{name}.*.estimate.npz")))
    for ending, length in zip(endings, (16, 20), strict=True):
        model = resume(name + ending, length)
    assert np.array_equal(only(model).estimate.covariance, estimate.covariance)
    assert Path(f"{name}.1.txt").read_bytes().startswith(before)
    assert_one_posterior(name, model, 20)


@pytest.mark.parametrize("name", ["one_loop", "template"])
def test_a_chain_is_migrated_only_once(name, stored, monkeypatch):
    (record,) = Path().glob(f"{name}.*.estimate.npz")
    old = Estimate.load(record)
    assert old.origin["options"]["power_spectrum"] == "eisenstein_hu"
    resume(name, 14)
    old.save(record)
    monkeypatch.delattr(migration, "_resolved")
    assert_one_posterior(name, resume(f"{name}.yaml", 16), 16)


def test_an_added_columns_line_must_read_what_the_chain_read(stored):
    name, likelihood, right, wrong = "named", SIGNALS, ["x", "near", "far"], ["x", "far", "near"]
    before = Path(f"{name}.1.txt").read_bytes()
    for _ in range(2):
        with pytest.raises(LoggedError, match=r"Cannot resume.*`columns`"):
            resume(f"{name}.yaml", 14, {"columns": wrong}, likelihood)
    assert Path(f"{name}.1.txt").read_bytes() == before
    resume(f"{name}.yaml", 14, {"columns": right}, likelihood)
    assert_one_posterior(name, resume(name, 16), 16)
    with pytest.raises(LoggedError, match=r"Cannot resume.*`columns`"):
        resume(f"{name}.yaml", 18, {"columns": wrong}, likelihood)


def test_only_an_old_chain_and_its_export_lose_the_entries_that_have_no_position(stored):
    info = yaml_load_file("cut.yaml")
    assert len(only(get_model(info)).measurement.data) == 8
    export = {"mocks": None, "covariance": "cut.signals.Joint.estimate.npz"}
    info["likelihood"]["signals.Joint"] |= export
    assert len(only(get_model(info)).measurement.data) == 6


def test_a_table_that_is_now_refused_gets_the_line_to_add(stored):
    with pytest.raises(LoggedError, match=r"columns: \[k, P0, P2\]"):
        resume("bare.yaml", 14)
    resume("bare.yaml", 14, {"columns": ["k", "P0", "P2"]}, MULTIPOLES)
    assert_one_posterior("bare", resume("bare", 16), 16)


def test_a_chain_whose_rows_had_a_template_twice_is_refused(stored):
    with pytest.raises(LoggedError, match="a row of this chain has ln L"):
        resume("doubled.yaml", 14, {"columns": ["x", "near", "far"]}, SIGNALS)


def test_a_later_releases_chain_is_refused(stored):
    path = Path("template.updated.yaml")
    path.write_text(path.read_text().replace("conventions: 2", "format_version: 99"))
    with pytest.raises(LoggedError, match="Upgrade the package"):
        resume("template.yaml", 14)


def test_a_new_chain_with_those_options_has_another_posterior(stored):
    old = resume("one_loop.yaml", 13)
    options = {"model": "one_loop", "n_mocks": 24, "marginalize": ["alpha0", "alpha2", "sn0"]}
    new = model_of("Demo", fiducial_omegam=0.2, **options)
    point = {"b": 2, "f": 0.7, "b2": 0, "bs": 0, "sn2": 0}
    assert [only(model).priors["sn0"].scale for model in (old, new)] == [2000, 3000]
    assert [model.prior.pdf[-1].std() for model in (old, new)] == [2e5, 3e5]
    assert abs(loglike(old, point) - loglike(new, point)) > 1


def test_only_the_old_chain_keeps_the_eisenstein_hu_template(stored):
    options, point = {"n_mocks": 24, "kmax": 0.07, "template": "standard"}, [2, 0.7, 1, 1]
    old, new, named = (
        only(model).prediction(dict(zip(["b", "f", "qiso", "qap"], point, strict=True)))
        for model in (
            resume("template.yaml", 13),
            model_of("Demo", **options),
            model_of("Demo", power_spectrum="eisenstein_hu", **options),
        )
    )
    np.testing.assert_allclose(old, named)
    assert np.abs(new / old - 1).max() > 0.01


def test_allowed_changes_leave_the_old_priors(stored):
    model = resume("one_loop.yaml", 13, {"n_mocks": 30}, allow_changes=True)
    assert (only(model).estimate.n_mocks, only(model).priors["sn0"].scale) == (30, 2000)


def test_a_new_option_is_a_change_but_for_allow(stored):
    with pytest.raises(LoggedError, match="not compatible"):
        resume("kaiser.yaml", 14, {"fiducial_omegam": None, "matter_field": "delta_tot"})
    resume("kaiser.yaml", 14, {"allow": ["outliers"]})
    assert len(load_samples("kaiser")[0]) == 14
