"""Trustworthiness, continuity, `score` and `novelty`.

Usage: python benches/quality.py [peer|large|ties|new]
"""

import sys

import numpy as np
from common import duration, fashion, header, line, roll, seconds
from isospan import Isomap, continuity, trustworthiness
from scipy import sparse
from sklearn import manifold


def with_embedding(X, metric="euclidean"):
    return X, Isomap(n_neighbors=10, landmarks=50, metric=metric).fit_transform(X)


def run_timed(work, budget=1.0):
    """Return the result of the work, and its time."""
    results = []
    time = seconds(lambda: results.append(work()), budget)
    return results[0], time


def generate_cases():
    """Yield a name, the rows, their embedding and a metric."""
    pixels = fashion(10_000)
    pixel_subset = np.ascontiguousarray(pixels[:, 10::16]) + 1 / 255
    bits = pixels[:, 10::4] > 0.3
    with_missing = np.where(
        np.random.default_rng(0).random(pixel_subset.shape) < 0.05, np.nan, pixel_subset
    )
    brightest = sparse.csr_matrix(
        np.where(pixels > np.quantile(pixels, 0.97, axis=0) - 1e-9, pixels, 0)
    )
    for name, X, metrics in [
        ("Swiss roll", roll(10_000), ["euclidean"]),
        ("Fashion-MNIST", pixels, ["euclidean", "cosine"]),
        ("49 of its pixels", pixel_subset, ["manhattan", "braycurtis", "canberra"]),
        ("The same, 5% missing", with_missing, ["nan_euclidean"]),
        ("194 pixels as bits", bits, ["jaccard"]),
        ("The brightest 3%, sparse", brightest, ["cosine"]),
    ]:
        for metric in metrics:
            yield name, X, with_embedding(X, metric)[1], metric


def compare_with_peer():
    header(
        "10,000 rows",
        "metric",
        "scikit-learn",
        "trustworthiness",
        "ratio",
        "continuity",
        "difference",
    )
    for case in generate_cases():
        compare_case(*case)


def compare_case(name, X, Y, metric):
    expected, peer_time = run_timed(lambda: manifold.trustworthiness(X, Y, metric=metric))
    actual, trustworthiness_time = run_timed(lambda: trustworthiness(X, Y, metric=metric))
    _, continuity_time = run_timed(lambda: continuity(X, Y, metric=metric))
    cells = [
        duration(peer_time),
        duration(trustworthiness_time),
        f"{peer_time / trustworthiness_time:.0f}x",
        duration(continuity_time),
    ]
    line(name, metric, *cells, f"{abs(actual - expected):.0e}")


def time_large_inputs():
    noise = np.random.default_rng(0).normal(size=(100_000, 50))
    header("100,000 rows", "trustworthiness", "continuity")
    for name, data in [
        ("Swiss roll", with_embedding(roll(100_000))),
        ("Noise", (noise, noise[:, :2])),
    ]:
        times = [seconds(lambda f=f, data=data: f(*data), 1) for f in (trustworthiness, continuity)]
        line(name, *map(duration, times))


def time_ties():
    """Integer rows with many duplicates, beside the same rows with jitter."""
    rng = np.random.default_rng(0)
    header("100,000 rows of 3 integers", "tied", "jittered", "ratio")
    for value_count in (5, 20):
        tied = rng.integers(0, value_count, (100_000, 3)).astype(float)
        inputs = (tied, tied + rng.normal(0, 1e-3, tied.shape))
        times = [seconds(lambda X=X: trustworthiness(X, X[:, :2]), 1) for X in inputs]
        line(f"{value_count} values", *map(duration, times), f"{times[0] / times[1]:.2f}")


def time_new_rows():
    header("10,000 training rows", "new rows", "transform", "novelty", "score")
    for name, X in [("Swiss roll", roll(20_000)), ("Fashion-MNIST", fashion(20_000))]:
        for landmarks in (None, 50):
            model = Isomap(n_neighbors=10, landmarks=landmarks).fit(X[:10_000])
            for new in (X[-1:], X[-1000:]):
                methods = (model.transform, model.novelty, model.score)
                times = [seconds(lambda f=f, new=new: f(new), 0.2) for f in methods]
                line(f"{name}, landmarks={landmarks}", len(new), *map(duration, times))


if __name__ == "__main__":
    tables = {
        "peer": compare_with_peer,
        "large": time_large_inputs,
        "ties": time_ties,
        "new": time_new_rows,
    }
    for name in sys.argv[1:] or tables:
        tables[name]()
        print()
