"""Reference solutions, and the error measure at which contenders are compared."""

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, cg


def as_float64(X):
    return X.astype(float, copy=False) if sp.issparse(X) else np.asarray(X, float)


def get_max_error(X):
    """Return the relative error up to which a fit on X counts as accurate."""
    return 1e-4 if getattr(X, "dtype", None) == np.float32 else 1e-5


def compute_relative_error(X, coef, expected_coef):
    """Return the larger of the relative errors of `coef` and of the centered predictions."""
    X, norm = as_float64(X), np.linalg.norm
    difference = np.reshape(coef, expected_coef.shape) - expected_coef
    error, expected = (X @ values.T for values in (difference, expected_coef))
    prediction_error = norm(error - error.mean(axis=0)) / norm(expected - expected.mean(axis=0))
    return float(max(norm(difference) / norm(expected_coef), prediction_error))


def solve_reference(X, y, alphas):
    """Return the ridge coefficients for each alpha, in the shape of `coef_`.

    Dense X uses the SVD. Sparse X uses the dual system if it is small, and otherwise CG.
    """
    X, y = as_float64(X), y - y.mean(axis=0)
    mean = np.asarray(X.mean(axis=0)).ravel()
    if not sp.issparse(X):
        U, s, Vt = scipy.linalg.svd(X - mean, full_matrices=False)
        return [((U.T @ y).T * (s / (s**2 + alpha))) @ Vt for alpha in alphas]
    solve = solve_dual if X.shape[0] <= min(X.shape[1], 8000) else solve_refined_cg
    return [solve(X, mean, y, alpha) for alpha in alphas]


def solve_dual(X, mean, y, alpha):
    kernel = (X @ X.T).toarray()
    kernel -= kernel.mean(axis=0)
    kernel -= kernel.mean(axis=1, keepdims=True)
    dual = scipy.linalg.solve(kernel + 1 / len(y) + alpha * np.eye(len(y)), y, assume_a="pos")
    return X.T @ dual - mean * dual.sum()


def solve_refined_cg(X, mean, y, alpha):
    def rmatvec(residual):
        return X.T @ residual - mean * residual.sum()

    n_samples, n_features = X.shape
    hessian = LinearOperator((n_features,) * 2, lambda v: rmatvec(X @ v - mean @ v) + alpha * v)
    diagonal = np.asarray(X.power(2).sum(axis=0)).ravel() - n_samples * mean**2 + alpha
    coef = np.zeros(n_features)
    for _ in range(3):
        rhs = rmatvec(y - X @ coef + mean @ coef) - alpha * coef
        step, info = cg(hessian, rhs, rtol=1e-7, M=sp.diags_array(1 / diagonal), maxiter=20_000)
        coef += step
    if info or np.linalg.norm(step) > 1e-7 * np.linalg.norm(coef):
        raise RuntimeError(f"The reference solution did not converge for alpha={alpha}.")
    return coef
