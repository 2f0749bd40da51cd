"""ConvergenceDisplay's axes and labels for SGD, validation curves and streams."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sklearn_sgdridge import ConvergenceDisplay, SGDRidge, datasets

plt = pytest.importorskip("matplotlib.pyplot")
X, X_VAL, y, Y_VAL = datasets.load_demo()


@pytest.fixture(autouse=True)
def _close_figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def test_sgd_shows_its_validation_curve_and_its_change():
    model = SGDRidge(early_stopping=True, random_state=0).fit(X, y, X_val=X_VAL, y_val=Y_VAL)
    display = ConvergenceDisplay.from_estimator(model)
    left, right = display.ax_
    assert_array_equal(display.validation_line_.get_ydata(), model.history_["validation_mse"])
    assert display.validation_line_.get_color() == display.lines_[0].get_color()
    assert left.get_yscale() == "log"
    assert right.get_ylabel() == "Relative change of coef_ per epoch"
    assert len(right.lines) == 1  # tol="auto" is no threshold for the change
    ConvergenceDisplay.from_estimator(SGDRidge(solver="cg").fit(X, y), ax=display.ax_)
    assert right.get_ylabel() == "Estimated relative error\n(sgd: change per epoch)"


def test_labels_distinguish_runs():
    axes = None
    for seed, rate in enumerate([0.01, 0.02, 0.02]):
        model = SGDRidge(learning_rate=rate, random_state=seed).fit(X, y)
        axes = ConvergenceDisplay.from_estimator(model, ax=axes).ax_
    assert axes[0].get_legend_handles_labels()[1] == [
        "sgd, learning_rate=0.01",
        "sgd, learning_rate=0.02",
        "sgd, learning_rate=0.02 (2)",
    ]


def test_stream_is_plotted_by_rows_seen():
    model = SGDRidge()
    for rows in np.split(np.arange(200), 4):
        model.partial_fit(X[rows], y[rows])
    display = ConvergenceDisplay.from_estimator(model)
    assert_array_equal(display.validation_line_.get_xdata(), [50, 100, 150, 200])
    assert display.ax_[0].get_xlabel() == "Rows seen"
