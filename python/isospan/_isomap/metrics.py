"""The three kinds of metric, and the input that each passes to the core."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from .. import _kernel_tree, kernels
from .._arrays import Floats, NativeRows
from .._validation import Samples, copy_nested
from . import builtin, callables

NAMES = builtin.NAMES | {"precomputed"}

# Values per side of a kernel's tile, and the minimum and maximum rows per side.
_TILE_VALUES, _TILE_SIDES = 2**18, (8, 512)
# Pairs per tile of a callable metric. Cancellation is checked between tiles.
_PAIRS_PER_CALL = 1024


@dataclass
class Features:
    """Feature rows. `metric` is None for query rows, because the fitted model holds it."""

    features: NativeRows
    metric: builtin.BuiltinMetric | None


@dataclass
class Distances:
    """A matrix of distances to the training samples."""

    distances: NativeRows


@dataclass
class Callback:
    """Samples whose distances to the training samples come from a Python callback."""

    row_count: int
    rows: NativeRows | None  # Numeric training rows, which the core deduplicates.
    compute_tile: callables.TileFunction
    tile_shape: tuple[int, int]


@dataclass
class RustMetric:
    """A metric that the core computes. A fitted model holds it, and the training rows."""

    metric: builtin.BuiltinMetric | None = None
    training = None

    def input(self, samples: Samples, *, fitting: bool = False) -> Features:
        """Return the core's input for the training samples if `fitting`, else for queries."""
        return Features(samples.as_native_rows(), self.metric if fitting else None)


class Precomputed:
    """The samples are their distances to the training samples."""

    training = None

    def input(self, samples: Samples, *, fitting: bool = False) -> Distances:
        """Return the core's input for the training samples if `fitting`, else for queries."""
        return Distances(samples.as_native_rows())


@dataclass
class PythonMetric:
    """A function of two samples, or a kernel, with the training samples that it is called on."""

    metric: Any
    params: dict[str, Any]
    training: Samples
    diagonal: Floats | None = None  # For a kernel, k(x, x) of each training sample.

    def input(self, samples: Samples, *, fitting: bool = False) -> Callback:
        """Return the core's input for the training samples if `fitting`, else for queries."""
        samples = self.training if fitting else samples
        samples.check_finite()
        if sparse.issparse(samples.data) and not _kernel_tree.accepts_sparse(self.metric):
            raise TypeError("a scikit-learn kernel does not take sparse input; pass X.toarray()")
        rows = samples.as_native_rows() if fitting and not samples.are_objects else None
        if not isinstance(self.metric, kernels.Kernel):
            function = partial(self.metric, **self.params) if self.params else self.metric
            compute_tile = callables.make_pairwise(function, samples, self.training)
            return Callback(len(samples), rows, compute_tile, (1, _PAIRS_PER_CALL))
        if self.diagonal is None:
            self.diagonal = callables.compute_diagonal(self.metric, self.training)
        query_diagonal = (
            self.diagonal if fitting else callables.compute_diagonal(self.metric, samples)
        )
        gram_tile = callables.make_gram(self.metric, samples, self.training)
        compute_tile = callables.make_kernel_distance(
            gram_tile, query_diagonal, self.diagonal, are_distinct=rows is not None
        )
        column_count = 1 if samples.are_objects else samples.column_count
        side = int(np.clip(_TILE_VALUES // column_count, *_TILE_SIDES))
        return Callback(len(samples), rows, compute_tile, (side, side))


type Metric = RustMetric | Precomputed | PythonMetric


def fit_metric(metric: Any, p: float, params: dict[str, Any] | None, samples: Samples) -> Metric:
    """Return a validated metric for the training `samples`, without aliasing its arguments."""
    if isinstance(metric, str):
        if metric == "precomputed":
            return Precomputed()
        return RustMetric(builtin.parse_metric(metric, p, params or {}))
    metric = kernels._wrap_sklearn_kernel(metric)
    while type(metric) is kernels.Offset and isinstance(metric.kernel, kernels.Kernel):
        metric = metric.kernel  # A constant cancels in the distance.
    if not samples.are_objects and (kernel := kernels._get_native(metric)):
        return RustMetric(builtin.BuiltinMetric(None, kernel=kernel))
    return PythonMetric(metric, copy_nested(dict(params or {})), samples.copy())
