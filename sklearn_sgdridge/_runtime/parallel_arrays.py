"""Elementwise work on large matrices, such as Gram matrices, on all of a fit's threads."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from .._types import Array
from .threads import parallel_map

# Both sides of a transposed copy of this many rows stay in the cache.
SLICE_ROWS = 64
# Work on this many values takes a few milliseconds. On fewer, the threads saved no time.
MIN_PARALLEL_VALUES = 2**20


def map_row_slices(function: Callable[[slice], None], shape: tuple[int, ...]) -> None:
    """Call `function` on slices that cover the rows of a matrix, in parallel if it is large."""
    slices = [slice(start, start + SLICE_ROWS) for start in range(0, shape[0], SLICE_ROWS)]
    if math.prod(shape) >= MIN_PARALLEL_VALUES:
        parallel_map(function, slices)
    else:
        for rows in slices:
            function(rows)


def copy_matrix(matrix: Array) -> Array:
    """Return a row-major copy in float64."""
    if matrix.size < MIN_PARALLEL_VALUES:
        return matrix.astype(np.float64, order="C")
    duplicate = np.empty(matrix.shape)
    map_row_slices(lambda rows: np.copyto(duplicate[rows], matrix[rows]), matrix.shape)
    return duplicate


def add_arrays(arrays: Sequence[Array]) -> Array:
    """Return the sum, which is the array itself if there is only one."""
    first = arrays[0]
    is_large = np.ndim(first) == 2 and first.size >= MIN_PARALLEL_VALUES and len(first) > SLICE_ROWS
    if len(arrays) == 1 or not is_large:
        return reduce(np.add, arrays)
    return add_low_rank(arrays, np.empty((0, len(first))), np.empty((0, first.shape[1])))


def add_low_rank(matrices: Sequence[Array], left: Array, right: Array) -> Array:
    """Return left' right plus each of `matrices`, for `left` (r, m) and `right` (r, d)."""
    if left.shape[1] * right.shape[1] < MIN_PARALLEL_VALUES:
        return reduce(operator.iadd, matrices, left.T @ right)
    matrices = [np.asarray(matrix) for matrix in matrices]  # one transfer from a device
    total = np.empty(matrices[0].shape)

    def add_rows(rows: slice) -> None:
        part = np.matmul(left.T[rows], right, out=total[rows])
        for matrix in matrices:
            part += matrix[rows]

    map_row_slices(add_rows, total.shape)
    return total
