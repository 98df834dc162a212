"""Validation of scalar parameters. Each check returns the value as the Rust core takes it."""

import hashlib
from collections.abc import Collection
from numbers import Integral, Real

import numpy as np

type RandomState = int | str | np.random.Generator | np.random.RandomState | None

# Counts are clamped to this. No in-memory size reaches it, and the core can add to it in a usize.
_MAX_COUNT = 2**62


class InvalidParameterError(ValueError, TypeError):
    """A parameter of the wrong type or value. Subclasses both errors, as scikit-learn's does."""


def require(condition: bool, name: str, expected: str, value: object) -> None:
    """Raise "{name} must be {expected}, not {value}" unless `condition` holds."""
    if not condition:
        raise InvalidParameterError(f"{name} must be {expected}, not {value!r}")


def is_integer(value: object) -> bool:
    """Return whether `value` is a Python or NumPy integer other than a boolean."""
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_auto(value: object) -> bool:
    """Return whether `value` is "auto". On an array, ``==`` would compare elementwise."""
    return isinstance(value, str) and value == "auto"


def check_count(name: str, value: object, minimum: int = 1, *, alternatives: str = "") -> int:
    """Return an integer >= `minimum`. `alternatives`, such as " or 'auto'", extends the error."""
    require(is_integer(value), name, f"an integer{alternatives}", value)
    assert isinstance(value, Integral)
    require(int(value) >= minimum, name, f"at least {minimum}{alternatives}", value)
    return min(int(value), _MAX_COUNT)


def check_number(
    name: str, value: object, minimum: float | None = None, *, alternatives: str = ""
) -> float:
    """Return a float. If `minimum` is set, smaller values and NaN are rejected."""
    require(isinstance(value, Real), name, f"a real number{alternatives}", value)
    assert isinstance(value, Real)
    if minimum is not None:
        require(float(value) >= minimum, name, f"at least {minimum}{alternatives}", value)
    return float(value)


def check_numbers(name: str, value: object) -> list[float]:
    """Return a 1-D array-like of real numbers as a list of floats."""
    array = np.asarray(value)
    is_vector = array.ndim == 1 and array.dtype.kind in "biuf"
    require(is_vector, name, "a real number, or one for each column", value)
    return [float(item) for item in array.tolist()]


def check_count_or_auto(name: str, value: object, minimum: int = 1) -> int | None:
    """Return None for "auto", or else the result of `check_count`."""
    return None if is_auto(value) else check_count(name, value, minimum, alternatives=" or 'auto'")


def check_number_or_auto(name: str, value: object, minimum: float | None = None) -> float | None:
    """Return None for "auto", or else the result of `check_number`."""
    return None if is_auto(value) else check_number(name, value, minimum, alternatives=" or 'auto'")


def check_flag(name: str, value: object) -> bool:
    """Return a Python or NumPy boolean as a bool."""
    require(isinstance(value, bool | np.bool_), name, "True or False", value)
    return bool(value)


def check_option(name: str, value: object, options: Collection[str]) -> str:
    """Return `value`, which must be one of the strings in `options`."""
    require(isinstance(value, str) and value in options, name, f"one of {tuple(options)}", value)
    return str(value)


def derive_seed(random_state: object) -> int:
    """Return a 64-bit seed for the core's RNG. NumPy's global RNG is never used."""
    if random_state is None:
        random_state = np.random.default_rng()
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(8), "little")
    if isinstance(random_state, str):
        digest = hashlib.sha256(random_state.encode(errors="surrogatepass")).digest()
        return int.from_bytes(digest[:8], "little")
    expected = "an integer, a string or a NumPy generator"
    require(isinstance(random_state, Integral), "random_state", expected, random_state)
    assert isinstance(random_state, Integral)
    return int(random_state) % 2**64
