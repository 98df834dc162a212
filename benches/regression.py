"""KernelRLS beside scikit-learn, and beside the same recursion in NumPy.

Usage: python benches/regression.py [uci] [robustness] [scaling] [fits] [tracking] [corners]
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
from common import dataset, duration, header, line, peak_memory
from dictionary_drivers import rust
from isospan import KernelRLS
from isospan.kernels import RBF
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as gp
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeCV
from sklearn.metrics import root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from uci import split_table

from dictionary import format_speedup, time_best


def compare(subject, peer, budget=0.5, from_rust=None):
    """Return table cells: the peer's time, isospan's, and optionally isospan's from Rust."""
    # A BLAS thread spins for a while after its work, and would hold a core.
    time.sleep(0.1)
    own_time, peer_time = time_best(subject, budget), time_best(peer, budget)
    times = [own_time] if from_rust is None else [own_time, from_rust()[0]]
    return duration(peer_time), *(format_speedup(one, peer_time) for one in times)


def make_nystroem_ridge():
    features = Nystroem(n_components=300, random_state=0)
    return make_pipeline(StandardScaler(), features, RidgeCV(np.geomspace(1e-4, 1e2, 7)))


def fits():
    header(
        "rows",
        "peer",
        "its `fit`",
        "`KernelRLS(max_size=300).fit`",
        "from Rust",
        "held-out R^2: peer / isospan",
    )
    for rows, name, peer in [
        (100_000, "`Nystroem` of 300 and `RidgeCV`", make_nystroem_ridge()),
        (10_000, "`SVR`", make_pipeline(StandardScaler(), SVR())),
    ]:
        X, y = make_friedman1(rows, 20, noise=1, random_state=0)
        subject = KernelRLS(max_size=300)
        held_out = make_friedman1(2000, 20, noise=1, random_state=1)
        calls = (partial(model.fit, X, y) for model in (subject, peer))
        times = compare(*calls, 1, partial(rust, "fit", X, RBF(), 300, y=y))
        scores = f"{peer.score(*held_out):.3f} / {subject.score(*held_out):.3f}"
        line(f"{rows:,} by 20", name, *times, scores)


class NumpyTracker:
    """The tracker of Van Vaerenbergh et al. (2012) with an RBF kernel, in O(m^2) time a row."""

    def __init__(self, width, gamma, size, alpha, forgetting, tolerance):
        self.settings = gamma, size, alpha, forgetting, tolerance
        self.members, self.mean = np.empty((0, width)), np.empty(0)
        self.K = self.inverse = self.covariance = np.empty((0, 0))

    def values(self, x):
        differences = self.members - x
        return np.exp(-self.settings[0] * np.einsum("ij,ij->i", differences, differences))

    def predict(self, X):
        return (self.inverse @ self.values(X[0])) @ self.mean

    def partial_fit(self, X, y):
        for x, target in zip(X, y, strict=True):
            self.learn(x, target)
        return self

    def learn(self, x, target):
        _, size, alpha, forgetting, tolerance = self.settings
        self.mean *= forgetting**0.5
        self.covariance *= forgetting
        self.covariance += (1 - forgetting) * self.K
        k = self.values(x)
        q = self.inverse @ k
        h, error, predicted = self.covariance @ q, 1 + 1e-8 - k @ q, q @ self.mean
        signal = error + q @ h
        step = (target - predicted) / (alpha + signal)
        mean, evicted = self.mean + step * h, None
        if error > tolerance and len(q) == size:
            losses = np.abs(self.inverse @ mean - q * step) / (
                self.inverse.diagonal() + q * q / error
            )
            evicted = losses.argmin()
            error *= losses[evicted] < abs(step * error)
        if error > tolerance:
            edge = np.append(-q, 1)
            self.members = np.vstack([self.members, x])
            self.K = append_row_and_column(self.K, k, 1 + 1e-8)
            self.inverse = append_row_and_column(self.inverse, 0, 0) + np.outer(edge, edge / error)
            self.covariance = append_row_and_column(self.covariance, h, signal)
            mean, h = np.append(mean, predicted + step * signal), np.append(h, signal)
        self.mean = mean
        self.covariance -= np.outer(h, h / (alpha + signal))
        if len(mean) > size:
            self.remove(evicted)

    def remove(self, member):
        column = self.inverse[member].copy()
        self.inverse -= np.outer(column, column / column[member])
        # The last member moves to its index, which copies no matrix.
        for name in ["K", "inverse", "covariance"]:
            matrix = getattr(self, name)
            matrix[member] = matrix[-1]
            matrix[:, member] = matrix[:, -1]
            setattr(self, name, matrix[:-1, :-1])
        self.members[member], self.mean[member] = self.members[-1], self.mean[-1]
        self.members, self.mean = self.members[:-1], self.mean[:-1]


def append_row_and_column(matrix, edge, corner):
    larger = np.empty((len(matrix) + 1,) * 2)
    larger[:-1, :-1], larger[-1, :-1], larger[:-1, -1], larger[-1, -1] = matrix, edge, edge, corner
    return larger


def row_by_row(model, X, y):
    model.partial_fit(X[:1], y[:1])
    for row in range(1, len(y)):
        model.predict(X[row : row + 1])
        model.partial_fit(X[row : row + 1], y[row : row + 1])


def track(size, width):
    rng, rows = np.random.default_rng(0), 3000
    X = rng.uniform(-2, 2, (rows, width))
    y = np.sin(2 * X[:, 0] + np.arange(rows) / 600) * np.cos(X[:, 1]) + rng.normal(0, 0.1, rows)
    given = {"alpha": 0.03, "forgetting": 0.999, "tolerance": 1e-3}

    def subject():
        return KernelRLS(kernel=RBF(1), max_size=size, fit_intercept=False, **given)

    def peer():
        return NumpyTracker(width, 1, size, **given)

    batch = compare(lambda: subject().partial_fit(X, y), lambda: peer().partial_fit(X, y))
    from_rust = partial(rust, "track", X, RBF(1), size, y=y)
    singly = compare(
        lambda: row_by_row(subject(), X, y), lambda: row_by_row(peer(), X, y), 0.5, from_rust
    )
    one, other = (make().partial_fit(X[:700], y[:700]) for make in (subject, peer))
    assert np.allclose(one.predict(X[-1:]), other.predict(X[-1:]), atol=1e-4)
    line(f"{size} members, {width} columns", *batch, *singly)


def tracking():
    header(
        "3,000 rows",
        "NumPy",
        "one `partial_fit`",
        "NumPy, predicting",
        "a row at a time",
        "from Rust",
    )
    track(100, 3)
    track(500, 4)


def time_fit(model, X, y):
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start


def uci(seed_count=3):
    header(
        "table", "rows", "boosting: RMSE", "time", "isospan: RMSE", "time", "members", "coverage"
    )
    totals = 0
    for name in dataset("uci"):
        results = []
        for seed in range(seed_count):
            X, y, X_test, y_test = split_table(name, seed)
            peer, model = HistGradientBoostingRegressor(random_state=0), KernelRLS()
            own_time, peer_time = time_fit(model, X, y), time_fit(peer, X, y)
            peer_error = root_mean_squared_error(y_test, peer.predict(X_test))
            mean, std = model.predict(X_test, return_std=True)
            error = root_mean_squared_error(y_test, mean)
            coverage = np.mean(np.abs(y_test - mean) < 1.96 * std)
            results.append(
                [peer_time, own_time, peer_error, error, len(model.components_), coverage]
            )
        peer_time, own_time, peer_error, error, size, coverage = np.mean(results, axis=0)
        totals += np.array([peer_time, own_time])
        cells = f"{peer_error:.3f}", duration(peer_time), f"{error:.3f}", duration(own_time)
        line(name, f"{len(y):,} by {X.shape[1]}", *cells, f"{size:.0f}", f"{coverage:.3f}")
    line("total", "", "", duration(totals[0]), "", duration(totals[1]), "", "")


def robustness(seed_count=3):
    def add_noise_columns(X, rng):
        return np.c_[X, rng.normal(size=(len(X), 30))]

    def exponentiate(X, _):
        return np.exp(2 * (X - X.mean(axis=0)) / X.std(axis=0))

    def corrupt_cells(X, rng):
        rows, columns = rng.integers(0.9 * len(X), size=5), rng.integers(X.shape[1], size=5)
        corrupted = X.copy()
        corrupted[rows, columns] += 1000 * X.std(axis=0)[columns]
        return corrupted

    def compute_error(name, transform, seed):
        X, y, X_test, y_test = split_table(name, seed)
        X, X_test = np.split(transform(np.r_[X, X_test], np.random.default_rng(seed)), [len(y)])
        return root_mean_squared_error(y_test, KernelRLS().fit(X, y).predict(X_test))

    header("RMSE / clean RMSE", "30 noise columns", "log-normal columns", "5 corrupt cells")
    for name in ["concrete", "kin8nm"]:
        clean, *errors = (
            np.mean([compute_error(name, transform, seed) for seed in range(seed_count)])
            for transform in [lambda X, _: X, add_noise_columns, exponentiate, corrupt_cells]
        )
        line(name, *(f"{error / clean:.2f}" for error in errors))


def scaling():
    header("`make_friedman1`, 10 columns", "default `fit`", "members", "peak memory of the process")
    for row_count in [10_000, 100_000, 1_000_000]:
        model = KernelRLS()
        elapsed = time_fit(model, *make_friedman1(row_count, noise=1, random_state=0))
        line(
            f"{row_count:,}",
            duration(elapsed),
            len(model.components_),
            f"{peak_memory() / 1e9:.2f} GB",
        )


def corners():
    header("abalone", "peer", "its time", "isospan")
    X, y = StandardScaler().fit_transform(dataset("abalone")["X"]), dataset("abalone")["y"]
    exact = GaussianProcessRegressor(gp.RBF(2), alpha=0.1, optimizer=None)
    subject = KernelRLS(kernel=RBF(1 / 8), alpha=0.1, fit_intercept=False)

    def row(job, work):
        times = compare(lambda: work(subject), lambda: work(exact), 0.2)
        line(job, "`GaussianProcessRegressor`", *times)

    for rows in [30, 300]:
        row(f"`fit`, {rows} rows", lambda model, rows=rows: model.fit(X[:rows], y[:rows]))
    row("`predict(return_std=True)`, one row", lambda model: model.predict(X[:1], return_std=True))
    row("`predict(return_std=True)`, 4,177 rows", lambda model: model.predict(X, return_std=True))
    subject, peer = KernelRLS(), make_nystroem_ridge()
    for rows in [300, 4177]:
        times = compare(
            *(lambda m=m, rows=rows: m.fit(X[:rows], y[:rows]) for m in (subject, peer))
        )
        line(f"default `fit`, {rows:,} rows", "`Nystroem`, `RidgeCV`", *times)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "n_components > n_samples")
    for table in sys.argv[1:] or ["uci", "robustness", "scaling", "fits", "tracking", "corners"]:
        globals()[table]()
        print()
