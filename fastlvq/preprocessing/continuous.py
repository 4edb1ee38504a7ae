"""Validate numeric targets, and convert between them and the standardized outputs of a model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from fastlvq.kernels.preprocessing.validation import FLOAT64_LIMIT
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.targets import MAX_ENCODED_COLUMNS, Target

# Splits keep the proportions of this many quantile bins, given enough rows for each.
_MAX_STRATA, _MIN_STRATUM_ROWS = 5, 10


class TargetValues(NamedTuple):
    """Validated `values` of shape (n, outputs, n_bounds), and how the user gave them.

    `is_vector` is whether ``y`` had no axis of outputs. `names` has those of a frame or a series.
    """

    values: Array
    is_vector: bool
    names: list[str] | None


def read_target(y: Any, n_rows: int, name: str = "y") -> TargetValues:
    """Return `y`: numbers, rows of numbers, intervals, or an array of shape (n, outputs, 2)."""
    if y is None:
        raise ValueError(f"This call requires {name} to be passed, but the target {name} is None.")
    names = list(map(str, y.columns)) if hasattr(y, "columns") else None
    if isinstance(getattr(y, "name", None), str) and not names and y.name:
        names = [y.name]
    cells = np.ma.filled(y.astype(float), np.nan) if np.ma.is_masked(y) else np.asarray(y)
    if cells.dtype.kind in "US" and isinstance(y, list | tuple):
        cells = np.asarray(y, object)  # NumPy has converted the numbers among them to strings
    if not (1 <= cells.ndim <= 3 and cells.shape[2:] in ((), (2,)) and 0 not in cells.shape[1:]):
        raise ValueError(
            f"{name} has shape {cells.shape}; expected (n,), (n, outputs), or (n, outputs, 2) for "
            "intervals."
        )
    if len(cells) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: {n_rows} rows, but {len(cells)} targets in "
            f"{name}. Pass one target per row."
        )
    is_vector = cells.ndim == 1
    values = _convert_cells(cells.reshape(n_rows, -1, *cells.shape[2:]), name)
    values = values.reshape(n_rows, values.shape[1], -1)
    for is_invalid, problem in (
        (np.isnan(values), "is missing (NaN)"),
        (np.isinf(values), "is infinity"),
        (np.abs(values) > FLOAT64_LIMIT, f"exceeds {FLOAT64_LIMIT:g} in magnitude"),
        (values[..., :1] > values[..., -1:], "has its lower bound above its upper bound"),
    ):
        if is_invalid.any():
            row, output, _ = np.argwhere(is_invalid)[0]
            column = "" if is_vector else f", column {names[output] if names else int(output)!r},"
            raise ValueError(f"Row {row}{column} of {name} {problem}. Correct or drop that row.")
    return TargetValues(values, is_vector, names)


def _convert_cells(cells: Array, name: str) -> Array:
    """Return `cells` as floats. If any is an interval, they get a last axis of bounds."""
    if cells.dtype.kind in "biuf":
        return cells.astype(np.float64)
    if cells.dtype.names:  # as from a column of polars structs
        return np.stack([_convert_cells(cells[field], name) for field in cells.dtype.names], -1)
    bounds, has_intervals = np.empty((cells.size, 2)), False
    for index, cell in enumerate(cells.flat):
        has_intervals |= (is_interval := hasattr(cell, "overlaps"))
        try:
            if isinstance(cell, str | bytes | complex | np.datetime64 | np.timedelta64):
                raise TypeError
            is_missing = cell is None or type(cell).__name__ == "NAType"
            bounds[index] = (
                (cell.left, cell.right) if is_interval else np.nan if is_missing else cell
            )
        except TypeError, ValueError:
            raise ValueError(
                f"Row {index * len(cells) // cells.size} of {name} holds {str(cell)!r}, of type "
                f"{type(cell).__name__}. Convert {name} to real numbers, or use a classifier."
            ) from None
    return bounds.reshape(*cells.shape, 2) if has_intervals else bounds[:, 0].reshape(cells.shape)


@dataclass(frozen=True, eq=False)
class TargetSchema:
    """The form and the units of the user's target.

    A model has an *output* for each number, and two for an interval: its midpoint and half-width.
    The output is the value minus its entry of `offsets`, divided by that of `scales`.
    """

    offsets: Array
    scales: Array
    n_bounds: int
    is_vector: bool
    names: list[str] | None

    @classmethod
    def from_values(cls, target: TargetValues) -> Self:
        """Return the schema that standardizes `target`."""
        columns = to_midpoints(target.values)
        offsets = np.median(columns, axis=0)
        extents = np.abs(columns - offsets).max(axis=0)
        scales = ((columns - offsets) / np.where(extents > 0, extents, 1)).std(axis=0) * extents
        if target.values.shape[2] == 2:  # so that the loss is that of the bounds
            scales = np.hypot(scales[::2], scales[1::2]).repeat(2)
        # A constant has scale 0, and so is predicted exactly.
        return cls(offsets, scales, target.values.shape[2], target.is_vector, target.names)

    @cached_property
    def units(self) -> Array:
        """The `offsets` and the `scales`, as the rows of one matrix."""
        return np.array([self.offsets, self.scales])

    @property
    def n_outputs(self) -> int:
        """The number of the user's outputs, of which an interval is one."""
        return len(self.offsets) // self.n_bounds

    @property
    def row_shape(self) -> tuple[int, ...]:
        """The shape of one row's prediction."""
        shape = () if self.is_vector else (self.n_outputs,)
        return (*shape, 2) if self.n_bounds == 2 else shape

    def get_column_names(self) -> list[str]:
        """Return a name for each value of a flattened prediction."""
        indices = range(self.n_outputs)
        names = self.names or (["y"] if self.is_vector else [f"y{index}" for index in indices])
        suffixes = ["_lo", "_hi"] if self.n_bounds == 2 else [""]
        return [f"{name}{suffix}" for name in names for suffix in suffixes]

    def find_column(self, key: Any, parameter_name: str) -> int:
        """Return the index in a flattened prediction of the name or index `key`; 0 for None."""
        names = self.get_column_names()
        if isinstance(key, str) and key in names:
            return names.index(key)
        if key is None or (isinstance(key, int | np.integer) and 0 <= key < len(names)):
            return int(key or 0)
        raise ValueError(f"{parameter_name} must be one of {names}, or an index; got {key!r}.")

    def match_values(self, y: Any, n_rows: int, name: str = "y") -> Array:
        """Validate `y` against the training target, and return it in shape (n, outputs, bounds)."""
        values, _, names = read_target(y, n_rows, name)
        expected = self.n_outputs, self.n_bounds
        if values.shape[1:] == expected[::-1] == (2, 1):  # intervals, as ``predict`` returns them
            values = read_target(values.transpose(0, 2, 1), n_rows, name).values
        if values.shape[1:] != expected:
            raise ValueError(
                f"{name} has {values.shape[1]} outputs of {values.shape[2]} bounds; expected "
                f"{expected[0]} of {expected[1]}, as in training."
            )
        if names and self.names and names != self.names and len(names) > 1:
            raise ValueError(f"{name} has the columns {names}; expected {self.names}.")
        return values

    def encode(self, values: Array) -> Array:
        """Return the outputs that stand for `values`, of shape (n, outputs, n_bounds)."""
        deviations = to_midpoints(values) - self.offsets
        return as_readonly_contiguous(deviations / np.where(self.scales > 0, self.scales, np.inf))


def to_midpoints(values: Array) -> Array:
    """Flatten each row of `values`, with a midpoint and a half-width for each interval."""
    if values.shape[2] == 2:
        lower, upper = values[..., 0] / 2, values[..., 1] / 2
        values = np.stack([upper + lower, upper - lower], axis=2)
    return values.reshape(len(values), -1)


@dataclass(frozen=True, eq=False)
class ContinuousTarget(Target):
    """Standardized `outputs` of shape (n, outputs). Quantile bins of the first are the strata."""

    outputs: Array
    schema: TargetSchema

    @cached_property
    def strata(self) -> Array:
        """The quantile bin of each row. Equal values share one, and no bin is empty."""
        first, n_bins = self.outputs[:, 0], min(_MAX_STRATA, len(self.outputs) // _MIN_STRATUM_ROWS)
        edges = np.unique(np.quantile(first, np.arange(1, n_bins) / n_bins, method="lower"))
        return as_readonly_contiguous(edges[edges < first.max()].searchsorted(first), np.intp)

    @property
    def n_strata(self) -> int:
        """The number of quantile bins."""
        return int(self.strata.max()) + 1

    def select_rows(self, rows: Array | slice) -> Self:
        """Return the target of the given `rows`."""
        return type(self)(as_readonly_contiguous(self.outputs[rows]), self.schema)

    def compute_row_losses(self, predictions: Array) -> Array:
        """Return each row's squared error, summed over the outputs."""
        return np.square(predictions - self.outputs).sum(axis=1)

    def get_encoded_columns(self) -> tuple[list[str], Array]:
        """Return the leading outputs, as many as a target encoding may have."""
        names = self.schema.get_column_names()[:MAX_ENCODED_COLUMNS]
        return [f"score for {name}" for name in names], self.outputs.T[: len(names)]
