"""The choice of a source of tables, from the options and the run's theories."""

from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np
from cobaya import mpi
from cobaya.theory import Provider, Theory

from cobaya_shrinkage.measurement.measurement import Measurement
from cobaya_shrinkage.models.bao import Bao
from cobaya_shrinkage.models.choices import ModelChoice
from cobaya_shrinkage.models.cosmology import SPEED_OF_LIGHT, Distances
from cobaya_shrinkage.models.fiducial import TEMPLATE_K
from cobaya_shrinkage.models.fixed import FixedSource
from cobaya_shrinkage.models.galaxies import GalaxyModel
from cobaya_shrinkage.models.protocol import Linearization, Params
from cobaya_shrinkage.models.source import GalaxyPrediction, Source, Tables
from cobaya_shrinkage.models.spectra import FixedSpectrum
from cobaya_shrinkage.models.template import TEMPLATES, TemplateSource
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.theories import boltzmann, internals, points, spectrum


def check_theories(theories: Collection[Theory], power_spectrum: str | None) -> None:
    """Refuse a Boltzmann code that is wanted but missing, or present but left out by accident."""
    code = spectrum.supplier(theories)
    if power_spectrum == "boltzmann" and code is None:
        raise ValueError(
            "`power_spectrum: boltzmann` needs a Boltzmann code in the `theory:` block, such as "
            "`camb` or `cobaya_shrinkage.Emulator`. Add one, or fix the cosmology with "
            "`power_spectrum: eisenstein_hu`."
        )
    if power_spectrum is None and code is not None:
        raise ValueError(
            "This run has a Boltzmann code, so `power_spectrum` must be chosen: `boltzmann` to "
            "constrain the run's cosmology, or `fiducial` or `eisenstein_hu` to fit at a fixed "
            "one, which constrains none."
        )


class _Varying(Source):
    """The tables of the likelihood `name`, from the run's emulator or else the exact `code`."""

    cheap = False

    def __init__(
        self, name: str, wish: boltzmann.TableRequest, code: Theory, theories: Collection[Theory]
    ) -> None:
        if set(wish.galaxies.slow) - {"f"}:
            raise ValueError(
                "A varying cosmology gives only f to the tables, and this model needs "
                f"{', '.join(wish.galaxies.slow)}. Fix the cosmology, or use a `template`."
            )
        servers = [
            theory
            for theory in theories
            if isinstance(theory, boltzmann.TableTheory)
            and (not isinstance(theory, boltzmann.ExactTables) or theory.identity == wish.identity)
        ]
        if not servers:
            spectrum.check_field(code, wish.z, wish.field)
            servers = [boltzmann.ExactTables(f"{name}.tables", wish, code)]
            self.helpers = {servers[0].get_name(): servers[0]}
        self._name, self._theory = name, servers[0]
        self._theory.requests[name] = wish
        self.requirements = {self._theory.get_name(): {}}

    def tables(self, params: Params) -> Tables:
        """Return what that theory has just worked out."""
        return self._theory.current_state["tables"][self._name]


class _TheoryTemplate(Source):
    """A template on the spectrum of the run's theory, which exists only once the run is built."""

    def __init__(
        self,
        like: Theory,
        choice: ModelChoice,
        z: float,
        code: Theory,
        build: Callable[[FixedSpectrum], Source],
    ) -> None:
        self._like, self._z, self._field, self._build = like, z, choice.matter_field, build
        spectrum.check_field(code, z, self._field)
        self.requirements = spectrum.requirements(code, z, 8.0, self._field)
        self.parameters = TEMPLATES[str(choice.template)]
        self._source: Source | None = None

    def connect(self, provider: Provider) -> None:
        """Run the theory once, and tabulate."""
        if self._source is not None:
            return
        model, like = provider.model, self._like
        above = internals.upstream(model, like)
        if free := sorted({name for code in above for name in points.reaching(model, code)}):
            raise ValueError(
                f"A template holds its cosmology fixed, but this run samples {', '.join(free)}. "
                "Give each a value, or unset `template` to fit the cosmology itself."
            )
        internals.ready_theories(model, like)
        start = {name: line.start for name, line in points.sampled_parameters(model).items()}
        usual = Distances.flat(0.3, self._z)
        failed = internals.run_theories(model, like, start) is None
        found = None if failed else spectrum.read(provider, self._z, usual, self._field)[0]
        if found is None or np.isnan(found.volume_ratio):
            raise ValueError(
                "The theory fails at the template's cosmology. `stop_at_error: true` in its block "
                "shows why."
            )
        own = Distances(found.q_perpendicular * usual.transverse, usual.hubble / found.q_parallel)
        power = found.power(TEMPLATE_K)
        fixed = FixedSpectrum.tabulated(TEMPLATE_K, power, "The theory's spectrum", own)
        self._source = mpi.from_root(lambda: self._build(fixed))()

    def tables(self, params: Params) -> Tables:
        """Return the template's tables."""
        assert self._source is not None
        return self._source.tables(params)


class BaoDistances:
    """Gives D_H/r_d and D_M/r_d at some `redshifts`, from the theory of the likelihood `like`."""

    def __init__(self, like: Theory, redshifts: Sequence[float]) -> None:
        self._like = like
        self._z, self._places = np.unique(redshifts, return_inverse=True)
        self.requirements = {
            "Hubble": {"z": self._z},
            "angular_diameter_distance": {"z": self._z},
            "rdrag": None,
        }

    def __call__(self) -> tuple[Array, Array]:
        """Return the two at the current point."""
        provider, z = self._like.provider, self._z
        horizon = provider.get_param("rdrag")
        along = SPEED_OF_LIGHT / np.ravel(provider.get_Hubble(z))
        across = (1 + z) * np.ravel(provider.get_angular_diameter_distance(z))
        return along[self._places] / horizon, across[self._places] / horizon


def choose(
    like: Theory,
    theories: Collection[Theory],
    choice: ModelChoice,
    galaxies: GalaxyModel,
    z: float,
    suffix: str,
    fixed: FixedSpectrum | None,
) -> Source:
    """Return the source that the options call for; `fixed` is the spectrum, if no theory's."""
    fiducial, code = choice.distances(z), spectrum.supplier(theories)
    kind = FixedSource if choice.template is None else partial(TemplateSource, choice.template)
    build = partial(kind, galaxies, fiducial=fiducial, suffix=suffix)
    if fixed is not None:
        return mpi.from_root(lambda: build(fixed))()
    if not choice.varies:
        return _TheoryTemplate(like, choice, z, code, build)
    assert fiducial is not None
    wish = boltzmann.TableRequest(galaxies, z, fiducial, choice.matter_field, "f" + suffix)
    return _Varying(like.get_name(), wish, code, theories)


def around_fixed_cosmology(predictor: GalaxyPrediction, measurement: Measurement) -> Linearization:
    """Return a varying cosmology's model around the fixed one, for the estimate's directions."""
    assert measurement.z is not None
    galaxies, suffix = predictor.galaxies, predictor.suffix
    source = FixedSource(galaxies, FixedSpectrum.eisenstein_hu(measurement.z), None, suffix, True)
    bao = Bao(measurement.bao) if measurement.bao else None
    return GalaxyPrediction(galaxies, source, suffix, bao).fiducial()
