"""The warnings that a fit emits."""

import numpy as np

from .. import _core
from .._arrays import Floats, Indices
from .._warnings import warn_caller
from .settings import Settings

_DISCONNECTED_ACTIONS = {
    "bridge": "They were joined at their closest pairs, along a spanning tree",
    "bridge_all": "Every two were joined at their closest pair",
    "largest": "Only the largest is fitted, and the other rows are embedded by transform",
}

# Beyond this relative error, a plot of the embedding differs visibly from the exact one.
_MAX_LANDMARK_ERROR = 0.1

# Up to 1% of the rows are outliers if they lie `_OUTLIER_RATIO` times farther from the median of
# the embedding than all other rows. With fewer than `_MIN_OUTLIER_ROWS` rows, none is an outlier.
_OUTLIER_RATIO = 100
_MIN_OUTLIER_ROWS = 20
_MAX_LISTED_ROWS = 5


def emit_fit_warnings(model: _core.IsomapModel, settings: Settings) -> None:
    """Emit every warning that applies to the newly fitted `model`."""
    warn_if_disconnected(model.component_labels(), settings.disconnected)
    _warn_if_outliers(model.embedding())
    warn_if_negative(np.array(model.eigenvalues()))
    if not settings.auto_landmarks:
        _warn_if_inaccurate(model.landmark_error())


def warn_if_disconnected(labels: Indices, disconnected: str) -> None:
    if (count := labels.max() + 1) > 1:
        warn_caller(
            f"The number of connected components of the neighborhood graph is {count} > 1. "
            f"{_DISCONNECTED_ACTIONS[disconnected]}. More neighbors or a larger radius "
            "may connect them."
        )


def warn_if_negative(eigenvalues: Floats) -> None:
    if count := np.count_nonzero(eigenvalues < 0):
        warn_caller(
            f"{count} of the {len(eigenvalues)} components have negative eigenvalues, so their "
            "columns are zero: the distances do not span that many Euclidean dimensions."
        )


def _warn_if_outliers(embedding: Floats) -> None:
    rows = np.flatnonzero(~np.isnan(embedding[:, 0]))
    if len(rows) < _MIN_OUTLIER_ROWS:
        return
    points = embedding[rows]
    distances = abs(points - np.median(points, axis=0)).max(axis=1)
    bulk_radius = np.quantile(distances, 0.99, method="lower")
    outliers = rows[distances > _OUTLIER_RATIO * bulk_radius].tolist()
    if outliers:
        listed = ", ".join(map(str, outliers[:_MAX_LISTED_ROWS]))
        if len(outliers) > _MAX_LISTED_ROWS:
            listed += f" and {len(outliers) - _MAX_LISTED_ROWS} more"
        subject = f"outlier row {listed}" if len(outliers) == 1 else f"outlier rows {listed}"
        warn_caller(
            f"The embedding is dominated by {subject}, over {_OUTLIER_RATIO} times as far from its "
            "median as the other rows, whose structure may be lost. Check X for a sentinel value "
            "or a wrong unit."
        )


def _warn_if_inaccurate(landmark_error: float) -> None:
    if landmark_error > _MAX_LANDMARK_ERROR:
        warn_caller(
            f"These landmarks leave the embedding about {landmark_error:.0%} away from the exact "
            'one. Use more, or landmarks="auto".'
        )
