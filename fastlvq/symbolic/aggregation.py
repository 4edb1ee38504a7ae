"""Aggregate a table of individuals to one symbolic row per group."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from fastlvq.extras import import_optional
from fastlvq.kernels.runtime.jit import Array
from fastlvq.symbolic.pandas_frames import as_pandas


def get_key_columns(keys: list[Any]) -> list[Any]:
    """Return the names of the columns in `keys`. A ``pandas.Grouper`` of the index has none."""
    pandas = import_optional("pandas", "pandas")
    names = [key.key if isinstance(key, pandas.Grouper) else key for key in keys]
    return [name for name in names if name is not None]


def _resolve_grouper(table: Any, grouper: Any) -> Any:
    """Return the group key of each row under a ``pandas.Grouper``, as an index in row order.

    Given the grouper itself, pandas would create groups for empty periods, drop the rows without
    a date, and number the groups in date order instead of row order.
    """
    pandas = import_optional("pandas", "pandas")
    if grouper.key is None:
        values = table.index.get_level_values(grouper.level or 0)
    else:
        values = pandas.Index(table[grouper.key])
    if grouper.freq is None:
        return values
    if not isinstance(values, pandas.DatetimeIndex | pandas.TimedeltaIndex | pandas.PeriodIndex):
        source = "the index" if grouper.key is None else f"column {grouper.key!r}"
        raise ValueError(
            f"A Grouper with a freq needs dates, but {source} holds {values.dtype}. "
            "Convert it with pandas.to_datetime."
        )
    dated_rows = np.flatnonzero(values.notna())
    rows_by_date = dated_rows[values[dated_rows].argsort()]
    key_frame = table[get_key_columns([grouper])]
    counts = key_frame.iloc[rows_by_date].groupby(grouper).size()
    period_of_row = np.full(len(table), -1)  # `take` gives a missing value for index -1
    period_of_row[rows_by_date] = np.arange(len(counts)).repeat(counts.to_numpy())
    return pandas.Index(counts.index.array.take(period_of_row, allow_fill=True), name=values.name)


def group_rows(table: Any, keys: list[Any]) -> Any:
    """Group `table` by `keys` in pandas, with no row dropped and no empty group."""
    pandas = import_optional("pandas", "pandas")
    keys = [
        _resolve_grouper(table, key) if isinstance(key, pandas.Grouper) else key for key in keys
    ]
    return table.groupby(keys, dropna=False, observed=True)


def _compute_frequencies(
    group_indices: Array, n_groups: int, codes: Array, values: list[Any]
) -> list[dict[Any, float]]:
    """Return a dict for each group, with the relative frequency of each value that occurs in it.

    `codes` has the index in `values` of each row's value, or -1 if that is missing.
    """
    # Indices into the flattened count table, of shape (n_groups, len(values)).
    flat_indices = (group_indices * len(values) + codes)[codes >= 0]
    if n_groups * len(values) <= len(group_indices):  # the dense table is no larger than the input
        counts = np.bincount(flat_indices)
        flat_indices, counts = np.flatnonzero(counts), counts[counts > 0]
    else:
        flat_indices, counts = np.unique(flat_indices, return_counts=True)
    entry_groups, value_codes = np.divmod(flat_indices, max(len(values), 1))
    frequencies = (counts / np.bincount(entry_groups, counts)[entry_groups]).tolist()
    keys = [values[code] for code in value_codes.tolist()]
    offsets = np.searchsorted(entry_groups, np.arange(n_groups + 1)).tolist()
    return [
        dict(zip(keys[start:stop], frequencies[start:stop], strict=True))
        for start, stop in pairwise(offsets)
    ]


def _assign_bins(column: Any, bins: Any) -> tuple[Array, list[Any]]:
    """Return each value's bin index, or -1 if it is missing, and the bins.

    Every bin includes its left edge, and the last also includes its right edge.
    """
    pandas, values = import_optional("pandas", "pandas"), column.to_numpy(float, na_value=np.nan)
    is_present = ~np.isnan(values)
    edges = np.histogram_bin_edges(values[is_present], bins)
    if (is_outside := (values < edges[0]) | (values > edges[-1])).any():
        raise ValueError(
            f"Column {column.name!r} holds {values[is_outside.argmax()]} in row "
            f"{is_outside.argmax()}, outside the bins. Extend the bin edges in histograms."
        )
    bin_intervals = [
        pandas.Interval(left, right, "both" if right == edges[-1] else "left")
        for left, right in pairwise(edges.tolist())
    ]
    bin_indices = np.where(is_present, np.searchsorted(edges[1:-1], values, side="right"), -1)
    return bin_indices, bin_intervals


def _to_bound_dtype(column: Any) -> Any:
    """Convert `column` to a valid dtype for interval bounds; None unless numeric or temporal."""
    pandas = import_optional("pandas", "pandas")
    if isinstance(column.dtype, pandas.PeriodDtype):
        return column.dt.to_timestamp()
    if column.dtype.kind in "fiu":
        return column
    # Dates can also be Python objects or have Arrow dtypes, which interval columns do not support.
    if column.dtype.kind in "mM" and not isinstance(column.dtype, pandas.ArrowDtype):
        return column
    if column.dtype == object or column.dtype.kind in "mM":
        cells = column.to_numpy(object, na_value=None)
        inferred_type = pandas.api.types.infer_dtype(cells)
        if inferred_type in ("date", "datetime"):
            has_time_zone = any(getattr(cell, "tzinfo", None) for cell in cells)
            return pandas.Series(pandas.to_datetime(cells, utc=has_time_zone), column.index)
        if inferred_type == "timedelta":
            return pandas.Series(pandas.to_timedelta(cells), column.index)
        if inferred_type == "time":  # as the duration since midnight
            time_strings = [None if cell is None else f"{cell:%H:%M:%S.%f}" for cell in cells]
            return pandas.Series(pandas.to_timedelta(time_strings), column.index)
    return None


def _compute_intervals(grouped_column: Any, quantiles: tuple[float, float] | None) -> Any:
    """Return the interval of each group's numbers or dates."""
    if quantiles is None:
        bounds = [grouped_column.min(), grouped_column.max()]
    else:
        bounds = [grouped_column.quantile(level) for level in quantiles]
    if bounds[0].dtype.kind not in "mM":
        bounds = [bound.to_numpy(float, na_value=np.nan) for bound in bounds]
    return import_optional("pandas", "pandas").arrays.IntervalArray.from_arrays(
        *bounds, closed="both"
    )


def _get_group_labels(grouped: Any, column: Any) -> Any:
    """Return the single class of each group, in the dtype of `column`."""
    n_classes = grouped[column.name].nunique()
    if (is_mixed := n_classes.to_numpy() > 1).any():
        group = is_mixed.argmax()
        key = n_classes.index[[group]].tolist()[0]
        first, second, *_ = column[grouped.ngroup().to_numpy() == group].dropna().unique().tolist()
        raise ValueError(
            f"Group {key!r} has several classes in column {column.name!r}, such as {first!r} and "
            f"{second!r}. Correct the labels, or split such groups by listing {column.name!r} in "
            "the parameter by."
        )
    return grouped[column.name].first().array


def aggregate(
    table: Any,
    by: Any,
    *,
    label: Any = None,
    intervals: Sequence[Any] | None = None,
    sets: Sequence[Any] = (),
    modal: Sequence[Any] | None = None,
    histograms: Mapping[Any, Any] | None = None,
    quantiles: tuple[float, float] | None = None,
    size: str | None = None,
) -> Any:
    """Summarise each group of a table as one symbolic row. Missing values are ignored.

    Parameters
    ----------
    table : data frame
        One row per individual, in pandas, polars or another library that narwhals supports.
    by : column name or ``pandas.Grouper``, or a list of them
        The key of the groups, which becomes the sorted index. A missing key is a group too.
    label : column name, optional
        The column of classes, of which each group must have one. It is kept as a plain value.
    intervals : list of column names, optional
        Columns to aggregate to ``pandas.Interval``; by default all columns of numbers, dates or
        durations that are not named elsewhere.
    sets : list of column names, optional
        Columns to aggregate to the frozenset of their values.
    modal : list of column names, optional
        Columns to aggregate to a dict of relative frequencies; by default all that remain.
    histograms : mapping from column name to bins, optional
        Columns to aggregate to a dict of the relative frequency of each bin. Bins are given as a
        count or as a list of edges.
    quantiles : (float, float), optional
        The bounds of intervals, such as (0.05, 0.95), instead of minimum and maximum.
    size : str, optional
        The name of a last column with the number of rows in each group; by default there is none.

    Returns
    -------
    pandas.DataFrame
        One row per group, with the columns in their order in `table`. It is a pandas frame
        whatever `table` is, because only pandas stores intervals, sets and dicts in its cells.

    Examples
    --------
    >>> import pandas as pd
    >>> people = pd.DataFrame({"job": list("aab"), "age": [30, 41, 25], "sex": list("FMF")})
    >>> aggregate(people, "job").loc["a"].tolist()
    [Interval(30.0, 41.0, closed='both'), {'F': 0.5, 'M': 0.5}]
    """
    pandas = import_optional("pandas", "pandas")
    table, histograms = as_pandas(table), histograms or {}
    keys = list(by) if isinstance(by, list | tuple) else [by]
    requested = {"intervals": intervals, "sets": sets, "modal": modal, "histograms": histograms}
    aggregations = _resolve_aggregations(table, get_key_columns(keys), label, requested)
    if size in aggregations:
        raise ValueError(f"size={size!r} is already a column of table. Pass another name.")
    if quantiles is not None and not _is_valid_quantile_pair(quantiles):
        raise ValueError(f"quantiles must be two ascending numbers in [0, 1]; got {quantiles!r}.")
    for name, aggregation in aggregations.items():
        if aggregation == "intervals" and table[name].dtype.kind not in "fiu":
            table[name] = _to_bound_dtype(table[name])
    grouped = group_rows(table, keys)
    group_sizes, result = grouped.size(), {}
    needs_frequencies = set(aggregations.values()) - {"intervals", "label"}
    group_indices = grouped.ngroup().to_numpy() if needs_frequencies else np.empty(0)
    for name, aggregation in aggregations.items():
        column = table[name]
        if aggregation == "label":
            result[name] = _get_group_labels(grouped, column)
        elif aggregation == "intervals":
            result[name] = _compute_intervals(grouped[name], quantiles)
        else:
            is_binned = aggregation == "histograms"
            codes, values = (
                _assign_bins(column, histograms[name]) if is_binned else column.factorize()
            )
            frequencies = _compute_frequencies(group_indices, len(group_sizes), codes, list(values))
            cells = map(frozenset, frequencies) if aggregation == "sets" else frequencies
            result[name] = [cell or None for cell in cells]
    if size is not None:
        result[size] = group_sizes.to_numpy()
    return pandas.DataFrame(result, index=group_sizes.index)


def _is_valid_quantile_pair(quantiles: Sequence[float]) -> bool:
    return len(quantiles) == 2 and 0 <= quantiles[0] <= quantiles[1] <= 1


def _resolve_aggregations(
    table: Any, keys: list[Any], label: Any, requested: dict[str, Any]
) -> dict[Any, str]:
    """Return the aggregation of each column of the result, in the column order of `table`."""
    if isinstance(label, list):
        raise ValueError(f"label must be the name of one column; got {label!r}.")
    labels = [] if label is None else [label]
    other_keys = [key for key in keys if key not in labels]  # the label may be a key as well
    aggregations = _collect_explicit_aggregations(
        table, {"by": other_keys, "label": labels, **requested}
    )
    for name in table.columns:
        if name not in aggregations:
            default = "modal" if _to_bound_dtype(table[name]) is None else "intervals"
            if requested[default] is None:
                aggregations[name] = default
    return {
        name: aggregations[name] for name in table.columns if aggregations.get(name, "by") != "by"
    }


def _collect_explicit_aggregations(table: Any, arguments: dict[str, Any]) -> dict[Any, str]:
    """Map each column listed in one of `arguments` to the name of that argument."""
    aggregations: dict[Any, str] = {}
    for argument, names in arguments.items():
        if names is None:
            continue
        for name in [names] if isinstance(names, str) else names:
            _check_column(table, name, argument)
            if aggregations.setdefault(name, argument) != argument:
                raise ValueError(
                    f"Column {name!r} is in both {aggregations[name]} and {argument}. "
                    "Copy it under another name first."
                )
    return aggregations


def _check_column(table: Any, name: Any, argument: str) -> None:
    if name not in table.columns:
        raise ValueError(f"{argument} names the column {name!r}, which the table does not have.")
    prefix = f"Column {name!r} holds {table[name].dtype}"
    if argument == "intervals" and _to_bound_dtype(table[name]) is None:
        raise ValueError(f"{prefix}, but intervals need numbers or dates.")
    if argument == "histograms" and table[name].dtype.kind not in "fiu":
        raise ValueError(f"{prefix}, but histograms need numbers.")
