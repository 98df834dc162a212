"""Conversion of pandas and polars frames, and errors that name a column. Neither is imported."""

import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays import REAL_KINDS
from .labels import format_labels, get_column_labels

_TEMPORAL_TYPES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)

_TEMPORAL_ADVICE = (
    "Convert dates and durations to numbers in a fixed unit, such as "
    "(dates - origin) / np.timedelta64(1, 'D') or (dates - origin).dt.total_seconds()"
)
_OBJECT_ADVICE = (
    "Drop it or encode it as numbers, for example with OneHotEncoder; samples that are not rows "
    "of numbers need a callable kernel or metric"
)


class NotNumericError(TypeError, ValueError):
    """Input that is not an array of numbers. Subclasses both errors, as NumPy raises either."""


def convert_frame(frame: Any, name: str) -> Any:
    """Return a frame as an array or, if all its columns are sparse, a sparse matrix."""
    if len(frame.columns) == 0:
        raise ValueError(f"{name} is a data frame with no columns")
    if not hasattr(frame, "iloc"):
        reject_polars_temporal(frame, name)
        return np.asarray(frame)
    # Reading `dtypes` takes longer than converting one row through an object array.
    dtypes = set(frame.dtypes) if len(frame) > 1 else set()
    if not dtypes or any(dtype.kind not in REAL_KINDS for dtype in dtypes):
        return frame.to_numpy()
    if all(getattr(dtype, "fill_value", None) == 0 for dtype in dtypes):
        return frame.sparse.to_coo()
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return frame.to_numpy(np.result_type(*dtypes))
    # Nullable and Arrow dtypes, whose missing value is pd.NA.
    is_float32 = all(getattr(dtype, "numpy_dtype", dtype) == np.float32 for dtype in dtypes)
    return frame.to_numpy(np.float32 if is_float32 else np.float64, na_value=np.nan)


def reject_polars_temporal(frame: Any, name: str) -> None:
    """Reject dates and durations, which polars casts to raw integers next to numeric columns."""
    for column, dtype in enumerate(getattr(frame, "dtypes", ())):
        if hasattr(dtype, "is_temporal") and dtype.is_temporal():
            raise make_temporal_error(f"column {frame.columns[column]!r} of {name}", dtype)


def reject_temporal(array: NDArray[Any], source: Any, name: str) -> None:
    """Reject a datetime64 or timedelta64 array, which was converted from `source`."""
    if array.dtype.kind in "mM":
        raise make_temporal_error(_describe_column(array, 0, source, name), array.dtype)


def make_temporal_error(subject: str, dtype: object) -> NotNumericError:
    """Return the error for the column `subject`, which holds dates or durations."""
    return NotNumericError(f"{subject} holds {dtype} values, not real numbers. {_TEMPORAL_ADVICE}")


def convert_object_array(array: NDArray[Any], source: Any, name: str) -> NDArray[np.float64]:
    """Return an object array, converted from `source`, as float64. None becomes NaN."""
    # `astype` would turn NumPy's temporal scalars into integers in their own unit.
    if set(map(type, array.flat)).isdisjoint((np.datetime64, np.timedelta64)):
        try:
            return array.astype(np.float64)
        except TypeError, ValueError, OverflowError:
            pass
    raise make_non_numeric_error(array, source, name)


def make_non_numeric_error(array: NDArray[Any], source: Any, name: str) -> NotNumericError:
    """Return an error that names the first value in `array` that is not a real number."""
    for offset, value in enumerate(array.flat):
        if isinstance(value, _TEMPORAL_TYPES):
            subject = _describe_column(array, offset, source, name)
            return make_temporal_error(subject, type(value).__name__)
        try:
            float(np.nan if value is None else value)
        except (TypeError, ValueError, OverflowError) as error:
            subject = _describe_column(array, offset, source, name)
            found = value.item() if isinstance(value, np.generic) else value
            return NotNumericError(
                f"{subject} must hold real numbers, but has {found!r:.50} ({error!s:.100}). "
                f"{_OBJECT_ADVICE}"
            )
    return NotNumericError(f"{name} must hold real numbers, not {array.dtype}. {_OBJECT_ADVICE}")


def reject_non_finite(array: NDArray[Any], frame: Any, name: str) -> None:
    """Name the row and column of a NaN or infinity. The core would name only the row."""
    if array.dtype.kind != "f" or (is_finite := np.isfinite(array)).all():
        return
    offset = int(is_finite.argmin())
    value = "NaN" if np.isnan(array.flat[offset]) else "infinity"
    raise ValueError(
        f"row {offset // array.shape[1]} contains {value} in "
        f"{_describe_column(array, offset, frame, name)}; drop such rows or impute the values"
    )


def _describe_column(array: NDArray[Any], offset: int, source: Any, name: str) -> str:
    """Return the column of the flat `offset` as text, with its label if `source` has one."""
    if array.ndim == 2 and array.size:
        column = offset % array.shape[1]
        labels = get_column_labels(source) or ()
        label = labels[column] if len(labels) == array.shape[1] else column
        return f"column {format_labels((label,))} of {name}"
    # A series is a column with a name, or a row whose index holds the column labels.
    row_labels = get_column_labels(source, series=True)
    text = getattr(source, "name", None)
    if not isinstance(text, str) and row_labels:
        text = row_labels[offset]
    return f"column {text!r} of {name}" if text and isinstance(text, str) else name
