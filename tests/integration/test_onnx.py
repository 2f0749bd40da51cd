"""Exported graphs, checked by onnx and run by onnxruntime."""

import numpy as np
import onnx
import polars as pl
import pytest
import scipy.sparse as sp
import skl2onnx
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, StandardScaler

from sklearn_sgdridge import (
    SGDRidge,
    SGDRidgeClassifier,
    SGDRidgeClassifierCV,
    SGDRidgeCV,
    SGDRidgeHuber,
)
from sklearn_sgdridge.onnx import to_onnx

from ..subprocesses import run_python
from .test_neighbors import (
    FRAME,
    MIXED_FRAME,
    X,
    Y,
    make_one_hot_pipeline,
    make_stacking_regressor,
    y,
)

PREPROCESSING_STEPS = {
    "none": [],
    "scaler": [StandardScaler()],
    "without mean": [StandardScaler(with_mean=False)],
    "without std": [StandardScaler(with_std=False)],
    "nested": ["passthrough", make_pipeline(StandardScaler())],
    "max abs": [MaxAbsScaler()],
}
LABELS = {
    "boolean": y > y.mean(),
    "two strings": np.where(y > y.mean(), "high", "low"),
    "three strings": np.array(["low", "mid", "tôp"])[np.digitize(X[:, 0], [-0.5, 0.5])],
    "integers": np.where(X[:, 0] > 0, 5, 0),
    "one class": np.full(len(X), 3),
    "multilabel": (X > 0).astype(int),
}


@pytest.fixture(params=[SGDRidge(2.0), SGDRidgeCV([2.0])], ids=["SGDRidge", "SGDRidgeCV"])
def model(request):
    return clone(request.param)


def run_onnx(model, example, inputs, convert=to_onnx, **options):
    graph = convert(model, example, **options)
    onnx.checker.check_model(graph, full_check=True)
    onnxruntime = pytest.importorskip("onnxruntime")
    session_options = onnxruntime.SessionOptions()
    session_options.intra_op_num_threads = 1  # idle threads spin, which slows other test workers
    session = onnxruntime.InferenceSession(
        graph.SerializeToString(), session_options, providers=["CPUExecutionProvider"]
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


@pytest.mark.parametrize("preprocessing", ["scaler", "max abs"])
@pytest.mark.parametrize("dtype", [np.float64, np.int64])
@pytest.mark.parametrize("is_frame", [False, True])
def test_columns_and_integers_are_scaled_in_float64(model, is_frame, dtype, preprocessing):
    data = (100 * FRAME + 1e12).astype(dtype)
    data = data if is_frame else data.to_numpy()
    inputs = split_columns(data) if is_frame else {"X": data}
    pipeline = clone(make_pipeline(*PREPROCESSING_STEPS[preprocessing], model)).fit(data, y)
    actual = predict_with_onnx(pipeline, data, inputs)
    assert_allclose(actual[:, 0], pipeline.predict(data), rtol=1e-12, strict=True)


@pytest.mark.parametrize(
    ("example", "dtype"),
    [(sp.csr_array(X), float), (X.tolist(), float), (X.astype("f4"), "f4"), (X.astype("i8"), "i8")],
    ids=["sparse", "list", "float32", "int64"],
)
def test_example_sets_input_dtype(model, example, dtype):
    data = X.astype(dtype)
    expected = model.set_params(fit_intercept=False).fit(X, Y).predict(data)
    assert_allclose(predict_with_onnx(model, example, {"X": data}), expected, atol=1e-5)


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "u4", "f2", ">f8"])
def test_other_dtypes_are_computed_in_float64(model, dtype):
    data = abs(X).astype(dtype)
    inputs = {"X": data.astype(data.dtype.newbyteorder("="))}
    actual = predict_with_onnx(model.fit(X, Y), data, inputs)
    assert_allclose(actual, model.predict(data), rtol=1e-12, strict=True)


@pytest.mark.parametrize("opset", [9, 15, 21])
def test_target_opset(model, opset):
    model.fit(X, Y)
    graph = to_onnx(model, X, target_opset=opset)
    assert {entry.version for entry in graph.opset_import if not entry.domain} == {opset}
    assert_allclose(predict_with_onnx(model, X, {"X": X}, target_opset=opset), model.predict(X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("preprocessing", ["none", "scaler"])
def test_frame_gives_one_input_per_column(model, preprocessing, library, dtype):
    frame = FRAME.astype(dtype).astype({"a": "i8"}).assign(b=X[:, 1] > 0)
    frame = frame.rename(columns={"c": "variable", "d": "SklearnCast", "e": "2nd size (cm)"})
    frame = pl.from_pandas(frame) if library == "polars" else frame
    pipeline = clone(make_pipeline(*PREPROCESSING_STEPS[preprocessing], model)).fit(frame, y)
    actual = predict_with_onnx(pipeline, frame, split_columns(frame))
    assert actual.dtype == dtype
    assert_allclose(actual[:, 0], pipeline.predict(frame), rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_column_transformer(model, dtype):
    frame = MIXED_FRAME[[*"abc", "town"]].astype(dict.fromkeys("abc", dtype))
    pipeline = make_one_hot_pipeline(model).fit(frame, y)
    actual = predict_with_onnx(pipeline, frame, split_columns(frame))
    assert_allclose(actual[:, 0], pipeline.predict(frame), rtol=1e-6)


def test_column_transformer_drops_columns(model):
    selector = make_column_transformer((StandardScaler(), ["b", "d"]))
    pipeline = make_pipeline(selector, model).fit(FRAME, y)
    for frame in FRAME, FRAME[["b", "d"]]:
        actual = predict_with_onnx(pipeline, frame, split_columns(frame))
        assert_allclose(actual[:, 0], pipeline.predict(FRAME), rtol=1e-12)


def test_encoder_receives_integers(model):
    data = X.astype(np.int64)
    pipeline = make_pipeline(OneHotEncoder(sparse_output=False), model).fit(data, y)
    actual = predict_with_onnx(pipeline, data, {"X": data})
    assert_allclose(actual[:, 0], pipeline.predict(data), rtol=1e-5)


def test_vectorizer_receives_text(model):
    texts = np.array(["red car", "blue car", "red bus", "green bus"], object)
    pipeline = make_pipeline(CountVectorizer(lowercase=False), model).fit(texts, y[:4])
    actual = predict_with_onnx(pipeline, texts, {"X": texts})
    assert_allclose(actual[:, 0], pipeline.predict(texts), rtol=1e-5)


def test_stacking(model):
    data = X.astype(np.float32)
    stack = make_stacking_regressor(model).fit(data, y)
    actual = predict_with_onnx(stack, data, {"X": data})
    assert_allclose(actual[:, 0], stack.predict(data), rtol=1e-5)


def test_options_are_passed_to_skl2onnx(model):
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
        (FRAME[list("aacde")], {}, "The column names of X must be unique"),
        (FRAME.assign(c="text"), {}, "Input 'c' must be numeric"),
        (X, {"target_opset": 3}, r"target_opset must be from 9 to \d+, got 3"),
    ],
)
def test_invalid_arguments_are_rejected(model, example, options, message):
    with pytest.raises(ValueError, match=message):
        to_onnx(model.fit(FRAME, y), example, **options)


def test_missing_dependency_error_gives_install_command():
    code = """
        import sys
        sys.modules["skl2onnx"] = None
        try:
            import sklearn_sgdridge.onnx
        except ImportError as error:
            print(error)
    """
    assert "pip install skl2onnx" in run_python(code)


def test_import_registers_converters():
    code = """
        import numpy as np, skl2onnx, sklearn_sgdridge.onnx
        X = np.eye(3)
        graph = skl2onnx.to_onnx(sklearn_sgdridge.SGDRidge().fit(X, X[0]), X).graph
        print(graph.output[0].name)
    """
    assert run_python(code) == "variable"


@pytest.mark.parametrize("preprocessing", ["none", "scaler"])
def test_skl2onnx_converts_regressor(model, preprocessing):
    pipeline = clone(make_pipeline(*PREPROCESSING_STEPS[preprocessing], model)).fit(X, Y)
    actual = predict_with_onnx(pipeline, X, {"X": X}, convert=skl2onnx.to_onnx)
    assert_allclose(actual, pipeline.predict(X), rtol=1e-12, strict=True)


@pytest.fixture(params=[SGDRidgeClassifier(), SGDRidgeClassifierCV([2.0])], ids=str)
def classifier(request):
    return clone(request.param)


def assert_classifier_outputs(model, data, outputs):
    labels, values = outputs
    assert labels.tolist() == model.predict(data).tolist()
    expected = model.decision_function(data).reshape(len(data), -1)
    assert_allclose(values, expected, atol=50 * np.finfo(data.dtype).eps, strict=True)


@pytest.mark.parametrize("convert", [to_onnx, skl2onnx.to_onnx], ids=["to_onnx", "skl2onnx"])
@pytest.mark.parametrize(("steps", "dtype"), [("none", "f8"), ("scaler", "f8"), ("max abs", "f4")])
@pytest.mark.parametrize("labels", LABELS)
def test_classifier_outputs_labels_and_decision_values(classifier, labels, steps, dtype, convert):
    data = X.astype(dtype)
    if PREPROCESSING_STEPS[steps]:
        classifier = clone(make_pipeline(*PREPROCESSING_STEPS[steps], classifier))
    classifier.fit(data, LABELS[labels])
    outputs = run_onnx(classifier, data[:1], {"X": data}, convert)
    assert_classifier_outputs(classifier, data, outputs)


@pytest.mark.parametrize("convert", [to_onnx, skl2onnx.to_onnx], ids=["to_onnx", "skl2onnx"])
@pytest.mark.parametrize("zipmap", [False, True])
@pytest.mark.parametrize("key", ["none", "name", "pipeline id", "classifier id", "class"])
def test_zipmap_option_keeps_outputs(classifier, key, zipmap, convert):
    pipeline = make_pipeline(MaxAbsScaler(), classifier).fit(X, LABELS["two strings"])
    options = {
        "none": {"zipmap": zipmap},
        "name": {f"{pipeline.steps[-1][0]}__zipmap": zipmap},
        "pipeline id": {id(pipeline): {"zipmap": zipmap}},
        "classifier id": {id(classifier): {"zipmap": zipmap}},
        "class": {type(classifier): {"zipmap": zipmap}},
    }[key]
    outputs = run_onnx(pipeline, X, {"X": X}, convert, options=options)
    assert_classifier_outputs(pipeline, X, outputs)


@pytest.mark.parametrize("labels", ["boolean", "two strings", "integers"])
def test_other_classifier_options(classifier, labels):
    pipeline = make_pipeline(MaxAbsScaler(), classifier).fit(X, LABELS[labels])
    values = pipeline.decision_function(X)
    options = {"raw_scores": True, "output_class_labels": True}
    _, scores, classes = run_onnx(pipeline, X, {"X": X}, options=options)
    assert_allclose(scores, np.column_stack([-values, values]))
    assert classes.tolist() == classifier.classes_.tolist()
    indices, _ = run_onnx(pipeline, X, {"X": X}, options={"nocl": True})
    assert classifier.classes_[indices].tolist() == pipeline.predict(X).tolist()


def test_columns_can_have_output_names(classifier):
    frame = FRAME.rename(columns={"a": "label", "b": "variable", "c": "scores", "d": "operand"})
    classifier.fit(frame, LABELS["two strings"])
    labels, values = run_onnx(classifier, frame, split_columns(frame))
    assert labels.tolist() == classifier.predict(frame).tolist()
    assert_allclose(values[:, 0], classifier.decision_function(frame))


@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
@pytest.mark.parametrize("labels", ["integers", "two strings", "three strings"])
@pytest.mark.parametrize(
    ("wrapper", "dtype"), [("none", "f4"), ("none", "f8"), ("pipeline", "f8"), ("frozen", "f8")]
)
def test_calibrated_classifier_outputs_probabilities(wrapper, dtype, labels, method):
    data, labels, classifier = X.astype(dtype), LABELS[labels], SGDRidgeClassifier()
    if wrapper == "pipeline":
        classifier = make_pipeline(StandardScaler(), classifier)
    if wrapper == "frozen":
        classifier = FrozenEstimator(classifier.fit(data, labels))
    model = CalibratedClassifierCV(classifier, method=method, cv=2).fit(data, labels)
    predicted, probabilities = run_onnx(model, data, {"X": data}, options={"zipmap": False})
    assert_allclose(probabilities, model.predict_proba(data), atol=1e-4 if dtype == "f4" else 1e-10)
    # Isotonic calibration gives ties, which rounding decides.
    assert predicted.tolist() == model.classes_[probabilities.argmax(axis=1)].tolist()


def test_calibrated_classifier_on_frame_has_zipmap_by_default(classifier):
    calibrated = CalibratedClassifierCV(classifier, cv=2)
    model = make_pipeline(StandardScaler(), calibrated).fit(FRAME, LABELS["two strings"])
    _, rows = run_onnx(model, FRAME, split_columns(FRAME))
    assert_allclose([row["low"] for row in rows], model.predict_proba(FRAME)[:, 1], atol=1e-6)


@pytest.mark.parametrize("labels", ["integers", "three strings"])
@pytest.mark.parametrize(
    "model",
    [
        GridSearchCV(SGDRidgeClassifier(), {"alpha": [1, 2]}, cv=2),
        OneVsRestClassifier(SGDRidgeClassifier()),
        StackingClassifier([("ridge", SGDRidgeClassifier())], cv=2),
        StackingClassifier([("ridge", SGDRidgeClassifier())], SGDRidgeClassifier(), cv=2),
    ],
    ids=["search", "one vs rest", "stacking", "final estimator"],
)
def test_meta_classifier_outputs_labels(model, labels):
    data = X.astype(np.float32)
    model = clone(model).fit(data, LABELS[labels])
    options = {"zipmap": False, "raw_scores": isinstance(model, OneVsRestClassifier)}
    predicted, _ = run_onnx(model, data, {"X": data}, options=options)
    assert predicted.ravel().tolist() == model.predict(data).tolist()


@pytest.mark.parametrize("model", [SGDRidgeHuber(), SGDRidge(standardize=True)], ids=repr)
def test_huber_and_standardized_models(model):
    model = clone(model).fit(X, y)
    assert_allclose(predict_with_onnx(model, X[:1], {"X": X})[:, 0], model.predict(X))


SEARCH = SGDRidgeClassifierCV([2.0])
PROBABILISTIC_MODELS = {
    "alone": SEARCH,
    "pipeline": make_pipeline(StandardScaler(), SEARCH),
    "stacking": StackingClassifier([("ridge", SEARCH)], cv=2),
    "stacked pipeline": StackingClassifier(
        [("ridge", make_pipeline(MaxAbsScaler(), SEARCH))], cv=2
    ),
    "final estimator": StackingClassifier([("ridge", SGDRidgeClassifier())], SEARCH, cv=2),
    "voting": VotingClassifier(
        [("a", SEARCH), ("b", SEARCH)], voting="soft", flatten_transform=False
    ),
    "one vs rest": OneVsRestClassifier(SEARCH),
    "bagging": BaggingClassifier(SEARCH, 3, random_state=0),
    "calibrated": CalibratedClassifierCV(SEARCH, cv=2),
    "isotonic": CalibratedClassifierCV(SEARCH, method="isotonic", cv=2),
    "temperature": CalibratedClassifierCV(SEARCH, method="temperature", cv=2),
    "calibrated pipeline": CalibratedClassifierCV(make_pipeline(MaxAbsScaler(), SEARCH), cv=2),
}


@pytest.mark.parametrize("labels", ["integers", "three strings"])
@pytest.mark.parametrize("name", PROBABILISTIC_MODELS)
def test_probabilities_match_predict_proba(name, labels):
    data = X.astype(np.float32)
    model = clone(PROBABILISTIC_MODELS[name]).fit(data, LABELS[labels])
    requests = {
        "alone": {"probabilities": True},
        "pipeline": {SGDRidgeClassifierCV: {"probabilities": True}},
    }
    options = requests.get(name, {"zipmap": False})
    predicted, probabilities = run_onnx(model, data, {"X": data}, options=options)
    assert_allclose(probabilities, model.predict_proba(data), atol=1e-4)
    assert predicted.ravel().tolist() == model.classes_[probabilities.argmax(axis=1)].tolist()


def test_probabilities_need_predict_proba():
    with pytest.raises(ValueError, match="needs predict_proba"):
        to_onnx(SGDRidgeClassifier().fit(X, y > 0), X, options={"probabilities": True})
