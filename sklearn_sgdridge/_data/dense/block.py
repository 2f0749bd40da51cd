"""Blocks of a contiguous array, read by compiled kernels."""

from functools import cached_property
from typing import Any

import numpy as np

from ..._runtime.jit import WIDTH, pad_to_width
from ..._types import Array
from ..row_block import RowBlock
from ..rows.access import as_readonly, as_readonly_or_empty
from . import kernels
from .gram_kernel import sum_narrow_products

# Row-major tiles fit the L1 cache. Column-major ones fit a core's share of the L3 cache, in runs
# of at least 1 KiB: on 100 to 4,000 columns, other sizes took up to twice as long.
ROW_MAJOR_TILE_VALUES, COLUMN_MAJOR_TILE_VALUES = 2**11, 2**19
MIN_COLUMN_MAJOR_ROWS, MAX_COLUMN_MAJOR_ROWS = 128, 1024
# Up to MAX_KERNEL_COLUMNS, the Gram kernel is faster than BLAS. Its tiles fit the L1 cache, but
# have at least MIN_NARROW_TILE_ROWS rows, to pay for the stores of each block of products.
MAX_KERNEL_COLUMNS, MIN_NARROW_TILE_ROWS = 192, 48
# With at least MIN_BLAS_VECTORS, BLAS on shifted copies of tiles is faster than the kernels.
MIN_BLAS_VECTORS = 16
NO_SIGNS = np.empty((0, 0), np.int8)


class DenseBlock(RowBlock):
    @cached_property
    def _layout(self) -> kernels.Layout:
        """The first arguments of every kernel: M, shifts, order, tile_rows."""
        is_row_major = bool(self.X.flags.c_contiguous)
        if self.row_origin is None:
            origin, is_minor = self.origin[: self.n_features], is_row_major
        else:
            origin, is_minor = self.row_origin, not is_row_major
        shifts = (None, origin) if is_minor else (origin, None)
        if not is_row_major:
            tile_rows = max(COLUMN_MAJOR_TILE_VALUES // self.n_features, MIN_COLUMN_MAJOR_ROWS)
            tile_rows = pad_to_width(min(tile_rows, MAX_COLUMN_MAJOR_ROWS))
            return as_readonly(self.X.T), shifts, 0, tile_rows
        tile_rows = max(ROW_MAJOR_TILE_VALUES // self.n_features // 4, 1) * 4
        return as_readonly(self.X), shifts, None, tile_rows

    @cached_property
    def _targets(self) -> kernels.Triple:
        y_origin = self.origin[self.n_features :]
        return as_readonly(self.Y), y_origin, as_readonly_or_empty(self.weights)

    def _allocate_vectors(self, n_vectors: int) -> Array:
        """Return padded zeros, for vectors with one value for each feature."""
        return np.zeros((n_vectors, pad_to_width(self.n_features)))

    def _pad_vectors(self, V: Array) -> Array:
        padded = self._allocate_vectors(len(V))
        padded[:, : self.n_features] = V
        return padded

    def _allocate_scratch(self, n_vectors: int) -> Array:
        """Return zeros, for vectors with one value for each row of a tile."""
        return np.zeros((n_vectors, self._layout[3]))

    def _allocate_tile(self, n_rows: int, n_columns: int, dtype: type, order: Any = None) -> Array:
        """Without `order`, return a view of a padded array, `base`, in the memory order of M."""
        if order is not None:
            return super()._allocate_tile(n_rows, n_columns, dtype, order)
        if self.X.flags.c_contiguous:
            base: Array = np.zeros((pad_to_width(n_rows), pad_to_width(n_columns)), dtype)
            return base[:n_rows, :n_columns]
        return np.zeros((n_columns, pad_to_width(n_rows)), dtype).T[:n_rows]

    def _sum_products(self) -> Array:
        n_columns = len(self.origin) + 1
        if n_columns > MAX_KERNEL_COLUMNS or self.count_rows() < (self.stop - self.start) / 3:
            return super()._sum_products()
        width = pad_to_width(n_columns) | WIDTH  # an odd number of cache lines avoids conflicts
        products = np.zeros((-(-n_columns // 4) * 4, width))
        tile = np.zeros((max(ROW_MAJOR_TILE_VALUES // width, MIN_NARROW_TILE_ROWS), width))
        sum_narrow_products(*self._layout[:3], self._targets, self.start, self.stop, tile, products)
        products = np.tril(products[:n_columns, :n_columns])
        return products + np.tril(products, -1).T

    def _hash_rows(self, out: Array, starts: Array, signs: Array, moments: Array | None) -> None:
        out[:] = 0
        self._accumulate(np.sort(starts), len(out), signs, out, moments)

    def _add_moments(self, moments: Array) -> None:
        if len(moments) >= MIN_BLAS_VECTORS:
            return super()._add_moments(moments)
        scratch = self._allocate_tile(self._layout[3], self.n_features + 1, np.float32)
        self._accumulate(np.array([self.start]), self.stop - self.start, NO_SIGNS, scratch, moments)

    def _accumulate(
        self, starts: Array, n_rows: int, signs: Array, out: Array, moments: Array | None
    ) -> None:
        sums = self._allocate_vectors(3 if moments is None else max(len(moments), 3))
        ranges, arrays = (
            (starts, n_rows, self.stop),
            (self._allocate_scratch(len(sums)), sums, out.base),
        )
        extra_moments = sums[3:] if len(sums) > 3 else None
        kernels.accumulate_rows(*self._layout, self._targets, ranges, signs, arrays, extra_moments)
        if moments is not None:
            moments += sums[: len(moments), : self.n_features]

    def _compute_normal_product(
        self, V: Array, shift: Array, targets: Array, ranges: Array
    ) -> tuple[Array, Array, Array]:
        if len(V) >= MIN_BLAS_VECTORS:
            return super()._compute_normal_product(V, shift, targets, ranges)
        models, scratch = (self._pad_vectors(V), shift, targets), self._allocate_scratch(len(V))
        out = self._allocate_vectors(len(V)), np.zeros(len(V)), np.zeros(len(V))
        kernels.add_normal_product(*self._layout, self._targets, models, ranges, out, scratch)
        return out[0][:, : self.n_features], out[1], out[2]

    def _matmat(self, V: Array) -> Array:
        if len(V) >= MIN_BLAS_VECTORS:
            return super()._matmat(V)
        out, scratch = np.empty((len(V), self.stop - self.start)), self._allocate_scratch(len(V))
        kernels.multiply_vectors(
            *self._layout, self.start, False, self._pad_vectors(V), out, scratch
        )
        return out

    def _rmatmat(self, U: Array) -> Array:
        if len(U) >= MIN_BLAS_VECTORS:
            return super()._rmatmat(U)
        out, U = self._allocate_vectors(len(U)), np.ascontiguousarray(U)
        kernels.multiply_vectors(
            *self._layout, self.start, True, out, U, self._allocate_scratch(len(U))
        )
        return out[:, : self.n_features]
