"""The empirical kernel map: explicit Nystrom features of a kernel."""

from typing import Any, Literal, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from .. import _checks, _core
from .._arrays import Floats
from .._validation import Samples
from .estimator import DictionaryEstimator
from .finder import SAMPLING_SIZE, DictionaryFinder
from .handle import Handle, KernelFunction, call_native


class EmpiricalKernelMap(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    DictionaryEstimator[_core.Map],
):
    """Map samples to orthonormal coordinates in the span of a kernel dictionary.

    Inner products of the features are the Nystrom approximation of the kernel. A sample's
    projection error is k(x, x) minus the squared norm of its features.

    Parameters
    ----------
    kernel : callable, default=None
        As for `DictionaryFinder`. None means an RBF with a gamma for each column, from its
        variance, so the columns need no scaling.
    max_size : int, default=100
        The maximum number of features. Fewer are used if they fit every row to the tolerance.
    tolerance : float or "auto", default="auto"
        The projection error that a sample must exceed to become a member. "auto" is 1e-6 times the
        geometric mean of k(x, x).
    strategy : {"mean_error", "max_error", "random"}, default="mean_error"
        How `fit` selects the members; see `DictionaryFinder.fill`.
    random_state : int, str or NumPy generator, default=0
        Seeds the random draws of `fit`.
    n_jobs : int, default=None
        The number of threads. None means every core, capped by ``OMP_NUM_THREADS``.
    verbose : bool, default=False
        Show a progress bar while fitting.

    Attributes
    ----------
    components_ : ndarray, sparse matrix or list
        The members, one for each feature.
    kernel_ : callable
        The kernel in use.
    tolerance_ : float
        The tolerance in use.
    n_features_in_ : int
        The number of columns of X, if the samples are rows.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that are all strings.

    See Also
    --------
    KernelRLS : Regression on the same features, with no need to compute them.

    Examples
    --------
    >>> import numpy as np
    >>> from isospan import EmpiricalKernelMap
    >>> X = np.linspace(0, 4, 200)[:, None]
    >>> model = EmpiricalKernelMap()
    >>> features = model.fit_transform(X)
    >>> features.shape[1] < 20, np.allclose(features @ features.T, model.kernel_(X, X), atol=1e-6)
    (True, True)
    """

    _model = _core.Map

    def __init__(
        self,
        *,
        kernel: KernelFunction | None = None,
        max_size: int = 100,
        tolerance: float | Literal["auto"] = "auto",
        strategy: str = "mean_error",
        random_state: _checks.RandomState = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.max_size = max_size
        self.tolerance = tolerance
        self.strategy = strategy
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @classmethod
    def from_finder(cls, finder: DictionaryFinder) -> Self:
        """Make a map of a finder's members.

        Parameters
        ----------
        finder : DictionaryFinder
            It is copied, with its settings.

        Returns
        -------
        EmpiricalKernelMap
            A fitted map.
        """
        if not isinstance(finder, DictionaryFinder):
            raise TypeError(f"expected a DictionaryFinder, not {type(finder).__name__}")
        original = finder._handle
        handle = Handle(original.kernel, _core.Map.from_finder(original.native))
        model = cls._from_handle(handle)
        if len(handle.native):
            # Members that are not arrays are objects, even if they are lists of one length.
            members = handle.get_members()
            model._set_fitted_state(handle, None, Samples(members, original.names))
        return model

    def fit(self, X: Any, y: object = None) -> Self:
        """Select the members from X. If it fails or is interrupted, nothing changes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples. With a callable kernel, also a sequence of any objects.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        handle = self._create_handle()
        strategy = str(self.strategy), SAMPLING_SIZE, _checks.derive_seed(self.random_state)
        samples = self._check_training(handle, X)
        call_native(
            handle.native.fit,
            handle.convert(samples),
            strategy,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        self._set_fitted_state(handle, X, samples)
        self._warn_if_empty()
        return self

    def partial_fit(self, X: Any, y: object = None) -> Self:
        """Append feature columns, up to `max_size`. Existing columns never change.

        The default kernel is fitted to the first batch of at least 10 rows. Smaller batches are
        buffered until they total 100 rows, and the map has no columns until then. A `fit` on
        identical rows gives one constant column, which is replaced once a kernel can be fitted.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples, which are tested for admission in order.
        y : None
            Ignored.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If the spread of a column has grown to 10 times what the default kernel was fitted to,
            as in a sorted stream. Nothing changes.
        """
        handle = self._handle if self.__sklearn_is_fitted__() else self._create_handle()
        if len(handle.native) or hasattr(self, "n_features_in_"):
            self._check_unchanged_parameters()
            call_native(
                handle.native.partial_fit,
                self._check_new(handle, X),
                n_jobs=self.n_jobs,
                verbose=self.verbose,
            )
            return self
        samples = self._check_training(handle, X)
        call_native(
            handle.native.partial_fit,
            handle.convert(samples),
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        self._set_fitted_state(handle, X, samples)
        return self

    def transform(self, X: Any) -> Floats:
        """Return the features of each sample.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Samples of the kind that was fitted.

        Returns
        -------
        ndarray of shape (n_samples, n_members)
            Always float64.
        """
        handle = self._get_handle()
        return call_native(handle.native.transform, self._check_new(handle, X), n_jobs=self.n_jobs)

    def projection_errors(self, X: Any) -> Floats:
        """Return the squared norm of the part of each sample that the features omit.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Samples of the kind that was fitted.

        Returns
        -------
        ndarray of shape (n_samples,)
            The squared feature-space distance to the members' span.
        """
        handle = self._get_handle()
        return call_native(handle.native.errors, self._check_new(handle, X), n_jobs=self.n_jobs)

    @property
    def _n_features_out(self) -> int:
        return len(self._get_handle().native)
