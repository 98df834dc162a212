"""
Image patches, with landmarks
=============================

Small patches of a blurred photograph, at equal brightness and contrast, mostly show an edge.
Isomap lays them out by its angle. With ``landmarks="auto"`` it computes geodesics from only as
many patches as it needs to come within 1% of the exact embedding.
"""

import numpy as np
from isospan import Isomap, plot
from matplotlib import pyplot
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d

photograph = gaussian_filter(load_sample_image("flower.jpg").mean(axis=2), sigma=2)
patches = extract_patches_2d(photograph, (7, 7)).reshape(-1, 49)
patches = patches[np.argsort(patches.std(axis=1))[-30_000:]]  # those with most contrast
patches = (patches - patches.mean(axis=1, keepdims=True)) / patches.std(axis=1, keepdims=True)

model = Isomap(n_neighbors=10, landmarks="auto").fit(patches)

figure, (left, right) = pyplot.subplots(1, 2, figsize=(11, 5.5), layout="constrained")
plot.embedding(model, color="lightgray", images=patches, ax=left)
left.set_title(f"{len(patches):,} patches of 7 by 7 pixels")
plot.embedding(model, color="lightgray", ax=right)
plot.embedding(model.embedding_[model.landmarks_], color="crimson", s=8, ax=right)
right.set_title(f"{len(model.landmarks_)} landmarks, estimated error {model.landmark_error_:.1%}")
pyplot.show()
