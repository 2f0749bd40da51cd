"""`SGDRidgeCV` against `RidgeCV`, `GridSearchCV` and himalaya, with the same 20 alphas."""

import tracemalloc
from functools import partial

import numpy as np
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV

from sklearn_sgdridge import SGDRidge, SGDRidgeCV

from .problems import load_problem
from .report import select_cases
from .timing import compare_functions

ALPHAS = np.geomspace(0.1, 1000, 20)


def make_gaussian_problem(n_samples, n_features, n_targets):
    """Return X and targets whose noise levels differ, so that their best alphas do too."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_samples, n_features))
    noise = rng.standard_normal((n_samples, n_targets)) * np.geomspace(20, 2, n_targets)
    return X, np.squeeze(X @ rng.standard_normal((n_features, n_targets)) + noise)


def create_himalaya():
    from himalaya.ridge import RidgeCV as HimalayaRidgeCV

    batch_sizes = {"n_targets_batch": 500, "n_alphas_batch": 5, "n_targets_batch_refit": 500}
    return HimalayaRidgeCV(ALPHAS, fit_intercept=True, cv=5, solver_params=batch_sizes)


def get_alpha(model):
    if isinstance(model, GridSearchCV):
        return model.best_params_["alpha"]
    return model.alpha_ if hasattr(model, "alpha_") else model.best_alphas_


def compare_searches(name, data, models, peer, budget):
    """Time our search and the peer's, and note whether they chose the same alphas."""
    peaks = {}

    def fit_model(model):
        if is_traced := data[1].ndim == 2:  # tracing adds no measurable time to so few arrays
            tracemalloc.start()
        model.fit(*data)
        if is_traced:
            peaks[model] = tracemalloc.get_traced_memory()[1] / 2**20
            tracemalloc.stop()

    result = compare_functions(name, *(partial(fit_model, m) for m in models), peer, budget)
    is_same = np.isclose(*map(get_alpha, models))
    result.note = "same alpha" if is_same.all() else f"same alpha for {is_same.mean():.1%}"
    if peaks:
        result.note += "; {:,.0f} MiB against {:,.0f}".format(*map(peaks.get, models))
    return result


def compare_leave_one_out(name, budget):
    data = make_gaussian_problem(300, 5000, 1) if name == "300 x 5,000" else load_problem(name)[:2]
    yield compare_searches(name, data, (SGDRidgeCV(ALPHAS), RidgeCV(ALPHAS)), "RidgeCV", budget)


def compare_many_targets(name, budget):
    data, model = make_gaussian_problem(3000, 2000, 2000), SGDRidgeCV(ALPHAS, alpha_per_target=True)
    peer = RidgeCV(ALPHAS, alpha_per_target=True)
    yield compare_searches(name, data, (model, peer), "RidgeCV", budget)
    peer = create_himalaya()
    yield compare_searches(f"{name}, himalaya", data, (model, peer), "himalaya, five folds", budget)


def compare_mid_sized_targets(name, budget):
    models = (cls(ALPHAS, alpha_per_target=True) for cls in (SGDRidgeCV, RidgeCV))
    yield compare_searches(
        name, make_gaussian_problem(1500, 900, 1200), [*models], "RidgeCV", budget
    )


def compare_folds(name, budget):
    # Ridge keeps its default `tol`, at which it is inaccurate on sparse data.
    models = SGDRidgeCV(ALPHAS, cv=5), GridSearchCV(Ridge(), {"alpha": ALPHAS})
    data = load_problem(name)[:2]
    yield compare_searches(f"{name}, five folds", data, models, "GridSearchCV(Ridge)", budget)


def compare_default_with_fit(name, budget):
    X, y, alpha = load_problem("reviews")[:3]
    search, fit = (partial(model.fit, X, y) for model in (SGDRidgeCV(), SGDRidge(alpha)))
    fit()  # compiles its kernels
    yield compare_functions(name, search, fit, "one SGDRidge fit", budget)


CASES = {
    **dict.fromkeys(
        ["demo", "300 x 5,000", "flights_raw", "tall", "fashion"], compare_leave_one_out
    ),
    "1,500 x 900, 1,200 targets": compare_mid_sized_targets,
    "3,000 x 2,000, 2,000 targets": compare_many_targets,
    **dict.fromkeys(["reviews", "movielens"], compare_folds),
    "reviews, default search": compare_default_with_fit,
}


def run_suite(options):
    for name in select_cases(CASES, options.cases):
        yield from CASES[name](name, options.budget)
