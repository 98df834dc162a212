"""KernelNoveltyDetector: its score, its threshold, and its streams."""

import pickle

import numpy as np
import pytest
from isospan import KernelNoveltyDetector
from isospan.kernels import RBF, Linear
from naive_dictionary import BUILTIN_KERNELS, compute_gram, get_kernel_name, shared_letters, uniform
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score


def compute_posterior_variance(kernel, members, X, queries):
    """The projection error plus the ridge leverage of each query, from explicit features."""
    root = np.linalg.cholesky(compute_gram(kernel, members, members))
    F, f = (np.linalg.solve(root, compute_gram(kernel, members, rows)) for rows in (X, queries))
    moment = F @ F.T / len(X)
    ridge = 0.02 * np.trace(moment)
    leverage = ridge * np.sum(f * np.linalg.solve(moment + ridge * np.eye(len(F)), f), axis=0)
    return np.diag(compute_gram(kernel, queries, queries)) - np.sum(f * f, axis=0) + leverage


@pytest.mark.parametrize("kernel", BUILTIN_KERNELS[:4] + BUILTIN_KERNELS[5:], ids=get_kernel_name)
def test_score_is_constant_minus_posterior_variance(kernel):
    X, queries = uniform(300, 6), 2 * uniform(40, 6, 1)
    model = KernelNoveltyDetector(kernel=kernel, max_size=27).fit(X)
    members = model.components_
    variance = compute_posterior_variance(kernel, members, X, queries)
    expected = kernel(members[0], members[0]) - variance
    assert_allclose(model.score_samples(queries), expected, atol=1e-4 * variance.max())


def test_threshold_is_quantile_of_leave_one_out_scores():
    X, kernel = uniform(59, 8), RBF(2)
    model = KernelNoveltyDetector(kernel=kernel, max_size=40, contamination=0.1).fit(X)
    members = model.components_
    root = np.linalg.cholesky(kernel(members, members))
    noise = 0.02 * np.sum(np.linalg.solve(root, kernel(members, X)) ** 2)
    scores = []
    for row, x in enumerate(X):
        others = members[(members != x).any(axis=1)]
        F = np.linalg.solve(np.linalg.cholesky(kernel(others, others)), kernel(others, X))
        f, F = F[:, row], np.delete(F, row, axis=1)
        scores.append(f @ f - f @ np.linalg.solve(np.eye(len(f)) + F @ F.T / noise, f))
    assert_allclose(model.offset_, np.sort(scores)[5], rtol=1e-4)


@pytest.mark.parametrize(
    ("row_count", "column_count", "contamination"),
    [(60, 10, 0.1), (150, 30, 0.05), (1000, 2, 0.05), (100_000, 3, 0.001)],
)
def test_flagged_fraction_of_new_rows_is_contamination(row_count, column_count, contamination):
    def compute_flagged_fraction(seed):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(row_count + int(100 / contamination), column_count))
        model = KernelNoveltyDetector(contamination=contamination).fit(X[:row_count])
        return np.mean(model.predict(X[row_count:]) == -1)

    seeds = range(20 if row_count < 1000 else 3)
    assert_allclose(np.mean(list(map(compute_flagged_fraction, seeds))), contamination, rtol=0.3)


def test_defaults_detect_unseen_class_in_raw_data():
    X, y = load_digits(return_X_y=True)
    model = KernelNoveltyDetector().fit(X[::2][y[::2] < 5])
    assert roc_auc_score(y[1::2] < 5, model.score_samples(X[1::2])) > 0.85
    X, y = load_breast_cancer(return_X_y=True)
    model = KernelNoveltyDetector().fit(X[::2][y[::2] == 1])
    assert roc_auc_score(y[1::2], model.score_samples(X[1::2])) > 0.94


@pytest.mark.parametrize(("is_clean", "min_gain"), [(True, 0.02), (False, 0)])
def test_mean_auc_exceeds_isolation_forest(dataset, is_clean, min_gain):
    gains = []
    for table in dataset("outliers").load_file().values():
        train, test = np.array_split(np.random.default_rng(0).permutation(table), 2)
        train = train[train[:, -1] == 0] if is_clean else train
        models = KernelNoveltyDetector(), IsolationForest(n_estimators=50, random_state=0)
        scores = (-model.fit(train[:, :-1]).score_samples(test[:, :-1]) for model in models)
        gains.append(np.subtract(*(roc_auc_score(test[:, -1], score) for score in scores)))
    assert np.mean(gains) > min_gain


def test_distant_samples_are_not_tied():
    model = KernelNoveltyDetector().fit(uniform(200, 1))
    assert (np.diff(model.score_samples([[2], [3], [4], [5]])) < 0).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("constant", [0, 0.1, 1e9])
def test_new_value_in_constant_column_is_novel(constant, form):
    model = KernelNoveltyDetector().fit(form(np.c_[uniform(500, 2), np.full(500, constant)]))
    queries = np.array([[0.5, 0.5, value] for value in (constant, 1.01 * constant + 0.01)])
    assert model.predict(form(queries)).tolist() == [1, -1]
    assert model.predict(form(queries.astype(np.float32))).tolist() == [1, -1]


def test_unseen_words_do_not_flag_normal_documents():
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.random((600, 3000)) < 3 / np.arange(5, 3005), dtype=float)
    assert np.mean(KernelNoveltyDetector().fit(X[:300]).predict(X[300:]) == -1) < 0.12


def test_any_split_of_stream_gives_same_model():
    X = uniform(9000, 3) * np.linspace(1, 5, 9000)[:, None]
    expected = KernelNoveltyDetector(max_size=20).partial_fit(X)
    model = KernelNoveltyDetector(max_size=20)
    for part in np.split(X, [1, 2, 17, 500, 4097, 8191, 8192, 8500]):
        model = pickle.loads(pickle.dumps(model.partial_fit(part)))
    assert_array_equal(model.decision_function(X), expected.decision_function(X))
    assert 0.03 < np.mean(model.predict(X[:8192]) == -1) < 0.07


def test_stream_memory_is_bounded():
    model = KernelNoveltyDetector(max_size=10)
    sizes = [len(pickle.dumps(model.partial_fit(uniform(50_000, 2, seed)))) for seed in range(5)]
    assert max(sizes) < 150_000


def test_results_are_bitwise_identical_across_thread_counts():
    X = uniform(20_000, 5)
    scores = [KernelNoveltyDetector(n_jobs=n).fit(X).decision_function(X) for n in (1, 3)]
    assert_array_equal(*scores)


def test_callable_kernel_scores_objects():
    words = [a + b + c for a in "bcd" for b in "aeo" for c in "nt"]
    model = KernelNoveltyDetector(kernel=shared_letters).fit(words)
    assert model.predict(["cat", "xylophonist"]).tolist() == [1, -1]


@pytest.mark.parametrize("kernel", [None, Linear()])
@pytest.mark.parametrize("value", [0, 3])
def test_identical_rows_are_inliers_and_others_are_not(kernel, value):
    model = KernelNoveltyDetector(kernel=kernel).fit(np.full((50, 2), value))
    assert model.predict([[value, value], [9, -9]]).tolist() == [1, -1]


@pytest.mark.parametrize("contamination", [0, 0.6, np.nan, "auto"])
def test_invalid_contamination_is_named_in_error(contamination):
    with pytest.raises((TypeError, ValueError), match="contamination"):
        KernelNoveltyDetector(contamination=contamination).fit(np.eye(3))
