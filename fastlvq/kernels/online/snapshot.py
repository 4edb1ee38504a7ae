"""Find the winners of an online step among the few prototypes that a snapshot cannot rule out.

A batch search in a *snapshot* of the codebook gives each upcoming row a shortlist, and a lower
bound r on the root of its distance to any other prototype. Suppose that a prototype has since
drifted by δ in the snapshot's metric, and that each weight is at least ρ² times what it was. By the
triangle inequality, its root distance is at least ρ (r - δ). The winners are those of the sweep.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastlvq.kernels.neighbors.distance import (
    add_rounding_margin,
    compute_fused_distance,
    estimate_distance,
)
from fastlvq.kernels.neighbors.float32_prefilter import LANES
from fastlvq.kernels.neighbors.shortlists import SHORTLIST_LENGTH
from fastlvq.kernels.neighbors.top_k import is_nearer
from fastlvq.kernels.online.codebook import MutableCodebook, Winners
from fastlvq.kernels.runtime.jit import Array, inline
from fastlvq.kernels.simd.primitives import (
    count_trailing_zeros,
    load_panel,
    minimum,
    pack_mask,
    prefetch,
)
from fastlvq.kernels.simd.tiles import locate_row, prefetch_rows

DRIFT, SHRINK_FACTOR = range(2)  # the columns of `Snapshot.changes`: δ and ρ
# These two are error bounds, not tuning constants.
_ROUNDING_FACTOR = 1 + 2.0**-18  # covers the float32 arithmetic of a bound
_MAX_DRIFT = 2.0**100  # keeps a bound from becoming NaN
_PREFETCH_STEPS = 2


class Snapshot(NamedTuple):
    """A copy of the codebook, the results of a search in it, and the changes since.

    Attributes
    ----------
    vectors, weights : ndarray
        As in `MutableCodebook`. The weights are positive.
    query_indices : ndarray of shape (n_steps,)
        For each step, its row in the next two arrays.
    shortlists : ndarray of shape (n_queries, SHORTLIST_LENGTH)
    lower_bounds : ndarray of shape (n_queries,)
        r squared.
    changes : float32 tiles of shape (n_tiles, 2, LANES)
        δ times `scale`, and ρ. The δ of a padding lane is minus infinity.
    scale : float
        Brings root distances into the range of float32.
    """

    vectors: Array
    weights: Array
    query_indices: Array
    shortlists: Array
    lower_bounds: Array
    changes: Array
    scale: float


@inline
def _update_nearest(
    codebook: MutableCodebook, X: Array, row: int, m: int, nearest: int, min_distance: Any
) -> tuple[int, Any]:
    """Return whichever of `m` and `nearest` the sweep would prefer, and about its distance."""
    vectors, weights = codebook.vectors, codebook.weights
    distance = estimate_distance(X, row, vectors, m, weights)
    if distance > add_rounding_margin(min_distance, X):
        return nearest, min_distance
    if add_rounding_margin(distance, X) < min_distance:
        return m, distance
    distance = compute_fused_distance(X, row, vectors, m, weights)
    min_distance = _refine_distance(codebook, X, row, nearest, min_distance)
    return (
        (m, distance) if is_nearer(distance, m, min_distance, nearest) else (nearest, min_distance)
    )


@inline
def _refine_distance(codebook: MutableCodebook, X: Array, row: int, m: int, distance: Any) -> Any:
    """Return the distance to `m` as the sweep rounds it, unless `distance` says that none won."""
    if distance < math.inf:
        return compute_fused_distance(X, row, codebook.vectors, m, codebook.weights)
    return distance


@inline
def _find_nearest(
    snapshot: Snapshot,
    codebook: MutableCodebook,
    X: Array,
    row: int,
    query: int,
    label: int,
    excluded_index: int,
) -> tuple[int, Any, int]:
    """Return the result of `winner.find_nearest`, and the count of distances past the shortlist."""
    nearest, min_distance, n_evaluated = 0, X.dtype.type(math.inf), 0
    labels, changes = codebook.labels, snapshot.changes
    for rank in range(SHORTLIST_LENGTH):
        m = int(snapshot.shortlists[query, rank])
        if m != excluded_index and (label < 0 or labels[m] == label):
            nearest, min_distance = _update_nearest(codebook, X, row, m, nearest, min_distance)

    # The margin also covers the rounding of the exact distance, which `lower_bounds` refers to.
    root = math.sqrt(add_rounding_margin(add_rounding_margin(min_distance, X), X))
    radius = np.float32(root * snapshot.scale * _ROUNDING_FACTOR + 1 / _MAX_DRIFT)
    root = math.sqrt(snapshot.lower_bounds[query]) * snapshot.scale / _ROUNDING_FACTOR
    rest_bound = np.float32(minimum(root, _MAX_DRIFT))
    for tile in range(len(changes)):
        drifts, factors = load_panel(changes, tile, DRIFT), load_panel(changes, tile, SHRINK_FACTOR)
        lanes = pack_mask((rest_bound - drifts) * factors <= radius)
        while lanes:
            m = tile * LANES + count_trailing_zeros(lanes)
            lanes &= lanes - 1
            if m < len(labels) and m != excluded_index and (label < 0 or labels[m] == label):
                nearest, min_distance = _update_nearest(codebook, X, row, m, nearest, min_distance)
                n_evaluated += 1
    return nearest, min_distance, n_evaluated


def search_snapshot(
    snapshot: Snapshot,
    codebook: MutableCodebook,
    X: Array,
    order: Array,
    step: int,
    has_second: bool,
    second_label: int,
    n_evaluated: int,
) -> tuple[Winners, int]:
    """Implement `loop.find_winners`. Its counter sums the distances past the shortlists."""
    next_step: int = minimum(step + _PREFETCH_STEPS, len(order) - 1)
    prefetch_rows(X, order[next_step], order[next_step] + 1)
    prefetch(snapshot.shortlists, snapshot.query_indices[next_step] * SHORTLIST_LENGTH)
    prefetch(snapshot.lower_bounds, snapshot.query_indices[next_step])

    row, query, labels = order[step], snapshot.query_indices[step], codebook.labels
    m, distance, count = _find_nearest(snapshot, codebook, X, row, query, -1, -1)
    second, second_distance = m, distance
    # A rule with a `second_label` ignores a row whose winner has that label.
    if has_second and labels[m] != second_label:
        n_evaluated += count
        second, second_distance, count = _find_nearest(
            snapshot, codebook, X, row, query, second_label, m
        )
        if labels[m] != labels[second]:  # only then can the window matter
            distance = _refine_distance(codebook, X, row, m, distance)
            second_distance = _refine_distance(codebook, X, row, second, second_distance)
    return (m, distance, second, second_distance), n_evaluated + count


def measure_change(snapshot: Snapshot, codebook: MutableCodebook, m: int, n_evaluated: int) -> int:
    """Implement `loop.record_update`."""
    vectors = codebook.vectors
    weights = codebook.weights
    tile, lane = locate_row(snapshot.changes, m)
    drift = estimate_distance(vectors, m, snapshot.vectors, m, snapshot.weights)
    drift = math.sqrt(add_rounding_margin(drift, vectors)) * snapshot.scale * _ROUNDING_FACTOR
    snapshot.changes[tile, DRIFT, lane] = minimum(drift, _MAX_DRIFT)
    if weights.shape[1]:
        # Positive floats are ordered as their bits are, and only an integer minimum is vectorized.
        min_bits = np.float32(1).view(np.int32)
        for j in range(weights.shape[1]):
            ratio = np.float32(weights[m, j] / snapshot.weights[m, j])
            min_bits = minimum(min_bits, np.float32(ratio).view(np.int32))
        min_ratio = np.int32(min_bits).view(np.float32)
        is_normal = min_ratio > 1 / _MAX_DRIFT
        snapshot.changes[tile, SHRINK_FACTOR, lane] = math.sqrt(min_ratio) if is_normal else 0
    return n_evaluated
