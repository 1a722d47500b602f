theory: null
likelihood:
  signals.Joint:
    model: null
    statistic: null
    x: null
    segment: null
    xmin: 1.5
    xmax: null
    window: null
    estimator: sample
    target: null
    standardize: null
    likelihood_form: auto
    normalize: false
    n_parameters: null
    seed: 0
    path: null
    data:
      signals: signals.txt
      ratios: ratio.npy
    mocks:
      signals: signals.npy
      ratios: ratios.npy
    columns:
      signals:
      - x
      - near
      - far
    n_mocks: null
    mock_set: 0
    mock_ids: null
    exclude_mock_ids: null
    approximate_mocks: null
    exclude_approximate_ids: null
    resampling: null
    allow: []
    covariance: null
    covariance_n_mocks: null
    covariance_scale: 1
    covariance_add: []
    mask: null
    marginalize: all
    linear_priors: null
    param_suffix: ''
    stop_at_error: true
    type: []
    speed: -1
    version:
      cobaya_shrinkage: 0.2.0
      inputs:
        data: e115cc7e6004498f8ae5e0391b3b90b5a2356e1db86d1d9c6c0b8f1a4a5bbf85
        mocks: 76186072e5bc2b2bf080ebafa3102c90da8d4f98541806d4784020b31ced28f4
      estimate:
      - -1.6986585891389818
      - 0.8232311540204047
      conventions: 2
    python_path: .
    input_params:
    - A
    output_params: []
params:
  A:
    prior:
      min: 0
      max: 2
    ref: 1
    proposal: 0.005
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
      - - A
    callback_function: null
    callback_every: null
    seed: 1
    check_every: null
    oversample: null
    drag_limits: null
    fallback_covmat_scale: 4
    version: 3.6.2
output: cut
version: 3.6.2
