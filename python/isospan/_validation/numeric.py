"""Conversion of any array-like to a NumPy array or SciPy sparse matrix of real numbers."""

from collections.abc import Iterable, Sequence
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._arrays import REAL_KINDS, NativeRows, as_float64, as_native_rows
from .frames import (
    NotNumericError,
    convert_frame,
    convert_object_array,
    make_non_numeric_error,
    reject_non_finite,
    reject_temporal,
)


class SparseRow(NamedTuple):
    """One row of a CSR matrix. Far cheaper to construct than a one-row matrix."""

    shape: tuple[int, int]
    indices: NDArray[np.integer[Any]]
    data: NDArray[Any]


def convert_values(values: Any, name: str, *, missing: float | None = None) -> Any:
    """Return an array or sparse matrix of real numbers, of any shape, in the input's own dtype.

    Masked values become `missing`. If that is None they are rejected, as are a frame's NaNs.
    """
    if type(values) is np.ndarray:
        is_real = values.dtype.kind in REAL_KINDS
        return values if is_real else _convert_dtype(values, values, name, missing)
    is_frame = hasattr(type(values), "columns") and hasattr(values, "__array__")
    array = convert_frame(values, name) if is_frame else _convert_container(values, name, missing)
    if array.dtype.kind not in REAL_KINDS:
        array = _convert_dtype(array, values, name, missing)
    if is_frame and missing is None and type(array) is np.ndarray:
        reject_non_finite(array, values, name)
    return array


def convert_table(X: Any, name: str, *, missing: float | None = None) -> Any:
    """Like `convert_values`, but X may also be any iterable of dense or sparse rows."""
    if isinstance(X, str | bytes):
        raise TypeError("expected a sequence of samples, not one string")
    if not (hasattr(X, "shape") or hasattr(X, "__array__")) and isinstance(X, Iterable):
        rows = X if isinstance(X, list | tuple) else list(X)
        X = stack_sparse(rows) if contains_sparse(rows) else rows
    return convert_values(X, name, missing=missing)


def is_masked_array(values: Any) -> bool:
    """Return whether `values` is a masked array, or a list that has one among its rows."""
    if isinstance(values, list | tuple) and values and not isinstance(values[0], float | int):
        return any(issubclass(row_type, np.ma.MaskedArray) for row_type in set(map(type, values)))
    return isinstance(values, np.ma.MaskedArray)


def fill_masked(values: Any, name: str, missing: float | None) -> NDArray[Any]:
    """Return an array with `missing` for each masked value. None rejects masked values."""
    masked = np.ma.asarray(values)
    if not np.ma.is_masked(masked):
        return np.asarray(masked)
    if missing is None:
        index = np.argwhere(np.atleast_1d(masked.mask))[0].tolist()
        raise ValueError(
            f"{name} must hold real numbers, but entry {index} is masked; drop such rows or "
            "impute the values"
        )
    if masked.dtype.kind not in REAL_KINDS:
        masked = np.ma.array(convert_values(np.asarray(masked), name), mask=masked.mask)
    floats = masked if masked.dtype.kind == "f" else masked.astype(np.float64)
    return np.asarray(np.ma.filled(floats, missing))


def check_floats(values: Any, name: str = "X") -> Any:
    """Return a C-ordered float64 array of any shape, or a real sparse matrix unchanged."""
    values = convert_values(values, name)
    return as_float64(values) if type(values) is np.ndarray else values


def check_row(x: Any) -> NativeRows:
    """Return one sample, a vector or a one-row matrix, as float64 rows for the core."""
    x = check_floats(x, "a sample")
    if x.ndim == 1:
        x = x.reshape(1, -1) if x.shape[0] else np.empty((1, 0))
    if x.ndim != 2 or x.shape[0] != 1:
        raise ValueError(f"a sample must be a vector or a single row, not of shape {x.shape}")
    return x if type(x) is np.ndarray else as_native_rows(x)


def check_rows(X: Any) -> NativeRows:
    """Return a batch of samples, which may be empty, as float64 rows for the core."""
    X = convert_table(X, "X")
    if X.shape == (0,):
        return np.empty((0, 0))
    require_2d(X, "X")
    return as_native_rows(X)


def check_row_indices(indices: Any, row_count: int, name: str) -> list[int]:
    """Return indices in ``range(row_count)``. Negative indices and masks work as in NumPy."""
    array = np.asarray(indices if isinstance(indices, np.ndarray) else list(indices))
    if array.dtype == bool and array.shape == (row_count,):
        array = np.flatnonzero(array)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise TypeError(f"{name} must be a flat sequence of row indices")
    rows: list[int] = array.tolist()
    for row in rows:
        if not -row_count <= row < row_count:
            raise ValueError(f"{name}: row {row} is not among the {row_count} rows")
    return [row % row_count for row in rows]


def require_2d(X: Any, name: str) -> None:
    """Raise ValueError unless the array X has two dimensions."""
    if X.ndim == 2:
        return
    message = f"{name} must be a 2-D array with one sample in each row, not of shape {X.shape}"
    if X.ndim < 2:
        message += (
            ". Reshape your data with reshape(-1, 1) if it has a single feature, or with "
            "reshape(1, -1) if it is a single sample"
        )
    raise ValueError(message)


def require_array_like(X: Any) -> None:
    """Reject objects such as AnnData, which `np.asarray` would index recursively without end."""
    item = X
    for _ in range(3):  # X, its first row, and that row's first value.
        if _is_array_or_scalar(item):
            return
        try:
            item = item[0]
        except IndexError:
            return
        except TypeError, KeyError:
            if item is not X:
                return
            break
    else:
        if isinstance(item, list | tuple) or _is_array_or_scalar(item):
            return
    advice = "its matrix of numbers"
    if hasattr(item, "obsm"):
        advice = "one of its matrices, such as adata.obsm['X_pca'] or adata.X"
    raise NotNumericError(
        f"expected an array, a data frame, a sparse matrix or a list of rows, "
        f"not {type(item).__name__}; pass {advice}"
    )


def contains_sparse(samples: Sequence[Any]) -> bool:
    """Return whether any of `samples` is a sparse row."""
    sparse_types = (SparseRow, sparse.sparray, sparse.spmatrix)
    return any(issubclass(sample_type, sparse_types) for sample_type in set(map(type, samples)))


def stack_sparse(samples: Sequence[Any]) -> Any:
    """Stack dense or sparse rows into a float64 CSR array."""
    rows = [row if isinstance(row, SparseRow) else _convert_sparse_row(row) for row in samples]
    if len({row.shape for row in rows}) > 1:
        raise ValueError("the samples do not all have the same number of features")
    indptr = np.cumsum([0, *(len(row.data) for row in rows)])
    indices = np.concatenate([row.indices for row in rows])
    values = check_floats(np.concatenate([row.data for row in rows]))
    return sparse.csr_array((values, indices, indptr), shape=(len(rows), rows[0].shape[1]))


def _convert_container(values: Any, name: str, missing: float | None) -> Any:
    """Return any array-like but a frame as an array or sparse matrix of any dtype."""
    if sparse.issparse(values):
        return values
    if is_masked_array(values):
        # `np.asarray` would silently use the values under the mask.
        return fill_masked(values, name, missing)
    require_array_like(values)
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must hold rows of real numbers, all of one length") from error


def _convert_dtype(array: NDArray[Any], source: Any, name: str, missing: float | None) -> Any:
    """Return an object array, converted from `source`, as float64. Reject other non-real dtypes."""
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers")
    reject_temporal(array, source, name)
    if array.dtype.kind != "O":
        raise make_non_numeric_error(array, source, name)
    first = array[0] if array.ndim == 1 and array.size else None
    if np.iterable(first) and not isinstance(first, str) and not isinstance(source, list | tuple):
        return convert_table(list(array), name, missing=missing)  # A series of rows.
    return convert_object_array(array, source, name)


def _is_array_or_scalar(X: Any) -> bool:
    if X is None or isinstance(X, np.ndarray | Number | str | bytes | memoryview):
        return True
    if hasattr(X, "obsm"):  # Some versions of AnnData have an __array__ that only raises.
        return False
    return sparse.issparse(X) or hasattr(X, "__array__") or hasattr(X, "__array_interface__")


def _convert_sparse_row(sample: Any) -> SparseRow:
    if not sparse.issparse(sample):
        sample = sparse.csr_array(check_row(sample))
    row = (sample.reshape(1, -1) if sample.ndim == 1 else sample).tocsr()
    if row.shape[0] != 1:
        raise ValueError(f"a sparse sample must be a single row, not of shape {row.shape}")
    return SparseRow(row.shape, row.indices[: row.indptr[1]], row.data[: row.indptr[1]])
