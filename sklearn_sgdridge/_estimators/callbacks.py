"""scikit-learn's experimental callbacks, and `verbose`. Each epoch is a subtask."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.callback import with_callbacks
from sklearn.utils.metadata_routing import MetadataRouter, process_routing

from .._data.labels import EncodedLabels
from .._runtime.progress import ProgressReporter, print_progress
from .._solvers import EpochCallback, SolverResult
from .._solvers.result import EpochRecord
from .parameters import validate_parameter
from .sgd_controls import FitArguments

# Takes the function that turns a result into fitted attributes.
type CallbackFactory = Callable[[Callable[[SolverResult], dict[str, Any]]], EpochCallback | None]


def run_with_callbacks(model: Any, method: str, arguments: FitArguments) -> None:
    """Call `model._fit` or `model._partial_fit` with `arguments` and a `CallbackFactory`."""
    if not validate_parameter(model, "verbose"):
        return _run_tasks(model, method, arguments)
    with ProgressReporter(f"{type(model).__name__}.{method}"):
        _run_tasks(model, method, arguments)


def _run_tasks(model: Any, method: str, arguments: FitArguments) -> None:
    fit = getattr(model, f"_{method}")
    # scikit-learn has no public test for callbacks. Its task tree, built regardless, would add a
    # third to a fit on 200 rows.
    if "_skl_callbacks" not in vars(model):
        return fit(arguments, lambda _: _print_epoch if model.verbose else None)
    X, y, sample_weight = arguments[:3]
    y = y.y if isinstance(y, EncodedLabels) else y
    if np.isscalar(sample_weight) and np.shape(y):  # scorers take no single weight for all rows
        sample_weight = np.full(np.shape(y)[0], sample_weight)
    begin, end = (
        {
            "estimator": model,
            "X": X,
            "y": y,
            "metadata": _route_metadata(model, method, hook, sample_weight),
        }
        for hook in ("on_fit_task_begin", "on_fit_task_end")
    )

    @with_callbacks
    def run_tasks(model: Any) -> None:
        root = model._init_callback_context(task_name=method, max_subtasks=None)
        root.call_on_fit_task_begin(**begin)

        def create_callback(
            get_attributes: Callable[[SolverResult], dict[str, Any]],
        ) -> EpochCallback:
            def end_epoch(
                index: int, record: EpochRecord, get_result: Callable[[], SolverResult]
            ) -> bool:
                if model.verbose:
                    _print_epoch(index, record, get_result)
                # Only now is it known that there was another epoch, so it begins and ends here.
                epoch = root.subcontext(task_name="epoch")
                epoch.call_on_fit_task_begin(**begin)
                attributes = {"reconstruction_attributes": lambda: get_attributes(get_result())}
                return bool(epoch.call_on_fit_task_end(**end, **attributes))

            return end_epoch

        fit(arguments, create_callback)
        root.call_on_fit_task_end(**end, reconstruction_attributes={})

    run_tasks(model)


def _route_metadata(model: Any, method: str, hook: str, sample_weight: Any) -> dict[str, Any]:
    """From scikit-learn 1.10, routing rejects weights that no callback has requested."""
    if sample_weight is None:
        return {}
    is_routing = get_config()["enable_metadata_routing"]
    if is_routing and isinstance(model.get_metadata_routing(), MetadataRouter):
        return process_routing(model, method, sample_weight=sample_weight).callback[hook]
    return {"sample_weight": sample_weight}


def _print_epoch(index: int, record: EpochRecord, get_result: Callable[[], SolverResult]) -> bool:
    line = f"epoch {index:4d}  loss (MSE) {record.mse:.6g}"
    if not np.isnan(record.validation_mse):
        line += f"  validation MSE {record.validation_mse:.6g}"
    print_progress(line)
    return False
