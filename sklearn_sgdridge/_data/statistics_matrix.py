"""The backend for rows of which only the sufficient statistics remain, as in a stream."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from .._types import Array
from .design_matrix import DesignMatrix, MatrixShape
from .row_block import NO_TARGETS, RowBlock
from .statistics import EXACT_GRAM, GramSpec, SufficientStatistics, factorize_gram


class StatisticsMatrix(DesignMatrix):
    """Passes read the rows of the factor, which pose the same least-squares problem as the data.

    With a Gram matrix and no factor, the caller must know that the problem is well conditioned.
    """

    def __init__(self, statistics: SufficientStatistics, fit_intercept: bool) -> None:
        self.known_statistics, self.fit_intercept = statistics, fit_intercept
        n_targets, d = statistics.cross_products.shape
        n_rows = d + 1 if statistics.factor is None else len(statistics.factor)
        self.shape = MatrixShape(n_rows, d, n_targets, n_rows * d, is_local=False)

    def map_reduce[T](
        self, function: Callable[[RowBlock], T], merge: Callable[[Sequence[T]], T]
    ) -> T:
        factor, d = self.compute_factor(), self.shape.n_features
        return function(RowBlock(factor[:, :d], factor[:, d:], None, range(len(factor))))

    def with_statistics(self, statistics: SufficientStatistics) -> Self:
        return type(self)(statistics, self.fit_intercept)

    def scale_weights(self, get_scales: Callable[[Array, int], Array]) -> Self:
        raise TypeError("Sufficient statistics have no rows to weight.")

    def compute_gram(self, spec: GramSpec = EXACT_GRAM, columns: Array | None = None) -> Array:
        if (gram := self.statistics.gram) is None:
            return super().compute_gram(EXACT_GRAM, columns)
        return gram if columns is None else gram[np.ix_(columns, columns)]

    def compute_factor(self) -> Array:
        if self.statistics.factor is None:
            return factorize_gram(self.statistics)
        return self.statistics.factor

    def compute_normal_product(self, V: Array, targets: Array = NO_TARGETS) -> tuple[Array, Array]:
        statistics = self.statistics
        if statistics.factor is not None:
            return super().compute_normal_product(V, targets)
        product = V @ self.compute_gram()
        if not len(targets):
            return product, np.vecdot(V, product)
        cross, y_squares = (
            statistics.cross_products[targets],
            statistics.sum_squares[V.shape[1] + targets],
        )
        return product - cross, np.vecdot(V, product - 2 * cross) + y_squares
