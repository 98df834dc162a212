"""Isomap beside scikit-learn, SciPy, tapkee and other builds of isospan (Linux only).

Usage: python benches/isomap.py [headline] [large] [components] [threads] [landmarks] [errors]
                                [umap] [adding] [growth] [cluster] [baseline] [baseline-large]

Each fit runs in a process of its own. The baseline tables compare with the build of isospan in the
directory ISOSPAN_BASELINE, as created by `pip install --no-deps --target DIRECTORY`.
"""

import os
import pickle
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from unittest import mock

import high_dimensional_data
import isospan
import numpy as np
from common import duration, fashion, header, line, peak_memory, roll, seconds
from scipy import sparse
from scipy.linalg import orthogonal_procrustes
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import cKDTree
from sklearn import manifold

warnings.filterwarnings("ignore", "The number of connected components")

DATA = {
    "Swiss roll": roll,
    "Fashion-MNIST": lambda rows, seed: fashion(rows * (seed + 1))[-rows:].copy(),
    "50-D noise": lambda rows, seed: np.random.default_rng(seed).normal(size=(rows, 50)),
    "shifted images": lambda rows, _: high_dimensional_data.million(rows),
}


def read_clocks():
    """Return the wall time, this process's CPU time, and the hypervisor's steal time."""
    steal_ticks = int(Path("/proc/stat").read_text().split()[8])
    steal = steal_ticks / os.sysconf("SC_CLK_TCK")
    return np.array([time.perf_counter(), time.process_time(), steal])


def measure_model(library, name, rows, seed, params):
    model = (
        manifold.Isomap(n_neighbors=10, n_jobs=-1, **params)
        if library == "scikit-learn"
        else isospan.Isomap(**{"n_neighbors": 10, **params})
    )
    query_count = 1000 if rows == 10_000 else 0
    X, queries = np.split(DATA[name](rows + query_count, seed), [rows])
    runs = []
    while sum(wall for wall, _, _ in runs) < 2:
        start = read_clocks()
        model.fit(X)
        runs.append(tuple(read_clocks() - start))
        if len(runs) == 1:
            memory = peak_memory()
    wall, cpu, _ = sorted(runs)[(len(runs) - 1) // 2]
    total_wall, _, total_steal = np.sum(runs, axis=0)
    # On two cores, 2 - cpu / wall is the fraction of the time with only one thread busy.
    result = {"fit": wall, "serial": 2 - cpu / wall, "memory": memory}
    result |= {"steal": total_steal / total_wall, "passes": getattr(model, "n_iter_", None)}
    if query_count:
        result["1,000 rows"] = seconds(lambda: model.transform(queries), 1)
        result["one row"] = seconds(lambda: model.transform(queries[:1]), 0.5)
        result["pickle"] = len(pickle.dumps(model))
    return result


@cache
def run_fit(library, name, rows, seed=0, **params):
    """Measure "isospan", "baseline" or "scikit-learn" in a new process, which inherits sys.path."""
    path = [os.environ["ISOSPAN_BASELINE"], *sys.path] if library == "baseline" else sys.path
    with mock.patch("sys.path", path), ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure_model, library, name, rows, seed, params).result()


def format_megabytes(size):
    return f"{size / 1e6:,.{int(size < 1e7)}f} MB"


def print_ratio(label, peer, actual, formatter=duration):
    ratio = f"{peer / actual:,.{int(peer < 10 * actual) + int(peer < 3 * actual)}f}x"
    line(label, formatter(peer), formatter(actual), ratio)


def compare_scikit_learn():
    header("", "scikit-learn", "isospan", "ratio")
    libraries = "scikit-learn", "isospan"
    for name, rows in [
        ("Swiss roll", 200),
        ("Swiss roll", 2000),
        ("Swiss roll", 10_000),
        ("Fashion-MNIST", 10_000),
    ]:
        times = (run_fit(library, name, rows)["fit"] for library in libraries)
        print_ratio(f"`fit`, {name}, {rows:,}", *times)
    for name in ["Swiss roll", "Fashion-MNIST"]:
        peer, actual = (run_fit(library, name, 10_000) for library in libraries)
        for rows in ["1,000 rows", "one row"]:
            print_ratio(f"`transform` of {rows}, {name}", peer[rows], actual[rows])
        for label, key in [("peak process memory", "memory"), ("pickle", "pickle")]:
            print_ratio(f"{label}, {name}", peer[key], actual[key], format_megabytes)
        default = run_fit("isospan", name, 10_000, n_neighbors="auto")
        print_ratio(f"default `fit`, {name}, 10,000", peer["fit"], default["fit"])


def compare_baseline(jobs, seed_count):
    """Run both builds in turn on each of `seed_count` data sets, and print the medians."""
    header("2 threads", "baseline", "isospan", "ratio")
    for name, rows, params in jobs:
        libraries = "baseline", "isospan"
        results = [
            [run_fit(library, name, rows, seed, n_jobs=2, **params) for library in libraries]
            for seed in range(seed_count)
        ]
        peer, actual = (
            {key: np.median([result[key] for result in side]) for key in side[0]}
            for side in zip(*results, strict=True)
        )
        label = ", ".join([name, f"{rows:,}", *(f"`{k}={v}`" for k, v in params.items())])
        print_ratio(f"`fit`, {label}", peer["fit"], actual["fit"])
        if rows >= 10_000:
            fractions = (f"{side['serial']:.2f} ({side['steal']:.2f})" for side in (peer, actual))
            line("its serial fraction (steal time)", *fractions, "")
            line("its passes", f"{peer['passes']:g}", f"{actual['passes']:g}", "")
            print_ratio("its peak memory", peer["memory"], actual["memory"], format_megabytes)
        if rows == 10_000:
            print_ratio("`transform` of 1,000 rows", peer["1,000 rows"], actual["1,000 rows"])


BASELINE_JOBS = [
    ("Swiss roll", 200, {}),
    ("Swiss roll", 2000, {}),
    ("Swiss roll", 10_000, {}),
    ("Fashion-MNIST", 10_000, {}),
    ("50-D noise", 4000, {"n_components": 250}),
]
LARGE_BASELINE_JOBS = [
    ("Swiss roll", 100_000, {}),
    ("Fashion-MNIST", 60_000, {}),
    ("Swiss roll", 10**6, {"landmarks": 200}),
    ("shifted images", 10**6, {"landmarks": 200}),
]


def measure_bounded_fit():
    result = run_fit("isospan", "Swiss roll", 100_000, max_memory=2**28)
    header("exact fit, `max_memory=2**28`", "time", "peak memory")
    line("Swiss roll, 100,000", duration(result["fit"]), format_megabytes(result["memory"]))


def compare_many_components():
    header("", "scikit-learn", "isospan", "ratio")
    times = (
        run_fit(library, "50-D noise", 4000, n_components=250)["fit"]
        for library in ("scikit-learn", "isospan")
    )
    print_ratio("`fit`, 4,000 rows of 50-D noise, 250 components", *times)


def measure_memory_of_threads():
    few, many = (
        run_fit("isospan", "Swiss roll", 200_000, landmarks=1000, n_components=10, n_jobs=n_jobs)
        for n_jobs in (2, 64)
    )
    print(f"Peak memory with n_jobs=64 / n_jobs=2: {many['memory'] / few['memory']:.2f}")


def measure_landmark_errors():
    header("12,000 rows, 200 landmarks", "error", "`landmark_error_`")
    patches = high_dimensional_data.patches()
    for name, X in {
        "Swiss roll": roll(12_000),
        "Fashion-MNIST": fashion(12_000),
        "image patches": patches[np.random.default_rng(0).choice(len(patches), 12_000, False)],
    }.items():
        exact = isospan.Isomap(n_neighbors=10).fit_transform(X)
        model = isospan.Isomap(n_neighbors=10, landmarks=200).fit(X)
        aligned = model.embedding_ @ orthogonal_procrustes(model.embedding_, exact)[0]
        error = np.linalg.norm(aligned - exact) / np.linalg.norm(exact)
        line(name, f"{error:.2g}", f"{model.landmark_error_:.2g}")


def compare_umap():
    from umap import UMAP

    X = high_dimensional_data.fashion()
    peer = UMAP(compatibility_layout=False)  # Over twice as fast as its default.
    peer.fit(X[:5000])  # Triggers JIT compilation.
    header("", "umap-learn", "isospan", "ratio")
    print_ratio(
        'Fashion-MNIST, 60,000, `landmarks="auto"`',
        seconds(lambda: peer.fit(X), 1e-9),
        seconds(lambda: isospan.Isomap(n_neighbors=10, landmarks="auto").fit(X), 1e-9),
    )


def compare_partial_fit():
    header("adding 1% more rows", "`fit`", "`partial_fit`", "ratio")
    for name, X, params in [
        ("1,000,000 by 50, 200 landmarks", high_dimensional_data.million(), {"landmarks": 200}),
        ("Fashion-MNIST, 10,000, exact", fashion(10_000), {}),
        ("Swiss roll, 10,000, exact", roll(10_000), {}),
    ]:
        print_ratio(name, *time_refit_and_partial_fit(X, params))


def time_refit_and_partial_fit(X, params):
    split = len(X) * 100 // 101
    fitted = isospan.Isomap(n_neighbors=10, **params).fit(X[:split])

    def add_rows():
        # A shallow copy shares the fitted state, which partial_fit replaces and does not modify.
        model = object.__new__(isospan.Isomap)
        vars(model).update(vars(fitted))
        model.partial_fit(X[split:])

    return seconds(lambda: isospan.Isomap(n_neighbors=10, **params).fit(X)), seconds(add_rows)


def run_scipy_dijkstra(X):
    lengths, columns = (array[:, 1:].ravel() for array in cKDTree(X).query(X, 11, workers=-1))
    graph = sparse.csr_array((lengths, columns, np.arange(0, len(columns) + 1, 10)))
    dijkstra(graph, directed=False, indices=range(200))


def compare_landmark_peers():
    import tapkee

    header("200 landmarks", "peer", "isospan", "ratio")
    actual = run_fit("isospan", "Swiss roll", 10**6, landmarks=200)
    X = roll(10**6)
    print_ratio(
        f"1,000,000 rows, in {format_megabytes(actual['memory'])}: SciPy",
        seconds(lambda: run_scipy_dijkstra(X)),
        actual["fit"],
    )
    X = roll(30_000)
    peer = seconds(
        lambda: tapkee.embed(X.T, method="l-isomap", num_neighbors=10, landmark_ratio=200 / len(X))
    )
    actual = run_fit("isospan", "Swiss roll", 30_000, landmarks=200)
    print_ratio("30,000 rows: tapkee", peer, actual["fit"])


def measure_growth():
    series = {
        "scikit-learn": ("scikit-learn", 10_000, {}),
        "exact": ("isospan", 100_000, {}),
        "200 landmarks": ("isospan", 10**6, {"landmarks": 200}),
    }
    header("rows", *series)
    for rows in [1000, 3000, 10_000, 30_000, 100_000, 300_000, 10**6]:
        results = (
            rows <= max_rows and run_fit(library, "Swiss roll", rows, **params)
            for library, max_rows, params in series.values()
        )
        cells = (
            f"{duration(result['fit'])}, {format_megabytes(result['memory'])}" if result else ""
            for result in results
        )
        line(f"{rows:,}", *cells)


def measure_cluster():
    from distributed import Client, LocalCluster

    X, model = roll(50_000), isospan.Isomap(n_neighbors=10, n_jobs=2)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    times = []
    with LocalCluster(n_workers=0, **options) as local, Client(local) as client:
        for workers in [0, 1, 2]:
            local.scale(workers)
            while len(client.nthreads()) != workers:
                time.sleep(0.1)
            with isospan.on_cluster(client) if workers else nullcontext():
                model.fit(X[:2000])
                times.append(seconds(lambda: model.fit(X), 1e-9))
    header("", "two local threads", "one worker", "two workers")
    line("Swiss roll, 50,000", *map(duration, times))


TABLES = {
    "headline": compare_scikit_learn,
    "large": measure_bounded_fit,
    "components": compare_many_components,
    "threads": measure_memory_of_threads,
    "landmarks": compare_landmark_peers,
    "errors": measure_landmark_errors,
    "umap": compare_umap,
    "adding": compare_partial_fit,
    "growth": measure_growth,
    "cluster": measure_cluster,
    "baseline": lambda: compare_baseline(BASELINE_JOBS, 5),
    "baseline-large": lambda: compare_baseline(LARGE_BASELINE_JOBS, 1),
}

if __name__ == "__main__":
    for table in sys.argv[1:] or ["headline"]:
        TABLES[table]()
        print()
