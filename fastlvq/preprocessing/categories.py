"""Assign codes to the categories of a training column, and encode later cells with them."""

import math
import reprlib
from collections import Counter, defaultdict
from collections.abc import Collection
from operator import countOf
from typing import Any

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.category_keys import hash_key, make_key, to_category
from fastlvq.preprocessing.messages import warn_user
from fastlvq.preprocessing.schema import UNKNOWN_CODE, Feature, FeatureKind

# The maximum number of categories of a feature that get an indicator column, to bound the memory.
MAX_ONE_HOT_CATEGORIES = 64
# Past that limit, the minimum fraction of the rows of a category with an indicator column.
_MIN_ONE_HOT_FRACTION = 0.005
# Past that limit, values may be identifiers. Only a category with this fraction of the rows and
# with this many rows keeps its text.
_MIN_NAMED_FRACTION, _MIN_NAMED_ROWS = 0.05, 20
# If more rows than this fraction have a value that occurs once, later rows will often have unseen
# values. Those count as missing, so the unique ones must be missing in training too.
_MAX_SINGLETON_FRACTION = 0.05
# A spelling is frequent, and so perhaps not a typing error, with this fraction of its category.
_MIN_VARIANT_FRACTION = 0.2
# With fewer rows, neither frequent spellings nor unknown values are reported.
_MIN_REPORTED_ROWS = 10

CATEGORICAL_HINT = "If the values are categories, convert the column to a categorical dtype."
format_cell = reprlib.Repr(maxstring=60, maxother=60).repr


def is_mostly_unique(counts: Collection[int]) -> bool:
    """Return whether most rows have a value that occurs once, given the `counts` of the values."""
    return 2 * countOf(counts, 1) > sum(counts)


def get_min_named_count(counts: Collection[int]) -> float:
    """Return the row count from which a category's text is stored, given those of all."""
    if len(counts) > MAX_ONE_HOT_CATEGORIES or is_mostly_unique(counts):
        return max(_MIN_NAMED_FRACTION * sum(counts), _MIN_NAMED_ROWS)
    return 2


def make_categorical_feature(
    cell_counts: Counter[Any], name: Any, *, is_declared: bool, is_partial: bool
) -> Feature:
    """Return the feature of the column `name`, whose cells have the given counts.

    If the dtype `is_declared`, levels with one key stay apart. If the column `is_partial`, more
    rows will follow, so only the named categories get a code.
    """
    counts, spellings = _count_by_key(cell_counts, name, is_declared)
    n_rows, min_named_count = counts.total(), get_min_named_count(counts.values())
    frequent = (spellings[key] for key, count in counts.items() if count >= min_named_count)
    named = sorted(
        (cell.strip() if type(cell) is str and not is_declared else cell for cell in frequent),
        key=lambda cell: (1, cell.casefold(), cell) if isinstance(cell, str) else (0, cell),
    )
    if is_partial:
        return Feature(FeatureKind.CATEGORY, named, len(named))
    singletons = [key for key, count in counts.items() if count == 1]
    is_open = len(singletons) > max(_MAX_SINGLETON_FRACTION * n_rows, 1)
    if is_open and is_mostly_unique(counts.values()):
        warn_user(
            f"Column {name!r} holds values such as {format_cell(spellings[singletons[0]])}, of "
            f"which {len(singletons):,} in {n_rows:,} occur only once and count as missing. Drop "
            "the column if it is an identifier or free text, or convert it to numbers or dates."
        )
    # Sorted by hash too, so that the codes do not depend on the order of the rows.
    hashed = sorted(
        (-count, hash_key(key))
        for key, count in counts.items()
        if is_open < count < min_named_count
    )
    min_count = max(2, _MIN_ONE_HOT_FRACTION * n_rows)
    n_frequent = len(named) + sum(-negated_count >= min_count for negated_count, _ in hashed)
    return Feature(
        FeatureKind.CATEGORY,
        named,
        min(n_frequent, MAX_ONE_HOT_CATEGORIES),
        np.array([digest for _, digest in hashed], np.uint64),
        unknown_fraction=len(singletons) / n_rows if is_open else 0.0,
    )


def _count_by_key(
    cell_counts: Counter[Any], name: Any, is_declared: bool
) -> tuple[Counter[Any], dict[Any, Any]]:
    """Return the row count and the most frequent spelling of each key.

    Declared levels that share a key have the key ``(level,)`` instead.
    """
    categories = list(map(to_category, cell_counts))
    keys = list(map(make_key, categories))
    counts = Counter(dict(zip(keys, cell_counts.values(), strict=True)))
    spellings = dict(zip(keys, categories, strict=True))
    variants = defaultdict[Any, list[tuple[int, Any]]](list)
    if len(counts) < len(keys):
        key_counts = Counter(keys)
        for key, category, count in zip(keys, categories, cell_counts.values(), strict=True):
            if key_counts[key] > 1 and key is not None:
                variants[key].append((count, category))
    for key, entries in variants.items():
        if is_declared:
            del counts[key]
            for count, level in entries:
                counts[level,], spellings[level,] = count, level
        else:
            entries.sort(key=lambda entry: (-entry[0], str(entry[1])))
            _warn_if_variants_are_frequent(entries, name)
            counts[key], spellings[key] = sum(count for count, _ in entries), entries[0][1]
    del counts[None]
    return counts, spellings


def _warn_if_variants_are_frequent(entries: list[tuple[int, Any]], name: Any) -> None:
    (first_count, first), (second_count, second), *_ = entries
    if second_count >= max(
        _MIN_VARIANT_FRACTION * (first_count + second_count), _MIN_REPORTED_ROWS
    ):
        warn_user(
            f"Column {name!r} holds both {format_cell(first)} and {format_cell(second)}, which are "
            "treated as one category. If they differ, convert the column to a categorical dtype."
        )


class CategoryEncoder(dict[Any, float]):
    """A memoizing mapping from the cells of the column `name` to the codes of `feature`."""

    def __init__(self, feature: Feature, name: Any = None) -> None:
        self.feature, self.name = feature, name
        self.unknown_categories: list[Any] = []

    def __missing__(self, cell: Any) -> float:
        try:
            is_missing = cell is None or bool(cell != cell)
        except TypeError:  # pandas.NA has no truth value
            is_missing = True
        code = self[cell] = math.nan if is_missing else self.feature.find_code(to_category(cell))
        if code == UNKNOWN_CODE:
            self.unknown_categories.append(to_category(cell))
        return code

    def encode_cells(self, cells: Collection[Any]) -> Array:
        """Return the code of each of `cells`."""
        return np.fromiter(map(self.__getitem__, cells), np.float64, len(cells))

    def check_codes(self, codes: Array) -> Array:
        """Return the `codes` of a column, after reporting it if they are mostly unknown."""
        if not (self.unknown_categories and self.feature.n_codes):
            return codes
        n_unknown, n_known = np.count_nonzero(codes == UNKNOWN_CODE), np.count_nonzero(codes >= 0)
        if not (n_known or len(self.feature.hashes)):
            self._check_category_type()
        n_rows, max_fraction = n_unknown + n_known, (1 + self.feature.unknown_fraction) / 2
        if n_unknown >= _MIN_REPORTED_ROWS and n_unknown > max_fraction * n_rows:
            warn_user(
                f"Column {self.name!r} holds values such as "
                f"{format_cell(self.unknown_categories[0])} that training lacked, in {n_unknown:,} "
                f"of {n_rows:,} rows. They count as missing. Use the spellings of the training "
                "data, or fit again."
            )
        return codes

    def _check_category_type(self) -> None:
        """Raise if the cells are numbers and the categories are words, or the reverse."""
        sides = self.unknown_categories, self.feature.categories
        are_numbers = [not any(isinstance(cell, str) for cell in side) for side in sides]
        are_words = [all(isinstance(make_key(cell), str) for cell in side) for side in sides]
        if (are_numbers[0] and are_words[1]) or (are_words[0] and are_numbers[1]):
            actual, expected = ("numbers", "text") if are_numbers[0] else ("text", "numbers")
            raise ValueError(
                f"Column {self.name!r} holds {actual}, but its categories were {expected} in "
                f"training. Convert the column to {expected}."
            )


def check_raw_codes(values: Array, feature: Feature, name: Any) -> None:
    """Raise if the `values` of an array's column may be numeric categories, rather than codes."""
    distinct = np.unique(values[~np.isnan(values)]).astype(np.float64)
    codes = CategoryEncoder(feature).encode_cells(distinct.tolist())
    is_category = codes != UNKNOWN_CODE
    are_codes = (distinct % 1 == 0) & (distinct >= UNKNOWN_CODE) & (distinct < feature.n_codes)
    if (codes != distinct)[is_category].any() and (is_category.all() or not are_codes.all()):
        raise ValueError(
            f"Column {name!r} is categorical, and the array holds {distinct[is_category][0]:g}, "
            "which may be a category or a code. Pass a data frame, or the array that as_rows "
            "returns."
        )
