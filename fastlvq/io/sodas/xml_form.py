"""The XML form of a SODAS file."""

from collections.abc import Callable
from typing import Any, BinaryIO
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from fastlvq.io.sodas.table import (
    CATEGORY,
    INTERVAL,
    KIND_SPELLINGS,
    MAX_DEPTH,
    MISSING,
    NUMBER,
    SET,
    SodasColumn,
    SodasTable,
    parse_number,
)


def _get_text(element: Element, tag_path: str) -> str:
    if (text := element.findtext(tag_path)) is None:
        raise ValueError(f"<{element.tag}> has no <{tag_path}>")
    return text.strip()


def _get_number(element: Element, tag_path: str) -> float:
    return parse_number(_get_text(element, tag_path))


def _parse_column(element: Element) -> SodasColumn:
    kind = next(filter(None, (KIND_SPELLINGS.get(child.tag) for child in element)), None)
    categories = {
        _get_number(item, "num"): _get_text(item, "label") for item in element.iter("list-nom")
    }
    return SodasColumn(_get_text(element, "ident/label"), kind, categories)


def _parse_cell(element: Element, column: SodasColumn) -> Any:
    if len(element) and element[0].tag in MISSING:
        return column.get_missing_value()
    if column.kind == INTERVAL:
        if (bounds := element.find("val_interv")) is None:
            raise ValueError(f"{column.name!r} needs a <val_interv>")
        return _get_number(bounds, "pmin"), _get_number(bounds, "pmax")
    if column.kind == NUMBER:
        return _get_number(element, "val_conti")
    if column.kind == CATEGORY:
        return column.get_category(_get_text(element, "val_nomina"))
    expected_tag = "val_modal" if column.kind == SET else "val_list_modal"
    if any(item.tag != expected_tag for item in element):
        raise ValueError(f"{column.name!r} accepts only <{expected_tag}>")
    if column.kind == SET:
        return frozenset(column.get_category(item.text) for item in element)
    return {
        column.get_category(_get_text(item, "no_moda")): _get_number(item, "frequency")
        for item in element
    }


def _parse_elements(
    file: BinaryIO, path: object, handlers: dict[str, Callable[[Element], None]]
) -> None:
    """Stream `file`, passing each element to the handler for its tag and then clearing it."""
    parser, builder, open_elements = expat.ParserCreate(), TreeBuilder(), list[Element]()

    def handle_start(tag: str, _: Any) -> None:
        if not open_elements and tag != "assofile":
            raise ValueError("the root is not <assofile>")
        if len(open_elements) == MAX_DEPTH:
            raise ValueError(f"nested above the limit of {MAX_DEPTH}")
        open_elements.append(builder.start(tag, {}))

    def handle_end(tag: str) -> None:
        builder.end(tag)
        element = open_elements.pop()
        if tag in handlers:
            element.set("line", str(parser.CurrentLineNumber))
            handlers[tag](element)
            element.clear()

    def reject_doctype(*_: Any) -> None:
        raise ValueError(
            "it declares a document type, whose entities could expand without limit; remove that"
        )

    parser.buffer_text = True
    parser.StartDoctypeDeclHandler = reject_doctype
    parser.StartElementHandler = handle_start
    parser.EndElementHandler = handle_end
    parser.CharacterDataHandler = builder.data
    try:
        parser.ParseFile(file)
    except (ValueError, LookupError, expat.ExpatError) as error:
        raise ValueError(f"{path}, line {parser.CurrentLineNumber}: {error}.") from None


def read_xml_form(file: BinaryIO, path: object, table: SodasTable) -> None:
    """Fill `table` from the open `file`."""

    def add_cell(element: Element) -> None:
        table.add_cell(_parse_cell(element, table.get_next_column()), int(element.attrib["line"]))

    handlers: dict[str, Callable[[Element], None]] = {
        "stindiv": lambda element: table.row_names.append(_get_text(element, "label")),
        "stvar": lambda element: table.add_column(_parse_column(element)),
        "valmat": add_cell,
        "ligmat": lambda _: table.end_row(),
    }
    _parse_elements(file, path, handlers)
