"""Transform the rows of a table to the finite coordinates that kernels compare."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from fastlvq.kernels.preprocessing.encodings import LOOKUP
from fastlvq.kernels.preprocessing.transform import ROWS_PER_ITERATION, RowTransform, transform_rows
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.simd.tiles import to_tiles
from fastlvq.parallel.row_ranges import map_row_ranges
from fastlvq.preprocessing.encodings import Encoding
from fastlvq.preprocessing.piecewise import PiecewiseLinear
from fastlvq.preprocessing.schema import Schema
from fastlvq.preprocessing.table import Table, mark_raw_rows

# The role of a transformed feature: a scaled number, a missing-value indicator, or a calendar cycle
# or target encoding. Any other role is the code of the category that it indicates; for pooled rare
# categories, their first code.
NUMBER, MISSING_INDICATOR, DERIVED = -1, -2, -3
# The approximate cost of transforming one coordinate, in cost units.
_COORDINATE_COST = 40


@dataclass(frozen=True, eq=False)
class Preprocessor:
    """The transform from a table to the finite rows that a model computes distances on.

    Each input feature becomes one or more *transformed features*, with the same number of bounds.

    Attributes
    ----------
    sources, roles : ndarray of shape (q,)
        The input feature of each transformed feature, in ascending order, and its role.
    transforms : PiecewiseLinear
        The value of each transformed feature, as a function of the raw value.
    scaling : str or None
        The name of the scaling.
    is_normalized : bool
        Whether the numeric features of a row are first divided by their norm.
    had_missing : bool
        Whether the training rows had missing values.
    dtype, limit
        The dtype of the transformed rows, and the maximum magnitude of their values.
    encodings : dict
        The `Encoding` that precedes the transform, by the index of the transformed feature.
    """

    schema: Schema
    sources: Array
    roles: Array
    transforms: PiecewiseLinear
    scaling: str | None
    is_normalized: bool
    had_missing: bool
    dtype: np.dtype[Any]
    limit: float
    encodings: dict[int, Encoding] = field(default_factory=dict)

    @classmethod
    def from_elementwise(
        cls, schema: Schema, transforms: PiecewiseLinear, dtype: np.dtype[Any], limit: float
    ) -> Self:
        """Return a preprocessor that applies one of `transforms` to each feature."""
        sources, roles = np.arange(schema.n_features), np.full(schema.n_features, NUMBER)
        return cls(schema, sources, roles, transforms, None, False, False, dtype, limit)

    @property
    def n_coordinates(self) -> int:
        """The length of a transformed row."""
        return len(self.sources) * self.schema.n_bounds

    @cached_property
    def is_elementwise(self) -> bool:
        """Whether each transformed coordinate is a function of the same raw coordinate only."""
        has_more_outputs = len(self.sources) > self.schema.n_features
        return not (
            self.schema.has_codes or self.is_normalized or self.encodings or has_more_outputs
        )

    @cached_property
    def is_identity(self) -> bool:
        """Whether a raw row without missing values is unchanged by the transform."""
        knots, values, slopes, _ = self.transforms
        has_same_form = (
            self.is_elementwise and self.dtype == self.schema.dtype and knots.shape[1] == 1
        )
        return bool(has_same_form and (slopes == 1).all() and (knots == values).all())

    @cached_property
    def constant_features(self) -> dict[int, float]:
        """The training value of each numeric feature that the transform makes constant."""
        knots, _, slopes, _ = self.transforms
        is_constant = (self.roles == NUMBER) & ~slopes.any(axis=1)
        is_constant &= ~np.isin(self.sources, [*self.schema.non_numeric_features])
        features, values = self.sources[is_constant], knots[is_constant, 0]
        return dict(zip(features.tolist(), values.tolist(), strict=True))

    @cached_property
    def row_transform(self) -> RowTransform:
        """The transform in the form that kernels take."""
        schema, (knots, values, slopes, fill_values) = self.schema, self.transforms
        n_codes, is_numeric = np.zeros(schema.n_features, int), np.ones(schema.n_features, bool)
        for index, feature in schema.non_numeric_features.items():
            # A feature without known categories still gets one code, 0, which no value has.
            n_codes[index] = max(feature.n_codes, feature.has_codes)
            is_numeric[index] = False
        is_normalized = self.is_normalized & is_numeric[self.sources] & (self.roles == NUMBER)
        encodings, tables, start = np.zeros((len(self.sources), 3), int), [np.empty(0)], 0
        for output, encoding in self.encodings.items():
            encodings[output] = encoding.kind, start, len(encoding.table)
            tables.append(encoding.table)
            start += len(encoding.table)
        sources = np.column_stack([self.sources, n_codes[self.sources], is_normalized, encodings])
        sources = sources.repeat(schema.n_bounds, axis=0)
        # Convert each feature index to the index of one of the feature's raw coordinates. A cycle
        # is not increasing, so it would invert intervals unless it used their lower bound only.
        bounds = np.arange(len(sources)) % schema.n_bounds
        is_derived = (self.roles == DERIVED).repeat(schema.n_bounds)
        sources[:, 0] = sources[:, 0] * schema.n_bounds + np.where(is_derived, 0, bounds)
        pieces = np.stack([knots, values, slopes], axis=2).reshape(len(fill_values), -1)
        piece_table = np.column_stack([pieces, fill_values]).repeat(schema.n_bounds, axis=0)
        return RowTransform(
            as_readonly_contiguous(sources),
            as_readonly_contiguous(np.concatenate(tables)),
            as_readonly_contiguous(to_tiles(piece_table, 0)),
            self.limit,
            self.is_elementwise,
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "row_transform"}

    def transform_rows(self, raw: Array, has_missing: bool, n_jobs: int | None = 1) -> Array:
        """Transform validated `raw` rows."""
        if self.is_identity and not has_missing:
            return raw
        result = np.empty((len(raw), self.n_coordinates), self.dtype)
        row_transform, n_bounds = self.row_transform, self.schema.n_bounds

        def transform_range(row_range: slice) -> None:
            workspace = np.empty((ROWS_PER_ITERATION, result.shape[1]))
            transform_rows(
                raw[row_range], n_bounds, row_transform, has_missing, workspace, result[row_range]
            )

        if n_jobs == 1:
            transform_range(slice(None))
        else:
            map_row_ranges(transform_range, len(raw), _COORDINATE_COST * result.shape[1], n_jobs)
        result.setflags(write=False)
        return result

    def read_rows(self, table: Table, row_range: slice = slice(None)) -> tuple[Array, bool]:
        """Return validated raw rows of `table`, and whether they have missing values."""
        return table.read_rows(row_range)

    def transform_table(self, table: Table, row_range: slice = slice(None)) -> Array:
        """Validate and transform the `row_range` of `table`, on the calling thread."""
        return self.transform_rows(*self.read_rows(table, row_range))

    def map_table(
        self,
        table: Table,
        result: Array,
        write_rows: Callable[[Array, Array], object],
        row_cost: float,
        n_jobs: int | None,
    ) -> Array:
        """Fill and return `result`, by calling ``write_rows(rows, out)`` on each row range.

        ``rows`` holds the transformed rows of `table`, and ``out`` is the same range of `result`.
        """
        map_row_ranges(
            lambda row_range: write_rows(self.transform_table(table, row_range), result[row_range]),
            len(table),
            row_cost,
            n_jobs,
        )
        return result

    def to_raw_rows(self, table: Table) -> Array:
        """Return a copy of the rows of `table` in the form that compiled code takes."""
        return mark_raw_rows(table.read_rows()[0].copy(), self.schema)

    def compose_affine(self, affine: Preprocessor) -> Self:
        """Return the preprocessor that applies this one and then the elementwise `affine` one."""
        origins, factors = affine.transforms.knots[:, 0], affine.transforms.slopes[:, 0]
        transforms = self.transforms.compose_affine(origins, factors)
        return replace(self, transforms=transforms, dtype=affine.dtype, limit=affine.limit)

    def scale_outputs(self, factors: Array) -> Self:
        """Return the preprocessor with each output multiplied by its non-negative factor."""
        knots, values, slopes, fill_values = self.transforms
        transforms = PiecewiseLinear(
            knots, values * factors[:, None], slopes * factors[:, None], fill_values * factors
        )
        if (is_constant := factors == 0).any():
            # A constant function is inverted to its knot, so that is set to the imputed value.
            knots = np.where(is_constant[:, None], np.inf, knots)
            knots[is_constant, 0] = self.transforms.invert(fill_values[:, None])[0][is_constant, 0]
        return replace(self, transforms=transforms._replace(knots=knots))

    def select_outputs(self, selector: Array) -> Self:
        """Return the preprocessor of the outputs that `selector`, a mask or indices, selects."""
        outputs = np.arange(len(self.sources))[selector]
        return replace(
            self,
            sources=self.sources[outputs],
            roles=self.roles[outputs],
            transforms=self.transforms.select_functions(outputs),
            encodings={
                new: self.encodings[old]
                for new, old in enumerate(outputs.tolist())
                if old in self.encodings
            },
        )

    def add_outputs(
        self,
        sources: Array,
        roles: Array,
        transforms: PiecewiseLinear,
        encodings: dict[int, Encoding] | None = None,
    ) -> Self:
        """Return the preprocessor with more outputs, each after the others of its source."""
        if not len(sources):
            return self
        shifted = {len(self.sources) + j: encoding for j, encoding in (encodings or {}).items()}
        extended = replace(
            self,
            sources=np.append(self.sources, sources).astype(np.intp),
            roles=np.append(self.roles, roles).astype(np.intp),
            transforms=self.transforms.concatenate(transforms),
            encodings=self.encodings | shifted,
        )
        return extended.select_outputs(np.argsort(extended.sources, kind="stable"))

    @property
    def has_target_encoding(self) -> bool:
        """Whether the transform of a row that it was fitted on reveals that row's target."""
        return any(encoding.kind == LOOKUP for encoding in self.encodings.values())

    def find_encoded_outputs(self, source: int, kind: int) -> list[int]:
        """Return the outputs of the feature `source` that have an encoding of the given `kind`."""
        return [
            output
            for output, encoding in sorted(self.encodings.items())
            if self.sources[output] == source and encoding.kind == kind
        ]

    def average_by_feature(self, weights: Array) -> Array:
        """Average each row of `weights` over the transformed features of each input feature."""
        if len(self.sources) == self.schema.n_features or not weights.size:
            return weights
        _, starts, counts = np.unique(self.sources, return_index=True, return_counts=True)
        return np.add.reduceat(weights / counts[self.sources], starts, axis=1).astype(weights.dtype)

    def get_output_names(self, names: list[str] | None = None) -> list[str]:
        """Return the name of each transformed feature, given the input feature `names`."""
        names, output_names = names or self.schema.get_display_names(), []
        for output, (source, role) in enumerate(zip(self.sources, self.roles, strict=True)):
            feature, name = self.schema.get_feature(source), names[source]
            if role == DERIVED:
                output_names.append(f"{name} ({self.encodings[output].label})")
            elif role in (NUMBER, MISSING_INDICATOR):
                output_names.append(name if role == NUMBER else f"{name} is missing")
            elif role < len(feature.categories) and role < feature.n_frequent:
                output_names.append(f"{name}={feature.categories[role]}")
            else:
                is_pooled = role >= feature.n_frequent
                output_names.append(f"{name} is rare" if is_pooled else f"{name} has code {role}")
        return output_names

    @property
    def is_indicator(self) -> Array:
        """The mask of the outputs that indicate a category or a missing value."""
        return (self.roles >= 0) | (self.roles == MISSING_INDICATOR)

    def get_indicator_scales(self) -> Array:
        """Return the difference between the set and the unset value of each indicator column."""
        _, values, _, fill_values = self.transforms
        set_values = np.where(
            self.roles == MISSING_INDICATOR, fill_values, values[:, min(1, values.shape[1] - 1)]
        )
        return np.maximum(set_values - values[:, 0], np.finfo(float).tiny)


def check_nonzero_rows(preprocessor: Preprocessor, rows: Array, row_indices: Array | range) -> None:
    """Raise a ValueError if the numeric features of any of the transformed `rows` are all zero.

    Such a row would be nearer to every other row than most true neighbours are. `row_indices` has
    the index of each row in the table, for the message.
    """
    is_normalized = (preprocessor.roles == NUMBER) & ~np.isin(
        preprocessor.sources, [*preprocessor.schema.non_numeric_features]
    )
    is_nonzero = (rows != 0) & is_normalized.repeat(preprocessor.schema.n_bounds)
    zero_rows = np.flatnonzero(~np.asarray(is_nonzero.any(axis=1)))
    if len(zero_rows):
        raise ValueError(
            f"Row {row_indices[zero_rows[0]]} of X has zero norm over its numeric features, so "
            'metric="cosine" is undefined for it. Remove such rows.'
        )
