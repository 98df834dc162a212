"""Numerically hard inputs, and invalid ones."""

import pickle
import warnings

import mpmath
import numpy as np
import pandas as pd
import pytest
from isospan import DictionaryFinder
from isospan.kernels import RBF, Batched, Linear, Polynomial, Sigmoid
from naive_dictionary import compute_inverse_residual, rbf_pair, uniform
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits


def test_error_below_minimum_strength_evicts_nothing():
    admitted = DictionaryFinder(Linear(), 2).add_many([[10, 0, 0], [0, 5, 0], [0, 0, 0.1]])
    assert admitted.tolist() == [True, True, False]


def test_first_sample_must_pass_the_tolerance():
    assert not DictionaryFinder(Linear()).add([1e-4])


@pytest.mark.parametrize("strategy", [None, "random", "max_error", "mean_error"])
@pytest.mark.parametrize("seed", range(15))
def test_large_values_give_the_exact_rank(seed, strategy):
    rng = np.random.default_rng(seed)
    for kernel, X, rank in [
        (Linear(), rng.uniform(1e4, 1e6, (300, 5)), 5),
        (Linear(), rng.normal(size=(300, 7)) @ rng.uniform(1e4, 1e6, (7, 500)), 7),
        (Polynomial(coef0=1, degree=3), rng.normal(size=(500, 5)) * 10, 56),
    ]:
        finder = DictionaryFinder(kernel)
        finder.fill(X, strategy=strategy) if strategy else finder.add_many(X)
        assert len(finder) == rank


def test_errors_on_a_sorted_stream_match_high_precision():
    X, finder = np.linspace(0, 10, 20_000)[:, None], DictionaryFinder(RBF(1), 1000, 1e-6)
    finder.add_many(X)
    with mpmath.workdps(120):
        members = [mpmath.mpf(x) for x in finder.dictionary[:, 0]]
        inverse = (
            mpmath.matrix([[mpmath.exp(-((a - b) ** 2)) for a in members] for b in members]) ** -1
        )
        queries = X[::499]
        values = [mpmath.matrix([mpmath.exp(-((a - x) ** 2)) for a in members]) for (x,) in queries]
        exact = [float(1 - (k.T * inverse * k)[0]) for k in values]
    assert_allclose(finder.projection_errors(queries), exact, rtol=0, atol=1e-6)
    assert max(exact) < 1e-4


def test_inverse_recovers_from_an_ill_conditioned_start():
    X = np.random.default_rng(0).normal(size=(20_000, 3)) * np.geomspace(0.02, 2, 20_000)[:, None]
    finder = DictionaryFinder(RBF(0.5), 50, 1e-6)
    finder.add_many(X)
    assert compute_inverse_residual(finder) < 1e-12
    assert_allclose(1 / finder.strengths, np.diag(np.linalg.inv(finder.kernel_matrix)), rtol=1e-11)


def test_inverse_is_accurate_after_100_000_replacements():
    scales = np.geomspace(1e-130, 1e130, 130_000)[:, None]
    finder = DictionaryFinder(Linear(), 20, 1e-270)
    admitted = finder.add_many(np.random.default_rng(0).normal(size=(130_000, 100)) * scales)
    assert admitted.sum() >= 100_020 and compute_inverse_residual(finder) < 1e-9


@pytest.mark.parametrize(("column_count", "gamma"), [(3, 2), (200, 0.02)])
def test_admissions_are_translation_invariant(column_count, gamma):
    X = np.round(uniform(5000, column_count) * 2**20) / 2**20
    reference, shifted = (
        DictionaryFinder(RBF(gamma), 40).add_many(X + shift) for shift in (0, 1e8)
    )
    assert_array_equal(reference, shifted)


@pytest.mark.parametrize(
    ("kernel", "value", "message"),
    [
        (RBF(2), np.nan, "row 40 contains NaN"),
        (RBF(2), -np.inf, "row 40 contains infinity"),
        (Linear(), 1e200, "overflows on row 40"),
        (Polynomial(degree=9), 1e20, "overflows on row 40"),
        (Polynomial(degree=2.5), -50, "NaN for row"),
        (rbf_pair, np.nan, "returned NaN for row 40"),
    ],
)
def test_invalid_value_leaves_finder_unchanged(kernel, value, message):
    X, finder = uniform(50, 3), DictionaryFinder(kernel, 10)
    finder.add(X[0])
    X[40, 1], before = value, pickle.dumps(finder)
    for call in (
        finder.add_many,
        finder.projection_errors,
        lambda X: finder.fill(X, strategy="max_error"),
    ):
        with pytest.raises(ValueError, match=message):
            call(X)
    with pytest.raises(ValueError, match="row 0"):
        finder.add(X[40])
    assert pickle.dumps(finder) == before


def test_nan_at_end_of_large_batch_leaves_finder_unchanged():
    X, finder = uniform(200_000, 3), DictionaryFinder(RBF(2))
    X[-1] = np.nan
    for rows in (X, sparse.csr_array(X)):
        with pytest.raises(ValueError, match="row 199999 contains NaN"):
            finder.add_many(rows)
    assert len(finder) == 0


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        ([1, 2], "has 2 features"),
        ([], "at least one feature"),
        (3.0, "must be a vector"),
        (np.ones((2, 3)), "must be a vector"),
        ([1j, 0, 0], "real numbers"),
        ("abc", "callable kernel"),
        ([1, [2], 3], "one length"),
        ([1, None, 3], "NaN"),
        (np.ma.masked_equal([1.0, 2, 3], 2), "masked"),
    ],
)
def test_invalid_sample_raises_and_finder_stays_usable(sample, message):
    finder = DictionaryFinder()
    finder.add([0, 0, 0])
    with pytest.raises(ValueError, match=message):
        finder.add(sample)
    assert finder.add([1, 1, 1]) and len(finder) == 2


@pytest.mark.parametrize("batched", [False, True])
def test_kernel_that_raises_leaves_a_prefix(batched):
    def kernel(a, b):
        if next(calls) == limit:
            raise KeyError("mine")
        return RBF(2)(a, b)

    X, reference = uniform(40, 3), DictionaryFinder(RBF(2), 5)
    prefixes = [[]] + [(reference.add(x), reference.dictionary.tolist())[1] for x in X]
    for limit in range(8 if batched else 60):  # noqa: B007
        calls, finder = (
            iter(range(10**9)),
            DictionaryFinder(Batched(kernel) if batched else kernel, 5),
        )
        with pytest.raises(KeyError, match="mine"):
            finder.add_many(X)
        prefix_length = prefixes.index([x.tolist() for x in finder])
        finder.add_many(X[prefix_length:])
        assert_array_equal(finder.dictionary, reference.dictionary)


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"max_size": 1}, ValueError, "max_size must be at least 2"),
        ({"max_size": -5}, ValueError, "max_size must be at least 2"),
        ({"max_size": 2.5}, TypeError, "max_size must be an integer"),
        ({"tolerance": 0}, ValueError, "tolerance must be positive"),
        ({"tolerance": np.nan}, ValueError, "tolerance must be positive"),
        ({"kernel": "rbf"}, TypeError, "callable"),
        ({"kernel": RBF}, TypeError, "instance"),
    ],
)
def test_invalid_parameter_is_named_in_error(settings, error, message):
    with pytest.raises(error, match=message):
        DictionaryFinder(**settings)


def test_overflow_does_not_affect_later_projections():
    K = np.eye(4)
    K[0, 1], K[2, :2] = 0.9, (-1.7e308, 1.7e308)
    finder = DictionaryFinder(lambda i, j: K[i, j] or K[j, i])
    assert [finder.add(i) for i in range(4)] == [True, True, False, True]


def test_kernel_must_return_a_number():
    with pytest.raises(TypeError, match="one real number"):
        DictionaryFinder(np.multiply).add([1, 2])


@pytest.mark.parametrize("strategy", [None, "random", "max_error", "mean_error"])
def test_indefinite_kernel_gives_no_nan(strategy):
    X, finder = np.random.default_rng(0).normal(size=(2000, 4)) * 2, DictionaryFinder(Sigmoid(), 20)
    assert not finder.add(np.zeros(4)) and finder.projection_error(np.zeros(4)) == 0
    finder.fill(X, strategy=strategy) if strategy else finder.add_many(X)
    assert np.linalg.eigvalsh(finder.kernel_matrix).min() > 0
    assert (finder.projection_errors(X) >= 0).all() and compute_inverse_residual(finder) < 1e-8


@pytest.mark.parametrize("kernel", [RBF(), np.dot], ids=["builtin", "callable"])
def test_frame_with_reordered_columns_is_rejected(kernel):
    frame, finder = pd.DataFrame(np.eye(3), columns=list("abc")), DictionaryFinder(kernel)
    finder.add_many(frame[:2])
    for restored in [finder, finder.copy(), pickle.loads(pickle.dumps(finder))]:
        for call in [restored.add_many, restored.fill, restored.projection_errors]:
            with pytest.raises(ValueError, match="same order"):
                call(frame[["c", "b", "a"]])
    assert finder.add_many(frame).tolist() == [False, False, True]


@pytest.mark.parametrize("method", ["add", "add_many", "fill"])
def test_default_gamma_on_unscaled_data_warns_once(method):
    def add_rows(finder, X):
        for samples in X if method == "add" else np.array_split(X, 3):
            getattr(finder, method)(samples)

    X, finder = load_digits().data[:300], DictionaryFinder()
    with pytest.warns(UserWarning, match="gamma .* does not suit the scale") as caught:
        add_rows(finder, X)
    assert len(caught) == 1 and caught[0].filename == __file__
    assert np.median(finder.projection_errors(X)) > 0.999
    with warnings.catch_warnings(action="error"):
        add_rows(DictionaryFinder(), X / 16)
        add_rows(DictionaryFinder(RBF()), X)
