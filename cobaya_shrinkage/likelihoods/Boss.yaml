# The folder with the release's files. null is where cobaya-install puts them, under Cobaya's
# packages path. The preset fills in data, mocks, window, wide_angle, rebin, z, fiducial_omegam
# and fiducial_cosmology; you may override any one.
path: null
