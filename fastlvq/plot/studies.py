"""Plots of the results of comparisons."""

from typing import Any

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.plot.style import (
    BLUE,
    PLAIN_TEXT,
    add_side_legend,
    get_class_colours,
    get_or_create_axes,
)

_RATE_MEASURES = "error", "balanced_error"


def box_plots(result: Any, measure: str | None = None, *, ax: Any = None) -> Any:
    """Draw the distribution of a measure over the splits, for each estimator and data set.

    Parameters
    ----------
    result : Comparison or Ranking
        The result of ``study.compare`` or ``study.compare_sets``.
    measure : str, optional
        A column of its ``runs``; by default the first scorer, or else the error.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes
    """
    if not hasattr(result, "runs"):
        raise TypeError("plot.box_plots takes the result of study.compare or study.compare_sets.")
    has_sets = hasattr(result, "comparisons")
    comparisons = list(result.comparisons.values()) if has_sets else [result]
    measure = measure or (result.measure if has_sets else result.main_measure)
    summary = comparisons[0].summary
    if measure not in (measures := summary.columns.unique(0).tolist()):
        raise ValueError(f"measure must be one of {measures}; got {measure!r}.")
    is_rate = measure in _RATE_MEASURES and not comparisons[0].is_regression
    names, value_scale = summary.index.tolist(), 100 if is_rate else 1
    ax = get_or_create_axes(ax, (max(6.4, 2.5 + 0.25 * len(comparisons) * (len(names) + 1)), 4.2))
    colours, stride = get_class_colours(len(names)), len(names) + 1
    for index, comparison in enumerate(comparisons):
        values = comparison.runs.groupby("estimator", sort=False)[measure]
        boxes = ax.boxplot(
            [value_scale * column.dropna() for _, column in values],
            positions=index * stride + np.arange(len(names)),
            widths=0.7,
            patch_artist=True,
            manage_ticks=False,
            medianprops={"color": "black"},
            flierprops={"markersize": 3},
        )["boxes"]
        for box, colour in zip(boxes, colours, strict=True):
            box.set_facecolor(colour)
    if has_sets:
        group_centres = np.arange(len(comparisons)) * stride + (len(names) - 1) / 2
        ax.set_xticks(group_centres, list(map(str, result.comparisons)), **PLAIN_TEXT)
        add_side_legend(ax, boxes, names)
    else:
        ax.set_xticks(range(len(names)), list(map(str, names)), **PLAIN_TEXT)
    ax.set_ylabel(f"{measure.replace('_', ' ')}, %" if is_rate else measure, **PLAIN_TEXT)
    return ax


def _find_cliques(ranks: Array, threshold: float) -> list[tuple[int, int]]:
    """Return the first and last index of each maximal run of sorted `ranks` within `threshold`."""
    last_indices = (ranks.searchsorted(ranks + threshold) - 1).tolist()
    return [
        (first, last)
        for first, last in enumerate(last_indices)
        if last > first and (first == 0 or last > last_indices[first - 1])
    ]


def critical_difference(ranking: Any, *, alpha: float = 0.05, ax: Any = None) -> Any:
    """Draw Demšar's diagram: mean ranks, with a bar joining those that do not differ significantly.

    Parameters
    ----------
    ranking : Ranking
        The result of ``study.compare_sets``.
    alpha : float, default=0.05
        The significance level of Nemenyi's test.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes
    """
    if not hasattr(ranking, "mean_ranks"):
        raise TypeError(
            "plot.critical_difference ranks over several data sets. Pass the result of "
            "study.compare_sets."
        )
    mean_ranks, threshold = ranking.mean_ranks, ranking.critical_difference(alpha)
    ranks, n_estimators = mean_ranks.to_numpy(), len(mean_ranks)
    cliques, n_left = _find_cliques(ranks, threshold), (n_estimators + 1) // 2
    first_label_y, margin = 1 + 0.5 * len(cliques), 0.04 * n_estimators
    ax = get_or_create_axes(ax, (7, 1.5 + 0.28 * (first_label_y + n_left)))
    for index, (first, last) in enumerate(cliques):
        ends = ranks[first] - margin / 4, ranks[last] + margin / 4
        ax.plot(ends, [0.6 + 0.5 * index] * 2, color=BLUE, linewidth=4, zorder=3)
    for index, (name, rank) in enumerate(mean_ranks.items()):
        is_left = index < n_left
        label_y = first_label_y + (index if is_left else n_estimators - 1 - index)
        label_x, alignment = (1 - margin, "right") if is_left else (n_estimators + margin, "left")
        ax.plot([rank, rank, label_x], [0, label_y, label_y], color="black", linewidth=0.8)
        ax.text(label_x, label_y, f" {name} ({rank:.2f}) ", ha=alignment, va="center", **PLAIN_TEXT)
    ax.set(
        xlim=(1 - margin, n_estimators + margin), ylim=(first_label_y + n_left - 0.5, 0), yticks=[]
    )
    ax.set_xticks(range(1, n_estimators + 1))
    ax.xaxis.tick_top()
    ax.spines[["left", "right", "bottom"]].set_visible(False)
    ax.spines["top"].set_bounds(1, n_estimators)
    ax.set_title(f"mean rank by {ranking.measure}", fontsize="medium", **PLAIN_TEXT)
    ax.set_xlabel(
        f"Critical difference {threshold:.2f} at α = {alpha:g}; {len(ranking.comparisons)} sets; "
        f"Friedman p = {ranking.tests['p_value'][0]:.2g}",
        fontsize="small",
    )
    return ax
