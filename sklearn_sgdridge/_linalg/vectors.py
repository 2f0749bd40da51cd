"""Arithmetic on arrays of shape (m, size), which hold one vector for each right-hand side."""

import math
from functools import lru_cache

import numpy as np

from .._types import EPS, TINY, Array

# Norms outside this range may have overflowed or underflowed when squared.
MIN_SAFE_NORM, MAX_SAFE_NORM = 1e-140, 1e140
SMALLEST_FLOAT = 5e-324
# The mean square of four Gaussian vectors is within a factor of 10 in 98% of draws.
N_RANDOM_VECTORS = 4


def compute_norms(V: Array) -> Array:
    """Return the Euclidean norm of each row, without overflow or underflow."""
    norms = np.sqrt(np.vecdot(V, V))
    values = norms.tolist()  # Python's min and max are faster on few values
    if min(values) > MIN_SAFE_NORM and max(values) < MAX_SAFE_NORM:
        return norms
    peaks = np.abs(V).max(axis=1, initial=TINY)
    scaled = V / peaks[:, None]
    return peaks * np.sqrt(np.vecdot(scaled, scaled))


def estimate_sum_error(n_terms: int) -> float:
    """Return the relative rounding error of a sum over rows. Measured ones are ten times less."""
    return EPS * (32 + 4 * math.sqrt(n_terms))


def divide_safely(numerator: Array, denominator: Array | float) -> Array:
    """Divide by non-negative values, with 0 / 0 taken as 0."""
    return numerator / (denominator + SMALLEST_FLOAT)


def compute_inverse_roots(squares: Array) -> Array:
    """Return 1 / sqrt(squares), or 0 where `squares` is not positive."""
    return 1 / np.sqrt(np.where(squares > 0, squares, np.inf))


def scatter_columns(values: Array, columns: Array, n_columns: int) -> Array:
    """Return zeros of shape (..., n_columns) with `values` in the given columns."""
    scattered = np.zeros((*values.shape[:-1], n_columns))
    scattered[..., columns] = values
    return scattered


@lru_cache(maxsize=8)
def get_random_vectors(size: int) -> Array:
    """Return fixed random vectors that model rounding errors. Each column's squares sum to 1."""
    vectors = np.random.default_rng(0).standard_normal((N_RANDOM_VECTORS, size))
    return vectors / np.sqrt(N_RANDOM_VECTORS)
