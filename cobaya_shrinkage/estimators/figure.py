"""An estimate's errors and correlations, beside the mocks' own and another matrix's."""

from collections.abc import Mapping

import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure

from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.linalg import correlation


def draw(matrices: Mapping[str, Array], bins: Bins | None) -> Figure:
    """Return the figure of some covariances by name. The first is the estimate."""
    size = max(3.6 * len(matrices) + 1, 7), 8
    figure, axes = pyplot.subplot_mosaic(
        [["errors"] * len(matrices), ["ratios"] * len(matrices), [*matrices]],
        height_ratios=(2, 2, 3.4),
        figsize=size,
        layout="constrained",
    )
    errors = {name: np.sqrt(np.diag(matrix)) for name, matrix in matrices.items()}
    first, *_ = errors.values()
    for (name, matrix), style in zip(matrices.items(), ("-", ".", "--"), strict=False):
        for panel, values in (("errors", errors[name]), ("ratios", errors[name] / first)):
            axes[panel].plot(values, style, label=name, ms=5 if len(first) < 100 else 2, lw=1.2)
        image = axes[name].imshow(correlation(matrix), "RdBu_r", vmin=-1, vmax=1)
        axes[name].set_title(name, size=10)
    figure.colorbar(image, ax=[axes[name] for name in matrices], label="correlation", shrink=0.8)
    axes["errors"].set(yscale="log", ylabel="error")
    figure.legend(handles=axes["errors"].lines, loc="outside upper center", ncols=3)
    axes["ratios"].set(xlabel="bin of the data vector", ylabel="error / estimate's")
    if bins is not None and len(starts := [at[0] for at in bins.segments.values()]) > 1:
        starts = starts[:: -(-len(starts) // 15)]
        labels = [bins.segment_label(start).replace("$", r"\$") for start in starts]
        axes["errors"].set_xticks(starts, labels, size=8, rotation=30 * (len(starts) > 6))
    return figure
