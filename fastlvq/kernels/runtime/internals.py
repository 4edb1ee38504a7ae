"""Numba's private APIs that have no public equivalent. No other module uses any.

``tests/test_dependencies.py`` checks each of them.
"""

from collections.abc import Callable
from typing import Any

from llvmlite.binding import Linkage
from numba.core import caching, codegen, compiler, serialize
from numba.core import cgutils as cgutils  # helpers for emitting LLVM IR, as in Numba's manual

# The compiler option that disables atomic reference counting.
WITHOUT_REFERENCE_COUNTS = {"_nrt": False}


class _HelperLibrary(codegen.JITCodeLibrary):
    """LLVM IR that is only linked into kernels, which optimize it and emit its machine code.

    Numba would do both for the helper itself too, and again at each level of the call tree.
    """

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        self._finalized = True
        self._shared_module = self._get_module_for_linking().clone()
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = Linkage.available_externally


class HelperCompiler(compiler.Compiler):
    """The ``pipeline_class`` of a function that only kernels call."""

    def __init__(self, typingctx: Any, targetctx: Any, library: Any, *arguments: Any) -> None:
        super().__init__(
            typingctx, targetctx, _HelperLibrary(targetctx.codegen(), "helper"), *arguments
        )


def get_llvm_value(structure: Any) -> Any:
    """Return the LLVM value of a `structure` that was filled member by member, such as an array."""
    return structure._getvalue()


def serialize_entry(entry: object) -> bytes:
    """Serialize a cache `entry`, which may contain functions that `pickle` cannot serialize."""
    return serialize.dumps(entry)


def install_cache(
    dispatcher: Any, function: Callable[..., Any], make_cache_store: Callable[[str], object]
) -> None:
    """Make `dispatcher` cache `function` in ``make_cache_store(directory)``, if possible."""
    try:
        cache = caching.FunctionCache(function)
    except RuntimeError:
        return  # no writable location
    if hasattr(cache, "_cache_file"):
        cache._cache_file = make_cache_store(cache.cache_path)
        dispatcher._cache = cache
