"""scikit-learn's experimental callbacks, and `verbose`. Each epoch is a subtask."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.callback import with_callbacks
from sklearn.utils.metadata_routing import process_routing

from .._solvers import EpochCallback, EpochRecord, SolverResult
from .._validation import EncodedLabels
from .parameters import validate_parameter
from .sgd_controls import FitArguments

# Takes the function that turns a result into fitted attributes.
type CallbackFactory = Callable[[Callable[[SolverResult], dict[str, Any]]], EpochCallback | None]


class EpochPrinter:
    """The output of `verbose`: the solver that starts, each epoch, and any that took over."""

    solver = ""

    def __call__(
        self, index: int, record: EpochRecord, get_result: Callable[[], SolverResult]
    ) -> bool:
        if not index:
            self.print_solver(get_result().solver)
        line = f"epoch {index:4d}  loss (MSE) {record.mse:.6g}"
        if not np.isnan(record.validation_mse):
            line += f"  validation MSE {record.validation_mse:.6g}"
        print(line, flush=True)
        return False

    def print_solver(self, solver: str) -> None:
        if solver != self.solver:
            print(f'solver "{solver}"', flush=True)
        self.solver = solver


def has_callbacks(model: Any) -> bool:
    return "_skl_callbacks" in vars(model)  # scikit-learn has no public test


def run_with_callbacks(model: Any, method: str, arguments: FitArguments) -> None:
    """Call `model._fit` or `model._partial_fit` with `arguments` and a `CallbackFactory`."""
    printer = EpochPrinter() if validate_parameter(model, "verbose") else None
    if has_callbacks(model):
        _run_tasks(model, method, arguments, printer)
    else:  # the task tree would add a third to a fit on 200 rows
        getattr(model, f"_{method}")(arguments, lambda _: printer)
    if printer:
        printer.print_solver(model.solver_)


@with_callbacks
def _run_tasks(
    model: Any, method: str, arguments: FitArguments, printer: EpochPrinter | None
) -> None:
    begin, end = (
        _get_hook_arguments(model, method, hook, arguments)
        for hook in ("on_fit_task_begin", "on_fit_task_end")
    )
    root = model._init_callback_context(task_name=method, max_subtasks=None)
    root.call_on_fit_task_begin(**begin)

    def create_callback(get_attributes: Callable[[SolverResult], dict[str, Any]]) -> EpochCallback:
        def end_epoch(
            index: int, record: EpochRecord, get_result: Callable[[], SolverResult]
        ) -> bool:
            if printer:
                printer(index, record, get_result)
            # Only now is it known that there was another epoch, so it begins and ends here.
            epoch = root.subcontext(task_name="epoch")
            epoch.call_on_fit_task_begin(**begin)
            attributes = {"reconstruction_attributes": lambda: get_attributes(get_result())}
            return bool(epoch.call_on_fit_task_end(**end, **attributes))

        return end_epoch

    getattr(model, f"_{method}")(arguments, create_callback)
    root.call_on_fit_task_end(**end, reconstruction_attributes={})


def _get_hook_arguments(
    model: Any, method: str, hook: str, arguments: FitArguments
) -> dict[str, Any]:
    X, y, sample_weight = arguments.X, arguments.y, arguments.sample_weight
    y = y.y if isinstance(y, EncodedLabels) else y
    if np.isscalar(sample_weight) and np.shape(y):  # scorers take no single weight for all rows
        sample_weight = np.full(np.shape(y)[0], sample_weight)
    metadata = {} if sample_weight is None else {"sample_weight": sample_weight}
    if get_config()["enable_metadata_routing"]:  # only then can a callback request validation rows
        if arguments.X_val is not None:
            metadata |= {"X_val": arguments.X_val, "y_val": arguments.y_val}
        if metadata:
            metadata = process_routing(model, method, **metadata).callback[hook]
    return {"estimator": model, "X": X, "y": y, "metadata": metadata}
