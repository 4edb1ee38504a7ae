"""A regressor's predictions against the observed values."""

from typing import Any

import numpy as np

from fastlvq.inspection.formatting import format_number
from fastlvq.plot.style import BLUE, PLAIN_TEXT, add_side_legend, get_or_create_axes, subsample_rows
from fastlvq.plot.validation import REGRESSOR, get_fitted_model

_MAX_DRAWN_INTERVALS = 200


def predictions(
    model: Any, X: Any, y: Any, *, output: Any = None, coverage: float = 0.9, ax: Any = None
) -> Any:
    """Draw the predicted values against the observed ones, with some prediction intervals.

    Parameters
    ----------
    model : estimator
        A fitted regressor.
    X, y : array-like
        Rows that the model was not trained on, and their targets.
    output : str or int, optional
        The value to draw, as ``target_class`` of ``explain``; by default the first.
    coverage : float, default=0.9
        The coverage of the intervals.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes
    """
    target = get_fitted_model(model, "plot.predictions", REGRESSOR).target
    column, predicted = target.find_column(output, "output"), model.predict(X)
    n_rows, name = len(predicted), target.get_column_names()[column]
    predicted, observed = (
        values.reshape(n_rows, -1)[:, column]
        for values in (predicted, target.match_values(y, n_rows))
    )
    lower, upper = model.predict_interval(X, coverage).reshape(n_rows, -1, 2)[:, column].T
    ax, rows = get_or_create_axes(ax, (6.4, 4.8)), subsample_rows(np.arange(n_rows))
    drawn = rows[:_MAX_DRAWN_INTERVALS]
    intervals = ax.vlines(
        observed[drawn], lower[drawn], upper[drawn], color="silver", linewidth=0.6
    )
    points = ax.scatter(observed[rows], predicted[rows], 7, BLUE, alpha=0.6, linewidths=0, zorder=3)
    ideal = ax.axline((observed[0], observed[0]), slope=1, linestyle=":", color="black")
    ax.set_xlabel(f"observed {name}", **PLAIN_TEXT)
    ax.set_ylabel(f"predicted {name}", **PLAIN_TEXT)
    rmse = format_number(np.sqrt(np.mean(np.square(predicted - observed))))
    covered = np.mean((lower <= observed) & (observed <= upper))
    ax.set_title(
        f"{n_rows:,} rows: RMSE {rmse}, {covered:.1%} within their interval", fontsize="medium"
    )
    labels = ["rows", f"{coverage:.0%} intervals\nof {len(drawn)} rows", "ideal"]
    add_side_legend(ax, [points, intervals, ideal], labels)
    return ax
