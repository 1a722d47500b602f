likelihood:
  cobaya_shrinkage.Demo: {n_mocks: 24, kmax: 0.07, power_spectrum: boltzmann}
theory:
  cobaya_shrinkage.Emulator: {code: toy_cosmology.Toy, jobs: 1}
params:
  H0: {prior: {min: 60, max: 75}, ref: 68, proposal: 1}
  omch2: 0.12
  As: 2.1e-9
  omegam:
sampler:
  mcmc: {max_samples: 12, seed: 1, measure_speeds: false}
output: emulated
