"""The inverse of the penalized Gram matrix, from exact sufficient statistics alone."""

import numpy as np
from scipy.linalg import solve_triangular

from ..._data import StatisticsMatrix, SufficientStatistics
from ..._linalg import QRFactorization, sort_rows_by_size
from ..._types import Array
from ..product_cache import ProductCache
from ..systems import PrimalSystem
from .closed_form import factorize_system


def invert_gram(
    statistics: SufficientStatistics, alpha: float, factors: Array, targets: Array
) -> tuple[Array, Array, Array]:
    """Return L, the exact coefficients of `targets`, and a mask (d,) of the independent columns.

    L (d, rank) has L L' = (G + P)^-1. At full rank, it is upper triangular.
    """
    # With the penalty among the rows, only directions that it leaves undetermined are dependent.
    penalized, d = statistics.add_penalty(alpha * factors), len(factors)
    system = PrimalSystem(
        ProductCache(StatisticsMatrix(penalized, False)), targets, np.zeros(1), factors
    )
    factorization = factorize_system(system)
    assert factorization is not None  # QR is feasible wherever statistics are kept
    is_independent = np.ones(d, bool)
    if isinstance(factorization, QRFactorization) and (basis := factorization.basis) is not None:
        is_independent = basis[:, np.count_nonzero(basis, axis=0) == 1].any(axis=1)
    if (rows := penalized.factor) is None or not is_independent.all():
        root = factorization.compute_inverse_root()
        return root, factorization.solve_least_squares(system.rhs), is_independent
    # Finding the rank has mixed the rounding of large rows into those of a small penalty.
    upper = np.linalg.qr(rows[sort_rows_by_size(rows[:, :d])], mode="r")[:d]
    coef = solve_triangular(upper[:, :d], upper[:, d + targets], check_finite=False)
    # Unlike LAPACK's inverse, a solve makes `upper @ root` the identity to within rounding.
    return solve_triangular(upper[:, :d], np.eye(d), check_finite=False), coef.T, is_independent
