"""Known results on public data."""

import numpy as np
from isospan import Isomap, classical_scaling
from scipy.spatial.distance import cdist
from shapes import assert_same
from sklearn import manifold


def test_tenenbaum_swiss_roll_matches_known_residual_variance(dataset):
    X = dataset("isomap_swiss_roll")["X"][:1000]
    curve = Isomap(n_neighbors=7, n_components=3).fit(X).residual_variance()
    np.testing.assert_allclose(curve, [0.12867, 0.00275, 0.00232], atol=1e-5)
    assert Isomap(n_neighbors=7, n_components="auto").fit(X).n_components_ == 2


def test_tenenbaum_faces_match_known_correlations(dataset):
    faces = dataset("isomap_faces32")
    model = Isomap(n_neighbors=6, n_components=4).fit(faces["X"])
    np.testing.assert_allclose(
        model.residual_variance(), [0.20087, 0.08682, 0.02604, 0.02162], atol=1e-5
    )
    latent_variables = np.column_stack([faces["poses"], faces["lights"]])
    correlations = abs(1 - cdist(model.embedding_.T[:3], latent_variables.T, "correlation")).max(
        axis=1
    )
    np.testing.assert_allclose(correlations, [0.988, 0.907, 0.926], atol=1e-3)
    assert Isomap(n_neighbors=6, n_components="auto").fit(faces["X"]).n_components_ == 3


def test_european_road_distances_match_known_eigenvalues(dataset):
    Y = classical_scaling(dataset("eurodist")["X"])
    np.testing.assert_allclose((Y**2).sum(axis=0), [19538377.09, 11856555.33], atol=0.01)


def test_tree_counts_match_reference_embedding(dataset):
    X = dataset("bci")["X"].astype(float)
    actual, expected = (
        estimator_class(n_neighbors=5, metric="braycurtis")
        for estimator_class in (Isomap, manifold.Isomap)
    )
    assert_same(actual.fit_transform(X), expected.fit_transform(X))
