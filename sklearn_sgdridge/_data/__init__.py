"""The only code that reads X. Weights and centering are applied here."""

from .class_targets import (
    MAX_DENSE_VALUES,
    build_class_targets,
    find_class_indices,
    find_strata,
    iter_target_batches,
)
from .column_products import (
    compute_kernel,
    read_columns,
    read_uncentered_columns,
    replace_features,
)
from .design_matrix import DesignMatrix, MatrixShape, add_results
from .device.array import (
    DeviceArray,
    Tensor,
    get_host_dtype,
    get_namespace,
    has_float64,
    is_device_array,
    is_on_device,
    is_tensor,
    sum_squares,
    take_rows,
    to_device,
    to_host,
    unwrap_tensor,
    wrap_tensor,
)
from .finite import check_finite, raise_not_finite
from .local_matrix import LocalMatrix, count_useful_threads, describe_shape, is_kernel_dtype
from .minibatches import Minibatch, create_sampler
from .prediction import CONVERSION_BATCH_VALUES, compute_r2, compute_score, predict_linear
from .row_block import NO_TARGETS, RowBlock
from .statistics import (
    EXACT_GRAM,
    GramSpec,
    SufficientStatistics,
    add_low_rank,
    complete_factor,
    factorize_gram,
    merge_statistics,
)
from .statistics_matrix import StatisticsMatrix
from .tile_reader import GRAM_TILE_ROWS, TILE_VALUES

__all__ = [
    "CONVERSION_BATCH_VALUES",
    "EXACT_GRAM",
    "GRAM_TILE_ROWS",
    "MAX_DENSE_VALUES",
    "NO_TARGETS",
    "TILE_VALUES",
    "DesignMatrix",
    "DeviceArray",
    "GramSpec",
    "LocalMatrix",
    "MatrixShape",
    "Minibatch",
    "RowBlock",
    "StatisticsMatrix",
    "SufficientStatistics",
    "Tensor",
    "add_low_rank",
    "add_results",
    "build_class_targets",
    "check_finite",
    "complete_factor",
    "compute_kernel",
    "compute_r2",
    "compute_score",
    "count_useful_threads",
    "create_sampler",
    "describe_shape",
    "factorize_gram",
    "find_class_indices",
    "find_strata",
    "get_host_dtype",
    "get_namespace",
    "has_float64",
    "is_device_array",
    "is_kernel_dtype",
    "is_on_device",
    "is_tensor",
    "iter_target_batches",
    "merge_statistics",
    "predict_linear",
    "raise_not_finite",
    "read_columns",
    "read_uncentered_columns",
    "replace_features",
    "sum_squares",
    "take_rows",
    "to_device",
    "to_host",
    "unwrap_tensor",
    "wrap_tensor",
]
