"""C function pointers, for hosts that run under Python."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import carray, types
from numba.extending import intrinsic

from fastlvq.kernels.one_row import calls, regression
from fastlvq.kernels.one_row.regression_states import REGRESSOR_STATES, MixtureRegressorState
from fastlvq.kernels.one_row.states import MixtureState, NearestState, State
from fastlvq.kernels.one_row.typicality import try_typicality_one
from fastlvq.kernels.runtime.internals import WITHOUT_REFERENCE_COUNTS
from fastlvq.kernels.runtime.jit import Array

# A handle points to a buffer of this size, which holds the struct of a state. That struct is a few
# dozen machine words: array pointers, shapes and scalars.
_HANDLE_BYTES = 4096
# The arguments that every entry point starts with: the handle, x, n_rows and n_values.
_COMMON_ARGUMENTS = types.voidptr, types.CPointer(types.double), types.int64, types.int64


@intrinsic
def _store_state(_: Any, memory: Any, state: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> None:
        assert context.get_abi_sizeof(values[1].type) <= _HANDLE_BYTES
        data = context.make_array(memory)(context, builder, values[0]).data
        builder.store(values[1], builder.bitcast(data, values[1].type.as_pointer()), align=1)

    return types.void(memory, state), codegen


@intrinsic
def _is_null(_: Any, pointer: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.icmp_unsigned("==", values[0], values[0].type(None))

    return types.boolean(pointer), codegen


@numba.njit(**WITHOUT_REFERENCE_COUNTS)
def _fill_handle(memory: Array, state: State) -> None:
    _store_state(memory, state)


# Each of these functions handles one row, and returns a negative code if it fails.


@numba.njit(forceinline=True)
def _predict_row(state: State, x: Array, out: Array, thresholds: tuple[float, float]) -> int:
    out[0] = calls.try_predict_one(state, x)
    return out[0]


@numba.njit(forceinline=True)
def _predict_proba_row(state: State, x: Array, out: Array, thresholds: tuple[float, float]) -> int:
    index = calls.try_predict_proba_one(state, x, out)
    if index < 0:
        out[:] = np.nan
    return index


@numba.njit(forceinline=True)
def _compute_row_typicality(
    state: State, x: Array, out: Array, thresholds: tuple[float, float]
) -> int:
    out[0] = try_typicality_one(state, x)
    return int(out[0])


@numba.njit(forceinline=True)
def _predict_or_abstain_row(
    state: State, x: Array, out: Array, thresholds: tuple[float, float]
) -> int:
    out[0] = calls.try_predict_or_abstain_one(state, x, thresholds[0], thresholds[1])
    return 0 if out[0] == calls.ABSTAINED else out[0]


@numba.njit(forceinline=True)
def _apply_row(state: State, x: Array, out: Array, thresholds: tuple[float, float]) -> int:
    index, out[1] = calls.try_apply_one(state, x)
    out[0] = index
    return index


@numba.njit(forceinline=True)
def _learn_row(state: State, x: Array, classes: Array, thresholds: tuple[float, float]) -> int:
    return calls.try_learn_one(state, x, classes[0])


@numba.njit(forceinline=True)
def _predict_values_row(state: State, x: Array, out: Array, thresholds: tuple[float, float]) -> int:
    status = regression.try_predict_values_one(state, x, out)
    if status < 0:
        out[:] = np.nan
    return status


@numba.njit(forceinline=True)
def _predict_jacobian_row(
    state: State, x: Array, out: Array, thresholds: tuple[float, float]
) -> int:
    jacobian = out[state.n_classes :].reshape((state.n_classes, len(x)))
    status = regression.try_predict_jacobian_one(state, x, out[: state.n_classes], jacobian)
    if status < 0:
        out[:] = np.nan
    return status


@numba.njit(forceinline=True)
def _predict_values_or_abstain_row(
    state: State, x: Array, out: Array, thresholds: tuple[Any, float]
) -> int:
    if _is_null(thresholds[0]):
        return calls.NULL_POINTER
    tolerances = carray(thresholds[0], (state.n_classes,))
    status = regression.try_predict_values_or_abstain_one(state, x, out, tolerances, thresholds[1])
    if status < 0:
        out[:] = np.nan
    return 0 if status == calls.ABSTAINED else status


# The type of the first of two thresholds, for the functions that take them.
_THRESHOLD_TYPES = {
    _predict_or_abstain_row: types.double,
    _predict_values_or_abstain_row: types.CPointer(types.double),
}


@cache
def _compile_entry_point(state_type: Any, row_function: Callable[..., int], out_type: Any) -> Any:
    """Compile a C function that applies `row_function` to each row."""
    has_jacobian, is_apply = row_function is _predict_jacobian_row, row_function is _apply_row
    is_per_class = row_function is _predict_proba_row or (
        state_type.instance_class in REGRESSOR_STATES
        and row_function is not _compute_row_typicality
    )

    @intrinsic
    def load_state(_: Any, handle: Any) -> Any:
        def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pointer = builder.bitcast(values[0], context.get_value_type(state_type).as_pointer())
            return builder.load(pointer, align=1)

        return state_type(handle), codegen

    # A cfunc that raises returns 0, which means success, so nothing below may raise.
    @numba.njit(error_model="numpy")
    def process_rows(
        handle: Any, x: Any, n_rows: int, n_values: int, out: Any, thresholds: Any
    ) -> int:
        if _is_null(handle) or _is_null(x) or _is_null(out):
            return calls.NULL_POINTER
        state = load_state(handle)
        if n_rows < 0 or n_values != state.n_coordinates:
            return calls.WRONG_SHAPE
        rows, status = carray(x, (n_rows, n_values)), 0
        n_results = (state.n_classes if is_per_class else 1) * (1 + n_values * has_jacobian)
        results = carray(out, (n_rows, 2 if is_apply else n_results))
        for row in range(n_rows):
            result = row_function(state, rows[row], results[row], thresholds)
            if status == 0 and result < 0:
                status = result
        return status

    def call_without_thresholds(handle: Any, x: Any, n_rows: int, n_values: int, out: Any) -> int:
        return process_rows(handle, x, n_rows, n_values, out, (0.0, 0.0))

    def call_with_thresholds(
        handle: Any,
        x: Any,
        n_rows: int,
        n_values: int,
        out: Any,
        threshold: Any,
        min_typicality: float,
    ) -> int:
        return process_rows(handle, x, n_rows, n_values, out, (threshold, min_typicality))

    arguments = *_COMMON_ARGUMENTS, types.CPointer(out_type)
    if threshold_type := _THRESHOLD_TYPES.get(row_function):
        return numba.cfunc(types.intc(*arguments, threshold_type, types.double))(
            call_with_thresholds
        )
    return numba.cfunc(types.intc(*arguments))(call_without_thresholds)


class EntryPoints:
    """C-callable functions that predict and learn with a kernel state.

    Each takes ``(void *handle, const double *x, int64_t n_rows, int64_t n_values, ...)``, where
    `x` holds the rows in row-major order, and returns 0 or the first negative code; see
    docs/embedding.md. They need no GIL, and stay valid for as long as this object lives.

    Parameters
    ----------
    state : named tuple
        From ``model.kernel_state()`` or `fastlvq.load_kernel_state`. Learning changes it.

    Attributes
    ----------
    handle : int
        The address to pass as the first argument.
    """

    def __init__(self, state: State) -> None:
        if not isinstance(state, (State, *REGRESSOR_STATES)):
            raise TypeError(
                f"state must be a model's kernel_state(); got a {type(state).__name__}."
            )
        self.state, self._memory = state, np.zeros(_HANDLE_BYTES, np.uint8)
        _fill_handle(self._memory, state)
        self.handle: int = self._memory.ctypes.data

    def _get_address(
        self, row_function: Callable[..., int], out_type: Any, state_classes: Any = State
    ) -> int:
        if not isinstance(self.state, state_classes):
            raise AttributeError(f"A {type(self.state).__name__} has no such entry point.")
        return _compile_entry_point(numba.typeof(self.state), row_function, out_type).address

    @property
    def predict(self) -> int:
        """The address of ``f(..., int64_t *classes)``, which writes class indices or codes."""
        return self._get_address(_predict_row, types.int64)

    @property
    def predict_proba(self) -> int:
        """The address of ``f(..., double *out)``, which writes n_classes values per row, or NaN."""
        return self._get_address(_predict_proba_row, types.double)

    @property
    def typicality(self) -> int:
        """The address of ``f(..., double *out)``, which writes each row's typicality or code."""
        return self._get_address(_compute_row_typicality, types.double, (State, REGRESSOR_STATES))

    @property
    def predict_or_abstain(self) -> int:
        """The address of a function like `predict` that can abstain.

        It is ``f(..., int64_t *classes, double min_probability, double min_typicality)``.
        """
        return self._get_address(_predict_or_abstain_row, types.int64)

    @property
    def apply(self) -> int:
        """The address of ``f(..., double *out)``, which writes two values: index and distance."""
        classes = NearestState, MixtureState, MixtureRegressorState
        return self._get_address(_apply_row, types.double, classes)

    @property
    def predict_values(self) -> int:
        """The address of ``f(..., double *out)``, which writes a regressor's values, or NaN."""
        return self._get_address(_predict_values_row, types.double, REGRESSOR_STATES)

    @property
    def predict_jacobian(self) -> int:
        """The address of a function like `predict_values`, with each row's Jacobian after them."""
        return self._get_address(_predict_jacobian_row, types.double, MixtureRegressorState)

    @property
    def predict_values_or_abstain(self) -> int:
        """The address of a function like `predict_values` that writes NaN where it abstains.

        It is ``f(..., double *out, const double *tolerances, double min_typicality)``.
        """
        return self._get_address(_predict_values_or_abstain_row, types.double, REGRESSOR_STATES)

    @property
    def learn(self) -> int:
        """The address of ``f(..., int64_t *classes)``, which learns each valid row."""
        return self._get_address(_learn_row, types.int64)
