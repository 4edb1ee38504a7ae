"""Learning in a `NearestState`: insert prototypes, update them, and record validation rows."""

import numpy as np

from fastlvq.kernels.neighbors.duplicates import DIGEST_MULTIPLIER, compute_digest
from fastlvq.kernels.one_row.nearest import find_nearest_prototype
from fastlvq.kernels.one_row.states import (
    ID,
    LAST_WIN,
    N_CALIBRATION_ROWS,
    N_DIGESTS,
    N_NOVELTY_SCORES,
    N_PROTOTYPES,
    N_RECENT_ROWS,
    N_UNMERGED_ROWS,
    STEP_COUNT,
    UNMERGED_STEPS,
    UNMERGED_WINS,
    NearestState,
    get_codebook_and_rule,
)
from fastlvq.kernels.online.loop import learn_rows
from fastlvq.kernels.online.rules import updates_two_prototypes
from fastlvq.kernels.online.sweep import Sweep
from fastlvq.kernels.probabilities.novelty import compute_p_value, push_score
from fastlvq.kernels.probabilities.recalibration import update_calibration
from fastlvq.kernels.runtime.jit import Array, inline
from fastlvq.kernels.simd.primitives import allocate_on_stack, maximum, minimum
from fastlvq.kernels.simd.tiles import locate_value

NOVEL_TYPICALITY = 0.01  # the default threshold of `predict_or_abstain_one`
DISTANT_TYPICALITY = 1e-4  # of a distance well beyond those of all validation rows


@inline
def is_class_incomplete(state: NearestState, label: int) -> bool:
    """Return whether class `label` has fewer prototypes than were requested."""
    count = 0
    for m in range(state.counters[N_PROTOTYPES]):
        count += state.labels[m] == label
    return count < state.requested_counts[label]


@inline
def find_free_index(state: NearestState, label: int) -> int:
    """Return the index for a new prototype of class `label`: an unused one, or the least useful.

    That is the one whose last correct win is the oldest. Each class keeps its requested count.
    """
    n_prototypes, labels = state.counters[N_PROTOTYPES], state.labels
    if n_prototypes < len(labels):
        return n_prototypes
    surpluses = allocate_on_stack(labels, (state.n_classes,))
    for k in range(state.n_classes):
        surpluses[k] = (k == label) - state.requested_counts[k]
    for m in range(n_prototypes):
        surpluses[labels[m]] += 1
    index, last_wins = -1, state.usage[:, LAST_WIN]
    for m in range(n_prototypes):
        if surpluses[labels[m]] > 0 and (index < 0 or last_wins[m] < last_wins[index]):
            index = m
    return index


@inline
def reset_prototype(state: NearestState, m: int, label: int, prototype_id: int) -> None:
    """Make index `m`, from `find_free_index`, an untrained prototype. The caller positions it."""
    state.counters[N_PROTOTYPES] += m == state.counters[N_PROTOTYPES]
    state.labels[m] = label
    state.label_tiles[locate_value(state.label_tiles, m, 0)] = label
    state.net_updates[m] = state.log_gamma[m] = 0
    state.usage[m, ID], state.usage[m, UNMERGED_WINS] = prototype_id, 0
    state.usage[m, LAST_WIN] = state.counters[STEP_COUNT]
    for j in range(state.weights.shape[1]):
        state.weights[locate_value(state.weights, m, j)] = 1
    for j in range(0 if state.weights_by_class else state.variances.shape[1]):
        state.variances[m, j] = 0


@inline
def _insert_prototype(state: NearestState, row: Array, label: int, digest: np.uint64) -> int:
    m = find_free_index(state, label)
    # The same row may be inserted again, here or in another state.
    mixed = (digest ^ np.uint64(state.counters[STEP_COUNT])) * DIGEST_MULTIPLIER + np.uint64(m)
    reset_prototype(state, m, label, int(np.int64(mixed)))
    for j in range(row.shape[1]):
        state.tiles[locate_value(state.tiles, m, j)] = row[0, j]
    return m


@inline
def _remember_row(state: NearestState, digest: np.uint64) -> bool:
    """Add `digest` to those of the recent rows, and return whether it is new."""
    n_digests, digests, is_known = state.counters[N_DIGESTS], state.digests, False
    for index in range(minimum(n_digests, len(digests))):
        is_known |= digests[index] == digest
    if not is_known:
        digests[n_digests % len(digests)] = digest
        state.counters[N_DIGESTS] += 1
    return not is_known


@inline
def record_row(state: NearestState, distances: Array, label: int, novelty_score: float) -> None:
    """Add a validation row to the windows of `state`."""
    counters = state.counters
    slot = counters[N_RECENT_ROWS] % len(state.recent_labels)
    state.recent_labels[slot] = label
    for k in range(len(distances)):
        state.recent_distances[slot, k] = distances[k]
    push_score(
        novelty_score, counters[N_NOVELTY_SCORES], state.recent_novelty, state.validation_novelty
    )
    counters[N_RECENT_ROWS] += 1
    counters[N_NOVELTY_SCORES] += 1
    counters[N_UNMERGED_ROWS] += 1


@inline
def _validate_on_row(state: NearestState, distances: Array, label: int, score: float) -> None:
    n_rows = minimum(state.counters[N_CALIBRATION_ROWS], len(state.recent_labels))
    update_calibration(distances, label, n_rows, state.constants, state.class_terms, state.moments)
    state.counters[N_CALIBRATION_ROWS] = n_rows + 1
    record_row(state, distances, label, score)


@inline
def _is_error_uncorrectable(state: NearestState, winner: int, class_distance: float) -> bool:
    """Return whether the rule cannot correct a wrong `winner`.

    A rule of one prototype may be forbidden to repel it. A rule of two only fine-tunes, so it needs
    a prototype of the row's class, at `class_distance`, in the region of an inserted `winner`.
    """
    if not updates_two_prototypes(state.kind):
        return state.stabilize and state.net_updates[winner] < 1
    reference = state.validation_novelty[: state.counters[N_NOVELTY_SCORES]]
    is_inserted = winner >= state.requested_counts.sum()
    return is_inserted and compute_p_value(class_distance, reference) < DISTANT_TYPICALITY


@inline
def learn_transformed_row(state: NearestState, row: Array, label: int) -> None:
    """Learn `row`, of shape (1, coordinates)."""
    counters, digest = state.counters, compute_digest(row, state.labels[:0], 0)
    if is_class_incomplete(state, label):
        _insert_prototype(state, row, label, digest)
    distances = allocate_on_stack(state.constants, (state.n_classes,))
    winner, distance = find_nearest_prototype(state, row, distances)
    reference, score = state.validation_novelty[: counters[N_NOVELTY_SCORES]], distance * 1.0
    is_new, threshold = _remember_row(state, digest), state.insertion_typicality
    is_error = state.labels[winner] != label
    if threshold and not is_new:  # the host had to ask again
        threshold = maximum(threshold, NOVEL_TYPICALITY)
    if len(reference) and compute_p_value(score, reference) < threshold:
        # A host teaches the novel rows and few others, so their scores would soon make any row
        # typical. Only a full codebook, which cannot cover more rows, extends the reference.
        if counters[N_PROTOTYPES] < len(state.labels):
            score = minimum(score, reference[-1])
        winner = _insert_prototype(state, row, label, digest)
    elif threshold and is_error and _is_error_uncorrectable(state, winner, distances[label]):
        winner = _insert_prototype(state, row, label, digest)
    if is_new or not state.skips_repeated_rows:
        _validate_on_row(state, distances, label, score)
    state.usage[winner, UNMERGED_WINS] += 1
    if state.labels[winner] == label:
        state.usage[winner, LAST_WIN] = counters[STEP_COUNT]

    y, order = allocate_on_stack(counters, (1,)), allocate_on_stack(counters, (1,))
    y[0], order[0] = label, 0
    codebook, rule = get_codebook_and_rule(state)
    sweep = Sweep(state.scores, state.stale, row[:0])
    learn_rows(codebook, rule, row, y, order, counters[STEP_COUNT], sweep)
    counters[STEP_COUNT] += 1
    counters[UNMERGED_STEPS] += 1
