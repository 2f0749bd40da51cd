"""Properties over shape, scale, alpha, weights and layout, for each solver by name."""

from typing import Any, NamedTuple

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from sklearn_sgdridge import SGDRidge

from ..covering import mark_exhaustive_except
from ..reference import compute_relative_error, make_regression_data

# Plain SGD stops on the coefficient change per epoch, and has a noise floor.
TOLERANCES = {"direct": 1e-7, "cg": 1e-5, "svrg": 1e-5, "sdca": 1e-5, "sgd": 2e-2}
LAYOUTS = st.sampled_from([np.ascontiguousarray, np.asfortranarray, sp.csr_array, sp.csc_matrix])
SEEDS = st.integers(0, 2**32 - 1)
parametrize_solver = pytest.mark.parametrize(
    "solver", mark_exhaustive_except(TOLERANCES, "direct", "cg", "sdca")
)


class Problem(NamedTuple):
    X: Any
    y: Any
    weights: Any
    alpha: float
    fit_intercept: bool
    layout: Any
    seed: int

    def fit(self, solver, **params):
        model = SGDRidge(self.alpha, fit_intercept=self.fit_intercept, random_state=self.seed)
        model.set_params(solver=solver, **params)
        return model.fit(self.layout(self.X), self.y, self.weights)

    def fit_ridge(self):
        model = Ridge(self.alpha, fit_intercept=self.fit_intercept, solver="svd")
        return model.fit(self.X, self.y, self.weights)

    def assert_models_close(self, model, other, unit=1.0):
        """`other` was fitted to targets `unit` times as large."""
        tolerance, expected = TOLERANCES[model.solver_], other.predict(self.X) / unit
        assert compute_relative_error(self.X, model.coef_, other.coef_ / unit) < tolerance
        assert abs(model.predict(self.X) - expected).max() <= tolerance * abs(expected).max()


def sample_log_uniform(low, high):
    return st.floats(low, high).map(lambda exponent: 10.0**exponent)


@st.composite
def sample_problems(
    draw, n_samples_range=(5, 120), n_features_range=(1, 40), log_alpha_range=(-1, 2)
):
    n_samples = draw(st.integers(*n_samples_range))
    n_features = draw(st.integers(*n_features_range))
    seed = draw(SEEDS)
    X, y = make_regression_data(
        n_samples, n_features, draw(st.sampled_from([None, 2])), draw(st.floats(0.5, 1)), seed
    )
    scale, weights = draw(sample_log_uniform(-6, 6)), None
    if draw(st.booleans()):
        counts = np.random.default_rng(seed).integers(0, 4, n_samples - 3)
        weights = np.r_[1, 2, 1, counts].astype(float)
    alpha = draw(sample_log_uniform(*log_alpha_range)) * n_features * scale**2
    return Problem(X * scale, y, weights, alpha, draw(st.booleans()), draw(LAYOUTS), seed)


def sample_problems_for_solver(solver):
    """Plain SGD stalls on wide data, so it gets tall problems only."""
    if solver == "sgd":
        return sample_problems(n_samples_range=(40, 120), n_features_range=(1, 6))
    return sample_problems()


@pytest.mark.parametrize("solver", TOLERANCES)
@given(data=st.data())
def test_matches_ridge(solver, data):
    problem = data.draw(sample_problems_for_solver(solver))
    model = problem.fit(solver)
    assert model.solver_ == solver
    problem.assert_models_close(model, problem.fit_ridge())


@parametrize_solver
@given(data=st.data())
def test_alpha_conventions_agree(solver, data):
    problem = data.draw(sample_problems_for_solver(solver))
    total_weight = len(problem.X) if problem.weights is None else problem.weights.sum()
    unscaled = problem.fit(solver, alpha=problem.alpha / total_weight, scale_alpha=False)
    problem.assert_models_close(unscaled, problem.fit(solver))


@parametrize_solver
@given(data=st.data())
def test_sparse_equals_dense(solver, data):
    problem = data.draw(sample_problems_for_solver(solver))
    fits = (problem._replace(layout=layout).fit(solver) for layout in (sp.csr_array, np.asarray))
    problem.assert_models_close(*fits)


@parametrize_solver
@given(data=st.data())
def test_sample_weight_equals_repeated_rows(solver, data):
    problem = data.draw(sample_problems_for_solver(solver))
    counts = np.random.default_rng(problem.seed).permutation(len(problem.X)) % 4
    X, y = (np.repeat(values, counts, axis=0) for values in (problem.X, problem.y))
    weighted, repeated = problem._replace(weights=counts), problem._replace(X=X, y=y, weights=None)
    problem.assert_models_close(weighted.fit(solver), repeated.fit(solver))


@parametrize_solver
@given(data=st.data())
def test_solution_is_invariant_to_row_order(solver, data):
    problem = data.draw(sample_problems_for_solver(solver))
    order = np.argsort(problem.X[:, 0])
    weights = None if problem.weights is None else problem.weights[order]
    sorted_problem = problem._replace(X=problem.X[order], y=problem.y[order], weights=weights)
    problem.assert_models_close(sorted_problem.fit(solver), problem.fit(solver))


@parametrize_solver
@given(data=st.data(), unit=sample_log_uniform(-120, 120))
def test_solution_scales_with_y(solver, data, unit):
    problem = data.draw(sample_problems_for_solver(solver))
    problem.assert_models_close(
        problem.fit(solver), problem._replace(y=problem.y * unit).fit(solver), unit
    )


@given(
    problem=sample_problems(
        n_samples_range=(4000, 8000), n_features_range=(3, 10), log_alpha_range=(-6, 2)
    ),
    n_batches=st.integers(4, 64),
)
def test_minibatches_with_sketched_preconditioner_match_ridge(problem, n_batches):
    batch_size = len(problem.X) // n_batches
    model = problem._replace(layout=np.asarray).fit("svrg", batch_size=batch_size)
    assert model.history_["batch_size"][0] == batch_size
    assert model.n_iter_ > 1  # an exact preconditioner would converge in one epoch
    problem.assert_models_close(model, problem.fit_ridge())


@given(
    problem=sample_problems(n_samples_range=(100, 600), log_alpha_range=(-3, 2)),
    batch_size=st.integers(1, 32),
)
def test_tiny_batches_match_ridge(problem, batch_size):
    model = problem.fit("svrg", batch_size=batch_size)
    assert (model.history_["batch_size"] == batch_size).all()
    problem.assert_models_close(model, problem.fit_ridge())
