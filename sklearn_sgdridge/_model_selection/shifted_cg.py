"""Conjugate gradients for many alphas at the cost of one (Frommer, 2003, "multi-shift" CG).

X'SX + alpha I has the same Krylov subspaces for every alpha, and the residuals are multiples of
each other. A preconditioner would break that, so the method suits columns of similar scale.
"""

from typing import NamedTuple

import numpy as np

from .._data import DesignMatrix
from .._runtime import raise_if_cancelled
from .._types import Array

# Residuals are buffered for this many iterations, and applied to all alphas by one matrix product.
# On `reviews` and `movielens` the updates then take under a tenth of the time.
BUFFER_SIZE = 8


class ShiftedSolution(NamedTuple):
    coef: Array  # (m, d), for the m largest alphas: those that converged
    n_iterations: int


def solve_shifted(
    matrix: DesignMatrix,
    target: int,
    penalty: tuple[Array, Array],
    tol: float,
    max_iter: int,
) -> ShiftedSolution:
    """Solve for one target. `penalty` holds positive alphas (A,), ascending, and factors (d,)."""
    (alphas, factors), statistics = penalty, matrix.statistics
    scales = np.where(statistics.sum_squares[: len(factors)] > 0, factors**-0.5, 0.0)
    rhs = statistics.cross_products[target] * scales
    y_norm = statistics.sum_squares[len(factors) + target] ** 0.5
    # The recurrence runs on the first alpha, and the residual of each is `ratios` times its own.
    residual, direction, squared_norm = rhs.copy(), rhs.copy(), float(rhs @ rhs)
    step, momentum, shifts = 1.0, 0.0, alphas - alphas[0]
    ratios, growths = np.ones(len(alphas)), np.ones(len(alphas))
    iterates = _ShiftedIterates(rhs, len(alphas))
    n_active = len(alphas) if squared_norm else 0
    n_iterations = 0
    while n_active and n_iterations < max_iter:
        raise_if_cancelled()
        n_iterations += 1
        product = matrix.compute_normal_product((direction * scales)[None])[0][0]
        product *= scales
        product += alphas[0] * direction
        previous_step, step = step, squared_norm / float(direction @ product)
        residual -= step * product
        growths = 1 / (1 + step * shifts + step * momentum / previous_step * (1 - growths))
        ratios *= growths
        previous_norm, squared_norm = squared_norm, float(residual @ residual)
        momentum = squared_norm / previous_norm
        direction *= momentum
        direction += residual
        iterates.append(residual, step * growths, momentum * growths**2, ratios)
        if iterates.n_buffered < BUFFER_SIZE and squared_norm:
            continue
        W = iterates.flush(n_active)
        # The errors are at most |r| / alpha, and |r| / sqrt(4 alpha) in the predictions.
        while n_active:
            alpha, w = alphas[n_active - 1], W[n_active - 1]
            limit = min(
                alpha * np.linalg.norm(w * scales) / scales.max(),
                2 * alpha**0.5 * (w @ rhs) / y_norm,
            )
            if not ratios[n_active - 1] * squared_norm**0.5 <= tol * limit:
                break
            n_active -= 1
    return ShiftedSolution(iterates.W[n_active:] * scales, n_iterations)


class _ShiftedIterates:
    """The solutions W and directions P (A, d), with updates pending as coefficients.

    Column 0 of a pending array multiplies the alpha's own row of P, and the others the buffer.
    """

    def __init__(self, rhs: Array, n_alphas: int) -> None:
        self.W, self.P = np.zeros((n_alphas, len(rhs))), np.tile(rhs, (n_alphas, 1))
        self.buffer = np.zeros((BUFFER_SIZE, len(rhs)))
        self._clear_pending()

    def append(self, residual: Array, steps: Array, momenta: Array, ratios: Array) -> None:
        """Record W += steps * P, then P = momenta * P + ratios * residual."""
        self.buffer[self.n_buffered] = residual
        self.n_buffered += 1
        self.pending_W += steps[:, None] * self.pending_P
        self.pending_P *= momenta[:, None]
        self.pending_P[:, self.n_buffered] = ratios

    def flush(self, n_active: int) -> Array:
        """Apply the pending updates to the first `n_active` alphas, and return W."""
        W, P = self.W[:n_active], self.P[:n_active]
        W += self.pending_W[:n_active, :1] * P
        W += self.pending_W[:n_active, 1:] @ self.buffer
        P *= self.pending_P[:n_active, :1]
        P += self.pending_P[:n_active, 1:] @ self.buffer
        self._clear_pending()
        return W

    def _clear_pending(self) -> None:
        self.n_buffered = 0
        self.pending_W, self.pending_P = np.zeros((2, len(self.W), BUFFER_SIZE + 1))
        self.pending_P[:, 0] = 1
