"""Every kind of metric and of input."""

import numpy as np
import pandas as pd
import pytest
from isospan import Isomap, kernels, neighborhood_graph
from scipy import sparse
from scipy.spatial.distance import cdist
from shapes import assert_same, roll
from sklearn import gaussian_process
from sklearn.metrics import pairwise_distances
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import BallTree, KDTree, NearestNeighbors

pytestmark = pytest.mark.filterwarnings("ignore:The number of connected components")

ROWS = np.random.default_rng(0).random((330, 6)) * (np.random.default_rng(1).random((330, 6)) > 0.1)
ROWS[:300] = np.unique(
    ROWS[:300], axis=0
)  # With sorted rows, ties break alike for features and for a matrix.
X, NEW = ROWS[:300], ROWS[300:]
SCIPY_METRICS = "braycurtis canberra chebyshev cityblock correlation cosine sqeuclidean"
BOOLEAN = "dice hamming jaccard matching rogerstanimoto russellrao sokalsneath yule"
WEIGHTS = np.arange(1.0, 7)


def assert_matches_precomputed(distances, model, X=X, new=NEW):
    """Compare `model` with a fit on `distances`, whose rows are `X` followed by `new`."""
    reference = Isomap(**{**model.get_params(), "metric": "precomputed", "metric_params": None})
    training_count = distances.shape[1]
    expected = [
        reference.fit_transform(distances[:training_count]),
        reference.transform(distances[training_count:]),
    ]
    assert_same(np.vstack([model.fit_transform(X), model.transform(new)]), np.vstack(expected))
    assert_same(model.transform(X), model.embedding_)


@pytest.mark.parametrize("as_rows", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("params", "name", "options"),
    [
        *(({"metric": name}, name, {}) for name in SCIPY_METRICS.split()),
        ({"metric": "l1"}, "cityblock", {}),
        ({"metric": "manhattan"}, "cityblock", {}),
        ({"metric": "l2"}, "euclidean", {}),
        ({"metric": "nan_euclidean"}, "euclidean", {}),
        ({"p": 3}, "minkowski", {"p": 3}),
        ({"p": np.inf}, "chebyshev", {}),
        ({"metric_params": {"p": 1.5}}, "minkowski", {"p": 1.5}),
        ({"metric_params": {"p": 0.5}}, "minkowski", {"p": 0.5}),
        ({"metric_params": {"w": WEIGHTS}}, "minkowski", {"w": WEIGHTS}),
        ({"metric": "wminkowski", "metric_params": {"w": WEIGHTS}}, "minkowski", {"w": WEIGHTS**2}),
        ({"metric": "seuclidean"}, "seuclidean", {"V": X.var(axis=0, ddof=1)}),
        ({"metric": "mahalanobis"}, "mahalanobis", {"VI": np.linalg.inv(np.cov(X.T))}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_named_metrics_match_precomputed(params, name, options, as_rows):
    distances = cdist(ROWS, X, name, **options)
    assert_matches_precomputed(distances, Isomap(n_neighbors=8, **params), as_rows(X), as_rows(NEW))


@pytest.mark.parametrize("name", BOOLEAN.split())
def test_boolean_metrics_match_precomputed(name):
    rows = np.unique(np.random.default_rng(0).random((200, 40)) < 0.4, axis=0)
    distances = cdist(rows, rows, name) * (1 - np.eye(200))
    assert_matches_precomputed(np.vstack([distances] * 2), Isomap(metric=name), rows, rows)


def test_haversine_matches_precomputed():
    locations = ROWS[:, :2] - ROWS[:, 2:4]
    distances = pairwise_distances(locations, metric="haversine")[:, :300]
    assert_matches_precomputed(
        distances, Isomap(metric="haversine"), locations[:300], locations[300:]
    )


def test_nan_euclidean_with_missing_values_and_large_offset():
    rows = np.random.default_rng(0).random((330, 6)) + 1e8
    rows[::7, 2] = np.nan
    distances = pairwise_distances(rows - 1e8, metric="nan_euclidean")[:, :300]
    assert_matches_precomputed(distances, Isomap(metric="nan_euclidean"), rows[:300], rows[300:])


def test_cosine_distance_of_zero_row_is_one():
    graph = neighborhood_graph([[0, 0], [1, 0], [-2, 0]], 2, metric="cosine")
    np.testing.assert_allclose(graph.toarray(), [[0, 1, 1], [1, 0, 2], [1, 2, 0]])


@pytest.mark.parametrize(
    "kernel",
    [
        kernels.RBF(0.5),
        kernels.Laplacian(0.5),
        *(kernels.Matern(0.5, nu) for nu in [0.5, 1.5, 2.5]),
        kernels.Matern(WEIGHTS / 9),
        kernels.RBF(0.5) * kernels.Matern(WEIGHTS) + 2 * kernels.Linear(),
        kernels.Polynomial(gamma=4),
        kernels.Linear(),
        kernels.Polynomial(coef0=1, degree=3),
        kernels.HistogramIntersection(),
        kernels.Offset(kernels.RBF()),
        kernels.Batched(rbf_kernel),
    ],
    ids=lambda kernel: type(kernel).__name__,
)
@pytest.mark.parametrize("as_rows", [np.asarray, sparse.csr_array])
def test_kernel_metric_is_feature_space_distance(kernel, as_rows):
    K = kernel(ROWS, ROWS)
    distances = np.sqrt(np.add.outer(K.diagonal(), K.diagonal()) - 2 * K)[:, :300]
    assert_matches_precomputed(distances, Isomap(metric=kernel), as_rows(X), as_rows(NEW))


@pytest.mark.parametrize(
    "kernel", [kernels.Matern(0.5), kernels.RBF(WEIGHTS) + kernels.Polynomial(degree=2) + 1]
)
def test_builtin_kernel_metric_is_saved(kernel, tmp_path):
    model = Isomap(n_neighbors=8, metric=kernel).fit(X)
    model.save(tmp_path / "model")
    loaded = Isomap.load(tmp_path / "model")
    assert loaded.metric == kernel
    np.testing.assert_array_equal(loaded.transform(NEW), model.transform(NEW))


@pytest.mark.parametrize(("nu", "slope"), [(1.5, 3**0.5), (2.5, (5 / 3) ** 0.5)])
def test_matern_metric_is_accurate_at_small_distances(nu, slope):
    graph = neighborhood_graph([[0], [1e-13]], 1, metric=kernels.Matern(1, nu))
    np.testing.assert_allclose(graph[0, 1], slope * 1e-13, rtol=1e-12)


def test_rows_that_coincide_in_feature_space_are_duplicates():
    model = Isomap(n_neighbors=8, metric=kernels.Polynomial(degree=2))
    assert_same(model.fit_transform(np.vstack([X, -X])), np.tile(model.fit_transform(X), (2, 1)))


def test_kernel_metric_on_objects():
    kernel = kernels.Offset(lambda i, j: ROWS[i] @ ROWS[j])
    assert_matches_precomputed(cdist(ROWS, X), Isomap(metric=kernel), range(300), range(300, 330))


def test_indefinite_kernel_raises():
    with pytest.raises(ValueError, match="not positive definite"):
        Isomap(metric=kernels.Sigmoid(gamma=1, coef0=0)).fit(X)


def test_callable_is_called_once_per_pair():
    distances, called_pairs = cdist(ROWS, X), []

    def dist(i, j):
        called_pairs.append(frozenset([i, j]))
        return distances[i, j]

    Isomap(n_neighbors=8, metric=dist).fit(range(300))
    assert len(called_pairs) == len(set(called_pairs)) == 300 * 299 // 2
    assert_matches_precomputed(distances, Isomap(metric=dist), range(300), np.arange(300, 330))


def test_callable_receives_rows_and_metric_params():
    model = Isomap(metric=lambda a, b, by: by * abs(a - b).max(), metric_params={"by": 2})
    assert_matches_precomputed(
        2 * cdist(ROWS, X, "chebyshev"), model, pd.DataFrame(X), NEW.tolist()
    )


def test_callable_on_strings(dataset):
    words = dataset("sgb_words")["X"][:400]
    model = Isomap(metric=lambda a, b: sum(x != y for x, y in zip(a, b, strict=True))).fit(words)
    assert_same(model.transform(list(words[:20])), model.embedding_[:20])
    with pytest.raises(ValueError, match="feature rows"):
        model.inverse_transform(model.embedding_)


INTEGERS = np.random.default_rng(0).integers(0, 100, (200, 5))
CONTAINERS = {
    "list": np.ndarray.tolist,
    "uint8": lambda X: X.astype(np.uint8),
    "float16": lambda X: X.astype(np.float16),
    "longdouble": lambda X: X.astype(np.longdouble),
    "big-endian": lambda X: X.astype(">f8"),
    "object": lambda X: X.astype(object),
    "fortran": lambda X: np.asfortranarray(X, float),
    "strided": lambda X: np.repeat(X.astype(float), 2, axis=1)[:, ::2],
    "unaligned": lambda X: np.frombuffer(b"." + X.astype(float).tobytes(), offset=1).reshape(
        X.shape
    ),
    "frame": lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "float32"}),
    "masked": np.ma.array,
    "csc": sparse.csc_matrix,
    "coo": sparse.coo_array,
    "kd-tree": KDTree,
    "ball tree": BallTree,
    "neighbors": lambda X: NearestNeighbors().fit(X),
}


@pytest.mark.parametrize("metric", ["euclidean", "canberra"])
@pytest.mark.parametrize("container", CONTAINERS)
def test_result_is_bitwise_identical_for_any_container(container, metric):
    expected = Isomap(metric=metric).fit(INTEGERS.astype(float))
    model = Isomap(metric=metric).fit(CONTAINERS[container](INTEGERS))
    np.testing.assert_array_equal(model.embedding_, expected.embedding_)
    np.testing.assert_array_equal(
        expected.transform(CONTAINERS[container](INTEGERS)), model.transform(INTEGERS)
    )


def test_masked_values_raise():
    with pytest.raises(ValueError, match=r"entry .* is masked"):
        Isomap().fit(np.ma.masked_less(X, 0.01))


def test_high_dimensional_sparse_rows_are_not_densified():
    compact = sparse.csr_array(X)
    high_dimensional = sparse.csr_array(
        (compact.data, compact.indices * 10**8, compact.indptr), (300, 10**9)
    )
    model = Isomap().fit(high_dimensional)
    assert_same(model.embedding_, Isomap().fit_transform(X))
    assert_same(model.transform(high_dimensional), model.embedding_)


@pytest.mark.parametrize("metric", ["euclidean", "canberra"])
def test_model_does_not_alias_input(metric):
    rows = roll(200)[0]
    model = Isomap(metric=metric)
    model.fit_transform(rows)[:] = 0
    rows[:] = 0
    assert_same(model.transform(roll(200)[0]), model.embedding_)


@pytest.mark.parametrize("missing_value", [-999, 0])
def test_nan_euclidean_with_numeric_missing_value(missing_value):
    missing = np.random.default_rng(0).random(X.shape) < 0.03
    model = Isomap(metric="nan_euclidean", metric_params={"missing_values": missing_value})
    expected = Isomap(metric="nan_euclidean").fit_transform(np.where(missing, np.nan, X + 1))
    assert_same(model.fit_transform(np.where(missing, missing_value, X + 1)), expected)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine"])
def test_radius_is_inclusive(metric):
    rows = np.indices((4, 3, 2)).reshape(3, -1).T
    rows = rows[np.gcd.reduce(rows, axis=1) == 1]  # Multiples are duplicates under the cosine.
    distances = cdist(rows, rows, metric)
    for radius in np.unique(distances)[1:]:
        graph = neighborhood_graph(rows, radius=radius, metric=metric, disconnected="largest")
        assert graph.nnz == (distances <= radius + 1e-12).sum() - len(rows)


def test_kernel_metric_on_offset_data_is_exact_or_raises():
    offset_rows = X + 1e8
    assert_same(
        Isomap(metric=kernels.Polynomial(gamma=4)).fit_transform(offset_rows),
        2 * Isomap().fit_transform(offset_rows),
    )
    with pytest.raises(ValueError, match="lost in rounding"):
        Isomap(metric=kernels.Polynomial(degree=2)).fit(offset_rows)


def test_kernel_metric_rejects_metric_params():
    with pytest.raises(ValueError, match="metric_params"):
        Isomap(metric=kernels.RBF(), metric_params={"gamma": 3}).fit(X)


def test_gaussian_process_kernel_as_metric():
    X = roll(200)[0]
    actual = Isomap(n_neighbors=8, metric=gaussian_process.kernels.RBF(10)).fit_transform(X)
    assert_same(actual, Isomap(n_neighbors=8, metric=kernels.RBF(0.005)).fit_transform(X))
