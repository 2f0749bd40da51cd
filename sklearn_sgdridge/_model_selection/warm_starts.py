"""A starting point for the next alpha of a path, extrapolated from the previous solutions."""

from collections.abc import Sequence

import numpy as np

from .._linalg import compute_norms, divide_safely
from .._solvers import SolverResult
from .._types import Array

# Solutions that a start combines. With more, their differences consist of the solvers' errors.
N_START_SOLUTIONS = 6
# Regularizes the combination, so that it does not magnify those errors.
COMBINATION_PENALTY = 1e-10


def extrapolate_start(previous: Sequence[tuple[float, SolverResult]], alpha: float) -> SolverResult:
    """Return the affine combination of (alpha, result) pairs with the least gradient at `alpha`.

    It needs no pass: at `alpha`, the solution w for alpha' has the gradient (alpha - alpha') F w.
    """
    last = previous[-1][1]
    is_dual = last.dual_coef is not None
    previous = [pair for pair in previous if not is_dual or pair[1].dual_coef is not None]
    coefs = np.array([result.coef for _, result in previous])
    unknowns = np.array([result.dual_coef for _, result in previous]) if is_dual else coefs
    gaps = np.array([previous_alpha - alpha for previous_alpha, _ in previous])
    weights = np.array([_minimize_norm(gaps[:, None] * W) for W in unknowns.swapaxes(0, 1)])
    coef, dual_coef = (np.einsum("km,mkd->kd", weights, stack) for stack in (coefs, unknowns))
    return SolverResult(coef, dual_coef=dual_coef if is_dual else None, plan_index=last.plan_index)


def _minimize_norm(gradients: Array) -> Array:
    """Return the weights (m,), with a sum of one, of the shortest combination of (m, d) rows."""
    norms = compute_norms(gradients)
    scales, unit = divide_safely(norms[-1], norms), divide_safely(gradients, norms[:, None])
    gram = unit @ unit.T + COMBINATION_PENALTY * np.eye(len(unit))
    weights = scales * np.linalg.solve(gram, scales)
    return weights / weights.sum() if weights.any() else np.eye(len(unit))[-1]
