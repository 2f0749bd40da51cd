"""The search for columns that sum to a constant, such as a column of ones or a one-hot group.

Without an intercept, those columns must fit the target's mean. Diagonal steps would instead spread
it over all the columns of the first rows, and the infrequent ones would never recover.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dpstrf
from scipy.optimize import nnls

from ..._linalg import divide_safely
from ..._types import Array, Matrix

# These bound the cost of a row and of a solve. In binary text of 30 words a row with Zipf's
# frequencies, 360 words are more frequent than a level of frequency 1%. The other candidates are
# the columns closest to a constant, such as proportions.
MAX_INDICATORS, MAX_OTHER_CANDIDATES = 512, 64
# A column that occurs once fits its row exactly, whatever that row is.
MIN_OCCURRENCES = 2
# A column of density 0.8 is constant by chance in this many rows once in a thousand streams.
MIN_EXTRA_ROWS = 32
# In the last window, of half as many rows, a level of frequency 0.5% occurs twice with 99.9%.
MAX_SEARCH_ROWS = 4096
# A solve costs far more than the steps of a few rows. This many delay a solution by an eighth.
SOLVES_PER_WINDOW = 8
# Above the rounding error of a sum of float32 values.
SUM_TOLERANCE = 1e-6
# The root mean square error that a solution may have. Proportions that are rounded to two decimals
# stay below it, and later steps correct what it leaves.
MAX_CONSTANT_ERROR = 0.01


class ConstantSearch(NamedTuple):
    """Unweighted sums over the rows since the search began."""

    n_rows: int = 0
    columns: Array = np.empty(0, np.intp)  # sorted: those with a nonzero value
    moments: Array = np.empty((3, 0))  # of their nonzero values: count, sum and sum of squares
    # A window of rows has fixed candidates. A new one begins each time `n_rows` has doubled.
    window_start: int = 0
    candidates: Array = np.empty(0, np.intp)  # sorted
    counts: Array = np.empty(0)  # of the candidates' nonzero values in the window
    gram: Array = np.empty((0, 0))  # of [candidates | 1] in the window

    def add_rows(self, X: Matrix, previous_columns: Array) -> "ConstantSearch":
        """Return the sums with X. The columns of the previous solution are always candidates."""
        chunk_columns, chunk_moments = _compute_moments(X)
        columns = np.union1d(self.columns, chunk_columns)
        moments = np.zeros((3, len(columns)))
        moments[:, np.searchsorted(columns, self.columns)] = self.moments
        moments[:, np.searchsorted(columns, chunk_columns)] += chunk_moments
        search = self._replace(n_rows=self.n_rows + X.shape[0], columns=columns, moments=moments)
        if self.n_rows >= 2 * self.window_start:
            search = search._start_window(self.n_rows, previous_columns)
        counts, gram = search.counts.copy(), search.gram.copy()
        for start in range(0, X.shape[0], MAX_SEARCH_ROWS):
            block = X if X.shape[0] <= MAX_SEARCH_ROWS else X[start : start + MAX_SEARCH_ROWS]
            values = read_columns(block, search.candidates)
            counts += np.count_nonzero(values, axis=0)
            values = np.column_stack([values, np.ones(len(values))])
            gram += values.T @ values
        return search._replace(counts=counts, gram=gram)

    def is_solve_due(self, previous_n_rows: int) -> bool:
        interval = max(MIN_EXTRA_ROWS, self.window_start // SOLVES_PER_WINDOW)
        return self.n_rows // interval > previous_n_rows // interval

    def solve_constant(
        self, previous_columns: Array, previous_coef: Array
    ) -> tuple[Array, Array] | None:
        """Return (columns, coef) with `X[:, columns] @ coef == 1` in the window, or None.

        The columns of the previous solution that are zero in the window keep their coefficients.
        """
        is_previous = np.isin(self.candidates, previous_columns)
        is_usable = is_previous | (self.counts >= MIN_OCCURRENCES)
        indices = np.flatnonzero(is_usable & (self.gram.diagonal()[:-1] > 0))
        if not len(indices) or self.n_rows - self.window_start <= MIN_EXTRA_ROWS:
            return None
        gram_indices = np.append(indices, -1)
        gram = self.gram[np.ix_(gram_indices, gram_indices)]
        norms = np.copysign(np.sqrt(gram.diagonal()), gram[-1])
        correlations = gram / np.outer(norms, norms)
        factor, pivots, rank, _ = dpstrf(correlations, tol=SUM_TOLERANCE**2)
        if rank == len(gram) and factor[-1, -1] > MAX_CONSTANT_ERROR:
            return None
        factor = np.triu(factor)[:rank, np.argsort(pivots)]
        # Unlike the minimum-norm solution, this uses only one of several groups.
        coef, residual = nnls(factor[:, :-1], factor[:, -1])
        support = np.flatnonzero(coef > SUM_TOLERANCE)
        if residual > MAX_CONSTANT_ERROR or gram[-1, -1] < len(support) + MIN_EXTRA_ROWS:
            return None
        coef = coef[support] * norms[-1] / norms[support]
        is_absent = self.counts[is_previous] == 0
        columns = np.append(self.candidates[indices[support]], previous_columns[is_absent])
        order = np.argsort(columns)
        return columns[order], np.append(coef, previous_coef[is_absent])[order]

    def _start_window(self, window_start: int, previous_columns: Array) -> "ConstantSearch":
        counts, sums, squares = self.moments
        # The number of rows times the R² of the constant. It is the count only for an indicator,
        # whose nonzero values are all equal.
        explained = divide_safely(sums**2, squares)
        is_indicator = (explained > (1 - SUM_TOLERANCE) * counts) & (counts >= MIN_OCCURRENCES)
        order = np.argsort(-explained, kind="stable")
        indicators = order[is_indicator[order]][:MAX_INDICATORS]
        others = order[~is_indicator[order]][:MAX_OTHER_CANDIDATES]
        candidates = np.union1d(self.columns[np.append(indicators, others)], previous_columns)
        size = len(candidates)
        return self._replace(
            window_start=window_start,
            candidates=candidates,
            counts=np.zeros(size),
            gram=np.zeros((size + 1, size + 1)),
        )


def _compute_moments(X: Matrix) -> tuple[Array, Array]:
    """Return the columns with a nonzero value, and their `ConstantSearch.moments`."""
    if sp.issparse(X):
        columns, indices = np.unique(X.indices[: X.nnz], return_inverse=True)
        values = X.data[: X.nnz].astype(np.float64)
        moments = [np.bincount(indices[values != 0], minlength=len(columns))]
        moments += [np.bincount(indices, values), np.bincount(indices, values**2)]
    else:
        columns = np.arange(X.shape[1])
        moments = [np.count_nonzero(X, axis=0), X.sum(axis=0, dtype=np.float64)]
        moments += [np.einsum("ij,ij->j", X, X, dtype=np.float64, casting="unsafe")]
    is_present = moments[0] > 0
    return columns[is_present], np.array(moments)[:, is_present]


def search_columns(columns: Array, indices: Array) -> tuple[Array, Array]:
    """Return the positions of `indices` in the sorted `columns`, and a mask of those present."""
    positions = np.searchsorted(columns, indices)
    is_present = np.append(columns, -1)[positions] == indices
    return positions[is_present], is_present


def read_columns(X: Matrix, columns: Array) -> Array:
    """Return sorted columns as an array. SciPy's column indexing would cost the width of X."""
    if not sp.issparse(X):
        return X[:, columns]
    positions, is_present = search_columns(columns, X.indices[: X.nnz])
    entries = np.flatnonzero(is_present)
    values = np.zeros((X.shape[0], len(columns)))
    values[np.searchsorted(X.indptr, entries, "right") - 1, positions] = X.data[entries]
    return values
