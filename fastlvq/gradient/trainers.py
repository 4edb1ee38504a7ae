"""The trainers of SoftLVQ and GLVQ."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastlvq.cluster.base import PrototypeTrainer
from fastlvq.cluster.initializers import Initializer
from fastlvq.cluster.sizes import CodebookSize, allocate_prototypes, choose_default_total
from fastlvq.gradient.run import MIN_STEPS, EpochState, GradientConfig, GradientRun
from fastlvq.kernels.runtime.jit import Array
from fastlvq.model_selection.metrics import Metric, compute_log_loss
from fastlvq.model_selection.trainer import (
    STOCHASTIC_PASSES_PER_EPOCH,
    Candidate,
    EarlyStopping,
    EpochIterator,
)
from fastlvq.model_selection.training import train_classifier
from fastlvq.model_selection.training_data import TrainingData
from fastlvq.models.classifiers import TRAINED, MixtureModel, NearestPrototypeModel
from fastlvq.models.codebook import Codebook
from fastlvq.models.prototypes import Prototypes
from fastlvq.neighbors.duplicates import find_duplicates
from fastlvq.parallel.context import ExecutionContext
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.fitting import fit_standardizer
from fastlvq.preprocessing.preprocessor import Preprocessor

# The epochs of a run grow, because on a small table its best state comes early.
_EPOCH_ENDS = 0.03, 0.06, 0.11, 0.18, 0.28, 0.42, 0.6, 0.8, 1
# A budget fraction never reduces a run below this many steps.
_MIN_FOLD_STEPS = MIN_STEPS // 4
# An automatic SoftLVQ codebook has at most this factor times sqrt(n_rows) prototypes.
_SOFT_SQRT_FACTOR = 4
# Its maximum of prototypes * coordinates, which limits it on high-dimensional rows.
_MAX_SOFT_COORDINATES = 150_000
# Its sizes start here, or at two per class, and grow by this factor.
_SMALL_TOTAL, _SIZE_FACTOR = 12, 4


class InitialState(NamedTuple):
    """The standardizer and the initializer of a run, and its number of prototypes of each class."""

    standardizer: Preprocessor
    initializer: Initializer
    counts: Array


@dataclass(frozen=True, eq=False)
class GradientTrainer(PrototypeTrainer[InitialState]):
    """Trains prototypes and their metric with Adam, on `n_steps` rows at ``budget_fraction=1``."""

    config: GradientConfig
    preprocessor: Preprocessor
    n_steps: int

    # These trainers leave the class priors to the offsets, so the distances alone are biased.
    offset_standard_errors = 0

    def fit(
        self, data: TrainingData, early_stopping: EarlyStopping, context: ExecutionContext
    ) -> MixtureModel | NearestPrototypeModel:
        """Return a trained and calibrated model."""
        result = train_classifier(data, self, early_stopping, context)
        codebook, classes = result.codebook, data.dataset.classes
        if isinstance(codebook, EpochState):
            preprocessor = codebook.extend_preprocessor(self.preprocessor)
            # Far from all rows, the prototype with the least relevance would win, of any class.
            if self.config.is_soft:
                preprocessor = data.support.clamp_numbers(preprocessor)
            return MixtureModel(preprocessor, codebook.mixture, classes, *result[1:])
        assert isinstance(codebook, Prototypes)
        return NearestPrototypeModel(self.preprocessor, codebook, classes, *result[1:])

    def initialize(
        self, dataset: Dataset, counts: Array, context: ExecutionContext
    ) -> InitialState:
        """Fit the standardizer of a run. `GradientRun` creates the prototypes."""
        is_isotropic = self.config.form.is_isotropic and not self.config.is_soft
        standardizer = fit_standardizer(self.preprocessor, dataset, is_isotropic=is_isotropic)
        return InitialState(standardizer, self.initializer, counts)

    def iterate_epochs(
        self,
        state: InitialState,
        dataset: Dataset,
        context: ExecutionContext,
        budget_fraction: float = 1,
    ) -> EpochIterator:
        """Run Adam, and yield the averaged model after each epoch."""
        n_steps = max(round(budget_fraction * self.n_steps), min(self.n_steps, _MIN_FOLD_STEPS))
        run = GradientRun(
            self.config, self.preprocessor, state.standardizer, dataset, state.initializer,
            state.counts, n_steps, context,
        )  # fmt: skip
        with context.track_progress(n_steps, "step") as progress_callback:
            # A short run is not monitored, so it needs only its result.
            epoch_ends = _EPOCH_ENDS if budget_fraction == 1 else [1]
            yield from run.iterate_epochs(epoch_ends, progress_callback)


class GLVQTrainer(GradientTrainer):
    """Minimizes the GLVQ loss."""

    passes_per_epoch = STOCHASTIC_PASSES_PER_EPOCH / 4  # a quarter of SoftLVQ's steps

    def list_candidates(
        self, dataset: Dataset, early_stopping: EarlyStopping
    ) -> list[list[Candidate]]:
        """Return one stage. An automatic size yields only to a clearly better one per class.

        Two prototypes rank a rare class far worse than many, at nearly the same log loss.
        """
        counts = self.initializer.choose_counts(dataset)
        sizes = (
            [counts, np.ones_like(counts)]
            if self.has_automatic_size and counts.max() > 1
            else [counts]
        )
        return [[Candidate(TRAINED, size, self) for size in sizes]]

    def finalize(self, codebook: Codebook, dataset: Dataset) -> Codebook:
        """Drop unused prototypes. Without a linear map, convert to the canonical distance."""
        assert isinstance(codebook, EpochState)
        state = codebook.drop_unused_prototypes(dataset) if self.has_automatic_size else codebook
        if self.config.form.has_map:
            return state
        input_space = state.mixture.to_input_space(state.standardizer)
        prototypes = replace(
            Prototypes.from_vectors(input_space.vectors, state.labels), step_count=state.step_count
        )
        if self.config.form.is_isotropic or not input_space.relevances.any():
            return prototypes
        relevances = input_space.relevances / input_space.relevances.max()
        relevances = (relevances / relevances.sum(axis=1).mean()).astype(prototypes.vectors.dtype)
        return replace(
            prototypes, relevances=relevances, gamma=relevances.prod(axis=1, dtype=np.float64)
        )


class SoftLVQTrainer(GradientTrainer):
    """Minimizes the log loss of a mixture."""

    passes_per_epoch = STOCHASTIC_PASSES_PER_EPOCH

    @property
    def metric(self) -> Metric:
        """The validation loss that early stopping monitors."""
        return compute_log_loss

    def list_candidates(
        self, dataset: Dataset, early_stopping: EarlyStopping
    ) -> list[list[Candidate]]:
        """Return a path of growing sizes if the size is automatic."""
        if not self.has_automatic_size:
            return [[Candidate(TRAINED, self.initializer.choose_counts(dataset), self)]]
        # The rows of a dominant class add little once it is twice as large as all others.
        n_rows = min(dataset.n_rows, 3 * int(dataset.n_rows - dataset.get_stratum_sizes().max()))
        total = max(_SMALL_TOTAL, 2 * dataset.n_classes)
        n_distinct = int(np.count_nonzero(find_duplicates(dataset.X).ranks <= 0))
        largest = min(
            max(n_distinct, dataset.n_classes),
            choose_default_total(n_rows, dataset.n_classes, _SOFT_SQRT_FACTOR),
            max(_MAX_SOFT_COORDINATES // dataset.X.shape[1], _SIZE_FACTOR * total),
        )
        totals = {min(total, largest), largest}
        while 2 * (total := total * _SIZE_FACTOR) < largest:
            totals.add(total)
        if len(totals) <= 2:  # the table is small, so fewer prototypes may be better
            totals.add(dataset.n_classes)
        # The shape of a rare class needs as many prototypes as that of a frequent one.
        sizes = [CodebookSize(total, is_split_equally=True) for total in sorted(totals)]
        path = [Candidate(TRAINED, allocate_prototypes(size, dataset), self) for size in sizes]
        return [path[:2], *([candidate] for candidate in path[2:])]

    def finalize(self, codebook: Codebook, dataset: Dataset) -> Codebook:
        """With an automatic size, move the class priors out, and drop unused prototypes.

        The class offsets of the calibration restore the priors. So the prototypes of a rare class
        win the rows where it is likelier than on average, even if it is nowhere the likeliest.
        """
        assert isinstance(codebook, EpochState)
        if not self.has_automatic_size:
            return codebook
        return codebook.remove_priors(dataset.compute_class_priors()).drop_unused_prototypes(
            dataset
        )
