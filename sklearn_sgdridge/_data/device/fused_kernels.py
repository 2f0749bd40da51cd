"""Triton kernels that read each value of a row-major X once, and compute in float64.

The width is passed as `n_groups * GROUP`, from which the compiler infers that rows are aligned
without compiling anew for each width. An argument of None is a compile-time constant.
"""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["n_rows", "n_groups"])
def sum_normal_product(  # type: ignore[no-untyped-def]
    X, origin, roots, y, model, out, n_rows, n_groups,
    GROUP: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    """For `model` = [v | shift] and t = Z v - shift - y, write [Z'St | sum(St) | t'St].

    Each program sums its own tiles into one row of `out` (n_programs, d + 2).
    """
    program, d = tl.program_id(0), n_groups * GROUP
    columns = tl.arange(0, COLUMNS)
    is_column = columns < d
    center = tl.load(origin + columns, is_column, other=0.0)[None, :]
    vector, shift = tl.load(model + columns, is_column, other=0.0)[None, :], tl.load(model + d)
    product = tl.zeros((ROWS, COLUMNS), tl.float64)
    sums, squares = tl.zeros((ROWS,), tl.float64), tl.zeros((ROWS,), tl.float64)
    for tile in tl.range(program, tl.cdiv(n_rows, ROWS), tl.num_programs(0), num_stages=STAGES):
        rows = tl.cast(tile, tl.int64) * ROWS + tl.arange(0, ROWS)
        is_row = rows < n_rows
        mask = is_row[:, None] & is_column[None, :]
        values = tl.load(X + rows[:, None] * d + columns[None, :], mask, other=0.0)
        values = values.to(tl.float64) - center
        errors = tl.sum(values * vector, axis=1) - shift
        if y is not None:
            errors -= tl.load(y + rows, is_row, other=0.0)
        root = is_row.to(tl.float64) if roots is None else tl.load(roots + rows, is_row, other=0.0)
        errors = tl.where(root > 0, errors * root, 0.0)  # a row of zero weight may overflow
        squares += errors * errors
        errors *= root
        sums += errors
        product += values * errors[:, None]
    out += program * (d + 2)
    tl.store(out + columns, tl.sum(product, axis=0), is_column)
    tl.store(out + d, tl.sum(sums))
    tl.store(out + d + 1, tl.sum(squares))


@triton.jit(do_not_specialize=["n_ranges", "n_buckets", "n_rows", "n_groups"])
def hash_ranges(  # type: ignore[no-untyped-def]
    X, origin, roots, y, signs, ranges, buckets, ones, moments, n_ranges, n_buckets, n_rows,
    n_groups, GROUP: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    """Write the signed sums of ranges of Z and of the ones, and [diag(Z'SZ), 1'SZ, y'SZ].

    `ranges` (n_ranges, 2) holds each range's first row and first sign. Each program takes one
    tile of `buckets` (n_buckets, d), and each row of tiles has a part of `moments` (m, 3, d).
    """
    program, d = tl.program_id(0).to(tl.int64), n_groups * GROUP
    row_tile, column_tile = program // tl.cdiv(d, COLUMNS), program % tl.cdiv(d, COLUMNS)
    indices = row_tile * ROWS + tl.arange(0, ROWS)[:, None]
    columns = column_tile * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    is_bucket, is_column = indices < n_buckets, columns < d
    center = tl.load(origin + columns, is_column, other=0.0)
    hashed, hashed_ones = tl.zeros((ROWS, COLUMNS), tl.float64), tl.zeros((ROWS, 1), tl.float64)
    squares, sums, cross = tl.zeros_like(hashed), tl.zeros_like(hashed), tl.zeros_like(hashed)
    for index in tl.range(n_ranges, num_stages=STAGES):
        rows = tl.load(ranges + 2 * index) + indices
        is_row = is_bucket & (rows < n_rows)
        sign = tl.load(signs + tl.load(ranges + 2 * index + 1) + indices, is_row, other=0.0)
        root = is_row.to(tl.float64) if roots is None else tl.load(roots + rows, is_row, other=0.0)
        values = tl.load(X + rows * d + columns, is_row & is_column, other=0.0)
        values = (values.to(tl.float64) - center) * root
        hashed += sign * values
        hashed_ones += sign * root
        squares += values * values
        sums += root * values
        cross += root * tl.load(y + rows, is_row, other=0.0) * values
    tl.store(buckets + indices * d + columns, hashed, is_bucket & is_column)
    if column_tile == 0:
        tl.store(ones + indices, hashed_ones, is_bucket)
    moments += row_tile * 3 * d
    tl.store(moments + columns, tl.sum(squares, axis=0)[None, :], is_column)
    tl.store(moments + d + columns, tl.sum(sums, axis=0)[None, :], is_column)
    tl.store(moments + 2 * d + columns, tl.sum(cross, axis=0)[None, :], is_column)
