"""Behavior common to the dictionary estimators."""

import copy
import doctest
import pickle

import numpy as np
import pandas as pd
import pytest
from isospan import DictionaryFinder, EmpiricalKernelMap, KernelNoveltyDetector, KernelRLS, kernels
from isospan.kernels import RBF, Batched
from naive_dictionary import rbf_pair, shared_letters, uniform
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.gaussian_process import kernels as gp
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils import estimator_checks

each_estimator = pytest.mark.parametrize(
    "estimator", [EmpiricalKernelMap, KernelNoveltyDetector, KernelRLS]
)
each_kind_of_kernel = pytest.mark.parametrize(
    "kernel", [None, RBF(2), rbf_pair], ids=["default", "builtin", "callable"]
)


def compute_output(model, X):
    if isinstance(model, KernelNoveltyDetector):
        return model.decision_function(X)
    return model.predict(X) if isinstance(model, KernelRLS) else model.transform(X)


@estimator_checks.parametrize_with_checks(
    [EmpiricalKernelMap(), KernelNoveltyDetector(), KernelRLS()]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@each_estimator
def test_column_names_are_checked(estimator):
    estimator_checks.check_dataframe_column_names_consistency(estimator.__name__, estimator())


@each_estimator
@pytest.mark.parametrize(
    ("kernel", "form"),
    [
        (RBF(2), sparse.csc_array),
        (RBF(2), np.asfortranarray),
        (RBF(2), np.ndarray.tolist),
        (RBF(2), pd.DataFrame),
        (gp.RBF(0.5), np.asarray),
        (RBF(1) * gp.RBF(0.5**0.5), np.asarray),
        (rbf_pair, np.asarray),
        (rbf_pair, np.ndarray.tolist),
        (rbf_pair, pd.DataFrame),
        (Batched(lambda A, B: rbf_kernel(A, B, gamma=2)), sparse.csr_matrix),
    ],
)
def test_other_kernels_and_forms_give_the_same_model(estimator, kernel, form):
    X, y = uniform(60, 3), uniform(60, 2, 1)
    reference = estimator(kernel=RBF(2), max_size=9).fit(X, y)
    model = estimator(kernel=kernel, max_size=9).fit(form(X), y)
    assert model.n_features_in_ == 3 and model.components_.shape == (9, 3)
    assert_allclose(compute_output(model, form(X)), compute_output(reference, X), atol=1e-10)


@each_estimator
@pytest.mark.parametrize("words", [["cat", "dog", "bird"], [(1, 2), (3, 4, 5), (6,)]])
def test_partial_fit_accepts_objects_with_callable_kernel(estimator, words):
    model = estimator(kernel=shared_letters)
    for word in words:
        model.partial_fit([word], [len(word)])
    assert set(map(tuple, model.components_)) == set(map(tuple, words))
    assert len(compute_output(model, words)) == 3


@each_estimator
@each_kind_of_kernel
@pytest.mark.parametrize("duplicate", [copy.copy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copy_continues_identically(estimator, kernel, duplicate):
    X, y = uniform(90, 3), uniform(90, 1, 1)
    model = estimator(kernel=kernel, max_size=12).fit(X[:8], y[:8])
    restored = duplicate(model)
    expected = compute_output(model.partial_fit(X[8:], y[8:]), X)
    assert_array_equal(compute_output(restored.partial_fit(X[8:], y[8:]), X), expected)


@each_estimator
@each_kind_of_kernel
def test_nan_raises_and_leaves_model_unchanged(estimator, kernel):
    X, y = uniform(50, 3), np.ones(50)
    model, fresh = estimator(kernel=kernel).fit(X[:5], y[:5]), estimator(kernel=kernel)
    X[-1, 0], before = np.nan, pickle.dumps(model)
    for call, rows in [
        (model.partial_fit, X),
        (model.fit, pd.DataFrame({"a": X[:, 0]})),
        (fresh.partial_fit, X),
    ]:
        with pytest.raises(ValueError, match="NaN"):
            call(rows, y)
    assert pickle.dumps(model) == before
    with pytest.raises(NotFittedError):
        compute_output(fresh, X[:1])


@pytest.mark.parametrize("estimator", [EmpiricalKernelMap, KernelRLS])
def test_verbose_shows_progress_bar(estimator, capsys):
    estimator().fit(np.eye(4), np.ones(4))
    assert capsys.readouterr().err == ""
    estimator(verbose=True).fit(np.eye(4), np.ones(4))
    assert "4/4" in capsys.readouterr().err


@pytest.mark.parametrize(
    "documented", [kernels, DictionaryFinder, EmpiricalKernelMap, KernelNoveltyDetector, KernelRLS]
)
def test_docstring_examples(documented):
    examples = doctest.DocTestParser().get_doctest(documented.__doc__, {}, "examples", None, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted and not failed


@each_estimator
def test_set_params_sets_nested_kernel_parameters(estimator):
    assert estimator().set_params(kernel__gamma=3).kernel == RBF(3)
    model = estimator(kernel=kernels.Offset(RBF()))
    model.set_params(kernel__kernel__gamma=2, kernel__offset=1, max_size=5)
    assert (model.kernel, model.max_size) == (kernels.Offset(RBF(2), 1), 5)
    with pytest.raises(ValueError, match="no parameter 'degree'"):
        model.set_params(kernel__degree=2)


@each_estimator
@pytest.mark.parametrize(
    "change", [{"max_size": 7}, {"kernel": None}, {"kernel__gamma": 3}], ids=str
)
def test_partial_fit_rejects_changed_parameter(estimator, change):
    X, y = uniform(30, 2), np.ones(30)
    model = estimator(kernel=RBF(2)).partial_fit(X, y).partial_fit(X, y)
    parameters = model.get_params(deep=False)
    for changed in (model.set_params(**change), pickle.loads(pickle.dumps(model))):
        with pytest.raises(ValueError, match=r"partial_fit cannot change (max_size|kernel)"):
            changed.partial_fit(X, y)
        changed.set_params(**parameters).partial_fit(X, y)
