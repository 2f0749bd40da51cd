"""Test data that every dtype represents exactly, and converters to each input format."""

import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse as sp

from sklearn_sgdridge import SGDRidge

SOLVERS = ["auto", "direct", "cg", "svrg", "sdca", "sgd"]
SMALL, LARGE, WIDE = (120, 6), (8192, 32), (128, 2048)  # the last two use numba
ALPHA = 300.0


def make_integer_data(shape):
    """Return X of `shape`, with small integers and some all-zero rows and columns, and a 1-D y."""
    rng = np.random.default_rng(0)
    X = rng.integers(1, 10, shape) * (rng.random(shape) < 0.4) * 1.0
    X[[0, 7, -1]] = X[:, [2, -1]] = 0
    return X, X @ rng.normal(size=shape[1]) + rng.normal(size=shape[0]) + 5


def make_estimator(solver):
    return SGDRidge(ALPHA, solver=solver, tol=1e-4 if solver == "sgd" else 1e-8, random_state=0)


def as_readonly(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def as_unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


def make_feature_names(X):
    return [f"x{j}" for j in range(X.shape[1])]


def make_pandas_frame(X, *dtypes):
    types = {name: dtypes[j % len(dtypes)] for j, name in enumerate(make_feature_names(X))}
    return pd.DataFrame(X, columns=make_feature_names(X), index=np.arange(len(X))[::-1]).astype(
        types
    )


def make_polars_frame(X, *dtypes):
    types = {name: dtypes[j % len(dtypes)] for j, name in enumerate(make_feature_names(X))}
    return pl.DataFrame(X, schema=make_feature_names(X), orient="row").cast(types)


def with_int64(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def unsort_indices(X):
    X = sp.csr_array(X[:, ::-1])
    return sp.csr_array((X.data, X.shape[1] - 1 - X.indices, X.indptr), X.shape)


def duplicate_entries(X):
    """Return CSR with non-adjacent duplicate entries, some of which sum to zero."""
    is_split = (X > 3) | (np.arange(X.shape[1]) == 1)
    stacked = sp.csr_array(np.hstack([X - 2.0 * is_split, 2.0 * is_split]))
    return sp.csr_array((stacked.data, stacked.indices % X.shape[1], stacked.indptr), X.shape)


def with_spare_room(X):
    """Return CSR with invalid entries after `indptr[-1]`, which are not part of the matrix."""
    X = sp.csr_array(X)
    X.data, X.indices = np.append(X.data, np.nan), np.append(X.indices, np.int32(10**9))
    return X


def with_arrays(X, convert):
    X.data, X.indices, X.indptr = map(convert, (X.data, X.indices, X.indptr))
    return X


def with_values(X, dtype):
    X = sp.csr_array(X)
    X.data = X.data.astype(dtype)
    return X


# These cover every code path that reads rows, so they are also tested on large data.
LAYOUTS = {
    "row-major": np.ascontiguousarray,
    "column-major": np.asfortranarray,
    "read-only": as_readonly,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": as_unaligned,
    "float32": lambda X: X.astype(np.float32),
    "float16": lambda X: X.astype(np.float16),
    "big-endian": lambda X: X.astype(">f8"),
    "uint8": lambda X: X.astype(np.uint8),
    "pandas": lambda X: make_pandas_frame(X, "float64"),
    "pandas, mixed": lambda X: make_pandas_frame(
        X, "int8", "Float64", "float32", "Int64", "object"
    ),
    "polars, mixed": lambda X: make_polars_frame(X, pl.Int8, pl.Float64, pl.UInt32, pl.Float32),
    "csr": sp.csr_array,
    "csr, int64": with_int64,
    "csr, unsorted": unsort_indices,
    "csr, duplicates": duplicate_entries,
}
OTHERS = {
    "list": np.ndarray.tolist,
    "object": lambda X: X.astype(object),
    "masked, nothing hidden": np.ma.masked_invalid,
    "int64": lambda X: X.astype(np.int64),
    "long double": lambda X: X.astype(np.longdouble),
    "big-endian float32": lambda X: X.astype(">f4"),
    "big-endian int64": lambda X: X.astype(">i8"),
    "pandas, nullable": lambda X: make_pandas_frame(X, "Int32", "UInt8"),
    "pandas, categorical": lambda X: make_pandas_frame(X, "category", "float64"),
    "pandas, sparse": lambda X: make_pandas_frame(X, pd.SparseDtype(float, 0.0)),
    "pandas, sparse and dense": lambda X: make_pandas_frame(
        X, pd.SparseDtype(float, 0.0), pd.SparseDtype(int, 0), "Int64", pd.SparseDtype(float, 3.0)
    ),
    "polars": lambda X: make_polars_frame(X, pl.Float64),
    "csr, spare room": with_spare_room,
    "csr, read-only": lambda X: with_arrays(sp.csr_array(X), as_readonly),
    "csr, read-only duplicates": lambda X: with_arrays(duplicate_entries(X), as_readonly),
    "csr, strided": lambda X: with_arrays(sp.csr_array(X), lambda a: np.repeat(a, 2)[::2]),
    "csr, uint8": lambda X: with_values(X, np.uint8),
    "csr, float16": lambda X: with_values(X, np.float16),
    "csr, big-endian": lambda X: with_values(X, ">f8"),
    "csc, duplicates": lambda X: duplicate_entries(X.T).T,
    "coo, duplicates": lambda X: duplicate_entries(X).tocoo(),
    "bsr, blocks": lambda X: sp.bsr_array(X, blocksize=(4, 3)),
} | {
    f"{form}_{kind}": getattr(sp, f"{form}_{kind}")
    for form in ("csr", "csc", "coo", "bsr", "lil", "dok", "dia")
    for kind in ("array", "matrix")
}
FORMS = LAYOUTS | OTHERS
