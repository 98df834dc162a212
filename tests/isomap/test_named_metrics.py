"""The values of the named metrics against SciPy's and scikit-learn's, and their parameters."""

import numpy as np
import pandas as pd
import pytest
from isospan import EmpiricalKernelMap, Isomap, KernelRLS, kernels, neighborhood_graph
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform
from shapes import assert_same, dense_lengths, roll
from sklearn.metrics.pairwise import haversine_distances, nan_euclidean_distances

pytestmark = pytest.mark.filterwarnings("ignore:The number of connected components")

REAL = "braycurtis canberra chebyshev cityblock correlation cosine euclidean hamming sqeuclidean"
BOOLEAN = "dice jaccard rogerstanimoto russellrao sokalsneath yule"
CONTAINERS = [np.asarray, sparse.csr_array]


def make_rows(density, shape=(150, 70), seed=0):
    """Return rows with distinct patterns of zeros, each with a positive and a negative value."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=shape) * (rng.random(shape) < density)
    rows = np.arange(len(X))
    X[rows, rows % 60], X[rows, 60 + rows // 60] = 1 + rng.random(len(X)), -1
    return X[np.unique(X != 0, axis=0, return_index=True)[1]]


def compute_periodic_distances(A, B, period=2 * np.pi):
    differences = abs(A[:, None] - B) % period
    return np.linalg.norm(np.minimum(differences, period - differences), axis=2)


def assert_graph_matches(distances, X, k=7, **options):
    """Check the edge weights against `distances`, and that each row has its k nearest neighbors."""
    lengths = dense_lengths(neighborhood_graph(X, k, **options))
    edges = np.isfinite(lengths)
    np.testing.assert_allclose(lengths[edges], distances[edges], rtol=1e-12, atol=1e-15)
    others = distances + np.diag(np.full(len(distances), np.inf))
    np.testing.assert_allclose(np.sort(lengths)[:, :k], np.sort(others)[:, :k], 1e-12, 1e-15)


@pytest.mark.parametrize("as_rows", CONTAINERS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("density", [0.01, 0.6])
@pytest.mark.parametrize("name", [*REAL.split(), *BOOLEAN.split()])
def test_distances_match_scipy(name, density, weighted, as_rows):
    X = make_rows(density)
    params = {"w": np.linspace(0.5, 3, 70)} if weighted else {}
    values = X != 0 if name in BOOLEAN else X
    distances = cdist(values, values, name, **params)
    assert_graph_matches(distances, as_rows(X), metric=name, metric_params=params)


@pytest.mark.parametrize("as_rows", CONTAINERS)
@pytest.mark.parametrize("name", ["seuclidean", "mahalanobis"])
def test_fitted_parameters_match_scipy(name, as_rows):
    X = make_rows(0.6)[:, :12] * np.logspace(-3, 3, 12)
    assert_graph_matches(squareform(pdist(X, name)), as_rows(X), metric=name)


@pytest.mark.parametrize(("dtype", "scale"), [("f8", 1), ("f8", 1e20), ("f4", 1)])
@pytest.mark.parametrize("name", ["seuclidean", "mahalanobis"])
def test_column_of_rounding_errors_is_ignored(name, dtype, scale):
    X = roll(300)[0].astype(dtype)
    totals = np.random.default_rng(0).dirichlet([1] * 5, 300).astype(dtype).sum(axis=1) * scale
    assert len(np.unique(totals)) > 1
    model = Isomap(n_neighbors=10, metric=name)
    assert_same(model.fit_transform(np.c_[X, totals]), model.fit_transform(X))


@pytest.mark.parametrize(("dtype", "offset"), [("f8", 1e13), ("f4", 1e7)])
def test_small_integers_on_large_offset_are_not_rounding_errors(dtype, offset):
    X = np.c_[roll(300)[0], np.arange(300) % 3].astype(dtype)
    shifted = X + np.array([0, 0, 0, offset], dtype)
    assert_graph_matches(
        squareform(pdist(X.astype(float), "seuclidean")), shifted, metric="seuclidean"
    )


@pytest.mark.parametrize("as_rows", CONTAINERS)
@pytest.mark.parametrize("params", [{}, {"w": np.linspace(0.5, 3, 70)}])
def test_angular_is_arccosine_of_similarity(params, as_rows):
    X = make_rows(0.6)
    angles = np.arccos(1 - cdist(X, X, "cosine", **params))
    assert_graph_matches(angles, as_rows(X), metric="angular", metric_params=params)


def test_angular_of_zero_opposite_and_nearly_parallel_rows():
    graph = neighborhood_graph([[0, 0], [1, 0], [-2, 0], [3, 3e-10]], 3, metric="angular")
    np.testing.assert_allclose(graph.toarray()[1], [np.pi / 2, 0, np.pi, 1e-10], rtol=1e-12)


@pytest.mark.parametrize("as_rows", CONTAINERS)
def test_nan_euclidean_matches_scikit_learn(as_rows):
    X = make_rows(0.6)
    X[np.random.default_rng(1).random(X.shape) < 0.2] = np.nan
    assert_graph_matches(nan_euclidean_distances(X), as_rows(X), metric="nan_euclidean")


def test_undefined_nan_euclidean_distance_names_rows():
    with pytest.raises(ValueError, match=r"rows [01] and [01] is NaN, because no column"):
        Isomap(metric="nan_euclidean").fit([[1, np.nan], [np.nan, 2], [3, 4]])


@pytest.mark.parametrize("spread", [1e-7, 1])
def test_haversine_over_the_date_line(spread):
    X = spread * np.random.default_rng(0).uniform(-1.5, 1.5, (400, 2)) + [0, np.pi]
    assert_graph_matches(haversine_distances(X), X, metric="haversine")


def test_haversine_rejects_degrees():
    cities = np.array([[0.5, 0.1], [48.9, 2.4], [0.7, -1.3]])
    fitted = Isomap(metric="haversine").fit(np.radians(cities))
    for use in [Isomap(metric="haversine").fit, fitted.transform]:
        with pytest.raises(ValueError, match=r"row 1 .* \(latitude, longitude\) in radians"):
            use(cities)


@pytest.mark.parametrize("as_rows", CONTAINERS)
@pytest.mark.parametrize("spread", [0.1, 10])
@pytest.mark.parametrize(
    ("columns", "period"), [(1, 24), (3, None), (3, [360, np.inf, 1]), (8, 2), (30, None)]
)
def test_periodic_matches_wrapped_distances(columns, period, spread, as_rows):
    params = {"period": np.asarray(2 * np.pi if period is None else period)}
    half = np.where(np.isfinite(params["period"]), params["period"], 0) / 2
    X = np.round(half + spread * np.random.default_rng(0).normal(size=(600, columns)), 12)
    options = {"metric": "periodic", "metric_params": None if period is None else params}
    lengths = dense_lengths(neighborhood_graph(as_rows(X), 7, **options))
    expected = compute_periodic_distances(X, X, **params) + np.diag(np.full(600, np.inf))
    np.testing.assert_allclose(np.sort(lengths)[:, :7], np.sort(expected)[:, :7], 1e-12, 1e-14)


@pytest.mark.parametrize("metric", ["periodic", "haversine"])
def test_sentinel_angle_does_not_make_its_row_a_duplicate(metric):
    X = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    X[0, 1] = 1e37
    expected = {
        "periodic": compute_periodic_distances(X % (2 * np.pi), X % (2 * np.pi)),
        "haversine": haversine_distances(np.angle(np.exp(1j * X))),
    }[metric]
    np.fill_diagonal(expected, np.inf)
    lengths = dense_lengths(neighborhood_graph(X, 5, metric=metric))
    np.testing.assert_allclose(np.sort(lengths)[:, :5], np.sort(expected)[:, :5], 1e-9)


@pytest.mark.parametrize("start", [0, -np.pi])
@pytest.mark.parametrize("metric", ["periodic", "haversine"])
def test_inverse_transform_averages_across_period_boundary(metric, start):
    patch = np.random.default_rng(0).uniform(-0.3, 0.3, (900, 2))
    patch[:, 1] = patch[:, 1] % (2 * np.pi) + start
    model = Isomap(n_neighbors=10, metric=metric).fit(patch[:800])
    reconstructed = model.inverse_transform(model.transform(patch[800:]))
    assert compute_periodic_distances(reconstructed, patch[800:]).diagonal().max() < 0.02
    assert start <= reconstructed[:, 1].min() <= reconstructed[:, 1].max() <= start + 2 * np.pi


@pytest.mark.parametrize("name", ["seuclidean", "mahalanobis"])
def test_fitted_parameters_are_independent_of_row_order(name):
    X = np.random.default_rng(1).integers(1, 8, (500, 4)) * [0.1, 0.2, 0.3, 1]
    order = np.random.default_rng(0).permutation(500)
    model = Isomap(metric=name)
    np.testing.assert_array_equal(model.fit_transform(X[order]), model.fit_transform(X)[order])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("cosine", lambda X: 3.7 * X),
        ("angular", lambda X: 3.7 * X),
        ("correlation", lambda X: 0.3 * X + 2),
        ("jaccard", lambda X: 2 * X),
    ],
)
def test_rows_at_distance_zero_are_duplicates(name, change, dtype):
    X = make_rows(0.5)
    model = Isomap(metric=name).fit(np.vstack([X, change(X), change(change(X))]).astype(dtype))
    assert (model.graph_.data == 0).sum() == 4 * len(X)
    if name != "jaccard":  # Its ties depend on which duplicate is the representative.
        assert_same(model.embedding_, np.tile(Isomap(metric=name).fit_transform(X), (3, 1)), 1e-4)


@pytest.mark.parametrize("name", ["cosine", "correlation"])
def test_partial_fit_of_near_duplicates_equals_fit(name, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 8))[rng.integers(0, 100, 750)]
    X = (X * (1 + 1e-7 * rng.normal(size=X.shape))).astype(np.float32)
    Isomap(n_neighbors=10, metric=name).fit(X[:400]).partial_fit(X[400:600]).save(tmp_path / "file")
    model = Isomap.load(tmp_path / "file")
    expected = Isomap(n_neighbors=10, metric=name).fit(X)
    assert (model.partial_fit(X[600:]).graph_ != expected.graph_).nnz == 0


def test_merged_precomputed_row_transforms_to_its_embedding():
    X = np.random.default_rng(2).normal(size=(60, 3))
    X[:2, 0] = 1e9
    distances = cdist(X, X, "braycurtis")
    model = Isomap(n_neighbors=7, metric="precomputed").fit(distances)
    assert_same(model.transform(distances), model.embedding_)
    assert_same(model.transform(distances[1:3]), model.embedding_[1:3])


@pytest.mark.parametrize("metric", ["minkowski", lambda a, b, w: abs(a - b) @ w])
def test_parameters_are_copied(metric):
    X, w = roll(80)[0], np.ones(3)
    model = Isomap(metric=metric, metric_params={"w": w}).fit(X)
    before = model.transform(X + 0.1)
    w[0] = 50
    np.testing.assert_array_equal(model.transform(X + 0.1), before)


@pytest.mark.parametrize("metric", ["canberra", lambda a, b: abs(a - b).sum()])
def test_reordered_frame_columns_raise(metric):
    frame = pd.DataFrame(roll(50)[0], columns=list("xyz"))
    with pytest.raises(ValueError, match="same order"):
        Isomap(metric=metric).fit(frame).transform(frame[list("zyx")])


def test_set_params_reaches_kernel_parameters():
    kernel = kernels.RBF()
    model = Isomap(metric=kernel).set_params(metric__gamma=1)
    assert (model.metric, kernel) == (kernels.RBF(1), kernels.RBF())


def test_sokalmichener_is_rogerstanimoto():
    X = make_rows(0.5) != 0
    assert_graph_matches(cdist(X, X, "rogerstanimoto"), X, metric="sokalmichener")


@pytest.mark.parametrize(
    ("name", "params", "cause"),
    [
        ("canberra", {"V": [1, 1, 1]}, "takes only 'w'"),
        ("euclidean", {"w": [1, 1]}, "2 weights for 3 columns"),
        ("euclidean", {"w": [1, -1, 1]}, "not negative"),
        ("mahalanobis", {"VI": -np.eye(3)}, "positive semi-definite"),
        ("periodic", {"period": 0}, "must be positive"),
        ("periodic", {"period": "day"}, "a number for each column"),
        ("haversine", None, "needs 2 columns"),
    ],
)
def test_invalid_metric_params_raise(name, params, cause):
    with pytest.raises(ValueError, match=cause):
        Isomap(metric=name, metric_params=params).fit(roll(20)[0])


class FakeAnnData:
    """A stand-in for AnnData: it has a shape, and indexing it returns another instance."""

    shape, obsm = (50, 3), None

    def __len__(self):
        return 50

    def __getitem__(self, index):
        return self


@pytest.mark.parametrize(
    "model",
    [
        *(Isomap(metric=metric) for metric in ["euclidean", "precomputed", lambda a, b: 1]),
        EmpiricalKernelMap(),
        KernelRLS(),
    ],
)
def test_non_array_input_raises(model):
    with pytest.raises(TypeError, match=r"not FakeAnnData; pass .* adata.obsm\['X_pca'\]"):
        model.fit(FakeAnnData(), np.zeros(50))


def make_rows_with_extreme_values(columns, density):
    """Return rows that contain the extreme floats, which rasters use as no-data values."""
    rng = np.random.default_rng(0)
    X = rng.random((40, columns)) * (rng.random((40, columns)) < density)
    X[:, 0] = 1 + rng.random(40)
    X[3, :2] = X[5, 1] = np.finfo(float).min
    X[7, 1] = np.finfo(float).max
    return X


@pytest.mark.filterwarnings("ignore:The number of connected components")
@pytest.mark.parametrize("as_rows", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("columns", "density"), [(4, 1), (30, 1), (300, 0.03)])
class TestExtremeValues:
    @pytest.mark.parametrize("name", ["cosine", "correlation"])
    def test_distance_is_invariant_to_row_scale(self, name, columns, density, as_rows):
        X = make_rows_with_extreme_values(columns, density)
        X[9] = 5e-324 * np.ceil(3 * X[9])
        rescaled = X / abs(X).max(axis=1, keepdims=True)
        actual = dense_lengths(neighborhood_graph(as_rows(X), 39, metric=name))
        edges = np.isfinite(actual)
        np.testing.assert_allclose(
            actual[edges], cdist(rescaled, rescaled, name)[edges], atol=1e-12
        )

    @pytest.mark.parametrize(
        ("name", "params"),
        [
            *((name, {}) for name in ["euclidean", "seuclidean", "mahalanobis", "nan_euclidean"]),
            ("seuclidean", {"V": 0.01}),
            ("manhattan", {"w": 9}),
        ],
    )
    def test_overflow_raises(self, name, params, columns, density, as_rows):
        X = as_rows(make_rows_with_extreme_values(columns, density))
        params = {key: np.full(columns, value) for key, value in params.items()}
        with pytest.raises(ValueError, match=r"overflow|too large|infinity"):
            Isomap(metric=name, metric_params=params).fit(X)
