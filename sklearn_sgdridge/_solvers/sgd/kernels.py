"""The compiled steps of SGD with a numeric learning rate, for one target.

A step costs the entries of its rows (Bottou, "Stochastic gradient descent tricks", 2012). The
iterate is `scale * coef[0]`, so that the penalty shrinks it by one multiplication, and the sum of
the averaged iterates is `coef[1] + scale_sum * coef[0]`. Columns with equal penalties form a
group, which shares one scale.
"""

from typing import NamedTuple

import numpy as np

from ..._data.rows import (
    RowSource,
    add_row,
    compute_row_dot,
    get_entry,
    get_row_range,
    get_shuffled_row,
    unsigned,
)
from ..._runtime.jit import compile_helper, compile_kernel
from ..._types import Array

# The sum of the iterates cancels by up to 1 / scale, so this keeps 12 of its 16 digits.
MIN_SCALE = 1e-4


class StepRule(NamedTuple):
    learning_rate: float
    power_t: float  # 0 for a constant rate
    batch_size: int
    average_start: int  # the row count from which iterates are averaged; 0 for never
    fit_intercept: bool


@compile_kernel
def run_steps(
    X: RowSource,
    samples: tuple[Array, Array, Array],
    rule: StepRule,
    penalties: Array,
    groups: Array | None,
    state: tuple[Array, Array],
) -> None:
    """Take one step on each minibatch of `samples`: row indices, targets and weights, each (m,).

    Column j has the penalty `penalties[groups[j]]`, where None means group 0. `state` is updated
    in place. Its first array, (2, d + 1), has the iterate and the sum of the averaged iterates,
    with the intercept last. Its second has the counts of steps, rows and averaged iterates.
    """
    (order, y, weights), (coef, counts) = samples, state
    n_steps, n_rows, n_averaged = counts[0], counts[1], counts[2]
    intercept, intercept_sum = coef[0, -1], coef[1, -1]
    scales, scale_sums = np.ones(len(penalties)), np.zeros(len(penalties))
    updates, start = np.empty(rule.batch_size), 0
    while start < len(order):
        size = min(rule.batch_size, len(order) - start)
        n_steps, n_rows = n_steps + 1, n_rows + size
        rate = rule.learning_rate
        if rule.power_t:
            rate /= np.float64(n_steps) ** rule.power_t
        for i in range(size):
            row, index = get_shuffled_row(X, order, start + i), unsigned(start + i)
            prediction = _predict_row(X, row, coef, scales, groups) + intercept
            updates[i] = rate / size * weights[index] * (y[index] - prediction)
        min_scale = 1.0
        for group in range(len(penalties)):
            scales[group] *= max(1 - rate * penalties[group], 0.0)
            min_scale = min(min_scale, scales[group])
        if min_scale < MIN_SCALE:
            _apply_scales(coef, scales, scale_sums, groups)
        for i in range(size):
            row = order[unsigned(start + i)]
            if groups is None:
                add_row(X, None, row, updates[i] / scales[0], coef, 0)
                if n_averaged:
                    add_row(X, None, row, -updates[i] / scales[0] * scale_sums[0], coef, 1)
            else:
                first, last = get_row_range(X, row)
                for position in range(first, last):
                    column, value = get_entry(X, None, row, position)
                    change = updates[i] * value / scales[groups[column]]
                    coef[0, column] += change
                    coef[1, column] -= change * scale_sums[groups[column]]
            if rule.fit_intercept:
                intercept += updates[i]
        if 0 < rule.average_start <= n_rows:
            n_averaged, intercept_sum = n_averaged + 1, intercept_sum + intercept
            for group in range(len(penalties)):
                scale_sums[group] += scales[group]
        start += size
    _apply_scales(coef, scales, scale_sums, groups)
    coef[0, -1], coef[1, -1] = intercept, intercept_sum
    counts[0], counts[1], counts[2] = n_steps, n_rows, n_averaged


@compile_helper
def _predict_row(X: RowSource, row: int, coef: Array, scales: Array, groups: Array | None) -> float:
    if groups is None:
        return scales[0] * compute_row_dot(X, None, row, coef, 0)
    total = 0.0
    first, last = get_row_range(X, row)
    for position in range(first, last):
        column, value = get_entry(X, None, row, position)
        total += value * coef[0, column] * scales[groups[column]]
    return total


@compile_helper
def _apply_scales(coef: Array, scales: Array, scale_sums: Array, groups: Array | None) -> None:
    """Store the iterate and the sum explicitly in `coef`, and reset the scales."""
    for column in range(coef.shape[1] - 1):
        group = unsigned(0) if groups is None else groups[column]
        coef[1, column] += scale_sums[group] * coef[0, column]
        coef[0, column] *= scales[group]
    for group in range(len(scales)):
        scales[group], scale_sums[group] = 1.0, 0.0
