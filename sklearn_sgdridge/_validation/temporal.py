"""Reject dates, times and durations.

Cast to float, their values depend on the time unit, and a null becomes -2**63.
"""

import datetime
import sys
from collections.abc import Iterator
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .dataframes import is_pandas

TEMPORAL_TYPES = datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64


def reject_temporal(values: Any, name: str) -> None:
    """Raise ValueError if `values`, an array-like or DataFrame, has a temporal column."""
    for column, dtype in _iter_temporal_columns(values):
        location = "" if column is None else f" in column {column!r}"
        raise ValueError(
            f"Input {name} has date, time or duration values{location} ({dtype}). Convert them "
            "to numbers in an explicit unit, for example (dates - start) / np.timedelta64(1, 'D') "
            "in NumPy and pandas, or (pl.col(name) - start).dt.total_days() in polars."
        )


def _iter_temporal_columns(values: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the name (or index, or None) and the dtype of each temporal column."""
    if is_pandas(values):
        if values.ndim == 1:
            values = values.to_frame(values.name)
        for index, (name, dtype) in enumerate(values.dtypes.items()):
            if dtype.kind not in "biuf" and _is_temporal(values.iloc[:, index]):
                yield name, dtype
    elif nw.dependencies.is_into_dataframe(values) or nw.dependencies.is_into_series(values):
        frame: Any = nw.from_native(values, allow_series=True)
        frame = frame.to_frame() if isinstance(frame, nw.Series) else frame
        for name, dtype in frame.schema.items():
            if dtype.is_numeric() or dtype in (nw.Boolean, nw.String):
                continue
            # The schema omits the value type of dictionary and object columns.
            if dtype.is_temporal() or _is_temporal(np.asarray(frame[name].to_native())):
                yield name or None, dtype
    elif hasattr(values, "column_names"):  # narwhals does not read an Arrow RecordBatch
        for name, column in zip(values.column_names, values.columns, strict=True):
            if _is_temporal(np.asarray(column)):
                yield name, column.type
    elif _is_temporal(array := np.asarray(values)):
        if array.ndim == 2 and array.dtype == object:
            yield next(j for j, column in enumerate(array.T) if _is_temporal(column)), array.dtype
        else:
            yield None, array.dtype


def _is_temporal(values: Any) -> bool:
    """Return whether an ndarray, or a pandas Series or Index, holds temporal values."""
    pandas, dtype = sys.modules.get("pandas"), values.dtype
    types = (*TEMPORAL_TYPES, pandas.Period) if pandas else TEMPORAL_TYPES
    if issubclass(dtype.type, types):
        return True
    if isinstance(values, np.ndarray) and dtype.names:
        return any(_is_temporal(values[field]) for field in dtype.names)
    if hasattr(dtype, "categories"):
        return _is_temporal(dtype.categories)
    if dtype.kind != "O" or issubclass(dtype.type, str):
        return False
    array = np.asarray(values)
    return any(issubclass(value_type, types) for value_type in set(map(type, array.flat)))
