"""The methods, one to a file, written against `DesignMatrix`. Nothing here imports scikit-learn."""

from .config import RandomSource, SolverConfig
from .result import EpochCallback, SolverResult, TerminationStatus
from .ridge import solve_ridge

__all__ = [
    "EpochCallback",
    "RandomSource",
    "SolverConfig",
    "SolverResult",
    "TerminationStatus",
    "solve_ridge",
]
