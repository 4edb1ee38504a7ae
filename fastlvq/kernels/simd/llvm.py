"""The LLVM IR of each function in `primitives`, as emitters for `panels.primitive`."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

from llvmlite import ir
from numba import types

from fastlvq.kernels.runtime.internals import cgutils, get_llvm_value
from fastlvq.kernels.simd.panels import (
    HAS_AVX512_VNNI,
    INT32,
    LINE_BYTES,
    Emission,
    Emitter,
    IntrinsicCall,
    PanelType,
    count_lanes,
    emit_add,
    is_integral,
    make_lanewise_emitter,
    make_select_operation,
    shuffle_lanes,
)

_FLOAT64_LINE = ir.VectorType(ir.DoubleType(), 8)

minimum = make_lanewise_emitter(make_select_operation("<"))
maximum = make_lanewise_emitter(make_select_operation(">"))
where = make_lanewise_emitter(ir.IRBuilder.select)


def load_panel(array: Any, indices: Any, column: Any) -> Emission:
    """Emit `primitives.load_panel`."""
    if array.layout != "C":
        return None
    is_tuple = isinstance(indices, types.BaseTuple)
    if array.ndim == 2 and not is_tuple:
        return array.dtype, lambda call: call.builder.load(call.get_addresses()[0])
    lanes = count_lanes(array.dtype)

    def load_row(call: IntrinsicCall, address: Any) -> Any:
        if array.ndim == 2:
            return call.splat(call.builder.load(address), lanes)
        return call.load(address, lanes, array.dtype)

    panel = PanelType(array.dtype, lanes, len(indices) if is_tuple else 1)
    return panel, lambda call: call.make_panel(
        [load_row(call, address) for address in call.get_addresses()]
    )


def store_panel(tiles: Any, indices: Any, column: Any, panel: Any) -> Emission:
    """Emit `primitives.store_panel`."""

    def emit(call: IntrinsicCall) -> None:
        addresses = call.get_addresses()
        rows = call.get_rows(3, PanelType(panel.dtype, panel.lanes, len(addresses)))
        for address, row in zip(addresses, rows, strict=True):
            call.store(row, address, tiles.dtype)

    is_supported = (tiles.layout, tiles.ndim, tiles.dtype) == ("C", 3, panel.dtype)
    return (types.none, emit) if is_supported else None


def _prepare_masked_access(call: IntrinsicCall, access: str) -> tuple[Any, Any, list[Any], Any]:
    """Declare LLVM's masked load or store for the arguments ``(matrix, rows, start)``.

    Returns the intrinsic, the vector type of a line of the matrix, the line's address in each row,
    and the mask of the lanes that are in bounds.
    """
    builder, dtype = call.builder, call.types[0].dtype
    line = ir.VectorType(call.context.get_value_type(dtype), _FLOAT64_LINE.count)
    n_remaining = builder.sub(
        builder.extract_value(call.get_array(0).shape, 1), call.cast(2, types.intp)
    )
    lanes = ir.VectorType(n_remaining.type, line.count)(list(range(line.count)))
    mask = builder.icmp_signed("<", lanes, call.splat(n_remaining, line.count))
    common_types = [line.as_pointer(), INT32, mask.type]
    function_type = (
        ir.FunctionType(line, [*common_types, line])
        if access == "load"
        else ir.FunctionType(ir.VoidType(), [line, *common_types])
    )
    name = f"llvm.masked.{access}.v{line.count}f{dtype.bitwidth}.p0"
    addresses = [builder.bitcast(address, line.as_pointer()) for address in call.get_addresses()]
    return (
        cgutils.get_or_insert_function(builder.module, function_type, name),
        line,
        addresses,
        mask,
    )


def read_line(matrix: Any, rows: Any, start: Any) -> Emission:
    """Emit `primitives.read_line`."""

    def emit(call: IntrinsicCall) -> Any:
        load, line, addresses, mask = _prepare_masked_access(call, "load")
        vectors = [
            call.builder.call(load, [address, INT32(4), mask, line(None)]) for address in addresses
        ]
        return call.make_panel([call.builder.fpext(vector, _FLOAT64_LINE) for vector in vectors])

    panel = PanelType(types.float64, _FLOAT64_LINE.count, len(rows))
    return (panel, emit) if matrix.layout == "C" else None


def write_line(matrix: Any, rows: Any, start: Any, panel: Any) -> Emission:
    """Emit `primitives.write_line`."""

    def emit(call: IntrinsicCall) -> None:
        store, line, addresses, mask = _prepare_masked_access(call, "store")
        for address, vector in zip(addresses, call.get_rows(3, panel), strict=True):
            call.builder.call(store, [call.builder.fptrunc(vector, line), address, INT32(4), mask])

    return (types.none, emit) if matrix.layout == "C" else None


def _load_transposed(call: IntrinsicCall, addresses: list[Any], dtype: Any) -> list[Any]:
    """Load the first 16 bytes at each of `addresses`, as one vector per column.

    Rows are interleaved so that no shuffle crosses a 16-byte boundary, which would be slower.
    """
    builder, lanes = call.builder, len(addresses)
    width, vectors = lanes // 4, []  # `width` is the number of values in 16 bytes
    for offset in range(width):
        a, b, c, d = (call.load(address, width, dtype) for address in addresses[offset::width])
        halves = (shuffle_lanes(builder, range(2 * width), *pair) for pair in ((a, b), (c, d)))
        vectors.append(shuffle_lanes(builder, range(lanes), *halves))
    # These shuffles interleave the low and the high halves of each 16 bytes of two vectors.
    low_order = [
        lane - lane % width + lane % width // 2 + lane % 2 * lanes for lane in range(lanes)
    ]
    high_order, half = [lane + width // 2 for lane in low_order], width // 2
    for _ in range(half.bit_length()):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [
            shuffle_lanes(builder, order, *pair)
            for pair in pairs
            for order in (low_order, high_order)
        ]
    return vectors


def transpose_rows(
    tiles: Any, matrix: Any, first_row: Any, last_row: Any, indices: Any
) -> Emission:
    """Emit `primitives.transpose_rows`."""
    dtype, intp = tiles.dtype, cgutils.intp_t
    lanes = count_lanes(dtype)

    def emit(call: IntrinsicCall) -> None:
        builder, width = call.builder, intp(lanes // 4)
        start, last = call.cast(2, types.intp), call.cast(3, types.intp)
        emit_minimum = make_select_operation("<")
        rows = [
            emit_minimum(builder, builder.add(start, intp(lane)), last) for lane in range(lanes)
        ]
        if indices != types.none:
            loaded = (builder.load(call.get_address(4, row)) for row in rows)
            rows = [call.context.cast(builder, row, indices.dtype, types.intp) for row in loaded]
        row_addresses = [call.get_address(1, row, intp(0)) for row in rows]
        n_columns = builder.extract_value(call.get_array(1).shape, 1)
        with builder.if_else(builder.icmp_signed("<", n_columns, width)) as (narrow, wide):
            with narrow, cgutils.for_range(builder, n_columns) as loop:
                line = call.get_address(0, intp(0), loop.index)
                for lane, row in enumerate(row_addresses):
                    value = builder.load(builder.gep(row, [loop.index]))
                    builder.store(value, builder.gep(line, [intp(lane)]))
            with wide, cgutils.for_range_slice(builder, intp(0), n_columns, width) as (j, _):
                j = emit_minimum(builder, j, builder.sub(n_columns, width))  # last block overlaps
                columns = _load_transposed(
                    call, [builder.gep(row, [j]) for row in row_addresses], dtype
                )
                for step, column in enumerate(columns):
                    call.store(
                        column, call.get_address(0, intp(0), builder.add(j, intp(step))), dtype
                    )

    is_supported = (tiles.layout, matrix.layout, matrix.dtype) == ("C", "C", dtype)
    return (types.none, emit) if is_supported else None


def is_constant_array(array: Any) -> Emission:
    """Emit `primitives.is_constant_array`. Any other array has a Python object or an allocation."""

    def emit(call: IntrinsicCall) -> Any:
        builder, structure = call.builder, call.get_array(0)
        return builder.and_(
            cgutils.is_null(builder, structure.parent), cgutils.is_null(builder, structure.meminfo)
        )

    return types.boolean, emit


def prefetch(array: Any, offset: Any) -> Emission:
    """Emit `primitives.prefetch`."""

    def emit(call: IntrinsicCall) -> None:
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
        hint = cgutils.get_or_insert_function(
            call.builder.module, function_type, "llvm.prefetch.p0"
        )
        address = call.builder.gep(call.get_array(0).data, [call.cast(1, types.intp)])
        address = call.builder.bitcast(address, cgutils.voidptr_t)
        is_write, locality, is_data = INT32(0), INT32(3), INT32(1)
        call.builder.call(hint, [address, is_write, locality, is_data])

    return types.none, emit


def full_like(panel: Any, value: Any) -> Emission:
    """Emit `primitives.full_like`."""
    return make_lanewise_emitter(lambda builder, _, fill_value: fill_value)(panel, value)


def make_lane_indices(panel: Any) -> Emission:
    """Emit `primitives.make_lane_indices`."""

    def emit(call: IntrinsicCall) -> Any:
        vector = call.values[0].type.element
        return call.make_panel([ir.Constant(vector, [float(lane) for lane in range(panel.lanes)])])

    return PanelType(panel.dtype, panel.lanes, 1), emit


def get_panel_row(panel: Any, row: Any) -> Emission:
    """Emit `primitives.get_panel_row`."""

    def emit(call: IntrinsicCall) -> Any:
        requested_index, rows = call.cast(1, types.intp), call.get_rows(0, panel)
        selected = rows[0]
        for index, vector in enumerate(rows[1:], 1):
            is_requested = call.builder.icmp_signed(
                "==", requested_index, requested_index.type(index)
            )
            selected = call.builder.select(is_requested, vector, selected)
        return call.make_panel([selected])

    return PanelType(panel.dtype, panel.lanes, 1), emit


def _make_reduction_emitter(operation: Callable[..., Any]) -> Emitter:
    """Return an emitter that reduces a one-row panel with `operation`, by repeated halving."""

    def emit(call: IntrinsicCall) -> Any:
        (vector,) = call.get_rows(0, call.types[0])
        while half := vector.type.count // 2:
            low = shuffle_lanes(call.builder, range(half), vector)
            high = shuffle_lanes(call.builder, range(half, 2 * half), vector)
            vector = operation(call.builder, low, high)
        return call.builder.extract_element(vector, INT32(0))

    return lambda row: (row.dtype, emit)


reduce_min = _make_reduction_emitter(make_select_operation("<"))
reduce_sum = _make_reduction_emitter(emit_add)


def pack_mask(mask: Any) -> Emission:
    """Emit `primitives.pack_mask`."""

    def emit(call: IntrinsicCall) -> Any:
        (vector,) = call.get_rows(0, mask)
        packed = call.builder.bitcast(vector, ir.IntType(mask.lanes))
        return call.builder.zext(packed, cgutils.intp_t)

    return types.intp, emit


def count_trailing_zeros(value: Any) -> Emission:
    """Emit `primitives.count_trailing_zeros`."""
    return value, lambda call: call.builder.cttz(call.values[0], cgutils.false_bit)


def disable_unrolling() -> Emission:
    """Emit `primitives.disable_unrolling`: LLVM unrolls no loop with a call, even an empty one."""
    function_type = ir.FunctionType(ir.VoidType(), [])
    return types.none, lambda call: call.builder.asm(function_type, "", "", [], side_effect=True)


def _get_float_format(panel: Any) -> tuple[Any, int, int]:
    """Return the integer vector type of a row of `panel`, its mantissa width and exponent bias."""
    n_bits = panel.dtype.bitwidth
    mantissa_bits, bias = (23, 127) if n_bits == 32 else (52, 1023)
    return ir.VectorType(ir.IntType(n_bits), panel.lanes), mantissa_bits, bias


def _make_bitwise_emitter(operation: Callable[..., Any]) -> Emitter:
    """Return an emitter that applies `operation` to the bit patterns of floats."""

    def emit_on_floats(builder: Any, *rows: Any) -> Any:
        float_type = rows[0].type
        integers = ir.VectorType(ir.IntType(LINE_BYTES * 8 // float_type.count), float_type.count)
        return builder.bitcast(
            operation(builder, *(builder.bitcast(row, integers) for row in rows)), float_type
        )

    return make_lanewise_emitter(emit_on_floats)


bitwise_minimum = _make_bitwise_emitter(make_select_operation("<"))
bitwise_maximum = _make_bitwise_emitter(make_select_operation(">"))


def _get_bit_operands(call: IntrinsicCall) -> list[Any]:
    """Return the bits of a one-row panel, then each integer argument, as vectors of one type."""
    row = call.types[0]
    integer = types.Integer.from_bitwidth(row.dtype.bitwidth)
    scalars = (call.splat(call.cast(i, integer), row.lanes) for i in range(1, len(call.types)))
    return [call.builder.bitcast(call.get_rows(0, row)[0], _get_float_format(row)[0]), *scalars]


def set_low_bits(row: Any, value: Any, mask: Any) -> Emission:
    """Emit `primitives.set_low_bits`."""

    def emit(call: IntrinsicCall) -> Any:
        builder, (bits, values, masks) = call.builder, _get_bit_operands(call)
        bits = builder.or_(builder.and_(bits, builder.not_(masks)), values)
        return call.make_panel([builder.bitcast(bits, call.values[0].type.element)])

    return row, emit


def get_low_bits(row: Any, mask: Any) -> Emission:
    """Emit `primitives.get_low_bits`."""

    def emit(call: IntrinsicCall) -> Any:
        bits, row_type = call.builder.and_(*_get_bit_operands(call)), call.values[0].type.element
        is_integer = bits.type == row_type
        return call.make_panel([bits if is_integer else call.builder.sitofp(bits, row_type)])

    return row, emit


def _add_products(builder: Any, total: Any, a: Any, b: Any) -> Any:
    if not is_integral(total):
        return builder.fadd(total, builder.fmul(a, b, flags=("contract",)), flags=("contract",))
    count = 2 * total.type.count
    int16_vector, int32_vector = ir.VectorType(ir.IntType(16), count), ir.VectorType(INT32, count)
    products = builder.mul(
        *(builder.sext(builder.bitcast(row, int16_vector), int32_vector) for row in (a, b))
    )
    sums = builder.add(
        *(shuffle_lanes(builder, range(parity, count, 2), products) for parity in (0, 1))
    )
    return builder.add(total, sums)


def _add_byte_products(builder: Any, total: Any, unsigned: Any, signed: Any) -> Any:
    if HAS_AVX512_VNNI:  # LLVM does not select this instruction for generic IR
        function_type = ir.FunctionType(total.type, [total.type] * 3)
        name = "llvm.x86.avx512.vpdpbusd.512"
        instruction = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(instruction, [total, unsigned, signed])
    int16_vector = ir.VectorType(ir.IntType(16), 2 * total.type.count)
    unsigned, signed = (
        builder.bitcast(unsigned, int16_vector),
        builder.bitcast(signed, int16_vector),
    )
    low = builder.and_(unsigned, int16_vector(0xFF)), builder.shl(signed, int16_vector(8))
    high = builder.lshr(unsigned, int16_vector(8)), signed
    # Each signed byte is in the high half of an int16, so an arithmetic shift sign-extends it.
    for unsigned_bytes, shifted_bytes in (low, high):
        signed_bytes = builder.ashr(shifted_bytes, int16_vector(8))
        total = _add_products(builder, total, unsigned_bytes, signed_bytes)
    return total


def _pack_pairs(builder: Any, a: Any, b: Any) -> Any:
    integers = ir.VectorType(INT32, a.type.count)
    low, high = builder.fptosi(a, integers), builder.fptosi(b, integers)
    return builder.or_(builder.and_(low, integers(0xFFFF)), builder.shl(high, integers(16)))


add_products = make_lanewise_emitter(_add_products)
add_byte_products = make_lanewise_emitter(_add_byte_products)
pack_pairs = make_lanewise_emitter(_pack_pairs, types.int32)
to_float = make_lanewise_emitter(
    lambda builder, row: builder.sitofp(row, ir.VectorType(ir.FloatType(), row.type.count)),
    types.float32,
)


def make_power_of_two(panel: Any) -> Emission:
    """Emit `primitives.make_power_of_two`."""
    integers, mantissa_bits, bias = _get_float_format(panel)

    def emit_operation(builder: Any, row: Any) -> Any:
        # After this addition the lowest bits hold the biased exponent; shift it to its field.
        biased = builder.bitcast(builder.fadd(row, row.type(2.0**mantissa_bits + bias)), integers)
        return builder.bitcast(builder.shl(biased, integers(mantissa_bits)), row.type)

    return make_lanewise_emitter(emit_operation)(panel)


def sqrt(panel: Any) -> Emission:
    """Emit `primitives.sqrt`."""

    def emit_operation(builder: Any, row: Any) -> Any:
        name = f"llvm.sqrt.v{panel.lanes}f{panel.dtype.bitwidth}"
        function_type = ir.FunctionType(row.type, [row.type])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, function_type, name), [row]
        )

    return make_lanewise_emitter(emit_operation)(panel)


def get_exponent(panel: Any) -> Emission:
    """Emit `primitives.get_exponent`."""
    integers, mantissa_bits, bias = _get_float_format(panel)

    def emit_operation(builder: Any, row: Any) -> Any:
        biased = builder.lshr(builder.bitcast(row, integers), integers(mantissa_bits))
        shifted = builder.or_(biased, builder.bitcast(row.type(2.0**mantissa_bits), integers))
        return builder.fsub(builder.bitcast(shifted, row.type), row.type(2.0**mantissa_bits + bias))

    return make_lanewise_emitter(emit_operation)(panel)


def allocate_on_stack(like: Any, shape: Any) -> Emission:
    """Emit `primitives.allocate_on_stack`."""
    array_type = types.Array(like.dtype, len(shape), "C")

    def emit(call: IntrinsicCall) -> Any:
        builder, context = call.builder, call.context
        extents = cgutils.unpack_tuple(builder, call.values[1])
        itemsize = cgutils.intp_t(like.dtype.bitwidth // 8)
        strides = list(accumulate(reversed(extents), builder.mul, initial=itemsize))
        memory = builder.alloca(ir.IntType(8), strides.pop())
        memory.align = LINE_BYTES
        array = context.make_array(array_type)(context, builder)
        data = builder.bitcast(memory, array.data.type)
        context.populate_array(
            array, data=data, shape=extents, strides=strides[::-1], itemsize=itemsize, meminfo=None
        )
        return get_llvm_value(array)

    return array_type, emit
