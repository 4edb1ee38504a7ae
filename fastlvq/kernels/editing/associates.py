"""The sequential step of Wilson and Martinez's DROP rules.

Each row has a list of its nearest other kept rows, nearest first, padded with -1. The first k + 1
entries are always kept rows, and the row is an *associate* of each of them. The associates of a row
form a linked list from ``heads[member]`` through `links`, in which each row has k + 1 nodes.
"""

from fastlvq.kernels.neighbors.bvh import BVH, search_bvh_excluding_self
from fastlvq.kernels.runtime.jit import Array, inline, kernel

# A value of `excluded` that equals neither a row index nor the padding, -1.
_NO_EXCLUSION = -2


@kernel
def link_associates(neighbors: Array, k: int, heads: Array, links: Array) -> None:
    """Build the linked list of the associates of each row. `heads` must be filled with -1."""
    for row in range(len(neighbors)):
        for slot in range(k + 1):
            member, node = neighbors[row, slot], row * (k + 1) + slot
            if member >= 0:
                links[node], heads[member] = heads[member], node


@inline
def _is_classified_correctly(y: Array, neighbors: Array, row: int, k: int, excluded: int) -> int:
    """Return 1 if the `k` nearest neighbours of `row`, except `excluded`, vote for its class.

    Return 0 otherwise. Ties are broken as in `tally_votes`.
    """
    n_slots = k
    for slot in range(k):
        n_slots += neighbors[row, slot] == excluded
    best_label, max_votes = -1, 0
    for slot in range(n_slots):
        neighbor, n_votes = neighbors[row, slot], 0
        if neighbor < 0 or neighbor == excluded:
            continue
        for other_slot in range(slot, n_slots):
            other = neighbors[row, other_slot]
            n_votes += other >= 0 and other != excluded and y[other] == y[neighbor]
        if n_votes > max_votes:
            best_label, max_votes = y[neighbor], n_votes
    return 1 if best_label == y[row] else 0


@inline
def _compact_list(neighbors: Array, row: int, kept: Array) -> None:
    """Remove the rows that are not `kept` from ``neighbors[row]``."""
    length = 0
    for slot in range(neighbors.shape[1]):
        member, neighbors[row, slot] = neighbors[row, slot], -1
        if member >= 0 and kept[member]:
            neighbors[row, length] = member
            length += 1


@kernel
def drop_redundant_rows(
    X: Array,
    y: Array,
    candidates: Array,
    k: int,
    bvh: BVH,
    neighbors: Array,
    heads: Array,
    links: Array,
    n_removable: Array,
    kept: Array,
    distances: Array,
) -> None:
    """Drop each of `candidates` in order, unless that misclassifies more of its associates.

    Parameters
    ----------
    X, y
        All rows, and their class indices.
    bvh
        An index of at least the kept rows.
    neighbors, heads, links
        From `link_associates`. Updated in place.
    n_removable, kept
        The number of rows that each class may still lose, and the mask of kept rows. Updated in
        place.
    distances
        Workspace of the dtype of `X`, as long as a row of `neighbors`.
    """
    for member in candidates:
        if n_removable[y[member]] <= 0:
            continue
        gain, node = 0, heads[member]
        while node >= 0:
            row = node // (k + 1)
            gain += _is_classified_correctly(y, neighbors, row, k, member)
            gain -= _is_classified_correctly(y, neighbors, row, k, _NO_EXCLUSION)
            node = links[node]
        if gain < 0:
            continue
        kept[member] = False
        n_removable[y[member]] -= 1
        node = heads[member]
        while node >= 0:
            row, next_node = node // (k + 1), links[node]
            _compact_list(neighbors, row, kept)
            if neighbors[row, k] < 0:
                search_bvh_excluding_self(bvh, X, row, kept, distances, neighbors[row])
            replacement = neighbors[row, k]
            if replacement >= 0:
                links[node], heads[replacement] = heads[replacement], node
            node = next_node
