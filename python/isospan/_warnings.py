"""Warnings that are attributed to the caller's code."""

import sys
import warnings


def warn_caller(message: str) -> None:
    """Emit a UserWarning at the innermost frame outside this package and scikit-learn."""
    level, frame = 1, sys._getframe()
    libraries = ("isospan.", "sklearn.", "contextlib")
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(libraries):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)
