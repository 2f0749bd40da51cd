"""The inverse of the penalized Gram matrix, from exact sufficient statistics alone."""

import numpy as np

from ..._data import StatisticsMatrix, SufficientStatistics
from ..._types import Array
from ..product_cache import ProductCache
from ..systems import PrimalSystem
from .closed_form import factorize_system


def invert_gram(
    statistics: SufficientStatistics, alpha: float, factors: Array, targets: Array
) -> tuple[Array, Array]:
    """Return L (d, rank) with L L' = (G + P)^-1, and the exact coefficients of `targets`."""
    # With the penalty among the rows, only directions that it leaves undetermined are dependent.
    penalized = ProductCache(StatisticsMatrix(statistics.add_penalty(alpha * factors), False))
    system = PrimalSystem(penalized, targets, np.zeros(1), factors)
    factorization = factorize_system(system)
    assert factorization is not None  # QR is feasible wherever statistics are kept
    return factorization.compute_inverse_root(), factorization.solve_least_squares(system.rhs)
