"""Compute a `Spectrum` by the cheapest decomposition that is accurate for the data."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..._data import EXACT_GRAM, read_uncentered_columns
from ..._linalg import Eigenbasis, decompose_rows, decompose_symmetric, get_random_vectors
from ..._runtime import use_blas_threads
from ..._types import Array
from ..fallback import run_until_final
from ..selection.cost_model import is_qr_feasible
from ..systems import PrimalSystem
from .gram_factor import factorize_dependent_gram, has_underflow, is_null_space
from .kernel_spectrum import decompose_kernel
from .outlier_spectrum import decompose_outlying_rows
from .spectrum import Spectrum

# The target error is `tol`, clipped to [MIN_TARGET_ERROR, MAX_TARGET_ERROR]. It needs no margin,
# since the error estimates are upper bounds.
MIN_TARGET_ERROR, MAX_TARGET_ERROR = 1e-11, 1e-6
# The error of a factor from a Gram matrix whose pivots exceed `MIN_RELATIVE_PIVOT`.
GRAM_FACTOR_ERROR = 1e-9
# Outlying rows are rotated in a dense copy of X, if X has at most MAX_COPIED_ASPECT rows for each
# column, or at most MAX_COPIED_VALUES (2 MiB). In taller data, the number of other rows keeps the
# factor accurate.
MAX_COPIED_ASPECT, MAX_COPIED_VALUES = 2, 2**18


def compute_spectrum(system: PrimalSystem, tol: float) -> Spectrum:
    """Return a spectrum that is accurate down to the least of `system.alphas`, if there is one.

    Its `eigen.min_alpha` says how far down it is accurate.
    """
    max_error = min(max(tol, MIN_TARGET_ERROR), MAX_TARGET_ERROR)
    spectrum = run_until_final(
        _iter_candidates(system, max_error),
        lambda spectrum: spectrum.eigen.min_alpha <= system.alphas.min(),
    )
    assert spectrum is not None  # the last candidate cannot fail
    if has_underflow(system):  # the eigenvalues are squares too
        return replace(spectrum, eigen=spectrum.eigen._replace(min_alpha=np.inf))
    return spectrum


def _iter_candidates(system: PrimalSystem, max_error: float) -> Iterator[Spectrum | None]:
    """Yield decompositions from the fastest to the most accurate, or None for one that failed."""
    matrix = system.matrix
    n, d = matrix.shape.n_samples, matrix.shape.n_features
    if n < d and matrix.shape.is_local:
        yield decompose_kernel(system, max_error)
        if not is_qr_feasible(n, d):
            return
    elif d <= n or matrix.statistics.gram is not None:
        yield _decompose_gram(system, max_error)
        if max_error >= GRAM_FACTOR_ERROR and (rows := factorize_dependent_gram(system)):
            yield _decompose_factor(system, rows, max_error)
    is_small = n <= MAX_COPIED_ASPECT * d or n * d <= MAX_COPIED_VALUES
    if matrix.shape.is_local and is_small:
        yield decompose_outlying_rows(
            system,
            read_uncentered_columns(matrix.require_row_access(), np.arange(d)),
            system.penalty_factor,
            max_error,
        )
    yield _decompose_factor(system, system.get_factor(), max_error)


def _decompose_gram(system: PrimalSystem, max_error: float) -> Spectrum | None:
    if not system.penalty_factor.all():
        return None
    columns = np.flatnonzero(system.diagonal)
    scales, gram = system.penalty_factor[columns] ** -0.5, system.get_gram(EXACT_GRAM)
    gram = gram if len(columns) == system.size else gram[np.ix_(columns, columns)]
    diagonal = system.raw_diagonal[columns] * scales**2
    scaled = gram if (scales == 1).all() else gram * scales * scales[:, None]
    values, vectors, error = decompose_symmetric(scaled, diagonal, system.n_rows)
    basis, shift = np.zeros((system.size, len(columns))), 0.0
    basis[columns] = vectors * scales[:, None]
    if values.min(initial=np.inf) < error / max_error:
        if values[0] + system.alphas.min() >= error / max_error:
            shift = float(system.alphas.min())
        else:
            n_null = np.count_nonzero(values <= error)
            if n_null == len(values) or values[n_null] < error / max_error:
                return None
            if not is_null_space(system, get_random_vectors(n_null) @ basis[:, :n_null].T):
                return None
            values, basis = values[n_null:], basis[:, n_null:]
    basis /= np.sqrt(values := values + shift)
    with use_blas_threads(2 * system.rhs.size * len(values)):
        projections = system.rhs @ basis
    eigen = Eigenbasis(values, basis, projections, error / values.min(initial=np.inf), shift)
    return Spectrum(eigen, system.matrix, system.size, lambda T: T @ basis.T, shift)


def _decompose_factor(
    system: PrimalSystem, rows: tuple[Array, Array], max_error: float
) -> Spectrum:
    column_norms = system.matrix.statistics.column_norms[: system.size]
    eigen = decompose_rows(rows, system.penalty_factor, column_norms, max_error)
    # That penalty damps the inaccurate directions, which would spoil the basis's orthogonality.
    shift = eigen.min_alpha if eigen.min_alpha < np.inf else 0.0
    scales = (1 + shift / eigen.values) ** -0.5
    basis, projections = eigen.basis * scales, eigen.projections * scales
    eigen = eigen._replace(values=eigen.values + shift, basis=basis, projections=projections)
    return Spectrum(eigen, system.matrix, system.size, lambda T: T @ basis.T, shift)
