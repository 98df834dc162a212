"""KernelRLS against exact Gaussian processes and a naive tracker."""

import pickle

import naive_dictionary as naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from isospan import KernelRLS
from isospan.kernels import RBF, Laplacian, Linear, Matern
from naive_dictionary import (
    compute_gram,
    compute_mse_decibels,
    get_kernel_name,
    predict_then_learn,
    uniform,
)
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

each_method = pytest.mark.parametrize("method", ["fit", "partial_fit"])


def make_surface(rows, seed=0):
    X = uniform(rows, 3, seed)
    return X, 5 + np.sin(4 * X[:, 0]) * X[:, 1] + np.random.default_rng(1).normal(0, 0.1, rows)


@each_method
@pytest.mark.parametrize("kernel", [RBF(8), 3 * Matern([1, 9, 4]) + Linear()], ids=get_kernel_name)
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_all_members_matches_exact_gaussian_process(method, kernel, intercept, weighted):
    X, y = make_surface(130)
    weights = 0.2 + uniform(1, 70, 2)[0] if weighted else np.ones(70)
    model = KernelRLS(kernel=kernel, alpha=0.05, fit_intercept=intercept)
    getattr(model, method)(X[:70], y[:70], weights)
    exact = naive.fit_gaussian_process(
        compute_gram(kernel, X, X), y[:70], 0.05 / weights, 0.05 / weights.mean(), intercept
    )
    assert len(model.components_) == 70
    assert_allclose(model.predict(X, return_std=True), exact, rtol=0, atol=1e-6)
    assert_allclose(model.predict(X[-3:], return_std=True)[1], exact[1][-3:], atol=1e-6)
    assert_allclose(kernel(X, model.components_) @ model.dual_coef_ + model.intercept_, exact[0])


@settings(max_examples=30)
@given(
    size=st.integers(2, 40),
    forgetting=st.sampled_from([1, 0.99, 0.9]),
    intercept=st.booleans(),
    seed=st.integers(0, 99),
)
def test_forgetting_and_replacement_match_naive_tracker(size, forgetting, intercept, seed):
    X, y = make_surface(120, seed)
    X[7], X[50], X[90] = X[3], 0, X[89]
    weights, kernel = 0.2 + uniform(1, 120, 2)[0], Laplacian(1)
    given = {"max_size": size, "tolerance": 0.1, "forgetting": forgetting}
    members, expected = naive.simulate_tracker(
        compute_gram(kernel, X, X), y, 0.1 / weights, **given, intercept=intercept
    )
    model = KernelRLS(kernel=kernel, alpha=0.1, fit_intercept=intercept, **given)
    assert_array_equal(model.partial_fit(X, y, weights).components_, X[members])
    assert_allclose(model.predict(X), expected, atol=1e-5)


@pytest.mark.parametrize("alpha", [0.3, "auto"])
def test_a_batch_fit_is_a_ridge_regression_on_its_members(alpha):
    X, y = make_surface(3000)
    model = KernelRLS(kernel=RBF(5), max_size=25, alpha=alpha).fit(X, np.c_[y, X[:, 0]])
    members = model.components_
    features = np.c_[np.ones(3000), RBF(5)(X, members)]
    penalty = np.pad(model.alpha_ * RBF(5)(members, members), (1, 0))
    expected = np.linalg.solve(features.T @ features + penalty, features.T @ np.c_[y, X[:, 0]])
    assert_allclose(np.vstack([model.intercept_, model.dual_coef_]), expected, atol=1e-8)


def test_alpha_maximizes_marginal_likelihood():
    X, y = make_surface(150)
    K = RBF(8)(X, X)

    def cost(alpha):
        covariance = K + alpha * np.eye(150)
        return 150 * np.log(y @ np.linalg.solve(covariance, y)) + np.linalg.slogdet(covariance)[1]

    y -= 5
    best = min(np.geomspace(1e-3, 10, 200), key=cost)
    assert_allclose(KernelRLS(kernel=RBF(8), fit_intercept=False).fit(X, y).alpha_, best, rtol=0.05)


@settings(max_examples=4)
@given(
    cuts=st.sets(st.integers(1, 1099), max_size=12),
    forgetting=st.sampled_from([1, 0.99]),
    is_sorted=st.booleans(),
)
def test_any_split_of_a_default_stream_gives_the_same_model(cuts, forgetting, is_sorted):
    X, y = make_surface(1100)
    X[:, 2] = np.arange(1100) ** 2 if is_sorted else X[:, 2]
    unsplit, split = (KernelRLS(max_size=30, forgetting=forgetting) for _ in range(2))
    cuts = sorted(cuts | {1, 2, 511, 512, 513})
    for rows, targets in zip(np.split(X, cuts), np.split(y, cuts), strict=True):
        split = pickle.loads(pickle.dumps(split.partial_fit(rows, targets)))
    expected = unsplit.partial_fit(X, y).predict(X, return_std=True)
    assert_array_equal(split.predict(X, return_std=True), expected)


@each_method
def test_a_weight_of_zero_leaves_a_row_out(method):
    X, y = make_surface(300)
    retained = np.arange(300) % 3 > 0
    weighted = getattr(KernelRLS(), method)(np.where(retained[:, None], X, 50), y, retained)
    assert_allclose(
        weighted.predict(X), getattr(KernelRLS(), method)(X[retained], y[retained]).predict(X)
    )


@pytest.mark.parametrize(
    ("given", "pattern"),
    [
        ({"alpha": -1}, "alpha must be at least 0"),
        ({"alpha": "best"}, "alpha must be a real number or 'auto'"),
        ({"forgetting": 0}, "forgetting must be above 0 and at most 1"),
        ({"forgetting": np.nan}, "forgetting must be above 0"),
        ({"fit_intercept": "no"}, "fit_intercept must be True or False"),
        ({"max_size": 2.5}, "max_size must be an integer"),
        ({"tolerance": 0}, "tolerance must be positive"),
    ],
)
def test_invalid_parameters_raise(given, pattern):
    with pytest.raises(ValueError, match=pattern):
        KernelRLS(**given).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize(
    ("weights", "pattern"),
    [([1, -1], "row 1"), ([1, np.nan], "NaN"), ([1], "1 weights"), ([0, 0], "all zero")],
)
def test_invalid_weights_raise(weights, pattern):
    with pytest.raises(ValueError, match=pattern):
        KernelRLS().fit([[0], [1]], [0, 1], weights)


def make_lagged(series, lags):
    return sliding_window_view(np.r_[np.zeros(lags - 1), series], lags).copy()


def test_the_published_errors_of_the_tracker(dataset):
    data = {key: series.ravel() for key, series in dataset("kafbox").items()}
    channel = make_lagged(data["channel_in"], 4), data["channel_out"]
    lorenz = make_lagged(data["lorenz"][:-1], 6), data["lorenz"][1:]
    for (X, y), width, alpha, forgetting, published in [
        (channel, 3.1, 0.015, 0.995, -10.41),
        (lorenz, 32, 1e-6, 1, -56.82),
    ]:
        model = KernelRLS(kernel=RBF(0.5 / width**2), max_size=100, tolerance=1e-6)
        model.set_params(alpha=alpha, forgetting=forgetting, fit_intercept=False)
        assert compute_mse_decibels(predict_then_learn(model, X, y, 1000)[0]) < published + 0.2


@pytest.mark.parametrize(("drift", "max_error"), [("turn", 0.02), ("jump", 0.02), ("move", 0.035)])
def test_error_and_coverage_under_drift(drift, max_error):
    rng, t = np.random.default_rng(0), np.arange(6000)
    X = rng.uniform(-2, 2, (6000, 2))
    X[:, 0] += t / 100 * (drift == "move")
    phase = {"turn": 2 * np.pi * t / 4000, "jump": np.pi * (t >= 3000), "move": 0}[drift]
    y = np.sin(2 * X[:, 0] + phase) * np.cos(X[:, 1]) + rng.normal(0, 0.1, 6000)
    model = KernelRLS(kernel=RBF(1), max_size=100, tolerance=1e-3, alpha=0.03, forgetting=0.999)
    errors, deviations = predict_then_learn(model, X, y, 4000)
    assert np.mean(errors**2) <= max_error
    assert 0.92 <= np.mean(np.abs(errors) < 1.96 * deviations) <= 0.98


def test_outlier_target_barely_widens_intervals():
    X, y = make_surface(3000)
    clean = KernelRLS(max_size=60, forgetting=0.999).fit(X, y).predict(X, return_std=True)[1]
    y[2000] += 20
    contaminated = KernelRLS(max_size=60, forgetting=0.999).fit(X, y).predict(X, return_std=True)[1]
    assert np.median(contaminated / clean) < 1.6  # Without clipping the ratio is 4.


def test_memory_does_not_grow_with_the_stream():
    model = KernelRLS(max_size=20)
    sizes = [len(pickle.dumps(model.partial_fit(*make_surface(5000, seed)))) for seed in range(3)]
    # The number of retained rows varies between two prunings. 5,000 rows take 200 kB.
    assert max(sizes) < 80_000
