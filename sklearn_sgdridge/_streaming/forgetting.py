"""Exponential forgetting: a row that k rows follow is weighted by 0.5 ** (k / half_life)."""

from functools import partial

import numpy as np

from .._data import DesignMatrix, RowBlock, add_results
from .._types import Array

# Smaller factors become zero. They could not change a sum, and subnormal products are slow.
MIN_DECAY = 1e-100


def compute_decay(n_later_rows: Array | int, half_life: float) -> Array:
    with np.errstate(under="ignore", over="ignore"):
        decay = 0.5 ** (np.asarray(n_later_rows) / half_life)
    return np.where(decay < MIN_DECAY, 0.0, decay)


def forget_old_rows(matrix: DesignMatrix, half_life: float | None) -> DesignMatrix:
    """Return the view in which each row's weight has decayed by the rows that follow it."""
    if half_life is None:
        return matrix
    return matrix.scale_weights(partial(compute_row_decay, half_life))


def sum_decay_series(n_rows: int, half_life: float | None) -> Array:
    """Return the sum of the decay factors of `n_rows` rows, and that of their squares."""
    if half_life is None:
        return np.array([n_rows, n_rows], float)
    rates = np.log([0.5, 0.25]) / half_life
    return np.expm1(n_rows * rates) / np.expm1(rates)


def sum_decay_factors(matrix: DesignMatrix, n_weighted: int, half_life: float | None) -> Array:
    """Return `sum_decay_series` for the `n_weighted` rows of `matrix` that have a weight."""
    if half_life is None or n_weighted == matrix.shape.n_samples:
        return sum_decay_series(n_weighted, half_life)
    sum_block = partial(_sum_block_decay, half_life, matrix.shape.n_samples)
    return matrix.map_reduce(sum_block, add_results)


def _sum_block_decay(half_life: float, n_samples: int, block: RowBlock) -> Array:
    decay = compute_row_decay(
        half_life, block.get_matrix_indices(block.list_weighted_rows()), n_samples
    )
    return np.array([decay.sum(), np.sum(decay**2)])


def compute_row_decay(half_life: float, rows: Array, n_samples: int) -> Array:
    return compute_decay(n_samples - 1 - rows, half_life)
