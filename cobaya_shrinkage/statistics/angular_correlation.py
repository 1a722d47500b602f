"""Real-space angular correlations, ξ±, γt and w: their bins."""

from numpy.typing import ArrayLike

from cobaya_shrinkage.statistics import arguments
from cobaya_shrinkage.statistics.generic import Bins, coordinate

KINDS = ("xi_plus", "xi_minus", "gamma_t", "w")


class AngularCorrelationBins(Bins):
    """The columns of ξ±, γt and w: `x` is θ, and a segment is named as in ``xi_plus/1-2``.

    Parameters
    ----------
    theta : array_like, shape (d,)
        Each column's separation, in arcminutes.
    kind : array_like, shape (d,)
        Each column's ``xi_plus``, ``xi_minus``, ``gamma_t`` or ``w``.
    first, second : array_like, shape (d,)
        The labels, numbers or text, of each column's two samples. A label names a lens in w and as
        γt's `first`, and a source elsewhere, so lens 1 and source 1 are two fields.
    """

    statistic, citation = "angular_correlations", "Joachimi2008"
    description = "angular correlation functions"
    position, x_label, doubtful_end = "θ", "θ [arcmin]", -1
    header, stated_by = ("theta", "xip", "xim"), ("kind",)

    def __init__(
        self, theta: ArrayLike, kind: ArrayLike, first: ArrayLike, second: ArrayLike
    ) -> None:
        theta = arguments.scales("theta", theta)
        kind = arguments.labels("kind", kind, theta.size).astype(str)
        first = arguments.labels("first", first, theta.size)
        second = arguments.labels("second", second, theta.size)
        if unknown := sorted(set(kind.tolist()) - set(KINDS)):
            raise ValueError(
                f"`kind` must be one of {', '.join(KINDS)} in each column, not {unknown[0]!r}. "
                "Describe other statistics with `Bins` (`statistic: generic`)."
            )
        super().__init__(theta, [*map("{}/{}-{}".format, kind, first, second)])
        self._state(kind=kind, first=first, second=second)

    theta = Bins.x
    kind = coordinate("kind")
    first = coordinate("first")
    second = coordinate("second")
