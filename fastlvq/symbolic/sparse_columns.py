"""Encode a column of sets, modal values or histograms as one number per category."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Set
from itertools import chain, compress, count, filterfalse
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.categories import CategoryEncoder
from fastlvq.preprocessing.category_keys import to_category
from fastlvq.preprocessing.columns import Column, get_non_missing_cells, is_blank
from fastlvq.preprocessing.schema import Feature, FeatureKind


class SparseColumn(NamedTuple):
    """A symbolic column as a sparse matrix in coordinate format.

    Entry i gives the key ``keys[codes[i]]`` the weight ``weights[i]`` in row ``rows[i]``.
    `kind` is "set", "modal" or "histogram", or None if the cells do not determine it.
    """

    kind: str | None
    keys: list[Any]
    rows: Array
    codes: Array
    weights: Array
    is_missing: Array


def read_sparse_column(column: Column) -> SparseColumn:
    """Read the entries of `column`. A scalar category is a modal value with weight 1."""
    cells, is_missing = get_non_missing_cells(column), column.is_null().to_numpy().copy()
    if any(blanks := list(map(is_blank, cells))):
        is_missing[~is_missing], cells = blanks, list(filterfalse(is_blank, cells))
    cell_types = set(map(type, cells))
    is_set = bool(cell_types) and all(issubclass(cell_type, Set) for cell_type in cell_types)
    if not is_set and any(
        issubclass(cell_type, Set | list | np.ndarray) for cell_type in cell_types
    ):
        raise ValueError(
            f"Column {column.name!r} mixes sets with other values, or holds lists. Use only sets."
        )
    if scalar_types := {
        cell_type for cell_type in cell_types if not issubclass(cell_type, Set | Mapping)
    }:
        categories = {cell for cell in cells if type(cell) in scalar_types}
        modal_by_cell = {cell: {to_category(cell): 1.0} for cell in categories}
        cells = [modal_by_cell[cell] if type(cell) in scalar_types else cell for cell in cells]
    code_by_key = defaultdict[Any, int](count().__next__)  # each new key gets the next code
    codes = np.fromiter(map(code_by_key.__getitem__, chain.from_iterable(cells)), np.intp)
    rows, keys = np.flatnonzero(~is_missing).repeat(list(map(len, cells))), list(code_by_key)
    if is_set:
        return SparseColumn("set", keys, rows, codes, np.ones(len(codes)), is_missing)
    try:
        weights = np.fromiter(chain.from_iterable(map(methodcaller("values"), cells)), float)
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"Column {column.name!r} holds a dict whose values are not all numbers ({error}). "
            "Map each category to a numeric weight."
        ) from error
    if keys and all(hasattr(key, "left") for key in keys):
        bins = [(key.left, key.right) for key in keys]
        return SparseColumn("histogram", bins, rows, codes, weights, is_missing)
    return SparseColumn("modal" if keys else None, keys, rows, codes, weights, is_missing)


def read_category_weights(column: Column, kind: str, domain: list[Any], first_row: int) -> Array:
    """Return a matrix with one column per key of `domain`, and NaN in the missing rows.

    Used as both bounds of intervals, its values give the distances that `SymbolicEncoder`
    describes. Error messages number the rows from `first_row`.
    """
    entries = read_sparse_column(column)
    if entries.kind not in (kind, None):
        raise ValueError(
            f"Column {column.name!r} held {kind} values in training, but now holds "
            f"{entries.kind} values."
        )
    # The last column accumulates unknown categories.
    n_columns = len(domain) + 1
    index_by_key = {key: index for index, key in enumerate(domain)}
    # The keys of a histogram are (left, right) bins. An unknown bin is assigned to the first known
    # bin whose right edge is at least as large.
    right_edges = [right for _, right in domain] if kind == "histogram" else []
    key_indices = [
        index_by_key.get(key, bisect_left(right_edges, key[1]) if right_edges else n_columns - 1)
        for key in entries.keys
    ]
    indices = np.array(key_indices, np.intp)
    if kind != "histogram" and (is_unmatched := indices == len(domain)).any():
        encoder = CategoryEncoder(Feature(FeatureKind.CATEGORY, list(map(to_category, domain))))
        codes = encoder.encode_cells(list(compress(entries.keys, is_unmatched)))
        indices[is_unmatched] = np.where(codes >= 0, codes, len(domain))
    flat_indices = entries.rows * n_columns + indices[entries.codes]
    flat_weights = np.bincount(flat_indices, entries.weights, len(column) * n_columns)
    weights: Array = flat_weights.reshape(-1, n_columns)
    if kind != "set":
        weights = weights / _compute_row_totals(entries, column.name, first_row)[:, None]
    if kind == "histogram":
        weights = weights.cumsum(axis=1)
    encoded = weights[:, :-1] / math.sqrt(2 if kind == "modal" else max(len(domain), 1))
    encoded[entries.is_missing] = np.nan
    return encoded


def _compute_row_totals(entries: SparseColumn, name: Any, first_row: int) -> Array:
    """Return the total weight of each row, or 1 for a missing row."""
    totals = (
        np.bincount(entries.rows, entries.weights, len(entries.is_missing)) + entries.is_missing
    )
    is_invalid = ~((totals > 0) & np.isfinite(totals))
    is_invalid[entries.rows[entries.weights < 0]] = True
    if is_invalid.any():
        raise ValueError(
            f"Column {name!r}, row {first_row + is_invalid.argmax()}: weights must be "
            "non-negative, and not all 0. Write None for a missing cell."
        )
    return totals
