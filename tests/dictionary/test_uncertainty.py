"""The predictive standard deviation and covariance of KernelRLS."""

import pickle

import numpy as np
import pytest
from isospan import KernelRLS
from isospan.kernels import RBF
from naive_dictionary import uniform
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as gp


def make_sine(row_count, noise, seed=0):
    X = 6 * uniform(row_count, 1, seed)
    return X, np.sin(X[:, 0]) + np.random.default_rng(seed + 1000).normal(0, noise, row_count)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("kernel", [RBF(8), gp.RBF(0.25)])
def test_covariance_matches_exact_gaussian_process(method, kernel):
    X, y, queries = uniform(60, 3), uniform(60, 1, 1)[:, 0], uniform(40, 3, 2)
    model = getattr(KernelRLS(kernel=kernel, alpha=0.05, fit_intercept=False), method)(X, y)
    exact = GaussianProcessRegressor(gp.RBF(0.25), alpha=0.05, optimizer=None).fit(X, y)
    expected_mean, expected = exact.predict(queries, return_cov=True)
    signal_variance = y @ exact.alpha_ / 60
    mean, covariance = model.predict(queries, return_cov=True, include_noise=False)
    assert_allclose(mean, expected_mean, atol=1e-6)
    assert_allclose(covariance / signal_variance, expected, atol=1e-6)
    noisy = model.predict(queries, return_cov=True)[1]
    assert_allclose(noisy / signal_variance, expected + 0.05 * np.eye(40), atol=1e-6)


@pytest.mark.parametrize(
    "parameters", [{}, {"forgetting": 0.99}, {"kernel": RBF(1), "alpha": 0, "fit_intercept": False}]
)
@pytest.mark.parametrize("include_noise", [False, True])
def test_covariance_agrees_with_std(parameters, include_noise):
    X, y = make_sine(200, 0.2)
    model = KernelRLS(max_size=8, **parameters).fit(X, np.c_[y, 9 * y**2], 1 + X[:, 0])
    queries = np.r_[X[:30], X[:1], [[20]]]
    std = model.predict(queries, return_std=True, include_noise=include_noise)[1]
    covariance = model.predict(queries, return_cov=True, include_noise=include_noise)[1]
    assert covariance.shape == (32, 32, 2)
    assert_allclose(np.diagonal(covariance).T, std**2, rtol=1e-6)
    assert_array_equal(covariance, covariance.swapaxes(0, 1))
    assert np.linalg.eigvalsh(covariance[..., 0]).min() > -1e-9
    assert np.isclose(covariance[0, 30, 0], covariance[0, 0, 0]) != include_noise


def test_std_and_covariance_are_exclusive():
    with pytest.raises(ValueError, match="at most one of return_std and return_cov"):
        KernelRLS().fit([[0], [1]], [0, 1]).predict([[0]], True, True)


@pytest.mark.parametrize(
    "kernel",
    [None, RBF(0.5), gp.RBF() + gp.WhiteKernel(0.09), RBF(0.5) + 0.5 * gp.WhiteKernel(0.18)],
)
def test_std_follows_the_noise_despite_a_tiny_alpha(kernel):
    X, y = make_sine(200, 0.3)
    model = KernelRLS(kernel=kernel, alpha=1e-10).fit(X[:190], y[:190])
    model = pickle.loads(pickle.dumps(model)).partial_fit(X[190:], y[190:])
    assert_allclose(model.predict(X, return_std=True)[1], 0.33, rtol=0.3)


def test_white_kernel_adds_to_alpha():
    X, y = make_sine(100, 0.3)
    kernel = 2 * gp.RBF() + gp.WhiteKernel(0.09)
    model = KernelRLS(kernel=kernel, alpha=0.01, fit_intercept=False).fit(X, y)
    exact = GaussianProcessRegressor(kernel, alpha=0.01, optimizer=None).fit(X, y)
    assert_allclose(model.alpha_, 0.1)
    assert_allclose(model.predict(X), exact.predict(X), atol=1e-4)


@pytest.mark.parametrize("row_count", [10, 30])
def test_intervals_cover_with_few_rows(row_count):
    def compute_coverage(seed):
        X, y = make_sine(row_count + 200, 0.3, seed)
        mean, std = KernelRLS().fit(X[:row_count], y[:row_count]).predict(X[row_count:], True)
        return np.mean(np.abs(y[row_count:] - mean) < 1.96 * std)

    assert 0.91 < np.mean([compute_coverage(seed) for seed in range(40)]) < 0.99


def test_expected_improvement_minimizes_branin():
    def branin(X):
        a, b = 15 * X[:, 0] - 5, 15 * X[:, 1]
        square = (b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6) ** 2
        return square + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10

    def minimize(seed):
        X, candidates = uniform(5, 2, seed), uniform(5000, 2, seed + 100)
        while len(X) < 35:
            model = KernelRLS().fit(X, branin(X))
            mean, std = model.predict(candidates, return_std=True, include_noise=False)
            z = (branin(X).min() - mean) / std
            X = np.r_[X, candidates[[np.argmax(std * (z * norm.cdf(z) + norm.pdf(z)))]]]
        return branin(X).min() - 0.397887

    assert np.median([minimize(seed) for seed in range(3)]) < 0.05
