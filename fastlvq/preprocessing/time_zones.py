"""The time zone of a date feature: its stored name, and its UTC offsets over time."""

import datetime
from bisect import bisect_left
from functools import lru_cache
from itertools import pairwise
from zoneinfo import ZoneInfo

# The name of the zone of dates that have none. Such a date is stored as if it were in UTC.
NAIVE = "naive"
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
# Offsets are tabulated from 1970 to 2100, by weekly samples. No offset has lasted less than that.
_SAMPLE_TIMES = range(0, 130 * 365 * 86_400, 7 * 86_400)


def get_zone_name(date: object) -> str:
    """Return the IANA name of the time zone of `date`, or else its UTC offset, or `NAIVE`."""
    if not isinstance(date, datetime.datetime) or date.tzinfo is None:
        return NAIVE
    return getattr(date.tzinfo, "key", None) or date.strftime("%:z")


def load_zone(name: str | None) -> datetime.tzinfo | None:
    """Return the zone that `get_zone_name` named; None for `NAIVE` and for an unknown zone."""
    if name is None or name == NAIVE:
        return None
    return datetime.datetime.strptime(name, "%z").tzinfo if name[0] in "+-" else ZoneInfo(name)


def to_local_time(seconds: float, zone_name: str | None) -> datetime.datetime:
    """Convert `seconds` since 1970 to a date in the zone `zone_name`, or to a naive date."""
    date, zone = _EPOCH + datetime.timedelta(seconds=seconds), load_zone(zone_name)
    return date.replace(tzinfo=None) if zone is None else date.astimezone(zone)


@lru_cache(maxsize=32)
def list_offsets(zone_name: str | None) -> tuple[list[int], list[float]]:
    """Return the times at which the UTC offset changes, and the offsets around those times."""
    if (zone := load_zone(zone_name)) is None:
        return [], [0.0]

    def get_offset(seconds: int) -> float:
        offset = datetime.datetime.fromtimestamp(seconds, zone).utcoffset()
        return offset.total_seconds() if offset else 0.0

    samples = [(time, get_offset(time)) for time in _SAMPLE_TIMES]
    times = [
        start + bisect_left(range(start, stop), True, key=lambda time: get_offset(time) == new)
        for (start, old), (stop, new) in pairwise(samples)
        if new != old
    ]
    return times, [samples[0][1], *map(get_offset, times)]
