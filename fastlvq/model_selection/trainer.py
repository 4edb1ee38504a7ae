"""The interface between a training method and the shared training procedure."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.model_selection.metrics import Metric, compute_error_rate
from fastlvq.model_selection.training_data import TrainingData
from fastlvq.models.classifiers import ClassifierModel
from fastlvq.models.codebook import Codebook
from fastlvq.parallel.context import ExecutionContext
from fastlvq.preprocessing.dataset import Dataset

# Yields the codebook after each epoch, at least once.
type EpochIterator = Generator[Codebook]

# `Trainer.passes_per_epoch`, for stochastic methods. A step costs many times as much as a
# prediction, and an epoch presents a small table many times.
STOCHASTIC_PASSES_PER_EPOCH = 200


@dataclass(frozen=True)
class EarlyStopping:
    """The configuration of early stopping, which is disabled if `n_iter_no_change` is None.

    A `validation_fraction` of None is automatic.
    """

    n_iter_no_change: int | None = None
    validation_fraction: float | None = None


class Candidate(NamedTuple):
    """A model that `fit` may keep.

    Attributes
    ----------
    name : str
        Its value of ``selected_model_``.
    counts : ndarray
        The number of prototypes of each class.
    trainer : Trainer or None
        Trains the initial prototypes. If None, the initial state is the codebook.
    """

    name: str
    counts: Array
    trainer: Trainer[Any] | None


class Trainer[State](ABC):
    """A method that trains prototypes. `State` is what one run starts from.

    Attributes
    ----------
    passes_per_epoch : float
        The duration of an epoch on a small table, as a multiple of the time to predict all its
        rows. It affects only the thread count.
    offset_standard_errors : float
        The standard errors by which class offsets must lower the log loss to be kept. They make a
        nearest-prototype prediction up to three times as slow, since it then needs the distance to
        every class.
    """

    passes_per_epoch: ClassVar[float] = 1
    offset_standard_errors: ClassVar[float] = 2

    @abstractmethod
    def fit(
        self, data: TrainingData, early_stopping: EarlyStopping, context: ExecutionContext
    ) -> ClassifierModel[Any]:
        """Return a trained and calibrated model."""

    @abstractmethod
    def list_candidates(
        self, dataset: Dataset, early_stopping: EarlyStopping
    ) -> list[list[Candidate]]:
        """Return stages of candidates, simplest first.

        A later stage is evaluated only if the last candidate so far has the least loss.
        """

    @abstractmethod
    def initialize(self, dataset: Dataset, counts: Array, context: ExecutionContext) -> State:
        """Return the initial state of a run with ``counts[k]`` prototypes of class k."""

    @abstractmethod
    def iterate_epochs(
        self, state: State, dataset: Dataset, context: ExecutionContext, budget_fraction: float = 1
    ) -> EpochIterator:
        """Train from `state`, and yield the codebook after each epoch.

        `budget_fraction` is the approximate fraction of the configured steps or iterations to run.
        """

    @property
    def metric(self) -> Metric:
        """The validation loss that early stopping monitors."""
        return compute_error_rate

    def finalize(self, codebook: Codebook, dataset: Dataset) -> Codebook:
        """Return the codebook of the kept epoch of a run on `dataset`, as the model has it."""
        return codebook

    @abstractmethod
    def exclude_rows(self, validation: Dataset) -> Self:
        """Return the trainer without any given prototypes that are rows of `validation`."""

    @property
    @abstractmethod
    def has_automatic_size(self) -> bool:
        """Whether the user left the size open, so that calibration may fit class offsets."""

    @property
    @abstractmethod
    def initializes_from_rows(self) -> bool:
        """Whether the prototypes are created from the training rows, not passed as ``init``."""

    def can_initialize(self, dataset: Dataset, counts: Array) -> bool:
        """Return whether `dataset` supplies all of `counts` prototypes."""
        return self.initializes_from_rows and bool(np.all(dataset.get_stratum_sizes() >= counts))
