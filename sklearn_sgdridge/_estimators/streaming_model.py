"""How an estimator holds its stream: deferred solves, copies, and what is saved."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from .._data import predict_linear
from .._solvers import SolverConfig, SolverResult
from .._streaming import (
    NO_RECORDS,
    DiagonalRLSStream,
    SolvedModel,
    Stream,
    build_stream_history,
    get_stream_records,
    load_stream,
    save_stream,
    summarize_stream_history,
)
from .._types import Array, Matrix
from .concurrency import build_model, run_on_snapshot
from .convergence_warning import warn_unless_converged
from .linear_model import LinearModel
from .parameters import validate_parameter

SOLVED_ATTRIBUTES = "coef_", "intercept_", "solver_", "n_iter_", "history_"


@dataclass(slots=True)
class OutputFormat:
    """What the latest `partial_fit` fixed about the attributes that it has yet to compute."""

    dtype: Any
    y_ndim: int
    n_targets: int
    config: SolverConfig
    records: Array  # see `history.STREAM_FIELDS`
    solved_model: SolvedModel | None
    attributes: dict[str, Any] | None = None  # once a reader has computed them


class StreamingModel(LinearModel):
    """After `partial_fit`, the solved attributes may be computed only when one of them is read."""

    keep_statistics: bool | str
    _stream: Stream
    _deferred: OutputFormat

    def __getattr__(self, name: str) -> Any:
        if name not in SOLVED_ATTRIBUTES:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return self._get_solved_attribute(name)

    def __dir__(self) -> list[str]:
        deferred_names = SOLVED_ATTRIBUTES if "_deferred" in vars(self) else ()
        return [*{*super().__dir__(), *deferred_names}]

    @run_on_snapshot
    def __getstate__(self) -> dict[str, Any]:
        model = self._solve_deferred()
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
        stream = vars(self).get("_stream")
        is_deferred = not vars(self._get_latest()).keys() & {"coef_", "intercept_"}
        if not (
            is_deferred
            and isinstance(stream, DiagonalRLSStream)
            and sp.issparse(X)
            and X.nnz < X.shape[1]
        ):
            return super()._multiply_coef(X)
        # Reading only the stored columns keeps a prediction's cost independent of the width.
        columns, indices = np.unique(np.append(X.indices[: X.nnz], 0), return_inverse=True)
        X = sp.csr_array((X.data[: X.nnz], indices[:-1], X.indptr), (X.shape[0], len(columns)))
        result = SolverResult(stream.get_coef(columns), intercept=stream.compute_intercept())
        attributes = self._get_linear_attributes(
            result, self._deferred.dtype, self._deferred.y_ndim, stream.fit_intercept
        )
        return predict_linear(X, attributes["coef_"], attributes["intercept_"])

    @run_on_snapshot
    def _get_solved_attribute(self, name: str) -> Any:
        if name not in (state := vars(self._solve_deferred())):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return state[name]

    def _solve_deferred(self) -> Self:
        # The result stays with the call that deferred it, so it cannot replace a later call's.
        if (output := vars(self).get("_deferred")) and output.attributes is None:
            output.attributes = self._get_stream_attributes(*self._stream.solve(), output)
        return self._get_latest()

    def _get_latest(self) -> Self:
        """Return this model, or a copy with the result of a deferred solve that has run."""
        if (output := vars(self).get("_deferred")) is None or output.attributes is None:
            return self
        # An attribute that the user has assigned in the meantime stays as it is.
        state = output.attributes | vars(self) | {"_stream": output.attributes["_stream"]}
        del state["_deferred"]
        return build_model(type(self), state)

    def _get_stream_attributes(
        self, stream: Stream, result: SolverResult, output: OutputFormat
    ) -> dict[str, Any]:
        attributes = self._get_linear_attributes(
            result, output.dtype, output.y_ndim, stream.fit_intercept
        )
        if result.solver == "direct":
            warn_unless_converged(result, output.config)
        history = build_stream_history(output.records, result.history[-1])
        return attributes | get_run_attributes(result) | {"history_": history, "_stream": stream}

    def _get_stream_history(self) -> tuple[Array, SolvedModel | None]:
        """Return the records of the stream so far and its latest solved model, without a solve."""
        state = vars(self)
        if (output := state.get("_deferred")) is not None:
            return output.records, output.solved_model
        if "_stream" not in state:
            return NO_RECORDS, None
        return get_stream_records(state.get("history_", {})), (self.coef_, self.intercept_)


def get_run_attributes(result: SolverResult) -> dict[str, Any]:
    sgd_state = None if result.step_counts is None else (result.step_counts, result.iterates)
    return {"solver_": result.solver, "n_iter_": len(result.history), "_sgd_state": sgd_state}
