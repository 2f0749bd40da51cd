"""Factorizations of small dense matrices, and the one decision on numerical rank."""

from .cholesky import MIN_EIGENVALUE, CholeskyFactorization, factorize_cholesky
from .eigen import DECOMPOSITION_ERROR, Eigenbasis, decompose_rows, decompose_symmetric
from .factorization import ErrorNorms, Factorization
from .qr import QRFactorization
from .rank import RANK_TOLERANCE, factorize_pivoted, is_dependence_exact, sort_rows_by_size
from .vectors import (
    compute_inverse_roots,
    compute_norms,
    divide_safely,
    estimate_sum_error,
    get_random_vectors,
    scatter_columns,
)

__all__ = [
    "DECOMPOSITION_ERROR",
    "MIN_EIGENVALUE",
    "RANK_TOLERANCE",
    "CholeskyFactorization",
    "Eigenbasis",
    "ErrorNorms",
    "Factorization",
    "QRFactorization",
    "compute_inverse_roots",
    "compute_norms",
    "decompose_rows",
    "decompose_symmetric",
    "divide_safely",
    "estimate_sum_error",
    "factorize_cholesky",
    "factorize_pivoted",
    "get_random_vectors",
    "is_dependence_exact",
    "scatter_columns",
    "sort_rows_by_size",
]
