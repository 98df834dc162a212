"""KernelRLS with no penalty, intercept or forgetting."""

from functools import partial

import naive_dictionary as naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from isospan import KernelRLS
from isospan.kernels import RBF, Linear
from naive_dictionary import BUILTIN_KERNELS, compute_gram, get_kernel_name, uniform
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

engel = partial(KernelRLS, max_size=1000, tolerance=1e-3, alpha=0, fit_intercept=False)


@pytest.mark.parametrize("kernel", BUILTIN_KERNELS, ids=get_kernel_name)
@pytest.mark.parametrize(("size", "targets"), [(3, 1), (45, 11)])
def test_matches_engel_least_squares(kernel, size, targets):
    X, y = uniform(250, 6) * 2, uniform(250, targets, 1)
    X[5], X[9] = 0, X[2]
    K = compute_gram(kernel, X, X)
    members, weights = naive.fit_least_squares(K, y, size, 1e-3)
    model = engel(kernel=kernel, max_size=size).partial_fit(X, y)
    assert_array_equal(model.components_, X[members])
    assert_allclose(model.predict(X), K[:, members] @ weights, atol=1e-8)
    assert_allclose(model.predict(X), K[:, members] @ model.dual_coef_, atol=1e-9)


@given(cuts=st.sets(st.integers(1, 399), max_size=30), size=st.integers(2, 90))
def test_any_split_gives_the_same_model(cuts, size):
    X, y, cuts = uniform(400, 3), uniform(400, 2, 1), sorted(cuts)
    unsplit, split = (engel(kernel=RBF(3), max_size=size) for _ in range(2))
    for rows, targets in zip(np.split(X, cuts), np.split(y, cuts), strict=True):
        split.partial_fit(rows, targets).predict(rows)
    assert_array_equal(split.predict(X), unsplit.partial_fit(X, y).predict(X))


def test_mackey_glass_matches_the_published_result(dataset):
    series = dataset("mg30")["X"].ravel()
    X, y = sliding_window_view(np.r_[np.zeros(10), series[:-1]], 11), series[1:]
    model = engel(kernel=RBF(1 / 0.72), tolerance=5e-3)
    errors, _ = naive.predict_then_learn(model, X, y, 1000)
    assert round(naive.compute_mse_decibels(errors), 2) == -45.61
    assert len(model.components_) == 306


@pytest.mark.parametrize("tolerance", [1e-3, 1e-6, 1e-9])
def test_sorted_input_stays_accurate(tolerance):
    X = np.linspace(0, 10, 20_000)[:, None]
    model = engel(kernel=RBF(1), tolerance=tolerance).partial_fit(X, np.sin(X[:, 0]))
    assert np.abs(model.predict(X) - np.sin(X[:, 0])).max() < 0.007


def test_a_million_updates_do_not_drift():
    X, noise = uniform(1_000_000, 1) * 6, uniform(1_000_000, 1, 1)[:, 0] - 0.5
    X[:10, 0] = np.linspace(0, 6, 10)
    y = np.sin(X[:, 0]) + noise
    model = engel(kernel=RBF(0.5), max_size=10).partial_fit(X, y)
    assert_allclose(model.dual_coef_, np.linalg.lstsq(RBF(0.5)(X, X[:10]), y)[0], atol=1e-9)


def test_a_batch_fit_is_least_squares_on_members_from_all_the_rows():
    X, weights = np.linspace(0, 10, 900)[:, None], uniform(900, 1)
    y = np.sin(X[:, 0]) + uniform(900, 1, 1)[:, 0]
    model = engel(kernel=RBF(1), max_size=12).fit(X, y, weights[:, 0] ** 2)
    assert np.ptp(model.components_) > 8
    features = RBF(1)(X, model.components_)
    assert_allclose(model.dual_coef_, np.linalg.lstsq(weights * features, weights[:, 0] * y)[0])


def test_samples_with_no_features_predict_zero():
    with pytest.warns(UserWarning, match="has no members"):
        model = engel(kernel=Linear()).fit(np.zeros((3, 2)), [1, 2, 3])
    assert model.predict([[1, 1]]).tolist() == [0]
    assert model.partial_fit([[2, 0]], [4]).predict([[1, 1]]).tolist() == [2]


@pytest.mark.parametrize(
    ("y", "pattern"),
    [
        ([1, np.nan], "row 1 is NaN"),
        ([1, 1e200], "below 1e150"),
        ([1], "2 samples, but targets for 1"),
        (np.ones((2, 3)), "has 1 targets, but 3"),
        (1.0, "each row"),
        (np.ma.masked_equal([1.0, 2.0], 2), "masked"),
    ],
)
def test_invalid_targets_leave_model_unchanged(y, pattern):
    model = engel().fit([[0.0]], [1.0])
    with pytest.raises(ValueError, match=pattern):
        model.partial_fit([[5.0], [9.0]], y)
    assert model.dual_coef_.tolist() == [1]
