"""Preconditioned variance-reduced SGD, after SketchySVRG (Frangella et al., JMLR 25, 2024).

Each epoch takes minibatch steps to find a direction. One pass then gives the optimal step along
it and the next full gradient, as in conjugate gradients.
"""

import numpy as np

from .._preconditioners import Preconditioner
from .._types import Array
from .cg.solver import ConjugateGradientSolver
from .selection.cost_model import MINIBATCH_FRACTION, N_MINIBATCHES
from .task import SolverTask

# Without a sketch, steps must be short to be stable, and larger batches than this gain nothing.
SMALL_BATCH_SIZE = 64
# Steps are stable if the preconditioner counts as a sample of this many rows for each unknown.
STABLE_ROWS_PER_UNKNOWN = 4
# Where an epoch leaves more than SLOW_RATE of the residual, the noise costs more conjugacy than
# the steps gain, so they are halved, by a factor of at most MAX_STEP_REDUCTION in all.
SLOW_RATE, MAX_STEP_REDUCTION = 0.5, 256
# Without a sketch, the error is estimated from the recent steps, which noise makes less typical.
# This margin on `tol` costs two or three epochs.
NOISE_MARGIN = 4


class SVRGSolver(ConjugateGradientSolver):
    memory = 3  # a noisy direction that is conjugate to the last one is not so to the others

    def __init__(self, task: SolverTask, preconditioner: Preconditioner) -> None:
        super().__init__(task, preconditioner)
        n_rows, shape = self.system.n_rows, self.system.matrix.shape
        # On a cluster each batch costs a round of scheduling.
        self.n_steps = N_MINIBATCHES if shape.is_local else 1
        if preconditioner.is_spectral_approximation:
            self.sample_size = preconditioner.sample_size
            default_size = MINIBATCH_FRACTION * n_rows / self.n_steps
        else:
            self.sample_size = STABLE_ROWS_PER_UNKNOWN * min(self.system.size, n_rows)
            default_size = SMALL_BATCH_SIZE
            self.tol /= NOISE_MARGIN
        self.max_sample_size = MAX_STEP_REDUCTION * self.sample_size
        default_size = max(min(default_size, MINIBATCH_FRACTION * shape.n_samples), 1)
        self.batch_size = min(task.config.batch_size or int(default_size), n_rows)

    def take_step(self, is_active: Array) -> int:
        if self.batch_size == self.system.n_rows:
            return super().take_step(is_active)
        previous_norm = self.state.preconditioned_norm[is_active]
        self.state.take_step(self._compute_direction(), is_active)
        if (self.state.preconditioned_norm[is_active] > SLOW_RATE * previous_norm).any():
            self.sample_size = min(2 * self.sample_size, self.max_sample_size)  # shorter steps
        return self.batch_size

    def get_name(self) -> str:
        n_samples = self.system.matrix.shape.n_samples
        has_minibatches = any(record.batch_size != n_samples for record in self.task.log.records)
        return "svrg" if has_minibatches else "cg"

    def _compute_direction(self) -> Array:
        """Take steps from W whose gradient is a batch's change since W, plus the full one at W.

        The step sizes make the direction a running mean over the sketch and the batches so far.
        """
        state, random = self.state, self.task.config.random
        direction = state.Z
        for n_taken, seed in enumerate(random.draw_seeds(self.n_steps), 1):
            change = self.system.estimate_matmat(direction, self.batch_size, seed)
            step_size = self.batch_size / (self.sample_size + n_taken * self.batch_size)
            direction = direction + step_size * self.preconditioner.solve(state.R - change)
        return direction if np.isfinite(direction).all() else state.Z
