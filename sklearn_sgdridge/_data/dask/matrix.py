"""A design matrix that stays on Dask's workers.

Each pass is one graph: a task per chunk, then a tree reduction. Tasks are stateless, so Dask can
recompute those of a lost worker.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import dask
import numpy as np
from dask.sizeof import sizeof

from ..._types import Array, Matrix
from ..design_matrix import DesignMatrix, MatrixShape
from ..local_matrix import LocalMatrix, select_block_class
from ..row_block import RowBlock
from ..statistics import GramSpec, SufficientStatistics, merge_statistics

# Number of partial results, which may be Gram matrices, that one reduction task holds.
FAN_IN = 4
NO_SAMPLES_MESSAGE = "Found a Dask collection with 0 samples, while at least 1 is required."
# Minimum coefficient count at which a model is sent once per worker, not with every task.
MIN_SHARED_COEFFICIENTS = 2**14


# Allows for float32 aggregates whose rounding depends on the row order.
CHECKSUM_RTOL = 1e-7
PERSIST_ADVICE = (
    "Call persist() on the DataFrame first, and select X, y and sample_weight from its result."
)


class ChunkSizeError(ValueError):
    """A chunk's row count differs from the one that `align_chunks` assumed."""


def share_between_tasks(value: Any, n_coefficients: int) -> Any:
    """Return a large value as a graph node, which is sent to each worker once.

    Dask may move chunks to the worker that holds a node, so a small value stays inline.
    """
    if n_coefficients < MIN_SHARED_COEFFICIENTS:
        return value
    return dask.delayed(value, traverse=False)


class DaskMatrix(DesignMatrix):
    """Rows in delayed chunks. `get_chunks` is `align_chunks`, bound to X, y and sample_weight.

    `validate_chunk` turns each of its chunks into X, Y and the weights.

    `shape` counts no rows or entries until `center` or `with_row_offsets` has made a pass.
    """

    def __init__(
        self,
        get_chunks: Callable[..., list[Any]],
        validate_chunk: Callable[..., tuple[Matrix, Array, Array | None]],
        n_features: int,
        n_targets: int,
        fit_intercept: bool,
    ) -> None:
        self.get_chunks, self.chunks = get_chunks, get_chunks()
        self.shape = MatrixShape(0, n_features, n_targets, 0, is_local=False)
        self.validate_chunk, self.fit_intercept = validate_chunk, fit_intercept
        self.checksum: Array | None = None  # of the first pass, which later ones must reproduce
        self.chunk_starts: list[int] | None = None
        self.weight_scales: tuple[Callable[[Array, int], Array], ...] = ()

    def map_reduce[T](
        self, function: Callable[[RowBlock], T], merge: Callable[[Sequence[T]], T]
    ) -> T:
        return self._measure(function, merge)[1]

    def center(self, spec: GramSpec | None = None) -> Self:
        if self.is_centered:
            return self
        center = self.fit_intercept
        view, statistics = self._measure(
            lambda block: block.compute_statistics(center, spec), merge_statistics
        )
        return view.with_statistics(statistics)

    def with_statistics(self, statistics: SufficientStatistics) -> Self:
        view = copy.copy(self)
        view.known_statistics = statistics
        view.shape = replace(self.shape, n_samples=self.shape.n_samples or statistics.n_samples)
        return view

    def with_row_offsets(self) -> Self:
        if self.chunk_starts is not None:
            return self
        view, pairs = self._measure(
            lambda block: [(block.key, block.stop)],
            lambda parts: [p for part in parts for p in part],
        )
        sizes = dict(pairs)
        return view.with_chunk_sizes([sizes.get(index, 0) for index in range(len(view.chunks))])

    def with_chunk_sizes(self, sizes: Sequence[float]) -> Self:
        """Return a view with row offsets, unless a size is NaN, which means unknown."""
        view = copy.copy(self)
        if not np.isnan(sum(sizes)):
            view.chunk_starts = np.cumsum([0, *sizes]).tolist()
            view.shape = replace(self.shape, n_samples=int(sum(sizes)))
        return view

    def scale_weights(self, get_scales: Callable[[Array, int], Array]) -> Self:
        view = copy.copy(self.with_row_offsets())
        view.known_statistics = None
        view.weight_scales = (*self.weight_scales, get_scales)
        return view

    def _measure[T](
        self, function: Callable[[RowBlock], T], merge: Callable[[Sequence[T]], T]
    ) -> tuple[Self, T]:
        """Make a pass, and return its result with a view that knows the shape and the checksum."""
        view = copy.copy(self)
        try:
            result, totals = view._run_pass(function, merge)
        except ChunkSizeError:
            view.chunks = self.get_chunks(measure=True)
            result, totals = view._run_pass(function, merge)
        n_samples, n_entries, n_sparse = map(int, totals[:3])
        view.shape = replace(
            self.shape, n_samples=n_samples, n_entries=n_entries, is_sparse=n_sparse > 0
        )
        view.checksum = totals[3:]
        return view, result

    def _run_pass[T](
        self, function: Callable[[RowBlock], T], merge: Callable[[Sequence[T]], T]
    ) -> tuple[T, Array]:
        task = _BlockTask(function, self)
        arguments = [*getattr(function, "args", ()), *getattr(function, "keywords", {}).values()]
        n_values = max(self.shape.n_features * self.shape.n_targets, sizeof(arguments) // 8)
        task = share_between_tasks(task, n_values)
        parts = [dask.delayed(_map_chunk)(task, *pair) for pair in enumerate(self.chunks)]
        while len(parts) > 1:
            starts = range(0, len(parts), FAN_IN)
            parts = [dask.delayed(_reduce)(merge, *parts[i : i + FAN_IN]) for i in starts]
        if (output := parts[0].compute()) is None:
            raise ValueError(NO_SAMPLES_MESSAGE)
        if self.checksum is not None:
            check_same_rows(output[1][3:], self.checksum)
        return output


class _BlockTask:
    """Not a dataclass or tuple, since `dask.delayed` would traverse those for every chunk."""

    def __init__(self, function: Callable[[RowBlock], Any], matrix: DaskMatrix) -> None:
        self.function, self.n_samples = function, matrix.shape.n_samples
        self.chunk_starts, self.weight_scales = matrix.chunk_starts, matrix.weight_scales
        self.validate_chunk = matrix.validate_chunk
        self.statistics = matrix.statistics.drop_products() if matrix.is_centered else None


def _map_chunk(task: _BlockTask, index: int, chunk: tuple[Any, Any, Any]) -> Any:
    """Return the task's result and the chunk's size and checksum, or None for an empty chunk.

    A block is never a task's result: Dask cannot measure its size, and would transfer it freely.
    """
    if not (n_rows := chunk[0].shape[0]):
        return None
    with np.errstate(all="ignore"):
        X, y, weights = task.validate_chunk(*chunk)
        first_row = 0 if task.chunk_starts is None else task.chunk_starts[index]
        for get_scales in task.weight_scales:
            scales = get_scales(first_row + np.arange(n_rows), task.n_samples)
            weights = scales if weights is None else scales * weights
        matrix = LocalMatrix.from_arrays(X, y, weights, fit_intercept=False)
        block = select_block_class(matrix.X, matrix.Y)(matrix.X, matrix.Y, weights, range(n_rows))
        block.key, block.first_row = index, first_row
        if task.statistics is not None:
            block = block.center(task.statistics)
        counts = n_rows, matrix.shape.n_entries, matrix.shape.is_sparse
        checksum = compute_checksum(y[:, 0] if matrix.shape.has_sparse_targets else y)
        return task.function(block), np.concatenate([counts, checksum])


def _reduce(merge: Callable[[Sequence[Any]], Any], *outputs: Any) -> Any:
    if not (present := [output for output in outputs if output is not None]):
        return None
    with np.errstate(all="ignore"):
        return merge([result for result, _ in present]), sum(totals for _, totals in present)


def compute_checksum(y: Array) -> Array:
    """Return the count, sum and absolute sum of y: additive, and independent of the row order."""
    return np.array([y.size, y.sum(), np.abs(y).sum()])


def check_same_rows(checksum: Array, expected: Array) -> None:
    """Raise ValueError if the checksums of two passes, of shape (3,), differ beyond rounding."""
    tolerance = CHECKSUM_RTOL * expected[2]
    if checksum[0] != expected[0] or np.abs(checksum - expected).max() > tolerance:
        raise ValueError(
            "The rows of the Dask input changed between two passes, as they do after a random "
            f"filter, or a sample or drop_duplicates that follows a shuffle. {PERSIST_ADVICE}"
        )
