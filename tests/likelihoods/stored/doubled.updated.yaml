theory: null
likelihood:
  signals.Signals:
    model: null
    x: null
    segment: null
    xmin: null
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
    data: signals.txt
    mocks: signals.npy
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
    marginalize: all
    linear_priors: null
    param_suffix: ''
    stop_at_error: true
    type: []
    speed: -1
    version:
      cobaya_shrinkage: 0.1.0
      inputs:
        data: 1a931f5df26f65fd7d43986aa772a667988d7e9119a9d8d1a5dffc930fbf75a7
        mocks: ddbbdffbe585a11bc3317421ff42601e5ae46e442b9882b7b8b26b4e4417f67b
      estimate:
      - -1.6909946376947462
      - 0.9718299024725262
    python_path: .
    input_params:
    - A
    - c
    output_params: []
params:
  A:
    prior:
      min: 0
      max: 2
    ref: 1
    proposal: 0.02
  c:
    value: 2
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
output: doubled
version: 3.6.2
