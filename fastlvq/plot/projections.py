"""Plots of the linear map of a model."""

from typing import Any

import numpy as np

from fastlvq.extras import import_optional
from fastlvq.inspection.projection import compute_principal_axes
from fastlvq.plot.style import (
    BLUE,
    add_class_legend,
    add_notes,
    draw_prototypes,
    draw_rows,
    exclude_outliers,
    get_or_create_axes,
    set_tick_names,
    subsample_rows,
)
from fastlvq.plot.validation import PROTOTYPE_CLASSIFIER, get_fitted_model
from fastlvq.preprocessing.targets import as_labels, encode_labels

_MAX_EIGENVALUES = 10


def projection(model: Any, X: Any, y: Any, *, ax: Any = None) -> Any:
    """Draw rows and prototypes along the two most relevant directions of the model's metric.

    Parameters
    ----------
    model : estimator
        A fitted classifier with a linear map, such as ``GLVQ("matrix")``.
    X, y : array-like
        A table as the model takes it, and its labels. Of more than 20,000 rows, a sample is drawn.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes
    """
    fitted = get_fitted_model(model, "plot.projection", PROTOTYPE_CLASSIFIER)
    principal_axes, classes = compute_principal_axes(fitted), fitted.classes
    if len(principal_axes.relevance_fractions) < 2:
        raise ValueError("The linear map has one component. Fit with n_components >= 2.")
    coordinates = model.project(X, 2)
    codes = encode_labels(as_labels(y, len(coordinates)), classes)
    shown = subsample_rows(np.arange(len(coordinates)))
    ax = get_or_create_axes(ax)
    prototypes = principal_axes.project_rows(fitted.codebook.positions)[:, :2]
    draw_rows(ax, coordinates[shown], codes[shown], len(classes))
    draw_prototypes(ax, prototypes, fitted.codebook.labels, len(classes))
    for index, axis in enumerate((ax.xaxis, ax.yaxis)):
        percentage = 100 * principal_axes.relevance_fractions[index]
        axis.set_label_text(f"direction {index + 1} ({percentage:.3g}% of the relevance)")
    add_class_legend(ax, classes, has_prototypes=True)
    add_notes(ax, exclude_outliers(ax, coordinates[shown]))
    return ax


def relevance_matrix(model: Any, *, ax: Any = None) -> Any:
    """Draw ``relevance_matrix_``, and beside it its largest eigenvalues.

    Parameters
    ----------
    model : estimator
        A fitted classifier with a linear map, such as ``GLVQ("matrix")``.
    ax : matplotlib axes, optional
        The axes of the matrix. The eigenvalues are drawn in their ``child_axes``.

    Returns
    -------
    matplotlib axes
    """
    fitted = get_fitted_model(model, "plot.relevance_matrix", PROTOTYPE_CLASSIFIER)
    eigenvalues = compute_principal_axes(fitted).relevance_fractions
    matrix, names = model.relevance_matrix_, model.coordinate_names_.tolist()
    is_new_figure, ax = ax is None, get_or_create_axes(ax, (9.5, 6.2))
    colour_limit = np.abs(matrix).max() or 1
    if is_new_figure:  # this layout allows for axes that must stay square
        ax.figure.set_layout_engine("compressed")
    image = ax.imshow(
        matrix, cmap="RdBu_r", vmin=-colour_limit, vmax=colour_limit, interpolation="nearest"
    )
    set_tick_names(ax.xaxis, names)
    set_tick_names(ax.yaxis, names)
    ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.035, 1)), label="relevance")
    inset, eigenvalues = ax.inset_axes((1.45, 0.5, 0.4, 0.5)), eigenvalues[:_MAX_EIGENVALUES]
    inset.bar(np.arange(1, len(eigenvalues) + 1), eigenvalues, color=BLUE)
    inset.xaxis.set_major_locator(
        import_optional("matplotlib.ticker", "plot").MaxNLocator(5, integer=True)
    )
    inset.set(xlabel="direction", ylabel="eigenvalue", xlim=(0.4, len(eigenvalues) + 0.6))
    inset.spines[["top", "right"]].set_visible(False)
    return ax
