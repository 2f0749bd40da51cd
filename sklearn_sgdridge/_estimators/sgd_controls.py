"""The parameters and `fit` arguments that only SGD has, and the start of any iterative solver."""

from collections.abc import Iterable
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from .._data import DesignMatrix, LocalMatrix, check_finite, find_strata, to_host
from .._solvers import SolverConfig, SolverResult, check_solver_supported
from .._types import Array
from .._validation import EncodedLabels, validate_against_model, validate_targets
from .convergence_warning import warn_at_caller
from .parameters import SGD_CONTROLS, get_changed_parameters
from .training_data import TrainingData

SCHEDULE_CONTROLS = "learning_rate_schedule", "power_t"


class FitArguments(NamedTuple):
    """The arguments of `fit` or `partial_fit`, as the caller gave them."""

    X: Any
    y: Any
    sample_weight: Any = None
    coef_init: Any = None
    intercept_init: Any = None
    X_val: Any = None
    y_val: Any = None


def warn_ignored_by_fit(model: Any, config: SolverConfig, has_validation: bool) -> None:
    controls = get_changed_parameters(model, SGD_CONTROLS)
    if config.solver != "sgd":
        if config.solver == "svrg":
            controls.pop("batch_size", None)
        return warn_ignored(controls, f'by solver="{model.solver}". Use solver="sgd"')
    _warn_ignored_schedule(controls, config)
    if "validation_fraction" in controls and not config.early_stopping:
        warn_ignored(["validation_fraction"], "without early stopping. Set early_stopping=True")
    elif "validation_fraction" in controls and has_validation:
        warn_ignored(["validation_fraction"], "with X_val. Omit X_val and y_val")


def warn_ignored_by_stream(model: Any, config: SolverConfig, is_exact: bool) -> None:
    if not (controls := get_changed_parameters(model, SGD_CONTROLS)):
        return
    stopping = {"early_stopping", "validation_fraction", "n_iter_no_change"}
    if config.learning_rate_schedule == "adaptive":
        stopping.add("learning_rate_schedule")
    warn_ignored(sorted(stopping & controls.keys()), "by partial_fit. Use fit")
    names = [name for name in controls if name not in stopping]
    if not is_exact and "shuffle" in names:
        names.remove("shuffle")
    if "learning_rate" not in controls:
        warn_ignored(
            names, 'by partial_fit with learning_rate="auto". Set learning_rate to a number'
        )
    elif config.solver != "sgd":
        warn_ignored(names, f'by solver="{config.solver}". Use solver="sgd"')
    else:
        _warn_ignored_schedule(controls, config)


def _warn_ignored_schedule(controls: dict[str, Any], config: SolverConfig) -> None:
    if config.learning_rate is None:
        names = [name for name in SCHEDULE_CONTROLS if name in controls]
        warn_ignored(names, 'with learning_rate="auto". Set learning_rate to a number')
    elif "power_t" in controls and config.learning_rate_schedule != "invscaling":
        warn_ignored(["power_t"], 'by this schedule. Set learning_rate_schedule="invscaling"')


def warn_ignored(names: Iterable[str], reason: str) -> None:
    for name in names:
        warn_at_caller(f"{name} is ignored {reason}, or leave {name} at its default.", UserWarning)


def split_validation_rows(
    model: Any, matrix: DesignMatrix, config: SolverConfig
) -> tuple[DesignMatrix, DesignMatrix]:
    """Return `matrix` with zero weight on a random fraction of its rows, and a copy of those."""
    check_solver_supported(matrix.shape, config)
    matrix = matrix.require_row_access()
    weights = np.ones(len(matrix.Y)) if matrix.weights is None else matrix.weights.copy()
    if not len(rows := np.flatnonzero(weights)):
        matrix.center().check_total_weight()
    fraction, candidates = model.validation_fraction, config.random.rng.permutation(rows)
    n_validation = ceil(fraction * len(rows))
    if n_validation == len(rows):
        raise ValueError(
            f"validation_fraction={fraction:g} leaves none of the n_samples={len(rows)} rows of "
            "nonzero weight to train on. Lower it, or pass X_val and y_val."
        )
    if is_classifier(model):
        rows = np.sort(_select_stratified_rows(matrix.Y, candidates, n_validation))
    else:
        rows = np.sort(candidates[:n_validation])
    validation = LocalMatrix(matrix.X[rows], matrix.Y[rows], weights[rows], matrix.fit_intercept)
    weights[rows] = 0
    return matrix.with_weights(weights), validation.center()


def _select_stratified_rows(Y: Any, shuffled_rows: Array, count: int) -> Array:
    """Return about `count` rows, in proportion to the classes, and never all rows of a class."""
    strata = find_strata(Y)[shuffled_rows]
    order = np.argsort(strata, kind="stable")
    is_spare = np.append(False, np.diff(strata[order]) == 0)
    if not is_spare.any():
        raise ValueError(
            "early_stopping=True has no row to hold out, since each class has only one of nonzero "
            "weight. Pass X_val and y_val."
        )
    spare_rows = shuffled_rows[order[is_spare]]
    positions = (np.arange(count) + 0.5) * len(spare_rows) / count
    return spare_rows[np.unique(positions.astype(int))]


def prepare_validation_data(
    model: Any, data: TrainingData, arguments: FitArguments
) -> DesignMatrix | None:
    """Return `X_val` and `y_val`, checked against the training data's features and targets."""
    if arguments.X_val is None and arguments.y_val is None:
        return None
    if arguments.X_val is None or arguments.y_val is None:
        raise ValueError("X_val and y_val must be passed together.")
    reference = object.__new__(type(model))
    vars(reference).update(data.features)
    try:
        X = validate_against_model(reference, arguments.X_val)
        if isinstance(arguments.y, EncodedLabels):
            y = arguments.y.encoding.encode(arguments.y_val, None, X.shape[0])[0]
        else:
            y = validate_targets(arguments.y_val, X.shape[0])
        validation = LocalMatrix.from_arrays(X, y, None, data.matrix.fit_intercept).center()
    except ValueError as error:
        raise ValueError(f"Invalid X_val or y_val: {error}") from error
    if (n_targets := validation.shape.n_targets) != data.matrix.shape.n_targets:
        raise ValueError(f"y_val has {n_targets} targets, but y has {data.matrix.shape.n_targets}.")
    return validation


def build_start(
    matrix: DesignMatrix, arguments: FitArguments, warm_start: SolverResult | None
) -> SolverResult | None:
    """Return `coef_init` and `intercept_init`. A missing one is the warm start's, or zero."""
    if arguments.coef_init is None and arguments.intercept_init is None:
        return warm_start
    d, k = matrix.shape.n_features, matrix.shape.n_targets
    start = warm_start or SolverResult(np.zeros((k, d)), intercept=np.zeros(k))
    coef, intercept = start.coef, start.intercept
    if arguments.coef_init is not None:
        coef = _validate_initial_value(arguments.coef_init, "coef_init", (k, d))
    if arguments.intercept_init is not None:
        intercept = _validate_initial_value(arguments.intercept_init, "intercept_init", (k,))
        if intercept.any() and not matrix.fit_intercept:
            raise ValueError("intercept_init must be zero or None with fit_intercept=False.")
    return SolverResult(coef, intercept=intercept)


def _validate_initial_value(value: Any, name: str, shape: tuple[int, ...]) -> Array:
    """Return a float64 copy of `shape`, whose first axis, for the targets, `value` may omit."""
    try:
        array = np.asarray(to_host(value)).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers.") from error
    if array.shape not in (shape, shape[1:]):
        raise ValueError(f"{name} must have shape {shape[1:]} or {shape}, not {array.shape}.")
    check_finite(array.ravel(), name)
    return np.broadcast_to(array, shape).copy()
