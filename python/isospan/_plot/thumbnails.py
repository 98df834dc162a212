"""Drawing thumbnails of some rows at their embedded coordinates."""

import math
from typing import Any

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.image import AxesImage
from numpy.typing import NDArray

from .._arrays import Floats, Indices

# The longer side of a thumbnail, as a fraction of the shorter side of the axis.
_RELATIVE_SIZE = 0.11
# The minimum distance between centers, in thumbnail sides. The points stay visible in the gaps.
_MIN_SPACING = 1.4


def check_images(images: Any, row_count: int) -> None:
    """Raise ValueError unless `images` holds `row_count` images."""
    if len(images) != row_count:
        raise ValueError(
            f"images must hold one image for each of {row_count} rows, not {len(images)}"
        )
    _get_image(images, 0)


def draw_thumbnails(ax: Any, points: Floats, visible_rows: Indices, images: Any) -> None:
    """Draw thumbnails that do not overlap. Their size is in data units, to survive a resize."""
    if len(visible_rows) == 0:
        return
    pixels = np.array([ax.bbox.width, ax.bbox.height])
    units_per_pixel = np.ptp(points[visible_rows], axis=0) / pixels
    if ax.get_aspect() == 1:
        units_per_pixel[:] = units_per_pixel.max()
    units_per_pixel[units_per_pixel == 0] = 1 / pixels.min()
    box = _RELATIVE_SIZE * pixels.min() * units_per_pixel

    rows = _select_separated_rows(points, visible_rows, _MIN_SPACING * box)
    selected = [_get_image(images, row) for row in rows]
    gray_pixels = [image.ravel() for image in selected if image.ndim == 2]
    norm = Normalize()
    if gray_pixels:
        norm.autoscale(np.ma.masked_invalid(np.concatenate(gray_pixels)))
    for row, image in zip(rows, selected, strict=True):
        height, width = image.shape[:2]
        half = box / 2 * [width, height] / max(width, height)
        (left, bottom), (right, top) = points[row] - half, points[row] + half
        extent = (left, right, bottom, top)
        thumbnail = AxesImage(ax, cmap="gray", norm=norm, origin="upper", extent=extent, zorder=4)
        thumbnail.set_data(image)
        ax.add_image(thumbnail)
        thumbnail.set_clip_path(ax.patch)
        ax.update_datalim([(left, bottom), (right, top)])
    ax.autoscale_view()


def _select_separated_rows(points: Floats, rows: Indices, gap: Floats) -> list[int]:
    """Greedily select, in random order, rows that differ by more than `gap` along some axis."""
    selected = []
    rows = np.random.default_rng(0).permutation(rows)
    while len(rows):
        selected.append(int(rows[0]))
        rows = rows[(abs(points[rows] - points[rows[0]]) > gap).any(axis=1)]
    return selected


def _get_image(images: Any, row: int) -> NDArray[Any]:
    image = np.asarray(getattr(images, "iloc", images)[row])
    if image.ndim == 1 and (side := math.isqrt(len(image))) ** 2 == len(image):
        image = image.reshape(side, side)
    if image.ndim == 3 and image.shape[2] == 1:
        image = image[:, :, 0]
    is_color = image.ndim == 3 and image.shape[2] in (3, 4)
    if image.dtype.kind not in "biuf" or image.size == 0 or not (image.ndim == 2 or is_color):
        raise ValueError(
            "each of the images must be numbers of shape (height, width), (height, width, 3 or 4) "
            f"or a flattened square, but image {row} is {image.dtype} of shape {image.shape}"
        )
    if is_color and image.dtype.kind == "f" and image.max() > 1:
        image = image / 255
    return image
