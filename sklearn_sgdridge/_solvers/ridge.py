"""The entry point: from a design matrix and alphas to a result."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._data import EXACT_GRAM, DesignMatrix, LocalMatrix
from .._data.class_targets import ClassTargets, iter_target_batches
from .._linalg.vectors import scatter_columns
from .._runtime.progress import set_stage
from .._runtime.threads import get_thread_count
from .._types import Array
from .condition_estimate import estimate_condition, is_estimate_useful
from .config import SolverConfig
from .elimination import find_eliminated_columns
from .plan import run_plan
from .product_cache import ProductCache
from .result import (
    EpochCallback,
    EpochLog,
    EpochRecord,
    SolverResult,
    TerminationStatus,
    convert_callback,
    merge_results,
)
from .selection import (
    SolverPlan,
    check_solver_supported,
    filter_plan,
    is_single_pass,
    select_solver,
)
from .systems import PrimalSystem

# Squared errors of targets smaller than this would underflow.
MIN_TARGET_SCALE = 1e-100


def solve_ridge(
    matrix: DesignMatrix,
    alphas: Array,
    config: SolverConfig,
    start: SolverResult | None = None,
    callback: EpochCallback | None = None,
) -> SolverResult:
    """Solve for one alpha per target. The result has its intercept, history and statistics.

    A `matrix` that is already centered keeps its statistics, and any exact products in them.
    """
    check_solver_supported(matrix.shape, config)
    # A numeric rate's random start and the validation rows assume the caller's columns and units.
    can_transform = config.validation is None and (
        config.learning_rate is None or config.requested_solver != "sgd"
    )
    if can_transform and (compact := matrix.drop_empty_columns()):
        return _solve_compact(matrix, compact, alphas, config, start, callback)
    if not matrix.shape.is_local:  # the first pass also counts the rows
        matrix = matrix.center(EXACT_GRAM if is_single_pass(matrix.shape, config) else None)
    if (n_threads := get_thread_count()) != config.n_threads:
        config = config._replace(n_threads=n_threads)
    groups = _group_targets(alphas, config.positive)
    condition = None
    if is_estimate_useful(matrix.shape, config):
        condition = estimate_condition(matrix, float(alphas.min()), config)
    plan = select_solver(matrix.shape, config, 1 if config.positive else len(groups), condition)
    plan = _seed_sketches(plan, config)
    spec = None if plan[0].is_dual or matrix.is_centered else plan[0].gram_spec
    set_stage("summing the rows" + " and their Gram matrix" * (spec is not None))
    products = ProductCache(matrix.center(spec), spec)
    statistics = products.matrix.statistics
    products.matrix.check_total_weight()
    if can_transform and (scales := _find_target_scales(products.matrix)) is not None:
        return _solve_rescaled(products.matrix, scales, alphas, config, callback)
    alphas = alphas * config.get_alpha_scale(statistics.total_weight)
    # "sdca" holds several vectors of n_samples for each target, so many classes go in batches.
    Y = matrix.Y if isinstance(matrix, LocalMatrix) else None
    is_batched = isinstance(Y, ClassTargets) and config.requested_solver == "sdca"
    if is_batched:
        groups = [group[batch] for group in groups for batch in iter_target_batches(Y, len(group))]
    parts: list[tuple[Array, SolverResult]] = []

    def complete_result(*latest: tuple[Array, SolverResult]) -> SolverResult:
        result = merge_results([*parts, *latest], len(alphas))
        if result.intercept is None:
            result.intercept = statistics.compute_intercept(result.coef)
        return result

    def add_part(targets: Array, part: SolverResult) -> SolverResult:
        return complete_result((targets, part))

    # An eigendecomposition serves all targets at once. If it is inaccurate, each alpha is solved
    # on its own.
    attempts = [np.arange(len(alphas)), *groups] if plan[0].method == "eigen" else groups
    for targets in attempts:
        is_shared = len(targets) == len(alphas) and len(groups) > 1
        steps = plan[:1] if is_shared else [step for step in plan if step.method != "eigen"]
        own_alphas = alphas[targets if is_shared else targets[:1]]
        system = PrimalSystem(products, targets, own_alphas, config.penalty_factor)
        log = EpochLog(convert_callback(callback, partial(add_part, targets)))
        log.is_stopped = bool(parts) and parts[-1][1].status is TerminationStatus.CALLBACK
        result = _solve_group(steps, system, config, log, start and start.select_targets(targets))
        if is_batched:
            result.dual_coef = None
        if not is_shared or result.has_converged(config.tol):
            parts.append((targets, _finish_log(result, log, system)))
            if is_shared:
                break
    result = complete_result()
    result.statistics = products.collect_statistics()
    return result


def _group_targets(alphas: Array, separately: bool) -> list[Array]:
    """Return the targets that share an alpha, and so their passes and their preconditioner."""
    if separately or len(alphas) == 1:
        return [np.array([target]) for target in range(len(alphas))]
    _, first, labels = np.unique(alphas, return_index=True, return_inverse=True)
    groups = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    return [groups[index] for index in np.argsort(first)]


def _seed_sketches(plan: SolverPlan, config: SolverConfig) -> SolverPlan:
    return [
        step._replace(gram_spec=step.gram_spec._replace(seed=config.random.draw_seed()))
        if step.gram_spec and step.gram_spec.rows_per_bucket > 1
        else step
        for step in plan
    ]


def _solve_group(
    plan: SolverPlan,
    system: PrimalSystem,
    config: SolverConfig,
    log: EpochLog,
    start: SolverResult | None,
) -> SolverResult:
    is_eliminated = len(find_eliminated_columns(system)) > 0
    plan = filter_plan(plan, system.matrix.statistics, min(system.alphas.tolist()), is_eliminated)
    set_stage(f'solving, first by "{plan[0].solver}"')
    if not config.positive:
        return run_plan(plan, system, config, log, start)
    from .nonnegative import solve_nonnegative  # imports scipy.optimize

    return solve_nonnegative(plan, system, config, log, start)


def _finish_log(result: SolverResult, log: EpochLog, system: PrimalSystem) -> SolverResult:
    """Count a closed form, or the pass that verified a start, as one epoch."""
    if result.solver == "direct" or not log.records:
        objective = result.mse * system.matrix.statistics.total_weight
        objective += system.compute_penalty(result.coef, 0.0)
        log.append(EpochRecord(result.mse, result.error, system.n_rows, objective), lambda: result)
    result.history = log.records
    if log.is_stopped:
        result.status = TerminationStatus.CALLBACK
    return result


def _solve_compact(
    matrix: DesignMatrix,
    compact: tuple[DesignMatrix, Array],
    alphas: Array,
    config: SolverConfig,
    start: SolverResult | None,
    callback: EpochCallback | None,
) -> SolverResult:
    """Solve on the columns that are in use. The coefficients of the others are zero."""
    used_matrix, columns = compact

    def expand_result(result: SolverResult) -> SolverResult:
        coef = scatter_columns(result.coef, columns, matrix.shape.n_features)
        return replace(result, coef=coef, columns=columns)

    if config.penalty_factor is not None:
        config = config._replace(penalty_factor=config.penalty_factor[columns])
    start = start and replace(start, coef=start.coef[:, columns])
    callback = convert_callback(callback, expand_result)
    return expand_result(solve_ridge(used_matrix, alphas, config, start, callback))


def _find_target_scales(matrix: DesignMatrix) -> Array | None:
    """Return a divisor (k,) for each target, if any of them is too small to be squared."""
    squares = matrix.statistics.raw_sum_squares[matrix.shape.n_features :]
    if min(squares.tolist()) > MIN_TARGET_SCALE**2 or not isinstance(matrix, LocalMatrix):
        return None
    if not isinstance(matrix.Y, np.ndarray):  # a classifier's +1 and -1
        return None
    peaks = np.abs(matrix.Y if matrix.weights is None else matrix.Y[matrix.weights > 0]).max(axis=0)
    is_tiny = (peaks > 0) & (peaks < MIN_TARGET_SCALE)
    return np.where(is_tiny, peaks, 1.0) if is_tiny.any() else None


def _solve_rescaled(
    matrix: DesignMatrix,
    scales: Array,
    alphas: Array,
    config: SolverConfig,
    callback: EpochCallback | None,
) -> SolverResult:
    assert isinstance(matrix, LocalMatrix)
    statistics = matrix.statistics

    def restore_scale(result: SolverResult) -> SolverResult:
        coef = result.coef * scales[:, None]
        intercept = statistics.compute_intercept(coef)
        return replace(
            result, coef=coef, intercept=intercept, dual_coef=None, statistics=statistics
        )

    callback = convert_callback(callback, restore_scale)
    return restore_scale(
        solve_ridge(matrix.with_targets(matrix.Y / scales), alphas, config, None, callback)
    )
