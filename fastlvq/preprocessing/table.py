"""A table with a validated shape, whose values are converted and validated by row range."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from fastlvq.kernels.preprocessing.validation import (
    FLOAT32_LIMIT,
    FLOAT64_LIMIT,
    HAS_INVALID,
    HAS_MISSING,
    validate_values,
)
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.schema import Schema

MAGNITUDE_LIMITS = {np.dtype(np.float32): FLOAT32_LIMIT, np.dtype(np.float64): FLOAT64_LIMIT}
DATA_KIND_NAMES = {1: "points, of shape (n, p)", 2: "intervals, of shape (n, p, 2)"}


class RowSource(Protocol):
    """An array of shape (n, p) or (n, p, 2), or any object that returns one for a row slice."""

    def __len__(self) -> int: ...

    def __getitem__(self, row_range: slice, /) -> Array: ...


@dataclass(slots=True)
class Table:
    """The `values` of an input table, as described by `schema`. Error messages call it `name`."""

    values: RowSource
    schema: Schema
    name: str = "X"

    def __len__(self) -> int:
        return len(self.values)

    def read_unchecked_rows(self, row_range: slice) -> Array:
        """Return the rows in `row_range` as a read-only matrix, without validating them."""
        dtype, values = self.schema.dtype, self.values[row_range]
        if values.dtype != dtype:
            with np.errstate(over="ignore"):  # `read_rows` reports the value that overflows
                values = values.astype(dtype, order="C")
        return as_readonly_contiguous(values).reshape(len(values), -1)

    def read_rows(self, row_range: slice = slice(None)) -> tuple[Array, bool]:
        """Return validated rows as a read-only matrix, and whether they have missing values."""
        rows, dtype = self.read_unchecked_rows(row_range), self.schema.dtype
        flags = validate_values(rows.reshape(-1), self.schema.n_bounds, MAGNITUDE_LIMITS[dtype])
        if flags & HAS_INVALID:
            raise ValueError(self._describe_invalid_value())
        return rows, bool(flags & HAS_MISSING)

    def check_underflow(self, rows: Array) -> None:
        """Raise a ValueError if all values in `rows` are so small that their squares underflow."""
        min_magnitude = 1 / MAGNITUDE_LIMITS[rows.dtype]
        # Testing the first row nearly always avoids a full pass.
        if (
            np.abs(rows[0]).max() < min_magnitude
            and 0 < max(rows.max(), -rows.min()) < min_magnitude
        ):
            raise ValueError(
                f"All values of {self.name} are below {min_magnitude:g} in magnitude, so their "
                f"squares underflow in {rows.dtype}. Rescale the data."
            )

    def describe_first_match(self, predicate: Callable[[Array], Array]) -> str | None:
        """Describe the first value that satisfies `predicate`, with its location; None if none."""
        values = self.values[:]
        if not (mask := predicate(values)).any():
            return None
        row, feature, *_ = np.unravel_index(mask.argmax(), mask.shape)
        columns = self.schema.columns
        feature_label = feature if columns is None else repr(columns[feature])
        return f"first in row {row}, feature {feature_label}: {values[row, feature].tolist()}"

    def _describe_invalid_value(self) -> str:
        dtype, limit = self.schema.dtype, MAGNITUDE_LIMITS[self.schema.dtype]
        if location := self.describe_first_match(np.isinf):
            return (
                f"{self.name} contains infinity, {location}. Clip the values, or replace them "
                "with NaN, which denotes a missing value."
            )
        if location := self.describe_first_match(lambda values: np.abs(values) > np.float64(limit)):
            return (
                f"{self.name} contains magnitudes above {limit:g}, whose squared distances can "
                f"overflow {dtype}, {location}. Rescale the data"
                + (", or fit in float64." if dtype == np.float32 else ".")
            )
        return (
            f"{self.name} contains {_is_inverted(self.values[:]).sum():,} inverted interval(s), "
            f"whose lower bound is above the upper, {self.describe_first_match(_is_inverted)}. "
            f"Correct them, or swap their bounds with as_intervals({self.name}, inverted='swap')."
        )


def make_array_table(values: Array, name: str = "X", columns: list[Any] | None = None) -> Table:
    """Wrap a numeric array of shape (n, p) or (n, p, 2) in a table with an inferred schema."""
    dtype = np.dtype(np.float32 if values.dtype.char == "f" else np.float64)
    return Table(values, Schema(values.shape[1], values.ndim - 1, dtype, columns), name)


def wrap_raw_rows(rows: Array, schema: Schema) -> Table:
    """Return a matrix of raw `rows` as a table, which an estimator takes without matching it."""
    return Table(rows.reshape(-1, *schema.row_shape), schema)


class RawRowArray(np.ndarray):
    """Raw rows, whose categorical features are known to hold codes. It may name its `columns`."""

    columns: list[Any] | None = None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)


def mark_raw_rows(rows: Array, schema: Schema) -> Array:
    """Return raw `rows` in the public shape, marked if their codes could pass for categories."""
    rows = rows if schema.n_bounds == 1 else rows.reshape(-1, *schema.row_shape)
    features = schema.non_numeric_features.values()
    is_ambiguous = any(feature.has_numeric_categories for feature in features)
    return rows.view(RawRowArray) if is_ambiguous else rows


def _is_inverted(bounds: Array) -> Array:
    return bounds[..., 0] > bounds[..., 1]
