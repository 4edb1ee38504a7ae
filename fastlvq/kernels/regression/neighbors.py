"""The weighted mean of the targets of a row's neighbours."""

import math

from fastlvq.kernels.runtime.jit import Array, inline, kernel


@inline
def _compute_weight(
    ids: Array, distances: Array, slot: int, row_weights: Array, by_distance: bool
) -> float:
    weight = row_weights[ids[slot]] if len(row_weights) else 1.0
    # A weight relative to the nearest cannot overflow, and handles a zero distance.
    if by_distance and distances[slot] > distances[0]:
        return weight * (math.sqrt(float(distances[0])) / math.sqrt(float(distances[slot])))
    return weight


@inline
def average_neighbors(
    ids: Array,
    distances: Array,
    targets: Array,
    row_weights: Array,
    by_distance: bool,
    outputs: Array,
) -> float:
    """Write the mean of ``targets[ids]`` into `outputs`; return their mean absolute deviation.

    `distances` are squared and ascending. `row_weights` is empty if all are equal.
    """
    total_weight = deviation = 0.0
    for output in range(len(outputs)):
        outputs[output] = 0
    for slot in range(len(ids)):
        weight = _compute_weight(ids, distances, slot, row_weights, by_distance)
        total_weight += weight
        for output in range(len(outputs)):
            outputs[output] += weight * targets[ids[slot], output]
    for output in range(len(outputs)):
        outputs[output] /= total_weight
        for slot in range(len(ids)):
            deviation += abs(targets[ids[slot], output] - outputs[output])
    return deviation / (len(ids) * len(outputs))


@kernel
def average_all_neighbors(
    ids: Array,
    distances: Array,
    targets: Array,
    row_weights: Array,
    by_distance: bool,
    outputs: Array,
    deviations: Array,
) -> None:
    """Apply `average_neighbors` to each row of `ids`."""
    for row in range(len(ids)):
        deviations[row] = average_neighbors(
            ids[row], distances[row], targets, row_weights, by_distance, outputs[row]
        )
