"""Rank-based quality measures for any embedding (Venna and Kaski, 2001)."""

from collections.abc import Callable
from typing import Any

from .. import _core
from .._checks import check_count
from .._parallel import configure_run
from .._validation import check_matrix, check_metric_input
from .metrics import fit_metric
from .settings import check_metric


def trustworthiness(
    X: Any,
    X_embedded: Any,
    *,
    n_neighbors: int = 5,
    metric: str | Callable[..., Any] = "euclidean",
    metric_params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> float:
    """Return to what extent neighbors in an embedding are also neighbors in the input space.

    It equals `sklearn.manifold.trustworthiness`, in linear memory. Samples at equal distances are
    ranked by row index.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The samples or, with `metric="precomputed"`, a dense matrix of their distances. With a
        callable metric, a sequence of any objects.
    X_embedded : array-like of shape (n_samples, n_components)
        Their embedding, from any method. Its distances are Euclidean.
    n_neighbors : int, default=5
        The size of each neighborhood; less than ``n_samples / 2``.
    metric : str, callable or kernel, default="euclidean"
        The distance in X, as for `Isomap`.
    metric_params : dict or None, default=None
        Keyword arguments of the metric.
    n_jobs : int or None, default=None
        The number of threads. None means every core, capped by `OMP_NUM_THREADS`.
    verbose : bool, default=False
        Show a progress bar for each stage.

    Returns
    -------
    float
        1 at best, and about 0.5 by chance. It decreases when distant samples become neighbors.

    See Also
    --------
    continuity : The same, with the roles of the two spaces swapped.

    Examples
    --------
    >>> X = [[0, 0], [1, 0], [3, 0], [0.4, 5]]
    >>> trustworthiness(X, [[0], [1], [3], [0.4]], n_neighbors=1)
    0.5
    """
    arguments = _check_arguments(X, X_embedded, n_neighbors, metric, metric_params)
    with configure_run(n_jobs, verbose) as run:
        return _core.trustworthiness(*arguments, run)


def continuity(
    X: Any,
    X_embedded: Any,
    *,
    n_neighbors: int = 5,
    metric: str | Callable[..., Any] = "euclidean",
    metric_params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> float:
    """Return to what extent neighbors in the input space remain neighbors in an embedding.

    It is exact, in linear memory. Samples at equal distances are ranked by row index.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The samples or, with `metric="precomputed"`, their distances; a sparse neighbors graph
        is enough. With a callable metric, a sequence of any objects.
    X_embedded : array-like of shape (n_samples, n_components)
        Their embedding, from any method. Its distances are Euclidean.
    n_neighbors : int, default=5
        The size of each neighborhood; less than ``n_samples / 2``.
    metric : str, callable or kernel, default="euclidean"
        The distance in X, as for `Isomap`.
    metric_params : dict or None, default=None
        Keyword arguments of the metric.
    n_jobs : int or None, default=None
        The number of threads. None means every core, capped by `OMP_NUM_THREADS`.
    verbose : bool, default=False
        Show a progress bar for each stage.

    Returns
    -------
    float
        1 at best, and about 0.5 by chance. It decreases when neighbors are separated.

    See Also
    --------
    trustworthiness : The same, with the roles of the two spaces swapped.

    Examples
    --------
    >>> X = [[0, 0], [1, 0], [3, 0], [0.4, 5]]
    >>> continuity(X, [[0], [1], [3], [0.4]], n_neighbors=1)
    0.75
    """
    arguments = _check_arguments(X, X_embedded, n_neighbors, metric, metric_params)
    with configure_run(n_jobs, verbose) as run:
        return _core.continuity(*arguments, run)


def _check_arguments(
    X: Any, X_embedded: Any, n_neighbors: int, metric: Any, metric_params: dict[str, Any] | None
) -> tuple[Any, Any, int]:
    """Return the samples, their embedding and the number of neighbors, as the core takes them."""
    neighbor_count = check_count("n_neighbors", n_neighbors)
    check_metric(metric, metric_params)
    samples = check_metric_input(X, metric)
    embedding = check_matrix(X_embedded, "X_embedded")
    if len(samples) != len(embedding):
        raise ValueError(f"X has {len(samples)} samples, but X_embedded has {len(embedding)}")
    original = fit_metric(metric, 2, metric_params, samples).input(samples, fitting=True)
    return original, embedding.as_native_rows(), neighbor_count
