"""X times the coefficients, checked for NaN and infinity without a second pass."""

from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from .._types import EPS, TINY, Array, Matrix
from .device.array import DeviceArray, to_host
from .device.prediction import predict_on_device
from .finite import check_finite

# Values of X converted to the dtype of the coefficients at a time: 8 MiB.
CONVERSION_BATCH_VALUES = 2**20


def predict_linear(X: Matrix, coef: Array, intercept: Any) -> Array:
    """Return X @ coef.T + intercept, for X (n, d) and `coef` of shape (d,) or (k, d)."""
    if isinstance(X, DeviceArray):
        return predict_on_device(X, coef, intercept)
    if type(coef) is not np.ndarray or coef.dtype.kind != "f":  # a tensor, or assigned by the user
        coef, intercept = np.asarray(to_host(coef)) * 1.0, to_host(intercept)
    is_dense, step = isinstance(X, np.ndarray), CONVERSION_BATCH_VALUES // X.shape[1] + 1
    with np.errstate(all="ignore"):
        if not is_dense or len(X) <= step or (X.flags.forc and X.dtype == coef.dtype):
            values = X @ coef.T
        else:  # NumPy would first convert the whole of X
            values = np.concatenate([X[i : i + step] @ coef.T for i in range(0, len(X), step)])
        values += intercept
        # NaN or infinity reaches the result, unless BLAS skipped it for a zero coefficient.
        has_zeros = is_dense and np.count_nonzero(coef) < coef.size
        needs_check = has_zeros or not np.isfinite(values.sum())
    if needs_check:
        check_finite(X, "X")
    return values if values.itemsize <= 8 else values.astype(np.float64)


def compute_r2(squared_errors: Array, total_squares: Array) -> Array:
    """Return R². For a constant target it is 1 if exact and else 0, as in `r2_score`."""
    with np.errstate(over="ignore"):
        r2 = 1 - squared_errors / np.maximum(total_squares, TINY)
    return np.where(total_squares > 0, r2, squared_errors == 0)


def compute_score(y: Array, predictions: Array, weights: Array | None) -> float:
    """Return `r2_score`, without its checks where they would pass. They take a millisecond."""
    if y.shape == predictions.shape and len(y) > 1:
        row_weights = np.ones(len(y)) if weights is None else weights
        with np.errstate(all="ignore"):
            mean = row_weights @ y / row_weights.sum()
            squared_errors = row_weights @ (y - predictions) ** 2
            total_squares = row_weights @ (y - mean) ** 2
            # Whether a constant target's squares are zero depends on the rounding of its mean.
            is_ordinary = total_squares > np.maximum(EPS * row_weights.sum() * mean**2, TINY)
            if np.all(is_ordinary & np.isfinite(squared_errors + total_squares)):
                return float(compute_r2(squared_errors, total_squares).mean())
    return float(r2_score(y, predictions, sample_weight=weights))
