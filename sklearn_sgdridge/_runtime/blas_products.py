"""Matrix products that add to their output in place and release the GIL.

NumPy's allocate and mirror each result, and SciPy's Python wrappers hold the GIL. So these call
the routines that `scipy.linalg.cython_blas` exports, through ctypes.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from scipy import LowLevelCallable
from scipy.linalg import cython_blas

from .._types import Array

_get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@cache
def _load_routine(name: str) -> tuple[Any, Any]:
    """Return the routine, and the type of its integers."""
    exported = LowLevelCallable.from_cython(cython_blas, name)
    address = _get_pointer(exported.function, exported.signature.encode())
    integer_type = ctypes.c_int if ", int *" in exported.signature else ctypes.c_int64
    return ctypes.CFUNCTYPE(None)(address), integer_type


def _call_routine(name: str, flags: str, sizes: tuple[int, ...], *matrices: Array) -> None:
    """Call a level-3 routine with alpha = beta = 1. The last matrix is its output."""
    *inputs, out = matrices
    routine, integer_type = _load_routine({"f": "s", "d": "d"}[out.dtype.char] + name)
    one = ctypes.byref(np.ctypeslib.as_ctypes_type(out.dtype)(1))

    def convert_matrix(matrix: Array) -> tuple[Any, Any]:
        assert matrix.dtype == out.dtype
        matrix = matrix if _is_row_major(matrix) else matrix.T
        assert _is_row_major(matrix)
        stride = max(matrix.strides[0] // matrix.itemsize, matrix.shape[1])
        return ctypes.c_void_p(matrix.ctypes.data), ctypes.byref(integer_type(stride))

    assert _is_row_major(out)
    routine(
        *[flag.encode() for flag in flags],
        *[ctypes.byref(integer_type(size)) for size in sizes],
        one,
        *[argument for matrix in inputs for argument in convert_matrix(matrix)],
        one,
        *convert_matrix(out),
    )


def _is_row_major(matrix: Array) -> bool:
    return matrix.strides[1] == matrix.itemsize


def add_upper_gram(out: Array, tile: Array) -> None:
    """Add tile' tile to the upper triangle of the row-major `out`."""
    assert out.shape == (tile.shape[1],) * 2
    _call_routine("syrk", "LN" if _is_row_major(tile) else "LT", tile.shape[::-1], tile, out)


def add_product(out: Array, left: Array, right: Array) -> None:
    """Add left' right to the row-major `out`."""
    assert (*out.shape, len(left)) == (left.shape[1], right.shape[1], len(right))
    flags = "TN"[_is_row_major(right)] + "NT"[_is_row_major(left)]
    _call_routine("gemm", flags, (*out.shape[::-1], len(left)), right, left, out)
