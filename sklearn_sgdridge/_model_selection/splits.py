"""Training and test rows, and the cells of rows that all splits treat alike."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._data.device_array import to_host
from .._types import Array


class Split(NamedTuple):
    """Row indices, which may repeat."""

    train: Array
    test: Array


def validate_splits(pairs: Iterable[Any], n_samples: int) -> list[Split]:
    """Return each split as arrays of row indices, given those, masks or lists."""
    indices = np.arange(n_samples)

    def to_indices(part: Any) -> Array:
        part = to_host(part)
        return indices[np.asarray(part) if len(part) else []]

    try:
        splits = [Split(to_indices(train), to_indices(test)) for train, test in pairs]
    except IndexError as error:
        message = f"cv gave a split that does not fit the {n_samples} rows: {error}"
        raise ValueError(message) from None
    if not splits or not all(len(train) and len(test) for train, test in splits):
        raise ValueError("cv must give at least one split, each with training rows and test rows.")
    return splits


def label_cells(splits: list[Split], n_samples: int, max_cells: int) -> Array | None:
    """Return each row's cell (n,), or None if there are more than `max_cells`, at most 256."""
    labels = np.zeros(n_samples, np.intp)
    for rows in (part for split in splits for part in split):
        counts = np.bincount(rows, minlength=n_samples)
        labels = labels * (counts.max() + 1) + counts
        labels = (np.cumsum(np.bincount(labels) > 0) - 1)[labels]
        if labels.max() >= max_cells:
            return None
    return labels.astype(np.uint8)
