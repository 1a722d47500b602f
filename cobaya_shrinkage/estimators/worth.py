"""An estimate's worth: the mocks that the sample covariance needs to be as accurate."""


def worth_of(squared_loss: float, n_bins: int) -> float:
    """Return the n at which the sample covariance has this loss², about d(d + 1)/(n − d)."""
    return n_bins + n_bins * (n_bins + 1) / squared_loss
