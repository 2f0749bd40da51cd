"""Input validation, and the only code that reads X. Weights and centering are applied here."""

from .design_matrix import DesignMatrix, MatrixShape
from .local_matrix import LocalMatrix
from .statistics import EXACT_GRAM, GramSpec, SufficientStatistics, merge_statistics
from .statistics_matrix import StatisticsMatrix

__all__ = [
    "EXACT_GRAM",
    "DesignMatrix",
    "GramSpec",
    "LocalMatrix",
    "MatrixShape",
    "StatisticsMatrix",
    "SufficientStatistics",
    "merge_statistics",
]
