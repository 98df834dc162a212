"""Embed a Swiss roll and scikit-learn's digits, print the times, and draw both.

Usage: python examples/demo.py [output.png]
"""

import sys
import time

import isospan
from matplotlib import pyplot
from sklearn.datasets import load_digits, make_swiss_roll

figure, axes = pyplot.subplots(1, 2, figsize=(10, 3.6), width_ratios=[3, 2], layout="constrained")
data = {
    "Swiss roll": make_swiss_roll(10_000, random_state=0),
    "Digits": load_digits(return_X_y=True),
}
for ax, (name, (X, color)) in zip(axes, data.items(), strict=True):
    start = time.perf_counter()
    model = isospan.Isomap(n_neighbors=10).fit(X)
    print(f"{name}, {len(X):,} rows of {X.shape[1]}: {time.perf_counter() - start:.3f} s")
    isospan.plot.embedding(model, color, ax=ax).set_title(f"{name}, {len(X):,} rows")

path = sys.argv[1] if len(sys.argv) > 1 else "demo.png"
figure.savefig(path, dpi=90)
print(f"Wrote {path}")
