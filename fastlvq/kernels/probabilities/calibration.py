"""Class probabilities from class distances.

A class's probability is proportional to its multiplier times
``(width + distance) ** -inverse_temperature``. The odds of the likeliest class against the second
are raised to `margin_exponent`. A fraction `noise` of the total is then distributed uniformly.
"""

from fastlvq.kernels.runtime.jit import Array, inline, kernel
from fastlvq.kernels.simd.elementary import exp2, log2
from fastlvq.kernels.simd.primitives import (
    allocate_on_stack,
    disable_unrolling,
    full_like,
    load_panel,
    maximum,
    minimum,
    reduce_min,
    store_panel,
)

# Indices into the `constants` of `compute_probabilities`.
INVERSE_TEMPERATURE, WIDTH, NOISE, MARGIN_EXPONENT, N_CONSTANTS = range(5)
# The rows of its `class_terms`: the multipliers, and the equivalent factors on the distances.
MULTIPLIERS, DISTANCE_FACTORS = range(2)
_LANES = 8  # the float64 values in one row of a panel
# The number of cache lines in the stack buffer of `_raise_to_power`. An estimate that no benchmark
# table covers; to tune it, time `predict_proba`.
_BUFFER_LINES = 16
# Distances are clipped to this, so that a ratio of infinite distances is not NaN.
_MAX_DISTANCE = 1e307


@inline
def _raise_to_power(values: Array, power: float) -> None:
    """Raise the float64 `values`, which are in [0, 1], to a positive `power` in place."""
    lines = allocate_on_stack(values, (1, _BUFFER_LINES, _LANES))
    for start in range(0, values.size, lines.size):
        n_values = minimum(lines.size, values.size - start)
        n_lines = (n_values + _LANES - 1) // _LANES
        store_panel(lines, 0, n_lines - 1, full_like(load_panel(lines, 0, 0), 1))
        for i in range(n_values):
            lines.flat[i] = values.flat[start + i]
        for line in range(n_lines):
            store_panel(lines, 0, line, exp2(log2(load_panel(lines, 0, line), 8) * power, 8))
        for i in range(n_values):
            values.flat[start + i] = lines.flat[i]


@inline
def _raise_margin(likelihoods: Array, row: int, exponent: float) -> None:
    """Raise the ratio of the two largest `likelihoods` of `row` to `exponent`, in place."""
    largest = second = 0.0
    for k in range(likelihoods.shape[1]):
        disable_unrolling()
        second = maximum(second, minimum(likelihoods[row, k], largest))
        largest = maximum(largest, likelihoods[row, k])
    line = allocate_on_stack(likelihoods, (1, 1, _LANES))
    ratio = full_like(load_panel(line, 0, 0), second / largest)
    factor = reduce_min(exp2(log2(ratio, 8) * (exponent - 1), 8))
    for k in range(likelihoods.shape[1]):
        disable_unrolling()
        likelihoods[row, k] *= factor if likelihoods[row, k] < largest else 1.0


@kernel
def compute_probabilities(
    distances: Array, constants: Array, class_terms: Array, result: Array
) -> None:
    """Write the class probabilities for `distances` into `result`, which may alias it.

    `class_terms` has no columns if all multipliers are 1.
    """
    width, noise, n_classes = constants[WIDTH], constants[NOISE], distances.shape[1]
    for row in range(len(distances)):
        min_distance = _MAX_DISTANCE
        for k in range(n_classes):
            disable_unrolling()
            min_distance = minimum(min_distance, distances[row, k])
        for k in range(n_classes):
            disable_unrolling()
            result[row, k] = (width + min_distance) / (
                width + minimum(distances[row, k], _MAX_DISTANCE)
            )
    _raise_to_power(result, constants[INVERSE_TEMPERATURE])
    for row in range(len(distances)):
        for k in range(class_terms.shape[1]):
            disable_unrolling()
            result[row, k] *= class_terms[MULTIPLIERS, k]
        if constants[MARGIN_EXPONENT] != 1:
            _raise_margin(result, row, constants[MARGIN_EXPONENT])
        total = 0.0
        for k in range(n_classes):
            disable_unrolling()
            total += result[row, k]
        scale = (1 - noise) / total
        for k in range(n_classes):
            disable_unrolling()
            result[row, k] = result[row, k] * scale + noise / n_classes
