"""Label each prototype by the majority class in its Voronoi cell.

A prototype's Voronoi cell, or *cell*, is the region in which it is the nearest prototype. The
prototype *wins* the rows in its cell, and each of them votes for its class with its weight.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.neighbors.index import Index
from fastlvq.preprocessing.dataset import Dataset


@dataclass(frozen=True, eq=False)
class VoronoiVotes:
    """A sparse matrix of the weight of each class among the rows that each prototype wins.

    With thousands of classes nearly all entries are zero, so only the others are stored, as
    ascending `flat_indices` and their `weights`.
    """

    shape: tuple[int, int]
    flat_indices: Array
    weights: Array

    @classmethod
    def from_winners(cls, winners: Array, dataset: Dataset, n_prototypes: int) -> Self:
        """Return the votes of the rows of `dataset`, whose nearest prototypes are `winners`."""
        flat_indices = winners.astype(np.intp, copy=False) * dataset.n_classes + dataset.y
        return cls._from_entries((n_prototypes, dataset.n_classes), flat_indices, dataset.weights)

    @classmethod
    def _from_entries(
        cls, shape: tuple[int, int], flat_indices: Array, weights: Array | None
    ) -> Self:
        """Return the matrix of the given entries, summing those that have the same index."""
        if shape[0] * shape[1] <= len(flat_indices):  # counting is faster than sorting
            sums = np.bincount(flat_indices, weights)
            return cls(shape, np.flatnonzero(sums), sums[sums != 0])
        unique_indices, inverse = np.unique(flat_indices, return_inverse=True)
        return cls(shape, unique_indices, np.bincount(inverse, weights))

    def __add__(self, other: Self) -> Self:
        flat_indices = np.append(self.flat_indices, other.flat_indices)
        weights = np.append(self.weights, other.weights)
        return self._from_entries(self.shape, flat_indices, weights)

    def get_weights(self, prototypes: Array, classes: Array | int) -> Array:
        """Return the entries ``[prototypes, classes]`` of the matrix."""
        requested_indices = prototypes * self.shape[1] + classes
        entries = self.flat_indices.searchsorted(requested_indices).clip(
            max=len(self.flat_indices) - 1
        )
        return np.where(self.flat_indices[entries] == requested_indices, self.weights[entries], 0)

    def sum_by_prototype(self) -> Array:
        """Return the total weight of the rows that each prototype wins."""
        return np.bincount(self.flat_indices // self.shape[1], self.weights, self.shape[0])

    def is_majority(self, prototypes: Array, classes: Array) -> Array:
        """Return whether ``classes[i]`` has the most weight in the cell of ``prototypes[i]``."""
        max_weights = self.get_weights(prototypes, self._majority_classes[prototypes])
        return self.get_weights(prototypes, classes) >= max_weights

    @cached_property
    def _majority_classes(self) -> Array:
        """The class of maximum weight for each prototype; ties go to the lowest index."""
        prototypes, classes = np.divmod(self.flat_indices, self.shape[1])
        order = np.lexsort((-self.weights, prototypes))
        max_entries = order[np.unique(prototypes, return_index=True)[1]]
        majorities = np.zeros(self.shape[0], np.intp)
        majorities[prototypes[max_entries]] = classes[max_entries]
        return majorities

    def relabel(self, labels: Array) -> Array:
        """Return each prototype's majority class.

        A tie keeps the entry of `labels`, and every class that has votes keeps a prototype.
        """
        prototypes = np.arange(len(labels))
        labels = np.where(self.is_majority(prototypes, labels), labels, self._majority_classes)
        prototype_counts = np.bincount(labels, minlength=self.shape[1])
        label_weights = self.get_weights(prototypes, labels)
        for missing_class in np.setdiff1d(self.flat_indices % self.shape[1], labels):
            gains = self.get_weights(prototypes, missing_class) - label_weights
            reassigned = np.where(prototype_counts[labels] > 1, gains, -np.inf).argmax()
            prototype_counts[[labels[reassigned], missing_class]] += -1, 1
            labels[reassigned] = missing_class
        return labels


def assign_majority_labels(vectors: Array, dataset: Dataset, n_jobs: int | None) -> Array:
    """Return the majority class in `dataset` for each of the unlabelled `vectors`."""
    votes = VoronoiVotes.from_winners(
        Index(vectors).find_winners_parallel(dataset.X, n_jobs), dataset, len(vectors)
    )
    return votes.relabel(np.full(len(vectors), dataset.y[0]))
