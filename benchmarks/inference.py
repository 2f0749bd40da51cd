"""A fit with its standard errors, against statsmodels."""

import numpy as np
import scipy.sparse as sp
from statsmodels.regression.linear_model import OLS

from sklearn_sgdridge import SGDRidge
from sklearn_sgdridge.inference import summarize_coefficients

from .report import select_cases
from .timing import compare_functions


def make_problem(n_samples, n_features, n_effects):
    """Return X, y and groups. Fixed effects make X sparse, and omit the first group."""
    rng = np.random.default_rng(0)
    X, groups = rng.standard_normal((n_samples, n_features)), rng.integers(1000, size=n_samples)
    y = X.sum(axis=1) + rng.standard_normal(1000)[groups] + rng.standard_normal(n_samples)
    if n_effects:
        effects = sp.csr_array((np.ones(n_samples), (np.arange(n_samples), groups)))
        X = sp.hstack([X, effects[:, 1:n_effects]], format="csr")
    return X, y, groups


def compare_errors(name, budget, cov_type, *shape):
    X, y, groups = make_problem(*shape)
    design = np.column_stack([np.ones(len(y)), X.toarray() if sp.issparse(X) else X])
    options = {"groups": groups} if cov_type == "cluster" else {}

    def run_candidate():
        return summarize_coefficients(SGDRidge(0).fit(X, y), X=X, y=y, cov_type=cov_type, **options)

    def run_peer():
        return OLS(y, design).fit(cov_type=cov_type, cov_kwds=options or None, use_t=True).bse

    return compare_functions(name, run_candidate, run_peer, "statsmodels", budget)


SHAPES = {"1,000,000 x 100": (10**6, 100, 0), "panel, 1,000 fixed effects": (30_000, 5, 1000)}
CASES = {
    f"{name}, {cov_type}": (cov_type, *shape)
    for name, shape in SHAPES.items()
    for cov_type in ("nonrobust", "HC1", "cluster")
}


def run_suite(options):
    for name in select_cases(CASES, options.cases):
        yield compare_errors(name, options.budget, *CASES[name])
