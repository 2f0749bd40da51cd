"""Stochastic dual coordinate ascent (Shalev-Shwartz and Zhang, JMLR 14, 2013).

Each row has a dual coefficient a_i, the coefficients are X'a over the penalty factors, and a step
sets one a_i to its optimal value. After each epoch the dual is minimized over the last few moves.
"""

import numpy as np
from scipy.linalg import blas

from .._data.rows import (
    RowSampler,
    RowSource,
    add_scaled_row,
    apply_scale,
    compute_row_dot,
    get_entry,
    get_row_range,
    get_shuffled_row,
    unsigned,
)
from .._linalg import compute_inverse_roots, compute_norms, divide_safely
from .._runtime.jit import compile_kernel
from .._types import Array
from .result import EpochRecord, SolverResult, TerminationStatus
from .selection.plan import ALTERNATIVES
from .task import SolverTask

# Where "auto" selects "sdca", it falls back after MAX_EPOCHS_WITH_FALLBACK epochs.
MAX_EPOCHS, MAX_EPOCHS_WITH_FALLBACK = 5000, 1000
# Minimizing over three moves took a third of the epochs on weakly penalized text; more gave little.
N_MOVES = 3  # `_finish_move` and `_add_moves` are unrolled for this count
# Keeps nearly parallel moves from amplifying their rounding errors.
DAMPING = 1e-4
# The bound on the error is about five times the error itself on text.
BOUND_SLACK = 3.0
# Relative to the targets' norm, a residual below MIN_RESIDUAL and a prediction below MIN_PREDICTION
# are rounding errors.
MIN_RESIDUAL, MIN_PREDICTION = 1e-14, 1e-9
# If the true error exceeds the running estimate by more than this, rounding is the cause.
MAX_ESTIMATE_RATIO = 100.0


def solve_sdca(task: SolverTask) -> SolverResult:
    config, log = task.config, task.log
    if not task.system.penalty.all():
        raise ValueError(
            f'solver="sdca" needs alpha and every penalty_factor above zero. {ALTERNATIVES}'
        )
    can_fall_back = config.solver == "auto" and not config.max_iter
    max_iter = config.max_iter or (MAX_EPOCHS_WITH_FALLBACK if can_fall_back else MAX_EPOCHS)
    status = TerminationStatus.SLOW if can_fall_back else TerminationStatus.MAX_ITER
    state = DualState(task)
    error, verified_error, ratio = 1.0, np.inf, 1.0
    while log.allows_epoch(max_iter):
        mse, residual_norms = state.run_epoch(config.random.rng)
        # The residuals met during the epoch only approximate the true ones.
        estimate = state.estimate_error(residual_norms)
        error = ratio * estimate
        is_stalled = bool((residual_norms <= MIN_RESIDUAL * state.target_norms).all())
        if error <= config.tol or is_stalled or len(log.records) + 1 == max_iter:
            error = state.verify_error()
            is_stalled |= error > verified_error and estimate < error / MAX_ESTIMATE_RATIO
            ratio, verified_error = min(error / (estimate or 1.0), MAX_ESTIMATE_RATIO), error
        objective = mse * state.matrix.statistics.total_weight
        objective += task.system.compute_penalty(state.w, 0.0)
        log.append(EpochRecord(mse, min(error, 1.0), 1, objective), state.get_result)
        if error <= config.tol or is_stalled:
            status = (
                TerminationStatus.STALLED if error > config.tol else TerminationStatus.CONVERGED
            )
            break
    result = state.get_result()
    result.error, result.status = error, status
    return result


class DualState:
    """One vector [w | a] of shape (d + n,) for each target, with w = X'a / penalty_factor."""

    def __init__(self, task: SolverTask) -> None:
        matrix = task.system.matrix.require_row_access()
        self.matrix, self.alpha = matrix, float(task.system.alphas[0])
        self.sampler, factors = RowSampler(matrix, center=True), task.config.penalty_factor
        n, d, k = matrix.shape.n_samples, matrix.shape.n_features, len(task.system.targets)
        self.weights = np.ones(n) if matrix.weights is None else matrix.weights
        self.row_penalty = np.where(self.weights > 0, self.alpha / self.weights, 0.0)
        self.y = matrix.center_targets(task.system.targets)
        self.target_norms = compute_norms(self.y * np.sqrt(self.weights))
        self.inverse_factors = None if factors is None else 1 / factors
        self.scaled_mean = self.sampler.offset / task.system.penalty_factor
        # For each row: the inverse of its curvature, and its product with the scaled mean.
        self.row_table = np.zeros((n, 2))
        for order in self.sampler.iter_index_batches():
            _measure_rows(self._get_rows(order), self.scaled_mean, self.row_table)
        self.mean_square = self.sampler.offset @ self.scaled_mean
        squares = self.row_table[:, 0] - 2 * self.row_table[:, 1] + self.mean_square
        self.row_table[:, 0] = 1 / (np.maximum(squares, 0) + self.row_penalty)
        self.trace = float((task.system.diagonal / task.system.penalty_factor).sum())
        # The dual objective is |state|^2 / 2 - a'y in this metric.
        self.metric = np.concatenate([task.system.penalty_factor, self.row_penalty])
        self.state, self.moves = np.zeros((k, d + n)), np.zeros((k, N_MOVES, d + n))
        self.w, self.a = self.state[:, :d], self.state[:, d:]
        self.move_products, self.slopes = np.zeros((k, N_MOVES, N_MOVES)), np.zeros((k, N_MOVES))
        self.n_epochs = 0
        if task.start is not None:
            self._start_from(task.start)

    def run_epoch(self, rng: np.random.RandomState) -> tuple[float, Array]:
        """Take one step on each row. Return the MSE and the residual norms (k,) that it met."""
        self.sampler.shuffle(rng)
        index, self.n_epochs = self.n_epochs % N_MOVES, self.n_epochs + 1
        np.negative(self.state, out=self.moves[:, index])
        sums, total_weight = np.zeros((len(self.y), 3)), self.matrix.statistics.total_weight
        mean = self.sampler.offset
        for k, (w, a) in enumerate(zip(self.w, self.a, strict=True)):
            for order in self.sampler.iter_index_batches():
                per_row = self.row_table, self.row_penalty, self.y[k]
                mean_products = mean @ w, self.mean_square
                total = _run_steps(
                    self._get_rows(order), per_row, mean_products, (w[None], a), sums[k]
                )
                blas.daxpy(self.scaled_mean, w, a=-total)  # in place
            excess = a.sum() if self.matrix.fit_intercept else 0.0
            a -= excess / total_weight * self.weights  # the optimal step that leaves w unchanged
            self._extrapolate(k, index, sums[k, 2] + self.alpha * excess**2 / total_weight)
        return self.alpha * sums[:, 0].mean() / total_weight, np.sqrt(self.alpha * sums[:, 1])

    def verify_error(self) -> float:
        """Return the bound from exact residuals, once w is cleared of accumulated rounding."""
        self._recompute_coefficients()
        self.moves[:] = self.move_products[:] = self.slopes[:] = 0
        residuals = self.y - self.matrix.matmat(self.w) - self.row_penalty * self.a
        return self.estimate_error(compute_norms(residuals * np.sqrt(self.weights)))

    def estimate_error(self, residual_norms: Array) -> float:
        """A residual r leaves at most |r| / (2 sqrt(alpha)) in w and |r| in the predictions."""
        fraction = min(self.trace / self.alpha, 1.0)  # less still, if alpha exceeds all of the data
        max_inverse = 1.0 if self.inverse_factors is None else self.inverse_factors.max()
        coef_error = residual_norms * np.sqrt(min(fraction, 0.25) * max_inverse / self.alpha)
        predictions = compute_norms((self.y - self.row_penalty * self.a) * np.sqrt(self.weights))
        errors = np.maximum(
            divide_safely(coef_error, compute_norms(self.w)),
            divide_safely(fraction * residual_norms, predictions),
        )
        has_signal = predictions > MIN_PREDICTION * self.target_norms
        has_signal |= residual_norms > 10 * MIN_RESIDUAL * self.target_norms
        return float(errors.max(initial=0.0, where=has_signal)) / BOUND_SLACK

    def get_result(self) -> SolverResult:
        return SolverResult(self.w.copy(), "sdca", dual_coef=self.a.copy())

    def _get_rows(self, order: Array) -> "Rows":
        return self.sampler.source, self.sampler.origin, order, self.inverse_factors

    def _start_from(self, start: SolverResult) -> None:
        """Take the optimal multiple of an earlier dual, or of the one that its residuals imply."""
        if start.dual_coef is not None and start.dual_coef.shape == self.a.shape:
            self.a[:] = np.where(self.weights > 0, start.dual_coef, 0.0)
        else:
            self.a[:] = (self.y - self.matrix.matmat(start.coef)) * self.weights / self.alpha
        self._recompute_coefficients()
        curvature = np.vecdot(self.state, self.metric * self.state)
        self.state *= divide_safely(np.vecdot(self.a, self.y), curvature)[:, None]

    def _recompute_coefficients(self) -> None:
        np.divide(self.matrix.rmatmat(self.a), self.metric[: self.w.shape[1]], out=self.w)

    def _extrapolate(self, k: int, index: int, decrease: float) -> None:
        """Move to the optimum along the last moves. `decrease` is twice the epoch's in the dual.

        The slopes follow from it, and from what the last damped step left of them. Computed from
        the state itself, they would lose half of their digits.
        """
        state, moves, products, slopes = (
            self.state[k],
            self.moves[k],
            self.move_products[k],
            self.slopes[k],
        )
        _finish_move(state, moves, index, self.metric, products[index])
        products[:, index] = products[index]
        slopes -= products[index]
        slopes[index] = (decrease - products[index, index]) / 2
        scales = compute_inverse_roots(products.diagonal())
        damped = products * scales * scales[:, None] + DAMPING * np.eye(N_MOVES)
        step_sizes = scales * np.linalg.solve(damped, scales * slopes)
        _add_moves(state, moves, index, step_sizes)
        slopes -= products @ step_sizes
        step_sizes[index] += 1
        slopes[index] = step_sizes @ slopes
        products[index] = products[:, index] = step_sizes @ products
        products[index, index] = step_sizes @ products[index]


type Rows = tuple[RowSource, Array | None, Array, Array | None]  # X, origin, order, 1 / factors


@compile_kernel
def _finish_move(state: Array, moves: Array, index: int, metric: Array, products: Array) -> None:
    """Add `state` to one of the three moves, and set that move's product with each of them."""
    first = second = third = 0.0
    move = moves[index]
    for j in range(len(state)):
        move[j] += state[j]
    for j in range(len(state)):
        weighted = metric[j] * move[j]
        first += weighted * moves[0, j]
        second += weighted * moves[1, j]
        third += weighted * moves[2, j]
    products[0], products[1], products[2] = first, second, third


@compile_kernel
def _add_moves(state: Array, moves: Array, index: int, step_sizes: Array) -> None:
    """Add `step_sizes @ moves` to `state` and to one of the three moves."""
    first, second, third = step_sizes[0], step_sizes[1], step_sizes[2]
    for j in range(len(state)):
        step = first * moves[0, j] + second * moves[1, j] + third * moves[2, j]
        state[j] += step
        moves[unsigned(index), j] += step


@compile_kernel
def _measure_rows(rows: Rows, scaled_mean: Array, out: Array) -> None:
    """Set each row's squared norm over the penalty factors, and its product with the mean."""
    X, origin, order, inverse_factors = rows
    for row in order:
        squares = mean_product = 0.0
        start, stop = get_row_range(X, row)
        for position in range(start, stop):
            column, value = get_entry(X, origin, row, position)
            squares += apply_scale(value * value, inverse_factors, column)
            mean_product += value * scaled_mean[column]
        out[row, 0], out[row, 1] = squares, mean_product


@compile_kernel
def _run_steps(
    rows: Rows,
    per_row: tuple[Array, Array, Array],
    mean_products: tuple[float, float],
    state: tuple[Array, Array],
    sums: Array,
) -> float:
    """Take steps on centered rows. Return the multiple of the mean still to be taken from w.

    `sums` accumulates the squared errors, the squared residuals and the decrease of the dual.
    """
    X, origin, order, inverse_factors = rows
    row_table, row_penalty, y = per_row
    mean_w, mean_mean = mean_products
    w, a = state
    total = errors = residuals = decrease = 0.0
    for step in range(len(order)):
        row = unsigned(get_shuffled_row(X, order, step))
        mean_product = row_table[row, 1]
        error = y[row] - (compute_row_dot(X, origin, row, w, 0) - total * mean_product - mean_w)
        residual = error - row_penalty[row] * a[row]
        change = residual * row_table[row, 0]
        add_scaled_row(X, origin, row, change, inverse_factors, w, 0)
        a[row] += change
        total += change
        mean_w += change * (mean_product - mean_mean)
        errors += error * error / row_penalty[row]
        residuals += residual * residual / row_penalty[row]
        decrease += residual * change
    sums[0] += errors
    sums[1] += residuals
    sums[2] += decrease
    return total
