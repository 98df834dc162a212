"""
A single-cell trajectory
========================

Lymphocytes in blood range from naive T cells, through cytotoxic ones, to natural killer cells. The
geodesic distance from a naive cell orders them, as a *pseudotime*, and marker genes change along
it. The order is one of cell states, and is no proof of descent. The cells are from 10x Genomics'
68k PBMC data, of which ``scanpy`` ships a sample.
"""

import numpy as np
import scanpy
from isospan import Isomap, geodesic_distances, plot
from matplotlib import pyplot

cells = scanpy.datasets.pbmc68k_reduced()
cells = cells[cells.obs["bulk_labels"].str.match(r"CD4\+|CD8\+|CD56\+")]
cell_types = cells.obs["bulk_labels"].cat.remove_unused_categories()

model = Isomap(n_neighbors=10).fit(cells.obsm["X_pca"][:, :5])

# The root is the most central of the naive cells.
naive = np.flatnonzero(cell_types.str.contains("Naive"))
root = naive[geodesic_distances(model.graph_, naive)[:, naive].sum(axis=1).argmin()]
pseudotime = geodesic_distances(model.graph_, root)

figure, axes = pyplot.subplot_mosaic("AA;BC", figsize=(10, 7.5), layout="constrained")
plot.embedding(model, color=cell_types, ax=axes["A"]).set_title("Cell types")
plot.embedding(model, color=pseudotime, ax=axes["B"]).set_title("Pseudotime")
deciles = np.array_split(np.argsort(pseudotime), 10)
for gene in ["LTB", "NKG7", "GNLY"]:
    level = cells.raw[:, gene].X.toarray().ravel()
    means = np.array([[pseudotime[decile].mean(), level[decile].mean()] for decile in deciles])
    axes["C"].plot(*means.T, marker="o", label=gene)
axes["C"].set(title="Marker genes", xlabel="pseudotime", ylabel="mean log expression")
axes["C"].legend()
pyplot.show()
