"""Model files without pickle: file I/O, and the JSON *description* of an estimator.

A description holds the parameters and the attributes that exist only in Python, such as feature
names. The Rust formats store it as an opaque string, which is empty in a model saved from Rust.
"""

import base64
import dataclasses
import json
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from . import _core, kernels
from ._validation import FEATURE_ATTRIBUTES

type FilePath = str | os.PathLike[str]

# Saved for every estimator that has them. `set_output` stores its choice in the last.
_COMMON_ATTRIBUTES = (*FEATURE_ATTRIBUTES, "_target_labels", "_sklearn_output_config")
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def write_file(path: FilePath, data: bytes) -> None:
    """Write a file atomically: a failure raises OSError and leaves an existing file intact."""
    _core.write_file(os.fsdecode(path), data)


def read_file(path: FilePath) -> bytes:
    """Return the contents of a file."""
    return Path(os.fsdecode(path)).read_bytes()


def describe_estimator(estimator: Any, attributes: Iterable[str] = (), **replaced: Any) -> str:
    """Serialize the parameters, the feature names and the named `attributes` of `estimator`.

    `replaced` overrides parameters. Raises TypeError for a value that only pickle can serialize.
    """
    parameters = {**estimator.get_params(deep=False), **replaced}
    state = vars(estimator)
    names = [name for name in (*_COMMON_ATTRIBUTES, *attributes) if name in state]
    return describe_values(parameters, {name: state[name] for name in names})


def describe_values(parameters: dict[str, Any], attributes: dict[str, Any]) -> str:
    """Serialize `parameters` and `attributes` as a description."""
    description = {
        "parameters": {name: _encode(name, value) for name, value in parameters.items()},
        "attributes": {name: _encode(name, value) for name, value in attributes.items()},
    }
    return json.dumps(description, allow_nan=False, separators=(",", ":"))


def parse_description(
    description: str, attributes: Iterable[str] = ()
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the parameters, and the feature names and named `attributes` that are present.

    Both are empty for a model saved from Rust. Raises ValueError if the description is corrupt.
    """
    if not description:
        return {}, {}
    names = (*_COMMON_ATTRIBUTES, *attributes)
    try:
        parts = json.loads(description)
        parameters = {name: _decode(value) for name, value in parts["parameters"].items()}
        state = {name: _decode(value) for name, value in parts["attributes"].items()}
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise ValueError(f"the saved parameters are corrupt: {error}") from error
    return parameters, {name: state[name] for name in names if name in state}


def check_pickle_version(name: str, version: int, max_version: int) -> None:
    """Reject a pickle of the class `name` whose format `version` exceeds `max_version`."""
    if version > max_version:
        raise ValueError(
            f"the pickled {name} has format version {version}, and this isospan reads "
            f"up to version {max_version}; a newer pickle needs a newer isospan"
        )


def make_callable_error(name: str, value: object) -> TypeError:
    """Return the error for the parameter `name`, whose `value` is a Python callable."""
    return TypeError(
        f"cannot save {name}={value!r}: the file holds only data, and cannot hold a Python "
        "callable. Use a built-in one, or use pickle instead"
    )


def _encode(name: str, value: Any) -> Any:
    """Return `value` as JSON. A type that JSON lacks becomes ``{type tag: content}``."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": repr(value)}
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, list):
        return [_encode(name, item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(name, list(value))}
    if isinstance(value, range):
        return {"range": [value.start, value.stop, value.step]}
    if isinstance(value, dict):
        return {"dict": [_encode(name, [key, item]) for key, item in value.items()]}
    if isinstance(value, bytes):
        return {"bytes": base64.b64encode(value).decode()}
    if isinstance(value, np.random.Generator):
        return {"generator": _encode(name, value.bit_generator.state)}
    if isinstance(value, np.random.RandomState):
        return {"random_state": _encode(name, value.get_state(legacy=False))}
    if kernels._get_native(value) is not None:
        return {"kernel": _encode_kernel(name, value)}
    if callable(value):
        raise make_callable_error(name, value)
    if hasattr(value, "__array__") and (array := np.asarray(value)).dtype.kind in "biufUO":
        kind = "U" if array.dtype.kind == "U" else array.dtype.name
        return {"array": [kind, list(array.shape), _encode(name, array.ravel().tolist())]}
    raise TypeError(
        f"cannot save {name}: the file cannot hold a {type(value).__name__}; use pickle instead"
    )


def _encode_kernel(name: str, kernel: Any) -> list[Any]:
    """Return [class name, fields]. A subclass of a built-in kernel is saved as its base class."""
    public = next(base for base in type(kernel).__mro__ if base.__module__ == kernels.__name__)
    fields = [getattr(kernel, field.name) for field in dataclasses.fields(public)]
    return [public.__name__, _encode(name, fields)]


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, encoded),) = value.items()
    content = _decode(encoded)
    match kind, content:
        case "float", str():
            return float(content)
        case "tuple", list():
            return tuple(content)
        case "range", [start, stop, step]:
            return range(start, stop, step)
        case "dict", list():
            return dict(content)
        case "bytes", str():
            return base64.b64decode(content)
        case "generator", dict():
            return np.random.Generator(_decode_bit_generator(content))
        case "random_state", dict():
            state = np.random.RandomState(_decode_bit_generator(content))
            state.set_state(content)
            return state
        case "kernel", [name, list(fields)] if name in kernels.__all__:
            return getattr(kernels, name)(*fields)
        case "array", [str(dtype), shape, list(items)] if dtype == "U" or dtype in np.sctypeDict:
            return np.array(items, dtype=dtype).reshape(shape)
    raise ValueError(f"a value with the type tag {kind!r} cannot be read")


def _decode_bit_generator(state: Any) -> Any:
    name = state["bit_generator"]
    if name not in _BIT_GENERATORS:
        raise ValueError(f"{name!r} is not one of NumPy's generators")
    generator = getattr(np.random, name)()
    generator.state = state
    return generator
