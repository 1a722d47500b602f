# The Boltzmann code to stand in for: camb or classy. Its own options, such as extra_args and path,
# go in this block too.
code: camb

# The rms error allowed in ln L over the posterior. While steps are few, it aims lower.
tolerance: 0.1

# The most exact steps that one run may take before it stops. They are kept for the next run.
max_steps: 1000

# The processes that take exact steps: null is one a core. Under MPI, the ranks share them instead.
jobs: null

# Evaluations a second, for samplers that do not measure it.
speed: 10000
