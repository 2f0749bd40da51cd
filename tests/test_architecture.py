"""Each layer imports only what the layers below it export, and never tests a backend's class."""

import ast
import re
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
    "_validation",
    "_linalg",
    "_preconditioners",
    "_solvers",
    "_robust",
    "_streaming",
    "_model_selection",
    "_inference",
    "_estimators",
]
BACKEND_CLASSES = r"((Local|Dask|Statistics)Matrix|\w+Block|DeviceArray|ClassTargets)"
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


def read_exports(package):
    """Return `__all__` of a package, without importing it. A plain module exports nothing."""
    path = PACKAGE_DIRECTORY.parent.joinpath(*package.split("."), "__init__.py")
    statements = ast.parse(path.read_text("utf-8")).body if path.exists() else []
    values = [node.value for node in statements if isinstance(node, ast.Assign)]
    return ast.literal_eval(values[-1]) if values else []


def find_unexported_imports(source, path):
    """Return the names that the module imports from another private package's internals."""
    other_packages = {*LAYERS, "_plotting"} - {"_types", path.parts[0]}
    unexported = []
    for name in iter_imported_names(source, ".".join([PACKAGE, *path.parent.parts])):
        module, _, member = name.rpartition(".")
        is_other = name.startswith(f"{PACKAGE}.") and name.split(".")[1] in other_packages
        if is_other and member not in read_exports(module):
            unexported.append(name)
    return unexported


def find_backend_tests(source):
    """Return the calls that ask for the class of a backend, or probe one for its statistics."""
    calls = [
        ast.unparse(node) for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)
    ]
    pattern = rf"(isinstance|issubclass)\(.*, .*\b{BACKEND_CLASSES}\b|hasattr\(.*'statistics'"
    return [call for call in calls if re.match(pattern, call)]


@pytest.mark.parametrize("path", MODULE_PATHS, ids=Path.as_posix)
def test_module_uses_only_the_interfaces_of_other_packages(path):
    source = (PACKAGE_DIRECTORY / path).read_text("utf-8")
    assert find_unexported_imports(source, path) == []
    assert path.parts[0] == "_data" or find_backend_tests(source) == []


def test_uses_of_internals_are_detected():
    path = Path("_solvers/solve.py")
    assert find_unexported_imports("from .._data import DesignMatrix", path) == []
    assert len(find_unexported_imports("from .._data.statistics import GramSpec", path)) == 1
    assert len(find_unexported_imports("from .._data import tile_reader", path)) == 1
    assert len(find_backend_tests("assert isinstance(matrix, LocalMatrix | None)")) == 1
    assert len(find_backend_tests("hasattr(matrix, 'statistics')")) == 1
