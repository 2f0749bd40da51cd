"""Ridge regression by stochastic gradient descent: the exact answer, untuned."""

from . import datasets, inference, metrics
from ._estimators import (
    SGDRidge,
    SGDRidgeClassifier,
    SGDRidgeClassifierCV,
    SGDRidgeCV,
    SGDRidgeHuber,
    merge_models,
)
from ._plotting import AlphaPathDisplay, ConvergenceDisplay

__version__ = "0.3.0"
__all__ = [
    "AlphaPathDisplay",
    "ConvergenceDisplay",
    "SGDRidge",
    "SGDRidgeCV",
    "SGDRidgeClassifier",
    "SGDRidgeClassifierCV",
    "SGDRidgeHuber",
    "datasets",
    "inference",
    "merge_models",
    "metrics",
]
