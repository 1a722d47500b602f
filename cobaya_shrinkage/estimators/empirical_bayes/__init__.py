"""An inverse-Wishart prior around targets that the mocks choose, calibrated on held-out mocks."""
