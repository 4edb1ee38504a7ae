"""The schema of the table that a model was fitted on."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.category_keys import hash_key, make_key

# The code of a category that was not seen in training. Like NaN, it is treated as missing.
UNKNOWN_CODE = -1.0


def are_feature_names(labels: Sequence[Any] | None) -> bool:
    """Return whether all column `labels` are strings, as scikit-learn requires of feature names."""
    return (
        labels is not None and len(labels) > 0 and all(isinstance(label, str) for label in labels)
    )


class FeatureKind(Enum):
    """The data type of a feature. Each value is the plural noun that error messages use."""

    NUMBER = "numbers"
    DATE = "dates"
    DURATION = "durations"
    CATEGORY = "categories"
    ORDERED = "ordered categories"
    EMPTY = "missing values"


@dataclass(frozen=True)
class Feature:
    """An input column. Dates are in seconds since 1970 in UTC, and durations in seconds.

    Attributes
    ----------
    categories : list
        The categories whose text is stored. The code of each is its index.
    n_frequent : int
        The number of leading codes that have separate indicator columns. The rest are pooled.
    hashes : ndarray of uint64
        The hashes of the keys of the other categories, whose codes follow those of `categories`.
    unknown_fraction : float
        The fraction of the non-missing training values that have no code.
    time_zone : str or None
        The zone of dates, as named by `get_zone_name`; None if it is unknown.
    """

    kind: FeatureKind
    categories: list[Any] = field(default_factory=list)
    n_frequent: int = 0
    hashes: Array = field(default_factory=lambda: np.empty(0, np.uint64), compare=False)
    unknown_fraction: float = 0.0
    time_zone: str | None = None

    @property
    def has_codes(self) -> bool:
        """Whether its values are the codes of categories."""
        return self.kind in (FeatureKind.CATEGORY, FeatureKind.ORDERED)

    @property
    def n_codes(self) -> int:
        """The number of known categories."""
        return len(self.categories) + len(self.hashes)

    @cached_property
    def is_identifier(self) -> bool:
        """Whether training had values, but none that got a code."""
        return not self.n_codes and self.unknown_fraction > 0

    @cached_property
    def has_numeric_categories(self) -> bool:
        """Whether a number may be one of its categories, and so be mistaken for a code."""
        return len(self.hashes) > 0 or not all(isinstance(key, str) for key in self._codes_by_key)

    @cached_property
    def _exact_codes(self) -> dict[Any, float]:
        return {category: float(code) for code, category in enumerate(self.categories)}

    @cached_property
    def _codes_by_key(self) -> dict[Any, float]:
        """The code of each key, or `UNKNOWN_CODE` if several `categories` have that key."""
        keys = list(map(make_key, self.categories))
        key_counts = Counter(keys)
        return {
            key: float(code) if key_counts[key] == 1 else UNKNOWN_CODE
            for code, key in enumerate(keys)
        }

    @cached_property
    def _codes_by_hash(self) -> dict[int, float]:
        """The code of each of `hashes`."""
        codes = np.arange(len(self.categories), self.n_codes, dtype=float)
        return dict(zip(self.hashes.tolist(), codes.tolist(), strict=True))

    def find_code(self, category: Any) -> float:
        """Return the code of `category`, matched exactly or else by key; NaN if it is blank."""
        if (code := self._exact_codes.get(category)) is not None:
            return code
        if self.is_identifier:
            return UNKNOWN_CODE
        if (key := make_key(category)) is None:
            return math.nan
        # A declared level that shares its key with another is hashed by its exact spelling.
        for candidate in (key, (category,)) if len(self.hashes) else ():
            if (code := self._codes_by_hash.get(hash_key(candidate))) is not None:
                return code
        return self._codes_by_key.get(key, UNKNOWN_CODE)

    def translate_codes(self, other: Feature) -> Array:
        """Return the code of each category of `other`, and then `UNKNOWN_CODE` for index -1."""
        by_hash = {hash_key(key): code for key, code in self._codes_by_key.items()}
        by_hash |= self._codes_by_hash
        hashed = [by_hash.get(digest, UNKNOWN_CODE) for digest in other.hashes.tolist()]
        return np.array([*map(self.find_code, other.categories), *hashed, UNKNOWN_CODE])


NUMERIC_FEATURE = Feature(FeatureKind.NUMBER)


@dataclass(frozen=True)
class Schema:
    """The conversion of a table to *raw rows*: floats, with category codes and NaN if missing.

    Attributes
    ----------
    n_bounds : int
        1 for points, 2 for intervals. In a table with intervals, every feature has both bounds.
    dtype : dtype
        The dtype of the raw rows: float32 or float64.
    columns : list or None
        The column labels, if the table had any.
    non_numeric_features : dict
        The features whose kind is not `FeatureKind.NUMBER`, by index.
    """

    n_features: int
    n_bounds: int
    dtype: np.dtype[Any]
    columns: list[Any] | None = None
    non_numeric_features: dict[int, Feature] = field(default_factory=dict)

    @property
    def n_coordinates(self) -> int:
        """The length of a raw row."""
        return self.n_features * self.n_bounds

    @property
    def row_shape(self) -> tuple[int, ...]:
        """The shape of a row in the public API."""
        return (self.n_features,) if self.n_bounds == 1 else (self.n_features, 2)

    @cached_property
    def names(self) -> list[str] | None:
        """The `columns`, if all are strings."""
        return self.columns if are_feature_names(self.columns) else None

    def get_display_names(self) -> list[str]:
        """Return `names`, or x0, x1 and so on if there are none."""
        return self.names or [f"x{j}" for j in range(self.n_features)]

    def find_feature_index(self, label: Any, parameter_name: str) -> int:
        """Return the index of the feature whose column label, name or index is `label`."""
        for labels in (self.columns or [], self.get_display_names(), list(range(self.n_features))):
            if label in labels:
                return labels.index(label)
        raise ValueError(f"{parameter_name} holds {label!r}, which is not a feature of the model.")

    def find_features(self, kind: FeatureKind) -> list[int]:
        """Return the indices of the features of a `kind` other than `FeatureKind.NUMBER`."""
        features = self.non_numeric_features.items()
        return sorted(index for index, feature in features if feature.kind is kind)

    def replace_features(self, features: dict[int, Feature]) -> Schema:
        """Return the schema with the given `features`, by index."""
        merged = sorted((self.non_numeric_features | features).items())
        return replace(
            self, non_numeric_features={j: item for j, item in merged if item != NUMERIC_FEATURE}
        )

    @cached_property
    def has_codes(self) -> bool:
        """Whether any feature is categorical, and so can have an unknown value."""
        return any(feature.has_codes for feature in self.non_numeric_features.values())

    def get_feature(self, index: int) -> Feature:
        """Return the feature at `index`."""
        return self.non_numeric_features.get(index, NUMERIC_FEATURE)
