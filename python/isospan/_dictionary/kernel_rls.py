"""Kernel regression that learns from a batch or a stream."""

from numbers import Real
from typing import Any, ClassVar, Literal, Self, overload

import numpy as np

from .. import _checks, _core, _kernel_tree
from .._arrays import Floats
from .._validation import (
    check_sample_weight,
    check_target_labels,
    check_targets,
    get_unnamed_feature_count,
    record_target_labels,
)
from .estimator import DictionaryEstimator
from .handle import Handle, KernelFunction, Samples, call_native
from .regressor import MultiOutputRegressorMixin


class KernelRLS(MultiOutputRegressorMixin, DictionaryEstimator[_core.Rls]):
    """Kernel regression that learns online, tracks drift and estimates its uncertainty.

    It is a sparse Gaussian process whose inducing points are some of the samples, its *members*.
    Every sample contributes to the fit, member or not. An update takes O(m^2) time for m members,
    and memory does not grow with the stream.

    Parameters
    ----------
    kernel : callable, default=None
        As for `DictionaryFinder`. None fits a kernel with a length scale for each feature by
        maximum marginal likelihood, so the features need no scaling or selection.
    max_size : int or "auto", default="auto"
        The maximum number of members. With "auto", `fit` adds members while they improve the
        model, up to 1,000, and a stream holds 300, or as many as `fit` selected if that is more.
    tolerance : float or "auto", default="auto"
        The projection error that a sample must exceed to become a member. "auto" is 1e-6 times
        the geometric mean of k(x, x), or less if a feature on a small scale needs it.
    alpha : float or "auto", default="auto"
        The ridge penalty: the noise variance divided by the signal variance. "auto" maximizes the
        marginal likelihood. With 0, no intercept and no forgetting, the model is the recursion of
        Engel, Mannor and Meir, which keeps its members once it is full.
    forgetting : float or "auto", default=1.0
        The forgetting factor, in (0, 1]. The effective window is about 1 / (1 - forgetting)
        samples. "auto" uses the factor with the lowest recent error. It may be changed between
        calls of `partial_fit`.
    fit_intercept : bool, default=True
        Whether to fit an unpenalized intercept. With forgetting, it tracks the target's mean.
    n_jobs : int, default=None
        The number of threads, as for `Isomap`. It does not affect the result.
    verbose : bool, default=False
        Show a progress bar while fitting.

    Attributes
    ----------
    components_ : ndarray, sparse matrix or list
        The members.
    dual_coef_ : ndarray of shape (n_members,) or (n_members, n_targets)
        Predictions are ``kernel_(X, components_) @ dual_coef_ + intercept_``.
    intercept_ : float or ndarray of shape (n_targets,)
        The constant term; 0 without `fit_intercept`.
    kernel_ : callable
        The kernel in use, which takes unscaled rows.
    feature_importances_ : ndarray of shape (n_features,)
        Only with ``kernel=None``: the relevance of each feature. The values sum to 1.
    alpha_ : float
        The penalty in use, including the `noise_level` of a scikit-learn ``WhiteKernel``.
    forgetting_ : float
        The forgetting factor in use.
    tolerance_ : float
        The tolerance in use.
    n_features_in_ : int
        The number of columns of X, if the samples are rows.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that are all strings.

    See Also
    --------
    EmpiricalKernelMap : Kernel features for any linear model.

    Examples
    --------
    >>> import numpy as np
    >>> from isospan import KernelRLS
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 6, (5000, 1))
    >>> y = np.sin(X[:, 0]) + rng.normal(0, 0.1, 5000)
    >>> mean, std = KernelRLS().fit(X, y).predict([[2.0]], return_std=True)
    >>> mean.round(1).tolist(), std.round(2).tolist()
    ([0.9], [0.1])
    """

    _model = _core.Rls
    _saved_attributes = ("_flat",)
    # The level of the kernel's white noise terms, which the core adds to a numeric alpha.
    _white_noise = 0.0
    _version_1_parameters: ClassVar[dict[str, Any]] = {
        "alpha": 0.0,
        "forgetting": 1.0,
        "fit_intercept": False,
    }

    def __init__(
        self,
        *,
        kernel: KernelFunction | None = None,
        max_size: int | Literal["auto"] = "auto",
        tolerance: float | Literal["auto"] = "auto",
        alpha: float | Literal["auto"] = "auto",
        forgetting: float | Literal["auto"] = 1.0,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.max_size = max_size
        self.tolerance = tolerance
        self.alpha = alpha
        self.forgetting = forgetting
        self.fit_intercept = fit_intercept
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def dual_coef_(self) -> Floats:
        """The weight of each member's kernel value in a prediction."""
        return self._reshape_output(self._get_handle().native.weights())

    @property
    def intercept_(self) -> float | Floats:
        """The constant term in a prediction."""
        intercepts = self._get_handle().native.intercepts()
        return float(intercepts[0]) if self._flat else intercepts

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's fraction of the mean squared distance under the fitted kernel."""
        importances = self._get_handle().native.feature_importances()
        if importances is None:
            raise AttributeError("feature_importances_ is only available with kernel=None")
        return np.array(importances)

    @property
    def alpha_(self) -> float:
        """The penalty in use."""
        return self._get_handle().native.alpha()

    @property
    def forgetting_(self) -> float:
        """The forgetting factor in use."""
        return self._get_handle().native.forgetting()

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the kernel and the model, with members selected by their effect on the error.

        With `forgetting` other than 1, the rows are learned in order, as a stream. If the fit
        fails or is interrupted, nothing changes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples. With a callable kernel, also a sequence of any objects.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets. Several share the members and alpha.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A sample's noise variance is alpha divided by its weight. A weight of 0 excludes it.

        Returns
        -------
        self
        """
        self._fit_new_model(X, y, sample_weight, reset=True)
        self._warn_if_empty()
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn more rows, in order. Any split of a stream into calls gives the same model.

        If a row or target is invalid, nothing changes. After Ctrl-C or an exception from the
        kernel, the model has learned a prefix of the rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples. With a callable kernel, also a sequence of any objects.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : float or array-like of shape (n_samples,), default=None
            As for `fit`.

        Returns
        -------
        self
        """
        if not self.__sklearn_is_fitted__():
            self._fit_new_model(X, y, sample_weight, reset=False)
            return self
        self._check_unchanged_parameters()
        handle = self._handle
        is_plain = sample_weight is None and not self.verbose
        if not (is_plain and handle.native.try_update(X, y, get_unnamed_feature_count(self))):
            check_target_labels(self, y)
            self._learn(handle, self._check_new(handle, X), y, sample_weight, reset=False)
        return self

    @overload
    def predict(
        self,
        X: Any,
        return_std: Literal[False] = False,
        return_cov: Literal[False] = False,
        *,
        include_noise: bool = True,
    ) -> Floats: ...

    @overload
    def predict(
        self,
        X: Any,
        return_std: bool = False,
        return_cov: bool = False,
        *,
        include_noise: bool = True,
    ) -> Any: ...

    def predict(
        self,
        X: Any,
        return_std: bool = False,
        return_cov: bool = False,
        *,
        include_noise: bool = True,
    ) -> Floats | tuple[Floats, Floats]:
        """Predict the targets of each sample.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Samples of the kind that was fitted.
        return_std : bool, default=False
            Whether to return the standard deviations too.
        return_cov : bool, default=False
            Whether to return the covariance matrix too. Not allowed with `return_std`.
        include_noise : bool, default=True
            Whether the uncertainty is that of a new observation of mean weight. If False, it is
            that of the latent function.

        Returns
        -------
        mean : ndarray of shape (n_samples,) or (n_samples, n_targets)
            With as many dimensions as the first y had.
        std : ndarray of the same shape
            Only with `return_std`.
        cov : ndarray of shape (n_samples, n_samples) or (n_samples, n_samples, n_targets)
            Only with `return_cov`.
        """
        handle = self._get_handle()
        native = handle.native
        if return_std or return_cov:
            if return_std and return_cov:
                raise ValueError("at most one of return_std and return_cov can be True")
            method = native.predict_with_std if return_std else native.predict_with_covariance
            include_noise = _checks.check_flag("include_noise", include_noise)
            samples = self._check_new(handle, X)
            means, uncertainty = call_native(method, samples, include_noise, n_jobs=self.n_jobs)
            return self._reshape_output(means), self._reshape_output(uncertainty)
        if (
            self._flat
            and (mean := native.try_predict(X, get_unnamed_feature_count(self))) is not None
        ):
            return mean
        samples = self._check_new(handle, X)
        return self._reshape_output(call_native(native.predict, samples, n_jobs=self.n_jobs))

    @classmethod
    def _get_core_parameters(cls, handle: Handle[_core.Rls]) -> dict[str, Any]:
        alpha, forgetting, fit_intercept = handle.native.parameters()
        parameters = super()._get_core_parameters(handle)
        return parameters | {
            "max_size": "auto" if handle.native.is_size_automatic() else parameters["max_size"],
            "alpha": "auto" if alpha is None else alpha,
            "forgetting": "auto" if forgetting is None else forgetting,
            "fit_intercept": fit_intercept,
        }

    def _apply_parameter(self, name: str, value: Any, fitted_value: Any) -> None:
        if (
            name == "alpha"
            and isinstance(value, Real)
            and value + self._white_noise == fitted_value
        ):
            return
        if name != "forgetting":
            super()._apply_parameter(name, value, fitted_value)
        self._handle.native.set_forgetting(_checks.check_number_or_auto(name, value))

    @classmethod
    def _from_handle(cls, handle: Handle[_core.Rls]) -> Self:
        model = super()._from_handle(handle)
        model._flat = len(handle.native.intercepts()) == 1
        return model

    def _fit_new_model(self, X: Any, y: Any, sample_weight: Any, *, reset: bool) -> None:
        alpha = _checks.check_number_or_auto("alpha", self.alpha, 0)
        parameters = (
            _checks.check_number_or_auto("forgetting", self.forgetting),
            _checks.check_flag("fit_intercept", self.fit_intercept),
        )
        handle = self._create_handle((alpha, *parameters))
        samples = self._check_training(handle, X)
        converted, white_noise = handle.convert(samples), 0.0
        if alpha is not None and isinstance(converted, list):
            white_noise = _kernel_tree.compute_white_noise(self.kernel, converted[0])
            handle = self._create_handle((alpha + white_noise, *parameters))
        flat = self._learn(handle, converted, y, sample_weight, reset=reset)
        self._set_fitted_state(handle, X, samples)
        record_target_labels(self, y)
        self._flat, self._white_noise = flat, white_noise

    def _learn(
        self,
        handle: Handle[_core.Rls],
        samples: Samples,
        y: Any,
        sample_weight: Any,
        *,
        reset: bool,
    ) -> bool:
        """Return whether y is a vector."""
        targets = check_targets(y, self)
        columns = targets[:, None] if targets.ndim == 1 else targets
        weights = check_sample_weight(sample_weight, len(targets))
        call_native(
            handle.native.learn,
            samples,
            columns,
            weights,
            reset,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        return targets.ndim == 1

    def _reshape_output(self, columns: Floats) -> Floats:
        return columns[..., 0] if self._flat else columns
