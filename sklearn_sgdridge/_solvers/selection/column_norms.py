"""What the column norms, known after the first pass, say about the methods for wide data."""

import numpy as np

from ..._data import MatrixShape, SufficientStatistics
from ..._types import Array
from ..systems import PrimalSystem
from .cost_model import CostModel

# SDCA's epochs grow with the ratio of a row's squared norm to alpha, and faster the fewer columns
# share that norm. On ten kinds of text, one-hot and random data, it beat "cg" where more than
# SDCA_MIN_COLUMNS columns shared the norm, and the ratio was below SDCA_MAX_RATIO_PER_COLUMN times
# their number. At a ratio below SDCA_MIN_RATIO, both solvers need under ten epochs.
SDCA_MIN_COLUMNS, SDCA_MIN_RATIO, SDCA_MAX_RATIO_PER_COLUMN = 400, 0.1, 0.25
# The dual form's predictions err by eps times the ratio of a column's sum of squares to a typical
# row's. Above MAX_COLUMN_DOMINANCE, fewer than eight digits would remain.
MAX_COLUMN_DOMINANCE = 1e7
# Columns such as years or areas leave the dual form accurate, but slow "cg" down. Their sums of
# squares exceed the next smaller one by MIN_GAP_RATIO. Under Zipf's law that ratio is at most 4.
MIN_GAP_RATIO = 100
# Eliminating a column costs one pass, so MAX_GAP_COLUMNS of them cost less than
# `cost_model.SPARSE_TRIAL_EPOCHS`.
MAX_GAP_COLUMNS = 16


def divide_by_factors(
    statistics: SufficientStatistics, penalty_factor: Array | None
) -> SufficientStatistics:
    """Return the sums of squares of the columns in the units that give them equal penalties."""
    if penalty_factor is None:
        return statistics
    squares = statistics.sum_squares[: len(penalty_factor)]
    return statistics._replace(sum_squares=squares / np.where(penalty_factor, penalty_factor, 1))


def get_column_statistics(system: PrimalSystem) -> SufficientStatistics:
    """Return `divide_by_factors` for all columns of `system.matrix`."""
    return divide_by_factors(system.matrix.statistics, system.all_factors)


def find_dominant_columns(statistics: SufficientStatistics, alpha: float) -> Array:
    """Return a mask (d,) of raw columns, such as prices, that dominate the rest of wide data."""
    squares = statistics.sum_squares[: statistics.n_features]
    if squares.max() <= MAX_COLUMN_DOMINANCE * alpha or not len(used := squares[squares > 0]):
        return np.zeros(len(squares), bool)
    row_squares = np.median(used) * len(used) / statistics.n_samples
    return squares > MAX_COLUMN_DOMINANCE * (row_squares + alpha)


def is_sdca_suitable(statistics: SufficientStatistics, alpha: float) -> bool:
    squares = statistics.sum_squares[: statistics.n_features]
    fractions = squares / (total := squares.sum())
    n_columns = 1 / (fractions @ fractions)  # as many equal columns would be as evenly used
    ratio = total / statistics.n_samples / alpha
    return bool(
        n_columns > SDCA_MIN_COLUMNS
        and SDCA_MIN_RATIO < ratio < SDCA_MAX_RATIO_PER_COLUMN * n_columns
    )


def find_eliminated_columns(system: PrimalSystem) -> Array:
    """Return the indices of the dominant columns, or none if they cannot be eliminated."""
    if system.free_columns is not None:
        return np.empty(0, np.intp)
    statistics = get_column_statistics(system)
    return _find_eliminable_columns(system.matrix.shape, statistics, system.alphas.min())


def has_dominant_columns(
    shape: MatrixShape, statistics: SufficientStatistics, alpha: float
) -> bool:
    """Return whether any column dominates, and cannot be eliminated."""
    if not find_dominant_columns(statistics, alpha).any():
        return False
    return not len(_find_eliminable_columns(shape, statistics, alpha))


def _find_eliminable_columns(
    shape: MatrixShape, statistics: SufficientStatistics, alpha: float
) -> Array:
    if not (shape.is_sparse and shape.is_local):
        return np.empty(0, np.intp)
    # D must be no larger than X, and U'X no larger than a low-rank preconditioner.
    max_count = min(shape.n_entries // shape.n_samples, CostModel(shape).get_sketch_size())
    is_eliminated = find_dominant_columns(statistics, alpha)
    is_eliminated |= _find_columns_above_gap(
        statistics.sum_squares[: shape.n_features], alpha, min(max_count, MAX_GAP_COLUMNS)
    )
    columns = np.flatnonzero(is_eliminated)
    return columns if len(columns) <= max_count else columns[:0]


def _find_columns_above_gap(squares: Array, alpha: float, max_count: int) -> Array:
    """Return a mask (d,) of at most `max_count` columns that are far larger than all others."""
    largest = np.sort(np.partition(squares, -max_count - 1)[-max_count - 1 :])
    has_gap = largest[1:] > MIN_GAP_RATIO * (largest[:-1] + alpha)
    return squares >= largest[1:].min(initial=np.inf, where=has_gap)


def zero_diagonal(system: PrimalSystem, columns: Array) -> Array:
    """Return a copy of `system.diagonal` with zeros in `columns`."""
    diagonal = system.diagonal.copy()
    diagonal[columns] = 0
    return diagonal


def is_remainder_well_conditioned(system: PrimalSystem, columns: Array) -> bool:
    """Return whether "sdca", which cannot eliminate `columns`, would be selected without them."""
    if not len(columns) or system.n_rows >= system.size:
        return False
    statistics = system.matrix.statistics._replace(sum_squares=zero_diagonal(system, columns))
    statistics = divide_by_factors(statistics, system.all_factors)
    return bool(statistics.sum_squares.any()) and is_sdca_suitable(statistics, system.alphas[0])
