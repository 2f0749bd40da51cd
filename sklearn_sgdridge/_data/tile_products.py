"""The Gram matrix of rows that are read one tile at a time."""

from collections.abc import Callable, Iterable, Sequence
from itertools import batched

import numpy as np

from .._runtime import add_product, add_upper_gram, get_thread_count, parallel_map, use_blas_threads
from .._types import Array
from .tile_reader import GRAM_TILE_ROWS, TILE_VALUES

# Both sides of a transposed copy of this many rows stay in the cache.
MIRROR_ROWS = 64
# With fewer columns, BLAS is slower than NumPy's dot products of column pairs.
MIN_BLAS_COLUMNS = 8
# With fewer columns, NumPy's product is as fast as one in place, and cheaper to call.
MIN_IN_PLACE_COLUMNS = 128
# Products of this width keep all of BLAS's threads busy.
MIN_THREADED_COLUMNS = 768
# BLAS sums about this many rows in sequence. A product of fewer is slower for each row.
MIN_TILE_ROWS = 384
# Those sequential sums set the rounding in float32. Adding up this many rows' adds little to it.
MAX_FLOAT32_ROWS = 8192


class TileProducts:
    """The sum of T' T[:, :n_kept] over tiles T. Only float64 tiles may omit columns.

    The caller provides `n_buffers` tiles, of `tile_rows` rows at best, to be filled in parallel.
    """

    def __init__(self, n_columns: int, n_kept: int, dtype: type = np.float64) -> None:
        self.n_buffers = get_thread_count() if n_kept >= MIN_THREADED_COLUMNS else 1
        min_rows = GRAM_TILE_ROWS if self.n_buffers == 1 else 2 * GRAM_TILE_ROWS
        n_rows = max(TILE_VALUES // n_columns, min_rows)
        self.tile_rows = max(n_rows // self.n_buffers, MIN_TILE_ROWS)
        if dtype is np.float32:
            self.tile_rows *= 2
        is_in_place = n_columns >= MIN_IN_PLACE_COLUMNS
        self._sum: Array = np.zeros((n_columns, n_kept), dtype if is_in_place else np.float64)

    def compute_sum[T](self, items: Iterable[T], fill_tile: Callable[[T, int], Array]) -> Array:
        """Return the sum over the tiles `fill_tile(item, buffer_index)`."""
        n_columns, n_kept = self._sum.shape
        if n_columns < MIN_IN_PLACE_COLUMNS:
            for item in items:
                tile = fill_tile(item, 0)
                if n_columns < MIN_BLAS_COLUMNS:
                    self._sum += np.vecdot(tile.T[:, None], tile.T[:n_kept])
                else:
                    self._sum += tile.T @ tile[:, :n_kept]
            return self._sum
        total, n_summed, flops = None, 0, 0
        for batch in batched(items, self.n_buffers):
            if n_summed >= MAX_FLOAT32_ROWS and self._sum.dtype == np.float32:
                total, n_summed = self._flush_sum(total), 0
            tiles = parallel_map(lambda job: fill_tile(job[1], job[0]), [*enumerate(batch)])
            n_summed += (n_rows := sum(map(len, tiles)))
            # A short last batch counts as much as the others, whose threads are still awake.
            flops = max(flops, n_rows * self._sum.size)
            with use_blas_threads(flops):
                self._add_tiles(tiles)
        total = self._sum if total is None else self._flush_sum(total)
        fill_lower_triangle(total[:n_kept])
        return total

    def _add_tiles(self, tiles: Sequence[Array]) -> None:
        n_columns, n_kept = self._sum.shape
        for tile in tiles:
            add_upper_gram(self._sum[:n_kept], tile[:, :n_kept])
            if n_kept < n_columns:
                add_product(self._sum[n_kept:], tile[:, n_kept:], tile[:, :n_kept])

    def _flush_sum(self, total: Array | None) -> Array:
        """Move the float32 sum into the float64 `total`, which None leaves to be allocated."""
        total = np.zeros(self._sum.shape) if total is None else total
        total += self._sum
        self._sum[:] = 0
        return total


def fill_lower_triangle(square: Array) -> None:
    for start in range(0, len(square), MIRROR_ROWS):
        rows = slice(start, start + MIRROR_ROWS)
        square[rows, :start] = square[:start, rows].T
        block = square[rows, rows]
        np.copyto(block, block.T, where=np.tri(len(block), k=-1, dtype=bool))
