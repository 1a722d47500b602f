"""From mocks to an `Estimate`, with NumPy and SciPy alone."""
