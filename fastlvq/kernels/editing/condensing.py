"""The sequential steps of Hart's and Gates' condensing."""

import math

from fastlvq.kernels.neighbors.distance import compute_exact_distance
from fastlvq.kernels.neighbors.kd_tree_search import scan_rows
from fastlvq.kernels.neighbors.top_k import RADIUS
from fastlvq.kernels.runtime.jit import Array, inline, kernel
from fastlvq.kernels.simd.primitives import minimum
from fastlvq.kernels.simd.tiles import fill_tile


@kernel
def condense_row_range(
    X: Array,
    y: Array,
    start: int,
    stop: int,
    distances: Array,
    winners: Array,
    workspace: Array,
    empty_ranked: Array,
    added_rows: Array,
    added_indices: Array,
) -> int:
    """Apply Hart's rule to rows `start` to `stop`, and return the number added to the store.

    Parameters
    ----------
    X, y
        All rows, and their class indices.
    distances, winners
        Of shape (n, 1): the distance to each row's nearest member of the store on entry, and that
        member's row index. Updated in place.
    workspace, empty_ranked
        Workspace for `scan_rows`, which uses heaps because `empty_ranked` is empty.
    added_rows, added_indices
        Outputs: the added rows, and their indices in `X`.
    """
    lanes, n_added = workspace.shape[2], 0
    for tile_start in range(start, stop, lanes):
        tile_stop = minimum(tile_start + lanes, stop)
        lists = empty_ranked, distances[tile_start:tile_stop], winners[tile_start:tile_stop]
        fill_tile(workspace, X, tile_start, None)
        for lane in range(lanes):
            row = tile_start + lane
            workspace[RADIUS, 0, lane] = distances[row, 0] if row < tile_stop else -1
        n_compared = 0
        for row in range(tile_start, tile_stop):
            scan_rows(workspace, added_rows, added_indices, n_compared, n_added, *lists)
            n_compared = n_added
            # At distance 0 the row or a duplicate is in the store, so adding it cannot help.
            if y[winners[row, 0]] != y[row] and distances[row, 0] > 0:
                for j in range(X.shape[1]):
                    added_rows[n_added, j] = X[row, j]
                added_indices[n_added] = row
                n_added += 1
    return n_added


@inline
def _find_nearest_member(X: Array, row: int, members: Array, neighbors: Array, kept: Array) -> int:
    """Return the index into `members` of the kept member nearest to `row`; -1 if none is kept.

    Scan all members only if none of ``neighbors[row]`` is kept.
    """
    for slot in range(neighbors.shape[1]):
        if kept[neighbors[row, slot]]:
            return neighbors[row, slot]
    nearest, min_distance = -1, math.inf
    for member in range(len(members)):
        if kept[member]:
            distance = compute_exact_distance(X, row, X, members[member], None)
            if distance < min_distance:
                nearest, min_distance = member, distance
    return nearest


@kernel
def link_cells(neighbors: Array, heads: Array, links: Array) -> None:
    """Build a linked list of the rows in each member's Voronoi cell.

    It runs from ``heads[member]`` through `links`. `heads` must be filled with -1.
    """
    for row in range(len(neighbors)):
        links[row], heads[neighbors[row, 0]] = heads[neighbors[row, 0]], row


@kernel
def reduce_store(
    X: Array,
    y: Array,
    members: Array,
    start: int,
    stop: int,
    neighbors: Array,
    heads: Array,
    links: Array,
    n_removable: Array,
    kept: Array,
) -> None:
    """Drop each of ``members[start:stop]`` unless a row becomes misclassified (Gates' rule).

    Parameters
    ----------
    X, y, members
        All rows, their class indices, and the row indices of the store, ascending.
    neighbors
        For each row, the indices into `members` of its nearest members.
    heads, links
        From `link_cells`. Updated in place.
    n_removable, kept
        The number of members that each class may still lose, and the mask of kept members. Updated
        in place.
    """
    for member in range(start, stop):
        label = y[members[member]]
        if n_removable[label] <= 0:
            continue
        # Drop the member tentatively, and restore it if a row of its Voronoi cell needs it.
        kept[member] = False
        row = heads[member]
        while row >= 0 and not kept[member]:
            replacement = _find_nearest_member(X, row, members, neighbors, kept)
            kept[member] = replacement < 0 or (y[row] == label and y[members[replacement]] != label)
            row = links[row]
        if kept[member]:
            continue
        n_removable[label] -= 1
        row = heads[member]
        while row >= 0:
            replacement = _find_nearest_member(X, row, members, neighbors, kept)
            next_row = links[row]
            links[row], heads[replacement] = heads[replacement], row
            row = next_row
