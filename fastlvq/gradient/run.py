"""One run of gradient descent, from initialization to a `Mixture`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fastlvq.cluster.initializers import FixedInitializer, Initializer
from fastlvq.gradient.adam import AdamOptimizer, OptimizerConfig
from fastlvq.gradient.initialization import filter_label_noise, initialize_projection
from fastlvq.gradient.parameter_groups import (
    MetricForm,
    compute_noise_factor,
    make_noise,
    make_parameter_groups,
)
from fastlvq.gradient.positions import (
    compute_cell_means,
    find_positions,
    find_row_span,
    restrict_to_row_span,
)
from fastlvq.gradient.pruning import drop_unused_prototypes
from fastlvq.gradient.reliability import compute_reliability_scales
from fastlvq.kernels.gradient.adam import BatchSource
from fastlvq.kernels.gradient.losses import Loss
from fastlvq.kernels.gradient.metric import Metric
from fastlvq.kernels.gradient.monotone_transform import MonotoneTransform
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.calibration import Scores
from fastlvq.models.codebook import Codebook
from fastlvq.models.mixture import Mixture
from fastlvq.neighbors.index import Index
from fastlvq.parallel.context import ExecutionContext
from fastlvq.parallel.row_ranges import ProgressCallback
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.fitting import SCALED_LIMIT
from fastlvq.preprocessing.monotone import (
    NO_TRANSFORM,
    apply_monotone_transform,
    compose_monotone_transform,
    initialize_monotone_transform,
)
from fastlvq.preprocessing.preprocessor import Preprocessor

# These were tuned with the constants of `parameter_groups`. A step presents one row.
# The minimum length of an automatic run, for GLVQ and for SoftLVQ.
MIN_STEPS, _MIN_SOFT_STEPS = 32_000, 128_000
# The steps per training row, for GLVQ and for SoftLVQ, until they sum to `_FULL_RATE_STEP_LIMIT`.
_STEPS_PER_ROW, _SOFT_STEPS_PER_ROW = 20, 40
_FULL_RATE_STEP_LIMIT = 500_000
_REDUCED_STEPS_PER_ROW = 4  # for each further row
_MAX_PASSES = 200  # limits `_MIN_SOFT_STEPS` to this many per row, but not below `MIN_STEPS`
_SOFT_BATCH_ROWS, _GLVQ_BATCH_ROWS = 128, 64
# A run has one replica per this many batches, up to the maximum.
_BATCHES_PER_REPLICA, _MAX_REPLICAS = 900, 8
# SoftLVQ's result is the mean of its parameters over about the last 1 / `_RECENCY` of the run.
_RECENCY = 5.0
# The weight of the sparsity penalty on relevances, before division by n_rows * sqrt(n_prototypes).
_SPARSITY = 1.6
# The probability floor of SoftLVQ's loss, relative to the prior of the row's class.
_LOSS_FLOOR = 0.03
_LOSS_FLOOR_SLOPE = 3.0  # the increase of that floor per unit of the noisy label fraction
_NOISE_STRENGTH_SLOPE = 12.0  # the same for the relative strength of the training noise
# With an automatic size, GLVQ samples the classes by this power of their priors, which the class
# offsets of the calibration restore. Otherwise it moves a rare class's prototypes out of its rows.
_PRIOR_EXPONENT = 0.25
_MIN_PRIOR = 1e-9  # keeps the logarithms of class priors finite
# Enough rows to estimate the mean of each Voronoi cell, and the distribution of the noise.
_SAMPLE_SIZE = 5000


@dataclass(frozen=True)
class GradientConfig:
    """The parameters of a run. `rank` is that of its linear map, or 0 if it has none."""

    form: MetricForm
    rank: int
    loss: Loss
    rate: float
    noise: float
    n_steps: int | None
    learns_transform: bool = False

    @property
    def is_soft(self) -> bool:
        """Whether the loss is SoftLVQ's."""
        return not self.loss.steepness

    def choose_step_count(self, n_rows: int) -> int:
        """Return `n_steps`, or the automatic length of a run on `n_rows` rows."""
        if self.n_steps is not None:
            return int(self.n_steps)
        min_steps, steps_per_row = MIN_STEPS, _STEPS_PER_ROW
        if self.is_soft:
            min_steps = min(max(min_steps, _MAX_PASSES * n_rows), _MIN_SOFT_STEPS)
            steps_per_row = _SOFT_STEPS_PER_ROW
        n_early_rows = min(n_rows, _FULL_RATE_STEP_LIMIT // steps_per_row)
        return max(
            min_steps,
            steps_per_row * n_early_rows + _REDUCED_STEPS_PER_ROW * (n_rows - n_early_rows),
        )


@dataclass(frozen=True, eq=False)
class EpochState(Codebook):
    """A `mixture` in training, with the preprocessing that its run has learnt so far.

    Each fold learns its own `standardizer` and `transform`. Those of the selected state are
    composed into the preprocessor of the model.
    """

    mixture: Mixture
    standardizer: Preprocessor
    transform: MonotoneTransform

    def __post_init__(self) -> None:
        vars(self).update(labels=self.mixture.labels, step_count=self.mixture.step_count)

    def extend_preprocessor(self, preprocessor: Preprocessor) -> Preprocessor:
        """Return the preprocessor from the user's table to the rows that `mixture` takes."""
        standardized = preprocessor.compose_affine(self.standardizer)
        return compose_monotone_transform(standardized, self.transform)

    def _transform_rows(self, X: Array) -> Array:
        return apply_monotone_transform(
            self.standardizer.transform_rows(X, has_missing=False), self.transform
        )

    @property
    def row_cost(self) -> int:
        """The cost of predicting one row."""
        return self.mixture.row_cost

    def predict_indices(self, X: Array) -> Array:
        """Return the predicted class index of each row."""
        return self.mixture.predict_indices(self._transform_rows(X))

    def score(self, X: Array, n_classes: int) -> Scores:
        """Return the class distances, the predictions and the novelty scores of the rows."""
        return self.mixture.score(self._transform_rows(X), n_classes)

    def remove_priors(self, priors: Array) -> Self:
        """Return the state whose likelihoods are divided by the `priors` of their classes."""
        metric, log_priors = self.mixture.metric, np.log2((priors / priors.max()).clip(_MIN_PRIOR))
        metric = metric._replace(
            offsets=metric.offsets + log_priors[self.labels].astype(np.float32)
        )
        return replace(self, mixture=replace(self.mixture, metric=metric))

    def drop_unused_prototypes(self, dataset: Dataset) -> Self:
        """Return the state without the prototypes that win no row, but with one per class."""
        return replace(
            self, mixture=drop_unused_prototypes(self.mixture, self._transform_rows(dataset.X))
        )


class GradientRun:
    """A run that trains on `n_steps` rows sampled from `dataset`, transformed by `standardizer`."""

    def __init__(
        self,
        config: GradientConfig,
        preprocessor: Preprocessor,
        standardizer: Preprocessor,
        dataset: Dataset,
        initializer: Initializer,
        counts: Array,
        n_steps: int,
        context: ExecutionContext,
    ) -> None:
        self.config, self.context = config, context
        if config.is_soft and not config.form.is_isotropic:
            standardizer = standardizer.scale_outputs(
                compute_reliability_scales(preprocessor, dataset)
            )
        # Training rows are clipped to ``standardizer.limit``; other rows only to avoid overflow.
        self._standardizer = replace(standardizer, limit=SCALED_LIMIT)
        if isinstance(initializer, FixedInitializer):
            vectors = standardizer.transform_rows(
                as_readonly_contiguous(initializer.vectors), has_missing=False
            )
            initializer = replace(initializer, vectors=vectors)
        self._dataset = dataset = replace(
            dataset, X=standardizer.transform_rows(dataset.X, False, context.n_jobs)
        )
        self._sample = dataset.subsample_evenly(_SAMPLE_SIZE)
        self._data_bounds = np.array([dataset.X.min(axis=0), dataset.X.max(axis=0)])
        filtered, noisy_fraction = dataset, 0.0
        if config.is_soft and not isinstance(initializer, FixedInitializer):
            filtered, noisy_fraction = filter_label_noise(dataset, counts, context)
        self._initial_map = initialize_projection(filtered, config.rank, context.rng)
        prototypes, labels = self._create_prototypes(initializer, filtered, counts)

        sample = self._sample
        distances, winners = Index(prototypes).search(self._embed_rows(sample.X), 1, context.n_jobs)
        cell_means = compute_cell_means(sample, winners[:, 0], len(labels))
        residuals = sample.X - cell_means[winners[:, 0]]
        standard_deviations = sample.X.std(axis=0)
        feature_indices = preprocessor.sources.repeat(dataset.n_bounds)
        noise_factor = compute_noise_factor(*dataset.X.shape) if config.is_soft else 1
        noise, swap_masks = make_noise(
            residuals,
            standard_deviations,
            feature_indices,
            config.noise * (noise_factor + _NOISE_STRENGTH_SLOPE * noisy_fraction),
            context.rng,
        )
        max_variance = float(standard_deviations.max() ** 2 or 1)
        # The second term keeps the sum positive if every row equals a prototype.
        typical_squared_distance = float(distances.mean()) + 0.01 * max_variance

        priors, is_soft = dataset.compute_class_priors(), config.is_soft
        # The initial mixture weight of each class is proportional to its prior.
        offsets = np.log2(
            np.bincount(labels)[labels] / priors[labels].clip(_MIN_PRIOR) / len(labels)
        )
        transform = (
            initialize_monotone_transform(preprocessor.compose_affine(self._standardizer))
            if config.learns_transform
            else NO_TRANSFORM
        )
        groups = make_parameter_groups(
            config.form, prototypes, self._initial_map, offsets * is_soft, transform,
            typical_squared_distance, config.rate, dataset.n_rows, is_soft=is_soft,
        )  # fmt: skip
        probability_floors = (_LOSS_FLOOR + _LOSS_FLOOR_SLOPE * noisy_fraction) * priors
        batch_source = BatchSource(
            dataset.X,
            dataset.y,
            probability_floors,
            as_readonly_contiguous(noise),
            as_readonly_contiguous(swap_masks),
        )
        optimizer_config = self._make_optimizer_config(
            len(prototypes), prototypes.shape[1], n_steps
        )
        self._optimizer = AdamOptimizer(
            groups, transform, labels, config.loss, batch_source, optimizer_config
        )
        self._row_sampler = dataset.make_row_sampler(context.rng)
        if initializer.is_automatic and not is_soft:
            self._row_sampler = dataset.make_tempered_sampler(_PRIOR_EXPONENT, context.rng)
        self._n_optimizer_steps = -(-n_steps // self._optimizer.step_rows)

    def _create_prototypes(
        self, initializer: Initializer, dataset: Dataset, counts: Array
    ) -> tuple[Array, Array]:
        if isinstance(initializer, FixedInitializer):
            vectors, labels = initializer.create_prototypes(dataset, counts, self.context)
            return self._embed_rows(vectors), labels
        embedded = replace(dataset, X=self._embed_rows(dataset.X), n_bounds=1)
        return initializer.create_prototypes(embedded, counts, self.context)

    def _embed_rows(self, X: Array) -> Array:
        """Return the rows `X` in the initial space of the prototypes."""
        if not self.config.form.shared_map:
            return X
        projections = (X @ self._initial_map.T).astype(np.float32)
        return as_readonly_contiguous(
            np.hstack([X, projections]) if self.config.form.keeps_coordinates else projections
        )

    def _make_optimizer_config(
        self, n_prototypes: int, n_coordinates: int, n_steps: int
    ) -> OptimizerConfig:
        form, is_soft, dataset = self.config.form, self.config.is_soft, self._dataset
        batch_rows = _SOFT_BATCH_ROWS if is_soft else _GLVQ_BATCH_ROWS
        # A power of two divides evenly between the usual numbers of threads.
        log2_replicas = int(math.log2(max(n_steps / batch_rows / _BATCHES_PER_REPLICA, 1)))
        # The coordinates that share a relevance: all, the two bounds of a feature, or none.
        n_tied_bounds = 1 if is_soft or form.has_map else dataset.n_bounds
        n_tied = n_coordinates if form.is_isotropic else n_tied_bounds
        optimizer_config = OptimizerConfig(
            batch_rows, min(2**log2_replicas, _MAX_REPLICAS), n_tied=n_tied
        )
        if not is_soft:
            return optimizer_config
        # Keep the width of each interval constant. Otherwise its bounds separate or cross under
        # SoftLVQ, and become uninterpretable.
        has_constant_width = dataset.n_bounds == 2 and form.keeps_coordinates
        return optimizer_config._replace(
            recency=_RECENCY,
            sparsity=_SPARSITY * batch_rows / dataset.n_rows / math.sqrt(n_prototypes),
            n_rigid=has_constant_width * dataset.X.shape[1],
        )

    def iterate_epochs(
        self, epoch_ends: Sequence[float], progress_callback: ProgressCallback
    ) -> Iterator[EpochState]:
        """Yield the state at each of the fractions `epoch_ends`; the rate decays linearly to 0."""
        self._update_bounds(self._optimizer.get_averaged_model()[1])
        for end_fraction in epoch_ends:
            stop_step = math.ceil(end_fraction * self._n_optimizer_steps)
            self._optimizer.run_steps(
                self._row_sampler,
                stop_step,
                self._n_optimizer_steps,
                self.context,
                progress_callback,
            )
            metric, transform = self._optimizer.get_averaged_model()
            yield self._make_state(metric, transform)

    def _update_bounds(self, transform: MonotoneTransform) -> Array:
        """Bound the prototypes by the range of the rows under `transform`, and return that."""
        bounds = apply_monotone_transform(self._data_bounds, transform)
        if self.config.form.keeps_coordinates:
            self._optimizer.bounds[:, : bounds.shape[1]] = bounds
        return bounds

    @cached_property
    def _row_span(self) -> Array | None:
        return find_row_span(self._dataset.X)

    def _make_state(self, metric: Metric, transform: MonotoneTransform) -> EpochState:
        low, high = bounds = self._update_bounds(transform)
        if self.config.form.keeps_coordinates:
            coordinates = metric.prototypes[:, : len(low)]
            positions = coordinates.clip(low, high, out=coordinates).astype(np.float64)
        else:
            metric = restrict_to_row_span(metric, self._dataset.X, self._row_span)
            positions = find_positions(metric, self._sample, bounds)
            metric = metric._replace(
                prototypes=(positions @ metric.projection.T).astype(np.float32)
            )
        step_count = self._optimizer.n_steps * self._optimizer.step_rows
        mixture = Mixture(
            metric, positions, self._optimizer.labels, self.config.is_soft, step_count
        )
        return EpochState(mixture, self._standardizer, transform)
