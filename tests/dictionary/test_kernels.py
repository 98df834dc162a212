import copy
import dataclasses
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from isospan import DictionaryFinder, Isomap
from isospan.kernels import (
    RBF,
    Batched,
    Kernel,
    Laplacian,
    Linear,
    Matern,
    Offset,
    Polynomial,
    Sigmoid,
    Warped,
)
from naive_dictionary import (
    BUILTIN_KERNELS,
    compute_errors,
    compute_gram,
    get_kernel_name,
    rbf_pair,
    shared_letters,
    simulate_finder,
    uniform,
)
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.gaussian_process import kernels as gp

each_kernel = pytest.mark.parametrize("kernel", BUILTIN_KERNELS, ids=get_kernel_name)


@each_kernel
@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (3, 700, 2), (41, 19, 33), (70, 530, 5), (50, 60, 200)]
)
def test_gram_matches_the_formula(kernel, shape):
    A, B = uniform(shape[0], shape[2]) - 0.3, uniform(shape[1], shape[2], 1) - 0.3
    assert_allclose(kernel(A, B), compute_gram(kernel, A, B), rtol=1e-12, atol=1e-13)


@each_kernel
@pytest.mark.parametrize("density", [0.02, 0.5])
def test_sparse_rows_give_the_dense_values(kernel, density):
    A = (uniform(40, 150) - 0.3) * (uniform(40, 150, 1) < density)
    A[3], A[4] = 0, A[5]
    S = sparse.csr_array(A)
    for left, right in [(S, S), (S, A), (A, S), (S.tocoo(), sparse.csc_matrix(S))]:
        assert_allclose(kernel(left, right), compute_gram(kernel, A, A), rtol=1e-12, atol=1e-13)


@each_kernel
def test_vectors_drop_their_axis(kernel):
    A = uniform(4, 3)
    assert type(kernel(A[0], list(A[1]))) is float
    assert_allclose(kernel(A[0], A[1]), kernel(A, A)[0, 1], rtol=1e-14)
    assert_allclose(kernel(A[0], A), kernel(A, A)[0], rtol=1e-14)
    assert_allclose(kernel(A, A[0]), kernel(A, A)[0], rtol=1e-14)
    assert kernel(A[:0], A).shape == (0, 4) and kernel(A, A[:0]).shape == (4, 0)


@pytest.mark.parametrize("width", [3, 300])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_distances_are_accurate_on_offset_clusters(width, convert):
    A = uniform(60, width)
    A[:, 3:] *= np.arange(3, width) < 20
    A[:, :20] += 1e8 * (1 + np.arange(60) % 3)[:, None]
    assert_allclose(
        RBF(0.5)(convert(A), convert(A)), compute_gram(RBF(0.5), A, A), rtol=0, atol=1e-14
    )


@given(
    seed=st.integers(0, 999),
    kernel=st.sampled_from([*BUILTIN_KERNELS[:2], RBF(uniform(1, 200)[0])]),
)
def test_sparse_rows_with_some_large_values(seed, kernel):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(70, 200)) * (rng.random((70, 200)) < rng.choice([0.005, 0.05]))
    for column in rng.integers(200, size=3):
        offset, fraction = rng.choice([10, 30, -2020, 1.7e9]), rng.choice([0.1, 0.5, 1])
        A[:, column] += (offset + rng.integers(3, size=70)) * (rng.random(70) < fraction)
    A[3], A[4] = 0, A[5]
    assert_allclose(kernel(A, sparse.csr_array(A)), compute_gram(kernel, A, A), rtol=0, atol=1e-14)


@pytest.mark.parametrize(
    "kernel", [*BUILTIN_KERNELS, Offset(rbf_pair), Batched(RBF())], ids=get_kernel_name
)
def test_kernels_are_immutable_and_hashable(kernel):
    a, b = uniform(2, 3)
    for copied in [
        pickle.loads(pickle.dumps(kernel)),
        copy.deepcopy(kernel),
        clone(kernel, safe=False),
    ]:
        assert isinstance(copied, Kernel) and copied == kernel and hash(copied) == hash(kernel)
        assert copied(a, b) == kernel(a, b)
    with pytest.raises(dataclasses.FrozenInstanceError):
        kernel.gamma = 3


def test_defaults_and_inequality():
    assert repr(Offset(Sigmoid())) == "Offset(kernel=Sigmoid(gamma=0.1, coef0=-1), offset=0.01)"
    assert Polynomial() == Polynomial(1.0, 0.0, 1.0)
    assert RBF(1) != RBF(2) and RBF() != Laplacian()


@pytest.mark.parametrize(
    ("make", "error", "pattern"),
    [
        (lambda: RBF(0), ValueError, "gamma must be positive"),
        (lambda: Laplacian(np.nan), ValueError, "gamma must be finite"),
        (lambda: RBF("scale"), TypeError, "gamma must be a real number"),
        (lambda: RBF([1, -1]), ValueError, "gamma must be positive or 0"),
        (lambda: RBF([[1, 2]]), ValueError, "one for each column"),
        (lambda: RBF([1, 2])([1], [1]), ValueError, "a gamma for each of 2"),
        (lambda: RBF([1, 2]) + RBF([1]), ValueError, "different numbers of columns"),
        (lambda: Warped(Linear(), [(1, [0], [0])]), TypeError, "RBF, Laplacian or Matern"),
        (lambda: Warped(RBF(), [(1, [1, 0], [0, 0])]), ValueError, "strictly increasing"),
        (lambda: Warped(RBF(), [(1, [0, 1], [0])]), ValueError, "2 knots and 1 values"),
        (lambda: Warped(RBF([1, 2]), [(1, [0], [0])]), ValueError, "different numbers of columns"),
        (lambda: Matern(nu=1), ValueError, "nu must be 0.5, 1.5 or 2.5"),
        (lambda: -1 * RBF(), ValueError, "factor must be positive"),
        (lambda: (Linear() * Linear())([1e100], [1e100]), ValueError, "overflows"),
        (lambda: Polynomial(degree=-1), ValueError, "degree"),
        (lambda: Offset(Linear(), np.inf), ValueError, "offset must be finite"),
        (lambda: Offset(Linear), TypeError, "instance"),
        (lambda: Batched("rbf"), TypeError, "callable"),
        (lambda: RBF()([1, 2], [1, 2, 3]), ValueError, "features"),
        (lambda: RBF()([1, np.nan], [1, 2]), ValueError, "NaN"),
        (lambda: RBF()([1j], [1]), ValueError, "real numbers"),
        (lambda: Linear()([1e200], [1e200]), ValueError, "overflows"),
        (lambda: Polynomial(degree=0.5)([1], [-1]), ValueError, "fractional power"),
        (lambda: Batched(lambda A, B: A)([[1, 2]], [[1, 2]]), ValueError, "must return shape"),
    ],
)
def test_invalid_arguments_raise(make, error, pattern):
    with pytest.raises(error, match=pattern):
        make()


@pytest.mark.parametrize("family", [RBF, Laplacian, Matern])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_per_column_gammas_match_formula(family, convert):
    A = uniform(45, 150) * (uniform(45, 150, 1) < 0.05)
    gammas = uniform(1, 150, 2)[0] * (np.arange(150) % 7 > 0)
    for kernel in [family(gammas), family(gammas) * RBF(gammas[::-1]) + 1]:
        assert_allclose(kernel(convert(A), convert(A)), compute_gram(kernel, A, A), rtol=1e-13)
        assert_allclose(kernel(A[0], A[1]), compute_gram(kernel, A, A)[0, 1], rtol=1e-13)


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5])
def test_matern_matches_scikit_learn(nu):
    A, scales = uniform(30, 3), np.array([0.5, 1, 3])
    assert_allclose(Matern(scales**-2, nu)(A, A), gp.Matern(scales, nu=nu)(A), rtol=1e-13)
    assert Matern(1, nu)([0], [1e200]) == 0


@pytest.mark.parametrize(
    "kernel", [RBF(2), Laplacian([1, 2]), Matern([3, 0], 2.5)], ids=get_kernel_name
)
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_warped_kernel_matches_explicit_warping(kernel, convert):
    A = uniform(40, 2) * (uniform(40, 2, 1) < 0.7)
    warps = [(0.5, [0.2, 0.3, 0.9], [0, 1, 1.5]), (2, [0], [7])]
    mapped = np.c_[
        *(slope * x + np.interp(x, *points) for x, (slope, *points) in zip(A.T, warps, strict=True))
    ]
    composite = Linear() + 2 * Warped(kernel, warps)
    expected = A @ A.T + 2 * compute_gram(kernel, mapped, mapped)
    assert_allclose(composite(convert(A), convert(A)), expected, rtol=1e-13)
    assert_allclose(composite(A[0], A[1]), expected[0, 1], rtol=1e-13)
    finder = DictionaryFinder(composite, 5)
    finder.add_many(convert(A))
    _, members = simulate_finder(expected, 5, 1e-3)
    assert_allclose(
        finder.projection_errors(convert(A)), compute_errors(expected, members), atol=1e-9
    )


def test_operators_take_any_kernel():
    a, b = uniform(2, 3)
    expected = RBF(2)(a, b)
    assert np.float64(3) * RBF(2) == RBF(2) * 3
    assert_allclose((rbf_pair + RBF(2))(a, b), 2 * expected)
    assert_allclose((RBF(2) * gp.RBF(0.5))(a, b), expected**2)
    assert_allclose(sum([RBF(2), RBF(2)])(a, b), 2 * expected)


@pytest.mark.parametrize("kernel", [Linear(), RBF(0.1) + Linear()], ids=get_kernel_name)
def test_sparse_member_replacement_with_large_column_indices(kernel):
    A = uniform(400, 120) * (uniform(400, 120, 1) < 0.05) * np.linspace(1, 4, 400)[:, None]
    A[:, 7] = 100 * (np.arange(400) % 3)
    S, columns = sparse.csr_array(A), np.geomspace(500, 2**30, 120).astype(np.int32)
    hashed = sparse.csr_array((S.data, columns[S.indices], S.indptr), shape=(400, 2**31 - 1))
    finder, dense = DictionaryFinder(kernel, 9), DictionaryFinder(kernel, 9)
    assert finder.add_many(hashed).tolist() == dense.add_many(A).tolist()
    assert_allclose(finder.projection_errors(hashed), dense.projection_errors(A), atol=1e-9)
    assert_allclose(kernel(hashed[:70], hashed), compute_gram(kernel, A[:70], A), rtol=1e-13)


def test_fractional_degree_matches_formula():
    A = uniform(9, 4)
    assert_allclose(
        Polynomial(2, 1, 1.5)(A, A), compute_gram(Polynomial(2, 1, 1.5), A, A), rtol=1e-14
    )


def test_batched_takes_rows_and_objects():
    A, kernel = uniform(5, 3), Offset(Batched(gp.RBF(0.5)), 1)
    assert_allclose(kernel(A, A.tolist()), compute_gram(RBF(2), A, A) + 1)
    assert kernel(A[0], A[0]) == 2
    pattern = Batched(lambda A, B: [[shared_letters(a, b) for b in B] for a in A])
    assert pattern("cat", "cab") == 3 and pattern(["cat", "dog"], ["cab"]).tolist() == [[3], [0]]


def test_overridden_call_is_used():
    class Doubled(RBF):
        def __call__(self, a, b):
            return 2 * super().__call__(a, b)

    assert DictionaryFinder(Doubled(1)).projection_error([0.0]) == 2
    assert DictionaryFinder(Offset(Doubled(1), 1)).projection_error([0.0]) == 3


@pytest.mark.parametrize(
    "kernel",
    [RBF([1, 2, 0]), Laplacian([1, 2, 3]), Matern(), 3 * RBF() + Linear(), RBF() * gp.Matern(2)],
    ids=get_kernel_name,
)
def test_a_kernel_is_a_metric_of_isomap(kernel):
    X = uniform(80, 3)
    K = kernel(X, X)
    distances = np.sqrt(np.maximum(np.add.outer(np.diag(K), np.diag(K)) - 2 * K, 0))
    model = pickle.loads(pickle.dumps(Isomap(n_neighbors=5, metric=kernel).fit(X)))
    assert_allclose(
        model.dist_matrix_, Isomap(n_neighbors=5, metric="precomputed").fit(distances).dist_matrix_
    )
    assert_allclose(model.transform(X), model.embedding_, atol=1e-6)
