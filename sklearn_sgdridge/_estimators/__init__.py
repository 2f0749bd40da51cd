"""scikit-learn's contract: parameters, callbacks and saved formats. No arithmetic."""

from .classifier import SGDRidgeClassifier
from .concurrency import run_on_snapshot
from .device_attributes import get_host_model
from .huber import SGDRidgeHuber
from .linear_model import LinearRegressor
from .merging import merge_models
from .pipelines import get_feature_names, get_final_estimator, transform_features
from .regressor import SGDRidge
from .search.classifier import SGDRidgeClassifierCV
from .search.regressor import SGDRidgeCV
from .uncertainty import compute_row_posterior, get_half_life, get_posterior

__all__ = [
    "LinearRegressor",
    "SGDRidge",
    "SGDRidgeCV",
    "SGDRidgeClassifier",
    "SGDRidgeClassifierCV",
    "SGDRidgeHuber",
    "compute_row_posterior",
    "get_feature_names",
    "get_final_estimator",
    "get_half_life",
    "get_host_model",
    "get_posterior",
    "merge_models",
    "run_on_snapshot",
    "transform_features",
]
