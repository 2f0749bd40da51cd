"""Unscaled and ill-conditioned inputs on which linear models commonly lose accuracy."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.linalg import norm

from sklearn_sgdridge import SGDRidge

from ..reference import (
    center_columns,
    compute_relative_error,
    solve_high_precision,
    solve_reference,
)


def replace_values(X, index, values):
    X = X.copy()
    X[index] = values
    return X


def make_one_hot(rng, n_samples, levels):
    return np.eye(levels)[rng.integers(levels, size=n_samples)]


def make_large_intercept(rng, X, y):
    X = rng.normal(size=(len(y), 20))
    return {"X": X * (rng.random(X.shape) < 0.2), "y": y + X @ np.linspace(1, 2, 20) + 1e4}


def make_categories_with_income(rng, X, y):
    levels, income = make_one_hot(rng, len(y), 12), rng.normal(5e4, 2e4, len(y))
    y = levels @ rng.normal(size=12) + 5e-5 * income + 0.1 * rng.normal(size=len(y))
    return {"X": np.c_[levels, income], "y": y}


def make_float32_near_duplicates(rng, X, y):
    X = replace_values(X, np.s_[:, 1], X[:, 0] + 1e-3 * X[:, 1])
    return {"X": np.float32(100 * X), "y": np.float32(y)}


def make_rare_features(rng, X, y):
    rare = np.eye(len(y), 3, -17) * [1, 1e3, 1e-3]
    return {"X": np.c_[X, rare], "y": y + rare @ [50, 0.05, 5e4]}


def make_sorted_rows(rng, X, y):
    order = np.argsort(y)
    return {"X": np.c_[X[order], np.arange(len(y)) // (len(y) // 3) == 2], "y": y[order]}


def make_year_powers(rng, X, y):
    year = rng.integers(1950, 2025, len(y)).astype(float)
    return {"X": year[:, None] ** [1, 2, 3, 4], "y": y + np.sin(year / 20) * 30, "alpha": 1e-6}


# Each case maps (rng, standard normal X of shape (n_samples, 5), y) to the arguments it overrides.
CASES = {
    "mixed units": lambda rng, X, y: {"X": X * [1, 10, 100, 1e3, 1e4]},
    "timestamp column": lambda rng, X, y: {"X": X * [1e6, 1, 1, 1, 1] + [1.7e9, 0, 0, 0, 0]},
    "large offset, small spread": lambda rng, X, y: {"X": X + np.eye(5)[0] * 1.7e9},
    "one extreme row": lambda rng, X, y: {"X": replace_values(X, 17, X[17] * 1e3)},
    "tiny target": lambda rng, X, y: {"y": y * 1e-9},
    "large intercept": make_large_intercept,
    "categories with income": make_categories_with_income,
    "count weights": lambda rng, X, y: {"sample_weight": rng.integers(0, 40, len(y))},
    "three heavy weights": lambda rng, X, y: {
        "sample_weight": replace_values(y**0, np.s_[:3], 1e5)
    },
    "float32 with offset": lambda rng, X, y: {"X": np.float32(X + 1e4), "y": np.float32(y)},
    "float32 near duplicates": make_float32_near_duplicates,
    "constant column": lambda rng, X, y: {
        "X": np.c_[X, np.full(len(y), 1e8 + 0.1)],
        "sample_weight": rng.random(len(y)),
    },
    "unpenalized duplicate": lambda rng, X, y: {"X": np.c_[X, X[:, 0]], "alpha": 0},
    "unpenalized one-hot": lambda rng, X, y: {
        "X": np.c_[X, make_one_hot(rng, len(y), 3)],
        "alpha": 0,
    },
    "positive, mixed units": lambda rng, X, y: {"X": X * [1, -10, 100, 1e3, 1e4], "positive": True},
    "some features unpenalized": lambda rng, X, y: {
        "alpha": len(y),
        "penalty_factor": [0, 0, 1, 1, 50],
    },
    # Variants of the cases above.
    "extreme units": lambda rng, X, y: {"X": X * [1e-30, 1e-8, 1, 1e8, 1e30]},
    "nanosecond timestamps": lambda rng, X, y: {"X": X * [1e14, 1, 1, 1, 1] + [1.7e18, 0, 0, 0, 0]},
    "timestamps with gaps": lambda rng, X, y: {"X": np.c_[X, (1.7e9 + 1e5 * y) * (X[:, 0] < 2)]},
    "extreme first row": lambda rng, X, y: {"X": replace_values(X, 0, X[0] * 1e6)},
    "huge target": lambda rng, X, y: {"y": y * 1e100},
    "target with offset": lambda rng, X, y: {"y": y + 1.7e9},
    "tiny weights": lambda rng, X, y: {"sample_weight": 1e-12 * rng.random(len(y))},
    "weights of all sizes": lambda rng, X, y: {"sample_weight": 10 ** rng.uniform(-8, 8, len(y))},
    "zero weight on first half": lambda rng, X, y: {
        "sample_weight": np.arange(len(y)) > len(y) / 2
    },
    "duplicate in other units": lambda rng, X, y: {"X": np.c_[X, 1024 * X[:, 0]], "alpha": 0},
    "offset without intercept": lambda rng, X, y: {"X": X + 1e3, "fit_intercept": False},
    "positive with offset": lambda rng, X, y: {"X": X * [1, -1, 1, 1, -1] + 1e7, "positive": True},
    "heavy tails": lambda rng, X, y: {"X": X * rng.standard_cauchy((len(y), 1))},
    "rare features": make_rare_features,
    "sorted rows": make_sorted_rows,
    "powers of the year": make_year_powers,
}


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n_samples", [300, 60_000])
@pytest.mark.parametrize("case", CASES)
def test_fit_is_accurate_without_warning(case, n_samples, layout):
    rng = np.random.default_rng(7)
    X = rng.normal(size=(n_samples, 5))
    y = X @ np.linspace(1, 2, 5) + 3 + 0.3 * rng.normal(size=n_samples)
    params = {"X": X, "y": y, "sample_weight": None} | CASES[case](rng, X, y)
    coef, intercept = solve_reference(**params)
    X, y, weights = (params.pop(name) for name in ("X", "y", "sample_weight"))
    expected = X @ coef + intercept
    # Rounding error of the predictions in the dtype of X.
    rounding = np.finfo(X.dtype).eps * norm(abs(X) @ abs(coef) + abs(intercept))
    for solver in ("auto", "cg", "svrg"):
        model = SGDRidge(solver=solver, random_state=0, **params).fit(layout(X), y, weights)
        assert norm(model.coef_ - coef) < 1e-5 * norm(coef), solver
        prediction_error = norm(model.predict(layout(X)) - expected)
        assert prediction_error < 1e-5 * norm(center_columns(expected, None)) + rounding, solver


@pytest.mark.parametrize("solver", ["cg", "svrg"])
def test_nearly_dependent_unpenalized_columns_in_wide_data(solver):
    """No residual reveals the error in their difference, so a named solver must hand over."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(15, 35)), rng.normal(size=15)
    X[:, 1] = 3 * X[:, 0] + 1e-8 * X[:, 1]
    factors = np.r_[np.zeros(14), np.ones(21)]
    model = SGDRidge(solver=solver, penalty_factor=factors, random_state=0).fit(X, y)
    assert (model.solver_, model.n_iter_) == ("direct", 1)
    expected_coef = solve_high_precision(X, y, penalty_factor=factors)
    assert compute_relative_error(X, model.coef_, expected_coef) < 1e-5
