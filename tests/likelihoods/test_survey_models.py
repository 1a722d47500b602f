"""Templates, the physical basis and boxes, against direct calls and brute force."""

import pickle

import camb
import numpy as np
import pytest
import toy_cosmology
from cobaya.log import LoggedError
from runs import PLANCK, in_a_box, info_of, loglike, model_of, only, write_multipoles
from scipy import special
from velocileptors.LPT.lpt_rsd_fftw import LPT_RSD

from cobaya_shrinkage import fit
from cobaya_shrinkage.models import cosmology, eisenstein_hu
from cobaya_shrinkage.models.box import box_window
from cobaya_shrinkage.support import cache

# The one-loop model is tabulated at these k, so no interpolation enters the comparisons.
K = np.array([0.015, 0.03, 0.05])
Z, SHOT_NOISE = 0.5, 4000
SIGMA8 = eisenstein_hu.sigma8(Z)
TOY = {"H0": 68, "omch2": 0.12, "As": 2.1e-9}
BIASES = {"b1p": 1.3, "f": 0.8, "b2p": 0.3, "bsp": -0.2}


def unwindowed(folder, ells=(0, 2)):
    """Return options whose model vector is the multipoles at K."""
    rng = np.random.default_rng(0)
    draws = np.tile(2000 / K, len(ells)) * (1 + 0.1 * rng.standard_normal((61, K.size * len(ells))))
    table = [K, np.full(K.size, SHOT_NOISE), *draws[0].reshape(-1, K.size)]
    header = "k shot_noise " + " ".join(f"P{ell}" for ell in ells)
    np.savetxt(folder / "data.txt", np.transpose(table), header=header)
    np.save(folder / "mocks.npy", draws[1:])
    np.save(folder / "window.npy", np.eye(draws.shape[1]))
    files = {name: str(next(folder.glob(f"{name}.*"))) for name in ("data", "mocks", "window")}
    axes = {name: list(ells) for name in ("ells", "window_ells", "window_ells_out")}
    return files | axes | {"window_k": K.tolist(), "z": Z, "estimator": "qis", "allow": ["misfit"]}


def tilted(k, dm=0.0):
    return eisenstein_hu.linear_power(k, Z) * np.exp(dm / 0.6 * np.tanh(0.6 * np.log(k / 0.03)))


def velocileptors(f, terms, dm=0.0, along=1.0, across=1.0):
    k = np.geomspace(1e-4, 10, 600)
    loops = LPT_RSD(k, tilted(k, dm), kIR=0.2, N=512, extrap_max=1.5)
    loops.make_pltable(f, along, across, kv=K)
    return np.array(loops.combine_bias_terms_pkell(terms)[1:])


@pytest.mark.parametrize(
    ("ells", "tracer", "velocities"),
    [((0, 2), None, (0.15, 6.19)), ((0, 2, 4), "qso", (0.03, 5.68))],
)
def test_the_physical_basis_equals_velocileptors(ells, tracer, velocities, tmp_path):
    a0, a2, a4, n0, n2, n4 = 9.0, -14.0, 11.0 * (4 in ells), 0.7, -3.0, 4.0 * (4 in ells)
    linear = {"alpha0p": a0, "alpha2p": a2, "sn0p": n0, "sn2p": n2}
    linear |= {"alpha4p": a4, "sn4p": n4} if 4 in ells else {}
    options = unwindowed(tmp_path, ells) | {"prior_basis": "physical", "tracer": tracer}
    (vector,) = only(model_of("Multipoles", linear, **options)).prediction(BIASES)

    b, f, (satellites, dispersion) = 1.3 / SIGMA8, 0.8, velocities
    terms = [b - 1, 0.3 / SIGMA8**2, -0.2 / SIGMA8**2, 0]
    terms += [b * b * a0, f * b * (a0 + a2), f * (f * a2 + b * a4), f * f * a4]
    terms += [
        SHOT_NOISE * n
        for n in (n0, n2 * satellites * dispersion**2, n4 * satellites * dispersion**4)
    ]
    expected = velocileptors(f, terms)[: len(ells)]
    assert np.max(np.abs(vector.reshape(expected.shape) - expected) / expected[0]) < 2e-5

    widths = {
        name: prior.scale for name, prior in only(model_of("Multipoles", **options)).priors.items()
    }
    assert widths == {
        name: 12.5 if "alpha" in name else 2 if name == "sn0p" else 5 for name in linear
    }


def test_the_physical_kaiser_model_has_b_sigma8():
    standard, physical = (
        model_of("Demo", estimator="sample", prior_basis=basis)
        for basis in ("standard", "physical")
    )
    assert loglike(physical, [2 * SIGMA8, 0.7]) == pytest.approx(loglike(standard, [2, 0.7]))


@pytest.mark.parametrize(("qiso", "qap", "dm"), [(1, 1, 0), (0.81, 1.19, 0.2), (1.1, 0.85, -1.0)])
def test_a_kaiser_shapefit_equals_an_integral_over_mu(qiso, qap, dm, tmp_path):
    derived = dict.fromkeys(["fsigma8", "qpar", "qper"])
    options = unwindowed(tmp_path) | {"template": "shapefit", "power_spectrum": "eisenstein_hu"}
    model = model_of("Multipoles", derived, model="kaiser", **options)
    point = {"b": 2.0, "f": 0.8, "qiso": qiso, "qap": qap, "dm": dm}
    along, across = qiso * qap ** (2 / 3), qiso / qap ** (1 / 3)
    mu = (np.arange(200)[:, None] + 0.5) / 200
    k_along, k_across = K * mu / along, K * np.sqrt(1 - mu**2) / across
    k = np.hypot(k_along, k_across)
    power = (2 + 0.8 * (k_along / k) ** 2) ** 2 * tilted(k.ravel(), dm).reshape(k.shape) / qiso**3
    expected = np.array(
        [(2 * ell + 1) * np.mean(power * special.eval_legendre(ell, mu), 0) for ell in (0, 2)]
    )
    found = only(model).prediction(point)[0].reshape(2, -1)
    assert np.max(np.abs(found - expected) / expected[0]) < 5e-4

    assert model.loglike(point)[1] == pytest.approx([0.8 * SIGMA8, along, across])


def test_a_one_loop_template_equals_velocileptors_with_no_loop_in_a_step(tmp_path, monkeypatch):
    linear = {"alpha0_a": 20, "alpha2_a": -30, "sn0_a": 900, "sn2_a": 1e5}
    options = unwindowed(tmp_path) | {"template": "shapefit", "param_suffix": "_a"}
    options["power_spectrum"] = "eisenstein_hu"
    like = only(model_of("Multipoles", linear, **options))
    terms = [1.1, 0.6, -0.4, 0, 20, -30, 0, 0, 900, 1e5, 0]
    expected = velocileptors(0.83, terms, -0.2, 0.96 * 1.1 ** (2 / 3), 0.96 / 1.1 ** (1 / 3))[:2]
    monkeypatch.setattr(LPT_RSD, "__init__", None)
    point = {"b": 2.1, "f": 0.83, "b2": 0.6, "bs": -0.4, "qiso": 0.96, "qap": 1.1, "dm": -0.2}
    (vector,) = like.prediction({f"{name}_a": value for name, value in point.items()})
    assert np.max(np.abs(vector.reshape(2, -1) - expected) / expected[0]) < 3e-4


@pytest.mark.parametrize("options", [{}, {"fiducial_omegam": 0.31}])
def test_a_template_with_no_fiducial_cosmology_stops_and_asks(options, tmp_path):
    with pytest.raises(LoggedError, match=r"fiducial_cosmology: \{H0.*eisenstein_hu"):
        model_of("Multipoles", template="standard", **unwindowed(tmp_path), **options)


def test_a_template_is_cambs_spectrum_at_the_fiducial_cosmology(tmp_path):
    options = unwindowed(tmp_path) | {"model": "kaiser", "fiducial_cosmology": PLANCK}
    results = camb.get_results(camb.set_params(redshifts=[Z], WantCls=False, **PLANCK))
    power = results.get_matter_power_interpolator(nonlinear=False).P(Z, K)
    for template, dilations in (("standard", {"qiso": 1, "qap": 1}), (None, {})):
        like = only(model_of("Multipoles", template=template, **options))
        (vector,) = like.prediction({"b": 2, "f": 0, **dilations})
        np.testing.assert_allclose(vector[: K.size], 4 * power, rtol=1e-3)
        assert not like.warnings[1:]  # The first is that of `kaiser`.


def test_an_edited_camb_is_not_served_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("COBAYA_SHRINKAGE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(camb.__spec__, "submodule_search_locations", [str(tmp_path)])
    monkeypatch.setattr(cache, "stamp", cache.stamp.__wrapped__)

    def sigma8(source, amplitude):
        (tmp_path / "results.py").write_text(source)
        solved = {"power": amplitude / cosmology.TEMPLATE_K, "distances": np.ones(2)}
        monkeypatch.setattr(cosmology, "_solve_with_camb", lambda *_: solved)
        return cosmology.Cosmology.camb(PLANCK, 0.5).sigma8

    first = sigma8("scale = 1", 1)
    assert sigma8("scale = 1", 9) == first
    assert sigma8("scale = 4", 4) == pytest.approx(2 * first)


def test_the_default_template_on_boss_is_that_of_its_fiducial_cosmology(boss_folder):
    options = {"path": str(boss_folder), "kmin": 0.02, "kmax": 0.2, "estimator": "sample"}
    found = fit(info_of("BossNgcZ1", template="standard", **options), jobs=1)
    assert found.values["qiso"] == pytest.approx(1.013, abs=0.003)


def test_marginalised_parameters_are_derived_as_draws():
    model = model_of(
        "Demo", {"sn0": None}, model="one_loop", estimator="sample", likelihood_form="gaussian"
    )
    like, point = only(model), {"b": 2.0, "f": 0.75, "b2": 0.0, "bs": 0.0}
    vector, *templates = like.prediction(point)
    weighted = np.array(templates) @ like.estimate.precision
    priors = np.diag([prior.scale**-2 for prior in like.priors.values()])
    covariance = np.linalg.inv(weighted @ np.transpose(templates) + priors)
    mean, width = (
        (covariance @ weighted @ (like.measurement.data - vector))[2],
        covariance[2, 2] ** 0.5,
    )
    draws = [model.loglike(point | {"b": 2 + 1e-9 * i})[1][0] for i in range(400)]
    assert abs(np.mean(draws) - mean) < 4 * width / 20
    assert np.std(draws) == pytest.approx(width, rel=4 / 800**0.5)
    assert model.loglike(point)[1][0] == draws[0]


@pytest.mark.parametrize("edges", [np.arange(1, 11) / 100, np.arange(1, 16) * 2 * np.pi / 1000])
def test_the_box_window_equals_a_sum_over_modes(edges):
    _, k, *poles = in_a_box(1000, edges)
    rounded = np.tile(np.column_stack([edges[:-1], edges[1:]]).round(5), (3, 1))
    window = box_window(np.tile(k, 3), rounded, np.repeat([0, 2, 4], k.size), 1000)
    factors = [4 + 1 + 0.75**2 / 5, 2 + 4 * 0.75**2 / 7, 8 * 0.75**2 / 35]
    found = window.matrix @ np.outer(factors, eisenstein_hu.linear_power(window.k, Z)).ravel()
    assert np.max(np.abs(found.reshape(3, -1) - poles) / poles[0]) < 3e-4
    with pytest.raises(ValueError, match="do not fit a box of 1476"):
        box_window(np.tile(k, 3), rounded, np.repeat([0, 2, 4], k.size), 1476)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"template": "ShapeFit"}, "Did you mean `shapefit`"),
        ({"prior_basis": None}, "Choose from standard, physical"),
        ({"tracer": "qso"}, "Unset `tracer`"),
        ({"tracer": "qso", "prior_basis": "physical"}, "Unset `tracer`"),
        ({"tracer": "LRG2", "prior_basis": "physical", "model": "one_loop"}, "Did you mean `lrg`"),
        ({"matter_field": "delta_tot"}, "Unset `matter_field`"),
        ({"fiducial_cosmology": PLANCK, "power_spectrum": "eisenstein_hu"}, "Unset `fiducial_cos"),
        ({"fiducial_cosmology": {"H0": 67, "As": 2e-9}}, "lacks ombh2, omch2, ns"),
        ({"fiducial_cosmology": "desi"}, "takes CAMB's parameters"),
        ({"fiducial_cosmology": PLANCK | {"H0": 0.68}}, "CAMB cannot solve.*H0"),
        ({"fiducial_cosmology": PLANCK | {"Omega_m": 0.3}}, "CAMB cannot solve.*Omega_m"),
        ({"fiducial_dm": 1320}, "or both `fiducial_dm`"),
        ({"power_spectrum": "linear.txt", "fiducial_omegam": 0.3}, "Unset `fiducial_omegam`"),
        *(
            ({"model": "external", name: value}, f"Unset `{name}`")
            for name, value in {
                "template": "standard",
                "prior_basis": "physical",
                "fiducial_omegam": 0.3,
                "power_spectrum": "eisenstein_hu",
            }.items()
        ),
    ],
)
def test_an_option_that_could_not_act_is_refused(options, message):
    with pytest.raises(LoggedError, match=message):
        model_of("Demo", **options)


def test_a_template_on_a_theory_is_that_theorys_model_at_no_dilation(tmp_path):
    options = unwindowed(tmp_path) | {"model": "kaiser", "power_spectrum": "boltzmann"}
    options |= {"fiducial_omegam": 0.4}
    params, theory = TOY | {"f": 0.8, "fsigma8": None, "qper": None}, {"toy": toy_cosmology.Toy}
    exact = model_of("Multipoles", params, theory, **options)
    template = model_of("Multipoles", params, theory, template="standard", **options)
    point = {"b": 2, "qiso": 1, "qap": 1}
    np.testing.assert_allclose(
        only(template).prediction(point), only(exact).prediction({"b": 2}), rtol=2e-4
    )
    assert template.loglike(point)[1] == pytest.approx(exact.loglike({"b": 2})[1], rel=1e-4)
    assert loglike(pickle.loads(pickle.dumps(template)), point) == loglike(template, point)
    params |= {"H0": {"prior": {"min": 60, "max": 70}}}
    with pytest.raises(LoggedError, match="holds its cosmology fixed, but this run samples H0"):
        model_of("Multipoles", params, theory, template="standard", **options)


@pytest.mark.parametrize(
    ("name", "stated"), [("qiso", "DV_over_rd_fid"), ("qap", "DH_over_DM_fid")]
)
def test_a_bao_entry_needs_only_its_own_fiducial_value(name, stated, tmp_path):
    options, _, _ = write_multipoles(tmp_path, 30)
    np.savez(tmp_path / "bao.npz", **{name: np.random.default_rng(0).normal(1, 0.02, 30)})
    options |= {"power_spectrum": "boltzmann", "fiducial_omegam": 0.31, "estimator": "sample"}
    options |= {"data": {"spectrum": "data.txt", "bao": "bao.txt"}}
    options |= {"mocks": {"spectrum": "mocks", "bao": "bao.npz"}}
    universe, theory = toy_cosmology.Universe(**TOY), {"toy": toy_cosmology.Toy}
    along, (across,) = 299792.458 / universe.hubble(0.3), universe.distance(0.3)
    true = {"qiso": (0.3 * along * across**2) ** (1 / 3) / universe.rdrag, "qap": along / across}
    np.savetxt(tmp_path / "bao.txt", [[1, 0.3, true[name] / 1.03]], header=f"{name} zeff {stated}")
    like = only(model_of("Multipoles", TOY, theory, **options))
    assert like.prediction({"b": 2})[0, -1] == pytest.approx(1.03)
    np.savetxt(tmp_path / "bao.txt", [[1, 0.3]], header=f"{name} zeff")
    with pytest.raises(LoggedError, match=f"do not state `{stated}`"):
        model_of("Multipoles", TOY, theory, **options)
