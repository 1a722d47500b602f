# Switch the finished chain of demo_hartlap.yaml to Sellentin-Heavens, with no new sampling.
output: chains/demo_hartlap
post:
  suffix: sellentin_heavens
  skip: 0.2
  remove:
    likelihood:
      cobaya_shrinkage.Demo:
    params: [quadratic_form]  # removed and added again, so that it is worked out anew
  add:
    likelihood:
      cobaya_shrinkage.Demo:  # post inherits no option: repeat those that stay
        n_mocks: 60
        estimator: sample
        likelihood_form: sellentin_heavens
    params:
      quadratic_form:
