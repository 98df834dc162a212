"""Concurrent calls, Ctrl-C, and reentrant calls from a kernel."""

import gc
import signal
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from isospan import DictionaryFinder, EmpiricalKernelMap, KernelRLS
from isospan.kernels import RBF
from naive_dictionary import compute_inverse_residual, rbf_pair, uniform
from numpy.testing import assert_array_equal


@pytest.mark.parametrize("kernel", [RBF(2), rbf_pair], ids=["builtin", "callable"])
def test_threads_share_a_finder(kernel):
    def add_rows(X):
        admitted = sum(map(finder.add, X[:50])) + finder.add_many(X[50:]).sum()
        assert finder.projection_errors(X).max() <= 0.05
        return admitted

    finder = DictionaryFinder(kernel, 1000, 0.05)
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(add_rows, np.split(uniform(800, 3), 8))) == len(finder)
    assert compute_inverse_residual(finder) < 1e-9


def test_results_are_bitwise_identical_across_thread_counts(monkeypatch):
    def compute_results(threads):
        monkeypatch.setattr("isospan._parallel._default_thread_count", threads)
        finder = DictionaryFinder(RBF(1), 150)
        added = finder.fill(X, strategy="mean_error")
        return np.r_[added, finder.add_many(X), finder.projection_errors(X)]

    X = uniform(20_000, 8)
    assert_array_equal(compute_results(1), compute_results(4))


@pytest.fixture
def schedule_interrupt():
    """Raise KeyboardInterrupt from a signal handler 50 ms after the returned function is called."""
    if not hasattr(signal, "setitimer"):
        pytest.skip("needs interval timers")
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield lambda: signal.setitimer(signal.ITIMER_REAL, 0.05)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous)


def test_ctrl_c_leaves_a_prefix(schedule_interrupt):
    X, finder = uniform(12_000, 32), DictionaryFinder(RBF(1), 12_000)
    with pytest.raises(KeyboardInterrupt):
        schedule_interrupt()
        finder.add_many(X)
    assert len(finder) < len(X)
    assert_array_equal(finder.dictionary.reshape(-1, 32), X[: len(finder)])
    assert finder.add(X[-1])


@pytest.mark.parametrize("estimator", [EmpiricalKernelMap, KernelRLS])
def test_ctrl_c_stops_a_fit_and_keeps_the_old_model(estimator, expect_interrupt):
    X = uniform(12_000, 32)
    model = estimator(kernel=RBF(1), max_size=6000, verbose=True).fit(X[:5, :3], X[:5, 0])
    with expect_interrupt():
        model.fit(X, X[:, 0])
    assert model.components_.shape == (5, 3) and model.n_features_in_ == 3


def test_reentrant_call_raises_instead_of_deadlocking():
    finder = DictionaryFinder(lambda a, b: len(finder))
    with pytest.raises(RuntimeError, match="inside one of its own calls"):
        finder.add(1)


def test_cycle_through_the_kernel_is_collected():
    class Owner:
        def kernel(self, a, b):
            return float(a is b)

    owner = Owner()
    owner.finder, owner_ref = DictionaryFinder(owner.kernel), weakref.ref(owner)
    assert owner.finder.add(owner) and owner.finder[0] is owner
    del owner
    gc.collect()
    assert owner_ref() is None
