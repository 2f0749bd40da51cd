"""The deflation of one-hot groups saves epochs, and never changes the solution."""

import numpy as np
import pytest
import scipy.sparse as sp

from sklearn_sgdridge import SGDRidge
from sklearn_sgdridge._preconditioners import find_one_hot_groups
from sklearn_sgdridge._solvers.cg import preconditioning

from ..reference import assert_optimal


def make_one_hot_data(n_samples=3000):
    """Return a numeric column, groups of 40 and 300 levels, and a column of flags."""
    rng = np.random.default_rng(0)
    groups = [np.eye(count)[rng.zipf(1.2, n_samples) % count] for count in (40, 300)]
    X = np.column_stack([rng.normal(size=n_samples), *groups, rng.random(n_samples) < 0.3])
    return X, X @ rng.normal(size=X.shape[1]) + rng.normal(size=n_samples)


def test_groups_are_found_between_other_columns():
    X = make_one_hot_data()[0]
    assert find_one_hot_groups(X.mean(axis=0), X.var(axis=0)) == [slice(1, 41), slice(41, 341)]
    assert find_one_hot_groups(2 * X.mean(axis=0), 4 * X.var(axis=0)) == []


def test_deflation_saves_epochs(monkeypatch):
    X, y = make_one_hot_data()
    model = SGDRidge(solver="cg", random_state=0)
    n_deflated = model.fit(sp.csr_array(X), y).n_iter_
    monkeypatch.setattr(preconditioning, "find_one_hot_groups", lambda *_: [])
    assert n_deflated < 0.9 * model.fit(sp.csr_array(X), y).n_iter_


@pytest.mark.parametrize("solver", ["cg", "svrg"])
@pytest.mark.parametrize("alpha", [0, 1e-5, 1.0, 1e4])
@pytest.mark.parametrize("kind", ["plain", "weighted", "factors", "false groups"])
def test_solution_is_exact(kind, alpha, solver):
    (X, y), rng = make_one_hot_data(), np.random.default_rng(1)
    weights = rng.integers(3, size=len(y)) * (X[:, 50] == 0) if kind == "weighted" else None
    factors = rng.uniform(0.1, 10, X.shape[1]) if kind == "factors" and alpha else None
    if kind == "false groups":  # the same means, but a row can have several levels
        X = rng.permuted(X, axis=0)
    model = SGDRidge(alpha, solver=solver, penalty_factor=factors, random_state=0)
    assert_optimal(model.fit(sp.csr_array(X), y, weights), X, y, weights)
