"""Factorizations of small dense matrices, and the one decision on numerical rank."""

from .cholesky import CholeskyFactorization, factorize_cholesky
from .factorization import ErrorNorms, Factorization
from .qr import QRFactorization

__all__ = [
    "CholeskyFactorization",
    "ErrorNorms",
    "Factorization",
    "QRFactorization",
    "factorize_cholesky",
]
