"""Initializers, which create prototypes from the data or from given vectors."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fastlvq.cluster.initialization import InitializationMethod
from fastlvq.cluster.sizes import CodebookSize, allocate_prototypes, check_prototype_count
from fastlvq.cluster.voronoi_votes import assign_majority_labels
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.codebook import keep_each_class
from fastlvq.neighbors.duplicates import compute_row_digests
from fastlvq.parallel.context import ExecutionContext
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.targets import encode_labels, find_classes


@dataclass(frozen=True)
class DataInitializer:
    """Creates `size` prototypes from the training rows, by `method`."""

    method: InitializationMethod
    size: CodebookSize

    @property
    def is_automatic(self) -> bool:
        """Whether the codebook size is automatic."""
        return self.size.is_automatic

    def choose_counts(self, dataset: Dataset) -> Array:
        """Return the number of prototypes of each class."""
        return allocate_prototypes(self.size, dataset)

    def create_prototypes(
        self, dataset: Dataset, counts: Array, context: ExecutionContext
    ) -> tuple[Array, Array]:
        """Return the initial vectors and their class indices."""
        return self.method(dataset, counts, context)


@dataclass(frozen=True, eq=False)
class FixedInitializer:
    """The prototypes passed as ``init``, with their `labels` if they have any."""

    vectors: Array
    labels: Array | None

    @property
    def is_automatic(self) -> bool:
        """False, because `vectors` determines the codebook size."""
        return False

    def choose_counts(self, dataset: Dataset) -> Array:
        """Return the number of prototypes of each class; an equal split if `labels` is None."""
        if self.labels is None:
            return np.full(dataset.n_classes, -(-len(self.vectors) // dataset.n_classes))
        return np.bincount(
            encode_labels(self.labels, dataset.classes, "init"), minlength=dataset.n_classes
        )

    def exclude_rows(self, X: Array) -> Self:
        """Return the prototypes that equal no row of `X`, and at least one of each class."""
        if self.labels is None:
            return self
        is_kept = ~np.isin(
            compute_row_digests(as_readonly_contiguous(self.vectors)), compute_row_digests(X)
        )
        class_indices = encode_labels(self.labels, find_classes(self.labels, "init"))
        is_kept = keep_each_class(is_kept, class_indices)
        return type(self)(self.vectors[is_kept], self.labels[is_kept])

    def create_prototypes(
        self, dataset: Dataset, counts: Array, context: ExecutionContext
    ) -> tuple[Array, Array]:
        """Return `vectors` and their class indices."""
        if self.labels is None:
            check_prototype_count(len(self.vectors), dataset.n_classes, np.inf, "len(init)")
            return self.vectors, assign_majority_labels(self.vectors, dataset, context.n_jobs)
        class_indices = encode_labels(self.labels, dataset.classes, "init")
        if len(missing := np.delete(dataset.classes, class_indices)):
            raise ValueError(f"init has no prototype of class {missing.tolist()[0]!r}. Add one.")
        return self.vectors, class_indices


type Initializer = DataInitializer | FixedInitializer
