"""Tiles of distances that Python computes, from a callable metric or from a kernel."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _core, _kernel_tree, kernels
from .._arrays import Floats, Indices, as_float64
from .._validation import Samples

# Maps indices of query samples and of training samples to the matrix of their pairwise values.
type TileFunction = Callable[[Indices, Indices], Floats]

# Rows per block from which a kernel's diagonal is read. Trades wasted values against calls.
_DIAGONAL_BLOCK_SIZE = 64


def make_pairwise(
    function: Callable[[Any, Any], Any], samples: Samples, training: Samples
) -> TileFunction:
    """Return a tile function that calls `function` once per pair."""
    training_items = training.as_list()
    query_items = training_items if samples is training else samples.as_list()

    def compute_tile(queries: Indices, rows: Indices) -> Floats:
        others = [training_items[row] for row in rows.tolist()]
        values = [
            function(query_items[query], other) for query in queries.tolist() for other in others
        ]
        return as_float64(values).reshape(len(queries), len(rows))

    return compute_tile


def make_gram(kernel: kernels.Kernel, samples: Samples, training: Samples) -> TileFunction:
    """Return a tile function for the values of `kernel`."""
    if (block_function := _get_block_function(kernel)) is None:
        return make_pairwise(kernel, samples, training)
    return lambda queries, rows: block_function(samples.take(queries), training.take(rows))


def compute_diagonal(kernel: kernels.Kernel, samples: Samples) -> Floats:
    """Return k(x, x) for each sample."""
    gram_tile, rows = make_gram(kernel, samples, samples), np.arange(len(samples))
    block_size = _DIAGONAL_BLOCK_SIZE if _get_block_function(kernel) else 1
    parts = np.array_split(rows, -(-len(rows) // block_size))
    return np.concatenate([np.diag(gram_tile(part, part)) for part in parts])


def make_kernel_distance(
    gram_tile: TileFunction,
    query_diagonal: Floats,
    training_diagonal: Floats,
    *,
    are_distinct: bool,
) -> TileFunction:
    """Return a tile function for the distance in a kernel's feature space."""

    def compute_tile(queries: Indices, rows: Indices) -> Floats:
        tile = np.array(gram_tile(queries, rows), dtype=np.float64, order="C")
        diagonals = query_diagonal[queries].tolist(), training_diagonal[rows].tolist()
        _core.convert_gram_to_distances(tile, *diagonals, are_distinct)
        return tile

    return compute_tile


def _get_block_function(kernel: kernels.Kernel) -> Callable[[Any, Any], Floats] | None:
    return _kernel_tree.get_block_function(kernel) or (
        kernel if kernels._get_native(kernel) else None
    )
