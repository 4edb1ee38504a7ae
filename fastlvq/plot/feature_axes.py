"""Convert between the raw values of a feature and axis coordinates, and format the axis."""

from typing import Any

import numpy as np

from fastlvq.extras import import_optional
from fastlvq.inspection.formatting import RARE_LABEL
from fastlvq.kernels.runtime.jit import Array
from fastlvq.plot.style import PLAIN_TEXT
from fastlvq.preprocessing.schema import Feature, FeatureKind
from fastlvq.preprocessing.time_zones import load_zone

_SECONDS_PER_DAY = 86_400
# The maximum random offset of a row from the tick of its category, which reduces overplotting.
_JITTER = 0.3
_MAX_HORIZONTAL_TICKS = 6  # more labels are rotated, so that they do not overlap


class FeatureAxis:
    """The axis of a numeric feature, whose values are drawn unchanged. Its label names `unit`."""

    def __init__(self, unit: str = "") -> None:
        self.unit = unit

    def format_axis(self, axis: Any, name: str) -> None:
        """Set the label and the ticks of a matplotlib `axis`."""
        axis.set_label_text(f"{name}, {self.unit}" if self.unit else name, **PLAIN_TEXT)

    def to_coordinates(self, bounds: Array, rng: np.random.Generator) -> Array:
        """Return the axis coordinates of the raw `bounds`, of shape (n, n_bounds)."""
        return bounds

    def to_values(self, coordinates: Array) -> Array:
        """Return the raw values at the axis `coordinates`."""
        return coordinates


class _DateAxis(FeatureAxis):
    """Raw dates count seconds since 1970; matplotlib counts days since a configurable epoch."""

    def __init__(self, zone_name: str | None) -> None:
        self.zone = load_zone(zone_name)
        super().__init__(str(self.zone or ""))
        self.dates = import_optional("matplotlib.dates", "plot")
        self.origin = float(self.dates.date2num(np.datetime64(0, "s")))

    def format_axis(self, axis: Any, name: str) -> None:
        super().format_axis(axis, name)
        axis.set_major_locator(locator := self.dates.AutoDateLocator(self.zone))
        axis.set_major_formatter(self.dates.ConciseDateFormatter(locator, self.zone))

    def to_coordinates(self, bounds: Array, rng: np.random.Generator) -> Array:
        return self.origin + bounds / _SECONDS_PER_DAY

    def to_values(self, coordinates: Array) -> Array:
        return (coordinates - self.origin) * _SECONDS_PER_DAY


class _CategoryAxis(FeatureAxis):
    """A tick for each frequent category, at its code, and one shared by all rare categories."""

    def __init__(self, feature: Feature) -> None:
        super().__init__()
        self.ticks = list(map(str, feature.categories[: feature.n_frequent]))
        if feature.n_codes > len(self.ticks):
            self.ticks.append(RARE_LABEL)

    def format_axis(self, axis: Any, name: str) -> None:
        super().format_axis(axis, name)
        is_rotated = axis.axis_name == "x" and len(self.ticks) > _MAX_HORIZONTAL_TICKS
        axis.set_ticks(range(len(self.ticks)), self.ticks, rotation=90 * is_rotated, **PLAIN_TEXT)

    def to_coordinates(self, bounds: Array, rng: np.random.Generator) -> Array:
        return self.to_values(bounds) + rng.uniform(-_JITTER, _JITTER, (len(bounds), 1))

    def to_values(self, coordinates: Array) -> Array:
        return np.rint(coordinates).clip(0, len(self.ticks) - 1)


def make_feature_axis(feature: Feature) -> FeatureAxis:
    """Return the axis that shows `feature` in its original categories or units."""
    if feature.has_codes:
        return _CategoryAxis(feature)
    if feature.kind is FeatureKind.DATE:
        return _DateAxis(feature.time_zone)
    return FeatureAxis("seconds" if feature.kind is FeatureKind.DURATION else "")
