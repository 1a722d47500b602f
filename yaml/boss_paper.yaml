# The reference analysis of Looijmans, Wang & Beutler 2025: b = 1.945(18), f = 0.617(43).
#   cobaya-install yaml/boss_paper.yaml -p packages
#   cobaya-run yaml/boss_paper.yaml
likelihood:
  cobaya_shrinkage.BossNgcZ1:
    model: kaiser
    estimator: sample
    likelihood_form: gaussian
sampler:
  mcmc:
    Rminus1_stop: 0.003
output: chains/boss_paper
