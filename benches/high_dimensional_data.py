"""Large high-dimensional data sets, made from public images."""

import numpy as np
from common import fashion as fashion_rows


def fashion():
    """Fashion-MNIST's training split: 60,000 by 784."""
    return fashion_rows(60_000).astype(np.float32)


def patches():
    """Every 8 by 8 patch of scikit-learn's china.jpg: 265,860 by 192."""
    from sklearn.datasets import load_sample_image
    from sklearn.feature_extraction.image import extract_patches_2d

    image = load_sample_image("china.jpg").astype(np.float32) / 255
    return extract_patches_2d(image, (8, 8)).reshape(-1, 192)


def million(rows=1_000_000):
    """Fashion-MNIST rolled by the shortest pixel shifts, on its 50 leading principal axes."""
    images = fashion()
    mean = images.mean(axis=0)
    axes = np.linalg.eigh(np.cov(images, rowvar=False))[1][:, :-51:-1].astype(np.float32)
    shifts = [(down, right) for down in range(-6, 7) for right in range(-6, 7)]
    shifts.sort(key=lambda shift: np.hypot(*shift))
    out = np.empty((rows, 50), np.float32)
    for start, shift in zip(range(0, rows, len(images)), shifts, strict=False):
        rolled = np.roll(images.reshape(-1, 28, 28), shift, axis=(1, 2)).reshape(-1, 784)
        out[start : start + len(images)] = ((rolled - mean) @ axes)[: rows - start]
    return out
