"""Check that the rows of X, y and sample_weight can be matched by position.

`.values`, `to_dask_array` and `compute` optimize each input separately. Each then has its own
shuffles, whose row order depends on task timing, and its own Parquet partitions, which are fused
according to the columns that are read. So a DataFrame task must either be shared by all inputs, or
be in an allow-list. The lists hold results of `_get_operation`: what Dask renames is rejected.
"""

import re
from collections import ChainMap
from functools import partial
from typing import Any

import dask
import numpy as np
from dask.core import get_dependencies, istask
from dask.delayed import Delayed
from dask.tokenize import tokenize
from dask.utils import apply

from ..._data.dask import PERSIST_ADVICE

# Operations whose row order is independent of the partitioning.
ORDER_PRESERVING = re.compile(
    r"""values|to_records|read-csv|_read_orc|read_json_file|fromarray|from-dask-array|fromdelayed
    |getitem|getattr|(try_)?loc|query|dropna|assign|eval|map|apply|explode|Drop|ConcatIndexed
    |astype|_to_string_dtype|to_numeric|to_frame|_categorize_block|ToDatetime|GetDummies
    |Rename(Frame|Series)|rename_axis|add_(pre|suf)fix|reset_index|_return_input
    |fillna(_check)?|replace|where|mask|clip|round|abs|isin|isna|notnull|between|combine_first
    |ufunc|add|sub|mul|truediv|floordiv|mod|pow|neg|pos|inv|and_|or_|xor|[lg][te]|eq|ne
    |MethodOperator|(Function|Property)Map|sum|mean|mean_aggregate|fromscalars
    |_reductions\.(Sum|Count|Size|Len|Var|Min|Max)|(chunk-)?seriesquantiledask
    |cum(sum|prod|min|max)|cumulativefinalize|TakeLast
    |_overlap_chunk|(overlap-(prepend|append)-)?createoverlappingpartitions
    |repartition(tofewer|divisions|size|-split(-\d+)?)|(split-)?repartitiontomore|split
    |stackpartition""",
    re.VERBOSE,
)
# Operations whose row order is determined by the partitioning.
PARTITION_DEPENDENT = re.compile(
    r"""map_partitions|sample|pd_split|_random_split_take|blockwisehead|stackpartitioninterleaved
    |blockwisemerge|(inter-|split-)?broadcastjoin
    |_groupby\.\w+|_(mean|var)_chunk|_groupby_apply_funcs""",
    re.VERBOSE,
)
PARQUET_READER = re.compile(r"read_parquet(-fused)?|readparquetpyarrowfs-fused-parq")
# Tasks whose dependencies are arrays or delayed objects, and tasks that those may depend on.
FRAME_SOURCES = {"from-dask-array", "fromdelayed"}
FRAME_OUTPUTS = {"values", "to_records", "map_partitions", "read_json_file"}


def check_row_order(inputs: dict[str, Any]) -> None:
    """Raise ValueError unless `inputs`, by parameter name, have one row order in each pass.

    A value of None denotes an input that is in memory.
    """
    tasks = {name: _find_frame_tasks(values) for name, values in inputs.items()}
    if all(each == tasks["X"] for each in tasks.values()):
        return
    operations = {operation for each in tasks.values() for operation, _ in each}
    are_all_frames = all(hasattr(values, "expr") for values in inputs.values())
    reads_parquet = any(map(PARQUET_READER.fullmatch, operations))
    unshared = [(name, task[0]) for name in inputs for task in sorted(tasks[name] ^ tasks["X"])]
    for name, operation in unshared:
        if not (
            _preserves_order(operation)
            or (PARTITION_DEPENDENT.fullmatch(operation) and not reads_parquet)
            or (operation == "map_partitions" and are_all_frames)
        ):
            raise ValueError(
                f"The rows of X and {name} cannot be aligned: they do not share one evaluation of "
                f"the Dask operation {operation!r}, whose row order is not known to be "
                f"reproducible. {PERSIST_ADVICE}"
            )
    if are_all_frames and "values" not in operations:
        return
    # Fusion gives each input a copy even of the shared tasks, and a user function may be random.
    n_chunks = 1 if all(map(_preserves_order, operations)) else None
    for name, values in inputs.items():
        if tasks[name] and not _is_reproducible(values, n_chunks):
            raise ValueError(
                f"The rows of {name} cannot be aligned with the other inputs: two evaluations "
                f"of {name} differ. {PERSIST_ADVICE}"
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


def _preserves_order(operation: str) -> bool:
    return bool(ORDER_PRESERVING.fullmatch(operation) or PARQUET_READER.fullmatch(operation))


def _find_frame_tasks(values: Any) -> set[tuple[str, str]]:
    """Return the operation and key name of each DataFrame task that `values` depends on."""
    if values is None:
        return set()
    graph = dict(values.__dask_graph__())
    keys = get_dependencies(graph, task=values.__dask_keys__())
    stack: list[Any] = [(key, graph, hasattr(values, "expr")) for key in keys]
    tasks, visited = set(), set()
    while stack:
        key, scope, is_frame = stack.pop()
        task = scope.get(key)
        if (key, id(task), is_frame) in visited:
            continue
        visited.add((key, id(task), is_frame))
        match getattr(task, "args", ()) if istask(task) else ():
            case (dict(subgraph), str() | tuple() as output, *_) if output in list(subgraph):
                stack.append((output, ChainMap(subgraph, scope), is_frame))  # a fused task
                continue
        function = _get_function(task) if istask(task) else None
        is_frame_function = str(getattr(function, "__module__", "")).startswith("dask.dataframe")
        if function is not None and (is_frame or is_frame_function):
            name = str(key[0] if isinstance(key, tuple) else key)
            operation = _get_operation(name, function)
            if not is_frame and operation not in FRAME_OUTPUTS:
                # The tasks between this one and the array cannot be told from array tasks.
                operation = f"conversion of {operation}"
            tasks.add((operation, name))
            is_frame = operation not in FRAME_SOURCES
            if operation == "diskshuffle" and scope is graph and hasattr(values, "expr"):
                continue  # its dependencies get new keys whenever the graph is built
        stack += [(each, scope, is_frame) for each in get_dependencies(scope, task=task)]
    return tasks


def _get_function(task: Any) -> Any:
    """Return the function that `task` calls, or None for an alias."""
    if isinstance(task, tuple):
        function = task[1] if task[0] is apply else task[0]
    else:
        function = getattr(task, "func", None)
    return function.func if isinstance(function, partial) else function


def _get_operation(key_name: str, function: Any) -> str:
    """Return `key_name` without its token or, where that is ambiguous, a name for `function`."""
    name = re.sub(r"-[0-9a-f]{8}[-0-9a-f]{24,}.*", "", key_name)
    function_name = getattr(function, "__qualname__", "")
    if isinstance(function, np.ufunc):
        return "ufunc"
    if isinstance(owner := getattr(function, "__self__", None), type):  # "sum-tree" or "chunk"
        return f"{owner.__module__.rpartition('.')[2]}.{owner.__name__}"
    if function_name == "apply_and_enforce":  # the key is named after a user function
        is_builtin = name in ("values", "to_records", "sum", "mean", "_overlap_chunk")
        return name if is_builtin else "map_partitions"
    return function_name.removesuffix(".operation") if name == "operation" else name


def _is_reproducible(values: Any, n_chunks: int | None) -> bool:
    """Return whether two evaluations of the first `n_chunks` chunks, or of all, are equal."""
    chunks = [values] if isinstance(values, Delayed) else values.to_delayed(optimize_graph=False)
    chunks = chunks if isinstance(chunks, list) else chunks.ravel()
    tokens = list(map(dask.delayed(tokenize), chunks[:n_chunks]))
    return dask.compute(*tokens) == dask.compute(*tokens)
