"""The sensitivity of an embedding to resampling its training rows."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import procrustes
from sklearn.base import clone
from sklearn.utils import _safe_indexing, get_tags

from .. import _checks
from .._arrays import Floats, Indices
from .._dictionary import DictionaryFinder
from .._validation import check_distances
from .estimator import Isomap


def estimate_instability(
    estimator: Any,
    X: Any,
    *,
    n_resamples: int = 10,
    fraction: float = 0.8,
    random_state: _checks.RandomState = 0,
) -> Floats:
    """Return how much the embedding of X changes when it is refitted on random subsamples.

    An embedding that depends on a few edges, or on nearly equal eigenvalues, can have a low
    residual variance and a high trustworthiness, but it does not survive resampling.

    Parameters
    ----------
    estimator : estimator with `fit_transform`
        An `Isomap`, or any other embedding or pipeline. It is cloned for each fit.
    X : array-like, sparse matrix or sequence
        The samples or, for a precomputed metric, their square matrix of distances.
    n_resamples : int, default=10
        The number of subsamples.
    fraction : float, default=0.8
        The fraction of the rows in each subsample, which is drawn without replacement.
    random_state : int, numpy.random.Generator or None, default=0
        The seed of the subsamples.

    Returns
    -------
    ndarray of shape (n_resamples,)
        The square root of each subsample's Procrustes disparity from the same rows of the full
        embedding: 0 if they are equal up to rotation, reflection and scale, and 1 if they are
        unrelated. A median above about 0.4 means that the embedding should not be interpreted.

    Examples
    --------
    >>> from sklearn.datasets import make_swiss_roll
    >>> from isospan import Isomap, estimate_instability
    >>> X, _ = make_swiss_roll(1000, random_state=0)
    >>> bool(estimate_instability(Isomap(), X, n_resamples=3).max() < 0.1)
    True
    """
    resample_count = _checks.check_count("n_resamples", n_resamples)
    fraction = _checks.check_number("fraction", fraction)
    _checks.require(0 < fraction <= 1, "fraction", "in the interval (0, 1]", fraction)
    is_transformer = hasattr(estimator, "fit_transform") and not isinstance(estimator, type)
    _checks.require(is_transformer, "estimator", "an instance with fit_transform", estimator)
    rng = np.random.default_rng(_checks.derive_seed(random_state))

    is_pairwise = _is_pairwise(estimator)
    if is_pairwise:
        X = check_distances(X).data
    elif sparse.issparse(X):
        X = X.tocsr()
    full = _fit_embedding(estimator, X)
    sample_size = round(fraction * len(full))
    if sample_size < 3:
        raise ValueError(
            f"fraction={fraction} of {len(full)} rows is {sample_size}, "
            "but comparing embeddings needs at least 3 rows"
        )

    estimator = _replace_landmark_rows(estimator)
    errors = np.empty(resample_count)
    for index in range(resample_count):
        rows = np.sort(rng.choice(len(full), sample_size, replace=False))
        embedding = _fit_embedding(estimator, _select_rows(X, rows, is_pairwise=is_pairwise))
        errors[index] = _compute_procrustes_error(full[rows], embedding)
    return errors


def _is_pairwise(estimator: Any) -> bool:
    """Return whether `estimator` takes a square matrix with a row and a column per sample."""
    if hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.pairwise:
        return True
    metric = getattr(estimator, "metric", None)
    return isinstance(metric, str) and metric == "precomputed"


def _replace_landmark_rows(estimator: Any) -> Any:
    """Return `estimator` with a landmark count in place of row indices, which a subsample lacks."""
    if not isinstance(estimator, Isomap):
        return estimator
    landmarks = estimator.landmarks
    if isinstance(landmarks, str | DictionaryFinder) or not np.iterable(landmarks):
        return estimator
    indices = np.asarray(list(landmarks))
    count = np.count_nonzero(indices) if indices.dtype == bool else len(indices)
    return clone(estimator).set_params(landmarks=count)


def _select_rows(X: Any, rows: Indices, *, is_pairwise: bool) -> Any:
    return X[rows][:, rows] if is_pairwise else _safe_indexing(X, rows)


def _fit_embedding(estimator: Any, X: Any) -> Floats:
    embedding = clone(estimator, safe=False).fit_transform(X)
    dense = embedding.toarray() if sparse.issparse(embedding) else embedding
    return np.asarray(dense, dtype=np.float64).reshape(len(dense), -1)


def _compute_procrustes_error(a: Floats, b: Floats) -> float:
    """Return the root of the Procrustes disparity, over the rows that both have embedded."""
    is_embedded = np.isfinite(a).all(axis=1) & np.isfinite(b).all(axis=1)
    # An automatic component count can differ between the two.
    column_count = max(a.shape[1], b.shape[1])
    a, b = (np.pad(Y[is_embedded], [(0, 0), (0, column_count - Y.shape[1])]) for Y in (a, b))
    is_constant = [bool((Y[:1] == Y).all()) for Y in (a, b)]
    if any(is_constant):
        return 0.0 if all(is_constant) else 1.0
    return float(np.sqrt(procrustes(a, b)[2]))
