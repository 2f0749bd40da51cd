"""Preconditioned conjugate gradients (Hestenes and Stiefel, 1952), with an error estimate."""

from collections.abc import Callable

import numpy as np

from ..._linalg import factorize_pivoted
from ..._preconditioners import MAX_WIDE_CONDITION, CurvatureEstimate, Preconditioner
from ..._types import Array
from ..result import EpochRecord, SolverResult, TerminationStatus
from ..selection.cost_model import is_gram_feasible, is_qr_feasible
from ..systems import RidgeSystem
from ..task import SolverTask
from .error_estimate import ErrorEstimator, estimate_null_space
from .preconditioning import is_wide
from .state import ConjugateGradientState

# Unpenalized one-hot data takes a few thousand epochs; other data, tens or hundreds.
MAX_EPOCHS = 20_000
MIN_TOLERANCE = 1e-14
# If the error bound exceeds UNREACHABLE_BOUND when the residual is below SMALL_RESIDUAL, rounding
# would stop the iteration before the bound is met.
UNREACHABLE_BOUND, SMALL_RESIDUAL = 1e-3, 1e-8
# Rounding gives the residual a part outside the row space, which no step can remove. Before that
# part is all that remains, the bound is waived at COMMON_SCALE_MIN_RESIDUAL, and the iteration ends
# at MIN_RESIDUAL.
COMMON_SCALE_MIN_RESIDUAL, MIN_RESIDUAL = 1e-11, 1e-13
# A final step along Z needs no pass. It leaves the fraction of the error by which the
# preconditioner misses, times FINAL_STEP_MARGIN, and is taken below MAX_FINAL_STEP_FRACTION.
FINAL_STEP_MARGIN, MAX_FINAL_STEP_FRACTION = 1.5, 0.7
# The directions kept for the curvature estimate. The leading eigenvectors converge first.
MAX_CURVATURE_RANK = 64


class ConjugateGradientSolver:
    """One run with one preconditioner. A subclass may choose other search directions."""

    memory = 1  # the previous directions that a new one is made conjugate to

    def __init__(self, task: SolverTask, preconditioner: Preconditioner) -> None:
        self.task, self.system, self.preconditioner = task, task.system, preconditioner
        self.tol = max(task.config.tol, MIN_TOLERANCE)
        self.null_space_columns = task.start.null_space_columns if task.start else None
        self.state = ConjugateGradientState(
            task.system, preconditioner, *self._initialize_state(), self.memory
        )
        self.error = 1.0
        self.log_rates: list[float] = []  # the log of each epoch's change in the residual norm
        self.directions: list[tuple[Array, Array]] = []  # of the first target, with (H + penalty)

    @classmethod
    def solve(
        cls, build_preconditioner: Callable[[SolverTask], Preconditioner | None], task: SolverTask
    ) -> SolverResult | None:
        if (preconditioner := build_preconditioner(task)) is None:
            return None
        solver = cls(task, preconditioner)
        status = solver._run_epochs()
        result = solver._get_result()
        result.status, result.mse = status, task.system.compute_mse(solver.state.W, solver.state.R)
        result.null_space_columns = solver.null_space_columns
        if status is TerminationStatus.NULL_SPACE and not _can_factorize(task.system):
            # The same again, with a common scale on the columns that it has found.
            return cls.solve(build_preconditioner, task._replace(start=result))
        if solver._keeps_curvature():
            result.curvature = preconditioner.estimate_curvature() or solver._estimate_curvature()
        return result

    def take_step(self, is_active: Array) -> int:
        """Run one epoch, and return its batch size."""
        self.state.take_step(self.state.Z, is_active)
        return self.system.matrix.shape.n_samples

    def get_name(self) -> str:
        return "cg"

    def _initialize_state(self) -> tuple[Array, Array]:
        """Return the first iterate and its residual."""
        system, start = self.system, self.task.start
        # With a common scale the iterate keeps its null-space part, so that must start at zero.
        W = system.from_result(start) if start and self.null_space_columns is None else None
        if W is not None and W.any():
            R = system.compute_residual(W)
            if np.vdot(W, system.rhs + R) > 0:  # a start worse than zero would only add rounding
                return W, R
        return np.zeros(system.rhs.shape), system.rhs

    def _run_epochs(self) -> TerminationStatus:
        system, state = self.system, self.state
        is_unsafe = is_wide(system) and self.preconditioner.condition_bound > MAX_WIDE_CONDITION
        if is_unsafe and self.null_space_columns is None:
            self.null_space_columns = system.diagonal > 0
            return TerminationStatus.NULL_SPACE
        estimator, target_error, verified_error = ErrorEstimator(state), self.tol, np.inf
        while True:
            if estimator.requires_bound and self._find_null_space(estimator):
                return TerminationStatus.NULL_SPACE
            fraction = self._get_final_step_fraction(estimator)
            is_active = estimator.error * fraction > target_error
            if not estimator.is_spectral:
                is_active &= estimator.relative_residual > MIN_RESIDUAL
            self.error = min(float(estimator.error.max()), 1.0)
            if is_active.any():
                if status := self._check_termination():
                    return status
                self._run_epoch(estimator, is_active, target_error)
                continue
            if system.estimate_rounding_error(self.preconditioner, state.W, state.R) > self.tol:
                state.recompute_residual()
                # The ratios were learned on the slowest directions, but rounding is in all.
                estimator = ErrorEstimator(state) if estimator.is_spectral else estimator
                estimator.measure_error()
                self.error = float(estimator.error.max(initial=0, where=system.has_signal()))
                if self.tol < self.error < verified_error / 2:
                    target_error, verified_error = min(self.tol, self.error / 10), self.error
                    self.log_rates = []
                    continue
            elif fraction < 1:
                state.W += state.Z
                state.R = np.zeros(state.R.shape)
                self.error *= fraction
            has_converged = self.error <= self.task.config.tol
            return TerminationStatus.CONVERGED if has_converged else TerminationStatus.STALLED

    def _run_epoch(self, estimator: ErrorEstimator, is_active: Array, target_error: float) -> None:
        state = self.state
        previous_norm = state.preconditioned_norm[is_active]
        batch_size = self.take_step(is_active)
        self.log_rates.append(
            float(np.log(state.preconditioned_norm[is_active] / previous_norm).max())
        )
        # On sparse data the vectors would outweigh the rest of the fit's memory.
        is_below_rank_limit = len(self.directions) < MAX_CURVATURE_RANK
        if (
            is_below_rank_limit
            and not self.system.matrix.shape.is_sparse
            and self._keeps_curvature()
        ):
            direction, hessian_direction, _ = state.recent_steps[-1]
            self.directions.append((direction[0].copy(), hessian_direction[0].copy()))
        estimator.update_error(target_error / self._get_final_step_fraction(estimator))
        self.error = min(
            float(estimator.error.max()) * self._get_final_step_fraction(estimator), 1.0
        )
        system = self.system
        mse, penalty = (
            system.compute_mse(state.W, state.R),
            system.compute_penalty(state.W, state.R),
        )
        objective = mse * system.matrix.statistics.total_weight + penalty
        self.task.log.append(EpochRecord(mse, self.error, batch_size, objective), self._get_result)

    def _check_termination(self) -> TerminationStatus | None:
        if not self.task.log.allows_epoch(self.task.config.max_iter or MAX_EPOCHS):
            return TerminationStatus.MAX_ITER
        fallback, rates = self.task.fallback, self.log_rates
        if len(rates) < fallback.min_trial:
            return None
        recent = rates[len(rates) // 2 :]
        is_slow = np.log(self.error / self.tol) > -sum(recent) / len(recent) * fallback.cost
        return TerminationStatus.SLOW if is_slow else None

    def _get_final_step_fraction(self, estimator: ErrorEstimator) -> float:
        """Return the fraction of the error that a final step along Z would leave."""
        sample_size = self.preconditioner.sample_size
        if not sample_size or self.preconditioner.error_margin > 1:
            return 1.0
        if len(self.log_rates) < (2 if sample_size < np.inf else 1):
            return 1.0
        miss = max((self.system.size / sample_size) ** 0.5, np.exp(self.log_rates[-1]))
        # An unhashed Gram matrix misses by as much in each step as it did in the first.
        fraction = FINAL_STEP_MARGIN * max(miss, 2 * estimator.error.max())
        return float(fraction) + MIN_TOLERANCE if fraction < MAX_FINAL_STEP_FRACTION else 1.0

    def _find_null_space(self, estimator: ErrorEstimator) -> bool:
        """Waive a bound that rounding makes unreachable, unless directions are indeed hidden."""
        residual = estimator.relative_residual
        if self.null_space_columns is not None:
            if residual.max() > COMMON_SCALE_MIN_RESIDUAL:
                return False
        elif ((residual <= SMALL_RESIDUAL) & (estimator.error_bound > UNREACHABLE_BOUND)).any():
            max_epochs, seed = 2 * len(self.log_rates) + 50, self.task.config.random.draw_seed()
            estimate = estimate_null_space(self.system, self.preconditioner, max_epochs, seed)
            estimator.test_ratios = estimate.worst_ratios
            if estimate.columns.any():
                self.null_space_columns = estimate.columns
                return True
        else:
            return False
        estimator.requires_bound = False
        estimator.measure_error()
        return False

    def _keeps_curvature(self) -> bool:
        is_primal = (
            self.system.size == self.system.matrix.shape.n_features and not self.task.step.is_dual
        )
        return self.task.config.keep_curvature and is_primal and not self.preconditioner.sample_size

    def _estimate_curvature(self) -> CurvatureEstimate | None:
        """Return the Nystrom approximation of H on the search directions, and the diagonal left."""
        if not self.directions:
            return None
        directions, products = np.array(self.directions).swapaxes(0, 1)
        products -= self.system.penalty * directions
        low_rank = factorize_pivoted(directions @ products.T, products.T).Y
        diagonal = np.maximum(self.system.diagonal - (low_rank**2).sum(axis=0), 0)
        return CurvatureEstimate(diagonal, low_rank, np.arange(len(diagonal)))

    def _get_result(self) -> SolverResult:
        result = self.system.to_result(self.state.W.copy())
        result.solver, result.error = self.get_name(), self.error
        return result


def _can_factorize(system: RidgeSystem) -> bool:
    shape = system.matrix.shape
    return is_gram_feasible(system.n_rows, system.size) or is_qr_feasible(
        shape.n_samples, shape.n_features
    )
