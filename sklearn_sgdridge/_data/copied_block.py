"""A dense block that fits in one tile, whose repeated passes share one centered copy."""

from functools import cached_property

import numpy as np

from .._types import Array
from .row_block import NO_TARGETS, RowBlock


def multiply_centered(values: Array, V: Array, targets: Array) -> tuple[Array, Array]:
    """Return `RowBlock.compute_normal_product` for centered, weighted rows [X | Y]."""
    X = values[:, : V.shape[1]]
    errors = V @ X.T
    if len(targets):
        errors -= values.take(V.shape[1] + targets, axis=1).T
    return errors @ X, np.vecdot(errors, errors)


class CopiedBlock(RowBlock):
    """On so few values, a pass takes as long as its NumPy calls, of which the copy saves most."""

    def compute_normal_product(
        self, V: Array, targets: Array, ranges: Array | None = None
    ) -> tuple[Array, Array]:
        # True residuals need the digits that rounding the copy costs columns such as timestamps.
        if ranges is not None or len(targets):
            return super().compute_normal_product(V, targets, ranges)
        return multiply_centered(self._values, V, targets)

    def estimate_normal_product(self, V: Array, fraction: float, seed: int) -> Array:
        if not (n_rows := len(self._values)):
            return np.zeros(V.shape)
        start, n_drawn = seed % n_rows, max(round(fraction * n_rows), 1)
        rows = self._values[self._cyclic_order[start : start + n_drawn]]
        return multiply_centered(rows, V, NO_TARGETS)[0] * (n_rows / n_drawn)

    @cached_property
    def _values(self) -> Array:
        return self.read_centered()

    @cached_property
    def _cyclic_order(self) -> Array:
        """The rows in a fixed random order, twice, so that any window of them is a sample."""
        return np.tile(np.random.default_rng(0).permutation(len(self._values)), 2)
