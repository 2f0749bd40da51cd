"""Each public call on each kind of input, small and large, beside scikit-learn's nearest call."""

from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn import linear_model
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_sgdridge import (
    SGDRidge,
    SGDRidgeClassifier,
    SGDRidgeClassifierCV,
    SGDRidgeCV,
    SGDRidgeHuber,
)

from .report import select_cases
from .timing import compare_functions

ALPHAS = np.geomspace(0.1, 1e5, 4)
# The shapes of dense and of sparse X, and the entries in a sparse row.
SIZES = {"small": ((450, 12), (450, 150), 8), "large": ((40_000, 90), (40_000, 3000), 25)}
N_CLASSES = 4
# At this `tol`, "sparse_cg" reaches an error of about 1e-5. The dense solvers ignore it.
PEER_TOLERANCE = 1e-7


@cache
def make_inputs(size, container):
    """Return X with unequal column scales or frequencies, a target and class labels."""
    (dense_shape, sparse_shape, row_length), rng = SIZES[size], np.random.default_rng(1)
    if container == "sparse":
        n_samples, n_features = sparse_shape
        columns = (n_features ** rng.random(n_samples * row_length)).astype(np.int32) - 1
        rows = np.repeat(np.arange(n_samples, dtype=np.int32), row_length)
        X = sp.csr_array((rng.random(len(rows)), (rows, columns)), sparse_shape)
    else:
        n_samples, n_features = dense_shape
        X = rng.normal(size=dense_shape) + rng.normal(size=(n_samples, 1))
        X = (X + rng.normal(size=n_features)) * rng.lognormal(size=n_features)
    y = X @ rng.normal(size=n_features)
    y += 0.3 * y.std() * rng.standard_t(4, n_samples)
    labels = pd.qcut(y, N_CLASSES, labels=False)
    if container == "DataFrame":
        return pd.DataFrame(X).add_prefix("x"), pd.Series(y), pd.Series(labels)
    return X, y, labels


def prepare_call(model, method, X, y):
    if method in ("fit", "partial_fit"):
        return partial(getattr(model, method), X, y)
    arguments = (X, y) if method == "score" else (X,)
    return partial(getattr(model.fit(X, y), method), *arguments)


def list_calls(is_sparse):
    """Return name: (our model, the peer, the method, whether y holds labels)."""
    ridge = linear_model.Ridge(tol=PEER_TOLERANCE)
    classifier = linear_model.RidgeClassifier(tol=PEER_TOLERANCE)
    # On sparse X, scikit-learn's leave-one-out search takes far longer than its five folds.
    folds = {"cv": 5} if is_sparse else {}
    searches = [
        GridSearchCV(peer, {"alpha": ALPHAS}) if is_sparse else search_class(ALPHAS)
        for peer, search_class in [
            (ridge, linear_model.RidgeCV),
            (classifier, linear_model.RidgeClassifierCV),
        ]
    ]
    scaled = make_pipeline(StandardScaler(with_mean=not is_sparse), ridge)
    calibrated = CalibratedClassifierCV(classifier, method="temperature", ensemble=False)
    search_classifier = SGDRidgeClassifierCV(ALPHAS, **folds)
    return {
        "fit": (SGDRidge(), ridge, "fit", False),
        "standardize": (SGDRidge(standardize=True), scaled, "fit", False),
        "predict": (SGDRidge(), ridge, "predict", False),
        "score": (SGDRidge(), ridge, "score", False),
        "partial_fit": (SGDRidge(), linear_model.SGDRegressor(), "partial_fit", False),
        "search": (SGDRidgeCV(ALPHAS, **folds), searches[0], "fit", False),
        "Huber": (SGDRidgeHuber(), linear_model.HuberRegressor(), "fit", False),
        "classifier fit": (SGDRidgeClassifier(), classifier, "fit", True),
        "classifier predict": (SGDRidgeClassifier(), classifier, "predict", True),
        "classifier search": (search_classifier, searches[1], "fit", True),
        "predict_proba": (search_classifier, calibrated, "predict_proba", True),
    }


def run_suite(options):
    for size, container in product(SIZES, ["array", "DataFrame", "sparse"]):
        calls = list_calls(container == "sparse")
        cases = {f"{call}: {size} {container}": case for call, case in calls.items()}
        for name in select_cases(cases, options.cases):
            (*models, method, has_labels), (X, y, labels) = (
                cases[name],
                make_inputs(size, container),
            )
            functions = [
                prepare_call(clone(model), method, X, labels if has_labels else y)
                for model in models
            ]
            yield compare_functions(name, *functions, type(models[1]).__name__, options.budget)
