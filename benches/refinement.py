"""The accuracy and speed of `refine="local"` and `refine="global"`, with 12 neighbors.

Usage: python benches/refinement.py [section ...]
Sections: shapes, smacof, network, transform, ltsa, mds, million, fashion. By default, all.
"""

import sys
import time
import warnings
from functools import partial
from pathlib import Path

import networkx
import numpy as np
from common import dataset, duration, fashion, header, line, seconds
from isospan import Isomap
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.distance import pdist, squareform
from sklearn import datasets, manifold

sys.path.append(str(Path(__file__).parents[1] / "tests" / "isomap"))
from shapes import compute_full_stress, disparity, make_nonconvex_shape, run_smacof

warnings.simplefilter("ignore")


def fit(X, refine, **params):
    return Isomap(n_neighbors=12, refine=refine, **params).fit(X)


def time_once(function, *arguments, **keywords):
    """Return the result, the wall time and the CPU time of one call."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = function(*arguments, **keywords)
    return result, time.perf_counter() - wall, time.process_time() - cpu


def format_error(flat, Y):
    """Format the relative error after Procrustes alignment."""
    return f"{disparity(flat, Y) ** 0.5:.5f}"


def compute_held_out_ratio(model, X, flat, held_out, held_out_flat):
    """Return the RMS error of `held_out` / that of `X`, after aligning `X` with `flat`."""
    center = flat.mean(axis=0)
    rotation, trace = orthogonal_procrustes(model.embedding_, flat - center)
    rotation *= trace / np.sum(model.embedding_**2)
    errors = [
        np.mean((model.transform(rows) @ rotation + center - expected) ** 2) ** 0.5
        for rows, expected in [(held_out, held_out_flat), (X, flat)]
    ]
    return errors[0] / errors[1]


def bench_shapes():
    header("20,000 rows", "classical error", '"local" error', "`stress_`", "held-out / training")
    for name, noise in [("hole", 0), ("hole", 0.05), ("U", 0), ("C", 0)]:
        X, flat = make_nonconvex_shape(name, 20_000, noise=noise)
        model = fit(X, "local")
        errors = [format_error(flat, each.embedding_) for each in [fit(X, None), model]]
        ratio = compute_held_out_ratio(model, X, flat, *make_nonconvex_shape(name, 2000, 1, noise))
        line(f"{name}, noise {noise}", *errors, f"{model.stress_:.5f}", f"{ratio:.2f}")


def bench_smacof():
    header("data", "classical stress", '"global" stress', "/ converged SMACOF")
    real_sets = {
        "digits": datasets.load_digits().data,
        "breast cancer": datasets.load_breast_cancer().data,
        "faces": dataset("isomap_faces32")["X"],
        "coil20": dataset("coil20")["X"],
        "cyclooctane": dataset("cyclooctane")["X"][::5],
        "Fashion-MNIST": fashion(1000),
    }
    for name, X in real_sets.items():
        classical, refined = fit(X, None), fit(X, "global")
        D = classical.dist_matrix_.astype(float)
        layouts = [classical.embedding_, refined.embedding_, run_smacof(D, classical.embedding_)]
        before, after, peer = (compute_full_stress(D, Y) for Y in layouts)
        line(f"{name}, {len(X):,}", f"{before:.4f}", f"{after:.4f}", f"{after / peer:.4f}")


def bench_network():
    header("Les Misérables", "coincident nodes")
    graph = networkx.to_scipy_sparse_array(networkx.les_miserables_graph(), weight=None)
    for refine in [None, "global"]:
        model = Isomap(n_neighbors=None, radius=np.inf, metric="precomputed", refine=refine)
        line(refine, squareform(pdist(model.fit_transform(graph)) < 1e-6).any(axis=1).sum())


def bench_transform():
    header("roll, 5,000 rows", "fit", "transform, 1 row", "transform, 5,000 rows")
    X, queries = np.split(make_nonconvex_shape("hole", 10_000)[0], 2)
    for refine in [None, "local", "global"]:
        model = fit(X, refine)
        calls = [(model.fit, X), (model.transform, queries[:1]), (model.transform, queries)]
        line(refine, *(duration(seconds(partial(*call), 0.3)) for call in calls))


def print_comparison(peer_name, peer_call, isospan_call, describe_quality):
    """Print the wall time, CPU time and quality of one run of each call."""
    header("", "wall time", "CPU time", "quality")
    for name, call in [(peer_name, peer_call), ("isospan", isospan_call)]:
        Y, wall, cpu = time_once(call)
        line(name, duration(wall), duration(cpu), describe_quality(Y))


def bench_ltsa():
    X, flat = make_nonconvex_shape("hole", 20_000)
    peer = manifold.LocallyLinearEmbedding(n_neighbors=12, method="ltsa", random_state=0)
    calls = partial(peer.fit_transform, X), lambda: fit(X, "local").embedding_
    print_comparison("LTSA", *calls, partial(format_error, flat))


def bench_mds():
    X = fashion(5000)
    D = fit(X, None).dist_matrix_
    peer = manifold.MDS(metric="precomputed", init="classical_mds")
    calls = partial(peer.fit_transform, D), lambda: fit(X, "global").embedding_
    print_comparison("MDS", *calls, lambda Y: f"{compute_full_stress(D, Y):.4f}")


def bench_million():
    X, flat = make_nonconvex_shape("hole", 1_000_000)
    calls = (partial(fit, X, refine, landmarks="auto") for refine in [None, "local"])
    print_comparison("unrefined", *calls, lambda model: format_error(flat, model.embedding_))


def bench_fashion():
    X = fashion(60_000)
    calls = (partial(fit, X, refine, landmarks="auto") for refine in [None, "global"])
    print_comparison("unrefined", *calls, lambda model: getattr(model, "stress_", ""))


if __name__ == "__main__":
    sections = "shapes smacof network transform ltsa mds million fashion"
    for section in sys.argv[1:] or sections.split():
        globals()[f"bench_{section}"]()
        print()
