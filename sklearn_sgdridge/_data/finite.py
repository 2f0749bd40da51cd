"""Errors for values that cannot be summed."""

from typing import NoReturn

import numpy as np
import scipy.sparse as sp

from .._types import Matrix
from .class_targets import ClassTargets
from .device.array import DeviceArray

# Values checked at a time, which bounds the temporary mask to 1 MiB.
CHECK_BATCH_VALUES = 2**20


def check_finite(values: Matrix, name: str) -> None:
    """Raise a ValueError if the input `name` contains NaN or infinity."""
    if isinstance(values, ClassTargets):
        return
    if isinstance(values, DeviceArray):
        values = values.find_extremes()
    values = values.data[: values.nnz] if sp.issparse(values) else values
    step = CHECK_BATCH_VALUES // max(values[:1].size, 1) + 1
    for start in range(0, len(values), step):
        if not np.isfinite(batch := values[start : start + step]).all():
            kind = "NaN" if np.isnan(batch).any() else "infinity"
            raise ValueError(f"Input {name} contains {kind}.")


def raise_not_finite(X: Matrix, y: Matrix) -> NoReturn:
    """Raise the error that explains why a sum of squares over X and y is not finite."""
    check_finite(X, "X")
    check_finite(y, "y")
    raise ValueError("X or y holds values so large that their squares overflow. Rescale them.")
