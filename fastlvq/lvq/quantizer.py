"""Train a vector quantizer by competitive learning, on a table or on a stream."""

from dataclasses import replace

import numpy as np

from fastlvq.cluster.initializers import DataInitializer, Initializer
from fastlvq.cluster.kmeans import move_centres, sum_residuals
from fastlvq.cluster.trainers import initialize_centres, warn_if_centres_repeat
from fastlvq.lvq.learner import OnlineLearner
from fastlvq.lvq.online import OnlineConfig
from fastlvq.lvq.stream import learn_chunk
from fastlvq.lvq.stream_preprocessor import FirstChunk
from fastlvq.model_selection.training_data import TrainingData
from fastlvq.models.clusters import QuantizerModel
from fastlvq.models.stream import StreamState
from fastlvq.parallel.context import ExecutionContext
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.row_metadata import drop_zero_weight_rows

# A run of automatic length ends by moving each centre to the mean of its rows, which removes the
# sampling noise. On images that lowers the quantization error by 2%, at a third more time.
_FINAL_LLOYD_ITERATIONS = 2


def train_quantizer(
    data: TrainingData, initializer: Initializer, config: OnlineConfig, context: ExecutionContext
) -> QuantizerModel:
    """Train a quantizer by moving the nearest centre towards each randomly sampled row."""
    dataset, initial_centres = data.dataset, initialize_centres(initializer, data.dataset, context)
    n_steps = config.choose_step_count(len(initial_centres.labels), dataset.n_rows)
    learner = OnlineLearner(
        initial_centres, config.make_rule(n_steps, shrinkage=0.0), dataset, context.n_jobs
    )
    with context.track_progress(n_steps, "step") as progress_callback:
        learner.learn_rows(dataset.make_row_sampler(context.rng), n_steps, progress_callback)
    centres = learner.get_prototypes()
    for _ in range(_FINAL_LLOYD_ITERATIONS if config.n_steps is None else 0):
        winners = centres.index.find_winners_parallel(dataset.X, context.n_jobs)
        sums = sum_residuals(dataset.X, centres.vectors, winners, dataset.weights)
        centres = replace(centres, vectors=move_centres(centres.vectors, sums, dataset.n_bounds))
    warn_if_centres_repeat(centres)
    stream = StreamState.from_requested_counts(
        np.array([len(initial_centres.labels)]), has_fixed_classes=True
    )
    assignments = centres.index.find_winners_parallel(data.rows, context.n_jobs)
    return QuantizerModel(data.preprocessor, centres, assignments, n_steps, stream)


def initialize_quantizer(
    first: FirstChunk, chunk: Dataset, initializer: Initializer, context: ExecutionContext
) -> QuantizerModel:
    """Return an untrained quantizer, initialized from its first `chunk`."""
    weights, rows = drop_zero_weight_rows(chunk.weights, chunk.X)
    if isinstance(initializer, DataInitializer):
        requested_count = initializer.size.per_class or 1
        initializer = replace(
            initializer, size=replace(initializer.size, per_class=min(requested_count, len(rows)))
        )
    else:
        requested_count = len(initializer.vectors)
    centres = initialize_centres(initializer, Dataset(rows, chunk.n_bounds, None, weights), context)
    stream = StreamState.from_requested_counts(np.array([requested_count]), has_fixed_classes=True)
    stream = replace(stream, samples=first.samples)
    return QuantizerModel(first.preprocessor, centres, np.empty(0, np.intp), 0, stream)


def update_quantizer(
    model: QuantizerModel,
    chunk: Dataset,
    config: OnlineConfig,
    context: ExecutionContext,
    *,
    may_grow: bool,
) -> QuantizerModel:
    """Return `model` after training on `chunk`."""
    centres, stream, order, _ = learn_chunk(
        model.codebook, model.stream, chunk, config, context, may_grow=may_grow
    )
    assignments = centres.index.find_winners_parallel(chunk.X, context.n_jobs)
    return QuantizerModel(
        model.preprocessor, centres, assignments, model.n_steps + len(order), stream
    )
