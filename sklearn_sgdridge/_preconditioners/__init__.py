"""Approximate inverses of H + diag(penalty), built from arrays alone."""

from .base import CurvatureEstimate, HessianDiagonal, Preconditioner
from .diagonal import DiagonalPreconditioner
from .low_rank import LowRankPreconditioner
from .sketched_gram import SketchedGramPreconditioner

__all__ = [
    "CurvatureEstimate",
    "DiagonalPreconditioner",
    "HessianDiagonal",
    "LowRankPreconditioner",
    "Preconditioner",
    "SketchedGramPreconditioner",
]
