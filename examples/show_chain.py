"""Print a chain's means and errors, and plot it with GetDist: `show_chain.py PREFIX`."""

import sys

from getdist import loadMCSamples, plots

prefix = sys.argv[1]
samples = loadMCSamples(prefix, settings={"ignore_rows": 0.3})
names = samples.getParamNames().getRunningNames()
for name in names:
    print(f"{name} = {samples.mean(name):.3f} ± {samples.std(name):.3f}")

plotter = plots.get_subplot_plotter()
plotter.triangle_plot(samples, names, filled=True)
plotter.export(f"{prefix}.png")
print(f"Wrote {prefix}.png")
