"""Prediction targets, and the encoding of labels of any type as class indices."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
lazy from sklearn.utils.validation import column_or_1d  # `models` must load without scikit-learn

from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.messages import warn_user

MAX_ENCODED_COLUMNS = 32  # of one target encoding
_MAX_NUMERIC_CLASSES = 30  # more distinct numbers may be a measurement
_REGRESSION_HINT = (
    "To predict a quantity, use a regressor, such as SoftLVQRegressor. If they are classes, "
    "convert them to strings."
)


def as_labels(y: Any, n_rows: int | None, name: str = "y") -> Array:
    """Return `y` as a vector, checking that it has `n_rows` labels unless `n_rows` is None."""
    if y is None:
        raise ValueError(f"This call requires {name} to be passed, but the target {name} is None.")
    if np.ma.is_masked(y):
        raise ValueError(
            f"{name} has masked labels, so some are missing. Drop the unlabelled rows."
        )
    labels = np.asarray(y)
    if labels.dtype.kind in "US" and isinstance(y, list | tuple):
        cells = np.asarray(y, object)
        # Keep objects unless all are strings, as NumPy has converted any NaN or number to a string.
        labels = labels if all(isinstance(cell, str | bytes) for cell in cells.flat) else cells
    if labels.dtype.names:
        raise ValueError(
            f"{name} holds records of the fields {labels.dtype.names}. {_REGRESSION_HINT}"
        )
    if labels.ndim != 1:
        labels = column_or_1d(labels, warn=True)
    if n_rows is not None and len(labels) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: {n_rows} rows, but {len(labels)} labels in "
            f"{name}. Pass one label per row."
        )
    return labels


def find_classes(labels: Array, name: str = "y") -> Array:
    """Return the distinct `labels`, sorted."""
    try:
        if labels.dtype == object:  # hashing is much faster than sorting every object
            distinct = sorted(set(labels.tolist()))
            classes = np.fromiter(distinct, object, len(distinct))
        elif (
            labels.dtype.kind in "iu" and len(labels) and 0 <= labels.min() <= labels.max() < 2**16
        ):
            classes = np.flatnonzero(np.bincount(labels.astype(np.intp, copy=False))).astype(
                labels.dtype
            )
        else:
            classes = np.unique(labels)
        has_missing = any(label is None or label != label for label in classes.tolist())
    except TypeError as error:
        raise ValueError(
            f"The labels in {name} cannot be sorted: some are missing, or they mix types. "
            "Drop the unlabelled rows, and give all labels one type."
        ) from error
    if has_missing or (classes.dtype.kind == "f" and np.isinf(classes).any()):
        raise ValueError(f"Input {name} contains NaN, None or infinity. Drop the unlabelled rows.")
    if classes.dtype.kind == "f" and (classes != np.round(classes)).any():
        raise ValueError(
            f"Unknown label type: continuous. {name} has non-integer values, like a "
            "regression target. If they are classes, convert them to strings."
        )
    return classes


def check_discrete_labels(classes: Array, class_indices: Array) -> None:
    """Raise or warn if the labels are measurements, with `classes` as their distinct values."""
    labels = classes.tolist()
    if all(hasattr(label, "overlaps") for label in labels) and any(
        label.overlaps(following) for label, following in pairwise(labels)
    ):
        raise ValueError(f"y holds overlapping intervals, such as {labels[0]}. {_REGRESSION_HINT}")
    is_numeric = len(labels) > _MAX_NUMERIC_CLASSES and isinstance(labels[0], int | float)
    # Class indices count from 0 or 1, and a measurement has sparse tails.
    if is_numeric and labels[-1] > len(labels) and np.bincount(class_indices).min() <= 2:
        warn_user(
            f"y has {len(labels):,} distinct numbers from {labels[0]} to {labels[-1]}, and each is "
            f"treated as a class. {_REGRESSION_HINT}"
        )


def merge_classes(known_classes: Array, new_classes: Array) -> Array:
    """Return the sorted union of `known_classes` and `new_classes`."""
    if set(new_classes.tolist()) <= set(known_classes.tolist()):
        return known_classes
    # By default, NumPy would convert numbers to strings to concatenate them with strings.
    is_same_kind = len({known_classes.dtype.kind in "biuf", new_classes.dtype.kind in "biuf"}) == 1
    return find_classes(
        np.concatenate([known_classes, new_classes], dtype=None if is_same_kind else object)
    )


def encode_labels(labels: Array, classes: Array, name: str = "y") -> Array:
    """Return the index in `classes` of each of `labels`."""
    dtype_kinds = {labels.dtype.kind, classes.dtype.kind}
    if dtype_kinds <= set("iu") and (classes[0], classes[-1]) == (0, len(classes) - 1):
        codes, is_unknown = labels.astype(np.intp), (labels < 0) | (labels >= len(classes))
    elif dtype_kinds <= set("biuf") or dtype_kinds == {"U"}:
        codes = np.searchsorted(classes[:-1], labels)
        is_unknown = classes[codes] != labels
    else:
        code_by_label = {label: code for code, label in enumerate(classes.tolist())}
        codes = np.array([code_by_label.get(label, -1) for label in labels.tolist()], np.intp)
        is_unknown = codes < 0
    if is_unknown.any():
        raise ValueError(
            f"{name} holds the label {labels[is_unknown][:1].tolist()[0]!r}, which is not one of "
            f"the classes {np.array2string(classes, threshold=20, separator=', ')}."
        )
    return as_readonly_contiguous(codes, np.intp)


def find_class_index(target_class: Any, classes: Array) -> int:
    """Return the index in `classes` of the argument `target_class`."""
    return int(encode_labels(np.fromiter([target_class], object), classes, "target_class")[0])


class Target(ABC):
    """What a supervised model predicts, with one value per row. A clusterer has no target."""

    @property
    @abstractmethod
    def strata(self) -> Array:
        """The stratum index of each row. Splits keep the proportions of the strata."""

    @property
    @abstractmethod
    def n_strata(self) -> int:
        """The number of strata, including any that have no row."""

    @abstractmethod
    def select_rows(self, rows: Array | slice) -> Self:
        """Return the target of the given `rows`."""

    @abstractmethod
    def compute_row_losses(self, predictions: Array) -> Array:
        """Return the loss of each row, given one prediction per row."""

    @abstractmethod
    def get_encoded_columns(self) -> tuple[list[str], Array]:
        """Return the label of each column of a target encoding, and its value in each row."""


@dataclass(frozen=True, eq=False)
class ClassTarget(Target):
    """Class labels, stored as `indices` into the sorted `classes`. Each class is a stratum."""

    indices: Array
    classes: Array

    @property
    def strata(self) -> Array:
        """The class index of each row."""
        return self.indices

    @property
    def n_strata(self) -> int:
        """The number of classes."""
        return len(self.classes)

    def select_rows(self, rows: Array | slice) -> Self:
        """Return the labels of the given `rows`, with all of the classes."""
        return type(self)(as_readonly_contiguous(self.indices[rows]), self.classes)

    def compute_row_losses(self, predictions: Array) -> Array:
        """Return the misclassification mask of the predicted class indices."""
        return predictions != self.indices

    def get_encoded_columns(self) -> tuple[list[str], Array]:
        """Return the indicators of the classes or, with many, a random projection of them."""
        n_classes = len(self.classes)
        if n_classes > MAX_ENCODED_COLUMNS:
            projection = np.random.default_rng(0).normal(size=(MAX_ENCODED_COLUMNS, n_classes))
            labels = [f"class score {index}" for index in range(MAX_ENCODED_COLUMNS)]
            return labels, projection[:, self.indices]
        first = int(n_classes == 2)  # one rate determines the other
        labels = [f"rate of {label}" for label in self.classes.tolist()[first:]]
        return labels, np.eye(n_classes)[first:, self.indices]
