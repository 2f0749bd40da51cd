"""When a stream may be summed as a Gram matrix, and the conversions to and from a factor.

A stream cannot be read again, so no refinement can repair the digits that a Gram matrix loses. It
is used only while that loss is known to be harmless; otherwise rows are merged by QR, which takes
about four times as long.
"""

import numpy as np

from ..._data import SufficientStatistics, complete_factor, factorize_gram
from ..._linalg import factorize_cholesky, factorize_pivoted
from ..._runtime import use_blas_threads
from ..._types import EPS, TINY, Array

# With its diagonal scaled to one, a penalized Gram matrix with no eigenvalue below this gives
# seven to nine digits. The residual sum of squares keeps as many above this fraction of y'y.
MIN_EIGENVALUE = 1e-7
# The rows must be able to grow by this factor before the check is repeated.
MIN_GROWTH = 4
# Below this eigenvalue, fewer than six digits may remain.
MIN_USABLE_EIGENVALUE = 1e-9
# Dependent columns' cross products follow from the others' to this relative error, if the
# dependence is exact.
CONSISTENCY_TOLERANCE = 1e-13


def compute_max_sum_squares(
    statistics: SufficientStatistics, penalty: Array | float
) -> Array | None:
    """Return the sums of squares (d + k,) up to which the Gram matrix stays accurate, if it is.

    More rows can only increase the eigenvalues and the residual, so one check serves many calls.
    """
    assert statistics.gram is not None
    d, cross = statistics.n_features, statistics.cross_products
    diagonal, y_squares = statistics.sum_squares[:d] + penalty, statistics.sum_squares[d:]
    has_underflow = (cross[:, diagonal < TINY / EPS] != 0).any() or (
        cross[y_squares < TINY / EPS] != 0
    ).any()
    # An unpenalized column of zeros has a limit of zero, and must not fail the factorization.
    cholesky = factorize_cholesky(statistics.gram, penalty + (diagonal == 0), np.sqrt(diagonal))
    if cholesky is None or has_underflow:
        return None
    coef = cholesky.solve(cross)
    residual_squares = y_squares - np.vecdot(coef, cross + penalty * coef)
    min_eigenvalue = min(cholesky.estimate_min_eigenvalue(), 1.0)
    max_sum_squares = np.concatenate([min_eigenvalue * diagonal, residual_squares]) / MIN_EIGENVALUE
    is_accurate = max_sum_squares >= MIN_GROWTH * np.concatenate([diagonal, y_squares])
    return max_sum_squares if is_accurate.all() else None


def convert_to_gram(statistics: SufficientStatistics) -> SufficientStatistics:
    if statistics.factor is None:
        return statistics
    R = statistics.factor[:, : statistics.n_features]
    with use_blas_threads(R.size * R.shape[1]):
        return statistics._replace(gram=R.T @ R, factor=None)


def convert_to_factor(
    statistics: SufficientStatistics,
) -> tuple[SufficientStatistics, Array | float]:
    """Return the statistics with a factor, and the penalty (d,) that its accuracy relies on."""
    if statistics.gram is None:
        return statistics, 0.0
    d, cross = statistics.n_features, statistics.cross_products
    pivoted, norms = factorize_pivoted(statistics.gram, cross), np.sqrt(statistics.sum_squares)
    mismatch = np.abs(pivoted.Y.T @ pivoted.X - cross)
    mismatch[:, pivoted.basic_columns] = 0
    is_consistent = (mismatch <= CONSISTENCY_TOLERANCE * norms[d:, None] * norms[:d]).all()
    if is_consistent and pivoted.min_pivot >= MIN_EIGENVALUE:
        factor = complete_factor(statistics, pivoted.X, pivoted.Y)
        return statistics._replace(gram=None, factor=factor), 0.0
    converted = statistics._replace(gram=None, factor=factorize_gram(statistics))
    return converted, MIN_USABLE_EIGENVALUE * statistics.sum_squares[:d]
