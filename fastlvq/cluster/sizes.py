"""Choose the number of prototypes of each class."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.simd.tiles import MAX_PROTOTYPES
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.targets import encode_labels

# An automatic codebook has 2 * sqrt(n_rows) prototypes, but at most one per 8 rows, so that each is
# estimated from several, and at most 512, so that prediction stays fast.
ROWS_PER_PROTOTYPE, MAX_AUTOMATIC_PROTOTYPES = 8, 512
# A minimum, because the size of the first chunk does not predict the length of a stream.
_MIN_STREAM_PROTOTYPES_PER_CLASS = 8


@dataclass(frozen=True)
class CodebookSize:
    """The requested prototype counts: a `total`, a mapping `by_label`, or one count `per_class`.

    Attributes
    ----------
    is_split_equally : bool
        Whether a total is split equally between the classes, instead of by their weights.
    """

    total: int | None = None
    by_label: Mapping[Any, int] | None = None
    per_class: int | None = None
    is_split_equally: bool = False

    @property
    def is_automatic(self) -> bool:
        """Whether no count was requested."""
        return self.total is None and self.by_label is None and self.per_class is None


def choose_default_total(n_rows: int, n_classes: int, sqrt_factor: int = 2) -> int:
    """Return the automatic number of prototypes."""
    unclipped_total = round(sqrt_factor * math.sqrt(n_rows))
    return max(
        n_classes, min(n_rows // ROWS_PER_PROTOTYPE, unclipped_total, MAX_AUTOMATIC_PROTOTYPES)
    )


def apportion_prototypes(total: int, weights: Array, limits: Array) -> Array:
    """Split `total` in proportion to `weights`; class k gets from 1 to ``limits[k]``."""
    # Bisect for the log of the prototypes per unit of weight, then round by the largest remainders.
    log_weights = np.log(weights)
    low, high = -log_weights.max() - 1, math.log(total) - log_weights.min() + 1
    for _ in range(50):
        middle = (low + high) / 2
        quotas = np.minimum(np.exp(np.minimum(log_weights + middle, 50)), limits).clip(1)
        low, high = (middle, high) if quotas.sum() < total else (low, middle)
    counts = quotas.astype(np.intp)
    remainders = np.where(counts < limits, quotas - counts, -1)
    counts[np.argsort(-remainders.round(6), kind="stable")[: total - counts.sum()]] += 1
    return counts


def get_requested_counts(n_prototypes: Mapping[Any, int], classes: Array) -> Array:
    """Return the count of each of `classes` from `n_prototypes`, which must have all of them."""
    for label in classes.tolist():
        if label not in n_prototypes:
            raise ValueError(
                f"n_prototypes has no count for class {label!r}. Pass a count for every class."
            )
    return np.array([n_prototypes[label] for label in classes.tolist()], np.intp)


def allocate_prototypes(size: CodebookSize, dataset: Dataset) -> Array:
    """Return the number of prototypes of each class: at least 1, and at most its row count."""
    class_row_counts = dataset.get_stratum_sizes()
    if size.per_class is not None:
        check_prototype_count(size.per_class, 1, class_row_counts.max(), "n_clusters")
        return np.minimum(class_row_counts, size.per_class)
    classes = dataset.classes
    if size.by_label is not None:
        encode_labels(np.fromiter(size.by_label, object), classes, "n_prototypes")
        counts = get_requested_counts(size.by_label, classes)
        for label, count, n_rows in zip(classes.tolist(), counts, class_row_counts, strict=True):
            if count > n_rows:
                raise ValueError(
                    f"n_prototypes requests {count} prototypes of class {label!r}, which has only "
                    f"{n_rows} rows. Pass at most {n_rows}."
                )
        check_prototype_count(counts.sum(), len(classes), dataset.n_rows)
        return counts
    fractions = np.ones(len(classes)) if size.is_split_equally else dataset.compute_class_priors()
    total = size.total or choose_default_total(dataset.n_rows, len(classes))
    check_prototype_count(total, len(classes), dataset.n_rows)
    return apportion_prototypes(total, fractions, class_row_counts)


def allocate_stream_prototypes(size: CodebookSize, dataset: Dataset) -> Array:
    """Return the final number of prototypes of each class, from the first chunk of a stream."""
    if size.by_label is not None:
        return get_requested_counts(size.by_label, dataset.classes)
    n_classes, n_rows = dataset.n_classes, dataset.n_rows
    min_total = _MIN_STREAM_PROTOTYPES_PER_CLASS * n_classes
    total = size.total or max(choose_default_total(n_rows, n_classes), min_total)
    check_prototype_count(total, n_classes, math.inf)
    if total <= n_rows and dataset.get_stratum_sizes().all():
        return allocate_prototypes(replace(size, total=total), dataset)
    return apportion_prototypes(total, np.ones(n_classes), np.full(n_classes, total))


def check_prototype_count(
    total: int, n_classes: int, n_rows: float, name: str = "n_prototypes"
) -> None:
    """Raise ValueError unless `total` is in [`n_classes`, min(`n_rows`, `MAX_PROTOTYPES`)]."""
    if total > MAX_PROTOTYPES:
        raise ValueError(f"{name}={total} exceeds the maximum of {MAX_PROTOTYPES} prototypes.")
    if total > n_rows:
        raise ValueError(
            f"{name}={total} is more than the number of rows (n_samples={n_rows}). "
            f"Pass at most {n_rows}."
        )
    if total < n_classes:
        raise ValueError(
            f"{name}={total} would leave one of the {n_classes} classes without a prototype. "
            f"Pass at least {n_classes}."
        )
