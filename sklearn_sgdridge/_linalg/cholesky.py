"""The Cholesky factorization of a Gram matrix plus one penalty, and its conditioning."""

from functools import cached_property, partial

import numpy as np
from scipy.linalg import blas, lapack

from .._data.parallel_arrays import copy_matrix
from .._runtime.threads import run_interruptible
from .._types import Array
from .factorization import Factorization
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


def factorize_cholesky(
    gram: Array, penalty: Array | float, scales: Array, min_eigenvalue: float = 0.0
) -> CholeskyFactorization | None:
    """Factorize gram + diag(penalty), or return None if an eigenvalue is below the minimum."""
    if isinstance(gram, np.ndarray):
        factorization = _factorize_on_host(gram, penalty, scales)
    else:
        from .device_cholesky import factorize_on_device  # which imports this module

        factorization = factorize_on_device(gram.tensor, penalty, scales)
    if factorization and min_eigenvalue and not factorization.has_eigenvalues_above(min_eigenvalue):
        return None
    return factorization


def _factorize_on_host(
    gram: Array, penalty: Array | float, scales: Array
) -> CholeskyFactorization | None:
    matrix, size = copy_matrix(gram), len(gram)
    matrix.ravel()[:: size + 1] += penalty
    # In place, this takes half the time of numpy.linalg.cholesky, and also releases the GIL.
    factorize = partial(lapack.dpotrf, matrix.T, overwrite_a=True, clean=False)
    upper, has_failed = run_interruptible(factorize, size**3 / 3)
    return None if has_failed else CholeskyFactorization(upper, scales)


def solve_cholesky(upper: Array, rhs: Array) -> Array:
    """Solve U'U x = b for each row b of `rhs` (m, size). U is in column-major order."""
    if len(rhs) == 1:  # LAPACK repacks the factor, which takes longer than one vector's solve
        return blas.dtrsv(upper, blas.dtrsv(upper, rhs[0], trans=1))[None]
    flops = 2 * rhs.size * len(upper)
    return run_interruptible(lambda: lapack.dpotrs(upper, rhs.T)[0].T, flops)
