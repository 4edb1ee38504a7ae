"""Grow a tree (Breiman, Friedman, Olshen and Stone) in flat arrays.

Each coordinate is sorted once. A node has the same index range in every sorted column, and a split
partitions those ranges stably, so they stay sorted.
"""

import math
from typing import NamedTuple

from fastlvq.kernels.runtime.jit import Array, inline, kernel
from fastlvq.kernels.tree.categories import CategoryWorkspace, find_best_category_split
from fastlvq.kernels.tree.leaves import choose_side
from fastlvq.kernels.tree.nodes import (
    ASCENDING,
    BY_MISSING,
    LEFT,
    NO_SIDE,
    RIGHT,
    ROW_BITS,
    ROW_MASK,
    TIE_TOLERANCE,
    GrowthLimits,
    Nodes,
    Tree,
    TreeTrainingRows,
    add_row,
    count_non_missing,
    get_row_weight,
    get_weight,
    has_distinct_values,
)
from fastlvq.kernels.tree.surrogates import SplitAssignment, add_surrogates
from fastlvq.kernels.tree.thresholds import (
    compute_class_term,
    compute_purity,
    find_best_threshold,
    set_threshold,
)

# The indices into the `sizes` of `grow_nodes`, which holds the used length of each array.
N_NODES, N_SURROGATES, N_SIDES, N_PENDING = range(4)
# Whether a value is missing can itself predict the class. Breiman's splits are preferred, unless a
# `BY_MISSING` split has more than this multiple of their gain.
_MISSING_SPLIT_GAIN_RATIO = 2


class GrowthWorkspace(NamedTuple):
    """The workspace of `grow_nodes`.

    Attributes
    ----------
    totals, non_missing_totals, left_totals : float64 ndarray of shape (n_classes,)
        The class weights of a node, of its rows without a missing value, and of its rows on the
        left. Initially zero.
    labels : integer ndarray of shape (n_classes,)
        The classes in a node. Only they are visited, so a leaf's time is independent of n_classes.
    sides, buffer : ndarray
        An int8 for each row, and space for one sorted column.
    categories, ranking
        See `find_best_category_split` and `add_surrogates`.
    """

    totals: Array
    non_missing_totals: Array
    left_totals: Array
    labels: Array
    sides: Array
    buffer: Array
    categories: CategoryWorkspace
    ranking: Array


@inline
def _clear_totals(totals: Array, labels: Array) -> None:
    for label in labels:
        totals[label] = 0


@inline
def _add_class_weights(column: Array, y: Array, weights: Array, totals: Array) -> None:
    for entry in column:
        add_row(totals, y, entry & ROW_MASK, get_row_weight(weights, entry & ROW_MASK))


@inline
def _sum_weights_and_terms(
    totals: Array, y: Array, labels: Array, entropy: bool, entropies: Array
) -> tuple[float, float]:
    """Return the weight of `totals` over `labels`, and the sum of their purity terms."""
    weight = terms = 0.0
    for label in labels:
        weight += get_weight(y, label, totals[label])
        terms += compute_class_term(totals[label], entropy, entropies)
    return weight, terms


@inline
def _summarize_classes(
    nodes: Nodes, node: int, column: Array, rows: TreeTrainingRows, workspace: GrowthWorkspace
) -> int:
    """Set the statistics of `node` and the workspace's `labels` and `totals`.

    Return the number of classes in the node, which is the used length of ``workspace.labels``.
    """
    totals, n_labels = workspace.totals, 0
    for entry in column:
        label = rows.y[entry & ROW_MASK]
        if totals[label] == 0:
            workspace.labels[n_labels] = label
            n_labels += 1
        totals[label] += get_row_weight(rows.weights, entry & ROW_MASK)
    labels = workspace.labels[:n_labels]
    weight, majority = 0.0, labels[0]
    for label in labels:
        weight += totals[label]
        if totals[label] > totals[majority] or (
            totals[label] == totals[majority] and label < majority
        ):
            majority = label
    nodes.majorities[node], nodes.counts[node], nodes.masses[node] = majority, len(column), weight
    nodes.answers[node], nodes.risks[node] = majority, weight - totals[majority]
    nodes.sets[node] = ASCENDING
    for prediction in range(len(rows.costs)):
        risk = 0.0
        for label in labels:
            risk += totals[label] * rows.costs[label, prediction]
        if prediction == 0 or risk < nodes.risks[node]:
            nodes.answers[node], nodes.risks[node] = prediction, risk
    if len(rows.costs):
        _clear_totals(totals, labels)
        _add_class_weights(column, rows.y, rows.split_weights, totals)
    return n_labels


@inline
def _standardize_targets(
    nodes: Nodes, node: int, column: Array, rows: TreeTrainingRows, workspace: GrowthWorkspace
) -> int:
    """Do for regression what `_summarize_classes` does; the result is 1 if the targets are equal.

    Standardizing each node keeps its splits precise, whatever the targets of other nodes.
    """
    y, targets, first_row = rows.y, rows.targets, column[0] & ROW_MASK
    n_outputs, weight, risk = targets.shape[1], 0.0, 0.0
    for output in range(n_outputs):
        total = weight = 0.0
        for entry in column:
            row = entry & ROW_MASK
            y[row, output] = targets[row, output] - targets[first_row, output]
            total += get_row_weight(rows.weights, row) * y[row, output]
            weight += get_row_weight(rows.weights, row)
        for entry in column:
            row = entry & ROW_MASK
            y[row, output] -= total / weight
            risk += get_row_weight(rows.weights, row) * y[row, output] * y[row, output]
    nodes.counts[node], nodes.masses[node], nodes.risks[node] = len(column), weight, risk
    nodes.sets[node] = ASCENDING
    for label in range(n_outputs + 1):
        workspace.labels[label] = label
    if not risk > 0:
        return 1
    factor = math.sqrt(weight) / math.sqrt(risk)
    for entry in column:
        for output in range(n_outputs):
            y[entry & ROW_MASK, output] *= factor
    _add_class_weights(column, y, rows.weights, workspace.totals)
    return n_outputs + 1


@inline
def _summarize_node(
    y: Array,
    nodes: Nodes,
    node: int,
    column: Array,
    rows: TreeTrainingRows,
    workspace: GrowthWorkspace,
) -> tuple[int, float]:
    """Return the used length of ``workspace.labels``, and the unit of the node's gains."""
    if y.ndim == 2:
        n_labels = _standardize_targets(nodes, node, column, rows, workspace)
        return n_labels, nodes.risks[node] / nodes.masses[node]
    return _summarize_classes(nodes, node, column, rows, workspace), 1.0


@inline
def _has_one_class(y: Array, row: int, totals: Array, weight: float) -> bool:
    if y.ndim == 2:
        return False
    return totals[y[row]] == weight


@inline
def _compute_missing_split_purity(
    workspace: GrowthWorkspace,
    y: Array,
    labels: Array,
    present_purity: float,
    entropy: bool,
    entropies: Array,
) -> float:
    """Return the purity of the split between ``workspace.non_missing_totals`` and the rest."""
    weight = terms = 0.0
    for label in labels:
        missing_weight = workspace.totals[label] - workspace.non_missing_totals[label]
        weight, terms = (
            weight + get_weight(y, label, missing_weight),
            terms + compute_class_term(missing_weight, entropy, entropies),
        )
    if weight > 0:
        return present_purity + compute_purity(terms, weight, entropy, entropies)
    return -math.inf


@inline
def _find_best_split(
    rows: TreeTrainingRows,
    columns: Array,
    start: int,
    stop: int,
    limits: GrowthLimits,
    labels: Array,
    workspace: GrowthWorkspace,
    sides: Array,
) -> tuple[int, int, float, bool]:
    """Find the best split of the node whose entries are ``columns[:, start:stop]``.

    Return its coordinate or -1, the number of entries below its threshold, its gain, and whether it
    is `BY_MISSING`. A categorical split is written into `sides`. Each split is scored on the rows
    where its coordinate is present.
    """
    entropy, entropies, weights = limits.entropy, rows.entropies, rows.split_weights
    node_weight, node_terms = _sum_weights_and_terms(
        workspace.totals, rows.y, labels, entropy, entropies
    )
    node_purity = compute_purity(node_terms, node_weight, entropy, entropies)
    coordinate, n_below, gain = -1, 0, -math.inf
    missing_coordinate, n_present, missing_gain = -1, 0, 0.0
    for j in range(len(columns)):
        column, totals = columns[j, start:stop], workspace.totals
        weight, terms = node_weight, node_terms
        if not has_distinct_values(column):
            continue
        column = column[: count_non_missing(column)]
        if len(column) < stop - start:
            totals = workspace.non_missing_totals
            _clear_totals(totals, labels)
            _add_class_weights(column, rows.y, weights, totals)
            weight, terms = _sum_weights_and_terms(totals, rows.y, labels, entropy, entropies)
            if min(len(column), stop - start - len(column)) >= limits.min_leaf:
                present_purity = compute_purity(terms, weight, entropy, entropies)
                split_purity = _compute_missing_split_purity(
                    workspace, rows.y, labels, present_purity, entropy, entropies
                )
                if split_purity - node_purity > missing_gain + TIE_TOLERANCE * node_weight:
                    missing_coordinate, n_present = j, len(column)
                    missing_gain = split_purity - node_purity
            if _has_one_class(rows.y, column[0] & ROW_MASK, totals, weight):  # no gain is possible
                continue
        base_purity = compute_purity(terms, weight, entropy, entropies)
        if rows.n_codes[j]:
            is_better, split_purity = find_best_category_split(
                column, rows, limits, labels, totals, workspace.left_totals,
                workspace.categories, TIE_TOLERANCE * weight, base_purity + gain,
                sides[: rows.n_codes[j]],
            )  # fmt: skip
            count = int(is_better)
        else:
            count, split_purity = find_best_threshold(
                entropy, column, rows.y, weights, limits.min_leaf, entropies, labels, totals,
                workspace.left_totals, weight, terms, base_purity + gain,
            )  # fmt: skip
        _clear_totals(workspace.left_totals, labels)
        if count:
            coordinate, n_below, gain = j, count, split_purity - base_purity
    if missing_coordinate >= 0 and missing_gain > _MISSING_SPLIT_GAIN_RATIO * gain:
        return missing_coordinate, n_present, missing_gain, True
    return coordinate, n_below, gain, False


@inline
def _assign_sides(
    column: Array, n_present: int, n_below: int, sides: Array, weights: Array, row_sides: Array
) -> SplitAssignment:
    """Write each row's side into `row_sides`: from the category `sides`, or else from `n_below`."""
    left_weight = right_weight = 0.0
    for i in range(n_present):
        code, row = column[i] >> ROW_BITS, column[i] & ROW_MASK
        row_sides[row] = sides[code] if len(sides) else int(i >= n_below)
        weight = get_row_weight(weights, row)
        left_weight += weight * (row_sides[row] == LEFT)
        right_weight += weight * (row_sides[row] == RIGHT)
    for entry in column[n_present:]:
        row_sides[entry & ROW_MASK] = NO_SIDE
    return SplitAssignment(row_sides, left_weight, right_weight, n_present)


@inline
def _assign_missing_sides(
    missing: Array, X: Array, tree: Tree, node: int, start: int, stop: int, row_sides: Array
) -> None:
    """Set `row_sides` for the entries `missing`, by the surrogates `start` to `stop`."""
    surrogates = tree.surrogates
    for entry in missing:
        row, side, index = entry & ROW_MASK, NO_SIDE, start
        while side == NO_SIDE and index < stop:
            side = choose_side(
                X, row, surrogates.coordinates[index], surrogates.thresholds[index],
                surrogates.sets[index], tree.sides,
            )  # fmt: skip
            index += 1
        row_sides[row] = tree.nodes.fallbacks[node] if side == NO_SIDE else side


@inline
def _partition_column(column: Array, sides: Array, buffer: Array) -> int:
    """Partition `column` stably, with the entries that go left first, and return their count."""
    n_left = n_right = 0
    for i in range(len(column)):
        entry = column[i]
        column[n_left & ROW_MASK] = buffer[n_right & ROW_MASK] = entry  # masked: never negative
        goes_right = int(sides[entry & ROW_MASK])
        n_left, n_right = n_left + (1 - goes_right), n_right + goes_right
    right_entries = column[n_left:]
    for i in range(len(right_entries)):
        right_entries[i] = buffer[i]
    return n_left


@kernel
def grow_nodes(
    rows: TreeTrainingRows,
    columns: Array,
    limits: GrowthLimits,
    budget: int,
    tree: Tree,
    pending: Array,
    sizes: Array,
    max_sizes: Array,
    workspace: GrowthWorkspace,
) -> int:
    """Split pending nodes, depth first, until none is left or `budget` entries have been read.

    Parameters
    ----------
    columns
        The sorted entries of the training rows, one row per coordinate. Reordered in place.
    tree, pending, sizes
        The tree; a stack of (node, start, stop, depth, valid_column); and the used length of each.
        `valid_column` is a coordinate whose entries from `start` to `stop` are the node's rows.
    max_sizes
        The maximum `sizes` that leave capacity for one more split. Beyond them, this returns early.

    Returns
    -------
    int
        The number of rows in the leaves that this call completed.
    """
    nodes, n_leaf_rows = tree.nodes, 0
    while sizes[N_PENDING] > 0 and budget > 0:
        for i in range(len(sizes)):
            if sizes[i] > max_sizes[i]:
                return n_leaf_rows
        sizes[N_PENDING] -= 1
        node, start, stop, depth, valid_column = pending[sizes[N_PENDING]]
        entries = columns[valid_column, start:stop]
        n_labels, gain_unit = _summarize_node(rows.y, nodes, node, entries, rows, workspace)
        labels = workspace.labels[:n_labels]
        budget -= (stop - start) * len(columns) + len(rows.costs) * len(labels)
        coordinate, n_below, gain, is_by_missing = -1, 0, 0.0, False
        sides = tree.sides[sizes[N_SIDES] :]
        if len(labels) > 1 and stop - start >= limits.min_split and depth < limits.max_depth:
            coordinate, n_below, gain, is_by_missing = _find_best_split(
                rows, columns, start, stop, limits, labels, workspace, sides
            )
        _clear_totals(workspace.totals, labels)
        if coordinate < 0:
            n_leaf_rows += stop - start
            continue

        column, sides = columns[coordinate, start:stop], sides[: rows.n_codes[coordinate]]
        child, first_surrogate = sizes[N_NODES], sizes[N_SURROGATES]
        nodes.children[node] = child
        nodes.coordinates[node] = coordinate
        nodes.gains[node] = gain * gain_unit
        needs_surrogates = limits.is_final or rows.has_missing[coordinate]
        n_present = count_non_missing(column)
        if is_by_missing:
            nodes.sets[node], sides = BY_MISSING, sides[:0]
            n_present, needs_surrogates = len(column), False
        elif len(sides):
            nodes.sets[node] = sizes[N_SIDES]
            sizes[N_SIDES] += len(sides)
            for side in sides:
                needs_surrogates |= side == NO_SIDE
        else:
            values = rows.X[:, coordinate]
            set_threshold(values, column, n_below, limits.is_final, nodes.thresholds, node)
        assignment = _assign_sides(column, n_present, n_below, sides, rows.weights, workspace.sides)
        nodes.fallbacks[node] = LEFT if assignment.left >= assignment.right else RIGHT
        if needs_surrogates and limits.max_surrogates:
            sizes[N_SURROGATES], sizes[N_SIDES] = add_surrogates(
                rows, columns, start, stop, limits, node, assignment,
                tree, first_surrogate, sizes[N_SIDES], workspace.ranking,
            )  # fmt: skip
        missing = column[assignment.n_rows :]
        _assign_missing_sides(
            missing, rows.X, tree, node, first_surrogate, sizes[N_SURROGATES], workspace.sides
        )

        # Without missing values or categories, the split's own column is already partitioned.
        middle, is_partitioned = start + n_below, len(missing) + len(sides) == 0
        for j in range(len(columns)):
            # A column that is constant here is constant in the subtree, and is never read again.
            entries = columns[j, start:stop]
            if not (j == coordinate and is_partitioned) and has_distinct_values(entries):
                middle = start + _partition_column(entries, workspace.sides, workspace.buffer)
        for child_node, child_start, child_stop in (
            (child + 1, middle, stop),
            (child, start, middle),
        ):
            stack_entry = pending[sizes[N_PENDING]]
            stack_entry[0] = child_node
            stack_entry[1] = child_start
            stack_entry[2] = child_stop
            stack_entry[3] = depth + 1
            stack_entry[4] = coordinate
            sizes[N_PENDING] += 1
        sizes[N_NODES] += 2
    return n_leaf_rows


@kernel
def select_entries(columns: Array, row_mask: Array, result: Array) -> None:
    """Copy the entries of `columns` whose rows are in `row_mask` into `result`, in order."""
    for j in range(len(columns)):
        count = i = 0
        while count < result.shape[1]:
            result[j, count] = columns[j, i]
            count += row_mask[columns[j, i] & ROW_MASK]
            i += 1
