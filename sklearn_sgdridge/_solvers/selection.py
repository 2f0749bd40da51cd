"""Which methods run, and in what order. Both functions are pure."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._data import EXACT_GRAM, GramSpec, MatrixShape, SufficientStatistics
from .._data.local_matrix import count_useful_threads
from .._types import Array
from . import cost_model
from .condition_estimate import ConditionEstimate
from .config import SolverConfig
from .cost_model import CostModel, is_gram_feasible, is_qr_feasible

# On a cluster each pass costs a round of scheduling, so one pass wins up to this width.
MAX_SINGLE_PASS_FEATURES = 2048
# Up to this width the Gram matrix costs no more than two passes, so nothing need be counted.
MAX_ALWAYS_DIRECT_FEATURES = 16
# An exact Gram matrix lets `partial_fit` continue exactly. A float32 one must be predicted to be
# this much faster, which is about 10% in measured time.
MIN_FLOAT32_GAIN = 1.3
# Below this many flops, QR on the rows is faster than the attempt to avoid it.
MIN_GRAM_QR_FLOPS = 1e7
# SDCA's epochs grow with a row's squared norm over alpha, and faster the fewer columns share that
# norm. On ten kinds of text, one-hot and random data it beat "cg" where hundreds of columns did,
# from the ratio at which both need under ten epochs up to a quarter of those columns.
SDCA_MIN_COLUMNS, SDCA_MIN_RATIO, SDCA_MAX_RATIO_PER_COLUMN = 400, 0.1, 0.25
# Its steps are sequential. On text it takes as long as "cg" does on two threads.
SDCA_MAX_THREADS = 2
# The dual form's predictions err by eps times the ratio of a column's sum of squares to a typical
# row's. Above this ratio, fewer than eight digits would remain.
MAX_COLUMN_DOMINANCE = 1e7
# Up to 32 MiB of wide rows are their own preconditioner for "sgd", at a setup of under a second.
# With a weak penalty they took 15 epochs where a sketch of a quarter of them took hundreds.
# Sparse rows lose their cheap epochs as a dense copy, so their limit is lower.
MAX_COPIED_VALUES, MAX_COPIED_SPARSE_VALUES = 2**22, 2**20
# "sgd" takes about as many epochs with either Gram matrix. The exact one also serves
# `partial_fit`, so a sketch must be this much faster to form.
MIN_SGD_SKETCH_GAIN = 1.5
FLOAT32_GRAM = GramSpec(dtype=np.float32)
ALTERNATIVES = 'Use solver="auto", "cg", "svrg" or "direct".'


class SolverStep(NamedTuple):
    solver: str
    # The preconditioner ("diagonal", "low_rank", "gram", "rows") or the factorization ("eigen",
    # "cholesky", "gram_qr", "qr").
    method: str = ""
    # The time to set it up and finish with it. Infinity marks a step that is no faster than the
    # one before it, and runs only if that one fails.
    cost: float = np.inf
    gram_spec: GramSpec | None = None
    is_dual: bool = False


type SolverPlan = list[SolverStep]


class PlanRequest(NamedTuple):
    """The part of a `SolverConfig` that the plan depends on."""

    requested_solver: str
    positive: bool
    has_penalty_factor: bool
    n_threads: int


def is_single_pass(shape: MatrixShape, config: SolverConfig | PlanRequest) -> bool:
    """Return whether distributed rows get "direct" whatever their number, which may be unknown."""
    is_direct = config.requested_solver in ("auto", "direct")
    return not shape.is_local and is_direct and shape.n_features <= MAX_SINGLE_PASS_FEATURES


def check_solver_supported(shape: MatrixShape, config: SolverConfig) -> None:
    solver = config.requested_solver
    if solver in ("sgd", "sdca") and not (shape.is_local and shape.reader == "host"):
        raise ValueError(
            f'solver="{solver}" updates the model after every row, in sequence, so it needs X in '
            f"this process's memory, as a NumPy array or SciPy matrix. {ALTERNATIVES}"
        )
    if solver in ("sgd", "sdca") and config.positive:
        raise ValueError(f'solver="{solver}" does not support positive=True. {ALTERNATIVES}')


def select_solver(
    shape: MatrixShape,
    config: SolverConfig,
    n_alphas: int = 1,
    condition: ConditionEstimate | None = None,
) -> SolverPlan:
    """Return the steps to try in order, for targets with `n_alphas` distinct alphas."""
    if config.requested_solver == "sgd" and config.learning_rate is None:
        return [_select_sgd_step(shape)]
    request = PlanRequest(
        config.requested_solver,
        config.positive,
        config.penalty_factor is not None,
        config.n_threads,
    )
    return [*_select_steps(shape, request, n_alphas, condition)]


@lru_cache(maxsize=64)  # counting takes a tenth of a small fit, and a search repeats its shapes
def _select_steps(
    shape: MatrixShape, request: PlanRequest, n_alphas: int, condition: ConditionEstimate | None
) -> SolverPlan:
    solver, (n, d) = request.requested_solver, shape[:2]
    if solver in ("sgd", "sdca"):
        return [SolverStep(solver)]
    if is_single_pass(shape, request) or (
        solver == "auto" and d <= min(n, MAX_ALWAYS_DIRECT_FEATURES)
    ):
        return _list_direct_steps(shape, request, n_alphas, is_dual=False)
    plan = _list_primal_steps(shape, request, n_alphas, condition if n >= d else None)
    if shape.is_local and n < d and not (request.has_penalty_factor or request.positive):
        # The primal steps remain for dependent rows with next to no penalty, and raw columns.
        direct = _list_direct_steps(shape, request, n_alphas, is_dual=True)
        if not shape.is_sparse:
            iterative = _list_iterative_steps(shape, request, n_alphas, True, condition)
            plan = _order_steps(direct, iterative, solver) + plan
        else:
            iterative = [step for step in plan if step.solver != "direct"]
            if _is_direct_cheaper(direct, iterative, solver):
                plan = direct + plan
            else:
                is_serial = count_useful_threads(shape, request.n_threads, 1) <= SDCA_MAX_THREADS
                sdca = [SolverStep("sdca")] * (solver == "auto" and is_serial)
                plan = sdca + iterative + direct + _list_direct_steps(shape, request, 1, False)
    if not plan:
        raise ValueError(
            f'solver="direct" cannot take {n} rows by {d} columns. It needs at most '
            f"{cost_model.MAX_GRAM_SIZE} columns, or at most that many rows; in that case "
            "penalty_factor, positive=True and Dask input also need at most "
            f'{cost_model.MAX_WIDE_VALUES} values in all. Use solver="auto" or "cg".'
        )
    return plan


def filter_plan(
    plan: SolverPlan, statistics: SufficientStatistics, alpha: float, is_eliminated: bool
) -> SolverPlan:
    """Drop the steps that the column norms, known after the first pass, show to be unsuitable.

    `is_eliminated` says whether the dual form eliminates the dominant columns.
    """
    if not any(step.is_dual or step.solver == "sdca" for step in plan):
        return plan
    has_dominant = not is_eliminated and find_dominant_columns(statistics, alpha).any()
    is_sdca_fast = plan[0].solver == "sdca" and is_sdca_suitable(statistics, alpha)
    return [
        step
        for step in plan
        if not (step.is_dual and has_dominant) and (step.solver != "sdca" or is_sdca_fast)
    ] or plan


def find_dominant_columns(statistics: SufficientStatistics, alpha: float) -> Array:
    """Return a mask (d,) of raw columns, such as prices, that dominate the rest of wide data."""
    squares = statistics.sum_squares[: statistics.n_features]
    if squares.max() <= MAX_COLUMN_DOMINANCE * alpha or not len(used := squares[squares > 0]):
        return np.zeros(len(squares), bool)
    row_squares = np.median(used) * len(used) / statistics.n_samples
    return squares > MAX_COLUMN_DOMINANCE * (row_squares + alpha)


def is_sdca_suitable(statistics: SufficientStatistics, alpha: float) -> bool:
    squares = statistics.sum_squares[: statistics.n_features]
    fractions = squares / (total := squares.sum())
    n_columns = 1 / (fractions @ fractions)  # as many equal columns would be as evenly used
    ratio = total / statistics.n_samples / alpha
    return bool(
        n_columns > SDCA_MIN_COLUMNS
        and SDCA_MIN_RATIO < ratio < SDCA_MAX_RATIO_PER_COLUMN * n_columns
    )


def _select_sgd_step(shape: MatrixShape) -> SolverStep:
    """Return the primal step whose preconditioner is the cheapest for the automatic rate."""
    costs = CostModel(shape)
    max_values = MAX_COPIED_SPARSE_VALUES if shape.is_sparse else MAX_COPIED_VALUES
    if costs.n < costs.d and costs.n * costs.d <= max_values:
        return SolverStep("sgd", "rows")
    # On dense data the diagonal alone takes hundreds of epochs if the columns are correlated.
    if shape.is_sparse or not costs.get_sketch_size():
        steps = [SolverStep("sgd", "diagonal", costs.estimate_diagonal())]
    else:
        steps = [SolverStep("sgd", "low_rank", costs.estimate_low_rank())]
    if is_gram_feasible(costs.n, costs.d):
        spec = EXACT_GRAM
        if hashed := costs.select_hashed_gram(["cg"])[2]:
            hashed = hashed._replace(dtype=np.float64)
            gain = costs.estimate_products(EXACT_GRAM) / costs.estimate_products(hashed)
            if gain > MIN_SGD_SKETCH_GAIN:
                spec = hashed
        steps.append(SolverStep("sgd", "gram", costs.estimate_gram(spec), spec))
    return min(steps, key=lambda step: step.cost)


def _list_primal_steps(
    shape: MatrixShape, request: PlanRequest, n_alphas: int, condition: ConditionEstimate | None
) -> SolverPlan:
    direct = _list_direct_steps(shape, request, n_alphas, is_dual=False)
    iterative = _list_iterative_steps(shape, request, n_alphas, False, condition)
    return _order_steps(direct, iterative, request.requested_solver)


def _is_direct_cheaper(direct: SolverPlan, iterative: SolverPlan, solver: str) -> bool:
    if solver != "auto":
        return solver == "direct"
    return bool(direct) and (not iterative or direct[0].cost < iterative[0].cost)


def _order_steps(direct: SolverPlan, iterative: SolverPlan, solver: str) -> SolverPlan:
    if _is_direct_cheaper(direct, iterative, solver):
        return direct
    return iterative + [step for step in direct if step.method != "eigen"]


def _list_direct_steps(
    shape: MatrixShape, request: PlanRequest, n_alphas: int, is_dual: bool
) -> SolverPlan:
    """Return the feasible factorizations, from the fastest to the most accurate."""
    costs = CostModel(shape, is_dual, request.n_threads)
    n, d, steps = costs.n, costs.d, []
    extra = costs.estimate_nnls() if request.positive else 0.0

    def add_step(method: str, cost: float, spec: GramSpec | None) -> None:
        steps.append(SolverStep("direct", method, cost + extra, spec, is_dual))

    if is_gram_feasible(n, d) or is_single_pass(shape, request):
        gram = costs.estimate_gram(EXACT_GRAM)
        # Each alpha is a solve of its own, unless one eigendecomposition serves them all.
        separate = (n_alphas - 1) * (costs.estimate_cholesky() + cost_model.EPOCH_OVERHEAD)
        if costs.estimate_eigen() < separate and not request.positive:
            spec = None if is_dual else EXACT_GRAM  # the decomposition selects its own form
            steps.append(SolverStep("direct", "eigen", gram + costs.estimate_eigen(), spec))
        add_step("cholesky", gram + separate, EXACT_GRAM)
        if not is_dual and n > d and n * d * d > MIN_GRAM_QR_FLOPS:
            add_step("gram_qr", gram, EXACT_GRAM)
    if not is_dual and is_qr_feasible(n, d):
        add_step("qr", costs.estimate_qr(), None)
    return steps


def _list_iterative_steps(
    shape: MatrixShape,
    request: PlanRequest,
    n_alphas: int,
    is_dual: bool,
    condition: ConditionEstimate | None,
) -> SolverPlan:
    """Return preconditioner candidates in order of increasing setup cost."""
    requested = request.requested_solver
    costs = CostModel(
        shape._replace(n_targets=-(-shape.n_targets // n_alphas)),
        is_dual,
        request.n_threads,
    )
    n_solves = n_alphas * (
        cost_model.NONNEGATIVE_EPOCH_RATIO * shape.n_targets if request.positive else 1
    )
    steps: SolverPlan = []

    def add_step(
        method: str, cost: float, spec: GramSpec | None = None, solver: str = "cg"
    ) -> None:
        solver = solver if requested == "auto" else requested
        steps.append(SolverStep(solver, method, cost * n_solves, spec, is_dual))

    has_gram = is_gram_feasible(costs.n, costs.d)
    exact_cost = costs.estimate_gram(EXACT_GRAM) if has_gram else np.inf
    has_cheap_minibatches = shape.is_local and shape.reader == "host" and not is_dual
    solvers = ["cg", "svrg"] if has_cheap_minibatches else ["cg"]
    solvers = [requested] if requested in solvers else solvers
    hashed_cost, hashed_solver, hashed = costs.select_hashed_gram(solvers, condition)
    # For a named solver, the whole Gram matrix would leave the iteration nothing to do.
    whole_cost = np.inf
    if requested == "auto" and not request.positive and has_gram and not costs.is_sparse:
        cost = costs.estimate_gram(FLOAT32_GRAM)
        if costs.allows_float32(condition) and MIN_FLOAT32_GAIN * cost < exact_cost:
            whole_cost = cost
    # A hashed sketch's epochs ignore the penalty, so the alternatives are counted without it too.
    condition = None if hashed else condition
    deferred_cost = 0.0
    if requested == "auto" and has_gram and shape.n_features <= cost_model.MAX_CHEAP_GRAM_FEATURES:
        deferred_cost = exact_cost  # `fit` would form the Gram matrix afterwards, for `partial_fit`
    diagonal_cost = costs.estimate_diagonal(condition, is_trial=n_solves == 1) + deferred_cost
    has_sketch = not costs.is_sparse and costs.get_sketch_size() >= cost_model.MIN_SKETCH_SIZE
    low_rank_cost = costs.estimate_low_rank(condition) + deferred_cost if has_sketch else np.inf
    gram_cost = min(hashed_cost, whole_cost)
    # Without an estimate, the diagonal is the test of whether the problem is easy.
    if diagonal_cost < min(gram_cost, low_rank_cost if condition else np.inf):
        add_step("diagonal", diagonal_cost)
    if (steps or condition) and low_rank_cost < min(gram_cost, exact_cost):
        add_step("low_rank", low_rank_cost)
    if steps and not (has_gram or is_qr_feasible(*shape[:2])):
        # The same again, with a common scale on any null-space columns that it finds.
        add_step(steps[-1].method, np.inf)
    if hashed and hashed_cost < whole_cost:
        add_step("gram", hashed_cost, hashed, hashed_solver)
        if hashed.dtype is np.float32:
            add_step("gram", np.inf, hashed._replace(dtype=np.float64), hashed_solver)
    if whole_cost < np.inf:
        add_step("gram", whole_cost, FLOAT32_GRAM)
    return steps
