"""The epoch loop of "sgd": what it records, when it stops, and which epoch's model it returns."""

import numpy as np

from ..._linalg import divide_safely
from ..._types import Array
from ..config import SolverConfig
from ..result import MAX_GAP, MAX_NUMERIC_RATE_GAP, EpochRecord, SolverResult, TerminationStatus
from ..task import SolverTask
from .damped import DampedSGD
from .explicit import ExplicitSGD
from .gap import compute_relative_gap
from .preconditioned import PreconditionedSGD

MAX_EPOCHS = 1000
# An epoch improves a loss if it lowers it by this fraction: a tenth of `TARGET_GAP`, since the
# slowest problems of the `sgd` benchmark close about a fifth of their gap in each epoch.
MIN_IMPROVEMENT = 1e-4
# Losses are compared with at least this fraction of y's variance, so that a perfect fit stops at
# the exact solvers' accuracy: a relative error of 1e-6 in the predictions.
MIN_RELATIVE_LOSS = 1e-6**2 / MIN_IMPROVEMENT
# The automatic rate aims at this relative excess over the minimum.
TARGET_GAP = 1e-3
# The "adaptive" schedule's divisor, as in SGDRegressor.
RATE_DIVISOR = 5
# A loss above this multiple of both its best value and y's sum of squares is diverging.
DIVERGENCE_RATIO = 2.0


def solve_sgd(task: SolverTask) -> SolverResult:
    config, system, statistics = task.config, task.system, task.system.matrix.statistics
    optimizer = _create_optimizer(task)
    y_squares = statistics.sum_squares[system.size + system.targets]
    min_objective = MIN_RELATIVE_LOSS * np.where(y_squares > 0, y_squares, statistics.total_weight)
    rule, objective = StoppingRule(config), min_objective
    result = best = initial = optimizer.get_result()
    while not rule.is_met and task.log.allows_epoch(config.max_iter or MAX_EPOCHS):
        errors = optimizer.run_epoch(rule.rate_factor)
        previous, result = result, optimizer.get_result()
        objective = errors + np.vecdot(result.coef, system.penalty * result.coef)
        record = EpochRecord(
            float(errors.mean()) / statistics.total_weight,
            _compute_relative_change(previous.coef, result.coef),
            optimizer.batch_size,
            float(objective.mean()),
            _compute_validation_mse(task, result),
        )
        task.log.append(record, optimizer.get_result)
        if config.early_stopping:
            loss = record.validation_mse + min_objective.mean() / statistics.total_weight
            best = result if loss < rule.best_losses else best
            rule.update(record.error, np.array(loss))
        else:
            best = result
            losses = objective + min_objective
            limits = DIVERGENCE_RATIO * np.maximum(rule.best_losses, y_squares)
            is_diverging = bool((losses > limits).any())
            rule.update(record.error, losses, optimizer.has_large_gradient(losses), is_diverging)
    if config.early_stopping:
        candidates = [best, initial, *_list_given_start(task)]
        best = min(candidates, key=lambda model: _compute_validation_mse(task, model))
    if not config.tol or task.log.is_stopped:
        return best
    if not rule.is_met:
        # One epoch too few below `tol` is as unfinished as a large change.
        best.status, best.error = TerminationStatus.MAX_ITER, max(record.error, 1.01 * config.tol)
    if (limit := _select_gap_limit(config, rule.is_met)) is not None:
        gap = _measure_gap(optimizer, objective, min_objective, limit)
        if gap <= limit:
            best.status, best.error = TerminationStatus.CONVERGED, 0.0
        elif rule.is_met:
            best.status, best.error = TerminationStatus.SUBOPTIMAL, max(gap, 1.01 * config.tol)
    return best


def _create_optimizer(task: SolverTask) -> ExplicitSGD | PreconditionedSGD:
    if task.config.learning_rate is not None:
        return ExplicitSGD(task)
    return DampedSGD(task) if task.config.early_stopping else PreconditionedSGD(task)


def _measure_gap(
    optimizer: ExplicitSGD | PreconditionedSGD, objective: Array, min_objective: Array, limit: float
) -> float:
    """Estimate the relative excess of `objective` (k,), well enough to compare it with `limit`."""
    losses, fraction = objective + min_objective, limit / (1 + limit)
    gap = compute_relative_gap(losses, optimizer.measure_excess(fraction * losses))
    # `min_objective` excuses a perfect fit's training error, but must not hide its penalty.
    is_hidden = objective < min_objective
    if gap <= limit and is_hidden.any() and isinstance(optimizer, PreconditionedSGD):
        excess = optimizer.measure_null_space_penalty(fraction * objective)
        return max(gap, compute_relative_gap(objective[is_hidden], excess[is_hidden]))
    return gap


def _list_given_start(task: SolverTask) -> list[SolverResult]:
    """Return the caller's start, which the automatic rate may discard or give a new intercept."""
    if (start := task.start) is None or start.intercept is None:
        return []
    if start.intercept.any() and not task.system.matrix.fit_intercept:
        return []
    return [SolverResult(start.coef, "sgd", intercept=start.intercept)]


def _select_gap_limit(config: SolverConfig, has_stopped: bool) -> float | None:
    """Return the relative excess over the minimum that decides convergence, if one does."""
    if config.early_stopping:
        return None
    if config.learning_rate is not None:
        return MAX_NUMERIC_RATE_GAP if has_stopped and config.is_tol_auto else None
    if has_stopped:
        return MAX_GAP
    return TARGET_GAP if config.is_tol_auto else None


class StoppingRule:
    """Ends the fit on a plateau of the losses, or on changes below a numeric `tol`.

    With the "adaptive" schedule a plateau lowers the rate instead, while that still helps.
    """

    def __init__(self, config: SolverConfig) -> None:
        self.config, self.is_met, self.rate_factor = config, False, 1.0
        self.best_losses = np.array(np.inf)
        self._n_stalled = np.array(0)  # for each loss, the epochs since it last improved
        self._n_small_changes, self._has_improved = 0, False

    def update(
        self,
        change: float,
        losses: Array,
        can_improve: Array | bool = False,
        is_diverging: bool = False,
    ) -> None:
        """Record an epoch's change of the coefficients, and its `losses` of shape (k,) or ().

        `can_improve` marks the losses that are known to be on no plateau. With `is_diverging`, the
        fit continues until the loss recovers or the optimizer raises its error.
        """
        config, n_epochs = self.config, self.config.n_iter_no_change
        is_small = change < config.tol and not config.is_tol_auto
        self._n_small_changes = self._n_small_changes + 1 if is_small else 0
        self.is_met = self._n_small_changes >= n_epochs
        is_improving = (self.best_losses - losses > MIN_IMPROVEMENT * losses) | can_improve
        # A plateau is final, or among many noisy targets some would always reach a new minimum.
        is_improving &= self._n_stalled < n_epochs
        self.best_losses = np.fmin(self.best_losses, losses)
        self._n_stalled = np.where(is_improving, 0, self._n_stalled + 1)
        self._has_improved |= bool(is_improving.any())
        if self._n_stalled.min() < n_epochs:
            return
        can_stop = config.is_tol_auto or config.early_stopping
        can_stop &= not is_diverging
        if config.learning_rate_schedule == "adaptive" and (self._has_improved or not can_stop):
            if is_diverging:  # the lower rate is compared with the loss from which it starts
                self.best_losses = losses
            self.rate_factor /= RATE_DIVISOR
            self._n_stalled, self._has_improved = np.array(0), False
        elif can_stop:
            self.is_met = True


def _compute_relative_change(previous: Array, coef: Array) -> float:
    """Return max|change| / max|coef|, for the target in which it is largest."""
    return float(divide_safely(np.abs(coef - previous).max(axis=1), np.abs(coef).max(axis=1)).max())


def _compute_validation_mse(task: SolverTask, result: SolverResult) -> float:
    if (validation := task.config.validation) is None:
        return np.nan
    errors = validation.compute_squared_errors(result.coef, task.system.targets, result.intercept)
    return float(errors.mean()) / validation.statistics.total_weight
