"""Select the winner from one row's distances, ``scores[slot]``. Ties go to the lowest index."""

import math
from typing import Any

from fastlvq.kernels.runtime.jit import Array, inline
from fastlvq.kernels.simd.primitives import (
    full_like,
    load_panel,
    make_lane_indices,
    minimum,
    reduce_min,
    where,
)


@inline
def find_nearest(
    scores: Array, slot: int, label_tiles: Array, label: int, excluded_index: int
) -> tuple[int, Any]:
    """Return the index of the nearest prototype, or 0 if no distance is finite, and its distance.

    The search is restricted to the prototypes whose entry in `label_tiles` is `label`, and skips
    prototype `excluded_index`. A value of -1 disables either restriction.
    """
    lane_minima = full_like(load_panel(scores, slot, 0), math.inf)
    winners = full_like(lane_minima, 0)
    indices = make_lane_indices(lane_minima)
    for tile in range(scores.shape[1]):
        distances = load_panel(scores, slot, tile)
        if label >= 0:
            distances = where(load_panel(label_tiles, tile, 0) == label, distances, math.inf)
        if excluded_index >= 0:
            distances = where(indices == excluded_index, math.inf, distances)
        winners = where(distances < lane_minima, indices, winners)
        lane_minima = minimum(distances, lane_minima)
        indices = indices + scores.shape[2]
    min_distance = reduce_min(lane_minima)
    return int(reduce_min(where(lane_minima == min_distance, winners, math.inf))), min_distance
