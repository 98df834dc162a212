"""The kernel that KernelRLS fits, the members that it selects, and its robustness."""

import pickle

import numpy as np
import pytest
from isospan import EmpiricalKernelMap, KernelRLS
from isospan.kernels import RBF, Linear
from naive_dictionary import uniform
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_friedman1
from sklearn.metrics import r2_score, root_mean_squared_error
from sklearn.model_selection import KFold, ShuffleSplit, cross_val_predict, cross_val_score


def make_wave(row_count=1500, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (row_count, 2))
    return X, np.sin(2 * X[:, 0]) + rng.normal(0, 0.1, row_count)


@pytest.mark.parametrize(("periods", "column_count"), [(10, 1), (30, 1), (15, 4)])
def test_short_length_scale_is_found(periods, column_count):
    X = uniform(2500, column_count)
    y = np.sin(2 * np.pi * periods * X[:, 0]) + np.random.default_rng(1).normal(0, 0.1, 2500)
    assert KernelRLS().fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.97


def test_sunspot_forecast_reaches_minimum_score():
    table = pytest.importorskip("statsmodels.datasets.sunspots").load_pandas().data
    X, y = table[["YEAR"]], table["SUNACTIVITY"]
    folds = KFold(5, shuffle=True, random_state=0)
    assert r2_score(y, cross_val_predict(KernelRLS(), X, y, cv=folds)) > 0.85


def test_importances_identify_relevant_columns():
    X, y = make_friedman1(1500, 25, noise=1, random_state=0)
    model = KernelRLS().fit(X[:600], y[:600])
    importances = model.feature_importances_
    assert_allclose(importances.sum(), 1)
    assert importances[:5].min() > importances[5:].max() >= 0
    assert root_mean_squared_error(y[600:], model.predict(X[600:])) < 1.15
    assert not hasattr(KernelRLS(kernel=RBF()).fit(X[:9], y[:9]), "feature_importances_")


def test_fitted_kernel_takes_raw_rows_and_can_be_reused(tmp_path):
    X, y = make_wave(300)
    X = np.exp(3 * X)
    model = KernelRLS().fit(X, y)
    kernel, expected = pickle.loads(pickle.dumps(model.kernel_)), model.predict(X)
    actual = kernel(X, model.components_) @ model.dual_coef_ + model.intercept_
    assert_allclose(actual, expected, atol=1e-8)
    assert root_mean_squared_error(np.sin(2 * np.log(X[:, 0]) / 3), expected) < 0.04
    for original in [model, KernelRLS(kernel=kernel).fit(X, y)]:
        original.save(tmp_path / "model")
        loaded = KernelRLS.load(tmp_path / "model")
        assert loaded.get_params() == original.get_params() and loaded.kernel_ == kernel
        assert_array_equal(loaded.predict(X), original.predict(X))
        assert_allclose(loaded.predict(X), expected, atol=1e-2)


@pytest.mark.parametrize("row_count", [40, 3000])
def test_fit_is_independent_of_row_order_and_thread_count(row_count):
    X, y = make_wave(row_count)
    X, weights = X.round(1), 1 + np.arange(row_count) % 3
    order = np.random.default_rng(0).permutation(row_count)
    expected = KernelRLS(max_size=30, n_jobs=1).fit(X, y, weights)
    actual = KernelRLS(max_size=30, n_jobs=3).fit(X[order], y[order], weights[order])
    assert_array_equal(actual.predict(X, return_std=True), expected.predict(X, return_std=True))


@pytest.mark.parametrize("target_count", [2, 9])
def test_each_target_contributes_its_columns(target_count):
    X = uniform(500, 6)
    Y = np.sin(6 * X[:, np.arange(target_count) % 2]) + 0.2 * uniform(500, target_count, 1)
    Y *= np.geomspace(1e-6, 1e6, target_count)
    model = KernelRLS().fit(X[:300], Y[:300])
    assert model.score(X[300:], Y[300:]) > 0.98
    assert model.feature_importances_[:2].min() > 0.3


def test_high_dimensional_sparse_rows_give_accurate_sparse_model():
    rng = np.random.default_rng(0)
    dense = rng.uniform(0, 1, (900, 2))
    words = sparse.random_array((900, 50_000), density=4e-4, rng=rng)
    X = sparse.hstack([words, dense], format="csr")
    y = 3 * dense[:, 0] + dense[:, 1] ** 2 + rng.normal(0, 0.1, 900)
    model = KernelRLS().fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.97 and sparse.issparse(model.components_)


@pytest.mark.parametrize("kernel", [None, RBF(0.1)])
def test_selection_does_not_overfit_heavy_tailed_noise(kernel):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2000, 8)), rng.standard_t(3, 2000)
    assert KernelRLS(kernel=kernel).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > -0.02


@pytest.mark.xfail(raises=AssertionError, reason="mean R^2 is 0.112, against 0.158 when fixed")
def test_fitted_kernel_does_not_overfit_heavy_tailed_target():
    table = pytest.importorskip("statsmodels.datasets.star98").load_pandas()
    X, y = table.exog, table.endog["NABOVE"]
    splits = ShuffleSplit(12, test_size=0.3, random_state=0)
    fixed_kernel = EmpiricalKernelMap().fit(X).kernel_
    actual, baseline = (
        cross_val_score(KernelRLS(kernel=kernel), X, y, cv=splits).mean()
        for kernel in [None, fixed_kernel]
    )
    assert actual > baseline - 0.03


def test_kernel_is_fitted_to_noiseless_exponential_target():
    X = np.random.default_rng(0).normal(size=(300, 6))
    assert KernelRLS().fit(X, np.exp(2 * X[:, 0])).feature_importances_[0] > 0.9


def test_members_concentrate_where_the_target_varies():
    X = uniform(3000, 2) * 10
    y = np.sin(3 * X[:, 0]) * np.exp(-((X - 2) ** 2).sum(axis=1) / 2)
    assert KernelRLS(kernel=RBF(3), max_size=30).fit(X, y).score(X, y) > 0.95


def test_automatic_size_follows_the_difficulty():
    assert len(KernelRLS().fit(*make_wave()).components_) < 100
    X = uniform(900, 3)
    y = np.sin(15 * X).prod(axis=1)
    model = KernelRLS(kernel=RBF(30)).fit(X, y)
    member_count = len(model.components_)
    assert member_count > 600
    assert len(model.partial_fit(X[:20] + 0.01, y[:20]).components_) == member_count
    assert len(KernelRLS(kernel=RBF(30)).partial_fit(X, y).components_) == 300


@pytest.mark.parametrize("sentinels", [[-9999], [1e9, -9999, -9999, 999]])
def test_sentinel_cells_are_harmless(sentinels):
    X, y = make_wave()
    dirty = X.copy()
    dirty[: len(sentinels), 0] = sentinels
    assert KernelRLS().fit(dirty, y).score(X, y) > 0.975
    clean_gammas, gammas = (EmpiricalKernelMap().fit(rows).kernel_.gamma for rows in (X, dirty))
    assert_allclose(gammas, clean_gammas, rtol=0.02)


@pytest.mark.parametrize("kernel", [None, RBF(1)])
@pytest.mark.parametrize("outliers", [[1000], [-1e9, 500, 400, 30]])
def test_outlier_targets_are_ignored(kernel, outliers):
    X, y = make_wave()
    dirty = np.r_[outliers, y[len(outliers) :]]
    mean, std = KernelRLS(kernel=kernel).fit(X, dirty).predict(X, return_std=True)
    assert_allclose([root_mean_squared_error(y, mean), np.median(std)], 0.1, rtol=0.1)


def test_narrow_peak_is_not_an_outlier():
    X = uniform(1000, 1)
    y = 100.0 * (np.abs(X[:, 0] - 0.5) < 0.01) + uniform(1000, 1, 1)[:, 0]
    assert KernelRLS().fit(X, y).predict([[0.5]]) > 80


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_scale_of_the_weights_does_not_matter(method):
    X, y = make_wave(300)
    expected = getattr(KernelRLS(), method)(X, y).predict(X, return_std=True)
    actual = getattr(KernelRLS(), method)(X, y, np.full(300, 1 / 5000)).predict(X, return_std=True)
    assert_allclose(actual, expected, atol=1e-3)


@pytest.mark.parametrize("kernel", [Linear(), np.dot])
@pytest.mark.parametrize("row_count", [30, 1500])
@pytest.mark.parametrize("scale", [1e4, 1e6])
def test_linear_kernel_uses_columns_of_any_scale(kernel, row_count, scale):
    X, _ = make_wave(row_count)
    model = KernelRLS(kernel=kernel).fit(X * [scale, 1], X.sum(axis=1))
    assert model.score(X * [scale, 1], X.sum(axis=1)) > 0.999


@pytest.mark.parametrize(("name", "min_score"), [("concrete", 0.92), ("pumadyn32nm", 0.94)])
def test_uci_tables_reach_minimum_score(dataset, name, min_score):
    table = np.random.default_rng(0).permutation(dataset("uci")[name])
    test, train = np.split(table, [len(table) // 10])
    model = KernelRLS().fit(train[:, :-1], train[:, -1])
    assert model.score(test[:, :-1], test[:, -1]) > min_score
