"""Find the estimator at the end of a Pipeline, and the names of its features."""

from contextlib import suppress
from typing import Any

from sklearn.pipeline import Pipeline


def get_final_estimator(model: Any) -> Any:
    while isinstance(model, Pipeline):
        model = model[-1]
    return model


def transform_features(model: Any, X: Any) -> Any:
    """Return X as the final estimator gets it."""
    while isinstance(model, Pipeline):
        X, model = model[:-1].transform(X) if len(model) > 1 else X, model[-1]
    return X


def get_feature_names(model: Any) -> Any:
    """Return the names of the final estimator's features, or None if nothing names them."""
    estimator = get_final_estimator(model)
    if estimator is not model and len(model) > 1 and model[-1] is estimator:
        with suppress(AttributeError):  # a step does not name its output
            return model[:-1].get_feature_names_out()
    return getattr(estimator, "feature_names_in_", None)
