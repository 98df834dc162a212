"""The fitted state in an Isomap's pickle: the serialized native model, and the Python metric."""

from typing import Any

from .. import _core
from .._validation import Samples
from . import builtin
from .metrics import Metric, Precomputed, PythonMetric, RustMetric

_FITTED_METRICS = ("seuclidean", "mahalanobis")


def get_metric_state(metric: Metric) -> dict[str, Any]:
    """Return the state that the native model lacks, without any private class of this package."""
    if isinstance(metric, PythonMetric):
        return {**vars(metric), "training": metric.training.data}
    return {"training": None}


def get_native_metric(model: _core.IsomapModel) -> Metric:
    """Return the metric of a model whose distances are not computed in Python."""
    return RustMetric() if model.has_features() else Precomputed()


def restore_model(state: dict[str, Any]) -> tuple[_core.IsomapModel, Metric]:
    """Return the model and the metric of an estimator's state, of any version."""
    model_bytes, metric_state = state["_model"], state["_metric"]
    if metric_state["training"] is None:
        model = _core.IsomapModel.from_bytes(model_bytes)
        return model, get_native_metric(model)
    training = Samples(metric_state["training"])
    if not isinstance(metric_state["metric"], str):
        return _core.IsomapModel.from_bytes(model_bytes), PythonMetric(
            **{**metric_state, "training": training}
        )
    # In version 1, Python computed most named metrics, so it stored their rows and parameters.
    metric = builtin.parse_metric(metric_state["metric"], 2, metric_state["params"])
    has_fitted_params = metric_state["metric"] in _FITTED_METRICS and not state["metric_params"]
    model = _core.IsomapModel.from_bytes_and_rows(
        model_bytes, training.as_native_rows(), metric, has_fitted_params
    )
    return model, RustMetric()
