"""Drawing the edges of the neighborhood graph."""

from typing import Any

import numpy as np
from matplotlib.colors import to_rgb
from scipy import sparse

from .._arrays import Floats
from .legend import Legend
from .points import MAX_VECTOR_MARKS

# More edges than `_MAX_EDGES` only overlap each other.
_MAX_EDGES = 100_000
_BRIDGE_COLORS = ("black", "magenta", "red", "cyan", "lime")
# The Euclidean distance in the unit RGB cube at which two colors are easy to distinguish.
_SUFFICIENT_CONTRAST = 0.4


def draw_edges(ax: Any, model: Any, points: Floats, point_colors: Floats, legend: Legend) -> None:
    """Draw the edges, and the bridges in a color that no point has."""
    graph = sparse.triu(sparse.csr_array(model.graph_), format="coo")
    is_bridge = model.component_labels_[graph.row] != model.component_labels_[graph.col]
    endpoints = np.column_stack([graph.row, graph.col])
    _draw_lines(ax, points, endpoints[~is_bridge], color="0.6", linewidth=0.4, zorder=1)
    if is_bridge.any():
        color = _select_bridge_color(point_colors)
        bridges = _draw_lines(
            ax, points, endpoints[is_bridge], color=color, linewidth=1.5, zorder=3
        )
        legend.add(bridges, "bridge")


def _select_bridge_color(colors: Floats) -> str:
    def compute_contrast(name: str) -> float:
        distances = np.linalg.norm(colors[:, :3] - to_rgb(name), axis=1)
        return float(distances.min(initial=_SUFFICIENT_CONTRAST))

    return max(_BRIDGE_COLORS, key=compute_contrast)


def _draw_lines(ax: Any, points: Floats, endpoints: Any, **style: Any) -> Any:
    if len(endpoints) > _MAX_EDGES:
        squared_lengths = np.zeros(len(endpoints))
        for column in points.T:
            squared_lengths += np.square(column[endpoints[:, 0]] - column[endpoints[:, 1]])
        longest = np.argpartition(np.nan_to_num(squared_lengths), -_MAX_EDGES)[-_MAX_EDGES:]
        endpoints = endpoints[longest]
    # One line broken by NaN draws far faster than a line for each edge.
    path = np.full((len(endpoints), 3, points.shape[1]), np.nan)
    path[:, :2] = points[endpoints]
    columns = path.reshape(-1, points.shape[1]).T
    return ax.plot(*columns, rasterized=len(endpoints) > MAX_VECTOR_MARKS, **style)[0]
