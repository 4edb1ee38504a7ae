"""Parse numbers and dates in text cells, independently of the locale and of the other cells."""

import datetime
import string
from functools import lru_cache
from typing import Any

lazy from dateutil import parser

# The currency signs, percent signs, brackets and spaces that may surround a formatted number.
_NUMBER_AFFIXES = "$€£¥₹%()°+-\u2212 \u00a0\u202f"
_DELETE_SEPARATORS = str.maketrans("", "", ",'\u2019 \u00a0\u202f")
_MAX_DATE_LENGTH = 64
_MIN_DOTTED_DATE_LENGTH = len("31.05.24")  # shorter text, such as 1.2.10, is a version number
_YEARS = range(1700, 2300)  # dateutil would also read the number "12 345" as a month of 345
# dateutil takes the fields that a text lacks from a default, so two defaults reveal which it has.
_DEFAULTS = datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 3)


def parse_number(cell: Any) -> float | None:
    """Parse a string as a number. Return NaN if `cell` is blank, and None if it is no number."""
    if not isinstance(cell, str) or "_" in cell:  # Python would read 1_2 as 12
        return None
    try:
        return float(cell.strip() or "nan")
    except ValueError:
        return None


def get_number_unit(text: str) -> str | None:
    """Return the letters after a number that may have separators; None if `text` is not one."""
    text = text.strip(_NUMBER_AFFIXES)
    digits = text.rstrip(string.ascii_letters + "/" + _NUMBER_AFFIXES)
    if not digits[:1].isdigit() or parse_number(digits.translate(_DELETE_SEPARATORS)) is None:
        return None
    return text[len(digits) :].strip()


def parse_cell(cell: Any) -> Any:
    """Return the number, date or time of day that `cell` spells beyond doubt, or else `cell`."""
    if not isinstance(cell, str):
        return cell
    text = cell.strip()
    if text[4:5] == text[7:8] == "-":  # tested first, because a failed conversion is slow
        try:
            return datetime.datetime.fromisoformat(text)
        except ValueError:
            pass
    if (number := parse_number(text)) is not None:
        return number
    value, is_ambiguous = _parse_datetime(text)
    return cell if value is None or is_ambiguous else value


def is_ambiguous_date(cell: Any) -> bool:
    """Return whether `cell` is a date in which the day, month and year could be interchanged."""
    return isinstance(cell, str) and _parse_datetime(cell.strip())[1]


def _parse_datetime(text: str) -> tuple[datetime.datetime | datetime.time | None, bool]:
    """Return the date or time in `text`, or None, and whether it is ambiguous."""
    if len(text) > _MAX_DATE_LENGTH or not any(map(str.isdigit, text)):
        return None, False
    # Timestamps share few dates, so parsing those apart lets the cache absorb dateutil's cost.
    date_text, _, time_text = text.rpartition(" ")
    try:
        time = datetime.time.fromisoformat(time_text) if time_text[2:3] == ":" else None
    except ValueError:
        time = None
    if time is not None:
        if not date_text:
            return time, False
        date, is_ambiguous = _parse_with_dateutil(date_text)
        if isinstance(date, datetime.datetime):
            return datetime.datetime.combine(date, time), is_ambiguous
    return _parse_with_dateutil(text)


@lru_cache(maxsize=2**15)
def _parse_with_dateutil(text: str) -> tuple[datetime.datetime | datetime.time | None, bool]:
    # dateutil reads GMT+2 as POSIX does, as two hours behind, where people mean two hours ahead.
    for prefix in ("GMT+", "GMT-", "UTC+", "UTC-"):
        text = text.replace(prefix, prefix[-1])
    try:
        value, other = (parser.parse(text, default=day, tzinfos=_get_offset) for day in _DEFAULTS)
    except ValueError, ArithmeticError:
        return None, False
    has_year, has_month = value.year == other.year, value.month == other.month
    has_day = value.day == other.day
    if not (has_year or has_month or has_day) and f":{value.minute:02}" in text:
        return value.timetz(), False
    if not (has_year and has_month and value.year in _YEARS):
        return None, False
    year, month_name = str(value.year), parser.parserinfo.MONTHS[value.month - 1][0]
    if year in text and (text.startswith(year) or month_name.lower() in text.lower()):
        return value, False
    if has_day and ("." not in text or len(text) >= _MIN_DOTTED_DATE_LENGTH):
        return value, True
    return None, False


def _get_offset(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:  # dateutil would use the machine's zone, or ignore the name
        raise ValueError(f"The time zone abbreviation {name!r} is ambiguous.")
    return offset
