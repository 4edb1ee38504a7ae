"""Validate and preprocess the arguments of ``fit``."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.model_selection.scaling import PreprocessorFitter
from fastlvq.model_selection.target_encoding import encode_targets
from fastlvq.models.classifier import NO_COSTS
from fastlvq.models.summary import sample_summary_rows
from fastlvq.models.support import NO_SUPPORT, Support, fit_support
from fastlvq.neighbors.duplicates import find_duplicates
from fastlvq.preprocessing.costs import make_cost_matrix
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.fitting import RawRows
from fastlvq.preprocessing.preprocessor import NUMBER, Preprocessor
from fastlvq.preprocessing.row_metadata import (
    apply_class_weight,
    as_groups,
    as_weights,
    drop_zero_weight_rows,
    has_weight,
)
from fastlvq.preprocessing.schema import Feature, FeatureKind
from fastlvq.preprocessing.subsampling import subsample_evenly
from fastlvq.preprocessing.targets import (
    ClassTarget,
    Target,
    as_labels,
    check_discrete_labels,
    encode_labels,
    find_classes,
)
from fastlvq.preprocessing.validation import (
    as_table,
    check_integer_precision,
    count_rows,
    match_table,
)

# A table of counts is expanded to at most about this many rows, which give rates to within 0.01.
_MAX_EXPANDED_ROWS = 10_000
# With fewer rows, `check_distribution_shift` cannot estimate a location and a scale, so it returns.
_MIN_SHIFT_CHECK_ROWS = 10
# The row count to which it subsamples the training rows and the validation rows.
_MAX_SHIFT_CHECK_ROWS = 500
# A feature has shifted if its medians differ by this multiple of its 10% to 90% range in training
# (2.5 standard deviations, if normal), or if that range grows or shrinks by this ratio.
_MAX_MEDIAN_SHIFT, _MAX_SCALE_RATIO = 1.0, 5.0


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The validated and preprocessed arguments of ``fit``.

    Attributes
    ----------
    preprocessor : Preprocessor
        Transforms the input table to `rows`.
    rows : ndarray
        All transformed rows.
    weights : ndarray or None
        Their ``sample_weight``, if given.
    dataset : Dataset
        The rows of nonzero weight, with their target.
    validation : Dataset or None
        The rows of ``X_val``.
    summary_rows : Dataset or None
        A sample of the raw rows for the `TrainingSummary`, if requested.
    support, costs
        The fields of a `Classifier`.
    """

    preprocessor: Preprocessor
    rows: Array
    weights: Array | None
    dataset: Dataset
    validation: Dataset | None = None
    summary_rows: Dataset | None = None
    support: Support = NO_SUPPORT
    costs: Array = field(default_factory=lambda: NO_COSTS)

    def expand_counts(self) -> Self:
        """Return the data with one row per observation, if it is a table of counts.

        Such a table has a row for each class of each cell, and the counts as weights. Holding out
        whole rows would validate on exactly the outcomes that training lacks.
        """
        dataset = self.dataset
        if self.weights is None or dataset.n_rows >= _MAX_EXPANDED_ROWS:
            return self
        counts = self.weights[has_weight(self.weights)]
        if len(counts) != dataset.n_rows:  # a class weight underflowed
            return self
        cells = find_duplicates(dataset.X).originals
        is_mixed = np.isin(cells, cells[dataset.y != dataset.y[cells]])
        fractions = counts / counts.max() / (counts / counts.max()).sum()
        if fractions[is_mixed].sum() <= 0.5:
            return self
        repeats = np.rint(np.minimum(counts, _MAX_EXPANDED_ROWS * fractions)).clip(1)
        (weights,) = drop_zero_weight_rows(dataset.get_row_weights() / repeats)
        rows = np.arange(dataset.n_rows).repeat(repeats.astype(np.intp))
        return replace(self, dataset=replace(dataset, weights=weights).select_rows(rows))

    def add_validation_set(
        self, X_val: Any, y_val: Any, class_weight: Any, estimator_name: str
    ) -> Self:
        """Return the data with `X_val` and `y_val` as its validation set, if they are given."""
        if (
            rows := transform_validation_rows(self.preprocessor, X_val, y_val, estimator_name)
        ) is None:
            return self
        classes = self.dataset.classes
        class_indices = encode_labels(as_labels(y_val, len(rows), "y_val"), classes, "y_val")
        weights = apply_class_weight(None, class_indices, classes, class_weight)
        validation = replace(
            self.dataset,
            X=rows,
            target=ClassTarget(class_indices, classes),
            weights=weights,
            groups=None,
        )
        # The validation rows may cover only a few classes, so compare with those classes only.
        row_indices = np.flatnonzero(np.isin(self.dataset.y, class_indices))
        check_distribution_shift(rows, self.dataset, row_indices, self.preprocessor)
        return replace(self, validation=validation)


def transform_validation_rows(
    preprocessor: Preprocessor, X_val: Any, y_val: Any, estimator_name: str
) -> Array | None:
    """Return the transformed rows of `X_val`, or None if neither it nor `y_val` is given."""
    if (X_val is None) != (y_val is None):
        raise ValueError("Only one of X_val and y_val is given. Pass both or neither.")
    if X_val is None:
        return None
    return preprocessor.transform_table(
        match_table(preprocessor.schema, estimator_name, X_val, "X_val")
    )


def prepare_labelled_data(
    X: Any,
    y: Any,
    preprocessor_fitter: PreprocessorFitter,
    sample_weight: Any = None,
    class_weight: Any = None,
    groups: Any = None,
    *,
    n_jobs: int | None,
    uses_distances: bool = True,
    keeps_classes: bool = False,
    keeps_summary_rows: bool = False,
    is_classifier: bool = False,
    costs: Any = None,
) -> TrainingData:
    """Return the training data of a classifier or an editor.

    With `uses_distances`, the rows are checked for underflow. With `keeps_classes`, classes whose
    rows all have weight 0 are included, as ensembles expect. With `is_classifier`, the support is
    fitted and `costs` are validated.
    """
    raw, sample_weights = read_raw_rows(X, sample_weight, uses_distances=uses_distances)
    all_labels = as_labels(y, len(raw.rows))
    weights, labels = drop_zero_weight_rows(sample_weights, all_labels)
    classes = find_classes(all_labels if keeps_classes else labels)
    if len(classes) < 2:
        raise ValueError(
            f"y contains only one class, {classes.tolist()[0]!r}. Pass at least two classes."
        )
    class_indices = encode_labels(labels, classes)
    check_discrete_labels(classes, class_indices)
    group_indices = None if groups is None else as_groups(groups, len(raw.rows))
    preprocessor, rows = fit_transform_rows(
        replace(raw, groups=group_indices),
        sample_weights,
        ClassTarget(class_indices, classes),
        preprocessor_fitter,
        n_jobs,
    )
    _, weighted_rows, row_indices = drop_zero_weight_rows(
        sample_weights, rows, np.arange(len(rows))
    )
    weights = apply_class_weight(weights, class_indices, classes, class_weight)
    weights, weighted_rows, class_indices, row_indices = drop_zero_weight_rows(
        weights, weighted_rows, class_indices, row_indices
    )
    dataset = Dataset(
        weighted_rows,
        raw.schema.n_bounds,
        ClassTarget(class_indices, classes),
        weights,
        None if group_indices is None else group_indices[row_indices],
    )
    summary_rows = (
        sample_summary_rows(dataset, raw.rows, row_indices) if keeps_summary_rows else None
    )
    data = TrainingData(preprocessor, rows, sample_weights, dataset, summary_rows=summary_rows)
    if not is_classifier:
        return data
    support = fit_support(preprocessor.schema, drop_zero_weight_rows(sample_weights, raw.rows)[1])
    return replace(data, support=support, costs=make_cost_matrix(costs, classes))


def prepare_unlabelled_data(
    X: Any, preprocessor_fitter: PreprocessorFitter, sample_weight: Any, n_jobs: int | None
) -> TrainingData:
    """Return the training data of a clusterer."""
    raw, sample_weights = read_raw_rows(X, sample_weight)
    preprocessor, rows = fit_transform_rows(raw, sample_weights, None, preprocessor_fitter, n_jobs)
    weights, weighted_rows = drop_zero_weight_rows(sample_weights, rows)
    return TrainingData(
        preprocessor,
        rows,
        sample_weights,
        Dataset(weighted_rows, raw.schema.n_bounds, None, weights),
    )


def read_raw_rows(
    X: Any, sample_weight: Any, *, uses_distances: bool = True, is_partial: bool = False
) -> tuple[RawRows, Array | None]:
    """Return all raw rows of the training table `X`, and their validated weights."""
    weights = None if sample_weight is None else as_weights(sample_weight, count_rows(X))
    row_mask = None if weights is None else has_weight(weights)
    table = as_table(X, row_mask=row_mask, is_partial=is_partial)
    (rows, has_missing), schema = table.read_rows(), table.schema
    check_integer_precision(X, table, rows)
    if uses_distances:
        table.check_underflow(rows)
    if has_missing:
        is_missing = np.isnan(rows).reshape(len(rows), schema.n_features, -1)
        is_missing = is_missing if row_mask is None else is_missing[row_mask]
        empty = np.flatnonzero(is_missing.any(axis=2).all(axis=0)).tolist()
        schema = schema.replace_features(dict.fromkeys(empty, Feature(FeatureKind.EMPTY)))
    return RawRows(schema, rows, has_missing), weights


def fit_transform_rows(
    raw: RawRows,
    weights: Array | None,
    target: Target | None,
    preprocessor_fitter: PreprocessorFitter,
    n_jobs: int | None,
) -> tuple[Preprocessor, Array]:
    """Fit a preprocessor on the rows of nonzero weight, and return it with all transformed rows.

    `target` covers the rows of nonzero weight only.
    """
    mask = None if weights is None else has_weight(weights)
    is_weighted = None if mask is None or mask.all() else mask
    training = replace(raw if is_weighted is None else raw.select_rows(is_weighted), target=target)
    training = encode_targets(training, drop_zero_weight_rows(weights)[0])
    preprocessor = preprocessor_fitter.fit(training, n_jobs)
    if is_weighted is None:
        return preprocessor, training.transform(preprocessor, n_jobs)
    rows = raw.transform(preprocessor, n_jobs)
    if training.target_encodings:
        rows = rows.copy()
        rows[is_weighted] = training.transform(preprocessor, n_jobs)
    return preprocessor, as_readonly_contiguous(rows)


def check_distribution_shift(
    rows: Array, training: Dataset, row_indices: Array, preprocessor: Preprocessor
) -> None:
    """Raise if most features of `rows` differ from those of ``training[row_indices]``."""
    if min(len(rows), len(row_indices)) < _MIN_SHIFT_CHECK_ROWS:
        return
    row_indices = row_indices[subsample_evenly(len(row_indices), _MAX_SHIFT_CHECK_ROWS)]
    training_rows = training.X[row_indices]
    validation_rows = rows[subsample_evenly(len(rows), _MAX_SHIFT_CHECK_ROWS)]
    is_numeric = (preprocessor.roles == NUMBER).repeat(training.n_bounds)
    # Skip columns with missing values, which trees encode as values above ``preprocessor.limit``.
    is_numeric &= np.vstack([training_rows, validation_rows]).max(axis=0) <= preprocessor.limit
    (low, median, high), (validation_low, validation_median, validation_high) = (
        np.quantile(rows[:, is_numeric].astype(float), [0.1, 0.5, 0.9], axis=0)
        for rows in (training_rows, validation_rows)
    )
    quantile_range, validation_quantile_range = high - low, validation_high - validation_low
    is_shifted = np.abs(validation_median - median) > _MAX_MEDIAN_SHIFT * quantile_range
    is_rescaled = (validation_quantile_range > _MAX_SCALE_RATIO * quantile_range) | (
        (validation_quantile_range > 0)
        & (_MAX_SCALE_RATIO * validation_quantile_range < quantile_range)
    )
    is_different = (is_shifted | is_rescaled)[quantile_range > 0]
    if 2 * is_different.sum() > len(is_different):
        raise ValueError(
            f"X_val has a different distribution from X: {is_different.sum()} of "
            f"{len(is_different)} compared columns differ in location or scale. Pass X_val in the "
            "same form as X. A Pipeline transforms X_val itself, so pass it raw rows."
        )
