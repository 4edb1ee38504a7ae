"""The base class of the regressors."""

import math
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from fastlvq.estimators.base import Estimator
from fastlvq.estimators.declaration import estimator
from fastlvq.estimators.explaining import ShapleyMixin
from fastlvq.estimators.mixins import KernelStateMixin, MixinBase
from fastlvq.estimators.parameters import N_JOBS_PARAMETER, VERBOSE
from fastlvq.inspection.explanation import RegressionExplanation
from fastlvq.kernels.runtime.jit import Array
from fastlvq.models.regressor import Regressor
from fastlvq.preprocessing.constraints import allow_reals, check_parameter
from fastlvq.preprocessing.row_metadata import as_weights
from fastlvq.preprocessing.table import wrap_raw_rows


@estimator
class BaseRegressor[AnyRegressor: Regressor](
    ShapleyMixin, KernelStateMixin, RegressorMixin, Estimator[AnyRegressor]
):
    """An estimator of numbers, rows of numbers, or intervals."""

    n_jobs: int | None = N_JOBS_PARAMETER
    verbose: int = VERBOSE

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @property
    def n_outputs_(self) -> int:
        """The number of numbers or intervals that are predicted for a row."""
        return self._model.target.n_outputs

    def predict(self, X: Any) -> Array:
        """Predict the target of each row.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2), or data frame
            Rows with the same features as the training data.

        Returns
        -------
        ndarray of shape (n,) or (n, outputs)
            As ``y`` was in ``fit``. For intervals, a last axis has the lower and the upper bound.
        """
        values = self._model.predict(self._validate_table(X), self.n_jobs)
        return values.reshape(len(values), *self._model.target.row_shape)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Bound the true value of each prediction, by split conformal prediction.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2), or data frame
            Rows with the same features as the training data.
        coverage : float, default=0.9
            The fraction of rows like the training rows whose value is within its bounds. They are
            infinite if fewer than ``coverage / (1 - coverage)`` rows were held out, of which the
            model keeps at most 1,000.

        Returns
        -------
        ndarray
            The shape of `predict`, and a last axis with the lower and the upper bound.
        """
        check_parameter("coverage", coverage, allow_reals(0, 1, "()"))
        bounds = self._model.predict_interval(self._validate_table(X), coverage, self.n_jobs)
        return bounds.reshape(len(bounds), *self._model.target.row_shape, 2)

    def predict_or_abstain(
        self, X: Any, tolerance: Any = math.inf, min_typicality: float = 0.01
    ) -> np.ma.MaskedArray:
        """Predict, and mask the rows that are uncertain or novel.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2), or data frame
            Rows with the same features as the training data.
        tolerance : float or array-like, default=inf
            Abstain where the half-width of any 90% interval exceeds this. An array has the shape of
            one row's prediction.
        min_typicality : float, default=0.01
            Also abstain where ``typicality`` is below this value. A tree has no such method, but
            abstains where a feature has a value unlike any in training, unless this is 0.

        Returns
        -------
        masked array
            The result of `predict`, with whole rows masked.
        """
        check_parameter("min_typicality", min_typicality, allow_reals(0, 1))
        row_shape, tolerances = self._model.target.row_shape, np.asarray(tolerance)
        is_numeric = tolerances.dtype.kind in "iuf" and (tolerances >= 0).all()
        if not (is_numeric and tolerances.shape in ((), row_shape)):
            raise ValueError(
                f"tolerance must be a number >= 0, or an array of them of shape {row_shape}; "
                f"got {tolerance!r}."
            )
        values, abstains = self._model.predict_or_abstain(
            self._validate_table(X), tolerances.ravel(), min_typicality, self.n_jobs
        )
        result = np.ma.MaskedArray(values, abstains.repeat(values.shape[1]))
        return result.reshape(len(values), *row_shape)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², as the mean over the outputs and the bounds of intervals.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2), or data frame
            Rows with the same features as the training data.
        y : array-like
            Their true targets, in any form that ``fit`` takes.
        sample_weight : array-like of shape (n,), optional
            The weight of each row.

        Returns
        -------
        float
        """
        predictions = self._model.predict(self._validate_table(X), self.n_jobs)
        values = self._model.target.match_values(y, len(predictions)).reshape(predictions.shape)
        return float(
            r2_score(values, predictions, sample_weight=as_weights(sample_weight, len(values)))
        )

    def explain(
        self, X: Any, target_class: Any = None, reference: Any = None
    ) -> RegressionExplanation:
        """Divide a predicted value among the features, as Shapley values.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2), or data frame
            Rows with the same features as the training data.
        target_class : str or int, optional
            The value to explain, if a row has several: its name, or its index in the flattened
            prediction. A bound has the suffix ``_lo`` or ``_hi``. By default it is the first.
        reference : array-like or data frame, optional
            The rows to compare with, of which up to 1,000 are used. By default, each feature is
            drawn independently from its stored training distribution.

        Returns
        -------
        RegressionExplanation
            Its ``contributions``, of shape (n, p), and its ``base_values`` add up to that value.
        """
        model, schema = self._model, self._model.preprocessor.schema
        column = model.target.find_column(target_class, "target_class")
        raw = model.preprocessor.read_rows(self._validate_table(X))[0]

        def compute_outputs(hybrids: Array, _: Array) -> Array:
            return model.predict(wrap_raw_rows(hybrids, schema), self.n_jobs)[:, column]

        fields = self._compute_attributions(X, raw, reference, compute_outputs)
        return RegressionExplanation(**fields, output=model.target.get_column_names()[column])


class TypicalityMixin(MixinBase):
    """Mixin for regressors that measure distances."""

    def typicality(self, X: Any) -> Array:
        """Score the similarity of each row to the training data.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2), or data frame
            Rows with the same features as the training data.

        Returns
        -------
        ndarray of shape (n,)
            The fraction of held-out training rows that are at least as far from the model, or 0 if
            a feature has a value unlike any in training.
        """
        return self._model.compute_typicality(self._validate_table(X), self.n_jobs)
