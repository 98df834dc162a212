"""Saving and loading a fitted Isomap without pickle."""

from typing import Any

from .. import _core, _saving, kernels
from .._dictionary import DictionaryFinder
from . import builtin, pickling
from .metrics import Metric, PythonMetric


def save_estimator(
    estimator: Any, model: _core.IsomapModel, metric: Metric, path: _saving.FilePath
) -> None:
    """Write `model` to `path`, with the parameters and feature names of `estimator`."""
    if isinstance(metric, PythonMetric):
        if kernels._get_native(metric.metric) is None:
            raise _saving.make_callable_error("metric", metric.metric)
        raise TypeError(
            f"cannot save metric={metric.metric!r}: this model computes the kernel in Python. "
            "Fit it again on numeric rows, or use pickle instead"
        )
    landmarks = estimator.landmarks
    if isinstance(landmarks, DictionaryFinder):
        landmarks = landmarks._to_bytes()
    description = _saving.describe_estimator(estimator, ["_single"], landmarks=landmarks)
    _saving.write_file(path, model.to_bytes(description))


def load_into(estimator: Any, path: _saving.FilePath) -> None:
    """Set the parameters and the fitted state of `estimator` from the file at `path`."""
    model = _core.IsomapModel.from_bytes(_saving.read_file(path))
    parameters, attributes = _saving.parse_description(model.description(), ["_single"])
    if isinstance(parameters.get("landmarks"), bytes):
        parameters["landmarks"] = DictionaryFinder._from_bytes(parameters["landmarks"])
    if not parameters:  # A model that was saved from Rust has no description.
        parameters = model.parameters()
        if model.has_features():
            parameters |= builtin.describe_metric(parameters["metric"])
    estimator.set_params(**parameters)
    is_float32 = bool(attributes.pop("_single", False))
    estimator.__dict__.update(attributes, n_features_in_=model.column_count())
    estimator._set_fitted_state(model, pickling.get_native_metric(model), is_float32=is_float32)
