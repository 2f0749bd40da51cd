"""The kernel cache, on a small package that contains a copy of `_runtime`."""

import shutil
import sys

import pytest

from ...covering import mark_exhaustive, mark_exhaustive_except
from ...subprocesses import PACKAGE, run_python

KERNEL_SOURCE = """
from ._runtime.jit import compile_kernel
from .helpers.scaling import scale

@compile_kernel
def transform(value):
    return scale(value) + 1
"""
HELPER_SOURCE = """
from .._runtime.jit import compile_helper

@compile_helper
def scale(value):
    return {factor} * value
"""
CALL_KERNEL = """
from sample.kernels import transform
print(transform(1), transform(0.25), "hits:", transform.stats.cache_hits.total())
"""
COMPILED, LOADED = "3 1.5 hits: 0", "3 1.5 hits: 2"
# Root ignores permissions, so make every write fail as it does on a read-only file system.
READ_ONLY = """
import errno, os, sys

def reject_writes(event, args):
    if event == "os.mkdir" or (event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)):
        raise OSError(errno.EROFS, "Read-only file system")

sys.addaudithook(reject_writes)
"""
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))\n"

# Simulates a release of numba by replacing text in the source of its modules as they are imported.
EDIT_NUMBA = """
import re
from importlib.machinery import SourceFileLoader

get_code = SourceFileLoader.get_code

def get_edited_code(loader, name):
    if name.startswith("numba."):
        source, count = re.subn({pattern!r}, {replacement!r}, loader.get_source(name))
        if count:
            return loader.source_to_code(source, loader.path)
    return get_code(loader, name)

SourceFileLoader.get_code = get_edited_code
"""
NUMBA_CHANGES = {
    "imported name": (r"\bCompileResult\b", "Renamed"),
    "runtime": (r"\brtsys\b", "renamed"),
    "_cache": (r"self\._cache\b", "self._renamed"),
    "load_overload": (r"\bload_overload\b", "renamed"),
    "save_overload": (r"\bsave_overload\b", "renamed"),
    "cache signatures": (r"_overload\((self, )?sig, ", r"\g<0>bool, "),
    "_rebuild signature": (r"def _rebuild\(cls, target_context", r"\g<0>, extra"),
    "_reduce": (r"\b_reduce\b", "_renamed"),
    "magic_tuple": (r"\bmagic_tuple\b", "renamed"),
    "compile": (r"(def |self\.)compile(?=\((self, sig|tuple\(|sig\)))", r"\1renamed"),
    "compile keyword": (r"self\.compile\(tuple", "self.compile(sig=tuple"),
}


@pytest.fixture
def root(tmp_path):
    package = tmp_path / "sample"
    shutil.copytree(PACKAGE / "_runtime", package / "_runtime")
    shutil.copy(PACKAGE / "_types.py", package)
    (package / "helpers").mkdir()
    (package / "kernels.py").write_text(KERNEL_SOURCE)
    (package / "helpers" / "scaling.py").write_text(HELPER_SOURCE.format(factor=2))
    return tmp_path


def call_kernel(root, setup="", **environment):
    defaults = {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": str(root / "user_cache")}
    code = "import sys; sys.dont_write_bytecode = True\n" + setup + CALL_KERNEL
    return run_python(code, cwd=root, **defaults | environment)


def test_damaged_files_are_rebuilt(root):
    assert call_kernel(root) == COMPILED
    first, second = root.rglob("*.nbc")
    first.write_bytes(b"")
    second.write_bytes(second.read_bytes()[:1000])
    assert call_kernel(root) == COMPILED
    content = bytearray(second.read_bytes())
    first.write_bytes(content)  # intact code of the other signature
    content[len(content) // 2] ^= 1
    second.write_bytes(content)
    assert call_kernel(root) == COMPILED
    assert call_kernel(root) == LOADED


def test_changed_helper_replaces_cached_kernels(root):
    assert call_kernel(root) == COMPILED
    (root / "sample" / "helpers" / "scaling.py").write_text(HELPER_SOURCE.format(factor=4))
    assert call_kernel(root) == "5 2.0 hits: 0"
    assert len(list(root.rglob("*.nbc"))) == 2


@pytest.mark.skipif(sys.platform == "win32", reason="needs the resource module")
def test_failed_write_leaves_no_file(root):
    assert call_kernel(root, FULL_DISK) == COMPILED
    assert not [*root.rglob("*.nbc"), *root.rglob("*.tmp")]


@pytest.mark.parametrize("directory", ["sample", *mark_exhaustive("configured")])
def test_read_only_cache_is_used(root, directory):
    environment = {"NUMBA_CACHE_DIR": str(root / directory)} if directory == "configured" else {}
    assert call_kernel(root, READ_ONLY, **environment) == COMPILED
    assert call_kernel(root, **environment) == COMPILED
    assert len(list((root / directory).rglob("*.nbc"))) == 2
    assert call_kernel(root, READ_ONLY, **environment) == LOADED


def test_user_cache_is_used_if_package_is_not_writable(root):
    (root / "sample" / "__pycache__").touch()
    assert call_kernel(root) == COMPILED
    assert len(list((root / "user_cache").rglob("*.nbc"))) == 2
    assert call_kernel(root) == LOADED


@pytest.mark.parametrize("change", mark_exhaustive_except(NUMBA_CHANGES, "_cache"))
def test_changed_numba_api_only_costs_compilation(root, change):
    pattern, replacement = NUMBA_CHANGES[change]
    setup = EDIT_NUMBA.format(pattern=pattern, replacement=replacement)
    # After the module is imported again, its kernel loads whatever the first one saved.
    setup += CALL_KERNEL + 'del sys.modules["sample.kernels"]'
    first, second = call_kernel(root, setup).splitlines()
    assert first == COMPILED
    assert second in (COMPILED, LOADED)


@pytest.mark.exhaustive
def test_estimator_caches_its_kernels_and_survives_truncation(tmp_path):
    code = """
        from numba.core import event
        from sklearn_sgdridge import SGDRidge

        model = SGDRidge(0, learning_rate=0.05, random_state=0)
        with event.install_recorder("numba:compile") as recorder:
            model.fit([[0], [1], [2], [3]], [1, 3, 5, 7])
        print(model.coef_.round(3), "compiled" if recorder.buffer else "loaded")
    """
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)) == "[2.] compiled"
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)) == "[2.] loaded"
    for path in tmp_path.rglob("*.nbc"):
        path.write_bytes(b"")
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)) == "[2.] compiled"
