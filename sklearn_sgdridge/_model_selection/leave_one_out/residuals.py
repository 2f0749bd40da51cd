"""Leave-one-out residuals of a tile of rows, for many alphas and targets.

With orthonormal columns U, projections c = U'y and the shrinkage g = alpha / (value + alpha), the
residual of row i under the model fitted without it is

    (r_i + sum_j U_ij g_j c_j) / (q_i + sum_j U_ij^2 g_j),

where r is the least-squares residual and q is one minus the least-squares leverage (Rifkin and
Lippert, 2007). No term cancels as alpha vanishes, provided that r and q are accurate.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from ..._data import get_namespace, to_device, unwrap_tensor, wrap_tensor
from ..._linalg import Eigenbasis
from ..._types import Array

# Residuals that are computed at a time: 4 MiB, so that they stay in the cache between operations.
BATCH_VALUES = 2**19
# In a band of BAND_SIZE adjacent eigenvalues, the shrinkage has rank 5 to 8 over all alphas.
# Factoring it pays with at least MIN_BANDED_TARGETS, and saves two thirds of the work for 20
# alphas.
BAND_SIZE, MIN_BANDED_TARGETS = 256, 64
# The relative error that the factoring may leave in each entry: a hundredth of the default `tol`.
BAND_TOLERANCE = 1e-8
# Alpha is at least this fraction of the least eigenvalue, so that 0 / 0 becomes the limit at 0.
MIN_RELATIVE_ALPHA = 1e-40
type Bands = list[tuple[slice, Array]]


class RowTerms(NamedTuple):
    """The terms of b rows, multiplied by the square root of each row's weight."""

    indices: Array  # (b,), among all rows
    weights: Array  # (b,)
    complements: Array  # (b,), q
    loadings: Array  # (b, r), U
    residuals: Array  # (b, k), r

    def select(self, rows: Array | slice) -> Self:
        return type(self)(*(values[rows] for values in self))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))


class ResidualModel(NamedTuple):
    """A spectrum without its rows, so that it can be sent to a worker, and the alphas to apply."""

    eigen: Eigenbasis
    shift: float
    alphas: Array  # (A,)
    # With `scale_alpha=False`, the total weight: alpha is multiplied by that of the other rows.
    total_weight: float | None

    def iter_residuals(self, terms: RowTerms) -> Iterator[tuple[slice, Array]]:
        """Yield batches of targets with their weighted residuals, of shape (A, n_targets, b)."""
        U, R = unwrap_tensor(terms.loadings), unwrap_tensor(terms.residuals)
        xp, upload = get_namespace(U), partial(to_device, reference=U)
        projections = self.eigen.projections
        scales = np.ones(1) if self.total_weight is None else self.total_weight - terms.weights
        if scales.min() == scales.max():
            shrinkage = self.compute_shrinkage(self.alphas * scales[0])
            denominators = upload(shrinkage) @ (U * U).T
            if xp is np:
                multiply = partial(_multiply_bands, *_factor_bands(shrinkage, len(projections)), U)
            else:  # a device takes less time for all products than the host for the bands
                multiply = partial(_multiply_all, upload(shrinkage), U)
        else:  # each row has its own penalty

            def iter_loadings() -> Iterator[Array]:
                return (U * upload(self.compute_shrinkage(a * scales)) for a in self.alphas)

            denominators = xp.stack([xp.vecdot(U, V) for V in iter_loadings()])
            multiply = partial(_multiply_each, iter_loadings)
        denominators += upload(terms.complements)
        n_values = BATCH_VALUES if xp is np else max(BATCH_VALUES, terms.loadings.size)
        size = n_values // (len(self.alphas) * max(U.shape)) + 1
        for start in range(0, len(projections), size):
            targets = slice(start, min(start + size, len(projections)))
            residuals = multiply(upload(projections[targets]))
            residuals += np.ascontiguousarray(R[:, targets].T) if xp is np else R[:, targets].T
            residuals /= denominators[:, None, :]
            yield targets, wrap_tensor(residuals)

    def compute_shrinkage(self, penalties: Array) -> Array:
        """Return g of shape (m, r), for `penalties` (m,)."""
        min_penalty = MIN_RELATIVE_ALPHA * self.eigen.values.min(initial=1.0)
        penalties = np.maximum(penalties, min_penalty)[:, None] - self.shift
        return penalties / (self.eigen.values + penalties)


def _multiply_each(iter_loadings: Callable[[], Iterator[Array]], C: Array) -> Array:
    return get_namespace(C).stack([C @ loadings.T for loadings in iter_loadings()])


def _multiply_all(shrinkage: Array, U: Array, C: Array) -> Array:
    return (shrinkage[:, None, :] * C) @ U.T


def _multiply_bands(bands: Bands, mixing: Array | None, U: Array, C: Array) -> Array:
    """Return sum_j g_j C_j U_j of shape (A, n_targets, b), for U (b, r) and C (n_targets, r)."""
    products = np.empty((sum(len(factor) for _, factor in bands), len(C), len(U)))
    out = products.reshape(-1, len(U))
    for band, factor in bands:
        scaled = (factor[:, None] * C[:, band]).reshape(len(factor) * len(C), factor.shape[1])
        np.matmul(scaled, U[:, band].T, out=out[: len(scaled)])
        out = out[len(scaled) :]
    return products if mixing is None else np.tensordot(mixing, products, 1)


def _factor_bands(shrinkage: Array, n_targets: int) -> tuple[Bands, Array | None]:
    """Return the bands with their factors (p, band size), and the mixing (A, sum of p).

    Each band of `shrinkage` (A, r) is its own columns of the mixing times its factor. A mixing
    of None is the identity.
    """
    if n_targets < MIN_BANDED_TARGETS or shrinkage.shape[1] < BAND_SIZE / 2:
        return [(slice(None), shrinkage)], None
    bands, mixings = [], []
    for start in range(0, shrinkage.shape[1], BAND_SIZE):
        band = slice(start, start + BAND_SIZE)
        factor, mixing = shrinkage[:, band], np.eye(len(shrinkage))
        peaks = np.abs(factor).max(axis=1, keepdims=True)
        scaled = np.divide(factor, peaks, out=np.ones_like(factor), where=peaks > 0)
        left, values, right = np.linalg.svd(scaled, full_matrices=False)
        rank = np.count_nonzero(values >= BAND_TOLERANCE * np.abs(scaled).min())
        if rank < len(values):
            factor, mixing = right[:rank], peaks * left[:, :rank] * values[:rank]
        bands.append((band, factor))
        mixings.append(mixing)
    return bands, np.hstack(mixings)
