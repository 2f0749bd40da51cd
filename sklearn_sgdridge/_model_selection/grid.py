"""The alphas to try: their range, and where to add more given the scores so far."""

import numpy as np

from .._data import SufficientStatistics
from .._linalg import Eigenbasis
from .._types import EPS, Array

N_DEFAULT_ALPHAS = 20
# Beyond this factor from every eigenvalue, alpha changes each coefficient by under 1%.
SPECTRUM_MARGIN = 100.0
# Without a spectrum, the range starts at this fraction of a typical eigenvalue. Smaller alphas take
# many more iterations, so they are tried only while the score improves.
TYPICAL_EIGENVALUE_FRACTION = 0.3
# A column counts as raw if its sum of squares exceeds the median by this factor.
MAX_TYPICAL_RATIO = 100.0
# A column is relevant if it alone explains MIN_EXPLAINED_FRACTION of a target's variance, with a
# correlation of MIN_STANDARD_ERRORS standard errors.
MIN_EXPLAINED_FRACTION, MIN_STANDARD_ERRORS = 0.01, 4
# The range within which products of alphas and eigenvalues neither overflow nor underflow.
MIN_ALPHA, MAX_ALPHA = 1e-290, 1e290

# Alphas are added where the validation error may be ERROR_TOLERANCE below the best so far, if the
# curvature is CURVATURE_MARGIN times its estimate. Steps in log(alpha) are from MIN_STEP to
# MAX_STEP. On 400 random problems with raw columns and heavy tails, the choice was within 0.2% of
# the best.
ERROR_TOLERANCE, CURVATURE_MARGIN = 2e-3, 2.0
MIN_STEP, MAX_STEP = 0.05, 3.0
# An edge is extended by N_EXTENSION_ALPHAS alphas at a time, at growing steps in log(alpha). Beyond
# MAX_EXTENSION times the range, float64 no longer resolves the penalty or the data.
N_EXTENSION_ALPHAS, MIN_EXTENSION_STEP, MAX_EXTENSION_STEP, MAX_EXTENSION = 3, 0.5, 2.3, 1e16
# A given grid is too narrow if the score changes by more than this fraction at its edge.
MIN_EDGE_IMPROVEMENT = 1e-5


def estimate_alpha_range(
    statistics: SufficientStatistics, penalty_factor: Array | None, eigen: Eigenbasis | None
) -> tuple[float, float]:
    """Return the range of penalties to start from: that of the eigenvalues, or an estimate."""
    if eigen is None:
        lower, upper = _estimate_eigenvalue_range(statistics, penalty_factor)
    else:
        values = eigen.values[np.isfinite(eigen.values)]
        lower, upper = (values.min(), values.max()) if len(values) else (1.0, 1.0)
        lower, upper = lower / SPECTRUM_MARGIN, upper * SPECTRUM_MARGIN
    return float(np.clip(lower, MIN_ALPHA, MAX_ALPHA)), float(np.clip(upper, MIN_ALPHA, MAX_ALPHA))


def _estimate_eigenvalue_range(
    statistics: SufficientStatistics, penalty_factor: Array | None
) -> tuple[float, float]:
    """Return bounds from the diagonal of the Gram matrix."""
    d, n_samples = statistics.n_features, statistics.n_samples
    squares = statistics.sum_squares[:d] / (1.0 if penalty_factor is None else penalty_factor)
    if not (is_penalized := (squares > 0) & (squares < np.inf)).any():
        return 1 / SPECTRUM_MARGIN, SPECTRUM_MARGIN
    norms = np.sqrt(statistics.sum_squares)
    min_correlation = max(MIN_EXPLAINED_FRACTION**0.5, MIN_STANDARD_ERRORS / n_samples**0.5)
    limits = min_correlation * norms[d:, None] * norms[:d]
    is_relevant = is_penalized & (np.abs(statistics.cross_products) > limits).any(axis=0)
    # Raw columns must not lift the range above the others, nor above a relevant one in small units.
    min_relevant, squares = squares.min(initial=np.inf, where=is_relevant), squares[is_penalized]
    typical_trace = np.minimum(squares, MAX_TYPICAL_RATIO * np.median(squares)).sum()
    typical = min(typical_trace / min(n_samples, len(squares)), min_relevant)
    return TYPICAL_EIGENVALUE_FRACTION * typical, max(squares.sum(), SPECTRUM_MARGIN * typical)


def propose_alphas(alphas: Array, scores: Array, alpha_range: tuple[float, float]) -> Array:
    """Return the alphas to add to ascending `alphas` (A,) with `scores` (A, T); none if done.

    An interval is bisected, and an edge extended, if a better score could lie there.
    """
    if len(alphas) < 3:  # too few for a curvature
        return np.setdiff1d(np.geomspace(*alpha_range, 4), alphas)
    best = np.nanmax(scores, axis=0)
    errors = np.where((best > 0) & (best <= 1), 1 - best, np.abs(best))
    goal = best + ERROR_TOLERANCE * errors + 4 * EPS * np.abs(best)
    logs = np.log(alphas)
    steps = np.diff(logs)[:, None]
    slopes = np.diff(scores, axis=0) / steps
    curvatures = 2 * CURVATURE_MARGIN * np.abs(np.diff(slopes, axis=0)) / (steps[1:] + steps[:-1])
    curvatures = np.concatenate([curvatures[:1], curvatures, curvatures[-1:]])
    curvatures = np.fmax(curvatures[1:], curvatures[:-1])
    # The peak of the parabola of that curvature through the ends of each interval.
    offsets = np.clip(steps / 2 + slopes / curvatures, 0, steps)
    peaks = scores[:-1] + offsets * (slopes + curvatures / 2 * (steps - offsets))
    is_split = ((peaks > goal) & (steps > MIN_STEP)).any(axis=1) | (steps[:, 0] > MAX_STEP)
    proposals = [np.exp((logs[1:] + logs[:-1])[is_split] / 2)]
    lower, upper = alpha_range
    for edge, sign in (0, -1), (-1, 1):
        # Outside the spectrum, the slope decays exponentially, so it equals the remaining gain.
        if (scores[edge] + CURVATURE_MARGIN * sign * slopes[edge] > goal).any():
            distance = sign * (logs[edge] - np.log(alpha_range[edge]))
            step = np.clip(distance / 2, MIN_EXTENSION_STEP, MAX_EXTENSION_STEP)
            proposals += [np.exp(logs[edge] + sign * step * np.arange(1, N_EXTENSION_ALPHAS + 1))]
    if alphas[0] > SPECTRUM_MARGIN**0.5 * lower:  # a fold's own spectrum has lowered the range
        proposals += [np.array([lower])]
    new = np.concatenate(proposals)
    limits = max(lower / MAX_EXTENSION, MIN_ALPHA), min(upper * MAX_EXTENSION, MAX_ALPHA)
    return np.setdiff1d(new[(new >= limits[0]) & (new <= limits[1])], alphas)


def find_improving_edges(alphas: Array, scores: Array) -> dict[str, float]:
    """Return the "smallest" or "largest" alpha, where a column of `scores` (A, T) peaks there."""
    values, first = np.unique(alphas, return_index=True)
    best, scores, edges = np.nanargmax(scores, axis=0), scores[first], {}
    for edge, inner, side in ((0, 1, "smallest"), (-1, -2, "largest")) if len(values) > 1 else ():
        is_best = best == first[edge]
        is_improving = scores[edge] - scores[inner] > MIN_EDGE_IMPROVEMENT * np.abs(scores[edge])
        if values[edge] and (is_best & is_improving).any():
            edges[side] = float(values[edge])
    return edges
