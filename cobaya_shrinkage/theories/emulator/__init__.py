"""A fast stand-in for the Boltzmann code and the loop integrals, and its training."""
