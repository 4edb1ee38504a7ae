"""Encodings of one raw value that precede its piecewise-linear transform.

Each reads its parameters from ``tables[start : start + size]``:

- `CLAMP`: the minimum and the maximum.
- `LOOKUP`: the value of each category code.
- `PHASE`, `WAVE`: the period and the first UTC offset, in seconds. Then, for each change of the
  offset in ascending order, its time and the new offset.
"""

import numpy as np

from fastlvq.kernels.runtime.jit import Array, inline
from fastlvq.kernels.simd.primitives import maximum, minimum

NO_ENCODING, CLAMP, LOOKUP, PHASE, WAVE = range(5)
MAX_SECONDS = 1e15  # times are clipped to this magnitude, so that they convert to int64


@inline
def _compute_phase(seconds: float, tables: Array, start: int, size: int) -> int:
    """Return the whole seconds of local time that have passed in the current period."""
    low, high = 0, size // 2 - 1
    while low < high:
        middle = (low + high + 1) // 2
        if tables[start + 2 * middle] <= seconds:
            low = middle
        else:
            high = middle - 1
    local_time = minimum(maximum(seconds + tables[start + 2 * low + 1], -MAX_SECONDS), MAX_SECONDS)
    return int(np.int64(local_time) % np.int64(tables[start]))


@inline
def encode_value(x: float, encoding: int, tables: Array, start: int, size: int) -> float:
    """Return the `encoding` of the raw value `x`, which is neither missing nor an unknown code."""
    if encoding == CLAMP:
        return minimum(maximum(x, tables[start]), tables[start + 1])
    if encoding == LOOKUP:
        return tables[start + int(x)]
    phase = _compute_phase(x, tables, start, size)
    if encoding == PHASE:
        return float(phase)
    # Two parabolas are within 0.06 of a sine, and exported C reproduces them without a library.
    position = (tables[start] - 2 * phase) / tables[start]
    return 4 * position * (1 - abs(position))


@inline
def differentiate_encoding(x: float, encoding: int, tables: Array, start: int, size: int) -> float:
    """Return the derivative at `x` of a `CLAMP`, or of a `WAVE` as if seconds were not whole."""
    if encoding == CLAMP:
        return 1.0 if tables[start] <= x < tables[start + 1] else 0.0
    position = (tables[start] - 2 * _compute_phase(x, tables, start, size)) / tables[start]
    return (16 * abs(position) - 8) / tables[start]
