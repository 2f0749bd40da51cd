"""The Jacobi preconditioner, with a dense block on the columns that dominate."""

from collections.abc import Callable

import numpy as np

from .._linalg import MIN_EIGENVALUE, CholeskyFactorization, factorize_cholesky
from .._types import Array
from .base import JITTER, CurvatureEstimate, HessianDiagonal, Preconditioner

# On wide data, a larger ratio of curvature to penalty needs columns that share one scale: the
# residual must fall by this ratio beyond `tol`, which float64 then barely allows.
MAX_WIDE_CONDITION = 1e5


class DiagonalPreconditioner(Preconditioner):
    """The diagonal of H, but all of H on `block_size` columns, from `compute_gram(columns)`."""

    def __init__(
        self,
        hessian: HessianDiagonal,
        block_size: int,
        compute_gram: Callable[[Array], Array],
        is_wide: bool,
    ) -> None:
        penalty, excluded = hessian.penalty, hessian.null_space_columns
        ratios = hessian.divide_by_penalty(hessian.values + penalty)
        is_candidate = np.ones(len(penalty), bool) if excluded is None else ~excluded
        self.values = hessian.values
        self.block = np.empty(0, np.intp)
        self.block_factorization: CholeskyFactorization | None = None
        if block_size := min(block_size, int(is_candidate.sum())):
            scores = np.where(is_candidate, np.nan_to_num(ratios), 0.0)
            block = np.sort(np.argpartition(-scores, block_size - 1)[:block_size])
            if is_wide and 1 < (penalty_scale := scores[block].min()) < MAX_WIDE_CONDITION:
                # Wide data has a large null space, so scale the other columns nearly alike. On
                # word counts this takes a third of the epochs.
                penalty, ratios = penalty_scale * penalty, ratios + (penalty_scale - 1)
            if len(block := block[hessian.values[block] > 0]):
                shift = self._factorize_block(block, compute_gram(block), penalty[block])
                # Only the shift's excess over the penalty can hide an error in the block.
                ratios[self.block] = shift / hessian.penalty[self.block]
        diagonal = hessian.apply_common_scale(hessian.values + penalty)
        if excluded is not None:
            ratios = hessian.divide_by_penalty(diagonal)
        self.inverse = np.where(hessian.values > 0, 1 / diagonal, 0.0)
        self.condition_bound = float(np.nan_to_num(ratios, nan=np.inf, posinf=np.inf).max())

    def _factorize_block(self, block: Array, gram: Array, penalty: Array) -> Array:
        """Factorize the block, with jitter only if it needs any. Return the diagonal shift."""
        scales = np.sqrt(gram.diagonal())
        jittered = penalty + JITTER * gram.diagonal()
        for shift, min_eigenvalue in (penalty, MIN_EIGENVALUE[np.float64]), (jittered, 0.0):
            if factorization := factorize_cholesky(gram, shift, scales, min_eigenvalue):
                self.block, self.block_factorization = block, factorization
                return shift
        return penalty[:0]

    def solve(self, R: Array) -> Array:
        Z = R * self.inverse
        if self.block_factorization:
            Z[:, self.block] = self.block_factorization.solve(R.take(self.block, axis=1))
        return Z

    def estimate_curvature(self) -> CurvatureEstimate | None:
        if self.block_factorization is None:
            return None
        diagonal = self.values.copy()
        diagonal[self.block] = 0
        return CurvatureEstimate(diagonal, np.triu(self.block_factorization.upper), self.block)
