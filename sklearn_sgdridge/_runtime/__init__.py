"""The thread pool, BLAS limits, and numba compilation."""

from .blas_products import add_product, add_upper_gram
from .parallel_arrays import add_arrays, add_low_rank, copy_matrix, map_row_slices
from .threads import (
    MIN_THREADED_BLAS_FLOPS,
    ThreadPoolContext,
    get_thread_count,
    parallel_map,
    raise_if_cancelled,
    use_blas_threads,
)

__all__ = [
    "MIN_THREADED_BLAS_FLOPS",
    "ThreadPoolContext",
    "add_arrays",
    "add_low_rank",
    "add_product",
    "add_upper_gram",
    "copy_matrix",
    "get_thread_count",
    "map_row_slices",
    "parallel_map",
    "raise_if_cancelled",
    "use_blas_threads",
]
