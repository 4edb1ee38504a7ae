"""Plots of feature importances and explanations."""

from typing import Any

import numpy as np

from fastlvq.inspection.explanation import Attributions, Explanation
from fastlvq.plot.style import (
    BLUE,
    PLAIN_TEXT,
    draw_bars,
    get_class_colours,
    get_or_create_axes,
)
from fastlvq.plot.validation import HAS_IMPORTANCES, get_fitted_model
from fastlvq.preprocessing.constraints import allow_integers, check_parameter

_INCHES_PER_BAR = 0.25


def importances(model: Any, *, n_variables: int = 20, ax: Any = None) -> Any:
    """Draw the importance of each feature as a bar, the largest first.

    Parameters
    ----------
    model : estimator
        A fitted prototype classifier or `CART`.
    n_variables : int, default=20
        The maximum number of features to name. The rest are summed in one bar.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes
    """
    fitted = get_fitted_model(model, "plot.importances", HAS_IMPORTANCES)
    check_parameter("n_variables", n_variables, allow_integers(1))
    percentages = 100 * model.feature_importances_
    names = fitted.preprocessor.schema.get_display_names()
    named_indices, remaining_indices = np.split(
        np.argsort(-percentages, kind="stable"), [n_variables]
    )
    names, bar_lengths = [names[j] for j in named_indices], [*percentages[named_indices]]
    colours = [BLUE] * len(named_indices)
    if len(remaining_indices):
        names.append(f"{len(remaining_indices)} more, together")
        bar_lengths.append(percentages[remaining_indices].sum())
        colours.append("darkgrey")
    ax = get_or_create_axes(ax, (6.4, 1 + _INCHES_PER_BAR * len(names)))
    ax.bar_label(
        draw_bars(ax, names, bar_lengths, colours), fmt="%.1f", padding=2, fontsize="small"
    )
    ax.set(xlabel="importance, % of the total", xlim=(0, 1.1 * max(bar_lengths)))
    return ax


def explanation(explained: Any, row: int = 0, *, n_variables: int = 10, ax: Any = None) -> Any:
    """Draw the contribution of each feature to the log-odds, or to the predicted value, of one row.

    Parameters
    ----------
    explained : Explanation
        The result of a model's ``explain``.
    row : int, default=0
        The index of the row in `explained`.
    n_variables : int, default=10
        The number of features to name. The rest are summed in one bar.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes
    """
    if not isinstance(explained, Attributions):
        raise TypeError(
            "plot.explanation takes the result of model.explain(X), not a "
            f"{type(explained).__name__}."
        )
    check_parameter("n_variables", n_variables, allow_integers(1))
    check_parameter("row", row, allow_integers(-len(explained)))
    if row >= len(explained):
        raise ValueError(f"row={row} is out of range for {len(explained)} explained rows.")
    contributions = explained.get_top_contributions(row, n_variables)
    bar_lengths, names = map(list, zip(*contributions, strict=True))
    colour = get_class_colours(1)[0]
    if isinstance(explained, Explanation):
        labels = explained.classes.tolist()
        colour = get_class_colours(len(labels))[labels.index(explained.labels[row])]
    colours = [colour if length > 0 else "darkgrey" for length in bar_lengths]
    ax = get_or_create_axes(ax, (7.5, 1.5 + _INCHES_PER_BAR * len(names)))
    ax.bar_label(
        draw_bars(ax, names, bar_lengths, colours),
        fmt=explained.format_size,
        padding=2,
        fontsize="small",
    )
    ax.axvline(0, color="black", linewidth=0.8)
    ax.use_sticky_edges = False
    ax.margins(x=0.2)
    ax.set_title(explained.format_decision(row), fontsize="medium", loc="right", **PLAIN_TEXT)
    base = f"base value {explained.format_size(explained.base_values[row])}"
    ax.set_xlabel(f"contribution to {explained.format_subject(row)} ({base})", **PLAIN_TEXT)
    return ax
