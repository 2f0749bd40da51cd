"""The automatic rate under early stopping, whose epochs must pass through regularized models.

A preconditioned step fits all directions at once, so the first epoch would already overfit. Here
each epoch also penalizes its own displacement, by a damping that falls geometrically. That is
iterated Tikhonov regularization: like plain gradient descent it fits the directions of high
curvature first, but in a number of epochs that is logarithmic in the condition number.
"""

import numpy as np

from ..._linalg import divide_safely
from ..._preconditioners import JITTER
from ..._types import EPS, Array
from ..cg.state import ConjugateGradientState
from ..systems import PrimalSystem
from ..task import SolverTask
from .preconditioned import PreconditionedSGD
from .preconditioning import build_sgd_preconditioner

# The damping falls by at least this factor in each epoch. On 40 noisy polynomial fits, 0.25 gave a
# validation error 3% higher, and 0.6 one 1.5% lower in a third more epochs.
DAMPING_DECAY = 0.4
# It falls further until an epoch can lower the objective by this fraction, so that a gap in the
# spectrum is no plateau. That is 100 times the improvement that the stopping rule requires.
MIN_DECREASE = 1e-2


class DampedSGD(PreconditionedSGD):
    def __init__(self, task: SolverTask) -> None:
        super().__init__(task)
        self.reduces_variance = True
        # Each column's mean square over its stored entries. That removes its unit, but leaves a
        # rare sparse column damped more than a frequent one, as under a numeric rate.
        scales = divide_safely(self.system.diagonal, self.system.matrix.count_entries())
        # At this damping, an epoch lowers the objective by at most `MIN_DECREASE` of it.
        gradient_squares = np.where(scales > 0, self.state.R / np.sqrt(scales), 0.0) ** 2
        self.damping = scales * divide_safely(gradient_squares, self._compute_min_decrease()).sum()

    def run_epoch(self, rate_factor: float) -> Array:
        if (damped := self._lower_damping()) is None:
            return super().run_epoch(rate_factor)
        if self.task.config.shuffle:
            self.sampler.shuffle(self.task.config.random.rng)
        step_size = rate_factor * self._estimate_step_size(damped)
        self._take_steps(damped, range(len(self.sampler)), step_size)
        W, R = self.state.W + damped.W, damped.R + self.damping * damped.W
        self.state = ConjugateGradientState(self.system, self.preconditioner, W, R, self.memory)
        return self._compute_squared_errors()

    def _lower_damping(self) -> ConjugateGradientState | None:
        """Return the state of the next displacement, or None once the damping is negligible."""
        system, R, min_decrease = self.system, self.state.R, self._compute_min_decrease()
        self.damping *= DAMPING_DECAY
        while (self.damping > system.penalty[0] + JITTER * system.diagonal).any():
            penalty = system.penalty[0] + self.damping
            damped = PrimalSystem(system.products, system.targets, np.ones(1), penalty)
            preconditioner = build_sgd_preconditioner(self.task._replace(system=damped))
            state = ConjugateGradientState(damped, preconditioner, np.zeros(R.shape), R)
            if (decrease := np.sum(state.preconditioned_norm**2)) >= min_decrease:
                return state
            # The decrease grows at most as the damping's reciprocal, so this skips no model.
            self.damping *= min(DAMPING_DECAY, decrease / min_decrease)
        return None

    def _compute_min_decrease(self) -> float:
        system, W = self.system, self.state.W
        objective = self._compute_squared_errors().sum() + np.vdot(W, system.penalty * W)
        # At a perfect fit the objective can round to zero, while the gradient does not.
        rounding = EPS * abs(np.vdot(W, system.rhs))
        return float(MIN_DECREASE * objective + rounding)
