"""The state behind `partial_fit`: exact statistics, or the per-column sums of SGD steps."""

from .adaptive import AdaptiveStream
from .column_sums import ColumnSums
from .exact import ExactStream
from .forgetting import forget_old_rows
from .persistence import load_stream, save_stream
from .state import Chunk, Stream, StreamSettings
from .update import check_statistics_fit, start_stream_from_fit, update_stream

__all__ = [
    "AdaptiveStream",
    "Chunk",
    "ColumnSums",
    "ExactStream",
    "Stream",
    "StreamSettings",
    "check_statistics_fit",
    "forget_old_rows",
    "load_stream",
    "save_stream",
    "start_stream_from_fit",
    "update_stream",
]
