"""Plots of relevances, validation errors and pruning paths."""

from typing import Any

import numpy as np

from fastlvq.inspection.summary import get_summary
from fastlvq.kernels.runtime.jit import Array
from fastlvq.plot.style import PLAIN_TEXT, add_side_legend, get_or_create_axes, set_tick_names
from fastlvq.plot.validation import PROTOTYPE_CLASSIFIER, TREE, get_fitted_model
from fastlvq.preprocessing.piecewise import PiecewiseLinear
from fastlvq.preprocessing.preprocessor import Preprocessor
from fastlvq.preprocessing.schema import Schema


def _compute_standardised_relevances(fitted: Any) -> Array:
    """Return the relevances per squared standard deviation, which do not depend on the units."""
    preprocessor = fitted.preprocessor
    # With an identity preprocessor, `to_input_space` gives the relevances of the transformed rows.
    zeros = np.zeros(len(preprocessor.sources))
    schema = Schema(len(zeros), preprocessor.schema.n_bounds, preprocessor.dtype)
    transforms = PiecewiseLinear.from_affine(origins=zeros, slopes=zeros + 1, fill_values=zeros)
    identity = Preprocessor.from_elementwise(schema, transforms, preprocessor.dtype, np.inf)
    weights = fitted.codebook.to_input_space(identity).relevances
    if not weights.size:
        weights = np.ones((len(weights), len(zeros)))
    if fitted.has_typicality:  # such a model also has the deviations of its training rows
        variances = np.square(get_summary(fitted).deviations).reshape(len(zeros), -1).mean(axis=1)
        weights = weights * variances
    # The one-hot columns of a categorical feature are summed.
    return preprocessor.average_by_feature(weights) * np.bincount(preprocessor.sources)


def relevances(model: Any, *, ax: Any = None) -> Any:
    """Draw each prototype's relevances, as multiples of their geometric mean, grouped by class.

    Parameters
    ----------
    model : estimator
        A fitted prototype classifier. Relevances are those of the standardised features.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes
    """
    fitted = get_fitted_model(model, "plot.relevances", PROTOTYPE_CLASSIFIER)
    names, ax = fitted.preprocessor.schema.get_display_names(), get_or_create_axes(ax)
    order = np.argsort(model.prototype_labels_, kind="stable")
    log_relevances = np.ma.log2(_compute_standardised_relevances(fitted)[order])
    log_relevances = log_relevances - log_relevances.mean(axis=1, keepdims=True)
    limit = max(float(np.abs(log_relevances.filled(0)).max()), 1)
    image = ax.imshow(
        log_relevances,
        cmap="PuOr_r",
        vmin=-limit,
        vmax=limit,
        aspect="auto",
        interpolation="nearest",
    )
    ax.figure.colorbar(image, ax=ax, label="log₂ of relative relevance")
    classes, class_starts, counts = np.unique(
        model.prototype_labels_[order], return_index=True, return_counts=True
    )
    ax.set_yticks(class_starts + (counts - 1) / 2, list(map(str, classes.tolist())), **PLAIN_TEXT)
    set_tick_names(ax.xaxis, names)
    ax.hlines(class_starts[1:] - 0.5, -0.5, len(names) - 0.5, color="black", linewidth=0.8)
    ax.set_ylabel("prototypes, by class")
    return ax


def validation_curve(model: Any, *, ax: Any = None) -> Any:
    """Draw the validation loss after each epoch, and circle the epoch that was selected.

    The loss is the one that early stopping monitors: log loss for `SoftLVQ`, and otherwise error.

    Parameters
    ----------
    model : estimator
        A prototype classifier, fitted with early stopping or with ``X_val``.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes
    """
    fitted = get_fitted_model(model, "plot.validation_curve", PROTOTYPE_CLASSIFIER)
    if not len(errors := 100 * fitted.history.validation_errors):
        raise ValueError(
            "The model has no validation errors. Fit it with X_val, or with early_stopping and "
            "enough distinct rows to hold some out."
        )
    history, losses, label = fitted.history, errors, "validation error, %"
    if getattr(fitted.codebook, "soft", False) and len(history.validation_losses):
        losses, label = history.validation_losses, "validation log loss"
    ax, epoch = get_or_create_axes(ax), history.best_epoch or losses.argmin() + 1
    ax.plot(np.arange(1, len(losses) + 1), losses, ".-")
    circles = ax.plot(epoch, losses[epoch - 1], "o", markersize=12, fillstyle="none", color="black")
    add_side_legend(ax, circles, ["selected epoch"])
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.set(xlabel="epoch", ylabel=label)
    return ax


def pruning_curve(model: Any, *, ax: Any = None) -> Any:
    """Draw the training and the estimated error of each pruned tree, and mark the one in use.

    Parameters
    ----------
    model : CART or CARTRegressor
        A fitted tree.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes
    """
    get_fitted_model(model, "plot.pruning_curve", TREE)
    path, n_leaves, ax = model.pruning_path_, model.n_leaves_, get_or_create_axes(ax)
    factor, label = (100, "error, %") if hasattr(model, "classes_") else (1, "mean squared error")
    ax.plot(path["n_leaves"], factor * path["training_error"], ".-", label="training")
    if not np.isnan(estimates := factor * path["estimated_error"]).any():
        standard_errors = factor * path["standard_error"]
        ax.errorbar(
            path["n_leaves"],
            estimates,
            standard_errors,
            fmt=".-",
            label="estimated,\n± 1 standard error",
        )
        # The threshold of the one-standard-error rule.
        ax.axhline((estimates + standard_errors)[estimates.argmin()], color="grey", linestyle=":")
    ax.axvline(n_leaves, color="black", linewidth=0.8, label=f"in use: {n_leaves} leaves")
    ax.set(xscale="log", xlabel="leaves", ylabel=label)
    ax.xaxis.set_major_formatter("{x:g}")
    add_side_legend(ax, *ax.get_legend_handles_labels())
    return ax
