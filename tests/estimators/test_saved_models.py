"""Saved models: their contents, and that every format version still loads.

After raising the format version, add its fixtures with
`python -m tests.estimators.test_saved_models`.
"""

import copy
import io
import pickle
from contextlib import nullcontext
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_sgdridge import SGDRidge, SGDRidgeClassifierCV, SGDRidgeCV

from ..convergence_warnings import assert_warns_if_approximate
from ..input_formats import LARGE, SMALL, SOLVERS, make_estimator
from ..reference import solve_reference
from ..saved_models.cases import CASES, LAYOUTS
from ..subprocesses import run_python

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "saved_models"
FORMAT_VERSIONS = range(1, SGDRidge().__getstate__()["_format_version"] + 1)
# The fixtures' data comes from a formula, since random generators may change between releases.
ROW_INDICES = np.arange(60.0)
FRAME = pd.DataFrame(
    {"a": np.sin(ROW_INDICES), "b": np.cos(ROW_INDICES**2), "c": ROW_INDICES % 7 + 100}
)
TARGET = FRAME.to_numpy() @ [1, -2, 0.5] + 2 * np.sin(ROW_INDICES**3)
ALPHAS = [0.01, 3.0, 1000.0]


def fit_fixture_models():
    stream = SGDRidge(3.0).partial_fit(FRAME[:20], TARGET[:20])
    return {
        "fit": SGDRidge(3.0, keep_statistics=True).fit(FRAME, TARGET),
        "stream": stream.partial_fit(FRAME[20:40], TARGET[20:40]),
        "search": SGDRidgeCV(ALPHAS, cv=5).fit(FRAME, TARGET),
    }


def load_fixture(name, version):
    return pickle.loads((FIXTURE_DIRECTORY / f"format_{version}_{name}.pickle").read_bytes())


def assert_matches_reference(model, rows):
    coef, intercept = solve_reference(FRAME.iloc[rows], TARGET[rows], 3.0)
    assert_allclose(model.predict(FRAME), FRAME @ coef + intercept, rtol=1e-10)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("version", FORMAT_VERSIONS)
def test_every_format_predicts_and_continues_training(version):
    fit, stream, search = (load_fixture(name, version) for name in ("fit", "stream", "search"))
    all_rows = np.arange(60)
    assert_matches_reference(fit, all_rows)
    assert_matches_reference(fit.partial_fit(FRAME[:5], TARGET[:5]), np.arange(65) % 60)
    assert_matches_reference(stream, all_rows[:40])
    assert_matches_reference(stream.partial_fit(FRAME[40:], TARGET[40:]), all_rows)
    assert search.alpha_ == 3.0
    assert_matches_reference(search, all_rows)
    for model in fit, stream, search:
        assert list(model.feature_names_in_) == ["a", "b", "c"]
        assert_matches_reference(model.fit(FRAME, TARGET), all_rows)


# These continue by the automatic SGD steps, which are no longer those that were recorded.
ADAPTIVE_CASES = "wide_sparse_stream", "wide_fit", "sgd_fit"


@pytest.mark.parametrize("is_saved_again", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_format_1_fixture_predicts_and_continues_as_recorded(name, is_saved_again):
    model, (X, y) = load_fixture(name, 1), CASES[name].make_data()
    model = pickle.loads(pickle.dumps(model)) if is_saved_again else model
    remaining_rows = slice(CASES[name].n_fitted, None)
    with np.load(FIXTURE_DIRECTORY / "format_1_predictions.npz") as recorded:
        loaded, continued = recorded[f"{name}_loaded"], recorded[f"{name}_continued"]
    assert_allclose(model.predict(X), loaded, rtol=1e-10)
    assert model.get_params().keys() == SGDRidge().get_params().keys()
    with pytest.warns(match="estimate") if name == "sketched_fit" else nullcontext():
        model.partial_fit(X[remaining_rows], y[remaining_rows])
    if name in ADAPTIVE_CASES:
        actual_mse, recorded_mse = (np.mean((p - y) ** 2) for p in (model.predict(X), continued))
        assert actual_mse < min(1.02 * recorded_mse, np.mean((loaded - y) ** 2))
    else:
        assert_allclose(model.predict(X), continued, rtol=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("is_saved_again", [False, True])
@pytest.mark.parametrize("name", LAYOUTS)
def test_format_2_fixture_predicts_and_continues_as_recorded(name, is_saved_again):
    model, layout = load_fixture(name, 2), LAYOUTS[name]
    model = pickle.loads(pickle.dumps(model)) if is_saved_again else model
    X, y = layout.make_data()
    compute_values = getattr(model, "decision_function", model.predict)
    assert model.get_params().keys() == type(model)().get_params().keys()
    assert model.get_params().items() >= layout.params.items()
    with np.load(FIXTURE_DIRECTORY / "format_2_predictions.npz") as recorded:
        assert_allclose(compute_values(X), recorded[f"{name}_loaded"], rtol=1e-10)
        if layout.can_continue:
            model.partial_fit(X[60:], y[60:])
            assert_allclose(compute_values(X), recorded[f"{name}_continued"], rtol=1e-6)
    if name.endswith("search"):
        assert_array_equal(model.coef_path_[list(model.alphas_).index(model.alpha_)], model.coef_)


def test_saved_schema_changes_only_with_format_version():
    def describe_schema(value):
        if isinstance(value, dict):
            return {name: describe_schema(part) for name, part in value.items()}
        return type(value), np.shape(value)

    for name, model in fit_fixture_models().items():
        assert describe_schema(model.__getstate__()) == describe_schema(
            load_fixture(name, FORMAT_VERSIONS[-1]).__getstate__()
        )


@pytest.fixture(scope="module")
def models():
    """Return (model, X, y) for each fit method. Nonzero values are unique, to detect copies."""
    rng, results = np.random.default_rng(0), []
    for shape in SMALL, LARGE, (20, 50), (20, 450):
        X = rng.uniform(1, 9, shape) * (rng.random(shape) < 0.4)
        y = X @ rng.normal(size=shape[1]) + rng.normal(size=len(X))
        for X_input in X, sp.csr_array(X):
            fit_methods = [
                make_estimator(solver).set_params(alpha=1e4, tol=1e-2).fit for solver in SOLVERS
            ]
            fit_methods += [SGDRidge(fit_intercept=False).fit, make_estimator("auto").partial_fit]
            fit_methods += [SGDRidgeCV([1.0], cv=2, scoring="r2").fit]
            results += [(fit(X_input, y), X, y) for fit in fit_methods]
    return results


def test_round_trip_into_a_new_process(models, tmp_path):
    joblib.dump([(model, X[:9]) for model, X, _ in models], tmp_path / "models")
    code = """
        import sys, joblib

        saved = joblib.load(sys.argv[1] + "/models")
        joblib.dump([model.predict(X) for model, X in saved], sys.argv[1] + "/predictions")
        print("numba" in sys.modules)
    """
    assert run_python(code, tmp_path) == "False"
    for (model, X, _), actual in zip(models, joblib.load(tmp_path / "predictions"), strict=True):
        assert_array_equal(actual, model.predict(X[:9]))


@pytest.mark.parametrize("mmap_mode", [None, "r"])
def test_loaded_model_continues_like_original(mmap_mode, models, tmp_path):
    for index, (model, X, y) in enumerate(models):
        if isinstance(model, SGDRidge) and model.random_state is not None:
            original = copy.deepcopy(model).set_params(keep_statistics=True)
            joblib.dump(original, tmp_path / str(index))
            loaded = joblib.load(tmp_path / str(index), mmap_mode)
            for estimator in loaded, original:
                with assert_warns_if_approximate(estimator):
                    estimator.partial_fit(X[:9], -y[:9])
            assert_allclose(loaded.coef_, original.coef_, rtol=1e-9, atol=1e-15)


def test_only_public_names_are_saved(models):
    names = set()

    class RecordingUnpickler(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    RecordingUnpickler(io.BytesIO(pickle.dumps([model for model, _, _ in models]))).load()
    package_names = {name for name in names if not name.startswith("numpy.")}
    assert package_names == {"sklearn_sgdridge.SGDRidge", "sklearn_sgdridge.SGDRidgeCV"}


def test_no_training_rows_are_saved(models):
    def collect_arrays(value):
        parts = map(collect_arrays, value.values()) if isinstance(value, dict) else ()
        return [value] if isinstance(value, np.ndarray) else [a for part in parts for a in part]

    for model, X, y in models:
        saved = collect_arrays(model.__getstate__())
        values = np.concatenate([array.ravel() for array in saved])
        assert not np.isin(values, np.append(X[X != 0], y)).any()
        if X.shape == LARGE:
            assert len(values) < len(X) / 4


@pytest.mark.parametrize(("n_repeats", "n_features"), [(1, 300), (20, 300), (20, 5)])
@pytest.mark.parametrize("cv", [None, 2])
def test_path_that_can_span_the_rows_is_saved_only_on_request(cv, n_repeats, n_features):
    X = np.tile(np.random.default_rng(0).random((30, n_features)) < 0.2, (n_repeats, 1))
    search = SGDRidgeClassifierCV(cv=cv).fit(X, np.arange(len(X)) % 10)
    assert hasattr(pickle.loads(pickle.dumps(search)), "coef_path_") == (n_features == 5)
    assert_array_equal(copy.deepcopy(search).coef_path_, search.coef_path_)
    search.set_params(store_coef_path=True)
    assert_array_equal(pickle.loads(pickle.dumps(search)).coef_path_, search.coef_path_)


@pytest.mark.parametrize("name", ["fit", "search", "unfitted"])
def test_newer_format_is_rejected(name, monkeypatch):
    model, newer_version = fit_fixture_models().get(name, SGDRidge()), FORMAT_VERSIONS[-1] + 1
    assert model.__getstate__()["_format_version"] == FORMAT_VERSIONS[-1]
    state = model.__getstate__() | {"_format_version": newer_version}
    with monkeypatch.context() as patch:
        patch.setattr(type(model), "__getstate__", lambda self: state)
        saved = pickle.dumps(model)
    with pytest.raises(
        ValueError, match=f"saved in format {newer_version}.*Upgrade sklearn_sgdridge"
    ):
        pickle.loads(saved)


if __name__ == "__main__":
    for name, model in fit_fixture_models().items():
        with (FIXTURE_DIRECTORY / f"format_{FORMAT_VERSIONS[-1]}_{name}.pickle").open("xb") as file:
            pickle.dump(model, file, protocol=4)
