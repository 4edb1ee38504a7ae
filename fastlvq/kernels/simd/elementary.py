"""Base-2 exponentials and logarithms of panels, accurate to a few ULP.

The C library's versions are scalar. `itemsize` is that of the panel's dtype. No operation is fused,
so that the results, on which predictions depend, are the same on every processor and in exported C.
"""

import math

from fastlvq.kernels.runtime.jit import inline
from fastlvq.kernels.simd.primitives import (
    Panel,
    full_like,
    get_exponent,
    make_power_of_two,
    maximum,
)

_LN2 = math.log(2)
# Taylor series, highest power first: of 2**x, and of log2((1 + s) / (1 - s)) / s in s**2.
EXP_SERIES = tuple(_LN2**k / math.factorial(k) for k in range(12, -1, -1))
LOG_SERIES = tuple(2 / (_LN2 * (2 * k + 1)) for k in range(9, -1, -1))
_SQRT2 = math.sqrt(2)
# The number of highest-order terms of each series that are below float32 precision.
FLOAT32_SKIPPED_EXP_TERMS, _FLOAT32_SKIPPED_LOG_TERMS = 6, 5


@inline
def exp2(x: Panel, itemsize: int) -> Panel:
    """Return ``2 ** x`` for `x` below the overflow limit; `x` is clipped to avoid subnormals."""
    min_input, rounding_offset, n_skipped = (
        (-120.0, 1.5 * 2**23, FLOAT32_SKIPPED_EXP_TERMS)
        if itemsize == 4
        else (-1000.0, 1.5 * 2**52, 0)
    )
    x = maximum(x, min_input)
    exponent = (x + rounding_offset) - rounding_offset  # the sum has no fractional bits
    fraction = x - exponent
    total = full_like(x, EXP_SERIES[n_skipped])
    for term in range(n_skipped + 1, len(EXP_SERIES)):
        total = total * fraction + EXP_SERIES[term]
    return total * make_power_of_two(exponent)


@inline
def log2(x: Panel, itemsize: int) -> Panel:
    """Return ``log2(x)`` for `x` from 0 to well below overflow; 0 is clipped to a tiny number."""
    min_input, n_skipped = (
        (2.0**-120, _FLOAT32_SKIPPED_LOG_TERMS) if itemsize == 4 else (2.0**-1000, 0)
    )
    x = maximum(x, min_input)
    exponent = get_exponent(x * _SQRT2)
    mantissa = x * make_power_of_two(0 - exponent)
    s = (mantissa - 1) / (mantissa + 1)
    total = full_like(x, LOG_SERIES[n_skipped])
    for term in range(n_skipped + 1, len(LOG_SERIES)):
        total = total * (s * s) + LOG_SERIES[term]
    return total * s + exponent
