"""Streams that take one pass of SGD steps, each column's step the inverse of its curvature so far.

A call costs the chunk's stored values, not the width, so the state is updated in place.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._data import MAX_DENSE_VALUES, SufficientStatistics, is_kernel_dtype, raise_not_finite
from ..._linalg import scatter_columns
from ..._solvers import EpochRecord, SolverResult
from ..._types import TINY, Array, Matrix
from ..state import Chunk, StreamSettings
from .column_sums import ColumnSums
from .constant_search import (
    MAX_CONSTANT_ERROR,
    MAX_INDICATORS,
    MAX_SEARCH_ROWS,
    ConstantSearch,
    read_columns,
    search_columns,
)
from .rls_table import (
    CURVATURE,
    INTERCEPT,
    MAX_CURVATURE_GROWTH,
    MEAN_LEVERAGE,
    MOMENT,
    N_FIELDS,
    STAMP,
    SUM,
    SUM_PRODUCT,
    WEIGHT,
)

# A column is centered only if its mean exceeds this many standard deviations. Centering the others
# on the mean so far gains nothing, and harms a stream that is sorted by its target.
MIN_CENTERED_MEAN = 0.5
# A column with such a mean has at least this density, so centering keeps a call's cost sparse.
MIN_CENTERED_DENSITY = MIN_CENTERED_MEAN**2 / (1 + MIN_CENTERED_MEAN**2)
# The mean of this many rows is within a twentieth of a standard deviation.
MAX_ORIGIN_ROWS = 512
# Columns are centered anew each time the total weight has grown by this fraction.
RECENTERING_GROWTH = 1 / 8
# A chunk shows drift if its mean target is MAX_DRIFT standard errors from the mean so far. Fewer
# than MIN_DRIFT_TEST_ROWS rows would not show it.
MAX_DRIFT, MIN_DRIFT_TEST_ROWS = 3, 32
# Forgetting inflates new weights rather than visit every column. Above this, all are rescaled.
MAX_INFLATION = 1e30
# A target offset is not penalized, so it is used only if the penalty would shrink it by less than
# this fraction. A group of 50 levels at alpha=1 then needs 500 rows, as does its search.
MAX_OFFSET_SHRINKAGE = 0.1
# A solution for one window may be a coincidence, so it must also average 1 over all the rows. This
# tolerance admits levels that are too infrequent to occur twice in a window.
MAX_UNIT_MEAN_ERROR = 1e-3
# A row whose columns miss 1 by more than six standard deviations starts a new search.
MAX_ROW_ERROR = 6 * MAX_CONSTANT_ERROR


class TargetOffset(NamedTuple):
    """The intercept of a stream without one: `X[:, columns] @ unit_coef` is 1 in every row."""

    columns: Array  # sorted; empty until a search succeeds
    unit_coef: Array
    means: Array  # (k,): the model is the table's coefficients plus these times `unit_coef`


@dataclass
class DiagonalRLS:
    """Sums are over the columns of [X | Y] minus an origin, with weights times `inflation`."""

    fit_intercept: bool
    table: Array  # (k, d, 4); see `rls_table`
    scalars: Array  # (k, 4)
    target_sums: Array  # (3, k): the origin, and the sums and sums of squares about it
    dense_columns: Array  # those that have been frequent so far: only they can have an origin
    origin: Array  # (len(dense_columns),)
    alphas: Array  # (k,), in the units of the table
    penalty_factor: Array | None
    n_samples: int
    seed: int
    inflation: float = 1.0
    centered_weight: float = 0.0  # the total weight when the origin was last set
    mse: float = np.nan  # of the latest chunk, each row's taken before its step
    # None with an intercept or `positive`, after a fit, and after a search has failed.
    target_offset: TargetOffset | None = None
    # A search runs from the first row that `target_offset` does not fit. Meanwhile `unit_stream`
    # takes the same steps for the target 1 minus that fit. Steps are linear in the target, so
    # subtracting a multiple of it gives the table of a stream that had the offset from the start.
    search: ConstantSearch | None = None
    unit_stream: "DiagonalRLS | None" = None
    # (table of a target, entries, count) for each change in the running call; see the kernel.
    undo_logs: list[tuple[Array, Array, Array]] = field(default_factory=list)

    @classmethod
    def from_sums(
        cls, sums: ColumnSums, start: SolverResult | None, settings: StreamSettings
    ) -> "DiagonalRLS":
        statistics, config = sums.statistics, settings.config
        d, k, weight = statistics.n_features, len(settings.alphas), statistics.total_weight
        mean, squares = statistics.mean, statistics.sum_squares
        dense_columns = np.arange(d if sums.fit_intercept else 0)
        if weight and sums.fit_intercept:
            has_large_mean = weight * mean[:d] ** 2 >= MIN_CENTERED_MEAN**2 * squares[:d]
            dense_columns = np.flatnonzero(has_large_mean & (mean[:d] != 0))
        stream = cls(
            sums.fit_intercept,
            np.zeros((k, d, N_FIELDS)),
            np.zeros((k, N_FIELDS)),
            np.array([mean[d:], np.zeros(k), squares[d:]]),
            dense_columns,
            mean[dense_columns],
            settings.alphas * config.get_alpha_scale(weight),
            config.penalty_factor,
            statistics.n_samples,
            config.random.draw_seed() if sums.seed is None else sums.seed,
        )
        if not weight:
            stream.scalars[:, MEAN_LEVERAGE] = 1.0
            if not sums.fit_intercept:
                stream.target_offset = TargetOffset(np.empty(0, np.intp), np.empty(0), np.zeros(k))
            return stream
        offset = mean[:d].copy()
        offset[dense_columns] = 0
        stream.table[:, :, CURVATURE] = sums.curvature_scale * (squares[:d] + weight * offset**2)
        stream.table[:, :, SUM], stream.scalars[:, WEIGHT] = weight * offset, weight
        if start is not None:
            stream.table[:, :, MOMENT] = start.coef * stream._get_denominators(slice(None))
            stream.scalars[:, INTERCEPT] = -start.coef @ offset
            stream.scalars[:, SUM_PRODUCT] = weight * (start.coef @ offset)
        return stream

    def update(self, chunk: Chunk, settings: StreamSettings) -> "DiagonalRLS":
        """Return the updated state. It shares the table: see `undo_on_error`."""
        if not chunk.shape.has_sparse_targets:
            return self._add_chunk(chunk, settings)
        stream, (n_rows, n_targets) = self, chunk.Y.shape
        for start in range(0, n_rows, step := MAX_DENSE_VALUES // n_targets + 1):
            rows = slice(start, start + step)
            weights = None if chunk.weights is None else chunk.weights[rows]
            stream = stream._add_chunk(Chunk(chunk.X[rows], chunk.Y[rows], weights), settings)
        return stream

    def _add_chunk(self, chunk: Chunk, settings: StreamSettings) -> "DiagonalRLS":
        if (offset := self.target_offset) is None:
            return self._run_steps(chunk, settings)
        if not self._is_offset_allowed(offset, settings):
            return self._remove_offset(offset)._run_steps(chunk, settings)
        X, weights = chunk.X, chunk.weights
        _check_values(X, chunk.Y, np.ones(len(chunk.Y)))
        unit_fit = read_columns(X, offset.columns) @ offset.unit_coef
        rows = slice(None) if weights is None or weights.all() else np.flatnonzero(weights)
        if self.search is None and np.all(np.abs(1 - unit_fit[rows]) < MAX_ROW_ERROR):
            return self._run_steps(chunk, settings, np.outer(offset.means, unit_fit))
        unit_stream = self.unit_stream or self._create_unit_stream()
        stream = self._run_steps(chunk, settings, np.outer(offset.means, unit_fit))
        unit_targets = np.broadcast_to(1 - unit_fit[:, None], chunk.Y.shape)
        stream.unit_stream = unit_stream._run_steps(chunk._replace(Y=unit_targets), settings)
        search = self.search or ConstantSearch()
        stream.search = search.add_rows(X if isinstance(rows, slice) else X[rows], offset.columns)
        if not stream.search.is_solve_due(search.n_rows):
            return stream
        return stream._update_offset(offset, settings)

    def _create_unit_stream(self) -> "DiagonalRLS":
        table = self.table.copy()
        table[:, :, MOMENT] = 0
        return replace(self, table=table, target_offset=None)

    def _update_offset(self, offset: TargetOffset, settings: StreamSettings) -> "DiagonalRLS":
        """End the search if it has a solution or has reached MAX_SEARCH_ROWS."""
        search, unit_stream = self.search, self.unit_stream
        assert search is not None
        assert unit_stream is not None
        if solution := search.solve_constant(offset.columns, offset.unit_coef):
            weight = self.scalars[0, WEIGHT] + TINY
            means = self.target_sums[1] / weight
            new_offset = TargetOffset(*solution, offset.means if len(offset.columns) else means)
            unit_sum = self.table[0, new_offset.columns, SUM] @ new_offset.unit_coef
            is_constant = abs(unit_sum - weight) <= MAX_UNIT_MEAN_ERROR * weight
            if is_constant and self._is_offset_allowed(new_offset, settings):
                unit_moments = unit_stream.table[:, search.columns, MOMENT]
                self._log_entries(search.columns)
                self.table[:, search.columns, MOMENT] -= new_offset.means[:, None] * unit_moments
                return replace(self, target_offset=new_offset, search=None, unit_stream=None)
        return self if search.n_rows < MAX_SEARCH_ROWS else self._remove_offset(offset)

    def _is_offset_allowed(self, offset: TargetOffset, settings: StreamSettings) -> bool:
        config, weight = settings.config, self.scalars[0, WEIGHT] / self.inflation
        if config.positive or len(offset.columns) > MAX_INDICATORS:
            return False
        factors = 1.0 if config.penalty_factor is None else config.penalty_factor[offset.columns]
        alpha = settings.alphas.max() * config.get_alpha_scale(weight)
        penalty = alpha * np.sum(factors * offset.unit_coef**2)
        return bool(penalty <= MAX_OFFSET_SHRINKAGE * weight)

    def _remove_offset(self, offset: TargetOffset) -> "DiagonalRLS":
        """Move the offset's coefficients into the table, which leaves the model as it is."""
        coef, columns = np.outer(offset.means, offset.unit_coef), offset.columns
        self._log_entries(columns)
        self.table[:, columns, MOMENT] += coef * self._get_denominators(columns)
        return replace(self, target_offset=None, search=None, unit_stream=None)

    def _run_steps(
        self, chunk: Chunk, settings: StreamSettings, offset_fit: Array | None = None
    ) -> "DiagonalRLS":
        from ..._data.rows import as_readonly, as_readonly_or_empty, as_row_source
        from .rls_kernel import run_diagonal_rls_epoch  # both import numba

        X = chunk.X if is_kernel_dtype(chunk.X.dtype) else chunk.X.astype(np.float64)
        chunk, decay = settings.forget(chunk)
        weights = np.ones(len(chunk.Y)) if chunk.weights is None else chunk.weights
        _check_values(X, chunk.Y, weights)
        stream, config = copy.copy(self), settings.config
        stream.scalars, stream.target_sums = self.scalars.copy(), self.target_sums.copy()
        stream._apply_decay(decay)
        order, weights = np.flatnonzero(weights), weights * stream.inflation
        if not len(order):
            stream.mse = np.nan
            return stream
        chunk_weight = float(weights.sum())
        total_weight = (stream.scalars[0, WEIGHT] + chunk_weight) / stream.inflation
        alphas = settings.alphas * config.get_alpha_scale(total_weight) * stream.inflation
        is_same_penalty = np.array_equal(config.penalty_factor, stream.penalty_factor)  # type: ignore[arg-type]
        if not (is_same_penalty and np.array_equal(alphas, stream.alphas)):
            stream.scalars[:, SUM_PRODUCT] = np.nan
        stream.alphas, stream.penalty_factor = alphas, config.penalty_factor
        if config.shuffle and len(order) > 1:
            rng = np.random.default_rng(stream.seed)
            stream.seed = int(rng.integers(2**31 - 1))
            rng.shuffle(order)
        if not stream.n_samples and self.fit_intercept:
            stream.target_sums[0] = weights @ chunk.Y / chunk_weight
        Y = np.ascontiguousarray((chunk.Y - stream.target_sums[0]).T)
        if len(order) >= MIN_DRIFT_TEST_ROWS and self.fit_intercept and self.n_samples:
            stream._reset_intercept(Y @ weights / chunk_weight, len(order))
        stream.target_sums[1:] += Y @ weights, (Y * Y) @ weights
        if offset_fit is not None:
            Y -= offset_fit
        stream.n_samples += len(order)
        stream._update_origin(X, weights, order)
        X, origin = stream._apply_origin(X)
        rows, squares = (as_row_source(X), origin, order), 0.0
        for k, alpha in enumerate(alphas):
            objective = (
                alpha,
                as_readonly_or_empty(config.penalty_factor),
                self.fit_intercept,
                config.positive,
            )
            targets = Y[k], as_readonly(weights)
            log = np.empty((min(X.size, X.shape[1]), N_FIELDS)), np.zeros(1, np.intp)
            stream.undo_logs.append((stream.table[k], *log))
            state, undo_log = (stream.table[k], stream.scalars[k]), (float(stream.n_samples), *log)
            squares += run_diagonal_rls_epoch(rows, targets, objective, state, undo_log)
        stream.mse = squares / (chunk_weight * len(alphas))
        return stream

    @contextmanager
    def undo_on_error(self) -> Iterator[None]:
        self.undo_logs.clear()  # of the call that created this state
        try:
            yield
        except BaseException:
            for table, entries, (n_entries,) in reversed(self.undo_logs):
                columns = entries[:n_entries, STAMP].astype(np.intp)
                table[columns, :STAMP], table[columns, STAMP] = entries[:n_entries, :STAMP], 0
            raise
        finally:
            self.undo_logs.clear()

    def solve(self) -> SolverResult:
        coef, history = self.get_coef(slice(None)), [EpochRecord(self.mse, np.nan, 1)]
        return SolverResult(coef, "sgd", intercept=self.compute_intercept(), history=history)

    def get_coef(self, columns: Array | slice) -> Array:
        """Return the coefficients (k, n_columns) of some columns."""
        coef = self.table[:, columns, MOMENT] / self._get_denominators(columns)
        if (offset := self.target_offset) is not None:
            if isinstance(columns, slice):
                columns = np.arange(self.table.shape[1])[columns]
            positions, is_present = search_columns(offset.columns, columns)
            coef[:, is_present] += np.outer(offset.means, offset.unit_coef[positions])
        return coef

    def compute_intercept(self) -> Array:
        """Return the optimal intercepts (k,), far better on sorted rows than the running ones."""
        if not (self.fit_intercept and self.n_samples):
            return np.zeros(len(self.table))
        sum_product = self.scalars[:, SUM_PRODUCT]
        if np.isnan(sum_product).any():  # the steps alone could not keep it up to date
            sum_product = np.vecdot(self.get_coef(slice(None)), self.table[:, :, SUM])
        mean_residual = (self.target_sums[1] - sum_product) / (self.scalars[:, WEIGHT] + TINY)
        return self.target_sums[0] + mean_residual - self.get_coef(self.dense_columns) @ self.origin

    def get_column_sums(self) -> SufficientStatistics:
        k, d, _ = self.table.shape
        weight, origin = float(self.scalars[0, WEIGHT]), np.zeros(d + k)
        origin[self.dense_columns], origin[d:] = self.origin, self.target_sums[0]
        sums = np.concatenate([self.table[0, :, SUM], self.target_sums[1]])
        squares = np.concatenate([self.table[0, :, CURVATURE], self.target_sums[2]])
        offset = sums / (weight + TINY) if self.fit_intercept else np.zeros(len(sums))
        squares = np.maximum(squares - sums * offset, 0)
        statistics = SufficientStatistics(
            self.n_samples, weight, origin, offset, squares, squares, np.empty((k, 0))
        )
        return statistics.scale_weights(1 / self.inflation)

    def to_dict(self) -> dict[str, Any]:
        saved = {name: value for name, value in vars(self).items() if name != "undo_logs"}
        for name in "target_offset", "search":
            if (value := saved.pop(name)) is not None:
                saved[name] = value._asdict()
        if (unit_stream := saved.pop("unit_stream")) is not None:
            saved["unit_stream"] = unit_stream.to_dict()
        # For each column: 0 if it is sparse, 1 if it is dense, 2 if it also has an origin.
        column_kinds = np.zeros(self.table.shape[1], np.int8)
        column_kinds[saved.pop("dense_columns")] = np.where(self.origin == 0, 1, 2)
        saved |= {"table": self.table[:, :, :STAMP].copy(), "origin": self.origin[self.origin != 0]}
        return saved | {"kind": "adaptive", "column_kinds": column_kinds}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "DiagonalRLS":
        values = {name: value for name, value in saved.items() if name != "kind"}
        columns = np.flatnonzero(column_kinds := values.pop("column_kinds"))
        origin = scatter_columns(
            saved["origin"], np.flatnonzero(column_kinds[columns] == 2), len(columns)
        )
        values.update(dense_columns=columns, origin=origin)
        stream = cls(**values)
        stream.table = np.pad(stream.table, [(0, 0), (0, 0), (0, 1)])
        stream.scalars = np.array(stream.scalars)  # it may be a read-only map of the file
        if "target_offset" in saved:
            stream.target_offset = TargetOffset(**saved["target_offset"])
        if "search" in saved:
            stream.search = ConstantSearch(**saved["search"])
            stream.unit_stream = cls.from_dict(saved["unit_stream"])
            stream.unit_stream.undo_logs = stream.undo_logs
        return stream

    def _get_denominators(self, columns: Array | slice) -> Array:
        factors = 1.0 if self.penalty_factor is None else self.penalty_factor[columns]
        return self.table[:, columns, CURVATURE] + (TINY + self.alphas[:, None] * factors)

    def _log_entries(self, columns: Array) -> Array:
        """Copy the columns' entries to the undo log, and return the copy."""
        entries = self.table[:, columns]
        entries[:, :, STAMP] = columns
        self.undo_logs += [
            (*pair, np.array([len(columns)])) for pair in zip(self.table, entries, strict=True)
        ]
        return entries

    def _reset_intercept(self, chunk_mean: Array, n_rows: int) -> None:
        """Set the running intercept to the optimal one, unless the target's mean has drifted.

        Steps alone correct it slowly beside uncentered columns. But in a stream that is sorted by
        its target, the optimal intercept would make every residual large.
        """
        weight = self.scalars[:, WEIGHT] + TINY
        mean, mean_square = self.target_sums[1:] / weight
        optimal = mean - self.scalars[:, SUM_PRODUCT] / weight
        is_stationary = n_rows * (chunk_mean - mean) ** 2 < MAX_DRIFT**2 * (mean_square - mean**2)
        np.copyto(self.scalars[:, INTERCEPT], optimal, where=is_stationary & np.isfinite(optimal))

    def _apply_decay(self, decay: float) -> None:
        if self.inflation <= MAX_INFLATION * decay:
            self.inflation /= decay
            return
        scale, self.inflation = decay / self.inflation, 1.0
        self.table, self.centered_weight = scale * self.table, scale * self.centered_weight
        self.target_sums[1:] *= scale
        self.scalars[:, WEIGHT] *= scale
        self.scalars[:, SUM_PRODUCT] = np.nan

    def _update_origin(self, X: Matrix, weights: Array, rows: Array) -> None:
        """Center the columns that need it on their mean with a sample of the chunk."""
        columns, previous_weight = self.dense_columns, self.scalars[0, WEIGHT]
        total_weight = previous_weight + weights.sum()
        if not len(columns) or total_weight <= (1 + RECENTERING_GROWTH) * self.centered_weight:
            return
        if len(rows) > MAX_ORIGIN_ROWS:  # a fixed stride would alias with periodic rows
            rows = np.random.default_rng(0).choice(rows, MAX_ORIGIN_ROWS, replace=False)
        X, weights = X[rows], weights[rows] * (weights.sum() / weights[rows].sum())
        is_full = is_frequent = np.ones(len(columns), bool)
        if sp.issparse(X):
            stored, stored_counts = np.unique(X.indices[: X.nnz], return_counts=True)
            counts = np.zeros(len(columns), np.intp)
            positions, is_present = search_columns(columns, stored)
            counts[positions] = stored_counts[is_present]
            is_full = counts == X.shape[0]
            is_frequent = (counts >= MIN_CENTERED_DENSITY * len(rows)) | (self.origin != 0)
        values = read_columns(X, columns[is_frequent])
        reference = self.origin[is_frequent] if previous_weight else values[0].astype(np.float64)
        shifted, entries = values - reference, self.table[0, columns[is_frequent]]
        offset = (entries[:, SUM] + weights @ shifted) / total_weight
        variance = (entries[:, CURVATURE] + weights @ shifted**2) / total_weight - offset**2
        origin, mean = np.zeros(len(columns)), reference + offset
        origin[is_frequent] = np.where(mean**2 >= MIN_CENTERED_MEAN**2 * variance, mean, 0.0)
        self._move_origin(origin - self.origin, is_full)
        is_kept = is_full | (origin != 0)
        self.dense_columns, self.origin = columns[is_kept], origin[is_kept]
        self.centered_weight = float(total_weight)

    def _apply_origin(self, X: Matrix) -> tuple[Matrix, Array | None]:
        """Return the rows for the kernel, and the origin (d,) that it must subtract from them."""
        if not len(indices := np.flatnonzero(self.origin)):
            return X, None
        columns, origin, n_rows = self.dense_columns[indices], self.origin[indices], X.shape[0]
        if not sp.issparse(X):
            return X, scatter_columns(origin, columns, X.shape[1])
        # The kernel would skip implicit zeros.
        index_dtype = sp.get_index_dtype([X.indices], X.nnz + n_rows * len(columns))
        starts = np.arange(n_rows + 1, dtype=index_dtype) * len(columns)
        entries = np.tile(origin, n_rows), np.tile(columns.astype(index_dtype), n_rows), starts
        return X - sp.csr_array(entries, X.shape), None

    def _move_origin(self, shift: Array, is_full: Array) -> None:
        """Express the state about the origin plus `shift`, which leaves the model as it is.

        `is_full` is False for the columns that have an implicit zero in the chunk.
        """
        is_moved = shift != 0
        columns, shift = self.dense_columns[is_moved], shift[is_moved]
        weight, coef, previous = (
            self.scalars[0, WEIGHT],
            self.get_coef(columns),
            self._get_denominators(columns),
        )
        entries = self._log_entries(columns)
        curvature, sums = entries[:, :, CURVATURE], entries[:, :, SUM]
        self.table[:, columns, CURVATURE] = np.maximum(
            curvature - shift * (2 * sums - weight * shift), 0
        )
        self.table[:, columns, SUM] = sums - weight * shift
        denominators = self._get_denominators(columns)
        self.scalars[:, INTERCEPT] += coef @ shift
        # As in a step, a coefficient shrinks if its column proves far larger than it was.
        new_coef = coef * np.minimum(MAX_CURVATURE_GROWTH * previous / denominators, 1)
        # The loss of an origin increases the curvature without any large value in the column.
        new_coef = np.where(is_full[is_moved], new_coef, coef)
        self.scalars[:, INTERCEPT] -= (new_coef - coef) @ (sums[0] / (weight + TINY) - shift)
        self.table[:, columns, MOMENT] = new_coef * denominators
        self.scalars[:, SUM_PRODUCT] += np.vecdot(new_coef, sums - weight * shift) - np.vecdot(
            coef, sums
        )


def _check_values(X: Matrix, Y: Array, weights: Array) -> None:
    values = X.data[: X.nnz] if sp.issparse(X) else X
    peak = max(
        abs(float(values.max(initial=0))), abs(float(values.min(initial=0))), float(np.abs(Y).max())
    )
    is_finite = (
        np.isfinite(Y).all() and peak * peak * MAX_INFLATION * float(weights.sum() + 1) < np.inf
    )
    if not is_finite:
        raise_not_finite(X, Y)
