"""Huber regression with a joint scale (Owen, 2007), by Newton steps that are ridge solves.

For the residuals r and the scale t, the objective is

    sum_i s_i (t + t H(r_i / t)) + alpha sum_j f_j w_j^2,

where H(z) is z^2 up to |z| = epsilon, and 2 epsilon |z| - epsilon^2 beyond. Plain reweighting gives
an outlier the weight epsilon t / |r|, and converges linearly. Newton's method gives it none, and
overshoots. Here each outlier has that weight times its own damping, which falls while the row
stays clear of zero and rises when it crosses. That is a primal-dual Newton method (Chan, Golub and
Mulet, 1999), with the dual variable epsilon sign(r) (1 - damping).
"""

from collections import Counter, deque
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from .._data import LocalMatrix
from .._solvers import SolverConfig, SolverResult, TerminationStatus, solve_ridge
from .._types import EPS, TINY, Array

# In one iteration, the scale changes and a damping falls by at most these factors.
MAX_SCALE_RATIO, MAX_DAMPING_RATIO = 10, 10
# An outlier's working target is its residual over its damping, so this costs four digits.
MIN_DAMPING = 1e-8
# Rows of less weight, beside an inlier's 1, would come close to the solvers' rank tolerance.
MIN_WEIGHT = 1e-16
# The scale stays above MIN_RELATIVE_SCALE of the lesser spread, of the targets or the predictions,
# which perturbs the solution by about as much: a hundredth of the default `tol`. Above
# MIN_RESOLVED_SCALE of the predictions, rounding moves a residual by under MAX_WEIGHT_CHANGE of it.
MIN_RELATIVE_SCALE, MIN_RESOLVED_SCALE = 1e-8, 1e-11
# Smaller deviations from the median, relative to their spread, may be rounding errors.
MIN_DEVIATION = 1e-12
# Rounding prevents smaller steps on ordinary data.
MIN_TOLERANCE = 1e-10
# The fit ends once this many ridge solves have run out of epochs.
MAX_FAILED_SOLVES = 3
# The model's derivative in the scale doubles a sparse solve's time, so it is computed again only
# after the scale has changed by this fraction.
MAX_SLOPE_AGE = 0.1
# A small step proves convergence only if no row's weight depends on it by more than this fraction.
MAX_WEIGHT_CHANGE = 1e-3
# A solve's tolerance is this fraction of the previous step.
FORCING_TERM = 0.03
# The first bracket for the scale's logarithm is this multiple of `compute_excess`. One that misses
# the root costs one more evaluation.
BRACKET_RATIO = 5
# A step must end below the worst of the last N_REFERENCE_OBJECTIVES objectives (Grippo, Lampariello
# and Lucidi, 1986). A monotone search would stall on the few rows that overshoot in each step.
N_REFERENCE_OBJECTIVES, MAX_BACKTRACKS = 4, 20


class HuberOptions(NamedTuple):
    alpha: float
    epsilon: float
    max_iter: int


class HuberResult(NamedTuple):
    model: SolverResult
    scale: float
    n_iter: int


class Iterate(NamedTuple):
    """A model, or the difference of two."""

    coef: Array  # (d,)
    fitted: Array  # (n,), the predictions less the targets' median; zero in rows of zero weight
    scale: float

    def move(self, step: "Iterate", size: float) -> "Iterate":
        return Iterate(
            self.coef + size * step.coef,
            self.fitted + size * step.fitted,
            self.scale + size * step.scale,
        )


def solve_huber(
    matrix: LocalMatrix, options: HuberOptions, config: SolverConfig, start: SolverResult | None
) -> HuberResult:
    """Minimize for the one target of `matrix`. The result's `error` is its last relative step."""
    config, n_failures = config._replace(tol=max(config.tol, MIN_TOLERANCE)), 0
    problem = HuberProblem(matrix, options, config)
    iterate, damping = problem.create_start(start), np.ones(len(problem.y))
    objectives = deque([problem.compute_objective(iterate)], N_REFERENCE_OBJECTIVES)
    solvers: Counter[str] = Counter()
    result, error, status = SolverResult(iterate.coef[None]), 1.0, TerminationStatus.MAX_ITER
    slope: Iterate | None = None
    while solvers.total() < options.max_iter and n_failures < MAX_FAILED_SOLVES:
        tol = FORCING_TERM * max(error, config.tol) * problem.get_resolution(iterate)
        if slope and abs(iterate.scale / slope.scale - 1) > MAX_SLOPE_AGE:
            slope = None
        step, slope, result = problem.solve_model(iterate, damping, slope, result, tol)
        step = problem.add_scale_step(iterate, step, slope, tol)
        solvers[result.solver] += 1
        n_failures += result.status is TerminationStatus.MAX_ITER
        previous, previous_error = iterate, error
        error = max(problem.measure_step(iterate, step), tol)
        iterate, objective = problem.search_line(iterate, step, max(objectives))
        objectives.append(objective)
        damping = problem.update_damping(damping, previous, iterate)
        # A growing step is a nearly flat direction, along which the damping is still falling.
        if error <= config.tol and (error <= previous_error / 2 or error <= 10 * tol):
            status = TerminationStatus.CONVERGED
            if not result.has_converged(config.tol):
                status, error = result.status, result.error
            break
    model = SolverResult(iterate.coef[None], solvers.most_common(1)[0][0], error, status)
    model.intercept = problem.compute_intercept(iterate)
    return HuberResult(model, iterate.scale, solvers.total())


class HuberProblem:
    def __init__(self, matrix: LocalMatrix, options: HuberOptions, config: SolverConfig) -> None:
        matrix = config.measure_columns(matrix.center()).require_row_access()
        matrix.check_total_weight()
        self.matrix, self.alpha, self.epsilon = matrix, options.alpha, options.epsilon
        self.config = config.with_variance_factors(matrix.statistics)  # before any reweighting
        y = np.asarray(matrix.Y)[:, 0]
        self.weights = np.ones(len(y)) if matrix.weights is None else matrix.weights
        self.total_weight, is_used = matrix.statistics.total_weight, self.weights > 0
        # Subtracting a mean that outliers have moved would cost the other rows their digits.
        self.median = self._compute_median(y, is_used) if matrix.fit_intercept else 0.0
        self.y = np.where(is_used, y - self.median, 0.0)
        deviations = np.abs(self.y)
        self.spread = self._compute_median(deviations, deviations > 0) or 1.0
        # This bounds the scale of a constant model. Where most targets are equal, `spread` is that
        # of the outliers, so the least deviation stands for the others.
        least = deviations.min(initial=self.spread, where=deviations > 0)
        self.min_scale = MIN_RELATIVE_SCALE * max(least, MIN_DEVIATION * self.spread)

    def create_start(self, start: SolverResult | None) -> Iterate:
        """Return the better of `start` and the constant model, each with its optimal scale."""
        models = [(np.zeros(self.matrix.shape.n_features), np.zeros(len(self.y)))]
        if start is not None:
            offset = start.intercept - self.matrix.statistics.compute_intercept(start.coef)
            offset = self.matrix.statistics.mean[-1] + offset - self.median
            fitted = self.matrix.matmat(start.coef)[0] + offset * self.matrix.fit_intercept
            models.append((start.coef[0], np.where(self.weights > 0, fitted, 0.0)))
        iterates = [Iterate(*model, self._fit_scale(self.y - model[1])) for model in models]
        return min(iterates, key=self.compute_objective)

    def compute_objective(self, iterate: Iterate) -> float:
        coef, factors = iterate.coef, self.config.penalty_factor
        residuals = np.abs(self.y - iterate.fitted)
        clipped = np.minimum(residuals, self.epsilon * iterate.scale)
        loss = (self.weights * clipped) @ (2 * residuals - clipped) / iterate.scale
        penalty = self.alpha * coef @ (coef if factors is None else factors * coef)
        return float(self.total_weight * iterate.scale + loss + penalty)

    def solve_model(
        self,
        iterate: Iterate,
        damping: Array,
        slope: Iterate | None,
        previous: SolverResult,
        tol: float,
    ) -> tuple[Iterate, Iterate, SolverResult]:
        """Return the Newton step at the current scale, the slope, and the ridge solve.

        The slope is the model's linear change if the scale doubles. Without it, convergence would
        be slow wherever the model can fit most rows. None requests it, as a second target.
        """
        residuals, scale = self.y - iterate.fitted, iterate.scale
        threshold, sizes = self.epsilon * scale, np.abs(residuals)
        is_inlier, ratios = sizes <= threshold, threshold / np.maximum(sizes, threshold)
        weights = np.maximum(ratios * np.maximum(damping, is_inlier), MIN_WEIGHT)
        targets = (iterate.fitted + residuals * ratios / weights)[None]
        weights *= self.weights
        if slope is None:  # added to the first target, so that `tol` is relative to the model
            targets = np.vstack([targets, targets - residuals * is_inlier])
        start = replace(previous, coef=np.tile(iterate.coef, (len(targets), 1)), intercept=None)
        if previous.dual_coef is not None:
            start.dual_coef = np.tile(previous.dual_coef[0], (len(targets), 1))
        matrix = self.matrix.with_weights(weights).with_targets(np.ascontiguousarray(targets.T))
        alphas = np.full(len(targets), self.alpha * scale)
        result = solve_ridge(matrix, alphas, self.config._replace(tol=tol), start)
        result.null_space_columns = None  # they would discard the next solve's start

        coef, fitted = result.coef, self.matrix.matmat(result.coef)
        if matrix.fit_intercept:  # `result.intercept` would cancel on columns such as timestamps
            fitted += np.outer((targets - fitted) @ weights / weights.sum(), self.weights > 0)
        slope = slope or Iterate(coef[1] - coef[0], fitted[1] - fitted[0], scale)
        return Iterate(coef[0] - iterate.coef, fitted[0] - iterate.fitted, 0.0), slope, result

    def add_scale_step(
        self, iterate: Iterate, step: Iterate, slope: Iterate, tol: float
    ) -> Iterate:
        """Extend `step` along `slope`, to the scale that is optimal for the residuals there."""
        residuals, scale = self.y - iterate.fitted - step.fitted, iterate.scale
        min_scale = max(
            self.min_scale,
            MIN_RELATIVE_SCALE * min(self.spread, self._compute_std(iterate.fitted)),
            MIN_RESOLVED_SCALE * self._compute_rms(iterate.fitted),
        )
        bounds = max(scale / MAX_SCALE_RATIO, min(min_scale, scale)), scale * MAX_SCALE_RATIO
        new_scale = self._find_scale(residuals, slope.fitted / slope.scale, (scale, *bounds), tol)
        return step.move(slope, (new_scale - scale) / slope.scale)

    def search_line(self, iterate: Iterate, step: Iterate, limit: float) -> tuple[Iterate, float]:
        """Halve `step` until the objective is at most `limit`. Return the iterate and objective."""
        for n_halvings in range(MAX_BACKTRACKS):
            moved = iterate.move(step, 0.5**n_halvings)
            if (objective := self.compute_objective(moved)) <= limit * (1 + 16 * EPS):
                break
        return moved, objective

    def update_damping(self, damping: Array, previous: Iterate, iterate: Iterate) -> Array:
        """Linearize the dual variables along the step, and express them by the new signs."""
        old, new = self.y - previous.fitted, self.y - iterate.fitted
        is_outlier = np.abs(old) > self.epsilon * previous.scale
        lower = np.maximum(damping, ~is_outlier) / MAX_DAMPING_RATIO
        ratios = new / old
        # A row that has crossed zero starts anew, as one that is reweighted.
        damping = np.fmax(damping * (1 - ratios) * is_outlier, lower)
        return np.clip(damping + (ratios < 0), MIN_DAMPING, 1.0)

    def get_resolution(self, iterate: Iterate) -> float:
        """Return the factor by which solves must be more accurate than `tol`, to tell outliers."""
        relative_scale = iterate.scale / (np.abs(iterate.fitted).max() + TINY)
        return float(min(MAX_WEIGHT_CHANGE * relative_scale / self.config.tol, 1.0))

    def measure_step(self, iterate: Iterate, step: Iterate) -> float:
        """Return the largest relative change: of the coefficients, predictions, or weights."""
        sizes = np.maximum(np.abs(self.y - iterate.fitted), iterate.scale)
        weight_change = max((np.abs(step.fitted) / sizes).max(), abs(step.scale) / iterate.scale)
        spread = self._compute_std(iterate.fitted)
        errors = [
            weight_change * self.config.tol / MAX_WEIGHT_CHANGE,
            self._compute_rms(step.fitted) / (spread + iterate.scale),
        ]
        if spread > MIN_RELATIVE_SCALE * iterate.scale:  # or else the coefficients may be rounding
            errors.append(self._compute_std(step.fitted) / spread)
            errors.append(np.linalg.norm(step.coef) / (np.linalg.norm(iterate.coef) + TINY))
        return float(min(max(errors), 1.0))

    def compute_intercept(self, iterate: Iterate) -> Array:
        mean = self.matrix.statistics.mean[None, :-1]
        return (
            self.median
            + self.matrix.fit_intercept * self._average(iterate.fitted)
            - mean @ iterate.coef
        )

    def _average(self, values: Array) -> float:
        return float(self.weights @ values / self.total_weight)

    def _compute_median(self, values: Array, mask: Array) -> float:
        """Return the weighted median of the rows in `mask`, or 0 if there are none."""
        if not mask.any():
            return 0.0
        weights = None if self.matrix.weights is None else self.weights[mask]
        return float(np.quantile(values[mask], 0.5, weights=weights, method="inverted_cdf"))

    def _compute_std(self, values: Array) -> float:
        return self._compute_rms(values - self._average(values))

    def _compute_rms(self, values: Array) -> float:
        weighted = values if self.matrix.weights is None else self.weights * values
        return float(np.sqrt(weighted @ values / self.total_weight))

    def _fit_scale(self, residuals: Array) -> float:
        """Return the optimal scale, or where that vanishes, one from which it can fall safely."""
        sizes = np.abs(residuals)
        typical = max(self._compute_median(sizes, sizes > 0), self.min_scale)
        bounds = max(typical / MAX_SCALE_RATIO, self.min_scale), sizes.max(initial=typical)
        return self._find_scale(residuals, 0.0, (typical, *bounds), 1.0)

    def _find_scale(
        self, residuals: Array, rates: Array | float, scales: tuple[float, float, float], tol: float
    ) -> float:
        """Return the scale at which the objective's derivative in it is zero.

        `scales` holds the one that `residuals` belong to, and the bounds. The residuals fall by
        `rates` for each unit of scale.
        """
        (initial, lower, upper), buffer = scales, np.empty(len(residuals))

        @cache  # `brentq` evaluates its bracket again
        def compute_excess(log_ratio: float) -> float:
            scale = initial * np.exp(log_ratio)
            np.add(np.multiply(rates, initial - scale, out=buffer), residuals, out=buffer)
            np.clip(buffer, -self.epsilon * scale, self.epsilon * scale, out=buffer)
            return float(np.log(self._compute_rms(buffer) / scale + TINY))

        excess = compute_excess(0.0)
        bound = np.log((upper if excess > 0 else lower) / initial)
        for end in min(BRACKET_RATIO * excess, bound, key=abs), bound:
            if excess * compute_excess(end) <= 0:
                end = brentq(compute_excess, 0.0, end, xtol=FORCING_TERM * tol + EPS)
                break
        return float(initial * np.exp(end))
