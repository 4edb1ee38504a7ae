"""The reliability diagram of a classifier's probabilities."""

from typing import Any

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.plot.style import BLUE, PLAIN_TEXT, add_side_legend, get_or_create_axes
from fastlvq.preprocessing.constraints import allow_integers, check_parameter
from fastlvq.preprocessing.targets import as_labels, encode_labels, find_class_index

_Z = 1.96  # the normal quantile for a two-sided 95% confidence interval
_MIN_BIN_SIZE = 20  # the rate of fewer rows is too noisy


def _compute_wilson_interval(fractions: Array, counts: Array) -> tuple[Array, Array]:
    half_widths = _Z * np.sqrt(fractions * (1 - fractions) * counts + _Z**2 / 4)
    centres = fractions * counts + _Z**2 / 2
    return (centres - half_widths) / (counts + _Z**2), (centres + half_widths) / (counts + _Z**2)


def reliability(
    model: Any, X: Any, y: Any, *, target_class: Any = None, n_bins: int = 10, ax: Any = None
) -> Any:
    """Draw the observed rate of a class against its predicted risk.

    Parameters
    ----------
    model : estimator
        Any fitted classifier or pipeline with ``predict_proba``.
    X, y : array-like
        Rows that the model was not trained on, and their labels.
    target_class : label, optional
        By default the rarer of two classes. With more, it is the most probable class of each row.
    n_bins : int, default=10
        The maximum number of bins. They hold about equally many rows, and at least about 20.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes
    """
    check_parameter("n_bins", n_bins, allow_integers(1))
    probabilities, classes = model.predict_proba(X), model.classes_
    codes = encode_labels(as_labels(y, len(probabilities)), classes)
    if target_class is None and len(classes) == 2:
        target_class = classes[int(codes.mean() <= 0.5)]
    if target_class is None:
        targets, subject = probabilities.argmax(axis=1), "probability of the likeliest class"
    else:
        targets = find_class_index(target_class, classes)
        subject = f"risk of class {target_class}"
    risks, is_event = probabilities[np.arange(len(codes)), targets], codes == targets
    n_bins = max(min(n_bins, len(codes) // _MIN_BIN_SIZE), 1)
    # Rows of equal risk share a bin.
    edges = np.quantile(risks, np.arange(1, n_bins) / n_bins)
    bins = np.unique(edges.searchsorted(risks), return_inverse=True)[1]
    counts = np.bincount(bins)
    mean_risks, rates = (np.bincount(bins, values) / counts for values in (risks, is_event))
    low, high = _compute_wilson_interval(rates, counts)
    ax = get_or_create_axes(ax, (6.4, 4.4))
    (points,) = ax.plot(100 * mean_risks, 100 * rates, "o-", color=BLUE, markersize=4)
    ax.vlines(100 * mean_risks, 100 * low, 100 * high, color=BLUE, linewidth=0.8)
    limits = 0, 103 * max(high.max(), mean_risks.max())
    (ideal,) = ax.plot(limits, limits, ":", color="grey")
    ax.set_xlabel(f"predicted {subject}, %", **PLAIN_TEXT)
    ax.set(ylabel="observed rate, %", xlim=limits, ylim=limits)
    title = f"{len(codes):,} rows: predicted {risks.mean():.1%}, observed {is_event.mean():.1%}"
    ax.set_title(title, fontsize="medium")
    add_side_legend(ax, [points, ideal], ["model, with\n95% intervals", "ideal"])
    return ax
