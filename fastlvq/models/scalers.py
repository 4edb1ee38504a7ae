"""Fitted transformers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.base import Model, check_invariant
from fastlvq.parallel.row_ranges import map_row_ranges
from fastlvq.preprocessing.named_intervals import attach_column_names
from fastlvq.preprocessing.piecewise import PiecewiseLinear
from fastlvq.preprocessing.preprocessor import NUMBER, Preprocessor
from fastlvq.preprocessing.table import Table
from fastlvq.symbolic.encoding import SymbolicFeature, get_encoded_names

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
# The approximate cost of reading, scaling and writing one value, in cost units.
VALUE_COST = 40


@dataclass(frozen=True, eq=False)
class ScalerModel(Model):
    """A transform of numbers to ``(x - offset) / scale``, and of categories to indicators."""

    offsets: Array
    scales: Array

    def transform_table(self, table: Table) -> Array:
        """Transform the rows of `table`."""
        return _transform_table(self._preprocessors, table)

    def inverse_transform_table(self, table: Table) -> Array:
        """Convert the transformed rows in `table` to raw rows. Requires `is_invertible`."""
        return _transform_table(self._inverse_preprocessors, table)

    @property
    def is_invertible(self) -> bool:
        """Whether each input feature has exactly one output, which determines its value."""
        return bool((self.preprocessor.roles == NUMBER).all())

    def get_output_names(self, names: list[str]) -> list[str]:
        """Return the names of the output features, given the input feature `names`."""
        return self.preprocessor.get_output_names(names)

    @cached_property
    def _preprocessors(self) -> dict[np.dtype[Any], Preprocessor]:
        return _make_preprocessors_by_dtype(self.preprocessor)

    @cached_property
    def _inverse_preprocessors(self) -> dict[np.dtype[Any], Preprocessor]:
        offsets, fill_values = self.offsets[:, None], np.full(len(self.offsets), np.nan)
        transforms = PiecewiseLinear(
            np.zeros_like(offsets), offsets, self.scales[:, None], fill_values
        )
        schema = replace(self.preprocessor.schema, non_numeric_features={})
        return _make_preprocessors_by_dtype(
            Preprocessor.from_elementwise(schema, transforms, _FLOAT64, self.preprocessor.limit)
        )


@dataclass(frozen=True, eq=False)
class EncoderModel(ScalerModel):
    """A scaler for a symbolic table, whose `features` are first encoded as intervals."""

    features: list[SymbolicFeature]

    def validate(self) -> None:
        """Raise a ValueError unless the preprocessor's schema is that of the encoded `features`."""
        schema = self.preprocessor.schema
        check_invariant(schema.n_bounds == 2, f"n_bounds is {schema.n_bounds}; expected 2")
        check_invariant(
            schema.columns == get_encoded_names(self.features),
            "the file key 'columns' does not have the names of the encoded features",
        )

    @property
    def is_invertible(self) -> bool:
        """False, since the encoding has no inverse."""
        return False

    def get_output_names(self, names: list[str]) -> list[str]:
        """Return the names of the encoded features; `names` is ignored."""
        return get_encoded_names(self.features)


def _make_preprocessors_by_dtype(preprocessor: Preprocessor) -> dict[np.dtype[Any], Preprocessor]:
    """Copy `preprocessor` for each output dtype, without clipping, so overflow is detectable."""
    return {
        dtype: replace(preprocessor, dtype=dtype, limit=np.inf) for dtype in (_FLOAT32, _FLOAT64)
    }


def _transform_table(preprocessors: dict[np.dtype[Any], Preprocessor], table: Table) -> Array:
    """Transform `table` by row ranges, preserving its dtype and its missing values."""
    schema, preprocessor = table.schema, preprocessors[table.schema.dtype]
    result = np.empty((len(table), len(preprocessor.sources), *schema.row_shape[1:]), schema.dtype)
    indicator_indices = np.flatnonzero(preprocessor.roles != NUMBER)

    def fill(row_range: slice) -> None:
        (raw, has_missing), out = table.read_rows(row_range), result[row_range]
        out[:] = preprocessor.transform_rows(raw, has_missing).reshape(out.shape)
        if np.isinf(out).any():
            raise ValueError(
                f"X lies so far outside the training range that it overflows {schema.dtype} when "
                "it is scaled. Clip the values, or fit on data that covers their range."
            )
        # The preprocessor encodes a missing category like an unknown one, so restore the NaN.
        if has_missing and len(indicator_indices):
            codes = raw.reshape(-1, *schema.row_shape)[:, preprocessor.sources[indicator_indices]]
            out[:, indicator_indices] = np.where(np.isnan(codes), np.nan, out[:, indicator_indices])

    map_row_ranges(fill, len(table), VALUE_COST * preprocessor.n_coordinates, None)
    return attach_column_names(
        result, preprocessor.get_output_names() if schema.n_bounds == 2 and schema.names else None
    )
