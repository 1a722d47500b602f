# A chain with the sample covariance and the Hartlap factor, for demo_reweight.yaml to reweight.
likelihood:
  cobaya_shrinkage.Demo:
    n_mocks: 60
    estimator: sample
    likelihood_form: gaussian
params:
  quadratic_form:
sampler:
  mcmc:
    Rminus1_stop: 0.003
output: chains/demo_hartlap
