"""The parts of a kernel state that several kinds of model share."""

import numpy as np
from numpy.typing import DTypeLike

from fastlvq.kernels.one_row.states import (
    CAPACITY,
    N_COUNTERS,
    N_NOVELTY_SCORES,
    N_PROTOTYPES,
    N_USAGE_COLUMNS,
    LearningState,
    NearestState,
    StateHeader,
    make_nearest_state,
)
from fastlvq.kernels.online.rules import NO_RULE
from fastlvq.kernels.probabilities.recalibration import N_MOMENTS
from fastlvq.kernels.runtime.cache import SOURCE_HASH
from fastlvq.models.novelty import NoveltyReference
from fastlvq.models.prototypes import Prototypes
from fastlvq.models.support import Support
from fastlvq.preprocessing.preprocessor import Preprocessor


def make_state_header(
    preprocessor: Preprocessor, n_outputs: int, support: Support, novelty: NoveltyReference | None
) -> StateHeader:
    """Return a `StateHeader` without calibration or costs, which owns its mutable arrays."""
    schema = preprocessor.schema
    # Compiled code rejects NaN if training had no missing values.
    can_impute = preprocessor.had_missing or schema.has_codes
    scores = novelty.sorted_scores.copy() if novelty else np.empty(0)
    counters = np.zeros(N_COUNTERS, np.int64)
    counters[N_NOVELTY_SCORES] = len(scores)
    return StateHeader(
        np.empty(0, [(SOURCE_HASH, np.uint8)]),
        np.empty(0, schema.dtype),
        int(schema.n_coordinates),
        n_outputs,
        int(schema.n_bounds),
        np.empty(0, preprocessor.dtype),
        *preprocessor.row_transform,
        is_identity=preprocessor.is_identity and not preprocessor.had_missing,
        allows_missing=preprocessor.had_missing,
        support=support.table.copy(),
        imputations=support.imputations[: None if can_impute else 0].astype(schema.dtype),
        constants=np.empty(0),
        class_terms=np.empty((2, 0)),
        costs=np.empty((0, 0)),
        validation_novelty=scores,
        has_typicality=novelty is not None,
        counters=counters,
    )


def make_frozen_state(header: StateHeader, prototypes: Prototypes) -> NearestState:
    """Return the state of `prototypes` that do not learn."""
    header.counters[[CAPACITY, N_PROTOTYPES]] = len(prototypes.labels)
    learning = allocate_learning_state(0, 0, prototypes.vectors.dtype, 0, 0)
    return make_nearest_state(
        header, prototypes.to_tiled(header.n_bounds, NO_RULE), NO_RULE, learning
    )


def allocate_learning_state(
    capacity: int, n_classes: int, dtype: DTypeLike, window_size: int, n_digests: int
) -> LearningState:
    """Return a `LearningState` of zeros."""
    return LearningState(
        requested_counts=np.zeros(n_classes, np.int64),
        insertion_typicality=0.0,
        skips_repeated_rows=False,
        usage=np.zeros((capacity, N_USAGE_COLUMNS), np.int64),
        moments=np.zeros(N_MOMENTS),
        recent_novelty=np.zeros(window_size),
        recent_distances=np.zeros((window_size, n_classes), dtype),
        recent_labels=np.zeros(window_size, np.int32),
        digests=np.zeros(n_digests, np.uint64),
    )
