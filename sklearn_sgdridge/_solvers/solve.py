"""From rows and alphas to a solution: choose, survey, then solve each group of targets."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._rows import EXACT, LocalRows, Rows
from .._rows.compact import scatter, widen_moments
from .._types import Array
from . import costs, direct, svrg
from .choice import Route, check_penalised, choose, named_solver, sdca_suits
from .groups import group_targets, join
from .systems import Dual, Primal
from .task import Progress, Settings, Solution, Watcher

# Squares of errors in targets smaller than this would underflow.
TINY_TARGET = 1e-100
# Where "auto" takes "sdca" it expects fewer epochs than this. Past them it goes on with "svrg".
SDCA_PATIENCE = 1000


def solve(
    rows: Rows,
    alphas: Array,
    settings: Settings,
    warm: Solution | None = None,
    watcher: Watcher | None = None,
) -> Solution:
    """One alpha for each target. The solution has its intercept and history filled in."""
    textbook = settings.learning_rate is not None  # its random start fills even empty columns
    if isinstance(rows, LocalRows) and rows.sparse and not textbook and rows.compact:
        return _solve_compact(rows, *rows.compact, alphas, settings, warm, watcher)
    groups = group_targets(alphas, settings.positive)
    route = choose(rows, settings, len(groups[0]) if not settings.positive else len(groups))
    rows.survey(None if route.dual else route.plan)
    rows.check_weight()
    exact = route.solver != "sgd"
    if exact and isinstance(rows, LocalRows) and (units := _target_units(rows)) is not None:
        return _solve_rescaled(rows, units, alphas, settings, watcher)
    alphas = alphas * settings.penalty_scale(rows.moments.weight)
    parts: list[Solution] = []
    watch = _seen_through(lambda part: join(rows, groups, [*parts, part]), watcher)
    for targets in groups:
        progress = Progress(watch, stopped=bool(parts and parts[-1].stopped))
        start = warm and warm.of_targets(targets)
        part = _solve_group(
            rows, route, float(alphas[targets[0]]), targets, settings, progress, start
        )
        part.history, part.stopped = np.array(progress.epochs).reshape(-1, 3), progress.stopped
        parts.append(part)
    return join(rows, groups, parts)


def _solve_compact(
    rows: LocalRows,
    compact: LocalRows,
    columns: Array,
    alphas: Array,
    settings: Settings,
    warm: Solution | None,
    watcher: Watcher | None,
) -> Solution:
    """Solve on the columns that are in use. The others' coefficients are zero."""

    def widen(found: Solution) -> Solution:
        return replace(found, coef=scatter(found.coef, columns, rows.width))

    if settings.factors is not None:
        settings = replace(settings, factors=settings.factors[columns])
    found = solve(
        compact,
        alphas,
        settings,
        warm and replace(warm, coef=warm.coef[:, columns]),
        _seen_through(widen, watcher),
    )
    if not rows.surveyed:
        rows.adopt(widen_moments(compact.moments, columns, rows.width), None)
    return widen(found)


def _solve_rescaled(
    rows: LocalRows, units: Array, alphas: Array, settings: Settings, watcher: Watcher | None
) -> Solution:
    def restore(found: Solution) -> Solution:
        coef = found.coef * units[:, None]
        return replace(found, coef=coef, intercept=rows.moments.intercept(coef), dual=None)

    scaled = LocalRows(rows.X, rows.Y / units, rows.weights, rows.centre)
    return restore(solve(scaled, alphas, settings, None, _seen_through(restore, watcher)))


def _seen_through(
    convert: Callable[[Solution], Solution], watcher: Watcher | None
) -> Watcher | None:
    return watcher and (lambda record, now: watcher(record, lambda: convert(now())))


def _target_units(rows: LocalRows) -> Array | None:
    if min(rows.moments.raw_squares[rows.width :].tolist()) > TINY_TARGET**2:
        return None
    peaks = np.abs(rows.Y if rows.weights is None else rows.Y[rows.weights > 0]).max(axis=0)
    tiny = (peaks > 0) & (peaks < TINY_TARGET)
    return np.where(tiny, peaks, 1.0) if tiny.any() else None


def _solve_group(
    rows: Rows,
    route: Route,
    alpha: float,
    targets: Array,
    settings: Settings,
    progress: Progress,
    warm: Solution | None,
) -> Solution:
    task = alpha, targets, settings, progress, warm
    if route.solver == "sgd":
        from . import sgd  # these two load numba

        assert isinstance(rows, LocalRows)
        return sgd.solve(rows, *task)
    is_auto = named_solver(settings) == "auto"
    if route.solver == "sdca" or (
        is_auto and route.solver == "svrg" and sdca_suits(rows, alpha, settings)
    ):
        from . import sdca

        assert isinstance(rows, LocalRows)
        check_penalised(alpha, settings)
        patient = replace(settings, max_iter=settings.max_iter or SDCA_PATIENCE)
        found = sdca.solve(rows, alpha, targets, patient if is_auto else settings, progress, warm)
        if not is_auto or found.reached(settings.tol) or settings.max_iter or progress.stopped:
            return found
        warm = found
    found = _solve_system(rows, route, alpha, targets, settings, progress, warm)
    if route.dual and found.stalled and not found.reached(settings.tol):
        # Dependent rows with next to no penalty: only the primal form can set them aside.
        if route.solver == "svrg" or costs.factor_fits(rows.n_rows, rows.width):
            found = _solve_system(
                rows, Route(route.solver), alpha, targets, settings, progress, None
            )
        elif is_auto:
            found = _solve_system(rows, Route("svrg"), alpha, targets, settings, progress, None)
    if found.solver == "direct":
        progress.report(found.mse, found.error, rows.n_rows, lambda: found)
    return found


def _solve_system(
    rows: Rows,
    route: Route,
    alpha: float,
    targets: Array,
    settings: Settings,
    progress: Progress,
    warm: Solution | None,
) -> Solution:
    def run(system: Primal | Dual, start: Solution | None, tol: float) -> Solution:
        if route.solver == "direct":
            return direct.solve(system, route.plan or EXACT, tol)
        own = (
            settings
            if tol == settings.tol
            else replace(settings, tol=tol, make_rng=lambda: settings.rng)
        )
        return svrg.solve(system, route.plan, own, progress, start)

    if route.dual:
        assert isinstance(rows, LocalRows)
        return run(Dual(rows, alpha, targets, route.plan), warm, settings.tol)
    system = Primal(rows, alpha, settings.factors, targets)
    if not settings.positive:
        return run(system, warm, settings.tol)
    from . import positive

    def solve_free(free: Array, start: Solution, tol: float) -> Solution:
        return run(Primal(rows, alpha, settings.factors, targets, free), start, tol)

    if route.solver == "direct":
        warm = positive.nnls_start(system)
    found = positive.solve(system, solve_free, warm, settings.tol, progress)
    found.solver = route.solver
    if route.solver == "svrg" and not progress.epochs:
        progress.report(found.mse, found.error, rows.n_rows, lambda: found)
    return found
