"""Exact statistics from the training rows, and the check that they are those of a model."""

import numpy as np

from .._data import DesignMatrix, complete_factor
from .._solvers import PrimalSystem, ProductCache, factorize_dependent_gram
from .._streaming import compute_max_sum_squares
from .._types import Array
from .posterior import Penalty, Posterior


def center_exactly(matrix: DesignMatrix, penalty: Penalty) -> DesignMatrix:
    """Replace the exact Gram matrix of `matrix` by a factor, if it would lose too many digits."""
    statistics = matrix.statistics._replace(gram=np.asarray(matrix.statistics.gram))
    matrix = matrix.with_statistics(statistics)
    if compute_max_sum_squares(statistics, penalty.alphas.min() * penalty.factors) is not None:
        return matrix
    targets = np.arange(len(penalty.alphas))
    system = PrimalSystem(ProductCache(matrix), targets, np.zeros(1), penalty.factors)
    rows = factorize_dependent_gram(system)  # unlike QR, it keeps fixed effects sparse
    factor = complete_factor(statistics, *rows) if rows else matrix.compute_factor()
    return matrix.with_statistics(statistics._replace(gram=None, factor=factor))


def measure_excess(
    matrix: DesignMatrix, posterior: Posterior, penalty: Penalty, coef: Array, intercept: Array
) -> Array:
    """Return how far the objective at a model is above its minimum, for each target (k,)."""
    statistics, difference = matrix.statistics, coef - posterior.coef
    squares = matrix.compute_normal_product(difference)[1]
    bias = intercept - statistics.compute_intercept(coef)
    penalties = penalty.alphas * (difference**2 @ penalty.factors)
    return squares + statistics.total_weight * bias**2 + penalties
