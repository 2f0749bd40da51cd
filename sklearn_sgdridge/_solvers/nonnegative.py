"""Non-negative coefficients by an active-set method: solve on the free columns, then project."""

import numpy as np
from scipy.optimize import nnls

from .._data import EXACT_GRAM
from .._linalg import compute_norms, factorize_pivoted
from .._types import EPS, TINY, Array
from .config import SolverConfig
from .direct.closed_form import factorize_system
from .fallback import run_plan
from .result import EpochLog, SolverResult, TerminationStatus
from .systems import PrimalSystem
from .task import Plan

# While the free set is still changing, two digits are enough to tell how.
COARSE_TOLERANCE = 1e-2
# RESIDUAL_NOISE is the residual's usual rounding, in units of eps. An ill-conditioned solve can
# leave ILL_CONDITIONED_MARGIN times as much.
RESIDUAL_NOISE, ILL_CONDITIONED_MARGIN = 64, 1e3
# `tol` bounds a norm, which leaves the signs of tiny coefficients open. Where a factorization can
# finish the solve, the tolerance of the last rounds is multiplied by SIGN_MARGIN.
SIGN_MARGIN = 1e-6
# `nnls` cannot be interrupted, and takes about half a second at this width.
MAX_NNLS_FEATURES = 1000
# The projected line search divides its step size by BACKTRACKING_FACTOR, down to MIN_STEP_SIZE.
BACKTRACKING_FACTOR, MIN_STEP_SIZE = 4, 1e-3


def solve_nonnegative(
    plan: Plan,
    system: PrimalSystem,
    config: SolverConfig,
    log: EpochLog,
    start: SolverResult | None,
) -> SolverResult:
    """Solve for one target. The objective falls in every round, so no free set recurs."""
    tol, is_direct = config.tol, plan[0].method.solver == "direct"
    start = (_run_nnls(system) if is_direct else start) or SolverResult(np.zeros(system.rhs.shape))
    w = np.maximum(start.coef, 0)
    R = system.compute_residual(w) if w.any() else system.rhs
    scales, is_variable = np.sqrt(system.raw_diagonal), system.diagonal > 0

    def estimate_noise() -> Array:
        return RESIDUAL_NOISE * EPS * scales * (system.rhs_scale + compute_norms(scales * w))

    # Columns with a zero gradient may share the work of others, for a smaller norm.
    is_free = ((w > 0) | (-estimate_noise() < R)) & is_variable
    result, previous_w = start, None
    sign_margin = SIGN_MARGIN if not is_direct and plan[-1].method.solver == "direct" else 1
    was_projected = was_filtered = False
    round_tol = tol if w.any() else max(tol, COARSE_TOLERANCE)
    for _ in range(10 * system.size + 100):
        if is_free.any():
            face = system.select_columns(np.flatnonzero(is_free))
            warm = SolverResult(w, plan_index=result.plan_index)
            face_tol = round_tol * (sign_margin if round_tol == tol else 1)
            result = run_plan(plan, face, config._replace(tol=face_tol), log, warm)
        else:
            result = SolverResult(w, "direct" if is_direct else "cg")
        z, is_stalled = result.coef, result.status is TerminationStatus.STALLED
        if log.is_stopped or not (is_stalled or result.has_converged(round_tol)):
            break
        if z.min() < 0:
            was_projected |= bool(compute_norms(z - w)[0] > tol * compute_norms(w)[0])
            w, R, is_full_step = _take_projected_step(system, w, R, z)
            is_free = (
                (w > 0) | (is_free & (z > 0)) | (is_full_step & ~is_free & (estimate_noise() < R))
            )
            continue
        w, R = z, system.compute_residual(z)
        is_entering = -estimate_noise() < R
        is_settled = previous_w is not None and compute_norms(
            w - previous_w
        ) <= round_tol * compute_norms(w)
        was_filtered = bool(is_settled and was_projected and not was_filtered and round_tol == tol)
        if was_filtered:
            # Freed together, columns that should stay at zero can make the others negative.
            is_significant = ILL_CONDITIONED_MARGIN * estimate_noise() < np.abs(R)
            is_entering = np.where(is_significant, R > 0, _find_norm_reducing_columns(system, w))
            is_settled = False
        is_entering &= ~is_free & is_variable
        previous_w, was_projected = w, False
        if is_settled or not is_entering.any():
            if round_tol == tol:
                result.mse = system.compute_mse(w, R)
                return result
            round_tol, previous_w = tol, None
        is_free |= is_entering
    result.coef = np.maximum(result.coef, 0)
    if result.status is not TerminationStatus.RANK_AMBIGUOUS:
        result.status = TerminationStatus.MAX_ITER
    change = float(compute_norms(result.coef - w)[0] / (compute_norms(w)[0] + TINY))
    result.error = max(result.error, min(change, 1), 2 * tol)
    return result


def _run_nnls(system: PrimalSystem) -> SolverResult | None:
    """Return Lawson and Hanson's solution, from a triangular factor."""
    if system.size > MAX_NNLS_FEATURES:
        return None
    penalty, rows = system.penalty[0], None
    if not system.products.has_factor and system.n_rows > system.size:
        gram = system.get_gram(EXACT_GRAM) + np.diag(penalty)
        factor = factorize_pivoted(gram, system.rhs)
        if factor.is_well_conditioned and len(factor.X) == np.count_nonzero(gram.diagonal()):
            rows = factor.X, factor.Y
    if rows is None:
        X, Y = system.get_factor()
        X = np.concatenate([X, np.diag(np.sqrt(penalty))[penalty > 0]])
        rows = X, np.concatenate([Y, np.zeros((len(X) - len(Y), 1))])
    X, Y = rows
    x_norms, y_norm = compute_norms(X.T) + TINY, compute_norms(Y.T) + TINY
    scaled = nnls(X / x_norms, Y[:, 0] / y_norm, maxiter=30 * system.size)[0]
    return SolverResult((scaled * y_norm / x_norms)[None])


def _find_norm_reducing_columns(system: PrimalSystem, w: Array) -> Array:
    """Return which columns could take over from those in use, for a smaller norm.

    That is the sign of the residual's derivative in alpha, which stays above rounding where alpha
    is so small that the residual itself does not.
    """
    face = system.select_columns(used := np.flatnonzero(w))
    if not len(used) or (factorization := factorize_system(face)) is None:
        return np.zeros(w.shape, bool)
    shrinkage = face.to_result(factorization.solve(face.penalty_factor * w[:, used])).coef
    return system.matmat(shrinkage) > 0


def _take_projected_step(
    system: PrimalSystem, w: Array, R: Array, z: Array
) -> tuple[Array, Array, bool]:
    """Move toward z, clipping at zero: as far as lowers the objective, or to the first bound."""
    breakpoints = np.where(z < 0, w / (w - z), np.inf)
    first, step_size = float(breakpoints.min()), 1.0
    while True:
        step_size = first if step_size < max(first, MIN_STEP_SIZE) else step_size
        new_w = np.where(breakpoints <= step_size, 0.0, w + step_size * (z - w))
        new_R = system.compute_residual(new_w) if step_size else R
        if step_size == first or np.vdot(new_w - w, R + new_R) > 0:
            return new_w, new_R, step_size == 1
        step_size /= BACKTRACKING_FACTOR
