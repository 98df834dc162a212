"""
Tracking a drifting signal
==========================

Carbon dioxide at Mauna Loa follows the seasons, and rises from year to year. `~isospan.KernelRLS`
is given only the time of year, so the rise is a drift in the target. Each month is predicted
before it is learned. The model with a forgetting factor tracks the drift; the other lags behind.
The weekly measurements, by Keeling and Whorf, come with ``statsmodels``.
"""

import numpy as np
from isospan import KernelRLS
from matplotlib import pyplot
from statsmodels.datasets import co2

ppm = co2.load().data["co2"].dropna()
angle = 2 * np.pi * ppm.index.dayofyear.to_numpy() / 365.25
X, y = np.column_stack([np.cos(angle), np.sin(angle)]), ppm.to_numpy()
is_plotted = ppm.index.year >= 1994

figure, axes = pyplot.subplots(2, figsize=(10, 6), sharex=True, layout="constrained")
for ax, forgetting in zip(axes, [1, 0.99], strict=True):
    model = KernelRLS(forgetting=forgetting).partial_fit(X[:52], y[:52])
    mean, std = np.full((2, len(y)), np.nan)
    for start in range(52, len(y), 4):
        month = slice(start, start + 4)
        mean[month], std[month] = model.predict(X[month], return_std=True)
        model.partial_fit(X[month], y[month])

    dates, mean, margin = ppm.index[is_plotted], mean[is_plotted], 1.96 * std[is_plotted]
    ax.plot(dates, y[is_plotted], ".", color="black", markersize=2, label="measured")
    ax.plot(dates, mean, label="predicted")
    ax.fill_between(dates, mean - margin, mean + margin, alpha=0.25, label="95% interval")
    covered = np.mean(np.abs(y[is_plotted] - mean) < margin)
    ax.set(title=f"forgetting={forgetting}: {covered:.0%} in the interval", ylabel="CO₂ (ppm)")
axes[1].legend(loc="lower right")
pyplot.show()
