"""Parse intervals written as text, such as ``[1, 2]``, and reject ambiguous ones."""

import re
from array import array
from collections.abc import Collection
from typing import Any

import numpy as np

from fastlvq.kernels.runtime.jit import Array

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|NA|NaN|nan"
_WITH_THOUSANDS = r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?"
_COLON_PAIR = rf"({_WITH_THOUSANDS}|{_NUMBER})\s*[:;]\s*({_WITH_THOUSANDS}|{_NUMBER})"
_COMMA_PAIR = rf"({_NUMBER})\s*,\s*({_NUMBER})"
# A cell is two bounds with or without brackets, or else one number or nothing.
_CELL = re.compile(rf"[\[(]?\s*(?:{_COLON_PAIR}|{_COMMA_PAIR})\s*[\])]?|({_NUMBER})?")

_DECIMAL_COMMA = r"[-+]?(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+),\d+(?:[eE][-+]?\d+)?"  # 1,5 or 1.234,5
_TIME = r"[-+]?\d+:\d+(?:[.,]\d+)?"  # 12:30, a duration of 1:23.4, or a ratio of 16:9
# One number or time that contains a separator, and so resembles two bounds.
_AMBIGUOUS_SCALAR = re.compile(f"{_WITH_THOUSANDS}|{_DECIMAL_COMMA}|{_TIME}")
_SEPARATOR = re.compile("[,:;]")


def _parse_bound(text: str | None) -> float:
    return np.nan if text is None or text == "NA" else float(text.replace(",", ""))


def _is_unambiguous_interval(text: str) -> bool:
    """Return whether a valid cell has two bounds and cannot be parsed as one number or time."""
    if text.startswith("(") and text.endswith(")"):  # accounting notation for -12,50 is (12,50)
        text = text[1:-1]
    return bool(_SEPARATOR.search(text)) and not _AMBIGUOUS_SCALAR.fullmatch(text)


def _check_unambiguous(texts: Collection[str], name: Any) -> None:
    """Raise a ValueError if `texts` could equally be numbers with commas, or times."""
    if any(map(_is_unambiguous_interval, texts)):
        return
    ambiguous = next(filter(_AMBIGUOUS_SCALAR.fullmatch, texts), None)
    if ambiguous is None:
        return
    if ":" in ambiguous:
        alternative, hint = "a time or a ratio", "convert it to numbers, or drop it"
    else:
        alternative, hint = "one number", "read the file with decimal=',' or thousands=','"
    raise ValueError(
        f"Column {name!r} holds {ambiguous!r}, which may be an interval or {alternative}. "
        f"If the column holds intervals, pass intervals=[{name!r}]. If not, {hint}."
    )


def parse_cells(texts: list[str], name: Any, *, known_intervals: bool) -> Array:
    """Parse the `texts` of the column `name` as (n, 2) bounds. An empty cell gives NaN.

    Cells such as ``12,50`` are accepted only if `known_intervals` is true, or if another cell is
    unambiguously an interval.
    """
    code_by_text = {text: code for code, text in enumerate(dict.fromkeys(texts))}
    bounds = array("d")
    for text in code_by_text:
        if not (match := _CELL.fullmatch(text)):
            raise ValueError(
                f"Column {name!r} holds {text[:40]!r} in row {texts.index(text)}, which is not "
                "clearly an interval. Write it as [1.5, 2] or [1.5 : 2], or drop the column."
            )
        # Groups 1 and 2 are from `_COLON_PAIR`, 3 and 4 from `_COMMA_PAIR`, and 5 is one number.
        lower, upper = match[1] or match[3] or match[5], match[2] or match[4] or match[5]
        bounds.extend((_parse_bound(lower), _parse_bound(upper)))
    if not known_intervals:
        _check_unambiguous(code_by_text, name)
    code_of_row = np.fromiter(map(code_by_text.__getitem__, texts), np.intp, len(texts))
    return np.frombuffer(bounds).reshape(-1, 2)[code_of_row]
