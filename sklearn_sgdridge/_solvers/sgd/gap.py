"""How far the objective is above its minimum, measured by conjugate gradients on a copy."""

import numpy as np

from ..._linalg import divide_safely
from ..._types import Array
from ..cg.state import ConjugateGradientState

# Measuring the gap takes at most MAX_GAP_ITERATIONS. It ends sooner once the squared residual has
# fallen to GAP_RESIDUAL_REDUCTION times its initial value.
MAX_GAP_ITERATIONS, GAP_RESIDUAL_REDUCTION = 100, 1e-8


def measure_decrease(
    state: ConjugateGradientState, limit: Array, max_iter: int = MAX_GAP_ITERATIONS
) -> tuple[Array, Array]:
    """Advance `state` until it is known whether each objective can fall by `limit` (k,).

    Return the decreases reached (k,), and a mask of the targets that `max_iter` left undecided.
    """
    min_squares = GAP_RESIDUAL_REDUCTION * state.preconditioned_norm**2
    for _ in range(max_iter):
        squares, decrease = state.preconditioned_norm**2, state.objective_decrease
        duality_gap = np.vecdot(state.R, state.R / state.system.penalty)
        bound = decrease + np.fmin(state.preconditioner.condition_bound * squares, duality_gap)
        is_active = (decrease <= limit) & ~(bound <= limit) & (squares > min_squares)
        if not is_active.any():
            break
        state.take_step(state.Z, is_active)
    return state.objective_decrease, is_active


def compute_relative_gap(objective: Array, excess: Array) -> float:
    """Return the largest `excess` (k,) over the minimum, as a fraction of it, capped at 1."""
    return float(divide_safely(excess, np.maximum(objective - excess, excess)).max())
