"""Ridge regression by stochastic gradient descent: the exact answer, untuned."""

from . import datasets, inference, metrics
from ._estimators.classifier import SGDRidgeClassifier
from ._estimators.classifier_cv import SGDRidgeClassifierCV
from ._estimators.ridge import SGDRidge
from ._estimators.ridge_cv import SGDRidgeCV
from ._plotting.alpha_path import AlphaPathDisplay
from ._plotting.convergence import ConvergenceDisplay

__version__ = "0.3.0"
__all__ = [
    "AlphaPathDisplay",
    "ConvergenceDisplay",
    "SGDRidge",
    "SGDRidgeCV",
    "SGDRidgeClassifier",
    "SGDRidgeClassifierCV",
    "datasets",
    "inference",
    "metrics",
]
