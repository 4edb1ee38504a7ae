"""Surrogate splits (Breiman et al., section 5.3): the tests that best predict a node's split.

A surrogate's score is the weight that it sends to the same side as the split, so its own missing
values lower the score. It must outperform sending all rows to the larger side, and a threshold must
send at least two rows to each side.
"""

from typing import NamedTuple

from fastlvq.kernels.runtime.jit import Array, helper, inline
from fastlvq.kernels.tree.nodes import (
    ASCENDING,
    DESCENDING,
    LEFT,
    NO_SIDE,
    RIGHT,
    ROW_BITS,
    ROW_MASK,
    TIE_TOLERANCE,
    GrowthLimits,
    Tree,
    TreeTrainingRows,
    count_non_missing,
    count_skippable_entries,
    get_row_weight,
    has_distinct_values,
)
from fastlvq.kernels.tree.thresholds import set_threshold

_MIN_ROWS_PER_SIDE = 2
# The columns of the workspace `ranking`.
_AGREEMENT, _COORDINATE, _SPLIT_INDEX = range(3)


class SplitAssignment(NamedTuple):
    """The side that a split gives each row, the weight on each side, and the total row count."""

    sides: Array
    left: float
    right: float
    n_rows: int


@inline
def _fit_threshold_surrogate(
    column: Array, weights: Array, assignment: SplitAssignment
) -> tuple[float, int]:
    """Return the maximum agreement of a threshold, and the number of entries below it.

    That number is negated for a `DESCENDING` test.
    """
    present = column[: count_non_missing(column)]
    left, right, n_rows = assignment.left, assignment.right, assignment.n_rows
    for entry in column[len(present) :]:
        side = assignment.sides[entry & ROW_MASK]
        weight = get_row_weight(weights, entry & ROW_MASK)
        left, right = left - weight * (side == LEFT), right - weight * (side == RIGHT)
        n_rows -= side != NO_SIDE
    # The agreement is ``(left + right) / 2``, plus `excess` if ascending or minus it if descending.
    excess, max_excess, split_index, n_below = (right - left) / 2, 0.0, 0, 0
    n_skipped = count_skippable_entries(present, weights)
    present = present[n_skipped:]
    if n_skipped:
        excess, n_below = -excess, n_rows
        for entry in present:
            side = assignment.sides[entry & ROW_MASK]
            excess -= int(side == LEFT) - int(side == RIGHT)
            n_below -= side != NO_SIDE
    for i in range(len(present) - 1):
        row = present[i] & ROW_MASK
        side = assignment.sides[row]
        excess += get_row_weight(weights, row) * (int(side == LEFT) - int(side == RIGHT))
        n_below += side != NO_SIDE
        is_allowed = (n_below >= _MIN_ROWS_PER_SIDE) & (n_rows - n_below >= _MIN_ROWS_PER_SIDE)
        value_changes = (present[i] ^ present[i + 1]) > ROW_MASK
        if is_allowed & value_changes & (abs(excess) > max_excess + TIE_TOLERANCE * (left + right)):
            max_excess, split_index = abs(excess), (n_skipped + i + 1) * (1 if excess > 0 else -1)
    return (left + right) / 2 + max_excess if split_index else 0.0, split_index


@helper
def _fit_category_surrogate(
    column: Array, weights: Array, assignment: SplitAssignment, sides: Array
) -> float:
    """Write the majority side of each category into `sides`, and return the agreement."""
    for code in range(len(sides)):
        sides[code] = NO_SIDE
    present = column[: count_non_missing(column)]
    larger_side = LEFT if assignment.left >= assignment.right else RIGHT
    agreement, left, right = 0.0, 0.0, 0.0
    for i in range(len(present)):
        code, row = present[i] >> ROW_BITS, present[i] & ROW_MASK
        side, weight = assignment.sides[row], get_row_weight(weights, row)
        left, right = left + weight * (side == LEFT), right + weight * (side == RIGHT)
        is_last = i + 1 == len(present) or present[i + 1] >> ROW_BITS != code
        if is_last and left + right > 0:
            sides[code] = larger_side if left == right else LEFT if left > right else RIGHT
            agreement, left, right = agreement + max(left, right), 0.0, 0.0
    return agreement


@helper
def add_surrogates(
    rows: TreeTrainingRows,
    columns: Array,
    start: int,
    stop: int,
    limits: GrowthLimits,
    node: int,
    assignment: SplitAssignment,
    tree: Tree,
    n_surrogates: int,
    n_sides: int,
    ranking: Array,
) -> tuple[int, int]:
    """Add to `tree` the surrogates of `node`, whose entries are ``columns[:, start:stop]``.

    `n_surrogates` and `n_sides` are the used lengths in `tree`; return their new values. Ties go to
    the lowest coordinate. `ranking` is float workspace of shape (max_surrogates + 1, 3).
    """
    # `baseline` is the agreement of sending all rows to the larger side.
    total, baseline = assignment.left + assignment.right, max(assignment.left, assignment.right)
    n_ranked, feature = 0, tree.nodes.coordinates[node] // rows.n_bounds
    for j in range(len(columns)):
        column = columns[j, start:stop]
        # Both bounds of an interval are missing together, so one is no surrogate for the other.
        if j // rows.n_bounds == feature or not has_distinct_values(column):
            continue
        if rows.n_codes[j]:
            sides = tree.sides[n_sides : n_sides + rows.n_codes[j]]
            agreement = _fit_category_surrogate(column, rows.weights, assignment, sides)
            split_index = 0
        else:
            agreement, split_index = _fit_threshold_surrogate(column, rows.weights, assignment)
        if agreement > baseline + TIE_TOLERANCE * total:
            rank, n_ranked = n_ranked, min(n_ranked + 1, limits.max_surrogates)
            while rank > 0 and agreement > ranking[rank - 1, _AGREEMENT] + TIE_TOLERANCE * total:
                for field in range(3):
                    ranking[rank, field] = ranking[rank - 1, field]
                rank -= 1
            ranking[rank, _AGREEMENT], ranking[rank, _COORDINATE] = agreement, j
            ranking[rank, _SPLIT_INDEX] = split_index

    surrogates = tree.surrogates
    for rank in range(n_ranked):
        agreement, index = ranking[rank, _AGREEMENT], n_surrogates + rank
        j, split_index = int(ranking[rank, _COORDINATE]), int(ranking[rank, _SPLIT_INDEX])
        surrogates.nodes[index], surrogates.coordinates[index] = node, j
        surrogates.agreements[index] = agreement / total
        surrogates.adjusted[index] = (agreement - baseline) / (total - baseline)
        column = columns[j, start:stop]
        if rows.n_codes[j]:
            sides = tree.sides[n_sides : n_sides + rows.n_codes[j]]
            _fit_category_surrogate(column, rows.weights, assignment, sides)
            surrogates.sets[index], n_sides = n_sides, n_sides + len(sides)
        else:
            surrogates.sets[index] = ASCENDING if split_index > 0 else DESCENDING
            set_threshold(
                rows.X[:, j],
                column,
                abs(split_index),
                limits.is_final,
                surrogates.thresholds,
                index,
            )
    return n_surrogates + n_ranked, n_sides
