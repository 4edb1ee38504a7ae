"""Format raw values and prototypes in the user's categories and units."""

from typing import Any

import numpy as np

from fastlvq.extras import import_optional
from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.schema import Feature, FeatureKind
from fastlvq.preprocessing.time_zones import load_zone, to_local_time

RARE_LABEL = "(rare)"
_MICROSECONDS_PER_SECOND = 1e6


def decode_category(feature: Feature, code: float) -> Any:
    """Return the category of `code`; None if it is missing, and `RARE_LABEL` if it has no name."""
    if code != code:
        return None
    return feature.categories[int(code)] if 0 <= code < len(feature.categories) else RARE_LABEL


def format_probability(probability: float) -> str:
    """Format `probability` as a percentage that is never rounded to 0 or 100."""
    if not 0.001 <= probability <= 0.999:
        return "under 0.1%" if probability < 0.5 else "over 99.9%"
    return f"{probability:.1%}"


def format_date(seconds: float, feature: Feature, separator: str = " ") -> str:
    """Format a raw date in the time zone of `feature`, without trailing fields that are 0."""
    date = to_local_time(seconds, feature.time_zone)
    precision = "auto" if date.second or date.microsecond else "minutes"
    return date.isoformat(separator, precision).removesuffix(f"{separator}00:00")


def make_value_columns(feature: Feature, bounds: Array) -> list[Any]:
    """Return raw `bounds`, of shape (n, n_bounds), as one pandas column, or two if they differ."""
    pandas = import_optional("pandas", "pandas")
    if feature.has_codes:
        return [pandas.Series([decode_category(feature, code) for code in bounds[:, 0]])]
    if feature.kind is FeatureKind.EMPTY:
        return [np.full(len(bounds), np.nan)]
    if np.array_equal(bounds[:, 0], bounds[:, -1], equal_nan=True):
        bounds = bounds[:, :1]
    if feature.kind is FeatureKind.NUMBER:
        return list(bounds.T)
    durations = np.rint(bounds.T.astype(float) * _MICROSECONDS_PER_SECOND).astype("m8[us]")
    if feature.kind is FeatureKind.DURATION:
        return list(durations)
    zone = load_zone(feature.time_zone)
    return [
        pandas.DatetimeIndex(dates, tz="UTC").tz_convert(zone) for dates in durations.view("M8[us]")
    ]


def format_value(feature: Feature, bounds: Array) -> str:
    """Format a raw value, given as one or two `bounds`."""
    if np.isnan(bounds).any() or feature.kind is FeatureKind.EMPTY:
        return "missing"
    if feature.has_codes:
        return "unknown" if bounds[0] < 0 else str(decode_category(feature, bounds[0]))
    if feature.kind is FeatureKind.DATE:
        texts = [format_date(round(seconds), feature) for seconds in bounds.tolist()]
    else:
        unit = " s" if feature.kind is FeatureKind.DURATION else ""
        texts = [format_number(value) + unit for value in bounds.tolist()]
    return texts[0] if texts[0] == texts[-1] else f"[{texts[0]}, {texts[1]}]"


def format_number(value: float) -> str:
    """Format `value` to four significant digits, or as a whole number if it is large."""
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def make_prototype_frame(
    model: Any,
    statistics: dict[str, Array],
    description: tuple[Array, ...] | None = None,
) -> Any:
    """Return a frame with a row per prototype: its `statistics`, and then its features.

    Those are the `description` from `describe_rows` or, without it, the prototype's own values.
    """
    pandas, schema = import_optional("pandas", "pandas"), model.preprocessor.schema
    names, columns = schema.columns or schema.get_display_names(), {}
    rows, fractions = description or (model.input_space_prototypes.vectors, None)

    def add_column(name: str, values: Any) -> None:
        while name in names or name in columns:  # the user's column keeps its name
            name += "_"
        columns[name] = values

    for name, values in statistics.items():
        add_column(name, pandas.array(values, "Int64") if name == "rows_won" else values)
    for index, name in enumerate(names):
        feature = schema.get_feature(index)
        bounds = make_value_columns(feature, rows.reshape(len(rows), len(names), -1)[:, index])
        if len(bounds) == 1:
            columns[name] = bounds[0]
        else:
            add_column(f"{name}_lo", bounds[0])
            add_column(f"{name}_hi", bounds[1])
        if feature.has_codes and fractions is not None:
            add_column(f"{name}_fraction", fractions[:, index])
    return pandas.DataFrame(columns).rename_axis("prototype")
