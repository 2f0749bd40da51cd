"""A range of rows that one thread or worker reads, with every sum over them in plain NumPy.

`RowBlock` serves small data, for which loading numba would not pay, and layouts that the kernels
do not read. Subclasses replace its private methods with compiled ones. Those read
Z = X - origin; the public methods finish the centering with the small `offset`.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Self

import numpy as np

from .._runtime import raise_if_cancelled
from .._types import EPS, Array
from .finite import raise_not_finite
from .statistics import EXACT_GRAM, GramSpec, SufficientStatistics, add_low_rank, merge_factors
from .tile_products import TileProducts
from .tile_reader import GRAM_TILE_ROWS, TILE_VALUES, TileReader

# Sums about a point this far from the mean, as a ratio of squares, lose three digits.
MAX_CANCELLATION = 1e3
# The median of this many rows is well within a standard deviation of the mean.
N_ORIGIN_SAMPLES = 9
# A minibatch consists of at least MIN_RANGES ranges of adjacent rows, to sample sorted data evenly.
# A range has up to MAX_RANGE_ROWS rows, which are read at nearly the speed of a full pass.
MAX_RANGE_ROWS, MIN_RANGES = 256, 8

NO_TARGETS = np.empty(0, np.intp)


class RowBlock(TileReader):
    def compute_statistics(self, center: bool, spec: GramSpec | None) -> SufficientStatistics:
        """Check the values and sum them in one pass, or again if the origin was far off."""
        block = self.with_origin(self._guess_origin()) if center else self
        statistics = block._sum_rows(center, spec)
        for _ in range(2):
            is_far = statistics.raw_sum_squares > MAX_CANCELLATION * statistics.sum_squares
            origin = block._move_origin(statistics, is_far) if np.count_nonzero(is_far) else None
            if origin is None:
                break
            block = block.with_origin(origin)
            statistics = block._sum_rows(center, spec)
        return statistics

    def center(self, statistics: SufficientStatistics) -> Self:
        """Return a view that subtracts the mean of `statistics` from each row."""
        origin = self._select_origin(statistics)
        return self.with_origin(origin, statistics.origin - origin + statistics.offset)

    def compute_normal_product(
        self, V: Array, targets: Array, ranges: Array | None = None
    ) -> tuple[Array, Array]:
        """For t = X v - y and each row v of V (m, d), return X'St (m, d) and t'St (m,).

        `targets` (m,) indexes the column of Y for each row of V; if empty, y is zero. `ranges`
        (n_ranges, 2) restricts the sums to those (start, stop) rows.
        """
        offset = self.offset[: self.n_features]
        shift = V @ offset
        if len(targets):
            shift -= self.offset[self.n_features + targets]
        if ranges is None:
            ranges = np.array([[self.start, self.stop]])
        product, sums, sum_squares = self._compute_normal_product(V, shift, targets, ranges)
        product -= sums[:, None] * offset
        return product, sum_squares

    def estimate_normal_product(self, V: Array, fraction: float, seed: int) -> Array:
        """Return an unbiased estimate of X'SX v (m, d), from about that fraction of the rows."""
        n_rows = self.stop - self.start
        n_drawn = max(round(fraction * n_rows), 1)
        n_ranges = max(-(-n_drawn // MAX_RANGE_ROWS), min(n_drawn, MIN_RANGES))
        length = n_drawn // n_ranges
        # One range from each stratum, on a grid, so that all rows are equally likely.
        n_cells = max(-(-n_rows // length), 1)
        draws = np.random.default_rng([seed, self.key]).random(n_ranges)
        cells = ((np.arange(n_ranges) + draws) * n_cells / n_ranges).astype(int)
        starts = self.start + length * cells
        ranges = np.column_stack([starts, np.minimum(starts + length, self.stop)])
        return self.compute_normal_product(V, NO_TARGETS, ranges)[0] * (n_cells / n_ranges)

    def matmat(self, V: Array) -> Array:
        """Return X v for each row v of V (m, d), of shape (m, n_rows)."""
        return self._matmat(V) - (V @ self.offset[: self.n_features])[:, None]

    def rmatmat(self, U: Array) -> Array:
        """Return X'u for each row u of U (m, n_rows), of shape (m, d)."""
        product = self._rmatmat(U)
        product -= U.sum(axis=1)[:, None] * self.offset[: self.n_features]
        return product

    def multiply_rows(self, rows: Any, B: Array) -> Array:
        """Return the centered, unweighted `X[rows]` times B (d, m), in the dtype of B."""
        product = self._multiply_shifted(rows, B)
        product -= (self.offset[: self.n_features] @ B).astype(B.dtype)
        return product

    def read_targets(self, rows: Any, targets: slice) -> Array:
        """Return the centered, unweighted `Y[rows, targets]`."""
        d = self.n_features
        return self.Y[rows, targets] - self.origin[d:][targets] - self.offset[d:][targets]

    def project_rows(self, rows: Any, B: Array, C: Array) -> tuple[Any, Any]:
        """Return U = X B and Y - U C' on `rows`, for B (d, r) and C (k, r).

        Both are centered, and multiplied by the square root of each weight.
        """
        loadings, residuals = self.multiply_rows(rows, B), self.read_targets(rows, slice(None))
        residuals -= loadings @ C.T
        if self.weights is not None:
            loadings *= (roots := self._read_weight_roots(rows))
            residuals *= roots
        return loadings, residuals

    def iter_projection_tiles(self, n_rows: int) -> Iterator[Any]:
        """Yield the rows for `project_rows`: `n_rows` at a time if its results are on the host."""
        return self.iter_tiles(n_rows)

    def compute_gram(self, spec: GramSpec, columns: Array | None = None) -> Array:
        """Return X'SX (d, d) as `spec` says, or exactly on the given columns."""
        if columns is not None:
            return self._center_gram(self._sum_column_products(columns), self.offset[columns])
        is_exact = spec == EXACT_GRAM
        products = self._sum_products() if is_exact else self._sum_hashed_products(spec, None)
        return self._center_gram(products, self.offset[: self.n_features])

    def compute_sketch(self, sketch_size: int, seed: int) -> Array:
        """Return the rows added with random signs into an array of shape (sketch_size, d)."""
        starts = np.arange(self.start, self.stop, sketch_size)
        sketch = self._allocate_tile(sketch_size, self.n_features + 1, np.float64)
        rng = np.random.default_rng([seed, self.key])
        self._hash_rows(sketch, starts, _draw_signs(rng, len(starts), sketch_size), None)
        return sketch[:, :-1] - sketch[:, -1:] * self.offset[: self.n_features]

    def compute_factor(self) -> Array:
        """Return the triangular factor of the rows; see `merge_factors`."""
        factor = np.zeros((self.n_features + 1, len(self.origin)))
        for rows in self.iter_tiles(max(TILE_VALUES // len(self.origin), GRAM_TILE_ROWS)):
            factor = merge_factors([factor, self.read_centered(rows)], self.n_features)
        return factor

    def get_matrix_indices(self, rows: Array) -> Array:
        """Return the indices of the block's `rows` among all rows of the matrix."""
        return rows + (self.first_row - self.start)

    def select_own_rows(self, indices: Array) -> Array:
        """Return the block's rows among ascending `indices`, as `get_matrix_indices` takes them."""
        rows = indices - (self.first_row - self.start)
        return rows[slice(*np.searchsorted(rows, [self.start, self.stop]))]

    def count_entries(self) -> Array:
        """Return in how many rows of nonzero weight each column is stored, of shape (d,)."""
        return np.full(self.n_features, self.count_rows())

    def _sum_rows(self, center: bool, spec: GramSpec | None) -> SufficientStatistics:
        d, is_exact = self.n_features, spec == EXACT_GRAM
        products = self._sum_products() if is_exact else None
        if products is not None and len(products) == products.shape[1]:
            weight, columns = float(products[d, d]), _list_data_columns(d, len(products))
            sums, raw_squares = products[d].take(columns), products.diagonal().take(columns)
            cross_products = products[d + 1 :, :d]
        else:
            if products is not None:
                x_squares, x_products = products.diagonal()[:d], products[d:, :d]
            else:
                moments = np.zeros((self.Y.shape[1] + 2, d))
                if spec is not None:
                    products = self._sum_hashed_products(spec, moments)
                else:
                    self._add_moments(moments)
                x_squares, x_products = moments[0], moments[1:]
            weight, y_sums, y_squares = self._sum_targets()
            sums = np.concatenate([x_products[0], y_sums])
            raw_squares, cross_products = np.concatenate([x_squares, y_squares]), x_products[1:]
        if self.row_origin is None and not np.add.reduce(raw_squares) < np.inf:
            raise_not_finite(self.X, self.Y)
        offset = sums / weight if center and weight else np.zeros(len(sums))
        return SufficientStatistics(
            self.count_rows(),
            weight,
            self.origin,
            offset,
            np.maximum(raw_squares - sums * offset, EPS * raw_squares),
            raw_squares,
            cross_products - offset[d:, None] * sums[:d],
            None if products is None else self._center_gram(products, offset[:d]),
            None,
            is_exact,
        )

    def _center_gram(self, products: Array, offset: Array) -> Array:
        """Return the Gram matrix of Z - offset, given that of [Z | 1]."""
        if self.row_origin is not None:  # a transposed matrix has no offset
            return products[: len(offset), : len(offset)].astype(np.float64, order="C")
        d, pair = len(offset), self._pair_with_sums(products, offset)
        return add_low_rank([products[:d, :d]], pair, -pair[::-1])

    def _pair_with_sums(self, products: Array, offset: Array) -> Array:
        """Return the rows a and b (2, d) for which centering subtracts ab' + ba'."""
        d = len(offset)
        return np.array([offset, products[d, :d] - 0.5 * products[d, d] * offset])

    def _sum_targets(self) -> tuple[float, Array, Array]:
        """Return the total weight, and each target's sum and sum of squares."""
        n_targets = self.Y.shape[1]
        weight, sums, squares = 0.0, np.zeros(n_targets), np.zeros(n_targets)
        for rows in self.iter_tiles(TILE_VALUES // (n_targets + 1) + 1):
            tile = self._read_ones_and_targets(rows)
            weight += float(tile[:, 0] @ tile[:, 0])
            sums += tile[:, 0] @ tile[:, 1:]
            squares += np.einsum("ij,ij->j", tile[:, 1:], tile[:, 1:])
        return weight, sums, squares

    def _guess_origin(self) -> Array:
        """Return a median of stored values, so that a constant column is centered to exactly 0."""
        step = max((self.stop - self.start) // N_ORIGIN_SAMPLES, 1)
        rows: Any = slice(self.start, self.stop, step)
        if (weights := self.weights) is not None:  # the heaviest row of each range
            starts = range(self.start, self.stop, step)
            rows = np.array([i + weights[i : min(i + step, self.stop)].argmax() for i in starts])
            rows = rows[weights[rows] > 0]
        sample = np.concatenate([self._read_rows(rows), self.Y[rows]], axis=1, dtype=np.float64)
        sample.sort(axis=0)
        return sample[len(sample) // 2].copy() if len(sample) else self.origin

    def _move_origin(self, statistics: SufficientStatistics, is_far: Array) -> Array | None:
        """Return a better origin for the columns that are far from their mean, if there is one."""
        return statistics.mean

    def _select_origin(self, statistics: SufficientStatistics) -> Array:
        return statistics.mean

    def _sum_products(self) -> Array:
        """Return the Gram matrix of [Z | 1 | Y - origin], less the Y'Y block if that is large."""
        d, n_columns = self.n_features, len(self.origin) + 1
        n_kept = n_columns if self.Y.shape[1] <= max(d // 4, 16) else d + 1
        products = TileProducts(n_columns, n_kept)
        shape = min(products.tile_rows, self.stop - self.start), n_columns
        tiles = [self._allocate_tile(*shape, np.float64) for _ in range(products.n_buffers)]

        def fill_tile(rows: Any, buffer: int) -> Array:
            tile = tiles[buffer][: rows.stop - rows.start if isinstance(rows, slice) else len(rows)]
            self._read_augmented(rows, tile)
            return tile

        return products.compute_sum(self.iter_tiles(products.tile_rows), fill_tile)

    def _sum_column_products(self, columns: Array) -> Array:
        """Return the Gram matrix of [Z[:, columns] | 1]."""
        products = np.zeros((len(columns) + 1,) * 2)
        for rows in self.iter_tiles(max(TILE_VALUES // (self.n_features + 1), GRAM_TILE_ROWS)):
            values = self._read_rows(rows, columns) - self.origin[columns]
            tile = np.column_stack([values, np.ones(len(values))])
            tile *= self._read_weight_roots(rows)
            products += tile.T @ tile
        return products

    def _sum_hashed_products(self, spec: GramSpec, moments: Array | None) -> Array:
        """Return the Gram matrix of [Z | 1] after hashing, and add to `moments` if given.

        A bucket takes one row from each of several ranges drawn from the whole block, so adjacent
        rows, which are often similar, never collide.
        """
        n_columns = self.n_features + 1
        n_buckets = max(-(-(self.stop - self.start) // spec.rows_per_bucket), 1)
        products = TileProducts(n_columns, n_columns, spec.dtype)
        n_buffers = products.n_buffers
        n_tiles = -(-n_buckets // (products.tile_rows * n_buffers)) * n_buffers
        n_rows = -(-n_buckets // n_tiles)
        rng = np.random.default_rng([spec.seed, self.key])
        starts = rng.permutation(np.arange(self.start, self.stop, n_rows))
        signs = _draw_signs(rng, spec.rows_per_bucket, n_rows)
        tiles = [self._allocate_tile(n_rows, n_columns, spec.dtype) for _ in range(n_buffers)]
        sums = None if moments is None else np.zeros((n_buffers, *moments.shape))

        def fill_tile(index: int, buffer: int) -> Array:
            raise_if_cancelled()
            own_sums = None if sums is None else sums[buffer]
            self._hash_rows(tiles[buffer], starts[index::n_tiles].copy(), signs, own_sums)
            return tiles[buffer]

        gram = products.compute_sum(range(n_tiles), fill_tile)
        if moments is not None and sums is not None:
            moments += sums.sum(axis=0)
        return gram

    def _hash_rows(self, out: Array, starts: Array, signs: Array, moments: Array | None) -> None:
        """Set `out` to the signed sum of the ranges of [Z | 1] that begin at `starts`."""
        out[:] = 0
        for start, sign in zip(starts, signs, strict=False):
            rows = slice(start, min(start + len(out), self.stop))
            values, n_rows = self._read_shifted(rows), rows.stop - start
            scale = sign[:n_rows, None] * self._read_weight_roots(rows)
            out[:n_rows, :-1] += values * scale
            out[:n_rows, -1:] += scale
            if moments is not None:
                self._add_tile_moments(rows, values, moments)

    def _add_moments(self, moments: Array) -> None:
        """Add diag(Z'SZ) to the first row of `moments` (k + 2, d), and [1 | Y]'SZ below it."""
        for rows in self.iter_tiles(TILE_VALUES // len(self.origin) + 1):
            self._add_tile_moments(rows, self._read_shifted(rows), moments)

    def _add_tile_moments(self, rows: Any, values: Array, moments: Array) -> None:
        if self.weights is not None:
            values *= self._read_weight_roots(rows)
        moments[1:] += self._read_ones_and_targets(rows).T @ values
        moments[0] += np.einsum("ij,ij->j", values, values)

    def _compute_normal_product(
        self, V: Array, shift: Array, targets: Array, ranges: Array
    ) -> tuple[Array, Array, Array]:
        """For t = Z v - shift - (y - origin), return Z'St, the sum of St, and t'St."""
        product, sums, squares = np.zeros(V.shape), np.zeros(len(V)), np.zeros(len(V))
        for rows in self.iter_slices(len(V), ranges):
            values = self._read_shifted(rows)
            weighted = errors = values @ V.T - shift
            if len(targets):
                errors -= self.Y[rows][:, targets] - self.origin[self.n_features + targets]
            if self.weights is not None:
                errors[self.weights[rows] == 0] = 0  # such a row may have overflowed
                weighted = errors * self.weights[rows, None]
            product += weighted.T @ values
            sums += weighted.sum(axis=0)
            squares += np.einsum("ij,ij->j", weighted, errors)
        return product, sums, squares

    def _multiply_shifted(self, rows: Any, B: Array) -> Array:
        values = self._read_rows(rows)
        shifted = np.empty_like(values, B.dtype)
        return (
            np.subtract(values, self.origin[: self.n_features], out=shifted, dtype=np.float64) @ B
        )

    def _matmat(self, V: Array) -> Array:
        return np.hstack([V @ self._read_shifted(rows).T for rows in self.iter_slices(len(V))])

    def _rmatmat(self, U: Array) -> Array:
        product = np.zeros((len(U), self.n_features))
        for rows in self.iter_slices(len(U)):
            columns = slice(rows.start - self.start, rows.stop - self.start)
            product += U[:, columns] @ self._read_shifted(rows)
        return product


@lru_cache(maxsize=8)
def _list_data_columns(n_features: int, n_columns: int) -> Array:
    """Return the indices in [Z | 1 | Y] of all columns but the ones."""
    return np.delete(np.arange(n_columns), n_features)


def _draw_signs(rng: np.random.Generator, n_ranges: int, n_rows: int) -> Array:
    return rng.integers(2, size=(n_ranges, n_rows), dtype=np.int8) * np.int8(2) - np.int8(1)
