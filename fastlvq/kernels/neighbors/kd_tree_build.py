"""Build a k-d tree in flat arrays."""

import math
from typing import NamedTuple

from fastlvq.kernels.runtime.jit import Array, inline, kernel
from fastlvq.kernels.simd.primitives import maximum, minimum

# Columns of `KDTreeArrays.nodes`. A leaf has CHILD 0; other nodes have the children CHILD and
# CHILD + 1.
START, STOP, CHILD, AXIS, DEPTH = range(5)
# The number of rows sampled to choose a node's split. It is not tuned. More give better splits and
# a slower build; the benchmark table `all_rows_knn` times building and searching together.
_SPLIT_SAMPLE_SIZE = 32


class KDTreeArrays(NamedTuple):
    """A k-d tree for `kd_tree_search.find_neighbors`. With one node, the search is brute force.

    Attributes
    ----------
    rows, ids : ndarray of shapes (n, coordinates) and (n,)
        The rows in tree order, and their original indices.
    nodes, thresholds : ndarray of shapes (n_nodes, 5) and (n_nodes,)
        Node i holds ``rows[START:STOP]``. Rows with coordinate AXIS at most ``thresholds[i]`` go to
        the left child.
    lower, upper : ndarray of shape (n_nodes, coordinates)
        The bounding box of each node.
    """

    rows: Array
    ids: Array
    nodes: Array
    thresholds: Array
    lower: Array
    upper: Array


@inline
def _choose_split(X: Array, ids: Array, stride: int, moments: Array) -> tuple[int, float]:
    """Return the axis of maximum variance in ``X[ids[::stride]]``, and a threshold on that axis.

    The axis is -1 if no coordinate varies. `moments` is a workspace of shape (2, coordinates).
    """
    n_coordinates, origin_row = X.shape[1], ids[0]
    for j in range(n_coordinates):
        moments[0, j] = moments[1, j] = 0.0
    n_sampled = 0
    for index in range(0, len(ids), stride):
        row = ids[index]
        n_sampled += 1
        for j in range(n_coordinates):
            difference = X[row, j] - X[origin_row, j]
            moments[0, j] += difference
            moments[1, j] += difference * difference
    axis, max_scatter = -1, 0.0
    for j in range(n_coordinates):
        scatter = moments[1, j] - moments[0, j] / n_sampled * moments[0, j]
        if scatter > max_scatter:
            axis, max_scatter = j, scatter
    if axis < 0:
        return axis, 0.0
    # Split at the mean, unless rounding error would leave one side empty.
    low = high = X[origin_row, axis]
    for index in range(0, len(ids), stride):
        low, high = minimum(X[ids[index], axis], low), maximum(X[ids[index], axis], high)
    mean = X[origin_row, axis] + moments[0, axis] / n_sampled
    return axis, mean if low <= mean < high else low


@kernel
def split_nodes(
    X: Array,
    ids: Array,
    leaf_size: int,
    nodes: Array,
    thresholds: Array,
    stack: Array,
    right_ids: Array,
    moments: Array,
) -> int:
    """Split ``nodes[0]`` down to leaves of `leaf_size` rows, and return the number of nodes.

    The root's ``ids[START:STOP]`` are reordered in place. `stack` and `right_ids` need more than
    ``STOP - START`` elements, and `moments` has shape (2, coordinates).
    """
    stack[0], stack_size, n_nodes = 0, 1, 1
    while stack_size:
        stack_size -= 1
        node = stack[stack_size]
        start, stop = nodes[node, START], nodes[node, STOP]
        nodes[node, CHILD] = 0
        if stop - start <= leaf_size:
            continue
        node_ids = ids[start:stop]
        axis, stride = -1, len(node_ids) // _SPLIT_SAMPLE_SIZE + 1
        # If the sample has no variance, try denser samples, and finally all rows.
        while axis < 0 and stride > 0:
            axis, threshold = _choose_split(X, node_ids, stride, moments)
            stride >>= 3 if stride >= 8 else 1
        if axis < 0:
            continue
        n_left = n_right = 0
        for index in range(len(node_ids)):  # a stable, branch-free partition
            row = node_ids[index]
            node_ids[n_left] = right_ids[n_right] = row
            goes_left = X[row, axis] <= threshold
            n_left, n_right = n_left + goes_left, n_right + (not goes_left)
        for index in range(n_right):
            node_ids[n_left + index] = right_ids[index]

        left_child = n_nodes
        nodes[node, CHILD], nodes[node, AXIS], thresholds[node] = left_child, axis, threshold
        nodes[left_child, START], nodes[left_child + 1, STOP] = start, stop
        nodes[left_child, STOP] = nodes[left_child + 1, START] = start + n_left
        nodes[left_child, DEPTH] = nodes[left_child + 1, DEPTH] = nodes[node, DEPTH] + 1
        stack[stack_size], stack[stack_size + 1] = left_child + 1, left_child
        n_nodes, stack_size = n_nodes + 2, stack_size + 2
    return n_nodes


@kernel
def compute_leaf_boxes(rows: Array, nodes: Array, lower: Array, upper: Array) -> None:
    """Compute the bounding boxes of the leaves among `nodes`."""
    for node in range(len(nodes)):
        for j in range(rows.shape[1]):
            lower[node, j], upper[node, j] = math.inf, -math.inf
        for row in range(nodes[node, START], 0 if nodes[node, CHILD] else nodes[node, STOP]):
            for j in range(rows.shape[1]):
                lower[node, j] = minimum(rows[row, j], lower[node, j])
                upper[node, j] = maximum(rows[row, j], upper[node, j])


@kernel
def merge_child_boxes(nodes: Array, lower: Array, upper: Array) -> None:
    """Compute the bounding boxes of the internal `nodes`, bottom-up."""
    for node in range(len(nodes) - 1, -1, -1):
        child = nodes[node, CHILD]
        for j in range(lower.shape[1] if child else 0):
            lower[node, j] = minimum(lower[child, j], lower[child + 1, j])
            upper[node, j] = maximum(upper[child, j], upper[child + 1, j])


@kernel
def find_query_leaves(X: Array, nodes: Array, thresholds: Array, query_leaves: Array) -> None:
    """Write the leaf of each row of `X` into `query_leaves`."""
    for row in range(len(X)):
        node = 0
        while nodes[node, CHILD]:
            node = nodes[node, CHILD] + (X[row, nodes[node, AXIS]] > thresholds[node])
        query_leaves[row] = node
