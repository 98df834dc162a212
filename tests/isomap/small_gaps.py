"""Seeded inputs whose symmetry makes the leading eigenvalues nearly equal, and their fit errors."""

import numpy as np
from isospan import Isomap

# Eigenvalues with a smaller relative gap determine their columns only up to a rotation.
MIN_GAP = 1e-4


def make_sphere(rng, n):
    X = rng.normal(size=(n, rng.integers(3, 6)))
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def make_torus(rng, n):
    angles = rng.uniform(0, 2 * np.pi, (n, rng.integers(1, 3)))
    X = np.hstack([np.cos(angles), np.sin(angles)])
    return X + 0.05 * rng.normal(size=X.shape)


def make_clusters(rng, n):
    dimension = rng.integers(3, 7)
    return 4 * np.eye(dimension)[rng.integers(dimension, size=n)] + rng.normal(size=(n, dimension))


def make_power_law(rng, n):
    """Return Gaussian rows with a decaying spectrum, in which each variance occurs twice."""
    return rng.normal(size=(n, 24)) / np.repeat(np.arange(1, 13), 2) ** rng.uniform(0.5, 1.5)


FAMILIES = {
    "Gaussian, 2-5 columns": lambda rng, n: rng.normal(size=(n, rng.integers(2, 6))),
    "Gaussian, 10-50 columns": lambda rng, n: rng.normal(size=(n, rng.choice([10, 20, 50]))),
    "heavy tails": lambda rng, n: rng.standard_t(3, (n, rng.integers(2, 6))),
    "cube": lambda rng, n: rng.random((n, rng.integers(2, 5))),
    "sphere": make_sphere,
    "torus": make_torus,
    "clusters": make_clusters,
    "power law": make_power_law,
}


def make_input(family, seed, row_count):
    """Return X, n_neighbors and n_components."""
    rng = np.random.default_rng([seed, row_count])
    return FAMILIES[family](rng, row_count), int(rng.choice([5, 10, 20])), int(rng.integers(1, 5))


def measure_error(X, n_neighbors, n_components):
    """Return the relative error in the worst coordinate, the smallest gap, and the passes."""
    model = Isomap(n_neighbors=n_neighbors, n_components=n_components).fit(X)
    reference = Isomap(n_neighbors=n_neighbors, n_components=n_components + 1, eigen_solver="dense")
    actual, expected = model.embedding_, reference.fit_transform(X)[:, :-1]
    signs = np.sign((actual * expected).sum(axis=0))
    error = abs(actual * signs - expected).max() / abs(expected).max()
    values = reference.eigenvalues_
    return error, (1 - values[1:] / values[:-1]).min(), model.n_iter_
