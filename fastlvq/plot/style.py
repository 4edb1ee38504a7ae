"""Colours, markers, legends and axes that all plots use."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastlvq.extras import import_optional
from fastlvq.kernels.runtime.jit import Array

# Labels and feature names are the user's text, never mathematics or TeX.
PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
# Both palettes are distinguishable by colour-blind readers.
_OKABE_ITO_COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"
_PETROFF_COLOURS = (
    *("#3f90da", "#ffa90e", "#bd1f01", "#94a4a2", "#832db6"),
    *("#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd"),
)
BLUE = _OKABE_ITO_COLOURS[0]
# Markers distinguish classes in greyscale too. Seven markers and ten colours give 70 pairs.
_MARKERS = "o^sDvPp"
_LEGEND_LINES = 18  # the maximum number of entries in one column of a legend
# A point is off the axes if it lies this many central ranges outside the central range.
_OUTLIER_RANGES = 1.5
_NOTE_WIDTH = 26  # the line length of a note, in characters
_MAX_TICKS = 45  # the maximum number of named ticks on an axis
# More markers only overlap, and are slow to draw.
_MAX_DRAWN_ROWS = 20_000


def get_or_create_axes(ax: Any, size: tuple[float, float] | None = None) -> Any:
    """Return `ax`, or the axes of a new figure of `size` inches."""
    return ax or create_figure(size).subplots()


def create_figure(size: tuple[float, float] | None) -> Any:
    """Create a figure whose layout reserves space for legends and labels."""
    return import_optional("matplotlib.pyplot", "plot").figure(figsize=size, layout="constrained")


def get_class_colours(n_classes: int) -> Array:
    """Return an RGBA row for each class."""
    colours = _OKABE_ITO_COLOURS if n_classes <= len(_OKABE_ITO_COLOURS) else _PETROFF_COLOURS
    return np.resize(
        import_optional("matplotlib.colors", "plot").to_rgba_array(colours), (n_classes, 4)
    )


def subsample_rows(rows: Array) -> Array:
    """Return at most `_MAX_DRAWN_ROWS` of `rows`, shuffled so that no class is drawn on top."""
    return np.random.default_rng(0).choice(rows, min(len(rows), _MAX_DRAWN_ROWS), replace=False)


def _draw_markers(ax: Any, coordinates: Array, codes: Array, n_classes: int, **style: Any) -> None:
    """Draw a marker at each of the (n, 2) `coordinates`, in the colour and shape of its class."""
    markers = list(map(import_optional("matplotlib.markers", "plot").MarkerStyle, _MARKERS))
    paths = [marker.get_path().transformed(marker.get_transform()) for marker in markers]
    collection = ax.scatter(*coordinates.T, facecolors=get_class_colours(n_classes)[codes], **style)
    collection.set_paths([paths[code % len(paths)] for code in codes.tolist()])


def draw_rows(
    ax: Any, coordinates: Array, codes: Array, n_classes: int, alpha: float = 0.65
) -> None:
    """Draw small markers, whose size decreases with their number."""
    size = np.clip(500 / np.sqrt(len(coordinates) + 1), 5, 32)
    _draw_markers(ax, coordinates, codes, n_classes, s=size, linewidths=0, alpha=alpha, zorder=2)


def draw_prototypes(ax: Any, coordinates: Array, codes: Array, n_classes: int) -> None:
    """Draw large markers with a black edge."""
    size = np.clip(260 / np.sqrt(len(coordinates)), 22, 110)
    _draw_markers(
        ax, coordinates, codes, n_classes, s=size, edgecolors="black", linewidths=0.9, zorder=4
    )


def add_plain_legend(ax: Any, handles: Sequence[Any], labels: Sequence[Any], **style: Any) -> None:
    """Add a legend that shows the `labels` verbatim."""
    # The texts are set afterwards, because a legend hides those that start with an underscore.
    legend = ax.legend(handles, ["text"] * len(labels), frameon=False, **style)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=str(label), **PLAIN_TEXT)


def add_side_legend(ax: Any, handles: Sequence[Any], labels: Sequence[Any]) -> None:
    """Add a legend to the right of the axes, where it covers nothing."""
    location = {"loc": "upper left", "bbox_to_anchor": (1, 1), "alignment": "left"}
    n_columns = math.ceil(len(labels) / _LEGEND_LINES)
    add_plain_legend(ax, handles, labels, fontsize="small", ncols=n_columns, **location)


def add_class_legend(ax: Any, classes: Array, *, has_prototypes: bool = False) -> None:
    """Add a legend of the class markers."""
    line_class, labels = import_optional("matplotlib.lines", "plot").Line2D, classes.tolist()
    handles = [
        line_class([], [], color=colour, marker=_MARKERS[code % len(_MARKERS)], linestyle="")
        for code, colour in enumerate(get_class_colours(len(classes)))
    ]
    if has_prototypes:
        prototype_style = {"markersize": 9, "markerfacecolor": "white", "linestyle": ""}
        handles.append(line_class([], [], color="black", marker="o", **prototype_style))
        labels.append("prototype")
    add_side_legend(ax, handles, labels)


def add_notes(ax: Any, notes: list[str]) -> None:
    """Set `notes` as the title of the legend, which leaves the title of the axes to the user."""
    text = "".join(f"{textwrap.fill(note, _NOTE_WIDTH)}\n\n" for note in notes)
    ax.get_legend().set_title(text.removesuffix("\n"), prop={"size": "small"})


def exclude_outliers(ax: Any, points: Array) -> list[str]:
    """Limit the axes to the (n, 2) `points` that are not far outliers. Return a note of those."""
    low, high = np.quantile(points, [0.02, 0.98], axis=0, method="nearest")
    margins = np.where(high > low, _OUTLIER_RANGES * (high - low), np.inf)
    is_inlier = np.all((low - margins <= points) & (points <= high + margins), axis=1)
    if is_inlier.all():
        return []
    low, high = points[is_inlier].min(axis=0), points[is_inlier].max(axis=0)
    padding = np.where(high > low, 0.05 * (high - low), 0.5)
    ax.set(
        **dict(zip(("xlim", "ylim"), np.column_stack([low - padding, high + padding]), strict=True))
    )
    return [f"Rows outside the axes: {np.count_nonzero(~is_inlier):,}."]


def draw_bars(ax: Any, names: Sequence[str], sizes: Sequence[float], colours: Any) -> Any:
    """Draw a horizontal bar for each of the `names`, from the top down, and return the bars."""
    bars = ax.barh(range(len(names)), sizes, color=colours)
    ax.set_yticks(range(len(names)), names, **PLAIN_TEXT)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.spines[["top", "right"]].set_visible(False)
    return bars


def set_tick_names(axis: Any, names: Sequence[str]) -> None:
    """Label the ticks 0, 1, ... with `names`, thinned evenly to at most `_MAX_TICKS`."""
    step = math.ceil(len(names) / _MAX_TICKS) or 1
    style = {"rotation": 90 * (axis.axis_name == "x"), "fontsize": 9 if len(names) < 25 else 7}
    axis.set_ticks(range(0, len(names), step), names[::step], **style, **PLAIN_TEXT)
