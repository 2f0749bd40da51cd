"""SGD with `learning_rate="auto"`: its accuracy, its stopping rule and its warning."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import OneHotEncoder

from sklearn_sgdridge import SGDRidge
from sklearn_sgdridge._data import LocalMatrix
from sklearn_sgdridge._data.minibatches import MinibatchSampler

from ...reference import make_regression_data, solve_reference


def make_correlated_data(n_samples, n_features):
    """Return columns around 1 whose singular values fall as 1 / rank."""
    rng, rank = np.random.default_rng(0), min(n_samples, n_features)
    basis = np.linalg.qr(rng.normal(size=(n_features, rank)))[0] / np.arange(1, rank + 1)
    X = rng.normal(size=(n_samples, rank)) @ basis.T * n_features**0.5 + 1
    signal = X @ rng.normal(size=n_features)
    return X, signal + 0.3 * signal.std() * rng.normal(size=n_samples)


def make_one_hot_data():
    rng = np.random.default_rng(0)
    codes = np.sort(np.minimum(rng.zipf(1.3, size=(3000, 1)), 150), axis=0)
    codes = np.hstack([codes, codes // 4, rng.integers(100, size=(3000, 1))])
    X = sp.hstack([OneHotEncoder().fit_transform(codes), 1e4 * rng.random((3000, 1))], "csr")
    return X, X @ np.append(rng.normal(size=X.shape[1] - 1), 1e-4) + rng.normal(size=3000)


def make_text_data():
    rng = np.random.default_rng(0)
    X = sp.csr_array(rng.poisson(8 / np.arange(1, 6001), (800, 6000)) / 10)
    return X, X @ rng.normal(size=6000) + 0.1 * rng.normal(size=800)


def make_sorted_data():
    X, y = make_correlated_data(5000, 20)
    return X[np.argsort(y)], np.sort(y)


def make_duplicated_data():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    return 1e5 * np.hstack([X, X[:, :3]]), y


def make_outlier_data():
    X, y = make_correlated_data(2000, 10)
    X[[3, 1500]] *= 1e4
    return X, y


PROBLEMS = {
    "raw columns": lambda: load_diabetes(return_X_y=True, scaled=False),
    "tall": lambda: make_correlated_data(8000, 40),
    "square": lambda: make_correlated_data(300, 250),
    "wide": lambda: make_correlated_data(100, 1500),
    "large and wide": lambda: make_regression_data(70, 61_000),
    "one-hot": make_one_hot_data,
    "text": make_text_data,
    "sorted": make_sorted_data,
    "duplicated": make_duplicated_data,
    "outliers": make_outlier_data,
    "three rows": lambda: make_regression_data(3, 2),
}


def compute_objective(X, y, coef, intercept, alpha=1.0, weights=1.0, factors=1.0):
    return np.sum(weights * (X @ coef + intercept - y) ** 2) + alpha * np.sum(factors * coef**2)


def compute_gap(model, X, y):
    """Return the relative excess of the model's objective over the minimum."""
    exact = SGDRidge(model.alpha, solver="direct").fit(X, y)
    minimum = compute_objective(X, y, exact.coef_, exact.intercept_, model.alpha)
    return compute_objective(X, y, model.coef_, model.intercept_, model.alpha) / minimum - 1


@pytest.mark.parametrize("problem", PROBLEMS)
def test_stops_near_the_minimum_within_50_epochs(problem):
    X, y = PROBLEMS[problem]()
    model = SGDRidge(solver="sgd", random_state=0).fit(X, y)
    assert compute_gap(model, X, y) < 1e-3
    assert model.n_iter_ <= 50
    objectives = model.history_["objective"]
    assert np.all(np.diff(objectives) <= 1e-9 * objectives[0])
    expected = compute_objective(X, y, model.coef_, model.intercept_, model.alpha)
    assert objectives[-1] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "controls",
    [{}, {"batch_size": 1}, {"batch_size": 70}, {"average": True}, {"shuffle": False}],
    ids=str,
)
def test_controls_with_weights_and_several_targets(controls, layout):
    X, Y = make_regression_data(150, 6, 2, density=0.5)
    weights, factors = np.arange(150) % 4 * 1.5, np.array([0, 1, 2, 30, 1, 1])
    model = SGDRidge([1, 50], penalty_factor=factors, solver="sgd", random_state=0, **controls)
    model.fit(layout(X), Y, weights)
    for y, alpha, *fitted in zip(Y.T, model.alpha, model.coef_, model.intercept_, strict=True):
        optimal = solve_reference(X, y, alpha, weights, factors)
        objective, minimum = (
            compute_objective(X, y, *solution, alpha, weights, factors)
            for solution in (fitted, optimal)
        )
        assert objective < 1.001 * minimum
    assert set(model.history_["batch_size"]) == {controls.get("batch_size", 14)}


@pytest.mark.parametrize("problem", ["raw columns", "text"])
def test_steps_depend_on_the_seed_unless_the_batch_is_all_rows(problem):
    X, y = PROBLEMS[problem]()

    def fit_epoch(seed, **controls):
        model = SGDRidge(solver="sgd", max_iter=1, tol=0, random_state=seed, **controls)
        return model.fit(X, y).coef_

    assert_array_equal(fit_epoch(0), fit_epoch(0))
    assert not np.allclose(fit_epoch(0), fit_epoch(1), rtol=1e-2)
    assert not np.allclose(fit_epoch(0), fit_epoch(0, average=True), rtol=1e-2)
    assert_allclose(fit_epoch(0, batch_size=1000), fit_epoch(1, batch_size=1000), atol=1e-10)


@pytest.mark.parametrize("y_scale", [1e-200, 1e-8, 1e100])
def test_result_is_independent_of_the_units_of_y(y_scale):
    X, y = PROBLEMS["raw columns"]()
    first, second = (SGDRidge(solver="sgd", random_state=0).fit(X, y * s) for s in (1, y_scale))
    assert second.n_iter_ == first.n_iter_
    assert_allclose(second.coef_ / y_scale, first.coef_, rtol=1e-6)


@pytest.mark.parametrize("coef", [[0.0, 0.0, 0.0], [1.0, -2.0, 3.0]])
def test_perfect_fit_stops_without_warning(coef):
    X, _ = make_regression_data(200, 3)
    model = SGDRidge(0, solver="sgd", random_state=0).fit(X, X @ coef + 5)
    assert_allclose(model.coef_, coef, atol=1e-5)
    assert model.n_iter_ < 20


@pytest.mark.parametrize("problem", ["square", "text"])
def test_stopping_far_from_the_minimum_warns(problem):
    X, y = PROBLEMS[problem]()
    model = SGDRidge(1e-3, solver="sgd", tol=10.0, n_iter_no_change=1, random_state=0)
    with pytest.warns(ConvergenceWarning, match=r"more than 1% above its minimum"):
        model.fit(X, y)
    assert compute_gap(model, X, y) > 1e-2


def test_max_iter_warns_only_if_the_minimum_is_not_reached():
    X, y = PROBLEMS["tall"]()
    with pytest.warns(ConvergenceWarning, match=r"did not reach .* objective was still falling"):
        SGDRidge(solver="sgd", max_iter=1, random_state=0).fit(X, y)
    model = SGDRidge(solver="sgd", max_iter=8, n_iter_no_change=100, random_state=0).fit(X, y)
    assert compute_gap(model, X, y) < 1e-3


@pytest.mark.parametrize("batch_size", [1, 64, 96, 997, 5000])
def test_minibatches_partition_the_rows_of_nonzero_weight(batch_size):
    zeros, weights = np.zeros((1502, 1)), np.arange(1502) % 3 * 1.0
    sampler = MinibatchSampler(LocalMatrix(zeros, zeros, weights, True).center(), batch_size)
    sampler.shuffle(np.random.RandomState(0))
    batches = []
    for ranges, n_samples in map(sampler.get_batch, range(len(sampler))):
        batches.append([row for bounds in ranges for row in range(*bounds) if weights[row]])
        assert len(batches[-1]) == n_samples
    assert_array_equal(np.sort(np.concatenate(batches)), np.flatnonzero(weights))
    assert all(len(batch) == batch_size for batch in batches[:-1])
