"""The backend for rows in this process: in memory, in a mapped file, or on a device."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import batched, pairwise
from math import sqrt
from typing import Any, Literal, Self

import numpy as np
import scipy.sparse as sp

from .._runtime import MIN_THREADED_BLAS_FLOPS, get_thread_count, parallel_map, raise_if_cancelled
from .._types import Array, Matrix
from .class_targets import ClassTargets
from .copied_block import CopiedBlock
from .design_matrix import DesignMatrix, MatrixShape, add_results
from .device.array import DeviceArray
from .device.block import DeviceBlock
from .device.fused_support import supports_fused_kernels
from .finite import check_finite
from .row_block import RowBlock
from .statistics import EXACT_GRAM, GramSpec, SufficientStatistics
from .tile_products import MIN_THREADED_COLUMNS
from .tile_reader import TILE_VALUES

# NumPy reads dense data with fewer values in about a millisecond, so that the kernels would need
# hundreds of fits to recover the time to load numba.
MIN_COMPILED_VALUES = 2**18
# Each thread adds 0.1 to 0.15 ms of Python to a pass, during which it holds the GIL. That is the
# time to read this many dense values.
THREAD_OVERHEAD_VALUES = 200_000
# Allocating and adding a thread's partial sums takes as long as reading this many dense values for
# each feature.
PARTIAL_SUM_COST = 3
# A pass that is made once has SINGLE_PASS_OVERHEAD times that overhead. It usually multiplies
# matrices, which takes one more read's time for every ROW_LENGTH_PER_READ values in a row.
SINGLE_PASS_OVERHEAD, ROW_LENGTH_PER_READ = 4, 27
# A kernel cannot be interrupted, so no block takes it more than a fraction of a second.
MAX_VALUES_PER_BLOCK = 2**26
# A sparse entry takes about as long to read as this many dense values.
SPARSE_ENTRY_COST = 4
# With fewer rows per column than this for each thread, a Gram matrix in each would cost more to
# allocate and add up than a shared one loses to synchronization, and take half the memory of X.
MAX_SHARED_GRAM_ASPECT = 4
# A second Gram matrix takes as long to allocate, center and merge as the products of 200 rows.
MIN_SPLIT_GRAM_ROWS = 400
# The same for sparse rows, in pairs of entries for each value of the Gram matrix: the ratio of the
# cost model's GRAM_COPY to its SPARSE_PRODUCT.
MIN_SPLIT_GRAM_PAIRS = 6
# Dropping empty columns pays from MIN_COMPACT_FEATURES, below which Python's overhead exceeds the
# work on vectors, and up to MAX_COMPACT_ENTRIES_PER_COLUMN, above which passes dominate.
MIN_COMPACT_FEATURES, MAX_COMPACT_ENTRIES_PER_COLUMN = 2**14, 8


type RowRange = tuple[int, int]  # start, stop


def count_useful_threads(shape: MatrixShape, n_threads: int, n_reads: float) -> int:
    """Return the best thread count for a pass. Threads divide its work, but add overhead."""
    work = n_reads * _count_pass_values(shape)
    best = min(sqrt(work / THREAD_OVERHEAD_VALUES), work / (PARTIAL_SUM_COST * shape.n_features))
    return max(min(n_threads, round(best)), 1)


def _count_pass_values(shape: MatrixShape) -> int:
    entry_cost = SPARSE_ENTRY_COST if shape.is_sparse else 1
    return shape.n_entries * entry_cost + shape.n_samples * max(shape.n_targets - 1, 0)


def is_kernel_dtype(dtype: np.dtype[Any]) -> bool:
    return dtype.isnative and (dtype.kind in "biu" or dtype.char in "fd")


def fits_in_one_tile(X: Matrix, Y: Any) -> bool:
    """Return whether X and Y are NumPy arrays that fit in one tile."""
    is_dense = isinstance(X, np.ndarray) and isinstance(Y, np.ndarray)
    return is_dense and X.size + Y.size <= TILE_VALUES


def describe_shape(X: Matrix, Y: Any) -> MatrixShape:
    is_sparse = not isinstance(X, np.ndarray | DeviceArray)
    reader: Literal["host", "device", "fused"] = "host"
    if isinstance(X, DeviceArray):
        reader = "fused" if supports_fused_kernels(X, Y.shape[1]) else "device"
    return MatrixShape(
        n_samples=X.shape[0],
        n_features=X.shape[1],
        n_targets=Y.shape[1],
        n_entries=X.nnz if is_sparse else X.size,
        is_sparse=is_sparse,
        reader=reader,
        itemsize=X.dtype.itemsize,
        has_sparse_targets=isinstance(Y, ClassTargets),
    )


def select_block_class(X: Matrix, Y: Any) -> type[RowBlock]:
    """Return the class that reads X fastest. The compiled ones import numba or Triton."""
    if isinstance(X, DeviceArray):
        if not supports_fused_kernels(X, Y.shape[1]):
            return DeviceBlock
        from .device.fused_block import FusedBlock

        return FusedBlock
    if not isinstance(X, np.ndarray):
        from .sparse.block import SparseBlock

        return SparseBlock
    if fits_in_one_tile(X, Y):
        return CopiedBlock
    is_readable = X.flags.forc and is_kernel_dtype(X.dtype) and isinstance(Y, np.ndarray)
    if is_readable and X.size >= MIN_COMPILED_VALUES:
        from .dense.block import DenseBlock

        return DenseBlock
    return RowBlock


class LocalMatrix(DesignMatrix):
    """X as an array, `DeviceArray` or CSR without duplicates; Y in float64 or as ClassTargets."""

    def __init__(
        self,
        X: Matrix,
        Y: Array,
        weights: Array | None,
        fit_intercept: bool,
        row_origin: Array | None = None,
    ) -> None:
        self.X, self.Y, self.weights, self.fit_intercept = X, Y, weights, fit_intercept
        self.row_origin = row_origin
        self.shape = describe_shape(X, Y)
        self._blocks: dict[RowRange, RowBlock] = {}

    @classmethod
    def from_arrays(cls, X: Matrix, y: Array, weights: Array | None, fit_intercept: bool) -> Self:
        """Build the matrix from the output of the validation functions."""
        if not isinstance(X, np.ndarray | DeviceArray):
            from .sparse.block import sum_duplicates

            X = sum_duplicates(X)
        if weights is not None and not weights.all():  # passes may skip rows of zero weight
            check_finite(X, "X")
            check_finite(y, "y")
        return cls(X, y.reshape(-1, 1) if y.ndim == 1 else y, weights, fit_intercept)

    def require_row_access(self) -> Self:
        return self

    def map_reduce[T](
        self, function: Callable[[RowBlock], T], merge: Callable[[Sequence[T]], T]
    ) -> T:
        n_reads = 1 + self.shape.n_entries / max(self.shape.n_samples, 1) / ROW_LENGTH_PER_READ
        return self._run_pass(function, merge, n_reads / SINGLE_PASS_OVERHEAD)

    def _sum_repeated_pass[T](self, function: Callable[[RowBlock], T], n_reads: float) -> T:
        return self._run_pass(function, add_results, n_reads)

    def _run_pass[T](
        self, function: Callable[[RowBlock], T], merge: Callable[[Sequence[T]], T], n_reads: float
    ) -> T:
        n_threads = get_thread_count()
        if n_threads > 1:
            n_threads = count_useful_threads(self.shape, n_threads, n_reads)
        ranges = list(pairwise(self._split_rows(n_threads)))
        if len(ranges) == 1:
            return function(self._get_block(ranges[0]))

        def reduce_blocks(group: Sequence[RowRange]) -> T:
            result = function(self._get_block(group[0]))
            for rows in group[1:]:
                raise_if_cancelled()
                result = merge([result, function(self._get_block(rows))])
            return result

        results = parallel_map(reduce_blocks, list(batched(ranges, -(-len(ranges) // n_threads))))
        # One thread would take longer to merge all long vectors than each took to compute its own.
        is_long = PARTIAL_SUM_COST * self.shape.n_features > THREAD_OVERHEAD_VALUES
        while is_long and len(results) > 2:
            results = parallel_map(merge, list(batched(results, 2)))
        return merge(results)

    def compute_statistics(self, spec: GramSpec | None = None) -> SufficientStatistics:
        if not self._prefers_one_block(spec):
            return super().compute_statistics(spec)
        return self._create_block(0, self.shape.n_samples).compute_statistics(
            self.fit_intercept, spec
        )

    def compute_gram(self, spec: GramSpec = EXACT_GRAM, columns: Array | None = None) -> Array:
        if columns is not None or not self._prefers_one_block(spec):
            return super().compute_gram(spec, columns)
        return self._create_block(0, self.shape.n_samples).compute_gram(spec)

    def with_statistics(self, statistics: SufficientStatistics) -> Self:
        view = type(self)(self.X, self.Y, self.weights, self.fit_intercept, self.row_origin)
        view.known_statistics = statistics
        return view

    def with_weights(self, weights: Array | None) -> Self:
        return type(self)(self.X, self.Y, weights, self.fit_intercept)

    def scale_weights(self, get_scales: Callable[[Array, int], Array]) -> Self:
        scales = get_scales(np.arange(self.shape.n_samples), self.shape.n_samples)
        weights = scales if self.weights is None else scales * self.weights
        if self.is_centered:  # its values have been checked
            return self.with_weights(weights)
        return self.from_arrays(self.X, self.Y, weights, self.fit_intercept)

    def describe_weighted_rows(self) -> MatrixShape:
        """Return the shape without the rows of zero weight, as if they had the average length."""
        if self.weights is None:
            return self.shape
        n_samples = max(int(np.count_nonzero(self.weights)), 1)
        n_entries = self.shape.n_entries * n_samples // self.shape.n_samples
        return replace(self.shape, n_samples=n_samples, n_entries=n_entries)

    def with_targets(self, Y: Array) -> Self:
        return type(self)(self.X, Y, self.weights, self.fit_intercept)

    def transpose(self, weights: Array | None = None) -> Self:
        """Return the columns of X as rows with `weights`, each minus its mean as one float."""
        X = self.X.T.tocsr() if self.shape.is_sparse else self.X.T
        mean = self.statistics.mean[: self.shape.n_features]
        return type(self)(X, np.empty((len(mean), 0)), weights, False, row_origin=mean)

    def drop_empty_columns(self) -> tuple[Self, Array] | None:
        shape = self.shape
        n_samples, n_features = shape.n_samples, shape.n_features
        n_entries, is_sparse = shape.n_entries, shape.is_sparse
        is_mostly_empty = 0 < n_entries <= MAX_COMPACT_ENTRIES_PER_COLUMN * n_features
        if not (is_sparse and is_mostly_empty and n_features >= MIN_COMPACT_FEATURES):
            return None
        is_used, indices = np.zeros(n_features, bool), self.X.indices[:n_entries]
        is_used[indices] = True
        columns = np.flatnonzero(is_used)
        if 2 * len(columns) > n_features:
            return None
        new_indices = np.empty(n_features, indices.dtype)
        new_indices[columns] = np.arange(len(columns))
        arrays = self.X.data[:n_entries], new_indices.take(indices), self.X.indptr
        X = sp.csr_array(arrays, (n_samples, len(columns)))
        return type(self)(X, self.Y, self.weights, self.fit_intercept), columns

    def read_sample(self, size: int) -> Array:
        """Return `size` evenly spaced dense rows, or columns if X is wide, roughly centered.

        Rows of zero weight are left out, and the others are not weighted.
        """
        n_samples, n_features = self.shape.n_samples, self.shape.n_features
        is_wide = n_samples < n_features
        rows = None if self.weights is None else np.flatnonzero(self.weights)
        count = n_features if is_wide else n_samples if rows is None else len(rows)
        indices = np.linspace(0, count - 1, size).astype(int)
        indices = np.random.default_rng(0).permutation(indices)  # so that each prefix spans X
        if is_wide:
            sample = self.X[:, indices][slice(None) if rows is None else rows]
        else:
            sample = self.X[indices if rows is None else rows[indices]]
        sample = np.asarray(sample, np.float64)
        if self.fit_intercept:
            sample = sample - sample[0]  # makes a constant column exactly zero
            sample -= sample.mean(axis=0)
        return sample.T if is_wide else sample

    def matmat(self, V: Array) -> Array:
        """Return X v for each row v of V (m, d), of shape (m, n); zero in rows of zero weight."""
        V = np.ascontiguousarray(V)
        return self._mask_rows(self.map_reduce(lambda block: block.matmat(V), np.hstack))

    def rmatmat(self, U: Array) -> Array:
        """Return X'u for each row u of U (m, n), without the weights, of shape (m, d)."""
        return self.map_reduce(
            lambda block: block.rmatmat(U[:, block.start : block.stop]), add_results
        )

    def center_targets(self, targets: Array) -> Array:
        """Return those centered columns of Y, of shape (m, n); zero in rows of zero weight."""
        columns, statistics = self.shape.n_features + targets, self.statistics
        values = self.Y[:, targets].T - statistics.origin[columns, None]
        return self._mask_rows(np.ascontiguousarray(values - statistics.offset[columns, None]))

    def _mask_rows(self, values: Array) -> Array:
        return values if self.weights is None else np.where(self.weights > 0, values, 0.0)

    def _prefers_one_block(self, spec: GramSpec | None) -> bool:
        n, d = self.shape.n_samples, self.shape.n_features
        if spec is None:
            return False
        if self.shape.is_sparse:
            return self.shape.n_entries**2 < MIN_SPLIT_GRAM_PAIRS * n * d**2
        n_rows, max_rows = n / spec.rows_per_bucket, MAX_SHARED_GRAM_ASPECT * d * get_thread_count()
        is_threaded = d >= MIN_THREADED_COLUMNS and n_rows * d**2 >= MIN_THREADED_BLAS_FLOPS
        return n < MIN_SPLIT_GRAM_ROWS or (is_threaded and n_rows <= max_rows)

    def _get_block(self, rows: RowRange) -> RowBlock:
        """The thread that reads a block creates it, since centering it takes whole vectors."""
        if rows not in self._blocks:
            self._blocks[rows] = self._create_block(*rows)
        return self._blocks[rows]

    def _create_block(self, start: int, stop: int) -> RowBlock:
        is_transposed_sparse = self.shape.is_sparse and self.row_origin is not None
        block_class = RowBlock if is_transposed_sparse else select_block_class(self.X, self.Y)
        block = block_class(self.X, self.Y, self.weights, range(start, stop), self.row_origin)
        return block.center(self.statistics) if self.is_centered else block

    def _split_rows(self, n_threads: int) -> list[int]:
        """Return block boundaries, with equal work in each block and as many for each thread."""
        shape = self.shape
        n_samples, n_entries, is_sparse = shape.n_samples, shape.n_entries, shape.is_sparse
        n_blocks = n_threads * -(
            -_count_pass_values(self.shape) // (n_threads * MAX_VALUES_PER_BLOCK)
        )
        if n_blocks <= 1 or self.shape.reader != "host":
            return [0, n_samples]
        fractions = np.arange(1, n_blocks) / n_blocks
        if is_sparse:
            inner = np.searchsorted(
                self.X.indptr, (fractions * n_entries).astype(self.X.indptr.dtype)
            )
        else:
            inner = (fractions * n_samples).astype(int)
        return sorted({0, *inner.tolist(), n_samples})
