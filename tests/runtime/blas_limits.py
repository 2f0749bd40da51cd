"""Read the BLAS thread limits through threadpoolctl."""

import pytest
from threadpoolctl import threadpool_info


def get_blas_limits():
    return {lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"}


requires_blas = pytest.mark.skipif(not get_blas_limits(), reason="threadpoolctl detects no BLAS")
