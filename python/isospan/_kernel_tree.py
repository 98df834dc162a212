"""Functions that traverse a kernel and the kernels of which it is composed."""

from dataclasses import fields, replace
from typing import Any, cast

from sklearn.base import clone

from . import _core, kernels
from ._validation import stack_samples
from .kernels import (
    RBF,
    Batched,
    Kernel,
    Offset,
    Warped,
    _Composite,
    _Function,
    _get_native,
    _wrap_sklearn_kernel,
)


def accepts_sparse(kernel: object) -> bool:
    """Return False if `kernel` is or contains a scikit-learn Gaussian process kernel."""
    if isinstance(kernel, _Composite):
        return all(map(accepts_sparse, kernel._get_operands().values()))
    function = kernel.function if isinstance(kernel, Batched) else kernel
    return _wrap_sklearn_kernel(function) is function


def compute_white_noise(kernel: Any, sample: Any) -> float:
    """Return the variance of the ``WhiteKernel`` terms of scikit-learn's in `kernel`, at `sample`.

    Such a term appears in ``diag(X)`` but not in ``kernel(X, Y)``, through which models see it.
    """

    def evaluate(part: Any) -> tuple[float, float]:
        if isinstance(part, _Composite):
            pairs = [evaluate(operand) for operand in part._get_operands().values()]
            noisy, plain = (part._combine(list(values)) for values in zip(*pairs, strict=True))
            return noisy, plain
        plain = _wrap_sklearn_kernel(part)(sample, sample)
        return part.diag(stack_samples([sample]))[0] if _has_sklearn_part(part) else plain, plain

    noisy, plain = evaluate(kernel) if _has_sklearn_part(kernel) else (0, 0)
    # The two are computed differently, so they may differ by rounding.
    return float(noisy - plain) if noisy - plain > 1e-14 * abs(plain) else 0.0


def _has_sklearn_part(kernel: Any) -> bool:
    if isinstance(kernel, _Composite):
        return any(map(_has_sklearn_part, kernel._get_operands().values()))
    return _wrap_sklearn_kernel(kernel) is not kernel


def get_block_function(kernel: object) -> _Function | None:
    """Return the Gram block function of a batched Python kernel, or None for other kernels."""
    kernel = _wrap_sklearn_kernel(kernel)
    if isinstance(kernel, Batched):
        return kernel._compute_gram
    if not isinstance(kernel, _Composite) or type(kernel).__call__ is not _Composite.__call__:
        return None
    parts = kernel._get_operands().values()
    functions = [part if _get_native(part) else get_block_function(part) for part in parts]
    if kernel._native is not None or None in functions:
        return None
    return lambda A, B: kernel._combine([function(A, B) for function in functions if function])


def apply_nested_params(params: dict[str, Any], name: str, current: Any) -> dict[str, Any]:
    """Return `params` with nested keys such as ``<name>__gamma`` merged into a new kernel."""
    prefix = f"{name}__"
    plain = {key: value for key, value in params.items() if not key.startswith(prefix)}
    nested = {key.removeprefix(prefix): params[key] for key in params.keys() - plain}
    if nested:
        kernel = plain.get(name, current)
        plain[name] = _replace_params(RBF() if kernel is None else kernel, nested)
    return plain


def _replace_params(kernel: Any, params: dict[str, Any]) -> Any:
    """Return a copy of `kernel` with `params` replaced; ``__`` separates nested names."""
    if not isinstance(kernel, Kernel):
        if not hasattr(kernel, "set_params"):
            raise ValueError(f"{kernel!r} has no parameter {min(params)!r}")
        return clone(kernel).set_params(**params)
    for path, value in sorted(params.items()):
        name, _, rest = path.partition("__")
        if name not in (entry.name for entry in fields(kernel)):
            raise ValueError(f"{kernel!r} has no parameter {name!r}")
        changed = _replace_params(getattr(kernel, name), {rest: value}) if rest else value
        kernel = replace(kernel, **{name: changed})
    return kernel


def build_kernel(description: _core.KernelDescription) -> Kernel:
    """Return the kernel that the Rust core describes."""
    name, parts, parameters, gammas, warps, offsets = description
    arguments = parameters if gammas is None else [gammas, *parameters[1:]]
    kernel = getattr(kernels, name)(*map(build_kernel, parts), *arguments)
    if warps is not None:
        kernel = Warped(kernel, warps)
    for offset in offsets:
        kernel = Offset(kernel, offset)
    return cast("Kernel", kernel)
