"""Streams that are merged into sufficient statistics, and so end at the solution of one `fit`.

A call costs its rows times d**2: small chunks are buffered until there are enough rows to pay for
a merge and a solve, or until the model is read. A model that is read after small chunks follows
the buffered rows by an `OnlineSolution`.
"""

import math
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..._data import (
    EXACT_GRAM,
    DesignMatrix,
    LocalMatrix,
    StatisticsMatrix,
    SufficientStatistics,
    merge_statistics,
    raise_not_finite,
)
from ..._linalg import scatter_columns
from ..._runtime import ThreadPoolContext
from ..._solvers import EpochRecord, SolverResult, TerminationStatus, solve_ridge
from ..._types import Array
from ..forgetting import compute_decay, sum_decay_factors
from ..state import (
    Chunk,
    CoefReader,
    Stream,
    StreamSettings,
    estimate_curvature_scale,
    statistics_from_dict,
    statistics_to_dict,
)
from .accuracy import compute_max_sum_squares, convert_to_factor, convert_to_gram
from .estimate import GramEstimate
from .online import OnlineSolution, count_anchor_rows

# The Gram matrix of this many features takes 128 MiB.
MAX_EXACT_FEATURES = 4096
# A merge and a solve cost about as much as the products of d rows, so this many times d rows are
# buffered, within 128 MiB. While the model is current, the buffer grows to enough for threads.
BUFFER_ROWS_PER_FEATURE, MAX_BUFFER_VALUES, MIN_BUFFER_VALUES = 8, 2**24, 2**19
# Each call copies the tuple of chunks, which at this length takes a tenth of the call.
MAX_BUFFER_CHUNKS = 2048
# The solved model counts as current while the buffered rows are under this fraction of its own.
MAX_CURRENT_BUFFER_FRACTION = 1 / 32
# Up to this width a solve takes about a millisecond, so the model is always kept current.
MAX_CHEAP_SOLVE_FEATURES = 64
# A chunk whose sum of squares exceeds MAX_BUFFER_SQUARES is solved immediately, as float32
# coefficients could overflow. Timestamps in nanoseconds stay below it.
MAX_BUFFER_SQUARES = 1e50
# Up to this many flops, QR takes no longer than the rest of a call, and keeps more digits.
MAX_FREE_QR_FLOPS = 1e5


@dataclass(slots=True)  # never assigned to, but `frozen` would double the time of `replace`
class GramStream(Stream):
    """`statistics` has a Gram matrix or a factor. It is an estimate only after an inexact fit."""

    fit_intercept: bool
    statistics: SufficientStatistics | None = None
    # For a Gram matrix: its `compute_max_sum_squares`, and the penalty that this assumed.
    max_sum_squares: Array | None = None
    assumed_penalty: Array | float = 0.0
    # The penalty below which digits that were lost in a Gram matrix would matter.
    min_penalty: Array | float = 0.0
    settings: StreamSettings | None = None  # of the latest call
    buffer: tuple[Chunk, ...] = ()
    n_buffered: int = 0
    is_checkpoint: bool = True
    # The penalty of the model that was last solved from these statistics.
    alphas: Array | None = None
    penalty_factor: Array | None = None
    n_rows: int = 0  # in `statistics`, with those of zero weight, by which `half_life` counts
    estimate: GramEstimate | None = None  # what `statistics` still lacks after an iterative fit
    online: OnlineSolution | None = None  # of all rows, with those in the buffer
    can_anchor: bool = False  # whether the latest solve was accurate, and followed few rows
    # Over the rows of nonzero weight in `statistics`: the sum of their decay factors and squares.
    decay_sums: Array = field(default_factory=lambda: np.zeros(2))
    cache: dict[str, Any] = field(default_factory=dict, init=False)  # for what readers derive

    @property
    def is_estimate(self) -> bool:
        return self.statistics is not None and not self.statistics.is_exact

    def is_model_stale(self, n_new_rows: int = 0) -> bool:
        """Return whether the last solve lacks a significant fraction of the rows."""
        if self.online:
            return False
        n_solved = 0 if self.statistics is None else self.statistics.n_samples
        return self.n_buffered + n_new_rows > MAX_CURRENT_BUFFER_FRACTION * n_solved

    def update(
        self, chunk: Chunk, settings: StreamSettings, was_read: bool
    ) -> tuple["GramStream", SolverResult | None]:
        """Return the state with `chunk`, and the model unless its solve has been deferred."""
        if self.estimate:
            return self.flush().update(chunk, settings, was_read)
        shape = chunk.shape
        n_rows, d = shape.n_samples, shape.n_features
        is_same_decay = self.settings is None or self.settings.half_life == settings.half_life
        max_rows = max(BUFFER_ROWS_PER_FEATURE * d, MIN_BUFFER_VALUES // d)
        max_rows = min(max_rows, MAX_BUFFER_VALUES // d)
        # A large chunk is never copied.
        is_large = n_rows >= max_rows or shape.has_sparse_targets or not shape.is_in_host_memory
        stream = self if is_same_decay and not is_large else self.flush()
        n_buffered = stream.n_buffered + n_rows
        is_full = is_large or n_buffered >= max_rows or len(stream.buffer) == MAX_BUFFER_CHUNKS
        is_solve_cheap = d <= MAX_CHEAP_SOLVE_FEATURES or n_buffered >= BUFFER_ROWS_PER_FEATURE * d
        # A model that is being read is better solved by its next reader, or online.
        is_due = is_full or (is_solve_cheap and not was_read and stream.is_model_stale(n_rows))
        is_due = is_due or stream._may_lose_precision(settings)
        copied = None if is_due else _copy_for_buffer(chunk)
        online = None if copied is None else stream._follow_chunk(copied, settings, was_read)
        stream = replace(
            stream,
            settings=settings,
            buffer=(*stream.buffer, copied or chunk),
            n_buffered=n_buffered,
            is_checkpoint=True,
            online=online,
        )
        return stream.solve() if copied is None else (stream, None)

    def merge(self, later: "GramStream", settings: StreamSettings) -> "GramStream":
        """Return the state of this stream's rows, followed by those of `later`."""
        later = later.flush()
        assert later.statistics is not None
        half_life, earlier = settings.half_life, self.flush()
        decay = 1.0 if half_life is None else float(compute_decay(later.n_rows, half_life))
        stream = earlier._add_statistics(later.statistics, None, settings, decay)
        return replace(
            stream,
            min_penalty=np.maximum(stream.min_penalty, later.min_penalty),
            settings=settings,
            n_rows=stream.n_rows + later.n_rows,
            decay_sums=stream.decay_sums + later.decay_sums,
        )

    def solve(self) -> tuple["GramStream", SolverResult]:
        if self.online and self.statistics:
            return self, self.online.get_result(self.statistics.n_samples + self.n_buffered)
        stream = self.flush()
        assert stream.settings is not None
        assert stream.statistics is not None
        statistics, settings = stream.statistics, stream.settings
        if not statistics.total_weight:
            coef, history = np.zeros(statistics.cross_products.shape), [EpochRecord(np.nan, 0.0, 0)]
            return stream, SolverResult(coef, "direct", intercept=coef[:, 0], history=history)
        config = settings.config._replace(solver="direct")
        with ThreadPoolContext(statistics.n_features**2):
            result = solve_ridge(
                StatisticsMatrix(statistics, self.fit_intercept), settings.alphas, config
            )
        if not statistics.is_exact:
            result.solver, result.error = "approximate", np.nan
        elif np.any(settings.get_min_penalty(statistics) < stream.min_penalty):
            result.error, result.status = 1.0, TerminationStatus.PRECISION_LOST
        result.history = [EpochRecord(result.history[-1].mse, result.error, statistics.n_samples)]
        # A full anchor's rows, and the chunk that did not fit, are still an online loop.
        is_frequent = self.n_buffered <= 2 * count_anchor_rows(statistics.n_features)
        return replace(stream, can_anchor=is_frequent and result.has_converged(config.tol)), result

    def add_rows(
        self, matrix: DesignMatrix, settings: StreamSettings, decay: float = 1.0
    ) -> "GramStream":
        """Merge `matrix`, after multiplying the earlier rows' weights by `decay`."""
        matrix = settings.config.measure_columns(matrix.center(EXACT_GRAM))
        stream = self._add_statistics(matrix.statistics, matrix, settings, decay)
        sums = sum_decay_factors(matrix, matrix.statistics.n_samples, settings.half_life)
        n_rows = self.n_rows + matrix.shape.n_samples
        return replace(stream, n_rows=n_rows, decay_sums=stream.decay_sums + sums)

    def _add_statistics(
        self,
        chunk: SufficientStatistics,
        rows: DesignMatrix | None,
        settings: StreamSettings,
        decay: float,
    ) -> "GramStream":
        """`rows` are those of `chunk`, if they can be read again for an accurate factor."""
        previous = [] if self.statistics is None else [self.statistics.scale_weights(decay)]
        merged = merge_statistics([*map(convert_to_gram, previous), convert_to_gram(chunk)])
        if not merged.sum_squares.sum() < np.inf:
            raise_not_finite(np.empty(0), np.empty(0))
        penalty, min_penalty = (
            settings.get_min_penalty(merged),
            decay * self.min_penalty,
        )
        max_sum_squares, assumed = self.max_sum_squares, self.assumed_penalty
        if merged.n_samples * merged.n_features**2 <= MAX_FREE_QR_FLOPS:
            max_sum_squares, assumed = None, 0.0
        elif (
            max_sum_squares is None
            or np.any(penalty < assumed)
            or (merged.sum_squares > decay * max_sum_squares).any()
        ):
            max_sum_squares, assumed = compute_max_sum_squares(merged, penalty), penalty
        else:
            max_sum_squares = decay * max_sum_squares
        if max_sum_squares is None:
            if rows is not None and chunk.factor is None:
                chunk = chunk._replace(gram=None, factor=rows.compute_factor())
            parts, required_penalties = zip(
                *map(convert_to_factor, [*previous, chunk]), strict=True
            )
            min_penalty = reduce(np.maximum, required_penalties, min_penalty)
            merged = merge_statistics(parts)
        # Rebuilt from its saved form, so that a loaded model continues bit for bit.
        merged = statistics_from_dict(statistics_to_dict(merged))
        stream = GramStream(
            self.fit_intercept,
            merged,
            max_sum_squares,
            assumed,
            min_penalty,
            self.settings,
            n_rows=self.n_rows,
            decay_sums=self.decay_sums * [decay, decay**2],
        )
        alphas = settings.alphas * settings.config.get_alpha_scale(merged.total_weight)
        if settings.config.positive:  # a constrained model has no such posterior
            return stream
        return replace(stream, alphas=alphas, penalty_factor=settings.get_penalty_factor(merged))

    def get_coef_reader(self) -> CoefReader | None:
        return self.online

    def get_chunk_record(self) -> EpochRecord | None:
        if self.online is None:
            return None
        return EpochRecord(
            np.nan, np.nan, len(self.buffer[-1].Y), validation_mse=self.online.chunk_mse
        )

    def copy(self) -> "GramStream":
        """Only the online solution has an array that updates write to."""
        if self.online is None:
            return self
        return replace(
            self, online=self.online._replace(corrections=self.online.corrections.copy())
        )

    def get_curvature_scale(self, coef: Array) -> float:
        return 1.0 if self.statistics is None else estimate_curvature_scale(self.statistics, coef)

    def get_column_sums(self) -> SufficientStatistics:
        statistics = (self if self.estimate else self.flush()).statistics
        assert statistics is not None
        return statistics.drop_products()

    def to_dict(self) -> dict[str, Any]:
        stream = self.flush()
        statistics = stream.statistics
        assert statistics is not None
        if statistics.factor is not None:
            statistics = statistics._replace(
                factor=_rotate_rows(statistics.factor, statistics.n_features)
            )
        return statistics_to_dict(statistics) | {
            "kind": "exact",
            "fit_intercept": self.fit_intercept,
            "capacity": stream.max_sum_squares,
            "capacity_penalty": stream.assumed_penalty,
            "min_penalty": stream.min_penalty,
            "n_rows": stream.n_rows,
            "decay_sums": stream.decay_sums,
            "alphas": stream.alphas,
            "penalty_factor": stream.penalty_factor,
        }

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "GramStream":
        limits = saved["capacity"], saved["capacity_penalty"], saved["min_penalty"]
        fields = {
            name: saved[name] for name in ("alphas", "penalty_factor", "n_rows", "decay_sums")
        }
        return cls(saved["fit_intercept"], statistics_from_dict(saved), *limits, **fields)

    def _follow_chunk(
        self, chunk: Chunk, settings: StreamSettings, was_read: bool
    ) -> OnlineSolution | None:
        """Return the online solution with `chunk`. Only reading the model starts one."""
        online, statistics = self.online, self.statistics
        if was_read and self.can_anchor and statistics and not self.buffer:
            if 2 * len(chunk.Y) > count_anchor_rows(statistics.n_features):
                return None
            with ThreadPoolContext(statistics.n_features**2):
                online = OnlineSolution.from_statistics(statistics, settings)
        return online and online.add_rows(chunk, settings)

    def _may_lose_precision(self, settings: StreamSettings) -> bool:
        """Return whether the next solve may warn, which the call itself must then do."""
        if (statistics := self.statistics) is None:
            return False
        penalty = settings.get_min_penalty(statistics)
        is_unchecked = statistics.gram is not None and self.max_sum_squares is None
        is_lower = (penalty < self.assumed_penalty) | (penalty < self.min_penalty)
        return is_unchecked or bool(np.count_nonzero(is_lower))

    def flush(self) -> "GramStream":
        """Return the state whose `statistics` include the buffered rows."""
        if self.estimate and self.statistics:
            return replace(self, statistics=self.estimate.complete(self.statistics), estimate=None)
        if not self.buffer:
            return self
        assert self.settings is not None
        chunk, decay = self.settings.forget(_concatenate_chunks(self.buffer))
        with ThreadPoolContext(chunk.X.size + math.prod(chunk.Y.shape) + chunk.X.shape[1] ** 2):
            return self.add_rows(LocalMatrix(*chunk, self.fit_intercept), self.settings, decay)


def _rotate_rows(factor: Array, n_features: int) -> Array:
    """Return a triangular factor. Few rows are their own factor, and must stay out of a file."""
    if not np.tril(factor[:, :n_features], -1).any():
        return factor
    columns = np.flatnonzero(factor.any(axis=0))  # a column of zeros would leave a row as it is
    return scatter_columns(np.linalg.qr(factor[:, columns], mode="r"), columns, factor.shape[1])


def _copy_for_buffer(chunk: Chunk) -> Chunk | None:
    """Return a float64 copy, or None if a value could make the deferred solve raise an error."""
    X, Y, weights = chunk
    is_dense = isinstance(X, np.ndarray)
    if is_dense:
        X = np.array(X, np.float64)
    else:  # `astype` would sort the caller's indices
        arrays = X.data[: X.nnz].astype(np.float64), X.indices[: X.nnz].copy(), X.indptr.copy()
        X = sp.csr_array(arrays, X.shape)
    values = X.ravel("K") if is_dense else X.data
    max_weight = 1.0 if weights is None else max(float(weights.max()), 1.0)
    squares = float(np.einsum("i,i", values, values) + np.vdot(Y, Y))  # X would wake BLAS threads
    if not squares * max_weight < MAX_BUFFER_SQUARES:
        return None
    return Chunk(X, Y.copy(), None if weights is None else weights.copy())


def _concatenate_chunks(chunks: tuple[Chunk, ...]) -> Chunk:
    if len(chunks) == 1:
        return chunks[0]
    parts = [chunk.X for chunk in chunks]
    if all(map(sp.issparse, parts)):
        X = sp.vstack(parts, format="csr", dtype=np.float64)
    else:
        X = np.concatenate([p.toarray() if sp.issparse(p) else p for p in parts], dtype=np.float64)
    weights = None
    if any(chunk.weights is not None for chunk in chunks):
        weights = np.concatenate([np.ones(len(Y)) if w is None else w for _, Y, w in chunks])
    return Chunk(X, np.concatenate([chunk.Y for chunk in chunks]), weights)
