"""Validation of the estimator's parameters, and their conversion to the core's settings."""

import copy
import sys
from collections.abc import Hashable
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import numpy as np
from scipy import sparse

from .. import _checks, _core, kernels
from .._arrays import as_float64
from .._checks import require
from .._dictionary import DictionaryFinder
from .._validation import Samples, check_row_indices, split_samples
from .metrics import NAMES

_SOLVERS = ("auto", "arpack", "dense")
_PATH_METHODS = ("auto", "FW", "D")
_ALGORITHMS = ("auto", "brute", "kd_tree", "ball_tree", "approximate")
_DISCONNECTED = ("bridge", "bridge_all", "largest", "raise")
_REFINEMENTS = ("local", "global")

# The tolerance for eigen_solver="dense": about the limit of float64.
_FULL_PRECISION = 1e-12


@dataclass
class Settings:
    """Validated parameters. A count of None means "auto", or a radius graph if `radius` is set."""

    n_neighbors: int | None
    radius: float | None
    n_components: int | None
    approximate: bool
    disconnected: str
    mutual: bool
    conformal: bool
    refine: str | None
    max_memory: int
    path_method: str
    accuracy: float | None
    max_passes: int | None
    auto_landmarks: bool = False
    landmark_count: int | None = None
    landmark_rows: list[int] | None = None

    @classmethod
    def from_estimator(cls, model: Any) -> Settings:
        """Validate every parameter of `model` except `landmarks`."""
        check_metric(model.metric, model.metric_params)
        _checks.check_number("p", model.p, 1)
        jobs = model.n_jobs
        require(jobs is None or _checks.is_integer(jobs), "n_jobs", "an integer or None", jobs)
        has_count = model.n_neighbors is not None and not _checks.is_auto(model.n_neighbors)
        if has_count and model.radius is not None:
            raise ValueError(
                "Both n_neighbors and radius are provided. "
                f"For a radius graph, use Isomap(radius={model.radius}, n_neighbors=None)"
            )
        if model.n_neighbors is None and model.radius is None:
            raise ValueError("One of n_neighbors and radius must be given")
        neighbors = radius = passes = None
        if model.radius is None:
            neighbors = _checks.check_count_or_auto("n_neighbors", model.n_neighbors)
        else:
            radius = _checks.check_number("radius", model.radius, 0)
        if model.max_iter is not None:
            passes = _checks.check_count("max_iter", model.max_iter)
        tolerance = _checks.check_number("tol", model.tol, 0)
        dense = _checks.check_option("eigen_solver", model.eigen_solver, _SOLVERS) == "dense"
        algorithm = _checks.check_option(
            "neighbors_algorithm", model.neighbors_algorithm, _ALGORITHMS
        )
        refine = model.refine
        is_known = refine is None or (isinstance(refine, str) and refine in _REFINEMENTS)
        require(is_known, "refine", f"None or one of {_REFINEMENTS}", refine)
        return cls(
            n_neighbors=neighbors,
            radius=radius,
            n_components=_checks.check_count_or_auto("n_components", model.n_components),
            approximate=algorithm == "approximate",
            disconnected=_checks.check_option("disconnected", model.disconnected, _DISCONNECTED),
            mutual=_checks.check_flag("mutual", model.mutual),
            conformal=_checks.check_flag("conformal", model.conformal),
            refine=refine,
            max_memory=int(
                min(_checks.check_number("max_memory", model.max_memory, 0), sys.maxsize)
            ),
            path_method=_checks.check_option("path_method", model.path_method, _PATH_METHODS),
            accuracy=_FULL_PRECISION if dense else tolerance or None,
            max_passes=None if dense else passes,
        )

    def set_landmarks(self, landmarks: Any, samples: Samples) -> None:
        """Validate and set `landmarks`. A finder is copied, and filled from `samples`."""
        if isinstance(landmarks, DictionaryFinder):
            self.landmark_rows = _select_landmark_rows(copy.copy(landmarks), samples)
        elif np.iterable(landmarks) and not isinstance(landmarks, str):
            self.landmark_rows = check_row_indices(landmarks, len(samples), "landmarks")
        elif isinstance(landmarks, str) and landmarks == "auto":
            self.auto_landmarks = True
        elif landmarks is not None:
            others = ", 'auto', row indices or a finder"
            self.landmark_count = _checks.check_count("landmarks", landmarks, alternatives=others)


def _select_landmark_rows(finder: DictionaryFinder, training: Samples) -> list[int]:
    """Fill `finder`, and return its members' row indices. Members not in `training` are dropped."""
    X, rows = training.data, []
    if len(finder):
        members, samples = list(finder), split_samples(X)
        index = {_hash_sample(sample): row for row, sample in reversed(list(enumerate(samples)))}
        finder.clear()
        found = (index.get(_hash_sample(member)) for member in members)
        rows = [row for row in found if row is not None and finder.add(samples[row])]
    return [*rows, *fill_finder(finder, training)]


def fill_finder(finder: DictionaryFinder, samples: Samples) -> list[int]:
    """Fill `finder` from `samples`, and return the row indices of the added members."""
    X = samples.data
    # Sorting the rows makes tie-breaking independent of the row order.
    order = (
        np.arange(len(X))
        if samples.are_objects
        else _core.find_unique_rows(samples.as_native_rows())
    )
    added = finder.fill(X if samples.are_objects else X[order], strategy="max_error")
    rows: list[int] = order[added].tolist()
    return rows


def _hash_sample(sample: Any) -> Hashable:
    if sparse.issparse(sample) or isinstance(sample, np.ndarray):
        row = sample.toarray() if sparse.issparse(sample) else sample
        if row.dtype.kind in "biuf":
            return blake2b(as_float64(row).ravel().tobytes()).digest()
    return sample if isinstance(sample, Hashable) else repr(sample)


def check_metric(metric: Any, params: Any) -> None:
    """Raise ValueError for an unknown `metric`, or for `params` that it cannot take."""
    is_known = metric in NAMES if isinstance(metric, str) else callable(metric)
    expected = f"a callable, a kernel or one of {sorted(NAMES)}"
    require(is_known and not isinstance(metric, type), "metric", expected, metric)
    require(params is None or isinstance(params, dict), "metric_params", "a dict", params)
    is_kernel = isinstance(kernels._wrap_sklearn_kernel(metric), kernels.Kernel)
    require(not (is_kernel and params), "metric_params", "None for a kernel", params)
