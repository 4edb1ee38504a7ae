"""Per-feature checks of raw rows against the *support*: the values that training has covered.

The support is a float64 table with a column for each raw coordinate, or with none. On each side, a
coordinate is covered up to `GAP_START`, and again from `GAP_STOP` to `LIMIT`, which holds its
outliers. The lower side is stored negated, so that both sides use the same comparisons.
"""

from fastlvq.kernels.runtime.jit import Array, inline, kernel
from fastlvq.kernels.simd.primitives import maximum, minimum

# The rows of the upper side. Adding `LOWER` gives those of the lower side.
GAP_START, GAP_STOP, LIMIT, LOWER = range(4)
# The penalties of an uncovered value and of a missing one. A row is novel if its sum reaches 1.
RANGE_PENALTY, MISSING_PENALTY = 6, 7
# The number of category codes: 0 for a number, and `NOT_IMPUTED` if imputation skips the feature.
IMPUTED_CODES, NOT_IMPUTED = 8, -1
# 1 if the distance ignores the coordinate, so that learning a new value must not cover it.
IS_FROZEN, N_SUPPORT_ROWS = 9, 10
# A value that is added to the support also covers this fraction of the central range around it.
EXTENSION_MARGIN = 0.1


@inline
def _is_central(raw: Array, row: int, support: Array) -> bool:
    """Return whether all of ``raw[row]`` is between the gaps. This loop is vectorized."""
    is_central = True
    for j in range(support.shape[1]):
        value = raw[row, j]
        is_central &= (value <= support[GAP_START, j]) & (-value <= support[LOWER + GAP_START, j])
    return is_central


@inline
def _is_uncovered(value: float, support: Array, side: int, j: int) -> bool:
    return value > support[side + GAP_START, j] and not (
        support[side + GAP_STOP, j] <= value <= support[side + LIMIT, j]
    )


@inline
def is_outside_support(raw: Array, row: int, support: Array) -> bool:
    """Return whether the penalties of ``raw[row]`` sum to at least 1."""
    penalty = 0.0
    for j in range(0 if _is_central(raw, row, support) else support.shape[1]):
        value = raw[row, j]
        if value != value:
            penalty += support[MISSING_PENALTY, j]
        elif _is_uncovered(value, support, 0, j) or _is_uncovered(-value, support, LOWER, j):
            penalty += support[RANGE_PENALTY, j]
    return penalty >= 1


@kernel
def find_unsupported_rows(raw: Array, support: Array, mask: Array) -> None:
    """Write the result of `is_outside_support` for each row into `mask`."""
    for row in range(len(raw)):
        mask[row] = is_outside_support(raw, row, support)


@inline
def _set_side(support: Array, side: int, j: int, start: float, stop: float, limit: float) -> None:
    is_open = start < stop
    support[side + GAP_START, j] = start if is_open else limit
    support[side + GAP_STOP, j] = stop if is_open else limit
    support[side + LIMIT, j] = limit


@inline
def _cover_value(value: float, support: Array, side: int, j: int) -> None:
    """Extend one side to an uncovered `value`. The wider of two possible gaps stays open."""
    margin = EXTENSION_MARGIN * (support[GAP_START, j] + support[LOWER + GAP_START, j])
    start, stop = support[side + GAP_START, j], support[side + GAP_STOP, j]
    limit = support[side + LIMIT, j]
    if value - limit > maximum(stop - start, 0.0):
        start, stop = limit, value - margin
    elif value < stop and value - start < stop - value:
        start = value + margin
    else:
        stop = minimum(stop, value - margin)
    _set_side(support, side, j, start, stop, maximum(limit, value + margin))


@inline
def cover_row(raw: Array, row: int, support: Array) -> int:
    """Extend `support` in place to ``raw[row]``, and return the number of values that needed it."""
    n_uncovered = 0
    for j in range(0 if _is_central(raw, row, support) else support.shape[1]):
        value = raw[row, j] * 1.0
        if value != value:
            support[MISSING_PENALTY, j] = 0
        side = 0 if value > support[GAP_START, j] else LOWER
        value = -value if side else value
        if _is_uncovered(value, support, side, j) and not support[IS_FROZEN, j]:
            _cover_value(value, support, side, j)
            n_uncovered += 1
    return n_uncovered


@kernel
def cover_rows(raw: Array, support: Array, uncovered_counts: Array) -> None:
    """Apply `cover_row` to the rows in order, and write its results into `uncovered_counts`."""
    for row in range(len(raw)):
        uncovered_counts[row] = cover_row(raw, row, support)


@inline
def merge_supports(target: Array, source: Array) -> None:
    """Extend `target` in place to all that `source` covers."""
    for j in range(target.shape[1]):
        target[MISSING_PENALTY, j] = minimum(target[MISSING_PENALTY, j], source[MISSING_PENALTY, j])
        for side in (0, LOWER):
            start = maximum(target[side + GAP_START, j], source[side + GAP_START, j])
            limit = stop = maximum(target[side + LIMIT, j], source[side + LIMIT, j])
            if target[side + LIMIT, j] > start:
                stop = minimum(stop, target[side + GAP_STOP, j])
            if source[side + LIMIT, j] > start:
                stop = minimum(stop, source[side + GAP_STOP, j])
            _set_side(target, side, j, start, stop, limit)


@inline
def should_impute(raw: Array, row: int, j: int, n_bounds: int, support: Array) -> bool:
    """Return whether a value is missing or an unknown category, in a feature that is imputed."""
    value, other_bound, n_codes = (
        raw[row, j],
        raw[row, j ^ (n_bounds - 1)],
        support[IMPUTED_CODES, j],
    )
    is_unknown = (n_codes > 0) & ((value < 0) | (value >= n_codes))
    return (n_codes != NOT_IMPUTED) & ((value != value) | (other_bound != other_bound) | is_unknown)


@kernel
def find_imputed_values(raw: Array, n_bounds: int, support: Array, mask: Array) -> None:
    """Write the result of `should_impute` for each value into `mask`."""
    for row in range(len(raw)):
        for j in range(support.shape[1]):
            mask[row, j] = should_impute(raw, row, j, n_bounds, support)
