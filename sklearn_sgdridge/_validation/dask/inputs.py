"""Split Dask input into aligned chunks of rows. Imported only for Dask input."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask.delayed import Delayed

from ..._data import compute_r2
from ..._data.dask import (
    NO_SAMPLES_MESSAGE,
    PERSIST_ADVICE,
    ChunkSizeError,
    DaskMatrix,
    share_between_tasks,
)
from ..._types import Array, Matrix
from ..arrays import (
    check_features,
    check_target_given,
    compute_if_dask,
    get_feature_attributes,
    is_dask,
    validate_matrix,
    validate_sample_weight,
    validate_targets,
)
from ..dataframes import get_float_dtype, is_pandas, reject_lazy_frame
from ..labels import EncodedLabels, LabelCounts, LabelEncoding, count_labels, merge_label_counts
from ..temporal import reject_temporal
from .row_order import check_partition_indexes, check_row_order


def prepare_dask_matrix(
    X: Any, y: Any, sample_weight: Any, fit_intercept: bool
) -> tuple[DaskMatrix, dict[str, Any], Any, int]:
    """Return the design matrix, the feature attributes, the result dtype and `y.ndim`."""
    y, encoding = y if isinstance(y, EncodedLabels) else (y, None)
    schema, y = validate_schema(X), validate_target_schema(y)
    n_features, n_targets = schema.shape[1], 1 if y.ndim == 1 else y.shape[1]
    get_chunks = partial(align_chunks, X, y, sample_weight)
    validate_chunk = partial(_validate_training_chunk, encoding)
    n_targets = encoding.n_targets if encoding else n_targets
    matrix = DaskMatrix(get_chunks, validate_chunk, n_features, n_targets, fit_intercept)
    matrix = matrix.with_chunk_sizes(get_chunk_sizes(X, len(matrix.chunks)))
    return matrix, get_feature_attributes(schema, n_features), get_result_dtype(X), y.ndim


def map_row_chunks(model: Any, X: Any, function: Callable[[Matrix], Array]) -> Any:
    """Return the lazy array of `function`, which maps rows of X to as many rows of output."""
    check_features(model, schema := validate_schema(X))
    empty = function(np.zeros((1, schema.shape[1]), get_result_dtype(X)))[:0]
    shared = share_between_tasks(function, np.size(model.coef_))
    chunks = split_rows(X, optimize=True)
    parts = (dask.delayed(_apply_to_chunk)(chunk, shared, empty) for chunk in chunks)
    shapes = ((size, *empty.shape[1:]) for size in get_chunk_sizes(X, len(chunks)))
    return da.concatenate(
        [
            da.from_delayed(part, shape, empty.dtype)
            for part, shape in zip(parts, shapes, strict=True)
        ]
    )


def count_dask_labels(y: Any, sample_weight: Any) -> LabelCounts:
    """Count the labels of the Dask collection y, in one pass that does not read X."""
    y = validate_target_schema(y)
    if sample_weight is None:
        counts = dask.compute(*map(dask.delayed(_count_chunk_labels), split_rows(y, optimize=True)))
    else:
        counts = _map_aligned_chunks(dask.delayed(_count_weighted_labels), y, y, sample_weight)
    if not (parts := [part for part in counts if part is not None]):
        raise ValueError(NO_SAMPLES_MESSAGE)
    return merge_label_counts(parts)


def average_chunk_scores(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """Return the weighted mean of `model.score` over the chunks, as accuracy is over rows."""
    check_features(model, validate_schema(X))
    shared = dask.delayed(model, traverse=False)

    score_chunk = partial(dask.delayed(_score_chunk), shared)
    scores, weights = np.transpose(_map_aligned_chunks(score_chunk, X, y, sample_weight))
    if not weights.any():
        raise ValueError("sample_weight is zero for every row; at least one must be positive.")
    return float(np.average(scores, weights=weights))


def score_dask(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """Return R², averaged over the targets."""
    check_features(model, validate_schema(X))
    matrix = prepare_dask_matrix(X, y, sample_weight, fit_intercept=True)[0]
    coef = np.array(model.coef_, np.float64, ndmin=2)
    n_features, n_targets = matrix.shape.n_features, matrix.shape.n_targets
    if len(coef) != n_targets:
        raise ValueError(f"y has {n_targets} targets, but the model has {len(coef)}.")
    matrix = matrix.center()
    matrix.check_total_weight()
    squared_errors = matrix.compute_squared_errors(coef, np.arange(n_targets), model.intercept_)
    return float(compute_r2(squared_errors, matrix.statistics.sum_squares[n_features:]).mean())


def align_chunks(X: Any, y: Any, sample_weight: Any, *, measure: bool = False) -> list[Any]:
    """Return one delayed `(X, y, sample_weight)` for each chunk of X's rows.

    The three have shapes (n_rows, n_features), (n_rows,) or (n_rows, n_targets), and (n_rows,);
    `n_rows` may be 0. They keep their dtypes and masks, and their values are not validated.
    A `sample_weight` that is None or a scalar is passed to every chunk.

    Inputs with equally many chunks of unknown size are assumed to be split at the same rows. If
    they are not, computing the result raises ChunkSizeError: call again with `measure=True`,
    which counts the rows of every chunk in an extra pass.
    """
    inputs = {"X": X, "y": validate_target_schema(y)}
    if sample_weight is not None:
        sample_weight = _prepare_input(sample_weight, "sample_weight")
        if sample_weight.ndim:
            inputs["sample_weight"] = sample_weight
    check_row_order({name: values if is_dask(values) else None for name, values in inputs.items()})

    # Optimized separately, each input would get its own copy of the tasks that they share.
    chunks = [split_rows(values, optimize=False) for values in inputs.values()]
    sizes = list(map(get_chunk_sizes, inputs.values(), map(len, chunks)))
    is_size_unknown = np.isnan(sum(map(sum, sizes)))
    if measure or (is_size_unknown and len(set(map(len, chunks))) > 1):
        (sizes,) = dask.compute([list(map(_count_rows, each)) for each in chunks])
        is_size_unknown = False
    if not is_size_unknown:
        row_counts = list(map(sum, sizes))
        if len(set(row_counts)) > 1:
            raise ValueError(
                f"Found input variables with inconsistent numbers of samples: {row_counts}. "
                "If they come from one Dask DataFrame, call persist() on it first."
            )
        chunks = [_rechunk(*pair, sizes[0]) for pair in zip(chunks, sizes, strict=True)]
    if "sample_weight" not in inputs:
        chunks.append([sample_weight] * len(chunks[0]))
    # Slices are concatenated by position, so X's chunks must keep the sizes that were assumed.
    expected_sizes = [None] * len(chunks[0]) if is_size_unknown else sizes[0]
    return list(map(dask.delayed(_combine_chunks), *chunks, expected_sizes))


def validate_schema(X: Any) -> Any:
    """Return an in-memory array or DataFrame of shape (0, n_features) with the columns of X."""
    if not _has_rows(X) or X.ndim != 2 or not X.shape[1] > 0:
        raise ValueError(
            "X must be a Dask array or DataFrame with two dimensions and a known, positive "
            "number of columns."
        )
    schema = _get_schema(X)
    reject_temporal(schema, "X")
    return np.empty((0, X.shape[1]), X.dtype) if isinstance(X, da.Array) else schema


def validate_target_schema(y: Any) -> Any:
    """Return y as a Dask collection or ndarray of shape (n_samples,) or (n_samples, n_targets)."""
    check_target_given(y)
    y = _prepare_input(y, "y")
    if y.ndim != 1 and not (y.ndim == 2 and y.shape[1] > 0):
        raise ValueError(
            "y must have one dimension, or two and a known, positive number of columns."
        )
    return y


def get_result_dtype(X: Any) -> Any:
    """Return the dtype of the coefficients for X: float32 or float64."""
    return get_float_dtype([X.dtype] if isinstance(X, da.Array) else X.dtypes)


def split_rows(values: Any, *, optimize: bool) -> list[Any]:
    """Return the delayed chunks of `values`, each with all columns. An ndarray is one chunk."""
    if isinstance(values, np.ndarray):
        return [values]
    if isinstance(values, da.Array):
        values = values.rechunk(dict.fromkeys(range(1, values.ndim), -1))
        return list(values.to_delayed(optimize_graph=optimize).ravel())
    return list(values.to_delayed(optimize_graph=optimize))


def get_chunk_sizes(values: Any, n_chunks: int) -> list[Any]:
    """Return the row count of each chunk, or NaN where it is unknown.

    `n_chunks` differs from a DataFrame's `npartitions` if the optimizer fused its partitions.
    """
    if isinstance(values, np.ndarray):
        return [len(values)]
    return list(values.chunks[0]) if isinstance(values, da.Array) else [np.nan] * n_chunks


def _has_rows(collection: Any) -> bool:
    """Return whether a Dask collection is an array, DataFrame or Series, and not a scalar."""
    return not isinstance(collection, Delayed) and getattr(collection, "ndim", 0) > 0


def _get_schema(collection: Any) -> Any:
    """Return an empty in-memory object with the column names and dtypes of a Dask collection."""
    if isinstance(collection, da.Array):
        return np.empty(0, collection.dtype)
    from dask.dataframe.utils import make_meta  # imports pandas

    return make_meta(collection)


def _prepare_input(values: Any, name: str) -> Any:
    """Return y or sample_weight as a Dask collection with rows, or as an ndarray."""
    if is_dask(values):
        if _has_rows(values):
            reject_temporal(_get_schema(values), name)
            return values
        is_delayed = isinstance(values, Delayed)
        values = compute_if_dask(values, name) if is_delayed else values.compute()
    reject_lazy_frame(values, name)
    reject_temporal(values, name)
    return np.asanyarray(values)


def _map_aligned_chunks(function: Callable[[Any], Any], X: Any, y: Any, sample_weight: Any) -> Any:
    """Compute the delayed `function` of each `(X, y, sample_weight)` of `align_chunks`."""
    try:
        return dask.compute(*map(function, align_chunks(X, y, sample_weight)))
    except ChunkSizeError:
        return dask.compute(*map(function, align_chunks(X, y, sample_weight, measure=True)))


def _count_chunk_labels(y: Any, sample_weight: Any = None) -> LabelCounts | None:
    return count_labels(y, sample_weight) if y.shape[0] else None


def _count_weighted_labels(chunk: tuple[Any, Any, Any]) -> LabelCounts | None:
    return _count_chunk_labels(*chunk[1:])


def _score_chunk(model: Any, chunk: tuple[Any, Any, Any]) -> tuple[float, float]:
    X, y, sample_weight = chunk
    weights = validate_sample_weight(sample_weight, X.shape[0]) if X.shape[0] else None
    total_weight = X.shape[0] if weights is None else weights.sum()
    return (model.score(X, y, weights) if total_weight else 0.0), total_weight


def _count_rows(chunk: Any) -> Any:
    return len(chunk) if isinstance(chunk, np.ndarray) else dask.delayed(np.shape)(chunk)[0]


def _rechunk(chunks: list[Any], sizes: list[int], new_sizes: list[int]) -> list[Any]:
    """Return the rows of `chunks`, whose row counts are `sizes`, in chunks of `new_sizes` rows."""
    if sizes == new_sizes:
        return chunks
    offsets = np.cumsum([0, *sizes])
    new_chunks = []
    for start, stop in pairwise(np.cumsum([0, *new_sizes])):
        parts = []
        for index in np.flatnonzero((offsets[:-1] < stop) & (offsets[1:] > start)):
            chunk = chunks[index]
            rows = slice(max(start - offsets[index], 0), stop - offsets[index])
            slice_rows = dask.delayed(_slice_rows) if is_dask(chunk) else _slice_rows
            parts.append(slice_rows(chunk, rows, sizes[index]))
        new_chunks.append(parts[0] if len(parts) == 1 else dask.delayed(_concatenate)(*parts))
    return new_chunks


def _slice_rows(chunk: Any, rows: slice, expected_size: int) -> Array:
    _check_chunk_size(chunk, expected_size)
    return np.asanyarray(chunk)[rows]


def _concatenate(*parts: Array) -> Array:
    if any(map(np.ma.isMaskedArray, parts)):
        return np.ma.concatenate(parts)  # np.concatenate drops the masks
    return np.concatenate(parts) if parts else np.empty(0)


def _combine_chunks(X: Any, y: Any, sample_weight: Any, expected_size: int | None) -> Any:
    if expected_size is not None:
        _check_chunk_size(X, expected_size)
    for name, values in ("y", y), ("sample_weight", sample_weight):
        if np.ndim(values):
            _check_chunk_size(values, X.shape[0])
        if is_pandas(X) and is_pandas(values):
            check_partition_indexes(X, values, name)
    return X, y, sample_weight


def _check_chunk_size(chunk: Any, expected_size: int) -> None:
    if chunk.shape[0] != expected_size:
        raise ChunkSizeError(
            f"A Dask chunk has {chunk.shape[0]} rows, expected {expected_size}: its size changes "
            f"between evaluations. {PERSIST_ADVICE}"
        )


def _apply_to_chunk(X: Any, function: Callable[[Matrix], Array], empty: Array) -> Array:
    """Return `function` of one validated chunk of X, like `empty`, its result for no rows."""
    if not X.shape[0]:
        return empty
    return function(_validate_chunk(X)).astype(empty.dtype, copy=False)


def _validate_chunk(X: Any) -> Matrix:
    """Return `validate_matrix(X)`, also for a chunk from the `sparse` package."""
    return validate_matrix(X.tocsr() if hasattr(X, "tocsr") and not sp.issparse(X) else X)


def _validate_training_chunk(
    encoding: LabelEncoding | None, X: Any, y: Any, sample_weight: Any
) -> tuple[Matrix, Array, Array | None]:
    X, n_rows = _validate_chunk(X), X.shape[0]
    if encoding is None:
        return X, validate_targets(y, n_rows), validate_sample_weight(sample_weight, n_rows)
    return X, *encoding.encode(y, sample_weight, n_rows)
