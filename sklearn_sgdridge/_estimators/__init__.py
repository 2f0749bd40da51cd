"""scikit-learn's contract: parameters, callbacks and saved formats. No arithmetic."""

from .classifier import SGDRidgeClassifier
from .concurrency import run_on_snapshot
from .device_attributes import get_host_model
from .linear_model import LinearRegressor, get_posterior
from .merging import merge_models
from .pipelines import get_feature_names, get_final_estimator
from .regressor import SGDRidge
from .search.classifier import SGDRidgeClassifierCV
from .search.regressor import SGDRidgeCV

__all__ = [
    "LinearRegressor",
    "SGDRidge",
    "SGDRidgeCV",
    "SGDRidgeClassifier",
    "SGDRidgeClassifierCV",
    "get_feature_names",
    "get_final_estimator",
    "get_host_model",
    "get_posterior",
    "merge_models",
    "run_on_snapshot",
]
