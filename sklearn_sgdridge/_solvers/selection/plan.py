"""The plan: the applicable methods in order of cost, each more robust than the one before it."""

from functools import lru_cache

from ..._data import MatrixShape
from ..config import SolverConfig
from ..task import Plan, Step
from .cost_model import MAX_GRAM_SIZE, MAX_WIDE_VALUES
from .methods import METHODS
from .problem import PlanRequest, Problem

ALTERNATIVES = 'Use solver="auto", "cg", "svrg" or "direct".'
# They read single rows, have no dual form, and hand over to no other solver if they are named.
ROW_SOLVERS = "sgd", "sdca"


def check_solver_supported(shape: MatrixShape, config: SolverConfig) -> None:
    solver, origin = config.solver, config.solver_origin
    if solver not in ROW_SOLVERS:
        return
    advice = (
        f"Leave {origin} at its default, since it selects this solver." if origin else ALTERNATIVES
    )
    if not shape.is_in_host_memory:
        raise ValueError(
            f'solver="{solver}" updates the model after every row, in sequence, so it needs X in '
            f"this process's memory, as a NumPy array or SciPy matrix. {advice}"
        )
    if config.positive:
        raise ValueError(f'solver="{solver}" does not support positive=True. {advice}')


@lru_cache(maxsize=64)  # a search repeats its shapes
def select_plan(request: PlanRequest) -> Plan:
    """Return the steps to try in order. The caller must not modify the list."""
    primal = _list_steps(Problem(request, is_dual=False))
    plan = _order_steps(primal, request.solver)
    if request.has_dual_form and request.solver not in ROW_SOLVERS:
        dual = _list_steps(Problem(request, is_dual=True))
        if dual and request.shape.is_sparse:  # its dual form has only factorizations
            dual = [step for step in primal if step.method.solver != "direct"] + dual
        first = _order_steps(dual, request.solver)
        # The primal steps remain for dependent rows with next to no penalty.
        plan = first + [step for step in plan if step not in first]
    if not plan:
        raise ValueError(
            f'solver="direct" cannot take {request.shape.n_samples} rows by '
            f"{request.shape.n_features} columns. It needs at most {MAX_GRAM_SIZE} columns, or at "
            "most that many rows; in that case a zero penalty_factor, positive=True and Dask "
            f'input need at most {MAX_WIDE_VALUES} values in all. Use solver="auto" or "cg".'
        )
    return plan


def _list_steps(problem: Problem) -> list[Step]:
    return [
        Step(method, method.estimate_cost(problem), method.select_gram(problem), problem.is_dual)
        for method in METHODS
        if method.is_applicable(problem)
    ]


def _order_steps(steps: list[Step], solver: str) -> Plan:
    """Return the steps in order of cost, but a named solver's before those of "direct"."""
    if solver != "auto":
        allowed = [solver] if solver in ROW_SOLVERS else [solver, "direct"]
        steps = [step for step in steps if step.method.solver in allowed]
    plan: Plan = []
    for step in sorted(steps, key=lambda step: (step.method.solver != solver, step.cost)):
        if not plan or step.method.robustness > plan[-1].method.robustness:
            plan.append(step)
    return plan
