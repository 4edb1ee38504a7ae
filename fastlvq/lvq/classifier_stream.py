"""``partial_fit`` for classifiers, where any chunk may introduce new classes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastlvq.cluster.initializers import DataInitializer, Initializer
from fastlvq.cluster.sizes import CodebookSize, allocate_stream_prototypes, get_requested_counts
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.lvq.online import OnlineConfig
from fastlvq.lvq.stream import learn_chunk, remember_rows
from fastlvq.lvq.stream_preprocessor import FirstChunk
from fastlvq.model_selection.selection import FoldModels, make_empty_calibration
from fastlvq.model_selection.splits import make_validation_folds
from fastlvq.models.calibration import Calibration, append_recent
from fastlvq.models.classifiers import TRAINED, NearestPrototypeModel, TrainingHistory
from fastlvq.models.novelty import NoveltyReference
from fastlvq.models.prototypes import Prototypes
from fastlvq.models.stream import StreamState
from fastlvq.models.support import fit_support
from fastlvq.parallel.context import ExecutionContext
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.row_metadata import apply_class_weight, drop_zero_weight_rows
from fastlvq.preprocessing.targets import (
    ClassTarget,
    as_labels,
    encode_labels,
    find_classes,
    merge_classes,
)


class Chunk(NamedTuple):
    """The validated arguments of ``partial_fit``; `declared_classes` is its ``classes``."""

    raw: Array
    rows: Array
    labels: Array
    weights: Array | None
    declared_classes: Array | None


def make_chunk(raw: Array, rows: Array, y: Any, weights: Array | None, classes: Any) -> Chunk:
    """Validate the labels `y` and the declared `classes` of a chunk."""
    declared = None if classes is None else find_classes(as_labels(classes, None, "classes"))
    return Chunk(raw, rows, as_labels(y, len(rows)), weights, declared)


def initialize_classifier(
    first: FirstChunk,
    chunk: Chunk,
    initializer: Initializer,
    size: CodebookSize,
    config: OnlineConfig,
    context: ExecutionContext,
) -> NearestPrototypeModel:
    """Return an untrained classifier, initialized from its first `chunk`."""
    preprocessor = first.preprocessor
    classes = (
        find_classes(chunk.labels) if chunk.declared_classes is None else chunk.declared_classes
    )
    if isinstance(initializer, DataInitializer):
        weights, rows, labels = drop_zero_weight_rows(chunk.weights, chunk.rows, chunk.labels)
        dataset = Dataset(
            rows,
            preprocessor.schema.n_bounds,
            ClassTarget(encode_labels(labels, classes), classes),
            weights,
        )
        requested_counts = allocate_stream_prototypes(size, dataset)
        vectors, class_indices = initializer.create_prototypes(
            dataset, np.minimum(requested_counts, dataset.get_stratum_sizes()), context
        )
        calibration, novelty = _calibrate_initial_prototypes(
            initializer, dataset, requested_counts, context
        )
    elif initializer.labels is None:
        raise ValueError("partial_fit requires labels in init. Pass init=(vectors, labels).")
    else:
        if chunk.declared_classes is None:
            classes = merge_classes(classes, find_classes(initializer.labels, "init"))
        vectors = initializer.vectors
        class_indices = encode_labels(initializer.labels, classes, "init")
        requested_counts = np.bincount(class_indices, minlength=len(classes))
        calibration, novelty = make_empty_calibration(len(classes))
    n_relevances = (
        vectors.shape[1] // preprocessor.schema.n_bounds if config.learns_relevances else 0
    )
    prototypes = Prototypes.from_vectors(vectors, class_indices, n_relevances)
    stream = StreamState.from_requested_counts(
        requested_counts, has_fixed_classes=chunk.declared_classes is not None
    )
    stream = replace(stream, samples=first.samples)
    return NearestPrototypeModel(
        preprocessor,
        replace(
            prototypes,
            step_count=-config.count_warm_up_steps(initializer, int(requested_counts.sum())),
        ),
        classes,
        calibration,
        novelty,
        TrainingHistory(np.empty(0), 0, 0),
        stream=_complete_requested_counts(stream, requested_counts, classes, size),
        support=fit_support(
            preprocessor.schema, drop_zero_weight_rows(chunk.weights, chunk.raw)[1]
        ),
    )


def _calibrate_initial_prototypes(
    initializer: DataInitializer,
    dataset: Dataset,
    requested_counts: Array,
    context: ExecutionContext,
) -> tuple[Calibration, NoveltyReference]:
    """Calibrate on folds, since prototypes are optimistically biased on the rows they come from."""
    folds = make_validation_folds(dataset, context.rng)
    if not folds:
        return make_empty_calibration(dataset.n_classes)
    fold_prototypes = [
        initializer.create_prototypes(
            train, np.minimum(requested_counts, train.get_stratum_sizes()), context
        )
        for train, _ in folds
    ]
    fold_models = FoldModels.from_codebooks(
        [Prototypes.from_vectors(*prototypes) for prototypes in fold_prototypes],
        [test for _, test in folds],
        context.n_jobs,
    )
    return fold_models.calibrate()


def add_new_classes(
    model: NearestPrototypeModel, chunk: Chunk, size: CodebookSize
) -> NearestPrototypeModel:
    """Return `model`, extended by the new classes of `chunk`."""
    stream = model.get_stream()
    chunk_classes, classes = find_classes(chunk.labels), model.classes
    if chunk.declared_classes is not None:
        classes = merge_classes(classes, chunk.declared_classes)
        encode_labels(model.classes, chunk.declared_classes, "The model")
        stream = replace(stream, has_fixed_classes=True)
    elif not stream.has_fixed_classes:
        classes = merge_classes(classes, chunk_classes)
    if len(classes) == len(model.classes):
        return model if stream is model.stream else replace(model, stream=stream)
    old_to_new_indices = encode_labels(model.classes, classes)
    requested_counts = np.zeros(len(classes), np.intp)
    requested_counts[old_to_new_indices] = stream.requested_counts
    return replace(
        model,
        classes=classes,
        codebook=replace(model.codebook, labels=old_to_new_indices[model.codebook.labels]),
        calibration=model.calibration.remap_classes(old_to_new_indices, len(classes)),
        stream=_complete_requested_counts(stream, requested_counts, classes, size),
    )


def _complete_requested_counts(
    stream: StreamState, counts: Array, classes: Array, size: CodebookSize
) -> StreamState:
    """Return `stream` with `counts` as its requested counts.

    A 0 marks a new class, which gets its count from ``size.by_label`` or ``stream.default_count``.
    """
    counts = counts.copy()
    new_classes = np.flatnonzero(counts == 0)
    if size.by_label is None:
        counts[new_classes] = stream.default_count
    else:
        counts[new_classes] = get_requested_counts(size.by_label, classes[new_classes])
    return replace(stream, requested_counts=counts)


def update_classifier(
    model: NearestPrototypeModel,
    chunk: Chunk,
    class_weight: Mapping[Any, float] | None,
    config: OnlineConfig,
    context: ExecutionContext,
    *,
    is_initial_chunk: bool,
) -> NearestPrototypeModel:
    """Return `model` after training on `chunk`, whose labels must be in ``model.classes``.

    If `is_initial_chunk`, the prototypes came from `chunk`, so no prototypes are added and the
    calibration is not updated.
    """
    assert model.stream is not None
    class_indices, weights = encode_labels(chunk.labels, model.classes), chunk.weights
    if class_weight is not None:
        weight_by_label = {label: class_weight.get(label, 1) for label in model.classes.tolist()}
        weights = apply_class_weight(weights, class_indices, model.classes, weight_by_label)
    dataset = Dataset(
        chunk.rows,
        model.preprocessor.schema.n_bounds,
        ClassTarget(class_indices, model.classes),
        weights,
    )
    prototypes, stream, order, trace = learn_chunk(
        model.codebook, model.stream, dataset, config, context, may_grow=not is_initial_chunk
    )
    stream, is_new = remember_rows(stream, dataset, order)
    calibration, novelty = model.calibration, model.novelty
    if not is_initial_chunk:
        is_new = is_new[len(is_new) - len(trace) :]
        trace, y = trace[is_new], class_indices[order[len(order) - len(trace) :][is_new]]
        calibration = calibration.append_rows(trace, y)
        novelty = novelty and NoveltyReference(append_recent(novelty.scores, trace.min(axis=1)))
    learnt_rows = chunk.raw if weights is None else as_readonly_contiguous(chunk.raw[weights > 0])
    history = model.history
    return replace(
        model,
        codebook=prototypes,
        stream=stream,
        calibration=calibration,
        novelty=novelty,
        support=model.support.cover_rows(learnt_rows),
        history=history._replace(
            n_epochs=history.n_epochs + 1,
            n_steps=history.n_steps + len(order),
            selected_model=TRAINED,
        ),
    )
