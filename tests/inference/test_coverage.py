"""The share of nominal 95% intervals that cover the truth, in seeded simulations.

`python -m tests.inference.test_coverage` prints the table of the manual.
"""

import numpy as np
import pytest

from sklearn_sgdridge import SGDRidge
from sklearn_sgdridge.inference import summarize_coefficients

N_DESIGNS, N_TARGETS = 10, 100  # each target is one trial
N_GROUPS = 50
SCENARIOS = {
    "tall": {"shape": (200, 10)},
    "square": {"shape": (50, 50)},
    "wide": {"shape": (50, 500)},
    "precision weights": {"shape": (200, 10), "noise": "weighted"},
    "half_life=20, 5 features": {"shape": (400, 5), "half_life": 20},
    "half_life=200, 30 features": {"shape": (2000, 30), "half_life": 200},
    "unequal noise, HC1": {"shape": (500, 3), "noise": "unequal", "cov_type": "HC1"},
    "correlated groups, cluster": {"shape": (500, 3), "noise": "grouped", "cov_type": "cluster"},
}
SHORT_MEMORY = {"shape": (400, 30), "half_life": 20}


def measure_coverage(shape, noise="equal", cov_type="nonrobust", half_life=None):
    """Return the coverage at alpha=1, with the coefficients drawn from that prior."""
    rng, (n_samples, n_features), shares = np.random.default_rng(0), shape, []
    groups = np.arange(n_samples) % N_GROUPS
    for _ in range(N_DESIGNS):
        X, coef = rng.normal(size=shape), rng.normal(size=(n_features, N_TARGETS))
        errors, weights = rng.normal(size=(n_samples, N_TARGETS)), None
        if noise == "weighted":
            weights = rng.lognormal(size=n_samples)
            errors /= np.sqrt(weights)[:, None]
        elif noise == "unequal":
            errors *= np.mean(X**2, axis=1, keepdims=True)
        elif noise == "grouped":
            X += rng.normal(size=(N_GROUPS, n_features))[groups]
            errors += rng.normal(size=(N_GROUPS, N_TARGETS))[groups]
        Y = X @ coef + errors
        model = SGDRidge(half_life=half_life).fit(X, Y, weights)
        clusters = groups if cov_type == "cluster" else None
        table = summarize_coefficients(
            model, X=X, y=Y, sample_weight=weights, cov_type=cov_type, groups=clusters
        )
        lower, upper = (table[name].reshape(N_TARGETS, -1)[:, 1:].T for name in ("lower", "upper"))
        shares.append(np.mean((lower < coef) & (coef < upper)))
    return np.mean(shares)


@pytest.mark.parametrize("name", SCENARIOS)
def test_intervals_cover_the_truth(name):
    assert 0.93 <= measure_coverage(**SCENARIOS[name]) <= 0.97


def test_intervals_are_conservative_if_half_life_is_below_the_feature_count():
    assert 0.95 <= measure_coverage(**SHORT_MEMORY) <= 0.995


if __name__ == "__main__":
    for name, scenario in (SCENARIOS | {"half_life=20, 30 features": SHORT_MEMORY}).items():
        plain = measure_coverage(**scenario | {"cov_type": "nonrobust"})
        print(
            f"| {name} | {scenario['shape']} | {measure_coverage(**scenario):.1%} | {plain:.1%} |"
        )
