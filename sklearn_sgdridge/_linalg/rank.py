"""The one decision on numerical rank: which columns depend on others to within rounding."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from .._runtime import use_blas_threads
from .._types import EPS, TINY, Array
from .factorization import invert_triangular
from .vectors import compute_norms

# A column is dependent if the others explain all but this fraction of its norm. Rounding leaves
# up to 1e-13 in a long stream, and NIST's hardest problem (Filip) has a true fraction of 1e-10.
RANK_TOLERANCE = 1e-12
# The rank is ambiguous if an independent column is within this factor of that tolerance. Each
# further power of a calendar year lowers the fraction by a factor of 100 to 300.
MIN_RANK_GAP = 1e3
# A penalty above this multiple of a column's squared noise keeps its coefficient small.
MIN_PENALTY_OVER_NOISE = 1e6
# Pivots of a Gram matrix with a unit diagonal: rounding stays below ZERO_PIVOT, and a factor whose
# pivots all exceed MIN_RELATIVE_PIVOT keeps ten digits.
ZERO_PIVOT, MIN_RELATIVE_PIVOT = 1e-10, 1e-6


# Entries of a dependency below this fraction of their columns' noise are rounding errors.
NEGLIGIBLE_DEPENDENCY = 0.1


class GramFactor(NamedTuple):
    """Rows that have a given Gram matrix and cross products."""

    X: Array  # (rank, d)
    Y: Array  # (rank, k)
    basic_columns: Array  # (rank,), the independent columns
    min_pivot: float

    @property
    def is_well_conditioned(self) -> bool:
        return self.min_pivot >= MIN_RELATIVE_PIVOT and len(self.basic_columns) > 0


class IndependentRows(NamedTuple):
    """Rows that pose the same problem for the coefficients of `basis`."""

    X: Array  # (rank, rank)
    Y: Array  # (rank, k)
    basis: Array | None  # (d, rank); None if no column is dependent
    is_rank_ambiguous: bool


def is_dependence_exact(image_norms: Array, column_norms: Array | float) -> bool:
    """Return whether combinations of columns vanish, beside the norms of the columns in them.

    A Gram matrix cannot tell an exact dependence from one that holds to six digits, so
    `image_norms` must come from a pass over the rows.
    """
    return bool((image_norms <= RANK_TOLERANCE * column_norms).all())


def remove_dependent_columns(
    X: Array, Y: Array, penalty: Array, costs: Array, column_norms: Array
) -> IndependentRows:
    """Restrict X (m, d) to the coefficients of least `costs @ w**2` for their predictions."""
    size, is_penalized = X.shape[1], penalty > 0
    noise = _estimate_column_noise(X, column_norms, penalty)
    table, basic, min_pivot = _reveal_rank(np.hstack([X / noise, Y]), is_penalized)
    X, Y = table[:, :size], table[:, size:]
    if len(basic) == size:
        return IndependentRows(X * noise, Y, None, False)
    dependency = _express_in_basic_columns(X, basic)
    dependency[is_penalized[basic, None] != is_penalized] = 0
    basis = _compute_least_cost_basis(dependency * (noise / noise[basic, None]), basic, costs)
    is_unregularized = (penalty < MIN_PENALTY_OVER_NOISE * noise**2)[basic].all()
    return IndependentRows(
        (X * noise) @ basis, Y, basis, bool(min_pivot < MIN_RANK_GAP and is_unregularized)
    )


def factorize_pivoted(gram: Array, cross_products: Array) -> GramFactor:
    """Apply Cholesky with pivoting to `gram` (d, d), and rotate `cross_products` (k, d)."""
    scales = np.sqrt(np.maximum(gram.diagonal(), TINY))
    with use_blas_threads(len(gram) ** 3):
        upper, order, rank, _ = lapack.dpstrf(
            (gram / scales / scales[:, None]).T, ZERO_PIVOT, overwrite_a=True
        )
    upper, order = np.triu(upper[:rank]), order - 1
    X, basic = np.empty(upper.shape), order[:rank]
    X[:, order] = upper * scales[order]
    if not rank:
        return GramFactor(X, cross_products.T[:0], basic, 1.0)
    Y = lapack.dtrtrs(X[:, basic], cross_products.T[basic], trans=1)[0]
    return GramFactor(X, Y, basic, float(upper[rank - 1, rank - 1] ** 2))


def _estimate_column_noise(X: Array, column_norms: Array, penalty: Array) -> Array:
    """Return the norm (d,) below which a part of each column of X (m, d) counts as rounding.

    A column far from zero was rounded at its uncentered norm, `column_norms`, before the fit.
    """
    noise = 2 * EPS * column_norms
    is_unpenalized = penalty < MIN_PENALTY_OVER_NOISE * noise**2
    return np.where(is_unpenalized, noise, 0.0) + RANK_TOLERANCE * compute_norms(X.T) + TINY


def _reveal_rank(table: Array, is_penalized: Array) -> tuple[Array, Array, float]:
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


def _express_in_basic_columns(X: Array, basic: Array) -> Array:
    """Return M (rank, d) with X = X[:, basic] @ M, for X whose basic columns are triangular."""
    if not len(basic):
        return X.copy()
    inverse = invert_triangular(X[:, basic])
    dependency = inverse @ X
    # Rounding would otherwise couple small columns to unrelated large ones.
    dependency[np.abs(dependency) <= NEGLIGIBLE_DEPENDENCY * compute_norms(inverse)[:, None]] = 0
    dependency[:, basic] = np.eye(len(basic))
    # Dropping those entries must not change a column by more than its noise.
    if (is_changed := np.linalg.norm(X[:, basic] @ dependency - X, axis=0) > 1).any():
        dependency[:, is_changed] = lapack.dtrtrs(X[:, basic], X[:, is_changed])[0]
    return dependency


def _compute_least_cost_basis(dependency: Array, basic: Array, costs: Array) -> Array:
    """Return a basis (d, rank) of the w that minimize `costs @ w**2` given `dependency @ w`."""
    basis = np.zeros(dependency.shape[::-1])
    basis[basic, np.arange(len(basic))] = 1
    coupled = np.flatnonzero(np.count_nonzero(dependency, axis=1) > 1)
    if len(coupled):
        vectors = dependency[coupled].T / costs[:, None]
        order = sort_rows_by_size(vectors)[: np.count_nonzero(vectors.any(axis=1))]
        Q = scipy.linalg.qr(vectors[order], mode="economic", pivoting=True, check_finite=False)[0]
        basis[np.ix_(order, coupled)] = Q
    return basis


def sort_rows_by_size(matrix: Array) -> Array:
    """Return the order in which QR is accurate in every row, whatever their scales."""
    return np.argsort(-np.abs(matrix).max(axis=1), kind="stable")
