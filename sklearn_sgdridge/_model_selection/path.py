"""The solutions for many alphas on the same rows."""

from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from .._data import DesignMatrix, MatrixShape
from .._linalg import DECOMPOSITION_ERROR
from .._runtime import raise_if_cancelled
from .._solvers import (
    EpochRecord,
    PlanRequest,
    PrimalSystem,
    ProductCache,
    SolverConfig,
    SolverResult,
    Spectrum,
    TerminationStatus,
    compute_spectrum,
    has_underflow,
    select_plan,
    solve_ridge,
)
from .._types import Array
from .grid import N_DEFAULT_ALPHAS, estimate_alpha_range
from .row_passes import predict_rows
from .shifted_cg import solve_shifted
from .warm_starts import N_START_SOLUTIONS, extrapolate_start

# Coefficients of one batch of targets, for all alphas: 8 MiB.
BATCH_VALUES = 2**20
# A preconditioned solve takes about this many passes, so a shared Krylov basis stops paying beyond
# as many for each alpha. See `cost_model.SPARSE_DIAGONAL_EPOCHS`.
KRYLOV_ITERATIONS_PER_ALPHA = 80
# A warm start's error lies in the slowest directions, where the solvers' estimates are too low: by
# a factor of up to 2.5 on wide sparse data.
WARM_START_MARGIN = 4

# "spectrum": one decomposition. "direct": a factorization for each alpha, of one Gram matrix.
type PathMethod = Literal["spectrum", "direct", "iterative"]


class PathBatch(NamedTuple):
    alpha_indices: Array  # (m,)
    targets: slice
    coef: Array  # (m, number of those targets, d)


def select_path_method(shape: MatrixShape, config: SolverConfig, n_alphas: int) -> PathMethod:
    shape = replace(shape, n_targets=shape.n_targets * n_alphas)
    step = select_plan(PlanRequest.from_config(shape, config, n_alphas))[0]
    if step.method.solver != "direct":
        return "iterative"
    is_per_alpha = step.gram_spec is not None and not step.method.shares_alphas
    return "direct" if config.positive or is_per_alpha else "spectrum"


@dataclass
class RidgePath:
    """A centered matrix, to be solved for alphas of at least `min_alpha`."""

    matrix: DesignMatrix
    config: SolverConfig
    method: PathMethod
    min_alpha: float
    results: list[SolverResult] = field(default_factory=list)  # of each solve, without arrays

    def __post_init__(self) -> None:
        self.matrix = self.config.measure_columns(self.matrix)
        self.penalty_factor = self.config.get_penalty_factor(self.matrix.statistics)

    @cached_property
    def spectrum(self) -> Spectrum:
        return compute_spectrum(self._build_system(), self.config.tol)

    @property
    def alpha_scale(self) -> float:
        return self.config.get_alpha_scale(self.matrix.statistics.total_weight)

    def get_alpha_range(self, margin: float = 1.0) -> tuple[float, float]:
        """Return the alphas outside which the model hardly changes, the first times `margin`."""
        shape, config = self.matrix.shape, self.config._replace(solver="auto", positive=False)
        has_spectrum = "spectrum" in vars(self) or self.method != "iterative"
        has_spectrum = (
            has_spectrum or select_path_method(shape, config, N_DEFAULT_ALPHAS) == "spectrum"
        )
        eigen = self.spectrum.eigen if has_spectrum else None
        lower, upper = estimate_alpha_range(self.matrix.statistics, self.penalty_factor, eigen)
        lower *= margin
        if eigen is not None and 2 * eigen.min_alpha < upper:  # go lower only if the score improves
            lower = max(lower, 2 * eigen.min_alpha)
        return lower / self.alpha_scale, upper / self.alpha_scale

    def solve(self, alphas: Array) -> Array:
        """Return the coefficients, of shape (n_alphas, k, d)."""
        coef = np.empty((len(alphas), self.matrix.shape.n_targets, self.matrix.shape.n_features))
        for batch in self.iter_batches(alphas):
            coef[batch.alpha_indices, batch.targets] = batch.coef
        return coef

    def solve_targets(self, alphas: Array) -> Array:
        """Return the coefficients (k, d) for one alpha per target."""
        if not self.is_in_spectrum(alphas).all():
            return self._solve_single(alphas, None).coef
        self._record_solve("direct", self.spectrum.eigen.error, 1)
        return self.spectrum.solve(alphas * self.alpha_scale, np.arange(len(alphas)))

    def predict(self, matrix: DesignMatrix, rows: Array, alphas: Array) -> Array:
        """Return the predictions (n_alphas, k, len(rows)) for those rows of `matrix`."""
        predictions = np.empty((len(alphas), matrix.shape.n_targets, len(rows)))
        view = matrix.with_statistics(self.matrix.statistics)
        for indices, targets, coef in self.iter_batches(alphas):
            predictions[indices, targets] = predict_rows(view, rows, coef, targets)
        return predictions

    def iter_batches(self, alphas: Array, krylov_tol: float = 0.0) -> Iterator[PathBatch]:
        """Yield every solution. Each method takes the largest alphas that it can solve.

        `krylov_tol` replaces `tol` for the shared Krylov basis, if it is larger.
        """
        indices = np.argsort(alphas, kind="stable")
        if (is_solved := self.is_in_spectrum(alphas[indices])).any():
            yield from self._iter_spectrum_batches(alphas, indices[is_solved])
        indices = indices[~is_solved]
        if self.method == "iterative":
            tol = max(self.config.tol, krylov_tol)
            indices = yield from self._iter_krylov_batches(alphas, indices, tol)
        previous: deque[tuple[float, SolverResult]] = deque(maxlen=N_START_SOLUTIONS)
        for index in indices[::-1]:
            raise_if_cancelled()
            alpha, start = alphas[index], previous[-1][1] if previous else None
            is_smooth = start and start.solver not in ("direct", "sgd") and not self.config.positive
            if is_smooth and alpha < previous[-1][0]:
                start = extrapolate_start(previous, alpha)
            result = self._solve_single(np.full(self.matrix.shape.n_targets, alpha), start)
            previous.append((alpha, result))
            yield PathBatch(np.array([index]), slice(None), result.coef[None])

    def _build_system(self) -> PrimalSystem:
        targets = np.arange(self.matrix.shape.n_targets)
        alphas = np.array([self.min_alpha * self.alpha_scale])
        return PrimalSystem(ProductCache(self.matrix), targets, alphas, self.penalty_factor)

    def is_in_spectrum(self, alphas: Array) -> Array:
        """Return for which alphas the decomposition is used, since it is accurate there."""
        if self.method != "spectrum":
            return np.zeros(len(alphas), bool)
        return alphas * self.alpha_scale >= self.spectrum.eigen.min_alpha

    def _iter_spectrum_batches(self, alphas: Array, indices: Array) -> Iterator[PathBatch]:
        n_features, n_targets = self.matrix.shape.n_features, self.matrix.shape.n_targets
        size = BATCH_VALUES // (len(indices) * n_features) + 1
        for start in range(0, n_targets, size):
            targets = np.arange(start, min(start + size, n_targets))
            penalties = np.repeat(alphas[indices] * self.alpha_scale, len(targets))
            coef = self.spectrum.solve(penalties, np.tile(targets, len(indices)))
            coef = coef.reshape(len(indices), len(targets), n_features)
            yield PathBatch(indices, slice(start, start + size), coef)
        self._record_solve("direct", self.spectrum.eigen.error, 1)

    def _iter_krylov_batches(
        self, alphas: Array, indices: Array, tol: float
    ) -> Generator[PathBatch, None, Array]:
        """Yield the solutions that share a Krylov basis, and return the indices of the others."""
        config, system = self.config, self._build_system()
        factors, penalties = system.penalty_factor, alphas[indices] * self.alpha_scale
        may_share = config.solver == "auto" and not config.positive and not config.max_iter
        if not (may_share and factors.all()) or has_underflow(system):
            return indices
        # The recurrence's residual departs from the true one by eps times the condition number.
        min_penalty = DECOMPOSITION_ERROR * (system.raw_diagonal / factors).sum() / (tol or np.nan)
        first = len(indices) - int(np.count_nonzero(penalties > min_penalty))
        n_iterations = 0
        for target in range(len(system.targets)):
            if (n_shared := len(indices) - first) < 2:
                return indices
            max_iter = KRYLOV_ITERATIONS_PER_ALPHA * n_shared
            penalty = penalties[first:], factors
            coef, n_used = solve_shifted(self.matrix, target, penalty, tol, max_iter)
            first, n_iterations = len(indices) - len(coef), max(n_iterations, n_used)
            if len(coef):
                yield PathBatch(indices[first:], slice(target, target + 1), coef[:, None])
        self._record_solve("cg", min(tol, config.tol), max(n_iterations, 1))
        return indices[:first]

    def _solve_single(self, alphas: Array, start: SolverResult | None) -> SolverResult:
        config = self.config
        if self.method != "iterative":
            config = config._replace(solver="direct")
        elif start is not None and start.solver != "sgd":
            config = config._replace(tol=config.tol / WARM_START_MARGIN)
        result = solve_ridge(self.matrix, alphas, config, start)
        if result.statistics is not None and result.statistics.is_exact:  # keep its products
            self.matrix = self.matrix.with_statistics(result.statistics)
        result.statistics = result.curvature = None
        self.results.append(replace(result, coef=np.empty(0), intercept=None, dual_coef=None))
        return result

    def _record_solve(self, solver: str, error: float, n_epochs: int) -> None:
        """Record a solve that ran until it reached `tol` or the limit of float64."""
        history = [EpochRecord(np.nan, error, self.matrix.shape.n_samples)] * n_epochs
        status = TerminationStatus.STALLED
        self.results.append(SolverResult(np.empty(0), solver, error, status, history=history))
