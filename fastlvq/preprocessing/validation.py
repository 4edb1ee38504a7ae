"""Convert the argument ``X`` to a `Table`, validating only its shape, names and types."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.categories import check_raw_codes
from fastlvq.preprocessing.columns import to_seconds
from fastlvq.preprocessing.frames import FrameAdapter, is_frame
from fastlvq.preprocessing.messages import warn_user
from fastlvq.preprocessing.schema import Feature, FeatureKind, Schema, are_feature_names
from fastlvq.preprocessing.table import DATA_KIND_NAMES, RawRowArray, Table, make_array_table
from fastlvq.preprocessing.time_zones import NAIVE

# A sparse matrix is densified up to this many cells: 2 GiB in float64.
MAX_SPARSE_CELLS = 2**28
_TEMPORAL_FEATURES = {
    "M": Feature(FeatureKind.DATE, time_zone=NAIVE),
    "m": Feature(FeatureKind.DURATION),
}
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def as_table(
    X: Any, name: str = "X", row_mask: Array | None = None, *, is_partial: bool = False
) -> Table:
    """Convert `X` to a table with an inferred schema.

    Categories are inferred from the rows selected by the boolean `row_mask`, if it is given. If
    `X` `is_partial`, more rows will follow.
    """
    if is_frame(X):
        frame = _validate_frame(X, name)
        schema = frame.infer_schema(row_mask, is_partial=is_partial)
        return Table(frame.get_values(schema), schema, name)
    values, temporal_feature = _validate_array(X, name)
    table = make_array_table(values, name, getattr(X, "columns", None))
    if temporal_feature:
        features = dict.fromkeys(range(values.shape[1]), temporal_feature)
        table.schema = replace(table.schema, non_numeric_features=features)
    return table


def match_table(schema: Schema, estimator_name: str, X: Any, name: str = "X") -> Table:
    """Convert `X` to a table with the `schema` that the estimator was fitted on.

    An array is interpreted as raw rows, with category codes in the categorical features.
    """
    if is_frame(X):
        frame = _validate_frame(X, name)
        _check_bound_count(schema, estimator_name, name, frame.n_bounds)
        if frame.names != schema.columns:
            _check_columns(
                schema, estimator_name, name, frame.get_column_labels(), len(frame.names)
            )
        return Table(frame.get_values(schema), schema, name)
    values, temporal_feature = _validate_array(X, name)
    _check_bound_count(schema, estimator_name, name, values.ndim - 1)
    columns = getattr(X, "columns", None)
    if columns != schema.columns or values.shape[1] != schema.n_features:
        _check_columns(schema, estimator_name, name, columns, values.shape[1])
    if temporal_feature and not all(
        feature.kind is FeatureKind.EMPTY
        or (feature.kind is temporal_feature.kind and feature.time_zone in (None, NAIVE))
        for feature in map(schema.get_feature, range(schema.n_features))
    ):
        raise ValueError(
            f"{name} holds {temporal_feature.kind.value}, but {estimator_name} was fitted on "
            "other types, or with a time zone. Pass a data frame of the types used in training."
        )
    for index, feature in schema.non_numeric_features.items():
        if feature.has_numeric_categories and not isinstance(X, RawRowArray):
            label = index if schema.columns is None else schema.columns[index]
            check_raw_codes(values[:, index], feature, label)
    return Table(values, schema, name)


def as_prototype_table(schema: Schema, vectors: Any, name: str) -> Table:
    """Convert `vectors` to a table with the given `schema`, without requiring column names."""
    table = as_table(vectors, name, is_partial=True)
    inferred = table.schema
    if (inferred.n_bounds, inferred.n_features) != (schema.n_bounds, schema.n_features):
        raise ValueError(
            f"{name} has shape {(len(table), *inferred.row_shape)}, but X holds "
            f"{DATA_KIND_NAMES[schema.n_bounds]} with p={schema.n_features}. The initial vectors "
            "must have the same shape as the rows of X."
        )
    if not (is_frame(vectors) or inferred.non_numeric_features or inferred.columns):
        return Table(table.values, schema, name)  # raw rows, by definition
    if inferred.names and schema.names:
        return match_table(schema, "the model", vectors, name)
    return match_table(replace(schema, columns=inferred.columns), "the model", vectors, name)


def check_integer_precision(X: Any, table: Table, rows: Array) -> None:
    """Raise if distinct integers in a column of `X` are equal in its raw `rows`."""
    schema = table.schema
    if is_frame(X):
        frame = FrameAdapter(X)
        indices = [j for j, dtype in enumerate(frame.dtypes) if dtype.may_lose_digits]
    else:
        values = table.values
        is_integer = isinstance(values, np.ndarray) and values.dtype in (np.int64, np.uint64)
        indices = list(range(schema.n_features)) if is_integer else []
    if not indices or not max(np.fmax.reduce(rows, None), -np.fmin.reduce(rows, None)) >= 2**53:
        return
    for index in indices:
        floats = rows[:, index * schema.n_bounds]
        if not (is_large := np.abs(floats) >= 2**53).any():
            continue
        if is_frame(X):
            cells = frame.get_columns()[index][np.flatnonzero(is_large)].to_list()
        else:
            cells = table.values[:].reshape(rows.shape)[is_large, index * schema.n_bounds].tolist()
        if len(set(cells)) > len(np.unique(floats[is_large])):
            label = index if schema.columns is None else schema.columns[index]
            raise ValueError(
                f"Column {label!r} holds integers such as {cells[0]}, which float64 cannot tell "
                "apart. Subtract their minimum, or drop the column if it is an identifier."
            )


def count_rows(X: Any) -> int:
    """Return the number of rows of any `X` that `as_table` accepts."""
    if isinstance(X, list | tuple):
        return len(X)
    return int(X.shape[0] if getattr(X, "shape", ()) else len(_validate_array(X, "X")[0]))


def take_rows(X: Any, rows: Array) -> Any:
    """Select the indices `rows` from a table or a vector, preserving its container type."""
    if sparse.issparse(X):
        return X.tocsr()[rows].asformat(X.format)
    wrapped = nw.from_native(X, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.DataFrame | nw.Series):
        return wrapped[rows].to_native()
    return [X[row] for row in rows] if isinstance(X, list | tuple) else np.asanyarray(X)[rows]


def _validate_frame(X: Any, name: str) -> FrameAdapter:
    if 0 in X.shape:
        raise ValueError(
            f"{name} has shape {X.shape}. It needs at least one row and one column. If it was read "
            "from a file, check the separator and the header."
        )
    return FrameAdapter(X)


def _validate_array(X: Any, name: str) -> tuple[Array, Feature | None]:
    """Return a non-frame `X` as numbers, and its `Feature` if it is temporal, or else None."""
    is_numeric_array = (
        type(X) is np.ndarray and X.dtype.kind in "fiub" and X.ndim >= 2 and X.size > 0
    )
    temporal_feature = None
    if not is_numeric_array:
        if isinstance(X, np.ndarray) and (temporal_feature := _TEMPORAL_FEATURES.get(X.dtype.kind)):
            X = to_seconds(X)
        X = _as_floats(X, name)
    if X.shape[2:] not in ((), (2,)) or not X.size:
        raise ValueError(
            f"{name} has shape {X.shape}. Pass {DATA_KIND_NAMES[1]}, or {DATA_KIND_NAMES[2]}, "
            "lower bound first."
        )
    return X, temporal_feature


def _as_floats(X: Any, name: str) -> Array:
    """Convert nested lists or a sparse, masked or object array to floats, with NaN if missing."""
    if hasattr(X, "collect") or (hasattr(X, "compute") and hasattr(X, "columns")):
        raise TypeError(f"{name} is a lazy frame. Collect it, or see fastlvq.distributed.")
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        raise ValueError(
            f"{name} is a list of dicts. Make a data frame of it, as with pandas.DataFrame({name})."
        )
    if sparse.issparse(X):
        X = _to_dense(X, name)
    if np.ma.is_masked(X):
        X = X.astype(_FLOAT32 if X.dtype == _FLOAT32 else _FLOAT64).filled(np.nan)
    try:
        return check_array(
            X, dtype=[_FLOAT64, _FLOAT32], allow_nd=True, ensure_all_finite=False, input_name=name
        )
    except ValueError as error:
        if "could not convert string" not in str(error):
            raise
        raise ValueError(
            f"{name} is an array that holds text ({error}). Pass a data frame, in which each "
            "column has a separate dtype."
        ) from error


def _to_dense(matrix: Any, name: str) -> Array:
    if np.prod(matrix.shape, dtype=float) > MAX_SPARSE_CELLS:
        raise ValueError(
            f"{name} is a sparse matrix of shape {matrix.shape}, above the limit of "
            f"{MAX_SPARSE_CELLS:,} cells when densified. Pass a data frame with categorical "
            "columns, or reduce the dimensionality first, for example with TruncatedSVD."
        )
    return matrix.toarray()


def _check_bound_count(schema: Schema, estimator_name: str, name: str, n_bounds: int) -> None:
    if n_bounds != schema.n_bounds:
        hint = (
            f"Pair its columns with as_intervals({name})."
            if n_bounds == 1
            else "Fit a model on intervals instead."
        )
        raise ValueError(
            f"{name} holds {DATA_KIND_NAMES[n_bounds]}, but {estimator_name} was fitted on "
            f"{DATA_KIND_NAMES[schema.n_bounds]}. {hint}"
        )


def _check_columns(
    schema: Schema, estimator_name: str, name: str, columns: list[Any] | None, n_columns: int
) -> None:
    """Raise if `columns` differ from those in training, in wording that scikit-learn tests for."""
    expected, has_names = schema.columns, are_feature_names(columns)
    if columns and expected and has_names == are_feature_names(expected) and columns != expected:
        raise ValueError(
            "The feature names should match those that were passed during fit. "
            f"{name} {_describe_difference(columns, expected)}: {_format_labels(expected)}."
        )
    if n_columns != schema.n_features:
        raise ValueError(
            f"{name} has {n_columns} features, but {estimator_name} is expecting "
            f"{schema.n_features} features as input. Pass the columns used in training."
        )
    if has_names and not schema.names:
        message = f"{name} has feature names, but {estimator_name} was fitted without feature names"
        warn_user(message)
    elif schema.names and not has_names:
        message = (
            f"{name} does not have valid feature names, but {estimator_name} was fitted with "
            "feature names"
        )
        warn_user(message)


def _describe_difference(columns: list[Any], expected: list[Any]) -> str:
    """Describe the first difference between `columns` and `expected`, and how to correct it."""
    given_set, expected_set = set(columns), set(expected)
    hint = "Pass the columns used in training"
    if missing := [label for label in expected if label not in given_set]:
        return f"lacks the column {missing[0]!r}. {hint}"
    if unseen := [label for label in columns if label not in expected_set]:
        return f"has a new column {unseen[0]!r}. {hint}"
    pairs = zip(columns, expected, strict=False)
    moved = next((label for label, expected_label in pairs if label != expected_label), columns[-1])
    hint = "Put the columns in the same order as in training"
    return f"has the column {moved!r} at a different index. {hint}"


def _format_labels(labels: list[Any]) -> str:
    return ", ".join(map(repr, labels[:10])) + (", and so on" if len(labels) > 10 else "")
