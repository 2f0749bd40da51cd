"""Ridge regression as a linear system (H + diag(penalty)) w = rhs, in its primal or dual form.

Solvers see only this interface, so each of them serves both tall and wide data. Arrays of vectors
have shape (m, size): one row for each right-hand side, which has its own alpha.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy.linalg import blas

from .._data import DesignMatrix, GramSpec, LocalMatrix, add_low_rank
from .._linalg import (
    CholeskyFactorization,
    ErrorNorms,
    Factorization,
    compute_norms,
    divide_safely,
    estimate_sum_error,
    scatter_columns,
)
from .._preconditioners import HessianDiagonal, Preconditioner
from .._types import TINY, Array
from .product_cache import ProductCache
from .result import SolverResult

# If a target's correlation with every column is below this, its solution consists of rounding.
MIN_CORRELATION = 1e-9


class RidgeSystem(ABC):
    matrix: DesignMatrix  # the data
    products: ProductCache  # of the rows whose Gram matrix is H: the data, or its transpose
    targets: Array  # (m,), the column of Y for each right-hand side
    alphas: Array  # (m,), or (1,) if all are equal
    penalty_factor: Array  # (size,)
    penalty: Array  # (len(alphas), size)
    rhs: Array  # (m, size)
    diagonal: Array  # (size,), of H
    raw_diagonal: Array  # the same before centering was finished, which sets the rounding
    norm_bound: float  # the square root of the trace of H, which bounds the norm of X
    rhs_scale: Array  # (m,): rounding leaves eps * sqrt(raw_diagonal) * rhs_scale in rhs

    @property
    def size(self) -> int:
        return len(self.diagonal)

    @property
    def n_rows(self) -> int:
        """The number of terms in H: samples in the primal form, and features in the dual."""
        return self.products.matrix.shape.n_samples

    def get_hessian_diagonal(self) -> HessianDiagonal:
        return HessianDiagonal(self.diagonal, self.penalty[0], self.penalty_factor)

    def matmat(self, V: Array) -> Array:
        """Return (H + penalty) v for each row of V, in one pass."""
        product = self.products.matrix.compute_normal_product(self._to_full_space(V))[0]
        return self._to_reduced_space(product) + self.penalty * V

    def estimate_matmat(self, V: Array, batch_size: int, seed: int) -> Array:
        """Return an unbiased estimate of `matmat` from a minibatch."""
        product = self.products.matrix.estimate_normal_product(
            self._to_full_space(V), batch_size, seed
        )
        return self._to_reduced_space(product) + self.penalty * V

    def compute_sketch(self, sketch_size: int, seed: int) -> Array:
        """Return B (sketch_size, size) for which B'B estimates H."""
        return self._to_reduced_space(self.products.matrix.compute_sketch(sketch_size, seed))

    def compute_residual(self, W: Array) -> Array:
        """Return rhs - (H + penalty) W, which is minus half the gradient, from the rows."""
        return self.rhs - self.matmat(W)

    def has_signal(self) -> Array:
        """Return which targets have a solution other than zero, to within rounding."""
        statistics, d = self.matrix.statistics, self.matrix.shape.n_features
        norms = np.sqrt(statistics.raw_sum_squares)
        limits = MIN_CORRELATION * norms[d + self.targets, None] * norms[:d]
        return (np.abs(statistics.cross_products[self.targets]) > limits).any(axis=1)

    def estimate_rounding_error(
        self, inverse: Factorization | Preconditioner, W: Array, R: Array | float
    ) -> float:
        """Return a generous bound on the relative error from trusting all digits of H and rhs."""
        sizes = compute_norms(np.sqrt(self.raw_diagonal) * W) + self.rhs_scale
        noise = estimate_sum_error(self.n_rows) * sizes
        norms = ErrorNorms(*inverse.estimate_rounding_error(W, noise), noise * self.norm_bound)
        return float(np.maximum.reduce(self.compute_relative_error(W, R, norms)))

    def bound_rounding_error(self, inverse: Factorization, W: Array) -> float:
        """Return at least `estimate_rounding_error` in a fifth of its time, or infinity or NaN."""
        if len(W) > 1 or not isinstance(inverse, CholeskyFactorization):
            return np.inf
        scales, size = inverse.scales.tolist(), blas.dnrm2(inverse.scales * W[0])
        noise = estimate_sum_error(self.n_rows) * (size + self.rhs_scale[0])
        relative_l2_norm = noise / size * inverse.inverse_norm * max(scales) / min(scales)
        energy_norm = noise * (2 * self.size**0.5 * inverse.inverse_norm) ** 0.5
        return float(self._bound_relative_error(W[0], relative_l2_norm, energy_norm, noise))

    @abstractmethod
    def _bound_relative_error(
        self, w: Array, relative_l2_norm: float, energy_norm: float, noise: float
    ) -> float:
        """Return at least `compute_relative_error` at an exact solution w (size,)."""

    @abstractmethod
    def get_gram(self, spec: GramSpec) -> Array:
        """Return H or its estimate, which the caller must not modify."""

    @abstractmethod
    def compute_mse(self, W: Array, R: Array | float) -> float:
        """Return the training error at W, whose residual is R."""

    @abstractmethod
    def compute_penalty(self, W: Array, R: Array | float) -> float:
        """Return the objective's penalty term at W, averaged over the targets."""

    @abstractmethod
    def compute_relative_error(self, W: Array, R: Array | float, norms: ErrorNorms) -> Array:
        """Return the larger relative error (m,), of the coefficients or centered predictions."""

    @abstractmethod
    def from_result(self, result: SolverResult) -> Array | None:
        """Return the W that a result corresponds to, if it is known."""

    @abstractmethod
    def to_result(self, W: Array) -> SolverResult: ...

    @abstractmethod
    def _to_full_space(self, V: Array) -> Array:
        """Map from this system's unknowns to the columns of `products.matrix`."""

    @abstractmethod
    def _to_reduced_space(self, V: Array) -> Array:
        """Apply the transpose of `_to_full_space`."""


class PrimalSystem(RidgeSystem):
    """H = X'SX, and W holds the coefficients: all, or those of `free_columns`."""

    def __init__(
        self,
        products: ProductCache,
        targets: Array,
        alphas: Array,
        penalty_factor: Array | None,
        free_columns: Array | None = None,
    ) -> None:
        self.products, self.matrix = products, products.matrix
        self.targets, self.alphas, self.free_columns = targets, alphas, free_columns
        statistics, d = self.matrix.statistics, self.matrix.shape.n_features
        self.columns = columns = slice(d) if free_columns is None else free_columns
        self.all_factors = penalty_factor  # with those of the columns that are not free
        self.penalty_factor = (np.ones(d) if penalty_factor is None else penalty_factor)[columns]
        self.penalty = alphas[:, None] * self.penalty_factor
        self.rhs = statistics.cross_products.take(targets, axis=0)[:, columns]
        self.diagonal = statistics.sum_squares[columns]
        self.raw_diagonal = statistics.raw_sum_squares[columns]
        self.norm_bound = float(np.add.reduce(self.diagonal)) ** 0.5
        self.rhs_scale = np.sqrt(statistics.raw_sum_squares[d:][targets])

    def select_columns(self, columns: Array) -> "PrimalSystem":
        """Return the system in which only these of all the coefficients are free."""
        return PrimalSystem(self.products, self.targets, self.alphas, self.all_factors, columns)

    def get_gram(self, spec: GramSpec) -> Array:
        gram, free = self.products.get_gram(spec), self.free_columns
        return gram if free is None else gram[np.ix_(free, free)]

    def compute_block_gram(self, block: Array) -> Array:
        """Return H on some of this system's unknowns, without forming the rest."""
        free = self.free_columns
        return self.matrix.compute_gram(columns=block if free is None else free[block])

    def get_factor(self) -> tuple[Array, Array]:
        """Return few rows of X and Y that pose the same least-squares problem as all rows."""
        factor = self.products.get_factor()
        return factor[:, self.columns], factor[:, self.matrix.shape.n_features + self.targets]

    def compute_prediction_norms(self, V: Array) -> Array:
        """Return |X v|, summed so as to be accurate even where it is nearly zero."""
        return np.sqrt(self.matrix.compute_normal_product(self._to_full_space(V))[1])

    def compute_residual(self, W: Array) -> Array:
        # Subtracting y row by row loses fewer digits than subtracting rhs at the end.
        product = self.matrix.compute_normal_product(self._to_full_space(W), self.targets)[0]
        return -self._to_reduced_space(product) - self.penalty * W

    def compute_mse(self, W: Array, R: Array | float) -> float:
        statistics, d = self.matrix.statistics, self.matrix.shape.n_features
        total = sum(statistics.sum_squares[d:][self.targets].tolist())
        explained = float(np.vdot(W, self.rhs) + np.vdot(W, self.penalty * W))
        if isinstance(R, np.ndarray):
            explained += float(np.vdot(W, R))
        return max(total - explained, 0.0) / (len(W) * statistics.total_weight + TINY)

    def compute_penalty(self, W: Array, R: Array | float) -> float:
        return float(np.vdot(W, self.penalty * W)) / len(W)

    def compute_relative_error(self, W: Array, R: Array | float, norms: ErrorNorms) -> Array:
        # Under a huge penalty the first expression cancels; Cauchy-Schwarz gives a lower bound.
        explained = np.vecdot(W, self.rhs)
        squares = explained - np.vecdot(W, self.penalty * W + R)
        prediction_norm = np.fmax(np.sqrt(squares), np.abs(explained) / (self.rhs_scale + TINY))
        prediction_error = np.minimum(norms.energy_norm, self.norm_bound * norms.l2_norm)
        return np.maximum(
            divide_safely(norms.l2_norm, compute_norms(W)),
            divide_safely(prediction_error, prediction_norm),
        )

    def _bound_relative_error(
        self, w: Array, relative_l2_norm: float, energy_norm: float, noise: float
    ) -> float:
        return relative_l2_norm + energy_norm * self.rhs_scale[0] / abs(w @ self.rhs[0])

    def from_result(self, result: SolverResult) -> Array:
        return np.where(self.diagonal > 0, result.coef[:, self.columns], 0.0)

    def to_result(self, W: Array) -> SolverResult:
        return SolverResult(self._to_full_space(W))

    def _to_full_space(self, V: Array) -> Array:
        free = self.free_columns
        return V if free is None else scatter_columns(V, free, self.matrix.shape.n_features)

    def _to_reduced_space(self, V: Array) -> Array:
        return V if self.free_columns is None else V[:, self.free_columns]


class DualSystem(RidgeSystem):
    """H = sqrt(S) X C X' sqrt(S) on the rows of nonzero weight, for the column weights C.

    Those are the inverse penalty factors, and the coefficients are C X' sqrt(S) w. Their error is
    measured in the norm of the penalty.

    Centering makes sqrt(s) a null vector of H. The solution has no component along it, so it is
    projected out of every product, and given an ordinary eigenvalue in the Gram matrix.
    """

    matrix: LocalMatrix

    def __init__(self, primal: PrimalSystem, spec: GramSpec | None, column_weights: Array) -> None:
        """The first pass over the transpose may form `spec`."""
        matrix, targets, alphas = primal.matrix.require_row_access(), primal.targets, primal.alphas
        self.matrix, self.products = matrix, primal.products.get_transposed(spec, column_weights)
        self.targets, self.alphas, self.column_weights = targets, alphas, column_weights
        weights = np.ones(matrix.shape.n_samples) if matrix.weights is None else matrix.weights
        has_all_rows = matrix.statistics.n_samples == len(weights)
        self.rows = slice(None) if has_all_rows else np.flatnonzero(weights)
        self.weight_roots = np.sqrt(weights[self.rows])
        total_weight = matrix.statistics.total_weight
        self.null_vector = self.weight_roots * (total_weight**-0.5 if matrix.fit_intercept else 0.0)
        self.penalty_factor = np.ones(len(self.weight_roots))
        self.penalty = alphas[:, None] * self.penalty_factor
        self.rhs = self._to_reduced_space(matrix.center_targets(targets))
        row_squares = self.products.matrix.statistics.sum_squares
        self.diagonal = self.raw_diagonal = row_squares[self.rows] * weights[self.rows]
        self.norm_bound = float(self.diagonal.sum()) ** 0.5
        self.rhs_scale = np.zeros(len(targets))
        self.cross_norms = compute_norms(primal.rhs * np.sqrt(column_weights))

    def get_gram(self, spec: GramSpec) -> Array:
        gram, null = self.products.get_gram(spec)[self.rows][:, self.rows], self.null_vector
        if self.matrix.weights is not None:
            gram = gram * self.weight_roots * self.weight_roots[:, None]
        image = gram @ null
        image -= 0.5 * (image @ null + self.diagonal @ null**2) * null
        pair = np.array([null, image])
        return add_low_rank([gram], pair, -pair[::-1])

    def compute_mse(self, W: Array, R: Array | float) -> float:
        errors = self._project(R + self.penalty * W)
        return float(np.vdot(errors, errors)) / (len(W) * self.matrix.statistics.total_weight)

    def compute_penalty(self, W: Array, R: Array | float) -> float:
        errors = self.penalty * W
        return max(float(np.vdot(errors, self.rhs - R - errors)), 0.0) / len(W)

    def compute_relative_error(self, W: Array, R: Array | float, norms: ErrorNorms) -> Array:
        predictions = self.rhs - R - self.penalty * W
        # Under a huge penalty `predictions` cancels, but the coefficients approach X'y / alpha.
        coef_norm = np.maximum(
            np.sqrt(np.abs(np.vecdot(W, predictions))),
            self.cross_norms / (self.norm_bound**2 + self.alphas),
        )
        prediction_norm = np.maximum(
            compute_norms(predictions), coef_norm * divide_safely(coef_norm, compute_norms(W))
        )
        coef_error = np.minimum(norms.energy_norm, self.norm_bound * norms.l2_norm)
        prediction_error = np.minimum(norms.residual_norm, self.norm_bound * coef_error)
        return np.maximum(
            divide_safely(coef_error, coef_norm), divide_safely(prediction_error, prediction_norm)
        )

    def _bound_relative_error(
        self, w: Array, relative_l2_norm: float, energy_norm: float, noise: float
    ) -> float:
        predictions = self.rhs[0] - self.penalty[0] * w
        coef_error = energy_norm / abs(w @ predictions) ** 0.5
        return coef_error + noise * self.norm_bound / blas.dnrm2(predictions)

    def from_result(self, result: SolverResult) -> Array | None:
        dual_coef = result.dual_coef
        if dual_coef is None or dual_coef.shape[1] != self.matrix.shape.n_samples:
            return None
        return self._project(dual_coef[:, self.rows] / self.weight_roots)

    def to_result(self, W: Array) -> SolverResult:
        dual_coef = self._to_full_space(W)
        coef = self.matrix.rmatmat(dual_coef)
        coef *= self.column_weights
        return SolverResult(coef, dual_coef=dual_coef)

    def _project(self, V: Array) -> Array:
        return V - (V @ self.null_vector)[:, None] * self.null_vector

    def _to_full_space(self, V: Array) -> Array:
        extended = np.zeros((len(V), self.matrix.shape.n_samples))
        extended[:, self.rows] = self._project(V) * self.weight_roots
        return extended

    def _to_reduced_space(self, V: Array) -> Array:
        return self._project(V[:, self.rows] * self.weight_roots)
