"""Arrays of other array API libraries, and every transfer between their devices and the host.

array-api-compat is imported only once such an array has been passed.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ..._types import Array

type Tensor = Any  # an array of PyTorch, CuPy or another array API library


def is_tensor(values: Any) -> bool:
    is_foreign = not isinstance(values, np.ndarray) and hasattr(type(values), "__dlpack__")
    return is_foreign and hasattr(values, "device")


def get_namespace(values: Tensor) -> Any:
    if isinstance(values, np.ndarray):
        return np
    from array_api_compat import array_namespace

    return array_namespace(values)


def to_host(values: Any) -> Any:
    """Return a tensor as a writable NumPy array, and anything else as it is."""
    if not is_tensor(values):
        return values
    if hasattr(values, "cpu"):  # PyTorch
        return values.numpy(force=True)
    if hasattr(values, "get"):  # CuPy
        return values.get()
    return np.require(np.from_dlpack(values, device="cpu"), requirements="W")  # JAX's is read-only


def to_device(values: Any, reference: Tensor) -> Tensor:
    """Return `values` in the namespace and on the device of `reference`, if that is a tensor."""
    if not is_tensor(reference) or is_on_device(values, reference):
        return values
    # PyTorch takes neither negative strides nor read-only memory.
    values = np.require(to_host(values), requirements=["C", "W"])
    if values.dtype == np.float64 and not has_float64(reference):
        values = values.astype(np.float32)
    return get_namespace(reference).asarray(values, device=reference.device)


def has_float64(reference: Tensor) -> bool:
    """Return whether the device of `reference` can compute in float64."""
    xp = get_namespace(reference)
    if xp.result_type(xp.float64, xp.float64) != xp.float64:  # JAX, where `empty` would only warn
        return False
    try:
        return xp.empty(0, dtype=xp.float64, device=reference.device).dtype == xp.float64
    except (TypeError, ValueError):
        return False


def is_on_device(values: Any, reference: Tensor) -> bool:
    is_same_library = is_tensor(values) and get_namespace(values) is get_namespace(reference)
    return is_same_library and values.device == reference.device


class DeviceArray(NDArrayOperatorsMixin):
    """A tensor that NumPy code can read as a float64 array.

    Indexing transfers only the selected values. Any other NumPy operation transfers all, once.
    """

    dtype = np.dtype(np.float64)

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self.shape = tensor, tuple(tensor.shape)
        self.ndim, self.size = len(self.shape), int(np.prod(self.shape))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        key = key if isinstance(key, tuple) else (key,)
        if sum(np.ndim(index) for index in key) > 1 or any(index is None for index in key):
            return self._host_values[key]
        values = _to_host_float64(self.select(*key))
        return values[tuple(0 if np.isscalar(index) else slice(None) for index in key)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._host_values, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        inputs = tuple(np.asarray(x) if isinstance(x, DeviceArray) else x for x in inputs)
        return getattr(ufunc, method)(*inputs, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'DeviceArray' object has no attribute {name!r}")
        return getattr(self._host_values, name)

    def __reduce__(self) -> Any:
        return self._host_values.__reduce__()

    @property
    def T(self) -> "DeviceArray":
        return DeviceArray(self.tensor.T)

    def reshape(self, *shape: int) -> "DeviceArray":
        return DeviceArray(get_namespace(self.tensor).reshape(self.tensor, shape))

    def diagonal(self) -> Array:
        return _to_host_float64(get_namespace(self.tensor).linalg.diagonal(self.tensor))

    def select(self, *key: Any) -> Tensor:
        """Index each axis by a slice, an integer, or a NumPy vector. No axis is removed."""
        values, xp = self.tensor, get_namespace(self.tensor)
        for axis, index in enumerate(key):
            if isinstance(index, slice):  # the standard leaves bounds beyond the axis undefined
                index = slice(*index.indices(self.shape[axis]))
                values = values[(*[slice(None)] * axis, index, ...)]
            else:
                index = np.atleast_1d(index)
                index = np.flatnonzero(index) if index.dtype == bool else index.astype(np.int64)
                values = xp.take(values, to_device(index, values), axis=axis)
        return values

    def find_extremes(self) -> Array:
        """Return the least and the greatest value, which are NaN if any value is."""
        xp = get_namespace(self.tensor)
        if not xp.isdtype(self.tensor.dtype, "real floating"):
            return np.zeros(2)
        return _to_host_float64(xp.stack([xp.min(self.tensor), xp.max(self.tensor)]))

    @cached_property
    def _host_values(self) -> Array:
        return _to_host_float64(self.tensor)


def is_device_array(values: Any) -> bool:
    return isinstance(values, DeviceArray)


def take_rows(X: Any, rows: Any) -> Any:
    """Return `X[rows]`, which for a `DeviceArray` stays on its device."""
    return DeviceArray(X.select(rows)) if isinstance(X, DeviceArray) else X[rows]


def wrap_tensor(values: Any) -> Any:
    return DeviceArray(values) if is_tensor(values) else values


def unwrap_tensor(values: Any) -> Any:
    return values.tensor if isinstance(values, DeviceArray) else values


def sum_squares(values: Any) -> Array:
    """Return the sums of squares along the last axis, computed where `values` are."""
    if isinstance(values := unwrap_tensor(values), np.ndarray):
        return np.vecdot(values, values)
    return to_host(get_namespace(values).sum(values * values, axis=-1))


def _to_host_float64(values: Tensor) -> Array:
    """Convert on the host, since the device may have no float64."""
    xp = get_namespace(values)
    if xp.isdtype(values.dtype, "real floating") and values.dtype != xp.float64:
        values = xp.astype(values, xp.float32, copy=False)  # NumPy has no bfloat16
    return to_host(values).astype(np.float64, copy=False)


def get_host_dtype(values: Any) -> Any:
    """Return the dtype of values on the host. On a device, all but float32 counts as float64."""
    if not isinstance(values, DeviceArray):
        return values.dtype
    is_single = values.tensor.dtype == get_namespace(values.tensor).float32
    return np.dtype(np.float32 if is_single else np.float64)
