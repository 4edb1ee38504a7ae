"""A disk cache for kernels that is never stale and is safe for concurrent processes.

Numba's cache tracks only the file that defines a function, so editing a callee leaves its callers
running stale code, and concurrent processes can race on its index. This cache has no index: an
entry's file name is a hash of every input to its compilation.
"""

import contextlib
import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba import config

from fastlvq.kernels.runtime.internals import install_cache, serialize_entry

# The hexadecimal digits of each of the three hashes in a file name. They are truncated because
# Windows limits a path to 260 characters.
_HASH_LENGTH = 12


def _compute_hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:_HASH_LENGTH]


_KERNELS_DIRECTORY = Path(__file__).parents[1]
_SOURCES = [path.read_bytes() for path in sorted(_KERNELS_DIRECTORY.rglob("*.py"))]
SOURCE_HASH = _compute_hash(_SOURCES)


class _HashedCacheFiles:
    """The cache entries of one function; replaces Numba's ``IndexDataCacheFile``."""

    def __init__(self, directory: str, name: str) -> None:
        self.directory = Path(directory)
        self.name = _compute_hash(name)

    def get_path(self, key: object) -> Path:
        environment = sys.version, numba.__version__, config.BOUNDSCHECK, int(config.OPT)
        return self.directory / f"{self.name}-{SOURCE_HASH}-{_compute_hash((key, environment))}.nbc"

    def load(self, key: object) -> object:
        try:
            return pickle.loads(self.get_path(key).read_bytes())
        except OSError, EOFError, pickle.UnpicklingError:
            return None  # missing or truncated: recompile

    def save(self, key: object, entry: object) -> None:
        temporary_path = (
            self.directory / f"{self.name}-{SOURCE_HASH}-{uuid.uuid4().hex[:_HASH_LENGTH]}.nbc"
        )
        with contextlib.suppress(OSError):  # a failed write only causes a recompilation
            temporary_path.write_bytes(serialize_entry(entry))
            os.replace(temporary_path, self.get_path(key))
            for path in self.directory.glob(f"{self.name}-*.nbc"):
                if SOURCE_HASH not in path.name:
                    path.unlink()

    def flush(self) -> None:
        """Delete every entry; ``recompile`` calls this."""
        with contextlib.suppress(OSError):  # another process may have deleted the file
            for path in self.directory.glob(f"{self.name}-*.nbc"):
                path.unlink()


def attach_cache(dispatcher: Any, function: Callable[..., Any]) -> None:
    """Enable the disk cache for `dispatcher`, unless the kernel sources are unavailable to hash."""
    if _SOURCES:
        name = f"{function.__module__}.{function.__qualname__}"
        install_cache(dispatcher, function, lambda directory: _HashedCacheFiles(directory, name))
