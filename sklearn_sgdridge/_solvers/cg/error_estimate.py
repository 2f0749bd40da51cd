"""Estimates of how far a conjugate-gradient iterate is from the solution.

The preconditioned residual norm is known at each epoch. Its meaning is learned from the recent
past: the distance traveled while it fell tenfold is the error that its earlier value stood for. A
preconditioner that is no spectral approximation can hide a direction from all of that, so it must
also meet a bound that follows from the penalty, or measure its worst case on a test problem.
"""

from typing import NamedTuple

import numpy as np

from ..._linalg import ErrorNorms, compute_inverse_roots, compute_norms, divide_safely
from ..._preconditioners import Preconditioner
from ..._types import Array
from ..systems import RidgeSystem
from .state import ConjugateGradientState

# Without a spectral approximation, the residual fluctuates by about this factor between epochs.
FLUCTUATION_MARGIN = 2.0
# The bound need only be met to this factor, which keeps the true error under ten times `tol`.
BOUND_SLACK = 8.0
# The test problem's error must fall to TEST_ERROR_REDUCTION before its residual falls to
# TEST_RESIDUAL_REDUCTION. Slower directions would not reach six digits before rounding hid them.
TEST_ERROR_REDUCTION, TEST_RESIDUAL_REDUCTION = 1e-4, 1e-9
CALIBRATION_REDUCTION = 10


class ErrorEstimator:
    error: Array  # (m,), relative
    error_bound: Array  # (m,), relative, from the penalty
    relative_residual: Array  # (m,), with unit columns, over that at zero

    def __init__(self, state: ConjugateGradientState) -> None:
        self.state, self.system = state, state.system
        self.is_spectral = state.preconditioner.is_spectral_approximation
        self.requires_bound = not self.is_spectral
        # The l2 and energy norms of the error for each unit of preconditioned residual norm: over
        # the last two tenfold reductions, and at worst on the test problem.
        self._past_ratios, self.test_ratios = np.zeros((2, 2, len(state.W))), np.zeros((2, 1))
        self._reference_W, self._reference_norm = state.W.copy(), state.preconditioned_norm
        self._scales = compute_inverse_roots(self.system.diagonal)
        self._initial_residual = compute_norms(self.system.rhs * self._scales)
        self._min_penalty = float(self.system.penalty.min())
        self.measure_error()

    def update_error(self, tol: float) -> None:
        """Scale the error with the residual, and measure it only where that may matter."""
        norm = self.state.preconditioned_norm
        self.error = self._error_per_norm * norm
        is_reduced = norm < self._reference_norm / CALIBRATION_REDUCTION
        if (is_reduced | ~((tol < self.error) & (self.error < np.inf))).any():
            self.measure_error(is_reduced)

    def measure_error(self, is_reduced: Array | None = None) -> None:
        state, norm = self.state, self.state.preconditioned_norm
        distances = compute_norms(state.W - self._reference_W), np.sqrt(state.objective_decrease)
        ratios = divide_safely(np.array(distances), self._reference_norm)
        l2, energy = (
            np.maximum(np.maximum(*self._past_ratios), np.maximum(ratios, self.test_ratios)) * norm
        )
        l2, energy = np.maximum(l2, compute_norms(state.Z)), np.maximum(energy, norm)
        if is_reduced is not None and is_reduced.any():
            self._past_ratios = np.where(
                is_reduced, [self._past_ratios[1], ratios], self._past_ratios
            )
            self._reference_W[is_reduced] = state.W[is_reduced]
            self._reference_norm = np.where(is_reduced, norm, self._reference_norm)
            state.objective_decrease[is_reduced] = 0
        residual = compute_norms(state.R)
        margin = state.preconditioner.error_margin if self.is_spectral else FLUCTUATION_MARGIN
        l2, energy = margin * l2, margin * energy
        if self.is_spectral:
            self.error = self._to_relative(ErrorNorms(l2, energy, residual))
        else:
            # In one call, since they share the norms of the solution.
            norms = np.array([(l2, energy), self._bound_norms(residual)]).swapaxes(0, 1)
            self.error, bound = self._to_relative(ErrorNorms(norms[0], norms[1], residual))
            bound = np.fmin(bound, np.inf)  # replaces NaN by infinity
            self.error_bound = np.where(residual > 0, bound, 0.0)
            scaled_residual = compute_norms(state.R * self._scales)
            self.relative_residual = divide_safely(scaled_residual, self._initial_residual)
            minimum = self.error_bound / BOUND_SLACK if self.requires_bound else 0.0
            self.error = np.minimum(self.error_bound, np.maximum(self.error, minimum))
        self._error_per_norm = (
            divide_safely(self.error, norm) if state.W.any() else self.error * np.inf
        )

    def _bound_norms(self, residual: Array) -> tuple[Array, Array]:
        """Return the largest l2 and energy norms of the error that the penalty allows."""
        root, state = self._min_penalty**0.5, self.state
        energy = state.preconditioner.condition_bound**0.5 * state.preconditioned_norm
        energy = np.fmin(energy, divide_safely(residual, root))
        return divide_safely(energy, root), energy

    def _to_relative(self, norms: ErrorNorms) -> Array:
        return self.system.compute_relative_error(self.state.W, self.state.R, norms)


class NullSpaceEstimate(NamedTuple):
    columns: Array  # (size,), a mask of the columns in directions that the iteration cannot see
    worst_ratios: Array  # (2, 1), the l2 and energy norms of the error per unit of residual


def estimate_null_space(
    system: RidgeSystem, preconditioner: Preconditioner, max_epochs: int, seed: int
) -> NullSpaceEstimate:
    """Iterate from a random start with rhs at zero, where the error is known: it is W itself."""
    scales = np.sqrt(system.diagonal + system.penalty[0])
    start = np.random.default_rng(seed).standard_normal((1, system.size))
    start = np.where(system.diagonal > 0, start / scales, 0.0)
    state = ConjugateGradientState(system, preconditioner, start, -system.matmat(start))
    min_norm, worst = TEST_RESIDUAL_REDUCTION * state.preconditioned_norm, np.zeros((2, 1))
    for _ in range(max_epochs):
        error = np.abs(state.W[0] * scales)
        if error.max() < TEST_ERROR_REDUCTION:
            return NullSpaceEstimate(np.zeros(system.size, bool), worst)
        if state.preconditioned_norm <= min_norm:
            break
        norms = np.array(ErrorNorms.from_error(state.W, state.R)[:2])
        worst = np.maximum(worst, norms / state.preconditioned_norm)
        state.take_step(state.Z, np.ones(1, bool))
    # Naming too many columns costs time; missing one would cost the minimum norm.
    return NullSpaceEstimate(error > TEST_ERROR_REDUCTION**2, worst)
