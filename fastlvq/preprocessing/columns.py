"""Convert one column of any data frame that narwhals supports to raw values."""

import datetime
import math
from collections import Counter
from collections.abc import Mapping, Set
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import get_pandas

from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.categories import CategoryEncoder, format_cell
from fastlvq.preprocessing.category_keys import make_key
from fastlvq.preprocessing.parsing import parse_cell
from fastlvq.preprocessing.schema import NUMERIC_FEATURE, UNKNOWN_CODE, Feature, FeatureKind
from fastlvq.preprocessing.time_zones import NAIVE, get_zone_name

type Column = nw.Series[Any]

_UNIX_EPOCH, _SECOND = np.datetime64(0, "us"), np.timedelta64(1, "s")
_NAIVE_EPOCH = datetime.datetime(1970, 1, 1)
_UTC_EPOCH = _NAIVE_EPOCH.replace(tzinfo=datetime.UTC)
_DATE_TYPES, _DURATION_TYPES = (datetime.date, np.datetime64), (datetime.timedelta, np.timedelta64)
WIDE_INTEGERS = nw.Int128, nw.UInt128  # NumPy has no such dtypes
_MAX_PYTHON_LOOP_CELLS = 5000  # up to this length, a Python loop is faster than a polars query


def get_native_dtype(column: Column) -> Any:
    """Return the dtype of `column` in its native library."""
    return getattr(column.to_native(), "dtype", column.dtype)


def is_interval_column(column: Column) -> bool:
    """Return whether `column` has a ``pandas.IntervalDtype``, which no other library has."""
    pandas = get_pandas()
    return pandas is not None and isinstance(get_native_dtype(column), pandas.IntervalDtype)


def infer_kind_from_dtype(column: Column) -> FeatureKind | None:
    """Infer the feature kind from the dtype of `column`; None if it depends on the cells."""
    dtype = column.dtype
    if is_interval_column(column):
        return _infer_kind_from_numpy_dtype(get_native_dtype(column).subtype)
    if dtype.is_numeric() or dtype == nw.Boolean:
        return FeatureKind.NUMBER
    if dtype.is_temporal():
        return FeatureKind.DATE if dtype in (nw.Date, nw.Datetime) else FeatureKind.DURATION
    if dtype in (nw.Enum, nw.Categorical):
        return FeatureKind.ORDERED if _is_ordered(column) else FeatureKind.CATEGORY
    return None


def _is_ordered(column: Column) -> bool:
    """Return whether a categorical `column` is ordered; narwhals hides this for Arrow."""
    if column.implementation.is_pyarrow():
        return bool(column.to_native().type.ordered)
    if hasattr(get_native_dtype(column), "pyarrow_dtype"):
        return bool(get_native_dtype(column).pyarrow_dtype.ordered)
    return bool(column.dtype == nw.Enum)


def get_ordered_categories(column: Column) -> list[Any]:
    """Return all categories of a `FeatureKind.ORDERED` column, used or not, in ascending order."""
    if isinstance(column.dtype, nw.Enum):
        return list(column.dtype.categories)
    values = column.to_arrow()
    if hasattr(values, "combine_chunks"):  # each chunk has a separate dictionary
        values = values.combine_chunks()
    return values.dictionary.drop_null().to_pylist()


def _infer_kind_from_numpy_dtype(dtype: Any) -> FeatureKind:
    return {"M": FeatureKind.DATE, "m": FeatureKind.DURATION}.get(dtype.kind, FeatureKind.NUMBER)


def infer_cell_kind(cell: Any) -> FeatureKind | None:
    """Infer the feature kind of a non-missing `cell`; None for text and other types."""
    if isinstance(cell, _DATE_TYPES) or hasattr(cell, "start_time"):  # pandas.Period has start_time
        return FeatureKind.DATE
    if isinstance(cell, (*_DURATION_TYPES, datetime.time)):
        return FeatureKind.DURATION
    is_real = hasattr(cell, "__float__") and not isinstance(cell, str | bytes | complex)
    return FeatureKind.NUMBER if is_real else None


def is_blank(cell: Any) -> bool:
    """Return whether `cell` is NaN, which polars does not treat as null, or text for it."""
    if isinstance(cell, str):
        return cell.strip().lower() in ("", "nan")
    return isinstance(cell, float) and math.isnan(cell)


def get_non_missing_cells(column: Column) -> list[Any]:
    """Return the non-missing cells of `column` as Python objects."""
    if column.implementation.is_pyarrow():  # Arrow cannot filter every dtype, such as string views
        return [cell for cell in column.to_list() if cell is not None]
    return column.drop_nulls().to_list()


def _factorize(column: Column) -> tuple[Array, list[Any]]:
    """Return the index of each cell of a pandas `column`, -1 if missing, and its distinct cells."""
    indices, distinct = column.to_native().array.factorize()
    return indices, distinct.tolist()


def count_cells(column: Column) -> Counter[Any]:
    """Count the non-missing cells of `column`, in order of first occurrence."""
    pandas = get_pandas()
    if pandas and isinstance(
        get_native_dtype(column), pandas.StringDtype | pandas.CategoricalDtype
    ):
        indices, distinct = _factorize(column)
        return Counter(dict(zip(distinct, np.bincount(indices + 1)[1:].tolist(), strict=True)))
    cells = get_non_missing_cells(column)
    for cell in dict(zip(map(type, cells), cells, strict=True)).values():
        _check_scalar_cell(cell, column)
    return Counter(cells)


def _check_scalar_cell(cell: Any, column: Column) -> None:
    if isinstance(cell, Set | Mapping):
        hint = "Put SymbolicEncoder before this estimator, or use SymbolicKNN."
    elif hasattr(cell, "left"):
        hint = "Convert it to an interval dtype with astype('interval')."
    elif isinstance(cell, complex | list | tuple | np.ndarray):
        hint = "Split it into columns of numbers or text, or drop it."
    else:
        return
    raise ValueError(
        f"Column {column.name!r}, of dtype {get_native_dtype(column)}, holds values of type "
        f"{type(cell).__name__}. {hint}"
    )


def to_seconds(times: Array) -> Array:
    """Convert dates to seconds since 1970, or durations to seconds. NaT becomes NaN."""
    unit = "ns" if np.datetime_data(times.dtype)[0] == "ns" else "us"
    if times.dtype.kind == "m":
        return times.astype(f"m8[{unit}]") / _SECOND
    # Seconds since 1970 resolve no nanoseconds, and one unit gives every container equal values.
    return (times.astype("M8[us]") - _UNIX_EPOCH) / _SECOND


def _convert_cell_to_seconds(cell: Any) -> float:
    cell = getattr(cell, "start_time", cell)
    if isinstance(cell, datetime.datetime):
        return (cell - (_UTC_EPOCH if cell.tzinfo else _NAIVE_EPOCH)) / datetime.timedelta(
            seconds=1
        )
    if isinstance(cell, datetime.time):
        cell = datetime.datetime.combine(datetime.date.min, cell, None) - datetime.datetime.min
    cell = cell.to_numpy() if hasattr(cell, "to_numpy") else cell  # pandas has nanoseconds
    return float(to_seconds(np.array(cell, "M8" if isinstance(cell, _DATE_TYPES) else "m8")))


def get_dtype_zone_name(column: Column) -> str | None:
    """Return the name of the time zone of a `column` of dates; None if it has no dates."""
    dates = column.to_native().dropna().array.left if is_interval_column(column) else None
    first = column.drop_nulls().head(1).to_list() if dates is None else dates[:1]
    return get_zone_name(first[0]) if len(first) else None


def _check_time_zone(column: Column, feature: Feature, example: Any, *, has_zone: bool) -> None:
    """Raise if dates have a time zone and those in training had none, or the reverse."""
    if feature.time_zone is None or has_zone == (feature.time_zone != NAIVE):
        return
    subject = f"Column {column.name!r} holds dates such as {example}"
    if has_zone:
        raise ValueError(
            f"{subject}, but had no time zone in training. Convert them to the local time of the "
            "training data and remove the zone, as with tz_localize(None) of pandas."
        )
    raise ValueError(
        f"{subject}, without a time zone, but had the zone {feature.time_zone} in training. Give "
        "them their zone, as with tz_localize of pandas."
    )


def read_column(column: Column, feature: Feature) -> list[Array]:
    """Return the values of `column` as one vector, or as two if it contains intervals."""
    if feature.kind is FeatureKind.EMPTY:
        return [np.full(len(column), np.nan, np.float32)]
    if feature.has_codes:
        encoder = CategoryEncoder(feature, column.name)
        return [encoder.check_codes(_encode_column(column, encoder))]
    kind = infer_kind_from_dtype(column)
    if kind is feature.kind is FeatureKind.DATE:
        subtype = getattr(get_native_dtype(column), "subtype", None)
        zone = getattr(subtype, "tz", None) or getattr(column.dtype, "time_zone", None)
        if (zone is None) != (feature.time_zone == NAIVE):
            for example in column.drop_nulls().head(1).to_list():
                _check_time_zone(column, feature, example, has_zone=zone is not None)
    if is_interval_column(column):
        intervals = column.to_native().array
        bounds, dtype_kind = (intervals.left, intervals.right), intervals.dtype.subtype.kind
        if dtype_kind in "mM":  # conversion to a NumPy dtype gives dates in UTC
            return [to_seconds(bound.to_numpy(f"{dtype_kind}8[{bound.unit}]")) for bound in bounds]
        return [bound.to_numpy() for bound in bounds]
    if kind is feature.kind and (values := _read_numeric_values(column)).dtype != object:
        return [values]
    return [_read_cells(column, feature)]


def _encode_column(column: Column, encoder: CategoryEncoder) -> Array:
    """Encode `column`, creating Python objects only for distinct values if its library allows."""
    if encoder.feature.is_identifier:
        return np.where(column.is_null().to_numpy(), np.nan, UNKNOWN_CODE)
    is_text = column.dtype in (nw.String, nw.Categorical, nw.Enum)
    implementation = column.implementation
    if is_text and implementation.is_pandas():
        indices, distinct = _factorize(column)
        return np.append(encoder.encode_cells(distinct), np.nan).take(indices)
    if is_text and implementation.is_polars() and len(column) > _MAX_PYTHON_LOOP_CELLS:
        cells = column.drop_nulls().unique().to_list()
        if cells:
            codes = encoder.encode_cells(cells)
            return column.replace_strict(cells, codes.tolist(), return_dtype=nw.Float64).to_numpy()
    return encoder.encode_cells(column.to_list())


def _read_numeric_values(column: Column) -> Array:
    """Read a column of numbers, dates or durations, without a copy if possible."""
    if column.dtype in WIDE_INTEGERS:
        column = column.cast(nw.Float64)
    values = column.to_numpy()
    if values.dtype.kind in "mM":
        return to_seconds(values)
    if values.dtype == object and not column.dtype.is_temporal():  # nullable booleans, decimals
        return _read_cells(column, NUMERIC_FEATURE)
    return values


def _read_cells(column: Column, feature: Feature) -> Array:
    """Read a column of Python objects, each of which must be a value of `feature` or missing."""
    values, cells = np.full(len(column), np.nan), get_non_missing_cells(column)
    converted = {cell: _convert_cell(cell, feature, column) for cell in dict.fromkeys(cells)}
    values[~column.is_null().to_numpy()] = [converted[cell] for cell in cells]
    return values


def _convert_cell(cell: Any, feature: Feature, column: Column) -> float:
    value, kind = parse_cell(cell), feature.kind
    if kind is FeatureKind.NUMBER and isinstance(value, str):
        value = make_key(value)  # the words true and false
    if infer_cell_kind(value) is kind:
        if kind is FeatureKind.DATE:
            has_zone = getattr(value, "tzinfo", None) is not None
            _check_time_zone(column, feature, cell, has_zone=has_zone)
        return float(value) if kind is FeatureKind.NUMBER else _convert_cell_to_seconds(value)
    if is_blank(cell):
        return math.nan
    raise ValueError(
        f"Column {column.name!r} holds {format_cell(cell)}, but it held {kind.value} in training. "
        f"Convert the column to {kind.value}, and replace invalid cells with missing values."
    )
