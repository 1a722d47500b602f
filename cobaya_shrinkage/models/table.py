"""The built-in galaxy models, by their names in `model:`."""

from cobaya_shrinkage.models.galaxies import GalaxyModel
from cobaya_shrinkage.models.kaiser import Kaiser
from cobaya_shrinkage.models.one_loop import OneLoop

GALAXY_MODELS: dict[str, type[GalaxyModel]] = {"one_loop": OneLoop, "kaiser": Kaiser}
