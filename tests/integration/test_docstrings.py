"""The documented parameters of every public object match its signature."""

import ast
import inspect
import pkgutil
import re
from importlib import import_module

import pytest

import sklearn_sgdridge

docscrape = pytest.importorskip("numpydoc.docscrape")
PACKAGE = sklearn_sgdridge.__name__


def is_method(member):
    """`isroutine` alone also accepts non-data descriptors, such as that of `coef_`."""
    return inspect.isroutine(member) and callable(member)


def iter_public_objects():
    names = [module.name for module in pkgutil.iter_modules(sklearn_sgdridge.__path__)]
    modules = [import_module(f"{PACKAGE}.{name}") for name in names if name[0] != "_"]
    for module in [sklearn_sgdridge, *modules]:
        for name in module.__all__:
            member = getattr(module, name)
            if callable(member):
                yield name, member
            for method_name, method in inspect.getmembers(member, is_method):
                is_package_method = (getattr(method, "__module__", None) or "").startswith(PACKAGE)
                if inspect.isclass(member) and is_package_method and method_name[0] != "_":
                    yield f"{name}.{method_name}", method


PUBLIC_OBJECTS = dict(iter_public_objects())


def test_discovery_includes_classes_methods_and_functions():
    expected = {"SGDRidge", "SGDRidgeCV.predict", "AlphaPathDisplay.from_estimator", "to_onnx"}
    assert expected <= PUBLIC_OBJECTS.keys()


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_parameters_and_defaults_match_the_signature(name):
    doc = docscrape.NumpyDocString(inspect.getdoc(PUBLIC_OBJECTS[name]) or "")
    parameters = [
        p for p in inspect.signature(PUBLIC_OBJECTS[name]).parameters.values() if p.name != "self"
    ]
    assert any(doc["Summary"])
    assert [entry.name.lstrip("*") for entry in doc["Parameters"]] == [p.name for p in parameters]
    for entry, parameter in zip(doc["Parameters"], parameters, strict=True):
        assert entry.type
        assert entry.desc
        default = [] if parameter.default is parameter.empty else [parameter.default]
        assert list(map(ast.literal_eval, re.findall("default=(.*)", entry.type))) == default
