"""Blocks of a CSR matrix, read by compiled kernels and centered implicitly.

Implicit zeros cannot be shifted, so a column's origin stays zero unless the column is stored in
every row. Only such a column can lie far from zero, as timestamps do.
"""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..._runtime import raise_if_cancelled
from ..._types import Array, Matrix
from ..class_targets import iter_target_batches
from ..row_block import MAX_CANCELLATION, RowBlock
from ..rows.access import as_readonly, as_readonly_or_empty, as_row_source
from ..statistics import GramSpec, SufficientStatistics
from ..tile_products import fill_lower_triangle
from . import kernels

# Above MAX_DENSITY and MIN_DENSE_ROW_LENGTH, BLAS on dense tiles is faster than products of
# entries.
MAX_DENSITY, MIN_DENSE_ROW_LENGTH = 0.15, 32
# Products of entries between two checks for Ctrl-C: about a fifth of a second.
PRODUCTS_PER_CALL = 2**27


def sum_duplicates(X: Matrix) -> Matrix:
    """Return X itself, or a copy if it has duplicate entries. Their order does not matter."""
    source = as_row_source(X)
    # The first test allocates nothing of the width, which a stream's small chunks cannot afford.
    if not kernels.is_sorted(source) and kernels.has_duplicates(
        source, np.zeros(X.shape[1], X.indptr.dtype)
    ):
        X = sp.csr_array((X.data, X.indices, X.indptr), X.shape, copy=True)
        X.sum_duplicates()
    return X


class SparseBlock(RowBlock):
    @cached_property
    def _rows(self) -> tuple[Any, Array | None]:
        """The row source and its origin. None is faster than an origin of zeros."""
        origin = self.origin[: self.n_features]
        return as_row_source(self.X), origin if origin.any() else None

    def _get_targets(self, columns: Array | slice) -> tuple[Array, Array, Array]:
        """Return some columns of Y with their origin, and the weights."""
        Y, y_origin = self.Y[:, columns], self.origin[self.n_features :][columns]
        return as_readonly(np.ascontiguousarray(Y)), y_origin, as_readonly_or_empty(self.weights)

    def count_entries(self) -> Array:
        counts, weights = np.zeros(self.n_features, np.intp), as_readonly_or_empty(self.weights)
        kernels.count_entries(self._rows[0], weights, self.start, self.stop, counts)
        return counts

    def _select_shiftable(self, is_far: Array) -> Array:
        """Return the mask `is_far` (d + k,) without the columns that have implicit zeros."""
        is_shiftable = is_far.copy()
        if is_far[: self.n_features].any():
            is_shiftable[: self.n_features] &= self.count_entries() == self.count_rows()
        return is_shiftable

    def _find_heaviest_row(self) -> int:
        if self.weights is None:
            return self.start
        return self.start + int(self.weights[self.start : self.stop].argmax())

    def _guess_origin(self) -> Array:
        origin = np.zeros(len(self.origin))
        origin[self.n_features :] = self.Y[self._find_heaviest_row()]
        return origin

    def _move_origin(self, statistics: SufficientStatistics, is_far: Array) -> Array | None:
        is_shiftable = self._select_shiftable(is_far)
        # First a stored value, so that a constant column is centered to exactly zero.
        row = self._find_heaviest_row()
        stored = np.concatenate([self._read_rows(slice(row, row + 1))[0], self.Y[row]])
        moved = np.where(self.origin == 0, stored, statistics.mean)
        return np.where(is_shiftable, moved, self.origin) if is_shiftable.any() else None

    def _select_origin(self, statistics: SufficientStatistics) -> Array:
        mean = statistics.mean
        is_far = statistics.total_weight * mean**2 > MAX_CANCELLATION * statistics.sum_squares
        is_far[self.n_features :] = True
        return np.where(self._select_shiftable(is_far), mean, 0.0)

    def _add_moments(self, moments: Array) -> None:
        for batch in iter_target_batches(self.Y, len(moments) - 2):
            cross_products = moments[2:][batch]
            transposed = np.zeros((self.n_features, len(cross_products) + 2))
            kernels.add_moments(
                *self._rows, self._get_targets(batch), self.start, self.stop, transposed
            )
            cross_products += transposed.T[2:]
        moments[:2] += transposed.T[:2]

    def _sum_products(self) -> Array:
        d, n_targets = self.n_features, self.Y.shape[1]
        moments = np.zeros((n_targets + 2, d))
        products = np.zeros((d + 1 + n_targets, d + 1))
        products[: d + 1] = self._sum_hashed_products(GramSpec(), moments)
        products[d:, :d] = moments[1:]
        products[np.arange(d), np.arange(d)] = moments[0]
        return products

    def _sum_hashed_products(self, spec: GramSpec, moments: Array | None) -> Array:
        """Return the exact products, since hashing would make the rows dense."""
        if moments is not None:
            self._add_moments(moments)
        return self._sum_column_products(np.arange(self.n_features))

    def _sum_column_products(self, columns: Array) -> Array:
        indptr = self.X.indptr
        row_length = int(indptr[self.stop] - indptr[self.start]) / (self.stop - self.start)
        if row_length > max(MAX_DENSITY * self.n_features, MIN_DENSE_ROW_LENGTH):
            return super()._sum_column_products(columns)
        positions = np.full(self.n_features, -1, np.int32)
        positions[columns] = np.arange(len(columns))
        products, weights = np.zeros((len(columns) + 1,) * 2), as_readonly_or_empty(self.weights)
        step = int(PRODUCTS_PER_CALL / (row_length**2 + 1)) + 1
        for start in range(self.start, self.stop, step):
            raise_if_cancelled()
            rows = start, min(start + step, self.stop)
            kernels.add_column_products(*self._rows, weights, rows, positions, products)
        fill_lower_triangle(products)
        return products

    def _hash_rows(self, out: Array, starts: Array, signs: Array, moments: Array | None) -> None:
        rows = np.arange(self.start, self.stop)
        scales = signs.ravel()[: len(rows)] * np.ravel(self._read_weight_roots(rows))
        buckets = np.random.default_rng(self.key).integers(len(out), size=len(rows))
        # With a wider index dtype than X's, the product would copy the indices of X.
        indices = tuple(values.astype(self.X.indices.dtype) for values in (buckets, rows))
        hashing = sp.csr_array((scales, indices), (len(out), self.X.shape[0]))
        out[:, -1] = hashing.sum(axis=1)
        out[:, :-1] = (hashing @ self.X).toarray() - out[:, -1:] * self.origin[: self.n_features]

    def _compute_normal_product(
        self, V: Array, shift: Array, targets: Array, ranges: Array
    ) -> tuple[Array, Array, Array]:
        out = np.zeros(V.shape), np.zeros(len(V)), np.zeros(len(V))
        if isinstance(self.Y, np.ndarray) or not len(targets):
            all_targets = self._get_targets(slice(None if len(targets) else 0))
            kernels.add_normal_product(*self._rows, all_targets, (V, shift, targets), ranges, out)
            return out
        for batch in iter_target_batches(self.Y, len(targets)):
            models = V[batch], shift[batch], np.arange(len(shift[batch]))
            parts = tuple(values[batch] for values in out)
            kernels.add_normal_product(
                *self._rows, self._get_targets(targets[batch]), models, ranges, parts
            )
        return out

    def _multiply_shifted(self, rows: Any, B: Array) -> Array:
        part = self.X[rows].astype(np.float64)
        part.data -= self.origin[part.indices]
        return np.asarray(part @ B)

    def _matmat(self, V: Array) -> Array:
        out = np.empty((len(V), self.stop - self.start))
        kernels.multiply_vectors(*self._rows, self.start, False, V, out)
        return out

    def _rmatmat(self, U: Array) -> Array:
        out, U = np.zeros((len(U), self.n_features)), np.ascontiguousarray(U)
        kernels.multiply_vectors(*self._rows, self.start, True, out, U)
        return out
