"""Convert an online classifier to a kernel state that grows as it learns, and back."""

import hashlib
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fastlvq.kernels.one_row import states
from fastlvq.kernels.one_row.learning import DISTANT_TYPICALITY, NOVEL_TYPICALITY
from fastlvq.kernels.one_row.states import NearestState, State, StateHeader
from fastlvq.kernels.online.codebook import MutableCodebook
from fastlvq.kernels.probabilities.recalibration import compute_moments
from fastlvq.kernels.probabilities.support import IS_FROZEN
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.simd.tiles import MAX_PROTOTYPES
from fastlvq.models.calibration import CALIBRATION_ROWS
from fastlvq.models.novelty import NoveltyReference
from fastlvq.models.prototypes import Prototypes
from fastlvq.models.states import allocate_learning_state
from fastlvq.models.stream import REMEMBERED_ROWS, StreamState
from fastlvq.neighbors.duplicates import compute_row_digests
from fastlvq.preprocessing.constraints import allow_integers, allow_reals, check_parameter

if TYPE_CHECKING:
    from fastlvq.models.classifiers import NearestPrototypeModel

# The default capacity is twice the requested count plus this, so that a small codebook can grow.
_SPARE_PROTOTYPES = 64


def _pad(array: Array, length: int) -> Array:
    """Return `array`, followed by rows of zeros up to `length`."""
    return np.concatenate([array, np.zeros((length - len(array), *array.shape[1:]), array.dtype)])


def _unroll_window(ring: Array, n_entries: int) -> Array:
    """Return the contents of a window that has received `n_entries`, oldest first."""
    return np.roll(ring[:n_entries], -n_entries, axis=0)


def _compute_fingerprint(model: NearestPrototypeModel, stream: StreamState) -> int:
    """Return a hash of the parts of `model` that neither a state nor `apply_state` changes."""
    transform, codebook = model.preprocessor.row_transform, model.codebook
    sizes = (
        codebook.vectors.itemsize,
        model.preprocessor.schema.n_bounds,
        codebook.relevances.shape[1],
        codebook.variances.shape[1],
        model.support.table.shape[1],
        model.rule.kind,
        model.rule.weights_by_class,
    )
    digest = hashlib.sha256(repr(model.classes.tolist()).encode(errors="backslashreplace"))
    for array in (
        *(sizes, transform.sources, transform.tables, transform.transforms),
        *(stream.requested_counts, model.support.marginals, model.calibration.class_offsets),
    ):
        digest.update(np.asarray(array, "<f8").tobytes())
    return int.from_bytes(digest.digest()[:8], "little", signed=True)


def _choose_capacity(capacity: int | None, n_prototypes: int, n_requested: int) -> int:
    if capacity is None:
        return max(n_prototypes, min(2 * n_requested + _SPARE_PROTOTYPES, MAX_PROTOTYPES))
    check_parameter("capacity", capacity, allow_integers(1))
    if not max(n_prototypes, n_requested) <= capacity <= MAX_PROTOTYPES:
        raise ValueError(
            f"capacity must be from {max(n_prototypes, n_requested):,}, the prototypes that the "
            f"model has or has reserved for its classes, to {MAX_PROTOTYPES:,}; got {capacity:,}."
        )
    return int(capacity)


def _make_codebook(model: NearestPrototypeModel, capacity: int) -> MutableCodebook:
    """Return the tiled prototypes, followed by spare ones that never win."""
    prototypes, n_used = model.codebook, len(model.codebook.labels)
    spare = np.full((capacity - n_used, prototypes.vectors.shape[1]), np.inf)
    codebook = prototypes.append_vectors(spare, np.zeros(len(spare), np.intp)).to_tiled(
        model.preprocessor.schema.n_bounds, model.rule
    )
    codebook.label_tiles.reshape(-1)[n_used:] = -1
    n_variance_rows = len(model.classes) if model.rule.weights_by_class else capacity
    return codebook._replace(variances=_pad(codebook.variances, n_variance_rows))


def make_learning_state(
    model: NearestPrototypeModel,
    header: StateHeader,
    capacity: int | None,
    insertion_typicality: float | None,
) -> NearestState:
    """Return the state of `model`; see ``kernel_state`` for the last two parameters."""
    prototypes, calibration, stream = model.codebook, model.calibration, model.get_stream()
    n_prototypes, n_classes = len(prototypes.labels), len(model.classes)
    if insertion_typicality is None:
        # Class offsets are fitted to the distances of the present prototypes, and class means lie
        # far from the border, so a new prototype among either misplaces it.
        is_sensitive = calibration.class_offsets.any() or n_prototypes <= n_classes
        insertion_typicality = DISTANT_TYPICALITY if is_sensitive else NOVEL_TYPICALITY
    check_parameter("insertion_typicality", insertion_typicality, allow_reals(0, 1))
    requested_counts = stream.requested_counts.astype(np.int64).clip(1)
    capacity = _choose_capacity(capacity, n_prototypes, int(requested_counts.sum()))
    # A model from `fit` has no stream yet, but its marginals show how discrete the features are.
    stream = stream.estimate_matches(model.support.marginals)
    learning = allocate_learning_state(
        capacity, n_classes, prototypes.vectors.dtype, CALIBRATION_ROWS, REMEMBERED_ROWS
    )._replace(
        requested_counts=requested_counts,
        insertion_typicality=float(insertion_typicality) * model.has_typicality,
        skips_repeated_rows=stream.skips_repeated_rows,
    )
    scores = model.novelty.scores[-CALIBRATION_ROWS:] if model.novelty else np.empty(0)
    digests = stream.digests[-REMEMBERED_ROWS:]
    learning.recent_novelty[: len(scores)], learning.digests[: len(digests)] = scores, digests
    # Only prototypes that began equal are averaged when states merge.
    ids = compute_row_digests(as_readonly_contiguous(prototypes.vectors)).view(np.int64)
    learning.usage[:n_prototypes, states.ID] = ids + np.arange(n_prototypes)
    # Until they win a row, the prototypes that won the fewest in training count as the oldest.
    ranks = prototypes.net_updates.argsort(stable=True).argsort()
    learning.usage[:n_prototypes, states.LAST_WIN] = prototypes.step_count - n_prototypes + ranks
    compute_moments(
        as_readonly_contiguous(calibration.distances, float),
        as_readonly_contiguous(calibration.y, np.intp),
        header.constants,
        header.class_terms,
        learning.moments,
    )
    for index, value in {
        states.FINGERPRINT: _compute_fingerprint(model, stream),
        states.CAPACITY: capacity,
        states.N_PROTOTYPES: n_prototypes,
        states.STEP_COUNT: prototypes.step_count,
        states.N_CALIBRATION_ROWS: len(calibration.y),
        states.N_NOVELTY_SCORES: len(scores),
        states.N_DIGESTS: len(digests),
    }.items():
        header.counters[index] = value
    features = np.arange(header.support.shape[1]) // header.n_bounds
    header.support[IS_FROZEN] = np.isin(features, [*model.preprocessor.constant_features])
    header = header._replace(
        validation_novelty=_pad(np.sort(scores).astype(float), CALIBRATION_ROWS)
    )
    return states.make_nearest_state(header, _make_codebook(model, capacity), model.rule, learning)


def _read_prototypes(old: Prototypes, state: NearestState) -> Prototypes:
    codebook, rule = states.get_codebook_and_rule(state)
    count = len(codebook.labels)
    # The exponential of a logarithm would change the last bit of the products that are unchanged.
    gamma, log_gamma = np.resize(old.gamma, count), state.log_gamma[:count]
    gamma = np.where(
        np.log(gamma.clip(np.finfo(float).tiny)) == log_gamma, gamma, np.exp(log_gamma)
    )
    return replace(old, labels=codebook.labels.copy(), gamma=gamma).update_from_tiled(
        codebook, rule, int(state.counters[states.STEP_COUNT])
    )


def apply_state(model: NearestPrototypeModel, state: State) -> NearestPrototypeModel:
    """Return `model` with what `state` has learnt."""
    stream = model.get_stream()
    if not (
        isinstance(state, NearestState)
        and state.counters[states.FINGERPRINT] == _compute_fingerprint(model, stream)
    ):
        raise ValueError(
            "state belongs to another model: its training data, classes or rule differ. Pass a "
            "state that this model's kernel_state() returned."
        )
    counters, prototypes = state.counters.tolist(), _read_prototypes(model.codebook, state)
    n_steps = prototypes.step_count - model.codebook.step_count
    calibration = model.calibration.append_rows(
        _unroll_window(state.recent_distances, counters[states.N_RECENT_ROWS]),
        _unroll_window(state.recent_labels, counters[states.N_RECENT_ROWS]).astype(np.intp),
    )
    scores = _unroll_window(state.recent_novelty, counters[states.N_NOVELTY_SCORES])
    digests = _unroll_window(state.digests, counters[states.N_DIGESTS])
    return replace(
        model,
        codebook=prototypes,
        calibration=replace(calibration, stored_constants=state.constants.copy(), is_stale=False),
        novelty=model.novelty and NoveltyReference(scores),
        support=replace(model.support, table=state.support.copy()),
        stream=replace(stream, digests=digests),
        history=model.history._replace(n_steps=max(model.history.n_steps + n_steps, 0)),
        lazy_summary=None,
    )
