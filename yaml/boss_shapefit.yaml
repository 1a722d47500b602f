# ShapeFit, as surveys publish it: the growth rate with free distances and a free slope.
# The template is CAMB's spectrum at BOSS's fiducial cosmology, which the preset states.
# The first run tabulates the loops, in half a minute. Later runs read them from the cache.
likelihood:
  cobaya_shrinkage.BossNgcZ1:
    kmin: 0.02
    kmax: 0.2
    template: shapefit
params:
  fsigma8:
    latex: f\sigma_8
  qpar:
    latex: q_\parallel
  qper:
    latex: q_\perp
sampler:
  mcmc:
output: chains/boss_shapefit
