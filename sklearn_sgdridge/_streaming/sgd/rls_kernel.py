"""The compiled step of a wide stream: recursive least squares with a diagonal curvature."""

import numpy as np

from ..._data.rows import RowSource, get_entry, get_row_range, prefetch_bytes, unsigned
from ..._runtime.jit import compile_kernel
from ..._types import TINY, Array
from .rls_table import CURVATURE, MAX_CURVATURE_GROWTH, MOMENT, STAMP, SUM

# While there are few rows for each coefficient, the diagonal overstates the curvature in the
# directions not yet seen. Counting 0.3 of it raised the held-out R² after one pass from 0.93 to
# 0.98 on dense and sparse data of low noise, and cost under 0.02 on noisy data. The discount fades
# once the mean leverage falls below DISCOUNT_LEVERAGE, where the full curvature is optimal.
MAX_DISCOUNT, DISCOUNT_LEVERAGE, LEVERAGE_SMOOTHING = 0.7, 0.05, 0.01


@compile_kernel
def run_diagonal_rls_epoch(
    rows: tuple[RowSource, Array | None, Array],
    targets: tuple[Array, Array],
    objective: tuple[float, Array, bool, bool],
    state: tuple[Array, Array],
    undo_log: tuple[float, Array, Array],
) -> float:
    """Update one target's `state`: its table (d, 4) and scalars (4,). Return the squared errors.

    `rows` is (X, origin, order), `targets` is (y, weights), and `objective` is (alpha,
    penalty_factor or empty, fit_intercept, positive). `undo_log` is (stamp, entries, count (1,)):
    each entry gets a column's first three fields before they change, and then its index.
    """
    X, origin, order = rows
    y, weights = targets
    table, scalars = state
    stamp, entries, n_entries = undo_log
    alpha, factors, fit_intercept, positive = objective
    intercept, total_weight, mean_leverage, sum_product = (
        scalars[0],
        scalars[1],
        scalars[2],
        scalars[3],
    )
    max_length = 0
    for row in order:
        start, stop = get_row_range(X, row)
        max_length = max(max_length, int(np.intp(stop - start)))
    coefs, steps = np.empty(max_length), np.empty(max_length)
    squares = 0.0
    for index in range(len(order)):
        row, next_row = order[index], order[min(index + 1, len(order) - 1)]
        if isinstance(X, tuple):  # the columns of a wide table miss the cache
            start, stop = get_row_range(X, next_row)
            for position in range(start, stop):
                prefetch_bytes(table, int(np.intp(X[1][position])) * table.strides[0], 1)
        weight = weights[row]
        total_weight += weight
        intercept_step = 1 / total_weight if fit_intercept else 0.0
        fraction = 1 - MAX_DISCOUNT * mean_leverage / (mean_leverage + DISCOUNT_LEVERAGE)
        error, leverage = intercept - y[row], intercept_step
        start, stop = get_row_range(X, row)
        for position in range(start, stop):
            column, value = get_entry(X, origin, row, position)
            penalty = TINY + (alpha * factors[column] if len(factors) else alpha)
            if table[column, STAMP] != stamp:
                for field in range(STAMP):
                    entries[n_entries[0], field] = table[column, field]
                entries[n_entries[0], STAMP], table[column, STAMP] = column, stamp
                n_entries[0] += 1
            previous = table[column, CURVATURE] + penalty
            table[column, CURVATURE] += weight * value * value
            coef = table[column, MOMENT] / previous
            sum_product -= coef * table[column, SUM]
            if table[column, CURVATURE] + penalty > MAX_CURVATURE_GROWTH * previous:
                coef *= MAX_CURVATURE_GROWTH * previous / (table[column, CURVATURE] + penalty)
            step = value / (fraction * table[column, CURVATURE] + penalty)
            coefs[unsigned(position - start)], steps[unsigned(position - start)] = coef, step
            error += value * coef
            leverage += value * step
        squares += weight * error * error
        change = weight * error / (1 + weight * leverage)
        for position in range(start, stop):
            column, value = get_entry(X, origin, row, position)
            coef = coefs[unsigned(position - start)] - change * steps[unsigned(position - start)]
            coef = max(coef, 0.0) if positive else coef
            penalty = TINY + (alpha * factors[column] if len(factors) else alpha)
            table[column, MOMENT] = coef * (table[column, CURVATURE] + penalty)
            table[column, SUM] += weight * value
            sum_product += coef * table[column, SUM]
        intercept -= change * intercept_step
        mean_leverage += LEVERAGE_SMOOTHING * (min(weight * leverage, 1.0) - mean_leverage)
    scalars[0], scalars[1], scalars[2], scalars[3] = (
        intercept,
        total_weight,
        mean_leverage,
        sum_product,
    )
    return squares
