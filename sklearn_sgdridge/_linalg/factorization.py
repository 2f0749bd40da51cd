"""What solvers need from a factorization of H + diag(penalty)."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from .._types import Array
from .vectors import compute_norms


class ErrorNorms(NamedTuple):
    """Three norms of the error e in a solution, each of shape (m,)."""

    l2_norm: Array  # |e|
    energy_norm: Array  # sqrt(e'(H + penalty)e)
    residual_norm: Array  # |(H + penalty)e|

    @classmethod
    def from_error(cls, error: Array, residual: Array) -> Self:
        energy_norm = np.sqrt(np.abs(np.vecdot(error, residual)))
        return cls(compute_norms(error), energy_norm, compute_norms(residual))


class Factorization(ABC):
    # Whether the rank was decided among columns with no clear gap above rounding.
    is_rank_ambiguous = False

    @abstractmethod
    def solve(self, rhs: Array) -> Array:
        """Return the solution for each row of `rhs` (m, size)."""

    @abstractmethod
    def compute_inverse_root(self) -> Array:
        """Return L (size, rank) for which `solve` multiplies by L L'."""

    def solve_least_squares(self, rhs: Array) -> Array:
        """Solve for the system's own `rhs`, without the normal equations if possible."""
        return self.solve(rhs)

    def estimate_rounding_error(self, W: Array, noise: Array) -> tuple[Array, Array]:
        """Return the l2 and energy norms (m,) of the error in the solutions W (m, size).

        Each equation is perturbed by `noise` (m,) times the norm of its column.
        """
        return np.full(len(W), np.inf), np.full(len(W), np.inf)


def invert_triangular(upper: Array) -> Array:
    """Return the inverse of the upper triangle of a square matrix, which may be empty."""
    return np.triu(lapack.dtrtri(upper)[0]) if len(upper) else np.empty((0, 0))
