"""The base of the trainers whose initial prototypes come from an `Initializer`."""

from dataclasses import dataclass, replace
from typing import Self

from fastlvq.cluster.initializers import DataInitializer, Initializer
from fastlvq.model_selection.trainer import Trainer
from fastlvq.preprocessing.dataset import Dataset


@dataclass(frozen=True, eq=False)
class PrototypeTrainer[State](Trainer[State]):
    """A trainer whose `initializer` determines the codebook size and the initial prototypes."""

    initializer: Initializer

    @property
    def has_automatic_size(self) -> bool:
        """Whether the user left the size open, so that calibration may fit class offsets."""
        return self.initializer.is_automatic

    @property
    def initializes_from_rows(self) -> bool:
        """Whether the prototypes are created from the training rows, not passed as ``init``."""
        return isinstance(self.initializer, DataInitializer)

    def exclude_rows(self, validation: Dataset) -> Self:
        """Return the trainer without any given prototypes that are rows of `validation`."""
        if isinstance(self.initializer, DataInitializer):
            return self
        return replace(self, initializer=self.initializer.exclude_rows(validation.X))
