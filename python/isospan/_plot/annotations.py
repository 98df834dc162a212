"""Drawing a text label above some rows of an embedding, without overlaps."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.font_manager import FontProperties
from matplotlib.text import Annotation
from matplotlib.transforms import Bbox
from mpl_toolkits.mplot3d.proj3d import proj_transform  # type: ignore[import-untyped]
from numpy.typing import NDArray

from .._arrays import Floats
from .legend import LITERAL_TEXT

_FONT_SIZE = "small"
# The gap between a point and its label, in points.
_OFFSET = 3
# The margin around a selected label, in font sizes. It lets the axis shrink a little, as it does
# when a title is added, before any label is hidden.
_MARGIN = 0.15


def check_labels(labels: Any, row_count: int) -> NDArray[np.object_]:
    """Return `labels` as an array by position, or raise ValueError if it is not one per row."""
    array = np.asarray(labels, dtype=object)
    if array.shape != (row_count,):
        raise ValueError(f"labels must have shape ({row_count},), not {array.shape}")
    return array


def draw_labels(ax: Any, points: Floats, labels: NDArray[np.object_]) -> None:
    """Draw, in row order, each label that overlaps no earlier one at the current axis size."""
    figure = ax.get_figure(root=True)
    figure.draw_without_rendering()  # Fixes the layout and the axis limits.
    font_pixels = FontProperties(size=_FONT_SIZE).get_size() * figure.dpi / 72

    has_text = np.array([not _is_missing(label) for label in labels], dtype=bool)
    rows = np.flatnonzero(has_text & np.isfinite(points).all(axis=1))
    # Labels within one font size of each other overlap, so only the first in each cell is measured.
    cells = ax.transData.transform(_project(ax, points[rows])) // font_pixels
    rows = rows[np.sort(np.unique(cells[:, 0] + 1j * cells[:, 1], return_index=True)[1])]

    occupied, selected = _OccupiedArea(), {}
    for row, position in zip(rows, _project(ax, points[rows]), strict=True):
        annotation = ax.annotate(
            str(labels[row]),
            position,
            (0, _OFFSET),
            textcoords="offset points",
            ha="center",
            va="bottom",
            fontsize=_FONT_SIZE,
            in_layout=False,
            zorder=5,
            **LITERAL_TEXT,
        )
        if occupied.try_add(annotation.get_window_extent().padded(_MARGIN * font_pixels)):
            selected[row] = annotation
        else:
            annotation.remove()
    ax.add_artist(_LabelUpdater(points[list(selected)], list(selected.values())))


def _is_missing(label: Any) -> bool:
    # NaN and NaT differ from themselves, and comparing pandas' NA returns NA.
    is_equal = label == label
    return label is None or not isinstance(is_equal, bool | np.bool_) or not is_equal or label == ""


def _project(ax: Any, points: Floats) -> Floats:
    """Return the 2-D data coordinates at which `ax` draws `points`."""
    if ax.name != "3d":
        return points
    return np.column_stack(proj_transform(*points.T, ax.get_proj())[:2])


class _OccupiedArea:
    """A set of disjoint boxes."""

    def __init__(self) -> None:
        self._extents = np.empty((0, 4))

    def try_add(self, box: Bbox) -> bool:
        """Add `box` unless it overlaps one in the set, and return whether it was added."""
        lower, upper = np.hsplit(self._extents, 2)
        if ((lower <= box.max) & (box.min <= upper)).all(axis=1).any():
            return False
        self._extents = np.vstack([self._extents, box.extents])
        return True


class _LabelUpdater(Artist):
    """Before each draw, follows a 3-D rotation, and hides labels that a resize has made overlap."""

    def __init__(self, points: Floats, annotations: list[Annotation]) -> None:
        super().__init__()
        self._points, self._annotations = points, annotations
        self.set_in_layout(False)

    def draw(self, renderer: Any) -> None:
        occupied = _OccupiedArea()
        positions = _project(self.axes, self._points)
        for annotation, position in zip(self._annotations, positions, strict=True):
            annotation.xy = position
            annotation.set_visible(True)  # A hidden text has no extent.
            annotation.set_visible(occupied.try_add(annotation.get_window_extent(renderer)))
