"""The QR factorization of a penalized least-squares problem, for data that defeats Cholesky.

Where columns are dependent, the solution is restricted to the coefficients of least penalty, or
of least norm where there is no penalty.
"""

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from .._types import Array
from .cholesky import solve_cholesky
from .factorization import Factorization
from .rank import MIN_PENALTY_OVER_NOISE, MIN_RANK_GAP, estimate_column_noise, reveal_rank
from .vectors import compute_norms

# Entries of a dependency below this fraction of their columns' noise are rounding errors.
NEGLIGIBLE_DEPENDENCY = 0.1


class QRFactorization(Factorization):
    """Built from rows X (m, d) and Y (m, k) that pose the same problem as the data.

    `column_norms` (d,) are those of the data before centering.
    """

    def __init__(
        self, X: Array, Y: Array, alpha: float, penalty_factor: Array, column_norms: Array
    ) -> None:
        size, penalty = X.shape[1], alpha * penalty_factor
        noise, is_penalized = estimate_column_noise(X, column_norms, penalty), penalty > 0
        table, basic, min_pivot = reveal_rank(np.hstack([X / noise, Y]), is_penalized)
        X, Y, roots = table[:, :size], table[:, size:], np.sqrt(penalty)
        self.basis = None  # (d, rank), if the coefficients are restricted to a subspace
        if len(basic) == size:
            X, penalty_rows = X * noise, np.diag(roots)
        else:
            dependency = express_in_basic_columns(X, basic)
            dependency *= (is_penalized[basic, None] == is_penalized) * noise / noise[basic, None]
            costs = np.where(is_penalized, penalty_factor, 1.0)
            self.basis = compute_least_cost_basis(dependency, basic, costs)
            X, penalty_rows = (X * noise) @ self.basis, roots[:, None] * self.basis
            is_unregularized = (penalty < MIN_PENALTY_OVER_NOISE * noise**2)[basic].all()
            self.is_rank_ambiguous = bool(min_pivot < MIN_RANK_GAP and is_unregularized)
        self.upper, self.rotated_targets = _triangularize(X, Y, penalty_rows[is_penalized])

    def solve(self, rhs: Array) -> Array:
        if not len(self.upper):
            return np.zeros(rhs.shape)
        if self.basis is None:
            return solve_cholesky(self.upper, rhs)
        return solve_cholesky(self.upper, rhs @ self.basis) @ self.basis.T

    def solve_least_squares(self, rhs: Array) -> Array:
        if not len(self.upper):
            return np.zeros(rhs.shape)
        W = lapack.dtrtrs(self.upper, self.rotated_targets)[0].T
        return W if self.basis is None else W @ self.basis.T


def express_in_basic_columns(X: Array, basic: Array) -> Array:
    """Return M (rank, d) with X = X[:, basic] @ M, for X whose basic columns are triangular."""
    if not len(basic):
        return X.copy()
    inverse = np.triu(lapack.dtrtri(X[:, basic])[0])
    dependency = inverse @ X
    # Rounding would otherwise couple small columns to unrelated large ones.
    dependency[np.abs(dependency) <= NEGLIGIBLE_DEPENDENCY * compute_norms(inverse)[:, None]] = 0
    dependency[:, basic] = np.eye(len(basic))
    # Dropping those entries must not change a column by more than its noise.
    if (is_changed := np.linalg.norm(X[:, basic] @ dependency - X, axis=0) > 1).any():
        dependency[:, is_changed] = lapack.dtrtrs(X[:, basic], X[:, is_changed])[0]
    return dependency


def compute_least_cost_basis(dependency: Array, basic: Array, costs: Array) -> Array:
    """Return a basis (d, rank) of the w that minimize `costs @ w**2` given `dependency @ w`."""
    basis = np.zeros(dependency.shape[::-1])
    basis[basic, np.arange(len(basic))] = 1
    coupled = np.flatnonzero(np.count_nonzero(dependency, axis=1) > 1)
    if len(coupled):
        vectors = dependency[coupled].T / costs[:, None]
        order = _sort_rows_by_size(vectors)[: np.count_nonzero(vectors.any(axis=1))]
        Q = scipy.linalg.qr(vectors[order], mode="economic", pivoting=True, check_finite=False)[0]
        basis[np.ix_(order, coupled)] = Q
    return basis


def _triangularize(X: Array, Y: Array, penalty_rows: Array) -> tuple[Array, Array]:
    """Return R and Q'Y for the rows of X and of the penalty together."""
    rank = X.shape[1]
    if not rank:
        return X, Y
    stacked = np.block([[X, Y], [penalty_rows, np.zeros((len(penalty_rows), Y.shape[1]))]])
    R = np.linalg.qr(stacked[_sort_rows_by_size(stacked[:, :rank])], mode="r")
    return np.asfortranarray(R[:rank, :rank]), R[:rank, rank:]


def _sort_rows_by_size(matrix: Array) -> Array:
    """Return the order in which QR is accurate in every row, whatever their scales."""
    return np.argsort(-np.abs(matrix).max(axis=1), kind="stable")
