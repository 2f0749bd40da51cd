"""The state behind `partial_fit`: exact statistics, or the per-column sums of SGD steps."""

from .deferred import DeferredSolve
from .forgetting import compute_row_decay, forget_old_rows, sum_decay_factors, sum_decay_series
from .gram.accuracy import compute_max_sum_squares
from .gram.stream import GramStream
from .history import (
    NO_RECORDS,
    SolvedModel,
    append_stream_record,
    build_chunk_record,
    build_fit_history,
    build_stream_history,
    get_stream_records,
    summarize_stream_history,
)
from .persistence import load_stream, save_stream
from .sgd.column_sums import ColumnSums
from .state import Chunk, Stream, StreamSettings, statistics_from_dict
from .update import check_gram_size, needs_curvature, start_stream_from_fit, update_stream

__all__ = [
    "NO_RECORDS",
    "Chunk",
    "ColumnSums",
    "DeferredSolve",
    "GramStream",
    "SolvedModel",
    "Stream",
    "StreamSettings",
    "append_stream_record",
    "build_chunk_record",
    "build_fit_history",
    "build_stream_history",
    "check_gram_size",
    "compute_max_sum_squares",
    "compute_row_decay",
    "forget_old_rows",
    "get_stream_records",
    "load_stream",
    "needs_curvature",
    "save_stream",
    "start_stream_from_fit",
    "statistics_from_dict",
    "sum_decay_factors",
    "sum_decay_series",
    "summarize_stream_history",
    "update_stream",
]
