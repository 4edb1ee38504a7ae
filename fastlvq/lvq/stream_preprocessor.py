"""Fit the preprocessor of a stream, and refit the features that its first chunk shows poorly.

A feature is *provisional* if the first chunk is small, or if the feature is constant or empty in
it; after ``fit``, if it was constant. The stream keeps the sorted values of such a feature, and so
no rows, until it has enough.
"""

from collections import Counter
from dataclasses import astuple, replace
from typing import Any, NamedTuple

import numpy as np

from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.model_selection.scaling import PreprocessorFitter
from fastlvq.model_selection.training_data import fit_transform_rows, read_raw_rows
from fastlvq.models.classifiers import NearestPrototypeModel
from fastlvq.models.clusters import QuantizerModel
from fastlvq.models.prototypes import Prototypes
from fastlvq.models.support import Support, fit_support
from fastlvq.preprocessing.categories import get_min_named_count
from fastlvq.preprocessing.category_keys import hash_key, make_key, to_category
from fastlvq.preprocessing.columns import Column, get_non_missing_cells, read_column
from fastlvq.preprocessing.feature_inference import infer_feature
from fastlvq.preprocessing.fitting import RawRows
from fastlvq.preprocessing.frames import FrameAdapter, is_frame
from fastlvq.preprocessing.inversion import invert_rows
from fastlvq.preprocessing.preprocessor import NUMBER, Preprocessor
from fastlvq.preprocessing.row_metadata import drop_zero_weight_rows
from fastlvq.preprocessing.scaling import MINMAX, SCALINGS, fit_identity
from fastlvq.preprocessing.schema import NUMERIC_FEATURE, UNKNOWN_CODE, Feature, FeatureKind, Schema
from fastlvq.preprocessing.table import Table
from fastlvq.preprocessing.targets import ClassTarget, as_labels, encode_labels, find_classes
from fastlvq.preprocessing.validation import count_rows

# With fewer rows in the first chunk, all features are provisional.
_MIN_FIRST_CHUNK_ROWS = 50
# A feature is final after this many rows, counted from the chunk in which it first varies.
_FINAL_ROWS = 200

# The sorted values of each provisional feature. Those of a category are hashes of its key.
type Samples = dict[int, Array]


class FirstChunk(NamedTuple):
    """The `raw` and the transformed `rows` of a stream's first chunk, and what they determine."""

    preprocessor: Preprocessor
    samples: Samples
    raw: Array
    rows: Array


class _Refit(NamedTuple):
    """A `preprocessor` whose features `changed` were fitted on `raw`, a table of their samples."""

    preprocessor: Preprocessor
    samples: Samples
    changed: list[int]
    raw: RawRows


def preprocess_first_chunk(
    X: Any, y: Any, sample_weight: Any, fitter: PreprocessorFitter
) -> FirstChunk:
    """Fit the preprocessor of a stream on its first chunk, which has no labels if `y` is None."""
    is_small = count_rows(X) < _MIN_FIRST_CHUNK_ROWS
    raw, weights = read_raw_rows(X, sample_weight, is_partial=is_small)
    target = None
    if is_small:
        # The range suits both a rare flag and features with a common unit, such as pixels.
        fitter = PreprocessorFitter(fitter.get_fixed_scaling(raw) or MINMAX)
    elif y is not None:
        _, labels = drop_zero_weight_rows(weights, as_labels(y, len(raw.rows)))
        classes = find_classes(labels)
        target = ClassTarget(encode_labels(labels, classes), classes)
    preprocessor, rows = fit_transform_rows(raw, weights, target, fitter, 1)
    _, learnt_rows = drop_zero_weight_rows(weights, raw.rows)
    samples = dict.fromkeys(_find_provisional(preprocessor, learnt_rows, is_small), np.empty(0))
    refit = _refit_preprocessor(preprocessor, samples, X, Table(raw.rows, raw.schema), weights)
    if refit and is_small:
        preprocessor = refit.preprocessor
        rows = preprocessor.transform_rows(raw.rows, raw.has_missing)
    return FirstChunk(preprocessor, refit.samples if refit else samples, raw.rows, rows)


def adapt_model[AnyModel: (NearestPrototypeModel, QuantizerModel)](
    model: AnyModel, X: Any, table: Table, weights: Array | None
) -> tuple[AnyModel, Table]:
    """Refit the provisional features of `model` with the chunk `X`, which was read as `table`.

    Return the model, and the chunk under its new schema.
    """
    old = model.preprocessor
    stream = model.get_stream() if isinstance(model, NearestPrototypeModel) else model.stream
    samples = {index: np.array([value]) for index, value in old.constant_features.items()}
    if not (refit := _refit_preprocessor(old, samples | stream.samples, X, table, weights)):
        return model, table
    schema = refit.preprocessor.schema
    table = Table(FrameAdapter(X).get_values(schema) if is_frame(X) else table.values, schema)
    changes: dict[str, Any] = {
        "preprocessor": refit.preprocessor,
        "codebook": _convert_prototypes(model.codebook, old, refit),
        "stream": replace(stream, samples=refit.samples),
    }
    if isinstance(model, NearestPrototypeModel) and model.support.table.size:
        changes["support"] = _convert_support(model.support, refit)
    return replace(model, **changes), table


def _find_provisional(preprocessor: Preprocessor, raw: Array, is_small: bool) -> list[int]:
    schema, is_scaled = preprocessor.schema, SCALINGS[preprocessor.scaling].fit is not fit_identity
    values = raw.reshape(len(raw), schema.n_features, -1)
    is_poor = is_small | ~(np.fmin.reduce(values, (0, 2)) < np.fmax.reduce(values, (0, 2)))
    return [
        index
        for index in np.flatnonzero(is_poor).tolist()
        if (
            is_scaled or schema.get_feature(index).kind in (FeatureKind.CATEGORY, FeatureKind.EMPTY)
        )
        and not len(schema.get_feature(index).hashes)
    ]


def _refit_preprocessor(
    preprocessor: Preprocessor, samples: Samples, X: Any, table: Table, weights: Array | None
) -> _Refit | None:
    """Add the chunk `X`, read as `table`, to `samples`, and refit. Return None if none changes."""
    if not samples:
        return None
    schema, features, merged = preprocessor.schema, {}, {}
    _, row_indices = drop_zero_weight_rows(weights, np.arange(len(table)))
    frame = FrameAdapter(X) if is_frame(X) else None
    raw = None if frame else table.read_rows()[0].reshape(len(table), schema.n_features, -1)
    for index, sample in samples.items():
        feature = schema.get_feature(index)
        if frame:
            feature, values = _read_column(frame.get_columns()[index][row_indices], feature, sample)
        elif raw is not None and feature.kind is not FeatureKind.CATEGORY:
            values = raw[row_indices, index].ravel()
            is_filled = feature.kind is FeatureKind.EMPTY and not np.isnan(values).all()
            feature = NUMERIC_FEATURE if is_filled else feature
        else:  # an array has no text for new categories
            continue
        values = np.sort(np.append(sample, values))
        if _is_constant(values):
            values = np.unique(values)
        if feature != schema.get_feature(index) or not np.array_equal(values, sample, True):
            features[index], merged[index] = feature, values
    if not merged:
        return None
    changed, schema = sorted(merged), schema.replace_features(features)
    sampled = _make_sampled_rows(schema, changed, merged)
    final_size = _FINAL_ROWS * schema.n_bounds
    samples = {j: values for j, values in (samples | merged).items() if len(values) < final_size}
    return _Refit(
        _replace_outputs(preprocessor, schema, changed, sampled), samples, changed, sampled
    )


def _is_constant(sorted_values: Array) -> bool:
    return not np.fmax.reduce(sorted_values) > sorted_values[0]


def _hash_category(category: Any) -> float:
    """Return the bits of the category's hash that a float holds, or NaN if it is blank."""
    key = make_key(category)
    return np.nan if key is None else float(hash_key(key) >> 11)


def _read_column(column: Column, feature: Feature, sample: Array) -> tuple[Feature, Array]:
    """Return `feature` with the kind and the categories that `column` adds, and its values."""
    cells = get_non_missing_cells(column) if feature.kind is not FeatureKind.NUMBER else []
    if feature.kind is FeatureKind.EMPTY and any(
        make_key(to_category(c)) is not None for c in cells
    ):
        feature = infer_feature(column, is_partial=True)
    if feature.kind is not FeatureKind.CATEGORY:
        return feature, np.concatenate(read_column(column, feature), dtype=np.float64)
    categories = {cell: to_category(cell) for cell in dict.fromkeys(cells)}
    hashes = {cell: _hash_category(category) for cell, category in categories.items()}
    values = np.array([*map(hashes.__getitem__, cells), *[np.nan] * (len(column) - len(cells))])
    counts = Counter(value for value in [*sample.tolist(), *values.tolist()] if value == value)
    min_count, known = (
        get_min_named_count(counts.values()),
        set(map(_hash_category, feature.categories)),
    )
    added = {
        digest: categories[cell]
        for cell, digest in hashes.items()
        if counts[digest] >= min_count and digest not in known
    }
    named = [*feature.categories, *added.values()]
    return Feature(feature.kind, named, len(named), unknown_fraction=1.0), values


def _make_sampled_rows(schema: Schema, indices: list[int], samples: Samples) -> RawRows:
    """Return a table of the features at `indices` whose columns are distributed as `samples`."""
    levels = (np.arange(n_rows := max(map(len, samples.values()))) + 0.5) / n_rows
    columns, features = [], {}
    for position, index in enumerate(indices):
        feature = features[position] = schema.get_feature(index)
        values = samples[index][(levels * len(samples[index])).astype(np.intp)]
        if feature.kind is FeatureKind.CATEGORY:
            codes = np.where(np.isnan(values), np.nan, UNKNOWN_CODE)
            for code, category in enumerate(feature.categories):
                codes[values == _hash_category(category)] = code
            values = codes
        columns += [values] * schema.n_bounds
    rows = as_readonly_contiguous(np.column_stack(columns), schema.dtype)
    sampled_schema = Schema(len(indices), schema.n_bounds, schema.dtype).replace_features(features)
    return RawRows(sampled_schema, rows, bool(np.isnan(rows).any()))


def _replace_outputs(
    preprocessor: Preprocessor, schema: Schema, changed: list[int], sampled: RawRows
) -> Preprocessor:
    """Return `preprocessor` with `schema`, and with the features `changed` fitted on `sampled`."""
    fitted = sampled.fit_preprocessor(SCALINGS[preprocessor.scaling])
    transforms, slopes = fitted.transforms, fitted.transforms.slopes
    # A constant feature keeps its units, so that prototypes from `init` keep their values.
    is_constant = (fitted.roles == NUMBER) & ~slopes.any(axis=1)
    is_constant &= ~np.isin(fitted.sources, sampled.schema.find_features(FeatureKind.EMPTY))
    transforms = transforms._replace(slopes=np.where(is_constant[:, None], 1.0, slopes))
    kept = preprocessor.select_outputs(~np.isin(preprocessor.sources, changed))
    return replace(
        kept.add_outputs(
            np.take(changed, fitted.sources), fitted.roles, transforms, fitted.encodings
        ),
        schema=schema,
        had_missing=preprocessor.had_missing or sampled.has_missing,
    )


def _convert_prototypes(prototypes: Prototypes, old: Preprocessor, refit: _Refit) -> Prototypes:
    """Return the `prototypes` in the space of ``refit.preprocessor``, given the `old` one."""
    new, n_prototypes = refit.preprocessor, len(prototypes.labels)
    raw = as_readonly_contiguous(invert_rows(old, prototypes.vectors, restores_missing=True))
    vectors = new.transform_rows(raw, True).reshape(n_prototypes, len(new.sources), -1).copy()
    old_outputs = {key: output for output, key in enumerate(_list_output_keys(old))}
    origins = np.array([old_outputs.get(key, -1) for key in _list_output_keys(new)])
    is_copied = (origins >= 0) & (new.is_indicator | ~np.isin(new.sources, refit.changed))
    old_vectors = prototypes.vectors.reshape(n_prototypes, len(old.sources), -1)
    vectors[:, is_copied] = old_vectors[:, origins[is_copied]]

    def select_columns(array: Array, default: float) -> Array:
        return np.where(origins >= 0, array.take(origins, axis=1), default) if array.size else array

    return replace(
        prototypes,
        vectors=vectors.reshape(n_prototypes, -1),
        relevances=select_columns(prototypes.relevances, 1),
        variances=select_columns(prototypes.variances, 0),
    )


def _list_output_keys(preprocessor: Preprocessor) -> list[tuple[int, int, str]]:
    encodings, pairs = (
        preprocessor.encodings,
        zip(preprocessor.sources, preprocessor.roles, strict=True),
    )
    return [
        (source, role, encodings[output].label if output in encodings else "")
        for output, (source, role) in enumerate(pairs)
    ]


def _convert_support(support: Support, refit: _Refit) -> Support:
    """Return `support` with the columns of the features ``refit.changed`` fitted again."""
    n_bounds = refit.raw.schema.n_bounds
    columns = (np.array(refit.changed)[:, None] * n_bounds + np.arange(n_bounds)).ravel()
    fitted = fit_support(refit.raw.schema, refit.raw.rows)
    arrays = astuple(support)  # copies
    for array, fitted_array in zip(arrays, astuple(fitted), strict=True):
        array[:, columns] = fitted_array
    return Support(*arrays)
