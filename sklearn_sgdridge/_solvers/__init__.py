"""The methods, one to a file, written against `DesignMatrix`. Nothing here imports scikit-learn."""

from .config import DEFAULT_TOLERANCE, RandomSource, SolverConfig
from .direct.decomposition import compute_spectrum
from .direct.gram_factor import factorize_dependent_gram, has_underflow
from .direct.inverse import invert_gram
from .direct.spectrum import Spectrum
from .product_cache import ProductCache
from .result import (
    MAX_GAP,
    MAX_NUMERIC_RATE_GAP,
    EpochCallback,
    EpochRecord,
    SolverResult,
    TerminationStatus,
)
from .selection.cost_model import MAX_CHEAP_GRAM_FEATURES, MAX_GRAM_SIZE, is_qr_feasible
from .selection.plan import check_solver_supported, select_plan
from .selection.problem import PlanRequest
from .solve import solve_ridge
from .systems import PrimalSystem

__all__ = [
    "DEFAULT_TOLERANCE",
    "MAX_CHEAP_GRAM_FEATURES",
    "MAX_GAP",
    "MAX_GRAM_SIZE",
    "MAX_NUMERIC_RATE_GAP",
    "EpochCallback",
    "EpochRecord",
    "PlanRequest",
    "PrimalSystem",
    "ProductCache",
    "RandomSource",
    "SolverConfig",
    "SolverResult",
    "Spectrum",
    "TerminationStatus",
    "check_solver_supported",
    "compute_spectrum",
    "factorize_dependent_gram",
    "has_underflow",
    "invert_gram",
    "is_qr_feasible",
    "select_plan",
    "solve_ridge",
]
