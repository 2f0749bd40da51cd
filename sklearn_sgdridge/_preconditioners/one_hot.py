"""Deflation of the directions in which the columns of a one-hot group cancel the intercept.

Only the penalty curves such a direction, so a diagonal overstates its curvature by up to the number
of rows. The correction adds a positive semidefinite term to the inverse, so a wrong guess of the
groups costs only epochs. On `movielens`, it saves 7 of 22 epochs.
"""

from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from .._types import Array
from .base import CurvatureEstimate, Preconditioner

# The error of a mean or a variance from the first pass, with a margin.
SUM_TOLERANCE = 1e-9
# The correction divides the residual's rounding errors by the penalty. Up to this ratio of a
# column's curvature to it, they stay below a tenth of the default `tol`.
MAX_DEFLATED_CONDITION = 1e9


def find_one_hot_groups(mean: Array, variances: Array) -> list[slice]:
    """Return the runs of columns of zeros and ones whose means (d,) each add up to one.

    The search ends at the first such column that is in no group. In binary text, a search from
    every column would find many runs by chance.
    """
    is_binary = np.abs(variances - mean * (1 - mean)) <= SUM_TOLERANCE * mean
    totals = np.cumsum(mean * is_binary)
    counts = np.arange(1, int(totals[-1] + SUM_TOLERANCE) + 1)
    ends = np.searchsorted(totals, counts - SUM_TOLERANCE)
    ends = ends[np.logical_and.accumulate(totals[ends] <= counts + SUM_TOLERANCE)]
    groups = [
        slice(start + int(is_binary[start:stop].argmax()), stop)
        for start, stop in pairwise([0, *(ends + 1).tolist()])
    ]
    return [group for group in groups if is_binary[group].all() and variances[group].any()]


class OneHotPreconditioner(Preconditioner):
    """`inner` plus the exact inverse along each group's sum.

    The bound of `inner` on the error holds for this larger inverse too.
    """

    def __init__(
        self, inner: Preconditioner, groups: list[slice], is_used: Array, penalty: Array
    ) -> None:
        self.inner, self.condition_bound = inner, inner.condition_bound
        # Each group's direction, with unit curvature. An empty column's coefficient stays zero.
        indices = np.concatenate([np.arange(group.start, group.stop) for group in groups])
        values = [is_used[group] / np.sqrt(penalty[group] @ is_used[group]) for group in groups]
        arrays = np.concatenate(values), indices, np.cumsum([0, *map(len, values)])
        self.directions = sp.csr_array(arrays, (len(groups), len(penalty)))
        self.transposed = self.directions.T

    def solve(self, R: Array) -> Array:
        Z = self.inner.solve(R)
        Z += (self.transposed @ (self.directions @ R.T)).T
        return Z

    def estimate_curvature(self) -> CurvatureEstimate | None:
        return self.inner.estimate_curvature()
