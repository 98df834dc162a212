"""`refine="local"` and `refine="global"`, against known coordinates, SMACOF and the definitions."""

import pickle

import networkx
import numpy as np
import pytest
from isospan import Isomap
from scipy import sparse
from scipy.optimize import minimize
from scipy.spatial.distance import cdist, pdist
from shapes import (
    assert_same,
    compute_full_stress,
    disparity,
    islands,
    make_nonconvex_shape,
    roll,
    run_smacof,
)
from sklearn.datasets import load_digits, load_iris

pytestmark = pytest.mark.filterwarnings("ignore:The number of connected components")
both_modes = pytest.mark.parametrize("refine", ["local", "global"])

NOISY, QUERIES = np.split(roll(440, noise=0.2)[0], [400])
DIGITS = load_digits().data


def fit(X, refine, n_neighbors=12, **params):
    return Isomap(n_neighbors=n_neighbors, refine=refine, **params).fit(X)


def fit_graph(graph, refine, **params):
    return fit(graph, refine, None, radius=np.inf, metric="precomputed", **params)


def compute_stress(model, Y):
    """Return the stress of Y under the pairs and weights of `model.refine`."""
    if model.refine == "global":
        return compute_full_stress(model.dist_matrix_, Y)
    edges = sparse.coo_array(model.graph_)
    row, column, d = (values[edges.data > 0] for values in [edges.row, edges.col, edges.data])
    weights = 1 / np.maximum(d, np.median(d)) ** 2
    errors = np.linalg.norm(Y[row] - Y[column], axis=1) - d
    return np.sqrt(weights @ errors**2 / (weights @ d**2))


@pytest.mark.parametrize("landmarks", [None, 50])
@pytest.mark.parametrize("shape", ["hole", "U", "C"])
def test_local_recovers_nonconvex_shape_and_held_out_rows(shape, landmarks):
    X, flat = make_nonconvex_shape(shape, 4400)
    model = fit(X[:4000], "local", landmarks=landmarks)
    assert disparity(flat, np.vstack([model.embedding_, model.transform(X[4000:])])) < 0.003**2
    assert model.stress_ < 0.01


@pytest.mark.parametrize("shape", ["hole", "U", "C"])
def test_auto_neighbors_selects_rigid_graph_for_local(shape):
    X, flat = make_nonconvex_shape(shape, 1500, seed=1)
    assert disparity(flat, Isomap(refine="local").fit_transform(X)) < 0.003**2


def test_local_recovers_nonconvex_solid():
    flat = make_nonconvex_shape("C", 4000)[1]
    X = np.column_stack([flat, np.random.default_rng(0).uniform(0, 0.4, 4000)])
    assert disparity(X, fit(X, "local", 16, n_components=3, landmarks=50).embedding_) < 0.003**2


def test_local_keeps_surface_flat_in_spare_components():
    X, flat = make_nonconvex_shape("U", 3000)
    Y = fit(X, "local", n_components=4).embedding_
    assert disparity(np.pad(flat, [(0, 0), (0, 2)]), Y) < 0.02**2


def test_local_unfolds_each_bridged_component():
    X, flat = make_nonconvex_shape("C", 3000)
    first, second = np.split(fit(np.vstack([X, X[::-1] + 9]), "local").embedding_, 2)
    assert max(disparity(flat, first), disparity(flat[::-1], second)) < 0.01**2
    assert cdist(first[::10], second[::10]).min() > 5


@pytest.mark.parametrize("X", [DIGITS[:200], np.unique(load_iris().data, axis=0)])
def test_global_matches_converged_smacof(X):
    model = fit(X, "global", 7)
    expected = run_smacof(model.dist_matrix_, fit(X, None, 7).embedding_)
    assert model.stress_ <= 1.002 * compute_full_stress(model.dist_matrix_, expected)


def test_global_converges_on_tight_clusters():
    # Each cluster has many local minima, so SMACOF from the classical solution finds another one.
    model = fit(islands(8), "global", 7)
    polished = run_smacof(model.dist_matrix_, model.embedding_)
    assert model.stress_ <= 1.002 * compute_full_stress(model.dist_matrix_, polished)


def test_global_reaches_stress_of_smacof_on_coil20(dataset):
    # SMACOF from the classical solution converges to 0.2196 (`benches/refinement.py smacof`).
    assert fit(dataset("coil20")["X"], "global", 12).stress_ < 1.01 * 0.2196


def test_global_with_sampled_pivots_lowers_and_estimates_full_stress():
    X = np.vstack([DIGITS, DIGITS[:1000] + np.random.default_rng(0).normal(0, 3, (1000, 64))])
    model = fit(X, "global")
    stress = compute_stress(model, model.embedding_)
    assert stress < 0.85 * compute_stress(model, fit(X, None).embedding_)
    assert model.stress_ == pytest.approx(stress, rel=0.01)
    np.testing.assert_array_equal(model.transform(X[::9]), model.embedding_[::9])


def test_global_separates_symmetric_nodes():
    graph = networkx.to_scipy_sparse_array(networkx.les_miserables_graph(), weight=None)
    assert pdist(fit_graph(graph, None).embedding_).min() < 1e-6
    model = fit_graph(graph, "global")
    assert pdist(model.embedding_).min() > 0.05
    np.testing.assert_array_equal(model.transform(graph), model.embedding_)


CASES = {
    "plain": (NOISY, {}),
    "one component": (NOISY, {"n_components": 1}),
    "five components": (DIGITS[:200], {"n_components": 5}),
    "duplicates": (np.vstack([NOISY, NOISY[:50], NOISY[:9]]), {}),
    "near duplicates": (np.vstack([NOISY, NOISY[:50] + 1e-8]), {}),
    "bridges": (islands(9, 20), {}),
    "all bridges": (islands(9, 20), {"disconnected": "bridge_all"}),
    "conformal": (NOISY, {"conformal": True, "mutual": True}),
    "landmarks": (NOISY, {"landmarks": 30, "path_method": "D"}),
    "tiny": (NOISY * 1e-100, {}),
    "huge": (NOISY * 1e100, {}),
    "precomputed": (cdist(NOISY, NOISY), {"metric": "precomputed"}),
}


@both_modes
@pytest.mark.parametrize("case", CASES)
def test_result_has_lower_stress_and_principal_axes(case, refine):
    X, params = CASES[case]
    model = fit(X, refine, **params)
    Y = model.embedding_
    # The floor of the local weights is the median of a sample of the edges.
    assert model.stress_ == pytest.approx(compute_stress(model, Y), rel=0.03)
    assert compute_stress(model, Y) < compute_stress(model, fit(X, None, **params).embedding_)
    assert abs(Y.mean(axis=0)).max() < 1e-12 * abs(Y).max()
    np.testing.assert_allclose(Y.T @ Y, np.diag(model.eigenvalues_), atol=1e-9 * np.vdot(Y, Y))
    assert (np.diff(model.eigenvalues_) <= 0).all()
    np.testing.assert_array_equal(Y.max(axis=0), abs(Y).max(axis=0))
    np.testing.assert_array_equal(model.transform(X), Y)


@both_modes
@pytest.mark.parametrize("X", [np.zeros((5, 3)), np.eye(2), np.outer(range(30), [1, 2, 2])])
@pytest.mark.filterwarnings("ignore")
def test_exact_embedding_is_unchanged(X, refine):
    model = fit(X, refine, 1, n_components=2)
    np.testing.assert_allclose(pdist(model.embedding_), pdist(X), atol=1e-5)
    assert model.stress_ < 1e-6
    assert np.isfinite(model.transform(X + 0.1)).all()


@both_modes
def test_zero_length_edges_give_equal_coordinates(refine):
    edges = sparse.triu(fit(NOISY, None).graph_, format="coo")
    edges.data[::40] = 0
    model = fit_graph(edges, refine)
    Y = model.embedding_
    np.testing.assert_array_equal(Y[edges.row[::40]], Y[edges.col[::40]])
    assert compute_stress(model, Y) < compute_stress(model, fit_graph(edges, None).embedding_)


@both_modes
def test_rows_outside_largest_component_are_transformed(refine):
    X = np.vstack([NOISY, islands(1, 20) + 99])
    model, expected = fit(X, refine, disconnected="largest"), fit(NOISY, refine)
    assert model.stress_ == pytest.approx(expected.stress_, rel=1e-3)
    assert_same(model.embedding_, expected.transform(X), 0.01)


@both_modes
def test_result_is_independent_of_threads_and_row_order(refine):
    X = make_nonconvex_shape("hole", 12_000 if refine == "local" else 2500, noise=0.05)[0]
    order = np.random.default_rng(0).permutation(len(X))
    expected = fit(X, refine, landmarks=64, n_jobs=1).embedding_[order]
    np.testing.assert_array_equal(fit(X[order], refine, landmarks=64).embedding_, expected)


@both_modes
def test_precomputed_result_is_independent_of_row_order(refine):
    D, order = cdist(NOISY, NOISY), np.random.default_rng(0).permutation(len(NOISY))
    expected = fit(D, refine, metric="precomputed").embedding_[order]
    actual = fit(D[order][:, order], refine, metric="precomputed").embedding_
    np.testing.assert_array_equal(actual, expected)


@both_modes
def test_transform_minimizes_stress_of_new_row(refine):
    model = fit(NOISY, refine)
    for query, point in zip(cdist(QUERIES, NOISY), model.transform(QUERIES), strict=True):
        neighbors = query.argsort()[:12]
        if refine == "local":
            anchors, d = model.embedding_[neighbors], query[neighbors]
            floored = np.maximum(d, np.median(model.graph_.data))
        else:
            anchors = model.embedding_
            floored = d = (query[neighbors, None] + model.dist_matrix_[neighbors]).min(axis=0)

        def compute_row_stress(y, anchors=anchors, d=d, floored=floored):
            return np.sum(((np.linalg.norm(anchors - y, axis=1) - d) / floored) ** 2)

        assert compute_row_stress(point) < 1.001 * minimize(compute_row_stress, point).fun


@both_modes
def test_diagnostics_and_inverse_use_refined_coordinates(refine):
    model = fit(NOISY, refine)
    r = np.corrcoef(model.dist_matrix_[np.triu_indices(400, 1)], pdist(model.embedding_))[0, 1]
    assert model.residual_variance()[-1] == pytest.approx(1 - r**2, rel=1e-5)
    np.testing.assert_allclose(model.inverse_transform(model.embedding_, smoothing=0), NOISY)


def test_partial_fit_refines_all_rows():
    X, flat = make_nonconvex_shape("U", 3000)
    model = fit(X[:2000], "local")
    previous = model.embedding_
    model.partial_fit(X[2000:])
    assert disparity(flat, model.embedding_) < 0.003**2
    assert abs(model.embedding_[:2000] - previous).max() < 0.1
    np.testing.assert_array_equal(model.transform(X), model.embedding_)
    assert not hasattr(model.set_params(refine=None).partial_fit(X[:9] + 0.01), "stress_")


@both_modes
def test_saved_and_pickled_models_give_equal_results(refine, tmp_path):
    model = fit(NOISY, refine, landmarks=40)
    model.save(tmp_path / "model")
    for loaded in [Isomap.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))]:
        assert (loaded.refine, loaded.stress_) == (refine, model.stress_)
        np.testing.assert_array_equal(loaded.embedding_, model.embedding_)
        np.testing.assert_array_equal(loaded.transform(QUERIES), model.transform(QUERIES))


@both_modes
def test_overflowing_query_raises(refine):
    with pytest.raises(ValueError, match="row 1 is too far"):
        fit(NOISY, refine).transform([[0, 0, 0], [1e100, 0, 0]])


@pytest.mark.parametrize("refine", [True, "Local", 1, ["local"]])
def test_unknown_mode_raises(refine):
    with pytest.raises(ValueError, match=r"refine.*None or one of"):
        fit(NOISY, refine)
