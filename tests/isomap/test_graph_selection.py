"""Automatic selection, mutual and conformal graphs, and geodesic paths."""

import pickle
import re

import numpy as np
import pytest
from isospan import Isomap, neighborhood_graph
from scipy.ndimage import gaussian_filter1d
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist, cityblock, pdist, squareform
from scipy.stats import spearmanr
from shapes import assert_same, dense_lengths, disparity, islands, naive_graph, roll, strays
from sklearn.neighbors import kneighbors_graph

pytestmark = pytest.mark.filterwarnings("ignore:The number of connected components")


def make_helix(rng):
    t = rng.uniform(0, 6 * np.pi, 1500)
    return np.column_stack([np.cos(t), np.sin(t), 0.3 * t])


def make_curved_patch(rng):
    u = rng.uniform(-1, 1, (3000, 4))
    return np.column_stack([np.sin(u), np.cos(u)])


@pytest.mark.parametrize(
    ("shape", "dimension"), [(make_helix, 1), (lambda _: roll(1500)[0], 2), (make_curved_patch, 4)]
)
@pytest.mark.parametrize("params", [{"n_neighbors": 12}, {"n_neighbors": "auto", "landmarks": 50}])
def test_auto_components_selects_intrinsic_dimension(shape, dimension, params):
    model = Isomap(n_components="auto", **params).fit(shape(np.random.default_rng(0)))
    assert model.n_components_ == model.embedding_.shape[1] == dimension


@pytest.mark.parametrize(
    ("rows", "noise", "has_outliers"), [(1000, 0, 0), (1500, 0.6, 0), (1500, 0, 1)]
)
def test_auto_neighbors_unrolls_swiss_roll(rows, noise, has_outliers):
    unrolled = 0
    for seed in range(20):
        X, truth = roll(rows, seed, noise)
        X = np.vstack([X, strays(has_outliers * (1 + seed % 3), seed)])
        unrolled += disparity(truth, Isomap(n_neighbors="auto").fit_transform(X)[:rows]) < 0.02
    assert unrolled >= 19


@pytest.mark.parametrize(("rows", "noise"), [(100, 0), (600, 0), (400, 0.03)])
@pytest.mark.parametrize("params", [{}, {"conformal": True}, {"n_components": "auto"}])
def test_auto_neighbors_keeps_loop_closed(rows, noise, params):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        t = np.sort(rng.uniform(0, 2 * np.pi, rows))
        X = np.column_stack([np.cos(t), np.sin(t)]) + noise * rng.normal(size=(rows, 2))
        Y = Isomap(n_neighbors="auto", **params).fit_transform(X)
        assert np.linalg.norm(Y - np.roll(Y, 1, axis=0), axis=1).max() < np.ptp(Y[:, 0]) / 2


def make_ring_time_series(steps=2000, smoothing=4, seed=0):
    """Return a smooth time series that circles a ring every 126 steps, and the ring."""
    t = 0.05 * np.arange(steps)
    ring = np.column_stack([np.cos(t), np.sin(t)])
    X = 0.7 * gaussian_filter1d(np.random.default_rng(seed).normal(size=(steps, 20)), smoothing, 0)
    X[:, :2] += ring
    return X, ring


@pytest.mark.parametrize(("steps", "smoothing"), [(2000, 4), (2000, 6), (2000, 10), (700, 4)])
@pytest.mark.parametrize("n_components", [2, "auto"])
def test_auto_neighbors_rejects_path_like_graph(steps, smoothing, n_components):
    X, ring = make_ring_time_series(steps, smoothing)
    model = Isomap(n_neighbors="auto", n_components=n_components).fit(X)
    assert disparity(ring, model.embedding_[:, :2]) < 0.1
    assert "falls into a thread" in model.candidates_["verdict"]


def test_auto_neighbors_unrolls_spiral():
    t = np.linspace(1.5 * np.pi, 4.5 * np.pi, 250)
    X = np.column_stack([t * np.cos(t), t * np.sin(t)])
    model = Isomap(n_neighbors="auto", n_components="auto").fit(X)
    assert disparity(t[:, None] ** 2, model.embedding_) < 1e-3


def test_candidates_table_matches_selection(tmp_path):
    t = np.random.default_rng(0).uniform(0, 2 * np.pi, 600)
    model = Isomap(n_neighbors="auto").fit(np.column_stack([np.cos(t), np.sin(t)]))
    table = model.candidates_
    assert {column.shape for column in table.values()} == {(18,)}
    [selected] = np.flatnonzero(table["verdict"] == "chosen")
    assert table["n_neighbors"][selected] == model.n_neighbors_
    assert table["mutual"][selected] == model.mutual_
    has_lower_residual = table["residual_variance"] < table["residual_variance"][selected] / 2
    assert set(table["verdict"][has_lower_residual]) == {"tears a loop"}
    assert np.isnan(table["residual_variance"][table["verdict"] == "falls into pieces"]).all()

    model.save(tmp_path / "model")
    for copy in [pickle.loads(pickle.dumps(model)), Isomap.load(tmp_path / "model")]:
        np.testing.assert_equal(copy.candidates_, table)
    assert not hasattr(model.set_params(n_neighbors=9).fit(roll(99)[0]), "candidates_")


def test_auto_neighbors_equals_fit_with_selected_settings():
    X = np.vstack([roll(1500)[0], strays(2, 0)])
    model = Isomap(n_neighbors="auto").fit(X)
    assert model.mutual_
    explicit = Isomap(n_neighbors=model.n_neighbors_, mutual=True).fit(X)
    np.testing.assert_array_equal(model.embedding_, explicit.embedding_)
    np.testing.assert_array_equal(model.transform(X + 0.1), explicit.transform(X + 0.1))


def get_neighbor_mask_and_distances(X, k):
    D = cdist(X, X)
    ranks = D.argsort(axis=1).argsort(axis=1)
    return (ranks > 0) & (ranks <= k), D


def test_mutual_graph_matches_definition():
    X = roll(400)[0]
    (selected, D), full = get_neighbor_mask_and_distances(X, 7), naive_graph(X, 7)
    tree = minimum_spanning_tree(np.where(np.isfinite(full), full, 0)).toarray() > 0
    expected = np.where(selected & selected.T | tree | tree.T, D, np.inf)
    np.testing.assert_allclose(dense_lengths(neighborhood_graph(X, 7, mutual=True)), expected)


def test_conformal_graph_matches_definition():
    X = roll(400)[0]
    selected, D = get_neighbor_mask_and_distances(X, 7)
    means = D.mean(axis=1, where=selected)
    expected = naive_graph(X, 7) / np.sqrt(np.outer(means, means))
    np.testing.assert_allclose(dense_lengths(neighborhood_graph(X, 7, conformal=True)), expected)


def test_conformal_recovers_fishbowl_disc():
    rng = np.random.default_rng(0)
    disc = 4 * np.sqrt(rng.random(2000)) * np.exp(2j * np.pi * rng.random(2000))
    truth = np.column_stack([disc.real, disc.imag])
    X = np.column_stack([2 * truth, abs(disc) ** 2 - 1]) / (1 + abs(disc)[:, None] ** 2)
    assert disparity(truth, Isomap(n_neighbors=10, conformal=True).fit_transform(X)) < 0.02
    assert disparity(truth, Isomap(n_neighbors=10).fit_transform(X)) > 0.1


@pytest.mark.parametrize("landmarks", [None, 100])
@pytest.mark.parametrize(
    "params",
    [
        {"mutual": True},
        {"conformal": True},
        {"mutual": True, "conformal": True},
        {"n_neighbors": None, "radius": 3, "conformal": True},
    ],
    ids=str,
)
def test_transform_with_each_kind_of_graph(params, landmarks):
    X, truth = roll(2200)
    model = Isomap(**{"n_neighbors": 12, **params}, landmarks=landmarks, max_memory=0).fit(X[200:])
    assert_same(model.transform(X[200:]), model.embedding_, 1e-9)
    assert disparity(truth[:200], model.transform(X[:200])) < 1.5 * disparity(
        truth[200:], model.embedding_
    )


def test_geodesic_path_length_equals_geodesic_distance():
    X = roll(500)[0]
    model = Isomap(n_neighbors=8).fit(np.vstack([X, X[:5]]))
    lengths = dense_lengths(model.graph_)
    for i, j in [(0, 77), (499, 3), (501, 502), (501, 1), (9, 9), (503, 503)]:
        path = model.geodesic_path(i, j)
        assert (path[0], path[-1], len(set(path))) == (i, j, len(path))
        assert lengths[path[:-1], path[1:]].sum() == pytest.approx(model.dist_matrix_[i, j])
    with pytest.raises(ValueError, match="row 505"):
        model.geodesic_path(0, 505)


@pytest.mark.parametrize("disconnected", ["bridge", "largest", "raise"])
def test_auto_neighbors_keeps_helix_connected(disconnected):
    X = make_helix(np.random.default_rng(3))[:1000]
    model = Isomap(n_neighbors="auto", n_components=1, disconnected=disconnected).fit(X)
    assert disparity(X[:, 2:], model.embedding_) < 1e-3


def test_auto_is_the_default_and_yields_to_a_radius():
    X, expected = roll(500)
    assert disparity(expected, Isomap().fit_transform(X)) < 0.02
    model = Isomap(radius=4).fit(X)
    assert model.n_neighbors_ is None
    assert (model.graph_ != Isomap(n_neighbors=None, radius=4).fit(X).graph_).nnz == 0
    assert (neighborhood_graph(X) != neighborhood_graph(X, 5)).nnz == 0


def test_nearly_isometric_graph_ends_the_search():
    model = Isomap().fit(roll(3000)[0])
    assert (model.n_neighbors_, model.mutual_) == (10, False)
    assert set(model.candidates_["verdict"]) == {"chosen", "not tried"}


def test_large_data_skips_candidates_only_without_shortcuts():
    X = np.random.default_rng(0).normal(size=(4200, 6)) * 0.65 ** np.arange(6)
    model = Isomap(landmarks=50).fit(X)
    assert (model.candidates_["verdict"] == "not tried").sum() == 7
    X, expected = roll(4200)
    model.fit(np.vstack([X, strays(3, 0)]))
    assert disparity(expected, model.embedding_[:4200]) < 0.01


def test_path_like_graph_extends_the_range():
    t = 0.0125 * np.arange(2000)
    ring = np.column_stack([np.cos(t), np.sin(t)])
    X = 1.4 * gaussian_filter1d(np.random.default_rng(0).normal(size=(2000, 20)), 16, 0)
    X[:, :2] += ring
    model = Isomap().fit(X)
    assert model.n_neighbors_ > 20
    assert disparity(ring, model.embedding_) < 0.1
    assert disparity(ring, Isomap(n_neighbors=20).fit_transform(X)) > 0.9


@pytest.mark.parametrize("row_count", [30, 100, 200])
def test_extended_range_does_not_close_an_open_curve(row_count):
    t = np.linspace(0, 1.5 * np.pi if row_count > 30 else np.pi, row_count)
    Y = Isomap(n_components=1).fit_transform(np.column_stack([np.cos(t), np.sin(t)]))
    assert disparity(t[:, None], Y) < 1e-3


@pytest.mark.parametrize("disconnected", ["bridge", "raise"])
def test_disconnected_graph_extends_the_range(disconnected):
    t = np.repeat(2 * np.pi * np.arange(12) / 12, 30)
    ring = np.column_stack([np.cos(t), np.sin(t)])
    X = ring + 0.03 * np.random.default_rng(0).normal(size=ring.shape)
    assert Isomap(n_neighbors=20).fit(X).component_labels_.max() == 11
    model = Isomap(disconnected=disconnected).fit(X)
    assert model.component_labels_.max() == 0
    assert disparity(ring, model.embedding_) < 0.02


@pytest.mark.parametrize("cluster_size", [40, 200])
def test_separated_clusters_are_bridged(cluster_size):
    model = Isomap().fit(islands(3, size=cluster_size))
    assert model.n_neighbors_ <= 20
    assert model.component_labels_.max() == 2


@pytest.mark.parametrize("row_count", [1, 2, 3, 7, 21])
@pytest.mark.parametrize("params", [{}, {"mutual": True}, {"n_components": "auto"}])
def test_auto_neighbors_on_few_duplicated_rows(row_count, params):
    x = np.repeat(np.arange(row_count) ** 1.5, 3)
    Y = Isomap(**params).fit_transform(x[:, None])
    np.testing.assert_allclose(pdist(Y), pdist(x[:, None]), atol=1e-6)


def test_selection_is_independent_of_row_order_and_thread_count():
    X = np.vstack([roll(700, noise=0.6)[0], strays(2, 0)])
    order = np.random.default_rng(0).permutation(len(X))
    expected, actual = Isomap(n_jobs=1).fit(X), Isomap(n_jobs=2).fit(X[order])
    np.testing.assert_equal(actual.candidates_, expected.candidates_)
    np.testing.assert_array_equal(actual.embedding_, expected.embedding_[order])


@pytest.mark.parametrize("stored_count", [3, 8, 30])
def test_sparse_precomputed_graph_limits_the_range(stored_count):
    X = roll(800)[0]
    model = Isomap(metric="precomputed", disconnected="largest")
    model.fit(kneighbors_graph(X, stored_count, mode="distance"))
    assert model.candidates_["n_neighbors"].max() == min(stored_count, 20)
    expected = neighborhood_graph(
        X, model.n_neighbors_, mutual=model.mutual_, disconnected="largest"
    )
    assert abs(model.graph_ - expected).max() < 1e-12


def test_callable_is_evaluated_once_per_pair_for_any_range():
    t = np.linspace(0, np.pi, 170)
    X, calls = np.column_stack([np.cos(t), np.sin(t)]), []
    model = Isomap(metric=lambda a, b: calls.append(1) or cityblock(a, b)).fit(X)
    assert model.candidates_["n_neighbors"].max() == 80
    assert len(calls) < 1.01 * 170 * 169 / 2


def test_failed_selection_falls_back_to_five_neighbors():
    x = np.arange(30.0) ** 1.1
    D = abs(x[:, None] - x)
    D[D > 12] = 1e200  # Exceeds the limit on edge weights, so the graph of 20 neighbors fails.
    with pytest.raises(ValueError, match="too large"):
        Isomap(n_neighbors=20, metric="precomputed").fit(D)
    model = Isomap(n_components=1, metric="precomputed").fit(D)
    assert model.n_neighbors_ == 5
    assert disparity(x[:, None], model.embedding_) < 1e-12


def test_molecular_trajectory_preserves_rmsd_order(dataset):
    rmsd = dataset("adk")["rmsd"]
    Y = Isomap(metric="precomputed").fit_transform(rmsd)
    assert spearmanr(squareform(rmsd, checks=False), pdist(Y)).statistic > 0.93


def test_dates_form_a_ring(dataset):
    phases = np.exp(1j * np.arctan2(*Isomap().fit_transform(dataset("dates")["X"]).T))
    expected = np.exp(2j * np.pi * np.arange(365) / 365)
    offsets = [phases / expected, phases * expected]
    assert min(np.degrees(abs(np.angle(z / z.mean()))).mean() for z in offsets) < 27


@pytest.mark.parametrize("rows", [[7], [7, 300]])
def test_outlier_rows_are_named_in_a_warning(rows):
    X = roll(500)[0]
    X[rows, 1] = 9999999999
    with pytest.warns(UserWarning) as caught:
        Isomap().fit(X)
    assert any(re.search(f"outlier rows? {str(rows)[1:-1]},", str(w.message)) for w in caught)
    assert {warning.filename for warning in caught} == {__file__}
