"""Prediction under a learnt metric. Every operation is rounded separately, in a fixed order."""

import math

import numpy as np

from fastlvq.kernels.gradient.metric import Metric, compute_costs, project_tile
from fastlvq.kernels.runtime.jit import Array, inline, kernel
from fastlvq.kernels.simd.elementary import exp2
from fastlvq.kernels.simd.primitives import (
    Panel,
    full_like,
    load_panel,
    maximum,
    minimum,
    store_panel,
    where,
)
from fastlvq.kernels.simd.tiles import fill_tile

# Likelihoods are at least ``2 ** -LOG_LIKELIHOOD_RANGE``, so that they are not subnormal.
LOG_LIKELIHOOD_RANGE = 100.0


@inline
def compute_likelihood(cost: Panel, min_cost: Panel) -> Panel:
    """Return the float32 likelihood of a prototype, relative to the prototype with `min_cost`."""
    return exp2(maximum(min_cost - cost, -LOG_LIKELIHOOD_RANGE), 4)


@inline
def compute_log_ratio(max_likelihood: float, likelihood: float) -> float:
    """Return the distance of a class from two float32 sums of likelihoods.

    The logarithm is rounded from float64, so that it is the same in every implementation.
    """
    return float(np.float32(math.log2(np.float64(max_likelihood / likelihood))))


@kernel
def convert_to_log_ratios(likelihoods: Array, winners: Array) -> None:
    """Replace each row of `likelihoods` by its `compute_log_ratio` to the class in `winners`."""
    for row in range(len(likelihoods)):
        max_likelihood = likelihoods[row, winners[row]]
        for k in range(likelihoods.shape[1]):
            is_winner = k == winners[row]
            likelihoods[row, k] = (
                0.0 if is_winner else compute_log_ratio(max_likelihood, likelihoods[row, k])
            )


@kernel
def score_rows(
    X: Array,
    metric: Metric,
    groups: Array,
    soft: bool,
    inputs: Array,
    projected: Array,
    costs: Array,
    totals: Array,
    winners: Array,
    scores: Array,
    novelty_scores: Array,
) -> None:
    """Score each group of prototypes for each of the transformed rows `X`, and select the winner.

    Parameters
    ----------
    X, metric, groups
        The rows, the model, and the group index of each prototype.
    soft
        If true, a score is the group's sum of ``2 ** (minimum cost - cost)``, and the winner is the
        first group with the maximum. Otherwise a score is the group's minimum cost, and the winner
        is the first prototype with the minimum.
    inputs, projected, costs, totals
        Workspace: tiles of shapes (1, D), (1, R), (1, M) and (1, n_groups + 3). The last three
        columns of `totals` hold the winner, the prototype with the minimum cost, and that cost.
    winners, scores
        Outputs of shapes (n,) and (n, n_groups). `scores` may have zero rows instead.
    novelty_scores
        Output as long as `scores`: the minimum cost, without that prototype's offset.
    """
    n_groups = totals.shape[1] - 3
    for start in range(0, len(X), inputs.shape[2]):
        n_rows = fill_tile(inputs, X, start, None)
        project_tile(inputs, projected, 0, metric.projection)
        compute_costs(projected, 0, metric, True, costs)
        min_cost = full_like(load_panel(costs, 0, 0), math.inf)
        winner = max_total = full_like(min_cost, 0)
        for group in range(n_groups):
            # A sum starts at 0, and a minimum at infinity.
            store_panel(totals, 0, group, max_total if soft else min_cost)
        for m in range(len(groups)):
            winner = where(load_panel(costs, 0, m) < min_cost, m, winner)
            min_cost = minimum(load_panel(costs, 0, m), min_cost)
        store_panel(totals, 0, n_groups + 1, winner)
        store_panel(totals, 0, n_groups + 2, min_cost)
        for m in range(len(groups)):
            cost, total = load_panel(costs, 0, m), load_panel(totals, 0, groups[m])
            store_panel(
                totals,
                0,
                groups[m],
                total + compute_likelihood(cost, min_cost) if soft else minimum(cost, total),
            )
        for group in range(n_groups if soft else 0):
            winner = where(max_total < load_panel(totals, 0, group), group, winner)
            max_total = maximum(load_panel(totals, 0, group), max_total)
        store_panel(totals, 0, n_groups, winner)
        for lane in range(n_rows):
            winners[start + lane] = totals[0, n_groups, lane]
            if not len(scores):
                continue
            nearest = int(totals[0, n_groups + 1, lane])
            novelty_scores[start + lane] = totals[0, n_groups + 2, lane] - metric.offsets[nearest]
            for group in range(n_groups):
                scores[start + lane, group] = totals[0, group, lane]
