"""Checks of tensors, which stay on their device under `array_api_dispatch`."""

from typing import Any

from sklearn import get_config

from .._data import DeviceArray, Tensor, get_namespace, has_float64, is_tensor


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
