"""B'B for a short sketch B, plus a diagonal for the rest of the spectrum, inverted by Woodbury."""

import numpy as np

from .._linalg import CholeskyFactorization, divide_safely, factorize_cholesky
from .._runtime import get_thread_count, parallel_map
from .._types import Array
from .base import JITTER, CurvatureEstimate, HessianDiagonal, Preconditioner

# The pivots overstate the tail of the spectrum, as the sketch's noise adds to them. The number of
# epochs varies little with this correction.
TAIL_FRACTION = 0.5
# The pivot of a dependent row is the jitter times one plus its squared coefficients on the others.
MAX_NULL_PIVOT_RATIO = 10


class LowRankPreconditioner(Preconditioner):
    def __init__(self, hessian: HessianDiagonal, sketch: Array) -> None:
        squares, penalty = hessian.apply_common_scale(hessian.values), hessian.penalty
        # With unit columns, the last pivots show what remains after the leading directions: about
        # the sum of the other eigenvalues over the sketch size.
        scaled = sketch * np.where(squares > 0, squares**-0.5, 0.0)
        jitter = JITTER * len(squares)
        pivots = _factorize_outer_product(scaled, jitter).upper.diagonal()
        tail = np.median(pivots[-(len(sketch) // 8 + 1) :]) ** 2
        self.is_rank_deficient = bool(tail < MAX_NULL_PIVOT_RATIO * jitter)
        self.has_common_scale = hessian.null_space_columns is not None
        self.tail = TAIL_FRACTION * tail * squares
        self.scales = np.where(hessian.values > 0, (self.tail + penalty) ** -0.5, 0.0)
        self.sketch = np.multiply(sketch, self.scales, out=scaled)
        self.factorization = _factorize_outer_product(self.sketch, 1.0)
        self.condition_bound = hessian.divide_by_penalty(self.tail + penalty).max() / TAIL_FRACTION

    def solve(self, R: Array) -> Array:
        scaled = R * self.scales
        scaled -= self.factorization.solve(scaled @ self.sketch.T) @ self.sketch
        return scaled * self.scales

    def estimate_curvature(self) -> CurvatureEstimate:
        sketch = divide_safely(self.sketch, self.scales)
        return CurvatureEstimate(self.tail, sketch, np.arange(len(self.tail)))


def _factorize_outer_product(B: Array, shift: float) -> CholeskyFactorization:
    """Factorize B B' + shift * I."""
    parts = parallel_map(lambda part: part @ part.T, np.array_split(B, get_thread_count(), axis=1))
    factorization = factorize_cholesky(sum(parts[1:], parts[0]), shift, np.ones(len(B)))
    assert factorization is not None  # the shift is far above the rounding of B B'
    return factorization
