"""SGD with a numeric `learning_rate`, on the rows as they are.

For a minibatch with errors e and weights s, and the penalty a per unit of weight, a step is
`w -= rate * (mean(s * e * x) / mean_weight + a * w)`. The intercept has x = 1 and no penalty.
"""

from functools import partial

import numpy as np

from ..._data.rows import RowSampler
from ..._preconditioners import DiagonalPreconditioner
from ..._runtime import parallel_map
from ..._types import Array
from ..cg.state import ConjugateGradientState
from ..result import SolverResult
from ..systems import PrimalSystem
from ..task import SolverTask
from .gap import MAX_GAP_ITERATIONS, measure_decrease
from .kernels import StepRule, run_steps

# As in McCaffrey's article, the start is uniform within this distance of zero.
INITIAL_RANGE = 0.01
# The steps have diverged once the training error is this many times its bound at the start.
MAX_ERROR_GROWTH = 1e6
# Measuring the gap is exact up to this many columns. By the cost model, their Gram matrix takes at
# most five passes.
GAP_BLOCK_SIZE = 128
# It then takes at most this many passes, plus one for each epoch, which itself costs over two.
MIN_GAP_ITERATIONS = 10


class ExplicitSGD:
    def __init__(self, task: SolverTask) -> None:
        system, config, start = task.system, task.config, task.start
        assert config.learning_rate is not None
        self.task = task
        self.matrix, self.targets, self.config = (
            system.matrix.require_row_access(),
            system.targets,
            config,
        )
        self.sampler, statistics = RowSampler(self.matrix, center=False), self.matrix.statistics
        n_rows, total_weight = config.stream_size or (statistics.n_samples, statistics.total_weight)
        self.inverse_mean_weight = n_rows / total_weight
        self.penalties, self.groups = _group_penalties(system.penalty[0] / total_weight)
        self.batch_size = min(config.batch_size or 1, statistics.n_samples)
        power_t = config.power_t if config.learning_rate_schedule == "invscaling" else 0.0
        self.rule = StepRule(
            config.learning_rate,
            power_t,
            self.batch_size,
            config.average,
            self.matrix.fit_intercept,
        )
        # For each target, the two arrays of `run_steps`' state.
        self.iterates = np.zeros((len(self.targets), 2, system.size + 1))
        self.step_counts = np.zeros((len(self.targets), 3), np.int64)
        if start is None:
            coef = self.iterates[:, 0, :-1]
            coef[:] = config.random.rng.uniform(-INITIAL_RANGE, INITIAL_RANGE, coef.shape)
        else:
            self._restore_state(start)
        norms = np.append(statistics.column_norms[: system.size], statistics.total_weight**0.5)
        y_norms = statistics.column_norms[system.size + self.targets]
        self.max_errors = MAX_ERROR_GROWTH * (y_norms + np.abs(self.iterates[:, 0]) @ norms) ** 2

    def run_epoch(self, rate_factor: float) -> Array:
        """Run one epoch, and return each target's weighted sum of squared errors after it (k,)."""
        config = self.config
        if config.shuffle:
            self.sampler.shuffle(config.random.rng)
        rule = self.rule._replace(learning_rate=rate_factor * self.rule.learning_rate)
        parallel_map(partial(self._run_target_epoch, rule), range(len(self.targets)))
        result = self.get_result()
        errors = np.array([self._sum_squared_errors(result, k) for k in range(len(self.targets))])
        if not (np.all(errors <= self.max_errors) and np.isfinite(self.iterates).all()):
            raise ValueError(
                f"SGD diverged with learning_rate={config.learning_rate:g}. Lower "
                'learning_rate, scale the columns, or use learning_rate="auto".'
            )
        return errors

    def has_large_gradient(self, objective: Array) -> bool:
        """Return False, since the full gradient is not known."""
        return False

    def measure_excess(self, limit: Array) -> Array:
        """Return a lower bound on each objective's excess (k,), to compare with `limit` (k,)."""
        system, statistics, result = self.task.system, self.matrix.statistics, self.get_result()
        assert isinstance(system, PrimalSystem)
        hessian = system.get_hessian_diagonal()
        preconditioner = DiagonalPreconditioner(
            hessian, GAP_BLOCK_SIZE, system.compute_block_gram, False
        )
        # The system omits the intercept and constant columns, so their excess is added here.
        W = system.from_result(result)
        bias = result.intercept - statistics.compute_intercept(result.coef, self.targets)
        excess = statistics.total_weight * bias**2
        excess += np.vecdot(system.penalty, (result.coef - W) ** 2)
        state = ConjugateGradientState(system, preconditioner, W, system.compute_residual(W))
        max_iter = min(MIN_GAP_ITERATIONS + len(self.task.log.records), MAX_GAP_ITERATIONS)
        return excess + measure_decrease(state, limit - excess, max_iter)[0]

    def get_result(self) -> SolverResult:
        n_averaged, (iterate, total) = self.step_counts[:, 2:], self.iterates.swapaxes(0, 1)
        model = np.where(n_averaged, total / np.maximum(n_averaged, 1), iterate)
        return SolverResult(
            model[:, :-1].copy(),
            "sgd",
            intercept=model[:, -1].copy(),
            step_counts=self.step_counts.copy(),
            iterates=self.iterates.copy() if n_averaged.any() else None,
        )

    def _restore_state(self, start: SolverResult) -> None:
        """Start from a model, and continue its counts and its average if it has them."""
        if start.step_counts is not None:
            self.step_counts[:, :2] = start.step_counts[:, :2]
            if (
                start.iterates is not None
                and 0 < self.config.average <= start.step_counts[:, 1].min()
            ):
                self.iterates[:], self.step_counts[:] = start.iterates, start.step_counts
                return
        self.iterates[:, 0, :-1] = start.coef
        if self.matrix.fit_intercept:
            optimal = self.matrix.statistics.compute_intercept(start.coef, self.targets)
            self.iterates[:, 0, -1] = optimal if start.intercept is None else start.intercept

    def _sum_squared_errors(self, result: SolverResult, k: int) -> float:
        """`compute_squared_errors` also forms the gradient, which triples a sparse pass's time."""
        assert result.intercept is not None
        matrix, coef, target = self.matrix, result.coef[k : k + 1], self.targets[k : k + 1]
        errors = matrix.matmat(coef)[0]
        errors -= matrix.center_targets(target)[0]
        errors += result.intercept[k] - matrix.statistics.compute_intercept(coef, target)
        return float(errors @ (errors if matrix.weights is None else matrix.weights * errors))

    def _run_target_epoch(self, rule: StepRule, k: int) -> None:
        matrix, state = self.matrix, (self.iterates[k], self.step_counts[k])
        for order in self.sampler.iter_index_batches(len(self.penalties), self.batch_size):
            weights = np.ones(len(order)) if matrix.weights is None else matrix.weights[order]
            weights *= self.inverse_mean_weight
            samples = order, matrix.Y[:, self.targets[k]][order], weights
            run_steps(self.sampler.source, samples, rule, self.penalties, self.groups, state)


def _group_penalties(penalty: Array) -> tuple[Array, Array | None]:
    """Return the distinct penalties, and each column's index into them unless there is only one."""
    if penalty.min() == penalty.max():
        return penalty[:1].copy(), None
    penalties, groups = np.unique(penalty, return_inverse=True)
    return penalties, groups.astype(np.uintp)
