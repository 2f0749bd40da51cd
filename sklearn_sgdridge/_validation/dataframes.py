"""Inspect and convert DataFrames. No DataFrame library is imported: each is optional."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp

from .._types import Array, Matrix

# CSR takes 12 bytes per entry, so above this density it saves little memory and is slower.
MAX_SPARSE_DENSITY = 0.5


def is_pandas(values: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(values, pandas.DataFrame | pandas.Series)


def get_pandas_dtypes(values: Any) -> set[Any]:
    """Return the distinct dtypes of a pandas DataFrame or Series; none for any other type."""
    if not is_pandas(values):
        return set()
    return set(values.dtypes.tolist()) if values.ndim == 2 else {values.dtype}


def is_numpy_real(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def is_pandas_sparse(dtype: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(dtype, pandas.SparseDtype)


def get_float_dtype(dtypes: Iterable[Any]) -> Any:
    """Return float32 if NumPy promotes the column dtypes to it, and otherwise float64."""
    distinct = {dtype.subtype if is_pandas_sparse(dtype) else dtype for dtype in dtypes}
    is_float32 = all(map(is_numpy_real, distinct)) and np.result_type(*distinct) == np.float32
    return np.float32 if is_float32 else np.float64


def reject_lazy_frame(values: Any, name: str) -> None:
    if nw.dependencies.is_polars_lazyframe(values):
        raise ValueError(f"Input {name} is a polars LazyFrame. Pass {name}.collect() instead.")


def find_non_numeric_column(values: Any) -> Any:
    """Return the name of the first pandas column that cannot be cast to float, or None."""
    for name, column in values.items() if is_pandas(values) and values.ndim == 2 else ():
        try:
            column.astype(np.float64)
        except (TypeError, ValueError):
            return name
    return None


def convert_sparse_frame(X: Any, convert_column: Callable[[Any], Array]) -> Matrix:
    """Return a pandas DataFrame that has sparse columns as CSR, or as an ndarray if mostly dense.

    The result has shape (n_samples, n_features). `convert_column` casts a 1-D array to float64.
    `DataFrame.sparse.to_coo` supports neither dense columns nor a non-zero fill value.
    """
    n_samples, dtype = len(X), get_float_dtype(X.dtypes)
    columns, n_entries = [], 0
    for name, column in X.items():
        array = column.array
        has_fill = is_pandas_sparse(array.dtype) and array.npoints < n_samples
        if has_fill and sys.modules["pandas"].isna(array.fill_value):
            raise ValueError(
                f"Input X contains NaN: it is the fill value of the sparse column {name!r}. "
                "If the omitted entries are zeros, pass X.fillna(0)."
            )
        is_zero_filled = has_fill and array.fill_value == 0
        columns.append((column, is_zero_filled))
        n_entries += array.npoints if is_zero_filled else n_samples

    if n_entries > MAX_SPARSE_DENSITY * X.size:
        dense = np.empty(X.shape, dtype, order="F")
        for index, (column, _) in enumerate(columns):
            dense[:, index] = convert_column(column)
        return dense

    data, indices = [], []
    for column, is_zero_filled in columns:
        if is_zero_filled:
            data.append(convert_column(column.array.sp_values))
            indices.append(column.array.sp_index.indices)
        else:
            values = convert_column(column)
            indices.append(np.flatnonzero(values))
            data.append(values[indices[-1]])
    index_dtype = sp.get_index_dtype(maxval=max(n_entries, *X.shape))
    arrays = (
        np.concatenate(data, dtype=dtype),
        np.concatenate(indices, dtype=index_dtype),
        np.cumsum([0, *map(len, data)], dtype=index_dtype),
    )
    return sp.csc_array(arrays, X.shape).tocsr()
