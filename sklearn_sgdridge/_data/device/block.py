"""A block whose sums are computed on the device of X, in float64, through the array API."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ..._runtime import raise_if_cancelled
from ..._types import Array
from ..row_block import RowBlock
from ..statistics import GramSpec, merge_factors
from ..tile_reader import GRAM_TILE_ROWS
from .array import DeviceArray, Tensor, get_namespace, to_device, to_host
from .products import N_OUTPUT_TILES, ProductSum, multiply_transposed

# Up to five float64 tiles exist at a time. At this fraction of the bytes of X, they take a quarter.
TILE_FRACTION = 1 / 20
# MIN_TILE_VALUES is 2 MiB, which a GPU reads in less time than a call takes. MAX_TILE_VALUES is 512
# MiB.
MIN_TILE_VALUES, MAX_TILE_VALUES = 2**18, 2**26
# The host factorizes a smaller Gram matrix in under a millisecond.
MIN_DEVICE_GRAM_SIZE = 256


class DeviceBlock(RowBlock):
    """X is a `DeviceArray`. Y is one too, or is on the host, as the weights are."""

    def read_centered(self, rows: Any = None) -> Any:
        rows = self._list_tiles(self.stop)[0] if rows is None else rows
        return DeviceArray(self._read_centered_tile(rows))

    def project_rows(self, rows: Any, B: Array, C: Array) -> tuple[Any, Any]:
        values, d = self._read_centered_tile(rows), self.n_features
        loadings = values[:, :d] @ self._upload(B)
        return DeviceArray(loadings), DeviceArray(values[:, d:] - loadings @ self._upload(C).T)

    def iter_projection_tiles(self, n_rows: int) -> Iterator[Any]:
        return self.iter_tiles(-(-self._product_tile_rows // 2))  # the caller holds several more

    def compute_sketch(self, sketch_size: int, seed: int) -> Array:
        starts = np.arange(self.start, self.stop, sketch_size)
        rng = np.random.default_rng([seed, self.key])
        buckets, ones = self._hash_ranges(starts, sketch_size, rng, None)
        return to_host(buckets - ones * self._upload(self.offset[: self.n_features]))

    def compute_factor(self) -> Array:
        xp, factor = self.xp, self._upload(np.zeros((0, len(self.origin))))
        for rows in self.iter_tiles(self._product_tile_rows):
            factor = xp.linalg.qr(xp.concat([factor, self._read_centered_tile(rows)]))[1]
        return merge_factors([to_host(factor)], self.n_features)

    @cached_property
    def xp(self) -> Any:
        return get_namespace(self.X.tensor)

    @cached_property
    def _tile_rows(self) -> int:
        dtype = self.X.tensor.dtype
        bits = self.xp.finfo(dtype).bits if self.xp.isdtype(dtype, "real floating") else 8
        n_values = np.clip(
            TILE_FRACTION * self.X.size * bits / 64, MIN_TILE_VALUES, MAX_TILE_VALUES
        )
        n_rows = int(n_values) // (len(self.origin) + 1) + 1
        return n_rows - n_rows % N_OUTPUT_TILES or n_rows

    @property
    def _product_tile_rows(self) -> int:
        """Beside a matrix of shape (d, d), a tile of up to d rows adds little memory."""
        return max(self._tile_rows, min(self.n_features, GRAM_TILE_ROWS))

    @cached_property
    def _device_origin(self) -> Tensor:
        return self._upload(self.origin)

    @cached_property
    def _weight_roots(self) -> DeviceArray | None:
        if self.weights is None:
            return None
        return DeviceArray(self.xp.sqrt(self._upload(self.weights[:, None])))

    def _upload(self, values: Array) -> Tensor:
        return to_device(values, self.X.tensor)

    def _count_slice_rows(self, n_vectors: int) -> int:
        return max(self._tile_rows * len(self.origin) // max(len(self.origin), n_vectors), 1)

    def _list_tiles(self, n_rows: int) -> list[Any]:
        """Return the rows of nonzero weight, with one empty tile if there are none."""
        return list(self.iter_tiles(n_rows)) or [slice(0)]

    def _subtract(self, values: Tensor, origin: Tensor) -> Tensor:
        """Return a new float64 array. Promotion converts floats in the same read."""
        is_float = self.xp.isdtype(values.dtype, "real floating")
        return (values if is_float else self.xp.astype(values, self.xp.float64)) - origin

    def _apply_weights(self, values: Tensor, rows: Any) -> Tensor:
        if self._weight_roots is not None:
            values *= self._weight_roots.select(rows)
        return values

    def _read_shifted_tile(self, rows: Any) -> Tensor:
        """Return Z = X - origin, without the weights."""
        if self.row_origin is None:
            return self._subtract(self.X.select(rows), self._device_origin[: self.n_features])
        return self._subtract(self.X.select(rows), self._upload(self.row_origin[rows, None]))

    def _read_shifted_targets(self, rows: Any) -> Tensor:
        """Return Y - origin, without the weights."""
        Y = self.Y
        values = Y.select(rows) if isinstance(Y, DeviceArray) else self._upload(Y[rows])
        return self._subtract(values, self._device_origin[self.n_features :])

    def _read_target_tile(self, rows: Any) -> Tensor:
        """Return T = [1 | Y - origin], multiplied by the square root of each weight."""
        xp, values = self.xp, self._read_shifted_targets(rows)
        ones = xp.ones((values.shape[0], 1), dtype=xp.float64, device=values.device)
        return self._apply_weights(xp.concat([ones, values], axis=1), rows)

    def _read_tile(self, rows: Any) -> tuple[Tensor, Tensor]:
        """Return Z and T, each multiplied by the square root of each weight."""
        Z = self._apply_weights(self._read_shifted_tile(rows), rows)
        return Z, self._read_target_tile(rows)

    def _read_centered_tile(self, rows: Any) -> Tensor:
        Z, T = self._read_tile(rows)
        values = self.xp.concat([Z, T[:, 1:]], axis=1)
        values -= T[:, :1] * self._upload(self.offset)
        return values

    def _sum_targets(self) -> tuple[float, Array, Array]:
        xp, n_columns, total = self.xp, self.Y.shape[1] + 1, 0.0
        for rows in self._list_tiles(self._tile_rows * len(self.origin) // n_columns):
            T = self._read_target_tile(rows)
            total += xp.stack([xp.sum(T * T[:, :1], axis=0), xp.sum(T * T, axis=0)])
        sums, squares = to_host(total)
        return float(sums[0]), sums[1:], squares[1:]

    def _sum_products(self) -> Any:
        products = ProductSum(self.n_features)
        for rows in self._list_tiles(self._product_tile_rows):
            products.add_tile(*self._read_tile(rows))
        return _wrap_products(products)

    def _sum_column_products(self, columns: Array) -> Any:
        products, indices = ProductSum(len(columns)), self._upload(columns)
        for rows in self.iter_slices(1):
            Z, T = self._read_tile(rows)
            products.add_tile(self.xp.take(Z, indices, axis=1), T[:, :1])
        return _wrap_products(products)

    def _sum_hashed_products(self, spec: GramSpec, moments: Array | None) -> Any:
        """The products are in float64 whatever `spec.dtype` is: float32 may mean TF32 on a GPU."""
        n_buckets = -(-(self.stop - self.start) // spec.rows_per_bucket)
        n_tiles = -(-n_buckets // self._tile_rows)
        n_rows, rng = -(-n_buckets // n_tiles), np.random.default_rng([spec.seed, self.key])
        starts = rng.permutation(np.arange(self.start, self.stop, n_rows))
        products = ProductSum(self.n_features)
        for index in range(min(n_tiles, len(starts))):
            products.add_tile(*self._hash_ranges(starts[index::n_tiles], n_rows, rng, moments))
        return _wrap_products(products)

    def _center_gram(self, products: Any, offset: Array) -> Any:
        if isinstance(products, np.ndarray):
            return super()._center_gram(products, offset)
        d = len(offset)
        pair = self._pair_with_sums(products, offset)
        return DeviceArray(
            products.tensor[:d, :d] - self._upload(pair.T) @ self._upload(pair[::-1])
        )

    def _draw_signs(
        self, rng: np.random.Generator, n_ranges: int, n_rows: int
    ) -> tuple[Any, Array]:
        """Return random signs, and the distinct index (n_ranges,) at which each range reads them.

        The signs in one bucket are independent, and far fewer are drawn than there are rows.
        """
        n_offsets = max(n_rows, n_ranges)
        signs = self._upload(rng.integers(2, size=n_offsets + n_rows, dtype=np.int8))
        offsets = rng.choice(n_offsets, n_ranges, replace=False)
        return 2 * self.xp.astype(signs, self.xp.float64) - 1, offsets

    def _hash_ranges(
        self, starts: Array, n_rows: int, rng: np.random.Generator, moments: Array | None
    ) -> tuple[Tensor, Tensor]:
        """Return the signed sums of the ranges of Z, (n_rows, d), and of the ones, (n_rows, 1)."""
        xp, (signs, offsets) = self.xp, self._draw_signs(rng, len(starts), n_rows)
        buckets, ones, sums = (
            xp.zeros(shape, dtype=xp.float64, device=signs.device)
            for shape in [
                (n_rows, self.n_features),
                (n_rows, 1),
                (self.Y.shape[1] + 2, self.n_features),
            ]
        )
        for start, offset in zip(starts.tolist(), offsets.tolist(), strict=True):
            raise_if_cancelled()
            count = min(n_rows, self.stop - start)
            Z, T = self._read_tile(slice(start, start + count))
            if moments is not None:
                sums += self._compute_tile_moments(Z, T)
            Z *= signs[offset : offset + count, None]
            buckets += _pad_rows(Z, n_rows)  # JAX has no item assignment
            ones += _pad_rows(T[:, :1] * signs[offset : offset + count, None], n_rows)
        if moments is not None:
            moments += to_host(sums)
        return buckets, ones

    def _add_moments(self, moments: Array) -> None:
        tiles = map(self._read_tile, self.iter_slices(1))
        moments += to_host(sum(self._compute_tile_moments(*tile) for tile in tiles))

    def _compute_tile_moments(self, Z: Tensor, T: Tensor) -> Tensor:
        squares = self.xp.sum(Z * Z, axis=0, keepdims=True)
        return self.xp.concat([squares, multiply_transposed(T, Z)])

    def _compute_normal_product(
        self, V: Array, shift: Array, targets: Array, ranges: Array
    ) -> tuple[Array, Array, Array]:
        xp, total = self.xp, 0.0
        vectors, shifts, columns = map(self._upload, (V.T, shift, targets + 1))
        for rows in self.iter_slices(len(V), ranges):
            Z, T = self._read_tile(rows)
            errors = Z @ vectors - T[:, :1] * shifts
            if len(targets):
                errors -= xp.take(T, columns, axis=1)
            sums = [xp.sum(errors * factor, axis=0)[:, None] for factor in (T[:, :1], errors)]
            total += xp.concat([multiply_transposed(errors, Z), *sums], axis=1)
        result = to_host(total)
        return result[:, :-2].copy(), result[:, -2], result[:, -1]

    def _multiply_shifted(self, rows: Any, B: Array) -> Array:
        product = self._read_shifted_tile(rows) @ self._upload(B.astype(np.float64, copy=False))
        return to_host(product).astype(B.dtype, copy=False)

    def _matmat(self, V: Array) -> Array:
        vectors, tiles = self._upload(V), self.iter_slices(len(V))
        return np.hstack([to_host(vectors @ self._read_shifted_tile(rows).T) for rows in tiles])

    def _rmatmat(self, U: Array) -> Array:
        vectors, product = self._upload(U), 0.0
        for rows in self.iter_slices(len(U)):
            columns = slice(rows.start - self.start, rows.stop - self.start)
            product += vectors[:, columns] @ self._read_shifted_tile(rows)
        return to_host(product)


def _pad_rows(values: Tensor, n_rows: int) -> Tensor:
    """Return `values` with rows of zeros appended, up to `n_rows`."""
    if values.shape[0] == n_rows:
        return values
    xp, shape = get_namespace(values), (n_rows - values.shape[0], values.shape[1])
    return xp.concat([values, xp.zeros(shape, dtype=values.dtype, device=values.device)])


def _wrap_products(products: ProductSum) -> Any:
    """Return a large matrix as a `DeviceArray`, so that it can be factorized where it is."""
    values = products.assemble()
    return DeviceArray(values) if values.shape[1] > MIN_DEVICE_GRAM_SIZE else to_host(values)
