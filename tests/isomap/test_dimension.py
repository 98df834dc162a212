"""`estimate_dimension` against its formula."""

import numpy as np
import pytest
from isospan import estimate_dimension
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import kneighbors_graph

X = np.tanh(np.random.default_rng(0).normal(size=(120, 3)) @ np.arange(15.0).reshape(3, 5) ** 0.1)


def compute_expected(distances, k):
    nearest = np.sort(distances, axis=1)[:, 1 : k + 1]
    return 1 / np.log(nearest[:, -1:] / nearest[:, :-1]).mean()


@pytest.mark.parametrize(
    ("metric", "convert"),
    [
        ("cityblock", np.asarray),
        ("cityblock", sparse.csr_array),
        ("precomputed", lambda rows: cdist(rows, rows, "cityblock")),
        (lambda a, b: abs(a - b).sum(), np.asarray),
    ],
)
def test_estimate_equals_formula_and_counts_duplicates_once(metric, convert):
    expected = [compute_expected(cdist(X, X, "cityblock"), k) for k in (10, 20, 50)]
    actual = estimate_dimension(convert(np.vstack([X, X[:40], X[:5]])), metric=metric)
    np.testing.assert_allclose(actual, expected, rtol=1e-9)


def test_integer_n_neighbors_returns_float():
    actual = estimate_dimension(X, n_neighbors=np.int64(2))
    assert type(actual) is float
    assert actual == pytest.approx(compute_expected(cdist(X, X), 2), rel=1e-9)
    assert estimate_dimension(X, n_neighbors=np.array([9, 2]))[1] == actual


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        (X, {"n_neighbors": 1}, "at least 2"),
        (X, {"n_neighbors": []}, "at least 2"),
        (X, {"n_neighbors": 2.5}, "n_neighbors"),
        (np.tile(X[:50], (2, 1)), {}, r"distinct samples \(50\)"),
        (kneighbors_graph(X, 5, mode="distance"), {"metric": "precomputed"}, "distances to only"),
        (np.vstack([X, [*X[0, :4], np.nan]]), {"metric": "nan_euclidean"}, "at distance 0"),
    ],
)
def test_invalid_input_raises(samples, options, message):
    with pytest.raises(ValueError, match=message):
        estimate_dimension(samples, **options)
