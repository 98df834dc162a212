"""Row and column labels of data frames: comparison with fitted labels, and alignment."""

from collections import Counter
from itertools import islice
from typing import Any

import numpy as np

from .._arrays import Indices

# Any other label, such as a date, is stored as the bytes of its text, which are no feature name.
type Label = str | int | float | bytes
type Labels = tuple[Label, ...]

# Maximum number of labels listed in an error message.
_MAX_LISTED_LABELS = 5


def get_column_labels(X: Any, *, series: bool = False) -> Labels | None:
    """Return the column labels of a frame, or None for any other X.

    With `series`, X may also be one row as a pandas series, whose index holds the labels.
    """
    # An Arrow table has `columns` too, but they are its data.
    axis = X.column_names if hasattr(type(X), "column_names") else getattr(X, "columns", None)
    if axis is None and series and hasattr(X, "iloc"):
        axis = X.index
    return None if axis is None else convert_labels(axis)


def convert_labels(axis: Any) -> Labels:
    """Return the labels of `axis` in types that a model file can store."""
    labels = axis.tolist() if hasattr(axis, "tolist") else axis
    if set(map(type, labels)) <= {str, int, float}:
        return tuple(labels)
    return tuple(map(_convert_label, labels))


def are_feature_names(labels: Labels) -> bool:
    """Return whether scikit-learn would store `labels` as `feature_names_in_`."""
    return all(isinstance(label, str) for label in labels)


def is_default_axis(axis: Any) -> bool:
    """Return whether `axis` is the index that pandas creates when it is given no labels."""
    return getattr(axis, "start", None) == 0 and getattr(axis, "step", None) == 1


def check_column_labels(expected: Labels | None, actual: Labels | None, name: str = "X") -> None:
    """Raise ValueError if `actual` reorders `expected`, or if both are names and differ.

    Other labels may be mere positions, which slicing a frame changes.
    """
    if expected is None or actual is None or expected == actual:
        return
    if Counter(expected) == Counter(actual):
        problem = f"They must be in the same order, which starts {format_labels(expected)}"
    elif are_feature_names(expected) and are_feature_names(actual):
        problem = describe_difference(expected, actual, "the earlier data", name)
    else:
        return
    raise ValueError(f"The column labels of {name} should match the earlier ones. {problem}.")


def find_permutation(expected: Labels, actual: Labels) -> Indices | None:
    """Return the index in `actual` of each expected label, if both hold the same unique labels."""
    index_of = {label: index for index, label in enumerate(actual)}
    if not (len(index_of) == len(actual) == len(expected) and index_of.keys() == set(expected)):
        return None
    return np.array([index_of[label] for label in expected], dtype=np.intp)


def describe_difference(lhs: Labels, rhs: Labels, lhs_name: str, rhs_name: str) -> str:
    """Return a sentence that lists the labels that are on one side only, or else the repeats."""
    sides = [(lhs, set(rhs), lhs_name), (rhs, set(lhs), rhs_name)]
    parts = [
        f"Only in {name}: {format_labels(unmatched)}"
        for labels, others, name in sides
        if (unmatched := tuple(label for label in labels if label not in others))
    ]
    if parts:
        return ". ".join(parts)
    counts = Counter(lhs) | Counter(rhs)
    return f"Repeated: {format_labels(tuple(label for label in counts if counts[label] > 1))}"


def format_labels(labels: Labels) -> str:
    """Return the first `_MAX_LISTED_LABELS` labels as text."""
    suffix = ", ..." if len(labels) > _MAX_LISTED_LABELS else ""
    shown = (
        label.decode(errors="replace") if isinstance(label, bytes) else label for label in labels
    )
    return ", ".join(map(repr, islice(shown, _MAX_LISTED_LABELS))) + suffix


def _convert_label(label: Any) -> Label:
    if isinstance(label, np.number | np.str_):
        label = label.item()
    return label if isinstance(label, str | int | float | bytes) else str(label).encode()
