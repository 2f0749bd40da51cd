"""Compilation with numba. Importing this imports numba."""

from .compilation import compile_helper, compile_inline, compile_kernel, compile_vector_helper
from .simd import (
    Shifts,
    add_vector,
    broadcast,
    load_rows,
    load_vector,
    pad_to_width,
    prefetch_entry,
    store_vector,
    sum_elements,
)
from .vector_emitter import WIDTH, VectorEmitter

__all__ = [
    "WIDTH",
    "Shifts",
    "VectorEmitter",
    "add_vector",
    "broadcast",
    "compile_helper",
    "compile_inline",
    "compile_kernel",
    "compile_vector_helper",
    "load_rows",
    "load_vector",
    "pad_to_width",
    "prefetch_entry",
    "store_vector",
    "sum_elements",
]
