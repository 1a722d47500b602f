theory: null
likelihood:
  cobaya_shrinkage.Demo:
    model: kaiser
    z: null
    ells:
    - 0
    - 2
    kmin: 0.01
    kmax: 0.07
    rebin: null
    k: null
    shot_noise: null
    bao: null
    power_spectrum: null
    matter_field: delta_nonu
    template: standard
    prior_basis: standard
    tracer: null
    fiducial_omegam: null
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
    data: null
    mocks: null
    columns: null
    n_mocks: 24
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
        data: 3c6fe3e925206baa7d18cc7e7acaaea0953d390f50573a5da40361ea94bab958
        mocks: cf8efbac61efe0136e04cdb9a07039c36d432d6e4a754b9e3b1fef17cd2cba69
        window: 60b5e7c9fd945f94061c939355c7ee7cac8b23874c9c840c714ce486ae322bc8
        wide_angle: 69b96b227a5516f5ba441300cc4648516391c1857cfec95b110af0e4cfc26b91
      estimate:
      - 8.437655004497985
      - 1.4882865365673443
      conventions: 2
    input_params:
    - b
    - f
    - qiso
    - qap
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
  qiso:
    prior:
      min: 0.8
      max: 1.2
    ref:
      dist: norm
      loc: 1.0
      scale: 0.005
    proposal: 0.005
    latex: q_\mathrm{iso}
  qap:
    prior:
      min: 0.8
      max: 1.2
    ref:
      dist: norm
      loc: 1.0
      scale: 0.01
    proposal: 0.01
    latex: q_\mathrm{AP}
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
        - qiso
        - qap
    callback_function: null
    callback_every: null
    seed: 1
    check_every: null
    oversample: null
    drag_limits: null
    fallback_covmat_scale: 4
    version: 3.6.2
output: template
version: 3.6.2
