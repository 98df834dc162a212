"""Drawing the points of an embedding, with their legend or color bar."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.cbook import normalize_kwargs
from matplotlib.collections import PathCollection
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.markers import MarkerStyle

from .._arrays import Floats, Indices
from .colors import (
    MAX_LABELS,
    ClassLabels,
    ContinuousValues,
    LiteralColors,
    get_series_name,
    parse_color,
)
from .legend import LITERAL_TEXT, Legend

# More markers than `_MAX_POINTS` only overlap each other, so they are decimated on a grid.
_MAX_POINTS = 50_000
# Grid cells per axis, by number of dimensions. A cell is about as large as a marker.
_GRID_SIZE = {2: 400, 3: 100}
# More markers or edges are rasterized, since a vector file of them is slow to open.
MAX_VECTOR_MARKS = 10_000
# The total area of all markers, and the bounds on the area of one, in points squared.
_TOTAL_AREA, _MIN_AREA, _MAX_AREA = 20_000, 1.5, 25
# The options of `scatter` that may hold a value for each row.
_PER_ROW_OPTIONS = ("s", "alpha", "linewidth", "edgecolor", "facecolor")
_SCALE_OPTIONS = ("norm", "vmin", "vmax")


def select_visible_rows(points: Floats) -> Indices:
    """Return the finite rows or, above `_MAX_POINTS`, one row per occupied grid cell."""
    rows = np.flatnonzero(np.isfinite(points).all(axis=1))
    if len(rows) <= _MAX_POINTS:
        return rows
    # The last row written to a cell wins, so a random order samples each class proportionally.
    rows = np.random.default_rng(0).permutation(rows)
    grid_size = _GRID_SIZE[points.shape[1]]
    cells = np.zeros(len(rows), np.intp)
    for column in points.T:
        offsets = column[rows] - column[rows].min()
        indices = offsets / (offsets.max() or 1) * (grid_size - 1)
        cells = cells * grid_size + indices.astype(np.intp)
    cell_rows = np.full(grid_size ** points.shape[1], -1)
    cell_rows[cells] = rows
    return np.random.default_rng(0).permutation(cell_rows[cell_rows >= 0])


def draw_points(
    ax: Any,
    points: Floats,
    visible_rows: Indices,
    color: Any,
    options: dict[str, Any],
    legend: Legend,
) -> Floats:
    """Draw `visible_rows`, and return the RGBA colors in use."""
    style = _resolve_style(options, len(points), visible_rows)
    if "c" in style:
        if color is not None:
            raise TypeError("pass color or c, not both")
        color = style.pop("c")
    label = style.pop("label", None)
    parsed = None
    if color is not None:
        force_scale = any(name in style for name in _SCALE_OPTIONS)
        parsed = parse_color(color, len(points), force_scale=force_scale)

    columns = points[visible_rows].T
    if isinstance(parsed, ContinuousValues):
        markers = _draw_scale(ax, columns, parsed.values, visible_rows, style)
        markers.colorbar.set_label(get_series_name(color), **LITERAL_TEXT)
        used_colors = markers.cmap(np.linspace(0, 1, 32))
    elif isinstance(parsed, ClassLabels):
        used_colors = _create_palette(len(parsed.names), style.pop("cmap", None))
        markers = ax.scatter(*columns, c=used_colors[parsed.codes[visible_rows]], **style)
        if len(parsed.names) <= MAX_LABELS:
            legend.title = get_series_name(color)
            _add_class_entries(
                ax, len(columns), parsed.names, used_colors, style.get("marker"), legend
            )
    elif isinstance(parsed, LiteralColors):
        used_colors = parsed.rgba[visible_rows]
        markers = ax.scatter(*columns, c=used_colors, **style)
    else:
        markers = ax.scatter(*columns, **style)
        used_colors = PathCollection.get_facecolor(markers)
    if label is not None:
        legend.add(markers, str(label))
    return np.reshape(used_colors, (-1, 4))


def _resolve_style(
    options: dict[str, Any], row_count: int, visible_rows: Indices
) -> dict[str, Any]:
    """Return `options` restricted to `visible_rows`, with defaults for their number."""
    style = normalize_kwargs(options, PathCollection)
    for name in _PER_ROW_OPTIONS:
        if np.shape(style.get(name, ()))[:1] == (row_count,):
            style[name] = np.asarray(style[name])[visible_rows]
    style.setdefault("s", np.clip(_TOTAL_AREA / max(len(visible_rows), 1), _MIN_AREA, _MAX_AREA))
    style.setdefault("rasterized", len(visible_rows) > MAX_VECTOR_MARKS)
    style.setdefault("zorder", 2)
    is_filled = MarkerStyle(style.get("marker") or "o").is_filled()
    if is_filled and "edgecolor" not in style:
        style.setdefault("linewidth", 0)
    return style


def _draw_scale(
    ax: Any, columns: Floats, values: Any, visible_rows: Indices, style: dict[str, Any]
) -> Any:
    is_dates = values.dtype.kind == "M"
    numbers = date2num(values[visible_rows]) if is_dates else values[visible_rows]  # type: ignore[no-untyped-call]
    colormap = colormaps.get_cmap(style.pop("cmap", None))
    if colormap.get_bad()[3] == 0:
        colormap = colormap.with_extremes(bad="lightgray")
    markers = ax.scatter(*columns, c=numbers, cmap=colormap, **{"plotnonfinite": True, **style})
    # The labels of a 3-D axis lie outside its box.
    bar = ax.figure.colorbar(markers, ax=ax, **({"pad": 0.12} if len(columns) == 3 else {}))
    if is_dates:
        bar.locator = AutoDateLocator()  # type: ignore[no-untyped-call]
        bar.formatter = ConciseDateFormatter(bar.locator)  # type: ignore[no-untyped-call]
    return markers


def _create_palette(label_count: int, cmap: Any) -> Floats:
    """Return `label_count` colors: the first of a qualitative `cmap`, or evenly spaced ones."""
    if cmap is None:
        cmap = "tab10" if label_count <= 10 else "tab20" if label_count <= MAX_LABELS else "turbo"
    colormap = colormaps.get_cmap(cmap)
    is_qualitative = label_count <= colormap.N <= MAX_LABELS
    return np.asarray(
        colormap(np.arange(label_count) if is_qualitative else np.linspace(0, 1, label_count))
    )


def _add_class_entries(
    ax: Any, dimension_count: int, names: list[str], palette: Floats, marker: Any, legend: Legend
) -> None:
    no_points = np.empty((dimension_count, 0))
    for name, color in zip(names, palette, strict=True):
        handle = ax.scatter(*no_points, color=tuple(color), marker=marker, s=_MAX_AREA)
        legend.add(handle, name)
