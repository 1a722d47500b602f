"""The options that choose a model of multipoles. Each one acts, or is refused."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any, Self

from cobaya_shrinkage.models.cosmology import FIELDS, Cosmology, Distances
from cobaya_shrinkage.models.galaxies import TRACERS, GalaxyModel, Parameter
from cobaya_shrinkage.models.kaiser import Kaiser, PhysicalKaiser
from cobaya_shrinkage.models.one_loop import OneLoop, PhysicalOneLoop
from cobaya_shrinkage.models.prediction import Source
from cobaya_shrinkage.models.tabulated import TEMPLATES, FixedTables, TemplateTables
from cobaya_shrinkage.support import validation

# The built-in galaxy models, by their names in `model` and in `prior_basis`.
GALAXY_MODELS: dict[str, dict[str, type[GalaxyModel]]] = {
    "one_loop": {"standard": OneLoop, "physical": PhysicalOneLoop},
    "kaiser": {"standard": Kaiser, "physical": PhysicalKaiser},
}
_SPECTRA = ("eisenstein_hu", "fiducial", "boltzmann")
_FIDUCIALS = ("fiducial_omegam", "fiducial_dm", "fiducial_hubble")
_LARGEST_Z = 20.0
_EXAMPLE = "fiducial_cosmology: {H0: 67.36, ombh2: 0.02237, omch2: 0.12, ns: 0.9649, As: 2.083e-9}"
# CAMB would fill these in with values of its own, which are no survey's.
_NEEDED = ("H0", "ombh2", "omch2", "ns", "As")


def _check_cosmology(given: Any) -> None:
    if missing := [name for name in _NEEDED if not isinstance(given, Mapping) or name not in given]:
        raise ValueError(
            f"`fiducial_cosmology` lacks {', '.join(missing)}. It takes CAMB's parameters, as in "
            f"`{_EXAMPLE}`."
        )
    for name in _NEEDED:
        validation.number(f"fiducial_cosmology: {name}", given[name], positive=True)


@dataclass(frozen=True)
class ModelChoice:
    """The options of these names, checked."""

    model: str
    power_spectrum: str | None = None
    matter_field: str = "delta_nonu"
    template: str | None = None
    prior_basis: str = "standard"
    tracer: str | None = None
    noise_scale: float | None = None
    fiducial_cosmology: Mapping[str, Any] | None = None
    fiducial_omegam: float | None = None
    fiducial_dm: float | None = None
    fiducial_hubble: float | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """Return the choice that a likelihood's options make."""
        return cls(**{item.name: options[item.name] for item in fields(cls)})

    def __post_init__(self) -> None:
        validation.choice("model", self.model, [*GALAXY_MODELS, "external"])
        if self.model == "external":
            reason = "With `model: external` your theory has the spectrum and the model"
            self._refuse([item.name for item in fields(self)[1:]], reason)
            return
        if isinstance(self.power_spectrum, PathLike):
            object.__setattr__(self, "power_spectrum", str(self.power_spectrum))
        if self.power_spectrum is not None and not Path(str(self.power_spectrum)).suffix:
            validation.choice("power_spectrum", self.power_spectrum, _SPECTRA, ", or give a file")
        if self.template is not None:
            validation.choice("template", self.template, TEMPLATES)
        validation.choice("prior_basis", self.prior_basis, GALAXY_MODELS[self.model])
        if self.tracer is not None:
            validation.choice("tracer", self.tracer, TRACERS)
        if (self.model, self.prior_basis) != ("one_loop", "physical"):
            self._refuse(["tracer"], "Only `one_loop` under `prior_basis: physical` has a tracer")
        if self.model != "one_loop":
            self._refuse(["noise_scale"], "Only `one_loop` has noise terms")
        validation.choice("matter_field", self.matter_field, FIELDS)
        if self.power_spectrum != "boltzmann":
            self._refuse(["matter_field"], "Only `power_spectrum: boltzmann` has several fields")
        if self.power_spectrum not in (None, "fiducial"):
            self._refuse(["fiducial_cosmology"], "Another `power_spectrum` is chosen")
        if self.fiducial_cosmology is not None:
            _check_cosmology(self.fiducial_cosmology)
        if self.spectrum_file:
            self._refuse(_FIDUCIALS, "A spectrum from a file has no distances to distort it by")
        for name in (*_FIDUCIALS, "noise_scale"):
            if getattr(self, name) is not None:
                validation.number(name, getattr(self, name), positive=True)
        if (self.fiducial_omegam or 0) > 1:
            raise ValueError(
                f"`fiducial_omegam` must lie between 0 and 1, not be {self.fiducial_omegam:g}."
            )

    def _refuse(self, names: Any, reason: str) -> None:
        for item in fields(self):
            if item.name in names and getattr(self, item.name) != item.default:
                raise ValueError(f"{reason}. Unset `{item.name}`.")

    def check_redshift(self, z: float) -> None:
        """Refuse a redshift at which a code cannot give the distances or the spectrum it must."""
        needed = self.power_spectrum in ("fiducial", "boltzmann")
        if (needed or any(getattr(self, name) for name in _FIDUCIALS)) and not 0 < z <= _LARGEST_Z:
            raise ValueError(
                f"The theory cannot give distances and a spectrum at `z: {z:g}`. Give the sample's "
                f"redshift, above 0 and at most {_LARGEST_Z:g}."
            )

    def defaults(self, cosmology: Mapping[str, Any] | None, omegam: float | None) -> dict[str, Any]:
        """Return what the options stand for if they are null. A preset states the arguments."""
        usual = "fiducial" if self.template or self.fiducial_cosmology else "eisenstein_hu"
        found: dict[str, Any] = {"power_spectrum": self.power_spectrum or usual}
        if found["power_spectrum"] == "fiducial":
            if not (self.fiducial_cosmology or cosmology):
                raise ValueError(
                    "The spectrum must be that of the survey's fiducial cosmology, since distances "
                    f"are measured against its sound horizon. State it: DESI's is `{_EXAMPLE}`. Or "
                    "give a file as `power_spectrum`, or `power_spectrum: eisenstein_hu`, which "
                    "lowers qiso by 2%."
                )
            found["fiducial_cosmology"] = dict(cosmology or {})
        if self.varies and not self.fiducial_dm and omegam:
            found["fiducial_omegam"] = omegam
        if (self.model, self.prior_basis) == ("one_loop", "physical"):
            found["tracer"] = "lrg"
        return found

    @property
    def spectrum_file(self) -> str | None:
        """The spectrum, if it is a file and not a name."""
        return None if self.power_spectrum in _SPECTRA else self.power_spectrum

    @property
    def varies(self) -> bool:
        """Whether the tables follow the run's cosmology."""
        return self.power_spectrum == "boltzmann" and self.template is None

    @property
    def galaxies(self) -> type[GalaxyModel] | None:
        """The built-in model, if one is chosen."""
        return GALAXY_MODELS.get(self.model, {}).get(self.prior_basis)

    @property
    def sampled(self) -> dict[str, Parameter]:
        """The non-linear parameters that are sampled by default. A cosmology gives its own f."""
        own = {} if self.galaxies is None else self.galaxies.parameters
        lines = {name: line for name, line in own.items() if not (self.varies and name == "f")}
        return lines | dict(TEMPLATES.get(str(self.template), {}))

    def cosmology(self, z: float, folder: str | None) -> Cosmology | None:
        """Return the cosmology to tabulate, unless it is the theory's. A file lies in `folder`."""
        if self.spectrum_file:
            return Cosmology.read(self.spectrum_file, folder)
        if self.fiducial_cosmology:
            return Cosmology.camb(self.fiducial_cosmology, z)
        if self.template and self.power_spectrum == "boltzmann":
            return None
        return Cosmology.eisenstein_hu(z)

    def source(self, galaxies: GalaxyModel, cosmology: Cosmology, z: float, suffix: str) -> Source:
        """Tabulate that cosmology. Where the run's own varies, it serves only for derivatives."""
        fiducial = None if self.varies else self.distances(z)
        if self.template is None:
            return FixedTables(galaxies, cosmology, fiducial, suffix, local=self.varies)
        return TemplateTables(galaxies, cosmology, fiducial, suffix, "dm" in self.sampled)

    def distances(self, z: float) -> Distances | None:
        """Return the distances that the measurement assumed, where they are given or needed."""
        omegam, transverse, hubble = self.fiducial_omegam, self.fiducial_dm, self.fiducial_hubble
        if transverse is None and hubble is None and (omegam or not self.varies):
            return Distances.flat(omegam, z) if omegam else None
        if transverse is None or hubble is None:
            raise ValueError(
                "The distortion needs the cosmology that turned redshifts into distances. Give "
                "`fiducial_omegam`, or both `fiducial_dm` in Mpc/h and `fiducial_hubble` in "
                "h km/s/Mpc."
            )
        # No usable fiducial cosmology is far from this one, but lengths in Mpc are off by 1/h.
        usual = Distances.flat(0.3, z)
        if not (0.8 < transverse / usual.transverse < 1.25 and 0.8 < hubble / usual.hubble < 1.25):
            raise ValueError(
                f"`fiducial_dm: {transverse:g}` and `fiducial_hubble: {hubble:g}` must be in Mpc/h "
                f"and h km/s/Mpc. For Ωm = 0.3 they are {usual.transverse:.0f} and "
                f"{usual.hubble:.1f}."
            )
        return Distances(transverse, hubble)

    def cautions(self, with_bao: bool) -> list[str]:
        """Return the warnings for the log."""
        if self.template is None or self.power_spectrum != "eisenstein_hu":
            return []
        warning = (
            "The wiggles of the Eisenstein & Hu template stand for r_d = 98 Mpc/h, 2% less than "
            "its cosmology's true one, and qiso is relative to that. "
        )
        if with_bao:
            warning += "The BAO entries share qiso, but are relative to their own fiducial r_d. "
        return [warning + "For the usual qiso, unset `power_spectrum`."]

    def describe(self, z: float) -> list[str]:
        """Return the lines for the log."""
        stated = ", ".join(f"{k} = {v}" for k, v in (self.fiducial_cosmology or {}).items())
        spectrum = {
            "eisenstein_hu": "the fixed Eisenstein & Hu spectrum",
            "fiducial": f"CAMB's spectrum at {stated}",
            "boltzmann": "the theory's spectrum",
        }.get(str(self.power_spectrum), f"the spectrum in {self.spectrum_file}")
        lines = [f"Model: {self.model} at z = {z:g}, on {spectrum}."]
        if self.power_spectrum == "boltzmann":
            field = self.matter_field
            lines.append(f"Galaxies trace the theory's `{field}`: {FIELDS[field]}.")
        if self.prior_basis == "physical":
            tracer = f", for `tracer: {self.tracer}`" if self.tracer else ""
            lines.append(f"The parameters are those of the physical basis{tracer}.")
        if self.template:
            lines.append(
                f"Template: {self.template}. fsigma8 is f times the σ8 of the template before any "
                "tilt, and lengths are in units of the template's sound horizon."
            )
        elif not self.varies:
            lines.append(
                "The errors hold the cosmology fixed. `template: shapefit` frees the distances and "
                "the slope, as surveys do."
            )
        if self.fiducial_dm and self.fiducial_omegam:
            lines.append("fiducial_dm and fiducial_hubble take the place of fiducial_omegam.")
        return lines
