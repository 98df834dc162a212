import pickle

import numpy as np
import pytest
from isospan import DictionaryFinder, EmpiricalKernelMap
from isospan.kernels import RBF, Linear
from naive_dictionary import BUILTIN_KERNELS, compute_gram, get_kernel_name, uniform
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits, make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks


@pytest.mark.parametrize("kernel", BUILTIN_KERNELS, ids=get_kernel_name)
@pytest.mark.parametrize("column_count", [6, 150])
def test_features_give_the_nystrom_approximation_and_the_errors(kernel, column_count):
    X = uniform(150, column_count) * (6 / column_count) ** 0.5
    model = EmpiricalKernelMap(kernel=kernel, max_size=43).fit(X[:100])
    features, members = model.transform(X), model.components_
    k = compute_gram(kernel, X, members)
    nystrom = k @ np.linalg.solve(compute_gram(kernel, members, members), k.T)
    assert_allclose(features @ features.T, nystrom, atol=1e-9)
    residual = np.diag(compute_gram(kernel, X, X)) - np.sum(features**2, axis=1)
    assert_allclose(model.projection_errors(X), np.maximum(residual, 0), atol=1e-10)


def test_partial_fit_matches_finder_until_full():
    X, finder = uniform(900, 3), DictionaryFinder(RBF(2), 100)
    model = EmpiricalKernelMap(kernel=RBF(2), tolerance=1e-3)
    finder.add_many(X)
    for part in np.split(X, [1, 7, 400]):
        model.partial_fit(part)
    assert_array_equal(model.transform(X), EmpiricalKernelMap.from_finder(finder).transform(X))


@pytest.mark.parametrize("kernel", [None, RBF(2)])
def test_partial_fit_never_changes_a_column(kernel):
    X, model = uniform(900, 3), EmpiricalKernelMap(kernel=kernel, max_size=20)
    before = model.partial_fit(X[:12]).transform(X)
    for part in np.split(5 * X, 9):
        after = model.partial_fit(part).transform(X)
        assert_array_equal(after[:, : before.shape[1]], before)
        before = after
    assert after.shape[1] == 20


def test_single_row_stream_fits_default_kernel():
    X, model = uniform(300, 3) * [1, 1e3, 1e-3], EmpiricalKernelMap()
    for row in X:
        model.partial_fit([row])
    assert_allclose(model.kernel_.gamma, 1 / (3 * X[:100].var(axis=0)))
    assert model.projection_errors(X).mean() < 0.01


def test_defaults_classify_the_raw_digits():
    pipeline = make_pipeline(EmpiricalKernelMap(), LogisticRegression())
    folds = KFold(5, shuffle=True, random_state=0)
    assert cross_val_score(pipeline, *load_digits(return_X_y=True), cv=folds).mean() >= 0.94


def test_from_finder_takes_a_copy():
    finder = DictionaryFinder(Linear(), 5, 0.5)
    finder.add([2, 0])
    model = EmpiricalKernelMap.from_finder(finder)
    finder.add([0, 1])
    assert (model.kernel, model.max_size, model.tolerance, model.n_features_in_) == (
        Linear(),
        5,
        0.5,
        2,
    )
    assert model.transform([[3, 4]]).tolist() == [[3]]


def test_no_members_give_no_features():
    with pytest.warns(UserWarning, match="has no members"):
        model = EmpiricalKernelMap(kernel=Linear()).fit(np.zeros((4, 2)))
    assert model.transform(np.ones((4, 2))).shape == (4, 0)
    assert model.projection_errors([[3, 4]]).tolist() == [25]


def test_features_make_circles_linearly_separable():
    X, y = make_circles(600, noise=0.05, factor=0.5, random_state=0)
    pipeline = make_pipeline(EmpiricalKernelMap(kernel=RBF(2)), LogisticRegression())
    assert (
        pipeline.set_output(transform="pandas").fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.99
    )
    assert pipeline[0].transform(X).columns[1] == "empiricalkernelmap1"


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_get_feature_names_out_error,
    ],
)
def test_additional_scikit_learn_output_checks(check):
    check("EmpiricalKernelMap", EmpiricalKernelMap())


def test_kernel_is_refitted_after_fit_on_one_row():
    X = uniform(200, 3)
    model = pickle.loads(pickle.dumps(EmpiricalKernelMap().fit(X[:1]).partial_fit(X[1:3])))
    assert_array_equal(model.transform(X), np.ones((200, 1)))
    features = model.partial_fit(X[3:]).transform(X)
    assert_array_equal(model.components_[:3], X[:3])
    assert_allclose(features @ features.T, EmpiricalKernelMap().fit(X).kernel_(X, X), atol=0.15)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("first_method", ["fit", "partial_fit"])
@pytest.mark.parametrize("is_discrete", [False, True])
def test_sorted_stream_raises_when_it_outgrows_default_kernel(is_discrete, first_method, form):
    X = uniform(5000, 2)
    X[:, 0] = np.sort(np.floor(5 * X[:, 0]) if is_discrete else X[:, 0])
    first, *batches = map(form, np.split(X, 50))
    model = getattr(EmpiricalKernelMap(), first_method)(first)
    for batch in batches[:7]:
        model = pickle.loads(pickle.dumps(model.partial_fit(batch)))
    with pytest.raises(ValueError, match=r"spread of column 0 .* pass a kernel"):
        for batch in batches[7:14]:
            before = pickle.dumps(model)
            model.partial_fit(batch)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("batch_size", [1, 10, 200])
def test_shuffled_stream_with_outliers_and_rare_columns_is_accepted(batch_size):
    digits = np.random.default_rng(0).permutation(load_digits().data)[:1000]
    with_outliers = uniform(1000, 2)
    with_outliers[150::50] = -9999
    for X in (digits, with_outliers):
        model = EmpiricalKernelMap(max_size=10)
        for batch in np.split(X, len(X) // batch_size):
            model.partial_fit(batch)
        assert len(model.components_) == 10


def test_n_jobs_does_not_change_features():
    X = uniform(5000, 8)
    assert_array_equal(*(EmpiricalKernelMap(n_jobs=n).fit_transform(X) for n in (1, 3)))
    with pytest.raises(ValueError, match="n_jobs"):
        EmpiricalKernelMap(n_jobs=0).fit(X)
