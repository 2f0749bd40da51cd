"""What every kind of stream is given, and what it must provide."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp

from .._data import MatrixShape, SufficientStatistics, describe_shape
from .._linalg import divide_safely
from .._solvers import EpochRecord, SolverConfig, SolverResult
from .._types import Array, Matrix
from .forgetting import compute_decay


class Chunk(NamedTuple):
    X: Matrix  # (n, d), validated, and without duplicate entries
    Y: Array  # (n, k)
    weights: Array | None

    @property
    def shape(self) -> MatrixShape:
        return describe_shape(self.X, self.Y)


class StreamSettings(NamedTuple):
    """The estimator's parameters at the time of one call."""

    alphas: Array  # (k,)
    config: SolverConfig
    fit_intercept: bool
    half_life: float | None

    def forget(self, chunk: Chunk) -> tuple[Chunk, float]:
        """Return the chunk with decayed weights, and the factor for all earlier rows' weights."""
        if self.half_life is None:
            return chunk, 1.0
        n_rows = len(chunk.Y)
        weights = compute_decay(np.arange(n_rows)[::-1], self.half_life)
        weights *= 1.0 if chunk.weights is None else chunk.weights
        return chunk._replace(weights=weights), float(compute_decay(n_rows, self.half_life))

    def get_penalty_factor(self, statistics: SufficientStatistics) -> Array | None:
        has_variances = self.fit_intercept or statistics.centered or not statistics.total_weight
        if self.config.standardize and not has_variances:
            raise ValueError(
                "With fit_intercept=False, standardize cannot be turned on during a stream, since "
                "the earlier rows' variances were not kept. Start anew with fit."
            )
        return self.config.get_penalty_factor(statistics)

    def get_min_penalty(self, statistics: SufficientStatistics) -> Array | float:
        """Return each feature's smallest penalty over the targets."""
        alpha = min(self.alphas.tolist()) * self.config.get_alpha_scale(statistics.total_weight)
        return (
            alpha if (factors := self.get_penalty_factor(statistics)) is None else alpha * factors
        )


class CoefReader(Protocol):
    """A model that gives coefficients for less than the cost of a solve."""

    def get_coef(self, columns: Array | slice) -> Array:
        """Return the coefficients (k, n_columns) of the sorted `columns`."""

    def compute_intercept(self) -> Array:
        """Return the intercepts (k,)."""


class Stream(ABC):
    """What a model keeps of the rows that it has seen: a `GramStream` or an `SGDStream`."""

    fit_intercept: bool
    is_checkpoint = True  # False for the state that `fit` leaves, which is saved only on request

    @property
    def is_estimate(self) -> bool:
        """Whether the solution rests on an estimate of a Gram matrix."""
        return False

    @property
    def is_updated_in_place(self) -> bool:
        """Whether an update changes arrays that the readers of this state use."""
        return False

    @abstractmethod
    def solve(self) -> tuple["Stream", SolverResult]:
        """After an update that deferred its solve, return the new state and the model."""

    @abstractmethod
    def get_coef_reader(self) -> CoefReader | None:
        """Return the model, if parts of it can be read without `solve`."""

    @abstractmethod
    def get_chunk_record(self) -> EpochRecord | None:
        """Return the latest call's record, if its update has scored the chunk."""

    @abstractmethod
    def get_column_sums(self) -> SufficientStatistics:
        """Return the means and sums of squares, with no product of two columns."""

    @abstractmethod
    def get_curvature_scale(self, coef: Array) -> float:
        """Return `ColumnSums.curvature_scale` for SGD steps from `coef` (k, d)."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Return the saved form: arrays, numbers and strings, with its layout's name as "kind"."""

    @abstractmethod
    def copy(self) -> "Stream":
        """Return a state that can be updated independently of this one."""

    def undo_on_error(self) -> AbstractContextManager[None]:
        """Return a context that restores this state if an update within it fails."""
        return nullcontext()


def estimate_curvature_scale(statistics: SufficientStatistics, coef: Array) -> float:
    """Return the Rayleigh quotient of the scaled Gram matrix at `coef`, which costs no pass."""
    d, cross = statistics.n_features, statistics.cross_products
    # An assigned coef_ may have any shape.
    if coef.shape != cross.shape or not (explained := float(np.vdot(coef, cross))) > 0:
        return 1.0
    quotient = float(divide_safely(cross**2, statistics.sum_squares[:d]).sum()) / explained
    return min(max(quotient, 1.0), d)


def statistics_to_dict(statistics: SufficientStatistics) -> dict[str, Any]:
    """Return the saved form of statistics. Without products, the mean needs only one float."""
    mean = statistics.mean
    saved: dict[str, Any] = {
        "n_samples": statistics.n_samples,
        "total_weight": statistics.total_weight,
        "n_targets": len(statistics.cross_products),
        "mean": mean,
        "sum_squares": statistics.sum_squares,
    }
    if statistics.gram is None and statistics.factor is None:
        return saved
    if statistics.centered:
        saved["centered"] = statistics_to_dict(statistics.centered)
    # Knuth's exact rounding error of a sum. The origin itself may be a value of one row.
    rounded_offset = mean - statistics.origin
    origin_error = statistics.origin - (mean - rounded_offset)
    return saved | {
        "mean_offset": origin_error + (statistics.offset - rounded_offset),
        "cross_products": statistics.cross_products,
        "gram": _to_optional_array(statistics.gram),
        "factor": _to_optional_array(statistics.factor),
        "is_exact": statistics.is_exact,
    }


def _to_optional_array(values: Array | None) -> Array | None:
    """Return a NumPy array also for a product that has remained on a device."""
    return None if values is None else np.asarray(values)


def statistics_from_dict(saved: dict[str, Any]) -> SufficientStatistics:
    mean, sum_squares = saved["mean"], saved["sum_squares"]
    return SufficientStatistics(
        saved["n_samples"],
        saved["total_weight"],
        mean,
        saved.get("mean_offset", np.broadcast_to(0.0, mean.shape)),
        sum_squares,
        sum_squares,
        saved.get("cross_products", np.empty((saved["n_targets"], 0))),
        saved.get("gram"),
        saved.get("factor"),
        saved.get("is_exact", False),
        statistics_from_dict(saved["centered"]) if "centered" in saved else None,
    )


def compute_mean_square(errors: Array, weights: Array | None) -> float:
    """Return the weighted mean of the squares of `errors` (n, k); NaN if no row has weight."""
    if weights is None:
        return float(np.vdot(errors, errors)) / errors.size
    return float(weights @ np.vecdot(errors, errors) / (weights.sum() * errors.shape[1]))


def drop_unused_columns(X: Matrix) -> tuple[Matrix, Array]:
    """Return CSR rows on their stored columns and column 0, with the indices of those."""
    columns, indices = np.unique(np.append(X.indices[: X.nnz], 0), return_inverse=True)
    arrays = X.data[: X.nnz], indices[:-1].astype(X.indptr.dtype), X.indptr
    return sp.csr_array(arrays, (X.shape[0], len(columns))), columns
