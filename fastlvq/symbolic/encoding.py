"""Encode a symbolic table as a `Table` of intervals, which a `Preprocessor` takes like any other.

A column is described by a dict of its name, kind and domain. A column of sets, modal values or
histograms is *expanded* to one feature per key of its domain. Any other column is one feature.
"""

from collections.abc import Mapping, Set
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import get_pandas, is_pandas_series

from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.categories import MAX_ONE_HOT_CATEGORIES, format_cell
from fastlvq.preprocessing.columns import (
    Column,
    get_non_missing_cells,
    infer_kind_from_dtype,
    read_column,
)
from fastlvq.preprocessing.feature_inference import infer_feature
from fastlvq.preprocessing.frames import FrameAdapter, is_frame
from fastlvq.preprocessing.messages import warn_user
from fastlvq.preprocessing.schema import NUMERIC_FEATURE, Feature, FeatureKind, Schema
from fastlvq.preprocessing.table import Table, make_array_table
from fastlvq.symbolic.sparse_columns import read_category_weights, read_sparse_column

type SymbolicFeature = dict[str, Any]

MAX_CATEGORIES = 10_000
# In a shorter table, each row often has its own category, which is no sign of an identifier.
_MIN_IDENTIFIER_ROWS = 10
_UNEXPANDED_KINDS = {
    "interval": FeatureKind.NUMBER,
    "date": FeatureKind.DATE,
    "duration": FeatureKind.DURATION,
    "ordered": FeatureKind.ORDERED,
}
_KIND_NAMES = {kind: name for name, kind in _UNEXPANDED_KINDS.items()}


def _read_columns(frame: Any) -> list[Column]:
    return list(map(_restore_interval_dtype, FrameAdapter(frame).get_columns()))


def _restore_interval_dtype(column: Column) -> Column:
    """Convert a column of interval objects, as in a transposed pandas row, to interval dtype."""
    native = column.to_native()
    is_object_dtype = is_pandas_series(native) and native.dtype == object
    if is_object_dtype and get_pandas().api.types.infer_dtype(native.dropna()) == "interval":
        return nw.from_native(native.astype("interval"), series_only=True)
    return column


def _has_sets_or_dicts(column: Column) -> bool:
    if infer_kind_from_dtype(column) is not None:
        return False
    return any(
        issubclass(cell_type, Set | Mapping)
        for cell_type in set(map(type, get_non_missing_cells(column)))
    )


def infer_symbolic_features(
    X: Any, *, can_encode_targets: bool = False
) -> list[SymbolicFeature] | None:
    """Describe each column of `X`; return None unless it is a frame with categorical data.

    With `can_encode_targets`, also return None for a table without sets or dicts that needs a
    target encoding.
    """
    if not is_frame(X) or 0 in X.shape:
        return None
    if all(dtype.kind is FeatureKind.NUMBER for dtype in FrameAdapter(X).dtypes):
        return None
    columns = _read_columns(X)
    infer = partial(infer_feature, is_partial=X.shape[0] < _MIN_IDENTIFIER_ROWS)
    inferred = [None if _has_sets_or_dicts(column) else infer(column) for column in columns]
    if not any(feature is None or feature.has_codes for feature in inferred):
        return None
    if can_encode_targets and all(inferred) and any(map(_has_many_categories, inferred)):
        return None
    features = list(map(_describe_column, columns, inferred, strict=True))
    if not get_encoded_names(features):
        raise ValueError("X contains only identifiers and empty sets. Add other columns.")
    return features


def _has_many_categories(feature: Feature | None) -> bool:
    return (
        feature is not None and len(feature.hashes) > 0 and feature.n_codes > MAX_ONE_HOT_CATEGORIES
    )


def _describe_column(column: Column, inferred: Feature | None) -> SymbolicFeature:
    """Describe `column`, given the result of `infer_feature`, or None if it has sets or dicts."""
    if inferred is None or inferred.kind is FeatureKind.CATEGORY:
        entries = read_sparse_column(column)
        kind, keys = entries.kind or "modal", set(entries.keys)
        if inferred is not None and len(column) >= _MIN_IDENTIFIER_ROWS:
            keys = set(inferred.categories)
        if _has_many_categories(inferred):
            warn_user(
                f"Column {column.name!r} has over {MAX_ONE_HOT_CATEGORIES} categories, such as "
                f"{format_cell(entries.keys[0])}, and only {len(keys)} are frequent enough to be "
                "used in a symbolic table. Merge some, or write each as a set of one element."
            )
        if len(keys) > MAX_CATEGORIES:
            raise ValueError(
                f"Column {column.name!r} has over {MAX_CATEGORIES:,} categories. Merge some."
            )
        domain = sorted(keys, key=None if kind == "histogram" else repr)
    elif inferred.kind is FeatureKind.ORDERED:
        kind, domain = "ordered", inferred.categories
    else:
        table = make_array_table(_read_bounds(column, inferred), columns=[column.name])
        bounds, _ = table.read_rows()
        non_missing_bounds = bounds[~np.isnan(bounds).any(axis=1)]
        kind = _KIND_NAMES[inferred.kind]
        domain = (
            [float(non_missing_bounds.min()), float(non_missing_bounds.max())]
            if len(non_missing_bounds)
            else [0.0, 0.0]
        )
    description = {"name": column.name, "kind": kind, "domain": domain}
    if inferred is not None and inferred.time_zone is not None:
        description["time_zone"] = inferred.time_zone
    return description


def _read_bounds(column: Column, feature: Feature) -> Array:
    """Read the raw values of `column` as intervals of shape (n, 1, 2)."""
    vectors = read_column(column, feature)
    return np.stack([vectors[0], vectors[-1]], axis=1, dtype=np.float64)[:, None]


def _is_expanded(feature: SymbolicFeature) -> bool:
    return feature["kind"] not in _UNEXPANDED_KINDS


def _to_encoded_feature(feature: SymbolicFeature) -> Feature:
    """Return the `Feature` of each encoded column of the symbolic `feature`."""
    if feature["kind"] == "ordered":
        return Feature(FeatureKind.ORDERED, feature["domain"], len(feature["domain"]))
    kind = _UNEXPANDED_KINDS.get(feature["kind"], FeatureKind.NUMBER)
    return Feature(kind, time_zone=feature.get("time_zone"))


def get_plain_feature(feature: SymbolicFeature) -> Feature | None:
    """Return the `Feature` of a symbolic `feature` that is one encoded column, or else None."""
    return None if _is_expanded(feature) else _to_encoded_feature(feature)


def get_source_columns(features: list[SymbolicFeature]) -> Array:
    """Return the index of the source column of each encoded feature."""
    encoded_counts = [
        len(feature["domain"]) if _is_expanded(feature) else 1 for feature in features
    ]
    return np.arange(len(features)).repeat(encoded_counts)


def get_encoded_names(features: list[SymbolicFeature]) -> list[str]:
    """Return the name of each encoded feature."""
    return [
        f"{feature['name']}={key}" if _is_expanded(feature) else str(feature["name"])
        for feature in features
        for key in (feature["domain"] if _is_expanded(feature) else [None])
    ]


def make_encoded_schema(features: list[SymbolicFeature]) -> Schema:
    """Return the schema of the encoded table."""
    encoded = list(map(_to_encoded_feature, features))
    names, sources = get_encoded_names(features), get_source_columns(features).tolist()
    non_numeric_features = {
        j: encoded[source] for j, source in enumerate(sources) if encoded[source] != NUMERIC_FEATURE
    }
    return Schema(len(names), 2, np.dtype(np.float64), names, non_numeric_features)


def get_unit_ranges(features: list[SymbolicFeature]) -> tuple[Array, Array]:
    """Return the values of each encoded feature that are scaled to 0 and to 1."""

    def get_range(feature: SymbolicFeature) -> Any:
        if feature["kind"] == "ordered":
            return 0, max(len(feature["domain"]) - 1, 0)
        return (0, 1) if _is_expanded(feature) else feature["domain"]

    ranges = np.array(list(map(get_range, features)), np.float64)
    minima, maxima = ranges[get_source_columns(features)].T
    return minima, maxima


def encode_table(X: Any, features: list[SymbolicFeature], schema: Schema) -> Table:
    """Encode the frame `X`, whose columns are `features`, with their encoded `schema`."""
    names = [feature["name"] for feature in features]
    if not is_frame(X) or FrameAdapter(X).names != names:
        raise ValueError(
            f"X must be a data frame with the columns of the training table, in order: {names}."
        )
    if not X.shape[0]:
        raise ValueError(f"X has shape {X.shape}. It needs at least one row.")
    return Table(_EncodedRowSource(_read_columns(X), features, schema), schema)


class _EncodedRowSource:
    """A `RowSource` that encodes a range of a symbolic table's rows as an array."""

    def __init__(
        self, columns: list[Column], features: list[SymbolicFeature], schema: Schema
    ) -> None:
        self.columns, self.features, self.schema = columns, features, schema

    def __len__(self) -> int:
        return len(self.columns[0])

    def __getitem__(self, row_range: slice) -> Array:
        start, stop, _ = row_range.indices(len(self))
        # Allocate by the schema, not by the data, as kernels assume its shape without checking.
        rows, offset = np.full((stop - start, *self.schema.row_shape), np.nan), 0
        for column, feature in zip(self.columns, self.features, strict=True):
            values = _encode_column(column[start:stop], feature, start)
            rows[:, offset : offset + values.shape[1]] = values
            offset += values.shape[1]
        return rows


def _encode_column(column: Column, feature: SymbolicFeature, first_row: int) -> Array:
    """Return the encoded values of `column`, of shape (n, features, 1 or 2)."""
    if _is_expanded(feature):
        weights = read_category_weights(column, feature["kind"], feature["domain"], first_row)
        return weights[..., None]
    if _has_sets_or_dicts(column):
        raise ValueError(
            f"Column {column.name!r} held {feature['kind']} values in training, but now holds "
            "sets or dicts."
        )
    bounds = _read_bounds(column, _to_encoded_feature(feature))
    if not feature.get("is_divided"):
        return bounds
    # A model migrated from file version 1 stores rows that this formula min-max scaled. The
    # preprocessor rounds differently, so a training row would not be at distance 0 from its copy.
    minimum, maximum = feature["domain"]
    return (bounds - minimum) / (maximum - minimum or 1)
