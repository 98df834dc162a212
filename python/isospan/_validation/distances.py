"""Precomputed distances: condensed vectors and labeled frames become plain square matrices.

The core validates the values, in `src/precomputed/`.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial.distance import squareform

from .._arrays import Indices
from .labels import (
    Labels,
    are_feature_names,
    convert_labels,
    describe_difference,
    find_permutation,
    get_column_labels,
    is_default_axis,
)
from .numeric import convert_table, is_masked_array
from .samples import (
    Samples,
    check_matrix,
    check_objects,
    compare_features,
    contains_objects,
    get_fitted_labels,
    wrap_matrix,
)

# Tolerance of `_is_aligned`, relative to the largest distance. It covers rounding in float32.
_ALIGNMENT_TOLERANCE = 1e-3


def check_metric_input(X: Any, metric: Any) -> Samples:
    """Validate the training data of `metric`: distances, objects for a callable, or a matrix."""
    if callable(metric):
        # A scikit-learn kernel declares whether it takes only numeric rows.
        is_numeric = getattr(metric, "requires_vector_input", False)
        return check_objects(X) if not is_numeric and contains_objects(X) else check_matrix(X)
    if metric == "precomputed":
        distances = check_distances(X)
        if len(distances) != distances.column_count and (note := _describe_nonfinite(distances)):
            shape = f"{len(distances)} by {distances.column_count}"
            raise ValueError(f"a precomputed distance matrix must be square, not {shape}{note}")
        return distances
    return check_matrix(X, allow_nan=metric == "nan_euclidean")


def check_distances(D: Any, name: str = "X") -> Samples:
    """Validate a square matrix or a condensed vector. A masked entry becomes infinity (unknown).

    The columns of a frame are aligned with its index.
    """
    matrix = convert_table(D, name, missing=np.inf)
    if matrix.ndim == 1 and not sparse.issparse(matrix):
        matrix = _expand_condensed(matrix, name)
    matrix = wrap_matrix(matrix, name).data
    labels = get_column_labels(D)
    if labels is None or not hasattr(D, "iloc"):
        return Samples(matrix, labels)
    row_labels = convert_labels(D.index)
    lhs, rhs = _unify_label_types(row_labels, labels, D.index, D.columns)
    if lhs == rhs or set(lhs).isdisjoint(rhs):
        return Samples(matrix, row_labels if is_default_axis(D.columns) else labels)
    # Integer labels overlap a default axis by coincidence, as in `DataFrame(D, index=X.index)`.
    if (is_default_axis(D.index) or is_default_axis(D.columns)) and _is_aligned(matrix):
        return Samples(matrix)
    if (order := find_permutation(lhs, rhs)) is None:
        raise ValueError(
            f"the labels of the index and the columns of {name} overlap but differ. "
            f"{describe_difference(lhs, rhs, 'the index', 'the columns')}. Give both the same "
            f"unique labels: labels = {name}.index.union({name}.columns); "
            f"{name}.reindex(index=labels, columns=labels).fillna(np.inf)"
        )
    return Samples(_take_columns(matrix, order), tuple(labels[column] for column in order))


def check_query_distances(fitted: Any, X: Any) -> Samples:
    """Validate distances from new samples to the training samples of the estimator `fitted`.

    The columns of a frame are aligned with the labels of the training samples.
    """
    distances = wrap_matrix(convert_table(X, "X", missing=np.inf), "X", get_column_labels(X))
    if (order := _match_training_labels(fitted, X, distances.labels)) is not None:
        return Samples(_take_columns(distances.data, order))
    if distances.column_count != (row_count := fitted.n_features_in_):
        raise ValueError(
            f"with metric='precomputed', pass each sample's distances to the {row_count} training "
            f"rows, and not its features: X has {distances.column_count} features, but "
            f"{type(fitted).__name__} is expecting {row_count} features as input"
            f"{_describe_nonfinite(distances)}"
        )
    compare_features(fitted, X, distances)
    return distances


def check_graph(graph: Any) -> Samples:
    """Like `check_distances`, but a masked array becomes sparse, so that its zeros are edges."""
    weights = check_distances(graph, "graph")
    if not is_masked_array(graph):
        return weights
    edges = np.nonzero(weights.data != np.inf)
    values = weights.data[edges].astype(np.float64)
    return Samples(sparse.csr_array((values, edges), shape=weights.data.shape))


def _describe_nonfinite(distances: Samples) -> str:
    """Return a note for a shape error, in which scikit-learn's checks expect NaN to be named."""
    values = distances.data.data if sparse.issparse(distances.data) else distances.data
    return "" if np.isfinite(values).all() else "; X also contains NaN or infinity"


def _expand_condensed(vector: NDArray[Any], name: str) -> NDArray[Any]:
    """Return the square form of the upper triangle `vector`, as `pdist` lays it out."""
    row_count = (1 + math.isqrt(1 + 8 * len(vector))) // 2
    if len(vector) == 0 or math.comb(row_count, 2) != len(vector):
        raise ValueError(
            f"{name} is a vector of length {len(vector)}, but the condensed distances of n samples "
            f"have length n * (n - 1) / 2, such as {math.comb(row_count + 1, 2)} for n = "
            f"{row_count + 1}. Pass the result of scipy.spatial.distance.pdist, or a square matrix"
        )
    square: NDArray[Any] = squareform(vector, force="tomatrix", checks=False)
    return square


def _match_training_labels(fitted: Any, X: Any, labels: Labels | None) -> Indices | None:
    """Return the column of X for each training sample, or None to read X by position."""
    if labels is None or (training := get_fitted_labels(fitted)) is None:
        return None
    training_axis = range(len(training)) if training == tuple(range(len(training))) else None
    expected, actual = _unify_label_types(training, labels, training_axis, X.columns)
    if expected == actual or set(expected).isdisjoint(actual):
        return None
    order = find_permutation(expected, actual)
    if is_default_axis(X.columns):
        if order is None:
            return None
        raise ValueError(
            "X has default column labels, and the training samples have the same labels in "
            "another order. Pass X.to_numpy() if the columns are in training order, or else "
            "X[D.index] for the training frame D"
        )
    if order is None:
        raise ValueError(
            "the column labels of X and the labels of the training samples overlap but differ. "
            f"{describe_difference(expected, actual, 'the training samples', 'X')}. Pass one "
            "column for each training sample: X.reindex(columns=D.index, fill_value=np.inf) for "
            "the training frame D"
        )
    return order


def _unify_label_types(
    lhs: Labels, rhs: Labels, lhs_axis: Any, rhs_axis: Any
) -> tuple[Labels, Labels]:
    """Return both as strings if only one is: `read_csv` parses an index, but not a header."""
    if is_default_axis(lhs_axis) or is_default_axis(rhs_axis):
        return lhs, rhs
    if are_feature_names(lhs) == are_feature_names(rhs):
        return lhs, rhs
    return tuple(map(str, lhs)), tuple(map(str, rhs))


def _is_aligned(matrix: Any) -> bool:
    """Return whether a matrix is symmetric with a zero diagonal, so its columns match its rows."""
    if sparse.issparse(matrix) or matrix.shape[0] != matrix.shape[1]:
        return False
    tolerance = _ALIGNMENT_TOLERANCE * matrix.max(initial=0, where=np.isfinite(matrix))
    has_zero_diagonal = np.allclose(matrix.diagonal(), 0, rtol=0, atol=tolerance)
    return has_zero_diagonal and np.allclose(matrix, matrix.T, rtol=0, atol=tolerance)


def _take_columns(matrix: Any, order: Indices) -> Any:
    # `take` returns a C-ordered array, which the core reads without a second copy.
    return matrix[:, order] if sparse.issparse(matrix) else matrix.take(order, axis=1)
