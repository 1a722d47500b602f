# Flat LCDM from BOSS NGC z1, with CAMB and the one-loop model.
likelihood:
  cobaya_shrinkage.BossNgcZ1:
    power_spectrum: boltzmann
    kmin: 0.02
    kmax: 0.2
theory:
  camb:
    extra_args:
      num_massive_neutrinos: 1
params:
  logA:
    prior: {min: 1.6, max: 4.0}
    ref: {dist: norm, loc: 2.9, scale: 0.05}
    proposal: 0.1
    drop: true
    latex: \ln(10^{10} A_\mathrm{s})
  As:
    value: "lambda logA: 1e-10 * np.exp(logA)"
    latex: A_\mathrm{s}
  H0:
    prior: {min: 55, max: 85}
    ref: {dist: norm, loc: 68, scale: 0.5}
    proposal: 1
    latex: H_0
  omch2:
    prior: {min: 0.05, max: 0.25}
    ref: {dist: norm, loc: 0.12, scale: 0.003}
    proposal: 0.006
    latex: \Omega_\mathrm{c} h^2
  ombh2: 0.02237
  ns: 0.965
  mnu: 0.06
  omegam:
    latex: \Omega_\mathrm{m}
  sigma8:
    latex: \sigma_8
  fsigma8:
    latex: f\sigma_8
sampler:
  mcmc:
    drag: true
    oversample_power: 0.6
    Rminus1_stop: 0.05
    # A proposal from an earlier run, kept until the chain can do better.
    learn_proposal_Rminus1_max: 0.1
    covmat_params: [logA, H0, omch2, b, b2, bs]
    covmat:
      - [0.04103, -0.0921, -3.607e-4, -0.04484, -0.04379, 0.01111]
      - [-0.0921, 2.955, 0.009695, 0.01802, 0.1669, 0.02465]
      - [-3.607e-4, 0.009695, 9.086e-5, -9.773e-5, -5.593e-4, 0.003071]
      - [-0.04484, 0.01802, -9.773e-5, 0.05492, 0.06999, -0.03593]
      - [-0.04379, 0.1669, -5.593e-4, 0.06999, 1.577, -0.8476]
      - [0.01111, 0.02465, 0.003071, -0.03593, -0.8476, 2.454]
output: chains/boss_lcdm
