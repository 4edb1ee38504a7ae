"""Multiedit's late passes, which read neighbours from cached lists and test few rows.

A row's block in a pass is a hash of its index and the pass's *key*. So it is known for future
passes, and no array of blocks has to be written or read. A row is classified by its neighbours in
the next block, its *reference block*.
"""

from typing import NamedTuple

import numpy as np

from fastlvq.kernels.neighbors.bvh import BVH, search_bvh_excluding_self
from fastlvq.kernels.runtime.jit import Array, inline, kernel

_MULTIPLIER = np.uint32(0x85EBCA6B)  # odd, with well-mixed bits
_HALF_BITS = np.uint32(16)
# The link that terminates a linked list.
END = -1
# The value in `NeighborLists.links` of a link that is in no list.
FREE = -2
# The value of `NeighborLists.due` for a dropped row.
NEVER = 255


class NeighborLists(NamedTuple):
    """For each of n rows, its nearest kept neighbours, and the rows whose neighbour it is.

    Attributes
    ----------
    entries : ndarray of shape (n, width)
        The neighbours, nearest first. A list is padded with its own row, which no pass can select.
    heads, links : ndarray of shapes (n,) and (n * width,)
        For each row, a linked list from ``heads[row]``, with a link for each neighbour list that
        contains the row. Link i belongs to the list of row ``i // width``.
    due : ndarray of shape (n,)
        The next pass that must test each row. Until then it cannot be outvoted.
    n_read : ndarray of shape (n,)
        The number of entries of each list that were read to compute `due`.
    """

    entries: Array
    heads: Array
    links: Array
    due: Array
    n_read: Array


@inline
def _mix_bits(value: np.uint32) -> np.uint32:
    """Mix the bits of `value`.

    Without the casts, Numba would widen each result to 64 bits, which halves the number of lanes.
    """
    return np.uint32(np.uint32(value ^ (value >> _HALF_BITS)) * _MULTIPLIER)


@inline
def assign_block(row: int, key: np.uint32, n_blocks: int) -> np.uint32:
    """Return the block of `row` in the pass with this `key`."""
    digest = _mix_bits(_mix_bits(np.uint32(_mix_bits(np.uint32(row)) ^ key)))
    return np.uint32(np.uint32((digest >> _HALF_BITS) * np.uint32(n_blocks)) >> _HALF_BITS)


@inline
def _get_reference_block(row: int, key: np.uint32, n_blocks: int) -> np.uint32:
    next_block = np.uint32(assign_block(row, key, n_blocks) + np.uint32(1))
    return next_block if next_block < np.uint32(n_blocks) else np.uint32(0)


@kernel
def find_due_passes(
    rows: Array,
    lists: NeighborLists,
    y: Array,
    keys: Array,
    first_pass: int,
    n_blocks: int,
    k: int,
    reference_blocks: Array,
    n_same_class: Array,
) -> None:
    """Set ``lists.due`` of `rows` to the first pass from `first_pass` on that could drop each.

    A row is safe in a pass if `k` rows of its reference block precede all rows of other classes in
    its list. If it is safe in all passes, its due pass is ``len(keys)``. `reference_blocks` and
    `n_same_class` are workspace of the shape and dtype of `keys`.
    """
    entries, n_required = lists.entries, np.uint32(k)
    for i in range(len(rows)):
        row = rows[i]
        for pass_index in range(len(keys)):
            reference_blocks[pass_index] = _get_reference_block(row, keys[pass_index], n_blocks)
            n_same_class[pass_index] = n_required if pass_index < first_pass else np.uint32(0)
        n_unsafe, n_read = np.uint32(len(keys)), 0
        for slot in range(entries.shape[1]):
            other = entries[row, slot]
            if n_unsafe == 0 or other == row or y[other] != y[row]:
                break
            n_unsafe, n_read = np.uint32(0), slot + 1
            for pass_index in range(len(keys)):
                block = assign_block(other, keys[pass_index], n_blocks)
                is_reference = block == reference_blocks[pass_index]
                count = np.uint32(n_same_class[pass_index] + np.uint32(is_reference))
                n_same_class[pass_index] = count
                n_unsafe = np.uint32(n_unsafe + np.uint32(count < n_required))
        due = first_pass if n_unsafe else len(keys)
        while due < len(keys) and n_same_class[due] >= n_required:
            due += 1
        lists.due[row], lists.n_read[row] = due, n_read


@inline
def _select_row_neighbors(
    row: int, neighbors: Array, key: np.uint32, n_blocks: int, selected: Array
) -> bool:
    """Fill `selected` with the first `neighbors` that are in the reference block of `row`.

    Return whether there were enough to fill it.
    """
    reference_block, n_selected = _get_reference_block(row, key, n_blocks), 0
    for slot in range(len(neighbors)):
        if n_selected == len(selected) or neighbors[slot] < 0:
            break
        selected[n_selected] = neighbors[slot]
        n_selected += assign_block(neighbors[slot], key, n_blocks) == reference_block
    return n_selected == len(selected)


@kernel
def select_block_neighbors(
    rows: Array, neighbors: Array, key: np.uint32, n_blocks: int, selected: Array
) -> None:
    """For each of `rows`, copy the first of its `neighbors` that are in its reference block.

    `neighbors` and `selected` have a row for each of `rows`. Where there are too few such
    neighbours, the last entry of `selected` is -1.
    """
    for i in range(len(rows)):
        if not _select_row_neighbors(rows[i], neighbors[i], key, n_blocks, selected[i]):
            selected[i, selected.shape[1] - 1] = -1


@kernel
def search_rows(
    bvh: BVH, X: Array, rows: Array, kept: Array, distances: Array, neighbors: Array
) -> None:
    """Run `search_bvh_excluding_self` for each of `rows`, into its row of `neighbors`."""
    for i in range(len(rows)):
        search_bvh_excluding_self(bvh, X, rows[i], kept, distances, neighbors[i])


@kernel
def extend_lists(rows: Array, neighbors: Array, lists: NeighborLists) -> None:
    """Complete the lists of `rows` from `neighbors`, which holds their nearest kept neighbours."""
    entries, heads, links = lists.entries, lists.heads, lists.links
    width = entries.shape[1]
    for i in range(len(rows)):
        row = rows[i]
        link = row * width
        for slot in range(width):
            if entries[row, slot] == row:
                while links[link] != FREE:
                    link += 1
                other = entries[row, slot] = neighbors[i, slot]
                links[link], heads[other] = heads[other], link


@kernel
def remove_from_lists(dropped: Array, lists: NeighborLists) -> None:
    """Remove the rows `dropped` from all lists, and mark the rows that depended on them as due."""
    entries, heads, links, due, n_read = lists
    width = entries.shape[1]
    for i in range(len(dropped)):
        due[dropped[i]] = NEVER
    for i in range(len(dropped)):
        dropped_row = dropped[i]
        link = heads[dropped_row]
        while link != END:
            row, next_link = link // width, links[link]
            links[link], link = FREE, next_link
            if due[row] == NEVER:
                continue
            n_remaining = 0
            for slot in range(width):
                other = entries[row, slot]
                entries[row, n_remaining] = other
                n_remaining += other != dropped_row
                if other == dropped_row and slot < n_read[row]:
                    due[row] = 0
            entries[row, width - 1] = row
