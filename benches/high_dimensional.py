"""High-dimensional data, against pynndescent, ann-search-rs and scikit-learn, as Markdown tables.

Usage: python benches/high_dimensional.py [graphs] [ivf] [fit] [transform] [growth] [cliffs]
"""

import multiprocessing
import subprocess
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import high_dimensional_data
import numpy as np
from common import duration, header, line, peak_memory, seconds
from isospan import Isomap, neighborhood_graph
from sklearn import manifold
from sklearn.metrics import pairwise_distances

NEIGHBORS = 10
RECALL_SAMPLE = 1000


def time_call(function):
    """Return the seconds that one call of `function` takes, and its result."""
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def run_pynndescent(X):
    """Return pynndescent's time after JIT compilation, and its lists of 15 neighbors."""
    from pynndescent import NNDescent

    def search(rows):
        return NNDescent(rows, n_neighbors=15, n_jobs=-1).neighbor_graph[0]

    search(X[:3000].copy())
    return time_call(lambda: search(X))


def measure_recall(X, neighbors_of):
    """Return the recall on a sample of rows. Ties count as hits, and duplicates are excluded."""
    distinct = np.unique(X, axis=0, return_index=True)[1]
    sample = np.random.default_rng(0).choice(distinct, RECALL_SAMPLE, replace=False)
    others = X[distinct].astype(float)
    hit_count = 0
    for rows in np.split(sample, 20):
        distances = pairwise_distances(X[rows].astype(float), others)
        thresholds = np.partition(distances, NEIGHBORS, axis=1)[:, NEIGHBORS]
        for row, threshold in zip(rows, thresholds, strict=True):
            neighbor_distances = np.linalg.norm(X[neighbors_of(row)].astype(float) - X[row], axis=1)
            hit_count += min(
                NEIGHBORS,
                np.sum((neighbor_distances > 0) & (neighbor_distances <= threshold * (1 + 1e-9))),
            )
    return hit_count / (NEIGHBORS * RECALL_SAMPLE)


def graphs():
    """The exact and the approximate graph."""
    header("rows", "pynndescent (recall)", "exact", "approximate (recall)")
    for make in [
        high_dimensional_data.fashion,
        high_dimensional_data.patches,
        high_dimensional_data.million,
    ]:
        compare_graphs(make.__name__, make())


def compare_graphs(name, X):
    """Print one row of the table of graphs."""
    peer, lists = run_pynndescent(X)
    exact = time_call(lambda: neighborhood_graph(X, NEIGHBORS))[0]
    approximate_time, graph = time_call(
        lambda: neighborhood_graph(X, NEIGHBORS, neighbors_algorithm="approximate")
    )
    recall = measure_recall(X, lambda row: graph[row].indices)
    line(
        f"{name}, {len(X):,} by {X.shape[1]}",
        f"{duration(peer)} ({measure_recall(X, lambda row: lists[row]):.3f})",
        f"{duration(exact)}, {peer / exact:.1f}x",
        f"{duration(approximate_time)}, {peer / approximate_time:.1f}x ({recall:.3f})",
    )


def run_ann_search(X):
    """Return the seconds, nprobe and recall of ann-search-rs's IVF index at a recall of 0.995."""
    manifest = Path(__file__).with_name("ann_search_peer") / "Cargo.toml"
    command = ["cargo", "run", "-q", "--release", "--manifest-path", str(manifest), "--"]
    command += [str(X.shape[1]), str(NEIGHBORS)]
    rows = X.astype("<f4").tobytes()
    output = subprocess.run(command, input=rows, stdout=subprocess.PIPE, check=True).stdout
    return map(float, output.split())


def ivf():
    """The exact graph, against an approximate IVF index."""
    header("rows", "ann-search-rs (nprobe, recall)", "exact", "ratio")
    for make in [
        high_dimensional_data.fashion,
        high_dimensional_data.patches,
        high_dimensional_data.million,
    ]:
        X = make()
        peer, nprobe, recall = run_ann_search(X)
        exact = time_call(lambda X=X: neighborhood_graph(X, NEIGHBORS))[0]
        line(
            f"{make.__name__}, {len(X):,} by {X.shape[1]}",
            f"{duration(peer)} ({nprobe:.0f}, {recall:.3f})",
            duration(exact),
            f"{peer / exact:.1f}x",
        )


def measure_fit(rows):
    """The time of a landmark fit, and this process's peak memory in GB."""
    X = high_dimensional_data.million(rows)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak resident memory.
    elapsed = time_call(lambda: Isomap(n_neighbors=NEIGHBORS, landmarks=200).fit(X))[0]
    return elapsed, peak_memory() / 1e9


def measure_fit_in_subprocess(rows):
    """`measure_fit`, in a separate process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(measure_fit, rows).result()


def fit():
    """A whole fit of a million rows, relative to pynndescent's graph construction."""
    elapsed, peak = measure_fit_in_subprocess(1_000_000)
    peer = run_pynndescent(high_dimensional_data.million())[0]
    header("fit, 200 landmarks", "pynndescent's graph", "ratio", "peak memory")
    line(duration(elapsed), duration(peer), f"{elapsed / peer:.2f}", f"{peak:.2f} GB")


def growth():
    """How a fit's time and memory grow with the rows."""
    header("rows", "fit, 200 landmarks", "peak memory")
    for rows in [100_000, 300_000, 1_000_000]:
        elapsed, peak = measure_fit_in_subprocess(rows)
        line(f"{rows:,}", duration(elapsed), f"{peak:.2f} GB")


def transform():
    """New rows, on an exact model of 10,000 Fashion-MNIST rows."""
    X = high_dimensional_data.fashion()[:11_000]
    isospan_model = Isomap(n_neighbors=NEIGHBORS).fit(X[:10_000])
    sklearn_model = manifold.Isomap(n_neighbors=NEIGHBORS, n_jobs=-1).fit(X[:10_000])
    header("rows transformed", "scikit-learn", "isospan", "ratio")
    for new in [X[10_000:], X[-1:]]:
        peer, elapsed = (
            seconds(lambda m=model, new=new: m.transform(new))
            for model in [sklearn_model, isospan_model]
        )
        line(len(new), duration(peer), duration(elapsed), f"{peer / elapsed:.1f}x")


def cliffs():
    """Normal rows, and the same with values that are hard to quantize."""
    rng = np.random.default_rng(0)
    clean = rng.normal(size=(8000, 200))
    huge, offset = clean.copy(), clean.copy()
    huge[5, 7] = 9.97e36
    offset[:, 3] = 1.7e9 + rng.integers(0, 3, len(clean))
    cases = {"clean": clean, "one huge cell": huge, "one offset column": offset}
    for count in [2, 20]:
        centers = 1e6 * rng.normal(size=(count, 200))
        cases[f"{count} clusters far apart"] = clean + centers[rng.integers(0, count, len(clean))]
    header("8,000 by 200", "Euclidean", "Minkowski, p = 3")
    for name, X in cases.items():
        times = (seconds(lambda X=X, p=p: neighborhood_graph(X, NEIGHBORS, p=p), 1) for p in [2, 3])
        line(name, *map(duration, times))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tables = {table.__name__: table for table in [graphs, ivf, fit, transform, growth, cliffs]}
    for name in sys.argv[1:] or tables:
        tables[name]()
        print()
