"""KeyboardInterrupt during a fit leaves the model, the data and the thread limits unchanged."""

import sys
from contextlib import contextmanager

import numpy as np
import pytest
from sklearn.callback import FitCallback
from threadpoolctl import threadpool_limits

from ..fitted_models import FIT_MODES, assert_unchanged, make_fitted_model
from ..input_formats import FORMS, LARGE, SMALL, make_integer_data


@contextmanager
def trace_calls(callback):
    """Pass the frame of each Python call in this thread to `callback`.

    Python raises a pending KeyboardInterrupt on function entry, so a callback that raises it
    simulates Ctrl-C at a reproducible point.
    """
    previous = sys.gettrace()
    sys.settrace(lambda frame, event, argument: callback(frame))
    try:
        yield
    finally:
        sys.settrace(previous)


def is_in_package(frame, package):
    return frame.f_globals.get("__name__", "").startswith(package)


def list_numerical_functions(fit_mode, X, y):
    """Return the code of each function that a fit calls with an ndarray, in order of first call."""
    functions = {}

    def record_call(frame):
        if is_in_package(frame, "sklearn_sgdridge") and any(
            isinstance(value, np.ndarray) for value in frame.f_locals.values()
        ):
            functions[frame.f_code] = None

    make_fitted_model(fit_mode, X.shape[1])[1](X, y)  # compiles the kernels
    _, fit = make_fitted_model(fit_mode, X.shape[1])
    with trace_calls(record_call):
        fit(X, y)
    return list(functions)


def assert_interrupt_has_no_side_effects(fit, X, y, should_interrupt):
    """Interrupt `fit`, a bound method, at the first frame for which `should_interrupt` is true."""

    def interrupt(frame):
        if should_interrupt(frame):
            raise KeyboardInterrupt

    with (
        assert_unchanged(fit.__self__, X, y),
        pytest.raises(KeyboardInterrupt),
        trace_calls(interrupt),
    ):
        fit(X, y)


@pytest.mark.parametrize("fit_mode", FIT_MODES)
@pytest.mark.parametrize("input_format", ["row-major", "csr"])
def test_interrupt_from_first_to_last_stage_of_a_fit(input_format, fit_mode):
    X, y = make_integer_data((2 * LARGE[0], LARGE[1]))  # large enough for two threads
    X = FORMS[input_format](X)
    _, fit = make_fitted_model(fit_mode, X.shape[1])
    with threadpool_limits(2):
        functions = list_numerical_functions(fit_mode, X, y)
        for index in np.linspace(0, len(functions) - 1, 7, dtype=int):
            assert_interrupt_has_no_side_effects(
                fit, X, y, lambda frame, code=functions[index]: frame.f_code is code
            )


def test_interrupt_while_thread_limits_are_read():
    X, y = make_integer_data(LARGE)
    _, fit = make_fitted_model("auto", X.shape[1])
    assert_interrupt_has_no_side_effects(
        fit, X, y, lambda frame: is_in_package(frame, "threadpoolctl")
    )


class EpochInterrupter(FitCallback):
    """Raise KeyboardInterrupt at the end of epoch number `epoch`."""

    def __init__(self, epoch):
        self.remaining_epochs = epoch

    def setup(self, estimator, context):
        pass

    def teardown(self, estimator, context):
        pass

    def on_fit_task_begin(self, estimator, context):
        pass

    def on_fit_task_end(self, estimator, context):
        self.remaining_epochs -= context.task_name == "epoch"
        if not self.remaining_epochs:
            raise KeyboardInterrupt


@pytest.mark.parametrize("solver", ["svrg", "sdca", "sgd"])
def test_interrupt_after_three_epochs_of_a_warm_start(solver):
    model = make_fitted_model(solver)[0].set_params(warm_start=True, tol=0, max_iter=10)
    # vars() includes the warm-start state, which pickling the model omits.
    with assert_unchanged(model, vars(model)):
        with pytest.raises(KeyboardInterrupt):
            model.set_callbacks(EpochInterrupter(3)).fit(*make_integer_data(SMALL))
        model.set_callbacks()
