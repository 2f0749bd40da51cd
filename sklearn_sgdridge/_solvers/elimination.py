"""Exact elimination of a few dominant columns, such as timestamps, from sparse data.

For X = [S | D], the residual r = y - S w and the SVD D = U sqrt(values) V',

    min_v |r - D v|^2 + alpha |v|^2 = |T r|^2,  T = I - U diag(1 - t) U',

where t^2 = alpha / (values + alpha). What remains is ridge regression of T y on T S, whose
conditioning does not depend on the scale of D.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from .._data import GramSpec, add_low_rank, read_columns
from .._linalg import compute_norms, decompose_rows, scatter_columns
from .._preconditioners import CurvatureEstimate, DiagonalPreconditioner, Preconditioner
from .._types import Array
from .result import SolverResult
from .selection.column_norms import find_eliminated_columns
from .systems import DualSystem, PrimalSystem

# The relative error in D's singular values above which Jacobi's SVD is used: a hundredth of the
# default `tol`.
MAX_SVD_ERROR = 1e-8


class DenseBlock(NamedTuple):
    """The decomposition of m centered columns D of rank r, for one alpha."""

    columns: Array  # (m,)
    basis: Array  # (m, r)
    vectors: Array  # (r, n): the rows of U' = (sqrt(weights) D basis)', which are orthonormal
    values: Array  # (r,)
    shrinkage: Array  # (r,), t^2

    def solve(self, projections: Array) -> Array:
        """Return the optimal coefficients (k, m) of D, given U'r (k, r)."""
        return (projections * (1 - self.shrinkage)) @ self.basis.T


def decompose_block(system: PrimalSystem, columns: Array) -> DenseBlock:
    matrix = system.matrix.require_row_access()
    values = read_columns(matrix, columns)
    if matrix.weights is not None:
        values *= np.sqrt(matrix.weights)[:, None]
    rows = np.linalg.qr(values, mode="r"), np.empty((len(columns), 0))
    norms = matrix.statistics.column_norms[columns]
    eigen = decompose_rows(rows, system.penalty_factor[columns], norms, MAX_SVD_ERROR)
    shrinkage = system.alphas[0] / (eigen.values + system.alphas[0])
    return DenseBlock(columns, eigen.basis, (values @ eigen.basis).T, eigen.values, shrinkage)


def create_dual_system(primal: PrimalSystem, spec: GramSpec | None) -> DualSystem:
    if len(columns := find_eliminated_columns(primal)):
        return EliminatedDualSystem(primal, decompose_block(primal, columns), spec)
    return DualSystem(primal, spec, 1 / primal.penalty_factor)


class EliminatedDualSystem(DualSystem):
    """The dual system of T S and T y, for a direct solve.

    The dual equations (S S' + D D' + alpha) a = y become, with a = T z for any positive t,

        (T S S' T + U diag(t^2 (values + alpha) - alpha) U' + alpha) z = T y.

    Here t^2 = c / (values + c), where c is alpha plus the mean squared norm of a row of S. The
    directions of U then have ordinary eigenvalues even at alpha=0, where a gives the minimum norm.
    """

    def __init__(self, primal: PrimalSystem, block: DenseBlock, spec: GramSpec | None) -> None:
        column_weights = 1 / primal.penalty_factor
        column_weights[block.columns] = 0
        row_squares = primal.diagonal @ column_weights / primal.matrix.statistics.n_samples
        shift = primal.alphas[0] + row_squares  # c
        self.block, self.block_scales = block, np.sqrt(shift / (block.values + shift))
        self.block_curvatures = row_squares * block.values / (block.values + shift)
        super().__init__(primal, spec, column_weights)
        cross_products = self.matrix.rmatmat(self._to_full_space(self.rhs))
        self.cross_norms = compute_norms(cross_products * np.sqrt(column_weights))

    def matmat(self, V: Array) -> Array:
        vectors = self._get_update()[0]
        return super().matmat(V) + (V @ vectors.T * self.block_curvatures) @ vectors

    def get_gram(self, spec: GramSpec) -> Array:
        gram, (vectors, scaled) = super().get_gram(spec), self._get_update()
        images = vectors @ gram
        images -= 0.5 * (images @ vectors.T) @ scaled
        left = np.vstack([scaled, images, vectors])
        right = np.vstack([-images, -scaled, vectors * self.block_curvatures[:, None]])
        return add_low_rank([gram], left, right)

    def to_result(self, W: Array) -> SolverResult:
        result = super().to_result(W)
        residuals = self.matrix.center_targets(self.targets) - self.matrix.matmat(result.coef)
        projections = (residuals[:, self.rows] * self.weight_roots) @ self._get_update()[0].T
        result.coef[:, self.block.columns] = self.block.solve(projections)
        return result

    def _get_update(self) -> tuple[Array, Array]:
        """Return U' and diag(1 - t) U' on the rows of nonzero weight."""
        vectors = self.block.vectors[:, self.rows]
        return vectors, vectors * (1 - self.block_scales)[:, None]

    def _project(self, V: Array) -> Array:
        vectors, scaled = self._get_update()
        return super()._project(V - (V @ vectors.T) @ scaled)


class EliminationPreconditioner(Preconditioner):
    """A block LDL' factorization, with `inner` in place of the Schur complement of D.

    `inner` must be zero on the columns of D.
    """

    def __init__(
        self, system: PrimalSystem, block: DenseBlock, inner: DiagonalPreconditioner
    ) -> None:
        self.block, self.inner, self.condition_bound = block, inner, inner.condition_bound
        self.coupling = np.empty((len(block.vectors), system.size))  # U'X
        for index, coef in enumerate(block.basis.T):  # a pass allocates several arrays per vector
            V = scatter_columns(coef[None], block.columns, system.size)
            self.coupling[index] = system.matrix.compute_normal_product(V)[0][0]

    def solve(self, R: Array) -> Array:
        block = self.block
        projections = R[:, block.columns] @ block.basis
        Z = self.inner.solve(R - (projections * (1 - block.shrinkage)) @ self.coupling)
        Z[:, block.columns] = block.solve(projections - Z @ self.coupling.T)
        return Z

    def estimate_curvature(self) -> CurvatureEstimate:
        inner = self.inner.estimate_curvature() or CurvatureEstimate(
            self.inner.values, np.empty((0, 0)), np.empty(0, np.intp)
        )
        low_rank = scipy.linalg.block_diag(inner.low_rank, self.coupling[:, self.block.columns])
        columns = np.concatenate([inner.columns, self.block.columns])
        order = np.argsort(columns)
        return CurvatureEstimate(inner.diagonal, low_rank[:, order], columns[order])
