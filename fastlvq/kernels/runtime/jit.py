"""Compilation decorators. No other module sets compiler options."""

from collections.abc import Callable
from typing import Any

import numba
from numba.extending import overload, register_jitable
from numpy.typing import NDArray

from fastlvq.kernels.runtime.cache import attach_cache
from fastlvq.kernels.runtime.internals import WITHOUT_REFERENCE_COUNTS, HelperCompiler

type Array = NDArray[Any]

_OPTIONS = {
    # If unset, these two are inherited from whichever caller compiles a function first.
    "fastmath": False,
    "error_model": "numpy",
    # Kernels allocate nothing, so they need no atomic reference counting.
    **WITHOUT_REFERENCE_COUNTS,
    "no_cfunc_wrapper": True,
}
_HELPER_OPTIONS = _OPTIONS | {"pipeline_class": HelperCompiler}


def kernel[Function: Callable[..., Any]](function: Function, **options: bool) -> Function:
    """Compile an entry point: lazily, cached on disk, and releasing the GIL."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS, **options)(function)
    attach_cache(dispatcher, function)
    return dispatcher


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a helper into each kernel that calls it."""
    return register_jitable(forceinline=True, **_HELPER_OPTIONS)(function)


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a helper as `inline` does, but let the compiler decide whether to inline it."""
    return register_jitable(**_HELPER_OPTIONS)(function)


def inline_reassociated[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile an `inline` helper whose sums may be reordered, so that they are vectorized."""
    options = _HELPER_OPTIONS | {"fastmath": {"reassoc", "contract"}}
    return register_jitable(forceinline=True, **options)(function)


def compile_inline_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a `kernel` that is inlined into users' loops, as passing a `State` is slow."""
    return kernel(function, forceinline=True)


def dispatch_by_state(variants: dict[type, Callable[..., Any]]) -> Callable[..., Any]:
    """Return a function that calls ``variants[type(state)]``, where `state` is a named tuple."""

    def call_variant(state: Any, *arguments: Any) -> Any:
        return variants[type(state)](state, *arguments)

    @overload(call_variant, jit_options=_HELPER_OPTIONS | {"forceinline": True}, strict=False)
    def select_variant(state: Any, *arguments: Any) -> Any:
        return variants.get(getattr(state, "instance_class", type(None)))

    return call_variant
