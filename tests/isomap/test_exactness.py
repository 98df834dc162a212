"""The accuracy of exact fits, with repeated eigenvalues and with quantized geodesics."""

import numpy as np
import pytest
from isospan import Isomap, classical_scaling
from scipy.spatial.distance import pdist, squareform
from shapes import assert_same, naive_scaling, patches, roll
from small_gaps import FAMILIES, make_input, measure_error

pytestmark = pytest.mark.filterwarnings("ignore:The number of connected components")


@pytest.mark.parametrize("solver", ["auto", "dense"])
@pytest.mark.parametrize("outliers", [3, 7])
def test_orthogonal_outliers_give_repeated_eigenvalue(outliers, solver):
    X = np.hstack([roll(1500)[0], np.zeros((1500, outliers))])
    X = np.vstack([X, X[0] + 3000 * np.eye(3 + outliers)[3:]])
    model = Isomap(n_neighbors=10, n_components=outliers, eigen_solver=solver).fit(X)
    expected = naive_scaling(model.dist_matrix_, outliers)[1][:outliers]
    assert expected[0] == pytest.approx(expected[outliers - 2])
    np.testing.assert_allclose(model.eigenvalues_, expected, rtol=1e-7)


def test_classical_scaling_finds_repeated_eigenvalue():
    D = squareform(pdist(np.random.default_rng(0).normal(size=(1500, 10))))
    D[:3] = D[:, :3] = 1000
    np.fill_diagonal(D, 0)
    Y = classical_scaling(D, 3)
    np.testing.assert_allclose((Y**2).sum(axis=0)[1:], 500_000, rtol=1e-7)


@pytest.mark.parametrize("shape", [(30, 17), (90, 50)])
def test_symmetric_grid_signs_are_independent_of_path_method(shape):
    X = np.indices(shape).reshape(2, -1).T * [0.1, 0.07]
    auto, dijkstra = (Isomap(n_neighbors=8, path_method=m).fit_transform(X) for m in ("auto", "D"))
    np.testing.assert_allclose(auto, dijkstra, atol=1e-6)


def make_chain(rng):
    angle = np.cumsum(rng.uniform(0.5, 1.5, 6000)) / 500
    return np.column_stack([np.cos(angle), np.sin(angle), angle]), 2, 1


def make_distant_clusters(rng):
    X = rng.random((4400, 2)) * [60, 30]
    X[2200:, 0] += 1e9
    return X, 8, 1


def make_thin_strip(rng):
    return np.column_stack([np.arange(4200) / 4200, 1e-5 * rng.random(4200)]), 300, 2


HARD_INPUTS = {
    "a long chain": make_chain,
    "a huge bridge": make_distant_clusters,
    "a tiny last column": make_thin_strip,
    "a roll": lambda rng: (roll(4500)[0], 10, 3),
    "noise": lambda rng: (rng.normal(size=(4200, 50)), 10, 4),
    "patches": lambda rng: (patches("flower.jpg", 4500), 10, 2),
    "a nearly square sheet": lambda rng: (rng.random((4500, 2)), 10, 2),
}


@pytest.mark.parametrize("name", HARD_INPUTS)
def test_each_column_is_within_1e_6_of_float64_solution(name):
    X, neighbors, components = HARD_INPUTS[name](np.random.default_rng(0))
    model = Isomap(n_neighbors=neighbors, n_components=components).fit(X)
    full = Isomap(n_neighbors=neighbors, n_components=components, eigen_solver="dense").fit(X)
    Y = full.embedding_
    sizes = np.linalg.norm(Y, axis=0)
    errors = np.linalg.norm(model.embedding_ - Y, axis=0)
    assert (errors < 1e-6 * np.maximum(sizes, sizes[0] / 10)).all()

    # Queries near the data, and beyond the range of the integer distance labels.
    for new in (X[::200] * 1.001, X[:40] + 50 * np.ptp(X, axis=0)):
        assert_same(model.transform(new), full.transform(new), 1e-5)


def test_gaussian_input_with_slow_convergence_meets_guarantee():
    X = np.random.default_rng(115).normal(size=(2000, 20))
    model = Isomap(n_neighbors=5, n_components=1).fit(X)
    assert_same(model.embedding_, naive_scaling(model.dist_matrix_, 1)[0], 1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_small_eigenvalue_gaps_meet_guarantee(family):
    """A sample of benches/isomap_accuracy.py."""
    for seed, row_count in [(0, 500), (1, 500), (0, 1200)]:
        assert measure_error(*make_input(family, seed, row_count))[0] < 1e-6


@pytest.mark.parametrize("family", ["heavy tails", "cube", "sphere"])
def test_small_eigenvalue_gaps_meet_guarantee_with_preconditioner(family):
    assert measure_error(*make_input(family, 0, 4200))[0] < 1e-6


def test_preconditioned_fit_finds_repeated_eigenvalue_of_outliers():
    X = np.hstack([roll(4200)[0], np.zeros((4200, 4))])
    X = np.vstack([X, X[0] + 300 * np.eye(7)[3:]])
    model, reference = (
        Isomap(n_neighbors=10, n_components=6, eigen_solver=solver).fit(X)
        for solver in ("auto", "dense")
    )
    assert np.isclose(reference.eigenvalues_, 300**2 * 2, rtol=1e-9).sum() == 3
    np.testing.assert_allclose(model.eigenvalues_, reference.eigenvalues_, rtol=1e-7)


def test_many_components_match_dense_solution():
    model = Isomap(n_neighbors=10, n_components=100)
    model.fit(np.random.default_rng(0).normal(size=(1200, 50)))
    Y, values, _ = naive_scaling(model.dist_matrix_, 100)
    assert model.n_iter_ > 1
    np.testing.assert_allclose(model.eigenvalues_, values[:100], rtol=1e-9)
    assert_same(model.embedding_, Y)
