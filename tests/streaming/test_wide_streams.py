"""Streams too wide for a Gram matrix: their cost in memory, row order, and interruption."""

import copy
import pickle
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.callback import FitCallback
from sklearn.linear_model import SGDRegressor

from sklearn_sgdridge import SGDRidge, SGDRidgeClassifier

from ..covering import mark_exhaustive
from ..memory import measure_peak_bytes
from .test_keep_statistics import make_factor_data
from .test_partial_fit import fit_in_chunks, make_problem, make_text_data


class Interrupt(FitCallback):
    def on_fit_task_end(self, estimator, context):
        raise KeyboardInterrupt


def test_sparse_call_and_prediction_allocate_nothing_of_the_width():
    X, y = make_text_data(200, 2**20)
    model = SGDRidge(random_state=0).partial_fit(X, y)
    assert measure_peak_bytes(lambda: model.partial_fit(X[:50], y[:50]).predict(X[50:99])) < 2**19
    predictions = model.predict(X)
    assert_allclose(predictions, X @ model.coef_ + model.intercept_, rtol=1e-12)


def test_intercept_is_optimal_for_the_coefficients():
    X, y = make_text_data(600, 5000)
    X = sp.hstack([X, 1.7e9 + 1e5 * y[:, None]], format="csr")
    model = fit_in_chunks(SGDRidge(random_state=0), X, y, 40)
    assert model.predict(X).mean() == pytest.approx(y.mean(), abs=1e-6)
    assert model.score(X, y) > 0.9


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "make_data",
    [
        lambda: make_factor_data(3000, 500),
        lambda: make_problem(3000, 500),
        lambda: make_text_data(10_000, 2000),
    ],
    ids=["correlated", "independent", "text"],
)
def test_stream_sorted_by_target_matches_the_best_sgdregressor_schedule(make_data):
    X, y = make_data()
    (X, y), held_out = (X[500:], y[500:]), (X[:500], y[:500])
    X, y, chunk_size = X[np.argsort(y)], np.sort(y), len(y) // 10
    schedules = "constant", "optimal", "invscaling", "adaptive"
    peers = (SGDRegressor(learning_rate=name, random_state=0) for name in schedules)
    best = max(fit_in_chunks(peer, X, y, chunk_size).score(*held_out) for peer in peers)
    model = fit_in_chunks(SGDRidge(solver="sgd", random_state=0), X, y, chunk_size)
    assert model.score(*held_out) >= best


def test_coefficients_that_were_read_do_not_change():
    X, y = make_text_data(200, 5000)
    model = SGDRidge(random_state=0).partial_fit(X[:100], y[:100])
    coef, expected, duplicate = model.coef_, model.coef_.copy(), copy.copy(model)
    model.partial_fit(X[100:], y[100:])
    assert_array_equal(coef, expected)
    assert_array_equal(duplicate.partial_fit(X[100:], y[100:]).coef_, model.coef_)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_interrupted_call_is_undone(layout):
    X, y = make_problem(200, 6, "large offset", (2,))
    model = SGDRidge(solver="sgd", random_state=0).partial_fit(layout(X[:50]), y[:50])
    expected = pickle.loads(pickle.dumps(model))
    with pytest.raises(KeyboardInterrupt):
        model.set_callbacks(Interrupt()).partial_fit(layout(X[50:]), y[50:])
    for estimator in model.set_callbacks(), expected:
        estimator.partial_fit(layout(X[50:]), y[50:])
    assert_array_equal(model.coef_, expected.coef_)


def test_origin_sample_is_not_aliased_with_periodic_rows():
    """With 6,000 rows in a chunk, a fixed stride would sample only the zeros of the last column."""
    rng, n_samples, n_features = np.random.default_rng(0), 24_000, 5000
    sparse = sp.random_array((n_samples, n_features), density=10 / n_features, rng=0, format="csr")
    column = (np.arange(n_samples) % 12 != 0) * 1000.0
    X = sp.hstack([sparse, sp.csr_array(column[:, None])], format="csr")
    y = sparse @ rng.normal(size=n_features) + column / column.std()
    y += 0.3 * rng.normal(size=n_samples)
    model = SGDRidge(shuffle=False)
    for start in range(0, 18_000, 6000):
        model.partial_fit(X[start : start + 6000], y[start : start + 6000])
    assert np.mean((model.predict(X[18_000:]) - y[18_000:]) ** 2) < 0.4


def make_one_hot(n_levels, n_samples, rng):
    return np.eye(n_levels)[rng.integers(n_levels, size=n_samples)]


def make_skewed_one_hot(n_samples, rng):
    """The last level has frequency 1.4%. In binary text, one below 1% may exceed MAX_INDICATORS."""
    frequencies = 1 / np.arange(1, 21)
    return np.eye(20)[rng.choice(20, n_samples, p=frequencies / frequencies.sum())]


# Functions of (n_samples, rng) that return columns with a constant linear combination.
CONSTANT_GROUPS = {
    "ones": lambda n, rng: np.ones((n, 1)),
    "negative constant": lambda n, rng: np.full((n, 1), -7.0),
    "2 levels": partial(make_one_hot, 2),
    "50 levels": partial(make_one_hot, 50),
    "skewed levels": make_skewed_one_hot,
    "sorted levels": lambda n, rng: np.eye(10)[np.arange(n) * 10 // n],
    "two groups": lambda n, rng: np.hstack([make_one_hot(5, n, rng), make_one_hot(20, n, rng)]),
    "proportions": lambda n, rng: rng.dirichlet(np.ones(4), n),
}


def make_group_data(group, features="sparse", n_samples=3000):
    """Return X with a group as its last columns, and a target whose mean is near zero."""
    rng = np.random.default_rng(0)
    if features == "dense":
        X = rng.normal(size=(n_samples, 300))
    elif features == "binary text":
        X = (make_text_data(n_samples, 4200)[0] > 0) * 0.2
    else:
        X = sp.random_array((n_samples, 4200), density=0.003, rng=1, format="csr")
    y, columns = X @ rng.normal(size=X.shape[1]), CONSTANT_GROUPS[group](n_samples, rng)
    y += columns @ rng.normal(size=columns.shape[1])
    X = sp.hstack([X, columns], format="csr") if sp.issparse(X) else np.hstack([X, columns])
    return X, y - y.mean()


def make_model_without_intercept(**params):
    return SGDRidge(fit_intercept=False, solver="sgd", random_state=0, **params)


def assert_score_ignores_offset(X, y, offset, chunk_size, weights=None, **params):
    scores = []
    for target in y, y + offset:
        model = make_model_without_intercept(**params)
        scores.append(fit_in_chunks(model, X, target, chunk_size, weights).score(X, target))
    assert scores[1] == pytest.approx(scores[0], abs=0.01)
    assert scores[1] > 0.7


@pytest.mark.parametrize(("offset", "chunk_size"), [(100, 500), (1e6, 20), (-1e6, 3000)])
@pytest.mark.parametrize("features", ["sparse", "binary text", "dense"])
@pytest.mark.parametrize("group", CONSTANT_GROUPS)
def test_constant_group_fits_target_offset(group, features, offset, chunk_size):
    assert_score_ignores_offset(*make_group_data(group, features), offset, chunk_size)


@pytest.mark.parametrize("group", ["ones", *mark_exhaustive("50 levels")])
def test_constant_group_fits_target_offset_from_single_rows(group):
    assert_score_ignores_offset(*make_group_data(group, n_samples=1200), 1e6, 1)


@pytest.mark.parametrize("half_life", [None, 3000])
@pytest.mark.parametrize("group", ["ones", "skewed levels"])
def test_constant_group_fits_weighted_targets_with_different_offsets(group, half_life):
    X, y = make_group_data(group)
    weights = np.random.default_rng(0).uniform(0.5, 3, len(y))
    weights[::25] = 0
    Y, params = np.column_stack([y, -2 * y]), {"alpha": [0.5, 1.0], "half_life": half_life}
    assert_score_ignores_offset(X, Y, np.array([1e6, -100]), 50, weights, **params)


@pytest.mark.exhaustive
def test_constant_group_fits_target_offset_after_fit():
    X, y = make_group_data("50 levels")
    penalty_factor = np.where(np.arange(X.shape[1]) < 4200, 1.0, 0.0)
    scores = []
    for target in y, y + 100:
        model = SGDRidge(fit_intercept=False, penalty_factor=penalty_factor, random_state=0)
        model.fit(X[:1000], target[:1000])
        scores.append(fit_in_chunks(model, X[1000:], target[1000:], 500).score(X, target))
    assert scores[1] == pytest.approx(scores[0], abs=0.05)


def test_constant_group_fits_imbalanced_classes_like_an_intercept():
    X, y = make_group_data("50 levels")
    labels, scores = y > np.quantile(y, 0.95), []
    for fit_intercept in True, False:
        model = SGDRidgeClassifier(fit_intercept=fit_intercept, random_state=0)
        for rows in np.array_split(np.arange(len(y)), 30):
            model.partial_fit(X[rows], labels[rows], classes=[False, True])
        scores.append(np.mean((model.decision_function(X) - np.where(labels, 1, -1)) ** 2))
    assert scores[1] < 1.05 * scores[0]


def test_target_offset_survives_loading_and_interrupts_at_every_call():
    X, y = make_group_data("sorted levels", n_samples=600)
    y += 1e6
    expected = fit_in_chunks(make_model_without_intercept(), X, y, 10)
    model = make_model_without_intercept().partial_fit(X[:10], y[:10])
    for start in range(10, len(y), 10):
        chunk = X[start : start + 10], y[start : start + 10]
        model = pickle.loads(pickle.dumps(model))
        with pytest.raises(KeyboardInterrupt):
            model.set_callbacks(Interrupt()).partial_fit(*chunk)
        model.set_callbacks().partial_fit(*chunk)
    assert_array_equal(model.coef_, expected.coef_)


def test_larger_alpha_shrinks_target_offset():
    X, y = make_group_data("ones")
    model = fit_in_chunks(make_model_without_intercept(), X, y + 100, 500)
    model.set_params(alpha=1e9).partial_fit(X[:1], y[:1] + 100)
    assert np.abs(model.coef_).max() < 1e-3


def test_search_leaves_stream_without_constant_group_unchanged():
    """`positive` disables the search, and these rows of one entry need no negative coefficient."""
    X = sp.eye_array(4200, format="csr")[np.arange(6000) % 300]
    X.data *= np.random.default_rng(0).uniform(1, 2, X.nnz)
    actual, expected = (
        fit_in_chunks(
            SGDRidge(fit_intercept=False, positive=positive, shuffle=False), X, 100 * X.data, 500
        )
        for positive in (False, True)
    )
    assert_allclose(actual.coef_, expected.coef_, rtol=1e-12)


@pytest.mark.parametrize("n_first_rows", [10, 200])
def test_sparse_call_with_constant_column_allocates_nothing_of_the_width(n_first_rows):
    X, y = make_text_data(300, 2**22)
    X = sp.hstack([X, np.ones((300, 1))], format="csr")
    model = make_model_without_intercept().partial_fit(X[:n_first_rows], y[:n_first_rows])
    assert measure_peak_bytes(lambda: model.partial_fit(X[200:], y[200:]).predict(X[:50])) < 2**22
    assert_allclose(model.predict(X[:50]), X[:50] @ model.coef_, rtol=1e-12)
