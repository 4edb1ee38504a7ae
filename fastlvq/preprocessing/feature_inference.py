"""Infer the feature kind of a training column, and report text that has two readings."""

from collections import Counter
from collections.abc import Callable
from datetime import datetime
from functools import partial
from itertools import filterfalse, islice
from typing import Any

from fastlvq.preprocessing.categories import (
    CATEGORICAL_HINT,
    MAX_ONE_HOT_CATEGORIES,
    format_cell,
    is_mostly_unique,
    make_categorical_feature,
)
from fastlvq.preprocessing.category_keys import to_category
from fastlvq.preprocessing.columns import (
    Column,
    count_cells,
    get_dtype_zone_name,
    get_ordered_categories,
    infer_cell_kind,
    infer_kind_from_dtype,
    is_blank,
)
from fastlvq.preprocessing.messages import warn_user
from fastlvq.preprocessing.parsing import get_number_unit, is_ambiguous_date, parse_cell
from fastlvq.preprocessing.schema import Feature, FeatureKind
from fastlvq.preprocessing.time_zones import NAIVE, get_zone_name

# With at most this many distinct values, little is lost if numbers are treated as categories.
_MAX_FEW_VALUES = 9
# A column is of one kind despite a tenth of its distinct values, or a quarter up to this number.
# Those are presumed to be markers of missing values, such as "n/a".
_MAX_MARKERS = 3
_SAMPLE_CELLS = 100  # the distinct cells that rule out a kind without parsing the others


def infer_feature(column: Column, *, is_partial: bool = False) -> Feature:
    """Infer the `Feature` of the training values in `column`; see `make_categorical_feature`."""
    kind = infer_kind_from_dtype(column)
    if kind is FeatureKind.ORDERED:
        categories = list(map(to_category, get_ordered_categories(column)))
        return Feature(kind, categories, len(categories))
    if kind is FeatureKind.DATE:
        return Feature(kind, time_zone=get_dtype_zone_name(column))
    if kind not in (None, FeatureKind.CATEGORY):
        return Feature(kind)
    counts = count_cells(column)
    if kind is None:
        counts = Counter({cell: count for cell, count in counts.items() if not is_blank(cell)})
        if feature := _infer_parsed_feature(list(counts), column.name):
            return feature
        if not _report_stray_cells(list(counts), column.name):
            _report_unparsed_numbers(counts, column.name)
    return make_categorical_feature(
        counts, column.name, is_declared=kind is not None, is_partial=is_partial
    )


def _infer_parsed_kind(cell: Any) -> FeatureKind | None:
    return infer_cell_kind(parse_cell(cell))


def _is_of_kind(kind: FeatureKind, cell: Any) -> bool:
    return _infer_parsed_kind(cell) is kind


def _infer_parsed_feature(cells: list[Any], name: Any) -> Feature | None:
    """Return the feature if all distinct `cells` are numbers, dates or durations, or else None."""
    kind = _infer_parsed_kind(cells[0]) if cells else None
    if kind is None or not all(map(partial(_is_of_kind, kind), cells)):
        return None
    if kind is FeatureKind.DATE:
        return Feature(kind, time_zone=_infer_zone_name(cells, name))
    # A reader of files converts digits to numbers, so digits that are still text may be codes.
    are_codes = len(cells) <= MAX_ONE_HOT_CATEGORIES and all(
        isinstance(cell, str) and cell.isdecimal() for cell in cells
    )
    return None if are_codes else Feature(kind)


def _infer_zone_name(cells: list[Any], name: Any) -> str | None:
    """Return the most frequent time zone of the dates `cells`; None if only some have a zone."""
    dates = list(map(parse_cell, cells))
    zone_names = list(map(get_zone_name, dates))
    zone_counts = Counter(zone_names)
    if NAIVE not in zone_counts or len(zone_counts) == 1:
        return zone_counts.most_common(1)[0][0]
    for cell, date, zone_name in zip(cells, dates, zone_names, strict=True):
        if zone_name == NAIVE and isinstance(date, datetime) and (date.hour or date.minute):
            raise ValueError(
                f"Column {name!r} holds times with a time zone, but also {format_cell(cell)}, "
                "which has none. Give every time its zone."
            )
    return None


def _find_mismatches(predicate: Callable[[Any], bool], cells: list[Any]) -> list[Any] | None:
    """Return the few `cells` that do not satisfy `predicate`, or None if there are more."""
    sample = cells[:: len(cells) // _SAMPLE_CELLS + 1]
    if 2 * sum(map(predicate, sample)) <= len(sample):
        return None
    max_count = max(len(cells) // 10, min(len(cells) // 4, _MAX_MARKERS))
    mismatches = list(islice(filterfalse(predicate, cells), max_count + 1))
    return mismatches if len(mismatches) <= max_count else None


def _report_problem(name: Any, problem: str, remedy: str, *, is_error: bool) -> None:
    if is_error:
        raise ValueError(f"Column {name!r} {problem}. {remedy} {CATEGORICAL_HINT}")
    warn_user(
        f"Column {name!r} {problem}, so it is treated as unordered categories. {remedy} "
        f"{CATEGORICAL_HINT}"
    )


def _report_stray_cells(cells: list[Any], name: Any) -> bool:
    """Report ambiguous dates, or a few words among numbers or dates; return whether there are."""

    def is_date(cell: Any) -> bool:
        return _is_of_kind(FeatureKind.DATE, cell) or is_ambiguous_date(cell)

    if _find_mismatches(is_date, cells) is not None and (
        example := next(filter(is_ambiguous_date, cells), None)
    ):
        problem = f"holds dates such as {example!r}, whose day, month or year is ambiguous"
        remedy = "Convert it with an explicit format, as in pandas.to_datetime(column, format=...)."
        _report_problem(name, problem, remedy, is_error=True)
    for kind in (FeatureKind.NUMBER, FeatureKind.DATE, FeatureKind.DURATION):
        strays = _find_mismatches(partial(_is_of_kind, kind), cells)
        # A stray cell such as 1,234 is a formatted number, which has its own message.
        if strays and not (isinstance(strays[0], str) and get_number_unit(strays[0]) == ""):
            problem = f"holds {kind.value}, but also {format_cell(strays[0])}"
            remedy = "If that denotes a missing value, replace it with NaN or None."
            _report_problem(name, problem, remedy, is_error=len(cells) > _MAX_FEW_VALUES)
            return True
    return False


def _report_unparsed_numbers(counts: Counter[Any], name: Any) -> None:
    """Report text that resembles numbers: with separators or a unit, or with leading digits."""
    texts = [str(cell) for cell in counts]
    if len(texts) <= 2:  # an indicator is then equivalent to the number
        return
    unit = get_number_unit(texts[len(texts) // 2]) or ""
    if _find_mismatches(lambda text: get_number_unit(text) == unit, texts) is not None and (
        example := next((text for text in texts if _infer_parsed_kind(text) is None), None)
    ):
        _report_problem(
            name,
            f"holds numbers as text, such as {example!r}, with a separator or a unit",
            "Convert it to numbers, for example with thousands= and decimal= of pandas.read_csv.",
            is_error=len(texts) > MAX_ONE_HOT_CATEGORIES or is_mostly_unique(counts.values()),
        )
    elif (
        len(texts) > _MAX_FEW_VALUES
        and not is_mostly_unique(counts.values())
        and _find_mismatches(lambda text: text.lstrip()[:1].isdigit(), texts) is not None
    ):
        problem = f"holds text that begins with digits, such as {format_cell(texts[0])}"
        remedy = "If the values are numbers, dates or durations, convert the column."
        _report_problem(name, problem, remedy, is_error=False)
