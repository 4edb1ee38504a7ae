"""The weakest-link pruning sequence of a tree, and the errors of its subtrees."""

from typing import NamedTuple

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.tree.leaves import COST, MISCLASSIFIED, SQUARED_COST, add_node_errors
from fastlvq.kernels.tree.nodes import Nodes, Tree, TreeTrainingRows
from fastlvq.kernels.tree.pruning import find_alphas
from fastlvq.models.tree import UNPRUNED_ALPHA, PruningPath, make_routing_table

_NO_MEANS = np.empty((0, 0))


def compute_split_alphas(nodes: Nodes) -> Array:
    """Return for each node the penalty per leaf, in units of error rate, that prunes its split."""
    n_nodes = len(nodes.children)
    alphas = np.empty(n_nodes)
    find_alphas(
        nodes.children, nodes.risks, np.full((n_nodes, 3), -1), np.empty((n_nodes, 2)), alphas
    )
    # Round the alphas, so that rounding errors in sums of weights do not separate equal ones. Costs
    # can have any scale, so the rounding is relative to the root's mean cost.
    scale = 2.0 ** np.ceil(np.log2(nodes.risks[0] / nodes.masses[0] or 1))
    return (alphas / nodes.masses[0] / scale).round(13).clip(0) * scale


class LeafSumPath(NamedTuple):
    """Sums over the leaves of each subtree in the pruning sequence.

    `alphas` is descending. ``totals[0]`` is the sum for the root alone, and ``totals[i + 1]`` that
    for the subtree with all splits whose alpha is at least ``alphas[i]``.
    """

    alphas: Array
    totals: Array

    @classmethod
    def from_nodes(cls, children: Array, alphas: Array, values: Array) -> LeafSumPath:
        """Compute the sums of `values`, which has a row for each node."""
        splits = np.flatnonzero(children)
        negated_alphas, alpha_indices = np.unique(-alphas[splits], return_inverse=True)
        left, totals = children[splits], np.empty((len(negated_alphas) + 1, values.shape[1]))
        for column, node_values in enumerate(values.T):
            changes = np.bincount(
                alpha_indices, node_values[left] + node_values[left + 1] - node_values[splits]
            )
            totals[:, column] = np.cumsum(np.append(node_values[0], changes))
        return cls(-negated_alphas, totals.clip(0))

    def evaluate(self, penalties: Array) -> Array:
        """Return the sums for the tree pruned at each of `penalties`."""
        return self.totals[np.searchsorted(-self.alphas, -penalties)]


class FoldScore(NamedTuple):
    """The sums of `add_node_errors` on the test rows, their weight, and their bit-packed mask."""

    errors: LeafSumPath
    total_weight: float
    test_mask: Array


def score_tree(
    tree: Tree, rows: TreeTrainingRows, test_mask: Array, node_means: Array = _NO_MEANS
) -> FoldScore:
    """Return the errors of the subtrees of `tree` on the `rows` that `test_mask` selects."""
    alphas, errors = compute_split_alphas(tree.nodes), np.zeros((len(tree.nodes.children), 3))
    add_node_errors(make_routing_table(tree), tree.nodes, node_means, rows, test_mask, errors)
    total_weight = (
        rows.weights[test_mask].sum() if len(rows.weights) else np.count_nonzero(test_mask)
    )
    return FoldScore(
        LeafSumPath.from_nodes(tree.nodes.children, alphas, errors),
        float(total_weight),
        np.packbits(test_mask),
    )


def compute_pruning_path(nodes: Nodes, alphas: Array) -> PruningPath:
    """Return the pruning sequence, without error estimates."""
    penalties = np.unique(alphas)[::-1]
    values = np.column_stack([np.ones(len(alphas)), nodes.risks])
    n_leaves, risks = LeafSumPath.from_nodes(nodes.children, alphas, values).evaluate(penalties).T
    unknown = np.full(len(penalties), np.nan)
    return PruningPath(penalties, n_leaves.astype(int), risks / nodes.masses[0], unknown, unknown)


def list_penalties(path: PruningPath, are_folds: bool) -> Array:
    """Return the penalty that stands for each tree of `path`, and then for the unpruned one."""
    penalties = path.alpha
    if are_folds:
        # Each subtree is optimal over a range of penalties. A fold's tree is pruned at the
        # geometric mean of the bounds of that range.
        penalties = np.append(np.inf, np.sqrt(penalties[1:] * penalties[:-1]))
    return np.append(penalties, UNPRUNED_ALPHA)


def average_errors(path: PruningPath, scores: list[FoldScore], are_folds: bool) -> Array:
    """Return the means of `add_node_errors` for each tree of `path`, then for the unpruned one."""
    penalties = list_penalties(path, are_folds)
    totals = np.sum([score.errors.evaluate(penalties) for score in scores], axis=0)
    return totals / sum(score.total_weight for score in scores)


def compute_accuracies(errors: Array) -> Array:
    """Return the accuracy of the leaves' majority classes, from the result of `average_errors`."""
    return (1 - errors[:, MISCLASSIFIED]).clip(0, 1)


def add_error_estimates(
    path: PruningPath, errors: Array, scores: list[FoldScore], weights: Array
) -> PruningPath:
    """Return `path` with its `errors` and standard errors, from `scores` on rows with `weights`."""
    was_tested = np.bitwise_or.reduce([score.test_mask for score in scores])
    weights = weights[np.unpackbits(was_tested, count=len(weights)).view(bool)]
    n_effective = weights.sum() ** 2 / np.square(weights).sum()
    costs, squares = errors[:-1, COST], errors[:-1, SQUARED_COST]
    standard_errors = np.sqrt((squares - costs * costs).clip(0) / n_effective)
    return path._replace(estimated_error=costs.copy(), standard_error=standard_errors)


def select_alpha(path: PruningPath, margin: float | None) -> float:
    """Return the penalty of the smallest tree within `margin` standard errors of the best.

    That is the unpruned tree if `margin` is None, and the root if no error is estimated.
    """
    if margin is None:
        return UNPRUNED_ALPHA
    scale = path.estimated_error.max() or 1
    estimates = (path.estimated_error / scale).round(12)
    best = estimates.argmin()
    is_close = estimates <= estimates[best] + margin * path.standard_error[best] / scale
    return float(path.alpha[is_close.argmax()])
