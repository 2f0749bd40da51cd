"""Compiled passes over the rows of a CSR matrix, whose structure has been validated.

`targets` is (Y, y_origin, weights), with empty weights for all ones.
"""

import numpy as np

from ..._runtime.jit import compile_kernel
from ..._types import Array
from ..rows.access import (
    RowSource,
    add_row,
    compute_row_dot,
    compute_weighted_square,
    get_entry,
    get_row_range,
    subtract_shift,
    unsigned,
)

type Triple = tuple[Array, Array, Array]


@compile_kernel
def add_normal_product(
    X: RowSource, origin: Array | None, targets: Triple, models: Triple, ranges: Array, out: Triple
) -> None:
    """See `RowBlock._compute_normal_product`: `models` is its (V, shift, targets)."""
    Y, y_origin, weights = targets
    V, shifts, columns = models
    for k in range(len(V)):
        total = squares = 0.0
        shift = shifts[k]
        for index in range(len(ranges)):
            for row in range(ranges[index, 0], ranges[index, 1]):
                weight = weights[unsigned(row)] if len(weights) else 1.0
                if weight:
                    error = compute_row_dot(X, origin, row, V, k) - shift
                    if len(columns):
                        error -= subtract_shift(Y[row, columns[k]], y_origin, columns[k])
                    add_row(X, origin, row, weight * error, out[0], k)
                    total += weight * error
                    squares += weight * error * error
        out[1][k], out[2][k] = total, squares


@compile_kernel
def multiply_vectors(
    X: RowSource, origin: Array | None, start: int, transpose: bool, V: Array, U: Array
) -> None:
    """Set U (m, n_rows) to V Z', or with `transpose` add U Z to V (m, d)."""
    for k in range(len(U)):
        for i in range(U.shape[1]):
            if transpose:
                add_row(X, origin, start + i, U[k, i], V, k)
            else:
                U[k, i] = compute_row_dot(X, origin, start + i, V, k)


@compile_kernel
def add_moments(
    X: RowSource, origin: Array | None, targets: Triple, start: int, stop: int, out: Array
) -> None:
    """See `RowBlock._add_moments`. `out` is transposed, so a column's sums share a cache line."""
    Y, y_origin, weights = targets
    weighted_y = np.empty(Y.shape[1])
    for row in range(start, stop):
        weight = weights[row] if len(weights) else 1.0
        for k in range(len(weighted_y)):
            weighted_y[k] = weight * subtract_shift(Y[row, k], y_origin, k)
        first, last = get_row_range(X, row)
        for position in range(first, last):
            column, value = get_entry(X, origin, row, position)
            out[column, 0] += compute_weighted_square(weight, value)
            out[column, 1] += weight * value
            out[column, 2] += weighted_y[0] * value
        for position in range(first, last if len(weighted_y) > 1 else first):
            column, value = get_entry(X, origin, row, position)
            for k in range(1, len(weighted_y)):
                out[column, unsigned(k + 2)] += weighted_y[unsigned(k)] * value


@compile_kernel
def add_column_products(
    X: RowSource,
    origin: Array | None,
    weights: Array,
    rows: tuple[int, int],
    positions: Array,
    out: Array,
) -> None:
    """Add each row's products among the columns with `positions >= 0` and a last column of ones.

    Only the upper triangle of `out` is written.
    """
    indices, values = np.empty(len(out) + 1, np.uintp), np.empty(len(out) + 1)
    indices[0], values[0] = len(out) - 1, 1.0
    for row in range(rows[0], rows[1]):
        weight = weights[row] if len(weights) else 1.0
        if not weight:
            continue
        count = unsigned(1)
        first, last = get_row_range(X, row)
        for position in range(first, last):
            column, values[count] = get_entry(X, origin, row, position)
            indices[count] = max(positions[column], 0)
            count += unsigned(positions[column] >= 0)
        for a in range(count):
            index, scale = indices[a], weight * values[a]
            for b in range(a, count):
                out[min(index, indices[b]), max(index, indices[b])] += scale * values[b]


@compile_kernel
def count_entries(X: RowSource, weights: Array, start: int, stop: int, counts: Array) -> None:
    """Count each column's entries in the rows of nonzero weight."""
    for row in range(start, stop):
        if not len(weights) or weights[row]:
            first, last = get_row_range(X, row)
            for position in range(first, last):
                counts[X[1][position]] += 1


@compile_kernel
def has_duplicates(X: RowSource, last_row: Array) -> bool:
    """Return whether any row stores a column twice. `last_row` (d,) must start as zeros."""
    for row in range(len(X[2]) - 1):
        first, last = get_row_range(X, row)
        for position in range(first, last):
            if last_row[X[1][position]] == row + 1:
                return True
            last_row[X[1][position]] = row + 1
    return False


@compile_kernel
def is_sorted(X: RowSource) -> bool:
    """Return whether the columns of every row are strictly increasing."""
    for row in range(len(X[2]) - 1):
        first, last = get_row_range(X, row)
        has_inversion = False  # an early return would prevent vectorization
        for position in range(first + unsigned(1), last):
            has_inversion |= X[1][position] <= X[1][position - unsigned(1)]
        if has_inversion:
            return False
    return True
