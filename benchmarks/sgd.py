"""`solver="sgd"` beside SGDRegressor. The error is the relative excess of the objective.

Each problem has four cases. "default" fits the raw columns until SGD stops by itself. The others
give both estimators standardized columns and SGDRegressor's default alpha: "to peer's objective"
is the time to reach the objective at which the default SGDRegressor ends, and "epoch" is the time
of one more epoch, at the automatic rate or at SGDRegressor's own.
"""

import warnings
from functools import partial
from itertools import product

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.linear_model import SGDRegressor
from sklearn.preprocessing import scale

from sklearn_sgdridge import SGDRidge

from .problems import PROBLEMS, load_problem
from .report import Result, select_cases
from .timing import measure_seconds, time_alternately

# SGDRegressor takes tens of seconds on each of the others, or only one target.
PEER_PROBLEMS = ["line", "flights_raw", "tall", "fashion", "reviews", "movielens", "flights_onehot"]
PEER_ALPHA = SGDRegressor().alpha
N_TIMED_EPOCHS = 4
PEER_RATE = {"learning_rate": 1e-4, "learning_rate_schedule": "invscaling"}


def compute_objective(X, y, alpha, coef, intercept=None):
    """Return each target's objective. An `intercept` of None means the optimal one."""
    coef = np.asarray(coef, float)
    errors = np.asarray(X @ coef.T) - y
    errors += -errors.mean(axis=0) if intercept is None else intercept
    return (errors**2).sum(axis=0) + alpha * (coef**2).sum(axis=-1)


def load_standardized(problem):
    X, y, *_ = load_problem(problem)
    return scale(X, with_mean=not sp.issparse(X)), np.array(y)


def measure_default(name, problem, budget):
    X, y, alpha, expected_coef = load_problem(problem)
    model = SGDRidge(alpha, solver="sgd", random_state=0)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(X, y)
    objective, minimum = (compute_objective(X, y, alpha, w) for w in (model.coef_, expected_coef))
    note = f"{model.n_iter_} epochs" + ", with a warning" * bool(caught)
    seconds = measure_seconds(partial(model.fit, X, y))
    return Result(name, [seconds], error=float(np.max(objective / minimum - 1)), note=note)


def measure_time_to_objective(name, problem, budget):
    X, y = load_standardized(problem)
    peer = SGDRegressor(random_state=0)
    with warnings.catch_warnings(action="ignore"):
        peer_seconds = measure_seconds(partial(peer.fit, X, y))
    target = compute_objective(X, y, PEER_ALPHA * len(y), peer.coef_, peer.intercept_)
    model = SGDRidge(PEER_ALPHA, scale_alpha=False, solver="sgd", random_state=0)
    objectives = model.fit(X, y).history_["objective"]
    if objectives.min() > target:
        return Result(name, [np.nan], note="not reached")
    model.set_params(max_iter=int(np.argmax(objectives <= target)) + 1, tol=0)
    seconds = measure_seconds(partial(model.fit, X, y))
    note = f"{model.n_iter_} epochs against {peer.n_iter_}"
    note += "; the peer diverged" * bool(target > len(y) * y.var())
    return Result(name, [seconds], [peer_seconds], "SGDRegressor", note=note)


def measure_epoch(name, problem, budget, **parameters):
    X, y = load_standardized(problem)
    candidate = SGDRidge(PEER_ALPHA, scale_alpha=False, solver="sgd", tol=0, **parameters)
    peer = SGDRegressor(eta0=PEER_RATE["learning_rate"], tol=None)

    def time_epoch(model):
        short, long = (
            measure_seconds(partial(clone(model).set_params(max_iter=n, random_state=0).fit, X, y))
            for n in (1, 1 + N_TIMED_EPOCHS)
        )
        return (long - short) / N_TIMED_EPOCHS

    clone(candidate).set_params(max_iter=1).fit(X, y)  # compiles the kernels
    timers = [partial(time_epoch, candidate), partial(time_epoch, peer)]
    return Result(name, *time_alternately(timers, budget), "SGDRegressor")


PEER_CASES = {
    "to peer's objective": measure_time_to_objective,
    "epoch, automatic rate": measure_epoch,
    "epoch, invscaling": partial(measure_epoch, **PEER_RATE),
}
CASES = {f"default: {problem}": (measure_default, problem) for problem in PROBLEMS} | {
    f"{kind}: {problem}": (PEER_CASES[kind], problem)
    for kind, problem in product(PEER_CASES, PEER_PROBLEMS)
}


def run_suite(options):
    for name in select_cases(CASES, options.cases):
        measure, problem = CASES[name]
        yield measure(name, problem, options.budget)
