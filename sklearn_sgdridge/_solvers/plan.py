"""The one loop that runs a plan, and owns every fallback."""

from collections.abc import Callable

import numpy as np

from .cg import ConjugateGradientSolver
from .config import SolverConfig
from .cost_model import CostModel
from .direct import solve_direct
from .elimination import create_dual_system, find_eliminated_columns, is_remainder_well_conditioned
from .result import EpochLog, SolverResult, TerminationStatus
from .selection import SolverPlan
from .svrg import SVRGSolver
from .systems import PrimalSystem, RidgeSystem
from .task import Fallback, SolverTask

# Minimum relative error at which a stalled solve tries the next step.
MIN_FALLBACK_ERROR = 1e-11
# A solver chosen by name runs this many epochs before it may hand over to "direct" as too slow.
MIN_NAMED_EPOCHS = 200
# The convergence rate is judged after this many epochs, and this fraction of the fallback's cost.
MIN_TRIAL_EPOCHS, TRIAL_FRACTION = 5, 1 / 16
NO_FALLBACK = Fallback()
FINAL_STATUSES = TerminationStatus.CONVERGED, TerminationStatus.MAX_ITER


def get_solver(name: str) -> Callable[[SolverTask], SolverResult | None]:
    """Return the function that runs a step, or returns None if the step cannot be set up."""
    if name == "sgd":  # these two import numba
        from .sgd import solve_sgd

        return solve_sgd
    if name == "sdca":
        from .sdca import solve_sdca

        return solve_sdca
    if name == "direct":
        return solve_direct
    return (SVRGSolver if name == "svrg" else ConjugateGradientSolver).solve


def run_plan(
    plan: SolverPlan,
    primal: PrimalSystem,
    config: SolverConfig,
    log: EpochLog,
    start: SolverResult | None,
) -> SolverResult:
    """Run steps until one converges. A warm start resumes at the step that it ended with."""
    result = None
    first = min(start.plan_index, len(plan) - 1) if start else 0
    for index, step in enumerate(plan[first:], first):
        if result and result.status is TerminationStatus.SLOW and step.cost == np.inf:
            continue
        system: RidgeSystem = primal
        if step.is_dual:
            system = create_dual_system(primal, step.gram_spec)
        elif index > first and plan[index - 1].is_dual:
            start = None  # a failed dual solution may be far outside the row space
        task = SolverTask(
            system, step, config, log, start, _find_fallback(plan[index:], primal, config)
        )
        if (step_result := get_solver(step.solver)(task)) is None:
            continue
        start = result = step_result
        result.plan_index = 0 if step.solver == "direct" else index
        if result.status in FINAL_STATUSES or result.error <= MIN_FALLBACK_ERROR:
            break
    return result or SolverResult(
        np.zeros(primal.rhs.shape), plan[-1].solver, 1.0, TerminationStatus.STALLED
    )


def _find_fallback(steps: SolverPlan, primal: PrimalSystem, config: SolverConfig) -> Fallback:
    """Return when the first of `steps` should give way to a later one."""
    if steps[0].solver == "direct":
        return NO_FALLBACK
    if (fallback := next((step for step in steps[1:] if step.cost < np.inf), None)) is None:
        return NO_FALLBACK
    shape = primal.matrix.shape._replace(n_targets=len(primal.targets))
    n_epochs = fallback.cost / CostModel(shape, steps[0].is_dual, config.n_threads).epoch
    is_handover = fallback.solver == "direct" and config.requested_solver != "auto"
    # In place of "sdca", "cg" took 24 to 111 epochs, in a fraction of a factorization's memory.
    replaces_sdca = is_remainder_well_conditioned(primal, find_eliminated_columns(primal))
    min_epochs = MIN_NAMED_EPOCHS if is_handover or replaces_sdca else MIN_TRIAL_EPOCHS
    return Fallback(n_epochs, max(min_epochs, TRIAL_FRACTION * n_epochs))
