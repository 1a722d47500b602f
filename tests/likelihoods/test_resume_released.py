"""Chains that a release started go on under the posterior that they began with.

Each chain in `stored/` is the output of `cobaya-run NAME.yaml`. Version 0.1 ran `kaiser`,
`one_loop`, `bare` and `doubled`; 0.2 ran `plain`, `template`, `emulated` and `named`. All their
data are synthetic.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from cobaya import load_samples
from cobaya.log import LoggedError
from cobaya.run import run
from runs import loglike, model_of, only

from cobaya_shrinkage import Estimate

DEMO = "cobaya_shrinkage.Demo"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("stored"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def resume(source, length, options=None, **flags):
    override = {"sampler": {"mcmc": {"max_samples": length}}}
    override |= {"likelihood": {DEMO: options}} if options else {}
    return run(source, resume=True, override=override, **flags)[1].model


@pytest.mark.parametrize("name", ["kaiser", "one_loop", "plain", "template", "emulated"])
@pytest.mark.parametrize("endings", [(".yaml", ""), ("", ".yaml")])
def test_old_and_new_rows_follow_one_posterior(name, endings, stored):
    before = Path(f"{name}.1.txt").read_bytes()
    estimate = Estimate.load(next(Path().glob(f"{name}.*.estimate.npz")))
    for ending, length in zip(endings, (16, 20), strict=True):
        model = resume(name + ending, length)
    assert np.array_equal(only(model).estimate.covariance, estimate.covariance)
    assert Path(f"{name}.1.txt").read_bytes().startswith(before)
    (chain,) = load_samples(name)
    assert len(chain) == 20
    names = list(model.parameterization.sampled_params())
    found = [-model.logpost(row) for row in chain[names].to_numpy()]
    np.testing.assert_allclose(found, chain["minuslogpost"], atol=1e-4)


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
