# A chain on the synthetic demo survey, with a covariance from only 24 mocks. No download.
#   cobaya-run yaml/demo.yaml
likelihood:
  cobaya_shrinkage.Demo:
    n_mocks: 24
sampler:
  mcmc:
output: chains/demo
