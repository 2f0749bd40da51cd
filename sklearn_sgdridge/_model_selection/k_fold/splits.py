"""Training and test rows, and the groups of rows that all splits treat alike."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..._data import to_host
from ..._types import Array


class Split(NamedTuple):
    """The training rows are run-length encoded, so that a small test fold takes little memory."""

    run_counts: Array  # how often each row of a run of adjacent rows is a training row
    run_lengths: Array
    test: Array  # row indices, which may repeat

    @property
    def training_counts(self) -> Array:
        return np.repeat(self.run_counts, self.run_lengths)


def validate_splits(pairs: Iterable[Any], n_samples: int) -> list[Split]:
    """Return the splits, given pairs of row indices, masks or lists."""
    indices = np.arange(n_samples)

    def to_indices(part: Any) -> Array:
        part = to_host(part)
        return indices[np.asarray(part) if len(part) else []]

    def encode_split(train: Any, test: Any) -> Split:
        counts = count_rows(to_indices(train), n_samples)
        starts = np.flatnonzero(np.append(True, counts[1:] != counts[:-1]))
        return Split(counts[starts], np.diff(starts, append=n_samples), to_indices(test))

    try:
        splits = [encode_split(train, test) for train, test in pairs]
    except IndexError as error:
        message = f"cv gave a split that does not fit the {n_samples} rows: {error}"
        raise ValueError(message) from None
    if not splits or not all(split.run_counts.any() and len(split.test) for split in splits):
        raise ValueError("cv must give at least one split, each with training rows and test rows.")
    return splits


def count_rows(rows: Array, n_samples: int) -> Array:
    """Return how often each row occurs in `rows`, of shape (n_samples,)."""
    return np.bincount(rows, minlength=n_samples).astype(np.int32)


def label_row_groups(splits: list[Split], n_samples: int, max_groups: int) -> Array | None:
    """Return each row's group (n,), or None if there are more than `max_groups`, at most 256."""
    labels = np.zeros(n_samples, np.intp)
    for split in splits:
        for counts in split.training_counts, count_rows(split.test, n_samples):
            labels = labels * (counts.max() + 1) + counts
            labels = (np.cumsum(np.bincount(labels) > 0) - 1)[labels]
        if labels.max() >= max_groups:
            return None
    return labels.astype(np.uint8)
