"""From the user's files or arrays to a `Measurement`: matched, cut, and with its window."""

from cobaya_shrinkage.measurement.loader import load as load
from cobaya_shrinkage.measurement.loader import read_mocks as read_mocks
from cobaya_shrinkage.measurement.measurement import Measurement as Measurement
from cobaya_shrinkage.measurement.options import AnyFiles as AnyFiles
from cobaya_shrinkage.measurement.options import MultipoleFiles as MultipoleFiles
from cobaya_shrinkage.measurement.options import VectorFiles as VectorFiles
