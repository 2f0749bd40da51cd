"""Access to one row at a time in a shuffled order, as "sgd" and "sdca" read the data."""

from collections.abc import Iterator

import numpy as np

from ..._runtime import raise_if_cancelled
from ..._types import Array
from ..local_matrix import MAX_VALUES_PER_BLOCK, SPARSE_ENTRY_COST, LocalMatrix, is_kernel_dtype
from .access import as_readonly, as_row_source

# Visiting a row takes about as long as reading this many of its entries.
ROW_OVERHEAD_ENTRIES = 16


class RowSampler:
    """Kernels read `source - origin`, and must subtract the rest of the mean, `offset` (d,).

    `origin` is None for data that is read as stored. `order` omits rows of zero weight.
    """

    def __init__(self, matrix: LocalMatrix, center: bool) -> None:
        X, n_samples, d = matrix.X, matrix.shape.n_samples, matrix.shape.n_features
        if not is_kernel_dtype(X.dtype):  # the one case that needs a copy, so make it a small one
            X = X.astype(np.float32 if np.can_cast(X.dtype, np.float32) else np.float64)
        self.matrix, self.source, self.offset = matrix, as_row_source(X), np.zeros(d)
        weights = matrix.weights
        self.order = np.arange(n_samples) if weights is None else np.flatnonzero(weights)
        self.origin: Array | None = None
        if center and matrix.fit_intercept:
            statistics = matrix.statistics
            origin = statistics.mean[:d]
            if matrix.shape.is_sparse:
                # Only a column that is stored in every row can be shifted, and only in such a
                # column can the mean far exceed the standard deviation.
                is_far = statistics.total_weight * origin**2 > statistics.sum_squares[:d]
                if is_far.any():
                    is_far &= matrix.count_entries() == len(self.order)
                origin = np.where(is_far, origin, 0.0)
            self.origin = origin if origin.any() else None
            self.offset = statistics.origin[:d] - origin + statistics.offset[:d]

    def shuffle(self, rng: np.random.RandomState) -> None:
        rng.shuffle(self.order)

    def iter_index_batches(
        self, extra_entries_per_row: float = 0, batch_size: int = 1
    ) -> Iterator[Array]:
        """Yield `order` in multiples of `batch_size`, short enough for Ctrl-C to take effect."""
        shape = self.matrix.shape
        row_cost = extra_entries_per_row + shape.n_entries / shape.n_samples + ROW_OVERHEAD_ENTRIES
        n_batches = int(MAX_VALUES_PER_BLOCK / SPARSE_ENTRY_COST / row_cost / batch_size) + 1
        size = n_batches * batch_size
        for start in range(0, len(self.order), size):
            raise_if_cancelled()
            yield as_readonly(self.order[start : start + size])
