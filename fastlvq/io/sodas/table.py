"""The table that both SODAS parsers fill, one cell at a time."""

import math
from array import array
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastlvq.io.bounds import IntervalBuilder

MAX_DEPTH = 100  # the nesting limit of brackets and of XML elements
KINDS = INTERVAL, NUMBER, CATEGORY, SET, MODAL = (
    "inter-cont",
    "continue",
    "nominal",
    "mult_nominal",
    "mult_nominal_Modif",
)
# Each kind by its spellings in both forms of file.
KIND_SPELLINGS = {kind: kind for kind in KINDS} | {
    "inter_cont": INTERVAL,
    "inter_continue": INTERVAL,
    "continu": NUMBER,
}
MISSING = ("NA", "NU")


def parse_number(text: str | None) -> float:
    """Parse `text` as a float, or raise a ValueError that quotes it."""
    try:
        return float(text or "")
    except ValueError:
        raise ValueError(f"{(text or '')[:40]!r} is not a number") from None


@dataclass
class SodasColumn:
    """A column, with the `cells` read so far and their `line_numbers`."""

    name: str
    kind: str | None
    categories: dict[float, str]
    cells: list[Any] = field(default_factory=list)
    line_numbers: array[int] = field(default_factory=lambda: array("q"))

    def get_category(self, number: str | None) -> str:
        """Return the label of the category with the given `number`."""
        if (label := self.categories.get(parse_number(number))) is None:
            raise ValueError(f"{self.name!r} has no category number {number}")
        return label

    def get_missing_value(self) -> Any:
        """Return the cell that represents a missing value in this column."""
        if self.kind == INTERVAL:
            return math.nan, math.nan
        return math.nan if self.kind == NUMBER else None


class SodasTable:
    """The rows read so far. The parser adds the path and line number to any ValueError."""

    def __init__(self) -> None:
        self.row_names: list[str] = []
        self._columns: list[SodasColumn] = []
        self._names: set[str] = set()
        self._n_cells_in_row = 0

    def add_column(self, column: SodasColumn) -> None:
        """Append a column."""
        if column.kind not in KINDS:
            raise ValueError(f"the column {column.name!r} has none of the kinds {', '.join(KINDS)}")
        if column.name in self._names:
            raise ValueError(f"the column {column.name!r} occurs twice")
        self._names.add(column.name)
        self._columns.append(column)

    def get_next_column(self) -> SodasColumn:
        """Return the column that the next cell belongs to."""
        if self._n_cells_in_row == len(self._columns):
            raise ValueError(f"a row has more values than the {len(self._columns)} columns")
        return self._columns[self._n_cells_in_row]

    def add_cell(self, cell: Any, line_number: int) -> None:
        """Append `cell` to the current row."""
        column = self.get_next_column()
        column.cells.append(cell)
        column.line_numbers.append(line_number)
        self._n_cells_in_row += 1

    def end_row(self) -> None:
        """Check that the current row is complete, and begin the next."""
        if self._n_cells_in_row < len(self._columns):
            raise ValueError(
                f"a row has {self._n_cells_in_row} values for {len(self._columns)} columns"
            )
        self._n_cells_in_row = 0

    def build_columns(self, path: object, interval_builder: IntervalBuilder) -> dict[str, Any]:
        """Return the values of each column by name."""
        n_rows = len(self.row_names)
        if not n_rows or {len(column.cells) for column in self._columns} != {n_rows}:
            raise ValueError(
                f"{path} names {n_rows} individuals, but does not hold one row of values for each."
            )
        return {
            column.name: (
                interval_builder.make_intervals(
                    np.array(column.cells), column.line_numbers, column.name
                )
                if column.kind == INTERVAL
                else column.cells
            )
            for column in self._columns
        }
