"""The closed form, with iterative refinement against the rows wherever rounding may matter."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._data import EXACT_GRAM
from ..._linalg import (
    MIN_EIGENVALUE,
    ErrorNorms,
    Factorization,
    QRFactorization,
    factorize_cholesky,
)
from ..._runtime import use_blas_threads
from ..._types import Array
from ..fallback import run_until_final
from ..result import SolverResult, TerminationStatus
from ..selection.cost_model import is_gram_feasible, is_qr_feasible
from ..systems import PrimalSystem, RidgeSystem
from ..task import SolverTask
from .decomposition import compute_spectrum
from .gram_factor import factorize_dependent_gram

# The closed form aims at a tenth of `tol`, but from MIN_TARGET_ERROR to MAX_TARGET_ERROR.
MIN_TARGET_ERROR, MAX_TARGET_ERROR = 1e-14, 1e-7
# A bound below this fraction of that target needs no closer estimate.
NEGLIGIBLE_FRACTION = 1e-2
# Refinement has stalled if a correction is not this many times smaller than the previous one.
MIN_REFINEMENT_GAIN = 4


def solve_direct(
    factorize: Callable[[Any], Factorization | None], task: SolverTask
) -> SolverResult | None:
    """Return None if the factorization would consist of rounding errors."""
    system = task.system
    if (factorization := factorize(system)) is None:
        return None
    target_error = min(max(task.config.tol / 10, MIN_TARGET_ERROR), MAX_TARGET_ERROR)
    W, error = _refine_solution(system, factorization, target_error)
    result = system.to_result(W)
    result.solver, result.error, result.mse = "direct", error, system.compute_mse(W, 0.0)
    if factorization.is_rank_ambiguous:
        result.error, result.status = 1.0, TerminationStatus.RANK_AMBIGUOUS
    elif error > min(10 * target_error, task.config.tol):
        result.status = TerminationStatus.STALLED
    return result


def factorize_by_cholesky(system: RidgeSystem) -> Factorization | None:
    scales, bound = np.sqrt(system.raw_diagonal), MIN_EIGENVALUE[np.float64]
    return factorize_cholesky(system.get_gram(EXACT_GRAM), system.penalty[0], scales, bound)


def factorize_by_gram_qr(system: PrimalSystem) -> Factorization | None:
    rows = factorize_dependent_gram(system)
    return None if rows is None else _factorize_rows(system, rows)


def factorize_by_qr(system: PrimalSystem) -> Factorization:
    return _factorize_rows(system, system.get_factor())


def factorize_system(system: PrimalSystem) -> Factorization | None:
    """Return an accurate factorization, for callers that need more of it than one solution."""
    methods: list[Callable[[PrimalSystem], Factorization | None]] = []
    if is_gram_feasible(system.n_rows, system.size) and not system.products.has_factor:
        methods += [factorize_by_cholesky, factorize_by_gram_qr]
    if is_qr_feasible(system.n_rows, system.size):
        methods.append(factorize_by_qr)
    return run_until_final((factorize(system) for factorize in methods), bool)


def _factorize_rows(system: PrimalSystem, rows: tuple[Array, Array]) -> Factorization:
    column_norms = system.matrix.statistics.column_norms[system.columns]
    with use_blas_threads(4 * rows[0].size * len(rows[0])):
        return QRFactorization(*rows, float(system.alphas[0]), system.penalty_factor, column_norms)


def solve_by_spectrum(task: SolverTask) -> SolverResult | None:
    """Solve for an alpha per target, in batches of targets on one decomposition."""
    system = task.system
    assert isinstance(system, PrimalSystem)
    spectrum = compute_spectrum(system, task.config.tol)
    if spectrum.eigen.min_alpha > system.alphas.min():
        return None
    coef = spectrum.solve(system.alphas, np.arange(len(system.targets)))
    return SolverResult(coef, "direct", spectrum.eigen.error, mse=system.compute_mse(coef, 0.0))


def _refine_solution(
    system: RidgeSystem, factorization: Factorization, target_error: float
) -> tuple[Array, float]:
    """Solve, then correct by the true residual until the corrections are small or stall."""
    W = factorization.solve_least_squares(system.rhs)
    bound = system.bound_rounding_error(factorization, W)
    if bound <= NEGLIGIBLE_FRACTION * target_error:
        return W, bound
    rounding_error = system.estimate_rounding_error(factorization, W, 0.0)
    if rounding_error <= target_error:
        return W, rounding_error
    has_signal, previous_size = system.has_signal(), 1.0
    while True:
        R = system.compute_residual(W)
        correction = factorization.solve(R)
        sizes = system.compute_relative_error(W, R, ErrorNorms.from_error(correction, R))
        size = float(sizes.max(initial=0.0, where=has_signal))
        if not size < previous_size / MIN_REFINEMENT_GAIN:
            return W, size
        W = W + correction
        # The next correction would be as much smaller again, unless only rounding remains.
        error = min(size, max(MIN_REFINEMENT_GAIN * size * size / previous_size, rounding_error))
        if error <= target_error:
            return W, error
        previous_size = size
