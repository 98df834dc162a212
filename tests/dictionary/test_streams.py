"""KernelRLS on streams: refits of the kernel and alpha, forgetting, and outlier targets."""

import pickle

import numpy as np
import pytest
from isospan import KernelRLS
from isospan.kernels import RBF
from naive_dictionary import predict_then_learn, uniform
from numpy.testing import assert_allclose, assert_array_equal


def make_sine(row_count, column=0):
    """Two uniform columns, and a noisy sine of one of them. The best R^2 is 0.978."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (row_count, 2))
    noise = rng.normal(0, 0.1, row_count)
    return X, np.sin(2 * X[:, column]) + noise, noise


def compute_rmse(errors):
    return np.sqrt(np.mean(np.square(errors)))


@pytest.mark.parametrize("forgetting", [1, 0.999, "auto"])
@pytest.mark.parametrize(("start", "initial_scale"), [(600, 0), (600, 0.001), (5000, 0)])
def test_column_that_starts_to_vary_is_learned(forgetting, start, initial_scale):
    X, _, noise = make_sine(start + 3000)
    X[:start, 1] *= initial_scale
    y = np.sin(2 * X[:, 1]) + noise
    model = KernelRLS(max_size=60, forgetting=forgetting).partial_fit(X[:-1000], y[:-1000])
    assert model.score(X[-1000:], y[-1000:]) > 0.96


@pytest.mark.parametrize("forgetting", [0.999, "auto"])
def test_errors_trigger_refit_when_relevant_column_changes(forgetting):
    X, y, _ = make_sine(7500)
    y[4200:] = make_sine(7500, column=1)[1][4200:]
    model = KernelRLS(max_size=60, forgetting=forgetting).fit(X[:4200], y[:4200])
    frozen = KernelRLS(max_size=60, forgetting=forgetting, kernel=model.kernel_, alpha=model.alpha_)
    model.partial_fit(X[4200:7000], y[4200:7000])
    # The first kernel ignores column 1. A refit can use retained rows of both regimes, so it falls
    # short of the best R^2.
    assert frozen.fit(X[:7000], y[:7000]).score(X[7000:], y[7000:]) < 0.5
    assert model.score(X[7000:], y[7000:]) > 0.9


def test_stream_after_batch_fit_learns_constant_column():
    X, _, noise = make_sine(3700)
    X[:1100, 1] = 0
    y = np.sin(2 * X[:, 1]) + noise
    model = KernelRLS(max_size=60).fit(X[:1100], y[:1100])
    assert model.partial_fit(X[1100:2000], y[1100:2000]).score(X[2000:], y[2000:]) > 0.96


def test_alpha_follows_noise_with_specified_kernel():
    X, y, noise = make_sine(4000)
    y[:1000] -= 0.999 * noise[:1000]
    model = KernelRLS(kernel=RBF([1, 0]), forgetting=0.99).partial_fit(X[:1000], y[:1000])
    assert model.alpha_ < 1e-4
    model.partial_fit(X[1000:], y[1000:])
    assert model.alpha_ > 1e-3 and model.kernel_ == RBF([1, 0])


@pytest.mark.parametrize("forgetting", [1, "auto"])
def test_refits_keep_accuracy_of_long_stationary_stream(forgetting):
    X, y, noise = make_sine(2**16)
    model = KernelRLS(max_size=30, forgetting=forgetting).partial_fit(X, y)
    # A model of the 1,024 retained rows would have an error of 0.01.
    assert compute_rmse(model.predict(X[:2000]) - (y - noise)[:2000]) < 0.005
    assert model.forgetting_ == 1
    assert len(pickle.dumps(model)) < 100_000


def test_stream_in_one_region_keeps_batch_fit_of_others():
    X, y, noise = make_sine(20_000)
    model = KernelRLS(max_size=30).fit(X, y)
    region = np.flatnonzero(X[:, 0] > 1.5)
    model.partial_fit(X[region], y[region] + 3 * noise[region[::-1]])
    assert compute_rmse(model.predict(X) - (y - noise)) < 0.008


@pytest.mark.parametrize("forgetting", [1, 0.99, "auto"])
def test_any_split_with_saving_gives_same_model_across_refits(forgetting):
    X, y, _ = make_sine(2600)
    y[1300:] = make_sine(2600, column=1)[1][1300:]
    y[[3, 700]] = 1000
    expected = KernelRLS(max_size=20, forgetting=forgetting).partial_fit(X, y)
    model = KernelRLS(max_size=20, forgetting=forgetting)
    for rows in np.split(np.arange(2600), [1, 2, 255, 511, 512, 700, 701, 1407, 1408, 1409, 2047]):
        model = pickle.loads(pickle.dumps(model.partial_fit(X[rows], y[rows])))
    assert_array_equal(model.predict(X, return_std=True), expected.predict(X, return_std=True))


def test_automatic_forgetting_predicts_as_model_with_selected_rate():
    X, y, _ = make_sine(900)
    y[300:] *= -1
    parameters = {"kernel": RBF([1, 0]), "alpha": 0.02, "tolerance": 1e-3}
    automatic = KernelRLS(forgetting="auto", **parameters)
    fixed = {rate: KernelRLS(forgetting=rate, **parameters) for rate in (1, 0.999, 0.99, 0.9)}
    rates = []
    for rows in np.split(np.arange(900), 30):
        for model in (automatic, *fixed.values()):
            model.partial_fit(X[rows], y[rows])
        rates.append(automatic.forgetting_)
        assert_allclose(automatic.predict(X[:9]), fixed[rates[-1]].predict(X[:9]), atol=1e-9)
    assert rates[9] >= 0.999 and rates[11] <= 0.99 and rates[-1] >= 0.99


@pytest.mark.parametrize("forgetting", [0.99, "auto"])
def test_changed_forgetting_takes_effect(forgetting):
    X, y, _ = make_sine(1500)
    model = KernelRLS(kernel=RBF([1, 0]), alpha=0.02).fit(X, y)
    model.set_params(forgetting=forgetting).partial_fit(X[:500], -y[:500])
    assert model.score(X, -y) > 0.9 and model.forgetting_ < 1
    assert model.set_params(forgetting=1).partial_fit(X[:1], y[:1]).forgetting_ == 1


def test_forgetting_that_cannot_take_effect_raises():
    X, y, _ = make_sine(20)
    model = KernelRLS(kernel=RBF(), alpha=0, fit_intercept=False).fit(X, y)
    with pytest.raises(ValueError, match="forgetting cannot be changed"):
        model.set_params(forgetting=0.9).partial_fit(X, y)
    with pytest.raises(ValueError, match="forgetting must be above 0"):
        KernelRLS().fit(X, y).set_params(forgetting=2).partial_fit(X, y)


@pytest.mark.parametrize(
    "parameters", [{}, {"forgetting": "auto"}, {"kernel": RBF([1, 0])}], ids=str
)
@pytest.mark.parametrize("row", [5, 100, 400, 600])
def test_outlier_target_changes_neither_mean_nor_std(parameters, row):
    X, y, _ = make_sine(1200)
    y[row] = 1000
    model = KernelRLS(max_size=40, **parameters).partial_fit(X[:700], y[:700])
    mean, std = model.predict(X[700:], return_std=True)
    assert compute_rmse(mean - y[700:]) < 0.12 and 0.08 < np.median(std) < 0.13


@pytest.mark.parametrize("row", [0, 1])
def test_refit_discards_outlier_among_first_targets(row):
    X, y, _ = make_sine(800)
    y[row] = 1000
    model = KernelRLS(max_size=40, forgetting=0.999).partial_fit(X[:300], y[:300])
    assert compute_rmse(model.predict(X[300:]) - y[300:]) < 0.13


def test_level_shift_is_not_treated_as_outliers():
    X, y, _ = make_sine(1100)
    y[1000:] += 1000
    model = KernelRLS(kernel=RBF([1, 0]), forgetting="auto").partial_fit(X, y)
    assert abs(np.mean(model.predict(X)) - 1000) < 10


@pytest.mark.parametrize(
    ("name", "forgetting", "start", "max_rmse"),
    [
        ("bike", 1, 500, 40),
        ("air", 1, 500, 14.5),
        ("water", 1, 500, 3.0),
        ("water", 1, 20, 6),
        ("elec", 1, 500, 0.034),
        ("bike", "auto", 500, 32),
        ("air", "auto", 500, 11.2),
        ("water", "auto", 500, 2.5),
        ("elec", "auto", 500, 0.018),
    ],
)
def test_prequential_error_on_real_streams(dataset, name, forgetting, start, max_rmse):
    table = dataset("streams")[name][:4000].astype(float)
    model = KernelRLS(forgetting=forgetting)
    errors, _ = predict_then_learn(model, table[:, :-1], table[:, -1], start)
    assert compute_rmse(errors) < max_rmse


def test_constant_stream_keeps_exact_prediction():
    model = KernelRLS(forgetting="auto").partial_fit(uniform(1100, 2), np.full(1100, 3.0))
    assert model.predict([[0.5, 9]]) == 3
