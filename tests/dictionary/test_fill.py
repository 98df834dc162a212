import naive_dictionary as naive
import numpy as np
import pytest
from isospan import DictionaryFinder
from isospan.kernels import RBF, Batched, Linear
from naive_dictionary import BUILTIN_KERNELS, compute_gram, get_kernel_name, rbf_pair, uniform
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits

each_strategy = pytest.mark.parametrize("strategy", ["random", "max_error", "mean_error"])


@pytest.mark.parametrize("kernel", BUILTIN_KERNELS, ids=get_kernel_name)
def test_max_error_is_greedy_given_existing_members(kernel):
    X, finder = uniform(1200, 7), DictionaryFinder(kernel, 25)
    K, members = compute_gram(kernel, X, X), np.flatnonzero(finder.add_many(X[:3])).tolist()
    initial_count = len(members)
    while len(members) < 25 and (errors := naive.compute_errors(K, members)).max() > 1e-3:
        members.append(errors.argmax())
    assert finder.fill(X, strategy="max_error").tolist() == members[initial_count:]
    assert_array_equal(finder.dictionary, X[members])


@pytest.mark.parametrize(
    ("kernel", "column_count"), [(RBF(9), 2), (RBF(0.2), 30), (RBF(1e9), 3), (Linear(), 20)]
)
def test_max_error_is_exact_beyond_active_set(kernel, column_count):
    X, naive_finder, expected = uniform(45_000, column_count), DictionaryFinder(kernel, 50), []
    while len(expected) < 50 and (errors := naive_finder.projection_errors(X)).max() > 1e-3:
        expected.append(errors.argmax())
        naive_finder.add(X[expected[-1]])
    assert DictionaryFinder(kernel, 50).fill(X, strategy="max_error").tolist() == expected


@each_strategy
def test_fill_stops_at_tolerance(strategy):
    X, finder = np.tile(uniform(10_000, 2), (2, 1)), DictionaryFinder(RBF(5), 500)
    added = finder.fill(X, strategy=strategy, sampling_size=len(X))
    assert finder.projection_errors(X).max() <= 1e-3
    assert_array_equal(finder.dictionary, X[added])
    assert DictionaryFinder(RBF(5), 500).add_many(X[added]).all()
    assert len(finder.fill(X, strategy=strategy)) == 0


@each_strategy
def test_fill_stops_when_full_without_eviction(strategy):
    finder = DictionaryFinder(Linear(), 3)
    finder.add(np.eye(6)[0])
    assert len(finder.fill(9 * np.eye(6), strategy=strategy)) == 2
    assert len(finder.fill(99 * np.eye(6), strategy=strategy)) == 0
    assert finder[0][0] == 1


@each_strategy
def test_sparse_rows_and_callables_select_same_rows(strategy):
    def select_rows(kernel, rows):
        return DictionaryFinder(kernel, 10).fill(rows, strategy=strategy).tolist()

    X = uniform(80, 100) * (uniform(80, 100, 1) < 0.08) / 2
    expected = select_rows(RBF(2), X)
    assert select_rows(RBF(2), sparse.csr_array(X)) == expected
    assert select_rows(rbf_pair, X) == select_rows(Batched(RBF(2)), X) == expected


def test_random_stops_after_sampling_size_rejections():
    seen = set()
    finder = DictionaryFinder(lambda a, b: seen.add(a) or 1.0)
    assert len(finder.fill(range(1000), sampling_size=7)) == 1 and len(seen) == 8


@pytest.mark.parametrize("strategy", ["random", "mean_error"])
@pytest.mark.parametrize("state", [int, str, np.random.default_rng, np.random.RandomState])
def test_random_state_determines_selection(strategy, state):
    def select_rows(seed):
        finder = DictionaryFinder(RBF(2), 10)
        return finder.fill(uniform(300, 3), strategy=strategy, random_state=state(seed)).tolist()

    assert select_rows(1) == select_rows(1) != select_rows(2)


def test_mean_error_beats_random_selection_on_digits():
    def error(strategy, seed):
        finder = DictionaryFinder(RBF(0.11))
        finder.fill(X, strategy=strategy, random_state=seed)
        return finder.projection_errors(X).mean()

    X = load_digits().data / 16
    selected_error, random_error = (
        np.median([error(s, seed) for seed in range(10)]) for s in ["mean_error", "random"]
    )
    assert selected_error <= 0.9 * random_error


@pytest.mark.parametrize(
    "setting", [{"strategy": "best"}, {"sampling_size": 0}, {"random_state": 0.5}]
)
def test_invalid_parameter_is_named_in_error(setting):
    with pytest.raises((TypeError, ValueError), match=next(iter(setting))):
        DictionaryFinder().fill(np.eye(3), **setting)
