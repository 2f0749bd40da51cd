"""AlphaPathDisplay plots the scores and the coefficients that matter."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sklearn_sgdridge import AlphaPathDisplay, SGDRidgeCV

from .test_displays import X, close_figures, get_legend_labels, pytestmark, y  # noqa: F401


@pytest.mark.parametrize(("min_alpha", "scale"), [(0.01, "log"), (0, "symlog")])
def test_alpha_path_is_sorted_by_alpha(min_alpha, scale):
    model = SGDRidgeCV([100, min_alpha, 1], cv=5, scoring="neg_mean_squared_error").fit(X, y)
    display, order = AlphaPathDisplay.from_estimator(model, max_coefs=2), [1, 2, 0]
    (score,), (left, right) = display.lines_, display.ax_
    assert_allclose(score.get_xydata().T, [[min_alpha, 1, 100], model.scores_[order]])
    largest = np.argsort(-np.abs(model.coef_) * X.std(axis=0))[:2]
    plotted = [line.get_ydata() for line in display.coef_lines_]
    assert_array_equal(plotted, model.coef_path_[order][:, largest].T)
    assert get_legend_labels(right) == [f"x{column}" for column in largest]
    assert left.lines[-1].get_xdata()[0] == model.alpha_
    band = left.collections[0].get_paths()[0].vertices[:, 1]
    assert band.min() == pytest.approx((model.scores_ - model.fold_scores_.std(axis=0)).min())
    assert left.get_xscale() == right.get_xscale() == scale
    assert left.get_ylabel().startswith("neg_mean_squared_error")


@pytest.mark.parametrize("per_target", [False, True])
def test_alpha_path_of_several_targets(per_target):
    model = SGDRidgeCV(alpha_per_target=per_target).fit(X, np.column_stack([y, 9 * X[:, 3]]))
    display = AlphaPathDisplay.from_estimator(model)
    assert_allclose([line.get_ydata() for line in display.lines_], np.atleast_2d(model.scores_.T))
    assert_array_equal(display.coef_lines_[0].get_ydata(), model.coef_path_[:, 1, 3])
    assert get_legend_labels(display.ax_[1])[0] == "x3 for y1"


def test_overlaid_paths_differ_in_linestyle_and_share_colors():
    first = AlphaPathDisplay.from_estimator(SGDRidgeCV([1]).fit(X, y), name="a")
    second = AlphaPathDisplay.from_estimator(SGDRidgeCV([2]).fit(X, y), name="b", ax=first.ax_)
    assert get_legend_labels(first.ax_[0]) == ["a, best alpha 1", "b, best alpha 2"]
    assert len(get_legend_labels(first.ax_[1])) == 5
    for one, other in zip(first.coef_lines_, second.coef_lines_, strict=True):
        assert one.get_color() == other.get_color()
        assert (one.get_linestyle(), other.get_linestyle()) == ("-", "--")


@pytest.mark.parametrize("steps", [[], [StandardScaler()], [FunctionTransformer()]])
def test_legend_uses_feature_names(steps):
    model = make_pipeline(*steps, SGDRidgeCV()).fit(pd.DataFrame(X, columns=list("abcde")), y)
    assert sorted(get_legend_labels(AlphaPathDisplay.from_estimator(model).ax_[1])) == list("abcde")


def test_coefficients_are_ranked_by_effect_not_by_units():
    table = np.random.default_rng(0).normal(size=(60, 3))
    model = SGDRidgeCV().fit(table * [1, 1, 1000], table @ [1, 2, 5])
    assert get_legend_labels(AlphaPathDisplay.from_estimator(model).ax_[1]) == ["x2", "x1", "x0"]


def test_coefficients_are_ranked_at_the_best_alpha():
    values = {"alphas": [1, 0.01], "fold_scores": [[1, 0]], "coef_path": [[1, 2], [90, 3]]}
    display = AlphaPathDisplay(best_alpha=1, **values).plot()
    assert get_legend_labels(display.ax_[1]) == ["x1", "x0"]


def test_missing_path_names_the_parameter():
    with pytest.raises(AttributeError, match="store_coef_path=True"):
        AlphaPathDisplay.from_estimator(SGDRidgeCV(store_coef_path=False).fit(X, y))
