"""Inputs that break other implementations."""

import warnings
from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pytest
from isospan import Isomap, geodesic_distances
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist, pdist
from shapes import assert_same, disparity, islands, naive_scaling, roll
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsRegressor, kneighbors_graph
from sklearn.pipeline import make_pipeline


@pytest.fixture(autouse=True)
def raise_on_warnings():
    with warnings.catch_warnings(action="error"):
        yield


def fit_with_one_warning(X, **params):
    with pytest.warns(UserWarning, match="number of connected components") as caught:
        model = Isomap(**params).fit(X)
    assert [warning.filename for warning in caught] == [__file__]
    return model


def test_duplicates_count_as_one_neighbor():
    X, truth = roll(600)
    Y = Isomap(n_neighbors=8).fit_transform(np.repeat(X, 3, axis=0))
    assert_same(Y, np.repeat(Isomap(n_neighbors=8).fit_transform(X), 3, axis=0))
    assert disparity(truth, Y[::3]) < 0.003


@pytest.mark.parametrize("row_count", [1, 2, 300])
def test_equal_rows_embed_at_the_origin(row_count):
    model = Isomap().fit(np.ones((row_count, 4)))
    np.testing.assert_array_equal(model.embedding_, np.zeros((row_count, 2)))
    np.testing.assert_array_equal(model.transform(np.zeros((1, 4))), [[0, 0]])


def test_fewer_rows_than_neighbors_gives_complete_graph():
    X = np.array([[0.0, 0], [3, 0], [0, 4]])
    Y = Isomap(n_components=5).fit_transform(X)
    np.testing.assert_allclose(pdist(Y), pdist(X))
    assert not Y[:, 2:].any()


@pytest.mark.parametrize("as_rows", [np.asarray, sparse.csr_array])
def test_translation_invariance(as_rows):
    X = np.random.default_rng(0).normal(size=(500, 20)) + 1e8
    assert_same(Isomap().fit_transform(as_rows(X)), Isomap().fit_transform(X - 1e8))


@pytest.mark.parametrize("scale", [1e-200, 1e-30, 1e30, 1e130])
@pytest.mark.parametrize("columns", [3, 20])
def test_scaled_data_gives_the_scaled_embedding(scale, columns):
    X = np.random.default_rng(0).normal(size=(400, columns))
    assert_same(Isomap().fit_transform(X * scale) / scale, Isomap().fit_transform(X))


def test_overflowing_distances_are_rejected():
    with pytest.raises(ValueError, match="too large"):
        Isomap().fit(roll(50)[0] * 1e200)
    with pytest.raises(ValueError, match="row 1 is too far"):
        Isomap().fit(roll(50)[0]).transform([[0, 0, 0], [1e300, 0, 0]])


def assert_permutation_invariant(X):
    model, order = Isomap(n_neighbors=5), np.random.default_rng(0).permutation(len(X))
    np.testing.assert_array_equal(model.fit_transform(X[order]), model.fit_transform(X)[order])


def test_grid_embedding_is_invariant_to_row_order():
    assert_permutation_invariant(np.indices((20, 15)).reshape(2, -1).T)


def test_letter_embedding_is_invariant_to_row_order(dataset):
    with pytest.warns(UserWarning, match="number of connected components"):
        assert_permutation_invariant(dataset("letter")["X"][:5000])


def test_radius_graph_with_three_components():
    X, truth = roll(1000)
    model = fit_with_one_warning(X, n_neighbors=None, radius=2.5)
    assert model.component_labels_.max() == 2
    assert disparity(truth, model.embedding_) < 0.008


@pytest.mark.parametrize("count", [30, 3000])
def test_components_are_bridged_by_spanning_tree(count):
    model = fit_with_one_warning(islands(count, size=6), n_neighbors=5)
    graph, labels = model.graph_.tocoo(), model.component_labels_
    assert labels.max() + 1 == count
    assert (labels[graph.row] != labels[graph.col]).sum() == 2 * (count - 1)


def test_disconnected_coil20_warns_once(dataset):
    assert fit_with_one_warning(dataset("coil20")["X"], n_neighbors=10).component_labels_.max() == 5


def test_disconnected_raise_and_largest():
    X = np.vstack([roll(20)[0] / 10 + 200, roll(500)[0]])
    with pytest.raises(RuntimeError, match=r"number of connected components.* 2 > 1"):
        Isomap(n_neighbors=8, disconnected="raise").fit(X)
    model = fit_with_one_warning(X, n_neighbors=8, disconnected="largest")
    component_model = Isomap(n_neighbors=8).fit(X[20:])
    assert_same(model.embedding_, component_model.transform(X), 1e-9)
    np.testing.assert_allclose(model.transform(X), model.embedding_, atol=1e-8)
    np.testing.assert_allclose(model.residual_variance(), component_model.residual_variance())
    with pytest.raises(ValueError, match="no path"):
        model.geodesic_path(0, 20)


@pytest.mark.parametrize("index", [0, 1000])
@pytest.mark.parametrize("offset", [1e3, 1e6])
def test_far_outlier_does_not_corrupt_embedding(index, offset):
    X, truth = roll(1000)
    with pytest.warns(UserWarning, match=f"row {index}") if offset > 1e3 else nullcontext():
        model = Isomap(n_neighbors=8, n_components=3).fit(
            np.insert(X, index, [0, offset, 0], axis=0)
        )
    assert_same(model.embedding_, naive_scaling(model.dist_matrix_, 3)[0])
    Y = np.column_stack([np.delete(model.embedding_, index, axis=0), np.ones(1000)])
    assert np.corrcoef(Y @ np.linalg.lstsq(Y, truth[:, 0], rcond=None)[0], truth[:, 0])[0, 1] > 0.99


@pytest.mark.parametrize("n", [100, 700])
def test_repeated_eigenvalues_are_deterministic(n):
    angles = np.linspace(0, 2 * np.pi, n, endpoint=False)
    for X, k in [(np.eye(n), n - 1), (np.column_stack([np.cos(angles), np.sin(angles)]), 2)]:
        model = Isomap(n_neighbors=k)
        np.testing.assert_array_equal(model.fit_transform(X), model.fit_transform(X))
        expected = naive_scaling(model.dist_matrix_, 2)[1][:2]
        np.testing.assert_allclose((model.embedding_**2).sum(axis=0), expected)


def test_negative_eigenvalues_give_zero_columns():
    with pytest.warns(UserWarning, match="negative eigenvalues"):
        model = Isomap(n_neighbors=5, n_components=60).fit(
            np.random.default_rng(0).normal(size=(100, 200))
        )
    assert model.eigenvalues_[-1] < 0
    np.testing.assert_array_equal(model.embedding_.any(axis=0), model.eigenvalues_ > 0)


@pytest.mark.parametrize("n", [50, 20_000])
def test_collinear_rows_give_zero_second_column(n):
    t = np.linspace(0, 1, n) ** 1.1
    model = Isomap(n_neighbors=2).fit(np.outer(t, [0.6, 0.8]))
    assert_same(model.embedding_, np.column_stack([t - t.mean(), np.zeros(n)]), 1e-9)
    assert 0 <= model.reconstruction_error() < 1e-12


def test_kneighbors_graph_as_input():
    X = roll(700)[0]
    graph = kneighbors_graph(X, 8, mode="distance")
    Y = Isomap(n_neighbors=8, metric="precomputed").fit_transform(graph)
    assert_same(Y, Isomap(n_neighbors=8).fit_transform(X))


@pytest.mark.parametrize("disconnected", ["bridge", "bridge_all"])
def test_disconnected_sparse_graph_raises(disconnected):
    graph = kneighbors_graph(islands(3), 4, mode="distance")
    with pytest.raises(RuntimeError, match="number of connected components"):
        Isomap(metric="precomputed", disconnected=disconnected).fit(graph)


def test_cross_validation_with_precomputed_distances():
    X, truth = roll(600)
    pipeline = make_pipeline(Isomap(n_neighbors=6, metric="precomputed"), KNeighborsRegressor())
    with warnings.catch_warnings(action="ignore"):
        assert cross_val_score(pipeline, cdist(X, X), truth[:, 0], error_score="raise").mean() > 0.9


def test_query_outside_radius_uses_nearest_row():
    model = Isomap(n_neighbors=None, radius=1.5, n_components=1).fit(np.arange(10.0)[:, None])
    assert_same(model.transform([[20.0], [2.5]]), np.array([[15.5], [-2.0]]), 1e-12)


def test_bridges_use_the_fitted_metric():
    X, VI = islands(2), np.diag([1.0, 4, 9])
    model = fit_with_one_warning(X, n_neighbors=5, metric="mahalanobis", metric_params={"VI": VI})
    assert model.graph_.max() == pytest.approx(cdist(X[:12], X[12:], "mahalanobis", VI=VI).min())


@pytest.mark.parametrize("library", [pd, pl])
def test_a_float32_frame_stays_float32(library):
    frame = library.DataFrame(dict(zip("xyz", roll(100)[0].T.astype(np.float32), strict=True)))
    model = Isomap().fit(frame)
    assert model.embedding_.dtype == model.transform(frame).dtype == np.float32


@pytest.mark.parametrize("as_matrix", [np.asarray, sparse.csr_array])
def test_invalid_distance_matrix_is_rejected(as_matrix):
    D = cdist(*[roll(30)[0]] * 2)
    for matrix, cause in [(D[:20], "square"), (-D, "negative"), (np.exp(-D), "similarity")]:
        with pytest.raises(ValueError, match=cause):
            Isomap(metric="precomputed").fit(as_matrix(matrix))


def test_rounding_noise_on_the_diagonal_is_accepted():
    X = np.random.default_rng(0).normal(size=(200, 9))
    D = 1 - np.corrcoef(X) + np.diag(np.resize([2e-16, -2e-16], 200))
    model = Isomap(metric="precomputed").fit(D)
    assert_same(model.embedding_, Isomap(metric="correlation").fit_transform(X))
    assert_same(model.transform(D), model.embedding_)


@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_non_finite_value_error_names_row(value, name):
    X = roll(30)[0]
    bad, D = X.copy(), cdist(X, X)
    bad[7, 1] = D[7, 3] = value
    for metric in ["euclidean", "canberra"]:
        for call in [Isomap(metric=metric).fit, Isomap(metric=metric).fit(X).transform]:
            for rows in [bad, sparse.csr_array(bad)]:
                with pytest.raises(ValueError, match=f"row 7 contains {name}"):
                    call(rows)
    with pytest.raises(ValueError, match=f"rows 7 and 3 is {name}"):
        Isomap(metric=lambda i, j: D[i, j]).fit(range(30))
    D[3, 7] = value
    with pytest.raises(ValueError, match=r"rows 3 and 7 is (NaN|negative)"):
        Isomap(metric="precomputed").fit(np.where(np.isinf(D), -D, D))


def test_callable_metric_exception_propagates():
    with pytest.raises(ZeroDivisionError):
        Isomap(metric=lambda i, j: 1 / abs(i - 20)).fit(range(30))
    with pytest.raises(StopIteration):
        Isomap(metric=lambda i, j: next(iter([]))).fit(range(30))


def test_star_graph_geodesics():
    spokes = np.arange(1, 5000)
    graph = sparse.csr_array((1 + spokes / 7, (spokes, 0 * spokes)), shape=(5000, 5000))
    expected = dijkstra(graph, directed=False, indices=spokes[::50])
    np.testing.assert_allclose(geodesic_distances(graph, spokes[::50]), expected)


def test_an_infinite_radius_is_classical_scaling():
    X = roll(700)[0]
    Y = Isomap(n_neighbors=None, radius=np.inf).fit_transform(X)
    assert_same(Y, naive_scaling(cdist(X, X), 2)[0])
