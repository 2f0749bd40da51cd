"""Leave-one-out errors of tall data, with the leverages in float32.

The leverages take most of the work. Where one is small, its rounding hardly changes 1 - leverage.
"""

from typing import NamedTuple, Self

import numpy as np

from ..._data import DesignMatrix, RowBlock
from ..._types import Array
from .residuals import ResidualModel

# With fewer than MIN_FEATURES, the second read of each tile costs more than float32 saves.
MIN_FEATURES = 64
# The largest leverage that is computed in float32, whatever the conditioning.
MAX_LEVERAGE = 0.5
# Column norms within this factor of 1 leave float32 the range for the columns' values.
MAX_NORM = 1e20


class LowLeverageModel(NamedTuple):
    basis: Array  # (d, r), in float32
    gains: Array  # (r, A + 1), in float32: 1 - shrinkage, and a last column of ones
    coef: Array  # (d, A * k)
    intercept_leverage: float  # for a unit of weight
    max_leverage: float

    @classmethod
    def create(cls, matrix: DesignMatrix, model: ResidualModel, tol: float) -> Self | None:
        """Return None unless most rows would keep a tenth of `tol`, and sooner than in float64."""
        shape, eigen = matrix.shape, model.eigen
        n, d, k = shape.n_samples, shape.n_features, shape.n_targets
        n_models, rank = len(model.alphas) * k, len(eigen.values)
        if (
            shape.is_sparse
            or shape.reader != "host"
            or model.total_weight
            or n < d
            or not max(MIN_FEATURES, n_models / 2) <= rank < n / 4
        ):
            return None
        norms = np.sqrt(matrix.statistics.sum_squares[:d])
        # Cancellation in the product of X and the basis magnifies the rounding by this factor.
        magnification = np.linalg.norm(eigen.basis * norms[:, None]) / rank**0.5
        max_leverage = min(tol / 10 / np.finfo(np.float32).eps / magnification, MAX_LEVERAGE)
        if max_leverage < 2 * rank / n or max(norms.max(), np.abs(eigen.basis).max()) > MAX_NORM:
            return None
        gains = 1 - model.compute_shrinkage(model.alphas)
        coef = eigen.basis @ (gains[:, None] * eigen.projections).reshape(n_models, rank).T
        gains = np.column_stack([gains.T, np.ones(rank)]).astype(np.float32)
        leverage = 1 / matrix.statistics.total_weight if matrix.fit_intercept else 0.0
        return cls(eigen.basis.astype(np.float32), gains, coef, leverage, float(max_leverage))

    def sum_squares(self, block: RowBlock, rows: Array | slice) -> tuple[Array, Array]:
        """Return the squared errors (A, k) of a tile's rows of low leverage, and the other rows."""
        weights = 1.0 if block.weights is None else block.weights[rows, None]
        squares = block.multiply_rows(rows, self.basis)
        squares *= squares
        leverages = (squares @ self.gains).astype(np.float64)
        leverages += self.intercept_leverage
        leverages *= weights
        Y, is_other = block.read_targets(rows, slice(None)), ~(leverages[:, -1] < self.max_leverage)
        residuals = block.multiply_rows(rows, self.coef).reshape(len(Y), -1, Y.shape[1])
        residuals -= Y[:, None]
        residuals *= (np.sqrt(weights) / (1 - leverages[:, :-1]))[:, :, None]
        residuals[is_other] = 0
        others = (
            np.flatnonzero(is_other) + rows.start if isinstance(rows, slice) else rows[is_other]
        )
        return np.einsum("iak,iak->ak", residuals, residuals), others
