"""The Numba type of panels, their operators, and decorators that define primitives.

A panel is a small matrix held in registers; see `primitives`. Its rows are generic LLVM vectors,
which LLVM splits to fit the target's registers. An *emitter* maps argument types to a result type
and a function that emits the IR.
"""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, cast

from llvmlite import binding, ir
from numba import config, types
from numba.extending import lower_builtin, models, register_model, type_callable

from fastlvq.kernels.runtime.internals import cgutils


def has_cpu_feature(extension: str) -> bool:
    """Return whether Numba emits code for an AVX `extension`, such as "avx512f"."""
    if config.CPU_FEATURES is not None:
        return f"+{extension}" in config.CPU_FEATURES.split(",")
    try:
        return bool(config.ENABLE_AVX and binding.get_host_cpu_features().get(extension))
    except RuntimeError:  # LLVM cannot detect CPU features on this system
        return False


# One row of a panel: an x86 cache line, and an AVX-512 register. The tiled layout depends on it.
LINE_BYTES = 64
INT32 = ir.IntType(32)
# Whether one instruction multiplies a line of bytes, four times as many values as in float32.
HAS_AVX512_VNNI = has_cpu_feature("avx512vnni")


class PanelType(types.Type):
    """The type of a panel with `height` rows of `lanes` values of `dtype`."""

    def __init__(self, dtype: Any, lanes: int, height: int) -> None:
        self.dtype, self.lanes, self.height = dtype, lanes, height
        super().__init__(f"Panel({dtype}, {height}x{lanes})")


@register_model(PanelType)
class _PanelModel(models.PrimitiveModel):
    def __init__(self, manager: Any, panel: PanelType) -> None:
        row = ir.VectorType(manager.lookup(panel.dtype).get_value_type(), panel.lanes)
        super().__init__(manager, panel, ir.ArrayType(row, panel.height))


def shuffle_lanes(builder: Any, lanes: Iterable[int], *vectors: Any) -> Any:
    """Select `lanes` from one vector, or from the concatenation of two `vectors`."""
    order = list(lanes)
    return builder.shuffle_vector(vectors[0], vectors[-1], ir.VectorType(INT32, len(order))(order))


class IntrinsicCall:
    """The code generation state of one call of a primitive.

    The parameter `argument` of each method is the index of one of the call's arguments.
    """

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.types, self.result = signature.args, signature.return_type

    def cast(self, argument: int, dtype: Any) -> Any:
        """Cast a scalar `argument` to `dtype`."""
        return self.context.cast(self.builder, self.values[argument], self.types[argument], dtype)

    def splat(self, value: Any, lanes: int) -> Any:
        """Return a vector with `value` in every lane."""
        zeros = ir.Constant(ir.VectorType(value.type, lanes), None)
        vector = self.builder.insert_element(zeros, value, INT32(0))
        return shuffle_lanes(self.builder, [0] * lanes, vector)

    def get_rows(self, argument: int, like: PanelType) -> list[Any]:
        """Return the vectors of `argument`, broadcast to the shape of `like`."""
        argument_type = self.types[argument]
        if not isinstance(argument_type, PanelType):
            return [self.splat(self.cast(argument, like.dtype), like.lanes)] * like.height
        rows = cgutils.unpack_tuple(self.builder, self.values[argument], argument_type.height)
        return rows * (like.height // argument_type.height)

    def make_panel(self, rows: list[Any]) -> Any:
        """Pack the vectors `rows` into a panel."""
        return cgutils.pack_array(self.builder, rows)

    def get_array(self, argument: int) -> Any:
        """Return the structure of an array `argument`."""
        return self.context.make_array(self.types[argument])(
            self.context, self.builder, self.values[argument]
        )

    def get_address(self, argument: int, *indices: Any) -> Any:
        """Return a pointer into a C-ordered array `argument`; for tiles, to the first lane."""
        argument_type, array = self.types[argument], self.get_array(argument)
        shape = cgutils.unpack_tuple(self.builder, array.shape)
        if argument_type.ndim == 3:  # a constant width lets LLVM fold the address arithmetic
            shape[2] = cgutils.intp_t(count_lanes(argument_type.dtype))
            indices = (*indices, cgutils.intp_t(0))
        checks_bounds = bool(self.context.enable_boundscheck)
        return cgutils.get_item_pointer2(
            self.context,
            self.builder,
            array.data,
            shape,
            None,
            "C",
            indices,
            boundscheck=checks_bounds,
        )

    def get_addresses(self) -> list[Any]:
        """Return the pointers to ``array[indices, column]``, given as the first three arguments."""
        if isinstance(self.types[1], types.BaseTuple):
            members = zip(
                cgutils.unpack_tuple(self.builder, self.values[1]), self.types[1], strict=True
            )
            indices = [self.context.cast(self.builder, *member, types.intp) for member in members]
        else:
            indices = [self.cast(1, types.intp)]
        return [self.get_address(0, index, self.cast(2, types.intp)) for index in indices]

    def load(self, address: Any, count: int, dtype: Any) -> Any:
        """Load a vector of `count` values from `address`."""
        vector = ir.VectorType(self.context.get_value_type(dtype), count)
        return self.builder.load(
            self.builder.bitcast(address, vector.as_pointer()), align=dtype.bitwidth // 8
        )

    def store(self, vector: Any, address: Any, dtype: Any) -> None:
        """Store `vector` at `address`."""
        address = self.builder.bitcast(address, vector.type.as_pointer())
        self.builder.store(vector, address, align=dtype.bitwidth // 8)


type Emission = tuple[Any, Callable[[IntrinsicCall], Any]] | None
type Emitter = Callable[..., Emission]


def _register_emitter(function: Any, emitter: Emitter, *patterns: tuple[Any, ...]) -> None:
    @functools.wraps(function)  # Numba binds the arguments by the signature
    def infer_result_type(*arguments: Any) -> Any:
        emission = emitter(*map(types.unliteral, arguments))
        return emission and emission[0]

    def lower_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emission = emitter(*map(types.unliteral, signature.args))
        assert emission is not None
        _, emit = emission
        value = emit(IntrinsicCall(context, builder, signature, values))
        return context.get_dummy_value() if signature.return_type == types.none else value

    type_callable(function)(lambda context: infer_result_type)
    for pattern in patterns:
        lower_builtin(function, *pattern)(lower_call)


def primitive[Function: Callable[..., Any]](emitter: Emitter) -> Callable[[Function], Function]:
    """Return a decorator that makes kernels compile calls of a function with `emitter`."""

    def decorate(function: Function) -> Function:
        _register_emitter(function, emitter, (types.VarArg(types.Any),))
        return function

    return decorate


def count_lanes(dtype: Any) -> int:
    """Return the number of values of a Numba `dtype` in one cache line."""
    return LINE_BYTES * 8 // dtype.bitwidth


def make_lanewise_emitter(operation: Callable[..., Any], dtype: Any = None) -> Emitter:
    """Return an emitter of ``operation(builder, *vectors)`` for each row, or once for scalars."""

    def make_emission(*arguments: Any) -> Emission:
        panels = [
            argument_type for argument_type in arguments if isinstance(argument_type, PanelType)
        ]
        if not panels:
            scalar_type, indices = arguments[0], range(len(arguments))
            return scalar_type, lambda call: operation(
                call.builder, *(call.cast(i, scalar_type) for i in indices)
            )
        like = PanelType(
            panels[-1].dtype,
            panels[-1].lanes,
            max(argument_type.height for argument_type in panels),
        )

        def emit(call: IntrinsicCall) -> Any:
            rows_by_argument = [call.get_rows(i, like) for i in range(len(arguments))]
            return call.make_panel(
                [
                    operation(call.builder, *operands)
                    for operands in zip(*rows_by_argument, strict=True)
                ]
            )

        return PanelType(dtype or like.dtype, like.lanes, like.height), emit

    return make_emission


def is_integral(value: Any) -> bool:
    """Return whether an LLVM scalar or vector holds integers."""
    return isinstance(getattr(value.type, "element", value.type), ir.IntType)


def _make_comparison(symbol: str) -> Callable[..., Any]:
    def emit_comparison(builder: Any, a: Any, b: Any) -> Any:
        return (builder.icmp_signed if is_integral(a) else builder.fcmp_ordered)(symbol, a, b)

    return emit_comparison


def make_select_operation(symbol: str) -> Callable[..., Any]:
    """Return the operation that selects `a` where ``a symbol b`` holds, and otherwise `b`."""
    return lambda builder, a, b: builder.select(_make_comparison(symbol)(builder, a, b), a, b)


def emit_add(builder: Any, a: Any, b: Any) -> Any:
    """Emit the integer or floating-point sum of `a` and `b`."""
    return builder.add(a, b) if is_integral(a) else builder.fadd(a, b)


def _register_operator(function: Any, emitter: Emitter) -> None:
    def make_panel_emission(*arguments: Any) -> Emission:
        has_panel = any(isinstance(argument_type, PanelType) for argument_type in arguments)
        return emitter(*arguments) if has_panel else None

    signatures = (PanelType, PanelType), (PanelType, types.Number), (types.Number, PanelType)
    _register_emitter(function, make_panel_emission, *signatures)


_register_operator(operator.add, make_lanewise_emitter(emit_add))
_register_operator(operator.sub, make_lanewise_emitter(ir.IRBuilder.fsub))
_register_operator(operator.mul, make_lanewise_emitter(ir.IRBuilder.fmul))
_register_operator(operator.truediv, make_lanewise_emitter(ir.IRBuilder.fdiv))
_register_operator(operator.lt, make_lanewise_emitter(_make_comparison("<"), types.boolean))
_register_operator(operator.le, make_lanewise_emitter(_make_comparison("<="), types.boolean))
_register_operator(operator.gt, make_lanewise_emitter(_make_comparison(">"), types.boolean))
_register_operator(operator.eq, make_lanewise_emitter(_make_comparison("=="), types.boolean))


class _TracedValue:
    """An LLVM value that emits an instruction for each Python operator applied to it."""

    def __init__(self, builder: Any, value: Any, flags: tuple[str, ...]) -> None:
        self.builder, self.value, self.flags = builder, value, flags

    def _emit_binary(self, operation: Callable[..., Any], other: _TracedValue) -> _TracedValue:
        return _TracedValue(
            self.builder, operation(self.value, other.value, flags=self.flags), self.flags
        )

    def __add__(self, other: _TracedValue) -> _TracedValue:
        return self._emit_binary(self.builder.fadd, other)

    def __sub__(self, other: _TracedValue) -> _TracedValue:
        return self._emit_binary(self.builder.fsub, other)

    def __mul__(self, other: _TracedValue) -> _TracedValue:
        return self._emit_binary(self.builder.fmul, other)


def formula[Function: Callable[..., Any]](*, fused: bool) -> Callable[[Function], Function]:
    """Return a decorator that compiles a function of ``+``, ``-`` and ``*`` as a primitive.

    The whole formula is emitted for one row before the next, which needs fewer registers than
    operators on panels do. If `fused`, a multiplication and an addition may be rounded once.
    """
    flags = ("contract",) if fused else ()

    def decorate(function: Function) -> Function:
        def emit_formula(builder: Any, *values: Any) -> Any:
            return function(*(_TracedValue(builder, value, flags) for value in values)).value

        # A separate function object, so that a fused and an unfused version can be registered.
        @functools.wraps(function)
        def call_function(*arguments: Any) -> Any:
            return function(*arguments)

        return primitive(make_lanewise_emitter(emit_formula))(cast(Function, call_function))

    return decorate
