"""A random partition of the rows into minibatches, which the ordinary passes can read."""

from typing import Any, NamedTuple

import numpy as np

from .._types import Array
from .copied_block import multiply_centered
from .design_matrix import add_results
from .local_matrix import LocalMatrix, fits_in_one_tile
from .row_block import MAX_RANGE_ROWS, RowBlock

# With fewer ranges, a minibatch of sorted rows would be a poor sample of them.
MIN_RANGES_PER_BATCH = 32


class Minibatch(NamedTuple):
    ranges: Any  # (n_ranges, 2): (start, stop) rows, in row order
    n_samples: int  # the rows of nonzero weight in them


class MinibatchSampler:
    """Partitions the rows of nonzero weight. Only the last minibatch may be below `batch_size`.

    Shuffling short ranges of adjacent rows, not single rows, keeps the speed of a sequential pass.
    """

    def __init__(self, matrix: LocalMatrix, batch_size: int) -> None:
        self.matrix, self.n_samples = matrix, matrix.statistics.n_samples
        self.batch_size = min(batch_size, self.n_samples)
        lengths = range(_get_max_range_length(self.batch_size), 0, -1)
        self._length = length = next(n for n in lengths if self.batch_size % n == 0)
        starts = np.arange(0, self.n_samples, length)
        bounds = np.column_stack([starts, np.minimum(starts + length, self.n_samples) - 1])
        if matrix.weights is not None:
            bounds = np.flatnonzero(matrix.weights)[bounds]
        self._ranges, self._order = bounds + np.arange(2), np.arange(len(starts))

    def __len__(self) -> int:
        return -(-self.n_samples // self.batch_size)

    def shuffle(self, rng: np.random.RandomState) -> None:
        rng.shuffle(self._order[: self.n_samples // self._length])  # a shorter range stays last

    def get_batch(self, index: int, n_batches: int = 1) -> Minibatch:
        """Return the union of `n_batches` minibatches, from `index` on."""
        start, stop = index * self.batch_size, (index + n_batches) * self.batch_size
        indices = np.sort(self._order[start // self._length : stop // self._length])
        return Minibatch(self._ranges[indices], min(stop, self.n_samples) - start)

    def compute_normal_product(self, batch: Minibatch, V: Array, targets: Array) -> Array:
        """Return the first result of `DesignMatrix.compute_normal_product` on one minibatch."""

        def multiply_block(block: RowBlock) -> Array:
            ranges = np.minimum(np.maximum(batch.ranges, block.start), block.stop)
            return block.compute_normal_product(V, targets, ranges[ranges[:, 0] < ranges[:, 1]])[0]

        return self.matrix.map_reduce(multiply_block, add_results)


class CopiedSampler(MinibatchSampler):
    """Shuffles a centered copy of few rows, so that each minibatch is one range of that copy."""

    def __init__(self, matrix: LocalMatrix, batch_size: int) -> None:
        self._values, self.n_samples = matrix.read_centered(), matrix.statistics.n_samples
        self.batch_size = min(batch_size, self.n_samples)

    def shuffle(self, rng: np.random.RandomState) -> None:
        self._values = self._values.take(rng.permutation(self.n_samples), axis=0)

    def get_batch(self, index: int, n_batches: int = 1) -> Minibatch:
        start, stop = (
            index * self.batch_size,
            min((index + n_batches) * self.batch_size, self.n_samples),
        )
        return Minibatch([(start, stop)], stop - start)

    def compute_normal_product(self, batch: Minibatch, V: Array, targets: Array) -> Array:
        return multiply_centered(self._values[slice(*batch.ranges[0])], V, targets)[0]


def create_sampler(matrix: LocalMatrix, batch_size: int | None, n_batches: int) -> MinibatchSampler:
    """A `batch_size` of None gives about `n_batches` minibatches.

    Their size is then one that the longest ranges divide.
    """
    if batch_size is None:
        batch_size = -(-matrix.statistics.n_samples // n_batches)
        batch_size += -batch_size % _get_max_range_length(batch_size)
    return (CopiedSampler if fits_in_one_tile(matrix.X, matrix.Y) else MinibatchSampler)(
        matrix, batch_size
    )


def _get_max_range_length(batch_size: int) -> int:
    return min(max(batch_size // MIN_RANGES_PER_BATCH, 1), MAX_RANGE_ROWS)
