likelihood:
  signals.Signals: {python_path: ., data: signals.txt, mocks: signals.npy, estimator: sample}
params:
  A: {prior: {min: 0, max: 2}, ref: 1, proposal: 0.02}
  c: 2
sampler:
  mcmc: {max_samples: 12, seed: 1, measure_speeds: false}
output: doubled
