"""Array types and memory layouts of the Rust core. The input must already be validated."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import get_config

type Floats = NDArray[np.float64]
type Indices = NDArray[np.intp]
type Numbers = NDArray[np.number[Any]]
type SparseRows = tuple[int, NDArray[np.uintp], NDArray[np.uint32], Numbers]
type NativeRows = Numbers | SparseRows

# NumPy's `dtype.kind` codes of booleans, integers and floats.
REAL_KINDS = "biuf"

# The dtypes besides float64 that the core reads without conversion.
_NATIVE_DTYPES = (np.float32, np.uint8, np.int8, np.uint16, np.int16)


def as_float64(values: Any) -> Floats:
    """Return real values as an aligned, C-ordered float64 array, copying only if needed."""
    return _as_contiguous(values, np.float64)


def as_native_rows(X: Any, *, keep_dtype: bool = False) -> NativeRows:
    """Convert a real 2-D array or sparse matrix. Stored zeros are kept, and X is not modified.

    The values become float64 or, with `keep_dtype`, stay float32 or a small integer type.
    """
    convert = _as_native_dtype if keep_dtype else as_float64
    if not sparse.issparse(X):
        return convert(X)
    X = as_csr(X)
    if not X.has_canonical_format:
        X = _canonicalize_csr(X)
    indptr, indices, values = get_csr_arrays(X)
    return X.shape[1], indptr, indices, convert(values)


def as_csr(X: Any) -> Any:
    """Return a sparse matrix or array in CSR format, with no deprecation warning for a matrix."""
    if X.format == "csr":
        return X
    with use_sparse_interface():
        return X.tocsr()


def get_csr_arrays(X: Any) -> tuple[NDArray[np.uintp], NDArray[np.uint32], Numbers]:
    """Return `indptr`, `indices` and `data` of a CSR matrix, in their stored order."""
    nnz = X.indptr[-1]
    return X.indptr.astype(np.uintp), X.indices[:nnz].astype(np.uint32), X.data[:nnz]


@contextmanager
def use_sparse_interface() -> Iterator[Any]:
    """Yield the CSR class that scikit-learn's `sparse_interface` selects for users' data.

    SciPy 2 deprecates `csr_matrix`, which is still the default there. Its warning is suppressed in
    the block, since the caller's code does not name that class.
    """
    if get_config()["sparse_interface"] == "sparray":
        yield sparse.csr_array
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\w+_matrix is being replaced", DeprecationWarning)
        yield sparse.csr_matrix


def _canonicalize_csr(X: Any) -> Any:
    """Sort each row's column indices, and sum duplicate entries in float64 to avoid overflow."""
    X = sparse.csr_array(X).sorted_indices()
    X = sparse.csr_array(
        (X.data, X.indices, X.indptr), shape=X.shape
    )  # Clears SciPy's cached flags.
    if not X.has_canonical_format:
        X = X.astype(np.float64)
        X.sum_duplicates()
    return X


def _as_native_dtype(values: NDArray[Any]) -> Numbers:
    if values.dtype == bool:
        values = values.view(np.uint8)
        return _as_contiguous(values if values.max(initial=0) <= 1 else values != 0, np.uint8)
    dtype = values.dtype.newbyteorder("=")
    if dtype == np.float16:
        return _as_contiguous(values, np.float32)
    return _as_contiguous(values, dtype if dtype in _NATIVE_DTYPES else np.float64)


def _as_contiguous(values: Any, dtype: Any) -> NDArray[Any]:
    array = np.asarray(values, dtype=dtype, order="C")
    return array if array.flags.aligned else array.copy()
