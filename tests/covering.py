"""Selection of a covering subset from each product of `parametrize` marks."""

import zlib
from collections import defaultdict

import pytest

BACKEND_NAMES = {"to_tensor", "library"}


def mark_exhaustive(*values):
    """Return `values` of one parameter, marked to be left out of the default run."""
    return [pytest.param(value, marks=pytest.mark.exhaustive) for value in values]


def mark_exhaustive_except(values, *default_values):
    """Return `values` of one parameter, of which only `default_values` are in the default run."""
    assert all(value in values for value in default_values)
    return [value if value in default_values else mark_exhaustive(value)[0] for value in values]


def get_parameter_rows(item):
    """Return a set with one key for the row that `item` takes from each mark and fixture."""
    rows = set()
    for mark in item.iter_markers("parametrize"):
        names = mark.args[0]
        names = names.replace(",", " ").split() if isinstance(names, str) else names
        # By identity, since values can be unhashable.
        rows.add(tuple((name, id(item.callspec.params[name])) for name in names))
    marked_names = {name for row in rows for name, _ in row}
    parameters = item.callspec.params.items()
    return rows | {((name, id(value)),) for name, value in parameters if name not in marked_names}


def get_group_key(item):
    """Cover each array library separately, since the items of a missing library are skipped."""
    backends = [id(value) for name, value in item.callspec.params.items() if name in BACKEND_NAMES]
    return item.parent.nodeid, item.originalname, *backends


def select_covering_items(items):
    """Return a subset of one test's items that contains every row of every mark (greedy cover)."""
    # A hash order varies the combinations between tests, and is equal in all xdist workers.
    ordered_items = sorted(items, key=lambda item: zlib.crc32(item.name.encode()))
    uncovered_rows = {item: get_parameter_rows(item) for item in ordered_items}
    selected_items = set()
    while any(uncovered_rows.values()):
        best_item = max(uncovered_rows, key=lambda item: len(uncovered_rows[item]))
        selected_items.add(best_item)
        covered_rows = uncovered_rows.pop(best_item)
        for rows in uncovered_rows.values():
            rows -= covered_rows
    return selected_items


def find_redundant_items(items):
    """Return the items outside the covering subset of each test with several parameter lists."""
    groups = defaultdict(list)
    for item in items:
        if item.get_closest_marker("exhaustive"):
            continue
        if hasattr(item, "callspec") and len(get_parameter_rows(item)) > 1:
            groups[get_group_key(item)].append(item)
    return {item for group in groups.values() for item in set(group) - select_covering_items(group)}
