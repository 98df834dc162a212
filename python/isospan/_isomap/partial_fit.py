"""Updates of the Python-side metric and landmarks for `Isomap.partial_fit`."""

import copy
from typing import Any

import numpy as np
from scipy import sparse

from .. import _core
from .._dictionary import DictionaryFinder
from .._validation import Samples, are_samples_equal, check_row_indices
from .metrics import Metric, PythonMetric
from .settings import Settings, fill_finder


def supports_partial_fit(estimator: Any) -> bool:
    """Return True, or raise AttributeError with the reason, for `available_if`."""
    if isinstance(estimator.metric, str) and estimator.metric == "precomputed":
        raise AttributeError(
            "partial_fit cannot add rows under metric='precomputed', since a model does not "
            "keep the distances among its rows. Call fit with the whole matrix."
        )
    return True


def get_metric_parameters(estimator: Any) -> dict[str, Any]:
    """Return a shallow copy of the parameters of `estimator` that define its distance."""
    extra = {f"metric_params[{key!r}]": v for key, v in (estimator.metric_params or {}).items()}
    return {"metric": estimator.metric, "p": estimator.p, **extra}


def check_metric_unchanged(fitted: dict[str, Any], current: dict[str, Any]) -> None:
    """Raise ValueError if two results of `get_metric_parameters` differ."""
    for name in fitted | current:
        old, new = fitted.get(name), current.get(name)
        are_nan = all(isinstance(value, float) and np.isnan(value) for value in (old, new))
        if not (old is new or are_nan or are_samples_equal(old, new)):
            raise ValueError(
                f"{name} has been changed since the fit, from {old!r} to {new!r}, "
                "so partial_fit cannot add rows; call fit with all rows"
            )


def extend_metric(metric: Metric, new: Samples) -> Metric:
    """Return `metric` with the samples `new` appended to its training samples."""
    if not isinstance(metric, PythonMetric):
        return metric
    return PythonMetric(metric.metric, metric.params, metric.training.concatenate(new))


def update_landmarks(
    settings: Settings, landmarks: Any, model: _core.IsomapModel, metric: Metric, new: Samples
) -> None:
    """Set the landmarks in `settings` for adding the samples `new` to `model`."""
    previous = model.landmarks()
    rows = [] if previous is None else previous.tolist()
    if isinstance(landmarks, DictionaryFinder):
        finder = copy.copy(landmarks)
        finder.clear()
        # The finder's members come first, followed by any that the core sampled.
        rows = rows[: finder.max_size]
        members = _get_training_samples(model, metric, rows, like=new)
        retained = [row for row, member in zip(rows, members, strict=True) if finder.add(member)]
        first_new = model.row_count()
        settings.landmark_rows = retained + [first_new + row for row in fill_finder(finder, new)]
    elif np.iterable(landmarks) and not isinstance(landmarks, str):
        indices = np.asarray(list(landmarks))
        indices = np.flatnonzero(indices) if indices.dtype == bool else indices
        if indices.size and indices.min() >= 0:
            settings.landmark_rows = check_row_indices(
                indices, model.row_count() + len(new), "landmarks"
            )
        else:
            # Negative indices refer to the first fit, or the iterator is exhausted.
            settings.landmark_rows = rows[: len(indices) or None]
    else:
        settings.set_landmarks(landmarks, new)


def _get_training_samples(
    model: _core.IsomapModel, metric: Metric, rows: list[int], like: Samples
) -> Any:
    if metric.training is not None:
        return metric.training.take(np.array(rows, dtype=np.intp))
    selected = sparse.csr_array(model.training_rows(rows), shape=(len(rows), like.column_count))
    return selected if sparse.issparse(like.data) else selected.toarray()
