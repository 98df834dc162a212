"""Plots of an embedding. They need matplotlib, which the extra `plot` installs."""

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_array, check_is_fitted

from ._arrays import Floats
from ._isomap.steps import geodesic_distances

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ._isomap.estimator import Isomap

__all__ = ["embedding", "residual_variance", "shepard"]

# Tick labels per 3-D axis. More overlap along a slanted axis.
_MAX_TICKS_3D = 4
# Components drawn past the elbow: enough to show that the residual variance has leveled off.
_COLUMNS_PAST_ELBOW = 6
# A Shepard diagram samples `_SHEPARD_PAIR_COUNT` pairs from the geodesics of
# `_SHEPARD_DISTANCE_COUNT / n_samples` sources, clipped to `_SHEPARD_SOURCE_RANGE`.
_SHEPARD_PAIR_COUNT = 20_000
_SHEPARD_DISTANCE_COUNT = 2**23
_SHEPARD_SOURCE_RANGE = (16, 200)


def embedding(
    model_or_points: Any,
    color: Any = None,
    edges: bool = False,
    ax: Axes | None = None,
    *,
    components: Sequence[int] | None = None,
    images: Any = None,
    labels: Any = None,
    **scatter: Any,
) -> Axes:
    """Draw an embedding in two or three dimensions, or a single column against the row number.

    Above 50,000 rows, one row per cell of a fine grid is drawn. Above 100,000 edges, the longest
    are drawn.

    Parameters
    ----------
    model_or_points : Isomap or array-like of shape (n_samples, n_components)
        A fitted model, or any coordinates.
    color : color or array-like of shape (n_samples,), (n_samples, 3) or (n_samples, 4), optional
        Numbers and dates get a color bar. Up to 20 distinct labels or integers get a legend, and
        more labels get a colormap and no legend. Colors, such as "red", "#1f77b4" or RGB rows,
        are used as they are. Abbreviations alone ("m", "C1") are labels, as is any categorical
        series. The name of a series labels its color bar or legend.
    edges : bool, default=False
        Draw the model's graph too. Bridges get a color that no point has.
    ax : matplotlib.axes.Axes, optional
        By default a new figure, which is 3-D for three components.
    components : sequence of int, optional
        The columns to draw, counted from 0. By default the first two, or three on a 3-D axis.
    images : sequence of n_samples images, optional
        Draw as many of them as fit without overlapping, each at its row's coordinates. An image is
        gray, RGB or RGBA, as for `imshow`, or a flattened gray square. Not for a 3-D axis.
    labels : array-like of shape (n_samples,), optional
        Text for each row, drawn above it unless it would overlap the text of an earlier row. None,
        NaN and "" are skipped.
    **scatter
        Options of `matplotlib.axes.Axes.scatter`, such as `s`, `alpha`, `marker` and `cmap`.

    Returns
    -------
    matplotlib.axes.Axes
        The axis that was drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from isospan import Isomap, plot
    >>> digits = load_digits()
    >>> model = Isomap(n_neighbors=10, n_components=3).fit(digits.data)
    >>> ax = plot.embedding(model, digits.target, components=(0, 2), images=digits.images)
    """
    _require_matplotlib()
    from ._plot.annotations import check_labels, draw_labels
    from ._plot.edges import draw_edges
    from ._plot.legend import Legend
    from ._plot.points import draw_points, select_visible_rows
    from ._plot.thumbnails import check_images, draw_thumbnails

    coordinates = _get_coordinates(model_or_points)
    columns = _select_columns(components, coordinates.shape[1], ax)
    points = coordinates[:, columns].astype(float)
    names = [f"coordinate {column + 1}" for column in columns]
    if len(columns) == 1:
        points = np.column_stack([points, np.arange(len(points))])
        names.append("row")
    if edges and not hasattr(model_or_points, "graph_"):
        raise ValueError("edges=True needs a fitted Isomap, since coordinates have no graph")
    if images is not None:
        if len(columns) == 3:
            raise ValueError("images can be drawn on two components only")
        check_images(images, len(points))
    if labels is not None:
        labels = check_labels(labels, len(points))

    if ax is None:
        ax = _create_axis(is_3d=len(columns) == 3)
    visible_rows = select_visible_rows(points)
    legend, class_legend = Legend(), Legend()
    used_colors = draw_points(ax, points, visible_rows, color, scatter, class_legend)
    if edges:
        draw_edges(ax, model_or_points, points, used_colors, legend)
    legend.extend(class_legend)
    legend.draw(ax)
    ax.set(**dict(zip(["xlabel", "ylabel", "zlabel"], names, strict=False)))
    if len(columns) > 1:
        ax.set_aspect("equal", adjustable="datalim")
    if len(columns) == 3:
        ax.locator_params(nbins=_MAX_TICKS_3D)
    if images is not None:
        draw_thumbnails(ax, points, visible_rows, images)
    if labels is not None:
        draw_labels(ax, points, labels)
    return ax


def residual_variance(model: Isomap, ax: Axes | None = None) -> Axes:
    """Draw the residual variance against the number of components. The elbow is the dimension.

    After `n_components="auto"`, the curve goes on past the selected number, which a line marks.

    Parameters
    ----------
    model : Isomap
        A fitted model.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axis that was drawn on.
    """
    _require_matplotlib()
    curve = model.residual_variance()
    if ax is None:
        ax = _create_axis()
    selected_count = len(curve)
    tail = model._model.elbow_curve()[selected_count : selected_count + _COLUMNS_PAST_ELBOW]
    curve = np.append(curve, tail)
    ax.plot(np.arange(1, len(curve) + 1), curve, marker="o", clip_on=False)
    if tail:
        ax.axvline(selected_count, color="0.6", linestyle="--", zorder=1)
    ax.set(xlabel="components", ylabel="residual variance")
    ax.set_ylim(0, 1.05 * max(ax.dataLim.y1, 1e-12))
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    return ax


def shepard(model: Isomap, ax: Axes | None = None) -> Axes:
    """Draw the embedded distance against the geodesic one, for a fixed random sample of pairs.

    A faithful embedding lies along the diagonal. Pairs below it are compressed, as when the
    data needs more components.

    Parameters
    ----------
    model : Isomap
        A fitted model.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axis that was drawn on.
    """
    _require_matplotlib()
    check_is_fitted(model)
    geodesic, embedded = _sample_pairs(model)
    if ax is None:
        ax = _create_axis()
    area = np.clip(_SHEPARD_PAIR_COUNT / max(len(geodesic), 1), 3, 25)
    ax.scatter(geodesic, embedded, s=area, alpha=0.3, linewidths=0, rasterized=True)
    ax.axline((0, 0), slope=1, color="black", linewidth=0.8)
    limit = 1.03 * max(geodesic.max(initial=0), embedded.max(initial=0)) or 1
    ax.set(xlim=(0, limit), ylim=(0, limit), aspect="equal")
    ax.set(xlabel="geodesic distance", ylabel="embedded distance")
    return ax


def _sample_pairs(model: Isomap) -> tuple[Floats, Floats]:
    """Return the geodesic and embedded distances of a seeded sample of connected pairs."""
    points, rng = np.asarray(model.embedding_, dtype=float), np.random.default_rng(0)
    row_count = len(points)
    source_count = min(
        row_count, int(np.clip(_SHEPARD_DISTANCE_COUNT // row_count, *_SHEPARD_SOURCE_RANGE))
    )
    sources = rng.choice(row_count, source_count, replace=False)
    distances = geodesic_distances(model.graph_, sources, n_jobs=model.n_jobs)
    pairs = rng.choice(distances.size, min(distances.size, _SHEPARD_PAIR_COUNT), replace=False)
    source_indices, targets = np.divmod(pairs, row_count)
    geodesic = distances[source_indices, targets]
    embedded = np.linalg.norm(points[sources[source_indices]] - points[targets], axis=1)
    is_valid = np.isfinite(geodesic + embedded) & (sources[source_indices] != targets)
    return geodesic[is_valid], embedded[is_valid]


def _get_coordinates(model_or_points: Any) -> Any:
    if hasattr(model_or_points, "fit"):
        check_is_fitted(model_or_points)
        model_or_points = model_or_points.embedding_
    points = check_array(model_or_points, ensure_2d=False, ensure_all_finite=False)
    return points.reshape(len(points), -1)


def _select_columns(
    components: Sequence[int] | None, column_count: int, ax: Axes | None
) -> list[int]:
    """Return the columns to draw, checked against the coordinates and the axis."""
    is_3d = ax is not None and ax.name == "3d"
    if components is None:
        components = range(min(column_count, 3 if is_3d else 2))
    columns = [operator.index(column) for column in np.atleast_1d(components)]
    if not 1 <= len(columns) <= 3:
        raise ValueError(f"components must name one, two or three columns, not {len(columns)}")
    for column in columns:
        if not -column_count <= column < column_count:
            raise ValueError(
                f"components counts from 0: {column} is out of range for {column_count} columns"
            )
    if is_3d and len(columns) < 3:
        raise ValueError(f"a 3-D axis needs three components, not {len(columns)}")
    if ax is not None and not is_3d and len(columns) == 3:
        raise ValueError('three components need an axis made with projection="3d"')
    return [column % column_count for column in columns]


def _require_matplotlib() -> None:
    try:
        import matplotlib  # noqa: F401
    except ImportError as error:
        raise ImportError("isospan.plot needs matplotlib: install the extra `plot`") from error


def _create_axis(*, is_3d: bool = False) -> Axes:
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained").add_subplot(projection="3d" if is_3d else None)
