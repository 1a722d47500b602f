"""What each column of a data vector stands for: one module a statistic."""

from cobaya_shrinkage.statistics.catalogue import STATISTICS
from cobaya_shrinkage.statistics.generic import Bins
from cobaya_shrinkage.statistics.joint import JointBins
from cobaya_shrinkage.statistics.power import MultipoleBins

__all__ = ["STATISTICS", "Bins", "JointBins", "MultipoleBins"]
