"""The memory budget, large fits, and the rejection of inputs that exceed the memory."""

import numpy as np
import pytest
from isospan import Isomap, geodesic_distances
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from shapes import assert_same, islands, roll


@pytest.mark.filterwarnings("ignore:These landmarks")
@pytest.mark.parametrize(
    ("shape", "landmarks"),
    [
        ((2500, 8), None),
        ((4500, 12), None),
        ((4500, 2), None),
        ((2500, 8), 100),
        ((6000, 8), 200),
        ((20_000, 2), 100),
    ],
)
def test_results_are_bitwise_independent_of_memory_and_threads(shape, landmarks):
    X = np.random.default_rng(0).normal(size=shape)
    results = []
    for max_memory, n_jobs in [(2**31, 1), (0, 2), (2 * 10**7, 3), (np.inf, 7)]:
        model = Isomap(n_neighbors=5, landmarks=landmarks, max_memory=max_memory, n_jobs=n_jobs)
        model.fit(X)
        transformed = model.transform(X[:99] + 0.1)
        results.append(
            [model.embedding_, transformed, model.residual_variance(), model.reconstruction_error()]
        )
    for result in results[1:]:
        np.testing.assert_equal(result, results[0])


def test_a_large_exact_fit_satisfies_its_eigenvalue_equation_on_sampled_rows():
    model = Isomap(n_neighbors=10, max_memory=2**24).fit(roll(25_000)[0])
    assert model.n_iter_ == 1
    rows, Y = np.arange(0, 25_000, 999), model.embedding_
    D = dijkstra(model.graph_, indices=rows)
    np.testing.assert_allclose(geodesic_distances(model.graph_, rows), D, rtol=1e-12)
    products = -0.5 * D**2 @ Y / model.eigenvalues_
    assert_same(products - products[0], Y[rows] - Y[rows[0]])


@pytest.mark.filterwarnings("ignore:The number of connected components")
@pytest.mark.parametrize(
    "make_data",
    [
        lambda: islands(20_000, size=7),
        lambda: np.repeat(roll(300)[0], 500, axis=0),
        lambda: np.indices((400, 400)).reshape(2, -1).T,
    ],
    ids=["islands", "duplicates", "ties"],
)
def test_landmarks_on_degenerate_large_inputs(make_data):
    X = make_data()
    model = Isomap(n_neighbors=5, landmarks=32).fit(X)
    assert_same(model.transform(X[::1000]), model.embedding_[::1000], 1e-9)


def test_memory_error_states_required_size():
    X = np.arange(400_000.0)[:, None]
    model = Isomap(n_neighbors=2, n_components=1, landmarks=4).fit(X)
    with pytest.raises(MemoryError, match=r"1280\.0 GB.*geodesic_distances\(.*sources="):
        _ = model.dist_matrix_
    with pytest.raises(MemoryError, match=r"about 399999 neighbors each needs \d+"):
        Isomap(n_neighbors=None, radius=np.inf).fit(X)
    with pytest.raises(MemoryError, match="Floyd-Warshall"):
        geodesic_distances(sparse.csr_array((400_000, 400_000)), [0], "FW")
    with pytest.raises(MemoryError, match="components"):
        Isomap(n_components=10**12).fit(X[:9])
