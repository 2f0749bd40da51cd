"""The `Spectrum` of wide data, from the kernel matrix of its rows."""

import numpy as np

from ..._data import (
    DesignMatrix,
    LocalMatrix,
    compute_kernel,
    read_columns,
    read_uncentered_columns,
    replace_features,
)
from ..._linalg import (
    RANK_TOLERANCE,
    Eigenbasis,
    compute_norms,
    decompose_rows,
    decompose_symmetric,
    get_random_vectors,
    is_dependence_exact,
)
from ..._types import TINY, Array
from ..selection.column_norms import find_dominant_columns
from ..systems import PrimalSystem
from .outlier_spectrum import decompose_outlying_rows
from .spectrum import Spectrum


def decompose_kernel(system: PrimalSystem, max_error: float) -> Spectrum:
    """Replace the d columns by the at most n columns of Q sqrt(values), where K = Q values Q'.

    Unpenalized columns, and raw ones that would dominate K, stay explicit: they are left out of K,
    and an SVD combines them with the new columns.
    """
    matrix, factors, statistics = system.matrix, system.penalty_factor, system.matrix.statistics
    matrix = matrix.require_row_access()
    column_weights = np.where(factors > 0, 1 / factors, 0.0)
    scaled = statistics._replace(sum_squares=system.diagonal * column_weights)
    explicit = np.flatnonzero(find_dominant_columns(scaled, 0.0) | (factors == 0))
    column_weights[explicit] = 0
    roots = np.ones(system.n_rows) if matrix.weights is None else np.sqrt(matrix.weights)
    values, Q, error = _decompose_centered_kernel(matrix, column_weights, roots)
    span_tolerance, n_null = RANK_TOLERANCE, np.count_nonzero(values <= error)
    if n_null and system.alphas.min() < error / max_error:  # repeated rows, if a pass confirms it
        image = matrix.rmatmat(get_random_vectors(n_null) @ Q[:, :n_null].T * roots)
        image_norms = compute_norms(image * np.sqrt(column_weights))
        if is_dependence_exact(image_norms, np.abs(values).sum() ** 0.5):
            values, Q = values[n_null:], Q[:, n_null:]
            span_tolerance += error / values.min(initial=np.inf)
    min_value, values = values.min(initial=np.inf), np.maximum(values, error + TINY)
    Y, singular_values = matrix.center_targets(system.targets) * roots, np.sqrt(values)
    features, dual_basis = Q * singular_values, Q / singular_values * roots[:, None]
    divisors = np.where(roots > 0, roots, 1.0)[:, None]
    rows: DesignMatrix
    if len(explicit):
        factors = np.concatenate([np.ones(len(values)), factors[explicit]])
        uncentered = np.hstack([features / divisors, read_uncentered_columns(matrix, explicit)])
        reduced = decompose_outlying_rows(system, uncentered, factors, max_error)
        if reduced is None:
            features = np.hstack([features, read_columns(matrix, explicit) * roots[:, None]])
            norms = np.concatenate([singular_values, statistics.column_norms[explicit]])
            eigen = decompose_rows((features, Y.T), factors, norms, max_error)
            rows, basis = replace_features(matrix, features / divisors), eigen.basis
        else:
            eigen, rows = reduced.eigen, reduced.rows
            basis = reduced.to_coef(np.eye(len(eigen.values))).T
        dual_basis = dual_basis @ basis[: len(values)]
    else:
        basis = np.diag(1 / singular_values)
        eigen = Eigenbasis(values, basis, Y @ Q, 0.0, 0.0)
        rows = replace_features(matrix, features / divisors)
        dual_basis /= singular_values
    explicit_basis = basis[len(values) :]

    def to_coef(coordinates: Array) -> Array:
        coef = matrix.rmatmat(coordinates @ dual_basis.T)
        coef *= column_weights
        coef[:, explicit] = coordinates @ explicit_basis.T
        return coef

    eigen = eigen._replace(
        error=max(eigen.error, error / max(min_value, error / max_error + TINY)),
        min_alpha=max(eigen.min_alpha, error / max_error - min_value),
    )
    return Spectrum(
        eigen,
        rows,
        system.size,
        to_coef,
        span_tolerance=span_tolerance,
        is_orthonormal=not len(explicit),
    )


def _decompose_centered_kernel(
    matrix: LocalMatrix, column_weights: Array, roots: Array
) -> tuple[Array, Array, float]:
    """Return the eigenvalues (r,), the eigenvectors (n, r) and the error of the weighted kernel.

    `roots` (n,) are the square roots of the sample weights. The intercept's direction is left out.
    """
    rows = np.flatnonzero(roots)
    kernel = compute_kernel(matrix, column_weights)[np.ix_(rows, rows)]
    kernel *= roots[rows] * roots[rows, None]
    diagonal = kernel.diagonal().copy()
    if matrix.fit_intercept:  # project its direction out, and give it the one negative eigenvalue
        direction = roots[rows] / np.linalg.norm(roots)
        image = kernel @ direction
        image -= 0.5 * (image @ direction - (diagonal.max() or 1.0)) * direction
        kernel -= np.array([direction, image]).T @ np.array([image, direction])
    values, vectors, error = decompose_symmetric(kernel, diagonal, matrix.shape.n_features)
    first = 1 if matrix.fit_intercept else 0
    Q = np.zeros((len(roots), len(rows) - first))
    Q[rows] = vectors[:, first:]
    return values[first:], Q, error
