"""Export to ONNX. The optional dependencies are imported by the call."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from . import SGDRidge, SGDRidgeClassifier, SGDRidgeClassifierCV, SGDRidgeCV, __version__
from ._estimators.device_attributes import get_host_model

__all__ = ["to_onnx"]

_ESTIMATOR_TYPES = (SGDRidge, SGDRidgeCV, SGDRidgeClassifier, SGDRidgeClassifierCV)
# Every operator used here has float64 support and NumPy's broadcasting from this version on.
_MIN_OPSET = 9
# Runtimes lag behind onnx's latest version, which adds nothing that these graphs need.
_DEFAULT_OPSET = 15
_OUTPUT_NAME, _LABEL_NAME = "variable", "label"  # as in skl2onnx


def to_onnx(model: Any, X: Any, *, target_opset: int | None = None, **options: Any) -> Any:
    """Convert a fitted model to ONNX.

    Parameters
    ----------
    model : estimator
        Any estimator of this package, alone or in a Pipeline after a StandardScaler. Any other
        model that contains one needs skl2onnx.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        An example of the input; one row is enough. A DataFrame gives one input of shape
        (n_samples, 1) for each column, by name. Anything else gives one dense input, "X". The
        graph computes in float32 if every floating-point input is float32, and else in float64.
    target_opset : int, default=None
        The version of the ONNX operator set. None is 15, or skl2onnx's default where it is used.
    **options : dict
        Passed to ``skl2onnx.to_onnx``. With any of these, every model needs skl2onnx.

    Returns
    -------
    onnx.ModelProto
        The graph. Its output has shape (n_samples, n_targets), even for one target. For a
        classifier those are the decision values, and an output of labels precedes them.
    """
    check_is_fitted(model)
    if sp.issparse(X):
        X = np.zeros((1, X.shape[1]), X.dtype)
    elif X is not None and not hasattr(X, "columns"):
        X = np.asarray(X)
    *scalers, estimator = map(get_host_model, _list_steps(model))
    if (
        not options
        and isinstance(estimator, _ESTIMATOR_TYPES)
        and all(type(scaler) is StandardScaler for scaler in scalers)
    ):
        opset = _DEFAULT_OPSET if target_opset is None else target_opset
        return _convert_with_onnx(scalers, estimator, X, opset)
    return _convert_with_skl2onnx(model, X, target_opset=target_opset, **options)


def _list_steps(model: Any) -> list[Any]:
    if not isinstance(model, Pipeline):
        return [] if model in (None, "passthrough") else [model]
    return [step for _, child in model.steps for step in _list_steps(child)]


def _list_operations(scalers: list[Any], estimator: Any) -> list[tuple[str, Any]]:
    """Return the (operator, constant operand) pairs that map X to `X @ coef_.T + intercept_`.

    These are core operators: ONNX's own Scaler and LinearRegressor compute in float32 only.
    """
    operations = []
    for scaler in scalers:  # folding the mean into the intercept would cause cancellation
        if scaler.with_mean:
            operations.append(("Sub", scaler.mean_))
        if scaler.with_std:
            operations.append(("Div", scaler.scale_))
    weights, intercept = np.atleast_2d(estimator.coef_).T, np.atleast_1d(estimator.intercept_)
    return [*operations, ("MatMul", weights), ("Add", intercept)]


def _add_label_nodes(classifier: Any, scores: Any, dtype: Any, add_node: Callable[..., Any]) -> Any:
    """Return the labels for `scores`. `add_node(operator, inputs)` also takes arrays as inputs."""
    from onnx import TensorProto

    if classifier._is_multilabel:
        return add_node(
            "Cast", [add_node("Greater", [scores, np.zeros(1, dtype)])], to=TensorProto.INT64
        )
    classes = _get_classes(classifier)
    if classifier.coef_.ndim == 1:
        scores, classes = add_node("Mul", [scores, np.array([-1, 1], dtype)]), classes[[0, -1]]
    return add_node("Gather", [classes, add_node("ArgMax", [scores], axis=1, keepdims=0)])


def _get_classes(classifier: Any) -> Any:
    """Return `classes_` in a dtype that ONNX has: objects for strings."""
    classes = np.array(classifier.classes_.tolist())
    return classes.astype(object) if classes.dtype.kind in "US" else classes


def _select_dtype(input_dtypes: list[Any]) -> type[np.floating]:
    float_sizes = {dtype.itemsize for dtype in map(np.dtype, input_dtypes) if dtype.kind == "f"}
    return np.float32 if float_sizes == {4} else np.float64


def _check_feature_count(actual: int, expected: int) -> None:
    if actual != expected:
        raise ValueError(f"X has {actual} features, but the model expects {expected}.")


def _describe_inputs(X: Any, first_step: Any, n_features: int) -> dict[str, np.dtype[Any]]:
    """Return the dtype of each graph input, by name."""
    if np.ndim(X) != 2:
        raise ValueError(f"X must have shape (n_samples, {n_features}), got {np.shape(X)}.")
    _check_feature_count(X.shape[1], n_features)
    if isinstance(X, np.ndarray):
        dtypes = {"X": X.dtype}
    else:
        names = [str(column) for column in X.columns]
        expected_names = list(getattr(first_step, "feature_names_in_", names))
        if names != expected_names:
            raise ValueError(f"X has the columns {names}, but the model expects {expected_names}.")
        if len(set(names)) < len(names):
            raise ValueError(f"The column names of X must be unique, got {names}.")
        dtypes = {str(column): np.asarray(X[column]).dtype for column in X.columns}
    for name, dtype in dtypes.items():
        if dtype.kind not in "biuf":
            raise ValueError(f"Input {name!r} must be numeric, got dtype {dtype}.")
    return {name: dtype.newbyteorder("=") for name, dtype in dtypes.items()}


def _convert_with_onnx(scalers: list[Any], estimator: Any, X: Any, opset: int) -> Any:
    try:
        from onnx import defs, helper, numpy_helper
    except ImportError as error:
        raise ImportError(f"to_onnx needs onnx (`pip install onnx`): {error}") from error
    max_opset = defs.onnx_opset_version()
    if not _MIN_OPSET <= opset <= max_opset:
        raise ValueError(f"target_opset must be from {_MIN_OPSET} to {max_opset}, got {opset}.")
    n_targets, n_features = np.atleast_2d(estimator.coef_).shape
    input_dtypes = _describe_inputs(X, [*scalers, estimator][0], n_features)
    dtype = _select_dtype(list(input_dtypes.values()))
    nodes: list[Any] = []
    initializers: list[Any] = []
    used_names = set(input_dtypes)

    def reserve_name(name: str) -> str:
        while name in used_names:  # a column can have any name
            name += "_"
        used_names.add(name)
        return name

    def add_constant(value: Any) -> str:
        initializers.append(numpy_helper.from_array(value, reserve_name(f"operand_{len(nodes)}")))
        return str(initializers[-1].name)

    def add_node(operator: str, inputs: list[Any], **attributes: Any) -> str:
        inputs = [value if isinstance(value, str) else add_constant(value) for value in inputs]
        output = reserve_name(f"{operator}_{len(nodes)}")
        nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def declare_tensor(name: str, dtype: Any, *shape: int) -> Any:
        element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(name, element_type, [None, *shape])

    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    columns = [add_node("Cast", [name], to=element_type) for name in input_dtypes]
    value = add_node("Concat", columns, axis=1) if len(columns) > 1 else columns[0]
    for operator, operand in _list_operations(scalers, estimator):
        value = add_node(operator, [value, np.asarray(operand, dtype)])
    nodes[-1].output[0] = output_name = reserve_name(_OUTPUT_NAME)

    columns_per_input = n_features // len(input_dtypes)
    inputs = [declare_tensor(*item, columns_per_input) for item in input_dtypes.items()]
    outputs = [declare_tensor(output_name, dtype, n_targets)]
    if is_classifier(estimator):
        _add_label_nodes(estimator, output_name, dtype, add_node)
        nodes[-1].output[0] = label_name = reserve_name(_LABEL_NAME)
        label_shape = [n_targets] * estimator._is_multilabel
        outputs.insert(0, declare_tensor(label_name, _get_classes(estimator).dtype, *label_shape))
    return helper.make_model_gen_version(
        helper.make_graph(nodes, type(estimator).__name__, inputs, outputs, initializers),
        opset_imports=[helper.make_opsetid("", opset)],
        producer_name=__package__,
        producer_version=__version__,
    )


def _convert_with_skl2onnx(model: Any, X: Any, **options: Any) -> Any:
    try:
        import skl2onnx
    except ImportError as error:
        raise ImportError(
            f"to_onnx needs skl2onnx for this {type(model).__name__} or these options, and it did "
            f"not import: {error}. skl2onnx 1.20 requires scikit-learn 1.9 "
            "(`pip install skl2onnx 'scikit-learn<1.10'`). An estimator alone or after a "
            "StandardScaler is exported without it."
        ) from error
    for estimator_type in _ESTIMATOR_TYPES:
        skl2onnx.update_registered_converter(
            estimator_type,
            estimator_type.__name__,
            _declare_skl2onnx_output,
            _add_skl2onnx_nodes,
            parser=_parse_for_skl2onnx,
        )
    return skl2onnx.to_onnx(model, X, **options)


def _parse_for_skl2onnx(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    """Declare the outputs. skl2onnx's own parser would expect probabilities of a classifier."""
    from skl2onnx import get_model_alias
    from skl2onnx.common.data_types import FloatTensorType

    operator = scope.declare_local_operator(get_model_alias(type(model)), model)
    operator.inputs = inputs
    for name in [_LABEL_NAME] * is_classifier(model) + [_OUTPUT_NAME]:
        operator.outputs.append(
            scope.declare_local_variable(name, FloatTensorType())
        )  # retyped later
    return operator.outputs


def _declare_skl2onnx_output(operator: Any) -> None:
    from skl2onnx.common.data_types import (
        DoubleTensorType,
        FloatTensorType,
        guess_data_type,
        guess_numpy_type,
    )

    n_targets, n_features = np.atleast_2d(operator.raw_operator.coef_).shape
    input_types = [variable.type for variable in operator.inputs]
    column_counts: list[Any] = [
        tensor.shape[-1] if tensor.shape else None for tensor in input_types
    ]
    if all(isinstance(count, int) for count in column_counts):
        _check_feature_count(sum(column_counts), n_features)
    dtype = _select_dtype([guess_numpy_type(input_type) for input_type in input_types])
    output_type = FloatTensorType if dtype is np.float32 else DoubleTensorType
    n_rows, model = operator.inputs[0].get_first_dimension(), operator.raw_operator
    operator.outputs[-1].type = output_type([n_rows, n_targets])
    if is_classifier(model):
        classes = _get_classes(model)
        label_type = type(
            guess_data_type(classes.astype(str) if classes.dtype == object else classes)[0][1]
        )
        operator.outputs[0].type = label_type([n_rows, *[n_targets] * model._is_multilabel])


def _add_skl2onnx_nodes(scope: Any, operator: Any, container: Any) -> None:
    from skl2onnx.algebra import onnx_ops
    from skl2onnx.common.data_types import guess_numpy_type, guess_proto_type

    def add_node(name: str, inputs: list[Any], **attributes: Any) -> Any:
        node_class = getattr(onnx_ops, f"Onnx{name}")
        return node_class(*inputs, op_version=container.target_opset, **attributes)

    model, output = operator.raw_operator, operator.outputs[-1]
    dtype, element_type = guess_numpy_type(output.type), guess_proto_type(output.type)
    columns = [add_node("Cast", [column], to=element_type) for column in operator.inputs]
    value = add_node("Concat", columns, axis=1) if len(columns) > 1 else columns[0]
    for name, operand in _list_operations([], model):
        value = add_node(name, [value, np.array(operand, dtype, order="C")])
    add_node("Identity", [value], output_names=[output]).add_to(scope, container)
    if is_classifier(model):
        labels = _add_label_nodes(model, output, dtype, add_node)
        add_node("Identity", [labels], output_names=operator.outputs[:1]).add_to(scope, container)
