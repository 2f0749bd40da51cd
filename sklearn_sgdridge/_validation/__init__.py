"""Converts the caller's input to what `_data` reads, or raises an error that names the cause."""

from .arrays import (
    check_features,
    compute_if_dask,
    get_feature_attributes,
    is_dask,
    validate_against_model,
    validate_matrix,
    validate_sample_weight,
    validate_targets,
)
from .labels import (
    EncodedLabels,
    LabelCounts,
    LabelEncoding,
    build_encoding,
    build_fold_balancer,
    count_labels,
    validate_labels,
)
from .tensors import is_dispatched

__all__ = [
    "EncodedLabels",
    "LabelCounts",
    "LabelEncoding",
    "build_encoding",
    "build_fold_balancer",
    "check_features",
    "compute_if_dask",
    "count_labels",
    "get_feature_attributes",
    "is_dask",
    "is_dispatched",
    "validate_against_model",
    "validate_labels",
    "validate_matrix",
    "validate_sample_weight",
    "validate_targets",
]
