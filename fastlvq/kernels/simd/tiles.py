"""The tiled layout: ``tiles[t, j, lane]`` is coordinate ``j`` of row ``t * lanes + lane``.

With one row per lane, a vector instruction advances many distances by one coordinate, and each
distance is still summed in coordinate order.
"""

import ctypes
import math

import numpy as np
from numpy.typing import DTypeLike

from fastlvq.kernels.runtime.jit import Array, inline
from fastlvq.kernels.simd.panels import LINE_BYTES, has_cpu_feature
from fastlvq.kernels.simd.primitives import minimum, prefetch, transpose_rows

# The number of rows scored against a tile at once. With more, the sixteen AVX2 registers spill.
# Kernels hard-code tuples of this length, so they must change with it.
GROUP_SIZE = 3
# AVX-512 has four times the register capacity of AVX2, and needs more independent sums to saturate
# its execution units.
HAS_AVX512 = has_cpu_feature("avx512f")
# Lanes hold row indices as floats, and float32 represents integers exactly up to this value.
MAX_PROTOTYPES = 2**24


def allocate_tiles(n_tiles: int, n_columns: int, dtype: DTypeLike) -> Array:
    """Allocate uninitialised tiles, aligned so that no load spans two cache lines."""
    memory = np.empty((n_tiles * n_columns + 1) * LINE_BYTES, np.uint8)
    offset = -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % LINE_BYTES
    lanes = LINE_BYTES // np.dtype(dtype).itemsize
    return np.ndarray((n_tiles, n_columns, lanes), dtype, memory, offset)


def to_tiles(matrix: Array, padding: float) -> Array:
    """Copy the rows of `matrix` into tiles, with `padding` in the unused lanes."""
    lanes = LINE_BYTES // matrix.itemsize
    n_full_tiles, n_remaining_rows = divmod(len(matrix), lanes)
    tiles = allocate_tiles(math.ceil(len(matrix) / lanes), matrix.shape[1], matrix.dtype)
    by_row = tiles.transpose(0, 2, 1)
    by_row[:n_full_tiles] = matrix[: n_full_tiles * lanes].reshape(
        n_full_tiles, lanes, matrix.shape[1]
    )
    by_row[n_full_tiles:, :n_remaining_rows] = matrix[n_full_tiles * lanes :]
    by_row[n_full_tiles:, n_remaining_rows:] = padding
    return tiles


def from_tiles(tiles: Array, n_rows: int) -> Array:
    """Copy the first `n_rows` rows of `tiles` into a matrix."""
    n_tiles, n_columns, lanes = tiles.shape
    return tiles.transpose(0, 2, 1).reshape(n_tiles * lanes, n_columns)[:n_rows].copy()


@inline
def locate_row(tiles: Array, row: int) -> tuple[int, int]:
    """Return the tile and the lane of `row`."""
    # Without a division, which may trap, the compiler can hoist this out of the caller's loop.
    lane_bits = 4 if 16 * tiles.itemsize == LINE_BYTES else 3
    return row >> lane_bits, row & ((1 << lane_bits) - 1)


@inline
def locate_value(array: Array, row: int, column: int) -> tuple[int, ...]:
    """Return the index of a value in `array`, which is a matrix or tiles."""
    if array.ndim == 2:
        return row, column
    tile, lane = locate_row(array, row)
    return tile, column, lane


@inline
def make_index_group(start: int, stop: int) -> tuple[int, int, int]:
    """Return `GROUP_SIZE` consecutive indices from `start` on, clipped to ``stop - 1``."""
    last = stop - 1
    return minimum(start, last), minimum(start + 1, last), minimum(start + 2, last)


@inline
def fill_tile(tile: Array, X: Array, start: int, indices: Array | None) -> int:
    """Copy rows of `X` or ``X[indices]`` from `start` on into ``tile[0]``; return their count.

    Unused lanes repeat the last row, so that they need no special handling.
    """
    lanes = LINE_BYTES // tile.itemsize
    count = minimum(lanes, (len(X) if indices is None else len(indices)) - start)
    transpose_rows(tile, X, start, start + count - 1, indices)
    return count


@inline
def prefetch_rows(X: Array, start: int, stop: int) -> None:
    """Prefetch ``X[start:stop]``; the processor cannot predict the access order of `fill_tile`."""
    rows = X[start:stop]
    for offset in range(0, rows.size, LINE_BYTES // X.itemsize):
        prefetch(rows, offset)
