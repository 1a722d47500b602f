likelihood:
  signals.Joint:
    python_path: .
    data: {signals: signals.txt, ratios: ratio.npy}
    mocks: {signals: signals.npy, ratios: ratios.npy}
    columns: {signals: [x, near, far]}
    estimator: sample
    xmin: 1.5
params:
  A: {prior: {min: 0, max: 2}, ref: 1, proposal: 0.005}
sampler:
  mcmc: {max_samples: 12, seed: 1, measure_speeds: false}
output: cut
