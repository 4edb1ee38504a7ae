"""Features derived from one input feature, and the calendar cycles of dates."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastlvq.kernels.preprocessing.encodings import PHASE, WAVE
from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.time_zones import list_offsets, to_local_time

# A cycle is used if the training dates cover this fraction of its period.
_MIN_COVERED_FRACTION = 0.9


@dataclass(frozen=True, eq=False)
class Encoding:
    """A function of a raw value; see `kernels.preprocessing.encodings`. Users see its `label`."""

    kind: int
    table: Array
    label: str = ""


class DerivedFeature(NamedTuple):
    """An `encoding` of the feature `source`, with the mean and the scale of its values."""

    source: int
    encoding: Encoding
    mean: float = 0.0
    scale: float = 1.0


class Cycle(NamedTuple):
    """A calendar cycle, in seconds. It begins at `origin`, and has no detail below `resolution`."""

    name: str
    period: int
    origin: int
    resolution: int
    time_format: str

    def make_encoding(self, kind: int, zone_name: str | None, shift: int = 0) -> Encoding:
        """Return the `PHASE` or the `WAVE` of the local time plus `shift`."""
        times, offsets = list_offsets(zone_name)
        table = np.column_stack([[self.period, *times], np.add(offsets, shift - self.origin)])
        wave_name = "cosine" if shift else "sine"
        label = f"{wave_name} of {self.name}" if kind == WAVE else self.name
        return Encoding(kind, table.ravel(), label)

    def format_phase(self, seconds: int) -> str:
        """Format the time that is `seconds` after the start of the cycle."""
        return to_local_time(self.origin + seconds, None).strftime(self.time_format)

    def make_encodings(self, kind: int, zone_name: str | None) -> list[Encoding]:
        """Return the `PHASE`, or the sine and the cosine as `WAVE` encodings."""
        shifts = [0] if kind == PHASE else [0, self.period // 4]
        return [self.make_encoding(kind, zone_name, shift) for shift in shifts]


HOUR, DAY = 3600, 86_400
YEARLY = Cycle("time of year", 31_556_952, 0, DAY, "%d %b")  # the mean Gregorian year
WEEKLY = Cycle("time of week", 7 * DAY, 4 * DAY, DAY, "%a %H:%M:%S")  # 5 January 1970 was a Monday
DAILY = Cycle("time of day", DAY, 0, 1, "%H:%M:%S")
CYCLES = {cycle.period: cycle for cycle in (YEARLY, WEEKLY, DAILY)}


def to_local_seconds(seconds: Array, zone_name: str | None) -> Array:
    """Return the `seconds` since 1970 in UTC plus the UTC offset of the zone at those times."""
    times, offsets = list_offsets(zone_name)
    return seconds + np.take(offsets, np.searchsorted(times, seconds, "right"))


def find_spanned_cycles(seconds: Array, zone_name: str | None) -> list[Cycle]:
    """Return the cycles that the non-missing dates `seconds` cover, and within which they vary."""
    local_seconds = to_local_seconds(seconds, zone_name)
    return [
        cycle
        for cycle in CYCLES.values()
        if np.ptp(local_seconds) >= _MIN_COVERED_FRACTION * cycle.period
        and np.ptp((local_seconds - cycle.origin) % cycle.period) > 2 * max(cycle.resolution, HOUR)
    ]


def shift_to_phase(seconds: Array, sine: Encoding, angles: Array) -> Array:
    """Return the dates nearest to `seconds` at which the cycle of `sine` has the given `angles`."""
    cycle, times, offsets = CYCLES[int(sine.table[0])], sine.table[2::2], sine.table[1::2]
    phases = seconds + offsets[np.searchsorted(times, seconds, "right")]
    turns = (angles / (2 * np.pi) - phases / cycle.period + 0.5) % 1 - 0.5
    return seconds + np.rint(turns * cycle.period / cycle.resolution) * cycle.resolution
