"""Check that the rows of X, y and sample_weight can be matched by position.

The row order after a shuffle or join depends on task timing and on the partitioning, so two
inputs agree only if they read the same shuffle tasks. `.values` and `to_dask_array` optimize each
input separately, which gives each a shuffle of its own that cannot be merged afterwards.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import dask
import numpy as np
from dask.core import istask
from dask.tokenize import tokenize

from .._types import Array

# Key names are the only description of its operations that a Dask array keeps.
SHUFFLE_TASK = re.compile(r"(diskshuffle|taskshuffle|simpleshuffle|p2pshuffle|hashjoinp2p)-")
JOIN_TASK = re.compile(r"(blockwisemerge|broadcastjoin)-")
# Allows for float32 aggregates whose rounding depends on the row order.
CHECKSUM_RTOL = 1e-7
PERSIST_ADVICE = (
    "Call persist() on the DataFrame first, and select X, y and sample_weight from its result."
)


class ChunkSizeError(ValueError):
    """A chunk's row count differs from the one that `align_chunks` assumed."""


def check_row_order(inputs: dict[str, Any]) -> None:
    """Raise ValueError unless `inputs`, by parameter name, have one row order in each pass.

    A value of None denotes an input that is in memory.
    """
    task_names = {
        name: set() if values is None else set(_iter_task_names(values.__dask_graph__()))
        for name, values in inputs.items()
    }
    shuffles = {name: _select_reordering_tasks(tasks) for name, tasks in task_names.items()}
    if not all(hasattr(values, "expr") for values in inputs.values()):  # optimized separately
        for name, values in inputs.items():
            if _reads_parquet(task_names[name]):
                shuffles[name].update(_iter_groupby_names(values.__dask_graph__()))
    for name in inputs:
        if shuffles[name] != shuffles["X"]:
            raise ValueError(
                f"The rows of X and {name} cannot be aligned: they do not come from the same "
                "evaluation of a Dask shuffle or join (shuffle, merge, set_index, sort_values, "
                f"groupby), whose row order can vary. {PERSIST_ADVICE}"
            )
    conversions = {
        name: {task for task in tasks if task.startswith("values-")}
        for name, tasks in task_names.items()
    }
    if any(tasks != conversions["X"] for tasks in conversions.values()):
        # Each array has a copy of the DataFrame's tasks, and a user function may be random.
        name = [name for name in inputs if conversions[name]][-1]
        if not _is_first_chunk_reproducible(inputs[name]):
            raise ValueError(
                f"The rows of {name} cannot be aligned with the other inputs: two evaluations "
                f"of its first chunk differ. {PERSIST_ADVICE}"
            )


def check_partition_indexes(X: Any, values: Any, name: str) -> None:
    """Raise ValueError if two pandas partitions have the same index labels in different orders.

    This detects inputs that were persisted separately, whose graphs no longer show the shuffle.
    """
    if X.index.nlevels != values.index.nlevels or X.index.equals(values.index):
        return
    if X.index.isin(values.index).all() and values.index.isin(X.index).all():
        raise ValueError(
            f"The rows of X and {name} are not aligned: their partitions have the same index "
            f"labels in different orders. {PERSIST_ADVICE}"
        )


def compute_checksum(y: Array) -> Array:
    """Return the count, sum and absolute sum of y: additive, and independent of the row order."""
    return np.array([y.size, y.sum(), np.abs(y).sum()])


def check_same_rows(checksum: Array, expected: Array) -> None:
    """Raise ValueError if the checksums of two passes, of shape (3,), differ beyond rounding."""
    tolerance = CHECKSUM_RTOL * expected[2]
    if checksum[0] != expected[0] or np.abs(checksum - expected).max() > tolerance:
        raise ValueError(
            "The rows of the Dask input changed between two passes, as they do after a random "
            f"filter, or a sample or drop_duplicates that follows a shuffle. {PERSIST_ADVICE}"
        )


def _iter_task_names(graph: Mapping[Any, Any]) -> Iterator[str]:
    """Yield the key name of each task, and of the tasks fused into it. Data nodes are skipped."""
    for key, task in graph.items():
        if istask(task):
            yield str(key[0] if isinstance(key, tuple) else key)
            if (arguments := getattr(task, "args", ())) and isinstance(arguments[0], dict):
                yield from _iter_task_names(arguments[0])


def _select_reordering_tasks(task_names: set[str]) -> set[str]:
    """Return the names of the tasks whose row order can differ in a separately optimized graph."""
    selected = set(filter(SHUFFLE_TASK.match, task_names))
    # A join without a shuffle orders the rows within each partition, and the optimizer fuses
    # Parquet partitions according to the number of columns that are read.
    if _reads_parquet(task_names):
        selected.update(filter(JOIN_TASK.match, task_names))
    return selected


def _reads_parquet(task_names: set[str]) -> bool:
    return any(name.startswith("read_parquet") for name in task_names)


def _iter_groupby_names(graph: Mapping[Any, Any]) -> Iterator[str]:
    """Yield the key names of groupby tree reductions, whose row order depends on the partitioning.

    A reduction to a scalar has the same key name, such as "sum-tree", so the class is inspected.
    """
    for key, task in graph.items():
        if istask(task) and isinstance(task, tuple) and len(task) > 1:
            reduction = getattr(task[1], "__self__", None)
            if isinstance(reduction, type) and reduction.__module__.endswith("._groupby"):
                yield str(key[0])


def _is_first_chunk_reproducible(values: Any) -> bool:
    chunks = values.to_delayed(optimize_graph=False)
    token = dask.delayed(tokenize)(chunks[0] if isinstance(chunks, list) else chunks.flat[0])
    return token.compute() == token.compute()
