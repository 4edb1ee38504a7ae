"""The base of the trainers whose models predict the class of the nearest prototype."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastlvq.cluster.base import PrototypeTrainer
from fastlvq.cluster.kmeans import compute_class_means
from fastlvq.kernels.runtime.jit import Array
from fastlvq.model_selection.trainer import Candidate, EarlyStopping
from fastlvq.model_selection.training import train_classifier
from fastlvq.model_selection.training_data import TrainingData
from fastlvq.models.classifiers import CLASS_MEANS, INITIALIZATION, TRAINED, NearestPrototypeModel
from fastlvq.models.prototypes import Prototypes
from fastlvq.parallel.context import ExecutionContext
from fastlvq.preprocessing.dataset import Dataset

# Applies a function to each shard of a distributed table, and returns the sum of the results.
# The trainer's own `dataset` is then only a sample of that table.
type ShardReducer = Callable[[Callable[[Dataset], Any]], Any]


@dataclass(frozen=True, eq=False)
class NearestPrototypeTrainer(PrototypeTrainer[Prototypes]):
    """A trainer of `Prototypes`. A subclass implements `iterate_epochs`."""

    @property
    def learns_relevances(self) -> bool:
        """Whether each prototype has a weight for each feature."""
        return False

    def fit(
        self, data: TrainingData, early_stopping: EarlyStopping, context: ExecutionContext
    ) -> NearestPrototypeModel:
        """Return a trained and calibrated model."""
        result = train_classifier(data, self, early_stopping, context)
        assert isinstance(result.codebook, Prototypes)
        return NearestPrototypeModel(
            data.preprocessor, result.codebook, data.dataset.classes, *result[1:]
        )

    def list_candidates(
        self, dataset: Dataset, early_stopping: EarlyStopping
    ) -> list[list[Candidate]]:
        """Return one stage: the requested model, and the alternatives that the user left open."""
        counts = self.initializer.choose_counts(dataset)
        trained, initial = Candidate(TRAINED, counts, self), Candidate(INITIALIZATION, counts, None)
        if not self.has_automatic_size:
            return [[trained, initial] if early_stopping.n_iter_no_change else [trained]]
        means = Candidate(CLASS_MEANS, np.ones_like(counts), None)
        return [
            [
                means,
                *(trained._replace(trainer=trainer) for trainer in self.list_variants()),
                initial,
            ]
        ]

    def list_variants(self) -> list[Self]:
        """Return the trainers that compete if the size is automatic."""
        return [self]

    def initialize(self, dataset: Dataset, counts: Array, context: ExecutionContext) -> Prototypes:
        """Return untrained prototypes: the class means for an automatic size of one per class."""
        if self.has_automatic_size and counts.max() == 1:
            return self.fit_class_means(dataset)
        vectors, labels = self.initializer.create_prototypes(dataset, counts, context)
        return Prototypes.from_vectors(vectors, labels, self._count_relevances(dataset))

    def fit_class_means(self, dataset: Dataset) -> Prototypes:
        """Return one prototype at the mean of each class. Each row counts as one attraction."""
        vectors, labels = compute_class_means(dataset), np.arange(dataset.n_classes)
        means = Prototypes.from_vectors(vectors, labels, self._count_relevances(dataset))
        return replace(means, net_updates=dataset.get_stratum_sizes().astype(float))

    def _count_relevances(self, dataset: Dataset) -> int:
        return dataset.n_features if self.learns_relevances else 0
