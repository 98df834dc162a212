"""KernelRLS with default settings, on raw data."""

import numpy as np
import pytest
from isospan import KernelRLS
from isospan.kernels import Linear, Polynomial
from naive_dictionary import predict_then_learn, uniform
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_predict, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

each_method = pytest.mark.parametrize("method", ["fit", "partial_fit"])


def cross_validated_r2(model, X, y):
    folds = KFold(5, shuffle=True, random_state=0)
    return r2_score(y, cross_val_predict(model, X, y, cv=folds))


def test_diabetes_with_and_without_a_scaler():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    assert cross_validated_r2(KernelRLS(), X, y) > 0.45
    assert cross_validated_r2(make_pipeline(StandardScaler(), KernelRLS()), X, y) > 0.45


@pytest.mark.parametrize(
    ("table", "min_score"),
    {
        "abalone": 0.52,
        "trump": 0.91,
        "chick": 0.74,
        "fair": 0.03,
        "randhie": 0.02,
        "engel": 0.61,
        "star98": 0.71,
        "sp500": -0.03,
    }.items(),
)
def test_raw_public_tables(dataset, table, min_score):
    if table == "abalone":
        X, y = dataset(table)["X"], dataset(table)["y"]
    else:
        X, y = np.split(dataset("regression")[table], [-1], axis=1)
    assert cross_validated_r2(KernelRLS(), X, y) >= min_score


@each_method
@pytest.mark.parametrize("shape", [(3, 1), (5, 3), (10, 2), (20, 50), (60, 5), (200, 10)])
def test_pure_noise_is_predicted_about_as_well_as_by_the_mean(method, shape):
    def r2_deficit(seed):
        rng, rows = np.random.default_rng(seed), shape[0]
        X, y = rng.normal(size=(rows + 300, shape[1])), rng.normal(size=rows + 300)
        predicted = getattr(KernelRLS(), method)(X[:rows], y[:rows]).predict(X[rows:])
        return r2_score(y[rows:], np.full(300, y[:rows].mean())) - r2_score(y[rows:], predicted)

    assert np.median([r2_deficit(seed) for seed in range(21)]) <= 0.03


@each_method
def test_the_units_of_the_columns_and_of_the_target_do_not_matter(method):
    X = uniform(200, 3)
    y = np.sin(5 * X[:, 0]) + X[:, 1] + uniform(200, 1, 1)[:, 0] / 5
    other = np.c_[X * [1e-6, 1, 1e9] + [0, 1e4, 0], np.full(200, 7)]
    mean, std = getattr(KernelRLS(), method)(X, y).predict(X, return_std=True)
    actual = getattr(KernelRLS(), method)(other, 1e8 * y + 3e9).predict(other, return_std=True)
    assert_allclose(actual, [1e8 * mean + 3e9, 1e8 * std], rtol=1e-4)


@each_method
def test_sparse_rows_give_the_dense_model(method):
    X = uniform(200, 90) * (uniform(200, 90, 1) < 0.05)
    y = X[:, :30].sum(axis=1) + uniform(200, 1, 2)[:, 0]
    dense = getattr(KernelRLS(), method)(X, y)
    model = getattr(KernelRLS(), method)(sparse.csr_array(X), y)
    assert model.kernel_ == dense.kernel_
    assert_allclose(model.predict(X), dense.predict(X), atol=1e-8)


@each_method
def test_intervals_cover_on_heavy_tailed_columns(method):
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 2, (10_000, 6))
    y = np.log(X[:, 0]) + np.tanh(X[:, 1]) + rng.normal(0, 0.3, 10_000)
    model = getattr(KernelRLS(max_size=150), method)(X[:8000], y[:8000])
    mean, std = model.predict(X[8000:], return_std=True)
    assert 0.92 < np.mean(np.abs(mean - y[8000:]) < 1.96 * std) < 0.99


def test_duplicate_rows_do_not_bias_alpha():
    X, y = load_diabetes(return_X_y=True)
    model = KernelRLS().fit(np.repeat(X[:200], 3, axis=0), np.repeat(y[:200], 3))
    assert model.score(X[200:], y[200:]) > 0.4


def test_a_stream_works_from_its_first_row():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    errors, deviations = predict_then_learn(KernelRLS(), X, y, 1)
    running_mean = np.cumsum(y)[:-1] / np.arange(1, len(y))
    assert np.mean(errors[:50] ** 2) < 1.1 * np.mean((running_mean - y[1:])[:50] ** 2)
    assert np.mean(errors[100:] ** 2) < 0.6 * y.var()
    assert 0.9 < np.mean(np.abs(errors) < 1.96 * deviations) < 0.99


@each_method
def test_members_cover_a_sorted_stream(method):
    X = np.linspace(0, 10, 5000)[:, None]
    model = getattr(KernelRLS(max_size=20), method)(X, np.sin(X[:, 0]))
    assert model.components_.min() < 1 and model.components_.max() > 9
    assert np.sqrt(np.mean((model.predict(X) - np.sin(X[:, 0])) ** 2)) < 0.02


def test_a_cubic_kernel_on_raw_columns_beats_the_mean():
    model = KernelRLS(kernel=Polynomial(coef0=1, degree=3))
    X, y = load_breast_cancer(return_X_y=True)
    assert model.fit(X, y).score(X, y) > 0.7
    train, test = train_test_split(np.arange(len(y)), random_state=0)
    assert model.fit(X[train], y[train]).score(X[test], y[test]) > 0.7


@each_method
def test_the_scale_of_a_linear_kernel_does_not_matter(method):
    X = uniform(300, 4)
    y = X @ [1, -2, 3, 0] + uniform(300, 1, 1)[:, 0]
    plain = getattr(KernelRLS(kernel=Linear()), method)(X, y)
    small = getattr(KernelRLS(kernel=Linear()), method)(0.005 * X, y)
    assert plain.score(X, y) > 0.9
    assert_allclose(small.predict(0.005 * X), plain.predict(X), atol=1e-6)


def test_forgetting_follows_a_change_of_sign():
    X = uniform(4000, 1) * 6
    y = np.sin(X[:, 0]) * np.repeat([1, -1], 2000)
    model = KernelRLS(forgetting=0.99).fit(X, y)
    assert np.sqrt(np.mean((model.predict(X) + np.sin(X[:, 0])) ** 2)) < 0.03


@each_method
def test_constant_columns_and_targets(method):
    mean, std = getattr(KernelRLS(), method)(uniform(40, 2), np.full(40, 3)).predict([[0, 9]], True)
    assert (mean, std) == (3, 0)
    model = getattr(KernelRLS(), method)(np.ones((40, 2)), np.arange(40))
    assert_allclose(model.predict([[1, 1], [5, 5]]), 19.5)


@pytest.mark.parametrize("shape", ["trend", "step"])
def test_forgetting_follows_the_level_and_its_intervals_cover(shape):
    X, t = uniform(3000, 1) * 6, np.arange(3000)
    level = t / 200 if shape == "trend" else 10.0 * (t > 1000)
    y = level + np.sin(X[:, 0]) + np.random.default_rng(1).normal(0, 0.1, 3000)
    model = KernelRLS(forgetting=0.99)
    errors, deviations = predict_then_learn(model, X, y, 2000)
    assert np.sqrt(np.mean(errors**2)) < 0.2
    assert 0.9 < np.mean(np.abs(errors) < 1.96 * deviations) < 0.99
    assert abs(model.intercept_ - level[-1]) < 1


@pytest.mark.parametrize("column", [0, 2])
def test_outlier_cells_do_not_degrade_a_stream(column):
    X = np.c_[uniform(4200, 2), np.full(4200, 5.0)]
    y = np.sin(4 * X[:, 0]) * X[:, 1]
    X[1000::100, column] = 1e4
    model = KernelRLS(max_size=40).partial_fit(X[:1000], y[:1000])
    model.partial_fit(X[1000:], y[1000:])
    assert model.score(X[:1000], y[:1000]) > 0.9999
