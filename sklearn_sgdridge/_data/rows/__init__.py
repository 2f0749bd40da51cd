"""Access to single rows, for kernels. Importing this imports numba."""

from .access import (
    RowSource,
    add_row,
    add_scaled_row,
    apply_scale,
    as_readonly,
    as_readonly_or_empty,
    as_row_source,
    compute_row_dot,
    get_entry,
    get_row_range,
    get_shuffled_row,
    prefetch_bytes,
    unsigned,
)
from .sampler import RowSampler

__all__ = [
    "RowSampler",
    "RowSource",
    "add_row",
    "add_scaled_row",
    "apply_scale",
    "as_readonly",
    "as_readonly_or_empty",
    "as_row_source",
    "compute_row_dot",
    "get_entry",
    "get_row_range",
    "get_shuffled_row",
    "prefetch_bytes",
    "unsigned",
]
