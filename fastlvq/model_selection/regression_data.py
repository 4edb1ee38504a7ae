"""Validate and preprocess the arguments of a regressor's ``fit``."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastlvq.model_selection.scaling import PreprocessorFitter
from fastlvq.model_selection.splits import check_groups
from fastlvq.model_selection.training_data import (
    TrainingData,
    check_distribution_shift,
    fit_transform_rows,
    read_raw_rows,
    transform_validation_rows,
)
from fastlvq.models.summary import sample_summary_rows
from fastlvq.models.support import fit_support
from fastlvq.preprocessing.continuous import ContinuousTarget, TargetSchema, read_target
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.row_metadata import as_groups, drop_zero_weight_rows


def prepare_regression_data(
    X: Any,
    y: Any,
    preprocessor_fitters: list[PreprocessorFitter],
    sample_weight: Any,
    groups: Any,
    *,
    n_jobs: int | None,
    uses_distances: bool = True,
    keeps_summary_rows: bool = False,
) -> list[TrainingData]:
    """Return the training data under each of the `preprocessor_fitters`."""
    raw, sample_weights = read_raw_rows(X, sample_weight, uses_distances=uses_distances)
    given = read_target(y, len(raw.rows))
    raw = replace(raw, groups=None if groups is None else as_groups(groups, len(raw.rows)))
    weights, values, weighted_raw, row_indices = drop_zero_weight_rows(
        sample_weights, given.values, raw.rows, np.arange(len(raw.rows))
    )
    schema = TargetSchema.from_values(given._replace(values=values))
    target = ContinuousTarget(schema.encode(values), schema)
    support = fit_support(raw.schema, weighted_raw)
    group_indices = None if raw.groups is None else raw.groups[row_indices]
    if group_indices is not None:
        check_groups(group_indices, target)

    def preprocess(fitter: PreprocessorFitter) -> TrainingData:
        preprocessor, rows = fit_transform_rows(raw, sample_weights, target, fitter, n_jobs)
        weighted_rows = drop_zero_weight_rows(sample_weights, rows)[1]
        dataset = Dataset(weighted_rows, raw.schema.n_bounds, target, weights, group_indices)
        summary_rows = (
            sample_summary_rows(dataset, raw.rows, row_indices) if keeps_summary_rows else None
        )
        return TrainingData(
            preprocessor, rows, sample_weights, dataset, None, summary_rows, support
        )

    return list(map(preprocess, preprocessor_fitters))


def add_validation_targets(
    data: TrainingData, X_val: Any, y_val: Any, estimator_name: str
) -> TrainingData:
    """Return `data` with `X_val` and `y_val` as its validation set, if they are given."""
    if (rows := transform_validation_rows(data.preprocessor, X_val, y_val, estimator_name)) is None:
        return data
    schema = data.dataset.continuous_target.schema
    target = ContinuousTarget(schema.encode(schema.match_values(y_val, len(rows), "y_val")), schema)
    check_distribution_shift(rows, data.dataset, np.arange(data.dataset.n_rows), data.preprocessor)
    return replace(data, validation=Dataset(rows, data.dataset.n_bounds, target))
