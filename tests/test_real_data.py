"""Real data that scikit-learn and river ship, with a peer as the oracle.

These run everywhere. They mirror the tests of published results, which need ISOSPAN_DATA.
"""

import numpy as np
import pytest
from isospan import DictionaryFinder, Isomap, KernelRLS, classical_scaling
from isospan.kernels import RBF
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn import manifold
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as gp
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import scale

WORDS = sorted(ENGLISH_STOP_WORDS)


def assert_equal_up_to_sign(actual, expected):
    signs = np.sign((actual * expected).sum(axis=0))
    assert_allclose(actual * signs, expected, rtol=0, atol=1e-6 * abs(expected).max())


def test_residual_variance_matches_scikit_learn_geodesics():
    X = scale(load_breast_cancer().data)
    peer = manifold.Isomap(n_neighbors=7, n_components=4).fit(X)
    model = Isomap(n_neighbors=7, n_components=4).fit(X)
    geodesics = squareform(peer.dist_matrix_, checks=False)
    correlations = [
        np.corrcoef(geodesics, pdist(peer.embedding_[:, :end]))[0, 1] for end in range(1, 5)
    ]
    assert_equal_up_to_sign(model.embedding_, peer.embedding_)
    assert_allclose(model.residual_variance(), 1 - np.square(correlations), atol=1e-6)


def test_classical_scaling_of_non_euclidean_distances():
    D = squareform(pdist(scale(load_wine().data), "cityblock"))
    expected = manifold.ClassicalMDS(metric="precomputed").fit_transform(D)
    assert_equal_up_to_sign(classical_scaling(D), expected)


def test_bray_curtis_matches_scikit_learn():
    X, params = load_breast_cancer().data, {"n_neighbors": 8, "metric": "braycurtis"}
    expected = manifold.Isomap(**params).fit_transform(X)
    assert_equal_up_to_sign(Isomap(**params).fit_transform(X), expected)


def test_row_order_is_irrelevant_with_ties_and_duplicates():
    X = load_digits().data[:800] > 8
    X = np.vstack([X, X[::7]])
    order = np.random.default_rng(0).permutation(len(X))
    model = Isomap(n_neighbors=12)
    assert_array_equal(model.fit_transform(X[order]), model.fit_transform(X)[order])


def test_connected_components_match_scipy():
    X = np.unique(load_iris().data, axis=0)
    count, expected = connected_components(kneighbors_graph(X, 10), directed=False)
    with pytest.warns(UserWarning, match=f"connected components.* {count} > 1"):
        actual = Isomap(n_neighbors=10).fit(X).component_labels_
    assert_array_equal(actual[:, None] == actual, expected[:, None] == expected)


def count_letters(words):
    return np.array([[word.count(chr(code)) for code in range(97, 123)] for word in words])


def test_callables_on_words_match_their_feature_vectors():
    counts = count_letters(WORDS)
    count_of = dict(zip(WORDS, counts, strict=True))
    finder = DictionaryFinder(lambda a, b: count_of[a] @ count_of[b])
    finder.add_many(WORDS)
    assert len(finder) == np.linalg.matrix_rank(counts)

    words, D = WORDS[:120], cdist(counts[:120], counts[:120], "cityblock")
    model = Isomap(n_neighbors=8, metric=lambda a, b: abs(count_of[a] - count_of[b]).sum())
    expected = Isomap(n_neighbors=8, metric="precomputed").fit_transform(D)
    assert_equal_up_to_sign(model.fit_transform(words), expected)


@pytest.fixture
def water_flow(dataset):
    """Four standardized lags of an hourly series, and its next value."""
    table = scale(dataset("streams")["water"][:300])
    return table[:, :-1], table[:, -1]


def test_engel_recursion_matches_least_squares_on_projected_rows(water_flow):
    X, y = water_flow
    model = KernelRLS(kernel=RBF(0.5), max_size=300, tolerance=5e-3, alpha=0, fit_intercept=False)
    coordinates = np.zeros((len(X), len(X)))
    for row in range(len(X)):
        members = model.partial_fit(X[[row]], y[[row]]).components_
        gram = rbf_kernel(members, gamma=0.5)
        values = rbf_kernel(members, X[[row]], gamma=0.5)[:, 0]
        coordinates[row, : len(members)] = np.linalg.solve(gram, values)
    member_values = np.linalg.lstsq(coordinates[:, : len(members)], y)[0]
    assert 10 < len(members) < 100
    assert_allclose(model.predict(members), member_values, atol=1e-6)


def test_stream_matches_scikit_learn_gaussian_process(water_flow):
    X, y = water_flow
    model = KernelRLS(
        kernel=RBF(0.5), max_size=300, tolerance=1e-9, alpha=0.05, fit_intercept=False
    )
    peer = GaussianProcessRegressor(gp.RBF(1.0), alpha=0.05, optimizer=None)
    actual = model.partial_fit(X[:250], y[:250]).predict(X[250:])
    assert_allclose(actual, peer.fit(X[:250], y[:250]).predict(X[250:]), atol=1e-4)
