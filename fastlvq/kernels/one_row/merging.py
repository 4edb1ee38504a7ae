"""Combine what several states of one model have learnt since they last agreed.

A prototype that they share gets the mean of their versions, weighted by the rows that it won in
each, as in federated averaging. If it won in none, the newest version stays. One that only some
have is inserted.
"""

from fastlvq.kernels.one_row.learning import (
    find_free_index,
    is_class_incomplete,
    record_row,
    reset_prototype,
)
from fastlvq.kernels.one_row.states import (
    ID,
    LAST_WIN,
    N_CALIBRATION_ROWS,
    N_NOVELTY_SCORES,
    N_PROTOTYPES,
    N_RECENT_ROWS,
    N_UNMERGED_ROWS,
    STEP_COUNT,
    UNMERGED_WINS,
    NearestState,
)
from fastlvq.kernels.online.relevance import set_relevances
from fastlvq.kernels.probabilities.recalibration import set_multipliers
from fastlvq.kernels.probabilities.support import merge_supports
from fastlvq.kernels.runtime.jit import Array, inline, kernel
from fastlvq.kernels.simd.primitives import maximum, minimum
from fastlvq.kernels.simd.tiles import locate_value


@inline
def _interpolate(old: float, new: float, fraction: float) -> float:
    return new if fraction == 1 else old + fraction * (new - old)


@inline
def _interpolate_vector(target: Array, source: Array, fraction: float) -> None:
    for index in range(len(target)):
        target[index] = _interpolate(target[index], source[index], fraction)


@inline
def _interpolate_row(target: Array, m: int, source: Array, other: int, fraction: float) -> None:
    for j in range(target.shape[1]):
        index, new = locate_value(target, m, j), source[locate_value(source, other, j)]
        target[index] = _interpolate(target[index] * 1.0, new * 1.0, fraction)


@inline
def _find_counterpart(target: NearestState, source: NearestState, other: int) -> int:
    for m in range(target.counters[N_PROTOTYPES]):
        if target.usage[m, ID] == source.usage[other, ID] and (
            target.labels[m] == source.labels[other]
        ):
            return m
    return -1


@inline
def _merge_prototype(target: NearestState, source: NearestState, other: int) -> None:
    label, usage, m = source.labels[other], target.usage, _find_counterpart(target, source, other)
    n_wins, last_win = source.usage[other, UNMERGED_WINS], source.usage[other, LAST_WIN]
    if n_wins:  # the age of a win is comparable between states, but its step is not
        last_win += target.counters[STEP_COUNT] - source.counters[STEP_COUNT]
    if m < 0:
        m = find_free_index(target, label)
        is_occupied = m < target.counters[N_PROTOTYPES] and usage[m, LAST_WIN] > last_win
        if is_occupied and not is_class_incomplete(target, label):
            return
        reset_prototype(target, m, label, source.usage[other, ID])
        usage[m, LAST_WIN], target.log_gamma[m] = last_win, source.log_gamma[other]
    elif not n_wins and (usage[m, UNMERGED_WINS] or usage[m, LAST_WIN] >= last_win):
        return
    usage[m, LAST_WIN] = maximum(usage[m, LAST_WIN], last_win)
    usage[m, UNMERGED_WINS] += n_wins
    fraction = n_wins / usage[m, UNMERGED_WINS] if n_wins else 1.0
    _interpolate_row(target.tiles, m, source.tiles, other, fraction)
    target.net_updates[m] = _interpolate(target.net_updates[m], source.net_updates[other], fraction)
    target_row, source_row = (label, label) if target.weights_by_class else (m, other)
    _interpolate_row(target.variances, target_row, source.variances, source_row, fraction)
    for peer in range(target.counters[N_PROTOTYPES] if target.variances.shape[1] else 0):
        if peer == m or (target.weights_by_class and target.labels[peer] == label):
            variances, log_gamma = target.variances[target_row], target.log_gamma[m]
            set_relevances(target.weights, peer, variances, log_gamma, target.shrinkage)


@inline
def _merge_validation_rows(target: NearestState, source: NearestState, n_states: int) -> None:
    """Average the calibrations, and give the newest rows of `source` their part of the windows."""
    n_rows, window_size = source.counters[N_UNMERGED_ROWS], len(source.recent_labels)
    total = target.counters[N_UNMERGED_ROWS] + n_rows
    if not n_rows:
        return
    _interpolate_vector(target.constants, source.constants, n_rows / total)
    _interpolate_vector(target.moments, source.moments, n_rows / total)
    set_multipliers(target.constants, target.class_terms)
    for age in range(minimum(n_rows, window_size // n_states), 0, -1):
        slot = (source.counters[N_RECENT_ROWS] - age) % window_size
        score = source.recent_novelty[(source.counters[N_NOVELTY_SCORES] - age) % window_size]
        record_row(target, source.recent_distances[slot], source.recent_labels[slot], score)
    target.counters[N_UNMERGED_ROWS] = total
    target.counters[N_CALIBRATION_ROWS] += minimum(n_rows, window_size)


@kernel
def merge_state(target: NearestState, source: NearestState, n_states: int) -> None:
    """Add what `source` has learnt to `target`. They are two of `n_states` states of one model.

    `target` has its final step count already.
    """
    for other in range(source.counters[N_PROTOTYPES]):
        _merge_prototype(target, source, other)
    _merge_validation_rows(target, source, n_states)
    merge_supports(target.support, source.support)
