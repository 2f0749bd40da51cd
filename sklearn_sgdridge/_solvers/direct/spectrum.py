"""The closed form for any number of alphas and targets, from one decomposition of the data."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._data import DesignMatrix
from ..._linalg import RANK_TOLERANCE, Eigenbasis
from ..._runtime import parallel_map
from ..._types import Array

# The coefficients of a batch of targets hold BATCH_VALUES (4 MiB), but at least MIN_BATCH_TARGETS
# targets, which a matrix product needs to run at its full speed.
BATCH_VALUES, MIN_BATCH_TARGETS = 2**19, 128


@dataclass(frozen=True)
class Spectrum:
    """An `Eigenbasis` of `rows`, which are the data or fewer columns with the same hat matrix.

    `shift` is a penalty that the basis already includes, as extra rows of X.
    """

    eigen: Eigenbasis
    rows: DesignMatrix
    n_features: int  # of the data
    to_coef: Callable[[Array], Array]  # from coordinates in the basis (m, r) to coefficients (m, d)
    shift: float = 0.0
    # A row whose distance from the basis's span is below this has a leverage of exactly 1.
    span_tolerance: float = RANK_TOLERANCE
    # Whether `rows` times the basis is orthonormal to within rounding, as no sum in it cancels.
    is_orthonormal: bool = False

    def solve(self, alphas: Array, targets: Array) -> Array:
        """Return the coefficients (m, d) for each pair of an alpha (m,) and a target (m,)."""
        values, projections = self.eigen.values, self.eigen.projections
        coef = np.empty((len(alphas), self.n_features))
        size = max(BATCH_VALUES // self.n_features, MIN_BATCH_TARGETS)

        def solve_batch(batch: slice) -> None:
            divisors = 1 + (alphas[batch, None] - self.shift) / values
            coef[batch] = self.to_coef(projections[targets[batch]] / divisors)

        parallel_map(solve_batch, [slice(i, i + size) for i in range(0, len(coef), size)])
        return coef
