"""An invalid parameter raises an error that names it, and leaves a fitted model unchanged."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from sklearn_sgdridge import SGDRidge, SGDRidgeCV

from ..fitted_models import assert_unchanged
from ..input_formats import SMALL, make_integer_data, make_pandas_frame

SHARED_PARAMETERS = {
    "scale_alpha": ["yes", None],
    "fit_intercept": ["False", 2],
    "penalty_factor": [2.0, [1] * 5, [-1] * 6, [np.nan] * 6, [[1] * 6], [1, [1]], "abcdef"],
    "positive": [None],
    "solver": ["cholesky", None, ["auto"]],
    "max_iter": [0, -1, 2.5, "auto", np.inf],
    "tol": [-1e-9, np.nan, np.inf, None, "1e-3", 10**400],
    "random_state": [-1, 2**32, 0.5, "seed", np.random.default_rng(0)],
    "verbose": [-1, "loud"],
}
INVALID_PARAMETERS = {
    SGDRidge: SHARED_PARAMETERS
    | {
        "alpha": [-1, np.nan, np.inf, 10**400, None, "1", 1j, [], [1, 2], [[1]], [1, [2]]],
        "learning_rate": [0, -0.1, np.nan, np.inf, 10**400, "optimal", None],
        "batch_size": [0, 0.5, None, "all", np.ones(2)],
        "n_iter_no_change": [0, None],
        "shuffle": ["no"],
        "warm_start": [None],
    },
    SGDRidgeCV: SHARED_PARAMETERS
    | {
        "alphas": [0, -3, [], [1, -1], [np.nan], [[1, 2]], None, "auto"],
        "alpha_per_target": ["yes"],
        "scoring": [3, "closeness", ["r2"]],
    },
}


@pytest.mark.parametrize(
    ("estimator_class", "name"),
    [
        (estimator_class, name)
        for estimator_class, names in INVALID_PARAMETERS.items()
        for name in names
    ],
)
def test_invalid_parameters(estimator_class, name):
    X, y = make_integer_data(SMALL)
    model = estimator_class().fit(X, y)
    for value in INVALID_PARAMETERS[estimator_class][name]:
        model.set_params(**{name: value})
        for method in {"fit", "partial_fit"} & set(dir(model)):
            if (name, method) != ("warm_start", "partial_fit"):
                with (
                    assert_unchanged(model),
                    pytest.raises(ValueError, match=f"The '{name}' parameter"),
                ):
                    getattr(model, method)(X, -y)


def test_parameters_may_be_numpy_scalars():
    X, y = make_integer_data(SMALL)
    python_scalars = {"alpha": 2.0, "tol": 0.5, "max_iter": 9, "batch_size": 8, "random_state": 1}
    python_scalars |= {"fit_intercept": False, "verbose": False}
    numpy_scalars = {name: np.array(value)[()] for name, value in python_scalars.items()}
    assert_array_equal(
        SGDRidge(**numpy_scalars).fit(X, y).coef_, SGDRidge(**python_scalars).fit(X, y).coef_
    )


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        ({"learning_rate": 10.0}, ValueError, "diverged"),
        ({"solver": "sdca", "alpha": 0}, ValueError, "needs alpha"),
        ({"solver": "sgd", "max_iter": 1}, ConvergenceWarning, "did not reach"),
        ({"solver": "sdca", "max_iter": 1}, ConvergenceWarning, "did not reach"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_solver_error_leaves_warm_started_model_unchanged(params, error, message):
    X, y = make_integer_data(SMALL)
    model = SGDRidge(warm_start=True, random_state=0).fit(make_pandas_frame(X, "float64"), y)
    model.set_params(**params)
    with assert_unchanged(model, X), pytest.raises(error, match=message):
        model.fit(X, -y)
