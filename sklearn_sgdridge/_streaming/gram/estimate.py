"""The statistics after an iterative fit, which formed only an estimate of the Gram matrix."""

from typing import NamedTuple

import numpy as np

from ..._data import SufficientStatistics
from ..._preconditioners import CurvatureEstimate
from ..._types import Array


class GramEstimate(NamedTuple):
    """What the solver already had. Nothing is computed from it until the stream continues."""

    curvature: CurvatureEstimate | None  # unless the statistics have a sketched Gram matrix
    coef: Array  # (k, d)
    penalty: Array  # (k, d) or (k, 1)

    def complete(self, statistics: SufficientStatistics) -> SufficientStatistics:
        """Model the earlier rows' loss as a quadratic with its value and gradient at `coef`."""
        d, gram = statistics.n_features, statistics.gram
        if gram is None:
            gram = (
                self.curvature.to_gram() if self.curvature else np.diag(statistics.sum_squares[:d])
            )
        cross = self.coef @ gram + self.penalty * self.coef
        squares = statistics.sum_squares.copy()
        squares[d:] += np.vecdot(self.coef, cross - statistics.cross_products)
        return statistics._replace(gram=gram, cross_products=cross, sum_squares=squares)
