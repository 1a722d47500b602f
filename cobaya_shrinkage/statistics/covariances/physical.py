from cobaya_shrinkage.statistics.physical import *  # noqa: D100, F403
