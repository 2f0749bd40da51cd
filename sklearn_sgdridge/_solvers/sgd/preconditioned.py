"""SGD with `learning_rate="auto"`: preconditioned minibatch steps on centered columns.

An epoch takes one step on each minibatch, along that minibatch's gradient alone. Every second
epoch revisits the minibatches in reverse, which cancels much of the noise (Rajput, Lee and
Papailiopoulos, ICLR 2022). One pass then finds the best combination of the epoch's displacement
and the last two, so that the objective cannot rise, whatever the step size.

Near the minimum, the noise of those gradients exceeds the full gradient, and only a step size that
has decayed makes progress. A warm start begins at the full step size, so its steps use the full
gradient at the epoch's start as a control variate (SVRG: Johnson and Zhang, NeurIPS 2013).
"""

import numpy as np

from ..._data import NO_TARGETS, Minibatch, create_sampler
from ..._linalg import divide_safely
from ..._runtime import raise_if_cancelled
from ..._types import Array
from ..cg.error_estimate import estimate_null_space
from ..cg.solver import ConjugateGradientSolver
from ..cg.state import ConjugateGradientState
from ..result import SolverResult
from ..systems import RidgeSystem
from ..task import SolverTask
from .gap import MAX_GAP_ITERATIONS, measure_decrease
from .preconditioning import build_sgd_preconditioner

# On the `sgd` benchmark's problems, 4 to 32 minibatches took the same number of epochs to within
# a fifth. A preconditioner with no Gram matrix costs up to half a pass in each step, so gets fewer.
N_BATCHES, N_BATCHES_WITHOUT_GRAM = 8, 4
# Each epoch multiplies the step size by STEP_DECAY. On the same problems, 0.8 and rules that adapt
# to the line search took more epochs. MIN_STEP_FRACTION keeps the displacement from underflowing.
STEP_DECAY, MIN_STEP_FRACTION = 0.7, 1e-10
# The step is stable up to twice the reciprocal of the curvature, so a rough estimate is enough.
N_POWER_ITERATIONS = 3
# A plateau may begin once the squared preconditioned gradient is below GRADIENT_TOLERANCE times the
# objective. With a spectral approximation a digit costs two epochs, so SPECTRAL_GRADIENT_TOLERANCE
# applies: it keeps the demo's coefficients within 3e-4 of Ridge's for each of 300 seeds.
GRADIENT_TOLERANCE, SPECTRAL_GRADIENT_TOLERANCE = 1e-4, 5e-6
# A sketch with four buckets for each feature understates the gap by up to (1 + 1/2)**2.
GAP_MARGIN = 2.25


class PreconditionedSGD(ConjugateGradientSolver):
    # With no memory, the hardest benchmark problems took over 50 epochs; 4 gained nothing.
    memory = 2

    def __init__(self, task: SolverTask) -> None:
        super().__init__(task, build_sgd_preconditioner(task))
        matrix, batch_size = self.system.matrix.require_row_access(), task.config.batch_size
        self.n_batches = N_BATCHES if task.step.gram_spec else N_BATCHES_WITHOUT_GRAM
        self.sampler = create_sampler(matrix, batch_size, self.n_batches)
        self.batch_size, self.n_epochs, self.initial_step_size = self.sampler.batch_size, 0, 0.0
        self.reduces_variance = bool(self.state.W.any())

    def run_epoch(self, rate_factor: float) -> Array:
        """Run one epoch, and return each target's weighted sum of squared errors after it (k,)."""
        config, state, indices = self.task.config, self.state, range(len(self.sampler))
        if self.n_epochs % 2:
            indices = indices[::-1]
        elif config.shuffle:
            self.sampler.shuffle(config.random.rng)
        if not self.n_epochs:
            self.initial_step_size = self._estimate_step_size(state)
        decay = max(STEP_DECAY**self.n_epochs, MIN_STEP_FRACTION)
        self._take_steps(state, indices, rate_factor * decay * self.initial_step_size)
        self.n_epochs += 1
        return self._compute_squared_errors()

    def get_result(self) -> SolverResult:
        coef, statistics = self.state.W.copy(), self.system.matrix.statistics
        intercept = statistics.compute_intercept(coef, self.system.targets)
        return SolverResult(coef, "sgd", intercept=intercept)

    def has_large_gradient(self, objective: Array) -> Array:
        """Return for which targets a full gradient step would still lower `objective` (k,).

        With a weak signal the objective hardly depends on the coefficients, so the decrease is
        also compared with the part of y's variance that the model explains.
        """
        state, is_spectral = self.state, self.preconditioner.is_spectral_approximation
        explained = np.abs(np.vecdot(state.W, self.system.rhs + state.R))
        fraction = SPECTRAL_GRADIENT_TOLERANCE if is_spectral else GRADIENT_TOLERANCE
        return state.preconditioned_norm**2 > fraction * np.minimum(objective, explained)

    def measure_excess(self, limit: Array) -> Array:
        """Estimate each objective's excess (k,), well enough to compare it with `limit` (k,)."""
        system, preconditioner = self.system, self.preconditioner
        if preconditioner.is_spectral_approximation:
            return GAP_MARGIN * self.state.preconditioned_norm**2
        state = ConjugateGradientState(system, preconditioner, self.state.W.copy(), self.state.R)
        decrease, is_undecided = measure_decrease(state, limit)
        return np.where(is_undecided, GAP_MARGIN, 1) * decrease

    def measure_null_space_penalty(self, limit: Array) -> Array:
        """Return the penalty (k,) that may lie in directions that the steps cannot correct.

        A preconditioner that scales columns unequally moves W out of the row space of X. That
        leaves the training error unchanged. An excess known to be below `limit` (k,) counts as 0.
        """
        system, preconditioner, state = self.system, self.preconditioner, self.state
        terms = system.penalty * state.W**2
        bound = np.fmin(
            preconditioner.condition_bound * state.preconditioned_norm**2, terms.sum(axis=1)
        )
        is_safe = preconditioner.is_spectral_approximation or preconditioner.has_common_scale
        if is_safe or (bound <= limit).all():
            return np.zeros(len(limit))
        columns = estimate_null_space(system, preconditioner, MAX_GAP_ITERATIONS, seed=0).columns
        return np.minimum(bound, terms[:, columns].sum(axis=1))

    def _take_steps(self, state: ConjugateGradientState, indices: range, step_size: float) -> None:
        """Step on those minibatches, and move `state` by a line search on the displacement."""
        system, n_samples = state.system, self.sampler.n_samples
        n_rows = len(self.task.log.records) * n_samples
        displacement, average, n_averaged = np.zeros(state.W.shape), np.zeros(state.W.shape), 0
        for index in indices:
            raise_if_cancelled()
            batch = self.sampler.get_batch(index)
            if self.reduces_variance:
                gradient = self._compute_gradient(system, batch, displacement, NO_TARGETS)
                gradient -= batch.n_samples / n_samples * state.R
            else:
                W = state.W + displacement
                gradient = self._compute_gradient(system, batch, W, system.targets)
            displacement -= step_size * state.preconditioner.solve(gradient)
            n_rows += batch.n_samples
            if 0 < self.task.config.average <= n_rows:
                n_averaged += 1
                average += (displacement - average) / n_averaged
        state.take_step(average if n_averaged else displacement, np.ones(len(state.W), bool))

    def _compute_squared_errors(self) -> Array:
        system, W = self.system, self.state.W
        total = system.matrix.statistics.sum_squares[system.size + system.targets]
        return np.maximum(total - np.vecdot(W, system.rhs + self.state.R + system.penalty * W), 0)

    def _compute_gradient(
        self, system: RidgeSystem, batch: Minibatch, W: Array, targets: Array
    ) -> Array:
        """Return the minibatch's terms of half the gradient, with its share of the penalty."""
        share = batch.n_samples / self.sampler.n_samples
        product = self.sampler.compute_normal_product(batch, W, targets)
        return product + share * system.penalty * W

    def _estimate_step_size(self, state: ConjugateGradientState) -> float:
        """Return the reciprocal of a minibatch's largest curvature, by power iteration.

        Minibatches smaller than the default count as parts of a default one. Longer steps on them
        would add noise and depend on single rows.
        """
        system, preconditioner, rng = (
            state.system,
            state.preconditioner,
            self.task.config.random.rng,
        )
        batch = self.sampler.get_batch(0, max(len(self.sampler) // self.n_batches, 1))
        product = rng.uniform(-1, 1, (1, system.size)) * np.sqrt(system.diagonal)
        for _ in range(N_POWER_ITERATIONS):
            vector = preconditioner.solve(product)
            vector = divide_safely(vector, np.sqrt(abs(np.vdot(vector, product))))
            product = self._compute_gradient(system, batch, vector, NO_TARGETS)
        curvature = np.sqrt(np.vdot(product, preconditioner.solve(product)))
        # These rows may be constant, but an average minibatch has its share of the curvature.
        return 1 / float(np.fmax(curvature, batch.n_samples / self.sampler.n_samples))
