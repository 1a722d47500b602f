theory: null
likelihood:
  cobaya_shrinkage.Multipoles:
    z: 0.5
    ells:
    - 0
    - 2
    kmin: 0.01
    kmax: 0.1
    rebin: null
    k: null
    shot_noise: null
    bao: null
    model: one_loop
    power_spectrum: null
    matter_field: delta_nonu
    template: null
    prior_basis: standard
    tracer: null
    fiducial_omegam: 0.2
    fiducial_dm: null
    fiducial_hubble: null
    window: null
    wide_angle: null
    box_size: null
    window_k: null
    window_ells: null
    window_ells_out: null
    estimator: empirical_bayes
    target: null
    standardize: null
    likelihood_form: auto
    normalize: false
    n_parameters: null
    seed: 0
    path: null
    data: poles.txt
    mocks: poles.npy
    columns: null
    n_mocks: null
    mock_set: 0
    mock_ids: null
    exclude_mock_ids: null
    approximate_mocks: null
    exclude_approximate_ids: null
    resampling: null
    allow:
    - misfit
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
      cobaya_shrinkage: 0.2.0
      inputs:
        data: b68f11dc3610816d7a80789e712872ecd8cf11bfd8dce73097f07421e4fda02a
        mocks: b5f65da3b29a5ebdb3652c2a459f06e894a4d6720e921a021ef2247b8c06c920
      estimate:
      - 7.354295445485658
      - 1.31543790855052
      conventions: 2
      fitted_shot_noise: 3300.0
    input_params:
    - b
    - f
    - b2
    - bs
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
  sn2:
    prior:
      dist: norm
      loc: 0.0
      scale: 330000.0
    ref:
      dist: norm
      loc: 0.0
      scale: 33000.0
    proposal: 33000.0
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
        - sn2
    callback_function: null
    callback_every: null
    seed: 1
    check_every: null
    oversample: null
    drag_limits: null
    fallback_covmat_scale: 4
    version: 3.6.2
output: plain
version: 3.6.2
