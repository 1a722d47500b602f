theory: null
likelihood:
  cobaya_shrinkage.Multipoles:
    z: 0.5
    ells: null
    kmin: 0.01
    kmax: 0.1
    rebin: null
    k: null
    model: one_loop
    power_spectrum: null
    fiducial_omegam: null
    fiducial_dm: null
    fiducial_hubble: null
    window: null
    wide_angle: null
    window_k: null
    window_ells: null
    window_ells_out: null
    estimator: sample
    target: null
    standardize: null
    likelihood_form: auto
    normalize: false
    n_parameters: null
    seed: 0
    path: null
    data: bare.txt
    mocks: poles.npy
    columns: null
    n_mocks: null
    mock_set: 0
    mock_ids: null
    exclude_mock_ids: null
    covariance: null
    covariance_n_mocks: null
    covariance_scale: 1
    covariance_add: []
    mask: null
    marginalize:
    - alpha0
    - alpha2
    - sn0
    linear_priors: null
    param_suffix: ''
    stop_at_error: true
    type: []
    speed: -1
    version:
      cobaya_shrinkage: 0.1.0
      inputs:
        data: 0a3fcc1069d948aed1db4e40cc0b2dc0191de9a90118847083a1f4005d7450d6
        mocks: b5f65da3b29a5ebdb3652c2a459f06e894a4d6720e921a021ef2247b8c06c920
      estimate:
      - 7.223357300235705
      - 1.3145956795522462
    input_params:
    - b
    - f
    - b2
    - bs
    - alpha4
    - sn2
    output_params: []
params:
  b:
    prior:
      min: 0.5
      max: 3.5
    ref:
      dist: norm
      loc: 2.0
      scale: 0.02
    proposal: 0.02
    latex: b
  f:
    prior:
      min: 0.0
      max: 2.0
    ref:
      dist: norm
      loc: 0.7
      scale: 0.05
    proposal: 0.05
    latex: f
  b2:
    prior:
      dist: norm
      loc: 0.0
      scale: 5.0
    ref:
      dist: norm
      loc: 0.0
      scale: 0.5
    proposal: 0.5
    latex: b_2
  bs:
    prior:
      dist: norm
      loc: 0.0
      scale: 5.0
    ref:
      dist: norm
      loc: 0.0
      scale: 0.5
    proposal: 0.5
    latex: b_s
  alpha4:
    prior:
      dist: norm
      loc: 0.0
      scale: 50.0
    ref:
      dist: norm
      loc: 0.0
      scale: 10.0
    proposal: 10.0
    latex: \alpha_4
  sn2:
    prior:
      dist: norm
      loc: 0.0
      scale: 200000.0
    ref:
      dist: norm
      loc: 0.0
      scale: 20000.0
    proposal: 20000.0
    latex: N_2
sampler:
  mcmc:
    sampler_type: mcmc
    supports_periodic_params: true
    burn_in: 0
    max_tries: 40d
    covmat: null
    covmat_params: null
    proposal_scale: 2.4
    output_every: 60s
    learn_every: 40d
    temperature: 1
    learn_proposal: true
    learn_proposal_Rminus1_max: 2.0
    learn_proposal_Rminus1_max_early: 30.0
    learn_proposal_Rminus1_min: 0.0
    max_samples: 12
    Rminus1_stop: 0.01
    Rminus1_cl_stop: 0.2
    Rminus1_cl_level: 0.95
    Rminus1_single_split: 4
    measure_speeds: false
    oversample_power: 0.4
    oversample_thin: true
    drag: false
    blocking:
    - - 1
      - - b
        - f
        - b2
        - bs
        - alpha4
        - sn2
    callback_function: null
    callback_every: null
    seed: 1
    check_every: null
    oversample: null
    drag_limits: null
    fallback_covmat_scale: 4
    version: 3.6.2
output: bare
version: 3.6.2
