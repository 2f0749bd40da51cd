"""Merge models that were fitted on different rows, since their sufficient statistics add."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from .._runtime import ThreadPoolContext
from .._streaming import (
    NO_RECORDS,
    GramStream,
    StreamSettings,
    append_stream_record,
    build_stream_history,
)
from .base_sgd_ridge import BaseSGDRidge
from .device_attributes import get_host_model
from .parameters import STREAM_SELECTORS, build_solver_config, validate_alphas, validate_parameter
from .search.cv_scheme import is_balanced
from .streaming_model import OutputFormat

FEATURE_ATTRIBUTES = "n_features_in_", "feature_names_in_", "classes_", "_is_multilabel"


def merge_models[Model: BaseSGDRidge](models: Iterable[Model]) -> Model:
    """Return a new model that equals one `fit` on the rows of all `models`.

    None of the models changes, and the new one can continue with `partial_fit`.

    Parameters
    ----------
    models : iterable of SGDRidge or of SGDRidgeClassifier
        Fitted models with exact statistics, as ``keep_statistics=True`` and exact streams give,
        also after loading. They must agree in their parameters, features, targets and classes.
        With `half_life`, their order is that of their rows.

    Returns
    -------
    SGDRidge or SGDRidgeClassifier
        The fitted model, with NumPy attributes.

    Examples
    --------
    >>> from sklearn_sgdridge import SGDRidge, merge_models
    >>> first = SGDRidge(0, keep_statistics=True).fit([[0], [1]], [0, 1])
    >>> second = SGDRidge(0, keep_statistics=True).fit([[2], [3]], [0, 3])
    >>> print(merge_models([first, second]).coef_.round(6))
    [0.8]
    """
    if isinstance(models, BaseSGDRidge) or not (models := list(models)):
        raise ValueError("models must be a sequence of at least one fitted model.")
    parts = [_copy_model(model, index) for index, model in enumerate(models)]
    first = parts[0]
    for index, part in enumerate(parts):
        _check_agreement(first, part, index)
    streams = [_get_exact_stream(part, index) for index, part in enumerate(parts)]
    features = {
        name: copy.copy(vars(first)[name]) for name in FEATURE_ATTRIBUTES if name in vars(first)
    }
    n_targets, merged = len(np.atleast_2d(first.coef_)), clone(first)
    config = build_solver_config(merged, features, None, STREAM_SELECTORS)
    half_life, fit_intercept = validate_parameter(merged, "half_life"), streams[0].fit_intercept
    settings = StreamSettings(validate_alphas(merged, n_targets), config, fit_intercept, half_life)
    with ThreadPoolContext(first.n_features_in_**2):
        stream = reduce(
            lambda stream, later: stream.merge(later, settings), streams, GramStream(fit_intercept)
        )
        stream, result = stream.solve()
    # Like one fit, a merge of fits is saved without its statistics by default.
    stream = replace(stream, is_checkpoint=any(stream.is_checkpoint for stream in streams))
    dtype = np.result_type(*(part.coef_.dtype for part in parts))
    output = OutputFormat(dtype, 1 + np.ndim(first.intercept_), n_targets, fit_intercept, config)
    records = append_stream_record(NO_RECORDS, result.history[-1], stream.n_rows)
    history = build_stream_history(records, result.history[-1])
    merged._commit(
        features | output.build_attributes(result) | {"history_": history, "_stream": stream}
    )
    return merged


def _copy_model[Model](model: Model, index: int) -> Model:
    """Return a solved copy, which training in another thread cannot change."""
    if not isinstance(model, BaseSGDRidge):
        raise TypeError(
            f"models[{index}] must be an SGDRidge or an SGDRidgeClassifier. Got "
            f"{type(model).__name__}."
        )
    check_is_fitted(model, "n_features_in_", msg=f"models[{index}] is not fitted.")
    return get_host_model(copy.copy(model))


def _describe_model(model: Any) -> dict[str, Any]:
    """Return everything in which models must agree, by the name that an error gives it."""
    description = {"their class": type(model).__name__}
    description |= {f"the parameter {name}": value for name, value in model.get_params().items()}
    description |= {name: vars(model).get(name) for name in FEATURE_ATTRIBUTES[:-1]}
    return description | {
        "being multilabel": vars(model).get("_is_multilabel"),
        "the number of targets": len(np.atleast_2d(model.coef_)),
    }


def _check_agreement(first: Any, model: Any, index: int) -> None:
    actual = _describe_model(model)
    for name, expected in _describe_model(first).items():
        if not _are_equal(expected, actual[name]):
            raise ValueError(
                f"models[0] and models[{index}] differ in {name}: "
                f"{expected!r} and {actual[name]!r}."
            )


def _are_equal(first: Any, second: Any) -> bool:
    if isinstance(first, np.random.RandomState):  # an exact solution does not depend on its state
        return isinstance(second, np.random.RandomState)
    if hasattr(first, "items") and hasattr(second, "items"):  # a dict or a Series
        return dict(first.items()) == dict(second.items())
    return np.array_equal(first, second)


def _get_exact_stream(model: Any, index: int) -> GramStream:
    stream = vars(model).get("_stream")
    if not isinstance(stream, GramStream) or stream.is_estimate:
        raise ValueError(
            f"models[{index}] holds no exact statistics. Fit it with keep_statistics=True, which "
            "also saves them. partial_fit with SGD steps discards them."
        )
    if stream.fit_intercept != model.fit_intercept:
        raise ValueError(f"fit_intercept of models[{index}] has changed since it was fitted.")
    if model.early_stopping:
        raise ValueError("With early_stopping=True, the model does not follow from the statistics.")
    if is_balanced(model):
        raise ValueError(
            'class_weight="balanced" weights each model\'s rows by its own classes, so a merge '
            "would not equal one fit. Pass a dict, such as compute_class_weight gives."
        )
    return stream
