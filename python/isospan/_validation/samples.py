"""Validation of X as `Samples`, and the record of its columns in a fitted estimator."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.neighbors import BallTree, KDTree, NearestNeighbors
from sklearn.utils.validation import check_is_fitted, validate_data

from .._arrays import (
    Floats,
    Indices,
    NativeRows,
    as_csr,
    as_float64,
    as_native_rows,
    use_sparse_interface,
)
from .labels import Labels, are_feature_names, check_column_labels, get_column_labels
from .numeric import convert_table, require_2d, require_array_like
from .objects import copy_sample, is_numeric_table, split_samples

# The attributes in which `record_features` describes the training columns. `_column_labels` holds
# the labels that `feature_names_in_` cannot: those that are not all strings.
FEATURE_ATTRIBUTES = ("n_features_in_", "feature_names_in_", "_column_labels")


@dataclass(frozen=True)
class Samples:
    """Validated samples: a real array or CSR matrix in the input's dtype, or a list of objects."""

    data: Any
    labels: Labels | None = None  # The label of each column of `data`, if it came from a frame.

    def __len__(self) -> int:
        return len(self.data) if self.are_objects else int(self.data.shape[0])

    @property
    def are_objects(self) -> bool:
        """Whether `data` is a list of arbitrary objects, and not a matrix."""
        return isinstance(self.data, list)

    @property
    def column_count(self) -> int:
        """The number of columns of the matrix."""
        return int(self.data.shape[1])

    @property
    def is_float32(self) -> bool:
        """Whether the matrix is float32, in which case results are returned as float32."""
        return not self.are_objects and bool(self.data.dtype == np.float32)

    def cast_result(self, values: Floats) -> NDArray[np.floating]:
        """Return `values` as float32 if the samples are float32."""
        return values.astype(np.float32) if self.is_float32 else values

    def as_native_rows(self) -> NativeRows:
        """Return the matrix for the core, without a copy if the core supports its dtype."""
        return as_native_rows(self.data, keep_dtype=True)

    def take(self, indices: Indices) -> Any:
        """Return the samples at `indices` for a Python callable: a list, or a float64 matrix."""
        if self.are_objects:
            return [self.data[index] for index in indices]
        return self.data[indices].astype(np.float64, copy=False)

    def as_list(self) -> Sequence[Any]:
        """Return the individual samples for a Python callable. Dense rows are read-only."""
        if self.are_objects:
            return list(self.data)
        if sparse.issparse(self.data):
            with use_sparse_interface() as csr_class:
                return split_samples(csr_class(self.data, dtype=np.float64))
        rows = as_float64(self.data).view()
        rows.flags.writeable = False
        return list(rows)

    def copy(self) -> Samples:
        """Return a copy that is unaffected by later changes to the caller's arrays and lists."""
        if self.are_objects:
            return Samples([copy_sample(sample) for sample in self.data])
        return Samples(self.data.copy())

    def concatenate(self, other: Samples) -> Samples:
        """Return these samples followed by a copy of `other`, in the storage format of these."""
        if self.are_objects:
            return Samples(self.data + other.copy().data)
        if sparse.issparse(self.data):
            return Samples(sparse.vstack([self.data, sparse.csr_array(other.data)], format="csr"))
        dense = other.data.toarray() if sparse.issparse(other.data) else other.data
        return Samples(np.concatenate([self.data, dense]))

    def check_finite(self) -> None:
        """Reject NaN and infinity by row, for samples that only a Python callable will read."""
        if self.are_objects:
            return
        X, is_sparse = self.data, sparse.issparse(self.data)
        values = X.data if is_sparse else X.ravel()
        if (is_finite := np.isfinite(values)).all():
            return
        index = is_finite.argmin()
        row = X.indptr.searchsorted(index, "right") - 1 if is_sparse else index // self.column_count
        raise ValueError(f"row {row} contains {'NaN' if np.isnan(values[index]) else 'infinity'}")


def check_matrix(
    X: Any, name: str = "X", *, accept_sparse: bool = True, allow_nan: bool = False
) -> Samples:
    """Validate a nonempty matrix of real numbers. Errors refer to it as `name`.

    With `allow_nan`, a frame may have missing values, and masked values become NaN.
    """
    if _is_float_matrix(X):
        return Samples(X)
    if isinstance(X, KDTree | BallTree):
        X = np.asarray(X.data)
    elif isinstance(X, NearestNeighbors):
        check_is_fitted(X)
        X = X._fit_X  # scikit-learn has no public accessor for the fitted rows.
    matrix = convert_table(X, name, missing=np.nan if allow_nan else None)
    if not accept_sparse and sparse.issparse(matrix):
        raise TypeError(f"{name} must be dense, not a sparse matrix; pass {name}.toarray()")
    return wrap_matrix(matrix, name, get_column_labels(X))


def wrap_matrix(matrix: Any, name: str, labels: Labels | None = None) -> Samples:
    """Return a real array or sparse matrix as `Samples`, if it is 2-D and not empty."""
    require_2d(matrix, name)
    if 0 in matrix.shape:
        # scikit-learn's estimator checks match this wording.
        noun = "feature" if matrix.shape[1] == 0 else "sample"
        raise ValueError(
            f"{name} has 0 {noun}(s) (shape={matrix.shape}) while a minimum of 1 is required."
        )
    return Samples(as_csr(matrix) if sparse.issparse(matrix) else matrix, labels)


def check_objects(X: Any) -> Samples:
    """Validate a nonempty sequence of arbitrary objects."""
    if isinstance(X, str | bytes) or not isinstance(X, Iterable):
        raise TypeError(f"X must be a sequence of samples, not {type(X).__name__}")
    if not (samples := split_samples(X)):
        raise ValueError("X has no samples; it needs at least one sample")
    return Samples(samples, get_column_labels(X))


def check_samples(
    fitted: Any, X: Any, *, objects: bool = False, allow_nan: bool = False
) -> Samples:
    """Validate new samples, whose columns must match those that `record_features` stored.

    With `objects`, the samples may be arbitrary objects. `allow_nan` is as in `check_matrix`.
    """
    try:
        samples = check_objects(X) if objects else check_matrix(X, allow_nan=allow_nan)
    except ValueError:
        # Wrong feature names come first, since reindexing a frame by them fills it with NaN.
        if hasattr(fitted, "feature_names_in_") and get_column_labels(X):
            validate_data(fitted, X, reset=False, skip_check_array=True)
        raise
    compare_features(fitted, X, samples)
    return samples


def record_features(estimator: Any, X: Any, samples: Samples) -> None:
    """Set or clear each of `FEATURE_ATTRIBUTES`. `samples` is the validated X, if there is one."""
    attributes = vars(estimator)
    for name in FEATURE_ATTRIBUTES:
        attributes.pop(name, None)
    if not samples.are_objects:
        attributes["n_features_in_"] = samples.column_count
    if samples.labels is None:
        return
    # A distance frame with default columns is labeled by its index, which holds no feature names.
    if are_feature_names(get_column_labels(X) or samples.labels):
        attributes["feature_names_in_"] = np.array(samples.labels, dtype=object)
    else:
        attributes["_column_labels"] = samples.labels


def get_fitted_labels(fitted: Any) -> Labels | None:
    """Return the column labels that `record_features` stored, of any type."""
    attributes = vars(fitted)
    labels = attributes.get("feature_names_in_", attributes.get("_column_labels"))
    return None if labels is None else tuple(labels)


def get_unnamed_feature_count(fitted: Any) -> int:
    """Return the column count at which an array needs no further check, or 0 if there is none."""
    attributes = vars(fitted)
    column_count: int = attributes.get("n_features_in_", 0)
    return 0 if "feature_names_in_" in attributes else column_count


def compare_features(fitted: Any, X: Any, samples: Samples) -> None:
    """Check the columns of X, validated as `samples`, against those of the estimator `fitted`."""
    # `validate_data` takes longer than a single-row call, so it runs only if it has work to do.
    if samples.labels is not None:
        if samples.labels != get_fitted_labels(fitted):
            check_column_labels(vars(fitted).get("_column_labels"), samples.labels)
            validate_data(fitted, X, reset=False, skip_check_array=True)
    elif not samples.are_objects and samples.column_count != get_unnamed_feature_count(fitted):
        validate_data(fitted, samples.data, reset=False, skip_check_array=True)


def contains_objects(X: Any) -> bool:
    """Return whether a callable must get the items of X, and not the rows of a matrix."""
    if hasattr(X, "obsm"):
        require_array_like(X)
    return not (isinstance(X, KDTree | BallTree | NearestNeighbors) or is_numeric_table(X))


def _is_float_matrix(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f" and X.size > 0
