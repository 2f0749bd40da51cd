"""The inverse of the penalized Gram matrix, from exact sufficient statistics alone."""

import numpy as np
from scipy.linalg import solve_triangular

from ..._data import StatisticsMatrix, SufficientStatistics
from ..._linalg import sort_rows_by_size
from ..._types import Array
from ..product_cache import ProductCache
from ..systems import PrimalSystem
from .closed_form import factorize_system


def invert_gram(
    statistics: SufficientStatistics, alpha: float, factors: Array, targets: Array
) -> tuple[Array, Array]:
    """Return L (d, rank) with L L' = (G + P)^-1, and the exact coefficients of `targets`.

    At full rank, L is upper triangular.
    """
    # With the penalty among the rows, only directions that it leaves undetermined are dependent.
    penalized, d = statistics.add_penalty(alpha * factors), len(factors)
    system = PrimalSystem(
        ProductCache(StatisticsMatrix(penalized, False)), targets, np.zeros(1), factors
    )
    factorization = factorize_system(system)
    assert factorization is not None  # QR is feasible wherever statistics are kept
    root = factorization.compute_inverse_root()
    if (rows := penalized.factor) is None or root.shape[1] < d:
        return root, factorization.solve_least_squares(system.rhs)
    # Finding the rank has mixed the rounding of large rows into those of a small penalty.
    upper = np.linalg.qr(rows[sort_rows_by_size(rows[:, :d])], mode="r")[:d]
    coef = solve_triangular(upper[:, :d], upper[:, d + targets], check_finite=False)
    # Unlike LAPACK's inverse, a solve makes `upper @ root` the identity to within rounding.
    return solve_triangular(upper[:, :d], np.eye(d), check_finite=False), coef.T
