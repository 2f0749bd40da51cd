"""The arguments of `fit`, validated and wrapped in the backend that reads them."""

from typing import Any, NamedTuple

import numpy as np

from .._data import DesignMatrix, LocalMatrix, get_host_dtype, to_device
from .._validation import (
    EncodedLabels,
    get_feature_attributes,
    is_dask,
    is_dispatched,
    validate_matrix,
    validate_sample_weight,
    validate_targets,
)
from .device_attributes import get_device_attributes


class TrainingData(NamedTuple):
    matrix: DesignMatrix
    features: dict[str, Any]  # n_features_in_, any feature_names_in_, and a classifier's classes_
    dtype: Any  # of X
    y_ndim: int


def prepare_training_data(X: Any, y: Any, sample_weight: Any, fit_intercept: bool) -> TrainingData:
    encoding = y.encoding if isinstance(y, EncodedLabels) else None
    if is_dask(X):
        from .._validation.dask import prepare_dask_matrix

        data = TrainingData(*prepare_dask_matrix(X, y, sample_weight, fit_intercept))
    else:
        values = validate_matrix(X)
        n_samples, n_features = values.shape
        if encoding is None:
            Y = validate_targets(y, n_samples, values)
            weights = validate_sample_weight(sample_weight, n_samples)
        else:
            Y, weights = encoding.encode(y.y, sample_weight, n_samples)
        matrix = LocalMatrix.from_arrays(values, Y, weights, fit_intercept)
        features = get_feature_attributes(X, n_features) | get_device_attributes(values)
        data = TrainingData(matrix, features, get_host_dtype(values), Y.ndim)
    if encoding is None:
        return data
    classes = to_device(encoding.classes, y.y) if is_dispatched(y.y) else encoding.classes
    labels = {"classes_": classes, "_is_multilabel": encoding.is_multilabel}
    return data._replace(features=data.features | labels, y_ndim=2)


def count_input_values(X: Any, y: Any) -> float:
    """Return the size of plain arrays, and infinity for input whose size may be costly to find."""
    return X.size + y.size if type(X) is np.ndarray and type(y) is np.ndarray else np.inf
