"""The three steps of Isomap as standalone functions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .. import _core
from .._arrays import Floats, use_sparse_interface
from .._checks import check_count
from .._parallel import configure_run
from .._validation import Samples, check_distances, check_graph, check_row_indices
from .estimator import Isomap, make_square_matrix
from .fit_warnings import warn_if_disconnected, warn_if_negative


def neighborhood_graph(
    X: Any,
    n_neighbors: int | str | None = None,
    *,
    radius: float | None = None,
    metric: str | Callable[..., Any] = "minkowski",
    **options: Any,
) -> sparse.csr_matrix | sparse.csr_array:
    """Return the neighborhood graph that `Isomap` builds, as its `graph_`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The samples, as for `Isomap.fit`.
    n_neighbors : int, "auto" or None, default=None
        The number of nearest neighbors of each sample. None means 5, unless `radius` is set.
    radius : float or None, default=None
        Connect all samples within this distance instead.
    metric : str, callable or kernel, default="minkowski"
        The distance, as for `Isomap`.
    **options
        Other parameters of `Isomap`, such as `metric_params`, `mutual`, `disconnected`,
        `neighbors_algorithm` and `n_jobs`.

    Returns
    -------
    sparse CSR matrix of shape (n_samples, n_samples)
        The symmetric matrix of edge weights. A stored zero is an edge of weight 0. Its class
        follows scikit-learn's `sparse_interface` setting.

    Examples
    --------
    >>> neighborhood_graph([[0.0], [1.0], [3.0]], 1).toarray().tolist()
    [[0.0, 1.0, 0.0], [1.0, 0.0, 2.0], [0.0, 2.0, 0.0]]
    """
    if n_neighbors is None and radius is None:
        n_neighbors = 5
    model = Isomap(n_neighbors=n_neighbors, radius=radius, metric=metric, **options)
    settings, fitted_metric, samples = model._prepare_fit(X)
    training = fitted_metric.input(samples, fitting=True)
    with configure_run(model.n_jobs, model.verbose) as run:
        graph, labels = _core.neighborhood_graph(training, settings, run)
    warn_if_disconnected(labels, model.disconnected)
    with use_sparse_interface() as csr_class:
        return csr_class(make_square_matrix(graph))


def geodesic_distances(
    graph: Any,
    sources: Any = None,
    method: str = "auto",
    *,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Floats:
    """Return the shortest-path lengths from each source to each vertex; infinity if no path.

    Parameters
    ----------
    graph : sparse matrix or array-like of shape (n, n), or condensed vector
        Undirected: if the two directions of an edge differ, the shorter is used. Every finite entry
        that a sparse matrix stores is an edge. In a dense one, as in SciPy, 0 and infinity mean no
        edge, and in a masked one the mask does. The columns of a frame are aligned with its index.
    sources : int, sequence of int or None, default=None
        The source vertices. None means all.
    method : {"auto", "D", "FW"}, default="auto"
        The fastest method for the graph, Dijkstra's algorithm or Floyd-Warshall.
    n_jobs : int or None, default=None
        The number of threads. None means every core, capped by `OMP_NUM_THREADS`.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    ndarray of shape (n_sources, n)
        A row for each source. If `sources` is a single int, that row alone.

    Examples
    --------
    >>> geodesic_distances(neighborhood_graph([[0.0], [1.0], [3.0]], 1), [0]).tolist()
    [[0.0, 1.0, 3.0]]
    """
    weights = check_graph(graph)
    is_scalar = sources is not None and not np.iterable(sources)
    if sources is not None:
        sources = check_row_indices([sources] if is_scalar else sources, len(weights), "sources")
    with configure_run(n_jobs, verbose) as run:
        distances = _core.geodesic_distances(weights.as_native_rows(), sources, method, run)
    return distances[0] if is_scalar else distances


def classical_scaling(
    D: Any, n_components: int = 2, *, n_jobs: int | None = None, verbose: bool = False
) -> NDArray[np.floating]:
    """Return the classical multidimensional scaling (principal coordinates) of the distances D.

    Parameters
    ----------
    D : array-like or sparse matrix of shape (n, n), or condensed vector
        Each pair needs a distance in at least one direction, so a triangle is enough. The columns
        of a frame are aligned with its index. If the two directions differ by up to 1% of the
        largest distance, their mean is taken.
    n_components : int, default=2
        The number of coordinates.
    n_jobs : int or None, default=None
        The number of threads. None means every core, capped by `OMP_NUM_THREADS`.
    verbose : bool, default=False
        Show a progress bar for each stage.

    Returns
    -------
    ndarray of shape (n, n_components)
        A column's sum of squares is its eigenvalue. If that is not positive, the column is zero.

    Examples
    --------
    >>> classical_scaling([[0, 1, 5], [1, 0, 4], [5, 4, 0]], 1).round(9).tolist()
    [[-2.0], [-1.0], [3.0]]
    """
    distances = check_distances(D, "D")
    component_count = check_count("n_components", n_components)
    # The result is the same for the transpose, so a matrix in Fortran order needs no copy.
    is_transposed = not sparse.issparse(distances.data) and distances.data.flags.f_contiguous
    matrix = (
        Samples(distances.data.T)
        if is_transposed and len(distances) == distances.column_count
        else distances
    )
    with configure_run(n_jobs, verbose) as run:
        coordinates, eigenvalues = _core.classical_scaling(
            matrix.as_native_rows(), component_count, run
        )
    warn_if_negative(np.array(eigenvalues))
    return distances.cast_result(coordinates)
