"""Find the winners of an online step by a sweep over the whole tiled codebook.

Training is sequential, but a step changes few prototypes. So the sweep scores a group of rows in
one pass, and between their steps rescores only the tiles that changed. The result equals that of
scoring each row separately, with a fraction of the memory traffic.
"""

from typing import NamedTuple

import numpy as np

from fastlvq.kernels.neighbors.distance import compute_fused_distance
from fastlvq.kernels.neighbors.winner import find_nearest
from fastlvq.kernels.online.codebook import MutableCodebook, Winners
from fastlvq.kernels.runtime.jit import Array, inline
from fastlvq.kernels.simd.primitives import (
    get_panel_row,
    load_panel,
    minimum,
    pack_mask,
    prefetch,
    store_panel,
)
from fastlvq.kernels.simd.tiles import GROUP_SIZE, HAS_AVX512, locate_row, make_index_group


class Sweep(NamedTuple):
    """The workspace of the sweep, and its optional output.

    Attributes
    ----------
    scores : tiles of shape (GROUP_SIZE, n_tiles, lanes)
    stale_tiles : ndarray of `count_stale_tiles` integers
    trace : ndarray of shape (t, n_classes), filled with infinity
        It receives the distance from each of the last t rows to each class, measured just before
        the update for that row.
    """

    scores: Array
    stale_tiles: Array
    trace: Array


def count_stale_tiles(codebook: MutableCodebook) -> int:
    """Return the maximum number of tiles that the steps of one group can mark as stale."""
    return GROUP_SIZE * (len(codebook.vectors) + 2)


@inline
def _score_row_group(
    X: Array, rows: tuple[int, ...], tiles: Array, weights: Array, scores: Array
) -> None:
    """Write the distances from a group of `rows` to every tile into `scores`."""
    # A single unweighted tile has too few operations per coordinate to saturate AVX-512.
    n_grouped = len(tiles) // GROUP_SIZE * GROUP_SIZE if HAS_AVX512 and not weights.shape[1] else 0
    for start in range(0, n_grouped, GROUP_SIZE):
        a, b, c = start, start + 1, start + 2
        panel = compute_fused_distance(
            X, rows + rows + rows, tiles, (a, a, a, b, b, b, c, c, c), None
        )
        for member in range(GROUP_SIZE):
            for slot in range(GROUP_SIZE):
                store_panel(
                    scores, slot, start + member, get_panel_row(panel, GROUP_SIZE * member + slot)
                )
    for tile in range(n_grouped, len(tiles)):
        store_panel(scores, (0, 1, 2), tile, compute_fused_distance(X, rows, tiles, tile, weights))


@inline
def _rescore_tiles(
    codebook: MutableCodebook,
    X: Array,
    row: int,
    scores: Array,
    slot: int,
    stale_tiles: Array,
    radius: float,
) -> bool:
    """Recompute ``scores[slot]`` for `stale_tiles`.

    Return whether any distance changed whose old or new value is at most `radius`.
    """
    changed_lanes = 0
    for entry in range(len(stale_tiles)):
        tile = stale_tiles[entry]
        old = load_panel(scores, slot, tile)
        new = compute_fused_distance(X, (row,), codebook.vectors, tile, codebook.weights)
        store_panel(scores, slot, tile, new)
        lanes_in_radius = pack_mask(old <= radius) | pack_mask(new <= radius)
        changed_lanes |= lanes_in_radius & ~pack_mask(old == new)
    return changed_lanes != 0


def sweep_codebook(
    sweep: Sweep,
    codebook: MutableCodebook,
    X: Array,
    order: Array,
    step: int,
    has_second: bool,
    second_label: int,
    n_stale: int,
) -> tuple[Winners, int]:
    """Implement `loop.find_winners`. Its counter is the number of stale tiles."""
    (scores, stale_tiles, trace), tiles, n_steps = sweep, codebook.vectors, len(order)
    slot, label_tiles = int(np.uintp(step) % np.uintp(GROUP_SIZE)), codebook.label_tiles
    if slot == 0:
        a, b, c = make_index_group(step, n_steps)
        for next_step in make_index_group(step + GROUP_SIZE, n_steps):
            prefetch(X, order[next_step] * X.shape[1])
            prefetch(X, (order[next_step] + 1) * X.shape[1] - 1)
        _score_row_group(X, (order[a], order[b], order[c]), tiles, codebook.weights, scores)
        n_stale = 0
    # The preceding steps seldom change the winners. Selecting them from the old scores, and
    # verifying afterwards, lets the processor overlap this step with those. The second iteration
    # runs only if rescoring the stale tiles may have changed the winners.
    for n_unchecked in (n_stale, 0):
        m, distance = second, second_distance = find_nearest(scores, slot, label_tiles, -1, -1)
        if has_second:
            second, second_distance = find_nearest(scores, slot, label_tiles, second_label, m)
        if not _rescore_tiles(
            codebook, X, order[step], scores, slot, stale_tiles[:n_unchecked], second_distance
        ):
            break

    trace_row, labels = step - n_steps + len(trace), codebook.labels
    for other in range(len(labels) if trace_row >= 0 else 0):
        tile, lane = locate_row(tiles, other)
        class_distance = trace[trace_row, labels[other]]
        trace[trace_row, labels[other]] = minimum(scores[slot, tile, lane], class_distance)
    return (m, distance, second, second_distance), n_stale


def mark_stale(sweep: Sweep, codebook: MutableCodebook, m: int, n_stale: int) -> int:
    """Implement `loop.record_update`."""
    sweep.stale_tiles[n_stale] = locate_row(codebook.vectors, m)[0]
    return n_stale + 1
