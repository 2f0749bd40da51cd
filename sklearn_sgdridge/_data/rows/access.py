"""How kernels access single rows, in the same way for dense and sparse data.

A row source is a 2-D array or the `(data, indices, indptr)` of a CSR matrix. Each accessor is
compiled for one or the other, so a loop over `get_row_range` and `get_entry` serves both. The
plain Python bodies run under NUMBA_DISABLE_JIT=1.
"""

from functools import wraps
from typing import Any

import numpy as np

from ..._runtime.jit import compile_helper  # isort: split

import numba
from llvmlite import ir
from numba.extending import intrinsic, overload, register_jitable

from ..._runtime.jit import VectorEmitter
from ..._types import Array, Matrix

type RowSource = Any
CACHE_LINE_BYTES = 64
# Shuffled rows miss the cache. Prefetching this many rows ahead hides the latency.
PREFETCH_DISTANCE = 4
# Beyond this many bytes of a row, the hardware prefetcher takes over.
MAX_PREFETCH_BYTES = 1024

# Indexing with an unsigned integer skips the check for a negative index.
unsigned: Any = int if numba.config.DISABLE_JIT else numba.uintp


def as_readonly(array: Array) -> Array:
    """Return a read-only view. Kernels get only these, or writable input would compile twice."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def as_readonly_or_empty(array: Array | None) -> Array:
    """Represent None as an empty vector, so that it compiles no other version of a kernel."""
    return as_readonly(np.empty(0) if array is None else array)


def as_row_source(X: Matrix) -> RowSource:
    if isinstance(X, np.ndarray):
        return as_readonly(X)
    indices, indptr = (as_readonly(a).view(f"u{a.itemsize}") for a in (X.indices, X.indptr))
    return as_readonly(X.data), indices, indptr


def subtract_shift(value: Any, shifts: Array | None, index: int) -> float:
    """Return `value - shifts[index]` in float64. None means zeros, at no cost."""
    return np.float64(value) - (0.0 if shifts is None else shifts[index])


# Compiled without reassociation: the subtraction must precede any sum that it enters.
@overload(subtract_shift, jit_options={"fastmath": False}, strict=False)
def _compile_subtract_shift(value: Any, shifts: Any, index: Any) -> Any:
    if isinstance(shifts, numba.types.NoneType):
        return lambda value, shifts, index: np.float64(value)
    return lambda value, shifts, index: np.float64(value) - shifts[index]


def apply_scale(value: float, scales: Array | None, index: int) -> float:
    """Return `value * scales[index]`. None means ones, at no cost."""
    return value if scales is None else value * scales[index]


@overload(apply_scale, strict=False)
def _compile_apply_scale(value: Any, scales: Any, index: Any) -> Any:
    if isinstance(scales, numba.types.NoneType):
        return lambda value, scales, index: value
    return lambda value, scales, index: value * scales[index]


@register_jitable(fastmath=False)
def compute_weighted_square(weight: float, value: float) -> float:
    """Multiply in this order, so that a zero weight cancels a value whose square overflows."""
    return (weight * value) * value


@register_jitable(fastmath=False)
def add_in_order(total: float, term: float) -> float:
    """Add without reassociation, so that the loop around it is not vectorized."""
    return total + term


def _get_dense_range(X: RowSource, row: int) -> tuple[int, int]:
    return unsigned(0), unsigned(X.shape[1])


def _get_sparse_range(X: RowSource, row: int) -> tuple[int, int]:
    return unsigned(X[2][unsigned(row)]), unsigned(X[2][unsigned(row + 1)])


def _get_dense_entry(X: RowSource, origin: Any, row: int, position: int) -> tuple[int, float]:
    return position, subtract_shift(X[unsigned(row), position], origin, position)


def _get_sparse_entry(X: RowSource, origin: Any, row: int, position: int) -> tuple[int, float]:
    column = unsigned(X[1][position])
    return column, subtract_shift(X[0][position], origin, column)


def _prefetch_dense_row(X: RowSource, row: int) -> None:
    prefetch_bytes(X, row * X.strides[0], min(X.strides[0], MAX_PREFETCH_BYTES))


def _prefetch_sparse_row(X: RowSource, row: int) -> None:
    start, stop = np.intp(X[2][unsigned(row)]), np.intp(X[2][unsigned(row + 1)])
    size = X[0].itemsize
    prefetch_bytes(X[0], start * size, min((stop - start) * size, MAX_PREFETCH_BYTES))
    size = X[1].itemsize
    prefetch_bytes(X[1], start * size, min((stop - start) * size, MAX_PREFETCH_BYTES))


def _dispatch_on_format(dense: Any, sparse: Any) -> Any:
    """Return a function of a row source that runs `dense` or `sparse`, in Python or in a kernel."""

    def accessor(*args: Any) -> Any:
        return (sparse if isinstance(args[0], tuple) else dense)(*args)

    @wraps(dense)  # numba reads the parameter names from the signature
    def select_implementation(X: Any, *args: Any) -> Any:
        return dense if isinstance(X, numba.types.Array) else sparse

    overload(accessor, strict=False)(select_implementation)
    return accessor


# (X, row) -> the range of positions at which the row's entries are stored
get_row_range = _dispatch_on_format(_get_dense_range, _get_sparse_range)
# (X, origin, row, position) -> the entry's column, and its value minus that column's origin
get_entry = _dispatch_on_format(_get_dense_entry, _get_sparse_entry)
# (X, row) -> None
prefetch_row = _dispatch_on_format(_prefetch_dense_row, _prefetch_sparse_row)
prefetch_row_range = _dispatch_on_format(
    lambda X, row: None, lambda X, row: prefetch_bytes(X[2], row * X[2].itemsize, 1)
)


@intrinsic
def _prefetch(context: Any, address: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.inttoptr(args[0], ir.IntType(8).as_pointer())
        VectorEmitter(context, builder).emit_prefetch(pointer)

    return numba.void(numba.uintp), generate_code


def prefetch_bytes(array: Array, offset: int, n_bytes: int) -> None:
    """Start loading bytes of an array into the cache. An address out of bounds cannot fault."""


@overload(prefetch_bytes, strict=False)
def _compile_prefetch_bytes(array: Any, offset: Any, n_bytes: Any) -> Any:
    def implementation(array: Any, offset: Any, n_bytes: Any) -> None:
        address = np.intp(array.ctypes.data) + np.intp(offset)
        for step in range(0, int(n_bytes) + CACHE_LINE_BYTES - 1, CACHE_LINE_BYTES):
            _prefetch(unsigned(address + step))

    return implementation


@compile_helper
def get_shuffled_row(X: RowSource, order: Array, step: int) -> int:
    """Return `order[step]`, and prefetch a later row."""
    last = len(order) - 1  # a branch here would keep numba from removing its reference counting
    prefetch_row_range(X, order[unsigned(min(step + 4 * PREFETCH_DISTANCE, last))])
    prefetch_row(X, order[unsigned(min(step + PREFETCH_DISTANCE, last))])
    return order[unsigned(step)]


@compile_helper
def compute_row_dot(X: RowSource, origin: Array | None, row: int, V: Array, k: int) -> float:
    """Return (X[row] - origin) @ V[k]."""
    total = 0.0
    start, stop = get_row_range(X, row)
    if isinstance(X, tuple):
        # LLVM would gather a plain loop into vectors, which on AVX-512 took up to twice as long.
        while start + unsigned(4) <= stop:
            part = 0.0
            for column, value in _get_four_entries(X, origin, row, start):
                part += value * V[unsigned(k), column]
            total, start = add_in_order(total, part), start + unsigned(4)
        for offset in range(3):
            if start + unsigned(offset) < stop:
                column, value = get_entry(X, origin, row, start + unsigned(offset))
                total += value * V[unsigned(k), column]
    else:
        for position in range(start, stop):
            column, value = get_entry(X, origin, row, position)
            total += value * V[unsigned(k), column]
    return total


@compile_helper
def _get_four_entries(X: RowSource, origin: Array | None, row: int, start: int) -> Any:
    return (
        get_entry(X, origin, row, start),
        get_entry(X, origin, row, start + unsigned(1)),
        get_entry(X, origin, row, start + unsigned(2)),
        get_entry(X, origin, row, start + unsigned(3)),
    )


@compile_helper
def add_row(X: RowSource, origin: Array | None, row: int, scale: float, V: Array, k: int) -> None:
    """Add scale * (X[row] - origin) to V[k]."""
    add_scaled_row(X, origin, row, scale, None, V, k)


@compile_helper
def add_scaled_row(
    X: RowSource,
    origin: Array | None,
    row: int,
    scale: float,
    factors: Array | None,
    V: Array,
    k: int,
) -> None:
    """Like `add_row`, with each entry multiplied by its column's `factors`."""
    start, stop = get_row_range(X, row)
    # Loading four indices before the four stores takes 40% off a sparse update.
    while isinstance(X, tuple) and start + unsigned(4) <= stop:
        for column, value in _get_four_entries(X, origin, row, start):
            V[unsigned(k), column] += apply_scale(scale * value, factors, column)
        start += unsigned(4)
    for position in range(start, stop):
        column, value = get_entry(X, origin, row, position)
        V[unsigned(k), column] += apply_scale(scale * value, factors, column)
