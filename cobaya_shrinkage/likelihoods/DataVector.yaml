# The name of a result of one of your Cobaya theories: the whole vector, before the cuts. Leave it
# null in a subclass that defines model_vector.
model: null

# In place of a model: a suite of simulations. Either an array file with simulations, parameters and
# parameter_names, or a table with a column for each parameter and one of files, read as mocks are.
simulations: null

# What the vector is, which lets the estimate use that statistic's physical covariance: generic,
# power_multipoles, correlation_multipoles, bispectrum, angular_spectra or angular_correlations. For
# a joint vector, a mapping from the names in data. null is what the files state, and else generic.
statistic: null

# Each column's position and the segment that it belongs to, where the files do not give them.
x: null
segment: null

# The scale cuts: one number, one for each segment, or a mapping from segments' names to numbers.
# A triangle is kept if all three of its sides are inside.
xmin: null
xmax: null

# A matrix that takes the model's vector to the data's, before the cuts.
window: null
