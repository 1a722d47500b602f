# The default one-loop model to k = 0.2 h/Mpc, at a fixed cosmology. The chain samples b, f, b2
# and bs; the counterterms and the noise terms are integrated out.
likelihood:
  cobaya_shrinkage.BossNgcZ1:
    kmin: 0.02
    kmax: 0.2
params:
  fsigma8:
    latex: f\sigma_8
sampler:
  mcmc:
output: chains/boss_one_loop
