"""Summarize the training rows of a classifier: win counts, typical values and importances."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastlvq.inspection.descriptions import describe_rows
from fastlvq.inspection.margins import decompose_margin_changes
from fastlvq.inspection.shapley import compute_log_odds, compute_shapley_values, make_plan
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.classifiers import ClassifierModel
from fastlvq.models.summary import LazySummary, TrainingSummary
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.table import wrap_raw_rows

# Importances are means over this many blocks of rows, each with its own references and walks.
_N_BLOCKS, _WALKS_PER_BLOCK = 4, 16
# The hybrids times their coordinates in all blocks. That sets the rows of a block, within limits.
_HYBRID_VALUES, _MIN_BLOCK_ROWS, _MAX_BLOCK_ROWS = 10**7, 4, 100
# The cost of a Shapley value grows with the feature count. Past this, it would delay saving.
_MAX_SHAPLEY_FEATURES = 256
_DECOMPOSED_ROWS = 500


def compute_importances(model: ClassifierModel[Any], raw: Array) -> Array:
    """Return the fractions of the mean absolute contributions to the predictions of `raw` rows."""
    n_features = model.preprocessor.schema.n_features
    uniform, rng = np.full(n_features, 1 / n_features), np.random.default_rng(0)
    if len(np.unique(model.codebook.labels)) < 2:
        return uniform
    compute = _sum_shapley_values if n_features <= _MAX_SHAPLEY_FEATURES else _sum_margin_changes
    with np.errstate(over="ignore", invalid="ignore"):
        totals = np.nan_to_num(compute(model, raw[rng.permutation(len(raw))]), posinf=0)
    return totals / totals.sum() if totals.any() else uniform


def _sum_shapley_values(model: ClassifierModel[Any], raw: Array) -> Array:
    schema, references = model.preprocessor.schema, model.get_reference_rows()
    row_values = _WALKS_PER_BLOCK * schema.n_features * model.preprocessor.n_coordinates
    n_rows = np.clip(_HYBRID_VALUES // (_N_BLOCKS * row_values), _MIN_BLOCK_ROWS, _MAX_BLOCK_ROWS)
    features, totals = np.arange(schema.n_features).repeat(schema.n_bounds), 0

    def compute_outputs(targets: Array, hybrids: Array, rows: Array) -> Array:
        return compute_log_odds(
            model.predict_proba(wrap_raw_rows(hybrids, schema), 1), targets[rows]
        )

    for block, rows in enumerate(
        np.array_split(raw[: _N_BLOCKS * n_rows], min(_N_BLOCKS, len(raw)))
    ):
        indices = block * _WALKS_PER_BLOCK + np.arange(_WALKS_PER_BLOCK)
        block_references = references.take(indices, axis=0, mode="wrap")
        plan = make_plan(block_references, features, schema.n_features, _WALKS_PER_BLOCK, block)
        targets = model.predict_raw_rows(as_readonly_contiguous(rows), bool(np.isnan(rows).any()))
        contributions, _ = compute_shapley_values(rows, plan, partial(compute_outputs, targets))
        totals += np.abs(contributions).sum(axis=0)
    return np.asarray(totals)


def _sum_margin_changes(model: ClassifierModel[Any], raw: Array) -> Array:
    """Approximate the contributions in one pass, with each row's two prototypes held fixed."""
    preprocessor = model.preprocessor
    X = preprocessor.transform_rows(as_readonly_contiguous(raw[:_DECOMPOSED_ROWS]), True)
    terms = decompose_margin_changes(model.codebook, X, np.roll(X, 1, axis=0))
    sources = preprocessor.sources.repeat(preprocessor.schema.n_bounds)
    starts = np.flatnonzero(np.diff(sources, prepend=-1))
    totals = np.abs(np.add.reduceat(terms, starts, axis=1)).sum(axis=0)
    return np.bincount(sources[starts], totals, preprocessor.schema.n_features)


def attach_summary[AnyClassifier: ClassifierModel[Any]](
    model: AnyClassifier, raw: Dataset | None, n_rows: int
) -> AnyClassifier:
    """Return `model` with a lazy summary of `raw`, a subsample of its `n_rows` training rows."""
    if raw is None:
        return model
    return replace(model, lazy_summary=LazySummary(partial(compute_summary, model, raw, n_rows)))


def get_summary(model: ClassifierModel[Any]) -> TrainingSummary:
    """Return the training summary. A streamed model has none, so summarize its prototypes."""
    if model.lazy_summary is not None:
        return model.lazy_summary.summary
    if not model.has_typicality:
        raise AttributeError(
            "This model was saved without the statistics of its training rows, in file format "
            "version 1. Fit it again."
        )
    positions = model.codebook.positions
    unknown = np.full(len(positions), np.nan)
    importances = compute_importances(model, model.input_space_prototypes.vectors)
    means, deviations = positions.mean(axis=0, dtype=float), positions.std(axis=0, dtype=float)
    return TrainingSummary(unknown, unknown, importances, means, deviations)


def compute_summary(model: ClassifierModel[Any], raw: Dataset, n_rows: int) -> TrainingSummary:
    """Return the statistics of the `raw` rows, with the win counts scaled to `n_rows` rows."""
    preprocessor = model.preprocessor
    X = preprocessor.transform_rows(raw.X, preprocessor.had_missing)
    winners = model.codebook.find_winners(X)
    rows_won, purity = count_wins(model, winners, raw.y)
    return TrainingSummary(
        np.rint(rows_won * (n_rows / raw.n_rows)),
        purity,
        compute_importances(model, raw.X),
        X.mean(axis=0, dtype=float),
        X.std(axis=0, dtype=float),
        *describe_rows(preprocessor.schema, raw.X, winners, len(rows_won)),
        rows_won,
    )


def count_wins(model: ClassifierModel[Any], winners: Array, y: Array) -> tuple[Array, Array]:
    """Return each prototype's win count, and its purity, which is NaN if it wins no row."""
    labels = model.codebook.labels
    rows_won = np.bincount(winners, minlength=len(labels))
    n_correct = np.bincount(winners, labels[winners] == y, len(labels))
    return rows_won, np.where(rows_won > 0, n_correct / np.maximum(rows_won, 1), np.nan)
