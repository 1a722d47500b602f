"""From the user's files to a `Measurement`: bins, cuts, window, and the presets' files."""

from cobaya_shrinkage.survey.measurement import Measurement, Window
from cobaya_shrinkage.survey.multipoles import load_multipoles
from cobaya_shrinkage.survey.options import Files, MultipoleFiles, VectorFiles
from cobaya_shrinkage.survey.vector import load_vector

__all__ = [
    "Files",
    "Measurement",
    "MultipoleFiles",
    "VectorFiles",
    "Window",
    "load_multipoles",
    "load_vector",
]
