likelihood:
  cobaya_shrinkage.Multipoles:
    data: poles.txt
    mocks: poles.npy
    z: 0.5
    marginalize: [alpha0, alpha2, sn0]
    fiducial_omegam: 0.2
    allow: [misfit]
sampler:
  mcmc: {max_samples: 12, seed: 1, measure_speeds: false}
output: plain
