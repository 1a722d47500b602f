# An evidence from PolyChord, which `cobaya-install polychord` provides.
# normalize makes ln L a density in the data, so evidences under different forms can be compared.
likelihood:
  cobaya_shrinkage.Demo:
    n_mocks: 24
    normalize: true
params:
  quadratic_form:
sampler:
  polychord:
    nlive: 100d
output: chains/demo_polychord
