"""Explicit SIMD for kernels: a vector of `WIDTH` float64 values, with `+` and `*`.

LLVM does not vectorize a loop that prefetches, and on AVX-512 it uses half of each register. It
splits this type into whatever registers the processor has. Arrays must be row-major, and indices
64-bit. Each function's Python body defines it, and runs under NUMBA_DISABLE_JIT=1.
"""

from typing import Any

import numpy as np

from ..._types import Array
from .vector_emitter import WIDTH as WIDTH
from .vector_emitter import compile_intrinsic

type Vector = Any
type Shifts = tuple[Array | None, Array | None]  # a value for each row, and one for each column


@compile_intrinsic
def broadcast(value: float) -> Vector:
    return np.full(WIDTH, value)


@compile_intrinsic
def sum_elements(vector: Vector) -> float:
    return float(vector.sum())


@compile_intrinsic
def load_vector(array: Array, row: int, column: int) -> Vector:
    """Return `WIDTH` entries from `column` on, for which the rows of `array` must be padded."""
    return array[row, column : column + WIDTH].astype(np.float64)


@compile_intrinsic
def load_rows(
    array: Array, shifts: Shifts, rows: tuple[int, ...], column: int, count: int
) -> tuple[Vector, ...]:
    """Return up to `count` entries of each of `rows`, minus the shifts and padded with zeros."""
    count = min(count, WIDTH)
    vectors, columns = np.zeros((len(rows), WIDTH)), slice(column, column + count)
    vectors[:, :count] = array[rows, columns]
    if shifts[0] is not None:
        vectors[:, :count] -= shifts[0][rows, None]
    if shifts[1] is not None:
        vectors[:, :count] -= shifts[1][columns]
    return tuple(vectors)


@compile_intrinsic
def store_vector(array: Array, row: int, column: int, vector: Vector) -> None:
    """Write all `WIDTH` entries, for which the rows of the float64 `array` must be padded."""
    array[row, column : column + WIDTH] = vector


@compile_intrinsic
def add_vector(array: Array, row: int, column: int, vector: Vector) -> None:
    """Like `store_vector`, but add, to an array of float32 or float64."""
    array[row, column : column + WIDTH] += vector


@compile_intrinsic
def prefetch_entry(array: Array, row: int, column: int) -> None:
    """Start loading an entry into the cache. An index out of bounds cannot fault."""


def pad_to_width(count: int) -> int:
    """Return the least multiple of `WIDTH` that is at least `count`."""
    return -(-count // WIDTH) * WIDTH
