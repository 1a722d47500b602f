# BOSS with 24 mocks for 18 bins. Swap the estimator or the form by editing one line.
likelihood:
  cobaya_shrinkage.BossNgcZ1:
    model: kaiser
    n_mocks: 24
    mock_set: 0  # up to 84: each is another block of 24 mocks

    estimator: empirical_bayes
    # estimator: sample
    # estimator: covariance_shrinkage
    # estimator: precision_shrinkage
    # estimator: nercome
    # estimator: qis

    # For covariance_shrinkage and precision_shrinkage:
    # target: empirical
    # target: analytical
    # target: gaussian

    likelihood_form: auto
    # likelihood_form: gaussian
    # likelihood_form: sellentin_heavens
    # likelihood_form: percival  # for sample only
sampler:
  mcmc:
output: chains/boss_24_mocks
