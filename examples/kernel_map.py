"""Classify digits with a linear model on kernel features, beside scikit-learn's Nystroem."""

from isospan import EmpiricalKernelMap
from isospan.kernels import RBF
from sklearn.datasets import load_digits
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

X, y = load_digits(return_X_y=True)
for features in [
    Nystroem(gamma=0.11, n_components=50, random_state=0),
    EmpiricalKernelMap(kernel=RBF(0.11), max_size=50),
]:
    scores = cross_val_score(make_pipeline(features, RidgeClassifier(alpha=0.1)), X / 16, y)
    print(f"{type(features).__name__}: accuracy {scores.mean():.3f} with 50 features")
