"""Kernels: immutable, comparable, picklable callables.

``k(a, b)`` is a float for two vectors, and the Gram matrix for two 2-D arrays, dense or sparse.
``k1 + k2``, ``k1 * k2``, ``c * k`` and ``k + c`` are kernels too.

>>> from isospan.kernels import Linear, Polynomial
>>> kernel = Polynomial(coef0=1, degree=2)
>>> kernel([1, 2], [3, 4])
144.0
>>> (kernel + 2 * Linear())([[1, 0], [0, 2]], [[1, 0]]).tolist()
[[6.0], [1.0]]
"""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from . import _checks, _core
from ._arrays import Floats, as_float64
from ._parallel import get_thread_count
from ._validation import check_floats, check_row, check_rows, stack_samples

__all__ = [
    "RBF",
    "Batched",
    "HistogramIntersection",
    "Kernel",
    "Laplacian",
    "Linear",
    "Matern",
    "Offset",
    "Polynomial",
    "Product",
    "Scaled",
    "Sigmoid",
    "Sum",
    "Warped",
]

type _Function = Callable[[Any, Any], Any]
type _Gamma = float | Sequence[float] | Floats


@dataclass(frozen=True)
class Kernel:
    """The base class of the kernels here. A kernel of your own can be any callable."""

    # The Rust kernel, if any. It is not a dataclass field, so __eq__ and __repr__ ignore it.
    _native = None  # type: _core.BuiltinKernel | None

    # Makes `numpy_scalar * kernel` defer to the kernel's reflected operator.
    __array_ufunc__ = None

    def __call__(self, a: Any, b: Any) -> Any:
        """Return k(a, b), with an axis for each argument that is a matrix of rows."""
        native = self._native
        if native is None:
            raise NotImplementedError(f"{type(self).__name__} must define __call__")
        a, b = check_floats(a), check_floats(b)
        if a.ndim == b.ndim == 1 and type(a) is type(b) is np.ndarray:
            return native.value(a, b)
        left = check_row(a) if a.ndim == 1 else check_rows(a)
        right = check_row(b) if b.ndim == 1 else check_rows(b)
        gram = native.gram(left, right, (get_thread_count(), None))
        return _drop_axes(gram, a.ndim == 1, b.ndim == 1)

    def __add__(self, other: float | _Function) -> Kernel:
        if callable(other):
            return Sum(self, other)
        if not isinstance(other, Real):
            return NotImplemented
        return Offset(self, other)

    def __radd__(self, other: float | _Function) -> Kernel:
        return Sum(other, self) if callable(other) else self.__add__(other)

    def __mul__(self, other: float | _Function) -> Kernel:
        if callable(other):
            return Product(self, other)
        if not isinstance(other, Real):
            return NotImplemented
        return Scaled(self, other)

    def __rmul__(self, other: float | _Function) -> Kernel:
        return Product(other, self) if callable(other) else self.__mul__(other)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_native"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def __post_init__(self) -> None:
        """Validate the parameters and build the Rust kernel."""


class _Formula(Kernel):
    """A built-in kernel, identified by its class name, with its fields as parameters."""

    def __post_init__(self) -> None:
        formula = next(base for base in type(self).__mro__ if _Formula in base.__bases__)
        values = {entry.name: getattr(self, entry.name) for entry in fields(formula)}
        gammas = None
        if formula in (RBF, Laplacian, Matern) and hasattr(values["gamma"], "__len__"):
            gammas = _checks.check_numbers("gamma", values["gamma"])
            vars(self)["gamma"] = tuple(gammas)
            values["gamma"] = 1
        parameters = [_checks.check_number(name, value) for name, value in values.items()]
        vars(self)["_native"] = _core.BuiltinKernel(formula.__name__, [], parameters, gammas)


@dataclass(frozen=True)
class RBF(_Formula):
    """The Gaussian kernel, ``exp(-gamma |a - b|^2)``.

    Parameters
    ----------
    gamma : float or array-like of shape (n_features,), default=0.1
        Positive. An array weights each feature's term; a weight of 0 ignores the feature.
    """

    gamma: _Gamma = 0.1


@dataclass(frozen=True)
class Laplacian(_Formula):
    """The Laplacian kernel, ``exp(-gamma |a - b|_1)``.

    Parameters
    ----------
    gamma : float or array-like of shape (n_features,), default=0.1
        As for `RBF`.
    """

    gamma: _Gamma = 0.1


@dataclass(frozen=True)
class Matern(_Formula):
    """The Matern kernel of the distance r, where ``r^2 = gamma |a - b|^2``.

    Parameters
    ----------
    gamma : float or array-like of shape (n_features,), default=0.1
        As for `RBF`.
    nu : {0.5, 1.5, 2.5}, default=1.5
        The smoothness parameter.
    """

    gamma: _Gamma = 0.1
    nu: float = 1.5


@dataclass(frozen=True)
class Linear(_Formula):
    """The inner product a.b."""


@dataclass(frozen=True)
class Polynomial(_Formula):
    """(gamma a.b + coef0)^degree.

    Parameters
    ----------
    gamma : float, default=1
    coef0 : float, default=0
    degree : float, default=1
        At least 0. With a non-integer degree, a negative base is an error.
    """

    gamma: float = 1
    coef0: float = 0
    degree: float = 1


@dataclass(frozen=True)
class Sigmoid(_Formula):
    """tanh(gamma a.b + coef0), which is not positive definite.

    Parameters
    ----------
    gamma : float, default=0.1
    coef0 : float, default=-1
    """

    gamma: float = 0.1
    coef0: float = -1


@dataclass(frozen=True)
class HistogramIntersection(_Formula):
    """The sum of min(a_i, b_i). It is positive definite on nonnegative rows."""


@dataclass(frozen=True)
class Warped(Kernel):
    """A radial kernel on features that are each mapped by a piecewise linear function first.

    The kernel that `~isospan.KernelRLS` fits has this form.

    Parameters
    ----------
    kernel : RBF, Laplacian or Matern
    warps : sequence of (slope, knots, values)
        For each feature, the map ``slope * x + np.interp(x, knots, values)``.
    """

    kernel: RBF | Laplacian | Matern
    warps: Sequence[tuple[float, Sequence[float], Sequence[float]]] = field(repr=False)

    def __post_init__(self) -> None:
        native = _get_native(self.kernel)
        if native is None or not isinstance(self.kernel, RBF | Laplacian | Matern):
            raise TypeError(f"kernel must be an RBF, Laplacian or Matern, not {self.kernel!r}")
        warps = tuple(
            (float(slope), tuple(map(float, knots)), tuple(map(float, values)))
            for slope, knots, values in self.warps
        )
        vars(self).update(warps=warps, _native=native.warped(warps))


class _Composite(Kernel):
    """A function of the values of other kernels, which runs in Rust if they all do."""

    def _get_operands(self) -> dict[str, _Function]:
        names = ("k1", "k2") if isinstance(self, Sum | Product) else ("kernel",)
        return {name: getattr(self, name) for name in names}

    def _combine(self, values: list[Any]) -> Any:
        raise NotImplementedError

    def _build_native(self, parts: list[_core.BuiltinKernel]) -> _core.BuiltinKernel:
        raise NotImplementedError

    def __post_init__(self) -> None:
        for name, part in self._get_operands().items():
            _require_callable(name, part)
        natives = [_get_native(part) for part in self._get_operands().values()]
        if all(natives):
            vars(self)["_native"] = self._build_native(list(filter(None, natives)))

    def __call__(self, a: Any, b: Any) -> Any:
        if self._native is not None:
            return super().__call__(a, b)
        return self._combine(
            [_wrap_sklearn_kernel(part)(a, b) for part in self._get_operands().values()]
        )


@dataclass(frozen=True)
class Offset(_Composite):
    """Another kernel plus a constant, as ``kernel + offset`` gives.

    Parameters
    ----------
    kernel : callable
    offset : float, default=0.01
    """

    kernel: _Function
    offset: float = 0.01

    def __post_init__(self) -> None:
        offset = _checks.check_number("offset", self.offset)
        _checks.require(math.isfinite(offset), "offset", "finite", offset)
        super().__post_init__()

    def _combine(self, values: list[Any]) -> Any:
        return values[0] + self.offset

    def _build_native(self, parts: list[_core.BuiltinKernel]) -> _core.BuiltinKernel:
        return parts[0].offset(float(self.offset))


@dataclass(frozen=True)
class Scaled(_Composite):
    """A multiple of another kernel, as ``factor * kernel`` gives.

    Parameters
    ----------
    kernel : callable
    factor : float
        Positive.
    """

    kernel: _Function
    factor: float

    def __post_init__(self) -> None:
        factor = _checks.check_number("factor", self.factor)
        _checks.require(0 < factor < math.inf, "factor", "positive and finite", factor)
        super().__post_init__()

    def _combine(self, values: list[Any]) -> Any:
        return self.factor * values[0]

    def _build_native(self, parts: list[_core.BuiltinKernel]) -> _core.BuiltinKernel:
        return _core.BuiltinKernel("Scaled", parts, [float(self.factor)], None)


@dataclass(frozen=True)
class Sum(_Composite):
    """The sum of two kernels, as ``k1 + k2`` gives.

    Parameters
    ----------
    k1, k2 : callable
    """

    k1: _Function
    k2: _Function

    def _combine(self, values: list[Any]) -> Any:
        return values[0] + values[1]

    def _build_native(self, parts: list[_core.BuiltinKernel]) -> _core.BuiltinKernel:
        return _core.BuiltinKernel("Sum", parts, [], None)


@dataclass(frozen=True)
class Product(_Composite):
    """The product of two kernels, as ``k1 * k2`` gives.

    Parameters
    ----------
    k1, k2 : callable
    """

    k1: _Function
    k2: _Function

    def _combine(self, values: list[Any]) -> Any:
        return values[0] * values[1]

    def _build_native(self, parts: list[_core.BuiltinKernel]) -> _core.BuiltinKernel:
        return _core.BuiltinKernel("Product", parts, [], None)


@dataclass(frozen=True)
class Batched(Kernel):
    """A kernel that is computed a block at a time.

    Parameters
    ----------
    function : callable
        ``function(A, B)`` returns a ``len(A)`` by ``len(B)`` Gram block, as scikit-learn's pairwise
        kernel functions do. A and B are float64 matrices if all their samples are rows of one
        length, and otherwise lists.
    """

    function: _Function

    def __post_init__(self) -> None:
        _require_callable("function", self.function)

    def __call__(self, a: Any, b: Any) -> Any:
        (left, left_is_sample), (right, right_is_sample) = _as_block(a), _as_block(b)
        return _drop_axes(self._compute_gram(left, right), left_is_sample, right_is_sample)

    def _compute_gram(self, A: Any, B: Any) -> Floats:
        gram = check_floats(self.function(A, B))
        shape = tuple(len(side) if isinstance(side, list) else side.shape[0] for side in (A, B))
        if gram.shape != shape:
            raise ValueError(f"a Batched function must return shape {shape}, not {gram.shape}")
        return as_float64(gram.toarray() if sparse.issparse(gram) else gram)


def _get_native(kernel: object) -> _core.BuiltinKernel | None:
    """Return the Rust kernel, or None if there is none or a subclass overrides ``__call__``."""
    unchanged = (Kernel.__call__, _Composite.__call__)
    if isinstance(kernel, Kernel) and type(kernel).__call__ in unchanged:
        return kernel._native
    return None


def _wrap_sklearn_kernel(kernel: Any) -> Any:
    """Wrap a scikit-learn Gaussian process kernel in `Batched`; return others unchanged."""
    # The module is slow to import, and is already loaded if `kernel` is one of its classes.
    module = sys.modules.get("sklearn.gaussian_process.kernels")
    return Batched(kernel) if module and isinstance(kernel, module.Kernel) else kernel


def _require_callable(name: str, value: object) -> None:
    if isinstance(value, type):
        raise TypeError(f"{name} must be an instance, such as {value.__name__}(), not a class")
    if not callable(value):
        raise TypeError(f"{name} must be a callable of two arguments, not {value!r}")


def _as_block(x: Any) -> tuple[Any, bool]:
    """Return x as a block, and whether it was a single sample."""
    if sparse.issparse(x) or hasattr(x, "columns") or getattr(x, "ndim", 0) == 2:
        return (check_floats(x), False) if len(x.shape) == 2 else (stack_samples([x]), True)
    single = stack_samples([x])
    if isinstance(single, list) and isinstance(x, list | np.ndarray):
        return stack_samples(list(x)), False
    return single, True


def _drop_axes(gram: Floats, first: bool, second: bool) -> Any:
    if first and second:
        return float(gram[0, 0])
    return gram[0 if first else slice(None), 0 if second else slice(None)]
