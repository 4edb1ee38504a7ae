"""Adapt a data frame to a `Table`."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import is_into_dataframe

from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.categories import CategoryEncoder
from fastlvq.preprocessing.columns import (
    WIDE_INTEGERS,
    Column,
    get_native_dtype,
    infer_kind_from_dtype,
    is_interval_column,
    read_column,
)
from fastlvq.preprocessing.feature_inference import infer_feature
from fastlvq.preprocessing.schema import NUMERIC_FEATURE, Feature, FeatureKind, Schema
from fastlvq.preprocessing.table import RowSource

# Up to these row counts, copying the whole frame is faster than reading each column.
_MAX_COPIED_ROWS = 20_000  # for a frame of numbers
_MAX_COPIED_OBJECT_ROWS = 100  # for a frame that must be copied as Python objects
# Columns are transposed to rows in blocks, so that each block stays in the cache.
_VALUES_PER_BLOCK = 2**16
_MIN_ROWS_PER_BLOCK = 1024
_MAX_CACHED_DTYPES = 256
_EXACT_IN_FLOAT32 = nw.Float32, nw.Boolean, nw.Int8, nw.Int16, nw.UInt8, nw.UInt16
_INEXACT_IN_FLOAT64 = nw.Int64, nw.UInt64, *WIDE_INTEGERS, nw.Decimal, nw.Object


class _DtypeInfo(NamedTuple):
    """The properties of a column's dtype. `kind` is None if it depends on the cells."""

    kind: FeatureKind | None
    is_interval: bool
    is_float32: bool
    fits_float32: bool
    may_lose_digits: bool
    fits_numpy: bool


# A narwhals query costs more than predicting a row, so each native dtype is inspected once.
_dtype_cache: dict[Any, _DtypeInfo] = {}


def _inspect_dtype(column: Column) -> _DtypeInfo:
    is_interval, dtype = is_interval_column(column), column.dtype
    subtype = getattr(get_native_dtype(column), "subtype", None)  # of interval and sparse dtypes
    is_float32 = dtype == nw.Float32 or (subtype is not None and subtype == np.float32)
    kind = infer_kind_from_dtype(column)
    fits_float32 = is_float32 or dtype in _EXACT_IN_FLOAT32
    return _DtypeInfo(
        kind,
        is_interval,
        is_float32,
        fits_float32,
        dtype in _INEXACT_IN_FLOAT64,
        dtype not in WIDE_INTEGERS,
    )


def is_frame(X: Any) -> bool:
    """Return whether `X` is an eager data frame."""
    return type(X) is not np.ndarray and is_into_dataframe(X)


def get_row_index(X: Any, n_rows: int) -> Any:
    """Return the index of a pandas frame, and otherwise the positions of the rows."""
    index = nw.maybe_get_index(nw.from_native(X)) if is_frame(X) else None
    return np.arange(n_rows) if index is None else index


def check_unique_names(names: Iterable[Any]) -> None:
    """Raise a ValueError if any of the column `names` is duplicated."""
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"Column {name!r} occurs twice. Rename one.")


class FrameAdapter:
    """A native data frame, with its column names and the properties of its dtypes."""

    def __init__(self, native: Any) -> None:
        self.native, self._columns = native, list[Column]()
        if (dtypes := getattr(native, "dtypes", None)) is None:
            self.names: list[Any] = list(nw.from_native(native).columns)
            self.dtypes = list(map(_inspect_dtype, self.get_columns()))
            return
        self.names, native_dtypes = _to_list(native.columns), _to_list(dtypes)
        try:
            self.dtypes = [_dtype_cache[dtype] for dtype in native_dtypes]
        except KeyError:
            self.dtypes = list(map(_inspect_dtype, self.get_columns()))
            if len(_dtype_cache) > _MAX_CACHED_DTYPES:
                _dtype_cache.clear()
            _dtype_cache.update(zip(native_dtypes, self.dtypes, strict=True))

    @property
    def n_bounds(self) -> int:
        """2 if any column contains intervals, and otherwise 1."""
        return 2 if any(dtype.is_interval for dtype in self.dtypes) else 1

    def get_columns(self) -> list[Column]:
        """Return the columns as narwhals series."""
        if not self._columns:
            check_unique_names(self.names)
            self._columns = list(nw.from_native(self.native, eager_only=True).iter_columns())
        return self._columns

    def get_column_labels(self) -> list[Any]:
        """Return the column names, converted to types that a model file can store."""
        return [name if isinstance(name, str | int) else str(name) for name in self.names]

    def infer_schema(self, row_mask: Array | None, *, is_partial: bool = False) -> Schema:
        """Infer the schema from the rows selected by `row_mask`, or from all rows if it is None."""
        check_unique_names(self.names)
        non_numeric_features = {}
        for index, dtype in enumerate(self.dtypes):
            if dtype.kind is not FeatureKind.NUMBER:
                column = self.get_columns()[index]
                column = column if row_mask is None else column[np.flatnonzero(row_mask)]
                if (feature := infer_feature(column, is_partial=is_partial)) != NUMERIC_FEATURE:
                    non_numeric_features[index] = feature
        is_float32 = any(dtype.is_float32 for dtype in self.dtypes) and all(
            dtype.fits_float32 or non_numeric_features.get(index, NUMERIC_FEATURE).has_codes
            for index, dtype in enumerate(self.dtypes)
        )
        row_dtype = np.dtype(np.float32 if is_float32 else np.float64)
        return Schema(
            len(self.names),
            self.n_bounds,
            row_dtype,
            self.get_column_labels(),
            non_numeric_features,
        )

    def get_values(self, schema: Schema) -> RowSource:
        """Return the raw values under `schema`, which must have the same columns."""
        copied = self._copy_small_frame(schema) if schema.n_bounds == 1 else None
        return _FrameRowSource(self, schema) if copied is None else copied

    def _copy_small_frame(self, schema: Schema) -> Array | None:
        """Copy a small frame of numbers and text at once; return None for any other frame."""
        max_rows = _MAX_COPIED_OBJECT_ROWS if schema.non_numeric_features else _MAX_COPIED_ROWS
        if len(self.native) > max_rows or not hasattr(self.native, "to_numpy"):
            return None
        for index, dtype in enumerate(self.dtypes):
            feature = schema.get_feature(index)
            is_text = dtype.kind in (None, FeatureKind.CATEGORY, FeatureKind.ORDERED)
            is_number = feature.kind is dtype.kind is FeatureKind.NUMBER and dtype.fits_numpy
            if not (is_text if feature.has_codes else is_number):
                return None
        cells = self.native.to_numpy()
        if cells.dtype != object:  # any categories have become floats, and may have lost digits
            return None if schema.non_numeric_features else cells
        cells = cells.copy()
        try:
            for index, feature in schema.non_numeric_features.items():
                encoder = CategoryEncoder(feature, self.names[index])
                cells[:, index] = encoder.check_codes(encoder.encode_cells(cells[:, index]))
            return cells.astype(np.float64)
        except TypeError:  # such as pandas.NA among numbers
            return None


def _to_list(entries: Any) -> list[Any]:
    return entries if isinstance(entries, list) else entries.tolist()


class _FrameRowSource:
    """A `RowSource` that converts a range of a frame's rows to an array."""

    def __init__(self, frame: FrameAdapter, schema: Schema) -> None:
        self.schema, self.n_rows = schema, len(frame.native)
        self.readers = [
            _ColumnReader(column, dtype, schema.get_feature(index))
            for index, (column, dtype) in enumerate(
                zip(frame.get_columns(), frame.dtypes, strict=True)
            )
        ]

    def __len__(self) -> int:
        return self.n_rows

    def __getitem__(self, row_range: slice) -> Array:
        start, stop, _ = row_range.indices(self.n_rows)
        vectors = []
        for reader in self.readers:
            bounds = reader.read_range(start, stop)
            # In a table with intervals, a scalar is used as both bounds.
            vectors += bounds if len(bounds) == self.schema.n_bounds else bounds * 2
        dtype = np.result_type(np.float32, *{vector.dtype for vector in vectors})
        rows = np.empty((stop - start, len(vectors)), dtype)
        rows_per_block = max(_VALUES_PER_BLOCK // len(vectors), _MIN_ROWS_PER_BLOCK)
        for block_start in range(0, len(rows), rows_per_block):
            block = slice(block_start, block_start + rows_per_block)
            rows[block] = np.array([vector[block] for vector in vectors], dtype).T
        return rows.reshape(-1, *self.schema.row_shape)


class _ColumnReader:
    """A reader of row ranges of a column, which uses views if the numbers need no conversion."""

    def __init__(self, column: Column, dtype: _DtypeInfo, feature: Feature) -> None:
        self.column, self.feature = column, feature
        is_viewable = feature.kind is dtype.kind is FeatureKind.NUMBER and (
            dtype.is_interval
            or isinstance(get_native_dtype(column), np.dtype)
            or not column.null_count()
        )
        self.views = read_column(column, feature) if is_viewable else None

    def read_range(self, start: int, stop: int) -> list[Array]:
        if self.views:
            return [view[start:stop] for view in self.views]
        is_full_range = stop - start == len(self.column)
        return read_column(self.column if is_full_range else self.column[start:stop], self.feature)
