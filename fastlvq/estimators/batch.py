"""Batch classifiers, which use all rows in each iteration and so ignore their order."""

from typing import Any, Literal

from fastlvq.cluster.initializers import Initializer
from fastlvq.cluster.sizes import CodebookSize
from fastlvq.cluster.trainers import FuzzyCMeansTrainer, KMeansTrainer
from fastlvq.estimators.declaration import estimator, parameter
from fastlvq.estimators.initialization import declare_init
from fastlvq.estimators.mixins import FuzzyRelevancesMixin
from fastlvq.estimators.parameters import (
    ADAPTIVE,
    FUZZIFIER,
    MAX_ITERATIONS,
    TOLERANCE,
    make_fuzzy_config,
)
from fastlvq.estimators.prototype_classifier import PrototypeClassifier
from fastlvq.kernels.runtime.jit import Array
from fastlvq.lvq.batch import BatchLVQ1Trainer
from fastlvq.model_selection.training_data import TrainingData
from fastlvq.models.classifiers import NearestPrototypeModel
from fastlvq.preprocessing.constraints import NONE, allow_integers


@estimator
class BatchLVQ1(PrototypeClassifier[NearestPrototypeModel]):
    """Kohonen's batch LVQ1, which has no learning rate and ignores the order of the rows.

    Each iteration gives every prototype the majority class of the rows that are nearest to it, and
    moves it to their mean, in which rows of other classes have negative weight. This need not
    converge, so the state with the fewest training errors is kept. The initialization counts as the
    first epoch. Every class keeps at least one prototype.
    """

    max_iter: int = parameter(allow_integers(1), "The maximum number of iterations.", default=30)

    def _make_trainer(self, data: TrainingData, initializer: Initializer) -> BatchLVQ1Trainer:
        return BatchLVQ1Trainer(initializer, int(self.max_iter))


@estimator
class _PerClassClusterClassifier(PrototypeClassifier[NearestPrototypeModel]):
    """A classifier whose prototypes are the cluster centres of each class."""

    n_clusters: int | None = parameter(
        NONE | allow_integers(1),
        """The number of clusters per class, as an alternative to `n_prototypes`. A class with fewer
        rows gets one cluster per row.""",
        default=None,
        kw_only=False,
    )
    init: Any = declare_init("k-means++")
    max_iter: int = MAX_ITERATIONS
    tol: float = TOLERANCE

    @property
    def cluster_centers_(self) -> Array:
        """An alias of ``prototypes_``."""
        return self.prototypes_

    def _make_codebook_size(self) -> CodebookSize:
        if self.n_clusters is None:
            return super()._make_codebook_size()
        if self.n_prototypes != "auto":
            raise ValueError(
                f"n_clusters={self.n_clusters} and n_prototypes={self.n_prototypes!r} both set "
                "the number of prototypes. Pass only one."
            )
        return CodebookSize(per_class=self.n_clusters)


@estimator
class KMeansClassifier(_PerClassClusterClassifier):
    """A nearest-centre classifier that runs k-means within each class."""

    def _make_trainer(self, data: TrainingData, initializer: Initializer) -> KMeansTrainer:
        return KMeansTrainer(initializer, int(self.max_iter), self.tol)


@estimator
class FuzzyCMeansClassifier(FuzzyRelevancesMixin, _PerClassClusterClassifier):
    """A nearest-centre classifier that runs fuzzy c-means within each class."""

    fuzzifier: float | Literal["auto"] = FUZZIFIER
    adaptive: bool = ADAPTIVE

    def _make_trainer(self, data: TrainingData, initializer: Initializer) -> FuzzyCMeansTrainer:
        return FuzzyCMeansTrainer(initializer, int(self.max_iter), make_fuzzy_config(self))
