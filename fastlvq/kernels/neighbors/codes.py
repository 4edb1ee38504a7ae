"""Quantize rows to one byte per coordinate, with a bound on each row's quantization error.

A row is centred and scaled, ``z = (x - origin) * scale``. Its *code* is z in integer multiples of a
per-row step, so an outlier reduces the precision of no other row. By the triangle inequality, the
root of the exact distance between two rows, times the scale, differs from the Euclidean distance
between their codes by at most the sum of their *errors*.

A *sketch* is the code of a shorter vector: the components of z along a few orthonormal directions,
and the norm of the residual. The distance between two such vectors never exceeds that between their
rows, so sketches give only the lower bound.
"""

import math
from typing import NamedTuple

from fastlvq.kernels.runtime.jit import Array, inline, kernel
from fastlvq.kernels.simd.primitives import (
    add_products,
    disable_unrolling,
    full_like,
    load_panel,
    maximum,
    minimum,
    multiply_add,
    read_line,
    reduce_min,
    reduce_sum,
    write_line,
)
from fastlvq.kernels.simd.tiles import prefetch_rows

# The columns of `Codes.terms`: the quantization step, the code's squared norm, and the error.
STEP, NORM, ERROR = range(3)
# The number of rows multiplied with two tiles at once: twelve independent sums saturate a core's
# two vector multipliers. Kernels hard-code tuples of this length, so they must change with it.
CODE_GROUP_SIZE = 6
# One operand of a byte product is unsigned, so this is added to the bytes of queries.
QUERY_BIAS = 128
_MAX_INT8 = 127
_LINE_LENGTH = 8  # the values that `read_line` reads
# Adding this to a float64 and subtracting it again rounds to an integer.
_ROUNDING_OFFSET = 1.5 * 2**52
# The constants below are error bounds, not tuning constants. A squared distance between codes a and
# b is expanded in float32, with an error of up to 2**-22 (|a| + |b|)², so its root has an error of
# up to 2**-11 (|a| + |b|). Doubling that covers the rounding of the sums that it is compared with,
# and all rounding in float64.
_EXPANSION_ERROR = 2.0**-10
# Between these norms of z, no significant term underflows or overflows in float32.
MIN_NORM, MAX_NORM = 2.0**-40, 2.0**40


class Quantizer(NamedTuple):
    """The transform from rows to z, and the error bounds of the exact distance.

    Attributes
    ----------
    origin : float64 ndarray of shape (1, coordinates)
    scale : float
        A power of two.
    relative_error : float
        A bound on the relative error of the exact distance.
    min_error : float
        The minimum error of any code. It covers underflow, in the exact distance too.
    max_norm : float
        A z with a larger norm could overflow. It gets an infinite error, so no bound prunes it.
    """

    origin: Array
    scale: float
    relative_error: float
    min_error: float
    max_norm: float


class Codes(NamedTuple):
    """The codes or the sketches of a set of rows.

    Attributes
    ----------
    lines : int32 ndarray of shape (rows, lines, lanes)
        The bytes of each row, padded to whole cache lines.
    offsets : int32 ndarray of shape (rows,)
        The term that cancels `QUERY_BIAS` when added to a dot product with a query's bytes.
    terms : float32 ndarray of shape (rows, 3)
    """

    lines: Array
    offsets: Array
    terms: Array


@inline
def _compute_squared_norm(vectors: Array, member: int) -> float:
    total = full_like(read_line(vectors, (member,), 0), 0)
    for j in range(0, vectors.shape[1], _LINE_LENGTH):
        line = read_line(vectors, (member,), j)
        total = multiply_add(line, line, total)
    return reduce_sum(total)


@inline
def _centre_row(X: Array, row: int, quantizer: Quantizer, centred: Array, member: int) -> float:
    """Write z into ``centred[member]`` and return sum(z²).

    If z could overflow, writes zeros and returns infinity.
    """
    for j in range(0, X.shape[1], _LINE_LENGTH):
        z = (read_line(X, (row,), j) - read_line(quantizer.origin, (0,), j)) * quantizer.scale
        write_line(centred, (member,), j, z)
    squared_norm = _compute_squared_norm(centred, member)
    if math.sqrt(squared_norm) < quantizer.max_norm:
        return squared_norm
    for j in range(X.shape[1]):
        centred[member, j] = 0
    return math.inf


@inline
def _project_rows(
    centred: Array, squared_norms: Array, directions: Array, projected: Array
) -> None:
    """Fill `projected` with the components along `directions`, and then the residual's norm."""
    group = 0, 1, 2, 3, 4, 5
    for tile in range(0, len(directions), 2):
        left = right = full_like(load_panel(centred, group, 0), 0)
        for j in range(centred.shape[1]):
            disable_unrolling()
            z = load_panel(centred, group, j)
            left = add_products(left, z, load_panel(directions, tile, j))
            right = add_products(right, z, load_panel(directions, tile + 1, j))
        write_line(projected, group, _LINE_LENGTH * tile, left)
        write_line(projected, group, _LINE_LENGTH * (tile + 1), right)
    for member in range(CODE_GROUP_SIZE):
        squared_residual = (
            squared_norms[member] - _compute_squared_norm(projected, member)
            if squared_norms[member] < math.inf
            else 0.0
        )
        projected[member, projected.shape[1] - 1] = math.sqrt(maximum(squared_residual, 0.0))


@inline
def _quantize_row(
    vectors: Array, member: int, squared_norm: float, quantizer: Quantizer, terms: Array
) -> int:
    """Quantize ``vectors[member]`` in place, fill its `terms`, and return the code's sum."""
    zero = negated_max = full_like(read_line(vectors, (member,), 0), 0)
    for j in range(0, vectors.shape[1], _LINE_LENGTH):
        line = read_line(vectors, (member,), j)
        negated_max = minimum(minimum(line, zero - line), negated_max)
    terms[STEP] = maximum(-reduce_min(negated_max), MIN_NORM) / _MAX_INT8
    step = terms[STEP] + reduce_sum(zero)  # adding zero converts the stored float32 to float64
    code_sum = code_squared_norm = squared_error = zero
    for j in range(0, vectors.shape[1], _LINE_LENGTH):
        line = read_line(vectors, (member,), j) * (1 / step)
        rounded = (line + _ROUNDING_OFFSET) - _ROUNDING_OFFSET
        write_line(vectors, (member,), j, rounded)
        code_sum = code_sum + rounded
        code_squared_norm = multiply_add(rounded, rounded, code_squared_norm)
        squared_error = multiply_add(line - rounded, line - rounded, squared_error)
    quantization_error = step * math.sqrt(reduce_sum(squared_error))
    rounding_error = (_EXPANSION_ERROR + quantizer.relative_error) * (
        math.sqrt(squared_norm) + quantization_error
    )
    terms[NORM] = step * step * reduce_sum(code_squared_norm)
    terms[ERROR] = quantization_error + rounding_error + quantizer.min_error
    return int(reduce_sum(code_sum))


@kernel
def encode_rows(
    X: Array,
    indices: Array,
    quantizer: Quantizer,
    directions: Array,
    bias: int,
    centred: Array,
    projected: Array,
    squared_norms: Array,
    values: Array,
    offsets: Array,
    terms: Array,
) -> None:
    """Quantize ``X[indices]`` to codes or, if there are `directions`, to sketches.

    Parameters
    ----------
    X, indices, quantizer
        The rows, the indices of those to quantize, and their `Quantizer`.
    directions
        An even number of float64 tiles of orthonormal rows, except that the last row is zero.
    bias
        The value added to every byte.
    centred, projected, squared_norms
        Workspace in float64 for `CODE_GROUP_SIZE` rows: z, a value per direction, and sum(z²).
    values, offsets, terms
        The outputs, as in `Codes`, with the lines as a matrix of uint8.
    """
    vectors = projected if len(directions) else centred
    last_slot = len(indices) - 1
    for start in range(0, len(indices), CODE_GROUP_SIZE):
        for member in range(CODE_GROUP_SIZE):
            slot: int = minimum(start + member, last_slot)
            next_row = indices[slot + (slot < last_slot)]
            prefetch_rows(X, next_row, next_row + 1)
            squared_norms[member] = _centre_row(X, indices[slot], quantizer, centred, member)
        if len(directions):
            _project_rows(centred, squared_norms, directions, projected)
        for member in range(minimum(len(indices) - start, CODE_GROUP_SIZE)):
            row = start + member
            offsets[row] = -QUERY_BIAS * _quantize_row(
                vectors, member, squared_norms[member], quantizer, terms[row]
            )
            for j in range(vectors.shape[1]):
                values[row, j] = (int(vectors[member, j]) + bias) & 0xFF
