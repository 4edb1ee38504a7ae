"""The cross-validation folds that estimate the error of a tree."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.model_selection.splits import assign_folds
from fastlvq.model_selection.training_data import TrainingData
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.row_metadata import has_weight

# Returns the masks of the training and the test rows of one fold. They are computed on demand where
# possible, because the masks of all folds would take too much memory to store.
type FoldFactory = Callable[[], tuple[Array, Array]]


def make_grouped_folds(
    dataset: Dataset, n_folds: int, rng: np.random.Generator
) -> list[FoldFactory]:
    """Return up to `n_folds` folds that each hold whole groups and whole sets of duplicate rows.

    Return an empty list if all rows fall in one fold.
    """
    fold_ids = assign_folds(dataset, min(n_folds, dataset.n_rows), rng)
    nonempty_folds = np.flatnonzero(np.bincount(fold_ids)).tolist()
    fold_ids = fold_ids.astype(np.min_scalar_type(nonempty_folds[-1]))

    def make_masks(fold: int) -> tuple[Array, Array]:
        return fold_ids != fold, fold_ids == fold

    return [partial(make_masks, fold) for fold in nonempty_folds] if len(nonempty_folds) > 1 else []


def make_cv_folds(
    cv: Any, data: TrainingData, y: Any, groups: Any, rng: np.random.Generator
) -> list[FoldFactory]:
    """Return the folds of ``data.dataset`` that `cv` specifies.

    A splitter receives the rows, `y` and `groups` as they were given, including zero-weight rows.
    """
    if isinstance(cv, Integral):
        return make_grouped_folds(data.dataset, int(cv), rng)
    weights = data.weights
    weighted_rows = slice(None) if weights is None else has_weight(weights)
    folds = []
    for split in cv.split(data.rows, y, groups) if hasattr(cv, "split") else cv:
        train, test = np.zeros((2, len(data.rows)), bool)
        try:
            train[split[0]], test[split[1]] = True, True
        except (IndexError, TypeError) as error:
            raise ValueError(
                f"cv must give pairs of training and test row indices: {error}."
            ) from error
        folds.append((train[weighted_rows], test[weighted_rows]))
    if not (any(test.any() for _, test in folds) and all(train.any() for train, _ in folds)):
        raise ValueError("cv must give at least one test row, and training rows in every fold.")
    return [partial(folds.__getitem__, index) for index in range(len(folds))]
