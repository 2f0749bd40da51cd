"""How the fixtures were fitted: `SGDRidge(3.0, random_state=0, **params)` on the first rows.

`format_N_predictions.npz` holds each fixture's predictions on all rows, as loaded and after one
`partial_fit` on the remaining rows. The data comes from formulas, since random generators may
change between NumPy releases.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp


def make_dense_data(n_samples, n_features):
    X = np.sin(np.arange(1.0, n_samples + 1)[:, None] * np.sqrt(np.arange(2.0, n_features + 2)))
    return X, X @ np.cos(np.arange(n_features)) + np.sin(np.arange(n_samples) ** 2.0) + 4


def make_collinear_data(n_samples, n_features):
    X, y = make_dense_data(n_samples, n_features)
    return np.column_stack([X, X[:, 0]]), y


def make_sparse_data(n_samples, n_features):
    X, y = make_dense_data(n_samples, n_features)
    return sp.csr_array(X * (X > 0.98)), y


def make_frame_data(n_samples, n_features):
    X, y = make_dense_data(n_samples, n_features)
    return pd.DataFrame(X).add_prefix("x"), pd.DataFrame({"first": y, "second": X[:, 0] - y})


class Case(NamedTuple):
    method: str
    generator: object
    shape: tuple
    params: dict
    n_fitted: int = 60

    def make_data(self):
        return self.generator(*self.shape)


CASES = {
    "factor_stream": Case("partial_fit", make_collinear_data, (90, 4), {}),
    "wide_sparse_stream": Case("partial_fit", make_sparse_data, (90, 1100), {}),
    "constant_rate_stream": Case("partial_fit", make_dense_data, (90, 4), {"learning_rate": 0.01}),
    "wide_fit": Case("fit", make_dense_data, (90, 450), {}),
    "sgd_fit": Case("fit", make_dense_data, (90, 4), {"solver": "sgd", "tol": 1e-3}),
    "multi_target_frame_fit": Case("fit", make_frame_data, (90, 4), {}),
    "sketched_fit": Case("fit", make_dense_data, (1500, 4), {"solver": "svrg"}, 1200),
}


def make_label_data(n_samples, n_features):
    X, y = make_dense_data(n_samples, n_features)
    return X, np.array(["low", "middle", "top"])[np.digitize(y, [3.5, 4.5])]


class Layout(NamedTuple):
    """A format 2 fixture: `estimator(random_state=0, **params)`, given 60 of 90 rows."""

    estimator: str
    method: str
    generator: object
    n_features: int
    params: dict
    can_continue: bool = True

    def make_data(self):
        return self.generator(90, self.n_features)


LAYOUTS = {
    "classifier": Layout(
        "SGDRidgeClassifier", "fit", make_label_data, 4, {"class_weight": "balanced"}, False
    ),
    "classifier_stream": Layout("SGDRidgeClassifier", "partial_fit", make_label_data, 4, {}),
    "classifier_search": Layout("SGDRidgeClassifierCV", "fit", make_label_data, 4, {}, False),
    "wide_search": Layout("SGDRidgeCV", "fit", make_dense_data, 100, {}, False),
    "fit_with_statistics": Layout(
        "SGDRidge", "fit", make_dense_data, 50, {"keep_statistics": True}
    ),
    "fit_without_statistics": Layout(
        "SGDRidge", "fit", make_dense_data, 4, {"keep_statistics": False}, False
    ),
    "stream_without_statistics": Layout(
        "SGDRidge", "partial_fit", make_dense_data, 4, {"keep_statistics": False}, False
    ),
    "half_life_stream": Layout("SGDRidge", "partial_fit", make_dense_data, 4, {"half_life": 25}),
    "wide_stream": Layout("SGDRidge", "partial_fit", make_sparse_data, 4200, {}),
    "averaged_stream": Layout(
        "SGDRidge", "partial_fit", make_dense_data, 4, {"learning_rate": 0.01, "average": True}
    ),
}
