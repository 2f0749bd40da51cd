"""The classifiers against `RidgeClassifier` and `RidgeClassifierCV`, at equal accuracy."""

from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.linear_model import RidgeClassifier, RidgeClassifierCV

from sklearn_sgdridge import SGDRidgeClassifier, SGDRidgeClassifierCV

from .problems import load_problem
from .report import select_cases
from .timing import compare_functions

ALPHAS = np.geomspace(0.1, 1000, 20)
# The peer's tolerance, which matters only on sparse data, is the loosest with an error of 1e-5.
CASES = {
    "reviews": ("reviews", SGDRidgeClassifier(random_state=0), RidgeClassifier(tol=1e-6)),
    "fashion": ("fashion_10", SGDRidgeClassifier(random_state=0), RidgeClassifier()),
    "fashion, 20 alphas": ("fashion_10", SGDRidgeClassifierCV(ALPHAS), RidgeClassifierCV(ALPHAS)),
}


def run_suite(options):
    for name in select_cases(CASES, options.cases):
        problem, *models = CASES[name]
        X, y, *_ = load_problem(problem)
        labels = y.argmax(axis=1) if y.ndim == 2 else y > 0
        fits = (partial(model.fit, X, labels) for model in models)
        result = compare_functions(name, *fits, type(models[1]).__name__, options.budget)
        candidate, peer = (model.coef_ for model in models)
        difference = np.linalg.norm(candidate - peer) / np.linalg.norm(candidate)
        yield replace(result, note=f"{models[0].solver_}; coefficients differ by {difference:.0e}")
