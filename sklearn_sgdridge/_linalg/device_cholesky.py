"""The Cholesky factorization of a Gram matrix that is on a device, computed and kept there."""

from contextlib import nullcontext
from importlib import import_module
from typing import Any

import numpy as np

from .._data import Tensor, get_namespace, to_device, to_host
from .._types import Array


def factorize_on_device(gram: Tensor, penalty: Array | float) -> Tensor | None:
    """Return the lower factor of gram + diag(penalty), or None if it is not positive definite."""
    from array_api_compat import is_cupy_array

    xp = get_namespace(gram)
    matrix = xp.eye(gram.shape[0], dtype=gram.dtype, device=gram.device)
    matrix *= to_device(np.asarray(penalty, np.float64), gram)
    matrix += gram
    # CuPy reports a failure only on request. Other libraries return NaN, or raise their own class.
    context = (
        import_module("cupyx").errstate(linalg="raise") if is_cupy_array(gram) else nullcontext()
    )
    try:
        with context:
            lower = xp.linalg.cholesky(matrix)
    except getattr(xp.linalg, "LinAlgError", np.linalg.LinAlgError):
        return None
    is_definite = xp.all(xp.linalg.diagonal(lower) > 0)
    return lower if is_definite else None


def solve_on_device(lower: Tensor, rhs: Array) -> Array:
    """Solve L L' x = b for each row b of `rhs` (m, size)."""
    forward = _solve_triangular(lower, to_device(rhs, lower).T, is_upper=False)
    return np.ascontiguousarray(to_host(_solve_triangular(lower.T, forward, is_upper=True).T))


def _solve_triangular(matrix: Tensor, rhs: Tensor, is_upper: bool) -> Any:
    """The standard has only the general solver, which factorizes `matrix` again."""
    from array_api_compat import is_cupy_array

    linalg = get_namespace(matrix).linalg
    if is_cupy_array(matrix):
        from cupyx.scipy.linalg import solve_triangular

        return solve_triangular(matrix, rhs, lower=not is_upper)
    if hasattr(linalg, "solve_triangular"):  # PyTorch
        return linalg.solve_triangular(matrix, rhs, upper=is_upper)
    return linalg.solve(matrix, rhs)
