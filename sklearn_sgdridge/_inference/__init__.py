"""The uncertainty of a ridge model: its posterior, and sandwich covariances."""

from .posterior import Penalty, Posterior, compute_posterior, count_observations
from .rows import center_exactly, measure_excess
from .sandwich import compute_robust_variances, encode_groups

__all__ = [
    "Penalty",
    "Posterior",
    "center_exactly",
    "compute_posterior",
    "compute_robust_variances",
    "count_observations",
    "encode_groups",
    "measure_excess",
]
