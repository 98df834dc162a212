"""Landmarks: their selection, their error estimate, and the diagnostics of a landmark model."""

import pickle
from functools import cache

import numpy as np
import pytest
from isospan import DictionaryFinder, Isomap, kernels
from scipy.spatial.distance import cdist, pdist, squareform
from shapes import assert_same, disparity, distance_after_rotation, patches, roll
from sklearn.datasets import load_digits

pytestmark = pytest.mark.filterwarnings("ignore:The number of connected components")

DATA = {
    "roll": lambda: roll(4500)[0],
    "patches": lambda: patches("china.jpg", 4500),
    "dark patches": lambda: patches("flower.jpg", 4500),
    "digits": lambda: load_digits().data,
    "heavy tails": lambda: np.random.default_rng(0).standard_t(3, (3000, 4)) * [4, 2, 1, 1],
}


@cache
def fit_exact_and_landmark(name):
    X = DATA[name]()
    return X, Isomap(n_neighbors=10).fit(X), Isomap(n_neighbors=10, landmarks=200).fit(X)


def test_landmark_embedding_approximates_exact_embedding():
    X, exact, model = fit_exact_and_landmark("roll")
    Y = model.embedding_
    assert distance_after_rotation(Y, exact.embedding_) < 0.001
    np.testing.assert_allclose(Y.mean(axis=0), 0, atol=1e-9)
    np.testing.assert_allclose(Y.T @ Y, np.diag(model.eigenvalues_), atol=1e-5)
    np.testing.assert_allclose(model.transform(X), Y, atol=1e-9)


@pytest.mark.parametrize("name", DATA)
def test_landmark_error_is_within_factor_of_two(name):
    _, exact, model = fit_exact_and_landmark(name)
    error = distance_after_rotation(model.embedding_, exact.embedding_)
    assert exact.landmark_error_ == 0
    assert error < 0.04
    assert error / 2 < model.landmark_error_ < 2 * error


@pytest.mark.parametrize("name", ["patches", "dark patches", "digits", "heavy tails"])
def test_sampled_diagnostics_approximate_all_pairs(name):
    _, exact, model = fit_exact_and_landmark(name)
    D, embedded = exact.dist_matrix_, pdist(model.embedding_)
    residual = 1 - np.corrcoef(squareform(D, checks=False), embedded)[0, 1] ** 2
    assert model.residual_variance()[1] == pytest.approx(residual, rel=0.15)
    E = (squareform(embedded) ** 2 - D**2) / 2
    E -= E.mean(axis=0)
    E -= E.mean(axis=1, keepdims=True)
    assert model.reconstruction_error() == pytest.approx(np.linalg.norm(E) / len(E), rel=0.15)


@pytest.mark.parametrize(("rows", "landmarks"), [(200, None), (1797, None), (1797, 100)])
def test_point_errors_against_all_pairs(rows, landmarks):
    X = load_digits().data[:rows]
    model = Isomap(n_neighbors=10, landmarks=landmarks).fit(np.vstack([X, X[:30]]))
    D, Y = model.dist_matrix_, model.embedding_
    expected = np.sqrt(((cdist(Y, Y) - D) ** 2).sum(axis=1) / (D**2).sum(axis=1))
    np.testing.assert_allclose(model.point_errors(), expected, rtol=1e-9 if rows == 200 else 0.15)


def test_rows_outside_the_fitted_component_have_no_point_error():
    X = np.vstack([roll(300)[0], roll(20)[0] + 1000])
    errors = Isomap(n_neighbors=8, disconnected="largest").fit(X).point_errors()
    np.testing.assert_array_equal(np.isnan(errors), np.arange(320) >= 300)


def test_nystrom_embedding_matches_definition():
    X = roll(500)[0]
    X = np.vstack([X, X[:100]])
    model = Isomap(n_neighbors=8, landmarks=16).fit(X)
    landmarks, D = model.landmarks_, model.dist_matrix_[model.landmarks_]
    weights = np.bincount(D.argmin(axis=0))
    centering, roots = np.eye(16) - weights / weights.sum(), np.sqrt(weights)[:, None]
    gram = -0.5 * roots * (centering @ D[:, landmarks] ** 2 @ centering.T) * roots.T
    values, vectors = np.linalg.eigh(gram)
    retained = np.argsort(-abs(values))[:4]
    Z = -0.5 * (D**2).T @ (vectors[:, retained] * roots / np.sqrt(abs(values[retained])))
    Z -= Z.mean(axis=0)
    values, vectors = np.linalg.eigh(Z * np.sign(values[retained]) @ Z.T)
    assert_same(model.embedding_, (vectors[:, -2:] * np.sqrt(values[-2:]))[:, ::-1], 1e-9)
    assert_same(Isomap(n_neighbors=8, landmarks=landmarks).fit_transform(X), model.embedding_, 1e-9)


@pytest.mark.parametrize("name", ["roll", "patches"])
def test_quantized_fit_is_invariant_to_row_order_and_pickling(name):
    X, _, model = fit_exact_and_landmark(name)
    order = np.random.default_rng(0).permutation(len(X))
    shuffled = Isomap(n_neighbors=10, landmarks=200).fit(X[order])
    np.testing.assert_array_equal(shuffled.embedding_, model.embedding_[order])
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.transform(X[:50] + 0.5), model.transform(X[:50] + 0.5))
    assert copy.landmark_error_ == model.landmark_error_


def test_too_few_landmarks_warns():
    with pytest.warns(UserWarning, match='landmarks="auto"'):
        Isomap(n_neighbors=10, landmarks=8).fit(load_digits().data)


def test_auto_adds_landmarks_until_the_error_is_met():
    # Enough rows that the strict fit's landmarks are clearly cheaper than an exact fit.
    X = roll(9000)[0]
    exact = Isomap(n_neighbors=10).fit(X)
    loose, strict, unreachable = (
        Isomap(n_neighbors=10, landmarks="auto", tol=tol).fit(X) for tol in (0, 3e-4, 1e-6)
    )
    assert len(loose.landmarks_) < len(strict.landmarks_)
    assert 0 < strict.landmark_error_ <= 3e-4 < loose.landmark_error_ <= 0.01
    assert distance_after_rotation(strict.embedding_, exact.embedding_) < 6e-4
    assert (unreachable.landmarks_, unreachable.landmark_error_) == (None, 0)
    np.testing.assert_array_equal(unreachable.embedding_, exact.embedding_)


@pytest.mark.parametrize("landmarks", [2200, 10**30, range(2200), 2199], ids=str)
def test_all_rows_as_landmarks_equals_exact_fit(landmarks):
    X = roll(2200)[0]
    Y = Isomap(n_neighbors=10, landmarks=landmarks).fit_transform(X)
    assert_same(Y, Isomap(n_neighbors=10).fit_transform(X), 1e-4 if landmarks == 2199 else 0)


def test_finder_selects_landmarks_without_being_modified():
    X, truth = roll(1500)
    finder = DictionaryFinder(kernels.RBF(0.05), max_size=60)
    model = Isomap(n_neighbors=10, landmarks=finder).fit(X)
    assert len(finder) == 0
    assert disparity(truth, model.embedding_) < 0.002
    order = np.lexsort(X.T[::-1])
    np.testing.assert_array_equal(
        model.landmarks_, order[finder.fill(X[order], strategy="max_error")]
    )
    finder.clear()
    finder.add_many([X[7], [0, 0, 0], X[3]])
    assert model.fit(X).landmarks_[:2].tolist() == [7, 3]


@pytest.mark.parametrize(
    ("landmarks", "cause"),
    [
        (2, "more than 2"),
        ([1, 1, 1, 2], "more than 2"),
        ([], "more than 2"),
        ([0, 1, 99], "row 99"),
    ],
)
def test_invalid_landmarks_raise(landmarks, cause):
    with pytest.raises(ValueError, match=cause):
        Isomap(landmarks=landmarks).fit(roll(50)[0])


def test_chain_of_short_edges_does_not_shrink_under_quantization():
    rng = np.random.default_rng(0)
    cloud, segment = rng.normal(size=(2600, 4)), np.zeros((1800, 4))
    cloud[0] = [cloud[:, 0].max(), 0, 0, 0]
    segment[:, 0] = cloud[0, 0] + rng.random(len(segment))
    Y, full = (
        Isomap(n_neighbors=30, landmarks=200, eigen_solver=solver).fit_transform(
            np.vstack([cloud, segment])
        )
        for solver in ("auto", "dense")
    )
    assert distance_after_rotation(Y, full) < 1e-4


@pytest.mark.parametrize("neighbors", [25, 150])
def test_quantization_adds_no_second_column_to_a_line(neighbors):
    along = np.random.default_rng(0).random(5000)
    Y = Isomap(n_neighbors=neighbors, landmarks=100).fit_transform(np.c_[along, 2 * along])
    assert_same(Y, np.c_[5**0.5 * (along - along.mean()), 0 * along], 1e-9)


@pytest.mark.filterwarnings("ignore:These landmarks")
def test_automatic_components_count_a_repeated_landmark_once():
    model = Isomap(n_components="auto", landmarks=[0, 1, 2] * 9).fit(load_digits().data[:200])
    assert model.n_components_ <= 2
