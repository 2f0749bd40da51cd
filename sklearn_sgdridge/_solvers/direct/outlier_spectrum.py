"""The `Spectrum` of data in which a few rows are orders of magnitude larger than the others.

Centering spreads such a row over all rows, and makes the columns that it touches nearly collinear.
A pivoted LQ factorization, which leaves the penalty unchanged, confines h of them to h columns.
The SVD is accurate whatever the scales of the columns.
"""

import numpy as np
import scipy.linalg

from ..._data import replace_features
from ..._linalg import DECOMPOSITION_ERROR, compute_norms, decompose_rows, estimate_sum_error
from ..._runtime import use_blas_threads
from ..._types import Array
from ..systems import PrimalSystem
from .spectrum import Spectrum

# A row is outlying above this ratio of its norm to the median norm. Without the rotation,
# leave-one-out residuals erred by 1e-9 at a ratio of 1e5, by 7e-7 at 1e7 and by 3e-3 at 1e9.
MIN_OUTLIER_RATIO = 1e5


def decompose_outlying_rows(
    system: PrimalSystem, X: Array, penalty_factor: Array, max_error: float
) -> Spectrum | None:
    """Decompose uncentered, unweighted columns X (n, m). Return None if no row is outlying."""
    matrix, is_free = system.matrix.require_row_access(), penalty_factor == 0
    weights = np.ones(len(X)) if matrix.weights is None else matrix.weights
    is_used, roots = weights > 0, np.sqrt(weights)
    origin = np.median(X[is_used], axis=0) if matrix.fit_intercept else np.zeros(X.shape[1])
    shifted = np.where(is_used[:, None], X - origin, 0.0)
    scales = penalty_factor[~is_free] ** -0.5
    penalized = shifted[:, ~is_free] * scales
    norms = compute_norms(penalized)
    if not norms.any() or norms.max() <= MIN_OUTLIER_RATIO * np.median(norms[norms > 0]):
        return None
    with use_blas_threads(4 * X.size * min(X.shape)):
        L, Q = _factorize_lq(penalized)
    features = np.hstack([L, shifted[:, is_free]])
    if matrix.fit_intercept:
        for _ in range(2):  # the second removes the rounding error of the first mean
            features -= np.average(features, axis=0, weights=weights)
    rank = L.shape[1]
    factors = np.concatenate([np.ones(rank), penalty_factor[is_free]])
    column_norms = compute_norms(np.hstack([L, X[:, is_free]]).T * roots)
    Y = matrix.center_targets(system.targets) * roots
    eigen = decompose_rows((features * roots[:, None], Y.T), factors, column_norms, max_error)
    # The rotation perturbs each row in proportion to its norm, which a smaller alpha magnifies.
    noise = DECOMPOSITION_ERROR * np.median((norms * roots)[norms > 0])
    min_alpha = (noise / max_error) ** 2 - eigen.values.min(initial=np.inf)
    eigen = eigen._replace(min_alpha=max(eigen.min_alpha, min_alpha))
    basis = np.empty((X.shape[1], len(eigen.values)))
    basis[~is_free], basis[is_free] = scales[:, None] * Q @ eigen.basis[:rank], eigen.basis[rank:]
    return Spectrum(eigen, replace_features(matrix, features), len(basis), lambda T: T @ basis.T)


def _factorize_lq(X: Array) -> tuple[Array, Array]:
    """Return L (n, r) and orthonormal columns Q (m, r), with X = L Q' to within rounding."""
    Q, R, order = scipy.linalg.qr(X.T, mode="economic", pivoting=True, check_finite=False)
    L = R.T[np.argsort(order)]
    noise = estimate_sum_error(X.shape[1]) * compute_norms(X)
    is_significant = (np.abs(L) > noise[:, None]).any(axis=0)
    return L[:, is_significant], Q[:, is_significant]
