"""The thread pool, BLAS limits, and numba compilation."""

from .blas_products import add_product, add_upper_gram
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
    "add_product",
    "add_upper_gram",
    "get_thread_count",
    "parallel_map",
    "raise_if_cancelled",
    "use_blas_threads",
]
