"""Methods and attributes that estimators of several families share."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from fastlvq.estimators.base import Estimator
from fastlvq.inspection.descriptions import find_exemplars
from fastlvq.kernels.one_row.states import State
from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.clusters import remove_shrinkage
from fastlvq.preprocessing.constraints import allow_integers, allow_reals, check_parameter
from fastlvq.preprocessing.row_metadata import as_weights
from fastlvq.preprocessing.table import mark_raw_rows
from fastlvq.preprocessing.targets import as_labels, find_classes, merge_classes

# Mixins use the attributes of `Estimator`, so type checkers see it as their base class. At run
# time, an estimator lists its mixins before `Estimator` in its own bases.
if TYPE_CHECKING:
    MixinBase = Estimator[Any]
else:
    MixinBase = object


class ClassesMixin(MixinBase):
    """Mixin for estimators that are fitted on class labels."""

    @property
    def classes_(self) -> Array:
        """The class labels, sorted."""
        return self._model.classes


class ScalingMixin(MixinBase):
    """Mixin for estimators with the parameter ``scaling``."""

    @property
    def scaling_(self) -> str | None:
        """The scaling in use, with "auto" and "mixed" resolved."""
        return self._model.preprocessor.scaling


class PrototypeMixin(TransformerMixin, MixinBase):
    """Mixin for estimators whose model has a codebook.

    It derives from `TransformerMixin`, because ``set_output`` applies only to a ``transform`` that
    a subclass of `TransformerMixin` defines.
    """

    def apply(self, X: Any) -> Array:
        """Find the nearest prototype of each row.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2)
            Rows with the same features as the training data.

        Returns
        -------
        ndarray of shape (n,)
            Indices into ``prototypes_``. Ties go to the lowest index.
        """
        return self._model.find_winners(self._validate_table(X), self.n_jobs)

    def transform(self, X: Any) -> Array:
        """Compute the distance from each row to each prototype.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2)
            Rows with the same features as the training data.

        Returns
        -------
        ndarray of shape (n, M)
            The sum of squared differences of the scaled values, weighted by ``relevances_``, with
            no square root. For a matrix metric or `SoftLVQ`, the learnt distance plus the offset.
        """
        return self._model.compute_distances(self._validate_table(X), self.n_jobs)

    def find_exemplars(self, X: Any, n_exemplars: int = 3) -> Array:
        """Find the rows of `X` that represent each prototype best.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2), or data frame
            Rows with the same features as the training data.
        n_exemplars : int, default=3
            The number of rows for each prototype.

        Returns
        -------
        ndarray of shape (M, n_exemplars)
            Positions in `X`. Of the rows that have a prototype as their nearest, these are the
            closest to their median, best first. -1 pads a prototype that has too few rows.
        """
        check_parameter("n_exemplars", n_exemplars, allow_integers(1))
        rows, codebook = (
            self._model.preprocessor.transform_table(self._validate_table(X)),
            self._model.codebook,
        )
        return find_exemplars(rows, codebook.find_winners(rows), len(codebook.labels), n_exemplars)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the columns of `transform`, one for each prototype.

        Parameters
        ----------
        input_features : array-like of str, optional
            Only validated against the feature names seen in ``fit``.

        Returns
        -------
        ndarray of shape (M,)
            The name of the estimator in lower case, followed by the index of the prototype.
        """
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # validates input_features
        prefix, n_prototypes = type(self).__name__.lower(), len(self._model.codebook.labels)
        return np.array([f"{prefix}{index}" for index in range(n_prototypes)], object)

    @property
    def prototypes_(self) -> Array:
        """The M prototypes, of shape (M, p) or (M, p, 2), in input units.

        They are raw rows, as from `as_rows`. A categorical feature holds the code of the
        prototype's most probable category.
        """
        vectors = self._model.input_space_prototypes.vectors
        return mark_raw_rows(vectors, self._model.preprocessor.schema)

    @property
    def relevances_(self) -> Array:
        """The weight λ of each feature in each prototype's distance, (M, p); 1 unless learnt."""
        weights = self._model.input_space_prototypes.relevances
        return (
            weights if weights.size else np.ones((len(weights), self.n_features_in_), weights.dtype)
        )

    def __sklearn_clone__(self) -> Any:
        """Clone the estimator, but share a fitted ``init``, whose clone would be unfitted."""
        clone = super().__sklearn_clone__()
        if hasattr(self.init, "fit"):
            clone.init = self.init
        return clone

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class FuzzyRelevancesMixin(PrototypeMixin):
    """Mixin for fuzzy c-means, whose distance uses relevances with shrinkage."""

    @property
    def relevances_(self) -> Array:
        """The relevances λ, of shape (M, p).

        If they are learnt, the distance weights each feature by its λ plus 0.03 times the mean λ.
        """
        weights = super().relevances_
        return remove_shrinkage(weights) if self._model.codebook.relevances.size else weights


class PredictionMixin(MixinBase):
    """Mixin for the methods that follow from ``predict`` and ``predict_proba``."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict`.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2), or data frame
            Rows with the same features as the training data.
        y : array-like of shape (n,)
            Their true labels, of any type that ``fit`` takes.
        sample_weight : array-like of shape (n,), optional
            The weight of each row in the mean.

        Returns
        -------
        float
        """
        predictions = self.predict(X)
        labels = as_labels(y, len(predictions))
        merge_classes(self._model.classes, find_classes(labels))  # raises if their types differ
        weights = as_weights(sample_weight, len(labels))
        return float(np.average(predictions == labels, weights=weights))

    def predict_or_abstain(
        self, X: Any, min_probability: float = 0.8, min_typicality: float = 0.01
    ) -> np.ma.MaskedArray:
        """Predict labels, and mask the rows with a low probability or a low typicality.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2)
            Rows with the same features as the training data.
        min_probability : float, default=0.8
            Abstain where the highest class probability is below this value.
        min_typicality : float, default=0.01
            Also abstain where ``typicality`` is below this value. A tree has no such method, but
            abstains where a feature has a value unlike any in training, unless this is 0.

        Returns
        -------
        masked array of shape (n,)
            The labels of ``predict``; ``.mask`` is True where the model abstains.
        """
        check_parameter("min_probability", min_probability, allow_reals(0, 1))
        check_parameter("min_typicality", min_typicality, allow_reals(0, 1))
        probabilities = self.predict_proba(X)
        predictions = probabilities.argmax(axis=1)
        abstains = probabilities[np.arange(len(predictions)), predictions] < min_probability
        abstains |= self._find_atypical_rows(X, min_typicality)
        has_costs = self.costs is not None or self._model.costs.size
        labels = self.predict(X) if has_costs else self.classes_[predictions]
        return np.ma.MaskedArray(labels, abstains)

    def _find_atypical_rows(self, X: Any, min_typicality: float) -> Array | bool:
        return self._model.has_typicality and self.typicality(X) < min_typicality


class KernelStateMixin(MixinBase):
    """Mixin for estimators that can run in compiled code."""

    def as_rows(self, X: Any) -> Array:
        """Convert `X` to the raw rows that compiled code and exported C take.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2), or data frame
            Rows with the same features as the training data.

        Returns
        -------
        ndarray of shape (n, p) or (n, p, 2)
            Numbers unchanged, dates as seconds since 1970, the codes of ``categories_``, and NaN
            for a missing value. An unknown category is -1.
        """
        return self._model.preprocessor.to_raw_rows(self._validate_table(X))

    def kernel_state(self) -> State:
        """Copy the model into the state that `fastlvq.kernels.predict_one` takes.

        The other functions of `fastlvq.kernels` take the same state. For a regressor, those are
        `predict_values_one` and its relatives; for a clusterer, `apply_one`.

        Returns
        -------
        named tuple
            Arrays and scalars that can be passed to ``@njit`` functions.
        """
        return self._get_export_model().make_kernel_state()


class SymbolicFeaturesMixin(MixinBase):
    """Mixin for estimators that encode a symbolic table, and report its columns as features."""

    @property
    def n_features_in_(self) -> int:
        """The number of features seen in ``fit``, p."""
        features = self.variables_
        return self._model.preprocessor.schema.n_features if features is None else len(features)

    def _get_feature_labels(self) -> list[Any] | None:
        if self.variables_ is None:
            return super()._get_feature_labels()
        return [feature["name"] for feature in self.variables_]
