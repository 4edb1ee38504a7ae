"""The class probabilities of a tree's nodes.

Splits maximise purity, so the class fractions of a leaf's training rows are optimistically biased.
Each leaf therefore gets a pseudo-count (an m-estimate), chosen so that the tree's mean confidence
equals its validation accuracy. The pseudo-count is distributed by the class priors, capped at the
prior of the leaf's majority class, which therefore stays the most probable.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.tree.leaves import LeafProbabilities, write_leaf_probabilities
from fastlvq.kernels.tree.nodes import Nodes
from fastlvq.kernels.tree.pruning import find_pruned_leaves, sum_over_subtrees

# The minimum pseudo-count, as a fraction of the smallest leaf weight. It prevents probability 1.
_MIN_PSEUDO_COUNT_FRACTION = 0.001
# The maximum pseudo-count, as a multiple of the total weight. It is finite so that purer leaves
# still get higher probabilities.
_MAX_PSEUDO_COUNT_MULTIPLE = 10
_BISECTION_STEPS = 24


class ClassWeights(NamedTuple):
    """Sparse class weights of nodes: a sorted entry for each (node, class) pair with any weight."""

    nodes: Array
    labels: Array
    weights: Array

    @classmethod
    def from_rows(
        cls, nodes: Array, labels: Array, weights: Array | None, n_classes: int
    ) -> ClassWeights:
        """Sum the row `weights` for each pair of a node and a class."""
        pairs, pair_indices = np.unique(
            nodes.astype(np.intp) * n_classes + labels, return_inverse=True
        )
        nodes, labels = np.divmod(pairs, n_classes)
        totals = np.bincount(pair_indices, weights).astype(float)
        return cls(nodes.astype(np.int32), labels.astype(np.int32), totals)

    def sum_by_pruned_leaf(self, unpruned: Nodes, pruned: Nodes, n_classes: int) -> ClassWeights:
        """Sum the class weights of the `unpruned` leaves into the `pruned` leaves."""
        pruned_leaves = np.empty(len(unpruned.children), np.intp)
        find_pruned_leaves(
            as_readonly_contiguous(unpruned.children),
            as_readonly_contiguous(pruned.children),
            pruned_leaves,
        )
        return self.from_rows(pruned_leaves[self.nodes], self.labels, self.weights, n_classes)

    def sum_by_node(self, unpruned: Nodes, n_classes: int) -> ClassWeights:
        """Sum the class weights of the `unpruned` leaves into every node."""
        weights = np.zeros((len(unpruned.children), n_classes))
        weights[self.nodes, self.labels] = self.weights
        sum_over_subtrees(as_readonly_contiguous(unpruned.children), weights)
        nodes, labels = np.nonzero(weights)
        return ClassWeights(nodes.astype(np.int32), labels.astype(np.int32), weights[nodes, labels])

    def sum_predicted_class(self, unpruned: Nodes) -> Array:
        """Return, for each node of `unpruned`, the weight of its predicted class in its leaves."""
        parents, splits = np.full(len(unpruned.children), -1), np.flatnonzero(unpruned.children)
        parents[unpruned.children[splits]] = parents[unpruned.children[splits] + 1] = splits
        (nodes, labels, weights), totals = self, np.zeros(len(parents))
        while len(nodes):  # propagate every entry up to the root
            np.add.at(totals, nodes, weights * (labels == unpruned.answers[nodes]))
            has_parent = nodes > 0
            nodes = parents[nodes[has_parent]]
            labels, weights = labels[has_parent], weights[has_parent]
        return totals

    def get_majority_weights(self, nodes: Nodes) -> Array:
        """Return the weight of the majority class of each of `nodes`, or 0 if it has no entry."""
        is_majority = self.labels == nodes.majorities[self.nodes]
        return np.bincount(self.nodes, self.weights * is_majority, len(nodes.children))


@dataclass(frozen=True, eq=False)
class LeafSmoothing:
    """The m-estimate for the `leaves` of a tree. An `accuracy` of NaN disables smoothing."""

    nodes: Nodes
    leaves: ClassWeights
    n_classes: int
    accuracy: float

    @cached_property
    def _priors(self) -> Array:
        weights = np.bincount(self.leaves.labels, self.leaves.weights, self.n_classes)
        return weights / weights.sum()

    @cached_property
    def _capped_prior_sums(self) -> Array:
        """For each class, the sum of all priors, each capped at the prior of that class."""
        sorted_priors = np.sort(self._priors)
        ranks = np.searchsorted(sorted_priors, self._priors)
        sums = (
            np.append(0, sorted_priors.cumsum())[ranks]
            + (len(sorted_priors) - ranks) * self._priors
        )
        return np.where(sums > 0, sums, 1)

    @cached_property
    def _pseudo_count(self) -> float:
        if np.isnan(self.accuracy):
            return 0.0
        weights = np.bincount(self.leaves.nodes, self.leaves.weights)
        leaves = np.flatnonzero(weights)
        weights = weights[leaves]
        majority_weights = self.leaves.get_majority_weights(self.nodes)[leaves]
        majority_priors = (self._priors / self._capped_prior_sums)[self.nodes.majorities[leaves]]
        total = weights.sum()
        low, high = _MIN_PSEUDO_COUNT_FRACTION * weights.min(), _MAX_PSEUDO_COUNT_MULTIPLE * total
        for _ in range(_BISECTION_STEPS):
            middle = np.sqrt(low) * np.sqrt(high)
            # Cap each leaf's confidence at its unsmoothed value. Otherwise, if one class is the
            # majority nearly everywhere, the leaves whose confidence rises would offset the others,
            # and the pseudo-count would grow until all leaves had the same probabilities.
            confident_weights = np.minimum(
                weights * (majority_weights + middle * majority_priors) / (weights + middle),
                majority_weights,
            )
            confidence = confident_weights.sum() / total
            low, high = (middle, high) if confidence > self.accuracy else (low, middle)
        return float(low)

    def compute_probabilities(self, entries: ClassWeights) -> LeafProbabilities:
        """Compute the smoothed probabilities of the nodes in `entries`."""
        majorities, pseudo_count = self.nodes.majorities, self._pseudo_count
        totals = np.bincount(entries.nodes, entries.weights, len(majorities)) + pseudo_count
        totals[totals == 0] = 1
        starts = np.searchsorted(entries.nodes, np.arange(len(majorities) + 1)).astype(np.int32)
        probabilities = entries.weights / totals[entries.nodes]
        prior_weights = pseudo_count / totals
        prior_weights /= self._capped_prior_sums[majorities]
        arrays = starts, entries.labels, probabilities, self._priors, majorities, prior_weights
        return LeafProbabilities(*map(as_readonly_contiguous, arrays))


def expand_probabilities(probabilities: LeafProbabilities, nodes: Array) -> Array:
    """Return a dense row of class `probabilities` for each of `nodes`."""
    result = np.empty((len(nodes), len(probabilities.priors)))
    write_leaf_probabilities(probabilities, nodes, result)
    return result
