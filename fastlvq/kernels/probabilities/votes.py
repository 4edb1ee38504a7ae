"""Voting among nearest neighbours."""

import math

from fastlvq.kernels.runtime.jit import Array, kernel
from fastlvq.kernels.simd.primitives import disable_unrolling, maximum


@kernel
def tally_votes(
    neighbors: Array,
    distances: Array,
    y: Array,
    weights: Array,
    multiply_by_count: bool,
    workspace: Array,
    winners: Array,
    vote_fractions: Array,
) -> None:
    """Find the class that each row's neighbours vote for.

    A tie goes to the tied class with the nearest neighbour, so the order of classes has no effect.

    Parameters
    ----------
    neighbors
        Row indices of shape (n, k), nearest first.
    distances
        Their squared distances, to weight votes by 1 / distance; or empty. If any are zero, only
        those neighbours vote.
    y, weights
        The class index and the weight of each stored row. Empty `weights` mean 1.
    multiply_by_count
        Whether a class's votes are multiplied by the total weight of its neighbours, unless a
        distance is zero.
    workspace
        Zeros of shape (3, n_classes).
    winners, vote_fractions
        The outputs. The last column of `winners` is the vote of all k neighbours, and each earlier
        column omits one more of the farthest. `vote_fractions` is initially zeros of shape
        (n, n_classes), or empty.
    """
    k = neighbors.shape[1]
    # A class's priority breaks ties: it is k minus the slot of the class's nearest neighbour.
    vote_sums, weight_sums, priorities = workspace[0], workspace[1], workspace[2]
    for row in range(len(neighbors)):
        label, n_other_labels = y[neighbors[row, 0]], 0
        for slot in range(1, k):
            disable_unrolling()
            n_other_labels += y[neighbors[row, slot]] != label
        if n_other_labels == 0 and len(vote_fractions) == 0:  # the common case
            for column in range(winners.shape[1]):
                disable_unrolling()
                winners[row, column] = label
            continue
        uses_count = multiply_by_count and distances[row, 0] > 0
        # A product of two tiny weights would underflow, so they are divided by the maximum.
        weight_scale = 1.0
        if uses_count and len(weights):
            weight_scale = 0.0
            for slot in range(k):
                weight_scale = maximum(weight_scale, weights[neighbors[row, slot]])
        best_label, best_score = 0, -1.0
        for slot in range(k):
            neighbor = neighbors[row, slot]
            label, vote = y[neighbor], weights[neighbor] / weight_scale if len(weights) else 1.0
            priorities[label] = maximum(priorities[label], k - slot)
            weight_sums[label] += vote
            if len(distances) and distances[row, slot] > distances[row, 0]:
                # A ratio to the nearest distance cannot overflow, and handles a distance of 0.
                vote *= math.sqrt(distances[row, 0]) / math.sqrt(distances[row, slot])
            vote_sums[label] += vote
            score = vote_sums[label] * weight_sums[label] if uses_count else vote_sums[label]
            if (score > best_score) | (
                (score == best_score) & (priorities[label] > priorities[best_label])
            ):
                best_label, best_score = label, score
            winners[row, maximum(slot - k + winners.shape[1], 0)] = best_label
        total = 0.0
        for slot in range(k):
            label = y[neighbors[row, slot]]
            score = vote_sums[label] * weight_sums[label] if uses_count else vote_sums[label]
            vote_sums[label] = weight_sums[label] = priorities[label] = 0.0
            total += score
            if len(vote_fractions):
                vote_fractions[row, label] += score
        for label in range(vote_fractions.shape[1] if len(vote_fractions) else 0):
            vote_fractions[row, label] /= total
