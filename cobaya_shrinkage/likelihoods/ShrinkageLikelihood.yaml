# How to estimate the covariance from the mocks: empirical_bayes (a structured prior that the mocks
# choose and calibrate), sample, qis (Ledoit & Wolf 2022), or one of covariance_shrinkage,
# precision_shrinkage and nercome (Looijmans, Wang & Beutler 2025).
estimator: empirical_bayes

# What to shrink towards: empirical, analytical (the paper's two), gaussian (the statistic's
# physical covariance, fitted to the mocks: for any statistic but generic), or a file with your own.
# null means empirical for the paper's estimators, and lets empirical_bayes choose.
target: null

# Whether to work on unit-variance columns. null is true for qis, false for the paper's estimators.
# sample and empirical_bayes do not depend on units.
standardize: null

# gaussian (with the Hartlap factor, for sample), sellentin_heavens, or percival (sample only).
# auto is percival for sample, and sellentin_heavens for the others. Under empirical_bayes,
# sellentin_heavens is the predictive t of Hall & Taylor 2019.
likelihood_form: auto

# true makes ln L a density in the data, for evidences. false leaves chi2__* a plain chi-squared
# under the gaussian form.
normalize: false

# The p of the percival form. null counts the sampled parameters that reach this likelihood, and
# the marginalised ones.
n_parameters: null

# The seed of NERCOME's draws and of pseudo-mocks.
seed: 0

# The folder that holds the files: relative names start there. null is the working folder.
path: null

# The measurement: a file, or a mapping from each segment's name to its file.
data: null

# The mocks: a folder, a glob, a list, a tar or zip archive, or array files. In a mapping from
# segments' names to these, mocks are paired by their numbers.
mocks: null

# What a table's columns are, in place of its header: [k, P0, skip, P2], or {P0: mono}. For a joint
# vector, also one of these for each name in data.
columns: null

# row, column or file: how plain arrays hold the mocks, where their shapes leave it open. Under row
# or column, each of several files is a batch.
one_mock_per: null

# Use only block number mock_set, counted from 0, of n_mocks consecutive mocks. null uses all.
n_mocks: null
mock_set: 0

# Lists of the mock numbers to keep, or to leave out. They apply before n_mocks. A mock's number
# is the one in its file's name; the rows of an array count from 1.
mock_ids: null
exclude_mock_ids: null

# A second, larger and less accurate set of mocks, given as mocks is. It lends the estimate its
# structure, and the mocks decide how far to trust it. All of it is used, whatever n_mocks and the
# lists above say, but for the numbers in exclude_approximate_ids.
approximate_mocks: null
exclude_approximate_ids: null

# jackknife: the mocks are leave-one-out measurements of the data. bootstrap: they are resamples of
# its n_regions regions, and count as that many mocks. null means that they are independent.
resampling: null
n_regions: null

# The start-up checks to skip, of outliers, dependent_mocks, mock_mean, unknown_directions, misfit,
# repeated_data and extrapolation.
allow: []

# In place of mocks: a plain sample covariance, and the number of mocks behind it. Use .inf for an
# analytic or already corrected matrix, which is then used as given. An export needs no count.
covariance: null
covariance_n_mocks: null

# Multiplies the estimate: V_mock / V_data for mocks of another volume, 1/N to fit a mean of N.
covariance_scale: 1

# Files of known covariances, such as systematics. They are added last and never corrected.
covariance_add: []

# The columns to keep, beside the scale cuts: their places in the whole vector, from 0, or one true
# or false a column. A list, or a file.
mask: null

# The model's linear parameters to integrate out: all (but for those under params), or a list.
marginalize: all

# Their priors, where the defaults will not do: {sn0: {loc: 0, scale: 1000}, alpha0: flat}.
linear_priors: null

# Gives this instance parameters of its own, for a joint fit: with _ngc, b becomes b_ngc.
param_suffix: ""

# Cobaya's option. An error in the model stops the run, and does not pass for a zero likelihood.
stop_at_error: true
