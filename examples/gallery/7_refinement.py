"""
Stress refinement
=================

Shortest paths bend around a hole, so classical scaling inflates it. ``refine="local"`` fits the
lengths of the graph's edges alone, and restores the rectangle.

In a network, classical scaling puts nodes with similar distances on the same spot.
``refine="global"`` gives short distances a higher weight, and separates them. The network is Donald
Knuth's co-appearances of the characters of *Les Misérables*, which comes with ``networkx``.
"""

import networkx
import numpy as np
from isospan import Isomap, plot
from matplotlib import pyplot
from sklearn.datasets import make_swiss_roll

X, arc_position = make_swiss_roll(5000, hole=True, random_state=0)

network = networkx.les_miserables_graph()
names = sorted(network, key=network.degree, reverse=True)  # earlier labels take priority
adjacency = networkx.to_scipy_sparse_array(network, names, weight=None)

figure, axes = pyplot.subplots(2, 2, figsize=(11, 8), height_ratios=[1, 2.4], layout="constrained")
for ax, refine in zip(axes[0], [None, "local"], strict=True):
    model = Isomap(n_neighbors=12, refine=refine).fit(X)
    plot.embedding(model, color=arc_position, ax=ax).set_title(f"{refine=}")
for ax, refine in zip(axes[1], [None, "global"], strict=True):
    model = Isomap(n_neighbors=None, radius=np.inf, metric="precomputed", refine=refine)
    plot.embedding(model.fit(adjacency), edges=True, labels=names, ax=ax).set_title(f"{refine=}")
pyplot.show()
