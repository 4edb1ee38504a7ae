"""Convert tables and intervals to pandas frames."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe

from fastlvq.extras import import_optional
from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.columns import Column, get_ordered_categories, infer_kind_from_dtype
from fastlvq.preprocessing.frames import check_unique_names
from fastlvq.preprocessing.schema import FeatureKind
from fastlvq.symbolic.columns import get_frame_columns


def _to_pandas_column(column: Column) -> Any:
    """Convert `column` to pandas without ``to_pandas``, which would require pyarrow."""
    pandas, dtype = import_optional("pandas", "pandas"), column.dtype
    if infer_kind_from_dtype(column) is FeatureKind.ORDERED:
        return pandas.Categorical(column.to_list(), get_ordered_categories(column), ordered=True)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        in_utc = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pandas.Series(in_utc).dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    if dtype == nw.Decimal:
        return column.cast(nw.Float64).to_numpy()
    is_integral = dtype.is_integer() or dtype == nw.Boolean
    if is_integral and column.null_count():  # `to_numpy` would round large integers to floats
        integer_dtype = "UInt64" if dtype.is_unsigned_integer() else "Int64"
        return pandas.array(column.to_list(), "boolean" if dtype == nw.Boolean else integer_dtype)
    if is_integral or dtype.is_float() or dtype in (nw.Datetime, nw.Date, nw.Duration):
        return column.to_numpy()
    return pandas.Series(column.to_list())


def as_pandas(table: Any) -> Any:
    """Return `table` as a new pandas frame, as only pandas stores intervals, sets and dicts."""
    columns = get_frame_columns(table, "table")
    if columns is None:
        raise TypeError(f"table must be a data frame; got a {type(table).__name__}.")
    if not is_pandas_dataframe(table):
        pandas = import_optional("pandas", "pandas")
        return pandas.DataFrame({column.name: _to_pandas_column(column) for column in columns})
    check_unique_names(table.columns)
    table = table.copy(deep=False)
    for column in columns:
        # pandas would sort an ordered Arrow dictionary by its values.
        if column.dtype == nw.Categorical and infer_kind_from_dtype(column) is FeatureKind.ORDERED:
            table[column.name] = _to_pandas_column(column)
    return table


def make_interval_frame(bounds: Array, names: list[str], like: Any) -> Any:
    """Return the (n, p, 2) `bounds` as interval columns, with the index of `like` if it has one."""
    pandas = import_optional("pandas", "pandas")
    columns = {
        j: pandas.arrays.IntervalArray.from_arrays(lower, upper, closed="both")
        for j, (lower, upper) in enumerate(np.asarray(bounds).transpose(1, 2, 0))
    }
    index = like.index if is_pandas_dataframe(like) else None
    frame = pandas.DataFrame(columns, index, copy=False)
    frame.columns = names
    return frame
