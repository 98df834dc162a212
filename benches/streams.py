"""KernelRLS on streams beside river, and KernelNoveltyDetector beside its peers.

Usage: python benches/streams.py [errors] [river] [costs] [stationary] [novelty] [novelty_stream]
[novelty_speed]
"""

import sys
import time

import numpy as np
from common import dataset, duration, header, line
from isospan import KernelNoveltyDetector, KernelRLS
from isospan.kernels import Matern
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

from dictionary import format_speedup, time_best

STREAMS = ["bike", "air", "water", "elec"]


def load_stream(name):
    table = dataset("streams")[name][:4000].astype(float)
    return np.ascontiguousarray(table[:, :-1]), table[:, -1].copy()


def as_dicts(X):
    """Rows in the form that river takes."""
    return [dict(enumerate(row)) for row in X.tolist()]


def report_prequential(label, predict_all):
    """Print the RMSE from row 500 on, and the time per row, of `predict_all` on each stream."""
    cells = []
    for X, y in map(load_stream, STREAMS):
        start = time.perf_counter()
        predictions = predict_all(X, y)
        elapsed = time.perf_counter() - start
        rmse = np.sqrt(np.mean((predictions - y)[500:] ** 2))
        cells.append(f"{rmse:.3g} ({duration(elapsed / len(y))})")
    line(label, *cells)


def errors():
    def predict_all(X, y):
        model = KernelRLS(forgetting=forgetting).partial_fit(X[:1], y[:1])
        predictions = np.zeros(len(y))
        for row in range(1, len(y)):
            predictions[row] = model.predict(X[row : row + 1])[0]
            model.partial_fit(X[row : row + 1], y[row : row + 1])
        return predictions

    header("RMSE (time per row)", *STREAMS)
    for forgetting in [1, "auto"]:
        report_prequential(f"`KernelRLS(forgetting={forgetting!r})`", predict_all)


def river():
    from river.forest import ARFRegressor

    def predict_all(X, y):
        model, predictions = ARFRegressor(seed=0), []
        for row, target in zip(as_dicts(X), y.tolist(), strict=True):
            predictions.append(model.predict_one(row))
            model.learn_one(row, target)
        return np.array(predictions)

    header("RMSE (time per row)", *STREAMS)
    report_prequential("river's `ARFRegressor`", predict_all)


def make_stationary(row_count, column_count, seed=0):
    """Uniform rows, their noise-free targets, and those with a noise of 0.1."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (row_count, column_count))
    signal = np.sin(2 * X[:, 0]) * np.cos(X[:, 1]) + 0.3 * X[:, 2]
    return X, signal, signal + rng.normal(0, 0.1, row_count)


def costs():
    X, _, y = make_stationary(20_000, 8)
    header("20,000 rows, fixed kernel and alpha", "`forgetting=0.999`", '`"auto"`')
    for max_size in [30, 300]:
        parameters = {"kernel": Matern(0.1, 2.5), "alpha": 0.02, "max_size": max_size}
        fixed, automatic = (
            time_best(lambda r=rate, p=parameters: KernelRLS(forgetting=r, **p).fit(X, y), 0.3)
            for rate in (0.999, "auto")
        )
        ratio = f"{duration(automatic / len(y))} ({automatic / fixed:.1f}x)"
        line(f"{max_size} members", duration(fixed / len(y)), ratio)


def stationary(max_size=100):
    X, _, y = make_stationary(2**20, 4)
    queries, expected, _ = make_stationary(5000, 4, seed=1)
    counts = [2**power for power in (12, 14, 16, 18, 20)]
    header("error in the function after", *(f"{count:,} rows" for count in counts), "time")

    def report(label, model):
        cells, start = [], time.perf_counter()
        for rows in np.split(np.arange(len(y)), counts[:-1]):
            model.partial_fit(X[rows], y[rows])
            cells.append(f"{np.sqrt(np.mean((model.predict(queries) - expected) ** 2)):.4f}")
        line(label, *cells, duration(time.perf_counter() - start))
        return model

    model = report("defaults", KernelRLS(max_size=max_size))
    fixed = KernelRLS(max_size=max_size, kernel=model.kernel_, alpha=model.alpha_)
    report("its final kernel and alpha, fixed", fixed)
    report('`forgetting="auto"`', KernelRLS(max_size=max_size, forgetting="auto"))


def score_split(table, seed):
    """The AUCs of the detector and the forest, clean and contaminated, and the flagged rate."""
    train, test = np.array_split(np.random.default_rng(seed).permutation(table), 2)
    X, is_outlier, values = test[:, :-1], test[:, -1] == 1, []
    for rows in (train[train[:, -1] == 0, :-1], train[:, :-1]):
        for model in (KernelNoveltyDetector(), IsolationForest(random_state=0)):
            values.append(roc_auc_score(is_outlier, -model.fit(rows).score_samples(X)))
    detector = KernelNoveltyDetector().fit(train[train[:, -1] == 0, :-1])
    return [*values, np.mean(detector.predict(X[~is_outlier]) == -1)]


def report_tables(compute_values):
    results = []
    for name, table in dataset("outliers").items():
        results.append(compute_values(table))
        line(name, *(f"{value:.3f}" for value in results[-1]))
    line("mean", *(f"{value:.3f}" for value in np.mean(results, axis=0)))


def novelty():
    forest = "`IsolationForest`"
    header("AUC", "clean", forest, "contaminated", forest, "inliers flagged")
    report_tables(lambda table: np.mean([score_split(table, seed) for seed in range(3)], axis=0))


def novelty_stream():
    from river.anomaly import HalfSpaceTrees
    from river.preprocessing import MinMaxScaler

    def compute_values(table):
        table = np.random.default_rng(0).permutation(table)[:3000].astype(float)
        X, is_outlier = np.ascontiguousarray(table[:, :-1]), table[1:, -1]
        model, scores = KernelNoveltyDetector().partial_fit(X[:1]), []
        start = time.perf_counter()
        for row in X[1:, None]:
            scores.append(-model.score_samples(row)[0])
            model.partial_fit(row)
        middle = time.perf_counter()
        peer, peer_scores = MinMaxScaler() | HalfSpaceTrees(seed=0), []
        for row in as_dicts(X):
            peer_scores.append(peer.score_one(row))
            peer.learn_one(row)
        times = 1e3 * np.diff([start, middle, time.perf_counter()]) / len(X)
        return roc_auc_score(is_outlier, scores), roc_auc_score(is_outlier, peer_scores[1:]), *times

    header("stream", "AUC", "`HalfSpaceTrees`", "ms per row", "`HalfSpaceTrees`")
    report_tables(compute_values)


def novelty_speed():
    header("`fit` and `score_samples`", "`IsolationForest`", "isospan")
    for shape in [(1000, 20), (100_000, 20), (1_000_000, 20), (20_000, 784)]:
        X = np.random.default_rng(0).normal(size=shape)
        peer, actual = (
            time_best(lambda m=model, X=X: m.fit(X).score_samples(X), 0.5)
            for model in (IsolationForest(random_state=0), KernelNoveltyDetector())
        )
        line(f"{shape[0]:,} by {shape[1]}", duration(peer), format_speedup(actual, peer))


if __name__ == "__main__":
    tables = [
        "errors",
        "river",
        "costs",
        "stationary",
        "novelty",
        "novelty_stream",
        "novelty_speed",
    ]
    for table_name in sys.argv[1:] or tables:
        globals()[table_name]()
        print()
