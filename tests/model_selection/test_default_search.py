"""The defaults: which validation runs, which alphas it tries, and which attributes it keeps."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.metrics import mean_absolute_error, r2_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    ShuffleSplit,
    TimeSeriesSplit,
)

from sklearn_sgdridge import SGDRidge, SGDRidgeCV

from ..covering import mark_exhaustive
from .problems import make_problem, predict_out_of_fold

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha")
DENSE_GRID = np.geomspace(1e-12, 1e12, 241)
DEFAULT_FOLDS = KFold(5, shuffle=True, random_state=0)


def make_data(kind, n_samples, rng):
    X, noise = rng.normal(size=(n_samples, 8)), rng.normal(size=n_samples)
    if kind == "sorted":
        y = np.exp(X.sum(axis=1) / 3) + 0.1 * noise
        return X[np.argsort(y)], np.sort(y)
    if kind == "timestamps":
        start, duration = 1.7e9 + rng.uniform(0, 3e7, n_samples), rng.uniform(60, 3600, n_samples)
        return np.column_stack([start, start + duration]), duration / 100 + noise
    if kind == "powers":
        x = rng.random(n_samples)
        return x[:, None] ** np.arange(1, 11), np.sin(12 * x) + 0.1 * noise
    if kind == "mixed units":
        return X * np.geomspace(1e-4, 1e5, 8), X[:, ::2].sum(axis=1) + noise
    if kind == "outlying row":
        X = X[:, :1] * np.where(np.arange(n_samples) == 3, 1e5, 1)[:, None]
    if kind == "wide":
        X = rng.normal(size=(n_samples, 2 * n_samples)) / np.arange(1, 2 * n_samples + 1)
    return X, X.sum(axis=1) * (kind != "noise") + noise * (1e-5 if kind == "exact" else 0.3)


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("n_samples", [9, 120])
@pytest.mark.parametrize(
    "kind",
    ["sorted", "timestamps", "powers", "mixed units", "outlying row", "wide", "noise", "exact"],
)
def test_error_is_within_half_a_percent_of_a_dense_grid(kind, n_samples, cv):
    X, y = make_data(kind, n_samples, np.random.default_rng(0))
    model = SGDRidgeCV(cv=cv).fit(X, y)
    assert 1 - model.best_score_ <= 1.005 * (
        1 - SGDRidgeCV(DENSE_GRID, cv=cv).fit(X, y).best_score_
    )
    assert (np.diff(model.alphas_) > 0).all()
    assert 20 <= len(model.alphas_) < 100


@pytest.mark.parametrize("kind", ["sorted", "timestamps", "powers"])
def test_held_out_score_matches_ridge_cv_on_a_wide_grid(kind):
    rng = np.random.default_rng(0)
    train, test = make_data(kind, 1000, rng), make_data(kind, 5000, rng)
    expected = RidgeCV(np.logspace(-12, 8, 81), gcv_mode="svd").fit(*train).score(*test)
    assert SGDRidgeCV().fit(*train).score(*test) > expected - 0.005


@pytest.mark.parametrize("n_alphas", [1, 2, np.int64(7), 60])
def test_each_target_gets_its_best_alpha_from_any_count(n_alphas):
    X, Y, _ = make_problem(40, 30, (12,))
    Y += np.random.default_rng(1).normal(size=Y.shape) * np.geomspace(0.1, 100, 12)
    model = SGDRidgeCV(n_alphas, alpha_per_target=True, scoring="neg_mean_squared_error")
    best = clone(model).set_params(alphas=DENSE_GRID).fit(X, Y).best_score_
    assert (model.fit(X, Y).best_score_ >= 1.005 * best).all()
    assert len(model.alphas_) >= n_alphas


@pytest.mark.parametrize("shape", [(90, 6), (30, 70)])
def test_grid_scales_with_the_data(shape):
    X, y, _ = make_problem(*shape)
    model = SGDRidgeCV(cv=3).fit(X, y)
    for other, ratio, units in [
        (SGDRidgeCV(cv=3).fit(1e6 * X + 5, y), 1e12, 1e6),
        (SGDRidgeCV(cv=3, penalty_factor=np.full(X.shape[1], 4)).fit(X, y), 1 / 4, 1),
    ]:
        assert_allclose(other.alphas_, ratio * model.alphas_)
        assert_allclose(other.coef_path_ * units, model.coef_path_, atol=1e-7)
    unscaled = SGDRidgeCV(cv=3, scale_alpha=False).fit(X, y)
    assert_allclose(unscaled.alphas_[-1], model.alphas_[-1] / len(y))


def test_extension_ends_for_a_score_that_always_improves():
    model = SGDRidgeCV(scoring=lambda model, X, y: np.log(model.alpha)).fit(*make_problem()[:2])
    assert model.alpha_ == model.alphas_[-1] < 1e25


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
@pytest.mark.parametrize("scheme", ["shuffled-folds", "group-folds", "routed groups"])
def test_default_folds_pool_their_predictions(scheme, scoring):
    X, y, weights = make_problem(40)
    groups = {} if scheme == "shuffled-folds" else {"groups": np.arange(40) // 10}
    weights = None if scheme == "routed groups" else weights
    model = SGDRidgeCV([0.1, 30], positive=not groups, scoring=scoring, store_cv_results=True)
    with config_context(enable_metadata_routing=scheme == "routed groups"):
        model.fit(X, y, weights, **groups)
    splits = list((GroupKFold(4) if groups else DEFAULT_FOLDS).split(X, **groups))
    expected = predict_out_of_fold(model, X, y, weights, splits)
    assert_allclose(model.cv_results_, expected)
    metric, sign = (r2_score, 1) if scoring is None else (mean_absolute_error, -1)
    scores = [sign * metric(y, each, sample_weight=weights) for each in expected.T]
    assert_allclose(model.fold_scores_, [scores])
    assert model.cv_scheme_ == ("group-folds" if groups else scheme)


@pytest.mark.parametrize("n_samples", [2, 3, 9])
@pytest.mark.parametrize("positive", [False, True])
def test_few_rows(positive, n_samples):
    X = np.arange(n_samples)[:, None] * [1.0, 2.0]
    model = SGDRidgeCV(positive=positive).fit(X, X[:, 0])
    assert n_samples == 2 or model.score(X, X[:, 0]) > 0.999


@pytest.mark.parametrize(
    ("params", "data", "message"),
    [
        ({}, {"groups": np.ones(90)}, "groups must hold at least 2"),
        ({}, {"sample_weight": np.arange(90) == 4}, "1 sample"),
        ({"store_coef_path": "yes"}, {}, "'store_coef_path'"),
        ({"store_cv_results": None}, {}, "'store_cv_results'"),
        ({"store_cv_results": True, "cv": ShuffleSplit(random_state=0)}, {}, "more than once"),
    ],
)
def test_errors(params, data, message):
    with pytest.raises(ValueError, match=message):
        SGDRidgeCV(**params).fit(*make_problem()[:2], **data)


def test_rows_that_no_fold_tests_have_no_prediction():
    X, y, weights = make_problem(24, 3, (2,))
    model = SGDRidgeCV([1, 9], cv=TimeSeriesSplit(3), store_cv_results=True).fit(X, y, weights)
    expected = predict_out_of_fold(model, X, y, weights, list(model.cv.split(X)))
    assert_allclose(model.cv_results_, expected)
    assert np.isnan(model.cv_results_[:6]).all()


def test_large_coef_path_is_kept_only_on_request():
    X, Y, _ = make_problem(10, 1100, (200,))
    model = SGDRidgeCV(np.geomspace(1, 1e5, 20), alpha_per_target=True, store_coef_path=True)
    coef = model.set_params(store_cv_results=True).fit(X, Y).coef_
    assert model.coef_path_.shape == (20, 200, 1100)
    model.set_params(store_coef_path="auto", store_cv_results=False).fit(X, Y)
    assert_allclose(model.coef_, coef, atol=1e-12)
    for name, parameter in ("coef_path_", "store_coef_path"), ("cv_results_", "store_cv_results"):
        with pytest.raises(AttributeError, match=f"{parameter}=True"):
            getattr(model, name)


def make_sparse_problem(n_samples=4200, n_features=4400):
    rng = np.random.default_rng(0)
    X = sp.random_array((n_samples, n_features), density=0.001, format="csr", rng=rng)
    return X, X @ rng.normal(size=n_features) + rng.normal(size=n_samples)


@pytest.mark.parametrize("has_timestamps", [False, *mark_exhaustive(True)])
def test_large_sparse_search_is_repeatable_and_stops_near_the_best_alpha(has_timestamps):
    X, y = make_sparse_problem()
    if has_timestamps:
        X = sp.hstack([X, sp.csr_array(1.7e9 + 60.0 * np.arange(len(y))[:, None])], format="csr")
    model = SGDRidgeCV(8).fit(X, y)
    assert (model.cv_scheme_, model.solver_) == ("shuffled-folds", "cg")
    assert model.alpha_ / 30 < model.alphas_[0] < model.alpha_
    assert_allclose(model.coef_, SGDRidge(model.alpha_, tol=1e-9).fit(X, y).coef_, atol=1e-5)
    if not has_timestamps:
        assert_array_equal(clone(model).fit(X, y).scores_, model.scores_)
        nearby = SGDRidgeCV(model.alpha_ * np.geomspace(0.3, 3, 13)).fit(X, y)
        assert 1 - model.best_score_ <= 1.005 * (1 - nearby.best_score_)


def test_shared_krylov_basis_equals_grid_search():
    X, y = make_sparse_problem(3000, 3200)
    Y, alphas = np.column_stack([y, np.ones(len(y)), y[::-1]]), [30, 0.1, 1, 1, 1e4]
    factors = np.where(np.arange(3200) % 2, 1, 4.0)
    model = SGDRidgeCV(alphas, cv=2, penalty_factor=factors, scoring="neg_mean_squared_error")
    scaled, ridge = X @ sp.diags_array(factors**-0.5), Ridge(tol=1e-11)
    grid = GridSearchCV(ridge, {"alpha": alphas}, cv=2, scoring=model.scoring).fit(scaled, Y)
    assert_allclose(model.fit(X, Y).scores_, grid.cv_results_["mean_test_score"], rtol=1e-6)
    assert model.solver_ == "cg"
    for alpha, coef in zip(alphas, model.coef_path_, strict=True):
        expected = ridge.set_params(alpha=alpha).fit(scaled, Y).coef_ * factors**-0.5
        assert np.linalg.norm(coef - expected) < 1e-6 * np.linalg.norm(expected)
