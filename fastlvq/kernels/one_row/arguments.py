"""Argument type checks that run at compile time, and so add no cost to a call."""

import inspect
from collections.abc import Callable
from typing import Any, get_args

from numba import types

from fastlvq.kernels.one_row.regression_states import REGRESSOR_STATES, MixtureRegressorState
from fastlvq.kernels.one_row.states import MixtureState, NearestState, State
from fastlvq.kernels.runtime.jit import compile_inline_kernel

type Requirement = tuple[Callable[[Any], bool], str]

_INTEGER_TYPES = types.Integer, types.Boolean
_REAL_TYPES = *_INTEGER_TYPES, types.Float


def _require_state(classes: tuple[type, ...], owner: str) -> Requirement:
    return (
        lambda numba_type: getattr(numba_type, "instance_class", None) in classes,
        f"what model.kernel_state() returns, for {owner}",
    )


def _is_row(numba_type: Any) -> bool:
    return (
        isinstance(numba_type, types.Array)
        and numba_type.ndim > 0
        and isinstance(numba_type.dtype, _REAL_TYPES)
    )


def _is_output(numba_type: Any, n_dimensions: int = 1) -> bool:
    return (
        _is_row(numba_type)
        and numba_type.ndim == n_dimensions
        and numba_type.dtype == types.float64
        and numba_type.mutable
    )


def _is_number(numba_type: Any) -> bool:
    return isinstance(numba_type, (*_REAL_TYPES, types.Omitted))


_REQUIREMENTS: dict[str, Requirement] = {
    "x": (_is_row, "one row as a NumPy array of real numbers, such as model.as_rows(X)[0]"),
    "out": (_is_output, "a writable NumPy vector that holds one float64 for each class or output"),
    "jacobian": (lambda numba_type: _is_output(numba_type, 2), "a writable float64 matrix"),
    "tolerance": (
        lambda numba_type: (
            numba_type in (types.float64, types.int64)
            or (_is_row(numba_type) and numba_type.ndim == 1)
        ),
        "a Python number, or a NumPy vector with one for each output",
    ),
    "class_index": (
        lambda numba_type: isinstance(numba_type, _INTEGER_TYPES),
        "an integer, the index into classes_",
    ),
    "min_probability": (_is_number, "a number"),
    "min_typicality": (_is_number, "a number"),
}


def _describe_type(numba_type: Any) -> str:
    if isinstance(numba_type, types.BaseNamedTuple):  # whose own name lists every field
        return f"a {numba_type.instance_class.__name__}"
    return "an unsupported Python object" if numba_type == types.pyobject else str(numba_type)


def compile_public[Function: Callable[..., Any]](function: Function) -> Function:
    """Apply `compile_inline_kernel`, and check the types of the arguments first."""
    dispatcher: Any = compile_inline_kernel(function)
    if not hasattr(dispatcher, "compile"):  # under NUMBA_DISABLE_JIT
        return dispatcher
    compile_unchecked, names = dispatcher.compile, list(inspect.signature(function).parameters)

    state_requirement = _require_state(get_args(State), "a classifier")
    if "jacobian" in names:
        state_requirement = _require_state((MixtureRegressorState,), "a SoftLVQRegressor")
    elif function.__name__.endswith("apply_one"):
        classes = NearestState, MixtureState, MixtureRegressorState
        state_requirement = _require_state(classes, "a model that has prototypes")
    elif function.__name__.endswith("typicality_one"):
        state_requirement = _require_state((*get_args(State), *REGRESSOR_STATES), "any model")
    elif function.__module__.endswith("regression"):
        state_requirement = _require_state(REGRESSOR_STATES, "a regressor")
    requirements = _REQUIREMENTS | {"state": state_requirement}

    def compile_checked(signature: Any) -> Any:
        argument_types = signature if type(signature) is tuple else ()
        for name, numba_type in zip(names, argument_types, strict=False):
            is_allowed, expected = requirements[name]
            if not is_allowed(numba_type):
                actual = _describe_type(numba_type)
                raise TypeError(f"{function.__name__}: {name} must be {expected}; got {actual}.")
        return compile_unchecked(signature)

    dispatcher.compile = compile_checked
    return dispatcher
