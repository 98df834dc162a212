"""Draw the figures of docs/choosing.md.

Usage: python examples/choosing.py [output_directory]
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from isospan import Isomap, plot
from matplotlib import pyplot
from sklearn.datasets import make_swiss_roll

output_directory = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
warnings.filterwarnings("ignore", "The number of connected components")

X, arc_position = make_swiss_roll(1500, random_state=0)
# One outlier, halfway between two sheets.
with_outlier, outlier_color = np.vstack([X, [3 * np.pi, 10, 0]]), np.append(arc_position, np.nan)

figure, axes = pyplot.subplots(3, 2, figsize=(9, 7.5), width_ratios=[2, 1], layout="constrained")
cases = [
    ("Too few neighbors (3)", X, arc_position, 3),
    ("A shortcut edge through one outlier", with_outlier, outlier_color, 10),
    ('The same rows with n_neighbors="auto"', with_outlier, outlier_color, "auto"),
]
for (left, right), (title, rows, color, k) in zip(axes, cases, strict=True):
    model = Isomap(n_neighbors=k).fit(rows)
    plot.embedding(model, color, edges=True, ax=left).set_title(title)
    six_components = Isomap(
        n_neighbors=model.n_neighbors_, mutual=model.mutual_, n_components=6
    ).fit(rows)
    plot.residual_variance(six_components, ax=right).set_yscale("log")
    right.set_ylim(1e-4, 1)
figure.savefig(output_directory / "choosing.png", dpi=80)
