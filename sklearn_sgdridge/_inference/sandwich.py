"""Variances that allow unequal noise, and noise that is correlated within groups.

With A the inverse of G + P, a row of weight s and residual e moves the coefficients by A x s e:
its influence. The covariance is the sum of the influences' squares, each summed over its group
first, times a correction for the sample size, plus the noise variance times A P A for the prior.
If the noise has one variance, that approaches the posterior covariance.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._data import GRAM_TILE_ROWS, TILE_VALUES, DesignMatrix, RowBlock, add_results
from .._runtime import raise_if_cancelled
from .._types import Array
from .posterior import Posterior

# The influences of a batch of groups take at most 16 MiB in each thread.
MAX_GROUP_VALUES = 2**21


class Influence(NamedTuple):
    """How a row moves one target's intercept and coefficients."""

    target: int
    # (d, 1 + d + 1): from a centered row to those 1 + d values, and to its fitted value.
    transform: Array
    intercept_variance: float

    def iter_tiles(self, block: RowBlock, rows: Array) -> Iterator[tuple[slice, Array]]:
        """Yield positions in `rows`, with those rows' influences (m, 1 + d)."""
        step = max(TILE_VALUES // self.transform.shape[1], GRAM_TILE_ROWS)
        for start in range(0, len(rows), step):
            raise_if_cancelled()
            tile = rows[start : start + step]
            products = block.multiply_rows(tile, self.transform)
            scores = block.read_targets(tile, slice(self.target, self.target + 1))
            scores = scores - products[:, -1:]
            if block.weights is not None:
                scores *= block.weights[tile, None]
            products[:, 0] += self.intercept_variance
            products *= scores
            yield slice(start, start + step), products[:, :-1]


def encode_groups(groups: Any, n_samples: int) -> Array:
    """Return each row's group as an index (n,)."""
    # As objects, a list keeps a NaN among strings from becoming the label "nan".
    labels = np.asarray(groups, object if isinstance(groups, list | tuple) else None)
    if labels.shape not in ((n_samples,), (n_samples, 1)):
        raise ValueError(f"groups must have shape ({n_samples},), got {labels.shape}.")
    try:
        distinct, indices = np.unique(labels.ravel(), return_inverse=True)
    except TypeError as error:
        raise ValueError("groups must hold labels of one type, with none missing.") from error
    if (distinct != distinct).any():
        raise ValueError("groups contains NaN. Every row needs a group.")
    return indices


def compute_robust_variances(
    matrix: DesignMatrix,
    posterior: Posterior,
    groups: Array | None,
    get_row_decay: Callable[[Array], Array],
    weight_type: str,
) -> tuple[Array, Array]:
    """Return the variances (k, 1 + d) of intercept and coefficients, and their dof (k,).

    Without `groups` it is HC1. `get_row_decay` maps row indices to their factors in the weights.
    """
    n, dof = posterior.n_observations, posterior.residual_dof
    corrections = n / posterior.residual_traces
    if groups is not None:
        n_groups = _count_effective_groups(matrix, groups, get_row_decay)
        corrections = n_groups / (n_groups - 1) * (n - 1) / posterior.residual_traces
        dof = np.full(len(dof), n_groups - 1.0)
    variances, mean = posterior.compute_coef_variances(), np.add(*posterior.mean)
    for index, (root, _, penalty) in enumerate(posterior.inverses):
        transform = root @ np.column_stack([-mean @ root, root.T])
        prior_variances = penalty @ transform**2
        for target in np.flatnonzero(posterior.inverse_indices == index).tolist():
            columns = np.column_stack([transform, posterior.coef[target]])
            influence = Influence(target, columns, posterior.intercept_variance)
            if groups is None:
                sum_block = partial(_sum_row_squares, influence, get_row_decay, weight_type)
                squares = matrix.map_reduce(sum_block, add_results)
            else:
                squares = _sum_group_squares(matrix, influence, groups)
            robust = corrections[target] * squares
            robust += posterior.noise_variances[target] * prior_variances
            np.copyto(variances[target], robust, where=variances[target] < np.inf)
    return variances, dof


def _count_effective_groups(
    matrix: DesignMatrix, groups: Array, get_row_decay: Callable[[Array], Array]
) -> float:
    """Return the effective sample size of the groups' mean decay: their number, without decay."""
    counts, sums = matrix.map_reduce(partial(_sum_group_decay, groups, get_row_decay), add_results)
    decay = sums[counts > 0] / counts[counts > 0]
    if (n_groups := float(decay.sum() ** 2 / np.sum(decay**2))) < 2:
        raise ValueError(f"groups must have at least 2 groups with weight, got {n_groups:.3g}.")
    return n_groups


def _sum_group_decay(
    groups: Array, get_row_decay: Callable[[Array], Array], block: RowBlock
) -> tuple[Array, Array]:
    rows, n_groups = block.get_matrix_indices(block.list_weighted_rows()), groups.max() + 1
    own = groups[rows]
    return np.bincount(own, minlength=n_groups), np.bincount(own, get_row_decay(rows), n_groups)


def _sum_row_squares(
    influence: Influence, get_row_decay: Callable[[Array], Array], weight_type: str, block: RowBlock
) -> Array:
    rows = block.list_weighted_rows()
    counts = np.ones(len(rows))
    if weight_type == "frequency" and block.weights is not None:
        counts = block.weights[rows] / get_row_decay(block.get_matrix_indices(rows))
    total = np.zeros(len(influence.transform) + 1)
    for positions, values in influence.iter_tiles(block, rows):
        # A row that stands for c observations has c influences of 1 / c of its own.
        total += (1 / counts[positions]) @ np.square(values, out=values)
    return total


def _sum_group_squares(matrix: DesignMatrix, influence: Influence, groups: Array) -> Array:
    """Make a pass for each batch of groups, which reads only their rows."""
    n_groups, total = groups.max() + 1, np.zeros(len(influence.transform) + 1)
    for start in range(0, n_groups, step := MAX_GROUP_VALUES // len(total) + 1):
        batch = range(start, min(start + step, n_groups))
        sums = matrix.map_reduce(partial(_sum_groups, influence, groups, batch), add_results)
        total += np.vecdot(sums.T, sums.T)
    return total


def _sum_groups(influence: Influence, groups: Array, batch: range, block: RowBlock) -> Array:
    rows = block.list_weighted_rows()
    indices = groups[block.get_matrix_indices(rows)] - batch.start
    selected = np.flatnonzero((indices >= 0) & (indices < len(batch)))
    selected = selected[np.argsort(indices[selected], kind="stable")]
    sums, indices = np.zeros((len(batch), len(influence.transform) + 1)), indices[selected]
    for positions, values in influence.iter_tiles(block, rows[selected]):
        own, starts = np.unique(indices[positions], return_index=True)
        sums[own] += np.add.reduceat(values, starts)
    return sums
