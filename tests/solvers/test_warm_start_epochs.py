"""One epoch for each call reaches the minimum with an integer seed."""

import warnings

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge

from sklearn_sgdridge import SGDRidge


@pytest.mark.parametrize("solver", ["sgd", "sdca", "svrg"])
@pytest.mark.parametrize("seed", [0, 1])
def test_single_epoch_calls_reach_minimum(solver, seed):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 10))
    y = X @ rng.normal(size=10) + 5 + rng.normal(size=300)

    def compute_objective(model):
        return np.sum((model.predict(X) - y) ** 2) + model.coef_ @ model.coef_

    model = SGDRidge(solver=solver, warm_start=True, max_iter=1, tol=0, random_state=seed)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(100):
            model.fit(X, y)
    # Only "sgd" reads tol=0 as a request for exactly max_iter epochs.
    expected_categories = set() if solver == "sgd" else {ConvergenceWarning}
    assert {warning.category for warning in caught} == expected_categories
    assert compute_objective(model) < (1 + 1e-5) * compute_objective(Ridge().fit(X, y))
