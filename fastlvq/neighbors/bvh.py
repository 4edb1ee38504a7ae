"""Build the bounding volume hierarchy (BVH) of `kernels.neighbors.bvh`."""

import math

import numpy as np

from fastlvq.kernels.neighbors.bvh import BVH
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.simd.panels import LINE_BYTES
from fastlvq.kernels.simd.tiles import GROUP_SIZE, to_tiles

_NODE_SAMPLE_SIZE = 24  # rows sampled to find the widest coordinate of a node
_MIN_ACTIVE_FRACTION = 0.8  # a BVH with a smaller fraction of active rows is rebuilt


def build_bvh(X: Array, ids: Array) -> BVH:
    """Return the BVH of the rows ``X[ids]``. `ids` must not be empty."""
    lanes = LINE_BYTES // X.itemsize
    ids = _sort_spatially(X, ids, GROUP_SIZE * lanes)
    rows = lower = upper = X[ids]
    levels: list[Array] = []
    while not levels or len(lower) > lanes:
        starts = np.arange(0, len(lower), lanes if levels else GROUP_SIZE * lanes)
        lower, upper = np.minimum.reduceat(lower, starts), np.maximum.reduceat(upper, starts)
        padding = (0, 0), (0, -len(lower) % lanes), (0, 0)
        levels.insert(0, np.pad([lower, upper], padding, constant_values=np.inf))
    lower, upper = (to_tiles(corners, np.inf) for corners in np.concatenate(levels, axis=1))
    level_starts = np.cumsum([0] + [level.shape[1] // lanes for level in levels[:-1]])
    return BVH(to_tiles(rows, np.inf), ids.astype(np.intp), lower, upper, level_starts)


def rebuild_sparse_bvh(bvh: BVH, X: Array, is_active: Array, n_active: int) -> BVH:
    """Return `bvh`, or a BVH of the `n_active` rows in `is_active` if `bvh` is too sparse."""
    is_sparse = 0 < n_active < _MIN_ACTIVE_FRACTION * len(bvh.ids)
    return build_bvh(X, np.flatnonzero(is_active)) if is_sparse else bvh


def _sort_spatially(X: Array, ids: Array, leaf_size: int) -> Array:
    """Return `ids` in the order of a k-d tree in which each left child has 2**i full leaves.

    Every box then holds whole nodes, which the mean splits of `KDTree` would not guarantee.
    """
    ids, child_size = ids.copy(), leaf_size * 2 ** math.ceil(math.log2(len(ids) / leaf_size))
    while child_size > leaf_size:
        child_size //= 2
        n_in_full_nodes = len(ids) - len(ids) % (2 * child_size)
        for nodes in ids[:n_in_full_nodes].reshape(-1, 2 * child_size), ids[None, n_in_full_nodes:]:
            if len(nodes) and nodes.shape[1] > child_size:
                _partition_nodes(X, nodes, int(child_size))
    return ids


def _partition_nodes(X: Array, nodes: Array, n_left: int) -> None:
    """Partition each row of `nodes`, which holds the ids of one node, in place.

    The `n_left` ids with the lowest values in the node's widest coordinate come first.
    """
    sample = X[nodes[:, :: nodes.shape[1] // _NODE_SAMPLE_SIZE + 1]]
    axes = np.ptp(sample, axis=1).argmax(axis=1)
    order = np.argpartition(X[nodes, axes[:, None]], n_left, axis=1)
    nodes[:] = np.take_along_axis(nodes, order, axis=1)
