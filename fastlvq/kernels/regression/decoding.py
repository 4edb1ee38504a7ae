"""Convert a model's standardized outputs, and their derivatives, to the user's units."""

from fastlvq.kernels.preprocessing.encodings import differentiate_encoding, encode_value
from fastlvq.kernels.preprocessing.transform import (
    COLUMNS_PER_PIECE,
    ENCODING,
    KNOT,
    LANES,
    N_CODES,
    SLOPE,
    SOURCE,
    TABLE_SIZE,
    TABLE_START,
    RowTransform,
)
from fastlvq.kernels.runtime.jit import Array, inline, kernel
from fastlvq.kernels.simd.primitives import maximum

OFFSET, SCALE = range(2)  # the rows of `units`; see `TargetSchema`


@inline
def decode_outputs(units: Array, has_intervals: bool, outputs: Array, jacobian: Array) -> None:
    """Convert `outputs` in place, and the rows of `jacobian` if it has any."""
    n_columns = jacobian.shape[1] if len(jacobian) else 0
    for output in range(len(outputs)):
        outputs[output] = units[OFFSET, output] + units[SCALE, output] * outputs[output]
        for j in range(n_columns):
            jacobian[output, j] *= units[SCALE, output]
    for lower in range(0, len(outputs) if has_intervals else 0, 2):
        midpoint, half_width = outputs[lower], maximum(outputs[lower + 1], 0.0)
        outputs[lower], outputs[lower + 1] = midpoint - half_width, midpoint + half_width
        for j in range(n_columns):
            slope, width_slope = jacobian[lower, j], jacobian[lower + 1, j] * (half_width > 0)
            jacobian[lower, j], jacobian[lower + 1, j] = slope - width_slope, slope + width_slope


@inline
def _compute_slope(transform: RowTransform, n_bounds: int, raw: Array, row: int, j: int) -> float:
    """Return the derivative of transformed coordinate `j` by its source, before clipping."""
    sources, transforms, tile, lane = transform.sources, transform.transforms, j // LANES, j % LANES
    x = float(raw[row, sources[j, SOURCE]])
    other_bound = raw[row, sources[j, SOURCE] ^ (n_bounds - 1)]
    if sources[j, N_CODES] or x != x or other_bound != other_bound:
        return 0.0
    factor, piece = 1.0, 0
    if sources[j, ENCODING]:
        arguments = (
            sources[j, ENCODING],
            transform.tables,
            sources[j, TABLE_START],
            sources[j, TABLE_SIZE],
        )
        factor, x = differentiate_encoding(x, *arguments), encode_value(x, *arguments)
    for start in range(COLUMNS_PER_PIECE, transforms.shape[1] - 1, COLUMNS_PER_PIECE):
        piece = start if transforms[tile, start + KNOT, lane] <= x else piece
    return factor * transforms[tile, piece + SLOPE, lane]


@inline
def apply_chain_rule(
    transform: RowTransform, n_bounds: int, raw: Array, X: Array, row: int, inner: Array, out: Array
) -> None:
    """Convert the derivatives `inner`, by the transformed row, to those by the raw row in `out`."""
    for output in range(len(out)):
        for j in range(out.shape[1]):
            out[output, j] = 0
    for j in range(X.shape[1] if len(out) else 0):
        if abs(X[row, j]) < transform.limit:
            slope = _compute_slope(transform, n_bounds, raw, row, j)
            for output in range(len(out)):
                out[output, transform.sources[j, SOURCE]] += inner[output, j] * slope


@kernel
def apply_chain_rule_to_rows(
    transform: RowTransform, n_bounds: int, raw: Array, X: Array, inner: Array, out: Array
) -> None:
    """Call `apply_chain_rule` for each row."""
    for row in range(len(X)):
        apply_chain_rule(transform, n_bounds, raw, X, row, inner[row], out[row])


@kernel
def decode_rows(units: Array, has_intervals: bool, outputs: Array, jacobians: Array) -> None:
    """Call `decode_outputs` for each row."""
    for row in range(len(outputs)):
        decode_outputs(units, has_intervals, outputs[row], jacobians[row])
