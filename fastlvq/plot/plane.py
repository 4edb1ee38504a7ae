"""Plots of rows in the plane of two features."""

from typing import Any, NamedTuple

import numpy as np

from fastlvq.extras import import_optional
from fastlvq.kernels.runtime.jit import Array
from fastlvq.plot.feature_axes import FeatureAxis, make_feature_axis
from fastlvq.plot.style import (
    add_class_legend,
    add_notes,
    draw_prototypes,
    draw_rows,
    exclude_outliers,
    get_class_colours,
    get_or_create_axes,
    subsample_rows,
)
from fastlvq.plot.validation import CLASSIFIER, EDITOR, get_fitted_model
from fastlvq.preprocessing.schema import UNKNOWN_CODE, Schema
from fastlvq.preprocessing.table import MAGNITUDE_LIMITS, Table, wrap_raw_rows
from fastlvq.preprocessing.targets import as_labels, encode_labels

_GRID_SIZE = 250  # the number of points along each side of the shading
# Outlines stay readable up to these total lengths, in units of the side of the axes.
_MAX_ROW_OUTLINE_LENGTH, _MAX_PROTOTYPE_OUTLINE_LENGTH = 30, 14
# A prototype may extend each end of an axis by this fraction of the range of the rows.
_MAX_AXIS_EXTENSION = 0.5
# The minimum `_DecisionSlice.compute_agreement` at which the predicted classes are shaded.
_MIN_AGREEMENT = 0.9
_AGREEMENT_ROWS = 2000  # the maximum number of rows on which the agreement is measured
# The minimum denominator of a class's disagreement rate, so that one outlier cannot dominate.
_MIN_CLASS_SIZE = 10


class _Plane(NamedTuple):
    """Labelled axes for two features, and raw `rows` of shape (n, p, n_bounds)."""

    ax: Any
    feature_indices: list[int]
    feature_axes: list[FeatureAxis]
    rows: Array
    codes: Array

    def to_coordinates(self, rows: Array) -> Array:
        """Return the axis coordinates of the raw `rows`, of shape (n, 2, n_bounds)."""
        rng = np.random.default_rng(0)
        axes = zip(self.feature_axes, self.feature_indices, strict=True)
        return np.stack(
            [
                feature_axis.to_coordinates(rows[:, j].astype(float), rng)
                for feature_axis, j in axes
            ],
            axis=1,
        )

    def select_drawn_rows(self) -> Array:
        """Return the indices of the rows that have both features, or of a reproducible sample."""
        return subsample_rows(
            np.flatnonzero(~np.isnan(self.rows[:, self.feature_indices]).any(axis=(1, 2)))
        )


def _prepare_plane(model: Any, X: Any, y: Any, variables: Any, ax: Any) -> _Plane:
    table = model._validate_table(X)
    schema, names = table.schema, table.schema.get_display_names()
    feature_indices = [names.index(name) if name in names else name for name in variables]
    if (
        len(feature_indices) != 2
        or feature_indices[0] == feature_indices[1]
        or any(j not in range(len(names)) for j in feature_indices)
    ):
        raise ValueError(
            f"variables must be the names or indices of two of {names}; got {variables!r}."
        )
    rows = _read_rows_with_nan(table)
    if np.isnan(rows[:, feature_indices]).any(axis=(1, 2)).all():
        raise ValueError(
            f"No row has both {names[feature_indices[0]]!r} and {names[feature_indices[1]]!r}: "
            "every row has a missing value or an unknown category. Pass other features as "
            "variables."
        )
    codes = encode_labels(as_labels(y, len(rows)), model.classes_)
    ax = get_or_create_axes(ax)
    feature_axes = [make_feature_axis(schema.get_feature(j)) for j in feature_indices]
    for feature_axis, axis, j in zip(
        feature_axes, (ax.xaxis, ax.yaxis), feature_indices, strict=True
    ):
        feature_axis.format_axis(axis, names[j])
    add_class_legend(ax, model.classes_, has_prototypes=hasattr(model, "prototypes_"))
    return _Plane(ax, feature_indices, feature_axes, rows, codes)


def _read_rows_with_nan(table: Table) -> Array:
    """Return raw rows of shape (n, p, n_bounds), with NaN for missing or unknown values."""
    rows = table.read_rows()[0].reshape(len(table), -1, table.schema.n_bounds)
    is_missing: Array = np.asarray(np.isnan(rows).any(axis=2))
    for index, feature in table.schema.non_numeric_features.items():
        if feature.has_codes:
            is_missing[:, index] |= rows[:, index, 0] == UNKNOWN_CODE
    return np.where(is_missing[..., None], np.nan, rows) if is_missing.any() else rows


def _compute_typical_row(rows: Array, schema: Schema) -> Array:
    """Return each bound's median or the most frequent category; missing for an empty column."""
    typical = np.full(rows.shape[1:], np.nan)
    for index in range(schema.n_features):
        observed = rows[~np.isnan(rows[:, index, 0]), index]
        if schema.get_feature(index).has_codes:
            counts = np.bincount(observed[:, 0].astype(np.intp))
            typical[index] = counts.argmax() if len(observed) else UNKNOWN_CODE
        elif len(observed):
            typical[index] = np.median(observed, axis=0)
    return typical


def _get_raw_prototypes(model: Any, rows: Array) -> Array:
    """Return the prototypes as raw rows. Normalized ones get the median norm of `rows`.

    Those of a mixture can lie far from their rows, so they are replaced by their typical rows.
    """
    fitted, prototypes = model._model, model.prototypes_.reshape(-1, *rows.shape[1:])
    preprocessor = fitted.preprocessor
    if getattr(fitted.codebook, "soft", False) and fitted.lazy_summary:
        typical = fitted.lazy_summary.summary.typical_rows.reshape(-1, *rows.shape[1:])
        if len(typical):
            return np.where(np.isnan(typical), prototypes, typical)
    if not preprocessor.is_normalized:
        return prototypes
    is_numeric = np.array(
        [j not in preprocessor.schema.non_numeric_features for j in range(rows.shape[1])]
    )
    norms = np.sqrt(np.nansum(np.square(rows[:, is_numeric], dtype=float), axis=(1, 2)))
    return prototypes * np.where(is_numeric, np.median(norms), 1)[:, None]


def _draw_outlines(ax: Any, boxes: Array, colours: Array, max_length: float, **style: Any) -> int:
    """Outline the first `boxes` whose perimeters sum to at most `max_length`; return their count.

    `boxes` has shape (n, 2, n_bounds). Points need no outline, so all of them are counted.
    """
    if boxes.shape[2] == 1:
        return len(boxes)
    axis_ranges = np.maximum(
        np.ptp(boxes, axis=(0, 2)), np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1)
    )
    perimeters = 2 * (np.ptp(boxes, axis=2) / np.where(axis_ranges > 0, axis_ranges, 1)).sum(axis=1)
    count = int(np.cumsum(perimeters).searchsorted(max_length, "right"))
    boxes = boxes[:count]
    collection_class = import_optional("matplotlib.collections", "plot").PolyCollection
    corners = np.stack([boxes[:, 0, [0, 1, 1, 0]], boxes[:, 1, [0, 0, 1, 1]]], axis=-1)
    ax.add_collection(
        collection_class(corners, facecolors="none", edgecolors=colours[:count], **style)
    )
    ax.autoscale_view()
    return count


def _draw_sample(plane: _Plane, row_indices: Array, n_classes: int, **style: Any) -> list[str]:
    """Mark the centres of the rows and outline some. Return a note if any outline is omitted."""
    boxes, codes = plane.to_coordinates(plane.rows[row_indices]), plane.codes[row_indices]
    draw_rows(plane.ax, boxes.mean(axis=2), codes, n_classes, **style)
    colours = get_class_colours(n_classes)[codes]
    count = _draw_outlines(
        plane.ax, boxes, colours, _MAX_ROW_OUTLINE_LENGTH, linewidths=0.5, alpha=0.55, zorder=1
    )
    return [f"{count:,} of {len(row_indices):,} rows"] if count < len(row_indices) else []


def _is_near(centres: Array, rows: Array) -> Array:
    """Return whether each centre is near the range of `rows`, of shape (n, 2, n_bounds)."""
    low, high = rows.min(axis=(0, 2)), rows.max(axis=(0, 2))
    extension = np.where(high > low, _MAX_AXIS_EXTENSION * (high - low), np.inf)
    return np.all((low - extension <= centres) & (centres <= high + extension), axis=1)


def _draw_codebook(ax: Any, fitted: Any, boxes: Array, is_drawn: Array) -> list[str]:
    """Mark prototypes, and outline those of each class that win the most rows. Return notes."""
    if not is_drawn.any():
        return []
    boxes, codes, n_classes = boxes[is_drawn], fitted.codebook.labels[is_drawn], len(fitted.classes)
    draw_prototypes(ax, boxes.mean(axis=2), codes, n_classes)
    rows_won = (
        fitted.lazy_summary.summary.rows_won[is_drawn]
        if fitted.lazy_summary
        else np.zeros(len(codes))
    )
    by_class = np.lexsort((-rows_won, codes))
    rank_in_class = np.arange(len(codes)) - codes[by_class].searchsorted(codes[by_class])
    order = by_class[np.argsort(rank_in_class, kind="stable")]
    colours, style = get_class_colours(n_classes)[codes[order]], {"linewidths": 1.4, "zorder": 1.5}
    count = _draw_outlines(ax, boxes[order], colours, _MAX_PROTOTYPE_OUTLINE_LENGTH, **style)
    return [f"{count:,} of {len(codes):,} prototypes"] if count < len(codes) else []


def regions(model: Any, X: Any, y: Any, *, variables: Any = (0, 1), ax: Any = None) -> Any:
    """Draw rows as small markers, prototypes as large ones, and the predicted class as shading.

    An interval is marked at its centre, and as many are outlined as stay readable. The shading is
    for a row of the median width, with any other features at their medians or their most frequent
    categories. It is omitted unless it agrees with the model's prediction on 90% of the rows. A
    row with a missing value in either of the two features is not drawn.

    Parameters
    ----------
    model : estimator
        A fitted classifier.
    X, y : array-like
        A table as the model takes it, and its labels. Of more than 20,000 rows, a sample is drawn.
    variables : pair of names or indices, default=(0, 1)
        The features on the two axes.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes
    """
    fitted = get_fitted_model(model, "plot.regions", CLASSIFIER)
    plane = _prepare_plane(model, X, y, variables, ax)
    ax, shown, decision_slice = plane.ax, plane.select_drawn_rows(), _DecisionSlice(model, plane)
    outline_notes, notes = _draw_sample(plane, shown, len(model.classes_)), []
    if hasattr(model, "prototypes_"):
        boxes = plane.to_coordinates(_get_raw_prototypes(model, plane.rows))
        is_near = _is_near(boxes.mean(axis=2), plane.to_coordinates(plane.rows[shown]))
        outline_notes += _draw_codebook(ax, fitted, boxes, is_near)
        if not is_near.all():
            notes.append(f"Prototypes that lie far outside the axes: {np.sum(~is_near):,}.")
    notes += exclude_outliers(ax, plane.to_coordinates(plane.rows[shown]).mean(axis=2))
    if outline_notes:
        notes.append(f"Markers are centres. Outlined: {' and '.join(outline_notes)}.")
    if decision_slice.compute_agreement(shown[:_AGREEMENT_ROWS]) < _MIN_AGREEMENT:
        notes.append("Not shaded: the prediction depends on more than these axes show.")
    else:
        decision_slice.draw_shading()
        if plane.rows.shape[1] > 2:
            notes.append("Shading: the prediction with the other features at typical values.")
    add_notes(ax, notes)
    return ax


class _DecisionSlice:
    """The predictions over the two features of `plane`, with all else fixed at typical values."""

    def __init__(self, model: Any, plane: _Plane) -> None:
        self.plane, self.schema = plane, model._model.preprocessor.schema
        self.typical = _compute_typical_row(plane.rows, self.schema)
        self.model = model

    def _predict_indices(self, rows: Array) -> Array:
        max_magnitude = 0.999 * MAGNITUDE_LIMITS[self.schema.dtype]  # axis margins may exceed it
        rows = rows.clip(-max_magnitude, max_magnitude)
        return encode_labels(
            self.model.predict(wrap_raw_rows(rows, self.schema)), self.model.classes_
        )

    def predict_at_centres(self, centres: Array) -> Array:
        """Return the predicted class index at each of the raw `centres`, of shape (n, 2)."""
        rows = np.tile(self.typical, (len(centres), 1, 1))
        bounds = self.typical[self.plane.feature_indices]
        rows[:, self.plane.feature_indices] = centres[..., None] + (
            bounds - bounds.mean(axis=1)[:, None]
        )
        return self._predict_indices(rows)

    def compute_agreement(self, row_indices: Array) -> float:
        """Return the class-averaged fraction of the rows on which slice and model agree."""
        rows = self.plane.rows[row_indices].astype(float)
        predictions = self._predict_indices(rows)
        differs = (
            self.predict_at_centres(rows[:, self.plane.feature_indices].mean(axis=2)) != predictions
        )
        counts, disagreements = np.bincount(predictions), np.bincount(predictions, differs)
        return 1 - float((disagreements / counts.clip(_MIN_CLASS_SIZE))[counts > 0].mean())

    def draw_shading(self) -> None:
        """Shade the axes in the colour of the predicted class."""
        ax, limits = self.plane.ax, (self.plane.ax.get_xlim(), self.plane.ax.get_ylim())
        x_values, y_values = (
            feature_axis.to_values(np.linspace(low, high, _GRID_SIZE))
            for feature_axis, (low, high) in zip(self.plane.feature_axes, limits, strict=True)
        )
        lines = [np.column_stack([x_values, np.full(_GRID_SIZE, y_value)]) for y_value in y_values]
        predictions = np.array([self.predict_at_centres(line) for line in lines])
        shading = get_class_colours(len(self.model.classes_))[predictions]
        style = {"origin": "lower", "aspect": ax.get_aspect(), "alpha": 0.13, "zorder": 0}
        ax.imshow(shading, extent=(*limits[0], *limits[1]), **style)


def removed(editor: Any, X: Any, y: Any, *, variables: Any = (0, 1), ax: Any = None) -> Any:
    """Draw the rows that an editor kept, and a cross for each that it removed.

    Parameters
    ----------
    editor : estimator
        An editor, fitted on `X` and `y`.
    X, y, variables, ax
        As in `regions`.

    Returns
    -------
    matplotlib axes
    """
    fitted = get_fitted_model(editor, "plot.removed", EDITOR)
    plane = _prepare_plane(editor, X, y, variables, ax)
    ax, rows, n_classes = plane.ax, plane.rows, len(fitted.classes)
    kept, n_removed = editor.sample_indices_, int(editor.removed_per_pass_.sum())
    if len(kept) + n_removed != len(rows):
        raise ValueError(
            f"X has {len(rows)} rows; expected the {len(kept) + n_removed} rows of editor's fit."
        )
    shown = plane.select_drawn_rows()
    kept_indices, removed_indices = shown[np.isin(shown, kept)], shown[~np.isin(shown, kept)]
    if len(kept_indices) and (
        outline_notes := _draw_sample(plane, kept_indices, n_classes, alpha=0.3)
    ):
        add_notes(ax, [f"Markers are centres. Outlined: {outline_notes[0]} that were kept."])
    ax.scatter(
        *plane.to_coordinates(rows[removed_indices]).mean(axis=2).T,
        s=24,
        marker="x",
        c=get_class_colours(n_classes)[plane.codes[removed_indices]],
        linewidths=1.2,
        zorder=3,
    )
    ax.set_title(f"{n_removed:,} of {len(rows):,} rows removed (crosses)")
    return ax
