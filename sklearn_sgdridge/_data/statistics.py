"""Weighted, centered sums over rows, and how those of disjoint rows are merged."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from .._runtime import use_blas_threads
from .._types import EPS, TINY, Array

# LAPACK's block size in a QR update. From 16 to 64 the times are within 10%.
QR_BLOCK_SIZE = 32


class GramSpec(NamedTuple):
    """How to form a Gram matrix: from rows hashed into buckets, with products in `dtype`."""

    rows_per_bucket: int = 1
    dtype: type = np.float64
    seed: int = 0


EXACT_GRAM = GramSpec()


class SufficientStatistics(NamedTuple):
    """Sums over the rows of Z = [X | Y], with d features and k targets.

    The mean is stored as `origin + offset`, since one float cannot hold the mean of a timestamp
    precisely enough to center it. Without an intercept both are zero.
    """

    n_samples: int  # rows of nonzero weight
    total_weight: float
    origin: Array  # (d + k,)
    offset: Array  # (d + k,)
    sum_squares: Array  # (d + k,), about the mean
    raw_sum_squares: Array  # (d + k,), about the value subtracted while reading: sets the rounding
    cross_products: Array  # (k, d), Y'SX
    gram: Array | None = None  # (d, d), X'SX or its estimate
    # (m, d + k): few rows [R | Q'Y] with the same R'R, R'Q'Y and column norms as the data.
    factor: Array | None = None
    is_exact: bool = False  # whether `gram` or `factor` is present and not an estimate
    # Without an intercept, on request: the means, and the sums of squares about them.
    centered: "SufficientStatistics | None" = None

    @property
    def n_features(self) -> int:
        return len(self.origin) - len(self.cross_products)

    @property
    def mean(self) -> Array:
        return self.origin + self.offset

    @property
    def column_norms(self) -> Array:
        """The weighted norm of each column before centering, of shape (d + k,)."""
        return np.hypot(np.sqrt(self.sum_squares), self.total_weight**0.5 * self.mean)

    def compute_variances(self) -> Array:
        """Return each feature's variance (d,), or as in StandardScaler 1 if it is constant."""
        sums, d = self.centered or self, self.n_features
        variances = sums.sum_squares[:d] / (sums.total_weight or 1.0)
        return np.where(variances > (sums.n_samples * EPS * sums.mean[:d]) ** 2, variances, 1.0)

    def compute_intercept(self, coef: Array, targets: Array | slice = slice(None)) -> Array:
        """Return the optimal intercepts, of shape (k,), for `coef` of shape (k, d)."""
        mean, n_features = self.mean, coef.shape[-1]
        return mean[n_features:][targets] - coef @ mean[:n_features]

    def drop_products(self) -> Self:
        """Return only the means and sums of squares."""
        no_products = self.cross_products[:, :0]
        return self._replace(cross_products=no_products, gram=None, factor=None, is_exact=False)

    def add_penalty(self, penalty: Array) -> Self:
        """Return the statistics with `penalty` (d,) added to the diagonal of the products."""
        if self.factor is None:
            return self._replace(gram=self.gram + np.diag(penalty))
        rows = np.sqrt(penalty)[:, None] * np.eye(len(penalty), self.factor.shape[1])
        return self._replace(gram=None, factor=np.vstack([self.factor, rows]))

    def scale_weights(self, scale: float) -> Self:
        """Return the statistics of the same rows with every weight multiplied by `scale`."""
        if scale == 1:
            return self
        return self._replace(
            total_weight=scale * self.total_weight,
            sum_squares=scale * self.sum_squares,
            raw_sum_squares=scale * self.raw_sum_squares,
            cross_products=scale * self.cross_products,
            gram=None if self.gram is None else scale * self.gram,
            factor=None if self.factor is None else scale**0.5 * self.factor,
            centered=self.centered and self.centered.scale_weights(scale),
        )


def add_low_rank(matrices: Sequence[Array], left: Array, right: Array) -> Array:
    """Return left' right plus each of `matrices`, for `left` (r, m) and `right` (r, d)."""
    total = left.T @ right
    for matrix in matrices:
        total += matrix
    return total


def merge_statistics(parts: Sequence[SufficientStatistics]) -> SufficientStatistics:
    """Return the statistics of all parts' rows, with a Gram matrix or factor if all have one."""
    parts = [part for part in parts if part.total_weight] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    weights = np.array([part.total_weight for part in parts])
    total_weight, origin = float(weights.sum()), parts[int(weights.argmax())].origin
    means = np.array([part.origin - origin + part.offset for part in parts])
    offset = (weights / total_weight) @ means
    # The deviations of the parts' means enter every sum as extra rows.
    deviations = (means - offset) * np.sqrt(weights)[:, None]
    between_squares = (deviations * deviations).sum(axis=0)
    n_targets, n_features = parts[0].cross_products.shape
    x_deviations, y_deviations = (
        deviations[:, :n_features],
        deviations[:, len(origin) - n_targets :],
    )
    grams = [part.gram for part in parts if part.gram is not None]
    factors = [part.factor for part in parts if part.factor is not None]
    centered = [part.centered for part in parts if part.centered]
    gram = factor = None
    cross_products = add_low_rank([p.cross_products for p in parts], y_deviations, x_deviations)
    if len(factors) == len(parts):
        factor = merge_factors([*factors[:-1], np.vstack([factors[-1], deviations])], n_features)
    elif len(grams) == len(parts):
        # The copy selects gemm, which is faster on so few rows.
        gram = add_low_rank(grams, x_deviations, x_deviations.copy())
    return SufficientStatistics(
        sum(part.n_samples for part in parts),
        total_weight,
        origin,
        offset,
        sum([part.sum_squares for part in parts], between_squares),
        sum([part.raw_sum_squares for part in parts], between_squares),
        cross_products,
        gram,
        factor,
        all(part.is_exact for part in parts) and not (gram is None and factor is None),
        merge_statistics(centered) if len(centered) == len(parts) else None,
    )


def merge_factors(parts: Sequence[Array], n_features: int) -> Array:
    """Reduce blocks of rows [X | Y] to one factor of shape (d + 1, d + k), by QR updates.

    Its first d rows are [R | Q'Y] with R upper triangular. Its last holds the norm of each
    target's least-squares residual, which a difference of sums of squares would lose.
    """
    d, first = n_features, parts[0]
    factor = np.zeros((d + 1, first.shape[1]), order="F")
    if len(first) == d + 1 and not np.tril(first[:, :d], -1).any():
        factor[:], parts = first, parts[1:]
    R, rotated_targets = np.asfortranarray(factor[:d, :d]), factor[:d, d:]

    block_size = min(d, QR_BLOCK_SIZE)
    for rows in filter(len, parts):
        with use_blas_threads(2 * rows.size * d):
            R, reflectors, scales, _ = lapack.dtpqrt(0, block_size, R, rows[:, :d], overwrite_a=1)
            rotated_targets, residuals, _ = lapack.dtpmqrt(
                0, reflectors, scales, rotated_targets, rows[:, d:], trans="T"
            )
        factor[d, d:] = np.hypot(factor[d, d:], np.linalg.norm(residuals, axis=0))
    factor[:d, :d], factor[:d, d:] = R, rotated_targets
    return factor


def factorize_gram(statistics: SufficientStatistics) -> Array:
    """Return a factor from the Gram matrix, with the least jitter that lets Cholesky succeed."""
    assert statistics.gram is not None
    d = statistics.n_features
    scales = np.sqrt(np.maximum(statistics.gram.diagonal(), TINY))
    scaled = statistics.gram / scales / scales[:, None]
    for jitter in EPS * 4.0 ** np.arange(1, 27):  # the last is 1, which always succeeds
        upper, failed = lapack.dpotrf(scaled + jitter * np.eye(d))
        if not failed:
            break
    rotated_targets = lapack.dtrtrs(upper, (statistics.cross_products / scales).T, trans=1)[0]
    return complete_factor(
        statistics, np.where(scales > TINY**0.5, upper * scales, 0.0), rotated_targets
    )


def complete_factor(statistics: SufficientStatistics, R: Array, rotated_targets: Array) -> Array:
    """Return [R | Q'Y] with a last row of the residual norms that the sums of squares imply."""
    d = statistics.n_features
    residual_squares = statistics.sum_squares[d:] - (rotated_targets**2).sum(axis=0)
    last_row = np.concatenate([np.zeros(d), np.sqrt(np.maximum(residual_squares, 0))])
    return np.vstack([np.hstack([R, rotated_targets]), last_row])
