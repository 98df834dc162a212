"""Samples for a callable kernel or metric, which may be arbitrary Python objects."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._arrays import REAL_KINDS, as_float64
from .frames import reject_polars_temporal, reject_temporal
from .numeric import SparseRow, contains_sparse, fill_masked, is_masked_array, stack_sparse

# float64 represents every integer up to this magnitude exactly.
_MAX_EXACT_INTEGER = 2**53


def split_samples(X: Any, *, stacked: bool = False) -> list[Any]:
    """Return the samples in X: the rows of a table, or the items of any other iterable.

    With `stacked`, the caller passes them to `stack_samples` before any use, so the rows of a
    sparse matrix are returned as `SparseRow` and not as one-row matrices.
    """
    if isinstance(X, str | bytes):
        raise TypeError("expected a sequence of samples, not one string")
    if sparse.issparse(X):
        if X.ndim != 2:
            raise ValueError(f"expected one sample in each row, not shape {X.shape}")
        X = X.tocsr()
        if stacked:
            spans = map(slice, X.indptr[:-1].tolist(), X.indptr[1:].tolist(), strict=True)
            shape = (1, X.shape[1])
            return [SparseRow(shape, X.indices[span], X.data[span]) for span in spans]
        return [X[row : row + 1] for row in range(X.shape[0])]
    if hasattr(X, "columns") or isinstance(X, np.matrix):
        X = _convert_object_table(X)
    elif isinstance(X, np.ndarray) and X.ndim == 2:
        reject_temporal(X, X, "X")
    if isinstance(X, np.ndarray) and X.ndim == 1:
        return X.tolist() if X.dtype.kind in "US" else list(X)
    return list(X)


def copy_sample(sample: Any) -> Any:
    """Return a shallow copy of an array, tensor or mutable container; other objects unchanged."""
    if isinstance(sample, SparseRow):
        return stack_sparse([sample])
    if isinstance(sample, np.ndarray | list | dict | set | bytearray):
        return copy.copy(sample)
    if sparse.issparse(sample) or hasattr(sample, "iloc"):
        return sample.copy()
    return sample.detach().clone() if _is_tensor(sample) else sample


def copy_nested(value: Any) -> Any:
    """Apply `copy_sample` recursively through lists, tuples and dicts."""
    if type(value) in (list, tuple):
        return type(value)(map(copy_nested, value))
    if type(value) is dict:
        return {key: copy_nested(item) for key, item in value.items()}
    return copy_sample(value)


def upcast_sample(sample: Any) -> Any:
    """Convert a float16 or float32 sample to float64.

    Otherwise a callable kernel's rounding error would be mistaken for a projection error.
    """
    dtype = getattr(sample, "dtype", None)
    if isinstance(dtype, np.dtype):
        return sample.astype(np.float64) if dtype.kind == "f" and dtype.itemsize < 8 else sample
    if dtype is not None and hasattr(dtype, "is_float"):  # A polars series.
        return sample.cast(float) if dtype.is_float() else sample
    return sample.double() if _is_tensor(sample) and sample.is_floating_point() else sample


def stack_samples(samples: Sequence[Any]) -> Any:
    """Return equal-length vectors as a float64 matrix, and any other samples as a list.

    The matrix is sparse if any vector is. Vectors of integers that float64 would round stay a list.
    """
    if contains_sparse(samples):
        return stack_sparse(samples)
    if len(samples) and (isinstance(samples[0], list | tuple) or hasattr(samples[0], "__array__")):
        try:
            table = np.array(samples)
        except ValueError:
            return list(samples)
        is_real_matrix = table.ndim == 2 and table.dtype.kind in REAL_KINDS
        if is_real_matrix and not _has_inexact_integer(samples, table):
            return as_float64(
                fill_masked(samples, "X", None) if is_masked_array(samples) else table
            )
    return list(samples)


def stack_blocks(lhs_samples: Sequence[Any], rhs_samples: Sequence[Any]) -> tuple[Any, Any]:
    """Return the arguments of a batched kernel: matrices of equal column count, or two lists."""
    lhs, rhs = stack_samples(lhs_samples), stack_samples(rhs_samples)
    are_dense = isinstance(lhs, np.ndarray) and isinstance(rhs, np.ndarray)
    if isinstance(lhs, list) or isinstance(rhs, list):
        return list(lhs_samples), list(rhs_samples)
    if are_dense and lhs.shape[1] != rhs.shape[1]:
        return list(lhs_samples), list(rhs_samples)
    return lhs, rhs


def is_numeric_table(X: Any) -> bool:
    """Return whether X holds equal-length rows of numbers that float64 represents exactly."""
    if sparse.issparse(X):
        return True
    if isinstance(X, list | tuple):
        return isinstance(stack_samples(X), np.ndarray)
    if not hasattr(X, "__array__") or (table := np.asarray(X)).ndim != 2:
        return False
    if table.dtype == object:
        return isinstance(stack_samples(table.tolist()), np.ndarray)
    if table.dtype.kind == "f":
        return True
    return table.dtype.kind in REAL_KINDS and not _has_inexact_integer(table, table)


def are_samples_equal(lhs: Any, rhs: Any) -> bool:
    """Return whether two samples are equal. Arrays and sparse rows are compared as a whole."""
    if sparse.issparse(lhs) or sparse.issparse(rhs):
        try:
            pair = stack_sparse([lhs, rhs])
        except TypeError, ValueError:
            return False
        return not (pair[:1] != pair[1:]).nnz
    if hasattr(lhs, "__array__") or hasattr(rhs, "__array__"):
        return np.array_equal(lhs, rhs)
    return bool(lhs is rhs or lhs == rhs)


def as_object_array(samples: Sequence[Any]) -> NDArray[np.object_]:
    """Return a 1-D object array of `samples`, even if they are sequences themselves."""
    return np.fromiter(samples, dtype=object, count=len(samples))


def _convert_object_table(X: Any) -> NDArray[Any]:
    """Return a frame as an array. Dates are kept only as objects, which carry their unit."""
    if not hasattr(X, "iloc"):
        reject_polars_temporal(X, "X")
    table = np.asarray(X)
    reject_temporal(table, X, "X")
    return table


def _is_tensor(sample: Any) -> bool:
    """Return whether `sample` has the interface of a PyTorch tensor, without importing PyTorch."""
    return hasattr(sample, "detach") and hasattr(sample, "is_floating_point")


def _has_inexact_integer(samples: Any, table: NDArray[Any]) -> bool:
    """Return whether `samples`, stacked as `table`, hold an integer above 2^53, such as a hash."""
    if table.dtype.itemsize < 8:
        return False
    if -_MAX_EXACT_INTEGER <= table.min(initial=0) <= table.max(initial=0) <= _MAX_EXACT_INTEGER:
        return False
    large_values = np.array(samples, dtype=object)[np.abs(table) > _MAX_EXACT_INTEGER]
    return any(isinstance(value, int | np.integer) for value in large_values)
