"""X times the coefficients, on the device of X."""

from typing import Any

import numpy as np

from ..finite import check_finite
from .array import DeviceArray, Tensor, get_namespace, has_float64, to_device, to_host

# Predictions from another dtype than that of the coefficients convert X in this many parts.
N_CONVERSION_BATCHES = 32


def predict_on_device(X: DeviceArray, coef: Any, intercept: Any) -> Tensor:
    """Return X @ coef.T + intercept, for X (n, d) and `coef` of shape (d,) or (k, d)."""
    values, xp = X.tensor, get_namespace(X.tensor)
    coef, intercept = to_device(coef, values), to_device(intercept, values)
    is_single = values.dtype == coef.dtype == xp.float32 or not has_float64(values)
    dtype = xp.float32 if is_single else xp.float64
    coef, intercept = xp.astype(coef, dtype, copy=False), xp.astype(intercept, dtype, copy=False)
    coef = coef.T if coef.ndim == 2 else coef
    step = len(X) if values.dtype == dtype else len(X) // N_CONVERSION_BATCHES + 1
    tiles = (X.select(slice(start, start + step)) for start in range(0, len(X), step))
    with np.errstate(all="ignore"):  # some libraries compute with NumPy
        predictions = xp.concat([xp.astype(tile, dtype, copy=False) @ coef for tile in tiles])
        predictions += intercept
        # NaN or infinity reaches the result, unless BLAS skipped it for a zero coefficient.
        if not to_host(xp.isfinite(xp.sum(predictions)) & xp.all(coef != 0)):
            check_finite(X, "X")
    return predictions
