"""A model made of simulations, with their noise and the error of their interpolation."""
