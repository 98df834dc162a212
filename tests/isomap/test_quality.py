"""Trustworthiness and continuity, against scikit-learn and against sorting all the distances."""

import numpy as np
import pandas as pd
import pytest
from isospan import continuity, kernels, trustworthiness
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn import manifold
from sklearn.datasets import load_digits
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import kneighbors_graph

RNG = np.random.default_rng(0)
X = RNG.random((150, 5))
Y = X[:, :2] + 0.1 * RNG.normal(size=(150, 2))


def score_naively(searched, ranked, k):
    """Return the score from two matrices of distances, with ties broken by row index."""
    n = len(searched)
    first, second = (
        np.where(np.eye(n), np.inf, D).argsort(axis=1, kind="stable") for D in (searched, ranked)
    )
    ranks = np.take_along_axis(second.argsort(axis=1) + 1, first[:, :k], axis=1)
    return 1 - 2 * (ranks - k).clip(0).sum() / (n * k * (2 * n - 3 * k - 1))


def assert_both_scores(X, Y, D, k=7, **options):
    E = cdist(Y, Y)
    actual = [score(X, Y, n_neighbors=k, **options) for score in (trustworthiness, continuity)]
    assert actual == pytest.approx(
        [score_naively(E, D, k), score_naively(D, E, k)], rel=0, abs=1e-12
    )


@pytest.mark.parametrize(("rows", "columns", "k"), [(11, 3, 5), (700, 4, 1), (900, 60, 70)])
def test_scores_match_scikit_learn(rows, columns, k):
    X = RNG.normal(size=(rows, columns))
    Y = X[:, :2] + 0.3 * RNG.normal(size=(rows, 2))
    assert trustworthiness(X, Y, n_neighbors=k) == pytest.approx(
        manifold.trustworthiness(X, Y, n_neighbors=k), rel=0, abs=1e-12
    )
    assert continuity(X, Y, n_neighbors=k) == pytest.approx(
        manifold.trustworthiness(Y, X, n_neighbors=k), rel=0, abs=1e-12
    )


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(
    "metric",
    [
        *["euclidean", "sqeuclidean", "manhattan", "chebyshev", "cosine", "correlation"],
        *["seuclidean", "mahalanobis", "braycurtis", "canberra", "nan_euclidean"],
    ],
)
def test_scores_match_oracle_for_each_metric(metric, convert):
    assert_both_scores(convert(X), Y, pairwise_distances(X, metric=metric), metric=metric)


@pytest.mark.parametrize("metric", ["hamming", "jaccard", "dice", "russellrao", "yule"])
def test_scores_match_oracle_for_each_boolean_metric(metric):
    bits = np.random.default_rng(1).random((150, 70)) < 0.4
    assert_both_scores(bits, Y, cdist(bits, bits, metric), metric=metric)
    assert_both_scores(sparse.csr_matrix(bits), Y, cdist(bits, bits, metric), metric=metric)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine", "braycurtis"])
def test_scores_match_oracle_on_very_sparse_rows(metric):
    rows = sparse.random_array((150, 3000), density=0.05, format="csr", rng=0)
    assert_both_scores(rows, Y, pairwise_distances(rows.toarray(), metric=metric), metric=metric)


def test_disjoint_sparse_rows_tie_under_cosine():
    rows = sparse.random_array((150, 500), density=0.04, format="csr", rng=0)
    D = pairwise_distances(rows, metric="cosine")
    assert (D == 1).mean() > 0.3
    assert_both_scores(rows, Y, D, metric="cosine")


def test_scores_match_oracle_with_metric_params():
    params = {"p": 3, "w": np.arange(1.0, 6)}
    D = cdist(X, X, "minkowski", **params)
    assert_both_scores(X, Y, D, metric="minkowski", metric_params=params)
    assert_both_scores(X, Y, cdist(X, X), metric=kernels.RBF(0.5))
    assert_both_scores(
        X[:, :2], Y, pairwise_distances(X[:, :2], metric="haversine"), metric="haversine"
    )


def test_precomputed_and_callable_distances():
    D = cdist(X, X, "cityblock")
    assert_both_scores(D, Y, D, metric="precomputed")
    assert_both_scores(X, Y, D, metric=lambda a, b: abs(a - b).sum())
    assert_both_scores(
        [str(row) for row in range(150)], Y, D, metric=lambda a, b: D[int(a), int(b)]
    )
    graph = kneighbors_graph(X, 9, mode="distance")
    assert continuity(graph, Y, metric="precomputed") == continuity(X, Y)


def test_ties_and_duplicates_rank_in_row_order():
    digits = load_digits().data[np.r_[:700, :60]]
    projection = digits[:, [20, 43]]
    assert_both_scores(digits, projection, cdist(digits, digits))
    assert_both_scores(np.zeros((40, 30)), Y[:40], np.zeros((40, 40)))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize("direction_count", [12, 140])
def test_multiples_of_a_row_rank_in_row_order(direction_count, metric, convert):
    rng = np.random.default_rng(3)
    directions = rng.normal(size=(direction_count, 20))
    labels = rng.integers(0, direction_count, 150)
    rows = directions[labels] * rng.uniform(0.1, 10, (150, 1))
    D = squareform(pdist(directions, metric))[np.ix_(labels, labels)]
    assert_both_scores(convert(rows), Y, D, metric=metric)


@pytest.mark.parametrize("metric", ["euclidean", "chebyshev", "hamming"])
@pytest.mark.parametrize(("value_count", "k"), [(1, 5), (3, 40), (5, 5)])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_many_duplicates_rank_in_row_order(is_sorted, value_count, k, metric):
    rows = np.random.default_rng(4).integers(0, value_count, (800, 3)).astype(float)
    if is_sorted:
        rows = rows[np.lexsort(rows.T)]
    assert_both_scores(rows, rows[:, :2], cdist(rows, rows, metric), k, metric=metric)


@pytest.mark.parametrize("score", [trustworthiness, continuity])
def test_score_is_independent_of_container_and_thread_count(score):
    counts = np.random.default_rng(2).integers(0, 200, (150, 30))
    inputs = [counts.astype(np.uint8), counts.astype(np.float32), counts.tolist()]
    inputs += [pd.DataFrame(counts), np.asfortranarray(counts), sparse.coo_array(counts)]
    assert {score(data, pd.DataFrame(Y)) for data in inputs} == {score(counts, Y, n_jobs=1)}


def test_scores_are_correct_on_100_000_rows():
    line = np.random.default_rng(0).permutation(100_000)[:, None].astype(float)
    assert trustworthiness(np.c_[line, -line], line) == 1
    assert continuity(line, line[::-1]) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("score", [trustworthiness, continuity])
@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((X, Y[1:]), {}, "X has 150 samples, but X_embedded has 149"),
        ((X, Y), {"n_neighbors": 75}, r"less than n_samples / 2 \(75\)"),
        ((X, Y), {"n_neighbors": 0}, "n_neighbors"),
        ((X, Y), {"metric": "nearness"}, "nearness"),
        ((X, np.where(Y[7, 1] == Y, np.nan, Y)), {}, "row 7 contains NaN"),
        ((X, Y), {"metric": "precomputed"}, "square"),
        ((X @ X.T, Y), {"metric": "precomputed"}, "similarit"),
        ((X, Y), {"metric": lambda a, b: np.nan}, "NaN"),
        ((kneighbors_graph(X, 2, mode="distance"), Y), {"metric": "precomputed"}, "only"),
    ],
)
def test_bad_input_names_its_cause(score, arguments, options, cause):
    with pytest.raises(ValueError, match=cause):
        score(*arguments, **options)


def test_masked_distance_is_missing():
    X = np.random.default_rng(0).normal(size=(60, 4))
    D = cdist(X, X)
    masked = np.ma.masked_greater(D, 0.9 * D.max())
    assert continuity(masked, X[:, :2], metric="precomputed") == continuity(X, X[:, :2])
