"""The quality and the cost of `n_neighbors="auto"`, against fixed neighbor counts.

    python benches/auto_neighbors.py [known] [real] [time]

Needs ISOSPAN_DATA and Fashion-MNIST. Every error is lower if better.
"""

import gzip
import sys
import warnings
from functools import partial

import numpy as np
from common import FASHION, dataset, duration, fashion, header, line, seconds
from isospan import Isomap
from scipy.spatial import procrustes
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.stats import spearmanr
from sklearn import datasets
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import scale

FIXED_COUNTS = [5, 7, 10, 14, 20, 28, 40, 56, 80]
MAX_ROWS = 2000


def compute_disparity(expected, Y):
    return procrustes(expected, Y)[2]


def compute_classification_error(y, Y):
    return 1 - cross_val_score(KNeighborsClassifier(5), Y, y, cv=5).mean()


def compute_regression_error(y, Y):
    return 1 - cross_val_score(KNeighborsRegressor(10), Y, y, cv=5).mean()


def compute_correlation_error(latent, Y):
    return 1 - abs(1 - cdist(latent.T, Y.T, "correlation")).max(axis=1).mean()


def compute_rank_error(distances, Y):
    return 1 - spearmanr(squareform(distances, checks=False), pdist(Y)).statistic


def compute_angle_error(Y):
    """The mean error in degrees of the rows' angles, if they should go once around a circle."""
    phases = np.exp(1j * np.arctan2(*(Y - Y.mean(axis=0)).T))
    expected = np.exp(2j * np.pi * np.arange(len(Y)) / len(Y))
    offsets = [phases / expected, phases * expected]
    return min(np.degrees(abs(np.angle(offset / offset.mean()))).mean() for offset in offsets)


def load_known_structures():
    """Yield the name, X, Isomap's parameters and the error function of each set."""
    for row_count, noise in [(500, 0), (1500, 0.5)]:
        X, t = datasets.make_swiss_roll(row_count, noise=noise, random_state=0)
        unrolled = np.column_stack([(t * np.hypot(1, t) + np.arcsinh(t)) / 2, X[:, 1]])
        yield f"Swiss roll, {row_count}, noise {noise}", X, {}, partial(compute_disparity, unrolled)
    faces = dataset("isomap_faces32")
    latent = np.column_stack([faces["poses"], faces["lights"]])
    yield "Faces", faces["X"], {"n_components": 3}, partial(compute_correlation_error, latent)
    rmsd = dataset("adk")["rmsd"]
    yield "Adenylate kinase", rmsd, {"metric": "precomputed"}, partial(compute_rank_error, rmsd)
    yield "Dates", dataset("dates")["X"], {}, compute_angle_error
    coil, (cancer, diagnoses) = dataset("coil20"), datasets.load_breast_cancer(return_X_y=True)
    for name, X, y, params in [
        ("Digits", *datasets.load_digits(return_X_y=True), {}),
        ("Iris", *datasets.load_iris(return_X_y=True), {}),
        ("COIL-20", coil["X"], coil["y"].ravel(), {"n_components": 10}),
        ("Breast cancer", scale(cancer), diagnoses, {}),
    ]:
        yield name, X, params, partial(compute_classification_error, y)


def load_real_sets():
    """Yield sets on which no constant was tuned, like `load_known_structures`."""
    with gzip.open(FASHION / "train-labels-idx1-ubyte.gz") as file:
        garments = np.frombuffer(file.read(8 + MAX_ROWS), np.uint8, offset=8)
    letter, abalone = dataset("letter"), dataset("abalone")
    wine, cultivars = datasets.load_wine(return_X_y=True)
    tables = {name: dataset("uci")[name] for name in ["concrete", "power", "protein", "elevators"]}
    tables |= {name: dataset("streams")[name] for name in ["bike", "air"]}
    sets = [
        ("Fashion-MNIST", fashion(MAX_ROWS), garments, compute_classification_error),
        ("Letter", letter["X"], letter["y"], compute_classification_error),
        ("Wine", scale(wine), cultivars, compute_classification_error),
        ("Abalone", scale(abalone["X"]), abalone["y"], compute_regression_error),
        ("Diabetes", *datasets.load_diabetes(return_X_y=True), compute_regression_error),
    ]
    for name, table in tables.items():
        X = scale(table[:, :-1].astype(float))
        sets.append((name.capitalize(), X, table[:, -1], compute_regression_error))
    for name, X, y, compute_error in sets:
        rows = np.random.default_rng(0).permutation(len(X))[:MAX_ROWS]
        yield name, X[rows], {"n_components": 3}, partial(compute_error, y[rows])
    forest = dataset("bci")
    compute_error = partial(compute_disparity, forest["coords"])
    yield "Tree counts", forest["X"], {"metric": "braycurtis"}, compute_error


def describe_graph(model):
    return f"{model.n_neighbors_}{', mutual' if model.mutual_ else ''}"


def compare_errors(sets):
    header("data", "selected", "auto", "k = 5", "best fixed k", "its error", "auto - best")
    for name, X, params, compute_error in sets:
        model = Isomap(**params).fit(X)
        error = compute_error(model.embedding_)
        fixed = {
            count: compute_error(Isomap(n_neighbors=count, **params).fit_transform(X))
            for count in FIXED_COUNTS
        }
        best = min(fixed, key=fixed.get)
        errors = [f"{value:.3f}" for value in (error, fixed[5], fixed[best], error - fixed[best])]
        line(name, describe_graph(model), *errors[:2], best, *errors[2:])


def compare_times():
    header("data", "selected", "auto", "that graph", "ratio")
    for name, X, params in [
        ("Swiss roll, 1,000", datasets.make_swiss_roll(1000, random_state=0)[0], {}),
        ("Swiss roll, 10,000", datasets.make_swiss_roll(10_000, random_state=0)[0], {}),
        ("Fashion-MNIST, 10,000", fashion(10_000), {}),
        ('Fashion-MNIST, 60,000, `landmarks="auto"`', fashion(60_000), {"landmarks": "auto"}),
    ]:
        auto = Isomap(**params)
        auto_time = seconds(partial(auto.fit, X))
        fixed = Isomap(n_neighbors=auto.n_neighbors_, mutual=auto.mutual_, **params)
        fixed_time = seconds(partial(fixed.fit, X))
        times = duration(auto_time), duration(fixed_time)
        line(name, describe_graph(auto), *times, f"{auto_time / fixed_time:.2f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    TABLES = {
        "known": lambda: compare_errors(load_known_structures()),
        "real": lambda: compare_errors(load_real_sets()),
        "time": compare_times,
    }
    for table in sys.argv[1:] or TABLES:
        TABLES[table]()
        print()
