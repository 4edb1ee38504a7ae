"""LVQ_PAK's data and codebook files."""

import csv
import math
import os
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np

from fastlvq.io.atomic import open_atomic
from fastlvq.io.text import read_lines
from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.constraints import allow_options, check_parameter
from fastlvq.preprocessing.targets import as_labels
from fastlvq.preprocessing.validation import as_table

# The dimension; then "data", "lvq" in a codebook, the grid of a self-organising map, or a comment.
_HEADER = re.compile(
    r'"?(?P<dimension>[1-9]\d{0,8})"?'
    r'(?:[\s,;"]+(?:lvq|data|(?P<grid>hexa|rect))\b.*|[\s,;"]*(?:#.*)?)',
    re.IGNORECASE,
)
_STARTS_WITH_VALUES = re.compile(r'(?:"?(?:[-+]?[\d.][\d.eE+-]*|[xX])"?(?:[\s,;]+|$)){2}|[-+.\d]+$')
_OPTION_PREFIXES = ("weight=", "fixed=")
_VALUES_PER_CHUNK = 10_000
# The size of LVQ_PAK's line buffer, including the terminating null.
_LVQPAK_LINE_BYTES = 50_000
# The line numbers, the values and the labels of a chunk of rows.
type _ParsedRows = tuple[Sequence[int], Array, list[str | None]]


class _Header(NamedTuple):
    dimension: int
    # A self-organising map is machine-written, so its rows are complete, with any number of labels.
    is_som: bool


def _iterate_data_lines(
    lines: Iterable[str], first_line_number: int = 1
) -> Iterator[tuple[int, str]]:
    """Yield the number and text of each line that is neither empty nor a comment."""
    for line_number, line in enumerate(lines, first_line_number):
        if line.strip(' \t\n,;"\x1a') and not line.lstrip().startswith("#"):
            yield line_number, line.strip()


def _read_header(path: object, lines: Iterator[tuple[int, str]]) -> _Header:
    """Consume `lines` up to and including the header, skipping any title."""
    for line_number, line in lines:
        if header := _HEADER.fullmatch(line):
            return _Header(int(header["dimension"]), header["grid"] is not None)
        if _STARTS_WITH_VALUES.match(line):
            raise ValueError(
                f"{path}, line {line_number}: expected the number of values per row, alone on its "
                f"line, but found {line[:40]!r}. Add that line above the rows."
            )
    raise ValueError(
        f"{path} has no line with the number of values per row; is it an LVQ_PAK file?"
    )


def _detect_separator(line: str, dimension: int) -> str | None:
    """Return the field separator of `line`, or None for white space."""
    tokens = line.split()
    if ";" in tokens[0]:
        return ";"
    # If white space already gives a complete row, a comma is a decimal comma, which `_parse_row`
    # rejects.
    is_complete_row = len(tokens) >= max(dimension, 2)
    if tokens[0].endswith(",") or ("," in tokens[0] and not is_complete_row):
        return ","
    return None


def _parse_value(field: str) -> float:
    return math.nan if field in ("x", "X") else float(field)


def _is_number(field: str) -> bool:
    return re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", field) is not None


def _parse_row(
    fields: list[str], header: _Header, join_labels: bool
) -> tuple[list[float], str | None]:
    """Return the values of a row and its first label, or all labels if `join_labels` is set.

    Raise a ValueError if `fields` does not match `header`.
    """
    dimension = header.dimension
    if len(fields) < dimension:
        raise ValueError(f"{len(fields)} fields, but the header declares {dimension} values")
    try:
        values = list(map(_parse_value, fields[:dimension]))
    except ValueError:
        field = next(field for field in fields if not _is_number(field) and field not in ("x", "X"))
        raise ValueError(
            f"{field[:40]!r} is not a number. Each row needs {dimension} values, with a decimal "
            "point and no thousands separator, and x where one is missing"
        ) from None
    labels = [
        field
        for field in fields[dimension:]
        if field and not field.lower().startswith(_OPTION_PREFIXES)
    ]
    if len(labels) > 1 and _is_number(labels[0]) and not header.is_som:
        raise ValueError(
            f"{labels[0]!r} may be a label, or an extra value: the header declares {dimension} "
            "values per row"
        )
    return values, " ".join(labels if join_labels else labels[:1]) or None


def _parse_lines(
    path: object,
    lines: Iterable[tuple[int, str]],
    header: _Header,
    separator: str | None,
    join_labels: bool,
) -> _ParsedRows:
    """Parse `lines` in any supported syntax. A ValueError gives the line number."""
    line_numbers, values, labels = [], array("d"), []
    for line_number, line in lines:
        try:
            fields = line.split()
            if separator:
                reader = csv.reader([line], delimiter=separator, skipinitialspace=True)
                fields = [field.strip() for field in next(reader)]
            row, label = _parse_row(fields, header, join_labels)
        except (ValueError, csv.Error) as error:
            raise ValueError(f"{path}, line {line_number}: {error}.") from None
        line_numbers.append(line_number)
        values.extend(row)
        labels.append(label)
    return line_numbers, np.frombuffer(values).reshape(-1, header.dimension), labels


def _parse_with_loadtxt(
    lines: list[str], first_line_number: int, dimension: int
) -> _ParsedRows | None:
    """Parse `lines` of space-separated values and one label, or return None for other syntax.

    This fast path is many times as fast as `_parse_lines`.
    """
    if len(lines[0].split()) != dimension + 1:
        return None
    try:
        table = np.loadtxt(
            lines, [("x", float, (dimension,)), ("y", object)], comments=None, ndmin=1
        )
    except ValueError:
        return None
    labels = table["y"].tolist()
    if len(labels) < len(lines) or any("=" in label for label in set(labels)):
        return None
    return range(first_line_number, first_line_number + len(lines)), table["x"], labels


def _iterate_chunks(
    path: object,
    lines: Iterator[str],
    data_lines: Iterator[tuple[int, str]],
    header: _Header,
    join_labels: bool,
) -> Iterator[_ParsedRows]:
    """Yield the rows after the header in chunks.

    `data_lines` is a filtered view of the iterator `lines`, and is used to find the first row.
    """
    if first_data_line := next(data_lines, None):
        first_line_number, first_text = first_data_line
        separator = _detect_separator(first_text, header.dimension)
        line_number = first_line_number + 1
        yield _parse_lines(path, [first_data_line], header, separator, join_labels)
        while chunk := list(islice(lines, _VALUES_PER_CHUNK // header.dimension + 1)):
            parsed = (
                None if separator else _parse_with_loadtxt(chunk, line_number, header.dimension)
            )
            yield parsed or _parse_lines(
                path, _iterate_data_lines(chunk, line_number), header, separator, join_labels
            )
            line_number += len(chunk)


def read_lvqpak(
    path: str | os.PathLike[str], *, labels: Literal["join", "first"] = "join"
) -> tuple[Array, Array]:
    """Read an LVQ_PAK data file (.dat) or codebook (.cod).

    Parameters
    ----------
    path : str or path
        A UTF-8 text file of at most 4 GiB; see docs/files.md for the format.
    labels : {"join", "first"}, default="join"
        Where a row has several labels, such as ``New York``: join them with spaces, or keep only
        the first, as LVQ_PAK's classifiers do.

    Returns
    -------
    X : ndarray of shape (n, dimension)
        The values, with NaN where the file has ``x``.
    y : ndarray of shape (n,)
        The label of each row, as text, or None if it has none.
    """
    check_parameter("labels", labels, allow_options("join", "first"))
    lines = read_lines(path)
    data_lines = _iterate_data_lines(lines)
    header = _read_header(path, data_lines)
    values, y = array("d"), list[str | None]()
    interned_labels: dict[str | None, str | None] = {}
    first_unlabelled_line = 0  # 0 if there is none, as line numbers start at 1
    for line_numbers, rows, row_labels in _iterate_chunks(
        path, lines, data_lines, header, labels == "join"
    ):
        # A row in which every value is missing is skipped.
        nonempty_row_indices = np.flatnonzero(~np.isnan(rows).all(axis=1))
        row_labels = (
            row_labels
            if len(nonempty_row_indices) == len(rows)
            else [row_labels[row] for row in nonempty_row_indices]
        )
        values.frombytes(rows[nonempty_row_indices].tobytes())
        # Equal labels share one string object.
        y += map(interned_labels.setdefault, row_labels, row_labels, strict=True)
        if not first_unlabelled_line and None in interned_labels:
            first_unlabelled_line = line_numbers[nonempty_row_indices[row_labels.index(None)]]
    if not y:
        raise ValueError(f"{path} holds no rows.")
    has_numeric_labels = any(label and _is_number(label) for label in interned_labels)
    if first_unlabelled_line and has_numeric_labels and not header.is_som:
        raise ValueError(
            f"{path}, line {first_unlabelled_line}: fewer fields than the rows with numeric "
            "labels, so either its label or a value is missing. Complete or remove the row."
        )
    return np.frombuffer(values).reshape(len(y), -1), np.array(y, object)


def _format_line_suffix(label: Any) -> str:
    """Return the text that follows the values of a row with `label`."""
    if label is None:
        return "\n"
    word, is_nan = str(label), label != label
    if is_nan or word.split() != [word] or word.lower().startswith(_OPTION_PREFIXES):
        raise ValueError(
            f"The label {label!r} cannot be stored: it must be one word, and not start with "
            "weight= or fixed=. Rename the class."
        )
    return f" {word}\n"


def write_lvqpak(
    path: str | os.PathLike[str], X: Any, y: Any = None, *, codebook: bool = False
) -> None:
    """Write rows, or a model's prototypes, as an LVQ_PAK file.

    Values keep all their digits. A row that exceeds LVQ_PAK's line limit of 50,000 characters
    raises a ValueError. If the call fails, an existing file is unchanged.

    Parameters
    ----------
    path : str or path
        The file to write.
    X : array-like of shape (n, p) or (n, p, 2)
        The rows. NaN is written as missing, and an interval as its two bounds.
    y : array-like of shape (n,), optional
        Labels, which must be one word each; None for a row without one.
    codebook : bool, default=False
        Mark the file as a codebook. The format cannot store relevances.
    """
    table = as_table(X)
    if non_numeric_features := table.schema.non_numeric_features:
        index = min(non_numeric_features)
        column = table.schema.columns[index] if table.schema.columns else index
        kind_name = non_numeric_features[index].kind.value
        raise ValueError(f"Column {column!r} holds {kind_name}, not numbers. Drop it.")
    rows = table.values[:].reshape(len(table), -1)
    unwritable = np.isinf(rows).any(axis=1) | np.isnan(rows).all(axis=1)
    if unwritable.any():
        raise ValueError(
            f"Row {unwritable.argmax()} of X holds infinity or only NaN, which the format cannot "
            "store. Drop the row."
        )
    labels = [None] * len(rows) if y is None else as_labels(y, len(rows)).tolist()
    suffixes = {label: _format_line_suffix(label) for label in labels}
    with open_atomic(path) as file:
        file.write(f"{rows.shape[1]}{' lvq' if codebook else ''}\n".encode())
        for row_index, (row, label) in enumerate(zip(rows, labels, strict=True)):
            text = " ".join(map(repr, row.astype(np.float64).tolist())).replace("nan", "x")
            line = f"{text}{suffixes[label]}".encode()
            if len(line) >= _LVQPAK_LINE_BYTES:
                raise ValueError(
                    f"Row {row_index} of X needs a line of {len(line):,} characters, and LVQ_PAK "
                    f"reads fewer than {_LVQPAK_LINE_BYTES:,}. Round the values, or drop features."
                )
            file.write(line)
