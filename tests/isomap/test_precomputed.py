"""Precomputed distances as other tools produce them, and matrices mistaken for distances."""

import pickle
import warnings

import numpy as np
import pytest
from isospan import (
    Isomap,
    classical_scaling,
    continuity,
    geodesic_distances,
    neighborhood_graph,
    trustworthiness,
)
from scipy import sparse
from scipy.spatial.distance import cdist, cosine, squareform
from shapes import assert_same, disparity, islands, roll
from sklearn.datasets import load_digits, make_swiss_roll
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import KNeighborsTransformer, kneighbors_graph, radius_neighbors_graph

pytestmark = pytest.mark.filterwarnings("error")

LINE = np.array([0, 1, 3, 6, 10, 15.0])
D = abs(LINE[:, None] - LINE)
CENTERED = (LINE - LINE.mean())[:, None]
X, TRUTH = roll(600)
ROLL = cdist(X, X)


def make_model(n_neighbors=8, **params):
    return Isomap(n_neighbors=n_neighbors, metric="precomputed", **params)


def make_knn_graph(indices, distances):
    indptr = np.arange(0, indices.size + 1, indices.shape[1])
    shape = (len(indices),) * 2
    return sparse.csr_matrix((distances.ravel(), indices.ravel().astype(int), indptr), shape)


def project_to_sphere(points):
    """Return unit vectors in float32 whose angles are nearly proportional to distances."""
    lifted = np.column_stack([points, np.full(len(points), 200)])
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(64, 4)))[0]
    U = (lifted @ rotation.T).astype(np.float32)
    return U / np.linalg.norm(U, axis=1, keepdims=True)


FORMATS = {
    "upper": np.triu,
    "lower": np.tril,
    "sparse upper": lambda D: sparse.csr_array(np.triu(D)),
    "sparse lower": lambda D: sparse.coo_matrix(np.tril(D)),
    "infinite triangle": lambda D: np.where(np.tri(len(D)), np.inf, D),
    "blank triangle": lambda D: np.where(np.tri(len(D)), D, np.nan),
    "sparse blank triangle": lambda D: sparse.csr_array(np.where(np.tri(len(D)), D, np.nan)),
    "masked triangle": lambda D: np.ma.array(D, mask=np.tri(len(D))),
    "positive diagonal": lambda D: D + 0.2 * np.eye(len(D)),
    "sparse negative diagonal": lambda D: sparse.csr_matrix(D - 1.2e-7 * np.eye(len(D))),
}


@pytest.mark.parametrize("matrix_format", FORMATS)
def test_each_format_matches_full_matrix(matrix_format):
    assert_same(
        make_model(2, n_components=1).fit_transform(FORMATS[matrix_format](D)), CENTERED, 1e-12
    )
    assert_same(classical_scaling(FORMATS[matrix_format](D), 1), CENTERED, 1e-12)
    matrix = FORMATS[matrix_format](ROLL)
    model = make_model().fit(matrix)
    np.testing.assert_array_equal(model.embedding_, make_model().fit_transform(ROLL))
    np.testing.assert_array_equal(model.transform(matrix), model.embedding_)
    assert_same(classical_scaling(matrix), classical_scaling(ROLL))


@pytest.mark.parametrize(
    ("matrix", "scale"),
    [
        (np.where(D > 9, np.inf, D), 1),
        (sparse.csr_matrix(np.where(D > 9, np.inf, D)), 1),
        (sparse.csr_matrix(D / 5000 - 1.2e-7 * np.eye(6)), 1 / 5000),
        (D / 100 + 0.002 * np.eye(6), 1 / 100),
        (D * 1e-100, 1e-100),
        (D.astype(np.uint8), 1),
    ],
)
def test_missing_pairs_and_rounding_errors_are_accepted(matrix, scale):
    assert_same(make_model(2, n_components=1).fit_transform(matrix), scale * CENTERED, 1e-12)
    np.testing.assert_allclose(geodesic_distances(matrix), scale * D)


@pytest.mark.parametrize(
    "matrix",
    [
        np.where(D > 5, 0, D),
        np.where(D > 9, 0, D),
        np.triu(np.where(D > 5, 0, D)),
        np.where(np.quantile(ROLL, 0.99) < ROLL, 0, ROLL),
        kneighbors_graph(X, 10, mode="distance").toarray(),
    ],
)
def test_zeros_for_missing_edges_are_rejected(matrix):
    for call in [make_model(2).fit, classical_scaling]:
        with pytest.raises(ValueError, match=r"sparse matrix .* or use infinity"):
            call(matrix)


def test_zeros_for_missing_edges_are_rejected_in_transform():
    new = KNeighborsTransformer().fit(X).transform(X[:5] + 0.1).toarray()
    with pytest.raises(ValueError, match=r"row 0 .* sparse matrix"):
        make_model().fit(ROLL).transform(new)


def set_zero(matrix, a, b):
    matrix = matrix.copy()
    matrix[[a, b], [b, a]] = 0
    return matrix


def test_contradicted_zero_is_rejected_by_pair():
    rows = make_swiss_roll(500, random_state=0)[0]
    matrix = set_zero(cdist(rows, rows), 3, 200)
    for call in [
        make_model().fit,
        classical_scaling,
        lambda D: neighborhood_graph(D, metric="precomputed"),
        lambda D: trustworthiness(D, rows, metric="precomputed"),
        lambda D: continuity(D, rows, metric="precomputed"),
    ]:
        for data in [matrix, np.tril(matrix), squareform(matrix), matrix**2]:
            with pytest.raises(ValueError, match=r"rows 3 and 200 is 0, but .* sparse matrix"):
                call(data)
    with pytest.raises(ValueError, match="rows 1 and 3 is 0"):
        classical_scaling(set_zero(D, 1, 3))


def test_zero_between_adjacent_sheets_is_rejected():
    geodesics = cdist(TRUTH, TRUTH)
    shortcuts = np.argwhere(np.triu((ROLL < 7) & (geodesics > 30)))
    assert len(shortcuts) > 100
    for a, b in shortcuts[:: len(shortcuts) // 20]:
        with pytest.raises(ValueError, match=f"rows {a} and {b} is 0"):
            make_model().fit(set_zero(ROLL, a, b))


def test_contradicted_zero_is_found_among_duplicates():
    order = np.arange(900) % 150
    for a, b in [(0, 1), (455, 20), (899, 700)]:
        with pytest.raises(ValueError, match=f"rows {min(a, b)} and {max(a, b)} is 0"):
            make_model().fit(set_zero(ROLL[np.ix_(order, order)], a, b))


@pytest.mark.parametrize("params", [{}, {"mutual": True, "conformal": True}])
def test_contradicted_zero_is_rejected_in_new_rows(params):
    model, queries = make_model(**params).fit(ROLL), cdist(X[:5] + 0.1, X)
    far = ROLL[3].argsort()[300]
    queries[3, far] = 0
    for method in [model.transform, model.novelty, model.score]:
        with pytest.raises(ValueError, match=f"row 3 and training row {far} is 0"):
            method(queries)


def test_own_zeros_of_an_asymmetric_matrix_are_accepted_in_transform():
    directed = ROLL * np.random.default_rng(0).uniform(1, 8, ROLL.shape)
    assert np.isfinite(make_model().fit(directed).transform(directed)).all()


def test_stored_zero_in_sparse_matrix_is_an_edge():
    matrix = sparse.csr_array(ROLL)
    matrix[[0, 1, 5, 9], [1, 0, 9, 5]] = 0
    model = make_model().fit(matrix)
    assert model.dist_matrix_[0, 1] == model.dist_matrix_[5, 9] == 0
    assert np.diff(model.graph_.indptr).min() >= 8


def test_zero_between_nearest_neighbors_is_an_edge():
    nearest = ROLL[0].argsort()[1]
    assert make_model().fit(set_zero(ROLL, 0, nearest)).graph_[[0]].data.min() == 0


@pytest.mark.parametrize(("power", "step"), [(1, 2), (1, 4), (2, 10)])
def test_distances_rounded_to_zero_are_accepted(power, step):
    exact = ROLL**power
    rounded = step * np.round(exact / step)
    assert (rounded == 0).sum() > 2 * len(rounded)
    assert disparity(classical_scaling(exact), classical_scaling(rounded)) < 1e-3
    assert np.isfinite(make_model(30).fit(rounded[:500, :500]).transform(rounded[500:, :500])).all()


@pytest.mark.parametrize("disconnected", ["bridge", "largest"])
@pytest.mark.parametrize(
    "compute_distances",
    [
        lambda X: cdist(X, X),
        pairwise_distances,
        lambda X: pairwise_distances(X).astype(np.float32),
        lambda X: np.triu(cdist(X, X)),
        lambda X: kneighbors_graph(X, 26, mode="distance"),
        lambda X: KNeighborsTransformer(n_neighbors=26, algorithm="brute").fit_transform(X),
    ],
)
def test_rows_at_distance_zero_are_duplicates(compute_distances, disconnected):
    order = np.random.default_rng(0).permutation(1800) % 600
    matrix = compute_distances(X[order])
    model = make_model(disconnected=disconnected).fit(matrix)
    assert_same(model.embedding_, Isomap(n_neighbors=8).fit_transform(X[order]))
    assert_same(model.transform(matrix), model.embedding_)


def test_transform_counts_duplicates_once():
    tripled = np.repeat(X, 3, axis=0)
    actual = make_model().fit(cdist(tripled, tripled)).transform(cdist(X[:50] + 0.3, tripled))
    assert_same(actual, Isomap(n_neighbors=8).fit(X).transform(X[:50] + 0.3))


@pytest.mark.parametrize("metric", ["precomputed", lambda a, b: np.linalg.norm(a - b)])
def test_tight_clusters_are_not_duplicates(metric):
    rows = np.column_stack([roll(60)[0], 1e9 * (np.arange(60) % 12)])
    samples = cdist(rows, rows) if metric == "precomputed" else rows
    assert Isomap(n_neighbors=8, metric=metric).fit(samples).graph_.data.min() > 0


@pytest.mark.parametrize(
    ("duplicate_count", "max_call_fraction"), [(2, 0.6), (150, 0.72), (300, 0.65)]
)
def test_zeros_from_callable_are_duplicates(duplicate_count, max_call_fraction):
    order = np.random.default_rng(0).permutation(150 + duplicate_count) % 150
    calls = []

    def distance(i, j):
        calls.append((i, j))
        return ROLL[i, j]

    model = Isomap(n_neighbors=8, metric=distance).fit(order.tolist())
    assert len(calls) < max_call_fraction * len(order) ** 2
    assert_same(model.embedding_, Isomap(n_neighbors=8).fit_transform(X[order]))
    assert_same(model.transform(order.tolist()), model.embedding_)


def test_scaled_rows_are_cosine_duplicates():
    rows = np.random.default_rng(0).normal(size=(40, 3))
    scaled = np.vstack([rows, 3 * rows, 0.7 * rows])
    expected = np.tile(Isomap(n_neighbors=5, metric="cosine").fit_transform(rows), (3, 1))
    assert_same(Isomap(n_neighbors=5, metric=cosine).fit_transform(scaled), expected)
    assert_same(make_model(5).fit_transform(cdist(scaled, scaled, "cosine")), expected)


@pytest.mark.parametrize("loops", [False, True])
def test_connectivity_graph_needs_infinite_radius(loops):
    graph = kneighbors_graph(X, 10, include_self=loops)
    for n_neighbors in [10, "auto"]:
        with pytest.raises(ValueError, match='mode="distance"'):
            make_model(n_neighbors).fit(graph)
    hops = geodesic_distances(graph)
    assert_same(make_model(None, radius=np.inf).fit_transform(graph), classical_scaling(hops))


def test_cosine_distances_in_single_precision():
    U = project_to_sphere(np.repeat(X, 2, axis=0))
    matrix = 1 - U @ U.T
    assert matrix.min() < 0
    model = make_model().fit(matrix)
    np.testing.assert_array_equal(model.embedding_[::2], model.embedding_[1::2])
    assert disparity(TRUTH, model.embedding_[::2]) < 0.03
    assert_same(model.transform(matrix), model.embedding_, 1e-4)


def test_duplicates_in_scikit_learn_cosine_distances():
    rows = np.random.default_rng(0).random((100, 300), np.float32)
    matrix = pairwise_distances(np.tile(rows, (3, 1)), metric="cosine")
    expected = np.tile(Isomap(n_neighbors=8, metric="cosine").fit_transform(rows), (3, 1))
    assert_same(make_model().fit_transform(matrix), expected, 1e-4)


def test_hnswlib_graph_is_accepted():
    hnswlib = pytest.importorskip("hnswlib")
    U = project_to_sphere(X)
    index = hnswlib.Index("cosine", U.shape[1])
    index.init_index(len(U), random_seed=0)
    index.add_items(U, num_threads=1)
    graph = make_knn_graph(*index.knn_query(U, 9))
    assert graph.data.min() < 0
    model = make_model().fit(graph)
    assert (
        disparity(Isomap(n_neighbors=8, metric="cosine").fit_transform(U), model.embedding_) < 1e-3
    )
    np.testing.assert_array_equal(model.transform(graph), model.embedding_)
    assert np.isfinite(geodesic_distances(graph)).all()


def test_pynndescent_graph_is_accepted():
    pynndescent = pytest.importorskip("pynndescent")
    doubled = np.repeat(X, 2, axis=0)
    with warnings.catch_warnings(action="ignore"):
        graph = make_knn_graph(
            *pynndescent.NNDescent(doubled, n_neighbors=22, random_state=0).neighbor_graph
        )
    model = make_model().fit(graph)
    assert disparity(Isomap(n_neighbors=8).fit_transform(doubled), model.embedding_) < 1e-4
    np.testing.assert_array_equal(model.transform(graph), model.embedding_)


def test_slight_asymmetry_is_averaged():
    noisy = ROLL * (1 + 1e-4 * np.random.default_rng(0).normal(size=ROLL.shape))
    assert_same(classical_scaling(noisy), classical_scaling((noisy + noisy.T) / 2), 1e-12)


def test_classical_scaling_requires_every_pair():
    with pytest.raises(ValueError, match="geodesic_distances"):
        classical_scaling(kneighbors_graph(X, 10, mode="distance"))


@pytest.mark.parametrize("call", [make_model(1).fit, classical_scaling, geodesic_distances])
def test_negative_sentinel_is_rejected(call):
    with pytest.raises(ValueError, match="negative"):
        call(np.array([[0, -1, 1e9], [-1, 0, 1e9], [1e9, 1e9, 0]]))


@pytest.mark.parametrize("call", [make_model(1).fit, classical_scaling, geodesic_distances])
def test_index_padding_is_reported(call):
    indices = np.array([[1, 2, 3], [0, -1, -1], [0, 1, 3], [0, 2, -1]])
    with pytest.raises(ValueError, match=r"row 1 .* -1, which is the padding"):
        call(make_knn_graph(indices, np.where(indices < 0, np.inf, 0.5)))


def make_fuzzy_graph(rows, neighbor_count):
    """Return UMAP's fuzzy simplicial set: each row's weights add up to log2(neighbor_count)."""
    graph = kneighbors_graph(rows, neighbor_count - 1, mode="distance")
    excess = graph.data.reshape(len(rows), -1)
    excess = excess - excess[:, :1]
    bandwidth = np.ones((len(rows), 1))
    for _ in range(20):
        bandwidth *= np.log2(neighbor_count) / np.exp(-excess / bandwidth).sum(1, keepdims=True)
    graph.data = np.exp(-excess / bandwidth).ravel()
    return graph + graph.T - graph.multiply(graph.T)


def test_fuzzy_graphs_are_rejected():
    for rows in [X, load_digits().data[:300], np.random.default_rng(0).normal(size=(300, 50))]:
        for neighbor_count in [8, 15, 50]:
            with pytest.raises(ValueError, match="connectivities"):
                make_model().fit(make_fuzzy_graph(rows, neighbor_count))


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev"])
@pytest.mark.parametrize("column_count", [2, 3])
def test_graph_of_radius_one_on_a_lattice_is_accepted(metric, column_count):
    side = {2: 10, 3: 4}[column_count]
    rows = np.unique(
        np.random.default_rng(0).uniform(0, side, (1500, column_count)).round(1), axis=0
    )
    graph = radius_neighbors_graph(rows, 1.0, mode="distance", metric=metric)
    model = make_model(None, radius=np.inf).fit(graph)
    assert (model.graph_ != graph).nnz == 0


def test_similarity_matrices_are_rejected():
    graph = kneighbors_graph(X, 10, mode="distance")
    graph.data = np.exp(-3 * (graph.data - np.repeat(graph.data[::10], 10)))
    fuzzy = graph + graph.T - graph.multiply(graph.T)
    table = np.random.default_rng(0).random((50, 50))
    for matrix in [np.exp(-ROLL), X[:, 1:2] * X[:, 1], np.corrcoef(X) + 1, fuzzy, table]:
        with pytest.raises(ValueError, match="similarity"):
            make_model().fit(matrix)


@pytest.mark.parametrize("params", [{}, {"mutual": True, "conformal": True}, {"landmarks": 50}])
def test_transform_of_training_graph_returns_embedding(params):
    graph = kneighbors_graph(X, 10, mode="distance")
    model = pickle.loads(pickle.dumps(make_model(**params).fit(graph)))
    np.testing.assert_array_equal(model.transform(graph), model.embedding_)
    mixed = sparse.vstack([graph[[7]] * 1.01, graph[[3]]])
    actual = model.transform(mixed)
    np.testing.assert_array_equal(actual[1], model.embedding_[3])
    np.testing.assert_array_equal(actual[0], model.transform(graph[[7]] * 1.01)[0])


def test_largest_component_of_sparse_graph():
    graph = kneighbors_graph(np.vstack([islands(1) + 500, X]), 8, mode="distance")
    with pytest.warns(UserWarning, match="number of connected components"):
        model = make_model(disconnected="largest").fit(graph)
    assert np.isnan(model.embedding_[:12]).all()
    assert_same(model.embedding_[12:], Isomap(n_neighbors=8).fit_transform(X))
    np.testing.assert_array_equal(model.transform(graph), model.embedding_)


@pytest.mark.parametrize("self_count", [0, 1])
def test_n_neighbors_is_capped_at_stored_count(self_count):
    model = make_model(50).fit(
        kneighbors_graph(X, 14 + self_count, mode="distance", include_self=bool(self_count))
    )
    assert model.n_neighbors_ == 14
    assert_same(model.embedding_, Isomap(n_neighbors=14).fit_transform(X))


def test_transform_rejects_features():
    with pytest.raises(ValueError, match="distances to the 600 training rows"):
        make_model().fit(ROLL).transform(X)


@pytest.mark.parametrize("is_dense", [False, True])
def test_edge_list_keeps_every_edge(is_dense):
    ring = np.arange(40)
    ends = np.column_stack([ring + 1, ring + 2]) % 40
    edges = make_knn_graph(ends, np.random.default_rng(0).uniform(1, 2, (40, 2)))
    stored = np.where(edges.toarray() > 0, edges.toarray(), np.inf) if is_dense else edges
    model = make_model(4).fit(stored)
    assert model.n_neighbors_ == 4
    assert (model.graph_ != edges + edges.T).nnz == 0


def test_triangle_with_missing_entries_matches_full_matrix():
    full = np.where(D > 8, np.inf, D)
    from_full, from_triangle = (
        make_model(5, n_components=1).fit(full),
        make_model(5, n_components=1).fit(np.triu(full)),
    )
    assert from_triangle.n_neighbors_ == from_full.n_neighbors_ == 4
    assert_same(from_triangle.embedding_, CENTERED)
