"""Conversion between `metric` and `metric_params`, and the metrics that the core computes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _checks, _core, _kernel_tree
from .._arrays import Floats
from .._checks import InvalidParameterError

# For each name and alias: the field of `BuiltinMetric` for each key of `metric_params`.
_FIELDS = {
    name: {key: field for field, key in parameters}
    for name, parameters in _core.get_metric_table().items()
}
NAMES: frozenset[str] = frozenset(_FIELDS)


@dataclass
class BuiltinMetric:
    """The core's `Metric` and `MetricParams`. The core validates their ranges and sizes."""

    name: str | None  # None for a kernel.
    p: float = 2.0
    weights: list[float] | None = None
    variances: list[float] | None = None
    covariance: Floats | None = None
    inverse_covariance: Floats | None = None
    periods: list[float] | None = None
    missing_value: float | None = None
    squared: bool = False
    kernel: _core.BuiltinKernel | None = None


def parse_metric(name: str, p: float, params: dict[str, Any]) -> BuiltinMetric:
    """Return the metric `name`, one of `NAMES`, with the estimator's `p` and `metric_params`."""
    fields = _FIELDS[name]
    params = {key: value for key, value in params.items() if value is not None}
    if name == "nan_euclidean":
        params.pop("copy", None)  # scikit-learn's option to overwrite X, which is never modified.
    for key in params.keys() - fields:
        accepted = f"only {' and '.join(map(repr, fields))}" if fields else "nothing"
        raise InvalidParameterError(
            f"metric={name!r} takes {accepted} in metric_params, not {key!r}"
        )
    if "VI" in params:
        params.pop("V", None)
    if "p" in fields:
        params.setdefault("p", p)
    values = {fields[key]: _parse_value(fields[key], key, value) for key, value in params.items()}
    metric = BuiltinMetric(name, **values)
    if name == "wminkowski" and metric.weights is not None:
        metric.weights = (np.abs(metric.weights) ** metric.p).tolist()
    return metric


def describe_metric(values: dict[str, Any]) -> dict[str, Any]:
    """Return the estimator's `metric`, `p` and `metric_params` for the core's metric fields."""
    if values["kernel"] is not None:
        return {"metric": _kernel_tree.build_kernel(values["kernel"])}
    params = {
        key: np.array(value) if isinstance(value, list) else value
        for key, field in _FIELDS[values["name"]].items()
        if (value := values[field]) is not None
    }
    # As in scikit-learn, the estimator's own `p` is at least 1.
    power = {"p": params.pop("p")} if params.get("p", 0) >= 1 else {}
    return {"metric": values["name"], **power, "metric_params": params or None}


def _parse_value(field: str, key: str, value: Any) -> Any:
    match field:
        case "p":
            return _checks.check_number(key, value)
        case "missing_value":
            number = _checks.check_number(key, value)
            return None if np.isnan(number) else number
        case "squared":
            return _checks.check_flag(key, value)
        case "covariance" | "inverse_covariance":
            return _parse_array(key, value, 2, "a square matrix")
        case _:
            return _parse_array(key, value, 1, "a number for each column").tolist()


def _parse_array(key: str, value: Any, ndim: int, expected: str) -> Floats:
    try:
        array = np.array(value, ndmin=ndim)
        is_valid = array.ndim == ndim and array.dtype.kind in "biufO"
        array = array.astype(np.float64) if is_valid else array
    except TypeError, ValueError:
        is_valid = False
    _checks.require(is_valid, f"metric_params[{key!r}]", expected, value)
    return array
