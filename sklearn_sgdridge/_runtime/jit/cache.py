"""The disk cache of compiled kernels. A fault in it costs compile time and nothing else.

numba's own cache raises on a damaged file or a failed write, and its index can point at the code
of another signature. Its public setting, NUMBA_CACHE_LOCATOR_CLASSES, changes neither, and applies
to every library in the process. So this class replaces it, through numba's private API. Every use
of that API, imports included, is guarded: if it changes, kernels are compiled in each process.

There is no index. Each signature has one file: a SHA-256 checksum, then the pickled code. The
checksum also covers the cache key, so stale, damaged and misplaced files are all cache misses.
"""

import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np

PACKAGE_DIRECTORY = Path(__file__).parents[2]
CHECKSUM_SIZE = hashlib.sha256().digest_size


def _hash_text(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]


def _hash_sources() -> dict[Path, str]:
    """Hash every module, since a kernel can inline helpers and constants from any of them."""
    hashes = {}
    for path in sorted(PACKAGE_DIRECTORY.rglob("*.py")):
        with suppress(OSError):  # such as an editor's dangling link
            hashes[path] = hashlib.sha256(path.read_bytes()).hexdigest()
    return hashes


_SOURCE_HASHES = _hash_sources()
_VERSION_HASH = _hash_text([*_SOURCE_HASHES.values(), numba.__version__, np.__version__])


def _list_directories() -> list[Path]:
    """Return the cache directories in order of preference."""
    name = f"{PACKAGE_DIRECTORY.name}_{_hash_text(str(PACKAGE_DIRECTORY))}"  # one per installation
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, name)]
    directories = [PACKAGE_DIRECTORY / "__pycache__"]
    with suppress(RuntimeError):  # the user has no home directory
        user_cache = os.getenv("XDG_CACHE_HOME") or os.getenv("LOCALAPPDATA")
        directories.append(Path(user_cache or Path.home() / ".cache", "numba", name))
    return directories


def _write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{uuid.uuid4().hex}.tmp")  # tempfile's are owner-only
    try:
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def install_cache(kernel: Any, function: Callable[..., Any]) -> None:
    """Give `kernel` a disk cache, if the package's source alone determines its code."""
    if function.__closure__ or Path(function.__code__.co_filename) not in _SOURCE_HASHES:
        return
    with suppress(AttributeError):
        if hasattr(kernel._cache, "load_overload"):
            kernel._cache = KernelCache(function, kernel._cache)


class KernelCache:
    """The cache of one function, with the interface that numba's Dispatcher uses."""

    def __init__(self, function: Callable[..., Any], null_cache: Any) -> None:
        self._null_cache = null_cache
        self._name = function.__name__
        self._identity = function.__module__, function.__qualname__
        self._line_number = function.__code__.co_firstlineno
        self._directories = _list_directories()
        self.cache_path = str(self._directories[0])

    def __getattr__(self, name: str) -> Any:
        """Leave the rest of the interface to numba's default cache, which does nothing."""
        return getattr(self._null_cache, name)

    def load_overload(self, *args: Any, **kwargs: Any) -> Any:
        with suppress(Exception):
            return self._load(*args, **kwargs)
        return None

    def save_overload(self, *args: Any, **kwargs: Any) -> None:
        with suppress(Exception):
            self._save(*args, **kwargs)

    def _get_filename(self, signature: Any, codegen: Any) -> str:
        """The name omits `_VERSION_HASH`, so that new code overwrites stale code."""
        target = codegen.magic_tuple(), sys.implementation.cache_tag, numba.config.BOUNDSCHECK
        return f"{self._name}-{_hash_text((self._identity, signature, target))}.nbc"

    def _compute_checksum(self, filename: str, payload: bytes) -> bytes:
        key = _hash_text((filename, self._line_number, _VERSION_HASH, sys.version))
        return hashlib.sha256(key.encode() + payload).digest()

    def _load(self, signature: Any, target_context: Any) -> Any:
        from numba.core.compiler import CompileResult
        from numba.core.runtime import rtsys

        # Compiled code needs only numba's runtime. `refresh()` would also import the compiler's
        # implementations, which takes 0.3 s.
        rtsys.initialize(target_context)
        filename = self._get_filename(signature, target_context.codegen())
        for directory in self._directories:
            with suppress(OSError):
                content = (directory / filename).read_bytes()
                checksum, payload = content[:CHECKSUM_SIZE], content[CHECKSUM_SIZE:]
                if checksum == self._compute_checksum(filename, payload):
                    return CompileResult._rebuild(target_context, *pickle.loads(payload))
        return None

    def _save(self, signature: Any, result: Any) -> None:
        from numba.core.serialize import dumps

        if result.library.has_dynamic_globals:  # addresses that are valid in this process only
            return
        filename, payload = self._get_filename(signature, result.codegen), dumps(result._reduce())
        content = self._compute_checksum(filename, payload) + payload
        for directory in self._directories:
            with suppress(OSError):
                _write_atomically(directory / filename, content)
                return
