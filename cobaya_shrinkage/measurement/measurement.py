"""A measurement with all that belongs to it, read, matched and cut."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cobaya_shrinkage.statistics import Bins, JointBins, MultipoleBins
from cobaya_shrinkage.support.arrays import Array, IntArray


@dataclass(frozen=True, eq=False)
class Window:
    """The linear map from theory multipoles to the kept data columns.

    It holds the wide-angle matrix, the survey window and the bin average together.

    Attributes
    ----------
    matrix : ndarray, shape (d, len(ells) * len(k))
        Its columns run over k within each multipole.
    k : ndarray
        The theory grid in h/Mpc: ascending and above zero.
    ells : tuple of int
        The theory multipoles: even and ascending.
    edges : ndarray of shape (multipoles' bins, 2), or None
        The kept bins' edges in k, as stated or else inferred.
    given : bool
        Whether it comes from a window's file, and is not the plain average over the bins.
    """

    matrix: Array
    k: Array
    ells: tuple[int, ...]
    edges: Array | None = None
    given: bool = False


@dataclass(frozen=True)
class BaoEntry:
    """A post-reconstruction BAO measurement in the vector. Its row of the window is zero.

    Attributes
    ----------
    column : int
        Its place among the kept columns.
    name : str
        ``qpar``, ``qper``, ``qiso`` or ``qap``.
    z, dh_over_rd, dm_over_rd, dv_over_rd, dh_over_dm : float or None
        Its redshift and the fiducial distances, where the file states them.
    """

    column: int
    name: str
    z: float | None = None
    dh_over_rd: float | None = None
    dm_over_rd: float | None = None
    dv_over_rd: float | None = None
    dh_over_dm: float | None = None


@dataclass(frozen=True, eq=False)
class Measurement:
    """Everything that the input files say, on the d columns that the cuts keep.

    Attributes
    ----------
    data : ndarray, shape (d,)
    bins : Bins
        For multipoles: `spectrum`, joined to any BAO entries.
    mocks, mock_ids : ndarray of shapes (n, d) and (n,), or None
        The selected mocks, ordered by their numbers.
    approximate_mocks, approximate_ids : ndarray of shapes (m, d) and (m,), or None
        The second, less accurate set.
    models, model_ids : ndarray of shapes (p, d) and (p,), or None
        The user's model at a few values of its parameters.
    covariance : ndarray of shape (d, d), or None
        A covariance given in place of mocks.
    covariance_n_mocks : float or None
        The number of mocks behind `covariance`; infinite if it needs no correction.
    target, added : ndarray of shape (d, d), or None
        The user's shrinkage target, and `templates_added` plus the `covariance_add` files.
    templates_added : ndarray of shape (d, d), or None
        The covariance of the window's own templates, which are marginalised.
    window : Window or None
        For multipoles; never None there.
    bao : tuple of BaoEntry
    file : (Path, str) or None
        The data's file, if it is one, and any kind that its format states.
    columns : ndarray of shape (d,), or None
        The kept columns' places in the data's file, or files in turn. None if bins were joined.
    places : ndarray of shape (d,), or None
        Their places in the whole vector, as `mask` counts them.
    full_bins : Bins or None
        For any other statistic: the bins of the whole vector.
    mixing : ndarray of shape (d, theory size), or None
        For any other statistic: the kept rows of the user's window.
    z : float or None
    suite : Suite or None
        The simulations that are the model.
    hashes : mapping
        For each option that names files, a SHA-256 of their content, whatever their folder.
    reading : str
        How the columns of the data's tables were read, to end a refusal over sizes.
    notes, warnings : tuple of str
        For the log: how the files were read, and what looks wrong.
    """

    data: Array
    bins: Bins
    mocks: Array | None = None
    mock_ids: IntArray | None = None
    approximate_mocks: Array | None = None
    approximate_ids: IntArray | None = None
    models: Array | None = None
    model_ids: IntArray | None = None
    covariance: Array | None = None
    covariance_n_mocks: float | None = None
    target: Array | None = None
    added: Array | None = None
    templates_added: Array | None = None
    window: Window | None = None
    bao: tuple[BaoEntry, ...] = ()
    file: tuple[Path, str] | None = None
    columns: IntArray | None = None
    places: IntArray | None = None
    full_bins: Bins | None = None
    mixing: Array | None = None
    z: float | None = None
    suite: Any = None
    hashes: Mapping[str, str] = field(default_factory=dict)
    reading: str = ""
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def spectrum(self) -> MultipoleBins:
        """The bins of the power-spectrum multipoles, which are the first columns."""
        bins = self.bins.blocks["spectrum"] if isinstance(self.bins, JointBins) else self.bins
        assert isinstance(bins, MultipoleBins)
        return bins
