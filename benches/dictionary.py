"""The finder and its models beside dlib, scikit-learn and NumPy.

Usage: python benches/dictionary.py [streams] [selection] [kernel_map] [memory] [rls]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from timeit import timeit

import numpy as np
from common import dataset, duration, fashion, header, line, peak_memory
from dictionary_drivers import dlib, rust
from isospan import DictionaryFinder, EmpiricalKernelMap, KernelRLS
from isospan.kernels import RBF
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import load_digits
from sklearn.kernel_approximation import Nystroem


def time_best(work, budget):
    """The minimum time of the runs that start within `budget` seconds, as in the drivers."""
    best_time = spent = timeit(work, number=1)
    while spent < budget:
        time = timeit(work, number=1)
        best_time, spent = min(best_time, time), spent + time + 1e-4
    return best_time


def uniform(rows, columns):
    return np.random.default_rng(0).random((rows, columns))


def format_speedup(actual, peer):
    return f"{duration(actual)} ({peer / actual:.3g}x)"


def compare_stream(name, X, kernel, size):
    def add_one_by_one():
        add = DictionaryFinder(kernel, size).add
        for row in rows:
            add(row)

    rows = list(X)
    peer, peer_result = dlib("add", X, kernel, size)
    many = time_best(lambda: DictionaryFinder(kernel, size).add_many(X), 1)
    one, actual = rust("add", X, kernel, size)
    extra = (time_best(add_one_by_one, 1) - one) / len(X)
    times = duration(peer), format_speedup(many, peer), format_speedup(one, peer)
    line(name, f"{peer_result} / {actual}", *times, duration(extra))


def streams():
    columns = "dlib", "`add_many`, Python", "`add`, Rust", "Python's extra per `add`"
    header("stream", "members: dlib / isospan", *columns)
    compare_stream("300,000 uniform 3-D rows, gamma 2, size 100", uniform(300_000, 3), RBF(2), 100)
    compare_stream(
        "60,000 uniform 3-D rows, gamma 12, size 2,000", uniform(60_000, 3), RBF(12), 2000
    )
    compare_stream(
        "10,000 Fashion-MNIST rows, gamma 0.01, size 100", fashion(10_000), RBF(0.01), 100
    )
    compare_stream("1,000 uniform 32-D rows, gamma 0.2, size 300", uniform(1000, 32), RBF(0.2), 300)


def make_clusters():
    """Twenty 5-D clusters of Zipf sizes, with 1% of far outliers."""
    rng, probabilities = np.random.default_rng(0), 1 / np.arange(1, 21) ** 2
    centers = rng.normal(0, 4, (20, 5))[rng.choice(20, 3960, p=probabilities / probabilities.sum())]
    return np.vstack([centers + rng.normal(0, 0.3, (3960, 5)), rng.uniform(-50, 50, (40, 5))])


def compare_selection(name, X, gamma):
    def error(model):
        return 1 - np.mean(np.sum(model.fit_transform(X) ** 2, axis=1))

    def actual(strategy, seed):
        return EmpiricalKernelMap(kernel=RBF(gamma), strategy=strategy, random_state=seed)

    peer = np.median([error(Nystroem(gamma=gamma, random_state=seed)) for seed in range(10)])
    cells = []
    for strategy in ["mean_error", "max_error", "random"]:
        median = np.median([error(actual(strategy, seed)) for seed in range(10)])
        cells.append(f"{median:.3f} ({median / peer:.2f})")
    peer_result = time_best(lambda: Nystroem(gamma=gamma, random_state=0).fit_transform(X), 0.5)
    for strategy in ["mean_error", "random"]:
        time = time_best(lambda s=strategy: actual(s, 0).fit_transform(X), 0.5)
        cells.append(format_speedup(time, peer_result))
    line(name, f"{peer:.3f}", *cells)


def selection():
    strategies = '`"mean_error"`', '`"max_error"`', '`"random"`'
    header("data", "Nystroem", *strategies, 'time of `"mean_error"`', 'of `"random"`')
    compare_selection("digits / 16, gamma 0.11", load_digits().data / 16, 0.11)
    compare_selection("3,000 Fashion-MNIST rows, gamma 0.01", fashion(3000), 0.01)
    compare_selection("4,000 rows in uneven clusters, 1% outliers, gamma 0.5", make_clusters(), 0.5)


def transform(X, gamma, size):
    peer = Nystroem(gamma=gamma, n_components=size, random_state=0).fit(X)
    actual = EmpiricalKernelMap(kernel=RBF(gamma), max_size=size).fit(X)
    assert len(actual.components_) == size
    peer_result, time = (time_best(lambda m=model: m.transform(X), 1.5) for model in (peer, actual))
    line(
        f"{len(X):,} by {X.shape[1]}",
        f"{size:,}",
        duration(peer_result),
        format_speedup(time, peer_result),
    )


def kernel_map():
    header("rows", "size", "Nystroem `transform`", "isospan")
    for X, gamma in [(uniform(100_000, 16), 0.5), (fashion(30_000), 0.01)]:
        for size in [100, 1000]:
            transform(X, gamma, size)


def fit_a_million(strategy):
    X = uniform(1_000_000, 16)
    model = EmpiricalKernelMap(kernel=RBF(0.5), max_size=200, strategy=strategy)
    return timeit(lambda: model.fit(X), number=1), peak_memory()


def memory():
    header("strategy", "`fit`", "peak memory of the process")
    for strategy in ["mean_error", "max_error", "random"]:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            time, peak = pool.submit(fit_a_million, strategy).result()
        line(f'`"{strategy}"`', duration(time), f"{peak / 1e9:.2f} GB")


def run_numpy_loop(X, y, gamma, tolerance):
    """Engel's recursion, predicting each target before it learns it."""
    members, weights, inverse, P = X[:1], y[:1].copy(), np.ones((1, 1)), np.ones((1, 1))
    predictions = np.zeros(len(y))
    for row in range(1, len(y)):
        differences = members - X[row]
        k = np.exp(-gamma * np.einsum("ij,ij->i", differences, differences))
        predictions[row] = k @ weights
        a, residual = inverse @ k, y[row] - predictions[row]
        if (error := 1 - k @ a) > tolerance:
            edge = np.append(-a, 1)
            members = np.vstack([members, X[row]])
            inverse = np.pad(inverse, (0, 1)) + np.outer(edge, edge / error)
            weights = np.append(weights, 0) + edge * (residual / error)
            P = np.pad(P, (0, 1))
            P[-1, -1] = 1
        else:
            Pa = P @ a
            gain = Pa / (1 + a @ Pa)
            P -= np.outer(gain, Pa)
            weights += inverse @ gain * residual
    return predictions


def build_engel(kernel, tolerance=1e-3):
    parameters = {"kernel": kernel, "max_size": 1000, "tolerance": tolerance}
    return KernelRLS(alpha=0, fit_intercept=False, **parameters)


def run_isospan_loop(X, y, gamma, tolerance):
    model = build_engel(RBF(gamma), tolerance).partial_fit(X[:1], y[:1])
    predictions = np.zeros(len(y))
    for row in range(1, len(y)):
        predictions[row] = model.predict(X[row : row + 1])[0]
        model.partial_fit(X[row : row + 1], y[row : row + 1])
    return predictions


def compare_regression(name, X, y, kernel, tolerance):
    model = build_engel(kernel, tolerance).partial_fit(X, y)
    peer, members = dlib("rls", X, kernel, 1000, tolerance, y)
    time = time_best(lambda: build_engel(kernel, tolerance).partial_fit(X, y), 1)
    line(name, f"{members} / {len(model.components_)}", duration(peer), format_speedup(time, peer))


def rls():
    series = dataset("mg30")["X"].ravel()
    X, y = sliding_window_view(np.r_[np.zeros(10), series[:-1]], 11).copy(), series[1:]
    header("stream", "members: dlib / isospan", "dlib `krls`", "`partial_fit`")
    compare_regression("Mackey-Glass", X, y, RBF(1 / 0.72), 5e-3)
    for rows, gamma in [(50_000, 2), (5000, 12)]:
        cube = uniform(rows, 3)
        name = f"{rows:,} uniform 3-D rows, gamma {gamma}"
        compare_regression(name, cube, np.sin(3 * cube).sum(axis=1), RBF(gamma), 1e-3)

    print()
    header("Mackey-Glass, a row at a time", "error", "time")
    for name, loop in [("NumPy", run_numpy_loop), ("KernelRLS", run_isospan_loop)]:
        error = 10 * np.log10(np.mean((loop(X, y, 1 / 0.72, 5e-3) - y)[1000:] ** 2))
        line(
            name, f"{error:.2f} dB", duration(time_best(lambda f=loop: f(X, y, 1 / 0.72, 5e-3), 1))
        )


if __name__ == "__main__":
    for table in sys.argv[1:] or ["streams", "selection", "kernel_map", "memory", "rls"]:
        globals()[table]()
        print()
