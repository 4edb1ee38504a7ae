"""The splits of a comparison. Groups and duplicate rows stay on one side of each."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.model_selection import train_test_split

from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.model_selection.splits import assign_folds
from fastlvq.neighbors.leave_group_out import find_split_groups
from fastlvq.preprocessing.continuous import ContinuousTarget, TargetSchema, read_target
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.row_metadata import as_groups
from fastlvq.preprocessing.targets import (
    ClassTarget,
    Target,
    as_labels,
    encode_labels,
    find_classes,
)
from fastlvq.preprocessing.validation import as_table, count_rows

# The maximum number of folds of a generated data set that has groups or duplicate rows. Its
# training, validation and test sets each consist of whole folds.
_MAX_GROUPED_FOLDS = 20
# `_encode_texts` encodes a whole row as one index, and repeats it in this many columns. With a
# single column, `find_split_groups` would treat equal rows as chance matches, not as duplicates.
_TEXT_COLUMNS = 8


class StudyData(NamedTuple):
    """The user's table `X`, its validated target `y`, and the `dataset` that defines the splits."""

    X: Any
    y: Array
    dataset: Dataset

    @classmethod
    def from_arrays(
        cls, X: Any, y: Any, groups: Any = None, *, is_regression: bool = False
    ) -> StudyData:
        """Validate `y` and `groups`, and encode the rows of `X` for the detection of duplicates."""
        n_rows = count_rows(X)
        target: Target
        if is_regression:
            given, y = read_target(y, n_rows), np.asarray(y)
            schema = TargetSchema.from_values(given)
            target = ContinuousTarget(schema.encode(given.values), schema)
        else:
            classes = find_classes(y := as_labels(y, n_rows))
            target = ClassTarget(encode_labels(y, classes), classes)
        group_indices = None if groups is None else as_groups(groups, n_rows)
        return cls(
            X, y, Dataset(_encode_comparable_rows(X, n_rows), 1, target, None, group_indices)
        )

    def count_split_groups(self) -> int:
        """Return the number of groups of rows that a split can separate."""
        groups = find_split_groups(self.dataset)
        return len(self.y) if groups is None else len(np.unique(groups))


class Split(NamedTuple):
    """The row indices of the training, validation and test sets."""

    train: Array
    validation: Array
    test: Array


def _encode_comparable_rows(X: Any, n_rows: int) -> Array:
    """Return float rows that are equal where those of `X` are. `X` may be of any type."""
    if sparse.issparse(X):
        lists = X.tolil()
        return _encode_texts(list(map(repr, zip(lists.rows, lists.data, strict=True))))
    try:
        rows, has_missing = as_table(X).read_rows()
    except ValueError, TypeError:  # sets, histograms, documents: `as_table` cannot parse them
        cells = np.asarray(X, object).reshape(n_rows, -1)
        return _encode_texts(list(map(repr, cells.tolist())))
    return (
        as_readonly_contiguous(np.nan_to_num(rows, nan=np.finfo(rows.dtype).max))
        if has_missing
        else rows
    )


def _encode_texts(texts: list[str]) -> Array:
    """Return rows that are equal where the `texts` are."""
    indices = {text: index for index, text in enumerate(texts)}
    column = np.array([indices[text] for text in texts], float)[:, None]
    return as_readonly_contiguous(column.repeat(_TEXT_COLUMNS, axis=1))


def assign_repeated_folds(
    data: StudyData, n_folds: int, n_repeats: int, rng: np.random.Generator
) -> list[Array]:
    """Return the fold index of each row, for each repetition of cross-validation."""
    if n_folds > (n_groups := data.count_split_groups()):
        noun = "rows" if n_groups == len(data.y) else "groups and distinct rows"
        raise ValueError(f"n_folds={n_folds} exceeds the {n_groups} {noun}. Reduce n_folds.")
    return [assign_folds(data.dataset, n_folds, rng).astype(np.int32) for _ in range(n_repeats)]


def split_by_fold(folds: Array, fold: int, has_validation: bool) -> Split:
    """Return the split that tests on `fold` and, if `has_validation`, validates on the next."""
    next_fold = (fold + 1) % (folds.max() + 1)
    test, validation = folds == fold, has_validation & (folds == next_fold)
    return Split(*map(np.flatnonzero, (~test & ~validation, validation, test)))


def split_by_fraction(
    data: StudyData, test_fraction: float, has_validation: bool, seed: int
) -> Split:
    """Return a split that tests on `test_fraction` of the rows.

    If `has_validation`, it has a validation set of about the same size.
    """
    y, n_groups = data.dataset.strata, data.count_split_groups()
    if n_groups < len(y):
        return _split_grouped_rows(
            data, test_fraction, has_validation, seed, min(n_groups, _MAX_GROUPED_FOLDS)
        )
    rows = np.arange(len(y))
    train, test = train_test_split(rows, test_size=test_fraction, stratify=y, random_state=seed)
    if not has_validation:
        return Split(train, train[:0], test)
    train, validation = train_test_split(
        train, test_size=len(test), stratify=y[train], random_state=seed
    )
    return Split(train, validation, test)


def _split_grouped_rows(
    data: StudyData, test_fraction: float, has_validation: bool, seed: int, n_folds: int
) -> Split:
    n_held_out_sets = 1 + has_validation
    if n_folds <= n_held_out_sets:
        raise ValueError(
            f"generator returned only {n_folds} groups or distinct rows; expected at least "
            f"{n_held_out_sets + 1}."
        )
    n_test_folds = int(np.clip(round(test_fraction * n_folds), 1, (n_folds - 1) // n_held_out_sets))
    # Each class is assigned to the folds cyclically, so evenly spaced folds are stratified too.
    folds = assign_folds(data.dataset, n_folds, np.random.default_rng(seed))
    held_out_folds = (
        np.arange(n_held_out_sets * n_test_folds) * n_folds // (n_held_out_sets * n_test_folds)
    )
    is_held_out = np.isin(folds, held_out_folds)
    test = np.isin(folds, held_out_folds[::n_held_out_sets])
    return Split(*map(np.flatnonzero, (~is_held_out, is_held_out & ~test, test)))
