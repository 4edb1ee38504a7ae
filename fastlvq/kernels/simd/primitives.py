"""Portable SIMD for kernels.

A *panel* is a small matrix held in registers: one or more rows, each a cache line of lanes.
Arithmetic and comparisons work on panels as on NumPy arrays, and broadcast scalars and one-row
panels. The body of each function is its NumPy reference implementation, which runs under
``NUMBA_DISABLE_JIT``; its decorator names the emitter that replaces it in a kernel.
"""

from typing import Any

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.simd import llvm
from fastlvq.kernels.simd.panels import formula, primitive

type Panel = Any
type RowIndices = int | tuple[int, ...]


@primitive(llvm.load_panel)
def load_panel(array: Array, indices: RowIndices, column: int) -> Panel:
    """Load ``array[indices, column]``.

    From tiles (3-D), the result has one row of lanes per index. From a matrix, it has one value per
    index, broadcast to every lane; it is a scalar if `indices` is an integer.
    """
    if isinstance(indices, tuple):
        return array[list(indices), column].reshape(len(indices), -1)
    return array[[indices], column] if array.ndim == 3 else array[indices, column]


@primitive(llvm.store_panel)
def store_panel(tiles: Array, indices: RowIndices, column: int, panel: Panel) -> None:
    """Store `panel` in ``tiles[indices, column]``."""
    tiles[np.atleast_1d(indices), column] = panel


@primitive(llvm.read_line)
def read_line(matrix: Array, rows: tuple[int, ...], start: int) -> Panel:
    """Load eight columns of ``matrix[rows]`` from `start` on as float64, padded with zeros."""
    values = matrix[list(rows), start : start + 8].astype(np.float64)
    return np.pad(values, ((0, 0), (0, 8 - values.shape[1])))


@primitive(llvm.write_line)
def write_line(matrix: Array, rows: tuple[int, ...], start: int, panel: Panel) -> None:
    """Store `panel` where `read_line` would load it, in the dtype of `matrix`."""
    matrix[list(rows), start : start + 8] = panel[:, : matrix.shape[1] - start]


@primitive(llvm.transpose_rows)
def transpose_rows(
    tiles: Array, matrix: Array, first_row: int, last_row: int, indices: Array | None
) -> None:
    """Copy rows of `matrix` or ``matrix[indices]`` into ``tiles[0]``, padded with `last_row`."""
    rows = np.minimum(first_row + np.arange(tiles.shape[2]), last_row)
    tiles[0, : matrix.shape[1]] = matrix[rows if indices is None else indices[rows]].T


@primitive(llvm.allocate_on_stack)
def allocate_on_stack(like: Array, shape: tuple[int, ...]) -> Array:
    """Allocate an uninitialised array with the dtype of `like`, valid until the caller returns."""
    return np.empty(shape, like.dtype)


@primitive(llvm.is_constant_array)
def is_constant_array(array: Array) -> bool:
    """Return whether `array` is a copy that Numba has compiled in, as it does for a global."""
    return False


@primitive(llvm.prefetch)
def prefetch(array: Array, offset: int) -> None:
    """Hint that ``array.flat[offset]`` will be read soon."""


@primitive(llvm.full_like)
def full_like(panel: Panel, value: float) -> Panel:
    """Return a panel or scalar with the shape and dtype of `panel`, filled with `value`."""
    return np.full_like(panel, value)[()]


@primitive(llvm.make_lane_indices)
def make_lane_indices(panel: Panel) -> Panel:
    """Return one row that holds 0, 1, 2 and so on, in the dtype of `panel`."""
    return np.arange(panel.shape[1], dtype=panel.dtype)[np.newaxis]


@primitive(llvm.get_panel_row)
def get_panel_row(panel: Panel, row: int) -> Panel:
    """Return one row of `panel`, at no cost if `row` is a constant, as in an unrolled loop."""
    return panel[[row]]


@formula(fused=True)
def multiply_add(a: Panel, b: Panel, c: Panel) -> Panel:
    """Return ``a * b + c``, rounded once if the processor has fused multiply-add."""
    return a * b + c


@primitive(llvm.add_products)
def add_products(total: Panel, a: Panel, b: Panel) -> Panel:
    """Return ``total + a * b``.

    An int32 lane of `a` or `b` holds two int16 values from `pack_pairs`; both products are added.
    """
    if total.dtype.kind == "f":
        return total + a * b
    return total + (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16)


@primitive(llvm.add_byte_products)
def add_byte_products(total: Panel, unsigned: Panel, signed: Panel) -> Panel:
    """Return `total` plus the four products of the bytes in each lane. All panels are int32."""
    for shift in (0, 8, 16, 24):
        total = total + (unsigned >> shift & 0xFF) * (signed << (24 - shift) >> 24)
    return total


@primitive(llvm.pack_pairs)
def pack_pairs(a: Panel, b: Panel) -> Panel:
    """Pack two float32 panels of integers that fit 16 bits into the halves of an int32 panel."""
    return a.astype(np.int32) & 0xFFFF | b.astype(np.int32) << 16


@primitive(llvm.to_float)
def to_float(panel: Panel) -> Panel:
    """Convert an int32 `panel` to float32."""
    return panel.astype(np.float32)


@primitive(llvm.minimum)
def minimum(a: Panel, b: Panel) -> Panel:
    """Return `a` where it is smaller, otherwise `b`. On scalars it compiles faster than `min`."""
    return np.asarray(np.where(a < b, a, b))[()]


@primitive(llvm.maximum)
def maximum(a: Panel, b: Panel) -> Panel:
    """Return `a` where it is larger, otherwise `b`."""
    return np.asarray(np.where(a > b, a, b))[()]


@primitive(llvm.where)
def where(mask: Panel, a: Panel, b: Panel) -> Panel:
    """Return `a` where `mask` is set, otherwise `b`."""
    return np.where(mask, a, b)


@primitive(llvm.reduce_min)
def reduce_min(row: Panel) -> Any:
    """Return the minimum of a one-row panel."""
    return row.min()


@primitive(llvm.reduce_sum)
def reduce_sum(row: Panel) -> Any:
    """Return the sum of a one-row panel."""
    return row.sum()


@primitive(llvm.pack_mask)
def pack_mask(mask: Panel) -> int:
    """Pack a one-row `mask` into an integer, with lane 0 in the lowest bit."""
    return sum(1 << int(lane) for lane in np.flatnonzero(mask))


@primitive(llvm.count_trailing_zeros)
def count_trailing_zeros(value: int) -> int:
    """Return the index of the lowest set bit of a non-zero integer `value`."""
    return int(value & -value).bit_length() - 1


@primitive(llvm.disable_unrolling)
def disable_unrolling() -> None:
    """Stop the compiler from unrolling the enclosing loop, which would spill its registers."""


@primitive(llvm.make_power_of_two)
def make_power_of_two(panel: Panel) -> Panel:
    """Return ``2 ** panel``, for integer values whose result is a normal float."""
    return np.exp2(panel)


@primitive(llvm.sqrt)
def sqrt(panel: Panel) -> Panel:
    """Return the square root of each lane."""
    return np.sqrt(panel)


@primitive(llvm.get_exponent)
def get_exponent(panel: Panel) -> Panel:
    """Return ``floor(log2(panel))``, for positive normal floats."""
    return (np.frexp(panel)[1] - 1).astype(panel.dtype)


def _view_as_integers(panel: Panel) -> Panel:
    return panel.view(f"i{panel.itemsize}")


@primitive(llvm.bitwise_minimum)
def bitwise_minimum(a: Panel, b: Panel) -> Panel:
    """Return the minimum by integer comparison of the bit patterns.

    It is wrong for two negative values, but more execution units support it than `minimum`.
    """
    return np.where(_view_as_integers(a) < _view_as_integers(b), a, b)


@primitive(llvm.bitwise_maximum)
def bitwise_maximum(a: Panel, b: Panel) -> Panel:
    """Return the maximum by integer comparison of the bit patterns; see `bitwise_minimum`."""
    return np.where(_view_as_integers(a) > _view_as_integers(b), a, b)


@primitive(llvm.set_low_bits)
def set_low_bits(row: Panel, value: int, mask: int) -> Panel:
    """Return the one-row panel `row` with `value` in the bits `mask` of each lane."""
    return (_view_as_integers(row) & ~int(mask) | int(value)).view(row.dtype)


@primitive(llvm.get_low_bits)
def get_low_bits(row: Panel, mask: int) -> Panel:
    """Return the value of the bits `mask` in each lane of the one-row panel `row`."""
    return (_view_as_integers(row) & int(mask)).astype(row.dtype)
