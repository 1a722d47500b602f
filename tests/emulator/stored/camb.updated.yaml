theory:
  cobaya_shrinkage.Emulator:
    code: camb
    tolerance: 0.1
    max_steps: 1000
    jobs: 1
    speed: 10000
    stop_at_error: false
    version:
      camb: 2.0.5
      emulator: 98f3eff42ae8dc51
    path: null
    extra_args:
      num_massive_neutrinos: 1
    ignore_obsolete: false
    external_primordial_pk: false
    use_non_linear_ratio: false
    renames:
      omegabh2: ombh2
      omegach2: omch2
      omegal: omega_de
      omegak: omk
      yhe: YHe
      yheused: YHe
      YpBBN: Y_p
    requires:
    - ns
    input_params:
    - H0
    - ns
    - ombh2
    - omch2
    - As
    output_params:
    - sigma8
likelihood:
  cobaya_shrinkage.Demo:
    model: kaiser
    z: null
    ells:
    - 0
    - 2
    kmin: 0.01
    kmax: 0.1
    rebin: null
    k: null
    shot_noise: null
    bao: null
    power_spectrum: boltzmann
    matter_field: delta_nonu
    template: null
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
      - 7.962910163932792
      - 1.7938052093881756
      conventions: 2
    input_params:
    - b
    output_params: []
params:
  H0:
    prior:
      dist: norm
      loc: 68
      scale: 1
    ref: 68
    proposal: 1
  ns:
    prior:
      dist: norm
      loc: 0.96
      scale: 0.01
    ref: 0.96
    proposal: 0.01
  ombh2:
    value: 0.0223
    renames:
    - omegabh2
  omch2:
    value: 0.1194
    renames:
    - omegach2
  As:
    value: 2.1e-09
  sigma8:
    derived: true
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
      - - H0
        - ns
    - - 1
      - - b
    callback_function: null
    callback_every: null
    seed: 1
    check_every: null
    oversample: null
    drag_limits: null
    fallback_covmat_scale: 4
    version: 3.6.2
output: camb
version: 3.6.2
