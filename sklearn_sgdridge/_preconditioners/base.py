"""What iterative solvers need from a preconditioner M, an approximation of H + diag(penalty)."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from .._types import Array

# Added to a Gram matrix's diagonal, as a fraction of it, so that dependent columns cannot break
# its factorization. It is ten times the rounding that `MIN_EIGENVALUE` allows for.
JITTER = 1e-9


class HessianDiagonal(NamedTuple):
    """The diagonals, each of shape (size,), from which the cheap preconditioners are built.

    Scaling columns unequally moves the iterate out of the row space of X, where only the penalty
    pulls it back. `null_space_columns` marks those where that is too weak; they share one scale.
    """

    values: Array  # of H
    penalty: Array
    penalty_factor: Array
    null_space_columns: Array | None = None

    def apply_common_scale(self, diagonal: Array) -> Array:
        """Replace `diagonal` on the null-space columns by one multiple of the penalty factors."""
        if (columns := self.null_space_columns) is None:
            return diagonal
        factors = self.penalty_factor
        shape = np.where(factors > 0, factors, factors.max() or 1.0)
        return np.where(columns, shape * (diagonal[columns] / shape[columns]).mean(), diagonal)

    def divide_by_penalty(self, diagonal: Array) -> Array:
        """Return `diagonal / penalty`, or 1 for constant columns."""
        return np.where(self.values > 0, diagonal / self.penalty, 1.0)


class CurvatureEstimate(NamedTuple):
    """H is near diag(diagonal), plus B'B on `columns`, for B = `low_rank` (rank, n_columns)."""

    diagonal: Array
    low_rank: Array
    columns: Array

    def to_gram(self) -> Array:
        gram = np.diag(self.diagonal)
        gram[np.ix_(self.columns, self.columns)] += self.low_rank.T @ self.low_rank
        return gram


class Preconditioner(ABC):
    # The number of rows that M is as accurate as. Zero means that it omits whole directions, so
    # that the preconditioned residual may hide a large error.
    sample_size: float = 0.0
    # In that case, e'(H + penalty)e <= condition_bound * r'solve(r) for the residual r of e.
    condition_bound = 1.0
    # Otherwise, the factor by which rounding in M could make an error look smaller than it is.
    error_margin = 1.0
    # Whether M scales all columns alike, and so keeps the iterate in the row space of X.
    has_common_scale = False

    @property
    def is_spectral_approximation(self) -> bool:
        return self.sample_size > 0

    @abstractmethod
    def solve(self, R: Array) -> Array:
        """Return M^-1 r for each row r of R (m, size)."""

    def estimate_rounding_error(self, W: Array, noise: Array) -> tuple[Array, Array]:
        """See `Factorization.estimate_rounding_error`. Infinity means that it is unknown."""
        return np.full(len(W), np.inf), np.full(len(W), np.inf)

    def estimate_curvature(self) -> CurvatureEstimate | None:
        """Return what M knows of H beyond its diagonal, unless it holds a Gram matrix."""
        return None
