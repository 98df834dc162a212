"""The maximum likelihood estimate of the intrinsic dimension (Levina and Bickel, 2004)."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .. import _core
from .._arrays import Floats
from .._checks import check_count
from .._parallel import configure_run
from .._validation import check_metric_input
from .metrics import fit_metric
from .settings import check_metric


def estimate_dimension(
    X: Any,
    *,
    n_neighbors: int | Iterable[int] = (10, 20, 50),
    metric: str | Callable[..., Any] = "euclidean",
    metric_params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> float | Floats:
    """Estimate the intrinsic dimension of the samples from their nearest-neighbor distances.

    With ``T_j`` as the distance from a sample to its j-th neighbor, the estimate for k neighbors is
    the reciprocal of the mean of ``log(T_k / T_j)`` over all samples and all j < k. That is Levina
    and Bickel's estimator, averaged as MacKay and Ghahramani propose. Duplicates count once.

    Noise raises the estimate at small k. Curvature and boundaries bias it at large k, and high
    dimensions are underestimated. So compare several values of k.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The samples, in any form that `Isomap.fit` takes for this `metric`.
    n_neighbors : int or sequence of int, default=(10, 20, 50)
        The values of k. Each is at least 2, and less than the number of distinct samples.
    metric : str, callable or kernel, default="euclidean"
        As for `Isomap`. A squared distance, such as "cosine" or "sqeuclidean", halves the estimate;
        use "angular" or "euclidean".
    metric_params : dict, default=None
        As for `Isomap`.
    n_jobs : int, default=None
        As for `Isomap`.
    verbose : bool, default=False
        Whether to print progress.

    Returns
    -------
    float or ndarray of shape (len(n_neighbors),)
        A float if `n_neighbors` is an integer. It is infinite if all k distances tie everywhere.

    Examples
    --------
    >>> from sklearn.datasets import make_swiss_roll
    >>> X = make_swiss_roll(2000, random_state=0)[0]
    >>> estimate_dimension(X).round().tolist()
    [2.0, 2.0, 2.0]
    """
    requested: Any = n_neighbors
    is_sequence = np.iterable(requested) and not isinstance(requested, str)
    counts = [check_count("n_neighbors", k) for k in (requested if is_sequence else [requested])]
    check_metric(metric, metric_params)
    samples = check_metric_input(X, metric)
    native_input = fit_metric(metric, 2, metric_params, samples).input(samples, fitting=True)
    with configure_run(n_jobs, verbose) as run:
        estimates = _core.estimate_dimension(native_input, counts, run)
    return np.array(estimates) if is_sequence else estimates[0]
