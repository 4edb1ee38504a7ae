"""Search for few changes to a row, to values from training, that give it another class."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastlvq.extras import import_optional
from fastlvq.inspection.formatting import make_value_columns
from fastlvq.inspection.shapley import compute_log_odds, iterate_outputs, make_design
from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.frames import FrameAdapter
from fastlvq.preprocessing.schema import FeatureKind, Schema

_N_QUANTILES = 17  # the candidate values of a feature that is not categorical
MAX_CHANGES = 8


class CounterfactualSearch:
    """A greedy search, which then reverts or shrinks each change as far as `is_target` allows.

    `estimate` and `is_target` take raw rows. They return the class probabilities, and whether the
    prediction is the class with the index `target`.
    """

    def __init__(
        self,
        schema: Schema,
        references: Array,
        mutable: list[int],
        target: int,
        estimate: Callable[[Array], Array],
        is_target: Callable[[Array], Array],
    ) -> None:
        self.schema, self.target, self.estimate, self.is_target = (
            schema,
            target,
            estimate,
            is_target,
        )
        by_feature = references.reshape(len(references), schema.n_features, -1)
        candidates = {index: self._list_values(index, by_feature[:, index]) for index in mutable}
        self.candidates = {index: values for index, values in candidates.items() if len(values)}

    def _list_values(self, index: int, bounds: Array) -> Array:
        feature = self.schema.get_feature(index)
        if feature.has_codes:
            codes = np.arange(len(feature.categories), dtype=bounds.dtype)
            return codes[:, None].repeat(self.schema.n_bounds, axis=1)
        bounds = np.sort(bounds[~np.isnan(bounds).any(axis=1)], axis=0)
        if feature.kind is FeatureKind.EMPTY or not len(bounds):
            return bounds[:0]
        ranks = np.linspace(0, len(bounds) - 1, _N_QUANTILES).round().astype(np.intp)
        return np.unique(bounds[ranks], axis=0)

    def find_rows(self, raw: Array) -> tuple[Array, Array]:
        """Return the changed `raw` rows, and the mask of those that have the target class."""
        original = raw.reshape(len(raw), self.schema.n_features, -1)
        rows, is_found = original.copy(), self.is_target(raw)
        is_changed = np.zeros(rows.shape[:2], bool)
        for _ in range(min(len(self.candidates), MAX_CHANGES)):
            if not len(active := np.flatnonzero(~is_found)):
                break
            features, values = self._choose_changes(rows[active], is_changed[active])
            rows[active, features], is_changed[active, features] = values, True
            is_found[active] = self.is_target(rows[active].reshape(len(active), -1))
        for index in self.candidates:
            if len(active := np.flatnonzero(is_found & is_changed[:, index])):
                rows[active, index] = self._shrink_change(rows[active], original[active], index)
        result = rows.reshape(raw.shape)
        return result, self.is_target(result)

    def _choose_changes(self, rows: Array, is_changed: Array) -> tuple[Array, Array]:
        """Return the unchanged feature of each row, and its value, that most favour the target."""
        schema, counts = self.schema, list(map(len, self.candidates.values()))
        references = np.zeros((max(counts), schema.n_features, schema.n_bounds), rows.dtype)
        for index, values in self.candidates.items():
            references[: len(values), index] = values
        orders, levels = (
            np.arange(len(counts)).repeat(counts),
            np.concatenate([*map(np.arange, counts)]),
        )
        mutable, coordinates = np.array([*self.candidates]), np.arange(schema.n_coordinates)
        design = make_design(
            references.reshape(len(references), -1),
            mutable[:, None] == np.arange(schema.n_features),
            coordinates // schema.n_bounds,
            *(levels, orders, np.array(1)),
        )

        def score_hybrids(hybrids: Array, _: Array) -> Array:
            return compute_log_odds(self.estimate(hybrids), np.array(self.target))

        features, best = mutable[orders], list[int]()
        for scores in iterate_outputs(rows.reshape(len(rows), -1), design, score_hybrids):
            scores[is_changed[len(best) : len(best) + len(scores), features]] = -np.inf
            best += scores.argmax(axis=1).tolist()
        return features[best], references[levels[best], features[best]]

    def _shrink_change(self, rows: Array, original: Array, index: int) -> Array:
        """Return the value nearest to the original (the median if NaN) that keeps the target."""
        best, start, trials = rows[:, index].copy(), original[:, index], rows.copy()
        is_unordered = self.schema.get_feature(index).kind is FeatureKind.CATEGORY
        candidates = self.candidates[index]
        origin = np.where(np.isnan(start), candidates[len(candidates) // 2], start)
        for value in [*([] if is_unordered else candidates), start]:
            trials[:, index] = value
            distances, best_distances = (np.abs(x - origin).sum(axis=1) for x in (value, best))
            is_nearer = (distances < best_distances) | (value is start)
            is_better = is_nearer & self.is_target(trials.reshape(len(trials), -1))
            best[is_better] = trials[is_better, index]
        return best


def make_counterfactual_frame(
    X: Any, schema: Schema, raw: Array, rows: Array, is_found: Array
) -> Any:
    """Return `X` as a pandas frame with the cells in which `rows` differ from its `raw` rows."""
    pandas = import_optional("pandas", "pandas")
    if not isinstance(X, pandas.DataFrame):
        X = pandas.DataFrame({item.name: item.to_list() for item in FrameAdapter(X).get_columns()})
    raw, rows = (array.reshape(len(X), schema.n_features, -1) for array in (raw, rows))
    is_changed = ((rows != raw) & ~np.isnan(rows)).any(axis=2)
    result = X.reset_index(drop=True)
    for index in np.flatnonzero(is_changed.any(axis=0)).tolist():
        changed, dtype = np.flatnonzero(is_changed[:, index]), X.dtypes.iloc[index]
        bounds = make_value_columns(schema.get_feature(index), rows[changed, index])
        cells = result.iloc[:, index].to_numpy(object, copy=True)
        if isinstance(dtype, pandas.IntervalDtype):
            values = pandas.arrays.IntervalArray.from_arrays(bounds[0], bounds[-1], dtype.closed)
        else:
            values = bounds[0]
        cells[changed] = pandas.Series(values).to_numpy(object)
        result.isetitem(index, _restore_dtype(pandas.Series(cells), dtype))
    return result[is_found].reindex(range(len(X))).set_axis(X.index)


def _restore_dtype(cells: Any, dtype: Any) -> Any:
    """Return the object series `cells` in `dtype`, unless that would change one of them."""
    if (categories := getattr(dtype, "categories", None)) is not None:
        return cells.astype(dtype) if cells.dropna().isin(categories).all() else cells
    if hasattr(dtype, "closed"):
        return cells.astype("interval")
    if dtype.kind not in "biuf":
        return cells.infer_objects()
    numbers = cells.map(float, na_action="ignore").astype("Float64")
    is_exact = numbers.isin([0, 1]) if dtype.kind == "b" else numbers % 1 == 0
    if dtype.kind != "f" and not is_exact[numbers.notna()].all():
        return numbers
    return (numbers if dtype.kind == "b" else cells).astype(dtype)
