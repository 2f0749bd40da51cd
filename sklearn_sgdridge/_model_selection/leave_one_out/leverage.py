"""The leave-one-out terms of each row, kept accurate where a leverage is near 1."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._data import GRAM_TILE_ROWS, TILE_VALUES, RowBlock, add_results, sum_squares
from ..._linalg import divide_safely
from ..._solvers import Spectrum
from ..._types import EPS, Array
from ..grid import N_DEFAULT_ALPHAS
from .residuals import RowTerms

# 1 - leverage below MIN_COMPLEMENT has lost two digits to cancellation, and is recomputed.
MIN_COMPLEMENT = 1e-2
# A pass multiplies the loadings' error by the basis's, which is at most the default `tol`. Three
# passes take it from there to below float64's precision.
MAX_REFINEMENT_PASSES = 3
# A tile holds MAX_TILE_RESIDUALS (8 MiB) for all targets, but at least MIN_TILE_ROWS rows, which a
# matrix product needs to run at its full speed.
MAX_TILE_RESIDUALS, MIN_TILE_ROWS = 2**20, 256
# Unpenalized columns alone fit a row if this is its squared distance from their span. It is the
# square of the largest error in a basis that the default `tol` accepts from a Gram matrix's factor.
MAX_UNPENALIZED_COMPLEMENT = 1e-16
# A complement so small that, beside it, the squares of loadings of its size vanish.
VANISHING_COMPLEMENT = 1e-60


class RowProjector(NamedTuple):
    """The part of a `Spectrum` that a pass needs. It holds no rows, so it can go to a worker."""

    basis: Array  # (d, r)
    projections: Array  # (k, r)
    intercept_leverage: float  # for a unit of weight

    def iter_tiles(self, block: RowBlock, rows: Array | None = None) -> Iterator[Array | slice]:
        """Yield the block's rows of nonzero weight, or those among the matrix indices `rows`."""
        n_rows = max(TILE_VALUES // (len(self.basis) + N_DEFAULT_ALPHAS), GRAM_TILE_ROWS)
        max_rows = max(MAX_TILE_RESIDUALS // len(self.projections), MIN_TILE_ROWS)
        n_rows = min(n_rows, max_rows)
        if rows is None:
            return block.iter_projection_tiles(n_rows)
        rows = block.select_own_rows(rows)
        return (rows[start : start + n_rows] for start in range(0, len(rows), n_rows))

    def compute_terms(self, block: RowBlock, rows: Array | slice) -> RowTerms:
        indices = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        loadings, residuals = block.project_rows(rows, self.basis, self.projections)
        weights = np.ones(len(indices)) if block.weights is None else block.weights[rows]
        complements = 1 - self.intercept_leverage * weights - sum_squares(loadings)
        indices = block.get_matrix_indices(indices)
        return RowTerms(indices, weights, complements, loadings, residuals)

    def append_intercept(self, terms: RowTerms) -> Array:
        """Return the loadings (b, r + 1), with those of the intercept."""
        return np.column_stack([terms.loadings, np.sqrt(self.intercept_leverage * terms.weights)])


def split_by_leverage(terms: RowTerms) -> tuple[RowTerms, RowTerms]:
    """Return the terms that are accurate as they are, and those of high leverage."""
    is_high = terms.complements < MIN_COMPLEMENT
    if not (n_high := np.count_nonzero(is_high)) or n_high == len(is_high):
        empty = terms.select(np.empty(0, np.intp))
        return (empty, terms) if n_high else (terms, empty)
    return terms.select(~is_high), terms.select(is_high)


def refine_terms(spectrum: Spectrum, projector: RowProjector, terms: RowTerms) -> RowTerms:
    """Return accurate terms for all the rows of high leverage, usually at the cost of one pass.

    For row i, p = e_i - U z gives q = p'p and r = p'y as sums over the other rows, which do not
    cancel. Iterative refinement of the row's loadings z makes p orthogonal to the computed U. An
    outlying row needs that even if q is zero: its small loadings are below their rounding errors.
    """
    terms = RowTerms(*map(np.asarray, terms))  # from a device
    rank = len(spectrum.eigen.values)
    if spectrum.rows.fit_intercept:
        rank += 1
    is_full_rank = not spectrum.shift and rank >= spectrum.rows.statistics.n_samples
    complements, residuals = np.zeros(len(terms.indices)), np.zeros(terms.residuals.shape)
    loadings = terms.loadings
    if not (is_full_rank and spectrum.is_orthonormal):
        Z = projector.append_intercept(terms)
        for _ in range(MAX_REFINEMENT_PASSES):
            sums = _sum_all_products(spectrum, projector, terms, Z)
            squares, overlaps, residuals, residual_overlaps = sums
            Z += overlaps
            overlap_squares = np.vecdot(overlaps, overlaps)
            if overlap_squares.max() <= EPS:  # which estimates the error left in Z
                break
        loadings, complements = Z[:, :-1], squares - overlap_squares
        residuals -= overlaps @ residual_overlaps
        is_in_span = is_full_rank | (complements < spectrum.span_tolerance**2)
        complements[is_in_span] = residuals[is_in_span] = 0
    terms = terms._replace(complements=complements, loadings=loadings, residuals=residuals)
    return _replace_undetermined_rows(spectrum, terms)


def _sum_all_products(
    spectrum: Spectrum, projector: RowProjector, terms: RowTerms, Z: Array
) -> tuple[Array, ...]:
    """Return `_sum_products` over all rows, for the current loadings Z (m, r + 1) of `terms`."""
    U, values = projector.append_intercept(terms), spectrum.eigen.values
    parts = [
        _sum_products(np.eye(len(U)) - U @ Z.T, U, terms.residuals),
        spectrum.rows.map_reduce(partial(_sum_block_products, projector, Z), add_results),
    ]
    if spectrum.shift:  # the penalty's own rows, whose targets are zero
        extra = np.sqrt(spectrum.shift / values)[:, None] * np.eye(len(values), U.shape[1])
        extra_residuals = -extra[:, :-1] @ projector.projections.T
        parts.append(_sum_products(-extra @ Z.T, extra, extra_residuals))
    return tuple(add_results(parts))


def _sum_products(P: Array, U: Array, residuals: Array) -> tuple[Array, ...]:
    """Return diag(P'P), P'U, P'R and U'R for b rows of P (b, m), U (b, r + 1) and R (b, k)."""
    return np.einsum("ij,ij->j", P, P), P.T @ U, P.T @ residuals, U.T @ residuals


def _sum_block_products(projector: RowProjector, high: Array, block: RowBlock) -> tuple[Array, ...]:
    """Return `_sum_products` over the block's other rows, for the loadings `high` (m, r + 1)."""
    sums = _sum_products(high.T[:0], high[:0], projector.projections.T[:0])
    for rows in projector.iter_tiles(block):
        terms = split_by_leverage(projector.compute_terms(block, rows))[0]
        U = projector.append_intercept(terms)
        sums = add_results([sums, _sum_products(-U @ high.T, U, terms.residuals)])
    return sums


def _replace_undetermined_rows(spectrum: Spectrum, terms: RowTerms) -> RowTerms:
    """Handle rows that alone determine an unpenalized coefficient, whose residual would be 0 / 0.

    Without such a row, the coefficients w lose their component along the vector v that fits only
    that row. Its residual is then v'w / v'v, which is linear in the shrinkage.
    """
    basis, is_free = spectrum.eigen.basis, np.isinf(spectrum.eigen.values)
    if not is_free.any():
        return terms
    penalized = terms.loadings[:, ~is_free]
    rows = terms.complements + np.vecdot(penalized, penalized) < MAX_UNPENALIZED_COMPLEMENT
    V = terms.loadings[np.ix_(rows, is_free)] @ basis[:, is_free].T
    gains = VANISHING_COMPLEMENT * divide_safely(V @ basis, np.vecdot(V, V)[:, None])
    terms.complements[rows], terms.loadings[rows] = VANISHING_COMPLEMENT, -gains
    terms.residuals[rows] = gains @ spectrum.eigen.projections.T
    return terms
