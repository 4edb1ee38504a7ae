"""An interval array that carries its feature names."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.schema import are_feature_names


class NamedIntervals(np.ndarray):
    """An array of shape (n, p, 2) whose `columns` become the feature names of a fitted model.

    Row indexing preserves the names. Any other operation drops them, as it may reorder features.
    """

    columns: list[Any] | None = None

    def __getitem__(self, key: Any) -> Any:
        result = super().__getitem__(key)
        other_keys = key[1:] if isinstance(key, tuple) else ()
        selects_rows_only = all(
            index is ... or (isinstance(index, slice) and index == slice(None))
            for index in other_keys
        )
        if self.columns and selects_rows_only and result.shape[1:] == self.shape[1:]:
            result.columns = self.columns
        return result

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)


def attach_column_names(bounds: Array, columns: Sequence[Any] | None) -> Array:
    """Return `bounds` with the names `columns`, if it has intervals and the names are strings."""
    if bounds.ndim != 3 or columns is None or not are_feature_names(columns):
        return bounds
    result = bounds.view(NamedIntervals)
    result.columns = list(columns)
    return result
