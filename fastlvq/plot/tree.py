"""The diagram of a decision tree."""

import textwrap
from typing import Any

import numpy as np

from fastlvq.extras import import_optional
from fastlvq.inspection.tree_text import SplitFormatter, explain_root_only
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.tree.nodes import LEFT, RIGHT
from fastlvq.models.tree import TreeModel
from fastlvq.plot.style import PLAIN_TEXT, add_plain_legend, get_class_colours, get_or_create_axes
from fastlvq.plot.validation import TREE, get_fitted_model
from fastlvq.preprocessing.constraints import allow_integers, check_parameter

_FONT_SIZE = 8
_LINE_LENGTH = 22  # the number of characters at which a predicate is wrapped
_MAX_LINES = 4  # the number of lines after which a predicate is truncated
# Widths are in units of the distance between leaves, and heights of that between levels.
_BOX_WIDTH, _BOX_HEIGHT = 0.8, 0.45  # the maximum size of a node's text box
_BAR_WIDTH, _BAR_HEIGHT = 0.8, 0.08  # the size of a leaf's bar of class fractions
_MAX_LEGEND_CLASSES = 30
_MAX_FIGURE_INCHES = 60


def tree(model: Any, *, max_depth: int = 4, ax: Any = None) -> Any:
    """Draw the top of a tree. Under each leaf, a bar shows any training class fractions.

    Parameters
    ----------
    model : CART or CARTRegressor
        A fitted tree.
    max_depth : int, default=4
        Deeper splits are drawn as one node, which ends with an ellipsis.
    ax : matplotlib axes, optional
        The text shrinks to fit them. By default, a large enough figure is created.

    Returns
    -------
    matplotlib axes
    """
    fitted = get_fitted_model(model, "plot.tree", TREE)
    check_parameter("max_depth", max_depth, allow_integers(0))
    is_new_figure, ax = ax is None, get_or_create_axes(ax)
    nodes, formatter = fitted.nodes, SplitFormatter(fitted)
    has_classes = isinstance(fitted, TreeModel)
    colours = get_class_colours(len(fitted.classes) if has_classes else 1)
    x_positions, depths, leaves = _compute_layout(nodes.children, max_depth)
    descriptions, boxes = fitted.describe_nodes(), []
    for node, x in x_positions.items():
        child, prediction, depth = nodes.children[node], nodes.answers[node], depths[node]
        if node in leaves:
            text = "\n".join(descriptions[node]) + (" ..." if child else "")
            face_colour = 0.3 * colours[prediction] + 0.7
        else:
            name, predicate = formatter.format_condition(nodes, node, LEFT)
            lines = textwrap.wrap(
                predicate, _LINE_LENGTH, max_lines=_MAX_LINES, placeholder=" ...}",
                break_long_words=False, break_on_hyphens=False,
            )  # fmt: skip
            text, face_colour = "\n".join([name, *lines]), "white"
            _draw_branches(ax, x, depth, x_positions[child], x_positions[child + 1])
        box = {"boxstyle": "round", "facecolor": face_colour, "edgecolor": "grey"}
        boxes.append(_draw_text_box(ax, x, depth, text, box))
    if has_classes:
        _draw_class_fractions(
            ax, fitted, {node: (x_positions[node], depths[node]) for node in leaves}
        )
    if note := explain_root_only(fitted):
        ax.set_title(textwrap.fill(note, 60), fontsize=_FONT_SIZE, **PLAIN_TEXT)
    n_levels = max(depths.values()) + 1
    ax.set(xlim=(-0.5, len(leaves) - 0.5), ylim=(n_levels - 0.5, -0.5))
    ax.set_axis_off()
    _fit_text_to_axes(
        ax, boxes, np.array([len(leaves) / _BOX_WIDTH, n_levels / _BOX_HEIGHT]), is_new_figure
    )
    return ax


def _compute_layout(
    children: Array, max_depth: int
) -> tuple[dict[int, float], dict[int, int], set[int]]:
    """Return the x position and the depth of each drawn node, and the nodes drawn as leaves."""
    depths, stack = {0: 0}, [0]
    x_positions: dict[int, float] = {}
    while stack:  # depth first, so that leaves are placed from left to right
        node = stack.pop()
        if children[node] and depths[node] < max_depth:
            stack += [children[node] + RIGHT, children[node] + LEFT]
            depths |= dict.fromkeys(stack[-2:], depths[node] + 1)
        else:
            x_positions[node] = float(len(x_positions))
    leaves = set(x_positions)
    for node in sorted(depths.keys() - leaves, reverse=True):  # children before their parent
        x_positions[node] = (x_positions[children[node]] + x_positions[children[node] + 1]) / 2
    return x_positions, depths, leaves


def _draw_text_box(ax: Any, x: float, y: float, text: str, box: dict[str, Any]) -> Any:
    return ax.text(
        x, y, text, ha="center", va="center", fontsize=_FONT_SIZE, bbox=box, **PLAIN_TEXT
    )


def _draw_branches(ax: Any, x: float, depth: int, left: float, right: float) -> None:
    ax.plot([left, x, right], [depth + 1, depth, depth + 1], color="grey", linewidth=1)
    for label, child_x in (("yes", left), ("no", right)):
        box = {"boxstyle": "square,pad=0.1", "facecolor": "white", "edgecolor": "none"}
        _draw_text_box(ax, (x + child_x) / 2, depth + 0.5, label, box)


def _draw_class_fractions(ax: Any, fitted: TreeModel, leaves: dict[int, tuple[float, int]]) -> None:
    """Draw a bar of class fractions under each of `leaves`, and a legend."""
    children, n_classes = fitted.nodes.children.copy(), len(fitted.classes)
    children[list(leaves)] = 0
    drawn_nodes, colours = fitted.nodes._replace(children=children), get_class_colours(n_classes)
    entries = fitted.leaf_weights.sum_by_pruned_leaf(fitted.unpruned.nodes, drawn_nodes, n_classes)
    for node, (x, depth) in leaves.items():
        is_in_node = entries.nodes == node
        weights, labels = entries.weights[is_in_node], entries.labels[is_in_node]
        widths = _BAR_WIDTH * weights / weights.sum()
        starts = x - _BAR_WIDTH / 2 + widths.cumsum() - widths
        y_range = depth + _BOX_HEIGHT / 2 + _BAR_HEIGHT, _BAR_HEIGHT
        ax.broken_barh(np.column_stack([starts, widths]), y_range, facecolors=colours[labels])
    if n_classes <= _MAX_LEGEND_CLASSES:
        handles = [
            import_optional("matplotlib.patches", "plot").Patch(color=colour) for colour in colours
        ]
        location = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": min(n_classes, 5)}
        add_plain_legend(ax, handles, fitted.classes.tolist(), fontsize=_FONT_SIZE, **location)


def _fit_text_to_axes(ax: Any, boxes: list[Any], n_boxes: Array, may_resize: bool) -> None:
    """Enlarge the figure or shrink the text, until `n_boxes` fit across and down the axes."""
    figure = ax.figure
    padding = _FONT_SIZE / 72 * figure.dpi
    required_size = n_boxes * (
        np.max([box.get_window_extent().size for box in boxes], axis=0) + padding
    )
    if may_resize:
        inches = required_size / figure.dpi + (0.5, 1.5)  # the margins and the legend
        figure.set_size_inches(inches.clip(figure.get_size_inches(), _MAX_FIGURE_INCHES))
        figure.draw_without_rendering()
    scale = min(1, *ax.get_window_extent().size / required_size)
    for text in ax.texts:
        text.set_fontsize(_FONT_SIZE * scale)
