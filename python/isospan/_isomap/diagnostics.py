"""Diagnostics of a fitted Isomap that are assembled in Python."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core


def get_candidate_table(model: _core.IsomapModel) -> dict[str, NDArray[Any]]:
    """Return the columns of `candidates_`, or an empty dict if no graph was selected."""
    names = ("n_neighbors", "mutual", "residual_variance", "detour", "verdict")
    columns = zip(*model.candidates(), strict=True)
    return {name: np.array(column) for name, column in zip(names, columns, strict=False)}
