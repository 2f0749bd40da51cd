"""Fitted models for every training method, and a check that a failed call has no side effects."""

import pickle
from contextlib import contextmanager

import numpy as np
from threadpoolctl import ThreadpoolController

from sklearn_sgdridge import SGDRidgeCV

from .input_formats import ALPHA, SMALL, SOLVERS, make_estimator, make_integer_data

FIT_MODES = [*SOLVERS, "partial_fit", "cv"]


def make_fitted_model(fit_mode, n_features=SMALL[1]):
    """Return a fitted model and its `fit` or `partial_fit` method."""
    model = (
        SGDRidgeCV([ALPHA])
        if fit_mode == "cv"
        else make_estimator("auto" if fit_mode == "partial_fit" else fit_mode)
    )
    X, y = make_integer_data((120, n_features))
    model.fit(X, -y)
    return model, model.partial_fit if fit_mode == "partial_fit" else model.fit


@contextmanager
def assert_unchanged(*objects):
    """Assert that the block changes neither `objects`, thread limits nor NumPy's error state."""
    controller = ThreadpoolController()

    def get_state():
        limits = [library["num_threads"] for library in controller.info()]
        return [pickle.dumps(value) for value in objects], limits, np.geterr()

    before = get_state()
    yield
    assert get_state() == before
