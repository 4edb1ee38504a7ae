"""The best split of unordered categories into two sets.

With two classes or one numeric output, it is a threshold on the categories sorted by their mean
(Breiman et al., theorem 4.5). With more, the search is exhaustive if there are few categories.
Otherwise they are sorted by the fraction of each of the largest classes in turn, and the best
threshold is then improved by moving one category at a time.
"""

import math
from typing import NamedTuple

from fastlvq.kernels.runtime.jit import Array, helper
from fastlvq.kernels.tree.nodes import (
    LEFT,
    NO_SIDE,
    RIGHT,
    ROW_BITS,
    ROW_MASK,
    TIE_TOLERANCE,
    GrowthLimits,
    TreeTrainingRows,
    add_row,
    get_row_weight,
    get_weight,
)
from fastlvq.kernels.tree.thresholds import compute_class_term, compute_purity

# Twelve categories have 2,047 splits, and each further category doubles that.
_MAX_EXHAUSTIVE_CATEGORIES = 12
# The maximum number of classes by whose fraction the categories are sorted.
_MAX_ORDERINGS = 8
# The number of passes over the categories that try to move each one to the other side.
_MAX_SWEEPS = 4


class CategoryWorkspace(NamedTuple):
    """Workspace with an entry for each category that occurs in a node.

    Attributes
    ----------
    class_weights : ndarray of shape (max_categories, n_classes)
    codes, counts, order, sides, best_sides : integer ndarray
    keys : float64 ndarray
        The sort keys of `order`: the fraction of one class in each category.
    n_rows : integer ndarray of shape (2,)
        The row count of each side.
    """

    class_weights: Array
    codes: Array
    counts: Array
    order: Array
    sides: Array
    best_sides: Array
    keys: Array
    n_rows: Array


class _CategorySearch(NamedTuple):
    workspace: CategoryWorkspace
    n_categories: int
    labels: Array
    totals: Array
    left_totals: Array
    limits: GrowthLimits
    entropies: Array
    y: Array


@helper
def _move_category(search: _CategorySearch, category: int) -> float:
    """Move `category` to the other side; return the new purity, or -inf for an invalid split."""
    workspace, entropy, entropies = search.workspace, search.limits.entropy, search.entropies
    side = 1 - workspace.sides[category]
    workspace.sides[category] = side
    workspace.n_rows[side] += workspace.counts[category]
    workspace.n_rows[1 - side] -= workspace.counts[category]
    left_weight = right_weight = left_terms = right_terms = 0.0
    for label in search.labels:
        weight = workspace.class_weights[category, label]
        search.left_totals[label] += weight if side == LEFT else -weight
        left = search.left_totals[label]
        right = search.totals[label] - left
        left_weight += get_weight(search.y, label, left)
        right_weight += get_weight(search.y, label, right)
        left_terms += compute_class_term(left, entropy, entropies)
        right_terms += compute_class_term(right, entropy, entropies)
    is_too_small = min(workspace.n_rows[LEFT], workspace.n_rows[RIGHT]) < search.limits.min_leaf
    total_weight = left_weight + right_weight
    if is_too_small or min(left_weight, right_weight) <= TIE_TOLERANCE * total_weight:
        return -math.inf
    left_purity = compute_purity(left_terms, left_weight, entropy, entropies)
    return left_purity + compute_purity(right_terms, right_weight, entropy, entropies)


@helper
def _try_move(
    search: _CategorySearch, category: int, best_purity: float, tolerance: float
) -> float:
    """Move `category`, record the split if it exceeds `best_purity`, and return the new best."""
    purity = _move_category(search, category)
    if purity <= best_purity + tolerance:
        return best_purity
    for other in range(search.n_categories):
        search.workspace.best_sides[other] = search.workspace.sides[other]
    return purity


@helper
def _sort_by_class_fraction(search: _CategorySearch, label: int) -> None:
    workspace = search.workspace
    for category in range(search.n_categories):
        weight, index = 0.0, category
        for other in search.labels:
            weight += get_weight(search.y, other, workspace.class_weights[category, other])
        workspace.keys[category] = workspace.class_weights[category, label] / weight
        while index > 0 and workspace.keys[workspace.order[index - 1]] > workspace.keys[category]:
            workspace.order[index] = workspace.order[index - 1]
            index -= 1
        workspace.order[index] = category


@helper
def _search_orderings(search: _CategorySearch, tolerance: float) -> float:
    """Run the non-exhaustive search of the module docstring, and return the best purity."""
    workspace, labels, best_purity = search.workspace, search.labels, -math.inf
    for rank in range(1 if len(labels) == 2 else min(len(labels), _MAX_ORDERINGS)):
        for other in range(rank + 1, len(labels) if search.y.ndim == 1 else 0):
            if search.totals[labels[other]] > search.totals[labels[rank]]:
                labels[rank], labels[other] = labels[other], labels[rank]
        _sort_by_class_fraction(search, labels[rank])
        # Every category moves, so the next ordering also starts with all on one side.
        for category in workspace.order[: search.n_categories]:
            best_purity = _try_move(search, category, best_purity, tolerance)
    if len(labels) == 2 or best_purity == -math.inf:
        return best_purity
    for category in range(search.n_categories):
        if workspace.sides[category] != workspace.best_sides[category]:
            _move_category(search, category)
    for _ in range(_MAX_SWEEPS):
        for category in range(search.n_categories):
            best_purity = _try_move(search, category, best_purity, tolerance)
            if workspace.sides[category] != workspace.best_sides[category]:
                _move_category(search, category)
    return best_purity


@helper
def find_best_category_split(
    column: Array,
    rows: TreeTrainingRows,
    limits: GrowthLimits,
    labels: Array,
    totals: Array,
    left_totals: Array,
    workspace: CategoryWorkspace,
    tolerance: float,
    best_purity: float,
    sides: Array,
) -> tuple[bool, float]:
    """Return whether a split of the categories in `column` exceeds `best_purity`, and the new best.

    Such a split is written into `sides`, indexed by code, with the first category on the left.
    `totals` holds the weights of the classes `labels`, which may be reordered. `left_totals` must
    be zero on entry.
    """
    category = -1
    for entry in column:
        if category < 0 or entry >> ROW_BITS != workspace.codes[category]:
            category += 1
            workspace.codes[category] = entry >> ROW_BITS
            workspace.counts[category], workspace.sides[category] = 0, RIGHT
            for label in labels:
                workspace.class_weights[category, label] = 0
        row = entry & ROW_MASK
        workspace.counts[category] += 1
        add_row(
            workspace.class_weights[category], rows.y, row, get_row_weight(rows.split_weights, row)
        )
    workspace.n_rows[LEFT], workspace.n_rows[RIGHT] = 0, len(column)
    search = _CategorySearch(
        workspace, category + 1, labels, totals, left_totals, limits, rows.entropies, rows.y
    )

    purity = -math.inf
    # Even with two classes in this node, `min_leaf` can exclude the best split of the ordering.
    is_ordered = len(totals) == 2 or (len(labels) == 2 and limits.min_leaf == 1)
    if is_ordered or search.n_categories > _MAX_EXHAUSTIVE_CATEGORIES:
        purity = _search_orderings(search, tolerance)
    else:
        for step in range(1, 1 << (search.n_categories - 1)):
            category = 0  # in Gray code, each step flips the lowest set bit of its number
            while not step >> category & 1:
                category += 1
            purity = _try_move(search, category, purity, tolerance)
    if purity <= best_purity + tolerance:
        return False, best_purity
    for code in range(len(sides)):
        sides[code] = NO_SIDE
    for category in range(search.n_categories):
        sides[workspace.codes[category]] = workspace.best_sides[category] ^ workspace.best_sides[0]
    return True, purity
