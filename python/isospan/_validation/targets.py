"""Regression targets and sample weights. The core checks their lengths and ranges."""

from numbers import Real
from typing import Any

import numpy as np

from .._arrays import Floats
from .labels import check_column_labels, get_column_labels
from .numeric import check_floats


def check_targets(y: Any, estimator: object) -> Floats:
    """Return y as a float64 array of shape (n_samples,) or (n_samples, n_targets)."""
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None")
    targets: Floats = check_floats(y, "y")
    if type(targets) is not np.ndarray:
        raise TypeError("y must be dense, not a sparse matrix; pass y.toarray()")
    if targets.ndim == 0:
        raise ValueError("y must have a target for each row of X; wrap a single one in a list")
    if targets.ndim > 2:
        raise ValueError(f"y must have 1 or 2 dimensions, not shape {targets.shape}")
    return targets


def record_target_labels(estimator: Any, y: Any) -> None:
    """Store the column labels of y, if it is a frame, for `check_target_labels`."""
    vars(estimator).pop("_target_labels", None)
    if (labels := get_column_labels(y)) is not None:
        estimator._target_labels = labels


def check_target_labels(fitted: Any, y: Any) -> None:
    """Raise ValueError if y is a frame whose columns differ from those of the first y."""
    if type(y) is not np.ndarray:
        check_column_labels(vars(fitted).get("_target_labels"), get_column_labels(y), "y")


def check_sample_weight(sample_weight: Any, row_count: int) -> Floats | None:
    """Return None, or a float64 vector. A scalar is repeated `row_count` times."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        return np.full(row_count, float(sample_weight))
    weights: Floats = check_floats(sample_weight, "sample_weight")
    if type(weights) is not np.ndarray or weights.ndim != 1:
        raise ValueError(f"sample_weight must be a vector, not of shape {weights.shape}")
    return weights
