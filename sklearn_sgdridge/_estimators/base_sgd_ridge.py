"""The steps of `fit` and `partial_fit`, from the arguments to the fitted attributes."""

from contextlib import nullcontext
from typing import Any

import numpy as np
from sklearn.callback import CallbackSupportMixin

from .._data import to_host
from .._runtime import ThreadPoolContext
from .._solvers import SolverResult, solve_ridge
from .._streaming import (
    Chunk,
    DeferredSolve,
    GramStream,
    StreamSettings,
    append_stream_record,
    build_chunk_record,
    build_fit_history,
    check_gram_size,
    forget_old_rows,
    needs_curvature,
    start_stream_from_fit,
    update_stream,
)
from .._validation import is_dask, validate_against_model
from .callbacks import CallbackFactory, has_callbacks
from .convergence_warning import warn_at_caller, warn_unless_converged
from .device_attributes import check_same_device, get_device_attributes
from .parameters import (
    FIT_SELECTORS,
    STREAM_SELECTORS,
    build_solver_config,
    validate_alphas,
    validate_parameter,
)
from .sgd_controls import (
    FitArguments,
    build_start,
    prepare_validation_data,
    split_validation_rows,
    warn_ignored,
    warn_ignored_by_fit,
    warn_ignored_by_stream,
)
from .streaming_model import SOLVED_ATTRIBUTES, OutputFormat, StreamingModel, get_run_attributes
from .training_data import TrainingData, count_input_values, prepare_training_data


class BaseSGDRidge(CallbackSupportMixin, StreamingModel):
    solver: str

    def _fit(self, arguments: FitArguments, create_callback: CallbackFactory) -> None:
        X, y, sample_weight = arguments.X, arguments.y, arguments.sample_weight
        with ThreadPoolContext(count_input_values(X, y)):
            data = prepare_training_data(
                X, y, sample_weight, validate_parameter(self, "fit_intercept")
            )
            validation = prepare_validation_data(self, data, arguments)
            settings = self._get_settings(data, X, FIT_SELECTORS)
            # Callbacks can score the validation rows, whichever solver runs.
            is_validation_used = settings.config.solver == "sgd" or has_callbacks(self)
            warn_ignored_by_fit(self, settings.config, validation is not None)
            if validation is not None and not is_validation_used:
                warn_ignored(["X_val"], f'by solver="{self.solver}". Use solver="sgd"')
            n_features, n_targets = data.matrix.shape.n_features, data.matrix.shape.n_targets
            if make_exact := validate_parameter(self, "keep_statistics") is True:
                check_gram_size(n_features)
            config = settings.config
            if needs_curvature(n_features):
                config = config._replace(keep_curvature=True)
            is_warm = validate_parameter(self, "warm_start")
            start = self._get_start(n_targets, n_features) if is_warm else None
            start = build_start(data.matrix, arguments, start)

            def get_attributes(result: SolverResult) -> dict[str, Any]:
                return data.features | self._get_linear_attributes(result, data.dtype, data.y_ndim)

            matrix = forget_old_rows(data.matrix, settings.half_life)
            if config.early_stopping and validation is None:
                matrix, validation = split_validation_rows(self, matrix, config)
            if validation is not None and config.solver == "sgd":
                config = config._replace(validation=validation)
            result = solve_ridge(
                matrix, settings.alphas, config, start, create_callback(get_attributes)
            )
            attributes = get_attributes(result) | get_run_attributes(result)
            attributes["history_"] = build_fit_history(result.history)
            attributes["_stream"] = start_stream_from_fit(matrix, result, settings, make_exact)
            attributes["_warm_start"] = result.dual_coef, result.plan_index
        warn_unless_converged(result, config)
        self._commit(attributes, removed=("_deferred", "_output"))

    def _partial_fit(self, arguments: FitArguments, create_callback: CallbackFactory) -> None:
        X, y, sample_weight = arguments.X, arguments.y, arguments.sample_weight
        if is_dask(X):
            raise ValueError("partial_fit takes chunks in memory. Pass Dask collections to fit.")
        fit_intercept = validate_parameter(self, "fit_intercept")
        keep_statistics = validate_parameter(self, "keep_statistics")
        # A callback may read the model, which must be solved before its stream changes in place.
        # An assigned attribute is where steps at a numeric rate continue.
        must_solve = has_callbacks(self) or "coef_" in vars(self) or "intercept_" in vars(self)
        model = self._solve_deferred() if must_solve else self._get_latest()
        stream = previous = vars(model).get("_stream")
        was_read = "_deferred" in vars(self) and self._deferred.was_read
        check_same_device(self, X, "partial_fit")
        data = prepare_training_data(
            X if stream is None else validate_against_model(self, X),
            y,
            sample_weight,
            fit_intercept,
        )
        matrix = data.matrix.require_row_access()
        n_features, n_targets = matrix.shape.n_features, matrix.shape.n_targets
        if stream is not None:
            data = model._match_fitted_model(data)
            data.features.update(get_device_attributes(matrix.X))
        settings = self._get_settings(data, X, STREAM_SELECTORS)
        callback = create_callback(
            lambda result: (
                data.features | self._get_linear_attributes(result, data.dtype, data.y_ndim)
            )
        )
        chunk = Chunk(matrix.X, matrix.Y, matrix.weights)
        records, solved_model = model._get_stream_history()
        with stream.undo_on_error() if stream else nullcontext(), ThreadPoolContext(chunk.X.size):
            stream, result = update_stream(
                stream,
                chunk,
                settings,
                keep_statistics is True,
                was_read,
                lambda: model._resume_sgd(n_targets, n_features),
            )
            warn_ignored_by_stream(self, settings.config, isinstance(stream, GramStream))
            if stream.is_estimate:
                warn_at_caller(
                    "partial_fit continues from an estimate of the fitted rows' Gram matrix, so "
                    "the result is approximate. Fit with keep_statistics=True to continue exactly."
                )
            record = build_chunk_record(stream, previous, chunk, solved_model)
            records = append_stream_record(records, record, len(chunk.Y))
            output = OutputFormat(
                data.dtype, data.y_ndim, n_targets, fit_intercept, settings.config
            )
            deferred = DeferredSolve(stream, records, solved_model, output.build_attributes)
            if callback is not None:
                stream, result = (stream, result) if result else stream.solve()
                latest = result.history[-1]._replace(validation_mse=record.validation_mse)
                callback(0, latest, lambda: result)
            if result is None:
                attributes = {"_stream": stream, "_deferred": deferred, "_output": output}
                removed: tuple[str, ...] = (*SOLVED_ATTRIBUTES, "_sgd_state")
            else:
                attributes, removed = deferred.complete(stream, result), ("_deferred", "_output")
            self._commit(data.features | attributes, removed=(*removed, "_warm_start"))

    def _get_settings(
        self, data: TrainingData, X: Any, selectors: dict[str, str]
    ) -> StreamSettings:
        return StreamSettings(
            validate_alphas(self, data.matrix.shape.n_targets),
            build_solver_config(self, data.features, X, selectors),
            data.matrix.fit_intercept,
            validate_parameter(self, "half_life"),
        )

    def _match_fitted_model(self, data: TrainingData) -> TrainingData:
        """Check a later chunk's targets, and give it the fitted model's features and precision."""
        if (output := vars(self).get("_output")) is None:
            coef = np.atleast_2d(to_host(self.coef_))
            dtype, n_targets = coef.dtype, len(coef)
        else:
            dtype, n_targets = output.dtype, output.n_targets
        if data.matrix.shape.n_targets != n_targets:
            raise ValueError(
                f"y has {data.matrix.shape.n_targets} targets, but the model has {n_targets}."
            )
        features = {
            name: vars(self)[name]
            for name in ("n_features_in_", "feature_names_in_")
            if name in vars(self)
        }
        # One chunk of float32 must not round a model that is in float64.
        is_single = dtype == np.float32 and np.result_type(dtype, data.dtype) == np.float32
        return data._replace(features=features, dtype=np.float32 if is_single else np.float64)

    def _resume_sgd(self, n_targets: int, n_features: int) -> SolverResult | None:
        """Return `_get_start`, with the step counts and the average that a stream continues."""
        model = self._solve_deferred()
        if (start := model._get_start(n_targets, n_features)) and vars(model).get("_sgd_state"):
            start.step_counts, start.iterates = vars(model)["_sgd_state"]
        return start
