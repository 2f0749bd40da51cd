"""The Gram matrix of few columns, on which BLAS spends as long packing as multiplying."""

import numpy as np

from ..._runtime.jit import (
    WIDTH,
    Shifts,
    add_vector,
    broadcast,
    compile_kernel,
    compile_vector_helper,
    load_rows,
    load_vector,
    prefetch_entry,
    store_vector,
)
from ..._types import Array
from ..rows.access import subtract_shift, unsigned
from .kernels import Order, Triple


@compile_kernel
def sum_narrow_products(
    M: Array,
    shifts: Shifts,
    order: Order,
    targets: Triple,
    start: int,
    stop: int,
    tile: Array,
    out: Array,
) -> None:
    """Add the lower triangle of `RowBlock._sum_products` to `out`, which has padded rows.

    `tile` is scratch space, as wide as `out` and zero at first.
    """
    Y, y_origin, weights = targets
    n_features = M.shape[1] if order is None else M.shape[0]
    n_blocks = (len(out) // 4 + 1) ** 2 // 4
    step = -(-n_features // n_blocks) if order is None else 0  # covers the next tile
    for first in range(start, stop, len(tile)):
        count = min(len(tile), stop - first)
        if order is None:
            _copy_rows(M, shifts, first, count, tile)
        else:
            _copy_columns(M, shifts, first, count, tile)
        for i in range(count):
            tile[i, n_features] = 1.0
        for k in range(Y.shape[1]):
            for i in range(count):
                tile[i, n_features + 1 + k] = subtract_shift(Y[unsigned(first + i), k], y_origin, k)
        for i in range(count if len(weights) else 0):
            root = broadcast(np.sqrt(weights[unsigned(first + i)]))
            for p in range(0, tile.shape[1], WIDTH):
                store_vector(tile, i, p, root * load_vector(tile, i, p))
        _add_products(
            tile, count, out, M, (first + count) * n_features if order is None else 0, step
        )


@compile_vector_helper
def _copy_rows(M: Array, shifts: Shifts, first: int, count: int, tile: Array) -> None:
    for i in range(count):
        for p in range(0, M.shape[1], WIDTH):
            store_vector(tile, i, p, load_rows(M, shifts, (first + i,), p, M.shape[1] - p)[0])


@compile_vector_helper
def _copy_columns(M: Array, shifts: Shifts, first: int, count: int, tile: Array) -> None:
    for j in range(len(M)):
        for i in range(0, count, WIDTH):
            prefetch_entry(M, j, first + count + i)
        for i in range(count):
            row = unsigned(first + i)
            tile[i, j] = subtract_shift(subtract_shift(M[j, row], shifts[0], j), shifts[1], row)


@compile_vector_helper
def _add_products(tile: Array, count: int, out: Array, M: Array, cursor: int, step: int) -> None:
    """Sum blocks of four vectors in registers, and prefetch M from the flat index `cursor`."""
    for a in range(0, len(out), 4):
        for b in range(0, a + 1, WIDTH):
            s0 = s1 = s2 = s3 = broadcast(0.0)
            for i in range(count):
                prefetch_entry(M, 0, cursor)
                v, cursor = load_vector(tile, i, b), cursor + step
                s0 = s0 + broadcast(tile[i, unsigned(a)]) * v
                s1 = s1 + broadcast(tile[i, unsigned(a + 1)]) * v
                s2 = s2 + broadcast(tile[i, unsigned(a + 2)]) * v
                s3 = s3 + broadcast(tile[i, unsigned(a + 3)]) * v
            add_vector(out, a, b, s0)
            add_vector(out, a + 1, b, s1)
            add_vector(out, a + 2, b, s2)
            add_vector(out, a + 3, b, s3)
