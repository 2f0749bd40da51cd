"""The one loop that falls back from a method to the next, and its use on a plan."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from .config import SolverConfig
from .elimination import create_dual_system
from .result import EpochLog, SolverResult, TerminationStatus
from .selection.column_norms import find_eliminated_columns, is_remainder_well_conditioned
from .selection.cost_model import CostModel
from .systems import PrimalSystem, RidgeSystem
from .task import Fallback, Plan, SolverTask

# Minimum relative error at which a stalled solve tries the next step.
MIN_FALLBACK_ERROR = 1e-11
# A solver chosen by name runs this many epochs before it may hand over to "direct" as too slow.
MIN_NAMED_EPOCHS = 200
# The convergence rate is judged after MIN_TRIAL_EPOCHS, and TRIAL_FRACTION of the fallback's cost.
MIN_TRIAL_EPOCHS, TRIAL_FRACTION = 5, 1 / 16

NO_FALLBACK = Fallback()
FINAL_STATUSES = TerminationStatus.CONVERGED, TerminationStatus.MAX_ITER


def run_until_final[T](attempts: Iterable[T | None], is_final: Callable[[T], bool]) -> T | None:
    """Return the first final result of the lazy `attempts`, or else the last that is not None."""
    result = None
    for result in filter(None, attempts):
        if is_final(result):
            break
    return result


def run_plan(
    plan: Plan,
    primal: PrimalSystem,
    config: SolverConfig,
    log: EpochLog,
    start: SolverResult | None,
) -> SolverResult:
    """Run steps until one converges. A warm start resumes at the step that it ended with."""
    result = run_until_final(
        _iter_results(plan, primal, config, log, start),
        lambda result: result.status in FINAL_STATUSES or result.error <= MIN_FALLBACK_ERROR,
    )
    return result or SolverResult(
        np.zeros(primal.rhs.shape), plan[-1].method.solver, 1.0, TerminationStatus.STALLED
    )


def _iter_results(
    plan: Plan,
    primal: PrimalSystem,
    config: SolverConfig,
    log: EpochLog,
    start: SolverResult | None,
) -> Iterator[SolverResult]:
    """Run each step from the result of the one before it."""
    first = min(start.plan_index, len(plan) - 1) if start else 0
    for index, step in enumerate(plan[first:], first):
        system: RidgeSystem = primal
        if step.is_dual and not step.method.shares_alphas:  # a spectrum selects its own form
            system = create_dual_system(primal, step.gram_spec)
        elif index > first and plan[index - 1].is_dual:
            start = None  # a failed dual solution may be far outside the row space
        task = SolverTask(
            system, step, config, log, start, _find_fallback(plan[index:], primal, config)
        )
        if result := step.method.run(task):
            result.plan_index = 0 if step.method.solver == "direct" else index
            yield (start := result)


def _find_fallback(steps: Plan, primal: PrimalSystem, config: SolverConfig) -> Fallback:
    """Return when the first of `steps` should give way to the second."""
    if steps[0].method.solver == "direct" or len(steps) == 1:
        return NO_FALLBACK
    shape = replace(primal.matrix.shape, n_targets=len(primal.targets))
    n_epochs = steps[1].cost / CostModel(shape, steps[0].is_dual, config.n_threads).epoch
    is_handover = steps[1].method.solver == "direct" and config.solver != "auto"
    # In place of "sdca", "cg" took 24 to 111 epochs, in a fraction of a factorization's memory.
    replaces_sdca = is_remainder_well_conditioned(primal, find_eliminated_columns(primal))
    min_epochs = MIN_NAMED_EPOCHS if is_handover or replaces_sdca else MIN_TRIAL_EPOCHS
    return Fallback(n_epochs, max(min_epochs, TRIAL_FRACTION * n_epochs))
