"""`compute_score` against `r2_score`."""

import numpy as np
import pytest
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import r2_score

from sklearn_sgdridge._data import compute_score


@pytest.mark.parametrize("shape", [(30,), (30, 1), (30, 3)])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1e6), (1, 1e12), (1e-160, 0), (0, 0.1)])
def test_score_equals_r2_score(shape, is_weighted, scale, offset):
    rng = np.random.default_rng(0)
    y = scale * rng.normal(size=shape) + offset
    predictions = y + scale * rng.normal(size=shape) / 3
    weights = rng.integers(3, size=len(y)).astype(float) if is_weighted else None
    expected = r2_score(y, predictions, sample_weight=weights)
    assert compute_score(y, predictions, weights) == pytest.approx(expected, rel=1e-12)


def test_score_of_one_row_is_undefined():
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(compute_score(np.ones(1), np.ones(1), None))


def test_score_rejects_nan_in_row_of_zero_weight():
    with pytest.raises(ValueError, match="NaN"):
        compute_score(np.array([0, 1, np.nan]), np.zeros(3), np.array([1.0, 1, 0]))
