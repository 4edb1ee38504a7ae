"""Transform raw rows into the space of the distance, in float64 and without fused operations.

Each transformed coordinate is a piecewise-linear function of one raw coordinate, or of an encoding
of it. That covers scalings and, with constant pieces, the indicator columns of categories and
missing values.
"""

import math
from typing import NamedTuple

import numpy as np

from fastlvq.kernels.preprocessing.encodings import encode_value
from fastlvq.kernels.runtime.jit import Array, inline, kernel
from fastlvq.kernels.simd.primitives import (
    Panel,
    load_panel,
    maximum,
    minimum,
    read_line,
    where,
    write_line,
)

# The columns of `RowTransform.sources`.
SOURCE, N_CODES, IS_NORMALIZED, ENCODING, TABLE_START, TABLE_SIZE = range(6)
# The columns of each piece in `RowTransform.transforms`. One more column, after the last piece,
# holds the output for a missing value.
KNOT, VALUE, SLOPE, COLUMNS_PER_PIECE = range(4)
LANES = 8
# The number of rows that share each load of a transform. With more, the 16 AVX2 registers spill.
ROWS_PER_ITERATION = 2

# Subtracting half the bit pattern of a float from this constant gives its inverse square root to
# within 4%. Four Newton steps reach full precision, by operations that exported C reproduces
# exactly.
INVERSE_ROOT_BITS, NEWTON_STEPS = 0x5FE6EB50C7B537A9, 4
# A row with a smaller squared norm has no reliable direction, and is normalized to zero.
MIN_SQUARED_NORM = 1e-300


class RowTransform(NamedTuple):
    """The transform of a raw row into a row of Q coordinates.

    Attributes
    ----------
    sources : ndarray of shape (Q, 6)
        A row for each output coordinate. `SOURCE` is the index of its raw coordinate. `N_CODES` is
        the number of category codes, or 0 if it is not categorical; a code out of that range counts
        as missing. `IS_NORMALIZED` is whether it is first divided by the row norm, which is taken
        over all coordinates with this flag. The other columns are arguments of `encode_value`.
    tables : float64 vector
        The parameters of all encodings.
    transforms : float64 tiles of shape (Q / 8, 3 * pieces + 1)
        From its knot on, a piece maps x to ``value + slope * (x - knot)``. The first piece also
        extends to the left, and unused pieces have infinite knots.
    limit : float
        Outputs are clipped to this magnitude, so that no distance overflows.
    is_elementwise : bool
        Whether `transforms` apply directly to a row without missing values.
    """

    sources: Array
    tables: Array
    transforms: Array
    limit: float
    is_elementwise: bool


@inline
def _compute_inverse_sqrt(square: float) -> float:
    if square < MIN_SQUARED_NORM:
        return 0.0
    square_bits = np.float64(square).view(np.int64)
    inverse_root = np.int64(INVERSE_ROOT_BITS - (square_bits >> 1)).view(np.float64)
    for _ in range(NEWTON_STEPS):
        inverse_root = inverse_root * (1.5 - 0.5 * square * inverse_root * inverse_root)
    return inverse_root


@inline
def _gather_inputs(
    X: Array, row: int, n_bounds: int, sources: Array, workspace: Array, slot: int
) -> None:
    """Write the input of each transform into ``workspace[slot]``, with NaN if it is missing."""
    squared_norm, is_normalized = 0.0, False
    for j in range(len(sources)):
        source, n_codes = sources[j, SOURCE], sources[j, N_CODES]
        x = np.float64(X[row, source])
        # An interval is missing if either bound is NaN. If `n_bounds` is 1, this is `x` itself.
        other_bound = X[row, source ^ (n_bounds - 1)]
        is_missing = (other_bound != other_bound) | ((n_codes > 0) & ((x < 0) | (x >= n_codes)))
        workspace[slot, j] = math.nan if is_missing else x
        if sources[j, IS_NORMALIZED] and not is_missing and x == x:
            squared_norm, is_normalized = squared_norm + x * x, True
    if not is_normalized:
        return
    inverse_norm = _compute_inverse_sqrt(squared_norm)
    for j in range(len(sources)):
        workspace[slot, j] *= inverse_norm if sources[j, IS_NORMALIZED] else 1.0


@inline
def _encode_inputs(row_transform: RowTransform, workspace: Array, n_slots: int) -> None:
    """Apply the encodings to the inputs in `workspace` that are not missing."""
    sources = row_transform.sources
    for j in range(len(sources)):
        encoding, start, size = (
            sources[j, ENCODING],
            sources[j, TABLE_START],
            sources[j, TABLE_SIZE],
        )
        for slot in range(n_slots if encoding else 0):
            x = workspace[slot, j]
            if x == x:
                workspace[slot, j] = encode_value(x, encoding, row_transform.tables, start, size)


@inline
def _normalize_row_pair(X: Array, rows: tuple[int, int], workspace: Array) -> None:
    """Run `_gather_inputs` on two complete numeric `rows`, with their sums interleaved."""
    squared_norm_a = squared_norm_b = 0.0
    for j in range(X.shape[1]):
        a, b = np.float64(X[rows[0], j]), np.float64(X[rows[1], j])
        squared_norm_a += a * a
        squared_norm_b += b * b
    inverse_norms = _compute_inverse_sqrt(squared_norm_a), _compute_inverse_sqrt(squared_norm_b)
    for slot in range(rows[1] - rows[0] + 1):
        for j in range(X.shape[1]):
            workspace[slot, j] = X[rows[slot], j] * inverse_norms[slot]


@inline
def _evaluate_transforms(x: Panel, transforms: Array, tile: int, limit: float) -> Panel:
    """Evaluate ``transforms[tile]`` at `x`."""
    missing_column = transforms.shape[1] - 1
    is_present = x == x
    # Selecting by a mask broadcasts all three to the shape of `x` before the loop.
    knot = where(is_present, load_panel(transforms, tile, KNOT), x)
    value = where(is_present, load_panel(transforms, tile, VALUE), x)
    slope = where(is_present, load_panel(transforms, tile, SLOPE), x)
    for piece in range(COLUMNS_PER_PIECE, missing_column, COLUMNS_PER_PIECE):
        is_past_knot = load_panel(transforms, tile, piece + KNOT) <= x
        knot = where(is_past_knot, load_panel(transforms, tile, piece + KNOT), knot)
        value = where(is_past_knot, load_panel(transforms, tile, piece + VALUE), value)
        slope = where(is_past_knot, load_panel(transforms, tile, piece + SLOPE), slope)
    outputs = minimum(maximum(value + slope * (x - knot), -limit), limit)
    return where(is_present, outputs, load_panel(transforms, tile, missing_column))


@inline
def _apply_transforms(
    source: Array,
    source_rows: tuple[int, ...],
    row_transform: RowTransform,
    result: Array,
    result_rows: tuple[int, ...],
) -> None:
    """Write the transform of ``source[source_rows]`` into ``result[result_rows]``."""
    for tile in range(len(row_transform.transforms)):
        x = read_line(source, source_rows, tile * LANES)
        write_line(
            result,
            result_rows,
            tile * LANES,
            _evaluate_transforms(x, row_transform.transforms, tile, row_transform.limit),
        )


@kernel
def transform_rows(
    X: Array,
    n_bounds: int,
    row_transform: RowTransform,
    has_missing: bool,
    workspace: Array,
    result: Array,
) -> None:
    """Write the transform of the raw rows `X` into `result`, of shape (n, Q).

    `workspace` is float64, of shape (ROWS_PER_ITERATION, Q); (1, Q) suffices for a single row.
    """
    sources, is_all_normalized = row_transform.sources, not has_missing
    for j in range(0 if row_transform.is_elementwise else len(sources)):
        is_all_normalized &= sources[j, IS_NORMALIZED] != 0
    for start in range(0, len(X), ROWS_PER_ITERATION):
        rows = start, minimum(start + 1, len(X) - 1)
        if row_transform.is_elementwise and not has_missing:
            _apply_transforms(X, rows, row_transform, result, rows)
            continue
        if is_all_normalized:
            _normalize_row_pair(X, rows, workspace)
        else:
            for slot in range(rows[1] - start + 1):
                _gather_inputs(X, start + slot, n_bounds, sources, workspace, slot)
        if len(row_transform.tables):
            _encode_inputs(row_transform, workspace, rows[1] - start + 1)
        _apply_transforms(workspace, (0, rows[1] - start), row_transform, result, rows)
