likelihood:
  cobaya_shrinkage.Demo: {model: kaiser, power_spectrum: boltzmann, n_mocks: 24}
theory:
  cobaya_shrinkage.Emulator:
    extra_args: {num_massive_neutrinos: 1}
    requires: [ns]
    jobs: 1
params:
  H0: {prior: {dist: norm, loc: 68, scale: 1}, ref: 68, proposal: 1}
  ns: {prior: {dist: norm, loc: 0.96, scale: 0.01}, ref: 0.96, proposal: 0.01}
  ombh2: 0.0223
  omch2: 0.1194
  As: 2.1e-9
  sigma8:
sampler:
  mcmc: {max_samples: 12, seed: 1, measure_speeds: false}
output: camb
