"""How an estimator holds its stream: the attributes of a deferred solve, and what is saved."""

from typing import Any, NamedTuple, Self

import numpy as np

from .._data import predict_linear
from .._solvers import SolverConfig, SolverResult
from .._streaming import (
    NO_RECORDS,
    DeferredSolve,
    SolvedModel,
    Stream,
    get_stream_records,
    load_stream,
    save_stream,
    summarize_stream_history,
)
from .._types import Array, Matrix
from .concurrency import build_model, run_on_snapshot
from .convergence_warning import warn_unless_converged
from .linear_model import LinearModel, build_linear_attributes
from .parameters import validate_parameter

SOLVED_ATTRIBUTES = "coef_", "intercept_", "solver_", "n_iter_", "history_"


class OutputFormat(NamedTuple):
    """What a call of `partial_fit` fixes about the attributes that its solve gives."""

    dtype: Any
    y_ndim: int
    n_targets: int
    fit_intercept: bool
    config: SolverConfig

    def build_attributes(self, result: SolverResult) -> dict[str, Any]:
        attributes = build_linear_attributes(result, self.dtype, self.y_ndim, self.fit_intercept)
        if result.solver == "direct":
            warn_unless_converged(result, self.config)
        return attributes | get_run_attributes(result)


class SolvedAttribute:
    """Reads the deferred solve. An entry of the same name in the model's `__dict__` hides it."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, model: "StreamingModel | None", owner: type | None = None) -> Any:
        state = {} if model is None else _get_solved_state(model)
        if self.name not in state:
            raise AttributeError(
                f"{getattr(owner, '__name__', None)!r} object has no attribute {self.name!r}"
            )
        return state[self.name]


@run_on_snapshot
def _get_solved_state(model: "StreamingModel") -> dict[str, Any]:
    return model._solve_deferred().__dict__


class StreamingModel(LinearModel):
    keep_statistics: bool | str
    _stream: Stream
    # These two exist only while the solved attributes are not in `__dict__`.
    _deferred: DeferredSolve
    _output: OutputFormat

    coef_: Any = SolvedAttribute()
    intercept_: Any = SolvedAttribute()
    solver_: Any = SolvedAttribute()
    n_iter_: Any = SolvedAttribute()
    history_: Any = SolvedAttribute()

    def __dir__(self) -> list[str]:
        absent = set() if "_deferred" in vars(self) else {*SOLVED_ATTRIBUTES} - vars(self).keys()
        return [name for name in super().__dir__() if name not in absent]

    @run_on_snapshot
    def __getstate__(self) -> dict[str, Any]:
        # A read would start an online solution, which rounds differently from the loaded model.
        model = self._solve_deferred(is_read=False)
        state = super(StreamingModel, model).__getstate__()
        state.pop("_warm_start", None)  # it may hold a number for each training row
        if "_stream" in state:
            keep_statistics = validate_parameter(self, "keep_statistics")
            state["_stream"] = save_stream(
                model._stream, keep_statistics, np.atleast_2d(state["coef_"])
            )
            if keep_statistics is False:
                state["history_"] = summarize_stream_history(model.history_)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_stream" in vars(self):
            self._stream = load_stream(vars(self)["_stream"])

    def _multiply_coef(self, X: Matrix) -> Array:
        state = vars(self)
        is_deferred = "_deferred" in state and "coef_" not in state and "intercept_" not in state
        if not (is_deferred and (selected := self._deferred.select_columns(X))):
            return super()._multiply_coef(X)
        (X, result), output = selected, self._output
        attributes = build_linear_attributes(
            result, output.dtype, output.y_ndim, output.fit_intercept
        )
        return predict_linear(X, attributes["coef_"], attributes["intercept_"])

    def _solve_deferred(self, is_read: bool = True) -> Self:
        if deferred := vars(self).get("_deferred"):
            deferred.solve(is_read)
        return self._get_latest()

    def _get_latest(self) -> Self:
        """Return this model, or a copy with the result of a deferred solve that has run."""
        if (deferred := vars(self).get("_deferred")) is None or deferred.attributes is None:
            return self
        # An attribute that the user has assigned in the meantime stays as it is.
        state = deferred.attributes | vars(self) | {"_stream": deferred.attributes["_stream"]}
        del state["_deferred"], state["_output"]
        return build_model(type(self), state)

    def _get_stream_history(self) -> tuple[Array, SolvedModel | None]:
        """Return the records of the stream so far and its latest solved model, without a solve."""
        state = vars(self)
        if (deferred := state.get("_deferred")) is not None:
            return deferred.records, deferred.previous_model
        if "_stream" not in state:
            return NO_RECORDS, None
        return get_stream_records(state.get("history_", {})), (self.coef_, self.intercept_)


def get_run_attributes(result: SolverResult) -> dict[str, Any]:
    sgd_state = None if result.step_counts is None else (result.step_counts, result.iterates)
    return {"solver_": result.solver, "n_iter_": len(result.history), "_sgd_state": sgd_state}
