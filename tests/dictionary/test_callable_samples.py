"""The samples passed to a callable kernel must not depend on the rest of the batch."""

import numpy as np
import pandas as pd
import pytest
from isospan import DictionaryFinder, Isomap, KernelRLS
from isospan.kernels import Batched
from naive_dictionary import rbf_pair, uniform
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

HASH = 2**60


def count_shared(a, b):
    return len(set(a) & set(b))


def count_shared_block(A, B):
    assert type(A) is type(B)
    return [[count_shared(a, b) for b in B] for a in A]


@pytest.mark.parametrize("kernel", [count_shared, Batched(count_shared_block)])
@pytest.mark.parametrize(
    "samples",
    [
        [[HASH + 1, HASH + 2], [HASH + 3]],
        [[HASH + 1, HASH + 2], [HASH + 3, HASH + 4]],
        np.array([[HASH + 1, HASH + 2], [HASH + 3, HASH + 4]]),
        [[1, 2], [3, 4, 5]],
    ],
)
def test_large_integer_tokens_are_not_rounded(kernel, samples):
    model = KernelRLS(kernel=kernel, alpha=0, fit_intercept=False).fit(samples, [1, 2])
    assert_allclose(model.predict(samples), [1, 2])
    assert_allclose(model.predict(samples[:1]), [1])


def test_tokens_are_not_rounded_for_a_metric():
    samples = [[HASH + row, HASH + row + 1] for row in range(3)]
    model = Isomap(n_neighbors=2, metric=lambda a, b: 2 - count_shared(a, b)).fit(samples)
    assert_allclose(model.dist_matrix_[0], [0, 1, 2])


@pytest.mark.parametrize("samples", [[[0, 1], [2]], iter([[0, 1], [2, 2]])])
def test_sequences_are_not_converted(samples):
    model = KernelRLS(kernel=lambda a, b: np.eye(3)[a][:, b].sum(), alpha=0, fit_intercept=False)
    assert_allclose(model.fit(samples, [1, 2]).predict([[0, 1]]), [1])


def test_list_must_match_fitted_column_count():
    model = KernelRLS(kernel=rbf_pair).fit(uniform(30, 3), np.ones(30))
    with pytest.raises(ValueError, match="expecting 3 features"):
        model.partial_fit([[9.0]], [1])


def test_dense_and_sparse_rows_share_a_block():
    rows, finder = np.array([[0, 0], [5, 5], [9, 1.0]]), DictionaryFinder(Batched(rbf_kernel))
    assert all(map(finder.add, [rows[0], sparse.csr_array(rows[1:2]), rows[2]]))
    assert_allclose(finder.kernel_matrix, rbf_kernel(rows))


def test_float32_rounding_adds_no_member():
    X = (255 * uniform(500, 3)).astype(np.float32)
    assert DictionaryFinder(np.dot).add_many(X).sum() == 3
    assert sum(map(DictionaryFinder(np.dot).add, X)) == 3


@pytest.mark.parametrize("member_form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("query_form", [list, pd.Series, lambda row: sparse.csr_array([row])])
def test_membership_ignores_the_form_of_a_row(member_form, query_form):
    finder = DictionaryFinder()
    finder.add_many(member_form([[0.0, 2.0]]))
    assert query_form([0.0, 2.0]) in finder
    assert (
        query_form([0.0, 3.0]) not in finder
        and query_form([0.0]) not in finder
        and "ab" not in finder
    )
