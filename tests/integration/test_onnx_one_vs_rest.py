"""A OneVsRestClassifier of classifiers without probabilities exports right labels, or an error."""

import numpy as np
import pytest
import skl2onnx
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_sgdridge import SGDRidgeClassifier
from sklearn_sgdridge.onnx import to_onnx

from .test_onnx import run_onnx

X = np.random.default_rng(0).normal(size=(120, 4)).astype(np.float32)
MODELS = {
    "alone": OneVsRestClassifier(SGDRidgeClassifier()),
    "in pipeline": make_pipeline(StandardScaler(), OneVsRestClassifier(SGDRidgeClassifier())),
    "of pipeline": OneVsRestClassifier(make_pipeline(StandardScaler(), SGDRidgeClassifier())),
    "of search": OneVsRestClassifier(GridSearchCV(SGDRidgeClassifier(), {"alpha": [1]}, cv=2)),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_labels_are_right_by_default(name, n_classes):
    model = clone(MODELS[name]).fit(X, X[:, :n_classes].argmax(axis=1))
    assert run_onnx(model, X, {"X": X})[0].ravel().tolist() == model.predict(X).tolist()


@pytest.mark.parametrize("name", MODELS)
def test_skl2onnx_rejects_binary_model_without_raw_scores(name):
    model = clone(MODELS[name]).fit(X, X[:, :2].argmax(axis=1))
    with pytest.raises(ValueError, match="raw_scores"):
        skl2onnx.to_onnx(model, X)


def test_multilabel_model_is_rejected():
    model = clone(MODELS["alone"]).fit(X, (X > 0).astype(int))
    with pytest.raises(ValueError, match="multilabel"):
        to_onnx(model, X)
