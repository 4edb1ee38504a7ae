"""Read interval bounds from the columns of any data frame that narwhals supports."""

from collections.abc import Collection, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe

from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.columns import (
    Column,
    get_native_dtype,
    infer_kind_from_dtype,
    is_interval_column,
    read_column,
)
from fastlvq.preprocessing.frames import check_unique_names
from fastlvq.preprocessing.schema import NUMERIC_FEATURE, Feature, FeatureKind
from fastlvq.symbolic.cells import parse_cells
from fastlvq.symbolic.pairing import find_bound_column_pairs


def get_frame_columns(data: Any, name: str) -> list[Column] | None:
    """Return the columns of `data`, or None if it is not a data frame."""
    if is_pandas_dataframe(data):  # pandas allows duplicate names, which narwhals frames reject
        return [nw.from_native(column, series_only=True) for _, column in data.items()]
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"{name} is a lazy frame. Collect or compute it first.")
    if not isinstance(frame, nw.DataFrame):
        return None
    return list(map(frame.get_column, frame.columns))


def is_numeric_column(column: Column) -> bool:
    """Return whether `column` has a real numeric or boolean dtype."""
    if is_interval_column(column):
        return False
    if column.dtype == nw.Unknown:  # such as sparse numbers, or only nulls
        return column.head(1).to_numpy().dtype.kind in "fiub"
    return infer_kind_from_dtype(column) is FeatureKind.NUMBER


def _read_numbers(column: Column) -> Array:
    """Read a numeric `column`, with NaN for missing values."""
    message = (
        f"Column {column.name!r} holds {get_native_dtype(column)}, not numbers. Convert or drop it."
    )
    # Temporal columns are rejected because an array of floats cannot record that it holds dates.
    if is_interval_column(column) or column.dtype.is_temporal() or column.dtype.is_nested():
        raise ValueError(message)
    try:
        return read_column(column, NUMERIC_FEATURE)[0]
    except (ValueError, TypeError) as error:
        raise ValueError(message) from error


def _stack_columns(arrays: list[Array]) -> Array:
    all_float32 = all(array.dtype == np.float32 for array in arrays)
    return np.stack(arrays, axis=1, dtype=np.float32 if all_float32 else np.float64)


def _read_column_bounds(column: Column, *, known_intervals: bool = False) -> Array:
    """Read the (n, 2) bounds of one column of intervals, numbers or text."""
    if is_interval_column(column):
        return _stack_columns(
            read_column(column, Feature(infer_kind_from_dtype(column) or FeatureKind.NUMBER))
        )
    if is_numeric_column(column):
        return _stack_columns([_read_numbers(column)] * 2)
    # In pandas, booleans with a missing value have object dtype.
    texts = [
        "" if is_missing else str(int(cell) if isinstance(cell, bool) else cell).strip()
        for cell, is_missing in zip(column.to_list(), column.is_null().to_list(), strict=True)
    ]
    return parse_cells(texts, column.name, known_intervals=known_intervals)


def read_values_by_position(columns: list[Column]) -> Array:
    """Read `columns` as a numeric matrix, or as (n, p, 2) bounds if any contains intervals."""
    if any(map(is_interval_column, columns)):
        return _stack_columns([_read_column_bounds(column) for column in columns])
    return _stack_columns([_read_numbers(column) for column in columns])


def _infer_pairs(columns: list[Column], known_intervals: Collection[Any]) -> dict[Any, Any]:
    """Infer pairs of bounds from the column names. A column of intervals is never one bound."""
    candidates = [
        column.name
        for column in columns
        if not is_interval_column(column)
        and (is_numeric_column(column) or column.name not in known_intervals)
    ]
    pairs = find_bound_column_pairs(candidates)
    if not pairs and all(map(is_numeric_column, columns)):
        raise ValueError(
            "No column names pair up as bounds. Pass pairs={feature: (lower, upper)}, or a "
            "layout to take the columns by position."
        )
    return pairs


def read_bounds_by_name(
    columns: list[Column],
    pairs: Mapping[Any, tuple[Any, Any]] | None,
    known_intervals: Collection[Any],
) -> tuple[Array, list[Any]]:
    """Return the bounds and the names of the features, ordered by their first column."""
    check_unique_names(column.name for column in columns)
    column_by_name = {column.name: column for column in columns}
    if unknown := [name for name in known_intervals if name not in column_by_name]:
        raise ValueError(f"intervals names the column {unknown[0]!r}, which data does not have.")
    if pairs is None:
        pairs = _infer_pairs(columns, known_intervals)
    feature_by_column = {column: feature for feature, pair in pairs.items() for column in pair}
    unknown = [name for name in feature_by_column if name not in column_by_name]
    if unknown or any(len(pair) != 2 for pair in pairs.values()):
        raise ValueError(
            f"pairs must map each feature to two columns of the frame; unknown: {unknown}."
        )
    if conflicts := (column_by_name.keys() - feature_by_column.keys()) & pairs.keys():
        raise ValueError(
            f"Column {conflicts.pop()!r} has the name of a pair of bounds. Rename or drop it."
        )
    feature_names = list(
        dict.fromkeys([*(feature_by_column.get(name, name) for name in column_by_name), *pairs])
    )
    bounds = [
        _stack_columns([_read_numbers(column_by_name[bound_name]) for bound_name in pairs[name]])
        if name in pairs
        else _read_column_bounds(column_by_name[name], known_intervals=name in known_intervals)
        for name in feature_names
    ]
    return _stack_columns(bounds), feature_names
