"""Each layer of the package imports only from itself and from the layers below it."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import sklearn_sgdridge

PACKAGE = sklearn_sgdridge.__name__
PACKAGE_DIRECTORY = Path(sklearn_sgdridge.__file__).parent
# From lowest to highest. The public modules and `_plotting` form one layer above these.
LAYERS = [
    "_types",
    "_runtime",
    "_data",
    "_linalg",
    "_preconditioners",
    "_solvers",
    "_streaming",
    "_model_selection",
    "_estimators",
]
MODULE_PATHS = sorted(
    path.relative_to(PACKAGE_DIRECTORY) for path in PACKAGE_DIRECTORY.rglob("*.py")
)


def get_layer_index(name):
    return LAYERS.index(name) if name in LAYERS else len(LAYERS)


def iter_imported_names(source, package):
    """Yield the absolute name of every import, including those in functions and conditionals."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def find_upward_imports(source, path):
    """Return the names from higher layers that the module at the relative `path` imports."""
    layer_index = get_layer_index(path.with_suffix("").parts[0])
    upward_imports = []
    for name in iter_imported_names(source, ".".join([PACKAGE, *path.parent.parts])):
        root, _, submodule = name.partition(".")
        if root == PACKAGE and get_layer_index(submodule.partition(".")[0]) > layer_index:
            upward_imports.append(name)
    return upward_imports


@pytest.mark.parametrize("path", MODULE_PATHS, ids=Path.as_posix)
def test_module_imports_no_higher_layer(path):
    assert find_upward_imports((PACKAGE_DIRECTORY / path).read_text("utf-8"), path) == []


def test_every_private_module_belongs_to_a_layer():
    names = {path.with_suffix("").parts[0] for path in MODULE_PATHS}
    private_names = {name for name in names if name.startswith("_") and not name.endswith("__")}
    assert private_names == {*LAYERS, "_plotting"}


@pytest.mark.parametrize(
    ("source", "n_upward_imports"),
    [
        ("from .._solvers.cg import solve", 1),
        ("from .. import _solvers, _runtime, SGDRidge", 2),
        ("def load():\n    import sklearn_sgdridge._linalg", 1),
        ("import sklearn_sgdridge", 1),
        ("from . import validation\nfrom .._types import Array\nimport numpy", 0),
    ],
)
def test_upward_imports_are_detected(source, n_upward_imports):
    assert len(find_upward_imports(source, Path("_data/dense.py"))) == n_upward_imports
