"""The exact solution after a few more rows, at a cost of d**2 for each: recursive least squares.

An anchor holds the solution w0 of the earlier rows, and a root L of the inverse of their penalized
Gram matrix. With w = w0 + L u, their objective is its minimum plus |u|^2. New rows X with the
residuals r at w0 add |Z u - r|^2 for Z = X L, a problem whose conditioning does not depend on that
of the columns. The inverse of I + Z'Z is kept as I - U'U, with one row of U for each row of Z.
The intercept is one more coordinate of u.

An anchor serves a limited number of rows. The next is computed from the statistics, so rounding
does not accumulate.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from ..._data import LocalMatrix, StatisticsMatrix, SufficientStatistics, merge_statistics
from ..._runtime import ThreadPoolContext
from ..._solvers import EpochRecord, SolverResult, TerminationStatus, invert_gram
from ..._types import EPS, TINY, Array, Matrix
from ..state import Chunk, StreamSettings, compute_mean_square

# The rounding error in u is about eps times the sum of squares of Z.
MAX_LEVERAGE_SUM = 1e7
# An anchor takes this many rows times the root of the width. A new one costs up to d**3, and a row
# costs d for each row before it, so their sum is least at a multiple of that root.
ROWS_PER_ROOT_FEATURE, MIN_ROWS = 16, 128
# A changed penalty is applied by an iteration that converges at least at MAX_CONTRACTION, until
# the relative change of the coefficients is below ITERATION_TOLERANCE.
MAX_CONTRACTION, ITERATION_TOLERANCE, MAX_ITERATIONS = 0.2, 1e-8, 30
# L is triangular. Products by panels of this many rows skip most of its zeros.
PANEL_ROWS = 256
# Sparse rows are centered after their product with L, which loses digits in a column whose mean
# exceeds this many standard deviations. Above MAX_DENSITY, the dense product is faster anyway.
MAX_RELATIVE_MEAN, MAX_DENSITY = 1e6, 1 / 8


def count_anchor_rows(n_features: int) -> int:
    """Return the most rows that one anchor takes."""
    return max(int(ROWS_PER_ROOT_FEATURE * n_features**0.5), MIN_ROWS)


class Anchor:
    """The solved statistics of the earlier rows, for one alpha."""

    def __init__(
        self,
        statistics: SufficientStatistics,
        settings: StreamSettings,
        factors: Array,
        root: Array,
        coef: Array,
    ) -> None:
        d, self.total_weight = statistics.n_features, statistics.total_weight
        self.root, self.coef = np.ascontiguousarray(root), coef
        self.panels = [slice(start, start + PANEL_ROWS) for start in range(0, d, PANEL_ROWS)]
        self.origin, self.offset = statistics.origin[:d], statistics.offset[:d]
        self.target_origin, self.target_offset = statistics.origin[d:], statistics.offset[d:]
        self.mean, self.column_squares = statistics.mean[:d], statistics.sum_squares[:d]
        self.whitened_mean = self.whiten(self.mean[None])[0]
        variances = self.column_squares / self.total_weight
        self.has_large_mean = bool((self.mean**2 > MAX_RELATIVE_MEAN**2 * variances).any())
        self.intercept_root = self.total_weight**-0.5 if settings.fit_intercept else 0.0
        self.intercept = statistics.mean[d:] - coef @ self.mean
        self.intercept_gradient = np.append(-self.whitened_mean, self.intercept_root)  # by u
        self.alpha = float(settings.alphas[0]) * settings.config.get_alpha_scale(self.total_weight)
        self.config, self.factors = settings.config, factors
        self.penalty = self.alpha * factors
        # It bounds the norm of L' diag(penalty) L, which is at most 1.
        self.penalty_share = min(float(self.penalty @ np.vecdot(self.root, self.root)), 1.0)
        matrix = StatisticsMatrix(statistics, settings.fit_intercept)
        self.squared_errors = float(matrix.compute_squared_errors(coef, np.arange(len(coef))).sum())

    def whiten(self, V: Array) -> Array:
        """Return V L, for V (m, d)."""
        product = V[:, :PANEL_ROWS] @ self.root[:PANEL_ROWS]
        for rows in self.panels[1:]:
            product[:, rows.start :] += V[:, rows] @ self.root[rows, rows.start :]
        return product

    def compute_change(self, u: Array) -> Array:
        """Return the change (k, d) of the coefficients, for u (k, d + 1)."""
        if len(self.panels) == 1:
            return u[:, :-1] @ self.root.T
        change = np.empty(self.coef.shape)
        for rows in self.panels:
            change[:, rows] = u[:, rows.start : -1] @ self.root[rows, rows.start :].T
        return change

    def transform_rows(self, X: Matrix, Y: Array) -> tuple[Array, Array]:
        """Return Z (m, d + 1) and the residuals (m, k), without the weights."""
        Z = np.empty((len(Y), len(self.mean) + 1))
        Z[:, -1], Y = self.intercept_root, Y - self.target_origin - self.target_offset
        if not isinstance(X, np.ndarray):
            if X.nnz < MAX_DENSITY * len(self.mean) and not self.has_large_mean:
                Z[:, :-1] = X @ self.root - self.whitened_mean
                return Z, Y - (X @ self.coef.T - self.coef @ self.mean)
            X = X.toarray()
        centered = X - self.origin - self.offset
        Z[:, :-1] = self.whiten(centered)
        return Z, Y - centered @ self.coef.T


class OnlineSolution(NamedTuple):
    """The solution with the rows since `anchor`. Forgetting inflates their weights."""

    anchor: Anchor
    # U, with `n_rows` rows in use. Later states write only to the rows after those.
    corrections: Array
    anchored_u: Array  # (k, d + 1), the solution at the anchor's penalty
    u: Array  # (k, d + 1), the solution
    total_weight: float
    column_sums: SufficientStatistics | None  # of all rows, with `standardize`
    n_rows: int = 0
    inflation: float = 1.0  # the factor of the latest row's weight
    leverage_sum: float = 0.0
    added_objective: float = 0.0  # |u|^2 + |Z u - r|^2 at `anchored_u`, summed over the targets
    penalty_change: Array | float = 0.0  # relative to the anchor's; (d,) with `standardize`
    iteration_error: float = 0.0  # the relative error that applying it has left
    chunk_mse: float = np.nan  # of the latest chunk, before it was learned
    coef: Array | None = None  # (k, d) at `u`, if a change of the penalty has computed it

    @classmethod
    def from_statistics(
        cls, statistics: SufficientStatistics, settings: StreamSettings
    ) -> Self | None:
        """Return None if the penalty leaves a direction undetermined, or differs by target."""
        d, config = statistics.n_features, settings.config
        if config.positive or not _has_one_alpha(settings) or not statistics.total_weight:
            return None
        alpha = float(settings.alphas[0]) * config.get_alpha_scale(statistics.total_weight)
        factors = settings.get_penalty_factor(statistics)
        factors = np.ones(d) if factors is None else factors
        root, coef, _ = invert_gram(statistics, alpha, factors, np.arange(len(settings.alphas)))
        if root.shape[1] < d:
            return None
        u, corrections = np.zeros((len(coef), d + 1)), np.empty((count_anchor_rows(d), d + 1))
        anchor = Anchor(statistics, settings, factors, root, coef)
        sums = (statistics.centered or statistics.drop_products()) if config.standardize else None
        return cls(anchor, corrections, u, u, statistics.total_weight, sums)

    def add_rows(self, chunk: Chunk, settings: StreamSettings) -> Self | None:
        """Return the solution with `chunk`, or None if that needs a new anchor."""
        anchor, n_rows = self.anchor, self.n_rows + len(chunk.Y)
        if n_rows > len(self.corrections) or not self._has_penalty_shape(settings):
            return None
        (_, _, weights), decay = settings.forget(chunk)
        if decay * MAX_LEVERAGE_SUM < self.inflation:
            return None
        inflation = self.inflation / decay
        added_weight = len(chunk.Y) if weights is None else float(weights.sum())
        total_weight = self.total_weight + inflation * added_weight
        alpha = float(settings.alphas[0]) * settings.config.get_alpha_scale(
            total_weight / inflation
        )
        penalty_change: Any = (inflation * alpha - anchor.alpha) / (anchor.alpha or TINY)
        max_change, sums = abs(penalty_change), self.column_sums
        if sums and anchor.alpha:
            sums = _add_column_sums(sums.scale_weights(decay), chunk._replace(weights=weights))
            factors: Any = settings.config.get_penalty_factor(sums)
            ratios = np.where(factors > 0, factors, 1) / np.where(factors > 0, anchor.factors, 1)
            penalty_change = (1 + penalty_change) * ratios - 1
            max_change = np.abs(penalty_change).max()
        if anchor.alpha < alpha * EPS or not max_change * anchor.penalty_share <= MAX_CONTRACTION:
            return None
        Z, residuals = anchor.transform_rows(chunk.X, chunk.Y)
        chunk_mse = compute_mean_square(residuals - Z @ self.u.T, chunk.weights)
        if weights is not None:
            roots = np.sqrt(inflation * weights)[:, None]
            Z, residuals = roots * Z, roots * residuals
        leverage_sum, max_error = self.leverage_sum + float(np.vdot(Z, Z)), settings.config.tol / 2
        if not leverage_sum < min(MAX_LEVERAGE_SUM, max_error / EPS):
            return None
        anchored_u, increase = self._append_corrections(Z, residuals)
        solution = type(self)(
            anchor,
            self.corrections,
            anchored_u,
            anchored_u,
            total_weight,
            sums,
            n_rows,
            inflation,
            leverage_sum,
            self.added_objective + increase,
            penalty_change,
            min(ITERATION_TOLERANCE, max_error) if max_change else 0.0,
            chunk_mse,
        )
        if not max_change:
            return solution
        start = self.u + (anchored_u - self.anchored_u)
        return solution._apply_penalty_change(start, max_change * anchor.penalty_share)

    def get_coef(self, columns: Array | slice) -> Array:
        anchor = self.anchor
        if self.coef is not None:
            return self.coef[:, columns].copy()
        if isinstance(columns, slice):
            return (anchor.coef + anchor.compute_change(self.u))[:, columns]
        return anchor.coef[:, columns] + self.u[:, :-1] @ anchor.root[columns].T

    def compute_intercept(self) -> Array:
        return self.anchor.intercept + self.u @ self.anchor.intercept_gradient

    def get_result(self, n_samples: int) -> SolverResult:
        anchor = self.anchor
        coef, intercept = self.get_coef(slice(None)), self.compute_intercept()
        change, gradient = coef - anchor.coef, anchor.penalty * coef
        squares = anchor.squared_errors + self.added_objective
        squares -= float(np.vdot(change, gradient + anchor.penalty * anchor.coef))
        if self.coef is not None:  # the excess of the anchored objective at `u`
            excess = anchor.compute_change(self.anchored_u - self.u)
            squares += float(np.vdot(excess, self.penalty_change * gradient))
        mse = max(squares, 0.0) / (len(coef) * self.total_weight)
        error = EPS * self.leverage_sum + self.iteration_error
        history = [EpochRecord(mse, error, n_samples)]
        # Like any closed form, it is as accurate as rounding allows.
        return SolverResult(
            coef, "direct", error, TerminationStatus.STALLED, mse, intercept, history
        )

    def _has_penalty_shape(self, settings: StreamSettings) -> bool:
        """Return whether the parameters differ from the anchor's in alpha alone."""
        if settings.config.standardize != self.anchor.config.standardize:
            return False
        own, factors = self.anchor.config.penalty_factor, settings.config.penalty_factor
        has_same_factors = own is factors or np.array_equal(own, factors)  # type: ignore[arg-type]
        return has_same_factors and not settings.config.positive and _has_one_alpha(settings)

    def _append_corrections(self, Z: Array, residuals: Array) -> tuple[Array, float]:
        """Extend U. Return the new `anchored_u`, and the increase of `added_objective`."""
        U = self.corrections[: self.n_rows]
        directions = Z - (Z @ U.T) @ U
        covariance = directions @ Z.T
        if len(Z) == 1:
            inverse_root = (covariance + 1) ** -0.5
        else:
            factor = lapack.dpotrf(covariance + np.eye(len(Z)), lower=True)[0]
            inverse_root = lapack.dtrtri(factor, lower=True)[0]
        new_rows = self.corrections[self.n_rows : self.n_rows + len(Z)]
        np.matmul(inverse_root, directions, out=new_rows)
        innovations = inverse_root @ (residuals - Z @ self.anchored_u.T)
        return self.anchored_u + innovations.T @ new_rows, float(np.vdot(innovations, innovations))

    def _apply_penalty_change(self, u: Array, contraction: float) -> Self | None:
        """Iterate from `u`, with the system at the anchor's penalty as the preconditioner."""
        anchor, U = self.anchor, self.corrections[: self.n_rows]
        penalty, gradient = self.penalty_change * anchor.penalty, np.zeros(u.shape)
        coef = anchor.coef + anchor.compute_change(u)
        for _ in range(MAX_ITERATIONS):
            gradient[:, :-1] = anchor.whiten(penalty * coef)
            u = self.anchored_u - gradient + (gradient @ U.T) @ U
            previous, coef = coef, anchor.coef + anchor.compute_change(u)
            # Both in the columns' own units and standardized, since one column can dominate either.
            excess = (contraction * (coef - previous)) ** 2 - (self.iteration_error * coef) ** 2
            if (excess.sum(axis=1) <= 0).all() and (excess @ anchor.column_squares <= 0).all():
                return self._replace(u=u, coef=coef)
        return None


def _add_column_sums(sums: SufficientStatistics, chunk: Chunk) -> SufficientStatistics:
    with ThreadPoolContext(chunk.X.size):
        added = LocalMatrix(*chunk, fit_intercept=True).compute_statistics()
    return merge_statistics([sums, added.drop_products()])


def _has_one_alpha(settings: StreamSettings) -> bool:
    return len(set(settings.alphas.tolist())) == 1
