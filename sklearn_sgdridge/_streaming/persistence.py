"""How much of a stream is saved, by `keep_statistics`."""

from typing import Any

import numpy as np

from .._types import Array
from .gram.stream import GramStream
from .sgd.column_sums import ColumnSums
from .sgd.stream import SGDStream
from .state import Stream


def save_stream(stream: Stream, keep_statistics: bool | str, coef: Array) -> dict[str, Any]:
    """Return the saved form. Products of two columns can reveal rows, so `fit` saves none."""
    if keep_statistics is True or (keep_statistics == "auto" and stream.is_checkpoint):
        return stream.to_dict()
    sums = stream.get_column_sums()
    if keep_statistics is False:  # only the number and weight of the rows remain
        empty = np.empty(0)
        sums = sums._replace(origin=empty, offset=empty, sum_squares=empty)
    scale = stream.get_curvature_scale(coef)
    return ColumnSums(stream.fit_intercept, sums, scale, has_lost_products=True).to_dict()


def load_stream(saved: dict[str, Any]) -> Stream:
    return (GramStream if saved["kind"] == "exact" else SGDStream).from_dict(saved)
