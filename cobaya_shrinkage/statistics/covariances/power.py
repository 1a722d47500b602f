from cobaya_shrinkage.statistics.power import *  # noqa: D100, F403
