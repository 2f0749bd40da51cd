"""Exponential forgetting: a row that k rows follow is weighted by 0.5 ** (k / half_life)."""

from functools import partial

import numpy as np

from .._data import DesignMatrix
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
    return matrix.scale_weights(partial(_compute_row_decay, half_life))


def _compute_row_decay(half_life: float, rows: Array, n_samples: int) -> Array:
    return compute_decay(n_samples - 1 - rows, half_life)
