"""Every Isomap function, on a small and a large input, as a ratio of its nearest peer's speed.

Usage: python benches/isomap_corners.py [part of a name ...]
"""

import pickle
import subprocess
import sys
import warnings
from functools import cache, partial
from pathlib import Path

import isospan
import numpy as np
from common import dataset, duration, fashion, header, line, roll, seconds
from isospan import kernels
from scipy import sparse
from scipy.sparse.csgraph import dijkstra, floyd_warshall
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn import manifold
from sklearn.datasets import make_s_curve
from sklearn.decomposition import KernelPCA
from sklearn.neighbors import KNeighborsRegressor, kneighbors_graph

warnings.simplefilter("ignore")
SIZES = 300, 3000
RNG = np.random.default_rng(1)


@cache
def make_curve(n):
    """An S curve, mapped nonlinearly into 12 columns."""
    return np.sin(make_s_curve(n, noise=0.02, random_state=1)[0] @ RNG.normal(0, 0.4, (3, 12))) + 1


def make_sparse_rows(n):
    return sparse.random_array((n, 20_000), density=0.003, format="csr", rng=RNG)


def make_clusters(n):
    return np.repeat(RNG.random((n // 40, 3)) * 1000, 40, axis=0)[:n] + RNG.random(
        (n // 40 * 40, 3)
    )


def make_models(**params):
    params = {"n_neighbors": 8, **params}
    return manifold.Isomap(n_jobs=-1, **params), isospan.Isomap(**params)


def bench_fit(make, **params):
    return lambda n: [partial(model.fit, X) for X in [make(n)] for model in make_models(**params)]


def bench_fit_kernel(kernel):
    def fit_precomputed(X):
        K = kernel(X, X)
        make_models(metric="precomputed")[0].fit(
            np.sqrt(abs(np.add.outer(K.diagonal(), K.diagonal()) - 2 * K))
        )

    return lambda n: [
        partial(fit_precomputed, make_curve(n)),
        partial(isospan.Isomap(n_neighbors=8, metric=kernel).fit, make_curve(n)),
    ]


def bench_transform(make, rows, **params):
    def case(n):
        X = make(n + rows)
        return [partial(model.fit(X[:n]).transform, X[n:]) for model in make_models(**params)]

    return case


@cache
def get_fitted_models(n):
    return [model.fit(make_curve(n)) for model in make_models()]


def bench_method(peer_call, isospan_call=None):
    return lambda n: [
        partial(peer_call, get_fitted_models(n)[0]),
        partial(isospan_call or peer_call, get_fitted_models(n)[1]),
    ]


def bench_paths(peer, method, sources=None):
    def case(n):
        graph = get_fitted_models(n // 2 if method == "FW" else n)[1].graph_
        return [
            partial(peer, graph, directed=False),
            partial(isospan.geodesic_distances, graph, sources, method),
        ]

    return case


def bench_load(n):
    def first_transform(data):
        pickle.loads(data).transform(make_curve(n)[:1])

    return [partial(first_transform, pickle.dumps(model)) for model in get_fitted_models(n)]


def bench_scaling(n):
    D = get_fitted_models(n)[0].dist_matrix_
    return [
        lambda: KernelPCA(2, kernel="precomputed").fit_transform(-0.5 * D**2),
        lambda: isospan.classical_scaling(D),
    ]


def naive_residual_variance(model):
    geodesic = squareform(model.dist_matrix_, checks=False)
    return [1 - np.corrcoef(geodesic, pdist(model.embedding_[:, :p]))[0, 1] ** 2 for p in (1, 2)]


def bench_inverse(n):
    Y = get_fitted_models(n)[1].embedding_
    peer = KNeighborsRegressor(12, weights="distance").fit(Y, make_curve(n))
    return [
        partial(peer.predict, Y + 0.01),
        partial(get_fitted_models(n)[1].inverse_transform, Y + 0.01),
    ]


def bench_path(n):
    graph, model = get_fitted_models(n)[1].graph_, get_fitted_models(n)[1]
    return [
        partial(dijkstra, graph, indices=0, return_predecessors=True),
        partial(model.geodesic_path, 0, 1),
    ]


def bench_distance_matrix(n):
    def read():
        get_fitted_models(n)[1]._lazy.clear()
        return get_fitted_models(n)[1].dist_matrix_

    return [partial(dijkstra, get_fitted_models(n)[1].graph_), read]


def bench_graph(make):
    def case(n):
        X = make(n)
        return [
            partial(kneighbors_graph, X, 8, mode="distance"),
            partial(isospan.neighborhood_graph, X, 8),
        ]

    return case


METRICS = "euclidean manhattan chebyshev cosine correlation canberra nan_euclidean"
CASES = {
    **{f"fit, {name}": bench_fit(make_curve, metric=name) for name in METRICS.split()},
    "fit, mahalanobis": bench_fit(
        make_curve, metric="mahalanobis", metric_params={"VI": np.eye(12)}
    ),
    "fit, Minkowski p = 3": bench_fit(make_curve, p=3),
    "fit, haversine": bench_fit(lambda n: RNG.random((n, 2)), metric="haversine"),
    "fit, jaccard": bench_fit(lambda n: fashion(n)[:, ::4] > 0.5, metric="jaccard"),
    "fit, callable": bench_fit(
        lambda n: make_curve(n // 4), metric=lambda a, b: abs(a[0] - b[0]) + abs(a[1] - b[1])
    ),
    "fit, RBF kernel": bench_fit_kernel(kernels.RBF()),
    "fit, polynomial kernel": bench_fit_kernel(kernels.Polynomial(degree=2)),
    "fit, sparse rows": bench_fit(make_sparse_rows),
    "fit, sparse rows, manhattan": bench_fit(make_sparse_rows, metric="manhattan"),
    "fit, dense precomputed": bench_fit(
        lambda n: cdist(make_curve(n), make_curve(n)), metric="precomputed"
    ),
    "fit, sparse precomputed": bench_fit(
        lambda n: kneighbors_graph(make_curve(n), 9, mode="distance"), metric="precomputed"
    ),
    "fit, radius": bench_fit(make_curve, n_neighbors=None, radius=0.7),
    "fit, infinite radius": bench_fit(
        lambda n: make_curve(n // 3), n_neighbors=None, radius=np.inf
    ),
    "fit, float32": bench_fit(lambda n: make_curve(n).astype(np.float32)),
    "fit, 50 components": bench_fit(fashion, n_components=50),
    "fit, clusters of 40": bench_fit(make_clusters),
    "fit, path graph": bench_fit(lambda n: RNG.random((n, 1)).cumsum(axis=0), n_neighbors=2),
    "fit, letter": bench_fit(lambda n: dataset("letter")["X"][:n]),
    "fit, coil20": bench_fit(lambda n: dataset("coil20")["X"][:n]),
    "transform, one row": bench_transform(make_curve, 1),
    "transform, 500 rows": bench_transform(make_curve, 500),
    "transform, sparse rows": bench_transform(make_sparse_rows, 500),
    "transform, canberra": bench_transform(make_curve, 500, metric="canberra"),
    "load a pickle and transform": bench_load,
    "reconstruction_error": bench_method(lambda model: model.reconstruction_error()),
    "residual_variance": bench_method(
        naive_residual_variance, lambda model: model.residual_variance()
    ),
    "inverse_transform": bench_inverse,
    "geodesic_path": bench_path,
    "dist_matrix_": bench_distance_matrix,
    "neighborhood_graph": bench_graph(make_curve),
    "neighborhood_graph, 784 columns": bench_graph(fashion),
    "geodesic_distances, D": bench_paths(dijkstra, "D"),
    "geodesic_distances, FW": bench_paths(floyd_warshall, "FW"),
    "geodesic_distances, one source": bench_paths(partial(dijkstra, indices=[0]), "auto", [0]),
    "geodesic_distances, 20 sources": bench_paths(
        partial(dijkstra, indices=range(20)), "auto", range(20)
    ),
    "classical_scaling": bench_scaling,
}


def compare_rust_driver():
    """The same calls through the crate, beside the calls from Python."""
    header("Swiss roll", "from Rust", "from Python")
    for n in SIZES:
        X = roll(n)
        command = ["cargo", "bench", "--quiet", "--bench", "isomap_driver"]
        output = subprocess.check_output(command, input=X.tobytes(), cwd=Path(__file__).parent)
        model = isospan.Isomap(n_neighbors=8).fit(X)
        for name, time in (row.split() for row in output.decode().splitlines()):
            arguments = {
                "fit": [X],
                "transform": [X[:1]],
                "inverse_transform": [model.embedding_],
                "geodesic_path": [0, 1],
            }
            isospan_time = seconds(partial(getattr(model, name), *arguments.get(name, [])), 0.2)
            line(f"{name}, {n:,}", duration(float(time)), duration(isospan_time))


if __name__ == "__main__":
    header("", *(f"{n:,} rows" for n in SIZES))
    for name, case in CASES.items():
        if any(part in name for part in sys.argv[1:] or [""]):
            times = [[seconds(work, 0.2) for work in case(n)] for n in SIZES]
            line(
                name,
                *(
                    f"{duration(isospan_time)} ({peer_time / isospan_time:.1f}x)"
                    for peer_time, isospan_time in times
                ),
            )
    if sys.argv[1:] in ([], ["Rust"]):
        print()
        compare_rust_driver()
