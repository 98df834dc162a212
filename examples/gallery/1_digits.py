"""
Digits, with thumbnails
=======================

Each of scikit-learn's handwritten digits is a row of 64 pixels. Isomap does not use the labels,
and embeds similar digits close together. Thumbnails show the digit at each location.
"""

from isospan import Isomap, plot
from matplotlib import pyplot
from sklearn.datasets import load_digits

digits = load_digits()
model = Isomap(n_neighbors=10).fit(digits.data)

figure, (left, right) = pyplot.subplots(1, 2, figsize=(11, 5), layout="constrained")
plot.embedding(model, color=digits.target, ax=left)
plot.embedding(model, color="lightgray", images=-digits.images, ax=right)  # dark on light
pyplot.show()
