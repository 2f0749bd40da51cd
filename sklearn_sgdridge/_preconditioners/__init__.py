"""Approximate inverses of H + diag(penalty), built from arrays alone."""

from .base import JITTER, CurvatureEstimate, HessianDiagonal, Preconditioner
from .diagonal import MAX_WIDE_CONDITION, DiagonalPreconditioner
from .low_rank import LowRankPreconditioner
from .one_hot import MAX_DEFLATED_CONDITION, OneHotPreconditioner, find_one_hot_groups
from .sketched_gram import SketchedGramPreconditioner

__all__ = [
    "JITTER",
    "MAX_DEFLATED_CONDITION",
    "MAX_WIDE_CONDITION",
    "CurvatureEstimate",
    "DiagonalPreconditioner",
    "HessianDiagonal",
    "LowRankPreconditioner",
    "OneHotPreconditioner",
    "Preconditioner",
    "SketchedGramPreconditioner",
    "find_one_hot_groups",
]
