"""Other public calls: plain SGD, `predict`, fit options and `GridSearchCV`."""

from functools import partial

import numpy as np
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_sgdridge import SGDRidge

from .problems import load_problem
from .report import select_cases
from .timing import compare_functions
from .tuning import make_gaussian_problem


def prepare_sgd(problem, estimator_class):
    X, y, alpha, _ = load_problem(problem)
    if estimator_class is SGDRidge:
        model = SGDRidge(alpha, solver="sgd", max_iter=5, tol=0, random_state=0)
    else:
        model = estimator_class(alpha=alpha / len(y), max_iter=5, tol=None, random_state=0)
    return partial(model.fit, X, y)


def prepare_stochastic_fit(solver, estimator_class):
    """Return a whole fit on `demo`. "sag" needs this `tol` for an error below 1e-5."""
    X, y, alpha, _ = load_problem("demo")
    params = {
        SGDRidge: {"alpha": alpha, "solver": solver},
        Ridge: {"alpha": alpha, "solver": "sag", "tol": 1e-6},
        SGDRegressor: {"alpha": alpha / len(y)},
    }
    return partial(estimator_class(random_state=0, **params[estimator_class]).fit, X, y)


def prepare_predict(problem, estimator_class, n_samples=None):
    X, y, alpha, _ = load_problem(problem)
    return partial(estimator_class(alpha).fit(X[:10_000], y[:10_000]).predict, X[:n_samples])


def prepare_fit(problem, estimator_class, option):
    """Ridge keeps its default `tol`, at which it is inaccurate on sparse data."""
    X, y, alpha, _ = load_problem(problem)
    model = estimator_class(alpha, positive=option == "positive", random_state=0)
    if option == "warm_start" and estimator_class is SGDRidge:
        model.set_params(warm_start=True).fit(X, y)
    weights = np.random.default_rng(0).exponential(size=len(y))
    return partial(model.fit, X, y, weights if option == "sample_weight" else None)


def prepare_many_targets(estimator_class, has_own_alphas):
    """Ridge always gets one alpha, since it factorizes once for each distinct one."""
    X, Y = make_gaussian_problem(6000, 1500, 2000)
    is_vector = has_own_alphas and estimator_class is SGDRidge
    return partial(estimator_class(np.geomspace(0.1, 100, 2000) if is_vector else 1.0).fit, X, Y)


def prepare_search(problem, estimator_class, n_jobs):
    X, y, *_ = load_problem(problem)
    pipeline = Pipeline([("scale", StandardScaler()), ("model", estimator_class(random_state=0))])
    search = GridSearchCV(pipeline, {"model__alpha": [0.1, 10, 1000]}, n_jobs=n_jobs)
    return partial(search.fit, X, y)


# name: (function from an estimator class to the call that is timed, the peer's class)
CASES = {
    "svrg, against sag: demo": (partial(prepare_stochastic_fit, "svrg"), Ridge),
    "sgd, whole fit: demo": (partial(prepare_stochastic_fit, "sgd"), SGDRegressor),
    "sgd, 5 epochs: reviews": (partial(prepare_sgd, "reviews"), SGDRegressor),
    "sgd, 5 epochs: tall": (partial(prepare_sgd, "tall"), SGDRegressor),
    "predict: one row": (partial(prepare_predict, "tall", n_samples=1), Ridge),
    "predict: tall": (partial(prepare_predict, "tall"), Ridge),
    "2,000 targets, one alpha": (partial(prepare_many_targets, has_own_alphas=False), Ridge),
    "2,000 targets, 2,000 alphas": (partial(prepare_many_targets, has_own_alphas=True), Ridge),
    **{
        f"{option}: {problem}": (partial(prepare_fit, problem, option=option), Ridge)
        for problem in ("demo", "flights_raw", "fashion", "reviews")
        for option in ("sample_weight", "positive", "warm_start")
    },
    **{
        f"GridSearchCV, n_jobs={n}: {problem}": (partial(prepare_search, problem, n_jobs=n), Ridge)
        for problem in ("demo", "flights_raw", "fashion")
        for n in (1, 2)
    },
}


def compare_svrg(name, problem, budget):
    """The peer is our own "cg", which "auto" takes as long as it is faster."""
    X, y, alpha, _ = load_problem(problem)
    models = [SGDRidge(alpha, solver=solver, random_state=0) for solver in ("svrg", "cg")]
    result = compare_functions(name, *(partial(m.fit, X, y) for m in models), '"cg"', budget)
    result.note = f"{models[0].n_iter_} epochs against {models[1].n_iter_}"
    return result


SVRG_CASES = {f"svrg, against cg: {name}": name for name in ("tall", "broad", "fashion")}


def run_suite(options):
    for name in select_cases(SVRG_CASES, options.cases):
        yield compare_svrg(name, SVRG_CASES[name], options.budget)
    for name in select_cases(CASES, options.cases):
        prepare, peer_class = CASES[name]
        functions = prepare(SGDRidge), prepare(peer_class)
        yield compare_functions(name, *functions, peer_class.__name__, options.budget)
