"""The training loop of all online rules."""

import math

from fastlvq.kernels.online.codebook import MutableCodebook
from fastlvq.kernels.online.relevance import set_relevances, update_variances
from fastlvq.kernels.online.rules import (
    DSM,
    Rule,
    choose_step_sizes,
    update_rate,
    updates_two_prototypes,
)
from fastlvq.kernels.online.snapshot import Snapshot, measure_change, search_snapshot
from fastlvq.kernels.online.sweep import Sweep, mark_stale, sweep_codebook
from fastlvq.kernels.runtime.jit import Array, dispatch_by_state, inline, kernel
from fastlvq.kernels.simd.primitives import full_like
from fastlvq.kernels.simd.tiles import locate_row, locate_value

# Each search has a counter, which is the last argument and the last result of these two functions.
# Returns the nearest prototype and, if `has_second`, the next, of `second_label` unless that is -1.
find_winners = dispatch_by_state({Sweep: sweep_codebook, Snapshot: search_snapshot})
# Tells the search that a prototype has changed, and with it any other in its tile.
record_update = dispatch_by_state({Sweep: mark_stale, Snapshot: measure_change})


@inline
def _move_prototype(vectors: Array, m: int, n_bounds: int, x: Array, rate: float) -> None:
    """Move prototype `m` towards `x`, or away from it if `rate` is negative."""
    typed_rate = full_like(x[0], rate)
    if n_bounds == 1:
        for j in range(len(x)):
            index = locate_value(vectors, m, j)
            vectors[index] += typed_rate * (x[j] - vectors[index])
        return
    for j in range(len(x) >> 1):
        indices = locate_value(vectors, m, 2 * j), locate_value(vectors, m, 2 * j + 1)
        lower, upper = vectors[indices[0]], vectors[indices[1]]
        lower += typed_rate * (x[2 * j] - lower)
        upper += typed_rate * (x[2 * j + 1] - upper)
        if lower > upper:
            lower = upper = (lower + upper) * full_like(typed_rate, 0.5)
        vectors[indices[0]], vectors[indices[1]] = lower, upper


@inline
def _share_relevances(
    codebook: MutableCodebook, search: Sweep | Snapshot, m: int, counter: int
) -> int:
    """Copy the relevances of prototype `m` to the others of its class."""
    weights, labels, previous_tile = codebook.weights, codebook.labels, -1
    for other in range(len(labels)):
        if labels[other] == labels[m]:
            for j in range(weights.shape[1]):
                weights[locate_value(weights, other, j)] = weights[locate_value(weights, m, j)]
            tile = locate_row(weights, other)[0] if weights.ndim == 3 else other
            if tile != previous_tile:
                counter, previous_tile = record_update(search, codebook, other, counter), tile
    return counter


@kernel
def learn_rows(
    codebook: MutableCodebook,
    rule: Rule,
    X: Array,
    y: Array,
    order: Array,
    first_step: int,
    search: Sweep | Snapshot,
) -> int:
    """Train on the rows ``X[order]`` one by one, and return the counter of `search`.

    Parameters
    ----------
    codebook, rule
        The prototypes, which are updated in place, and the learning rule.
    X, y, order
        Rows of shape (n, coordinates), their class indices, and the row index of each step.
    first_step
        The step number of ``order[0]`` in the rule's schedule.
    search
        A `Sweep` for a codebook in tiles, or a `Snapshot` for one in matrices.
    """
    labels, counter = codebook.labels, 0
    for step in range(len(order)):
        row, step_count = order[step], first_step + step
        has_second = updates_two_prototypes(rule.kind) and step_count >= 0
        (m, distance, second, second_distance), counter = find_winners(
            search,
            codebook,
            X,
            order,
            step,
            has_second,
            y[row] if rule.kind == DSM else -1,
            counter,
        )
        # The winner's step size is 1 (attraction) if it has the row's class, otherwise -1.
        step_size, second_step_size = 2.0 * (labels[m] == y[row]) - 1.0, 0.0
        if has_second:
            in_window = distance > rule.window * second_distance
            step_size, second_step_size = choose_step_sizes(
                rule, step_size, labels[second] == y[row], in_window
            )

        while step_size != 0:  # the winner, then the second prototype
            rate = update_rate(rule, step_count, codebook.net_updates, m, step_size, distance)
            if codebook.variances.shape[1] > 0 and rate > 0 and distance < math.inf:
                variances = codebook.variances[labels[m] if rule.weights_by_class else m]
                update_variances(variances, codebook.vectors, m, X[row], rate)
                set_relevances(
                    codebook.weights, m, variances, codebook.log_gamma[m], rule.shrinkage
                )
                if rule.weights_by_class:
                    counter = _share_relevances(codebook, search, m, counter)
            _move_prototype(codebook.vectors, m, codebook.n_bounds, X[row], rate)
            counter = record_update(search, codebook, m, counter)
            m, distance = second, second_distance
            step_size, second_step_size = second_step_size, 0.0
    return counter
