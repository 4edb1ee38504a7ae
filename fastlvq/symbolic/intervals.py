"""Conversion to the ``(n, p, 2)`` layout of intervals."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.columns import Column
from fastlvq.preprocessing.constraints import allow_options, check_parameter
from fastlvq.preprocessing.named_intervals import attach_column_names
from fastlvq.preprocessing.table import Table, make_array_table
from fastlvq.preprocessing.validation import as_table
from fastlvq.symbolic.columns import (
    get_frame_columns,
    is_numeric_column,
    read_bounds_by_name,
    read_values_by_position,
)


def as_intervals(
    data: Any,
    *,
    pairs: Mapping[Any, tuple[Any, Any]] | None = None,
    intervals: Iterable[Any] | bool = False,
    layout: Literal["pairs", "halves", "points"] | None = None,
    inverted: Literal["raise", "swap"] = "raise",
) -> Array:
    """Convert data to validated intervals.

    Parameters
    ----------
    data : array-like or data frame
        A matrix of bounds, an array of shape (n, p, 2), or a data frame of pandas, polars or
        another library that narwhals supports. A frame may mix ``pandas.Interval`` columns, cells
        such as ``[1, 2]`` and ``[1 : 2]``, columns paired by name such as ``t_min`` and ``t_max``
        or ``rainMin`` and ``rainMax``, and plain numbers, which get width 0.
        Ambiguous input raises a ValueError; see docs/symbolic.md.
    pairs : mapping from feature name to (lower column, upper column), optional
        The pairs of a data frame, instead of those inferred from its column names.
    intervals : list of column names or bool, default=False
        The text columns that are known to hold intervals, or True for all of them. Without it,
        a column of cells such as ``12,50`` or ``12:30`` is rejected, as it may be prices or times.
    layout : {"pairs", "halves", "points"}, optional
        Take the columns by position: lower and upper bound side by side, which is the default
        without column names; all lower bounds, then all upper bounds; or each column as an
        interval of width 0.
    inverted : {"raise", "swap"}, default="raise"
        What to do where a lower bound is above its upper bound.

    Returns
    -------
    ndarray of shape (n, p, 2)
        A new array, lower bound first. It is float32 if `data` is, and float64 otherwise.
        It carries the feature names, as ``columns``, to a model fitted on it.
        An interval that lacks either bound is a missing value, and has NaN for both.

    Examples
    --------
    >>> as_intervals([[1, 2, 30, 40]]).tolist()
    [[[1.0, 2.0], [30.0, 40.0]]]
    """
    check_parameter("layout", layout, allow_options(None, "pairs", "halves", "points"))
    check_parameter("inverted", inverted, allow_options("raise", "swap"))
    table = _read_table(data, pairs, intervals, by_position=layout is not None)
    bounds, names = table.values[:], table.schema.columns
    if table.schema.n_bounds == 1:
        lower_columns, upper_columns = _get_bound_slices(bounds.shape[1], layout or "pairs")
        bounds = np.stack([bounds[:, lower_columns], bounds[:, upper_columns]], axis=-1)
        names = None if names is None else names[lower_columns]
    bounds = bounds.astype(table.schema.dtype, order="C")
    if inverted == "swap":
        is_inverted = bounds[..., 0] > bounds[..., 1]
        bounds[is_inverted] = bounds[is_inverted][:, ::-1]
    _, has_missing = make_array_table(bounds, "data", names).read_rows()  # raises on invalid values
    if has_missing:
        bounds[np.isnan(bounds).any(axis=2)] = np.nan
    return attach_column_names(bounds, names)


def _get_bound_slices(n_columns: int, layout: str) -> tuple[slice, slice]:
    """Return the column slices of the lower bounds and of the upper bounds."""
    if layout == "points":
        return slice(None), slice(None)
    if n_columns % 2:
        raise ValueError(
            f"data has {n_columns} columns, which do not pair into lower and upper bounds. "
            "Drop the label column, or pass layout='points' for intervals of width 0."
        )
    if layout == "halves":
        return slice(n_columns // 2), slice(n_columns // 2, None)
    return slice(0, None, 2), slice(1, None, 2)


def _read_table(
    data: Any,
    pairs: Mapping[Any, tuple[Any, Any]] | None,
    intervals: Iterable[Any] | bool,
    *,
    by_position: bool,
) -> Table:
    """Read `data` as intervals, or as a matrix whose columns remain to be paired by position."""
    columns = get_frame_columns(data, "data")
    known_intervals = _resolve_interval_names(intervals, columns or [])
    for option, is_given in (("pairs", pairs is not None), ("intervals", intervals is not False)):
        if is_given and (by_position or columns is None):
            raise ValueError(
                f"{option} names the columns of a data frame, and cannot be combined with layout."
            )
    if columns is None:
        return as_table(data, "data")
    if not columns or not len(columns[0]):
        raise ValueError("data is an empty frame. It needs at least one row and one column.")
    is_unnamed_matrix = all(
        isinstance(column.name, int | np.integer) and is_numeric_column(column)
        for column in columns
    )
    if by_position or (is_unnamed_matrix and pairs is None):
        return make_array_table(
            read_values_by_position(columns), "data", [column.name for column in columns]
        )
    bounds, names = read_bounds_by_name(columns, pairs, known_intervals)
    return make_array_table(bounds, "data", names)


def _resolve_interval_names(intervals: Iterable[Any] | bool, columns: list[Column]) -> set[Any]:
    if isinstance(intervals, bool):
        return {column.name for column in columns} if intervals else set()
    if isinstance(intervals, str):
        return {intervals}
    if not isinstance(intervals, Iterable):
        raise ValueError(f"intervals must be a list of column names, or a bool; got {intervals!r}.")
    return set(intervals)
