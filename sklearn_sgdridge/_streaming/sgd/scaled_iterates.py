"""Steps at a numeric rate on sparse chunks, at a cost that does not depend on the width.

An epoch runs on the chunk's own columns. The others only shrink, all by one factor, which is kept
as a scale. As in the solver's kernel, the iterate is `scale * values[:, 0]`, and the sum of the
averaged iterates is `values[:, 1] + scale_sum * values[:, 0]`.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ..._data import LocalMatrix, SufficientStatistics, merge_statistics
from ..._solvers import SolverResult
from ..._types import TINY, Array
from ..state import Chunk, StreamSettings, compute_mean_square, drop_unused_columns
from .column_sums import ColumnSums, run_stream_epoch

# The sum of the iterates cancels by up to 1 / scale, so this keeps 12 of its 16 digits.
MIN_SCALE = 1e-4
# With more entries for each column, the work on all columns is a small part of a call.
MAX_ENTRIES_PER_COLUMN = 1 / 8


@dataclass
class ScaledIterates:
    """Its two arrays of the full width are updated in place."""

    sums: ColumnSums  # of the rows before this state, to be multiplied by `decay`
    values: Array  # (k, 2, d)
    added_sums: Array  # (2, d + k): of the later rows' values and squares, divided by `decay`
    scale: Array  # (k, 1)
    scale_sum: Array  # (k, 1)
    latest: SolverResult  # of the latest epoch, on its own columns
    n_samples: int
    added_weight: float = 0.0  # divided by `decay`
    decay: float = 1.0
    chunk_mse: float = np.nan  # of the latest chunk, before it was learned
    # (array, columns, previous values) for each change in the running call.
    undo_logs: list[tuple[Array, Array, Array]] = field(default_factory=list)

    @staticmethod
    def is_applicable(chunk: Chunk, settings: StreamSettings) -> bool:
        shape, has_weight = chunk.shape, chunk.weights is None or chunk.weights.any()
        is_sparse = shape.is_sparse and shape.n_entries < MAX_ENTRIES_PER_COLUMN * shape.n_features
        is_plain = settings.config.penalty_factor is None and not shape.has_sparse_targets
        return bool(is_sparse and is_plain and has_weight)

    @classmethod
    def from_result(cls, sums: ColumnSums, start: SolverResult, settings: StreamSettings) -> Self:
        k, d = start.coef.shape
        values = np.zeros((k, 2, d))
        if _continues_average(start, settings):
            assert start.iterates is not None
            values[:] = start.iterates[:, :, :-1]
        else:
            values[:, 0], start = start.coef, replace(start, iterates=None)
        scales = np.ones((k, 1)), np.zeros((k, 1))
        return cls(sums, values, np.zeros((2, d + k)), *scales, start, sums.statistics.n_samples)

    def can_continue(self, settings: StreamSettings) -> bool:
        is_averaged = self.latest.iterates is not None
        return is_averaged == _continues_average(self.latest, settings)

    def update(self, chunk: Chunk, settings: StreamSettings) -> Self:
        """Return the updated state. It shares the arrays: see `undo_on_error`."""
        X, columns = drop_unused_columns(chunk.X)
        X.resize((X.shape[0], len(columns) + 1))  # an empty column, which shows the shrinkage
        chunk, state = chunk._replace(X=X), copy.copy(self)
        state._add_sums(chunk, columns, settings)
        probe = np.broadcast_to([[1.0], [0.0]], (len(self.values), 2, 1))
        start = self._build_result(np.concatenate([self._read_iterates(columns), probe], axis=2))
        errors = chunk.Y - X @ start.coef.T - start.intercept
        state.chunk_mse = compute_mean_square(errors, chunk.weights)
        total_weight = state.decay * (state.sums.statistics.total_weight + state.added_weight)
        totals = state.n_samples, total_weight
        state.latest, seed = run_stream_epoch(chunk, settings, start, totals, self.sums.seed)
        state.sums = replace(state.sums, seed=seed)
        state._write_iterates(columns)
        return state

    def solve(self) -> SolverResult:
        return self._build_result(self._read_iterates(slice(None)))

    def get_coef(self, columns: Array) -> Array:
        return self._build_result(self._read_iterates(columns)).coef

    def compute_intercept(self) -> Array:
        assert self.latest.intercept is not None
        return self.latest.intercept

    def get_column_sums(self) -> SufficientStatistics:
        earlier, (sums, squares) = self.sums.statistics, self.added_sums
        mean = sums / (self.added_weight + TINY) if self.sums.fit_intercept else np.zeros(len(sums))
        squares = np.maximum(squares - sums * mean, 0)
        n_samples, no_products = self.n_samples - earlier.n_samples, earlier.cross_products[:, :0]
        added = SufficientStatistics(
            n_samples, self.added_weight, mean, 0 * mean, squares, squares, no_products
        )
        return merge_statistics([earlier, added]).scale_weights(self.decay)

    @contextmanager
    def undo_on_error(self) -> Iterator[None]:
        self.undo_logs.clear()  # of the call that created this state
        try:
            yield
        except BaseException:
            for array, columns, values in reversed(self.undo_logs):
                array[..., columns] = values
            raise
        finally:
            self.undo_logs.clear()

    def _assign(self, array: Array, columns: Array, values: Array) -> None:
        self.undo_logs.append((array, columns, array[..., columns]))
        array[..., columns] = values

    def _add_sums(self, chunk: Chunk, columns: Array, settings: StreamSettings) -> None:
        weighted, decay = settings.forget(chunk)
        added = LocalMatrix(*weighted, self.sums.fit_intercept).compute_statistics()
        if self.decay * decay < MIN_SCALE:  # the new weights would be inflated too far
            self.sums = replace(self.sums, statistics=self.get_column_sums().scale_weights(decay))
            self.added_sums, self.added_weight = np.zeros(self.added_sums.shape), 0.0
            self.decay = 1.0
        else:
            self.decay *= decay
        self.n_samples += added.n_samples
        self.added_weight += added.total_weight / self.decay
        sums = np.delete(
            [added.total_weight * added.mean, added.column_norms**2], len(columns), axis=1
        )
        columns = np.append(columns, np.arange(self.values.shape[2], self.added_sums.shape[1]))
        self._assign(self.added_sums, columns, self.added_sums[:, columns] + sums / self.decay)

    def _read_iterates(self, columns: Array | slice) -> Array:
        """Return the iterate and the sum of the averaged ones, of shape (k, 2, n_columns)."""
        values, sums = self.values[:, :, columns].swapaxes(0, 1)
        return np.stack([self.scale * values, sums + self.scale_sum * values], axis=1)

    def _write_iterates(self, columns: Array) -> None:
        """Store those of `latest`, whose columns are `columns` and the empty one."""
        coef, iterates = self.latest.coef, self.latest.iterates
        iterates = (
            np.stack([coef, np.zeros(coef.shape)], axis=1)
            if iterates is None
            else iterates[:, :, :-1]
        )
        self.scale_sum = self.scale_sum + self.scale * iterates[:, 1, -1:]
        self.scale = self.scale * iterates[:, 0, -1:]
        if self.scale.min() < MIN_SCALE:
            self.values = self._read_iterates(slice(None))
            self.scale, self.scale_sum = np.ones(self.scale.shape), np.zeros(self.scale.shape)
        values = iterates[:, 0, :-1] / self.scale
        sums = iterates[:, 1, :-1] - self.scale_sum * values
        self._assign(self.values, columns, np.stack([values, sums], axis=1))

    def _build_result(self, iterates: Array) -> SolverResult:
        """Return `latest` on other columns, whose `iterates` are (k, 2, n_columns)."""
        latest = self.latest
        if latest.iterates is None or latest.step_counts is None:
            return replace(latest, coef=iterates[:, 0].copy())
        coef = iterates[:, 1] / latest.step_counts[:, 2:]
        return replace(
            latest,
            coef=coef,
            iterates=np.concatenate([iterates, latest.iterates[:, :, -1:]], axis=2),
        )


def _continues_average(result: SolverResult, settings: StreamSettings) -> bool:
    if result.iterates is None or result.step_counts is None:
        return False
    return bool(0 < settings.config.average <= result.step_counts[:, 1].min())
