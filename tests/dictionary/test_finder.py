"""The finder's contract, against a naive oracle."""

import copy
import itertools

import naive_dictionary as naive
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from isospan import DictionaryFinder
from isospan.kernels import RBF, Batched, Linear, Offset
from naive_dictionary import (
    BUILTIN_KERNELS,
    compute_gram,
    get_kernel_name,
    rbf_pair,
    shared_letters,
    uniform,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel

# Few distinct values, so that duplicates, zeros and tied strengths are common.
small_rows = arrays(
    float,
    st.tuples(st.integers(1, 40), st.integers(1, 5)),
    elements=st.integers(0, 2),
    fill=st.nothing(),
)


@pytest.mark.parametrize("kernel", BUILTIN_KERNELS, ids=get_kernel_name)
@given(
    X=small_rows, size=st.integers(2, 10), split_indices=st.lists(st.integers(0, 40), max_size=3)
)
def test_admissions_match_oracle_for_any_split(kernel, X, size, split_indices):
    admitted, members = naive.simulate_finder(compute_gram(kernel, X, X), size, 0.013)
    sequential, split = DictionaryFinder(kernel, size, 0.013), DictionaryFinder(kernel, size, 0.013)
    assert [sequential.add(x) for x in X] == admitted
    assert [
        a for part in np.split(X, sorted(split_indices)) for a in split.add_many(part)
    ] == admitted
    for finder in (sequential, split):
        assert finder.dictionary.tolist() == X[members].tolist()


@pytest.mark.parametrize("kernel", BUILTIN_KERNELS, ids=get_kernel_name)
@pytest.mark.parametrize(("column_count", "density"), [(6, 1), (90, 1), (200, 0.05)])
def test_longer_streams_match_the_oracle_dense_and_sparse(kernel, column_count, density):
    X = (
        uniform(300, column_count)
        * (uniform(300, column_count, 1) < density)
        * min(1, 3 / (column_count * density) ** 0.5)
    )
    K = compute_gram(kernel, X, X)
    admitted, members = naive.simulate_finder(K, 37, 1e-3)
    for rows in (X, sparse.csr_array(X)):
        finder = DictionaryFinder(kernel, 37)
        assert finder.add_many(rows).tolist() == admitted
        assert sparse.issparse(finder.dictionary) == sparse.issparse(rows)
        assert_array_equal(np.asarray(finder), X[members])
        assert_allclose(finder.projection_errors(rows), naive.compute_errors(K, members), atol=1e-9)
        assert_allclose(finder.kernel_matrix, K[np.ix_(members, members)], rtol=1e-12)
        assert_allclose(1 / finder.strengths, np.diag(finder.inverse_kernel_matrix))
        assert naive.compute_inverse_residual(finder) < 1e-9


@pytest.mark.parametrize(
    ("rows", "column_count", "gamma", "size"),
    [(40_000, 3, 2, 60), (20_000, 3, 9, 900), (6000, 300, 0.02, 40)],
)
def test_add_many_is_bitwise_identical_to_add(rows, column_count, gamma, size):
    X = uniform(rows, column_count)
    sequential, batched = DictionaryFinder(RBF(gamma), size), DictionaryFinder(RBF(gamma), size)
    assert batched.add_many(X).tolist() == [sequential.add(x) for x in X]
    assert batched.projection_errors(X[:99]).tolist() == list(
        map(sequential.projection_error, X[:99])
    )


@pytest.mark.parametrize(
    "kernel",
    [rbf_pair, Batched(lambda A, B: rbf_kernel(A, B, gamma=2)), Offset(Batched(RBF(2)), 0)],
    ids=get_kernel_name,
)
def test_callable_kernel_matches_builtin(kernel):
    X, builtin, finder = uniform(600, 3), DictionaryFinder(RBF(2), 12), DictionaryFinder(kernel, 12)
    assert_array_equal(finder.add_many(X[:550]), builtin.add_many(X[:550]))
    assert [finder.add(x) for x in X[550:]] == [builtin.add(x) for x in X[550:]]
    assert_array_equal(finder.dictionary, builtin.dictionary)
    assert_allclose(finder.projection_errors(X), builtin.projection_errors(X), atol=1e-12)


@pytest.mark.parametrize(
    "kernel", [lambda a, b: (a @ b.T).toarray(), Batched(lambda A, B: A @ B.T)]
)
def test_callables_take_sparse_rows(kernel):
    X = sparse.csr_array(uniform(25, 9) * (uniform(25, 9, 1) < 0.4))
    finder, builtin = DictionaryFinder(kernel, 4), DictionaryFinder(Linear(), 4)
    assert_array_equal(finder.add_many(X), builtin.add_many(X))
    assert_array_equal(finder.dictionary.toarray(), builtin.dictionary.toarray())


def test_string_kernel_on_words(dataset):
    words = dataset("sgb_words")["X"][:400]
    K = np.array([[shared_letters(a, b) for b in words.tolist()] for a in words.tolist()], float)
    admitted, members = naive.simulate_finder(K, 30, 1e-3)
    finder = DictionaryFinder(shared_letters, 30)
    assert finder.add_many(words).tolist() == admitted
    assert finder.dictionary == list(finder) == np.asarray(finder).tolist() == list(words[members])
    assert finder.projection_error(finder[-1]) < 1e-12


def test_tie_evicts_oldest_and_equal_error_is_rejected():
    finder = DictionaryFinder(Linear(), 2)
    assert finder.add_many(np.diag([1, 1, 1, 2])).tolist() == [True, True, False, True]
    assert finder.dictionary.tolist() == [[0, 1, 0, 0], [0, 0, 0, 2]]


def test_empty_finder_has_defaults_and_empty_matrices():
    finder = DictionaryFinder()
    assert (finder.kernel, finder.max_size, finder.tolerance) == (RBF(), 100, 1e-3)
    assert finder.kernel_matrix.shape == finder.inverse_kernel_matrix.shape == (0, 0)
    assert list(finder) == [] and len(finder.dictionary) == 0
    assert (
        finder.add_many([]).shape
        == finder.fill([]).shape
        == finder.projection_errors([]).shape
        == (0,)
    )
    assert DictionaryFinder(Linear()).projection_error([3, 4]) == 25


def test_finder_is_sequence_of_member_copies():
    X, finder = np.eye(3), DictionaryFinder(Linear())
    finder.add_many(X)
    X[:] = finder[0][:] = finder.dictionary[:] = 7
    assert_array_equal(list(finder), np.eye(3))
    assert_array_equal(list(reversed(finder)), finder[::-1])
    assert finder[-1].tolist() == finder[np.int8(2)].tolist() == [0, 0, 1]
    assert [0, 1, 0] in finder and [0, 1, 1] not in finder
    for index in (3, -4, 10**30):
        with pytest.raises(IndexError):
            finder[index]


def test_reused_buffer_does_not_change_a_callables_members():
    finder, buffer = DictionaryFinder(np.dot), np.zeros(3)
    for row in np.eye(3):
        buffer[:] = row
        assert finder.add(buffer)
    finder[0][:] = 7
    assert_array_equal(finder.dictionary, np.eye(3))


def test_tolerance_clear_and_swap():
    one, other = DictionaryFinder(Linear(), 5, 2), DictionaryFinder(shared_letters, 7)
    assert not one.add([1, 0])
    one.tolerance = 0.5
    assert one.add([1, 0])
    one.swap(other)
    assert (one.kernel, one.max_size, len(one)) == (shared_letters, 7, 0)
    assert (other.kernel, other.tolerance, len(other)) == (Linear(), 0.5, 1)
    other.clear()
    assert other.add([1, 0, 0]) and len(other) == 1 and other.tolerance == 0.5


@pytest.mark.parametrize("kernel", [RBF(2), rbf_pair], ids=get_kernel_name)
@pytest.mark.parametrize(
    "duplicate", [DictionaryFinder.copy, copy.copy, copy.deepcopy, lambda x: clone(x, safe=False)]
)
def test_copy_is_independent_and_continues_identically(kernel, duplicate):
    X, finder = uniform(200, 3), DictionaryFinder(kernel, 9)
    finder.add_many(X[:30])
    restored = duplicate(finder)
    admitted = finder.add_many(X[30:])
    assert admitted.any() and restored.add_many(X[30:]).tolist() == admitted.tolist()
    assert_array_equal(restored.inverse_kernel_matrix, finder.inverse_kernel_matrix)


def make_unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


@pytest.mark.parametrize(
    "form",
    [
        *(lambda X, t=t: X.astype(t) for t in ["u1", "f2", "f4", ">f8", object]),
        np.asfortranarray,
        lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
        make_unaligned,
        np.ma.masked_array,
        np.ndarray.tolist,
        lambda X: (row for row in X),
        pd.DataFrame,
        lambda X: pd.Series(list(X)),
        lambda X: pd.DataFrame(X).astype("Int64"),
        sparse.coo_matrix,
        lambda X: list(sparse.csr_matrix(X)),
    ],
)
def test_every_form_of_the_data_gives_the_same_result(form):
    X = np.floor(uniform(60, 4) * 200)
    clean, many, sequential = (DictionaryFinder(RBF(1e-4), 9) for _ in range(3))
    admitted, rows = clean.add_many(X).tolist(), form(X)
    assert many.add_many(form(X)).tolist() == admitted
    rows = rows.iloc if isinstance(rows, pd.DataFrame) else rows
    rows = rows.tocsr() if sparse.issparse(rows) else rows
    assert [sequential.add(x) for x in itertools.islice(rows, 60)] == admitted
    assert_array_equal(many.inverse_kernel_matrix, clean.inverse_kernel_matrix)


def test_memory_is_independent_of_max_size_and_column_count():
    X = sparse.csr_array((np.ones(3), [0, 5, 2**31], [0, 1, 2, 3]), shape=(3, 2**31 + 1))
    finder = DictionaryFinder(RBF(), max_size=10**15)
    assert finder.add_many(X).all() and (finder.dictionary != X).nnz == 0
    assert len(DictionaryFinder(RBF(), 10**30).fill(X, strategy="mean_error")) == 3
