"""What each column of a data vector stands for: one module a statistic."""

from cobaya_shrinkage.statistics.angular import AngularBins
from cobaya_shrinkage.statistics.angular_correlation import AngularCorrelationBins
from cobaya_shrinkage.statistics.bispectrum import TriangleBins
from cobaya_shrinkage.statistics.catalogue import STATISTICS
from cobaya_shrinkage.statistics.correlation import CorrelationBins
from cobaya_shrinkage.statistics.generic import Bins
from cobaya_shrinkage.statistics.joint import JointBins
from cobaya_shrinkage.statistics.power import MultipoleBins

__all__ = [
    "STATISTICS",
    "AngularBins",
    "AngularCorrelationBins",
    "Bins",
    "CorrelationBins",
    "JointBins",
    "MultipoleBins",
    "TriangleBins",
]
