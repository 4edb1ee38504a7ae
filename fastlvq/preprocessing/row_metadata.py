"""Validate and apply ``sample_weight``, ``class_weight`` and ``groups``."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.targets import encode_labels


def as_weights(sample_weight: Any, n_rows: int) -> Array | None:
    """Validate `sample_weight` and return one finite, non-negative number per row."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}; expected ({n_rows},).")
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative in row {weights.argmin()}; it must be >= 0.")
    return weights


def apply_class_weight(weights: Array | None, y: Array, classes: Array, class_weight: Any) -> Any:
    """Return `weights` multiplied by the weight of each row's class."""
    if class_weight is None:
        return weights
    if isinstance(class_weight, Mapping):
        factors = np.ones(len(classes))
        # As in scikit-learn, other labels are ignored unless one may be a misspelt class.
        if class_weight.keys() >= set(classes.tolist()):
            class_weight = {label: class_weight[label] for label in classes.tolist()}
        labels = np.fromiter(class_weight, object)
        factors[encode_labels(labels, classes, "class_weight")] = list(class_weight.values())
    else:
        class_totals = np.bincount(y, weights, len(classes))
        factors = 1 / np.where(class_totals > 0, class_totals, 1)
    return factors[y] if weights is None else factors[y] * weights


def drop_zero_weight_rows(weights: Array | None, *arrays: Array) -> tuple[Any, ...]:
    """Return `weights`, scaled to a maximum of 1, and `arrays`, without the zero-weight rows.

    The returned weights are None if they are all equal.
    """
    if weights is None:
        return None, *arrays
    is_nonzero, weights = has_weight(weights), weights / weights.max()
    if not is_nonzero.all():
        weights = weights[is_nonzero]
        arrays = tuple(as_readonly_contiguous(array[is_nonzero]) for array in arrays)
    return None if weights.min() == 1 else weights, *arrays


def has_weight(weights: Array) -> Array:
    """Return the mask of non-zero `weights`. One that underflows relative to the maximum is 0."""
    if not weights.any():
        raise ValueError("Every sample weight is zero; at least one must be non-zero.")
    return weights / weights.max() > 0


def as_groups(groups: Any, n_rows: int) -> Array:
    """Validate `groups` and return the zero-based group index of each row."""
    labels = np.asarray(groups)
    if labels.shape != (n_rows,):
        raise ValueError(f"groups has shape {labels.shape}; expected ({n_rows},).")
    try:
        distinct, group_indices = np.unique(labels, return_inverse=True)
        is_valid = not (np.ma.is_masked(groups) or (distinct != distinct).any())
    except TypeError:
        is_valid = False
    if not is_valid:
        raise ValueError(
            "groups has missing values or mixed types. Pass one label per row, all of one type."
        )
    return group_indices
