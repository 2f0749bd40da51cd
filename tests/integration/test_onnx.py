"""Exported graphs, checked by onnx and run by onnxruntime."""

import sys

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

from sklearn_sgdridge import SGDRidge, SGDRidgeClassifier, SGDRidgeClassifierCV, SGDRidgeCV
from sklearn_sgdridge.onnx import to_onnx

from .test_neighbors import (
    FRAME,
    MIXED_FRAME,
    X,
    Y,
    make_one_hot_pipeline,
    make_stacking_regressor,
    y,
)

onnx = pytest.importorskip("onnx")
PREPROCESSING_STEPS = {
    "none": [],
    "scaler": [StandardScaler()],
    "without mean": [StandardScaler(with_mean=False)],
    "without std": [StandardScaler(with_std=False)],
    "nested": ["passthrough", make_pipeline(StandardScaler())],
    "skl2onnx": [MaxAbsScaler()],
}


@pytest.fixture(params=[SGDRidge(2.0), SGDRidgeCV([2.0])], ids=["SGDRidge", "SGDRidgeCV"])
def model(request):
    return clone(request.param)


def require_skl2onnx():
    pytest.importorskip("skl2onnx", exc_type=ImportError)


def run_onnx(model, example, inputs, **options):
    graph = to_onnx(model, example, **options)
    onnx.checker.check_model(graph, full_check=True)
    session = pytest.importorskip("onnxruntime").InferenceSession(
        graph.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    return session.run(None, inputs)


def predict_with_onnx(model, example, inputs, **options):
    return run_onnx(model, example, inputs, **options)[0]


def split_columns(frame):
    return {name: np.asarray(frame[name])[:, None] for name in frame.columns}


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 1e-6), (np.float64, 1e-13)])
@pytest.mark.parametrize("target", [y, Y[:, :1], Y], ids=["vector", "column", "three targets"])
@pytest.mark.parametrize("preprocessing", PREPROCESSING_STEPS)
def test_graph_matches_predict(model, preprocessing, target, dtype, rtol):
    if preprocessing == "skl2onnx":
        require_skl2onnx()
    if steps := PREPROCESSING_STEPS[preprocessing]:
        model = clone(make_pipeline(*steps, model))
    data = X.astype(dtype)
    expected = model.fit(data, target).predict(data).reshape(len(X), -1)
    actual = predict_with_onnx(model, data[:1], {"X": data})
    assert_allclose(actual, expected, rtol=rtol, strict=True)


def test_scaler_with_large_mean_loses_no_precision(model):
    data = X + 1e12
    pipeline = make_pipeline(StandardScaler(), model).fit(data, y)
    actual = predict_with_onnx(pipeline, data, {"X": data})
    assert_allclose(actual[:, 0], pipeline.predict(data), rtol=1e-13)


@pytest.mark.parametrize(
    ("example", "dtype"),
    [(sp.csr_array(X), float), (X.tolist(), float), (X.astype("f4"), "f4"), (X.astype("i8"), "i8")],
    ids=["sparse", "list", "float32", "int64"],
)
def test_example_sets_input_dtype(model, example, dtype):
    data = X.astype(dtype)
    expected = model.set_params(fit_intercept=False).fit(X, Y).predict(data)
    assert_allclose(predict_with_onnx(model, example, {"X": data}), expected, atol=1e-5)


@pytest.mark.parametrize("opset", [9, 15, 21])
def test_target_opset(model, opset):
    model.fit(X, Y)
    assert to_onnx(model, X, target_opset=opset).opset_import[0].version == opset
    assert_allclose(predict_with_onnx(model, X, {"X": X}, target_opset=opset), model.predict(X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("preprocessing", ["none", "scaler"])
def test_frame_gives_one_input_per_column(model, preprocessing, library, dtype):
    frame = FRAME.astype(dtype).astype({"a": "i8"}).assign(b=X[:, 1] > 0)
    frame = frame.rename(columns={"c": "variable", "d": "Cast_0"})  # names inside the graph
    frame = pl.from_pandas(frame) if library == "polars" else frame
    pipeline = clone(make_pipeline(*PREPROCESSING_STEPS[preprocessing], model)).fit(frame, y)
    actual = predict_with_onnx(pipeline, frame, split_columns(frame))
    assert actual.dtype == dtype
    assert_allclose(actual[:, 0], pipeline.predict(frame), rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_column_transformer_with_skl2onnx(model, dtype):
    require_skl2onnx()
    frame = MIXED_FRAME[[*"abc", "town"]].astype(dict.fromkeys("abc", dtype))
    pipeline = make_one_hot_pipeline(model).fit(frame, y)
    actual = predict_with_onnx(pipeline, frame, split_columns(frame))
    assert_allclose(actual[:, 0], pipeline.predict(frame), rtol=1e-6)


def test_stacking_with_skl2onnx(model):
    require_skl2onnx()
    data = X.astype(np.float32)
    stack = make_stacking_regressor(model).fit(data, y)
    actual = predict_with_onnx(stack, data, {"X": data})
    assert_allclose(actual[:, 0], stack.predict(data), rtol=1e-5)


def test_options_are_passed_to_skl2onnx(model):
    require_skl2onnx()
    frame = FRAME.astype({"a": "i8"})
    assert to_onnx(model.fit(frame, y), frame, name="ridge").graph.name == "ridge"
    actual = predict_with_onnx(model, frame, split_columns(frame), name="ridge", target_opset=15)
    assert_allclose(actual[:, 0], model.predict(frame))
    with pytest.raises(ValueError, match="X has 2 features, but the model expects 5"):
        to_onnx(model, X[:, :2], name="ridge")


def test_unfitted_model_is_rejected(model):
    with pytest.raises(NotFittedError):
        to_onnx(model, X)


@pytest.mark.parametrize(
    ("example", "options", "message"),
    [
        (X[:, :2], {}, "X has 2 features, but the model expects 5"),
        (X[0], {}, r"X must have shape \(n_samples, 5\), got \(5,\)"),
        (None, {}, "X must have shape"),
        (FRAME[list("edcba")], {}, r"X has the columns \['e'.*expects \['a'"),
        (FRAME.assign(c="text"), {}, "Input 'c' must be numeric"),
        (X, {"target_opset": 3}, r"target_opset must be from 9 to \d+, got 3"),
    ],
)
def test_invalid_arguments_are_rejected(model, example, options, message):
    with pytest.raises(ValueError, match=message):
        to_onnx(model.fit(FRAME, y), example, **options)


def test_missing_dependency_error_gives_install_command(model, monkeypatch):
    pipeline = make_pipeline(MaxAbsScaler(), model).fit(X, y)
    monkeypatch.setitem(sys.modules, "skl2onnx", None)
    with pytest.raises(ImportError, match="pip install skl2onnx"):
        to_onnx(pipeline, X)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match="pip install onnx"):
        to_onnx(model, X)


@pytest.mark.parametrize("steps", ["none", "scaler", "skl2onnx"])
@pytest.mark.parametrize(
    "labels",
    [
        y > y.mean(),
        np.array(["low", "mid", "top"])[Y.argsort(axis=0)[:, 0] % 3],
        5 * (X[:, 0] > 0),
        (X > 0) * 1,
    ],
    ids=["boolean", "strings", "integers", "multilabel"],
)
@pytest.mark.parametrize("classifier", [SGDRidgeClassifier(), SGDRidgeClassifierCV([2.0])], ids=str)
def test_classifier_outputs_labels_and_decision_values(classifier, labels, steps):
    if steps == "skl2onnx":
        require_skl2onnx()
    data = X.astype(np.float32)
    pipeline = clone(make_pipeline(*PREPROCESSING_STEPS[steps], classifier)).fit(data, labels)
    predicted, values = run_onnx(pipeline, data[:1], {"X": data})
    assert predicted.tolist() == pipeline.predict(data).tolist()
    assert_allclose(values, pipeline.decision_function(data).reshape(len(X), -1), atol=1e-5)
