"""The entry point: from a design matrix and alphas to a result."""

import zlib
from dataclasses import replace

import numpy as np

from .._data import EXACT_GRAM, DesignMatrix, iter_target_batches
from .._linalg import scatter_columns
from .._runtime import get_thread_count
from .._types import Array
from .config import RandomSource, SolverConfig
from .fallback import run_plan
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
from .selection.column_norms import divide_by_factors, has_dominant_columns, is_sdca_suitable
from .selection.condition_estimate import estimate_condition, is_estimate_useful
from .selection.plan import check_solver_supported, select_plan
from .selection.problem import PlanRequest
from .systems import PrimalSystem
from .task import Plan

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
    can_transform = config.validation is None and config.learning_rate is None
    if can_transform and (compact := matrix.drop_empty_columns()):
        return _solve_compact(matrix, compact, alphas, config, start, callback)
    if (n_threads := get_thread_count()) != config.n_threads:
        config = config._replace(n_threads=n_threads)
    groups = _group_targets(alphas, config.positive)
    plan, products = _plan_first_pass(matrix, alphas, config, 1 if config.positive else len(groups))
    if can_transform and (scales := _find_target_scales(products.matrix)) is not None:
        return _solve_rescaled(products.matrix, scales, alphas, config, callback)
    statistics = products.matrix.statistics
    alphas = alphas * config.get_alpha_scale(statistics.total_weight)
    config = config.with_variance_factors(statistics)
    return _solve_groups(plan, products, groups, alphas, config, start, callback)


def _solve_groups(
    plan: Plan,
    products: ProductCache,
    groups: list[Array],
    alphas: Array,
    config: SolverConfig,
    start: SolverResult | None,
    callback: EpochCallback | None,
) -> SolverResult:
    """Run `plan` for each group of target indices. `alphas` (k,) are the objective's penalties."""
    matrix, statistics = products.matrix, products.matrix.statistics
    # "sdca" holds several vectors of n_samples for each target, so many classes go in batches.
    is_batched = matrix.shape.has_sparse_targets and config.solver == "sdca"
    if is_batched:
        Y = matrix.require_row_access().Y
        groups = [group[batch] for group in groups for batch in iter_target_batches(Y, len(group))]
    parts: list[tuple[Array, SolverResult]] = []

    def complete_result(*latest: tuple[Array, SolverResult]) -> SolverResult:
        result = merge_results([*parts, *latest], len(alphas))
        if result.intercept is None:
            result.intercept = statistics.compute_intercept(result.coef)
        return result

    def solve_group(steps: Plan, targets: Array, own_alphas: Array) -> None:
        system = PrimalSystem(products, targets, own_alphas, config.penalty_factor)
        log = EpochLog(convert_callback(callback, lambda part: complete_result((targets, part))))
        log.is_stopped = bool(parts) and parts[-1][1].status is TerminationStatus.CALLBACK
        result = _run_steps(steps, system, config, log, start and start.select_targets(targets))
        if is_batched:
            result.dual_coef = None
        if not steps[0].method.shares_alphas or result.has_converged(config.tol):
            parts.append((targets, _finish_log(result, log, system)))

    if plan[0].method.shares_alphas:
        solve_group(plan[:1], np.arange(len(alphas)), alphas)
    if not parts:
        plan = [step for step in plan if not step.method.shares_alphas]
        for targets in groups:
            solve_group(plan, targets, alphas[targets[:1]])
    result = complete_result()
    result.statistics = products.collect_statistics()
    return result


def _plan_first_pass(
    matrix: DesignMatrix, alphas: Array, config: SolverConfig, n_alphas: int
) -> tuple[Plan, ProductCache]:
    """Select the plan, and make the first pass, which forms the first step's Gram matrix."""
    if not matrix.shape.is_local:  # the first pass also counts the rows
        is_single_pass = PlanRequest.from_config(matrix.shape, config).is_single_pass
        matrix = matrix.center(EXACT_GRAM if is_single_pass else None)
    shape = matrix.shape
    if config.solver == "sgd":
        shape = matrix.require_row_access().describe_weighted_rows()
    request = PlanRequest.from_config(shape, config, n_alphas)
    if is_estimate_useful(shape, config):
        request = request._replace(
            condition=estimate_condition(matrix, float(alphas.min()), config)
        )
    if request.has_dual_form:  # its plan depends on the column norms
        matrix = config.measure_columns(matrix.center())
        matrix.check_total_weight()
        statistics = matrix.statistics
        alpha = float(alphas.min()) * config.get_alpha_scale(statistics.total_weight)
        statistics = divide_by_factors(statistics, config.get_penalty_factor(statistics))
        request = request._replace(
            has_dominant_columns=has_dominant_columns(shape, statistics, alpha),
            is_sdca_suitable=shape.is_sparse and is_sdca_suitable(statistics, alpha),
        )
    plan = _seed_sketches(select_plan(request), config)
    spec = None if matrix.is_centered else plan[0].gram_spec
    products = ProductCache(config.measure_columns(matrix.center(spec)), spec)
    products.matrix.check_total_weight()
    return plan, products


def _group_targets(alphas: Array, separately: bool) -> list[Array]:
    """Return the targets that share an alpha, and so their passes and their preconditioner."""
    if separately or len(alphas) == 1:
        return [np.array([target]) for target in range(len(alphas))]
    _, first, labels = np.unique(alphas, return_index=True, return_inverse=True)
    groups = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    return [groups[index] for index in np.argsort(first)]


def _seed_sketches(plan: Plan, config: SolverConfig) -> Plan:
    return [
        step._replace(gram_spec=step.gram_spec._replace(seed=config.random.draw_seed()))
        if step.gram_spec and step.gram_spec.rows_per_bucket > 1
        else step
        for step in plan
    ]


def _run_steps(
    plan: Plan,
    system: PrimalSystem,
    config: SolverConfig,
    log: EpochLog,
    start: SolverResult | None,
) -> SolverResult:
    config = _reseed_warm_start(config, start)
    if not config.positive:
        return run_plan(plan, system, config, log, start)
    from .nonnegative import solve_nonnegative  # imports scipy.optimize

    return solve_nonnegative(plan, system, config, log, start)


def _reseed_warm_start(config: SolverConfig, start: SolverResult | None) -> SolverConfig:
    """Mix the start into the seed, or each call with an integer seed would repeat one row order."""
    is_stream = config.stream_size is not None  # it saves a new seed after each call
    if start is None or is_stream or not start.coef.any():
        return config

    def create_rng() -> np.random.RandomState:
        # Rounded mantissas have no overflow, and omit the digits that depend on the thread count.
        mantissas = np.frexp(start.coef)[0].astype(np.float32)
        return np.random.RandomState(zlib.crc32(mantissas.tobytes(), config.random.draw_seed()))

    return config._replace(random=RandomSource(create_rng))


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
    if min(squares.tolist()) > MIN_TARGET_SCALE**2:
        return None
    if not matrix.shape.is_in_host_memory or matrix.shape.has_sparse_targets:
        return None
    matrix = matrix.require_row_access()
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
    matrix = matrix.require_row_access()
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
