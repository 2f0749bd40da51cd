"""The factorization of a Gram matrix, which may be estimated from hashed rows or in float32."""

from .._linalg import Factorization
from .._types import Array
from .base import Preconditioner


class SketchedGramPreconditioner(Preconditioner):
    """`sample_size` is the number of buckets, or infinity if every row had its own."""

    def __init__(
        self, factorization: Factorization, sample_size: float, error_margin: float
    ) -> None:
        self.error_margin = error_margin
        self.factorization, self.sample_size = factorization, sample_size

    def solve(self, R: Array) -> Array:
        return self.factorization.solve(R)

    def estimate_rounding_error(self, W: Array, noise: Array) -> tuple[Array, Array]:
        return self.factorization.estimate_rounding_error(W, noise)
