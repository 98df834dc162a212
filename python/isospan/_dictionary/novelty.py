"""Novelty and outlier detection on a kernel dictionary."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OutlierMixin

from .. import _checks, _core
from .._arrays import Floats
from .estimator import DictionaryEstimator
from .handle import Handle, KernelFunction, call_native


class KernelNoveltyDetector(
    OutlierMixin,  # type: ignore[misc]
    DictionaryEstimator[_core.Novelty],
):
    """Flag samples that are unlike the training data, in a batch or a stream.

    A sample's novelty is the posterior variance of a Gaussian process at it: its projection error
    onto a dictionary of random training rows, plus its ridge leverage, which is large where
    training rows are rare. A few outliers in the training data therefore remain outliers.

    Parameters
    ----------
    kernel : callable, default=None
        As for `DictionaryFinder`. None means an RBF with a gamma for each column, from its
        variance, so the columns need no scaling.
    max_size : int, default=100
        The maximum number of members. Scoring a row takes O(max_size^2) time.
    contamination : float, default=0.05
        In (0, 0.5]. The fraction of new rows from the training distribution that are flagged.
    n_jobs : int, default=None
        The number of threads. None means every core, capped by ``OMP_NUM_THREADS``.
    random_state : int, str or NumPy generator, default=0
        Seeds the sampling of the training rows and of the members.

    Attributes
    ----------
    offset_ : float
        The score below which a sample is an outlier.
    components_ : ndarray, sparse matrix or list
        The members.
    kernel_ : callable
        The kernel in use.
    n_features_in_ : int
        The number of columns of X, if the samples are rows.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that are all strings.

    Examples
    --------
    >>> import numpy as np
    >>> from isospan import KernelNoveltyDetector
    >>> X = np.random.default_rng(0).normal(size=(1000, 2)) * [1, 100]
    >>> KernelNoveltyDetector().fit(X).predict([[0, 50], [5, 0]]).tolist()
    [1, -1]
    """

    _model = _core.Novelty

    def __init__(
        self,
        *,
        kernel: KernelFunction | None = None,
        max_size: int = 100,
        contamination: float = 0.05,
        n_jobs: int | None = None,
        random_state: _checks.RandomState = 0,
    ) -> None:
        self.kernel = kernel
        self.max_size = max_size
        self.contamination = contamination
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def offset_(self) -> float:
        """The score below which a sample is an outlier."""
        return self._get_handle().native.offset()

    def fit(self, X: Any, y: object = None) -> Self:
        """Fit a new model to X. If it fails or is interrupted, nothing changes.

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
        return self._fit_new_model(X, is_partial=False)

    def partial_fit(self, X: Any, y: object = None) -> Self:
        """Add rows to the training data. Any split of a stream into calls gives the same model.

        The kernel, the members and the threshold are refitted to a uniform sample of the stream
        whenever it has grown by 6% to 12%. If a row is invalid, nothing changes.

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
        if not self.__sklearn_is_fitted__():
            return self._fit_new_model(X, is_partial=True)
        self._check_unchanged_parameters()
        handle = self._handle
        call_native(handle.native.fit, self._check_new(handle, X), True, n_jobs=self.n_jobs)
        return self

    def score_samples(self, X: Any) -> Floats:
        """Return the score of each sample. Higher is more normal.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Samples of the kind that was fitted.

        Returns
        -------
        ndarray of shape (n_samples,)
            A constant minus the posterior variance. The default kernel gives 0 to 1.
        """
        handle = self._get_handle()
        return call_native(handle.native.score, self._check_new(handle, X), n_jobs=self.n_jobs)

    def decision_function(self, X: Any) -> Floats:
        """Return ``score_samples(X) - offset_``, which is negative for outliers.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Samples of the kind that was fitted.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> NDArray[np.int_]:
        """Classify each sample as an inlier or an outlier.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Samples of the kind that was fitted.

        Returns
        -------
        ndarray of shape (n_samples,)
            1 for an inlier, and -1 for an outlier.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    @classmethod
    def _get_core_parameters(cls, handle: Handle[_core.Novelty]) -> dict[str, Any]:
        parameters = super()._get_core_parameters(handle)
        del parameters["tolerance"]
        return parameters | {"contamination": handle.native.parameters()[0]}

    @classmethod
    def _from_handle(cls, handle: Handle[_core.Novelty]) -> Self:
        model = super()._from_handle(handle)
        model.random_state = handle.native.parameters()[1]
        return model

    def _fit_new_model(self, X: Any, *, is_partial: bool) -> Self:
        contamination = _checks.check_number("contamination", self.contamination)
        seed = _checks.derive_seed(self.random_state)
        handle = Handle.new(self._model, self.kernel, self.max_size, contamination, seed)
        samples = self._check_training(handle, X)
        call_native(handle.native.fit, handle.convert(samples), is_partial, n_jobs=self.n_jobs)
        self._set_fitted_state(handle, X, samples)
        return self
