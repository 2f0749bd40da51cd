"""The state of a stream of SGD steps: column sums alone, or with one step rule's arrays."""

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._data import LocalMatrix, SufficientStatistics
from ..._solvers import EpochRecord, SolverResult
from ..._types import Array
from ..state import Chunk, SparseReader, Stream, StreamSettings
from .column_sums import ColumnSums
from .diagonal_rls import DiagonalRLS
from .scaled_iterates import ScaledIterates


@dataclass(frozen=True, slots=True)
class SGDStream(Stream):
    """With `ColumnSums` as its state, the coefficients are those of the estimator."""

    fit_intercept: bool
    state: ColumnSums | DiagonalRLS | ScaledIterates

    @classmethod
    def continue_stream(
        cls,
        stream: Stream | None,
        chunk: Chunk,
        settings: StreamSettings,
        get_model: Callable[[], SolverResult | None],
    ) -> tuple[Self, SolverResult | None]:
        """Take steps on `chunk`, after any kind of stream. See `update_stream`."""
        state, fit_intercept = (
            stream.state if isinstance(stream, cls) else None,
            settings.fit_intercept,
        )
        if settings.config.learning_rate is None:
            if not isinstance(state, DiagonalRLS):
                start = get_model() if stream else None
                state = DiagonalRLS.from_sums(
                    _get_column_sums(stream, chunk, settings, start), start, settings
                )
            return cls(fit_intercept, state.update(chunk, settings)), None
        is_sparse = ScaledIterates.is_applicable(chunk, settings)
        if is_sparse and isinstance(state, ScaledIterates) and state.can_continue(settings):
            return cls(fit_intercept, state.update(chunk, settings)), None
        start = get_model() if stream else None
        sums = _get_column_sums(stream, chunk, settings, start)
        if is_sparse and start and sums.statistics.total_weight:
            state = ScaledIterates.from_result(sums, start, settings)
            return cls(fit_intercept, state.update(chunk, settings)), None
        sums, result = sums.run_epoch(chunk, settings, start)
        return cls(fit_intercept, sums), result

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        state_class = DiagonalRLS if saved["kind"] == "adaptive" else ColumnSums
        return cls(saved["fit_intercept"], state_class.from_dict(saved))

    @property
    def has_lost_products(self) -> bool:
        return isinstance(self.state, ColumnSums) and self.state.has_lost_products

    @property
    def is_updated_in_place(self) -> bool:
        return not isinstance(self.state, ColumnSums)

    def solve(self) -> tuple["SGDStream", SolverResult]:
        assert not isinstance(self.state, ColumnSums)  # its epochs defer nothing
        if isinstance(self.state, DiagonalRLS):
            return self, self.state.solve()
        # The estimator now holds the coefficients, which the user may change before the next call.
        sums = replace(self.state.sums, statistics=self.state.get_column_sums())
        return SGDStream(self.fit_intercept, sums), self.state.solve()

    def get_sparse_reader(self) -> SparseReader | None:
        return None if isinstance(self.state, ColumnSums) else self.state

    def get_chunk_record(self) -> EpochRecord | None:
        if isinstance(self.state, ColumnSums):
            return None
        if isinstance(self.state, ScaledIterates):
            return self.state.latest.history[-1]._replace(validation_mse=self.state.chunk_mse)
        return EpochRecord(self.state.mse, np.nan, 1, validation_mse=self.state.mse)

    def get_column_sums(self) -> SufficientStatistics:
        return self.state.get_column_sums()

    def get_curvature_scale(self, coef: Array) -> float:
        return self.state.curvature_scale if isinstance(self.state, ColumnSums) else 1.0

    def to_dict(self) -> dict[str, Any]:
        assert not isinstance(self.state, ScaledIterates)  # `solve` has converted it
        return self.state.to_dict()

    def copy(self) -> "SGDStream":
        return copy.deepcopy(self) if self.is_updated_in_place else self

    def undo_on_error(self) -> AbstractContextManager[None]:
        return nullcontext() if isinstance(self.state, ColumnSums) else self.state.undo_on_error()


def _get_column_sums(
    stream: Stream | None, chunk: Chunk, settings: StreamSettings, start: SolverResult | None
) -> ColumnSums:
    d, k = chunk.X.shape[1], chunk.Y.shape[1]
    if stream is None:
        zeros = np.zeros(d + k)
        statistics = SufficientStatistics(0, 0.0, zeros, zeros, zeros, zeros, np.empty((k, 0)))
        return ColumnSums(settings.fit_intercept, statistics)
    state = stream.state if isinstance(stream, SGDStream) else None
    if isinstance(state, ColumnSums) and state.columns is None and len(state.statistics.origin):
        return state
    if isinstance(state, ScaledIterates):
        return replace(state.sums, statistics=state.get_column_sums())
    previous = stream.get_column_sums()
    if not len(previous.origin):  # none were saved, so assume that the earlier rows resembled these
        assert start is not None
        sample = LocalMatrix(*chunk, settings.fit_intercept).compute_statistics().drop_products()
        mean = np.concatenate([sample.mean[:d], start.coef @ sample.mean[:d] + start.intercept])
        squares = sample.sum_squares + sample.total_weight * sample.mean**2 / max(
            sample.n_samples, 1
        )
        squares[:d] = np.where(squares[:d] > 0, squares[:d], squares[:d].mean())
        squares *= previous.total_weight / (sample.total_weight or 1.0)
        previous = previous._replace(
            origin=mean, offset=0 * mean, sum_squares=squares, raw_sum_squares=squares
        )
    curvature_scale = 1.0 if start is None else stream.get_curvature_scale(start.coef)
    return ColumnSums(settings.fit_intercept, previous, curvature_scale)
