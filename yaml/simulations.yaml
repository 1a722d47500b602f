# Synthetic peak counts, modelled by one simulation at each of 40 cosmologies. No download.
# The truth is omegam = 0.3 and sigma8 = 0.8, and the priors span the simulations.
#   cobaya-run yaml/simulations.yaml
likelihood:
  cobaya_shrinkage.DataVector:
    path: examples/suite
    data: data.txt
    mocks: mocks.npz
    simulations: simulations.npz
sampler:
  mcmc:
output: chains/simulations
