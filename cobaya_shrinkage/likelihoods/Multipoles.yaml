# The sample's effective redshift.
z: null

# The multipoles to fit, from 0, 2 and 4.
ells: [0, 2]

# The scale cuts in h/Mpc: one number, or one for each of ells. A bin is kept if its mean k is inside.
kmin: 0.01
kmax: 0.1

# Combine this many neighbouring rows into a bin, weighted by their modes. null matches the bins of
# the window or the covariance, where they state their edges.
rebin: null

# The bins' wavenumbers, as a list or a file, where no file states them.
k: null

# The shot noise that was subtracted from the monopole, in (Mpc/h)^3. null is what the file states.
shot_noise: null

# Whether to fit the post-reconstruction BAO entries of the data. null fits them where the model has
# distances to predict them from: with a template, or a varying cosmology. With no model, as in the
# command estimate, they are kept.
bao: null

# one_loop (velocileptors), kaiser (the paper's; biased on real data), or external (the result
# pk_multipoles of your own Cobaya theory).
model: one_loop

# eisenstein_hu (fixed Planck 2015 cosmology), fiducial (CAMB's at fiducial_cosmology), boltzmann
# (the theory block's), or a file with k in h/Mpc and the linear P in (Mpc/h)^3 at z. null means
# fiducial with a template or a fiducial_cosmology, and else eisenstein_hu. A run that has a
# Boltzmann code must choose.
power_spectrum: null

# The survey's fiducial cosmology, for a template: H0, ombh2, omch2, ns, As, and any other of CAMB's
# parameters, such as mnu (0.06 if left out). null is a preset's own.
fiducial_cosmology: null

# Under boltzmann, the field whose spectrum galaxies trace: delta_nonu (baryons and cold dark
# matter), or delta_tot for a theory that offers only the total matter.
matter_field: delta_nonu

# Fit the distances around that spectrum: standard samples qiso and qap, and shapefit also the
# slope dm. Under boltzmann, a template needs every cosmological parameter fixed.
template: null

# standard: b, b2, bs, alpha0, sn0 and so on, in velocileptors' units. physical: DESI's b1p, b2p,
# bsp, alpha0p, sn0p and so on, which are scaled by sigma8 and the shot noise.
prior_basis: standard

# The velocities that scale the physical sn2p and sn4p: those of bgs, lrg, elg or qso. null is lrg.
tracer: null

# The N that the priors of one_loop's noise terms scale with, in (Mpc/h)^3. null is the shot noise.
noise_scale: null

# The flat cosmology that turned redshifts into distances. A varying cosmology needs it, or the next
# two. Given with a fixed spectrum or a template, it distorts that too.
fiducial_omegam: null

# That cosmology's D_M(z) in Mpc/h, and its H(z) in h km/s/Mpc. They take precedence.
fiducial_dm: null
fiducial_hubble: null

# The window matrix, and a wide-angle matrix that acts before it. With no window, the model is
# averaged over the bins. false switches off a preset's.
window: null
wide_angle: null

# false leaves out a window's template columns, such as DESI's rotation. null marginalises them.
window_templates: null

# In place of a window: the side in Mpc/h of the periodic box that was measured. The model is then
# averaged over the box's own modes, with the line of sight along an axis.
box_size: null

# For a bare window: the theory k and the multipoles of its columns, and the multipoles of its rows.
window_k: null
window_ells: null
window_ells_out: null
