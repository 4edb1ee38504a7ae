"""Validation splits for early stopping, size selection, calibration and pruning.

A model is optimistically biased on its training rows, on their duplicates, and on other rows of
their groups. So folds are assigned by *split group*: the rows of one group, with all their
duplicates.
"""

from typing import NamedTuple

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.neighbors.leave_group_out import find_split_groups
from fastlvq.preprocessing.dataset import Dataset, assign_stratified_folds
from fastlvq.preprocessing.targets import ClassTarget, Target

# This many validation rows estimate an accuracy to within 2 percentage points.
SUFFICIENT_VALIDATION_ROWS = 600
_MAX_FOLD_FRACTION = 0.2  # of an automatic fold
# Runs that only compare and calibrate need the larger of these numbers of rows.
_SAMPLE_ROWS, _SAMPLE_ROWS_PER_PROTOTYPE = 20_000, 50


class ValidationSize(NamedTuple):
    """The rows of an automatic fold of a large table, and the *events* that all folds should hold.

    An event is a row outside the largest class.
    """

    fold_rows: int
    n_events: int


# Early stopping makes many more decisions than calibration alone, and so needs more rows.
CALIBRATION_SIZE, EARLY_STOPPING_SIZE = ValidationSize(1000, 60), ValidationSize(2000, 150)


class Fold(NamedTuple):
    """The training rows and the validation rows of one split."""

    train: Dataset
    test: Dataset


class RowFold(NamedTuple):
    """A `Fold` whose training rows are indices, so that several folds share one copy of them."""

    train: Array
    test: Dataset


def check_groups(groups: Array, target: Target | None) -> None:
    """Raise a ValueError if holding out any one of the `groups` would leave nothing to learn it."""
    if groups.min() == groups.max():
        raise ValueError(
            "groups leaves no rows to hold out: every row is in one group, or duplicates a row of "
            "it. Pass at least two groups."
        )
    if isinstance(target, ClassTarget):
        group_by_class = np.empty(len(target.classes), groups.dtype)
        group_by_class[target.indices] = groups
        if (group_by_class[target.indices] == groups).all():
            raise ValueError(
                "groups leaves no rows to hold out: all rows of each class are in one group. "
                "groups must identify the source of each row, such as a patient, and not its class."
            )


def assign_folds(
    dataset: Dataset, n_folds: int, rng: np.random.Generator, n_jobs: int | None = 1
) -> Array:
    """Return a random, stratified fold index for each row. Each split group is in one fold."""
    if (split_groups := find_split_groups(dataset, n_jobs)) is None:
        return assign_stratified_folds(dataset.strata, n_folds, rng)
    _, split_groups = np.unique(split_groups, return_inverse=True)
    if dataset.groups is not None:
        check_groups(split_groups, dataset.target)
    # A split group is stratified by its rarest class, which most needs to be in every fold.
    size_ranks = np.argsort(np.argsort(dataset.get_stratum_sizes(), kind="stable"))
    group_strata = np.full(split_groups.max() + 1, dataset.n_strata)
    np.minimum.at(group_strata, split_groups, size_ranks[dataset.strata])
    return assign_stratified_folds(group_strata, n_folds, rng)[split_groups]


def make_validation_folds(
    dataset: Dataset,
    rng: np.random.Generator,
    validation_fraction: float | None = None,
    size: ValidationSize = CALIBRATION_SIZE,
    n_jobs: int | None = 1,
) -> list[Fold]:
    """Return disjoint folds of `validation_fraction`, until they hold enough rows and events.

    Every class keeps a training row. So the list is empty if none has more than one split group.
    """
    stratum_sizes = dataset.get_stratum_sizes()
    n_events = max(dataset.n_rows - stratum_sizes.max(), 1)
    period = 1 / (
        validation_fraction
        or min(
            _MAX_FOLD_FRACTION,
            max(size.fold_rows / dataset.n_rows, (size.n_events + 1) / n_events),
        )
    )
    # With a fold for each split group, the fold indices are ranks in a stratified, random order.
    ranks = assign_folds(dataset, dataset.n_rows, rng, n_jobs)
    fold_indices = ((ranks + 0.5) % period).astype(np.intp)
    folds, held_out_sizes = [], np.zeros_like(stratum_sizes)
    for fold in range(min(int(round(period, 6)), ranks.max() + 1)):
        is_held_out = fold_indices == fold
        is_emptied = np.bincount(dataset.strata[~is_held_out], minlength=dataset.n_strata) == 0
        if is_emptied.any():
            is_held_out &= ~_expand_to_split_groups(dataset, is_emptied[dataset.strata])
        if is_held_out.any():
            train, test = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
            folds.append(Fold(dataset.select_rows(train, n_jobs), dataset.select_rows(test)))
            held_out_sizes += folds[-1].test.get_stratum_sizes()
        n_rows = held_out_sizes.sum()
        if n_rows >= SUFFICIENT_VALIDATION_ROWS and (
            n_rows - held_out_sizes[stratum_sizes.argmax()] >= size.n_events
        ):
            break
    return folds


def sample_for_validation(dataset: Dataset, n_prototypes: int, rng: np.random.Generator) -> Dataset:
    """Return enough rows of a large `dataset` to compare and calibrate codebooks.

    Rare classes are oversampled, and the weights restore the class priors.
    """
    n_rows = max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_PROTOTYPE * n_prototypes)
    if dataset.n_rows <= n_rows:
        return dataset
    rates = np.maximum(
        n_rows / dataset.n_rows, CALIBRATION_SIZE.n_events / dataset.get_stratum_sizes().clip(1)
    )
    return dataset.sample_strata(rates, rng)


def _expand_to_split_groups(dataset: Dataset, mask: Array) -> Array:
    """Return `mask`, extended to all rows of each split group in which it selects a row."""
    split_groups = find_split_groups(dataset)
    return mask if split_groups is None else np.isin(split_groups, split_groups[mask])
