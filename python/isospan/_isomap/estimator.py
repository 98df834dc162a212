"""The Isomap estimator."""

from collections.abc import Callable, Iterable
from threading import RLock
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .. import _core, _kernel_tree, _saving
from .._arrays import Floats, Indices, as_float64, as_native_rows, use_sparse_interface
from .._checks import check_count_or_auto
from .._parallel import configure_run
from .._validation import (
    FEATURE_ATTRIBUTES,
    Samples,
    check_matrix,
    check_metric_input,
    check_query_distances,
    check_row_indices,
    check_samples,
    record_features,
)
from . import cluster, pickling
from .diagnostics import get_candidate_table
from .eta import EtaMonitor
from .fit_warnings import emit_fit_warnings
from .metrics import Metric, Precomputed, PythonMetric, fit_metric
from .partial_fit import (
    check_metric_unchanged,
    extend_metric,
    get_metric_parameters,
    supports_partial_fit,
    update_landmarks,
)
from .saving import load_into, save_estimator
from .settings import Settings

_PICKLE_VERSION = 3


class Isomap(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
):
    """Isomap embedding: a neighborhood graph, its shortest paths, and classical scaling.

    It takes the parameters of `sklearn.manifold.Isomap`, and is exact in linear memory.

    Parameters
    ----------
    n_neighbors : int, "auto" or None, default="auto"
        The number of nearest neighbors of each row. Duplicate rows count once. "auto" selects
        among plain and mutual graphs of 5 to 20 neighbors, or up to 80 if 20 leave the graph
        disconnected or path-like. It takes the sparsest graph with about the lowest product of
        residual variance and stretch factor. scikit-learn's default is 5.
    radius : float or None, default=None
        Join all rows within this distance instead. `n_neighbors` must then be "auto" or None.
    n_components : int or "auto", default=2
        The embedding dimension. "auto" selects the elbow of the residual variance, up to 20.
    eigen_solver : {"auto", "arpack", "dense"}, default="auto"
        "dense" solves to full precision, and ignores `tol` and `max_iter`.
    tol : float, default=0
        The relative error allowed in the coordinates. 0 gives 1e-6 or better, and 0.01 with
        `landmarks="auto"`.
    max_iter : int or None, default=None
        The maximum number of passes over the geodesics in one run of the eigensolver. Exceeding
        it raises `RuntimeError`.
    path_method : {"auto", "D", "FW"}, default="auto"
        The shortest-path algorithm: the fastest one for the graph, Dijkstra from every row, or
        Floyd-Warshall, which needs an n by n matrix.
    neighbors_algorithm : {"auto", "brute", "kd_tree", "ball_tree", "approximate"}, default="auto"
        On large high-dimensional data, "approximate" stops at an estimated recall of 99.5%. The
        other values all mean an exact search, whose index is selected from the data.
    n_jobs : int or None, default=None
        The thread count. None means every core, capped by `OMP_NUM_THREADS`. It does not
        affect the result.
    metric : str, callable or kernel, default="minkowski"
        A name that scikit-learn's Isomap takes, "angular", "periodic", "precomputed" (dense, sparse
        or condensed), a symmetric function of two samples, or an `isospan.kernels` kernel for the
        distance that it induces. With a callable, X may be a flat sequence of any objects.
    p : float, default=2
        The power of the Minkowski metric.
    metric_params : dict or None, default=None
        Keyword arguments of the metric, such as `w`, `V`, `VI` or `period`. `fit` copies them.
    disconnected : {"bridge", "bridge_all", "largest", "raise"}, default="bridge"
        How to handle several connected components: join their closest pairs along a minimum
        spanning tree, join every two, fit the largest and transform the other rows, or raise.
    max_memory : int, default=2**31
        The limit in bytes for cached geodesics and per-thread scratch buffers. Geodesics that do
        not fit are recomputed, so it does not affect the result.
    landmarks : int, "auto", array of int, DictionaryFinder or None, default=None
        Landmark Isomap: compute geodesics from a subset of the rows. Pass their count, their
        indices, or a finder, a copy of which selects them. "auto" adds landmarks until
        `landmark_error_` is at most `tol`, and is exact if that is cheaper.
    mutual : bool, default=False
        Use the mutual k-nearest-neighbor graph: keep an edge only if each endpoint is a neighbor of
        the other, or if it is in the minimum spanning forest.
    conformal : bool, default=False
        Conformal Isomap (C-Isomap): divide each edge weight by the geometric mean of its endpoints'
        mean neighbor distances.
    refine : {"local", "global"} or None, default=None
        From the classical solution, minimize the stress of the graph's edges ("local"), which
        unfolds flat data that has holes or is not convex, or of all geodesic distances ("global"),
        which lays out curved data and networks. A pair at distance d has the weight ``1 / d**2``.
    verbose : bool, default=False
        Show a progress bar for each stage.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        The coordinates. After `fit`, each column's entry of largest magnitude is positive.
    eigenvalues_ : ndarray of shape (n_components,)
        Each principal axis's sum of squares, descending. If one is not positive, its column is 0.
    graph_ : sparse CSR matrix of shape (n_samples, n_samples)
        The symmetric neighborhood graph, with the edges (bridges) that were added to join its
        connected components. Stored zeros are edges.
    dist_matrix_ : ndarray of shape (n_samples, n_samples)
        The geodesic distances, computed when first read.
    component_labels_ : ndarray of shape (n_samples,)
        Each row's connected component, before bridging.
    landmarks_ : ndarray or None
        The row indices of the landmarks.
    landmark_error_ : float
        The estimated relative error of the fitted connected component against the exact embedding,
        before any refinement; 0 for an exact fit.
    stress_ : float
        Only with `refine`: the normalized stress ``sqrt(sum(w * (e - d)**2) / sum(w * d**2))`` over
        its pairs, for their weights w, embedded distances e and target distances d.
    n_neighbors_ : int or None
        The number of neighbors used, as passed or as selected.
    mutual_ : bool
        Whether the graph is mutual.
    n_components_ : int
        The embedding dimension.
    neighbor_recall_ : float
        The recall of the neighbor search, estimated on a sample; 1 for an exact search.
    candidates_ : dict of ndarray
        Only after `n_neighbors="auto"`. For each graph: its `n_neighbors` and `mutual`, its
        `residual_variance`, its mean stretch factor (`detour`), and the `verdict`.
    n_iter_ : int
        The number of passes over the geodesics that the eigensolver made.
    n_features_in_ : int
        The number of columns of X, if the samples are rows.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that are all strings.

    Examples
    --------
    >>> from sklearn.datasets import make_swiss_roll
    >>> from isospan import Isomap
    >>> X, _ = make_swiss_roll(2000, random_state=0)
    >>> model = Isomap(n_neighbors=10).fit(X)
    >>> model.embedding_.shape
    (2000, 2)
    >>> bool(model.residual_variance()[-1] < 0.001)
    True
    """

    __module__ = "isospan"

    def __init__(
        self,
        *,
        n_neighbors: int | str | None = "auto",
        radius: float | None = None,
        n_components: int | str = 2,
        eigen_solver: str = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        path_method: str = "auto",
        neighbors_algorithm: str = "auto",
        n_jobs: int | None = None,
        metric: str | Callable[..., Any] = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        disconnected: str = "bridge",
        max_memory: float = 2**31,
        landmarks: Any = None,
        mutual: bool = False,
        conformal: bool = False,
        refine: str | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.n_components = n_components
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.path_method = path_method
        self.neighbors_algorithm = neighbors_algorithm
        self.n_jobs = n_jobs
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.disconnected = disconnected
        self.max_memory = max_memory
        self.landmarks = landmarks
        self.mutual = mutual
        self.conformal = conformal
        self.refine = refine
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Embed X. On error, an earlier fit is unchanged.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples or, with `metric="precomputed"`, a square matrix of their distances. With a
            callable metric, also a sequence of any objects.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> NDArray[np.floating]:
        """Embed X, and return its coordinates.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples or, with `metric="precomputed"`, a square matrix of their distances. With a
            callable metric, also a sequence of any objects.
        y : None
            Ignored.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            A copy of `embedding_`.
        """
        self._fit(X)
        return self.embedding_.copy()

    @available_if(supports_partial_fit)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add rows to the model, or fit it if it is not fitted.

        The result equals a fit on all rows so far, Procrustes-aligned to the previous embedding.
        Neighbors are searched only for the new rows. An automatic component count is retained, and
        so is an automatic neighbor count once the model has 750 unique rows. On error, the model
        is unchanged. Calls from several threads run one at a time.

        It is not available with `metric="precomputed"`. It raises ValueError if the metric, the
        graph parameters or `n_components` have been changed since the fit.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_new, n_features)
            The new samples. They are numbered after the earlier ones.
        y : None
            Ignored.

        Returns
        -------
        Isomap
            This model.
        """
        # Concurrent calls would each extend the same earlier model, and all but one would be lost.
        with self.__dict__.setdefault("_lock", RLock()):
            if "_model" in vars(self):
                self._add_rows(X)
            else:
                self._fit(X)
        return self

    def _add_rows(self, X: Any) -> None:
        settings = Settings.from_estimator(self)
        check_metric_unchanged(self._metric_parameters, get_metric_parameters(self))
        new = self._read_queries(X)
        update_landmarks(settings, self.landmarks, self._model, self._metric, new)
        metric = extend_metric(self._metric, new)
        run_context = configure_run(self.n_jobs, self.verbose, monitor=EtaMonitor(self))
        with run_context as run, cluster.open_session() as session:
            model = self._model.with_added_rows(
                metric.input(new, fitting=True), settings, session, run
            )
        emit_fit_warnings(model, settings)
        self._set_fitted_state(model, metric, is_float32=self._single and new.is_float32)

    def set_params(self, **params: Any) -> Self:
        """Set parameters, which take effect at the next `fit`.

        Parameters
        ----------
        **params : dict
            The new values. One such as ``metric__gamma`` replaces the kernel by a changed copy.

        Returns
        -------
        self
        """
        super().set_params(**_kernel_tree.apply_nested_params(params, "metric", self.metric))
        return self

    def _prepare_fit(self, X: Any) -> tuple[Settings, Metric, Samples]:
        """Validate the parameters and the training samples."""
        settings = Settings.from_estimator(self)
        samples = check_metric_input(X, self.metric)
        record_features(self, X, samples)
        return settings, fit_metric(self.metric, self.p, self.metric_params, samples), samples

    def _read_queries(self, X: Any) -> Samples:
        """Validate new samples against the training samples."""
        self._check_fitted()
        if isinstance(self._metric, Precomputed):
            return check_query_distances(self, X)
        objects = isinstance(self._metric, PythonMetric) and self._metric.training.are_objects
        return check_samples(self, X, objects=objects, allow_nan=self.metric == "nan_euclidean")

    def _fit(self, X: Any) -> None:
        # Validation sets `n_features_in_`, so it runs on a scratch copy until the fit succeeds.
        scratch = Isomap(**{name: getattr(self, name) for name in _PARAMETER_NAMES})
        settings, metric, samples = scratch._prepare_fit(X)
        settings.set_landmarks(self.landmarks, samples)
        training = metric.input(samples, fitting=True)
        run_context = configure_run(self.n_jobs, self.verbose, monitor=EtaMonitor(self))
        with run_context as run, cluster.open_session() as session:
            model = _core.IsomapModel.fit(training, settings, session, run)
        emit_fit_warnings(model, settings)

        for name in FEATURE_ATTRIBUTES:
            self.__dict__.pop(name, None)
            if hasattr(scratch, name):
                setattr(self, name, getattr(scratch, name))
        self._set_fitted_state(model, metric, is_float32=samples.is_float32)

    def _set_fitted_state(
        self, model: _core.IsomapModel, metric: Metric, *, is_float32: bool
    ) -> None:
        """Store a fitted native model, and set the fitted attributes from it."""
        self._metric, self._model, self._single = metric, model, is_float32
        self._metric_parameters = get_metric_parameters(self)
        self._lazy: dict[str, Any] = {}
        embedding = model.embedding()
        self.embedding_: NDArray[np.floating] = (
            embedding.astype(np.float32) if is_float32 else embedding
        )
        self.eigenvalues_ = np.array(model.eigenvalues())
        self.component_labels_ = model.component_labels()
        self.landmarks_ = model.landmarks()
        self.landmark_error_ = model.landmark_error()
        self.n_neighbors_ = model.neighbors()
        self.neighbor_recall_ = model.neighbor_recall()
        self.mutual_ = model.is_mutual()
        self.n_components_ = len(self.eigenvalues_)
        self.n_iter_ = model.passes()
        self.__dict__.pop("stress_", None)
        if (stress := model.stress()) is not None:
            self.stress_ = stress
        self.__dict__.pop("candidates_", None)
        if candidates := get_candidate_table(model):
            self.candidates_ = candidates

    def _check_fitted(self) -> None:
        # `check_is_fitted` takes as long as a one-row `transform`, so call it only to raise.
        if "_model" not in vars(self):
            check_is_fitted(self)

    def transform(self, X: Any) -> NDArray[np.floating]:
        """Embed new samples. A training row maps to its training coordinates.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The samples or, with `metric="precomputed"`, their distances to the training samples.

        Returns
        -------
        ndarray of shape (n_queries, n_components)
            Their coordinates.
        """
        samples = self._read_queries(X)
        with configure_run(self.n_jobs, self.verbose) as run:
            return samples.cast_result(self._model.transform(self._metric.input(samples), run))

    def inverse_transform(self, X: Any, *, smoothing: int | str = "auto") -> NDArray[np.floating]:
        """Reconstruct feature rows for embedded points, from the nearest training rows.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_components)
            The points.
        smoothing : int or "auto", default="auto"
            The neighbor count of a weighted local linear regression, which averages out noise. 0
            interpolates instead, so that a training row's coordinates return that row. "auto"
            selects among both by leave-one-out error, once per fit, and for noisy data clips the
            result to the range of each training column.

        Returns
        -------
        ndarray of shape (n_queries, n_features)
            Dense, even if the training rows were sparse.
        """
        self._check_fitted()
        neighbor_count = check_count_or_auto("smoothing", smoothing, minimum=0)
        points, training = check_matrix(X, accept_sparse=False), self._metric.training
        rows = None if training is None or training.are_objects else training.as_native_rows()
        with configure_run(self.n_jobs, self.verbose) as run:
            features = self._model.inverse_transform(
                as_float64(points.data), neighbor_count, rows, run
            )
        return points.cast_result(features)

    def geodesic_path(self, i: int, j: int) -> Indices:
        """Return the rows along a shortest path in `graph_`.

        Parameters
        ----------
        i, j : int
            The training rows at which the path starts and ends.

        Returns
        -------
        ndarray of int
            Row indices, from i to j.
        """
        self._check_fitted()
        start, end = check_row_indices([i, j], len(self.embedding_), "i and j")
        with configure_run(self.n_jobs) as run:
            return self._model.geodesic_path(start, end, run)

    def reconstruction_error(self) -> float:
        """Return ``|K(D) - K(D_fit)| / n_samples``, as scikit-learn defines it.

        K(D) is the double-centered ``-D**2 / 2``, D holds the geodesic and D_fit the embedded
        distances. With landmarks, it is estimated from a fixed random sample of rows.

        Returns
        -------
        float
            0 at best. It is in the units of a squared distance.
        """
        self._check_fitted()
        with configure_run(self.n_jobs, self.verbose) as run:
            return self._model.reconstruction_error(run)

    def residual_variance(self) -> Floats:
        """Return the fraction of the geodesic distances' variance that the embedding leaves out.

        It covers all pairs of distinct rows or, with landmarks, a fixed random sample of them.

        Returns
        -------
        ndarray of shape (n_components,)
            Entry i is 1 - r^2, where r is the correlation between the geodesic distances and the
            distances along the first i + 1 principal axes. Those are the columns, unless
            `partial_fit` has rotated them.
        """
        self._check_fitted()
        with configure_run(self.n_jobs, self.verbose) as run:
            return np.array(self._model.residual_variance(run))

    def point_errors(self) -> Floats:
        """Return the relative distortion of each training row's geodesic distances.

        Returns
        -------
        ndarray of shape (n_samples,)
            RMS(embedded distance - geodesic distance) / RMS(geodesic distance), from each row to a
            fixed random sample of rows. NaN outside the fitted connected component.
        """
        self._check_fitted()
        with configure_run(self.n_jobs, self.verbose) as run:
            return self._model.point_errors(run)

    def score(self, X: Any, y: Any = None) -> float:
        """Return the continuity of held-out samples, with which `GridSearchCV` can select a graph.

        Each sample is embedded by `transform`. The score is computed from the embedded ranks of its
        15 nearest training samples, among all unique training samples.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            New samples, as for `transform`.
        y : None
            Ignored.

        Returns
        -------
        float
            1 at best, and about 0.5 by chance. More components score higher, so compare models
            with the same `n_components`.
        """
        samples = self._read_queries(X)
        with configure_run(self.n_jobs, self.verbose) as run:
            return self._model.score(self._metric.input(samples), run)

    def novelty(self, X: Any) -> Floats:
        """Return how far each sample lies from the training samples, in units of their spacing.

        It is the sample's mean distance to its training neighbors, divided by those neighbors'
        mean distance to their own.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            New samples, as for `transform`.

        Returns
        -------
        ndarray of shape (n_queries,)
            About 1 on the training distribution. Where it is much larger, `transform` is
            unreliable.
        """
        samples = self._read_queries(X)
        with configure_run(self.n_jobs, self.verbose) as run:
            return self._model.novelty(self._metric.input(samples), run)

    def save(self, path: _saving.FilePath) -> None:
        """Write the fitted model to a file, with its parameters and feature names, and no pickle.

        The file contains the training rows, and is replaced atomically.

        Parameters
        ----------
        path : str or path-like
            The file to write.

        Raises
        ------
        TypeError
            If Python computes the metric: a callable, a scikit-learn or `Batched` kernel, or a
            kernel on objects. Only pickle can store those.
        """
        self._check_fitted()
        save_estimator(self, self._model, self._metric, path)

    @classmethod
    def load(cls, path: _saving.FilePath) -> Self:
        """Read a model that `save` wrote, in Python or in Rust.

        Parameters
        ----------
        path : str or path-like
            The file to read.

        Returns
        -------
        Isomap
            The fitted model.
        """
        estimator = cls()
        load_into(estimator, path)
        return estimator

    @property
    def graph_(self) -> sparse.csr_matrix | sparse.csr_array:
        self._check_fitted()
        with use_sparse_interface() as csr_class:
            if not isinstance(self._lazy.get("graph"), csr_class):
                self._lazy["graph"] = csr_class(make_square_matrix(self._model.graph()))
        return self._lazy["graph"]

    @property
    def dist_matrix_(self) -> NDArray[np.floating]:
        self._check_fitted()
        if "distances" not in self._lazy:
            graph = as_native_rows(make_square_matrix(self._model.graph()))
            with configure_run(self.n_jobs, self.verbose) as run:
                distances = _core.geodesic_distances(graph, None, self.path_method, run)
            self._lazy["distances"] = distances.astype(self.embedding_.dtype, copy=False)
        return self._lazy["distances"]  # type: ignore[no-any-return]

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __dir__(self) -> Iterable[str]:
        # Hide the lazy attributes: notebooks and `BaseEstimator.__dir__` read every listed name.
        names = set(object.__dir__(self)) - {"dist_matrix_", "graph_"}
        return [name for name in names if hasattr(self, name)]

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "_format": _PICKLE_VERSION}
        state.pop("_lock", None)
        if state.pop("_lazy", None) is not None:
            state.update(
                _model=self._model.to_bytes(""), _metric=pickling.get_metric_state(self._metric)
            )
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = {"refine": None, **state}  # Versions 1 and 2 lack the parameter.
        _saving.check_pickle_version("Isomap", state.pop("_format"), _PICKLE_VERSION)
        self.__dict__.update(state)
        if "_model" in state:
            self._set_fitted_state(
                *pickling.restore_model(state), is_float32=state["embedding_"].dtype == np.float32
            )
            # `set_params` may have changed the metric between the fit and the pickling.
            self._metric_parameters = state.get("_metric_parameters", self._metric_parameters)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = _kernel_tree.accepts_sparse(self.metric)
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags


_PARAMETER_NAMES = tuple(Isomap().get_params())


def make_square_matrix(csr_arrays: tuple[Floats, NDArray[np.int32], Indices]) -> sparse.csr_array:
    """Return a square CSR matrix from its (data, indices, indptr) arrays."""
    return sparse.csr_array(csr_arrays, shape=(len(csr_arrays[2]) - 1,) * 2)
