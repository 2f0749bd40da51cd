"""Approximate inverses of H + diag(penalty), built from arrays alone."""

from .base import JITTER, CurvatureEstimate, HessianDiagonal, Preconditioner
from .diagonal import MAX_WIDE_CONDITION, DiagonalPreconditioner
from .low_rank import LowRankPreconditioner
from .sketched_gram import SketchedGramPreconditioner

__all__ = [
    "JITTER",
    "MAX_WIDE_CONDITION",
    "CurvatureEstimate",
    "DiagonalPreconditioner",
    "HessianDiagonal",
    "LowRankPreconditioner",
    "Preconditioner",
    "SketchedGramPreconditioner",
]
