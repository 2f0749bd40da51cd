"""Displays in scikit-learn's style."""

from .alpha_path import AlphaPathDisplay
from .convergence import ConvergenceDisplay

__all__ = ["AlphaPathDisplay", "ConvergenceDisplay"]
