"""The QR factorization of a penalized least-squares problem, for data that defeats Cholesky.

Where columns are dependent, the solution is restricted to the coefficients of least norm,
weighted by the penalty factors. That also holds at alpha=0, as the limit of a vanishing penalty.
"""

import numpy as np
from scipy.linalg import lapack

from .._types import Array
from .cholesky import solve_cholesky
from .factorization import Factorization, invert_triangular
from .rank import remove_dependent_columns, sort_rows_by_size


class QRFactorization(Factorization):
    """Built from rows X (m, d) and Y (m, k) that pose the same problem as the data.

    `column_norms` (d,) are those of the data before centering.
    """

    def __init__(
        self, X: Array, Y: Array, alpha: float, penalty_factor: Array, column_norms: Array
    ) -> None:
        penalty = alpha * penalty_factor
        costs = np.where(penalty_factor > 0, penalty_factor, 1.0)
        X, Y, self.basis, self.is_rank_ambiguous = remove_dependent_columns(
            X, Y, penalty, costs, column_norms
        )
        roots = np.sqrt(penalty)
        penalty_rows = np.diag(roots) if self.basis is None else roots[:, None] * self.basis
        self.upper, self.rotated_targets = _triangularize(X, Y, penalty_rows[penalty > 0])

    def solve(self, rhs: Array) -> Array:
        if not len(self.upper):
            return np.zeros(rhs.shape)
        if self.basis is None:
            return solve_cholesky(self.upper, rhs)
        return solve_cholesky(self.upper, rhs @ self.basis) @ self.basis.T

    def compute_inverse_root(self) -> Array:
        root = invert_triangular(self.upper)
        return root if self.basis is None else self.basis @ root

    def solve_least_squares(self, rhs: Array) -> Array:
        if not len(self.upper):
            return np.zeros(rhs.shape)
        W = lapack.dtrtrs(self.upper, self.rotated_targets)[0].T
        return W if self.basis is None else W @ self.basis.T


def _triangularize(X: Array, Y: Array, penalty_rows: Array) -> tuple[Array, Array]:
    """Return R and Q'Y for the rows of X and of the penalty together."""
    rank = X.shape[1]
    if not rank:
        return X, Y
    stacked = np.block([[X, Y], [penalty_rows, np.zeros((len(penalty_rows), Y.shape[1]))]])
    R = np.linalg.qr(stacked[sort_rows_by_size(stacked[:, :rank])], mode="r")
    return np.asfortranarray(R[:rank, :rank]), R[:rank, rank:]
