"""The Cholesky factorization of a Gram matrix plus one penalty, and its conditioning."""

from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from .._data import Tensor, is_device_array, to_host, unwrap_tensor
from .._runtime import use_blas_threads
from .._types import Array
from .device_cholesky import factorize_on_device, solve_on_device
from .factorization import Factorization, invert_triangular
from .vectors import get_random_vectors

# With its diagonal scaled to one, a Gram matrix's eigenvalues below these may be rounding errors.
# Sums of one repeated value err systematically: by up to 60 eps in a float32 tile, and by
# n_samples * eps / 4 in a sparse column.
MIN_EIGENVALUE: dict[type, float] = {np.float32: 2e-5, np.float64: 1e-10}


class CholeskyFactorization(Factorization):
    """U'U, given the upper triangle U. `scales` (size,) are the norms that set its rounding."""

    def __init__(self, upper: Array, scales: Array) -> None:
        self.upper, self.scales = upper, scales

    def solve(self, rhs: Array) -> Array:
        return solve_cholesky(self.upper, rhs)

    def compute_inverse_root(self) -> Array:
        return invert_triangular(self.upper)

    def has_eigenvalues_above(self, bound: float) -> bool:
        """Return whether the matrix, divided by `scales` on both sides, exceeds `bound`."""
        return bool(self.inverse_norm * bound <= 1 or self.estimate_min_eigenvalue() >= bound)

    def estimate_min_eigenvalue(self) -> float:
        """Estimate that of the scaled matrix, by one step of inverse iteration."""
        first = self.scales * self._response
        second = self.scales * self.solve(self.scales * first)
        ratio = np.sqrt(np.vdot(first, first) / np.vdot(second, second))
        return float(np.nan_to_num(ratio, nan=0.0 if first.any() else np.inf))

    def estimate_rounding_error(self, W: Array, noise: Array) -> tuple[Array, Array]:
        energy = np.vdot(self.scales * self._response, get_random_vectors(len(self.scales)))
        return noise * blas.dnrm2(self._response.ravel("K")), noise * abs(energy) ** 0.5

    @cached_property
    def inverse_norm(self) -> float:
        """An estimate of the Frobenius norm of the scaled matrix's inverse."""
        return float(blas.dnrm2((self.scales * self._response).ravel("K")))

    @cached_property
    def _response(self) -> Array:
        return self.solve(self.scales * get_random_vectors(len(self.scales)))


class DeviceCholeskyFactorization(CholeskyFactorization):
    def __init__(self, lower: Tensor, scales: Array) -> None:
        self.lower, self.scales = lower, scales

    @cached_property
    def upper(self) -> Array:  # type: ignore[override]
        return np.asfortranarray(to_host(self.lower).T)

    def solve(self, rhs: Array) -> Array:
        return solve_on_device(self.lower, rhs)


def factorize_cholesky(
    gram: Array, penalty: Array | float, scales: Array, min_eigenvalue: float = 0.0
) -> CholeskyFactorization | None:
    """Factorize gram + diag(penalty), or return None if an eigenvalue is below the minimum."""
    factorization: CholeskyFactorization | None
    if is_device_array(gram):
        lower = factorize_on_device(unwrap_tensor(gram), penalty)
        factorization = None if lower is None else DeviceCholeskyFactorization(lower, scales)
    else:
        factorization = _factorize_on_host(gram, penalty, scales)
    if factorization and min_eigenvalue and not factorization.has_eigenvalues_above(min_eigenvalue):
        return None
    return factorization


def _factorize_on_host(
    gram: Array, penalty: Array | float, scales: Array
) -> CholeskyFactorization | None:
    matrix, size = gram.astype(np.float64, order="C"), len(gram)
    matrix.ravel()[:: size + 1] += penalty
    # In place, this takes half the time of numpy.linalg.cholesky.
    with use_blas_threads(size**3 / 3):
        upper, has_failed = lapack.dpotrf(matrix.T, overwrite_a=True, clean=False)
    return None if has_failed else CholeskyFactorization(upper, scales)


def solve_cholesky(upper: Array, rhs: Array) -> Array:
    """Solve U'U x = b for each row b of `rhs` (m, size). U is in column-major order."""
    with use_blas_threads(2 * rhs.size * len(upper)):
        return lapack.dpotrs(upper, rhs.T)[0].T
