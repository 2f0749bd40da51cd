"""SGDRidgeCV against GridSearchCV, and against a loop over the reference solution."""

import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, UnsetMetadataPassedError
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer, mean_absolute_error, r2_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    check_cv,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

from sklearn_sgdridge import SGDRidge, SGDRidgeCV

from ...covering import mark_exhaustive
from ...reference import compute_relative_error, to_dense
from ..problems import make_problem, predict_out_of_fold, refit_reference

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha")
ALPHAS = [3.0, 0.01, 300.0, 0.3, 30.0]  # unsorted
SHAPES = {"tall": (90, 6), "wide": (30, 70), "wide folds": (40, 36)}


def assert_matches_reference(model, X, y, weights=None, metric=r2_score, splits=None, tol=1e-6):
    """Compare every score and coefficient of a fitted search with `solve_reference`."""
    X, weights = to_dense(X), np.ones(len(y)) if weights is None else weights
    splits = splits or list(check_cv(model.cv).split(X))
    scores = np.empty((len(splits), len(model.alphas_)))
    for index, alpha in enumerate(model.alphas_):
        for fold, (train, test) in enumerate(splits):
            coef, intercept = refit_reference(model, alpha, X[train], y[train], weights[train])
            predicted = X[test] @ coef.T + intercept
            scores[fold, index] = metric(y[test], predicted, sample_weight=weights[test])
        coef, intercept = refit_reference(model, alpha, X, y, weights)
        assert compute_relative_error(X, model.coef_path_[index], coef) < 2 * tol
        if alpha == model.alpha_:
            assert_array_equal(model.coef_, model.coef_path_[index])
            assert_allclose(model.intercept_, intercept, rtol=10 * tol, atol=10 * tol)
    assert_allclose(model.fold_scores_, scores, rtol=tol, atol=tol)
    assert_allclose(model.scores_, scores.mean(axis=0), rtol=tol, atol=tol)
    assert model.alpha_ == model.alphas_[model.scores_.argmax()]
    assert model.best_score_ == model.scores_.max()


def compute_negative_mae(y, predicted, sample_weight=None):
    return -mean_absolute_error(y, predicted, sample_weight=sample_weight)


@given(
    shape=st.tuples(st.integers(16, 60), st.integers(1, 70)),
    target_shape=st.sampled_from([(), (1,), (3,)]),
    seed=st.integers(0, 2**16),
    log_alphas=st.lists(st.integers(-4, 5), min_size=1, max_size=3, unique=True),
    cv=st.sampled_from([2, 3, TimeSeriesSplit(2), ShuffleSplit(2, test_size=5, random_state=0)]),
    scoring=st.sampled_from([None, None, "neg_mean_absolute_error"]),
    fit_intercept=st.booleans(),
    layout=st.sampled_from([np.asarray, np.asfortranarray, sp.csr_array]),
)
def test_equals_grid_search(
    shape, target_shape, seed, log_alphas, cv, scoring, fit_intercept, layout
):
    X, y, _ = make_problem(*shape, target_shape, seed, density=0.7)
    alphas, common_params = 10.0 ** np.array(log_alphas), {"cv": cv, "scoring": scoring}
    ridge = Ridge(solver="svd", fit_intercept=fit_intercept)
    grid = GridSearchCV(ridge, {"alpha": alphas}, **common_params).fit(X, y)
    model = SGDRidgeCV(alphas, fit_intercept=fit_intercept, **common_params).fit(layout(X), y)
    assert_allclose(model.scores_, grid.cv_results_["mean_test_score"], rtol=0, atol=1e-6)
    assert model.alpha_ == grid.best_params_["alpha"]
    assert_allclose(model.predict(X), grid.predict(X), rtol=0, atol=1e-6, strict=True)


@parametrize_with_checks([SGDRidgeCV()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("solver", ["auto", "cg", *mark_exhaustive("svrg")])
@pytest.mark.parametrize(
    "option", ["none", "scale_alpha", "fit_intercept", "positive", "penalty_factor", "targets"]
)
def test_options_with_weights(option, solver, shape, layout):
    X, y, weights = make_problem(*SHAPES[shape], (2,) * (option == "targets"), density=0.5)
    options = {
        "scale_alpha": {"scale_alpha": False},
        "fit_intercept": {"fit_intercept": False},
        "positive": {"positive": True},
        "penalty_factor": {"penalty_factor": np.arange(X.shape[1]) % 20 / 4},
    }.get(option, {})
    model = SGDRidgeCV(ALPHAS[:4], cv=3, solver=solver, tol=1e-8, random_state=0, **options)
    if (option, solver) == ("positive", "svrg"):
        # For about one seed in six, "direct" decides the signs after the steps have stalled.
        model.set_params(random_state=1)
    assert_matches_reference(model.fit(layout(X), y, weights), X, y, weights)
    if (option, shape) == ("penalty_factor", "wide"):
        # With unpenalized columns in wide data, an iterative solver cannot bound its error.
        assert (model.solver_, model.n_iter_) == ("direct", 1)
        return
    # A named solver falls back to "direct" if it is still slow after 200 epochs.
    has_fallback = shape != "tall" and model.solver_ == "direct" and model.n_iter_ > 200
    assert has_fallback or model.solver_ == ("direct" if solver == "auto" else solver)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_named_solver_runs_on_wide_data_with_nonzero_penalty_factors(layout):
    X, y, weights = make_problem(*SHAPES["wide"], density=0.5)
    factors = (1 + np.arange(X.shape[1]) % 20) / 4
    model = SGDRidgeCV([0.3, 3], cv=3, solver="cg", tol=1e-8, penalty_factor=factors)
    model.set_params(random_state=0).fit(layout(X), y, weights)
    assert_matches_reference(model, X, y, weights)
    assert model.solver_ == "cg"


@pytest.mark.parametrize("solver", ["cg", "svrg", "sdca"])
@pytest.mark.parametrize("shape", [(200, 20), *mark_exhaustive((60, 300))], ids=["tall", "wide"])
def test_iterative_path_meets_default_tol_and_uses_warm_starts(solver, shape):
    X, y, _ = make_problem(*shape, density=0.1)
    options = {"solver": solver, "random_state": 0}
    model = SGDRidgeCV(np.geomspace(1, 30, 10), cv=3, **options).fit(sp.csr_array(X), y)
    assert_matches_reference(model, X, y)
    assert model.solver_ == solver
    assert model.n_iter_ < SGDRidge(1.0, **options).fit(sp.csr_array(X), y).n_iter_


@pytest.mark.parametrize("scoring", [None, make_scorer(r2_score)])
@pytest.mark.parametrize("solver", ["auto", "cg", "svrg", "sdca", "direct"])
def test_sparse_data_with_mostly_empty_columns(solver, scoring):
    X, y, weights = make_problem(60, 20, density=0.3)
    padded = sp.hstack([sp.csr_array((60, 100_000)), sp.csr_array(X)], format="csr")
    model = SGDRidgeCV([0.3, 1, 3], cv=3, scoring=scoring, solver=solver, random_state=0)
    model.fit(padded, y, weights)
    assert not model.coef_path_[:, :-20].any()
    model.coef_, model.coef_path_ = model.coef_[-20:], model.coef_path_[:, -20:]
    assert_matches_reference(model, X, y, weights)


def test_plain_sgd_approximates_reference():
    X, y, _ = make_problem()
    model = SGDRidgeCV([1.0, 30.0], cv=3, solver="sgd", tol=1e-4, random_state=0).fit(X, y)
    assert_matches_reference(model, X, y, tol=1e-2)


def test_auto_is_iterative_on_large_sparse_data_for_any_thread_count():
    X = sp.random_array((2000, 8000), density=0.005, format="csr", random_state=0)
    y = X @ np.random.default_rng(0).normal(size=8000)
    model = SGDRidgeCV([1e-3, 1.0, 30.0], cv=2, random_state=0)
    with threadpool_limits(2):
        first, second = clone(model).fit(X, y), clone(model).fit(X, y)
    with threadpool_limits(1):
        model.fit(X, y)
    assert model.solver_ in ("sdca", "cg")
    assert_array_equal(first.coef_path_, second.coef_path_)
    assert_allclose(first.fold_scores_, model.fold_scores_, atol=1e-6)
    grid = GridSearchCV(Ridge(tol=1e-10), {"alpha": model.alphas}, cv=2, refit=False).fit(X, y)
    assert_allclose(model.scores_, grid.cv_results_["mean_test_score"], atol=1e-6)


@pytest.mark.parametrize("solver", ["auto", "cg", "svrg"])
@pytest.mark.parametrize(
    "cv",
    [
        TimeSeriesSplit(3, gap=4, max_train_size=30),
        RepeatedKFold(n_splits=3, n_repeats=2, random_state=0),
        ShuffleSplit(9, train_size=0.5, test_size=0.2, random_state=0),
        [(np.arange(120) % 50, np.arange(40, 100) % 90), ([*range(20, 90)], [1, 2, 2, 3])],
        [(np.arange(90) % 3 > 0, np.arange(90) % 3 == 0)],
    ],
    ids=["time series", "repeated", "many cells", "repeated rows", "masks"],
)
def test_splitters(cv, solver):
    X, y, weights = make_problem()
    model = SGDRidgeCV([0.001, 0.3], cv=cv, scale_alpha=False, solver=solver, tol=1e-8)
    assert_matches_reference(model.set_params(random_state=0).fit(X, y, weights), X, y, weights)


def test_folds_of_one_row_require_per_sample_scoring():
    X, y, _ = make_problem(12, 3)
    with pytest.raises(ValueError, match="test fold of one sample"):
        SGDRidgeCV(cv=11).fit(X, y)
    model = SGDRidgeCV([0.1, 3], cv=LeaveOneOut(), scoring="neg_mean_absolute_error")
    # Folds of one row are pooled into one fold.
    errors = predict_out_of_fold(model.fit(X, y), X, y) - y[:, None]
    assert_allclose(model.fold_scores_, [-abs(errors).mean(axis=0)], rtol=1e-6)
    assert_allclose(model.scores_, model.fold_scores_[0])
    assert model.alpha_ == model.alphas_[model.scores_.argmax()]
    for alpha, coef in zip(model.alphas_, model.coef_path_, strict=True):
        expected_coef = refit_reference(model, alpha, X, y, np.ones(len(y)))[0]
        assert compute_relative_error(X, coef, expected_coef) < 2e-6


@pytest.mark.parametrize("routing", [False, True])
def test_cv_accepts_generator(routing):
    X, y, weights = make_problem()
    with config_context(enable_metadata_routing=routing):
        model = SGDRidgeCV(ALPHAS, cv=KFold(3).split(X)).fit(X, y, weights)
    assert_matches_reference(model, X, y, weights, splits=list(KFold(3).split(X)))


@pytest.mark.parametrize("routing", [False, True])
def test_groups(routing):
    (X, y, weights), groups = make_problem(), np.arange(90) % 8
    with config_context(enable_metadata_routing=routing):
        model = SGDRidgeCV(ALPHAS, cv=GroupKFold(3)).fit(X, y, weights, groups=groups)
    assert_matches_reference(model, X, y, weights, splits=list(GroupKFold(3).split(X, y, groups)))


@config_context(enable_metadata_routing=True)
def test_routing_through_a_pipeline_and_cross_validate():
    (X, y, weights), groups = make_problem(), np.arange(90) % 8
    scoring = make_scorer(compute_negative_mae).set_score_request(sample_weight="importance")
    model = SGDRidgeCV(ALPHAS, cv=GroupKFold(3), scoring=scoring)
    pipeline = make_pipeline(model.set_fit_request(sample_weight=True))
    params = {"sample_weight": weights, "importance": list(weights), "groups": groups}
    outer = {"cv": [(np.arange(90), np.arange(30))], "scoring": scoring, "return_estimator": True}
    (pipeline,) = cross_validate(pipeline, X, y, params=params, **outer)["estimator"]
    assert_matches_reference(
        pipeline[-1], X, y, weights, compute_negative_mae, list(GroupKFold(3).split(X, y, groups))
    )


def test_unrequested_metadata_raises_error():
    X, y, weights = make_problem()
    with pytest.raises(ValueError, match="enable_metadata_routing=True"):
        SGDRidgeCV().fit(X, y, importance=weights)
    with config_context(enable_metadata_routing=True):
        with pytest.raises(TypeError, match="importance"):
            SGDRidgeCV().fit(X, y, importance=weights)
        scoring = make_scorer(compute_negative_mae).set_score_request(sample_weight=None)
        with pytest.raises(UnsetMetadataPassedError):
            SGDRidgeCV(scoring=scoring).fit(X, y, weights)


@pytest.mark.parametrize("layout", [np.asarray, sp.coo_matrix, pd.DataFrame, np.ndarray.tolist])
@pytest.mark.parametrize(
    "scoring",
    [
        "neg_mean_absolute_error",
        make_scorer(mean_absolute_error, greater_is_better=False),
        lambda model, X, y, sample_weight: compute_negative_mae(y, model.predict(X), sample_weight),
    ],
    ids=["name", "scorer", "function"],
)
def test_scorers_are_weighted(scoring, layout):
    X, y, weights = make_problem(target_shape=(2,))
    model = SGDRidgeCV([0.1, 30], cv=3, scoring=scoring).fit(layout(X), y, weights)
    assert_matches_reference(model, X, y, weights, compute_negative_mae)


def test_scorer_without_sample_weight_warns_once():
    X, y, weights = make_problem()
    model = SGDRidgeCV([1.0], cv=5, scoring=lambda model, X, y: model.score(X, y))
    with pytest.warns(UserWarning, match="takes no sample_weight") as caught:
        model.fit(X, y, weights)
    assert len(caught) == 1
    assert_matches_reference(
        model, X, y, weights, lambda y, predicted, sample_weight: r2_score(y, predicted)
    )


@pytest.mark.filterwarnings("error:.*feature names")
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_splitter_and_scorer_receive_data_frame(library):
    class BySign:
        def split(self, X, y):
            yield np.asarray(X["a"] > 0), np.asarray(X["a"] <= 0)

    def scoring(model, X, y):
        assert list(X.columns) == list("abcdef")
        return model.score(X, y)

    X, y, _ = make_problem()
    frame = pytest.importorskip(library).DataFrame(dict(zip("abcdef", X.T, strict=True)))
    model = SGDRidgeCV(ALPHAS, cv=BySign(), scoring=scoring).fit(frame, y)
    assert_matches_reference(model, X, y, splits=[(X[:, 0] > 0, X[:, 0] <= 0)])


def test_alpha_with_nan_score_is_skipped():
    def scoring(model, X, y):
        return np.nan if model.alpha > 10 else model.alpha

    assert SGDRidgeCV(ALPHAS, scoring=scoring).fit(*make_problem()[:2]).alpha_ == 3


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
@pytest.mark.parametrize("shape", ["tall", "wide"])
def test_alpha_per_target_equals_separate_searches(shape, scoring):
    X, y, weights = make_problem(*SHAPES[shape], (2,))
    X[:, 0] *= 5
    y[:, 0], y[:, 1] = X[:, 0], np.random.default_rng(1).normal(size=len(y))
    model = SGDRidgeCV(ALPHAS, cv=3, scoring=scoring, alpha_per_target=True)
    single_target_models = [clone(model).fit(X, target, weights) for target in y.T]
    model.fit(X, y, weights)
    assert model.alpha_[0] < model.alpha_[1]
    axes = {"scores_": 1, "fold_scores_": 2, "coef_path_": 1}
    for name in ["alpha_", "best_score_", "coef_", "intercept_", *axes]:
        expected = np.stack(
            [getattr(single, name) for single in single_target_models], axes.get(name, 0)
        )
        assert_allclose(getattr(model, name), expected, atol=1e-10, strict=True)


def make_unscaled_problem(kind):
    X, y, _ = make_problem()
    if kind == "units":
        return X * [1e-5, 1e-2, 1, 1e3, 1e6, 1e9], y
    extra = {
        "timestamps": 1.7e9 + 60.0 * np.arange(90),
        "duplicate": X[:, 0],
        "constant": np.full(90, 0.1),
        "one-hot": np.eye(3)[np.arange(90) % 3],
        "only in one fold": np.arange(90) < 5,
        "powers": (1990 + 30 * np.random.default_rng(1).random((90, 1))) ** [1, 2, 3],
    }
    return np.column_stack([X, extra[kind]]), y


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("solver", ["auto", "cg", "svrg"])
@pytest.mark.parametrize(
    "kind",
    ["units", "timestamps", "duplicate", "constant", "one-hot", "only in one fold", "powers"],
)
def test_unscaled_data_including_zero_alpha(kind, solver, layout):
    X, y = make_unscaled_problem(kind)
    model = SGDRidgeCV([0, 1e-4, 1, 1e3], cv=3, solver=solver, tol=1e-7, random_state=0)
    assert_matches_reference(model.fit(layout(X), y), X, y)


@pytest.mark.parametrize("shape", ["wide", "wide folds"])
def test_zero_and_repeated_alphas_on_wide_data(shape):
    X, y, _ = make_problem(*SHAPES[shape])
    assert_matches_reference(SGDRidgeCV([0, 1, 1], cv=3).fit(X, y), X, y)


@pytest.mark.parametrize("cv", [None, 5])
@pytest.mark.parametrize("shape", ["tall", "wide"])
def test_scores_are_shift_invariant(shape, cv):
    X, y, _ = make_problem(*SHAPES[shape])
    X, y = X + 2.0**40, y + 2.0**40
    unshifted, shifted = (
        SGDRidgeCV(ALPHAS, cv=cv).fit(X - shift, y - shift) for shift in (2.0**40, 0)
    )
    assert_allclose(shifted.fold_scores_, unshifted.fold_scores_, atol=1e-7)
    assert_allclose(shifted.coef_path_, unshifted.coef_path_, atol=1e-7)


@pytest.mark.parametrize("cv", [None, 2])
@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("solver", ["auto", "cg", "svrg", "sdca"])
def test_constant_data(solver, shape, cv):
    X, y, _ = make_problem(*SHAPES[shape])
    model = SGDRidgeCV(3, cv=cv, solver=solver, random_state=0)
    assert model.fit(X, np.full(len(y), 0.1)).best_score_ == 1
    assert not model.coef_path_.any()
    assert_allclose(model.fit(np.ones_like(X), y).predict(X), y.mean())


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_dtypes_match_ridge(dtype):
    X, y, _ = make_problem()
    X = (10 * X).astype(dtype)
    model = SGDRidgeCV(ALPHAS, cv=5).fit(X, y)
    assert model.coef_.dtype == model.coef_path_.dtype == Ridge().fit(X, y).coef_.dtype
    assert_matches_reference(model, X, y)


@pytest.mark.parametrize("noise", [0, 3, 30])
@pytest.mark.parametrize("units", [1, [1, 1, 1, 1, 1, 1e15], [1e-3, 1e4, 1e4, 1e4, 1e4, 1e4]])
def test_default_grid_scores_as_well_as_dense_grid(units, noise):
    X, _, _ = make_problem(400)
    y = X.sum(axis=1) + noise * np.random.default_rng(1).normal(size=400)
    dense_grid_model = SGDRidgeCV(np.geomspace(1e-10, 1e14, 73)).fit(X * units, y)
    assert SGDRidgeCV().fit(X * units, y).best_score_ > dense_grid_model.best_score_ - 0.005


@pytest.mark.parametrize(
    ("alphas", "side"),
    [
        ([1e3, 100], "smallest"),
        ([1e-3, 1e-1, 1e-1], "largest"),
        ([1e-3, 1, 1e3], None),
        ([1e-9, 1e-8], None),  # the score has reached a plateau
        ([0, 100], None),  # alpha cannot be below zero
        ([100], None),
        (2, None),
    ],
)
def test_warning_when_best_alpha_is_on_grid_boundary(alphas, side):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        SGDRidgeCV(alphas).fit(*make_problem(30, 10)[:2])
    assert len(caught) == (side is not None)
    for warning in caught:
        assert f"is the {side} of alphas" in str(warning.message)
        assert warning.filename == __file__


def test_search_emits_one_convergence_warning():
    model = SGDRidgeCV([1e-3, 1e-2], cv=5, solver="sdca", max_iter=2, random_state=0)
    with pytest.warns(ConvergenceWarning, match="after 2 epochs") as caught:
        model.fit(*make_problem()[:2])
    assert [w.filename for w in caught if w.category is ConvergenceWarning] == [__file__]
    assert model.n_iter_ == 2


@pytest.mark.parametrize(
    ("params", "data", "message"),
    [
        *[
            ({"alphas": alphas}, {}, "'alphas'")
            for alphas in (0, [], [-1], [np.nan], "many", [[1]])
        ],
        ({"scoring": ["r2"]}, {}, "'scoring'"),
        ({"scoring": "best"}, {}, "'scoring'"),
        ({"scoring": lambda model, X, y: np.nan}, {}, "NaN for every alpha"),
        ({"alpha_per_target": "yes"}, {}, "'alpha_per_target'"),
        ({"solver": "sdca", "positive": True}, {}, "does not support positive"),
        ({"cv": 100}, {}, "n_splits=100"),
        ({"cv": []}, {}, "at least one split"),
        ({"cv": [([], [1, 2])]}, {}, "each with training rows"),
        ({"cv": [([0, 90], [1, 2])]}, {}, "does not fit the 90 rows"),
        ({"cv": 5}, {"sample_weight": np.arange(90) < 18}, "every row of a training fold"),
        ({"cv": 5}, {"sample_weight": np.arange(90) >= 18}, "every row of a test fold"),
        ({"cv": [([0, 1], [2, 3])]}, {"y": np.r_[np.ones(89), np.nan]}, "y contains NaN"),
        ({"solver": "svrg"}, {"X": np.r_[np.ones((89, 6)), [[np.inf] * 6]]}, "X contains inf"),
    ],
)
def test_error_leaves_model_unchanged(params, data, message):
    X, y, _ = make_problem()
    model = SGDRidgeCV().fit(X[:, :2], y).set_params(**params)
    before = dict(vars(model))
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": y} | data)
    assert vars(model).keys() == before.keys()
    assert all(getattr(model, name) is value for name, value in before.items())


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array, *mark_exhaustive(np.asfortranarray)])
@pytest.mark.parametrize("solver", ["auto", "cg", "svrg"])
def test_training_folds_are_not_copied(solver, layout):
    X, y, _ = make_problem(20_000, 200, density=0.5)
    X = layout(X)
    size = X.data.nbytes + X.indices.nbytes if sp.issparse(X) else X.nbytes
    model = SGDRidgeCV([1.0], cv=5, solver=solver, tol=1e-2, random_state=0)
    with threadpool_limits(1):
        clone(model).set_params(cv=2).fit(X, y)  # loads the kernels
        tracemalloc.start()
        try:
            model.fit(X, y)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak < size / 2  # a copied training fold would take 0.8 * size


def test_saved_model_contains_no_training_rows():
    X, y, _ = make_problem(5000)
    model = SGDRidgeCV(cv=5).fit(X, y)
    saved = pickle.dumps(model)
    assert len(saved) < len(X)
    assert b"sklearn_sgdridge._" not in saved
    assert_array_equal(pickle.loads(saved).predict(X), model.predict(X))


def test_verbose_prints_each_alpha(capsys):
    model = SGDRidgeCV(ALPHAS, verbose=1).fit(*make_problem()[:2])
    *lines, last_line = capsys.readouterr().out.splitlines()
    assert last_line == 'solver "direct"'
    printed = np.loadtxt(lines, usecols=(1, 3))
    assert_allclose(printed.T, [ALPHAS, model.scores_], rtol=1e-5)
