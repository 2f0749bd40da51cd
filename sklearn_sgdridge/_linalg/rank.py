"""The one decision on numerical rank: which columns depend on others to within rounding."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from .._runtime.threads import run_interruptible
from .._types import EPS, TINY, Array
from .vectors import compute_norms

# A column is dependent if the others explain all but this fraction of its norm. Rounding leaves
# up to 1e-13 in a long stream, and NIST's hardest problem (Filip) has a true fraction of 1e-10.
RANK_TOLERANCE = 1e-12
# The rank is ambiguous if an independent column is within this factor of that tolerance. Each
# further power of a calendar year lowers the fraction by a factor of 100 to 300.
MIN_RANK_GAP = 1e3
# A penalty above this multiple of a column's squared noise keeps its coefficient small.
MIN_PENALTY_OVER_NOISE = 1e6
# Pivots of a Gram matrix with a unit diagonal: rounding stays below the first, and a factor
# whose pivots are all above the second keeps ten digits.
ZERO_PIVOT, MIN_RELATIVE_PIVOT = 1e-10, 1e-6


class GramFactor(NamedTuple):
    """Rows that have a given Gram matrix and cross products."""

    X: Array  # (rank, d)
    Y: Array  # (rank, k)
    basic_columns: Array  # (rank,), the independent columns
    min_pivot: float

    @property
    def is_well_conditioned(self) -> bool:
        return self.min_pivot >= MIN_RELATIVE_PIVOT and len(self.basic_columns) > 0


def factorize_pivoted(gram: Array, cross_products: Array) -> GramFactor:
    """Apply Cholesky with pivoting to `gram` (d, d), and rotate `cross_products` (k, d)."""
    scales = np.sqrt(np.maximum(gram.diagonal(), TINY))
    upper, order, rank, _ = run_interruptible(
        lambda: lapack.dpstrf((gram / scales / scales[:, None]).T, ZERO_PIVOT, overwrite_a=True),
        len(gram) ** 3,
    )
    upper, order = np.triu(upper[:rank]), order - 1
    X, basic = np.empty(upper.shape), order[:rank]
    X[:, order] = upper * scales[order]
    if not rank:
        return GramFactor(X, cross_products.T[:0], basic, 1.0)
    Y = lapack.dtrtrs(X[:, basic], cross_products.T[basic], trans=1)[0]
    return GramFactor(X, Y, basic, float(upper[rank - 1, rank - 1] ** 2))


def estimate_column_noise(X: Array, column_norms: Array, penalty: Array) -> Array:
    """Return the norm (d,) below which a part of each column of X (m, d) counts as rounding.

    A column far from zero was rounded at its uncentered norm, `column_norms`, before the fit.
    """
    noise = 2 * EPS * column_norms
    is_unpenalized = penalty < MIN_PENALTY_OVER_NOISE * noise**2
    return noise * is_unpenalized + RANK_TOLERANCE * compute_norms(X.T) + TINY


def reveal_rank(table: Array, is_penalized: Array) -> tuple[Array, Array, float]:
    """Rotate [X | Y], with X in units of its noise, to one row for each independent column.

    Return those rows, the independent columns and their smallest pivot. Unpenalized columns are
    taken first, so that none of them is said to depend on a penalized one.
    """
    basic, min_pivot = np.empty(0, np.intp), np.inf
    for group in (np.flatnonzero(~is_penalized), np.flatnonzero(is_penalized)):
        rest = table[len(basic) :]
        if len(group) and len(rest):
            Q, R, order = scipy.linalg.qr(rest[:, group], pivoting=True, check_finite=False)
            pivots = np.abs(R.diagonal())
            rank = np.count_nonzero(pivots > 1)
            rest[:] = Q.T @ rest
            rest[rank:, group] = 0
            basic = np.concatenate([basic, group[order[:rank]]])
            min_pivot = min(min_pivot, pivots[:rank].min(initial=np.inf))
    return table[: len(basic)], basic, min_pivot
