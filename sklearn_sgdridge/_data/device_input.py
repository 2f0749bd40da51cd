"""Validation and prediction for tensors, which stay on their device under `array_api_dispatch`."""

import os
import sys
from importlib.util import find_spec
from shutil import which
from typing import Any

import numpy as np
from sklearn import get_config

from .device_array import (
    DeviceArray,
    Tensor,
    get_namespace,
    has_float64,
    is_tensor,
    to_device,
    to_host,
)
from .finite import check_finite

# 512 MiB of float32. On less data, the kernels would need very many fits to amortize compilation.
MIN_FUSED_VALUES = 2**27
# A narrower row leaves most threads of a warp idle, and a wider one does not fit in registers.
MIN_FUSED_FEATURES, MAX_FUSED_FEATURES = 32, 8192
# The oldest NVIDIA GPUs that Triton supports.
MIN_TRITON_CAPABILITY = 8, 0
# Predictions from another dtype than that of the coefficients convert X in this many parts.
N_CONVERSION_BATCHES = 32


def is_dispatched(values: Any) -> bool:
    return is_tensor(values) and get_config()["array_api_dispatch"]


def validate_tensor(values: Tensor, name: str) -> Tensor:
    """Return a dense, real tensor without its autograd history."""
    xp = get_namespace(values)
    if getattr(values, "layout", None) != getattr(xp, "strided", None):
        raise TypeError(f"Input {name} is a sparse tensor. Pass a dense one, or a SciPy matrix.")
    if xp.isdtype(values.dtype, "complex floating"):
        raise ValueError(f"Complex data not supported: {name} has dtype {values.dtype}.")
    return values.detach() if hasattr(values, "detach") else values


def validate_device_matrix(X: Tensor) -> DeviceArray:
    X = validate_tensor(X, "X")
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(
            f"X must have shape (n_samples, n_features), with at least 1 of each, not "
            f"{tuple(X.shape)}."
        )
    return DeviceArray(X)


def check_float64_support(X: DeviceArray) -> None:
    """Raise a ValueError if the device of X has no float64, which fitting needs."""
    if has_float64(X.tensor):
        return
    advice = "Move X to the CPU or to a device with float64."
    if get_namespace(X.tensor).__name__ == "jax.numpy":
        advice = 'Call jax.config.update("jax_enable_x64", True), or pass X as a NumPy array.'
    raise ValueError(
        f"X is on the device {X.tensor.device}, which has no float64. Sums in float32 cannot give "
        f"the exact answer. {advice}"
    )


def get_host_dtype(values: Any) -> Any:
    """Return the dtype of values on the host. On a device, all but float32 counts as float64."""
    if not isinstance(values, DeviceArray):
        return values.dtype
    is_single = values.tensor.dtype == get_namespace(values.tensor).float32
    return np.dtype(np.float32 if is_single else np.float64)


def supports_fused_kernels(X: DeviceArray, n_targets: int) -> bool:
    torch, tensor = sys.modules.get("torch"), X.tensor
    return (
        os.environ.get("SKLEARN_SGDRIDGE_TRITON") == "1"
        and torch is not None
        and isinstance(tensor, torch.Tensor)
        and tensor.is_contiguous()
        and tensor.dtype in (torch.float32, torch.float64)
        and n_targets == 1
        and X.size >= MIN_FUSED_VALUES
        and MIN_FUSED_FEATURES <= X.shape[1] <= MAX_FUSED_FEATURES
        and _is_triton_device(tensor.device)
    )


def _is_triton_device(device: Any) -> bool:
    import torch

    is_nvidia = device.type == "cuda" and torch.version.cuda is not None  # AMD's is "cuda" too
    is_supported = is_nvidia and torch.cuda.get_device_capability(device) >= MIN_TRITON_CAPABILITY
    has_compiler = any(map(which, [os.environ.get("CC", "gcc"), "clang"]))  # Triton needs one
    return is_supported and has_compiler and find_spec("triton") is not None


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
