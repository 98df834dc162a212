"""The scikit-learn regressor interface of `KernelRLS`."""

from typing import Any

from sklearn.base import MultiOutputMixin, RegressorMixin

from .._validation import check_target_labels, check_targets


class MultiOutputRegressorMixin(MultiOutputMixin, RegressorMixin):  # type: ignore[misc]
    """A regressor that validates the targets of `score`, and requests `sample_weight`."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination, R^2, of the predictions.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Samples of the kind that was fitted.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The true targets. A frame must have the columns of the fitted one, in the same order.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each sample.

        Returns
        -------
        float
            The mean over the targets; 1 at best.
        """
        check_target_labels(self, y)
        return float(super().score(X, check_targets(y, self), sample_weight))

    def get_metadata_routing(self) -> Any:
        """Return the metadata requests. As in scikit-learn's regressors, weights are requested.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRequest
        """
        requests = super().get_metadata_routing()
        for method in (requests.fit, requests.partial_fit, requests.score):
            method.add_auto_request("sample_weight")
        return requests
