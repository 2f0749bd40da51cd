"""Read a range of rows one cache-sized tile at a time: shifted, weighted and in float64."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._runtime import raise_if_cancelled
from .._types import Array, Matrix

# A tile of this many values stays in a core's L2 cache.
TILE_VALUES = 2**16
# The minimum rows of a tile in a matrix product, so that adding up the products costs little.
GRAM_TILE_ROWS = 1024


class TileReader:
    """An immutable view of rows `start:stop` of X (n, d), Y (n, k) and the weights (n,).

    `weights=None` means all ones. `row_origin` (n,) is given where X is a transposed matrix,
    whose means then belong to the rows.
    """

    def __init__(
        self,
        X: Matrix,
        Y: Array,
        weights: Array | None,
        rows: range,
        row_origin: Array | None = None,
    ) -> None:
        self.X, self.Y, self.weights, self.row_origin = X, Y, weights, row_origin
        self.start, self.stop = rows.start, rows.stop
        self.n_features: int = X.shape[1]
        self.key = rows.start  # gives each block its own random stream
        self.first_row = rows.start  # the index of row `start` among all rows of the matrix

    @cached_property
    def origin(self) -> Array:
        return np.zeros(self.n_features + self.Y.shape[1])

    @cached_property
    def offset(self) -> Array:
        return np.zeros(self.n_features + self.Y.shape[1])

    def with_origin(self, origin: Array, offset: Array | None = None) -> Self:
        """Return a view that subtracts `origin + offset`, each of shape (d + k,)."""
        view = self.with_weights(self.weights)
        view.origin = origin
        if offset is not None:
            view.offset = offset
        return view

    def with_weights(self, weights: Array | None) -> Self:
        """Return an uncentered view with other weights, one for each row of X."""
        view = type(self)(self.X, self.Y, weights, range(self.start, self.stop), self.row_origin)
        view.key, view.first_row = self.key, self.first_row
        return view

    def count_rows(self) -> int:
        """Return the number of rows of nonzero weight."""
        if self.weights is None:
            return self.stop - self.start
        return int(np.count_nonzero(self.weights[self.start : self.stop]))

    def list_weighted_rows(self) -> Array:
        """Return the indices of the rows of nonzero weight."""
        if self.weights is None:
            return np.arange(self.start, self.stop)
        return np.flatnonzero(self.weights[self.start : self.stop]) + self.start

    def read_centered(self, rows: Any = None) -> Array:
        """Return a copy of [X | Y], centered and multiplied by the square root of each weight."""
        if rows is None:
            rows = next(self.iter_tiles(self.stop), slice(0))
        values = np.concatenate([self._read_rows(rows), self.Y[rows]], axis=1, dtype=np.float64)
        values -= self.origin if self.row_origin is None else self.row_origin[rows, None]
        values -= self.offset
        if self.weights is not None:
            values *= self._read_weight_roots(rows)
        return values

    def iter_tiles(self, n_rows: int) -> Iterator[Any]:
        """Yield slices that cover the block, or index arrays that skip rows of zero weight."""
        if self.weights is None or self.weights[self.start : self.stop].all():
            return _split_rows(range(self.start, self.stop), n_rows)
        return _split_rows(self.list_weighted_rows(), n_rows)

    def iter_slices(self, n_vectors: int, ranges: Any = None) -> Iterator[Any]:
        """Yield slices of the block, or indices in `ranges`, for a product with `n_vectors`."""
        n_rows = self._count_slice_rows(n_vectors)
        if ranges is None or len(ranges) == 1:
            start, stop = (self.start, self.stop) if ranges is None else ranges[0]
            return _split_rows(range(start, stop), n_rows)
        # A slice for each short range would cost more than its rows.
        lengths = ranges[:, 1] - ranges[:, 0]
        offsets = np.repeat(ranges[:, 1] - lengths.cumsum(), lengths)
        return _split_rows(np.arange(len(offsets)) + offsets, n_rows)

    def _count_slice_rows(self, n_vectors: int) -> int:
        n_rows = max(
            TILE_VALUES // (self.n_features + n_vectors), min(8 * n_vectors, GRAM_TILE_ROWS)
        )
        return min(n_rows, max(64 * TILE_VALUES // self.n_features, 8))

    def _read_rows(self, rows: Any, columns: Array | None = None) -> Array:
        values = self.X[rows] if columns is None else self.X[rows][:, columns]
        return values if isinstance(values, np.ndarray) else values.toarray()

    def _read_shifted(self, rows: Any, out: Array | None = None) -> Array:
        """Return Z = X - origin."""
        is_transposed = self.row_origin is not None
        origin = self.row_origin[rows, None] if is_transposed else self.origin[: self.n_features]  # type: ignore[index]
        return np.subtract(self._read_rows(rows), origin, out=out, dtype=np.float64)

    def _read_weight_roots(self, rows: Any) -> Any:
        return 1.0 if self.weights is None else np.sqrt(self.weights[rows, None])

    def _read_ones_and_targets(self, rows: Any, out: Array | None = None) -> Array:
        """Return [1 | Y - origin], multiplied by the square root of each weight."""
        targets = self.Y[rows]
        if out is None:
            out = self._allocate_tile(len(targets), targets.shape[1] + 1, np.float64, "C")
        out[:, 0] = 1.0
        np.subtract(targets, self.origin[self.n_features :], out=out[:, 1:])
        if self.weights is not None:
            out *= self._read_weight_roots(rows)
        return out

    def _read_augmented(self, rows: Any, out: Array) -> None:
        """Write [Z | 1 | Y - origin], multiplied by the square root of each weight."""
        values = self._read_shifted(rows, out[:, : self.n_features])
        if self.weights is not None:
            values *= self._read_weight_roots(rows)
        self._read_ones_and_targets(rows, out[:, self.n_features :])

    def _allocate_tile(self, n_rows: int, n_columns: int, dtype: type, order: Any = None) -> Array:
        """Allocate a tile in `order` or that of X, but by column if narrow: NumPy is faster so."""
        is_fortran = isinstance(self.X, np.ndarray) and self.X.flags.f_contiguous
        order = "F" if n_columns < 16 else order or ("F" if is_fortran else "C")
        return np.empty((n_rows, n_columns), dtype, order=order)


def _split_rows(rows: range | Array, n_rows: int) -> Iterator[Any]:
    """Yield up to `n_rows` rows at a time: as slices of a range, or parts of an index array."""
    for start in range(0, len(rows), n_rows):
        raise_if_cancelled()
        part = rows[start : start + n_rows]
        yield slice(part.start, part.stop) if isinstance(part, range) else part
