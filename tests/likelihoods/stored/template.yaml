likelihood:
  cobaya_shrinkage.Demo: {n_mocks: 24, kmax: 0.07, template: standard}
sampler:
  mcmc: {max_samples: 12, seed: 1, measure_speeds: false}
output: template
