import numpy as np
import pytest
from sklearn.metrics import make_scorer
from sklearn.model_selection import KFold, cross_val_score

from sklearn_sgdridge import SGDRidge
from sklearn_sgdridge.datasets import load_demo
from sklearn_sgdridge.metrics import accuracy_within

from .reference import solve_reference


@pytest.mark.parametrize(
    ("y_true", "y_pred", "options", "expected"),
    [
        pytest.param([10, 20, 30, 40], [10.9, 17, 30, 45], {}, 0.5, id="default rtol"),
        pytest.param([-10, -10], [-10.5, 10], {}, 0.5, id="negative targets"),
        pytest.param([4, 4, 4], [5, 3, 4.9], {"rtol": 0.25}, 1 / 3, id="the bound is strict"),
        pytest.param([10], [4], {"rtol": 0.7}, 1.0, id="relative to y_true"),
        pytest.param([0, 1], [0, 1], {}, 0.5, id="zero target never matches"),
        pytest.param([1, 1, 1], [1, 2, 1], {"sample_weight": [3, 1, 0]}, 0.75, id="weights"),
        pytest.param([[1, 2], [3, 4]], [[1, 2], [3, 9]], {}, 0.75, id="several targets"),
        pytest.param([[1], [2]], [1, 9], {}, 0.5, id="a column against a vector"),
        pytest.param(np.uint8([100, 100]), np.uint8([95, 50]), {}, 0.5, id="unsigned"),
    ],
)
def test_accuracy_within(y_true, y_pred, options, expected):
    actual = accuracy_within(y_true, y_pred, **options)
    assert type(actual) is float
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize(
    ("y_true", "y_pred", "options", "message"),
    [
        ([1, 2], [1, 2], {"rtol": -0.1}, "rtol"),
        ([1, 2], [1, 2], {"rtol": np.nan}, "rtol"),
        ([1, np.nan], [1, 2], {}, "y_true.*NaN"),
        ([1, 2], [1, np.inf], {}, "y_pred.*inf"),
        ([1, 2], [1, 2, 3], {}, "y_true has 2 rows, but y_pred has 3"),
        ([], [], {}, "empty"),
        ([1, 2], [[1, 2], [3, 4]], {}, "targets"),
        ([1, 2], [1, 2], {"sample_weight": [0, 0]}, "sample_weight"),
        ([1, 2], [1, 2], {"sample_weight": [2, -1]}, "sample_weight"),
    ],
)
def test_invalid_input_raises_error(y_true, y_pred, options, message):
    with pytest.raises(ValueError, match=message):
        accuracy_within(y_true, y_pred, **options)


def test_accuracy_within_as_scorer():
    X, _, y, _ = load_demo()
    expected = []
    for train, test in KFold(4).split(X):
        coef, intercept = solve_reference(X[train], y[train])
        expected.append(np.mean(abs(X[test] @ coef + intercept - y[test]) < 0.2 * abs(y[test])))
    scorer = make_scorer(accuracy_within, rtol=0.2)
    assert cross_val_score(SGDRidge(), X, y, cv=4, scoring=scorer).tolist() == expected
