"""Export to ONNX. Importing this module registers the estimators with skl2onnx."""

from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder
from sklearn.utils.validation import check_is_fitted

from . import SGDRidge, SGDRidgeClassifier, SGDRidgeClassifierCV, SGDRidgeCV, SGDRidgeHuber
from ._data import to_host

try:
    import skl2onnx
    from onnx import TensorProto, defs, helper
    from skl2onnx.common import data_types
    from skl2onnx.operator_converters.one_vs_rest_classifier import convert_one_vs_rest_classifier
except ImportError as error:
    raise ImportError(f"ONNX export needs skl2onnx (`pip install skl2onnx`): {error}") from error

__all__ = ["to_onnx"]

# Every operator used here has float64 support and NumPy's broadcasting from this version on.
_MIN_OPSET = 9
# These need each input under its own name or in its own dtype.
_COLUMN_WISE_TYPES = ColumnTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder
# "zipmap" has no effect: it formats probabilities, and skl2onnx sets it in every Pipeline.
_CLASSIFIER_OPTIONS = {
    name: [False, True]
    for name in ("zipmap", "raw_scores", "nocl", "output_class_labels", "probabilities")
}


def to_onnx(model: Any, X: Any, *, target_opset: int | None = None, **options: Any) -> Any:
    """Convert a fitted model to ONNX.

    Parameters
    ----------
    model : estimator
        Any estimator of this package, alone or inside a model that skl2onnx can convert.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        An example of the input; one row is enough. A DataFrame gives one input of shape
        (n_samples, 1) for each column, by name. Anything else gives one dense input, "X". The
        graph computes in float32 if every floating-point input is float32, and else in float64.
    target_opset : int, default=None
        The version of the ONNX operator set. None is skl2onnx's default.
    **options : dict
        Passed to ``skl2onnx.convert_sklearn``.

    Returns
    -------
    onnx.ModelProto
        The graph. Its output has shape (n_samples, n_targets), even for one target. For a
        classifier those are the decision values, and an output of labels precedes them.
    """
    check_is_fitted(model)
    max_opset = defs.onnx_opset_version()
    if isinstance(target_opset, Integral) and not _MIN_OPSET <= target_opset <= max_opset:
        raise ValueError(
            f"target_opset must be from {_MIN_OPSET} to {max_opset}, got {target_opset}."
        )
    input_types = options.pop("initial_types", None) or _infer_input_types(model, X)
    # skl2onnx rejects a parenthesis in a name, which ONNX allows.
    options["initial_types"] = [(name.replace("(", "%28"), value) for name, value in input_types]
    options.setdefault("name", type(model).__name__)
    options.setdefault("custom_parsers", {type(model): _parse_root_model})
    options.setdefault("custom_conversion_functions", {OneVsRestClassifier: _convert_one_vs_rest})
    graph = skl2onnx.convert_sklearn(model, target_opset=target_opset, **options)
    _restore_input_names(graph.graph, [name for name, _ in input_types])
    if isinstance(target_opset, Integral):
        for opset in graph.opset_import:
            if not opset.domain:  # skl2onnx declares the lowest version that has the operators
                opset.version = target_opset
    return graph


def _restore_input_names(graph: Any, names: list[str]) -> None:
    """Undo the escaping, and skl2onnx's swap of an input's name with an output's equal name."""
    new_names = {}
    for value, name in zip(graph.input, names, strict=True):
        new_names[value.name], new_names[name] = name, value.name
    for value in *graph.input, *graph.output:
        value.name = new_names.get(value.name, value.name)
    for node in graph.node:
        node.input[:] = [new_names.get(name, name) for name in node.input]
        node.output[:] = [new_names.get(name, name) for name in node.output]


def _list_steps(model: Any) -> list[Any]:
    if not isinstance(model, Pipeline):
        return [] if model in (None, "passthrough") else [model]
    return [step for _, child in model.steps for step in _list_steps(child)]


def _get_final_estimator(model: Any) -> Any:
    """Return the estimator whose predictions `model` returns unchanged."""
    if isinstance(model, Pipeline):
        return _get_final_estimator(model[-1])
    if isinstance(model, FrozenEstimator):
        return _get_final_estimator(model.estimator)
    if hasattr(model, "best_estimator_"):
        return _get_final_estimator(model.best_estimator_)
    return model


def _list_one_vs_rest_classifiers(model: Any) -> list[Any]:
    """Return this package's classifiers without probabilities in a OneVsRestClassifier."""
    if not isinstance(model, OneVsRestClassifier):
        return []
    estimators = map(_get_final_estimator, model.estimators_)
    classes = SGDRidgeClassifier | SGDRidgeClassifierCV
    return [e for e in estimators if isinstance(e, classes) and not hasattr(e, "predict_proba")]


def _convert_one_vs_rest(scope: Any, operator: Any, container: Any) -> None:
    """Run skl2onnx's converter on decision values, which it would read as probabilities."""
    for classifier in _list_one_vs_rest_classifiers(operator.raw_operator):
        container.add_options(id(operator.raw_operator), {"raw_scores": True})
        scope.add_options(id(classifier), {"raw_scores": True})
    convert_one_vs_rest_classifier(scope, operator, container)


def _check_one_vs_rest(scope: Any, container: Any) -> None:
    """Raise an error where skl2onnx would compare decision values with 0.5 instead of 0."""
    for model in (operator.raw_operator for operator in scope.operators.values()):
        if not _list_one_vs_rest_classifiers(model):
            continue
        if model.multilabel_:
            raise ValueError(
                "skl2onnx exports wrong labels for a multilabel OneVsRestClassifier without "
                "probabilities. Fit SGDRidgeClassifier on the multilabel y directly."
            )
        if len(model.estimators_) == 1 and not container.get_options(model).get("raw_scores"):
            raise ValueError(
                "skl2onnx would read the decision values of this binary OneVsRestClassifier as "
                "probabilities. Use sklearn_sgdridge.onnx.to_onnx, or set raw_scores=True on it."
            )


def _contains_column_wise_step(model: Any) -> bool:
    parts = [model, *model.get_params().values()]
    return any(isinstance(part, _COLUMN_WISE_TYPES) for part in parts)


def _get_tensor_type(dtype: np.dtype[Any], shape: list[int | None]) -> Any:
    if dtype.kind in "OSU":
        return data_types.StringTensorType(shape)
    [(_, tensor_type)] = data_types.guess_data_type(np.empty(0, dtype.newbyteorder("=")))
    return type(tensor_type)(shape)


def _select_float_type(variables: list[Any]) -> Any:
    """Return the tensor class to compute in: float32 only if every floating-point input is."""
    classes = {type(variable.type) for variable in variables}
    other_floats = {data_types.DoubleTensorType, data_types.Float16TensorType}
    if data_types.FloatTensorType in classes and classes.isdisjoint(other_floats):
        return data_types.FloatTensorType
    return data_types.DoubleTensorType


def _check_feature_count(actual: int, expected: int) -> None:
    if actual != expected:
        raise ValueError(f"X has {actual} features, but the model expects {expected}.")


def _infer_input_types(model: Any, X: Any) -> list[tuple[str, Any]]:
    """Return the name and the tensor type of each graph input."""
    first_step = _list_steps(model)[0]
    n_features = getattr(first_step, "n_features_in_", None)  # a text vectorizer has none
    if not hasattr(X, "columns"):
        if not sp.issparse(X):
            X = np.asarray(to_host(X))
        if n_features is not None:
            if X.ndim != 2:
                raise ValueError(f"X must have shape (n_samples, {n_features}), got {X.shape}.")
            _check_feature_count(X.shape[1], n_features)
        return [("X", _get_tensor_type(X.dtype, [None, *X.shape[1:]]))]

    names = [str(column) for column in X.columns]
    if len(set(names)) < len(names):
        raise ValueError(f"The column names of X must be unique, got {names}.")
    if not isinstance(first_step, ColumnTransformer):  # which can select a subset by name
        _check_feature_count(len(names), n_features or len(names))
        expected_names = list(getattr(first_step, "feature_names_in_", names))
        if names != expected_names:
            raise ValueError(f"X has the columns {names}, but the model expects {expected_names}.")
    return [
        (str(column), _get_tensor_type(np.asarray(X[column]).dtype, [None, 1]))
        for column in X.columns
    ]


def _apply_operator(scope: Any, alias: str, inputs: list[Any], output_type: Any) -> Any:
    """Declare one of skl2onnx's own operators, and return its output."""
    operator = scope.declare_local_operator(alias)
    operator.inputs = inputs
    operator.outputs.append(scope.declare_local_variable(alias, output_type))
    return operator.outputs[0]


def _merge_inputs(scope: Any, inputs: list[Any]) -> list[Any]:
    """Return the inputs as one floating-point matrix.

    skl2onnx's scalers would round separate columns and integers to float32, and reject booleans.
    """
    float_type = _select_float_type(inputs)
    columns = [_apply_operator(scope, "SklearnCast", [x], float_type(x.type.shape)) for x in inputs]
    return [_apply_operator(scope, "SklearnConcat", columns, float_type())]


def _cast_zipmap_inputs(scope: Any) -> None:
    """Round probabilities to float32, the only dtype that ZipMap takes."""
    for operator in list(scope.operators.values()):
        if operator.type == "SklearnZipMap":
            *labels, probabilities = operator.inputs
            float_type = data_types.FloatTensorType([None, None])
            rounded = _apply_operator(scope, "SklearnCast", [probabilities], float_type)
            operator.inputs = [*labels, rounded]
            operator.outputs[-1].type.element_type.value_type = data_types.FloatTensorType([])


def _parse_root_model(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    has_strings = any(isinstance(x.type, data_types.StringTensorType) for x in inputs)
    if not has_strings and not _contains_column_wise_step(model):
        inputs = _merge_inputs(scope, inputs)
    steps = _list_steps(model)  # skl2onnx's parser of a Pipeline rejects "passthrough"
    if is_classifier(model):
        scope.add_options(id(steps[-1]), scope.get_options(model) | scope.get_options(steps[-1]))
    for step in steps:
        inputs = skl2onnx.parse_sklearn_submodel(scope, step, inputs)
    _cast_zipmap_inputs(scope)
    return inputs


def _is_binary(model: Any) -> bool:
    return is_classifier(model) and model.coef_.ndim == 1


def _get_classes(scope: Any, classifier: Any) -> Any:
    """Return the labels in a dtype that ONNX has: objects for strings."""
    classes = np.array(to_host(classifier.classes_).tolist())
    if scope.get_options(classifier).get("nocl"):
        return np.arange(len(classes))
    return classes.astype(object) if classes.dtype.kind in "US" else classes


def _get_weights(model: Any) -> tuple[Any, Any]:
    """Return the weights (n_features, n_outputs) and the intercept (n_outputs,) or (1,)."""
    weights = np.atleast_2d(to_host(model.coef_)).T
    intercept = np.atleast_1d(to_host(model.intercept_))
    if _is_binary(model):  # skl2onnx's meta-estimators read one column for each class
        return np.hstack([-weights, weights]), np.hstack([-intercept, intercept])
    return weights, intercept


def _select_output(scope: Any, model: Any, options: dict[str, Any]) -> str:
    """Return "decision", "probability", or the `method` of a calibrator that reads `model`.

    A meta-estimator gets what it reads in scikit-learn, which prefers `predict_proba`.
    """
    if not hasattr(model, "predict_proba"):
        if options.get("probabilities"):
            raise ValueError(f"probabilities=True needs predict_proba, which this {model!r} lacks.")
        return "decision"
    output = "probability" if options.get("probabilities") else "decision"
    for other in (operator.raw_operator for operator in scope.operators.values()):
        calibrators = (
            other.calibrated_classifiers_ if isinstance(other, CalibratedClassifierCV) else []
        )
        if any(_get_final_estimator(each.estimator) is model for each in calibrators):
            return other.method
        is_meta = isinstance(other, BaseEstimator) and _get_final_estimator(other) is not model
        if is_meta and is_classifier(other) and not options.get("raw_scores"):
            output = "probability"
    return output


def _parse_classifier(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    """Declare the outputs. skl2onnx's own parser would expect probabilities."""
    options = scope.get_options(model)
    operator = scope.declare_local_operator(skl2onnx.get_model_alias(type(model)), model)
    operator.inputs = inputs
    # `_set_output_types` replaces these types.
    labels = scope.declare_local_variable("label", data_types.Int64TensorType())
    scores = scope.declare_local_variable("variable", data_types.FloatTensorType())
    operator.outputs.append(labels)
    has_all_columns = (
        options.get("raw_scores") or _select_output(scope, model, options) != "decision"
    )
    if _is_binary(model) and not has_all_columns:  # one column, as in decision_function
        both_scores = scope.declare_local_variable("scores", data_types.FloatTensorType())
        operator.outputs.append(both_scores)
        extractor = scope.declare_local_operator("SklearnArrayFeatureExtractor")
        extractor.column_indices = [1]
        extractor.inputs.append(both_scores)
        extractor.outputs.append(scores)
    else:
        operator.outputs.append(scores)
    if not options.get("output_class_labels"):
        return [labels, scores]
    constant = scope.declare_local_operator("SklearnClassLabels")
    classes = _get_classes(scope, model)
    if classes.dtype != object:  # the operator takes only strings and integers
        classes = classes.astype(np.int64)
    constant.classes = classes
    classes_type = _get_tensor_type(classes.dtype, [len(classes)])
    constant.outputs.append(scope.declare_local_variable("class_labels", classes_type))
    return [labels, scores, *constant.outputs]


def _set_output_types(operator: Any) -> None:
    model = operator.raw_operator
    n_features, n_outputs = _get_weights(model)[0].shape
    for variable in operator.inputs:
        if isinstance(variable.type, data_types.StringTensorType):
            raise ValueError(f"Input {variable.raw_name!r} must be numeric, got strings.")
    column_counts = [variable.get_second_dimension() for variable in operator.inputs]
    if all(isinstance(count, int) for count in column_counts):
        _check_feature_count(sum(column_counts), n_features)
    n_rows = operator.inputs[0].get_first_dimension()
    operator.outputs[-1].type = _select_float_type(operator.inputs)([n_rows, n_outputs])
    if is_classifier(model):
        shape = [n_rows, n_outputs] if model._is_multilabel else [n_rows]
        classes = _get_classes(operator.scope_inst, model)
        operator.outputs[0].type = _get_tensor_type(classes.dtype, shape)


def _add_nodes(scope: Any, operator: Any, container: Any) -> None:
    """Use core operators: ONNX's LinearRegressor and LinearClassifier compute in float32 only."""

    def add_constant(values: Any) -> str:
        name = scope.get_unique_variable_name("operand")
        tensor_dtype = helper.np_dtype_to_tensor_dtype(values.dtype)
        container.add_initializer(name, tensor_dtype, list(values.shape), values.ravel().tolist())
        return name

    def add_node(op_type: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or scope.get_unique_variable_name(op_type)
        name = scope.get_unique_operator_name(op_type)
        container.add_node(op_type, list(inputs), output, name=name, **attributes)
        return output

    model, output_type = operator.raw_operator, operator.outputs[-1].type
    dtype = data_types.guess_numpy_type(output_type)
    element_type = data_types.guess_proto_type(output_type)
    weights, intercept = (add_constant(values.astype(dtype)) for values in _get_weights(model))
    columns = [add_node("Cast", name, to=element_type) for name in operator.input_full_names]
    product = add_node("MatMul", add_node("Concat", *columns, axis=1), weights)
    scores = values = add_node("Add", product, intercept)
    kind = _select_output(scope, model, scope.get_options(model) | container.get_options(model))
    if kind != "decision":
        logits = add_node("Div", scores, add_constant(np.array([model.temperature_], dtype)))
        values = add_node("Softmax", logits, axis=1)
    if kind in ("sigmoid", "temperature"):  # these calibrate the logits of clipped probabilities
        one, half, eps = (add_constant(np.array([v], dtype)) for v in (1, 0.5, np.finfo(dtype).eps))
        log_complements = add_node("Log", add_node("Max", add_node("Sub", one, values), eps))
        values = add_node("Log", add_node("Max", values, eps))
        if kind == "sigmoid" or _is_binary(model):
            values = add_node("Sub", values, log_complements)
        if kind == "temperature" and _is_binary(model):
            values = add_node("Mul", values, half)
    add_node("Identity", values, output=operator.outputs[-1].full_name)
    if not is_classifier(model):
        return
    _check_one_vs_rest(scope, container)
    labels = operator.outputs[0].full_name
    if model._is_multilabel:
        is_positive = add_node("Greater", scores, add_constant(np.zeros(1, dtype)))
        add_node("Cast", is_positive, output=labels, to=TensorProto.INT64)
        return
    classes = _get_classes(scope, model)
    if _is_binary(model):  # a model of one class has two columns too
        classes = classes[[0, -1]]
    indices = add_node("ArgMax", scores, axis=1, keepdims=0)
    add_node("Gather", add_constant(classes), indices, output=labels)


def _register_converters() -> None:
    for regressor in SGDRidge, SGDRidgeCV, SGDRidgeHuber:
        skl2onnx.update_registered_converter(
            regressor, regressor.__name__, _set_output_types, _add_nodes
        )
    for classifier in SGDRidgeClassifier, SGDRidgeClassifierCV:
        skl2onnx.update_registered_converter(
            classifier,
            classifier.__name__,
            _set_output_types,
            _add_nodes,
            parser=_parse_classifier,
            options=_CLASSIFIER_OPTIONS,
        )


_register_converters()
