"""The displays plot the fitted attributes."""

import io
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_sgdridge import AlphaPathDisplay, ConvergenceDisplay, SGDRidge, SGDRidgeCV, datasets

plt = pytest.importorskip("matplotlib.pyplot")
# matplotlib warns of an empty legend or axis.
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:The best alpha")
X, _, y, _ = datasets.load_demo()
parametrize_display = pytest.mark.parametrize(
    ("display", "model"),
    [
        (ConvergenceDisplay, SGDRidge(solver="svrg", random_state=0)),
        (AlphaPathDisplay, SGDRidgeCV()),
    ],
)


@pytest.fixture(autouse=True)
def close_figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def get_legend_labels(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def test_convergence_of_several_models():
    models = [SGDRidge(solver=name, random_state=0).fit(X, y) for name in ("svrg", "sdca")]
    first = ConvergenceDisplay.from_estimator(models[0])
    second = ConvergenceDisplay.from_estimator(models[1], ax=first.ax_)
    for display, model in zip((first, second), models, strict=True):
        loss, error = display.lines_
        assert_array_equal(loss.get_xdata(), np.arange(model.n_iter_) + 1)
        assert_array_equal(loss.get_ydata(), model.history_["mse"])
        assert_allclose(error.get_ydata(), model.history_["error"], atol=1e-15)
        assert loss.get_color() == error.get_color()
    assert first.figure_ is second.figure_
    assert first.lines_[0].get_color() != second.lines_[0].get_color()
    assert get_legend_labels(first.ax_[1]) == ["svrg", "tol = 1e-06", "sdca"]
    assert first.ax_[1].get_yscale() == "log"


@pytest.mark.parametrize(
    "fit",
    [
        lambda: SGDRidge().fit(X, y),
        lambda: SGDRidge(tol=0).fit(X, 0 * y),
        lambda: SGDRidge(solver="sgd", tol=0, random_state=0).partial_fit(X, y),
    ],
    ids=["direct", "zero error", "no error estimate"],
)
def test_single_epoch_has_marker(fit):
    display = ConvergenceDisplay.from_estimator(fit())
    display.figure_.savefig(io.BytesIO(), dpi=20)
    assert display.lines_[0].get_marker() == "."


def test_displays_from_plain_values():
    path = AlphaPathDisplay(alphas=[1, 2], fold_scores=[[3, 4], [5, 8]], coef_path=[[1], [0]])
    assert_array_equal(path.plot().lines_[0].get_ydata(), [4, 6])
    convergence = ConvergenceDisplay(mse=[2, 1], error=[1, 0.1]).plot()
    assert_array_equal(convergence.lines_[1].get_ydata(), [1, 0.1])


@parametrize_display
def test_plot_accepts_axes_and_line_style(display, model):
    result = display.from_estimator(make_pipeline(StandardScaler(), clone(model)).fit(X, y))
    figure, axes = plt.subplots(2)
    assert result.plot(list(axes), name="mine", c="red", ls=":") is result
    assert result.figure_ is figure
    assert (axes[0].lines[0].get_color(), axes[0].lines[0].get_linestyle()) == ("red", ":")
    assert get_legend_labels(axes[0])[0].startswith("mine")
    figure.savefig(io.BytesIO(), dpi=20)


@parametrize_display
def test_errors(display, model, monkeypatch):
    with pytest.raises(NotFittedError):
        display.from_estimator(model)
    with pytest.raises(TypeError, match=f"needs an {type(model).__name__},"):
        display.from_estimator(Ridge().fit(X, y))
    model = clone(model).fit(X, y)
    with pytest.raises(ValueError, match="two axes, but ax has 1"):
        display.from_estimator(model, ax=plt.gca())
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        display.from_estimator(model)


def test_import_loads_no_optional_dependency():
    code = "import sys, sklearn_sgdridge; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "skl2onnx", "onnx"} & set(loaded)
