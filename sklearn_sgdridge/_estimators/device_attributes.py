"""Fitted arrays follow the namespace and device of X, and return to the host to be saved."""

from typing import Any

import numpy as np
from sklearn import get_config

from .._data import is_device_array, is_on_device, is_tensor, to_device, to_host
from .._types import Matrix

# The name of an empty tensor on the device of the training data.
DEVICE_REFERENCE = "_device_reference"
# Labels follow y, and names are strings.
UNMOVED_ATTRIBUTES = "classes_", "feature_names_in_"


def get_device_attributes(X: Matrix) -> dict[str, Any]:
    """Return the attribute that sends the fitted arrays to the device of X, if it has one."""
    is_device = is_device_array(X)
    return {DEVICE_REFERENCE: to_device(np.empty(0), X.tensor)} if is_device else {}


def move_to_device(state: dict[str, Any]) -> dict[str, Any]:
    """Return an estimator's attributes, with the fitted arrays on the device that they name."""
    if (reference := state.get(DEVICE_REFERENCE)) is None:
        return state
    return state | {
        name: to_device(value, reference)
        for name, value in state.items()
        if isinstance(value, np.ndarray | np.floating)
        and name.endswith("_")
        and name not in UNMOVED_ATTRIBUTES
    }


def move_to_host(state: dict[str, Any]) -> dict[str, Any]:
    """Return an estimator's attributes without any tensor."""
    return {
        name: _convert_tensors(value) for name, value in state.items() if name != DEVICE_REFERENCE
    }


def _convert_tensors(value: Any) -> Any:
    """Convert tensors to NumPy, also within parameters such as `class_weight` and `cv`."""
    if type(value) is dict:
        return {key: _convert_tensors(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_convert_tensors, value))
    return to_host(value)[()] if is_tensor(value) else value


def get_host_model(model: Any) -> Any:
    """Return `model`, or a shallow copy with NumPy attributes if it was fitted on a device."""
    if DEVICE_REFERENCE not in getattr(model, "__dict__", ()):
        return model
    duplicate = object.__new__(type(model))
    duplicate.__dict__ = move_to_host(vars(model))
    return duplicate


def check_same_device(model: Any, X: Any, method: str) -> None:
    """Apply scikit-learn's rule to a model on a device. One on the host takes any input."""
    if (reference := vars(model).get(DEVICE_REFERENCE)) is None:
        return
    if (
        is_tensor(reference)
        and get_config()["array_api_dispatch"]
        and not is_on_device(X, reference)
    ):
        raise ValueError(
            f"Inputs passed to {type(model).__name__}.{method}() must use the same namespace and "
            f"the same device as those passed to fit(). Expected {_describe_array(reference)}, "
            f"got {_describe_array(X)}."
        )


def _describe_array(values: Any) -> str:
    return (
        f"{type(values).__module__}.{type(values).__name__} on {getattr(values, 'device', 'cpu')}"
    )
