"""The CSV files of the R package RSDA."""

import csv
import os
import re
from array import array
from collections.abc import Iterator, Sequence
from itertools import chain, compress, islice, pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from fastlvq.extras import import_optional
from fastlvq.io.bounds import IntervalBuilder, InversionPolicy
from fastlvq.io.text import read_lines
from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.constraints import allow_options, check_parameter

# The type markers of continuous, interval, set, modal and histogram features.
# R numbers the repeats of a name in a header, as in $I.1.
_MARKER = re.compile(r"\$[CISMH](?:\.\d+)?", re.IGNORECASE)
_FIRST_MARKER = re.compile(r'(?:^|[;,\t |])\s*"?\$[CISMH]"?(?: *([;,\t|])|( ))', re.IGNORECASE)
_MISSING = ("", "NA", "N/A", "NAN")
# What RSDA writes for the bins of a histogram that has no names for them.
_UNNAMED_BINS = {"[ : ]", *_MISSING}
# Small enough that the lists of one chunk never trigger a garbage collection.
_ROWS_PER_CHUNK = 256


class _RsdaFeature(NamedTuple):
    marker: str
    name: str
    categories: list[str]  # category or bin names; for an interval, the upper bound's column name
    start: int  # the field index of its marker

    @property
    def stop(self) -> int:
        """The index after its fields: the marker, a value or a count, and one per category."""
        return self.start + 2 + len(self.categories)


class _RowError(Exception):
    """An error in one row, where `row` is the index within its chunk."""

    def __init__(self, message: str, row: int) -> None:
        super().__init__(message)
        self.row = row


def _find_markers(fields: list[str]) -> list[int]:
    return [index for index, field in enumerate(fields) if _MARKER.fullmatch(field.strip())]


def _parse_header(header: list[str]) -> list[_RsdaFeature]:
    header = [field.strip() for field in header]
    while header and not header[-1]:  # a spreadsheet pads a short header
        header.pop()
    starts, features, used_names = _find_markers(header), [], set()
    for start, stop in pairwise([*starts, len(header)]):
        marker, names = header[start][:2].upper(), header[start + 1 : stop]
        is_valid_count = {"$C": len(names) == 1, "$I": len(names) == 2}.get(marker, len(names) >= 2)
        if not is_valid_count:
            raise ValueError(
                f"{marker} is followed by {len(names)} names, which is invalid for that marker"
            )
        name, *categories = names
        if marker == "$H" and _UNNAMED_BINS.issuperset(map(str.upper, categories)):
            categories = [str(bin_number) for bin_number in range(1, len(categories) + 1)]
        if name in used_names or len(set(categories)) < len(categories):
            raise ValueError(f"the feature {name!r}, or one of its categories, occurs twice")
        used_names.add(name)
        features.append(_RsdaFeature(marker, name, categories, start - starts[0]))
    if not features:
        raise ValueError("no field is a marker; check the separator")
    return features


def _parse_numbers(fields: tuple[str, ...], name: str, decimal: str) -> Array:
    texts: Sequence[str] = fields
    if decimal == ",":  # make a point unparsable, since it may be a thousands separator
        texts = [field.replace(".", "!").replace(",", ".") for field in fields]
    try:
        return np.fromiter(map(float, texts), float, len(texts))
    except ValueError:
        values = np.full(len(texts), np.nan)
    for row, text in enumerate(texts):
        try:
            values[row] = np.nan if text.strip().upper() in _MISSING else float(text)
        except ValueError:
            hint = "; for decimal commas, pass decimal=','" if "," in text else ""
            raise _RowError(
                f"{fields[row][:40]!r} in {name!r} is not a number{hint}", row
            ) from None
    return values


def _check_rows(is_valid: Any, message: str) -> None:
    if not np.all(is_valid):
        raise _RowError(message, int(np.argmin(is_valid)))


def _transpose_rows(rows: Sequence[list[str]], n_fields: int) -> list[tuple[str, ...]]:
    """Transpose `rows`. Each must have `n_fields` fields, and any further ones must be blank."""
    if set(map(len, rows)) != {n_fields}:
        is_complete = [len(row) >= n_fields and not "".join(row[n_fields:]).strip() for row in rows]
        _check_rows(is_complete, f"the header declares {n_fields} fields")
    return list(zip(*rows, strict=False))


def _parse_feature(feature: _RsdaFeature, columns: list[tuple[str, ...]], decimal: str) -> Array:
    """Parse `feature` from the `columns` of a chunk of rows."""
    marker, name, _, start = feature
    if set(columns[start]) != {marker}:
        _check_rows(
            [field.strip().upper() == marker for field in columns[start]],
            f"expected {marker} for {name!r}",
        )
    value_columns = columns[start + 1 : feature.stop]
    values = np.column_stack([_parse_numbers(fields, name, decimal) for fields in value_columns])
    if marker == "$C":
        return values[:, 0]
    if marker == "$I":
        return values
    return _make_category_cells(feature, counts=values[:, 0], weights=values[:, 1:])


def _make_category_cells(feature: _RsdaFeature, counts: Array, weights: Array) -> Array:
    marker, name, categories, _ = feature
    _check_rows(
        counts == len(categories),
        f"{name!r} must have a count of {len(categories)} categories, as in the header",
    )
    is_missing = np.isnan(weights).any(axis=1)
    is_valid_weight = np.isin(weights, (0, 1)) if marker == "$S" else weights >= 0
    _check_rows(
        is_missing | is_valid_weight.all(axis=1),
        f"{name!r} needs {'0 or 1' if marker == '$S' else 'a weight >= 0'} for each category",
    )
    cells: list[Any] = [
        frozenset(compress(categories, row))
        if marker == "$S"
        else dict(zip(categories, row, strict=True))
        for row in weights.tolist()
    ]
    result = np.fromiter(cells, object, len(cells))
    result[is_missing] = None
    return result


def _iterate_records(
    path: str | os.PathLike[str], separator: str | None
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and fields of the header, skipping any title, and of each row."""
    lines = read_lines(path)
    for n_skipped, line in enumerate(lines):
        if match := _FIRST_MARKER.search(line):
            reader = csv.reader(
                chain([line], lines),
                delimiter=separator or match[1] or match[2],
                skipinitialspace=True,
            )
            try:
                yield from (
                    (n_skipped + reader.line_num, row) for row in reader if any(map(str.strip, row))
                )
            except csv.Error as error:
                raise ValueError(f"{path}, line {n_skipped + reader.line_num}: {error}.") from None
            return
    raise ValueError(f"{path} has no header with a marker such as $I or $C; is it an RSDA file?")


def read_rsda(
    path: str | os.PathLike[str],
    *,
    separator: str | None = None,
    decimal: Literal[".", ","] = ".",
    inverted: InversionPolicy = "warn",
) -> Any:
    """Read a symbolic table written for the R package RSDA.

    Parameters
    ----------
    path : str or path
        A UTF-8 text file of at most 4 GiB; see docs/files.md for the format.
    separator : str, optional
        The character between fields; by default the one after the header's first marker.
    decimal : {".", ","}, default="."
        The decimal mark.
    inverted : {"warn", "swap", "raise"}, default="warn"
        Where a lower bound is above its upper: swap them with a warning or silently, or raise.

    Returns
    -------
    data frame
        Numbers, ``pandas.Interval`` columns, frozensets, and dicts from category or bin name to
        weight. Row names, if the file has them, are the index.
    """
    pandas = import_optional("pandas", "pandas")
    check_parameter("decimal", decimal, allow_options(".", ","))
    interval_builder = IntervalBuilder(path, inverted)
    records = _iterate_records(path, separator)
    header_line, header = next(records)
    try:
        features = _parse_header(header)
    except ValueError as error:
        raise ValueError(f"{path}, line {header_line}: {error}.") from None

    line_numbers, row_names, n_leading_fields = array("q"), list[str](), 0
    chunks: dict[str, list[Array]] = {feature.name: [] for feature in features}
    while chunk := list(islice(records, _ROWS_PER_CHUNK)):
        chunk_line_numbers, rows = zip(*chunk, strict=True)
        try:
            if not line_numbers:  # the last field before the first marker is the row name
                markers = _find_markers(rows[0])
                _check_rows([bool(markers)], f"expected {features[0].marker}, but found no marker")
                n_leading_fields = markers[0]
            columns = _transpose_rows(rows, n_leading_fields + features[-1].stop)
            for feature in features:
                chunks[feature.name].append(
                    _parse_feature(feature, columns[n_leading_fields:], decimal)
                )
        except _RowError as error:
            raise ValueError(f"{path}, line {chunk_line_numbers[error.row]}: {error}.") from None
        line_numbers.extend(chunk_line_numbers)
        if n_leading_fields:
            row_names += map(str.strip, columns[n_leading_fields - 1])
    if not line_numbers:
        raise ValueError(f"{path} holds no rows.")
    table = {}
    for marker, name, *_ in features:
        table[name] = np.concatenate(chunks.pop(name))
        if marker == "$I":
            table[name] = interval_builder.make_intervals(table[name], line_numbers, name)
    interval_builder.report_inversions()
    return pandas.DataFrame(table, index=row_names or None)
