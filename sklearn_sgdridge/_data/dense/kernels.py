"""Compiled passes over a contiguous array, in either memory order and any real dtype.

M is X as it lies in memory: X if it is row-major, else its transpose. The major index selects a
row of M and the minor index a column. Both orders use the same two loops, `_add_dots` and
`_add_combination`, on tiles that stay in cache, so X is read from memory once per pass. The origin
is subtracted as values are read. Every output has its rows padded with `pad_to_width`.

Each loop takes four rows of M at a time, and repeats the last where fewer remain. It prefetches as
it goes, so that memory is busy throughout a pass.
"""

import numpy as np

from ..._runtime.jit import (
    WIDTH,
    Shifts,
    add_vector,
    broadcast,
    compile_inline,
    compile_kernel,
    compile_vector_helper,
    load_rows,
    load_vector,
    prefetch_entry,
    sum_elements,
)
from ..._types import Array
from ..rows.access import subtract_shift, unsigned

# None for row-major X, and otherwise 0. As an argument's type, it leaves one order to compile.
type Order = int | None
type Layout = tuple[Array, Shifts, Order, int]  # M, shifts, order, rows of X in a tile
# The first major index and the count, the same for the minor index, and the next tile's first row.
type Window = tuple[int, int, int, int, int]
type Triple = tuple[Array, Array, Array]


@compile_inline
def _get_window(M: Array, order: Order, first: int, count: int, next_first: int) -> Window:
    if order is None:
        return first, count, 0, M.shape[1], next_first
    return 0, M.shape[0], first, count, next_first


@compile_inline
def _prefetch_ahead(M: Array, order: Order, cursor: int, major: int, minor: int) -> None:
    """Prefetch two vectors from the flat index `cursor`, or by column the next four rows of M.

    In row-major order `_add_dots` covers one half of the next tile and `_add_combination` the
    other, in sequence. By alternate rows, it took up to 1.4 times as long on 32 to 300 columns.
    """
    if order is None:
        prefetch_entry(M, 0, cursor)
        prefetch_entry(M, 0, cursor + WIDTH)
    else:
        for row in range(4, 8):
            prefetch_entry(M, major + row, minor)


@compile_inline
def _list_four_rows(first: int, last: int) -> tuple[int, int, int, int]:
    return first, min(first + 1, last), min(first + 2, last), min(first + 3, last)


@compile_vector_helper
def _add_dots(M: Array, shifts: Shifts, window: Window, order: Order, V: Array, out: Array) -> None:
    """Add V[k] @ M[i] to out[k, i]."""
    first, n_major, start, n_minor, next_first = window
    cursor, step = next_first * n_minor, (2 * WIDTH - 1) // len(V) + 1
    n_full = (n_minor - 1) // WIDTH * WIDTH
    for a in range(0, n_major, 4):
        rows = _list_four_rows(first + a, first + n_major - 1)
        for k in range(len(V)):
            # The last vector, which may be partial, goes first: a branch would spill registers.
            _prefetch_ahead(M, order, cursor, first + a, start + n_full)
            v, cursor = load_vector(V, k, n_full), cursor + step
            m0, m1, m2, m3 = load_rows(M, shifts, rows, start + n_full, n_minor - n_full)
            s0, s1, s2, s3 = m0 * v, m1 * v, m2 * v, m3 * v
            for p in range(0, n_full, WIDTH):
                _prefetch_ahead(M, order, cursor, first + a, start + p)
                v, cursor = load_vector(V, k, p), cursor + step
                m0, m1, m2, m3 = load_rows(M, shifts, rows, start + p, WIDTH)
                s0, s1, s2, s3 = s0 + m0 * v, s1 + m1 * v, s2 + m2 * v, s3 + m3 * v
            out[k, unsigned(a)] += sum_elements(s0)
            out[k, unsigned(a + 1)] += sum_elements(s1)
            out[k, unsigned(a + 2)] += sum_elements(s2)
            out[k, unsigned(a + 3)] += sum_elements(s3)


@compile_vector_helper
def _add_combination(
    M: Array, shifts: Shifts, window: Window, order: Order, V: Array, out: Array
) -> None:
    """Add V[k] @ M to out[k]. V must have zeros after its last entry, up to a multiple of four."""
    first, n_major, start, n_minor, next_first = window
    cursor, step = (next_first + n_major // 2) * n_minor, (2 * WIDTH - 1) // len(V) + 1
    for a in range(0, n_major, 4):
        rows = _list_four_rows(first + a, first + n_major - 1)
        for k in range(len(V)):
            c0, c1 = broadcast(V[k, unsigned(a)]), broadcast(V[k, unsigned(a + 1)])
            c2, c3 = broadcast(V[k, unsigned(a + 2)]), broadcast(V[k, unsigned(a + 3)])
            for p in range(0, n_minor, WIDTH):
                _prefetch_ahead(M, order, cursor, first + a, start + p)
                cursor += step
                m0, m1, m2, m3 = load_rows(M, shifts, rows, start + p, n_minor - p)
                add_vector(out, k, p, c0 * m0 + c1 * m1 + c2 * m2 + c3 * m3)


@compile_vector_helper
def _add_row_moments(
    M: Array, shifts: Shifts, window: Window, arrays: Triple, out_row: int
) -> None:
    """For row-major X, add the rows to `moments[:3]`, and times `scales[-1]` to `out[out_row:]`."""
    scales, moments, out = arrays
    first, n_major, _, n_minor, next_first = window
    last = len(scales) - 1
    for a in range(0, n_major, 4):
        rows = _list_four_rows(first + a, first + n_major - 1)
        for p in range(0, n_minor, WIDTH):
            squares = total = cross = broadcast(0.0)
            values = load_rows(M, shifts, rows, p, n_minor - p)
            for i in range(4):
                prefetch_entry(M, next_first + a, 4 * p + i * WIDTH)
                index, value = unsigned(a + i), values[i]
                weighted = broadcast(scales[0, index]) * value
                squares, total = squares + weighted * value, total + weighted
                cross = cross + broadcast(scales[1, index]) * value
                add_vector(out, out_row + a + i, p, broadcast(scales[last, index]) * value)
            add_vector(moments, 0, p, squares)
            add_vector(moments, 1, p, total)
            add_vector(moments, 2, p, cross)


@compile_vector_helper
def _add_column_moments(
    M: Array, shifts: Shifts, window: Window, arrays: Triple, out_row: int
) -> None:
    """The same for column-major X, where `out` is transposed too."""
    scales, moments, out = arrays
    _, n_major, start, n_minor, _ = window
    for a in range(n_major):
        squares = total = cross = broadcast(0.0)
        for p in range(0, n_minor, WIDTH):
            prefetch_entry(M, a + 2, start + p)
            (value,) = load_rows(M, shifts, (a,), start + p, n_minor - p)
            weighted = load_vector(scales, 0, p) * value
            squares, total = squares + weighted * value, total + weighted
            cross = cross + load_vector(scales, 1, p) * value
            add_vector(out, a, out_row + p, load_vector(scales, len(scales) - 1, p) * value)
        moments[0, a] += sum_elements(squares)
        moments[1, a] += sum_elements(total)
        moments[2, a] += sum_elements(cross)


@compile_inline
def _multiply_window(
    M: Array, shifts: Shifts, window: Window, order: Order, V: Array, out: Array
) -> None:
    """Add V Z' to `out`, for the rows Z of X in `window`."""
    if order is None:
        _add_dots(M, shifts, window, order, V, out)
    else:
        _add_combination(M, shifts, window, order, V, out)


@compile_inline
def _multiply_transposed(
    M: Array, shifts: Shifts, window: Window, order: Order, U: Array, out: Array
) -> None:
    """Add U Z to `out`."""
    if order is None:
        _add_combination(M, shifts, window, order, U, out)
    else:
        _add_dots(M, shifts, window, order, U, out)


@compile_kernel
def add_normal_product(
    M: Array,
    shifts: Shifts,
    order: Order,
    tile_rows: int,
    targets: Triple,
    models: Triple,
    ranges: Array,
    out: Triple,
    errors: Array,
) -> None:
    """See `RowBlock._compute_normal_product`: `models` is its (V, shift, targets).

    `errors` is scratch space, of shape (len(V), tile_rows).
    """
    Y, y_origin, weights = targets
    V, shift, columns = models
    product, sums, sum_squares = out
    for index in range(len(ranges)):
        stop, next_range = ranges[index, 1], ranges[min(index + 1, len(ranges) - 1), 0]
        for first in range(ranges[index, 0], stop, tile_rows):
            count = min(tile_rows, stop - first)
            next_first = first + count if first + count < stop else next_range
            window = _get_window(M, order, first, count, next_first)
            for k in range(len(V)):
                for i in range(tile_rows):
                    errors[k, i] = 0.0
            _multiply_window(M, shifts, window, order, V, errors)
            for k in range(len(V)):
                total = squares = 0.0
                column = unsigned(columns[k] if len(columns) else 0)
                for i in range(count):
                    row, error = unsigned(first + i), errors[k, i] - shift[k]
                    if len(columns):
                        error -= subtract_shift(Y[row, column], y_origin, column)
                    weight = weights[row] if len(weights) else 1.0
                    error = error if weight else 0.0
                    errors[k, i] = weight * error
                    total += weight * error
                    squares += weight * error * error
                for i in range(count, tile_rows):
                    errors[k, i] = 0.0
                sums[k] += total
                sum_squares[k] += squares
            _multiply_transposed(M, shifts, window, order, errors, product)


@compile_kernel
def multiply_vectors(
    M: Array,
    shifts: Shifts,
    order: Order,
    tile_rows: int,
    start: int,
    transpose: bool,
    V: Array,
    U: Array,
    tile: Array,
) -> None:
    """Set U (m, n_rows) to V Z', or with `transpose` add U Z to V. `tile` is scratch space."""
    for first in range(0, U.shape[1], tile_rows):
        count = min(tile_rows, U.shape[1] - first)
        window = _get_window(M, order, start + first, count, start + first + count)
        for k in range(len(tile)):
            for i in range(tile_rows):
                tile[k, i] = U[k, unsigned(first + i)] if transpose and i < count else 0.0
        if transpose:
            _multiply_transposed(M, shifts, window, order, tile, V)
        else:
            _multiply_window(M, shifts, window, order, V, tile)
            for k in range(len(tile)):
                for i in range(count):
                    U[k, unsigned(first + i)] = tile[k, i]


@compile_kernel
def accumulate_rows(
    M: Array,
    shifts: Shifts,
    order: Order,
    tile_rows: int,
    targets: Triple,
    ranges: tuple[Array, int, int],
    signs: Array,
    arrays: Triple,
    extra_moments: Array | None,
) -> None:
    """Add ranges of rows to `moments`, and with signs to `out`, which has the memory order of M.

    `ranges` is (starts, rows in each, end of the block), and `arrays` is (scales, moments, out).
    See `RowBlock._add_moments` and `RowBlock._hash_rows`. `scales` is scratch space for a tile's
    weights, weighted targets and signed roots. With no signs, so is `out`. `extra_moments` is
    `moments[3:]`, or None if that is empty, which compiles less.
    """
    Y, y_origin, weights = targets
    starts, n_rows, stop = ranges
    scales, moments, out = arrays
    n_features = M.shape[1] if order is None else M.shape[0]
    for bucket in range(0, n_rows, tile_rows):
        for index in range(len(starts)):
            first = starts[index] + bucket
            count = min(min(tile_rows, n_rows - bucket), stop - first)
            if count <= 0:
                continue
            for i in range(count):
                weight = scales[0, i] = weights[unsigned(first + i)] if len(weights) else 1.0
                for k in range(min(Y.shape[1], len(moments) - 2)):
                    scales[k + 1, i] = weight * subtract_shift(
                        Y[unsigned(first + i), k], y_origin, k
                    )
                if len(signs):
                    root = np.sqrt(weight) if len(weights) else 1.0
                    scales[-1, i] = signs[index, unsigned(bucket + i)] * root
                    ones = (bucket + i, n_features) if order is None else (n_features, bucket + i)
                    out[ones] += scales[-1, i]
            for i in range(count, tile_rows):
                for k in range(len(scales)):
                    scales[k, i] = 0.0
            is_last = index + 1 == len(starts)
            next_first = bucket + (starts[0] + tile_rows if is_last else starts[index + 1])
            window = _get_window(M, order, first, count, next_first)
            if order is None:
                _add_row_moments(M, shifts, window, arrays, bucket if len(signs) else 0)
            else:
                _add_column_moments(M, shifts, window, arrays, bucket if len(signs) else 0)
            if extra_moments is not None:
                _multiply_transposed(M, shifts, window, order, scales[2:-1], extra_moments)
