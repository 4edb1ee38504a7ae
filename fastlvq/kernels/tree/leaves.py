"""Tree traversal, and the class probabilities of the leaves."""

from typing import Any, NamedTuple

import numpy as np

from fastlvq.kernels.probabilities.decisions import enforce_argmax
from fastlvq.kernels.runtime.jit import Array, inline, kernel
from fastlvq.kernels.simd.primitives import allocate_on_stack, minimum
from fastlvq.kernels.tree.nodes import (
    BY_MISSING,
    DESCENDING,
    FLOAT32_MISSING,
    FLOAT64_MISSING,
    NO_SIDE,
    Nodes,
    TreeTrainingRows,
    get_row_weight,
)

# The number of rows that are traversed together. It is not tuned, and no benchmark table covers it:
# time `CART.predict`.
_INTERLEAVED_ROWS = 128
# The columns of `errors` in `add_node_errors`.
COST, SQUARED_COST, MISCLASSIFIED = range(3)


class RoutingTable(NamedTuple):
    """The tests of a tree: the split of each node, followed by all surrogates.

    Attributes
    ----------
    children, coordinates, thresholds, sets, sides : ndarray
        As in `Nodes`. A test without a threshold stores the missing value sentinel instead, so that
        the fast path does not read `sets`.
    successors : ndarray
        The index of the next test to apply if this one gives `NO_SIDE`. For a node's last test it
        is -1 minus the fallback side.
    """

    children: Array
    coordinates: Array
    thresholds: Array
    sets: Array
    successors: Array
    sides: Array


class LeafProbabilities(NamedTuple):
    """The class probabilities of each leaf, stored sparsely.

    Attributes
    ----------
    starts, labels, probabilities : ndarray
        The classes that occur in each leaf and their probabilities, in CSR format.
    priors, majorities, prior_weights : ndarray
        The smoothing, which adds ``min(priors[k], priors[majorities[leaf]]) * prior_weights[leaf]``
        to the probability of every class k.
    """

    starts: Array
    labels: Array
    probabilities: Array
    priors: Array
    majorities: Array
    prior_weights: Array


@inline
def get_missing_sentinel(X: Array) -> float:
    """Return the value that represents a missing value in the transformed rows `X`."""
    return FLOAT32_MISSING if X.itemsize == 4 else FLOAT64_MISSING


@inline
def choose_side(
    X: Array, row: Any, coordinate: int, threshold: float, set_offset: int, sides: Array
) -> int:
    """Return the side that one test gives ``X[row]``. `set_offset` is its entry in `Nodes.sets`."""
    value = X[row, coordinate]
    if set_offset == BY_MISSING:
        return int(not value < get_missing_sentinel(X))
    if not value < get_missing_sentinel(X):
        return NO_SIDE
    if set_offset >= 0:
        return int(sides[set_offset + int(value)])
    return int((value >= threshold) != (set_offset == DESCENDING))


@inline
def _choose_child(routing_table: RoutingTable, node: int, X: Array, row: Any) -> int:
    # Unsigned indices avoid Numba's checks for negative indices.
    index = np.uintp(node)
    value = X[np.uintp(row), np.uintp(routing_table.coordinates[index])]
    threshold = routing_table.thresholds[index]
    if value < get_missing_sentinel(X) and threshold < get_missing_sentinel(X):
        return routing_table.children[index] + (value >= threshold)
    test = node
    while test >= 0:
        side = choose_side(
            X, row, routing_table.coordinates[test], routing_table.thresholds[test],
            routing_table.sets[test], routing_table.sides,
        )  # fmt: skip
        if side != NO_SIDE:
            return routing_table.children[index] + side
        test = routing_table.successors[test]
    return routing_table.children[index] + (-1 - test)


@inline
def find_leaf(routing_table: RoutingTable, X: Array, row: int) -> int:
    """Return the leaf that ``X[row]`` reaches."""
    node = 0
    while routing_table.children[node]:
        node = _choose_child(routing_table, node, X, row)
    return node


@kernel
def find_leaves(routing_table: RoutingTable, X: Array, leaves: Array) -> None:
    """Write the leaf of each row of `X` into `leaves`.

    Each step is bound by memory latency, so the steps of many rows are interleaved.
    """
    active_rows, children = allocate_on_stack(leaves, (_INTERLEAVED_ROWS,)), routing_table.children
    for start in range(0, len(X), _INTERLEAVED_ROWS):
        n_active = minimum(_INTERLEAVED_ROWS, len(X) - start)
        for slot in range(n_active):
            active_rows[slot], leaves[start + slot] = start + slot, 0
        while n_active and children[0]:
            n_previous, n_active = n_active, 0
            for slot in range(n_previous):
                row = np.uintp(active_rows[slot])
                node = _choose_child(routing_table, leaves[row], X, row)
                leaves[row], active_rows[np.uintp(n_active)] = node, row
                n_active += children[np.uintp(node)] != 0


@inline
def _write_probabilities(table: LeafProbabilities, leaf: int, out: Array) -> None:
    """Write the probabilities of `leaf` into `out`. Their argmax is its majority class."""
    majority = table.majorities[leaf]
    for k in range(len(out)):
        out[k] = minimum(table.priors[k], table.priors[majority]) * table.prior_weights[leaf]
    for index in range(table.starts[leaf], table.starts[leaf + 1]):
        out[table.labels[index]] += table.probabilities[index]
    enforce_argmax(out, majority)


@inline
def predict_tree_row(state: Any, row: Array, out: Array | None) -> int:
    """Return the class index of the single `row`, and write its probabilities unless `out` is None.

    `state` has the fields of `RoutingTable` and of `LeafProbabilities`, and `Nodes.answers`.
    """
    leaf = find_leaf(state, row, 0)
    if out is not None:
        _write_probabilities(state, leaf, out)
    return state.answers[leaf]


@kernel
def write_leaf_probabilities(table: LeafProbabilities, leaves: Array, out: Array) -> None:
    """Write the probabilities of each of `leaves` into the rows of `out`."""
    for row in range(len(leaves)):
        _write_probabilities(table, leaves[row], out[row])


@inline
def _compute_errors(
    y: Array, rows: TreeTrainingRows, row: int, nodes: Nodes, node_means: Array, node: int
) -> tuple[float, float]:
    """Return the cost of predicting `row` by `node`, and 1 if its majority class is incorrect."""
    if y.ndim == 2:
        squared_error = 0.0
        for output in range(node_means.shape[1]):
            squared_error += (rows.targets[row, output] - node_means[node, output]) ** 2
        return squared_error, 0.0
    misclassified = 1.0 * (nodes.majorities[node] != y[row])
    cost = rows.costs[y[row], nodes.answers[node]] if len(rows.costs) else misclassified
    return cost, misclassified


@kernel
def add_node_errors(
    routing_table: RoutingTable,
    nodes: Nodes,
    node_means: Array,
    rows: TreeTrainingRows,
    test_mask: Array,
    errors: Array,
) -> None:
    """Add to `errors`, of shape (n_nodes, 3), each node's errors on the test rows that reach it.

    The columns are the cost of the node's prediction, its square, and whether the majority class is
    incorrect, each times the row's weight. `test_mask` selects the rows. For regression,
    the cost is the squared error of `node_means`.
    """
    for row in range(len(test_mask)):
        node, weight = 0, get_row_weight(rows.weights, row)
        while test_mask[row]:
            cost, misclassified = _compute_errors(rows.y, rows, row, nodes, node_means, node)
            errors[node, COST] += weight * cost
            errors[node, SQUARED_COST] += weight * cost * cost
            errors[node, MISCLASSIFIED] += weight * misclassified
            if routing_table.children[node] == 0:
                break
            node = _choose_child(routing_table, node, rows.X, row)
