"""Convert X, y and sample_weight to the supported layouts, without copying X where possible.

X and y are not checked for NaN and infinity here: the first pass over the rows does that.
"""

import sys
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from .._data import DeviceArray, check_finite, is_device_array, to_device
from .._types import Array, Matrix
from .dataframes import (
    convert_sparse_frame,
    find_non_numeric_column,
    get_pandas_dtypes,
    is_numpy_real,
    is_pandas_sparse,
    reject_lazy_frame,
)
from .sparse import validate_sparse_matrix
from .temporal import reject_temporal
from .tensors import check_float64_support, is_dispatched, validate_device_matrix, validate_tensor


def is_dask(X: Any) -> bool:
    """Return whether X is a Dask collection, without importing Dask."""
    dask = sys.modules.get("dask")
    return dask is not None and hasattr(X, "__dask_graph__") and dask.is_dask_collection(X)


def get_feature_attributes(X: Any, n_features: int) -> dict[str, Any]:
    """Return `n_features_in_` and, if X has string column names, `feature_names_in_`."""
    if isinstance(X, np.ndarray) or sp.issparse(X) or is_dispatched(X):
        return {"n_features_in_": n_features}
    placeholder = BaseEstimator()
    validate_data(placeholder, X, skip_check_array=True)
    return {"n_features_in_": n_features, **vars(placeholder)}


def validate_against_model(model: BaseEstimator, X: Any) -> Matrix:
    """Return `validate_matrix(X)`, after checking X's feature names and count against `model`.

    Unlike `validate_matrix`, this accepts a device without float64, which can predict.
    """
    if type(X) is not np.ndarray:
        reject_lazy_frame(X, "X")
        if hasattr(X, "columns"):
            # Before the conversion, whose error for an unexpected column would be less clear.
            check_features(model, X)
            return validate_matrix(X)
    X = validate_device_matrix(X) if is_dispatched(X) else validate_matrix(X)
    if X.shape[1] != vars(model).get("n_features_in_") or "feature_names_in_" in vars(model):
        check_features(model, X)
    return X


def check_features(model: BaseEstimator, X: Any) -> None:
    """Check the feature names and count of X, of shape (n_samples, n_features), against `model`."""
    validate_data(model, X, reset=False, skip_check_array=True)
    if not hasattr(model, "n_features_in_"):  # coef_ was assigned, not fitted
        n_features = np.shape(model.coef_)[-1]
        if X.shape[1] != n_features:
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(model).__name__} is expecting "
                f"{n_features} features as input."
            )


def validate_matrix(X: Any) -> Matrix:
    """Return X (n_samples, n_features) as a real ndarray or `DeviceArray`, or well-formed CSR."""
    if type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
        return np.asarray(X)
    if sp.issparse(X):
        return validate_sparse_matrix(X)
    if is_dispatched(X):
        X = validate_device_matrix(X)
    if is_device_array(X):
        check_float64_support(X)
        return X
    dtypes = get_pandas_dtypes(X)
    if dtypes and X.ndim == 2:
        if X.size and all(map(is_numpy_real, dtypes)):
            return X.to_numpy(np.result_type(*dtypes))  # a view, if there is only one dtype
        if any(map(is_pandas_sparse, dtypes)):
            reject_temporal(X, "X")
            X = convert_sparse_frame(X, lambda column: _convert_to_float64(column, "X"))
            return validate_matrix(X)
    return _convert_to_array(X, "X", dtype=[np.float64, np.float32])


def validate_targets(y: Any, n_samples: int, X: Matrix = None) -> Array:
    """Return y as a float64 array of shape (n_samples,) or (n_samples, n_targets).

    If X is a `DeviceArray`, so is the result, on the same device.
    """
    check_target_given(y)
    if is_device_array(X):
        y = validate_tensor(y, "y") if is_dispatched(y) else _convert_to_float64(y, "y")
        y = DeviceArray(to_device(y, X.tensor))
    else:
        y = _convert_to_float64(y, "y")
    if y.ndim not in (1, 2) or not y.size:
        raise ValueError(
            f"y must have shape (n_samples,) or (n_samples, n_targets), not {y.shape}."
        )
    check_row_count(len(y), n_samples)
    return y


def check_row_count(n_rows: int, n_samples: int) -> None:
    if n_rows != n_samples:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: [{n_samples}, {n_rows}]"
        )


def check_target_given(y: Any) -> None:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")


def validate_sample_weight(sample_weight: Any, n_samples: int) -> Array | None:
    """Return finite, non-negative float64 weights of shape (n_samples,), or None for None."""
    if sample_weight is None:
        return None
    weights = _convert_to_float64(sample_weight, "sample_weight")
    if not weights.ndim:
        weights = np.full(n_samples, weights)
    if weights.shape != (n_samples,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_samples,)}.")
    if not (weights.min() >= 0 and np.einsum("i->", weights) < np.inf):  # `sum` warns on overflow
        check_finite(weights, "sample_weight")
        problem = "Negative values in" if weights.min() < 0 else "Overflow in the sum of"
        raise ValueError(f"{problem} sample_weight.")
    return weights


def compute_if_dask(values: Any, name: str) -> Any:
    """Return `values` in memory and with its dtype, for use beside an in-memory X."""
    if not is_dask(values):
        return values
    from .dask.row_order import check_row_order  # imports Dask

    check_row_order({"X": None, name: values})
    return values.compute()


def _convert_to_float64(values: Any, name: str) -> Array:
    """Return `values` as a C-contiguous float64 array of the same shape."""
    if isinstance(values, int | float):  # check_array rejects scalars under array API dispatch
        return np.asarray(values, np.float64)
    if type(values) is not np.ndarray or values.dtype.kind not in "biuf":
        values = compute_if_dask(values, name)
        if is_dispatched(values):
            return np.asarray(DeviceArray(validate_tensor(values, name)), order="C")
        if (dtypes := get_pandas_dtypes(values)) and all(map(is_numpy_real, dtypes)):
            return np.asarray(values.to_numpy(np.float64), order="C")
        if any(map(is_pandas_sparse, dtypes)):  # check_array rejects a sparse frame
            reject_temporal(values, name)
            values = values.to_numpy()
        values = _convert_to_array(
            values, name, dtype=np.float64, ensure_2d=False, allow_nd=True, ensure_min_samples=0
        )
    return np.asarray(values, np.float64, order="C")


def _convert_to_array(values: Any, name: str, **options: Any) -> Array:
    """Call `check_array`, rejecting the input that it would misread or report unclearly."""
    reject_lazy_frame(values, name)
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"Input {name} contains masked values, which count as NaN.")
    if isinstance(values, list | tuple) and (array := np.asarray(values)).dtype.kind in "biuf":
        values = array.astype(np.float64, copy=False)  # avoids parsing the list a second time
    reject_temporal(values, name)
    try:
        return check_array(values, ensure_all_finite=False, input_name=name, **options)
    except (TypeError, ValueError) as error:
        if "'NAType'" in str(error):
            raise ValueError(f"Input {name} contains pandas.NA, which counts as NaN.") from None
        if "could not convert string" in str(error):
            column = find_non_numeric_column(values)
            location = "" if column is None else f" in column {column!r}"
            raise ValueError(f"Input {name} must hold numbers{location}: {error}") from None
        raise
