"""Synthetic data with known coordinates, and a naive Isomap as an oracle."""

import numpy as np
from scipy import sparse
from scipy.linalg import orthogonal_procrustes
from scipy.sparse.csgraph import csgraph_from_dense, shortest_path
from scipy.spatial import procrustes
from scipy.spatial.distance import cdist
from sklearn.datasets import load_sample_image, make_swiss_roll
from sklearn.feature_extraction.image import extract_patches_2d


def roll(n, seed=0, noise=0.0):
    """Return a Swiss roll, and its arc length and height."""
    rng = np.random.default_rng(seed)
    t = 1.5 * np.pi * (1 + 2 * rng.random(n))
    h = 21 * rng.random(n)
    X = np.column_stack([t * np.cos(t), h, t * np.sin(t)]) + noise * rng.normal(size=(n, 3))
    return X, np.column_stack([(t * np.hypot(1, t) + np.arcsinh(t)) / 2, h])


def strays(count, seed):
    """Return `count` outliers halfway between two sheets of the roll."""
    rng = np.random.default_rng(seed + 1000)
    t = rng.uniform(1.5 * np.pi, 2.5 * np.pi, count)
    return np.column_stack(
        [(t + np.pi) * np.cos(t), 21 * rng.random(count), (t + np.pi) * np.sin(t)]
    )


def islands(count, size=12, seed=0):
    """Return `count` well-separated Gaussian clusters of `size` rows each."""
    rng = np.random.default_rng(seed)
    centers = rng.random((count, 1, 3)) * 100 * count ** (1 / 3)
    return (centers + 0.1 * rng.normal(size=(count, size, 3))).reshape(-1, 3)


def patches(photo, count, side=5):
    """Return square patches from random positions in one of scikit-learn's photographs."""
    extracted = extract_patches_2d(
        load_sample_image(photo), (side, side), max_patches=count, random_state=0
    )
    return extracted.reshape(count, -1).astype(float)


def distance_after_rotation(Y, target):
    """Return the relative distance between two embeddings, after the best rotation."""
    rotated = Y @ orthogonal_procrustes(Y, target)[0]
    return np.linalg.norm(rotated - target) / np.linalg.norm(target)


def disparity(truth, embedding):
    return procrustes(truth, embedding)[2]


def assert_same(actual, expected, tolerance=1e-6):
    """Compare up to the sign of each column, relative to the largest coordinate."""
    signs = np.where((actual * expected).sum(axis=0) < 0, -1, 1)
    np.testing.assert_allclose(
        actual * signs, expected, rtol=0, atol=tolerance * abs(expected).max()
    )


def naive_graph(X, k, metric="euclidean"):
    """Return dense edge lengths, infinite where there is no edge, with no bridges."""
    _, first, vertex = np.unique(X + 0.0, axis=0, return_index=True, return_inverse=True)
    D = cdist(X[first], X[first], metric)
    np.fill_diagonal(D, np.inf)
    lengths = np.full((len(X), len(X)), np.inf)
    for a, row in enumerate(D):
        for b in np.argsort(row, kind="stable")[: min(k, len(first) - 1)]:
            lengths[first[a], first[b]] = lengths[first[b], first[a]] = row[b]
    for row, representative in enumerate(first[vertex.ravel()]):
        if row != representative:
            lengths[row, representative] = lengths[representative, row] = 0
    return lengths


def dense_lengths(graph):
    graph, lengths = sparse.coo_array(graph), np.full(graph.shape, np.inf)
    lengths[graph.row, graph.col] = graph.data
    return lengths


def naive_geodesics(lengths):
    return shortest_path(csgraph_from_dense(lengths, null_value=np.inf), directed=False)


def naive_scaling(D, components):
    """Return the coordinates, all eigenvalues and B."""
    centering = np.eye(len(D)) - 1 / len(D)
    B = -0.5 * centering @ D**2 @ centering
    values, vectors = np.linalg.eigh(B)
    values, vectors = values[::-1], vectors[:, ::-1]
    return vectors[:, :components] * np.sqrt(values[:components].clip(0)), values, B


def make_nonconvex_shape(name, row_count, seed=0, noise=0.0):
    """Return a roll with a "hole", or a "U" or "C" on a cylinder, and its flat coordinates."""
    rng = np.random.default_rng(seed)
    if name == "hole":
        X, t = make_swiss_roll(row_count, hole=True, random_state=seed)
        flat = np.column_stack([(t * np.hypot(1, t) + np.arcsinh(t)) / 2, X[:, 1]])
    else:
        u, v = rng.random((2, 4 * row_count))
        if name == "U":
            u, v = 3 * u, 2 * v
            is_inside = (abs(u - 1.5) > 0.7) | (v < 0.7)
        else:
            u, v = 2 * u - 1, 2 * v - 1
            is_inside = (abs(np.hypot(u, v) - 0.775) < 0.225) & ((u < 0) | (abs(v) > 0.35))
        flat = np.column_stack([u, v])[is_inside][:row_count]
        X = np.column_stack([np.cos(flat[:, 0]), flat[:, 1], np.sin(flat[:, 0])])
    return X + noise * rng.normal(size=X.shape), flat


def compute_full_stress(D, Y):
    """Return the normalized stress of all pairs at nonzero distance in D, with weights 1 / D**2."""
    is_pair = D > 0
    return np.sqrt(np.mean((cdist(Y, Y)[is_pair] / D[is_pair] - 1) ** 2))


def run_smacof(D, Y, max_iterations=2000, tolerance=1e-8):
    """Run SMACOF from Y, with weights 1 / D**2. Only the diagonal of D is 0."""
    identity = np.eye(len(D))
    W = 1 / (D + identity) ** 2 - identity
    inverse = np.linalg.inv(np.diag(W.sum(axis=1)) - W + W.mean())
    previous = np.inf
    for _ in range(max_iterations):
        E = cdist(Y, Y)
        stress = np.vdot(W, (E - D) ** 2)
        if previous - stress <= tolerance * stress:
            break
        B = np.divide(W * D, E, out=np.zeros_like(E), where=E > 0)
        Y, previous = inverse @ (B.sum(axis=1, keepdims=True) * Y - B @ Y), stress
    return Y
