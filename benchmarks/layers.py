"""`standardize`, the Huber loss and class probabilities, against scikit-learn's equivalents."""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse as sp
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.linear_model import HuberRegressor, Ridge, RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_sgdridge import SGDRidge, SGDRidgeClassifierCV, SGDRidgeCV, SGDRidgeHuber

from .problems import load_problem, read_r_dataset
from .reference import compute_relative_error
from .report import select_cases
from .timing import compare_functions
from .tuning import ALPHAS


def compare_models(name, budget, data, models, peer):
    return compare_functions(name, *(partial(model.fit, *data) for model in models), peer, budget)


def compare_standardized(name, budget, problem):
    X, y, alpha, _ = load_problem(problem)
    model = SGDRidge(alpha, standardize=True, random_state=0)
    peer = make_pipeline(StandardScaler(with_mean=not sp.issparse(X)), Ridge(alpha, tol=1e-7))
    result = compare_models(name, budget, (X, y), (model, peer), "StandardScaler, Ridge")
    expected = peer[1].coef_ / peer[0].scale_
    difference = compute_relative_error(X, model.coef_, expected)
    return replace(result, note=f"coefficients differ by {difference:.0e}")


def compare_standardized_search(name, budget, problem):
    peer = GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": ALPHAS})
    models = SGDRidgeCV(ALPHAS, cv=5, standardize=True), peer
    result = compare_models(name, budget, load_problem(problem)[:2], models, "GridSearchCV")
    difference = np.abs(models[0].scores_ - peer.cv_results_["mean_test_score"]).max()
    return replace(result, note=f"scores differ by {difference:.0e}")


def load_diamonds():
    """Return raw columns and log prices, of which 3% were entered in cents."""
    table = read_r_dataset("ggplot2", "diamonds")
    is_cents = np.random.default_rng(0).random(len(table)) < 0.03
    X = table[["carat", "depth", "table", "x", "y", "z"]].to_numpy()
    return X, np.log(table.price.to_numpy() * np.where(is_cents, 100, 1))


def compare_huber(name, budget, problem):
    """The peer keeps its defaults, at which it stops before it has converged."""
    X, y = load_diamonds() if problem == "diamonds" else load_problem(problem)[:2]
    model, peer = SGDRidgeHuber(random_state=0), HuberRegressor()
    result = compare_models(name, budget, (X, y), (model, peer), "HuberRegressor")
    distance = compute_relative_error(X, peer.coef_, model.coef_)
    return replace(result, note=f"{model.n_iter_} iterations; the peer is {distance:.0%} away")


def split_classes(problem):
    if problem == "fashion":
        X, Y, *_ = load_problem("fashion_10")
        return train_test_split(X, Y.argmax(axis=1), random_state=0)
    loader = {"digits": load_digits, "breast cancer": load_breast_cancer}[problem]
    return train_test_split(*loader(return_X_y=True), random_state=0)


def compare_probabilities(name, budget, problem):
    X, X_test, y, y_test = split_classes(problem)
    model = SGDRidgeClassifierCV()
    alpha = model.fit(X, y).alpha_
    peer = CalibratedClassifierCV(RidgeClassifier(alpha), method="temperature")
    result = compare_models(name, budget, (X, y), (model, peer), "CalibratedClassifierCV")
    losses = (log_loss(y_test, each.predict_proba(X_test)) for each in (model, peer))
    return replace(result, note="log loss {:.2f}; peer {:.2f}".format(*losses))


def compare_calibration_time(name, budget, problem):
    X, _, y, _ = split_classes(problem)

    class UncalibratedSearch(SGDRidgeClassifierCV):
        def _has_probabilities(self, data):
            return False

    models = SGDRidgeClassifierCV(), UncalibratedSearch()
    return compare_models(name, budget, (X, y), models, "the search alone")


CASES = {
    f"{kind}: {problem}": (compare, problem)
    for kind, compare, problems in [
        (
            "standardize",
            compare_standardized,
            ["demo", "flights_raw", "tall", "tall_frame", "fashion", "wide", "movielens"],
        ),
        ("standardize, 20 alphas, five folds", compare_standardized_search, ["flights_raw"]),
        ("Huber", compare_huber, ["demo", "diamonds", "flights_raw", "movielens"]),
        ("probabilities", compare_probabilities, ["digits", "breast cancer"]),
        ("temperature", compare_calibration_time, ["digits", "breast cancer", "fashion"]),
    ]
    for problem in problems
}


def run_suite(options):
    for name in select_cases(CASES, options.cases):
        compare, problem = CASES[name]
        yield compare(name, options.budget, problem)
