"""Reads by column, which the dual form of wide data needs."""

import numpy as np
import scipy.sparse as sp

from .._types import Array
from .local_matrix import LocalMatrix
from .statistics import EXACT_GRAM

# A product of two sparse entries takes about 100 times as long as one in BLAS, so a column that is
# stored in more than a tenth of the rows is read as dense.
MAX_SPARSE_FRACTION = 0.1


def compute_kernel(matrix: LocalMatrix, column_weights: Array) -> Array:
    """Return Z diag(column_weights) Z' (n, n), without the sample weights.

    Z is X minus one vector in every row, which is near the mean where that matters for rounding.
    The caller completes the centering.
    """
    transposed, sparse_part = matrix.transpose(), None
    if matrix.shape.is_sparse:
        is_rare = np.diff(transposed.X.indptr) <= MAX_SPARSE_FRACTION * matrix.shape.n_samples
        rare = transposed.X[np.flatnonzero(is_rare)].astype(np.float64)
        sparse_part = rare.T @ (sp.diags_array(column_weights[is_rare]) @ rare)
        column_weights = np.where(is_rare, 0.0, column_weights)
    weights = None if (column_weights == 1).all() else column_weights
    dense_part = LocalMatrix(transposed.X, transposed.Y, weights, False, transposed.row_origin)
    kernel = dense_part.compute_gram(EXACT_GRAM)
    if sparse_part is not None:
        kernel += sparse_part.toarray()
    return kernel


def read_columns(matrix: LocalMatrix, columns: Array) -> Array:
    """Return those centered, unweighted columns of X, of shape (n, m)."""
    values, statistics = read_uncentered_columns(matrix, columns), matrix.statistics
    return values - statistics.origin[columns] - statistics.offset[columns]


def read_uncentered_columns(matrix: LocalMatrix, columns: Array) -> Array:
    """Return those columns of X as dense float64, of shape (n, m)."""
    values = matrix.X[:, columns]
    return np.asarray(values.toarray() if matrix.shape.is_sparse else values, np.float64)


def replace_features(matrix: LocalMatrix, features: Array) -> LocalMatrix:
    """Return a matrix of `features` (n, m), which are centered already, with the same targets."""
    statistics, d = matrix.statistics, matrix.shape.n_features
    origin, offset = (
        np.concatenate([np.zeros(features.shape[1]), values[d:]])
        for values in (statistics.origin, statistics.offset)
    )
    replaced = LocalMatrix(features, matrix.Y, matrix.weights, matrix.fit_intercept)
    return replaced.with_statistics(statistics._replace(origin=origin, offset=offset))
