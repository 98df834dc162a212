"""Parsing the `color` argument into literal colors, class labels or continuous values."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.colors import is_color_like, to_rgba, to_rgba_array
from numpy.typing import NDArray

# The size of matplotlib's largest qualitative palette. A longer legend is also unreadable.
MAX_LABELS = 20

_NEVER_COLOR = re.compile(r"none|[^a-z#].*", re.IGNORECASE)
# matplotlib reads "m" and "C1" as colors, but they are more often a sex or a cluster.
_ABBREVIATION = re.compile(r"[a-zA-Z]|C\d+")


@dataclass
class LiteralColors:
    """An RGBA color for each row."""

    rgba: NDArray[np.floating]


@dataclass
class ClassLabels:
    """For each row, the index of its label in `names`."""

    codes: NDArray[np.intp]
    names: list[str]


@dataclass
class ContinuousValues:
    """A number or a date for each row."""

    values: NDArray[Any]


def parse_color(
    color: Any, row_count: int, *, force_scale: bool
) -> LiteralColors | ClassLabels | ContinuousValues:
    """Classify `color`. With `force_scale`, integers are continuous values, and never labels."""
    shape = np.shape(color)
    is_one_tuple = isinstance(color, tuple) and is_color_like(color) and len(color) != row_count
    if is_one_tuple or isinstance(color, str):
        return LiteralColors(np.broadcast_to(to_rgba(color), (row_count, 4)))
    if shape in [(row_count, 3), (row_count, 4)]:
        return LiteralColors(to_rgba_array(np.asarray(color, dtype=float)))
    if shape != (row_count,):
        raise ValueError(f"color must be one color or have shape ({row_count},), not {shape}")
    if categorical := _parse_categorical(color):
        return categorical
    values = _to_array(color)
    is_integers = values.dtype.kind in "iu"
    if values.dtype.kind in "fM" or (is_integers and force_scale):
        return ContinuousValues(values)
    sortable = values.astype(str) if values.dtype == object else values
    distinct, codes = np.unique(sortable, return_inverse=True)
    if is_integers and len(distinct) > MAX_LABELS:
        return ContinuousValues(values)
    names = [str(name) for name in distinct]
    if _are_colors(names):
        return LiteralColors(to_rgba_array(names)[codes])
    return ClassLabels(codes, names)


def get_series_name(color: Any) -> str | None:
    """Return the name of a pandas or polars series, if it has one."""
    name = getattr(color, "name", None)
    return None if name is None else str(name)


def _are_colors(names: list[str]) -> bool:
    """Return whether all `names` are colors, and at least one of them is not an abbreviation."""
    # To matplotlib "0" and "1" are grays, and "none" is invisible. Here they are labels.
    is_color = (is_color_like(name) and not _NEVER_COLOR.fullmatch(name) for name in names)
    return all(is_color) and not all(map(_ABBREVIATION.fullmatch, names))


def _parse_categorical(color: Any) -> ClassLabels | None:
    """Return the used categories in their own order, or None if `color` is not categorical."""
    dtype = getattr(color, "dtype", None)
    if str(dtype) == "category":
        categorical = getattr(color, "cat", color)
        categories, codes = list(categorical.categories), categorical.codes
    elif type(dtype).__name__ in ("Categorical", "Enum"):  # From polars.
        categories = color.drop_nulls().unique().sort().to_list()
        indices = {category: index for index, category in enumerate(categories)}
        codes = [indices.get(value, -1) for value in color]
    else:
        return None
    names = [*categories, "missing"]  # A missing value has the code -1.
    used, codes = np.unique(np.asarray(codes, np.intp) % len(names), return_inverse=True)
    return ClassLabels(codes, [str(names[index]) for index in used])


def _to_array(color: Any) -> NDArray[Any]:
    """Return `color` as an array: durations in seconds, and missing values as NaN or NaT."""
    # A pandas column with a time zone would otherwise be converted to objects, which is slow.
    is_dates = getattr(getattr(color, "dtype", None), "kind", "") == "M"
    values = np.asarray(color, dtype="M8[us]" if is_dates else None)
    if values.dtype == object and all(isinstance(value, date | None) for value in values):
        values = np.array([_to_datetime64(value) for value in values])
    if values.dtype == object and all(isinstance(value, Real | None) for value in values):
        values = np.array([np.nan if value is None else value for value in values])
    if values.dtype.kind == "m":
        values = values / np.timedelta64(1, "s")
    if np.ma.is_masked(color) and values.dtype.kind in "fiu":
        values = np.where(color.mask, np.nan, values)
    return values


def _to_datetime64(value: date | None) -> np.datetime64:
    """Convert `value`, to UTC if it has a time zone."""
    if value is None or value != value:
        return np.datetime64("NaT", "us")
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    return np.datetime64(value, "us")
