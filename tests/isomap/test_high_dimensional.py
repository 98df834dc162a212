"""Neighbor search on high-dimensional data, which uses the IVF index."""

import numpy as np
import pytest
from isospan import Isomap, neighborhood_graph
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.spatial.distance import cdist
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.neighbors import kneighbors_graph


def make_patches(row_count):
    """Return unique 4 x 4 patches of a photograph. They are integers, so many distances tie."""
    all_patches = extract_patches_2d(
        load_sample_image("flower.jpg"), (4, 4), max_patches=2 * row_count, random_state=0
    )
    distinct = np.unique(all_patches.reshape(-1, 48), axis=0)
    return distinct[np.sort(np.random.default_rng(0).permutation(len(distinct))[:row_count])]


def assert_same_graph(a, b):
    assert_array_equal(a.indptr, b.indptr)
    assert_array_equal(a.indices, b.indices)
    assert_allclose(a.data, b.data, rtol=1e-14)


@pytest.mark.filterwarnings("ignore:.*components")
@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
@pytest.mark.parametrize("rule", [{"n_neighbors": 2}, {"n_neighbors": 12}, {"radius": 25.0}])
def test_exact_ivf_graph_equals_precomputed_graph(metric, rule):
    X = make_patches(4500)
    expected = neighborhood_graph(cdist(X, X, metric), metric="precomputed", **rule)
    assert_same_graph(neighborhood_graph(X, metric=metric, **rule), expected)


def test_transform_with_ivf_matches_precomputed():
    X = make_patches(5000).astype(float)
    new = np.vstack([X[::10], X[:3] * 1e4, X[:3] - 300])
    X = np.delete(X, np.s_[::10], axis=0)
    options = {"n_neighbors": 15, "landmarks": range(0, len(X), 100)}
    precomputed = Isomap(metric="precomputed", **options).fit(cdist(X, X))
    model = Isomap(**options).fit(X)
    expected = precomputed.transform(cdist(new, X))
    assert_allclose(model.transform(new), expected, rtol=1e-6, atol=1e-6)
    assert_allclose(model.transform(new[7:8]), expected[7:8], rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("is_one_column", [False, True])
@pytest.mark.parametrize("gap", [1e3, 1e9])
def test_distant_clusters_are_bridged_at_closest_pairs(gap, is_one_column):
    rng = np.random.default_rng(0)
    cluster = rng.integers(0, 5, 1500)
    X = rng.normal(size=(1500, 30))
    X = np.c_[X, gap * cluster] if is_one_column else X + gap * rng.normal(size=(5, 30))[cluster]
    with pytest.warns(UserWarning, match="5"):
        graph = neighborhood_graph(X, 8).tocoo()
    assert connected_components(graph)[0] == 1
    closest = [[cdist(X[cluster == a], X[cluster == b]).min() for a in range(5)] for b in range(5)]
    bridges = graph.data[cluster[graph.row] < cluster[graph.col]]
    assert_allclose(np.sort(bridges), np.sort(minimum_spanning_tree(closest).data), rtol=1e-14)


def make_embeddings(row_count):
    """Return rows whose intrinsic dimension is too high for exact bounds to prune."""
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(row_count, 24)) @ rng.normal(size=(24, 192)) / np.sqrt(24)
    return signal + 0.4 * rng.normal(size=(row_count, 192))


@pytest.mark.filterwarnings("ignore:These landmarks")
@pytest.mark.parametrize("make", [make_patches, make_embeddings])
def test_approximate_search_reports_recall_and_is_deterministic(make):
    X = make(9000).astype(float)
    X += np.random.default_rng(1).normal(size=X.shape) * 1e-3
    options = {"n_neighbors": 10, "landmarks": 20, "neighbors_algorithm": "approximate"}
    model = Isomap(**options).fit(X)
    ground_truth = kneighbors_graph(X, 10)
    recall = ground_truth.multiply(model.graph_).count_nonzero() / ground_truth.nnz
    assert 0.995 <= model.neighbor_recall_ < 1
    assert recall >= model.neighbor_recall_ - 0.003

    order = np.random.default_rng(2).permutation(len(X))
    shuffled = Isomap(n_jobs=1, **options).fit(X[order])
    assert (shuffled.graph_ != sparse.csr_matrix(model.graph_)[order][:, order]).nnz == 0
    assert shuffled.neighbor_recall_ == model.neighbor_recall_


def test_approximate_search_is_exact_on_small_input():
    X = make_patches(500)
    model = Isomap(n_neighbors=10, neighbors_algorithm="approximate").fit(X)
    assert model.neighbor_recall_ == 1
    assert_same_graph(model.graph_, neighborhood_graph(X, 10))


@pytest.mark.filterwarnings("ignore:These landmarks")
def test_transform_of_training_rows_equals_embedding_after_approximate_search():
    X = make_embeddings(9000)
    model = Isomap(n_neighbors=10, neighbors_algorithm="approximate", eigen_solver="dense")
    model.set_params(landmarks=300).fit(X)
    assert model.neighbor_recall_ < 1
    assert_allclose(model.transform(X), model.embedding_, rtol=0, atol=1e-9)
