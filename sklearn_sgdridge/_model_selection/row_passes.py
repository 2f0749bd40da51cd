"""Passes that apply a batch of models to test rows, one tile at a time."""

from functools import partial

import numpy as np

from .._data import DesignMatrix, RowBlock, SufficientStatistics, add_results, merge_statistics
from .._types import Array

# A tile of X and of its predictions holds TILE_VALUES (2 MiB), but at least MIN_TILE_ROWS rows,
# which a matrix product needs to run at its full speed.
TILE_VALUES, MIN_TILE_ROWS = 2**18, 128


def compute_squared_errors(matrix: DesignMatrix, coef: Array, targets: slice) -> Array:
    """Return the weighted sums (A, m) for `coef` (A, m, d), whose models pass through the mean."""
    B, n_rows = _prepare_product(matrix, coef)
    errors = matrix.map_reduce(partial(_sum_block_errors, B, n_rows, targets), add_results)
    return np.zeros(coef.shape[:2]) + errors


def predict_rows(matrix: DesignMatrix, rows: Array, coef: Array, targets: slice) -> Array:
    """Return the predictions (A, m, len(rows)) for `coef` (A, m, d), whatever the rows' weights."""
    statistics, (unique_rows, inverse) = matrix.statistics, np.unique(rows, return_inverse=True)
    predict = partial(
        _predict_block, *_prepare_product(matrix, coef), unique_rows, statistics.drop_products()
    )
    centered = matrix.map_reduce(predict, np.concatenate)[inverse].T
    means = statistics.mean[coef.shape[2] :][targets]
    return centered.reshape(*coef.shape[:2], len(rows)) + means[:, None]


def summarize_targets(matrix: DesignMatrix) -> SufficientStatistics:
    """Return statistics whose features are the targets, centered even without an intercept."""
    return matrix.map_reduce(summarize_block_targets, merge_statistics)


def summarize_block_targets(block: RowBlock) -> SufficientStatistics:
    view = RowBlock(block.Y, block.Y[:, :1], block.weights, range(block.start, block.stop))
    return view.compute_statistics(True, None)


def _prepare_product(matrix: DesignMatrix, coef: Array) -> tuple[Array, int]:
    """Return the coefficients as columns (d, A * m), and the number of rows in a tile."""
    B = np.ascontiguousarray(coef.reshape(-1, coef.shape[2]).T)
    row_values = matrix.shape.n_entries // matrix.shape.n_samples + B.shape[1]
    return B, max(TILE_VALUES // row_values, MIN_TILE_ROWS)


def _sum_block_errors(B: Array, n_rows: int, targets: slice, block: RowBlock) -> Array:
    total = np.zeros(1)
    for rows in block.iter_tiles(n_rows):
        Y = block.read_targets(rows, targets)
        errors = block.multiply_rows(rows, B).reshape(len(Y), -1, Y.shape[1])
        errors -= Y[:, None]
        if block.weights is not None:
            errors *= np.sqrt(block.weights[rows, None, None])
        total = total + np.einsum("iak,iak->ak", errors, errors)
    return total


def _predict_block(
    B: Array, n_rows: int, rows: Array, statistics: SufficientStatistics, block: RowBlock
) -> Array:
    own_rows = block.select_own_rows(rows)
    view = block.with_weights(None).center(statistics)
    tiles = np.split(own_rows, range(n_rows, len(own_rows), n_rows))
    return np.concatenate([view.multiply_rows(tile, B) for tile in tiles])
