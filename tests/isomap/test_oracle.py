"""Each step against a naive oracle, on inputs with many ties, duplicates and zeros."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from isospan import Isomap, classical_scaling, geodesic_distances, neighborhood_graph
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra, minimum_spanning_tree
from scipy.spatial.distance import cdist, pdist, squareform
from shapes import assert_same, dense_lengths, naive_geodesics, naive_graph, naive_scaling, roll

pytestmark = [
    pytest.mark.filterwarnings("ignore:The number of connected components"),
    pytest.mark.filterwarnings("ignore:.*negative eigenvalues"),
]

shapes = st.tuples(st.integers(1, 90), st.sampled_from([1, 2, 3, 7]))
lattices = arrays(float, shapes, elements=st.integers(-4, 4), fill=st.nothing())
counts = st.integers(1, 6)


@given(lattices, counts, st.sampled_from(["euclidean", "cityblock", "chebyshev"]), st.booleans())
def test_graph_matches_oracle(X, k, metric, as_sparse):
    rows = sparse.csr_array(X) if as_sparse else X
    graph = neighborhood_graph(rows, k, metric=metric, disconnected="largest")
    np.testing.assert_array_equal(dense_lengths(graph), naive_graph(X, k, metric))


@given(lattices, counts)
def test_bridges_are_a_minimum_spanning_tree_of_closest_pairs(X, k):
    plain, model = naive_graph(X, k), Isomap(n_neighbors=k).fit(X)
    count, labels = connected_components(np.isfinite(plain))
    np.testing.assert_array_equal(model.component_labels_, labels)
    gaps = [
        [cdist(X[labels == a], X[labels == b]).min() for a in range(count)] for b in range(count)
    ]
    added = dense_lengths(model.graph_)[np.isinf(plain)]
    assert np.isfinite(added).sum() == 2 * (count - 1)
    assert added[np.isfinite(added)].sum() == pytest.approx(2 * minimum_spanning_tree(gaps).sum())


@given(lattices, counts, st.integers(1, 4), st.sampled_from(["auto", "D", "FW"]), st.booleans())
def test_embedding_and_diagnostics_match_oracle(X, k, components, method, mutual):
    model = Isomap(n_neighbors=k, n_components=components, path_method=method, mutual=mutual)
    Y, D = model.fit_transform(X), naive_geodesics(dense_lengths(model.graph_))
    np.testing.assert_allclose(model.dist_matrix_, D, atol=1e-12)
    _, values, B = naive_scaling(D, components)
    values, tolerance = np.r_[values, np.zeros(components)][:components], 1e-9 * (1 + values[0])
    np.testing.assert_allclose(
        np.sort(model.eigenvalues_.clip(0))[::-1], values.clip(0), atol=tolerance
    )
    # Repeated eigenvalues determine the columns only up to rotation, so check the eigenequation.
    np.testing.assert_allclose(B @ Y, Y * values, atol=tolerance * (1 + abs(Y).max()))
    np.testing.assert_allclose(Y.T @ Y, np.diag(values.clip(0)), atol=tolerance)
    # Opposite extremes that agree to rounding are a tie, which the vertex order breaks.
    np.testing.assert_allclose(Y.max(axis=0), abs(Y).max(axis=0), rtol=1e-12)
    np.testing.assert_allclose(model.transform(X), Y, atol=1e-8)
    error = np.linalg.norm(B - Y @ Y.T) / len(X)
    assert model.reconstruction_error() == pytest.approx(error, abs=1e-6)
    geodesic = squareform(D, checks=False)
    for columns, residual in enumerate(model.residual_variance(), 1):
        embedded = pdist(Y[:, :columns])
        if len(X) > 2 and min(geodesic.std(), embedded.std()) > 1e-4:
            assert residual == pytest.approx(
                1 - np.corrcoef(geodesic, embedded)[0, 1] ** 2, abs=1e-9
            )


@given(lattices, counts, st.sampled_from([{}, {"landmarks": 6}, {"mutual": True}]), st.randoms())
def test_embedding_is_invariant_to_row_order(X, k, params, random):
    order = random.sample(range(len(X)), len(X))
    model = Isomap(n_neighbors=k, **params)
    np.testing.assert_array_equal(model.fit_transform(X[order]), model.fit_transform(X)[order])


@pytest.mark.parametrize("method", ["auto", "D", "FW"])
@pytest.mark.parametrize(("size", "degree"), [(1, 0), (40, 1), (700, 1), (700, 3), (900, 30)])
def test_geodesics_of_random_graph_match_dijkstra(size, degree, method):
    rng = np.random.default_rng(size + degree)
    ends = rng.integers(size, size=(2, size * degree))
    graph = sparse.csr_array(
        (rng.integers(4, size=size * degree).astype(float), ends), (size, size)
    )
    expected = dijkstra(graph, directed=False)
    np.testing.assert_array_equal(geodesic_distances(graph, method=method), expected)
    for sources in [0, [], [-1, 0, 0], rng.integers(size, size=37)]:
        np.testing.assert_array_equal(geodesic_distances(graph, sources, method), expected[sources])


def test_a_dense_graph_has_no_edge_at_zero_or_infinity():
    graph = [[0, 1, 0], [1, 0, 2], [np.inf, 2, 0]]
    np.testing.assert_array_equal(geodesic_distances(graph, 0), [0, 1, 3])
    np.testing.assert_array_equal(geodesic_distances(np.ma.masked_equal(graph, 1), 0), [0, 2, 0])


@pytest.mark.parametrize(
    ("graph", "options", "cause"),
    [
        (np.ones((2, 3)), {}, "square"),
        ([[0, -1], [0, 0]], {}, "negative"),
        ([[0, np.nan], [0, 0]], {}, "NaN"),
        (np.ones((2, 2)), {"sources": [2]}, "row 2"),
        (np.ones((2, 2)), {"method": "BF"}, "path method"),
    ],
)
def test_invalid_graph_raises(graph, options, cause):
    with pytest.raises(ValueError, match=cause):
        geodesic_distances(graph, **options)


def test_step_functions_compose_to_fit():
    X = roll(1500)[0]
    D = geodesic_distances(neighborhood_graph(X, 8))
    expected = naive_scaling(D, 3)[0]
    assert_same(Isomap(n_neighbors=8, n_components=3).fit_transform(X), expected)
    assert_same(classical_scaling(D, 3), expected)
    assert_same(classical_scaling(np.asfortranarray(D), 3), expected)
    assert classical_scaling(D.astype(np.float32)).dtype == np.float32


@pytest.mark.parametrize(
    ("D", "cause"),
    [
        (np.zeros((2, 3)), "square"),
        ([[0, 1], [2, 0]], "symmetric"),
        ([[0, -1], [-1, 0]], "negative"),
        ([[0, np.inf], [np.inf, 0]], "infinity"),
        ([[0, np.nan], [np.nan, 0]], "NaN"),
        ([[1, 0.5], [0.5, 1]], "similarity"),
    ],
)
def test_classical_scaling_rejects_invalid_distance_matrix(D, cause):
    with pytest.raises(ValueError, match=cause):
        classical_scaling(D)


def test_non_convergence_raises():
    X = np.random.default_rng(0).normal(size=(1000, 50))
    with pytest.raises(RuntimeError, match="did not converge in 2 passes"):
        Isomap(n_neighbors=5, max_iter=2).fit(X)
    assert Isomap(n_neighbors=5, tol=1e-2).fit(X).n_iter_ < Isomap(n_neighbors=5).fit(X).n_iter_
    dense = Isomap(n_neighbors=5, eigen_solver="dense", max_iter=2).fit(X)
    assert_same(dense.embedding_, naive_scaling(dense.dist_matrix_, 2)[0], 1e-10)


@pytest.mark.parametrize("offset", [0, 1e8])
def test_single_high_dimensional_query_matches_batch(offset):
    mixing = np.random.default_rng(0).integers(-2, 3, (3, 200))
    X = roll(1100)[0].round() @ mixing + offset
    model = Isomap(n_neighbors=10).fit(X[60:])
    row_by_row = np.vstack([model.transform(row[None]) for row in X[:60]])
    assert_same(row_by_row, model.transform(X[:60]), 1e-12)


@pytest.mark.parametrize("extra", [None, 2.0, 0.0, np.inf])
def test_geodesics_of_unsorted_csr_with_self_loops_and_duplicate_entries(extra):
    rng = np.random.default_rng(0)
    columns = np.array([rng.permutation(60)[:3] for _ in range(60)])
    lengths = rng.integers(4, size=(60, 3)).astype(float)
    if extra is not None:
        columns[:20, 2], lengths[:20, 2] = columns[:20, 0], extra
    graph = sparse.csr_matrix((lengths.ravel(), columns.ravel(), 3 * np.arange(61)))
    actual = geodesic_distances(graph, [0, 7, 7])
    graph.sum_duplicates()
    np.testing.assert_array_equal(actual, dijkstra(graph, directed=False, indices=[0, 7, 7]))
