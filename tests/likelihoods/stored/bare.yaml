likelihood:
  cobaya_shrinkage.Multipoles:
    data: bare.txt
    mocks: poles.npy
    z: 0.5
    ells: null
    estimator: sample
    marginalize: [alpha0, alpha2, sn0]
sampler:
  mcmc: {max_samples: 12, seed: 1, measure_speeds: false}
output: bare
