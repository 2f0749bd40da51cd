"""Structural checks of SciPy sparse input. The compiled kernels do not check array bounds."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_array

from .._types import Array, Matrix


def validate_sparse_matrix(X: Any) -> Matrix:
    """Return X as a real CSR matrix of shape (n_samples, n_features) with indices in range."""
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported in X.")
    if X.ndim != 2 or 0 in X.shape:
        check_array(X, accept_sparse=True, input_name="X")  # raises scikit-learn's error
    if X.format not in ("csr", "dok"):
        _check_structure(X)  # SciPy's conversions do not check bounds either
    X = X.tocsr()
    _check_structure(X)
    if X.dtype.isnative and (X.dtype.kind in "biu" or X.dtype.char in "fd"):
        return X
    # The kernels support no other dtype, and `X.astype` would sort the caller's indices.
    return sp.csr_array((X.data.astype(np.float64), X.indices, X.indptr), X.shape)


def _check_structure(X: Any) -> None:
    """Raise ValueError unless the index arrays of X are consistent with its data and shape."""
    index_bounds: list[tuple[Array, int]] = []
    if X.format == "lil":
        is_valid = len(X.rows) == X.shape[0] and list(map(len, X.rows)) == list(map(len, X.data))
    elif X.format == "dia":
        is_valid = X.data.ndim == 2 and X.offsets.shape == X.data.shape[:1]
    elif X.format == "coo":
        index_bounds = list(zip((X.row, X.col), X.shape, strict=True))
        is_valid = len(X.row) == len(X.col) == len(X.data)
    else:
        n_major, n_minor = X.shape[::-1] if X.format == "csc" else X.shape
        block_rows, block_columns = getattr(X, "blocksize", (1, 1))
        indptr = X.indptr
        is_valid = (
            _is_index_array(indptr)
            and len(indptr) == n_major // block_rows + 1
            and indptr[0] == 0
            and (indptr[:-1] <= indptr[1:]).all()
            and indptr[-1] <= min(len(X.indices), len(X.data))
        )
        if is_valid:
            index_bounds = [(X.indices[: indptr[-1]], n_minor // block_columns)]
    if not (is_valid and all(_is_index_array(indices) for indices, _ in index_bounds)):
        raise ValueError(
            "The sparse matrix X is malformed: its indptr or indices do not fit its data."
        )
    for indices, bound in index_bounds:
        # As an unsigned integer, a negative index exceeds every bound.
        if indices.view(f"u{indices.itemsize}").max(initial=0) >= bound:
            raise ValueError(f"The sparse matrix X has indices out of range for shape {X.shape}.")


def _is_index_array(array: Array) -> bool:
    return array.dtype.kind in "iu" and array.dtype.isnative and array.ndim == 1
