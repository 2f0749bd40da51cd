"""Eigendecompositions of a Gram matrix, each of which serves any number of alphas."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from .._data import get_namespace, to_host, unwrap_tensor
from .._runtime import use_blas_threads
from .._types import EPS, Array
from .rank import remove_dependent_columns
from .vectors import compute_norms, estimate_sum_error

# Measured errors of eigenvalues and singular values stay below a quarter of this times the largest.
DECOMPOSITION_ERROR = 16 * EPS
# Jacobi's method is six times slower than divide and conquer. It gains accuracy only if the column
# norms differ by more than this ratio.
MIN_JACOBI_NORM_RATIO = 1e3


class Eigenbasis(NamedTuple):
    """Coefficient vectors B for which B'X'SXB is the identity and B'FB is diag(1 / values).

    F holds the penalty factors. The ridge solution is B (projections / (1 + alpha / values)).
    """

    values: Array  # (r,), with infinity for an unpenalized direction
    basis: Array  # (d, r), B
    projections: Array  # (k, r), Y'SXB
    error: float  # a bound on the relative error of the solutions, for alphas from `min_alpha` on
    min_alpha: float


def decompose_symmetric(gram: Array, diagonal: Array, n_terms: int) -> tuple[Array, Array, float]:
    """Return the eigenvalues (m,) in ascending order, the eigenvectors, and the values' error.

    Each entry of `gram` (m, m) is a sum of `n_terms` terms. `diagonal` (m,) is its diagonal before
    centering was finished, which sets their rounding.
    """
    tensor = unwrap_tensor(gram)
    with use_blas_threads(9 * len(gram) ** 3):
        values, vectors = map(to_host, get_namespace(tensor).linalg.eigh(tensor.T))
    entry_error = estimate_sum_error(n_terms) * diagonal.max(initial=0.0)
    return values, vectors, DECOMPOSITION_ERROR * np.abs(values).max(initial=0.0) + entry_error


def decompose_rows(
    rows: tuple[Array, Array], penalty_factor: Array, column_norms: Array, max_error: float
) -> Eigenbasis:
    """Decompose rows X (m, d) and Y (m, k) by an SVD, without forming their Gram matrix.

    `column_norms` (d,) are those of the data before centering.
    """
    with use_blas_threads(25 * rows[0].size * len(rows[0])):
        return _decompose_rows(rows, penalty_factor, column_norms, max_error)


def _decompose_rows(
    rows: tuple[Array, Array], penalty_factor: Array, column_norms: Array, max_error: float
) -> Eigenbasis:
    (X, Y), is_penalized = rows, penalty_factor > 0
    scales = np.where(is_penalized, penalty_factor, 1.0) ** -0.5
    # The subspace has orthonormal columns, and holds the solution for every alpha.
    penalty = np.where(is_penalized, np.inf, 0.0)
    R, Y, subspace, _ = remove_dependent_columns(
        X * scales, Y, penalty, np.ones(len(scales)), column_norms
    )
    subspace = np.eye(len(scales)) if subspace is None else subspace
    is_free = np.sum(subspace[is_penalized] ** 2, axis=0) < 0.5
    if n_free := int(np.count_nonzero(is_free)):  # eliminate unpenalized directions first
        order = np.argsort(~is_free, kind="stable")
        Q, R = np.linalg.qr(R[:, order])
        subspace, Y = subspace[:, order], Q.T @ Y
    free, penalized = slice(n_free), slice(n_free, None)
    U, singular_values, V, svd_errors = _compute_svd(R[penalized, penalized], max_error)
    basis = scipy.linalg.block_diag(np.eye(n_free), V / singular_values)
    if n_free:
        basis[free, penalized] = -R[free, penalized] @ basis[penalized, penalized]
        basis[free] = lapack.dtrtrs(R[free, free], basis[free])[0]
    basis = subspace @ basis * scales[:, None]
    values = np.concatenate([np.full(n_free, np.inf), singular_values**2])
    # A relative perturbation of each column is magnified by the cancellation in X B.
    errors = DECOMPOSITION_ERROR * np.linalg.norm(basis * compute_norms(X.T)[:, None], axis=0)
    errors[penalized] += svd_errors
    # A penalty reduces the error of a direction by sqrt(value / (value + alpha)).
    min_alphas = values * ((errors / max_error) ** 2 - 1)
    min_alpha = float(min_alphas.max(initial=0.0, where=errors > max_error))
    projections = np.hstack([Y[free].T, Y[penalized].T @ U])
    error = min(float(errors.max(initial=0.0)), max_error)
    return Eigenbasis(values, basis, projections, error, min_alpha)


def _compute_svd(R: Array, max_error: float) -> tuple[Array, Array, Array, Array]:
    """Return U, the singular values, V and the values' relative errors, for a square R."""
    U, values, Vt = np.linalg.svd(R)
    errors, norms = DECOMPOSITION_ERROR * values[:1] / values, np.linalg.norm(R, axis=0)
    if (errors <= max_error).all() or norms.max() <= MIN_JACOBI_NORM_RATIO * norms.min():
        return U, values, Vt.T, errors
    # One-sided Jacobi (Drmac and Veselic, 2008) is accurate whatever the scales of the columns.
    values, U, V, scaling, _, failed = lapack.dgejsv(R, joba=0, jobr=0, jobt=0, jobp=0)
    return U, values * scaling[0] / scaling[1], V, np.full(len(R), np.inf if failed else 0.0)
