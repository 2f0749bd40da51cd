"""scikit-learn's callbacks are called for each epoch, and can stop a fit."""

import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import callback, config_context
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_sgdridge import SGDRidge, SGDRidgeClassifier

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 30)) / 4
Y = X @ rng.normal(size=(30, 2)) + rng.normal(size=(120, 2)) / 10 + 2
y = Y[:, 0]
ITERATIVE_SOLVERS = {
    "sgd": {"solver": "sgd", "tol": 1e-2},
    "constant step": {"learning_rate": 0.01, "tol": 1e-2},
    "cg": {"solver": "cg"},
    "svrg": {"solver": "svrg"},
    "sdca": {"solver": "sdca"},
    "positive": {"solver": "svrg", "positive": True},
}
SOLVERS = ITERATIVE_SOLVERS | {"direct": {"solver": "direct"}}


class Recorder(callback.FitCallback):
    def __init__(self, stop_after=None):
        self.stop_after, self.events, self.models, self.coefs = stop_after, [], [], []

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"begin {context.task_name}")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.events.append(f"end {context.task_name}")
        if context.task_name == "epoch":
            self.models.append(fitted_estimator)
            self.coefs.append(fitted_estimator.coef_.copy())
        return len(self.models) == self.stop_after


def make_model(name, *callbacks, **params):
    return SGDRidge(random_state=0, **SOLVERS[name], **params).set_callbacks(*callbacks)


def make_monitor(scoring):
    return callback.ScoringMonitor(scoring_train=scoring)


def get_scores(monitor):
    log = monitor.get_logs()
    return log.train_scores_as_pandas


def list_expected_events(task, n_epochs):
    epochs = ["begin epoch", "end epoch"] * n_epochs
    return ["setup", f"begin {task}", *epochs, f"end {task}", "teardown"]


@pytest.mark.parametrize(
    "data",
    [(X, y), (sp.csr_array(X), Y), (X[:20], y[:20])],
    ids=["dense", "sparse targets", "wide"],
)
@pytest.mark.parametrize("name", SOLVERS)
def test_each_epoch_is_a_task_and_callback_does_not_change_fit(name, data):
    recorder = Recorder()
    model, baseline = make_model(name, recorder).fit(*data), make_model(name).fit(*data)
    is_per_target = name == "positive" and data[1].ndim == 2
    assert recorder.events == list_expected_events(
        "fit", len(recorder.models) if is_per_target else model.n_iter_
    )
    assert_array_equal(model.coef_, baseline.coef_)
    assert vars(model).keys() - vars(baseline).keys() == {"_skl_callbacks"}
    # Later epochs do not modify a model that was passed to the callback.
    assert_array_equal([epoch.coef_ for epoch in recorder.models], recorder.coefs)
    assert_allclose(recorder.models[-1].predict(data[0]), model.predict(data[0]), rtol=1e-4)


@pytest.mark.parametrize("name", ITERATIVE_SOLVERS)
def test_callback_stops_fit_without_warning(name):
    recorder = Recorder(stop_after=2)
    model = make_model(name, recorder).fit(X, y)
    assert model.n_iter_ == 2 < make_model(name).fit(X, y).n_iter_
    assert recorder.events == list_expected_events("fit", 2)
    last = recorder.coefs[-1]
    assert_allclose(model.coef_, np.maximum(last, 0) if name == "positive" else last)


@pytest.mark.parametrize("name", ITERATIVE_SOLVERS)
def test_stop_request_applies_to_remaining_targets(name):
    recorder = Recorder(stop_after=2)
    model = make_model(name, recorder, alpha=[1.0, 2.0]).fit(X, Y)
    assert recorder.events == list_expected_events("fit", 2)
    assert model.n_iter_ == 2
    assert_allclose(model.coef_[1], 0, atol=0.01)


def test_callback_receives_tiny_targets_in_original_scale():
    recorder = Recorder()
    model = make_model("svrg", recorder).fit(X, y * 1e-120)
    assert recorder.events == list_expected_events("fit", model.n_iter_)
    assert_allclose(recorder.models[-1].predict(X), model.predict(X), rtol=1e-4)


@pytest.mark.parametrize("name", ["sgd", "direct"])
def test_each_partial_fit_is_a_run(name):
    recorder = Recorder()
    model = make_model(name, recorder).partial_fit(X[:60], y[:60]).partial_fit(X[60:], y[60:])
    assert recorder.events == list_expected_events("partial_fit", 1) * 2
    assert_allclose(recorder.models[-1].predict(X), model.predict(X))


def test_callback_error_runs_teardown_and_leaves_model_unchanged():
    class Failing(Recorder):
        def on_fit_task_end(self, estimator, context):
            raise KeyboardInterrupt

    model = make_model("svrg").fit(X, y).set_callbacks(failing := Failing())
    before = dict(vars(model))
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:, :3], y)
    assert failing.events[-1] == "teardown"
    assert vars(model).keys() == before.keys()
    assert model.coef_ is before["coef_"]


def test_verbose_output_is_unchanged_by_callback(capsys):
    n_epochs = make_model("svrg", verbose=1).fit(X, y).n_iter_
    baseline = capsys.readouterr().out
    make_model("svrg", Recorder(), verbose=1).fit(X, y)
    assert capsys.readouterr().out == baseline
    assert baseline.count("loss (MSE)") == n_epochs


@pytest.mark.filterwarnings("error:.*feature names")
@pytest.mark.parametrize("weights", [None, 2.0, np.linspace(0, 2, len(y))])
def test_scoring_monitor_agrees_with_the_history(weights):
    monitor = make_monitor("neg_mean_squared_error")
    model = make_model("svrg", monitor).fit(pd.DataFrame(X).add_prefix("x"), y, weights)
    final, *epochs = -get_scores(monitor).neg_mean_squared_error
    assert_allclose(epochs, model.history_["mse"], rtol=1e-6)
    assert final == pytest.approx(epochs[-1])


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@config_context(enable_metadata_routing=True)
def test_sample_weight_is_routed_only_to_requesting_callbacks(method):
    weights = np.linspace(0, 2, len(y))
    scorer = get_scorer("neg_mean_squared_error").set_score_request(sample_weight=True)
    recorder, monitor = Recorder(), make_monitor(scorer)
    for listener in recorder, monitor:
        model = getattr(make_model("direct", listener), method)(X, y, sample_weight=weights)
    assert recorder.events == list_expected_events(method, 1)
    assert_allclose(-get_scores(monitor).score, model.history_["mse"][0], rtol=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("solver", ["auto", "sgd"])
@config_context(enable_metadata_routing=True)
def test_scoring_monitor_scores_the_validation_rows(solver):
    monitor, labels = callback.ScoringMonitor(scoring_val="accuracy"), np.where(y > 0, "a", "b")
    model = SGDRidgeClassifier(solver=solver, random_state=0).set_callbacks(monitor)
    model.fit(X, labels, X_val=X[:50], y_val=labels[:50])
    scores = monitor.get_logs().val_scores_as_pandas.accuracy
    assert len(scores) == model.n_iter_ + 1
    assert scores.iloc[-1] == model.score(X[:50], labels[:50])


def test_scoring_monitor_inside_a_pipeline_inside_a_search():
    monitor = make_monitor("r2")
    pipeline = make_pipeline(StandardScaler(), make_model("svrg", monitor))
    search = GridSearchCV(pipeline, {"sgdridge__alpha": [1.0, 100.0]}, cv=2).fit(X, y)
    log = get_scores(monitor)
    runs = [run for _, run in log[log.task_name == "epoch"].groupby("parent_task_id_path")]
    assert len(runs) == 2 * 2 + 1
    assert len(runs[-1]) == search.best_estimator_[-1].n_iter_
    assert runs[-1].r2.iloc[-1] == pytest.approx(search.score(X, y))


@pytest.mark.parametrize(
    ("wrap", "n_fits"),
    [
        (clone, 1),
        (lambda model: make_pipeline(StandardScaler(), model), 1),
        (lambda model: GridSearchCV(model, {"alpha": [1.0, 100.0]}, cv=2), 5),
    ],
    ids=["alone", "pipeline", "search"],
)
def test_progress_bar(wrap, n_fits, capsys, monkeypatch):
    pytest.importorskip("rich")
    monkeypatch.setenv("COLUMNS", "200")
    wrap(make_model("svrg")).set_callbacks(callback.ProgressBar()).fit(X, y)
    assert len(re.findall("SGDRidge - fit.*100%", capsys.readouterr().out)) == n_fits
