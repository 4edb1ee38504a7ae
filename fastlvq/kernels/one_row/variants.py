"""Prediction and learning of one transformed row, of shape (1, coordinates), per state class."""

import math
from typing import get_args

import numpy as np

from fastlvq.kernels.gradient.metric import compute_learnt_distance, project_coordinates
from fastlvq.kernels.gradient.mixture import compute_likelihood, compute_log_ratio
from fastlvq.kernels.neighbors.bvh import search_bvh
from fastlvq.kernels.neighbors.winner import find_nearest
from fastlvq.kernels.one_row.learning import learn_transformed_row
from fastlvq.kernels.one_row.nearest import find_nearest_prototype, scan_tiles
from fastlvq.kernels.one_row.regression_states import (
    REGRESSOR_STATES,
    MixtureRegressorState,
    RegressorState,
)
from fastlvq.kernels.one_row.states import (
    MixtureState,
    NearestState,
    NeighborsState,
    State,
    TreeState,
    get_bvh,
    get_metric,
)
from fastlvq.kernels.online.rules import NO_LEARNING
from fastlvq.kernels.preprocessing.transform import IS_NORMALIZED
from fastlvq.kernels.probabilities.decisions import enforce_argmax
from fastlvq.kernels.probabilities.votes import tally_votes
from fastlvq.kernels.runtime.jit import Array, dispatch_by_state, inline
from fastlvq.kernels.simd.panels import LINE_BYTES
from fastlvq.kernels.simd.primitives import (
    allocate_on_stack,
    get_panel_row,
    is_constant_array,
    load_panel,
    minimum,
    store_panel,
)
from fastlvq.kernels.simd.tiles import GROUP_SIZE, make_index_group
from fastlvq.kernels.tree.leaves import predict_tree_row

_FLOAT32_LANES = LINE_BYTES // 4


def _predict_nearest(state: NearestState, row: Array, out: Array | None) -> tuple[int, float]:
    winner, distance = find_nearest_prototype(state, row, out)
    return state.labels[winner], distance


def _find_nearest_winner(state: NearestState, row: Array) -> tuple[int, float]:
    return find_nearest_prototype(state, row, None)


def _find_nearest_centre(state: RegressorState, row: Array) -> tuple[int, float]:
    return scan_tiles(state, state.centres, None, row, None)


@inline
def _fill_costs(state: MixtureState, row: Array, costs: Array) -> None:
    """Write the cost of each prototype for `row` into the lanes of ``costs[0]``."""
    metric = get_metric(state)
    n_coordinates, lanes = metric.prototypes.shape[1], costs.shape[2]
    n_lines, n_copied = len(metric.projection), n_coordinates - state.rank
    projected = allocate_on_stack(costs, (1, n_coordinates))
    for j in range(n_copied):
        projected[0, j] = row[0, j]
    for line in range(n_lines):
        store_panel(costs, 0, 0, project_coordinates(row, (0,), metric.projection, (line,)))
        for j in range(line * lanes, minimum(line * lanes + lanes, state.rank)):
            projected[0, n_copied + j] = costs[0, 0, j - line * lanes]
    for start in range(0, costs.shape[1], GROUP_SIZE):
        group = make_index_group(start, costs.shape[1])
        distances = compute_learnt_distance(projected, (0,), metric, group)
        panel = distances + load_panel(metric.offsets, group, 0)
        for member in range(GROUP_SIZE):
            store_panel(costs, 0, group[member], get_panel_row(panel, member))


@inline
def _find_most_likely_class(costs: Array, min_cost: float, labels: Array, totals: Array) -> int:
    """Sum the likelihoods by class into `totals`, in `score_rows`' order; return the argmax."""
    for tile in range(costs.shape[1]):
        store_panel(costs, 0, tile, compute_likelihood(load_panel(costs, 0, tile), min_cost))
    totals[:] = 0
    label, total = labels[0], totals[0]
    for m in range(len(labels)):
        # The prototypes of a class are mostly adjacent, so their sum stays in a register.
        if labels[m] != label:
            totals[label] = total
            label, total = labels[m], totals[labels[m]]
        total += costs.flat[m]
    totals[label], prediction = total, 0
    for k in range(len(totals)):
        prediction = k if totals[k] > totals[prediction] else prediction
    return prediction


def _find_mixture_winner(state: MixtureState, row: Array) -> tuple[int, float]:
    costs = allocate_on_stack(state.prototypes, (1, len(state.prototypes), _FLOAT32_LANES))
    _fill_costs(state, row, costs)
    return find_nearest(costs, 0, costs, -1, -1)


def _predict_mixture(state: MixtureState, row: Array, out: Array | None) -> tuple[int, float]:
    tiles, labels = state.prototypes, state.labels
    costs = allocate_on_stack(tiles, (1, len(tiles), _FLOAT32_LANES))
    totals = allocate_on_stack(tiles, (state.n_classes,))
    _fill_costs(state, row, costs)
    winner, min_cost = find_nearest(costs, 0, costs, -1, -1)
    prediction = (
        _find_most_likely_class(costs, min_cost, labels, totals) if state.soft else labels[winner]
    )
    if out is not None:
        for k in range(len(out)):
            out[k] = compute_log_ratio(totals[prediction], totals[k]) if state.soft else math.inf
        for m in range(0 if state.soft else len(labels)):
            out[labels[m]] = minimum(out[labels[m]], costs.flat[m])
    return prediction, min_cost - state.offsets.flat[winner]


def _predict_neighbors(state: NeighborsState, row: Array, out: Array | None) -> tuple[int, float]:
    labels, n_classes = state.labels, state.n_classes
    ids = allocate_on_stack(labels, (1, state.k))
    distances = allocate_on_stack(state.constants, (1, state.k))
    for slot in range(state.k):  # the result if the distances overflow
        ids[0, slot] = slot
    search_bvh(get_bvh(state), row, None, -1, distances[0], ids[0])
    votes = allocate_on_stack(state.constants, (3, n_classes))
    winner = allocate_on_stack(labels, (1, 1))
    for i in range(votes.size):
        votes.flat[i] = 0
    novelty_score, vote_distances = distances[0, 0], distances[: 1 if state.by_distance else 0]
    for slot in range(state.k if state.is_cosine else 0):  # `tally_votes` takes the square root
        distances[0, slot] *= distances[0, slot]
    if out is None:
        tally_votes(ids, vote_distances, labels, state.row_weights, False, votes, winner, votes[:0])
    else:
        out[:] = 0
        matrix = out[np.newaxis, :]
        tally_votes(ids, vote_distances, labels, state.row_weights, False, votes, winner, matrix)
        enforce_argmax(out[: 0 if len(state.constants) else n_classes], winner[0, 0])
        for class_index in range(n_classes if len(state.constants) else 0):
            out[class_index] = 1 - out[class_index]
    return winner[0, 0], novelty_score


def _has_defined_distance(state: NeighborsState, row: Array) -> bool:
    """Return False for a row of zeros under the cosine distance."""
    is_defined = not state.is_cosine
    for j in range(row.shape[1] if state.is_cosine else 0):
        is_defined |= (state.sources[j, IS_NORMALIZED] != 0) & (row[0, j] != 0)
    return is_defined


def _accept_any_row(state: State, row: Array) -> bool:
    return True


def _predict_tree(state: TreeState, row: Array, out: Array | None) -> tuple[int, float]:
    return predict_tree_row(state, row, out), math.nan


def _learn_online(state: NearestState, row: Array, label: int) -> bool:
    # Numba copies a global into the compiled code as a constant, and discards writes to it.
    if state.kind == NO_LEARNING or is_constant_array(state.counters):
        return False
    learn_transformed_row(state, row, label)
    return True


def _skip_learning(state: State, row: Array, label: int) -> bool:
    return False


# Returns the class index before calibration, and the novelty score. Unless `out` is None, it
# receives the class distances or, if `state.constants` is empty, the probabilities.
predict_row = dispatch_by_state(
    {
        NearestState: _predict_nearest,
        MixtureState: _predict_mixture,
        NeighborsState: _predict_neighbors,
        TreeState: _predict_tree,
    }
)
# Returns the index of the nearest prototype, and its distance.
find_winner = dispatch_by_state(
    {
        NearestState: _find_nearest_winner,
        MixtureState: _find_mixture_winner,
        MixtureRegressorState: _find_nearest_centre,
    }
)
# Returns whether the model's distance is defined for the row.
is_valid_row = dispatch_by_state(
    dict.fromkeys((*get_args(State), *REGRESSOR_STATES), _accept_any_row)
    | {NeighborsState: _has_defined_distance}
)
# Learns the row, and returns whether the state supports learning.
learn_row = dispatch_by_state(
    dict.fromkeys(get_args(State), _skip_learning) | {NearestState: _learn_online}
)
