"""The training data as solvers see it: centered, weighted, and read only through sums over rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from .._types import Array
from .row_block import NO_TARGETS, RowBlock
from .statistics import EXACT_GRAM, GramSpec, SufficientStatistics, merge_factors, merge_statistics

if TYPE_CHECKING:
    from .local_matrix import LocalMatrix


@dataclass(frozen=True, slots=True)
class MatrixShape:
    """Everything that the choice of solver depends on, apart from the parameters."""

    n_samples: int
    n_features: int
    n_targets: int
    n_entries: int  # stored values of X
    is_sparse: bool = False
    is_local: bool = True  # whether single rows are cheap to access, as in a `LocalMatrix`
    # What reads X: the host, a device through the array API, or fused kernels on that device.
    reader: Literal["host", "device", "fused"] = "host"
    itemsize: int = 8  # the bytes in each stored value
    has_sparse_targets: bool = False  # whether Y is `ClassTargets`, to be read in batches

    @property
    def is_in_host_memory(self) -> bool:
        return self.is_local and self.reader == "host"


def add_results(parts: Sequence[Any]) -> Any:
    """Return the sum of arrays, or of tuples of arrays."""
    if isinstance(parts[0], tuple):
        return tuple(add_results(column) for column in zip(*parts, strict=True))
    return sum(parts[1:], parts[0])


class DesignMatrix(ABC):
    """An immutable view of X (n, d), Y (n, k) and the weights S.

    A backend says where the row blocks are and who reads them. `center` makes the first pass, and
    returns the view that has `statistics` and on which the other passes are defined.
    """

    shape: MatrixShape
    fit_intercept: bool
    known_statistics: SufficientStatistics | None = None  # None until the view is centered

    @abstractmethod
    def map_reduce[T](
        self, function: Callable[[RowBlock], T], merge: Callable[[Sequence[T]], T]
    ) -> T:
        """Make one pass: apply `function` to each block, and merge the results in row order."""

    @abstractmethod
    def with_statistics(self, statistics: SufficientStatistics) -> Self:
        """Return a view of the same rows, centered on the mean of `statistics`."""

    @abstractmethod
    def scale_weights(self, get_scales: Callable[[Array, int], Array]) -> Self:
        """Return a view whose weights are multiplied by `get_scales(row_indices, n_samples)`."""

    @property
    def is_centered(self) -> bool:
        return self.known_statistics is not None

    @property
    def statistics(self) -> SufficientStatistics:
        if self.known_statistics is None:
            raise TypeError("This view has no statistics. Use the one that `center` returns.")
        return self.known_statistics

    def require_row_access(self) -> "LocalMatrix":
        """Return the interface to single rows and to the transpose. It needs `shape.is_local`."""
        raise TypeError(f"{type(self).__name__} has no access to single rows.")

    def compute_statistics(self, spec: GramSpec | None = None) -> SufficientStatistics:
        """Check the values and sum them, with a Gram matrix if `spec` is given."""
        center = self.fit_intercept
        return self.map_reduce(
            lambda block: block.compute_statistics(center, spec), merge_statistics
        )

    def center(self, spec: GramSpec | None = None) -> Self:
        """Return the view with `statistics`, which is this one if it has them already."""
        return self if self.is_centered else self.with_statistics(self.compute_statistics(spec))

    def with_variances(self) -> Self:
        """Return a view whose statistics give the variances. Without an intercept, it is a pass."""
        if self.fit_intercept or self.statistics.centered:
            return self
        sums = self.map_reduce(lambda block: block.compute_statistics(True, None), merge_statistics)
        return self.with_statistics(self.statistics._replace(centered=sums.drop_products()))

    def check_total_weight(self) -> None:
        if not self.statistics.total_weight:
            raise ValueError("sample_weight is zero for every row; at least one must be positive.")

    def with_row_offsets(self) -> Self:
        """Return a view that knows `shape.n_samples` and each block's `first_row`."""
        return self

    def drop_empty_columns(self) -> tuple[Self, Array] | None:
        """Return a view without the empty columns and the indices of the rest, if that pays."""
        return None

    def count_entries(self) -> Array:
        """Return in how many rows of nonzero weight each column is stored, of shape (d,)."""
        return self.map_reduce(lambda block: block.count_entries(), add_results)

    def compute_gram(self, spec: GramSpec = EXACT_GRAM, columns: Array | None = None) -> Array:
        """Return X'SX (d, d) as `spec` says, or exactly on the given columns."""
        return self.map_reduce(lambda block: block.compute_gram(spec, columns), add_results)

    def compute_sketch(self, sketch_size: int, seed: int) -> Array:
        """Return B (sketch_size, d) for which B'B is an unbiased estimate of X'SX."""
        return self.map_reduce(lambda block: block.compute_sketch(sketch_size, seed), add_results)

    def read_centered(self) -> Array:
        """Return a dense copy of [X | Y], centered and weighted, without rows of zero weight."""
        return self.map_reduce(lambda block: block.read_centered(), np.concatenate)

    def compute_factor(self) -> Array:
        """Return `SufficientStatistics.factor`: the rows themselves if they are fewer than d."""
        if self.shape.n_samples < self.shape.n_features:
            return self.read_centered()
        merge = partial(merge_factors, n_features=self.shape.n_features)
        return self.map_reduce(lambda block: block.compute_factor(), merge)

    def compute_normal_product(self, V: Array, targets: Array = NO_TARGETS) -> tuple[Array, Array]:
        """For t = X v - y and each row v of V (m, d), return X'St (m, d) and t'St (m,).

        `targets` (m,) indexes the column of Y for each row of V; if empty, y is zero.
        """
        V = np.ascontiguousarray(V)
        return self._sum_repeated_pass(
            lambda block: block.compute_normal_product(V, targets), len(V)
        )

    def compute_squared_errors(self, coef: Array, targets: Array, intercept: Any = None) -> Array:
        """Return each model's weighted sum of squared errors. None means the optimal intercept."""
        errors = self.compute_normal_product(coef, targets)[1]
        if intercept is None:
            return errors
        bias = intercept - self.statistics.compute_intercept(coef, targets)
        return errors + self.statistics.total_weight * bias**2

    def estimate_normal_product(self, V: Array, batch_size: int, seed: int) -> Array:
        """Return an unbiased estimate of X'SX v (m, d) from about `batch_size` random rows."""
        V, fraction = np.ascontiguousarray(V), batch_size / self.shape.n_samples

        return self._sum_repeated_pass(
            lambda block: block.estimate_normal_product(V, fraction, seed), len(V) * fraction
        )

    def _sum_repeated_pass[T](self, function: Callable[[RowBlock], T], n_reads: float) -> T:
        """Sum a pass of an iteration, which takes as long as `n_reads` reads of X."""
        return self.map_reduce(function, add_results)
