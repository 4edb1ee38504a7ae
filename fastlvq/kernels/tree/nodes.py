"""The arrays of a tree, and the inputs of its growth."""

from typing import NamedTuple

from fastlvq.kernels.runtime.jit import Array, inline

# The side that a test gives a row: NO_SIDE for a missing value or an unseen category.
LEFT, RIGHT, NO_SIDE = 0, 1, -1
# The value of `sets` for a threshold test that sends lower values left.
ASCENDING = -1
# The value of `sets` for a threshold test that sends lower values right.
DESCENDING = -2
# The value of `sets` for a split that sends missing values right, and all others left.
BY_MISSING = -3
# The sentinels for a missing value in transformed rows. They exceed every valid input value.
FLOAT32_MISSING, FLOAT64_MISSING = 2.0**100, 2.0**600

# An entry of a sorted column holds the rank of its value in the high bits, and its row index in the
# low bits. The rank of a category is its code, and missing values sort last.
ROW_BITS = 32
ROW_MASK = 2**ROW_BITS - 1
MISSING_RANK = 2**31 - 1
# Scores closer than this, relative to the node's weight, are tied, and the earlier split wins. It
# is a few thousand float64 ulps, to allow for the rounding error of the running sums.
TIE_TOLERANCE = 1e-12


class Nodes(NamedTuple):
    """The nodes of a tree. Children come after their parent, and node 0 is the root.

    Attributes
    ----------
    children : int32 ndarray
        The index of the left child, or 0 for a leaf. The right child has the next index.
    coordinates, thresholds, sets : ndarray
        The split. If ``sets[node]`` is `ASCENDING`, a row goes left if its coordinate is below the
        threshold. If it is `BY_MISSING`, a row goes left unless its coordinate is missing.
        Otherwise a row of category c goes to the side ``sides[sets[node] + c]``.
    fallbacks : int8 ndarray
        The side of a row for which the split and all surrogates give `NO_SIDE`.
    answers, majorities : int32 ndarray
        The predicted class, which has the minimum cost, and the class with the maximum weight. Ties
        go to the lowest index.
    masses, risks, counts : ndarray
        The total weight of a node's rows, the cost of its prediction on them, and their number.
    gains : ndarray
        The split's decrease in weighted impurity, among the rows where its coordinate is present.
    """

    children: Array
    coordinates: Array
    thresholds: Array
    sets: Array
    fallbacks: Array
    answers: Array
    majorities: Array
    masses: Array
    risks: Array
    counts: Array
    gains: Array


class Surrogates(NamedTuple):
    """The surrogate splits of a tree. Those of one node are adjacent, the best first.

    Attributes
    ----------
    nodes, coordinates, thresholds, sets : ndarray
        The node, and the test as in `Nodes`, except that its set may also be `DESCENDING`.
    agreements : ndarray
        Of the weight that the split assigns to a side, the fraction that the surrogate assigns to
        the same side.
    adjusted : ndarray
        The agreement, rescaled so that 0 is that of sending all rows to the larger side.
    """

    nodes: Array
    coordinates: Array
    thresholds: Array
    sets: Array
    agreements: Array
    adjusted: Array


class Tree(NamedTuple):
    """Nodes, their surrogates, and the int8 `sides` of the categories, which `sets` indexes."""

    nodes: Nodes
    surrogates: Surrogates
    sides: Array


class GrowthLimits(NamedTuple):
    """The split criterion and the stopping conditions.

    If `is_final`, the tree gets rounded thresholds, and surrogates for every split. The tree of a
    cross-validation fold gets only the surrogates that some row of the data set could need.
    """

    entropy: bool
    max_depth: int
    min_split: int
    min_leaf: int
    max_surrogates: int
    is_final: bool = True


class TreeTrainingRows(NamedTuple):
    """The training data of a tree.

    Attributes
    ----------
    X, n_bounds, y
        The transformed rows, the coordinates per feature, and the class indices.
    weights, split_weights : ndarray
        The weight of each row, and that times its misclassification cost; or empty, for ones.
    costs : ndarray of shape (n_classes, n_classes)
        Indexed by true and predicted class; or empty, if every error costs 1.
    n_codes, has_missing : ndarray
        For each coordinate, its number of unordered categories or 0, and whether it has any missing
        value.
    entropies : ndarray
        ``m log m`` for each integer weight m; or empty.
    targets : ndarray of shape (n, outputs)
        Empty for classes. For regression, `y` is instead workspace with one more column, of ones.
        It receives the targets of each node, standardized. The *class totals* of rows are then the
        weighted sums of its columns, and Gini's formula gives their decrease in squared error.
    """

    X: Array
    n_bounds: int
    y: Array
    weights: Array
    split_weights: Array
    costs: Array
    n_codes: Array
    has_missing: Array
    entropies: Array
    targets: Array


@inline
def get_row_weight(weights: Array, row: int) -> float:
    """Return the weight of `row`; 1 if `weights` is empty."""
    return weights[row] if len(weights) else 1.0


@inline
def count_terms(y: Array) -> int:
    """Return the number of class totals that a row adds to."""
    if y.ndim == 2:
        return y.shape[1]
    return 1


@inline
def get_term(y: Array, row: int, index: int, weight: float) -> tuple[int, float]:
    """Return a class total that `row` adds to, and the amount for its `weight`."""
    if y.ndim == 2:
        return index, weight * y[row, index]
    return y[row], weight


@inline
def add_row(totals: Array, y: Array, row: int, weight: float) -> None:
    """Add `row` to the class `totals`."""
    for index in range(count_terms(y)):
        label, amount = get_term(y, row, index, weight)
        totals[label] += amount


@inline
def get_weight(y: Array, label: int, total: float) -> float:
    """Return the weight of rows that the `total` of class `label` stands for."""
    if y.ndim == 2:
        return total if label == y.shape[1] - 1 else 0.0
    return total


@inline
def has_distinct_values(column: Array) -> bool:
    """Return whether the entries of the sorted `column` differ in rank."""
    return column[0] ^ column[len(column) - 1] > ROW_MASK


@inline
def count_skippable_entries(column: Array, weights: Array) -> int:
    """Return how many leading entries of the sorted `column` a scan may obtain by subtraction.

    If most entries are tied with the first, as the zeros of sparse data are, those are all but the
    last of them. The difference is exact only without `weights`.
    """
    low, high = len(column) >> 1, len(column)
    if len(weights) or not high or column[0] ^ column[low] > ROW_MASK:
        return 0
    while low + 1 < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if column[0] ^ column[middle] > ROW_MASK else (middle, high)
    return low


@inline
def count_non_missing(column: Array) -> int:
    """Return the number of entries of the sorted `column` that precede its missing values."""
    count = len(column)
    while count > 0 and column[count - 1] >> ROW_BITS == MISSING_RANK:
        count -= 1
    return count
