"""The text form of a SODAS file, .sds: ``SODAS = (NAME = (entry, entry), NAME = (...)) END``."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from fastlvq.io.sodas.table import (
    CATEGORY,
    INTERVAL,
    KIND_SPELLINGS,
    MAX_DEPTH,
    MISSING,
    MODAL,
    NUMBER,
    SET,
    SodasColumn,
    SodasTable,
    parse_number,
)
from fastlvq.io.text import UnreadableTextError

# A quoted string, a word or number, or one other character. Commas count as white space.
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[^\s,():="]+|[^\s,]')
_CELL_SYNTAX = {
    INTERVAL: "(lower : upper)",
    NUMBER: "a number",
    CATEGORY: "the number of a category",
    SET: "(number, number, ...)",
    MODAL: "(number(weight), number(weight), ...)",
}
# A token, or the values within a pair of brackets.
type _Value = str | list[_Value]


class _Parser:
    """A streaming parser of bracketed values that tracks its `line_number`."""

    def __init__(self, lines: Iterable[str]) -> None:
        self.line_number = 1
        self._tokens = self._tokenize(lines)

    def _tokenize(self, lines: Iterable[str]) -> Iterator[str]:
        for self.line_number, text in enumerate(lines, 1):
            yield from _TOKEN.findall(text)

    def read_token(self) -> str:
        if (token := next(self._tokens, None)) is None:
            raise ValueError("the file ends before its brackets are closed")
        if token == '"':
            raise ValueError("a quoted string is not closed")
        return token

    def match_tokens(self, *expected: str) -> bool:
        """Consume the next tokens, and return whether they equal `expected`."""
        return all(next(self._tokens, "").upper() == token for token in expected)

    def iterate_items(self) -> Iterator[str]:
        """Yield the first token of each item in the open bracket. The caller reads the rest."""
        return iter(self.read_token, ")")

    def iterate_values(self, depth: int = 0) -> Iterator[_Value]:
        """Yield each value in the open bracket."""
        if depth == MAX_DEPTH:
            raise ValueError(f"nested above the limit of {MAX_DEPTH}")
        for token in self.iterate_items():
            yield list(self.iterate_values(depth + 1)) if token == "(" else token


def _unquote_label(token: str) -> str:
    return token.removeprefix('"').removesuffix('"').replace('\\"', '"').strip()


def _parse_numbered_label(entry: _Value) -> tuple[float, str]:
    """Return the number and label of an individual or a category."""
    match entry:
        case [str(number), str(), str(label), *_]:
            return parse_number(number), _unquote_label(label)
    raise ValueError('expected an entry of the form (number, "code", "label")')


def _parse_column(entry: _Value) -> SodasColumn:
    match entry:
        case [str(), str(kind), str(), str(), str(label), *_, last]:
            categories = dict(map(_parse_numbered_label, last)) if isinstance(last, list) else {}
            return SodasColumn(_unquote_label(label), KIND_SPELLINGS.get(kind), categories)
    raise ValueError('expected a column of the form (number, kind, "", "code", "label", ...)')


def _parse_cell(value: _Value, column: SodasColumn) -> Any:
    kind = column.kind
    match value:
        case str(word) | [str(word)] if word.upper() in MISSING:
            return column.get_missing_value()
        case [str(lower), ":", str(upper)] if kind == INTERVAL:
            return parse_number(lower), parse_number(upper)
        case str(number) if kind == NUMBER:
            return parse_number(number)
        case str(number) if kind == CATEGORY:
            return column.get_category(number)
        case str(number) if kind == SET:
            return frozenset([column.get_category(number)])
        case list(items) if kind == SET and all(isinstance(item, str) for item in items):
            return frozenset(column.get_category(str(item)) for item in items)
        case list(items) if kind == MODAL and len(items) % 2 == 0:
            pairs = zip(items[::2], items[1::2], strict=True)
            return dict(_parse_weighted_category(pair, column) for pair in pairs)
    raise _make_syntax_error(column)


def _parse_weighted_category(pair: tuple[_Value, _Value], column: SodasColumn) -> tuple[str, float]:
    match pair:
        case (str(number), [str(weight)]):
            return column.get_category(number), parse_number(weight)
    raise _make_syntax_error(column)


def _make_syntax_error(column: SodasColumn) -> ValueError:
    syntax = _CELL_SYNTAX[str(column.kind)]
    return ValueError(f"{column.name!r} needs {syntax}; the decimal mark is a point")


def _read_section(section_name: str, parser: _Parser, table: SodasTable) -> None:
    if section_name == "RECTANGLE_MATRIX":
        for token in parser.iterate_items():
            if token != "(":
                raise ValueError(f"expected a row in brackets, but found {token[:40]!r}")
            for value in parser.iterate_values():
                table.add_cell(_parse_cell(value, table.get_next_column()), parser.line_number)
            table.end_row()
        return
    for entry in parser.iterate_values():  # entries of other sections are skipped
        if section_name == "INDIVIDUALS":
            table.row_names.append(_parse_numbered_label(entry)[1])
        elif section_name == "VARIABLES":
            table.add_column(_parse_column(entry))


def read_text_form(lines: Iterable[str], path: object, table: SodasTable) -> None:
    """Fill `table` from the `lines` of a file."""
    parser, section_name = _Parser(lines), ""
    try:
        if not parser.match_tokens("SODAS", "=", "("):
            raise ValueError("not a SODAS file: it starts with neither XML nor 'SODAS = ('")
        for token in parser.iterate_items():
            if token == "(":
                _read_section(section_name, parser, table)
            if token != "=":
                section_name = token.upper()
    except UnreadableTextError:
        raise
    except ValueError as error:
        raise ValueError(f"{path}, line {parser.line_number}: {error}.") from None
