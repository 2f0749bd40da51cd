"""The choice of alpha: grids, folds, paths and scores."""

from .calibration import compute_probabilities
from .grid import N_DEFAULT_ALPHAS, find_improving_edges
from .k_fold.splits import Split, validate_splits
from .scoring import SQUARED_ERROR_METRICS, Scorer, ScoringOptions
from .search import (
    MAX_LEAVE_ONE_OUT_SIZE,
    SearchOptions,
    SearchResult,
    search_alphas,
    supports_leave_one_out,
)

__all__ = [
    "MAX_LEAVE_ONE_OUT_SIZE",
    "N_DEFAULT_ALPHAS",
    "SQUARED_ERROR_METRICS",
    "Scorer",
    "ScoringOptions",
    "SearchOptions",
    "SearchResult",
    "Split",
    "compute_probabilities",
    "find_improving_edges",
    "search_alphas",
    "supports_leave_one_out",
    "validate_splits",
]
