"""Tensors of every installed array API library, on each device that is present."""

import pickle
import subprocess
import sys
import threading
import tracemalloc
from contextlib import nullcontext
from functools import partial
from importlib.util import find_spec
from unittest.mock import Mock

import array_api_strict
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import estimator_checks_generator

from sklearn_sgdridge import SGDRidge, SGDRidgeClassifier, SGDRidgeClassifierCV, SGDRidgeCV
from sklearn_sgdridge._data import (
    EXACT_GRAM,
    NO_TARGETS,
    DeviceArray,
    GramSpec,
    LocalMatrix,
    is_on_device,
    to_host,
)
from sklearn_sgdridge._data.device import array as device_array
from sklearn_sgdridge._data.device import block as device_block
from sklearn_sgdridge._data.device import fused_support
from sklearn_sgdridge._data.local_matrix import select_block_class
from sklearn_sgdridge.inference import summarize_coefficients
from tests.reference import compute_relative_error, make_regression_data, solve_reference

from ...covering import mark_exhaustive

ESTIMATORS = [SGDRidge(), SGDRidgeCV(), SGDRidgeClassifier(), SGDRidgeClassifierCV()]


def get_converter(library):
    """Return a function from NumPy arrays to tensors, or skip if it cannot run here."""
    if library == "strict":  # this device, like a GPU, refuses an implicit conversion to NumPy
        return partial(array_api_strict.asarray, device=array_api_strict.Device("device1"))
    if library == "cupy":
        cupy = pytest.importorskip("cupy")
        return cupy.asarray if cupy.cuda.is_available() else pytest.skip("needs a GPU")
    torch = pytest.importorskip("torch")
    if library == "torch-cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return partial(torch.tensor, device=library.removeprefix("torch-"))


@pytest.fixture(params=["strict", "torch-cpu", "torch-cuda", "cupy"])
def to_tensor(request):
    return get_converter(request.param)


@pytest.fixture(autouse=True)
def enable_dispatch(monkeypatch):
    """Also lower the size limits, so that small data takes several tiles and a device Cholesky."""
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    monkeypatch.setattr(device_block, "MIN_TILE_VALUES", 2**15)
    monkeypatch.setattr(device_block, "MIN_DEVICE_GRAM_SIZE", 16)
    with config_context(array_api_dispatch=True):
        yield


@pytest.fixture
def transfer_sizes(monkeypatch):
    """Record the number of values in each transfer from a device to the host."""
    sizes = []

    def record_transfer(values):
        if device_array.is_tensor(values):
            sizes.append(int(np.prod(values.shape)))
        return to_host(values)

    for name, module in list(sys.modules.items()):
        if name.startswith("sklearn_sgdridge") and vars(module).get("to_host") is to_host:
            monkeypatch.setattr(module, "to_host", record_transfer)
    return sizes


def make_weights(n_samples):
    return np.random.default_rng(1).integers(0, 4, n_samples) * 0.7


def assert_exact(model, X, y, sample_weight=None):
    options = model.penalty_factor, model.fit_intercept, getattr(model, "positive", False)
    alpha = getattr(model, "alpha_", None) or model.alpha
    coef, intercept = solve_reference(X, y, alpha, sample_weight, *options)
    assert compute_relative_error(X, to_host(model.coef_), coef) < 2e-6
    assert_allclose(to_host(model.intercept_), intercept, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("solver", ["auto", "direct", "cg", "svrg"])
@pytest.mark.parametrize(
    ("shape", "n_targets", "is_weighted", "dtype"),
    [
        ((4000, 8), None, False, np.float32),
        ((2500, 20), 3, True, np.float64),
        ((600, 140), None, True, np.float32),
        ((30, 120), 2, True, np.float64),
    ],
)
def test_fit_is_exact(to_tensor, solver, shape, n_targets, is_weighted, dtype):
    X, y = make_regression_data(*shape, n_targets)
    X, weights = X.astype(dtype), make_weights(len(X)) if is_weighted else None
    tensor = to_tensor(X)
    model = SGDRidge(10.0, solver=solver, random_state=0)
    model.fit(tensor, to_tensor(y), None if weights is None else to_tensor(weights))
    assert_exact(model, X, y, weights)
    assert solver in ("auto", model.solver_)
    predictions = model.predict(tensor)
    for values in model.coef_, model.intercept_, predictions:
        assert is_on_device(values, tensor)
        assert values.dtype == tensor.dtype
    expected = X @ to_host(model.coef_).T + to_host(model.intercept_)
    assert_allclose(to_host(predictions), expected, atol=1e-3)
    assert_array_equal(to_host(tensor), X)


@pytest.mark.parametrize(
    "parameters",
    [
        {"fit_intercept": False},
        {"positive": True},
        {"penalty_factor": np.arange(20.0)},
        {"alpha": np.arange(1.0, 31.0)},
        {"half_life": 100, "keep_statistics": True},
    ],
    ids=lambda parameters: next(iter(parameters)),
)
def test_parameters_match_numpy(to_tensor, parameters):
    X, y = make_regression_data(400, 20, np.size(parameters.get("alpha", [1, 1])))
    model, expected = SGDRidge(**parameters).fit(to_tensor(X), y), SGDRidge(**parameters).fit(X, y)
    assert_allclose(to_host(model.coef_), expected.coef_, atol=1e-8)
    assert model.score(to_tensor(X), to_tensor(y)) == pytest.approx(expected.score(X, y))


@pytest.mark.parametrize("case", ["offset", "collinear", "duplicate", "polynomial", "integer"])
def test_hard_input_is_exact(to_tensor, case):
    X, y = make_regression_data(700, 20)
    X, alpha = {
        "offset": ((X + 1e4).astype(np.float32), 1.0),
        "collinear": (X[:, :1] + 1e-5 * X, 1e-9),
        "duplicate": (np.hstack([X, X[:, :2]]), 0.0),
        "polynomial": (np.vander(np.linspace(1, 2, 700), 8)[:, :-1], 0.0),
        "integer": ((5 * X).astype(np.int16), 1.0),
    }[case]
    assert_exact(SGDRidge(alpha).fit(to_tensor(X), to_tensor(y)), X, y)


@pytest.mark.parametrize("spec", [None, EXACT_GRAM, GramSpec(3)], ids=str)
def test_statistics_match_host_block(to_tensor, spec):
    X, Y = make_regression_data(6000, 18, 2)
    weights = make_weights(len(X))
    expected = LocalMatrix(X, Y, weights, True).center(EXACT_GRAM).statistics
    matrix = LocalMatrix(DeviceArray(to_tensor(X)), DeviceArray(to_tensor(Y)), weights, True)
    statistics = matrix.center(spec).statistics
    for name in "total_weight", "mean", "sum_squares", "cross_products":
        assert_allclose(getattr(statistics, name), getattr(expected, name), rtol=1e-9)
    if spec is not None:  # 2,000 buckets estimate each eigenvalue to about 2 * sqrt(18 / 2000)
        ratios = np.linalg.eigvals(np.linalg.solve(expected.gram, statistics.gram))
        assert_allclose(ratios, 1, atol=1e-10 if spec == EXACT_GRAM else 0.3)


@pytest.mark.parametrize("solver", ["direct", "cg", "svrg"])
def test_rows_stay_on_device(to_tensor, transfer_sizes, solver):
    X, y = make_regression_data(4000, 20)
    model = SGDRidge(solver=solver, keep_statistics=True).fit(to_tensor(X), to_tensor(y))
    model.partial_fit(to_tensor(X[:100]), to_tensor(y[:100])).predict(to_tensor(X))
    assert 0 < max(transfer_sizes) <= 22**2
    assert sum(transfer_sizes) < X.size / 10


@pytest.mark.parametrize(
    ("shape", "parameters"),
    [
        ((300, 20), {"alpha_per_target": True, "store_cv_results": True}),
        ((300, 20), {"scale_alpha": False, "fit_intercept": False}),
        ((30, 20), {}),  # some leverages are 1
        ((20, 60), {"penalty_factor": np.arange(60.0)}),
        ((300, 20), {"cv": 3}),
        ((100, 5), {"cv": 2, "scoring": "neg_mean_absolute_error"}),
        ((100, 5), {"scoring": "neg_mean_absolute_error"}),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:The best alpha")
def test_search_matches_numpy(to_tensor, shape, parameters):
    X, y = make_regression_data(*shape, 2)
    weights, search = make_weights(len(X)), SGDRidgeCV([0.01, 1, 100], **parameters)
    model = clone(search).fit(to_tensor(X), to_tensor(y), to_tensor(weights))
    for name, expected in vars(search.fit(X, y, weights)).items():
        if isinstance(expected, np.ndarray) and name.endswith("_"):
            assert is_on_device(getattr(model, name), to_tensor(X))
            assert_allclose(to_host(getattr(model, name)), expected, rtol=1e-6, atol=1e-8)


def test_leave_one_out_keeps_rows_on_device(to_tensor, transfer_sizes):
    X, y = make_regression_data(1000, 40)
    SGDRidgeCV([1.0]).fit(to_tensor(X), to_tensor(y))
    assert 0 < sum(transfer_sizes) < X.size / 10


@pytest.mark.parametrize("estimator", [SGDRidgeClassifier, SGDRidgeClassifierCV])
@pytest.mark.parametrize("kind", ["binary", "strings", "multilabel", "sparse_targets"])
def test_classifier_matches_numpy(to_tensor, monkeypatch, estimator, kind):
    monkeypatch.setattr("sklearn_sgdridge._data.class_targets.MAX_DENSE_VALUES", 1000)
    X, Y = make_regression_data(200, 20, 20)
    Y = (Y - Y.mean(axis=0)) / Y.std(axis=0)
    y = {
        "binary": (Y[:, 0] > 0) * 5,
        "strings": np.array(["a", "b", "c"])[Y[:, :3].argmax(axis=1)],
        "multilabel": (Y[:, :3] > 0) * 1,
        "sparse_targets": np.arange(200) % 20,
    }[kind]
    tensor, labels = to_tensor(X), y if kind == "strings" else to_tensor(y)
    model = estimator(class_weight="balanced").fit(tensor, labels)
    expected = clone(model).fit(X, y)
    assert_allclose(to_host(model.coef_), expected.coef_, atol=1e-8)
    assert type(model.classes_) is type(model.predict(tensor)) is type(labels)
    assert_array_equal(to_host(model.predict(tensor)), expected.predict(X))
    assert model.score(tensor, labels) == pytest.approx(expected.score(X, y))


def test_classifier_stream_ends_at_fit(to_tensor):
    X, y, model = make_regression_data(90, 4)[0], np.arange(90) % 3, SGDRidgeClassifier()
    for rows in slice(40), slice(40, 90):
        model.partial_fit(to_tensor(X[rows]), to_tensor(y[rows]), to_tensor(np.arange(3)))
    assert_allclose(to_host(model.coef_), SGDRidgeClassifier().fit(X, y).coef_)


def test_standard_errors_match_numpy(to_tensor):
    X, y = make_regression_data(100, 20)
    expected = SGDRidge(keep_statistics=True).fit(X, y)
    model = clone(expected).fit(to_tensor(X), to_tensor(y))
    std = model.predict(to_tensor(X), return_std=True)[1]
    assert is_on_device(std, to_tensor(X))
    assert_allclose(to_host(std), expected.predict(X, return_std=True)[1])
    table = summarize_coefficients(model)
    assert_allclose(table["coef"], summarize_coefficients(expected)["coef"])


def test_stream_ends_at_fit(to_tensor):
    X, y = make_regression_data(300, 70)
    weights, model = make_weights(len(X)), SGDRidge()
    model.partial_fit(X[:20], y[:20], weights[:20])  # buffered on the host
    for rows in slice(20, 21), slice(21, 150), slice(150, 300):
        model.partial_fit(to_tensor(X[rows]), to_tensor(y[rows]), to_tensor(weights[rows]))
    assert is_on_device(model.coef_, to_tensor(X))
    assert_exact(model, X, y, weights)


def test_stream_after_iterative_fit_warns(to_tensor):
    X, y = map(to_tensor, make_regression_data(4000, 20))
    model = SGDRidge(solver="cg", random_state=0).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="approximate"):
        assert model.partial_fit(X, y).solver_ == "approximate"


def test_warm_start_reads_device_coefficients(to_tensor):
    X, y = map(to_tensor, make_regression_data(4000, 20))
    model = SGDRidge(solver="cg", warm_start=True, random_state=0).fit(X, y)
    n_iter = model.n_iter_
    assert model.fit(X, y).n_iter_ < n_iter


def test_saved_model_holds_no_tensor(to_tensor):
    X, y = make_regression_data(200, 20)
    model = SGDRidge(keep_statistics=True).fit(to_tensor(X[:100]), to_tensor(y[:100]))
    saved = pickle.dumps(model)
    assert not any(name in saved for name in (b"array_api", b"torch", b"cupy", b"DeviceArray"))
    loaded, expected = pickle.loads(saved), to_host(model.predict(to_tensor(X)))
    assert_allclose(loaded.predict(X), expected)
    assert_allclose(to_host(loaded.predict(to_tensor(X))), expected)
    assert_exact(loaded.partial_fit(X[100:], y[100:]), X, y)


def test_saved_parameters_hold_no_nested_tensor(to_tensor):
    X, labels = make_regression_data(60, 3)[0], np.arange(60) % 2
    model = SGDRidgeClassifier(class_weight={0: to_tensor(np.array(2.0))})
    saved = pickle.dumps(model.fit(to_tensor(X), labels))
    assert not any(name in saved for name in (b"array_api", b"torch", b"cupy"))
    assert pickle.loads(saved).class_weight == {0: 2.0}


def test_pipeline_matches_numpy(to_tensor):
    X, y = make_regression_data(100, 5)
    pipeline = make_pipeline(MinMaxScaler(), SGDRidgeCV())
    predictions = clone(pipeline).fit(to_tensor(X), to_tensor(y)).predict(to_tensor(X))
    assert_allclose(to_host(predictions), pipeline.fit(X, y).predict(X))


def test_onnx_export_reads_device_model(to_tensor):
    pytest.importorskip("skl2onnx")
    from onnx.reference import ReferenceEvaluator

    from sklearn_sgdridge.onnx import to_onnx

    X, y = make_regression_data(30, 3)
    model = SGDRidge().fit(to_tensor(X), y)
    evaluator = ReferenceEvaluator(to_onnx(model, X))
    (predictions,) = evaluator.run(None, {evaluator.input_names[0]: X})
    assert_allclose(predictions.ravel(), to_host(model.predict(to_tensor(X))))


def test_search_accepts_splits_on_device(to_tensor):
    X, y = make_regression_data(60, 3)
    split, search = (np.arange(40), np.arange(40, 60)), partial(SGDRidgeCV, [1.0])
    model = search(cv=[tuple(map(to_tensor, split))]).fit(to_tensor(X), y)
    assert model.best_score_ == pytest.approx(search(cv=[split]).fit(X, y).best_score_)


def test_device_model_predicts_dask_array(to_tensor):
    dask_array = pytest.importorskip("dask.array")
    X, y = make_regression_data(60, 3)
    model = SGDRidge().fit(to_tensor(X), y)
    with config_context(array_api_dispatch=False):
        assert_allclose(model.predict(dask_array.from_array(X)).compute(), model.predict(X))


def test_targets_follow_x(to_tensor):
    X, y = make_regression_data(50, 3)
    model = SGDRidge().fit(to_tensor(X), y.tolist())
    assert is_on_device(model.coef_, to_tensor(X))
    with config_context(array_api_dispatch=False):
        assert_allclose(model.predict(X), SGDRidge().fit(X, y).predict(X))
    assert type(model.fit(X, to_tensor(y), to_tensor(np.ones(50))).coef_) is np.ndarray


@pytest.mark.parametrize(
    ("parameters", "change", "message"),
    [
        ({"solver": "sgd"}, {}, 'Use solver="auto", "cg", "svrg" or "direct"'),
        ({"solver": "sdca"}, {}, 'Use solver="auto", "cg", "svrg" or "direct"'),
        ({}, {"X": np.full((30, 2), np.nan)}, "X contains NaN"),
        ({}, {"y": np.full(30, -np.inf)}, "y contains infinity"),
        ({}, {"X": np.full((30, 2), np.inf), "sample_weight": np.arange(30.0)}, "X contains inf"),
        ({}, {"X": np.ones(30)}, "X must have shape"),
        ({}, {"X": np.ones((30, 0))}, "X must have shape"),
        ({}, {"X": np.ones((30, 2), complex)}, "Complex data"),
        ({}, {"y": np.ones(29)}, "inconsistent numbers of samples"),
        ({}, {"sample_weight": -np.ones(30)}, "Negative values"),
    ],
)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_invalid_input_leaves_model_unchanged(to_tensor, method, parameters, change, message):
    arguments = dict(zip("Xy", make_regression_data(30, 2), strict=True))
    model = SGDRidge().fit(*map(to_tensor, arguments.values())).set_params(**parameters)
    coef, tensors = model.coef_, {name: to_tensor(x) for name, x in (arguments | change).items()}
    if method == "partial_fit" and parameters == {"solver": "sdca"}:  # a stream stays exact
        assert model.partial_fit(**tensors).solver_ == "direct"
        return
    with pytest.raises(ValueError, match=message):
        getattr(model, method)(**tensors)
    assert model.coef_ is coef


def test_predict_rejects_nan_and_wrong_width(to_tensor):
    model = SGDRidge().fit(*map(to_tensor, make_regression_data(30, 2)))
    with pytest.raises(ValueError, match="X contains NaN"):
        model.predict(to_tensor(np.array([[0, np.nan]])))
    with pytest.raises(ValueError, match="X has 3 features"):
        model.predict(to_tensor(np.ones((1, 3))))


def test_hashed_gram_needs_no_item_assignment(monkeypatch):
    """JAX arrays are immutable."""
    X, Y = (DeviceArray(get_converter("strict")(x)) for x in make_regression_data(6001, 18, 2))
    monkeypatch.delattr(type(X.tensor), "__setitem__")
    assert LocalMatrix(X, Y, None, True).center(GramSpec(3)).statistics.gram.shape == (18, 18)


def test_wide_stream_is_rejected(to_tensor):
    with pytest.raises(ValueError, match="partial_fit on a device takes 4096 features"):
        SGDRidge().partial_fit(to_tensor(np.ones((2, 5000))), np.ones(2))


@pytest.fixture
def jax():
    """Set x64 for all threads, which `jax.enable_x64` does not, and restore it afterwards."""
    jax = pytest.importorskip("jax")
    original = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", False)
    yield jax
    jax.config.update("jax_enable_x64", original)


@pytest.fixture(params=["strict", *mark_exhaustive("jax")])
def to_float32_device(request):
    """Return a converter to a device without float64."""
    if request.param == "jax":
        return request.getfixturevalue("jax").numpy.asarray
    return partial(array_api_strict.asarray, device=array_api_strict.Device("no_float64"))


def make_float32_data():
    """Return X, and a y that serves as targets and as labels."""
    X = np.random.default_rng(0).normal(size=(40, 3)).astype(np.float32)
    return X, np.digitize(X[:, 0], [-0.5, 0.5]).astype(np.float32)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_fit_rejects_device_without_float64(to_float32_device, estimator):
    X, y = make_float32_data()
    tensor = to_float32_device(X)
    advice = "jax_enable_x64" if "jax" in type(tensor).__module__ else "Move X to the CPU"
    with pytest.raises(ValueError, match=f"has no float64.*{advice}"):
        clone(estimator).fit(tensor, y)
    if hasattr(estimator, "partial_fit"):
        with pytest.raises(ValueError, match=f"has no float64.*{advice}"):
            clone(estimator).fit(X, y).partial_fit(tensor, y)


@pytest.mark.filterwarnings("ignore:The best alpha", "error:.*float64")
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_predict_on_device_without_float64(to_float32_device, estimator, dtype):
    X, y = make_float32_data()
    X = (4 * X).astype(dtype)
    model, tensor = clone(estimator).fit(X.astype(float), y.astype(float)), to_float32_device(X)
    for method in {"predict", "decision_function"} & set(dir(model)):
        values = getattr(model, method)(tensor)
        assert is_on_device(values, tensor)
        assert_allclose(to_host(values), getattr(model, method)(X), atol=1e-5)
    score = model.score(tensor, to_float32_device(y), to_float32_device(y + 1))
    assert score == pytest.approx(model.score(X, y, y + 1), rel=1e-5)


def test_std_and_nan_check_on_device_without_float64(to_float32_device):
    X, y = make_float32_data()
    model = SGDRidge(keep_statistics=True).fit(X.astype(float), y)
    _, std = model.predict(to_float32_device(X), return_std=True)
    assert_allclose(to_host(std), model.predict(X, return_std=True)[1], rtol=1e-5)
    X[0, 0] = np.nan
    with pytest.raises(ValueError, match="X contains NaN"):
        model.predict(to_float32_device(X))


@pytest.mark.filterwarnings("ignore:The best alpha", "error:.*float64")
@pytest.mark.parametrize(
    "estimator", [*ESTIMATORS, SGDRidgeCV(cv=2), SGDRidgeClassifierCV(cv=2)], ids=str
)
def test_targets_and_weights_from_device_without_float64(to_float32_device, estimator):
    X, y = make_float32_data()
    targets, weights = to_float32_device(y), to_float32_device(y + 1)
    model, expected = clone(estimator).fit(X, targets, weights), clone(estimator).fit(X, y, y + 1)
    if hasattr(estimator, "partial_fit"):
        model.partial_fit(X, targets, sample_weight=weights)
        expected.partial_fit(X, y, sample_weight=y + 1)
    assert_array_equal(model.coef_, expected.coef_, strict=True)
    assert model.score(X, targets, weights) == pytest.approx(expected.score(X, y, y + 1))


@pytest.fixture(params=["strict", "jax"])
def to_immutable_tensor(request, monkeypatch):
    """Return a converter to float64 tensors whose host copies are read-only."""
    if request.param == "jax":
        jax = request.getfixturevalue("jax")
        jax.config.update("jax_enable_x64", True)
        return jax.numpy.asarray
    from_dlpack = np.from_dlpack

    def export_read_only(*args, **kwargs):
        values = from_dlpack(*args, **kwargs)
        values.flags.writeable = False
        return values

    monkeypatch.setattr(np, "from_dlpack", export_read_only)
    return get_converter("strict")


@pytest.mark.filterwarnings("ignore:The best alpha")
@pytest.mark.parametrize(
    ("estimator", "shape"),
    [(SGDRidge(), (12, 20)), (SGDRidgeClassifier(), (12, 20)), (SGDRidgeCV([1], cv=2), (40, 3))],
    ids=str,
)
def test_immutable_arrays_match_numpy(to_immutable_tensor, estimator, shape):
    X, y = make_regression_data(*shape)[0], np.arange(shape[0]) % 2
    model = clone(estimator).fit(to_immutable_tensor(X), to_immutable_tensor(y))
    assert_allclose(to_host(model.coef_), clone(estimator).fit(X, y).coef_, atol=1e-6)


def test_torch_gradients_are_ignored_and_sparse_tensors_rejected():
    X, y = make_regression_data(30, 2)
    tensor = get_converter("torch-cpu")(X, requires_grad=True)
    assert_exact(SGDRidge().fit(tensor, y), X, y)
    with pytest.raises(TypeError, match="sparse tensor"):
        SGDRidge().fit(tensor.to_sparse(), y)


@pytest.mark.parametrize(
    ("estimator", "check"),
    [
        pytest.param(*pair, id=f"{type(estimator).__name__}-{index}")
        for estimator in ESTIMATORS
        for index, pair in enumerate(estimator_checks_generator(estimator))
        if "array_api" in repr(pair[1])
    ],
)
def test_scikit_learn_check_passes(estimator, check):
    if "cuda" in repr(check):  # it would not skip for a CUDA build of PyTorch without a GPU
        get_converter("torch-cuda")
    check(clone(estimator))


def test_numpy_fit_imports_no_array_library():
    code = (
        "import sys, sklearn_sgdridge as s; s.SGDRidge().fit([[0], [1]], [0, 1]).predict([[2]]);"
        "sys.exit(bool({'array_api_compat', 'torch', 'cupy', 'triton'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.fixture
def to_fused_tensor(monkeypatch):
    """Return a converter to tensors that the kernels read. Without a GPU they are interpreted."""
    torch = pytest.importorskip("torch")
    if find_spec("triton") is None:  # importing it would fix the mode
        pytest.skip("needs Triton")
    monkeypatch.delenv("SKLEARN_SGDRIDGE_TRITON", raising=False)
    monkeypatch.setattr(fused_support, "has_failed", threading.Event())
    monkeypatch.setattr(fused_support, "MIN_FUSED_VALUES", 0)
    if torch.cuda.is_available():
        return get_converter("torch-cuda")
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    monkeypatch.setattr(fused_support, "_is_triton_device", lambda _: True)
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(
        torch.cuda, "get_device_properties", lambda _: Mock(multi_processor_count=1)
    )
    return get_converter("torch-cpu")


@pytest.mark.parametrize(
    ("n_features", "dtype", "is_weighted"), [(33, np.float64, True), (132, np.float32, False)]
)
def test_fused_kernels_match_portable_passes(to_fused_tensor, n_features, dtype, is_weighted):
    X, y = make_regression_data(203, n_features)
    X, Y = (DeviceArray(to_fused_tensor(x)) for x in ((X + 100).astype(dtype), y[:, None]))
    weights, V = make_weights(len(X)) if is_weighted else None, np.ones((1, n_features))
    fused_class = select_block_class(X, Y)
    assert fused_class.__name__ == "FusedBlock"
    outputs = []
    for block_class in fused_class, device_block.DeviceBlock:
        block = block_class(X, Y, weights, range(len(X)))
        statistics = block.compute_statistics(True, GramSpec(6))
        block = block.center(statistics)
        outputs.append([statistics.mean, statistics.sum_squares, statistics.cross_products])
        outputs[-1] += [statistics.gram, block.compute_sketch(9, seed=0)]
        for targets in NO_TARGETS, np.array([0]):
            outputs[-1] += block.compute_normal_product(V, targets)
    for actual, expected in zip(*outputs, strict=True):
        assert_allclose(actual, expected, rtol=1e-9, atol=1e-9)
    assert not fused_support.has_failed.is_set()


def test_environment_variable_disables_fused_kernels(to_fused_tensor, monkeypatch):
    monkeypatch.setenv("SKLEARN_SGDRIDGE_TRITON", "0")
    X = DeviceArray(to_fused_tensor(np.ones((50, 40))))
    assert select_block_class(X, np.ones((50, 1))) is device_block.DeviceBlock


@pytest.mark.parametrize("n_samples", [300, 6000])
@pytest.mark.parametrize("module", [None, Mock(spec=[])], ids=["missing", "failing"])
def test_fit_is_portable_if_triton_fails(to_fused_tensor, module, n_samples, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn_sgdridge._data.device.fused_kernels", module)
    X, y = make_regression_data(n_samples, 33)
    model = SGDRidge(solver="cg", random_state=0).fit(to_fused_tensor(X), to_fused_tensor(y))
    assert_exact(model, X, y)
    assert fused_support.has_failed.is_set()


@pytest.mark.parametrize("solver", ["cg", "svrg"])
@pytest.mark.parametrize("n_features", [33, 260])
@pytest.mark.usefixtures("to_fused_tensor")
def test_fused_fit_is_exact(solver, n_features):
    to_tensor = get_converter("torch-cuda")
    X, y = make_regression_data(30_001, n_features)
    X = (X + 100).astype(np.float32)
    assert_exact(SGDRidge(solver=solver, random_state=0).fit(to_tensor(X), to_tensor(y)), X, y)
    assert not fused_support.has_failed.is_set()


@pytest.mark.parametrize(
    "model", [SGDRidge(solver="direct"), SGDRidge(solver="cg"), SGDRidgeCV([1])]
)
def test_extra_memory_is_below_quarter_of_x(model):
    """array-api-strict allocates through NumPy, which tracemalloc observes."""
    X = np.random.default_rng(0).random((30_000, 60), np.float32)
    X, y = map(get_converter("strict"), (X, X[:, 0] + X[:, 1] ** 2))
    model = clone(model).set_params(random_state=0)
    model.fit(X[:100, :], y[:100])  # imports modules
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 4 * X.size / 4


@pytest.mark.parametrize("solver", ["direct", "cg"])
@pytest.mark.parametrize("n_targets", [1, 3])
def test_extra_gpu_memory_is_below_quarter_of_x(solver, n_targets):
    get_converter("torch-cuda")
    import torch

    generator = torch.Generator("cuda").manual_seed(0)
    X = torch.randn(1_000_000, 200, device="cuda", generator=generator)
    y = X[:, :n_targets] + 1
    torch.cuda.reset_peak_memory_stats()
    baseline = torch.cuda.memory_allocated()
    SGDRidge(solver=solver, random_state=0).fit(X, y).predict(X)
    assert torch.cuda.max_memory_allocated() - baseline < X.nbytes / 4


def test_fitted_arrays_are_accepted_as_parameters(to_tensor):
    X, Y = map(to_tensor, make_regression_data(100, 5, 2))
    search = SGDRidgeCV(alpha_per_target=True).fit(X, Y)
    model = SGDRidge(search.alpha_, penalty_factor=to_tensor(np.ones(5))).fit(X, Y)
    assert_allclose(to_host(model.coef_), to_host(search.coef_), rtol=1e-5)
    assert_allclose(to_host(SGDRidgeCV(search.alphas_).fit(X, Y).alphas_), to_host(search.alphas_))
    assert not any(name in pickle.dumps(model) for name in (b"array_api", b"torch", b"cupy"))
