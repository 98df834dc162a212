"""
Evaluating an embedding
=======================

Two components are too few for the digits. Many pairs are embedded much closer than their
geodesic distance, and the residual variance is still falling. With ten components, the pairs lie
near the diagonal.
"""

from isospan import Isomap, continuity, plot, trustworthiness
from matplotlib import pyplot
from sklearn.datasets import load_digits

X = load_digits().data
model_2d, model_10d = (Isomap(n_neighbors=10, n_components=count).fit(X) for count in [2, 10])

figure, axes = pyplot.subplots(2, 2, figsize=(10, 8.5), layout="constrained")
plot.embedding(model_2d, color=model_2d.point_errors(), ax=axes[0, 0])
axes[0, 0].set_title("Each row's error in 2 components")
plot.residual_variance(model_10d, ax=axes[0, 1]).set_title("Residual variance by dimension")
for ax, model in zip(axes[1], [model_2d, model_10d], strict=True):
    Y = model.embedding_
    scores = f"trustworthiness {trustworthiness(X, Y):.3f}, continuity {continuity(X, Y):.3f}"
    plot.shepard(model, ax=ax).set_title(f"{model.n_components_} components\n{scores}")
pyplot.show()
