"""`Isomap.inverse_transform`, with and without smoothing."""

import pickle

import numpy as np
import pytest
from isospan import Isomap
from scipy import sparse
from scipy.spatial.distance import cdist
from shapes import roll


def make_counts(row_count):
    """Return Poisson counts of 40 bell-shaped responses along a line, and their rates."""
    rng = np.random.default_rng(0)
    rates = 20 * np.exp(-(((rng.random((row_count, 1)) - np.linspace(0, 1, 40)) / 0.2) ** 2))
    return rng.poisson(rates).astype(float), rates


@pytest.mark.parametrize("params", [{}, {"landmarks": 100}, {"metric_params": {"w": [1, 1, 1]}}])
def test_noise_free_data_is_interpolated(params):
    X = roll(2300)[0]
    model = Isomap(n_neighbors=10, **params).fit(X[300:])
    np.testing.assert_allclose(model.inverse_transform(model.embedding_), X[300:], atol=1e-12)
    errors = np.linalg.norm(model.inverse_transform(model.transform(X[:300])) - X[:300], axis=1)
    spacing = np.sqrt(89.4 * 21 / 2000)
    assert np.quantile(errors, 0.98) < spacing
    assert errors.max() < 1.5 * spacing
    assert np.median(errors) < 0.2 * spacing
    assert abs(model.inverse_transform([[1e6, 1e6]])).max() < 30
    with pytest.raises(ValueError, match="3 columns"):
        model.inverse_transform(X)


def test_regression_matches_weighted_least_squares():
    X = roll(600, noise=0.5)[0]
    model = Isomap(n_neighbors=8).fit(X[20:])
    points = model.transform(X[:20])
    actual = model.inverse_transform(points, smoothing=25)
    for point, distances, row in zip(points, cdist(points, model.embedding_), actual, strict=True):
        nearest = distances.argsort()[:25]
        weights = np.exp(-4 * (distances[nearest] / distances[nearest].max()) ** 2)
        weights /= weights.sum()
        mean = weights @ model.embedding_[nearest]
        centered = model.embedding_[nearest] - mean
        covariance = centered.T * weights @ centered
        covariance += 1e-3 * covariance.trace() * np.eye(2)
        slopes = np.linalg.solve(covariance, centered.T * weights @ X[20:][nearest])
        np.testing.assert_allclose(row, weights @ X[20:][nearest] + (point - mean) @ slopes, 1e-9)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_auto_smoothing_denoises_counts_within_their_range(container):
    X, rates = make_counts(800)
    model = Isomap(n_neighbors=15, n_components=1).fit(container(X[200:]))
    points = model.transform(container(X[:200]))
    smoothed, interpolated = (model.inverse_transform(points, smoothing=s) for s in ("auto", 0))
    assert ((smoothed - rates[:200]) ** 2).sum() < 0.3 * ((interpolated - rates[:200]) ** 2).sum()
    for rows in [smoothed, model.inverse_transform(3 * points)]:
        assert ((X[200:].min(axis=0) <= rows) & (rows <= X[200:].max(axis=0))).all()
    np.testing.assert_array_equal(model.inverse_transform(model.embedding_, smoothing=0), X[200:])
    restored = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(restored.inverse_transform(points), smoothed)


def test_smoothing_is_selected_again_after_partial_fit():
    X, rates = make_counts(600)
    model = Isomap(n_neighbors=15, n_components=1).fit(rates[:200])
    np.testing.assert_array_equal(model.inverse_transform(model.embedding_), rates[:200])
    smoothed = model.partial_fit(X[200:]).inverse_transform(model.embedding_[200:])
    assert abs(smoothed - rates[200:]).mean() < 0.5 * abs(X[200:] - rates[200:]).mean()


def test_auto_smoothing_on_dates(dataset):
    X = dataset("dates")["X"]
    test, train = np.split(X[np.random.default_rng(0).permutation(365)], [91])
    model = Isomap(n_neighbors=40).fit(train)
    points = model.transform(test)
    errors = [
        ((model.inverse_transform(points, smoothing=s) - test) ** 2).sum() for s in ("auto", 0)
    ]
    assert errors[0] <= 0.8 * errors[1]


@pytest.mark.parametrize("smoothing", ["auto", 0, 1, 2, 10**30])
@pytest.mark.parametrize("X", [[[1.0, 2.0]], [[1.0, 2.0], [1.0, 2.0], [3.0, 2.0]]])
def test_smoothing_of_few_rows_is_bounded(X, smoothing):
    rows = Isomap().fit(X).inverse_transform([[0, 0], [1e9, -1e9]], smoothing=smoothing)
    np.testing.assert_allclose(rows[:, 1], 2)
    assert ((rows[:, 0] > 0.9) & (rows[:, 0] < 3.1)).all()


@pytest.mark.parametrize("smoothing", [-1, 2.5, None, True, "none"])
def test_invalid_smoothing_is_rejected(smoothing):
    with pytest.raises(ValueError, match="smoothing"):
        Isomap().fit(roll(30)[0]).inverse_transform([[0, 0]], smoothing=smoothing)
