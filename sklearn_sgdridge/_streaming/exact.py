"""Streams that are merged into sufficient statistics, and so end at the solution of one `fit`.

A call costs its rows times d**2: small chunks are buffered until there are enough rows to pay for
a merge and a solve, or until the model is read.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._data import (
    EXACT_GRAM,
    DesignMatrix,
    LocalMatrix,
    StatisticsMatrix,
    SufficientStatistics,
    merge_statistics,
    raise_not_finite,
)
from .._runtime import ThreadPoolContext
from .._solvers import EpochRecord, SolverResult, TerminationStatus, solve_ridge
from .._types import Array
from .gram_accuracy import compute_max_sum_squares, convert_to_factor, convert_to_gram
from .posterior import Posterior, compute_posterior
from .state import (
    Chunk,
    Stream,
    StreamSettings,
    estimate_curvature_scale,
    statistics_from_dict,
    statistics_to_dict,
)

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


@dataclass(frozen=True, slots=True)
class ExactStream(Stream):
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
    _posterior: list[Posterior] = field(default_factory=list, init=False)  # once computed

    @property
    def is_estimate(self) -> bool:
        return self.statistics is not None and not self.statistics.is_exact

    def is_model_stale(self, n_new_rows: int = 0) -> bool:
        """Return whether the last solve lacks a significant fraction of the rows."""
        n_solved = 0 if self.statistics is None else self.statistics.n_samples
        return self.n_buffered + n_new_rows > MAX_CURRENT_BUFFER_FRACTION * n_solved

    def update(
        self, chunk: Chunk, settings: StreamSettings
    ) -> tuple["ExactStream", SolverResult | None]:
        """Return the state with `chunk`, and the model unless its solve has been deferred."""
        shape = chunk.shape
        n_rows, d = shape.n_samples, shape.n_features
        is_same_decay = self.settings is None or self.settings.half_life == settings.half_life
        max_rows = max(BUFFER_ROWS_PER_FEATURE * d, MIN_BUFFER_VALUES // d)
        max_rows = min(max_rows, MAX_BUFFER_VALUES // d)
        # A large chunk is never copied.
        is_large = n_rows >= max_rows or shape.has_sparse_targets or not shape.is_in_host_memory
        stream = self if is_same_decay and not is_large else self._flush()
        n_buffered = stream.n_buffered + n_rows
        is_full = is_large or n_buffered >= max_rows or len(stream.buffer) == MAX_BUFFER_CHUNKS
        is_solve_cheap = d <= MAX_CHEAP_SOLVE_FEATURES or n_buffered >= BUFFER_ROWS_PER_FEATURE * d
        is_due = is_full or (is_solve_cheap and stream.is_model_stale(n_rows))
        is_due = is_due or stream._may_lose_precision(settings)
        copied = None if is_due else _copy_for_buffer(chunk)
        buffer = (*stream.buffer, copied or chunk)
        stream = replace(
            stream, settings=settings, buffer=buffer, n_buffered=n_buffered, is_checkpoint=True
        )
        return stream.solve() if copied is None else (stream, None)

    def solve(self) -> tuple["ExactStream", SolverResult]:
        stream = self._flush()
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
        elif np.any(settings.get_min_penalty(statistics.total_weight) < stream.min_penalty):
            result.error, result.status = 1.0, TerminationStatus.PRECISION_LOST
        result.history = [EpochRecord(result.history[-1].mse, result.error, statistics.n_samples)]
        return stream, result

    def add_rows(
        self, matrix: DesignMatrix, settings: StreamSettings, decay: float = 1.0
    ) -> "ExactStream":
        """Merge `matrix`, after multiplying the earlier rows' weights by `decay`."""
        matrix = matrix.center(EXACT_GRAM)
        chunk = matrix.statistics
        previous = [] if self.statistics is None else [self.statistics.scale_weights(decay)]
        merged = merge_statistics([*map(convert_to_gram, previous), convert_to_gram(chunk)])
        if not merged.sum_squares.sum() < np.inf:
            raise_not_finite(np.empty(0), np.empty(0))
        penalty, min_penalty = (
            settings.get_min_penalty(merged.total_weight),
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
            factor = matrix.compute_factor() if chunk.factor is None else chunk.factor
            parts = [chunk._replace(gram=None, factor=factor)]
            for part, required_penalty in map(convert_to_factor, previous):
                parts, min_penalty = [part, *parts], np.maximum(min_penalty, required_penalty)
            merged = merge_statistics(parts)
        # Rebuilt from its saved form, so that a loaded model continues bit for bit.
        merged = statistics_from_dict(statistics_to_dict(merged))
        stream = ExactStream(
            self.fit_intercept, merged, max_sum_squares, assumed, min_penalty, self.settings
        )
        alphas = settings.alphas * settings.config.get_alpha_scale(merged.total_weight)
        if settings.config.positive:  # a constrained model has no such posterior
            return stream
        return replace(stream, alphas=alphas, penalty_factor=settings.config.penalty_factor)

    def get_posterior(self) -> Posterior:
        assert self.statistics is not None
        assert self.alphas is not None
        if not self._posterior:
            penalty = self.alphas, self.penalty_factor
            self._posterior.append(compute_posterior(self.statistics, *penalty, self.fit_intercept))
        return self._posterior[0]

    def get_curvature_scale(self, coef: Array) -> float:
        return 1.0 if self.statistics is None else estimate_curvature_scale(self.statistics, coef)

    def get_column_sums(self) -> SufficientStatistics:
        statistics = self._flush().statistics
        assert statistics is not None
        return statistics.drop_products()

    def to_dict(self) -> dict[str, Any]:
        stream = self._flush()
        statistics = stream.statistics
        assert statistics is not None
        if statistics.factor is not None and np.tril(statistics.factor[:, :1], -1).any():
            # Few rows are their own factor. A rotation keeps the rows themselves out of the file.
            statistics = statistics._replace(factor=np.linalg.qr(statistics.factor, mode="r"))
        return statistics_to_dict(statistics) | {
            "kind": "exact",
            "fit_intercept": self.fit_intercept,
            "capacity": stream.max_sum_squares,
            "capacity_penalty": stream.assumed_penalty,
            "min_penalty": stream.min_penalty,
            "alphas": stream.alphas,
            "penalty_factor": stream.penalty_factor,
        }

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "ExactStream":
        limits = saved["capacity"], saved["capacity_penalty"], saved["min_penalty"]
        penalty = {name: saved[name] for name in ("alphas", "penalty_factor")}
        return cls(saved["fit_intercept"], statistics_from_dict(saved), *limits, **penalty)

    def _may_lose_precision(self, settings: StreamSettings) -> bool:
        """Return whether the next solve may warn, which the call itself must then do."""
        if (statistics := self.statistics) is None:
            return False
        penalty = settings.get_min_penalty(statistics.total_weight)
        is_unchecked = statistics.gram is not None and self.max_sum_squares is None
        return is_unchecked or bool(
            np.any(penalty < np.maximum(self.assumed_penalty, self.min_penalty))
        )

    def _flush(self) -> "ExactStream":
        if not self.buffer:
            return self
        assert self.settings is not None
        chunk, decay = self.settings.forget(_concatenate_chunks(self.buffer))
        with ThreadPoolContext(chunk.X.size + math.prod(chunk.Y.shape) + chunk.X.shape[1] ** 2):
            return self.add_rows(LocalMatrix(*chunk, self.fit_intercept), self.settings, decay)


def _copy_for_buffer(chunk: Chunk) -> Chunk | None:
    """Return a float64 copy, or None if a value could make the deferred solve raise an error."""
    X, Y, weights = chunk
    is_dense = isinstance(X, np.ndarray)
    X = np.array(X, np.float64) if is_dense else X[:, :].astype(np.float64)
    values = X.ravel("K") if is_dense else X.data
    max_weight = 1.0 if weights is None else max(float(weights.max()), 1.0)
    squares = float(np.einsum("i,i", values, values) + np.einsum("ij,ij", Y, Y))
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
