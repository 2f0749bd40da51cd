"""`history_`: one entry for each epoch of a fit, or for each call in a stream."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._data import iter_target_batches, predict_linear, to_host
from .._solvers import EpochRecord
from .._types import Array
from .state import Chunk, Stream, compute_mean_square

type SolvedModel = tuple[Array, Any]  # coef_ and intercept_

# A stream's records are the rows of one array, with these columns.
STREAM_FIELDS = "mse", "error", "batch_size", "validation_mse", "n_samples_seen"
# Enough points for a plot, in 10 KiB.
MAX_STREAM_RECORDS = 256
NO_RECORDS = np.empty((0, len(STREAM_FIELDS)))


def build_fit_history(records: Sequence[EpochRecord]) -> dict[str, Array]:
    mse, error, batch_size, objective, validation_mse = zip(*records, strict=True)
    history = {
        "mse": np.array(mse, float),
        "error": np.array(error, float),
        "batch_size": np.array(batch_size, np.int64),
        "objective": np.array(objective, float),
    }
    if not math.isnan(records[0].validation_mse):
        history["validation_mse"] = np.array(validation_mse, float)
    return history


def build_stream_history(records: Array, latest: EpochRecord) -> dict[str, Array]:
    """Return `records` (m, 5) by field. `latest` has the last call's solve, which may be late."""
    columns = records.T.copy()
    columns[:3, -1] = latest[:3]
    history = dict(zip(STREAM_FIELDS, columns, strict=True))
    return history | {name: history[name].astype(np.int64) for name in STREAM_FIELDS[2::2]}


def get_stream_records(history: Mapping[str, Array]) -> Array:
    """Invert `build_stream_history`. The history of a fit gives no records."""
    if "n_samples_seen" not in history:
        return NO_RECORDS
    return np.array([history[name] for name in STREAM_FIELDS]).T


def build_chunk_record(
    stream: Stream, chunk: Chunk, model: SolvedModel | None, is_stale: bool
) -> EpochRecord:
    """Return a call's record before its solve. `stream` has learned `chunk`, and `model` not."""
    if record := stream.get_chunk_record():
        return record
    (X, Y, weights), (n_rows, n_targets) = chunk, chunk.Y.shape
    if is_stale:  # the model before this chunk was never solved
        return EpochRecord(np.nan, np.nan, n_rows)
    mse = 0.0
    for batch in iter_target_batches(Y, n_targets):
        errors = Y[:, batch]
        if model is not None:
            coef = np.atleast_2d(np.asarray(to_host(model[0]), float))[batch]
            intercept = (np.zeros(n_targets) + to_host(model[1]))[batch]
            errors = errors - to_host(predict_linear(X, coef, intercept))
        mse += compute_mean_square(errors, weights) * errors.shape[1] / n_targets
    return EpochRecord(np.nan, np.nan, n_rows, validation_mse=mse)


def summarize_stream_history(history: dict[str, Array]) -> dict[str, Array]:
    """Merge a stream's entries into one, since that of a small chunk describes its rows."""
    if not len(records := get_stream_records(history)):
        return history
    with np.errstate(invalid="ignore"):
        merged = _merge_records(records, 1)
    return build_stream_history(merged, EpochRecord(*merged[0, :3]))


def append_stream_record(records: Array, record: EpochRecord, n_rows: int) -> Array:
    """Return `records` (m, 5) with one more call's, after merging them if they are full."""
    if len(records) == MAX_STREAM_RECORDS:
        records = _merge_records(records, MAX_STREAM_RECORDS // 2)
    n_samples_seen = n_rows + (records[-1, -1] if len(records) else 0)
    return np.concatenate([records, [(*record[:3], record.validation_mse, n_samples_seen)]])


def _merge_records(records: Array, n_bins: int) -> Array:
    """Keep the last record in each of `n_bins` equal ranges of rows, with their mean error."""
    *_, errors, stops = records.T
    bins = np.ceil(stops * n_bins / stops[-1])
    is_last = np.append(bins[1:] > bins[:-1], True)
    groups, merged = np.cumsum(is_last) - is_last, records[is_last]
    sizes = np.where(np.isnan(errors), 0, np.diff(stops, prepend=0))  # NaN marks an unscored chunk
    merged[:, -2] = np.bincount(groups, sizes * np.nan_to_num(errors)) / np.bincount(groups, sizes)
    return merged
