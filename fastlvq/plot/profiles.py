"""Plot the typical values of the rows that each prototype represents."""

import math
from typing import Any

import numpy as np

from fastlvq.inspection.formatting import decode_category
from fastlvq.inspection.summary import get_summary
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.summary import TrainingSummary
from fastlvq.plot.style import (
    PLAIN_TEXT,
    add_class_legend,
    create_figure,
    get_class_colours,
    set_tick_names,
)
from fastlvq.plot.validation import PROTOTYPE_CLASSIFIER, get_fitted_model
from fastlvq.preprocessing.constraints import allow_integers, check_parameter
from fastlvq.preprocessing.preprocessor import NUMBER

_MAX_LISTED_CATEGORIES, _TEXT_INCHES = 6, 2.2


def _standardise_profiles(fitted: Any, summary: TrainingSummary) -> tuple[Array, list[str]]:
    """Return z-scores of shape (M, features, n_bounds) of the ordered features, and their names."""
    preprocessor, positions = fitted.preprocessor, fitted.codebook.positions
    schema = preprocessor.schema
    shape = len(preprocessor.sources), schema.n_bounds
    if summary.typical_rows.size:
        raw = as_readonly_contiguous(summary.typical_rows, schema.dtype)
        is_missing = np.isnan(raw).reshape(len(raw), -1, schema.n_bounds)[:, preprocessor.sources]
        positions = preprocessor.transform_rows(raw, True)
        positions = np.where(is_missing.reshape(positions.shape), np.nan, positions)
    means, deviations = summary.means.reshape(shape), summary.deviations.reshape(shape)
    # Both bounds of an interval share one scale, so that its drawn width stays proportional.
    scales = np.sqrt(np.square(deviations).mean(axis=1) + means.var(axis=1))[:, None]
    centred = positions.reshape(-1, *shape) - means.mean(axis=1, keepdims=True)
    shown, names = np.flatnonzero(preprocessor.roles == NUMBER), preprocessor.get_output_names()
    return (centred / np.where(scales > 0, scales, np.inf))[:, shown], [names[j] for j in shown]


def _list_modes(fitted: Any, summary: TrainingSummary, prototype: int) -> list[str]:
    """Return a line for the mode of each of the most important categorical features."""
    schema, lines = fitted.preprocessor.schema, []
    for index in (
        np.argsort(-summary.importances, kind="stable") if summary.typical_rows.size else ()
    ):
        if not np.isnan(fraction := summary.mode_fractions[prototype, index]):
            code = summary.typical_rows[prototype, index * schema.n_bounds]
            category = decode_category(schema.get_feature(index), code)
            lines.append(f"{schema.get_display_names()[index]}: {category} ({fraction:.0%})")
    return lines[:_MAX_LISTED_CATEGORIES]


def profiles(model: Any, *, n_prototypes: int = 4, ax: Any = None) -> Any:
    """Draw the medians of each prototype's rows as a line over the features; intervals as bands.

    Values are standard deviations from the mean training row, after the model's scaling. A
    prototype that wins more rows has a bolder line. Beside each panel are the most frequent
    categories of the boldest one.

    Parameters
    ----------
    model : estimator
        A fitted prototype classifier.
    n_prototypes : int, default=4
        The maximum number of prototypes to draw per class. Those that win the most rows are drawn.
    ax : matplotlib axes, optional
        Axes for all classes together. By default each class gets a panel of a new figure.

    Returns
    -------
    matplotlib axes
        `ax`, or the first panel.
    """
    fitted = get_fitted_model(model, "plot.profiles", PROTOTYPE_CLASSIFIER)
    check_parameter("n_prototypes", n_prototypes, allow_integers(1))
    summary = get_summary(fitted)
    standardised, names = _standardise_profiles(fitted, summary)
    classes, rows_won = fitted.classes, np.nan_to_num(summary.rows_won, nan=1)
    text_width = 0 if np.isnan(summary.mode_fractions).all() else _TEXT_INCHES
    panels = [ax] * len(classes) if ax else _create_panels(len(classes), len(names), text_width)
    colours = get_class_colours(len(classes))
    for code, (panel, colour) in enumerate(zip(panels, colours, strict=True)):
        members = np.flatnonzero(fitted.codebook.labels == code)
        drawn = members[np.argsort(-rows_won[members], kind="stable")[:n_prototypes]]
        for prototype in drawn:
            relative_wins = rows_won[prototype] / max(rows_won[drawn[0]], 1)
            _draw_profile(panel, standardised[prototype], colour, relative_wins)
        if not ax and len(drawn) and (lines := _list_modes(fitted, summary, drawn[0])):
            text = "\n".join([f"prototype {drawn[0]}, {rows_won[drawn[0]]:,.0f} rows", *lines])
            style = {"transform": panel.transAxes, "verticalalignment": "top", "fontsize": "small"}
            panel.text(1.02, 1, text, **style, **PLAIN_TEXT)
        panel.axhline(0, color="grey", linewidth=0.6, zorder=0)
        panel.grid(axis="x", color="0.92", linewidth=0.5)
        panel.set_axisbelow(True)
        set_tick_names(panel.xaxis, names)
        if not ax:
            title = f"class {classes[code]}"
            if len(drawn) < len(members):
                title += f": the {len(drawn)} largest of {len(members)} prototypes"
            panel.set_title(title, fontsize="medium", loc="left", **PLAIN_TEXT)
    label = "standard deviations from the mean"
    if ax:
        add_class_legend(ax, classes)
        ax.set_ylabel(label)
    else:
        panels[0].figure.supylabel(label, fontsize="medium")
    return panels[0]


def _create_panels(n_panels: int, n_features: int, text_width: float) -> list[Any]:
    """Create axes with a shared y scale. Only the lowest of each column names the features."""
    n_columns = 1 if n_panels < 4 else 2 if n_panels < 13 else 4
    n_rows, panel_width = math.ceil(n_panels / n_columns), float(np.clip(0.17 * n_features, 3.6, 7))
    figure = create_figure((0.8 + (panel_width + text_width) * n_columns, 1.4 + 1.8 * n_rows))
    panels: list[Any] = []
    for index in range(n_panels):
        shared_axes = panels[0] if panels else None
        panels.append(figure.add_subplot(n_rows, n_columns, index + 1, sharey=shared_axes))
        panels[-1].tick_params(labelbottom=index + n_columns >= n_panels)
    return panels


def _draw_profile(ax: Any, bounds: Array, colour: Array, relative_wins: float) -> None:
    positions, alpha = np.arange(len(bounds)), 0.35 + 0.65 * relative_wins
    style = {"color": colour, "linewidth": 0.6 + relative_wins, "markersize": 3, "alpha": alpha}
    ax.plot(positions, bounds.mean(axis=1), "o-", **style)
    if bounds.shape[1] == 2:
        ax.fill_between(positions, *bounds.T, color=colour, alpha=0.2 * alpha, linewidth=0)
