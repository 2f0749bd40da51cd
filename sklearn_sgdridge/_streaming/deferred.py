"""The result of a call to `partial_fit`, which is computed when it is first read."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._solvers import SolverResult
from .._types import Array, Matrix
from .history import SolvedModel, build_stream_history
from .state import Stream, drop_unused_columns


class DeferredSolve:
    """It belongs to one call, so a slow reader cannot replace the state of a later call.

    `build_attributes` turns the solved stream and its result into the estimator's attributes.
    """

    def __init__(
        self,
        stream: Stream,
        records: Array,
        previous_model: SolvedModel | None,
        build_attributes: Callable[[SolverResult], dict[str, Any]],
    ) -> None:
        self.stream, self.build_attributes = stream, build_attributes
        self.records = records  # see `history.STREAM_FIELDS`
        self.previous_model = previous_model  # the latest that was solved
        self.was_read = False
        self._solved: list[dict[str, Any]] = []  # the first result, if readers run concurrently

    @property
    def attributes(self) -> dict[str, Any] | None:
        """The result of `solve`, if it has run."""
        return self._solved[0] if self._solved else None

    def solve(self, is_read: bool = True) -> dict[str, Any]:
        """Return the solved attributes, with the stream that the next call continues."""
        if is_read:
            self.was_read = True
        if not self._solved:
            self._solved.append(self.complete(*self.stream.solve()))
        return self._solved[0]

    def complete(self, stream: Stream, result: SolverResult) -> dict[str, Any]:
        history = build_stream_history(self.records, result.history[-1])
        return self.build_attributes(result) | {"history_": history, "_stream": stream}

    def select_columns(self, X: Matrix) -> tuple[Matrix, SolverResult] | None:
        """Return rows and the model on their columns, if that is cheaper than `solve`."""
        if self._solved or (reader := self.stream.get_coef_reader()) is None:
            return None
        columns: Array | slice = slice(None)
        if not isinstance(X, np.ndarray) and sp.issparse(X) and X.nnz < X.shape[1]:
            X, columns = drop_unused_columns(X)
        elif self.was_read:  # a solve is kept, so it is cheaper for repeated reads
            return None
        self.was_read = True
        return X, SolverResult(reader.get_coef(columns), intercept=reader.compute_intercept())
