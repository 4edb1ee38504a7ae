"""The method ``explain``, which every classifier and regressor has."""

from typing import Any

import numpy as np

from fastlvq.estimators.mixins import MixinBase
from fastlvq.inspection.explanation import Explanation
from fastlvq.inspection.margins import find_nearest_prototypes
from fastlvq.inspection.shapley import (
    HybridFunction,
    compute_log_odds,
    compute_shapley_values,
    count_walks,
    make_plan,
)
from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.classifiers import ClassifierModel
from fastlvq.preprocessing.frames import get_row_index
from fastlvq.preprocessing.schema import Feature
from fastlvq.preprocessing.subsampling import subsample_evenly
from fastlvq.preprocessing.table import wrap_raw_rows
from fastlvq.preprocessing.targets import encode_labels, find_class_index

_MAX_REFERENCE_ROWS = 1000


class ShapleyMixin(MixinBase):
    """Mixin for estimators that explain a function of raw rows."""

    def _compute_attributions(
        self, X: Any, raw: Array, reference: Any, compute_outputs: HybridFunction
    ) -> dict[str, Any]:
        """Return the fields of `Attributions` for the table `X`, which was read as `raw`."""
        model, schema = self._model, self._model.preprocessor.schema
        coordinates, names, features = self._describe_features()
        n_walks = count_walks(len(names))
        if reference is None:
            references = self._get_references()[:n_walks]
        else:
            references = model.preprocessor.read_rows(self._validate_table(reference))[0]
            references = references[subsample_evenly(len(references), _MAX_REFERENCE_ROWS)]
        plan = make_plan(references, coordinates, len(names), n_walks)
        contributions, base_values = compute_shapley_values(raw, plan, compute_outputs)
        starts = coordinates.searchsorted(np.arange(len(names))).clip(max=raw.shape[1] - 1)
        return {
            "rows": np.arange(len(raw)),
            "_index": get_row_index(X, len(raw)),
            "contributions": contributions,
            "base_values": base_values,
            "variables": names,
            "_values": raw.reshape(len(raw), schema.n_features, -1)[:, starts // schema.n_bounds],
            "_features": features,
        }

    def _get_references(self) -> Array:
        """Return raw rows whose features are distributed as in training."""
        if not len(references := self._model.get_reference_rows()):
            raise ValueError(
                "This model is from an older file, which holds no distribution of its features. "
                "Pass rows as reference, or fit it again."
            )
        return references

    def _describe_features(self) -> tuple[Array, list[str], list[Feature | None]]:
        """Return the feature of each raw coordinate, and the name and the kind of each feature."""
        schema = self._model.preprocessor.schema
        indices = np.arange(schema.n_features)
        features: list[Feature | None] = list(map(schema.get_feature, indices.tolist()))
        return indices.repeat(schema.n_bounds), list(schema.get_display_names()), features


class ExplanationMixin(ShapleyMixin):
    """Mixin for classifiers, whose ``predict`` and ``predict_proba`` also take a `Table`."""

    def explain(self, X: Any, target_class: Any = None, reference: Any = None) -> Explanation:
        """Divide the log-odds of a class among the features, as Shapley values.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2), or data frame
            Rows with the same features as the training data.
        target_class : label, optional
            The class to explain; by default the predicted class of each row.
        reference : array-like or data frame, optional
            The rows to compare with, of which up to 1,000 are used. By default, each feature is
            drawn independently from its stored training distribution.

        Returns
        -------
        Explanation
            Its ``contributions``, of shape (n, p), and its ``base_values`` add up to the log-odds
            from ``predict_proba``.
        """
        model, table = self._model, self._validate_table(X)
        raw, schema = model.preprocessor.read_rows(table)[0], model.preprocessor.schema
        if len(model.classes) < 2:
            raise ValueError("The model has one class, so it has no log-odds. Train on two.")
        if target_class is None:
            targets = encode_labels(self.predict(wrap_raw_rows(raw, schema)), model.classes)
        else:
            targets = np.full(len(raw), find_class_index(target_class, model.classes))

        def compute_outputs(hybrids: Array, rows: Array) -> Array:
            return compute_log_odds(self._estimate_raw_rows(hybrids), targets[rows])

        fields = self._compute_attributions(X, raw, reference, compute_outputs)
        probabilities, rows = self._estimate_raw_rows(raw), np.arange(len(raw))
        own, probabilities[rows, targets] = probabilities[rows, targets], -1
        rivals = probabilities.argmax(axis=1)
        nearest, nearest_rivals = np.full((2, len(raw)), -1)
        if isinstance(model, ClassifierModel):
            rows = model.preprocessor.transform_table(table)
            nearest, nearest_rivals = (
                find_nearest_prototypes(model.codebook, rows, classes)
                for classes in (targets, rivals)
            )
        return Explanation(
            **fields,
            labels=model.classes[targets],
            rival_labels=model.classes[rivals],
            prototypes=nearest,
            rivals=nearest_rivals,
            probabilities=own,
            classes=model.classes,
        )

    def _estimate_raw_rows(self, raw: Array) -> Array:
        return self.predict_proba(wrap_raw_rows(raw, self._model.preprocessor.schema))
