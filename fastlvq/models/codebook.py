"""The interface of codebooks, and the base class of the models that have one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.base import Model
from fastlvq.models.calibration import Scores
from fastlvq.models.summary import LazySummary
from fastlvq.parallel.row_ranges import map_row_ranges
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.preprocessor import Preprocessor
from fastlvq.preprocessing.table import Table

# The cost of writing one distance, in cost units. It only affects the thread count.
_DISTANCE_COST = 30


class InputSpacePrototypes(NamedTuple):
    """The M prototypes in input space: vectors, relevances λ, and the products γ of λ."""

    vectors: Array
    relevances: Array
    gamma: Array


class Codebook(ABC):
    """Labelled prototypes with a distance. Methods use one thread unless they take `n_jobs`."""

    labels: Array
    step_count: int

    @property
    @abstractmethod
    def row_cost(self) -> int:
        """The cost of predicting one row, in cost units."""

    @abstractmethod
    def predict_indices(self, X: Array) -> Array:
        """Predict the class index of each row of `X`."""

    @abstractmethod
    def score(self, X: Array, n_classes: int) -> Scores:
        """Compute the class distances, predicted class indices and novelty scores of `X`."""

    def compute_novelty_scores(self, X: Array) -> Array:
        """Return the distance from each row of `X` to the model."""
        return self.score(X, int(self.labels.max()) + 1).novelty_scores

    def score_parallel(self, X: Array, n_classes: int, n_jobs: int | None) -> Scores:
        """Apply `score` to row ranges of `X` in parallel."""
        range_scores = map_row_ranges(
            lambda row_range: self.score(X[row_range], n_classes), len(X), self.row_cost, n_jobs
        )
        return Scores.concatenate(range_scores)

    def find_misclassified(self, dataset: Dataset, n_jobs: int | None) -> Array:
        """Return the misclassification mask of the rows of `dataset`."""
        predictions = map_row_ranges(
            lambda row_range: self.predict_indices(dataset.X[row_range]),
            dataset.n_rows,
            self.row_cost,
            n_jobs,
        )
        return dataset.class_target.compute_row_losses(np.concatenate(predictions))


class InspectableCodebook(Codebook):
    """A codebook that also exposes its individual prototypes, as a fitted model requires."""

    @abstractmethod
    def to_input_space(self, preprocessor: Preprocessor) -> InputSpacePrototypes:
        """Convert the prototypes to the input features of `preprocessor`."""

    @abstractmethod
    def find_winners(self, X: Array) -> Array:
        """Return the index of the nearest prototype of each row of `X`."""

    @abstractmethod
    def fill_distances(self, X: Array, out: Array) -> None:
        """Write the distance from each row to each prototype into `out`."""


@dataclass(frozen=True, eq=False)
class PrototypeModel[AnyCodebook: InspectableCodebook](Model):
    """A model that predicts from a codebook.

    `lazy_summary` describes the training rows. Code that replaces the codebook must set it to None.
    """

    codebook: AnyCodebook
    lazy_summary: LazySummary | None = field(default=None, kw_only=True)

    @cached_property
    def input_space_prototypes(self) -> InputSpacePrototypes:
        """The prototypes, in the input features and their units."""
        return self.codebook.to_input_space(self.preprocessor)

    def find_winners(self, table: Table, n_jobs: int | None) -> Array:
        """Return the index of the nearest prototype of each row of `table`."""

        def fill(rows: Array, out: Array) -> None:
            out[:] = self.codebook.find_winners(rows)

        return self._map_table(table, n_jobs, fill, np.intp)

    def compute_distances(self, table: Table, n_jobs: int | None) -> Array:
        """Return the distance from each row of `table` to each prototype."""
        fill, n_prototypes = self.codebook.fill_distances, len(self.codebook.labels)
        return self._map_table(table, n_jobs, fill, self.preprocessor.schema.dtype, n_prototypes)

    def _map_table(
        self,
        table: Table,
        n_jobs: int | None,
        fill: Callable[[Array, Array], object],
        dtype: DTypeLike,
        *row_shape: int,
        column_cost: float = _DISTANCE_COST,
    ) -> Array:
        """Call `Preprocessor.map_table` on a new array with this `dtype` and `row_shape`."""
        result = np.empty((len(table), *row_shape), dtype)
        row_cost = self.codebook.row_cost + column_cost * sum(row_shape)
        return self.preprocessor.map_table(table, result, fill, row_cost, n_jobs)


def keep_each_class(is_kept: Array, labels: Array) -> Array:
    """Return the mask `is_kept`, plus the first prototype of each class that it would remove."""
    classes, first_indices = np.unique(labels, return_index=True)
    is_kept = is_kept.copy()
    is_kept[first_indices[~np.isin(classes, labels[is_kept])]] = True
    return is_kept
