"""Validation of raw rows for the other kernels."""

from fastlvq.kernels.runtime.jit import Array, kernel
from fastlvq.kernels.simd.primitives import full_like

# The maximum magnitude of a value in each dtype. Weighted sums of squares can overflow above it,
# and squares underflow for values below its reciprocal.
FLOAT32_LIMIT, FLOAT64_LIMIT = 1e15, 1e150
# The bit flags that `validate_values` returns.
HAS_MISSING, HAS_INVALID = 1, 2


@kernel
def validate_values(values: Array, n_bounds: int, limit: float) -> int:
    """Return the bit flags of the flat array `values`.

    `HAS_MISSING` is set for NaN, and `HAS_INVALID` for a magnitude above `limit` or for an interval
    with inverted bounds. If `n_bounds` is 2, `values` holds (lower, upper) pairs.
    """
    has_nan_or_overflow = has_missing = has_invalid = False
    max_magnitude = full_like(values[0], limit)
    for i in range(len(values)):
        has_nan_or_overflow |= not abs(values[i]) <= max_magnitude
    for i in range(len(values) if has_nan_or_overflow else 0):
        has_missing |= values[i] != values[i]
        has_invalid |= abs(values[i]) > max_magnitude
    for i in range(len(values) >> 1 if n_bounds == 2 else 0):
        has_invalid |= values[2 * i] > values[2 * i + 1]
    return HAS_MISSING * has_missing + HAS_INVALID * has_invalid
