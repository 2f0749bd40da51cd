"""Folds of one row are pooled into one score, also where they repeat rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.metrics import explained_variance_score, r2_score
from sklearn.model_selection import ShuffleSplit

from sklearn_sgdridge import SGDRidgeCV


@pytest.mark.parametrize("n_splits", [10, 30, 50])  # 30 equals n_samples
@pytest.mark.parametrize(
    ("scoring", "metric"), [("explained_variance", explained_variance_score), ("r2", r2_score)]
)
def test_overlapping_folds_equal_pooled_refits(scoring, metric, n_splits):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 4))
    y = X[:, 0] + rng.normal(size=30)
    splits = list(ShuffleSplit(n_splits, train_size=20, test_size=1, random_state=0).split(X))
    predictions = [Ridge(3.0).fit(X[train], y[train]).predict(X[test])[0] for train, test in splits]
    expected = metric([y[test[0]] for _, test in splits], predictions)
    assert_allclose(SGDRidgeCV([3.0], cv=splits, scoring=scoring).fit(X, y).scores_, [expected])
