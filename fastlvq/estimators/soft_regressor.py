"""Regression by prototypes with local linear models."""

from typing import Any, Literal, Self

from fastlvq.estimators.declaration import estimator, parameter
from fastlvq.estimators.mixins import ScalingMixin
from fastlvq.estimators.parameters import RANDOM_STATE, declare_n_iter_no_change
from fastlvq.estimators.regressor import BaseRegressor, TypicalityMixin
from fastlvq.inspection.formatting import make_prototype_frame
from fastlvq.kernels.runtime.jit import Array
from fastlvq.model_selection.regression_data import add_validation_targets, prepare_regression_data
from fastlvq.models.local_mixture import LocalMixtureModel
from fastlvq.preprocessing.constraints import allow_integers, allow_options
from fastlvq.preprocessing.inversion import invert_rows
from fastlvq.preprocessing.scaling import BLEND, STANDARD
from fastlvq.preprocessing.table import mark_raw_rows
from fastlvq.regression.scaling import Float64PreprocessorFitter
from fastlvq.regression.training import MixtureTrainer

_SCALINGS = {"auto": [BLEND, STANDARD], "blend": [BLEND], "standard": [STANDARD], None: [STANDARD]}


@estimator
class SoftLVQRegressor(TypicalityMixin, ScalingMixin, BaseRegressor[LocalMixtureModel]):
    """A smooth blend of local linear models, one at each prototype.

    On a noisy table, it starts from an additive model and fits the rest by gradient descent. If
    little noise remains, it tries variable projection, which fits a smooth function far more
    precisely. Held-out rows decide between them.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.linspace(0, 3, 500)[:, None]
    >>> model = SoftLVQRegressor(random_state=0).fit(X, np.sin(X[:, 0]))
    >>> model.predict([[1.0]]).round(2), model.predict_jacobian([[1.0]]).round(2)
    (array([0.84]), array([[[0.54]]]))
    """

    n_prototypes: int | Literal["auto"] = parameter(
        allow_options("auto") | allow_integers(1),
        """The number of prototypes. "auto" gives the mean of five mixtures of up to 16 by gradient
        descent, or one of up to 48 by variable projection.""",
        default="auto",
        kw_only=False,
    )
    scaling: str | None = parameter(
        allow_options(*_SCALINGS),
        """The scaling of numeric features. "standard" and None are linear. "blend" is piecewise
        linear, and evens out a skewed feature. "auto" selects one on held-out rows.""",
        default="auto",
    )
    n_iter_no_change: int = declare_n_iter_no_change(4)
    random_state: Any = RANDOM_STATE

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit the model, and calibrate its intervals and its typicality.

        If the call fails or is interrupted, the estimator is unchanged.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2), or data frame
            Points, intervals (lower bound first), or columns of any type. Values may be missing.
        y : array-like of shape (n,), (n, outputs) or (n, outputs, 2), or data frame
            Numbers or intervals. pandas intervals count as a last axis of 2.
        sample_weight : array-like of shape (n,), optional
            The weight of each row. A row of weight 0 is ignored.
        X_val, y_val : array-like, optional
            A validation set, instead of held-out rows.
        groups : array-like of shape (n,), optional
            Rows of one group, such as the steps of one trajectory, are held out together.

        Returns
        -------
        self
        """
        self._check_parameters()
        versions = prepare_regression_data(
            X, y, [Float64PreprocessorFitter(scaling) for scaling in _SCALINGS[self.scaling]],
            sample_weight, groups, n_jobs=self.n_jobs, keeps_summary_rows=True,
        )  # fmt: skip
        versions = [
            add_validation_targets(data, X_val, y_val, type(self).__name__) for data in versions
        ]
        n_prototypes = None if self.n_prototypes == "auto" else int(self.n_prototypes)
        trainer = MixtureTrainer(n_prototypes, self.n_iter_no_change, self._make_context())
        self._model = trainer.fit(versions)
        return self

    def predict_jacobian(self, X: Any) -> Array:
        """Differentiate `predict` by the features, in the units of the data.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2), or data frame
            Rows with the same features as the training data.

        Returns
        -------
        ndarray of shape (n, outputs, p)
            0 for a category or a missing value; per second for a date. Interval outputs or
            features are each followed by an axis of their two bounds.
        """
        model = self._model
        jacobians = model.predict_jacobian(self._validate_table(X), self.n_jobs)
        output_shape = (self.n_outputs_, 2)[: model.target.n_bounds]
        return jacobians.reshape(
            len(jacobians), *output_shape, *model.preprocessor.schema.row_shape
        )

    def apply(self, X: Any) -> Array:
        """Return the nearest of ``prototypes_`` to each row of `X`, in the scaled features."""
        return self._model.find_winners(self._validate_table(X), self.n_jobs)

    def prototype_table(self) -> Any:
        """Describe the training rows that are nearest to each prototype.

        Returns
        -------
        pandas.DataFrame
            Their number in ``rows_won``, their median target, and each feature's median or mode.
        """
        model = self._model
        rows_won, targets, *description = model.description
        statistics = dict(zip(model.target.get_column_names(), targets.T, strict=True))
        return make_prototype_frame(model, {"rows_won": rows_won} | statistics, tuple(description))

    @property
    def prototypes_(self) -> Array:
        """The mean of each prototype's training rows, of shape (M, p) or (M, p, 2), as raw rows."""
        preprocessor = self._model.preprocessor
        return mark_raw_rows(invert_rows(preprocessor, self._model.index.rows), preprocessor.schema)

    @property
    def selected_model_(self) -> str:
        """How the kept model was trained: "gradient descent" or "variable projection"."""
        return self._model.selected_model

    @property
    def validation_errors_(self) -> Array:
        """The squared error after each epoch, relative to the variance of the target."""
        return self._model.validation_losses / self.n_outputs_

    @property
    def n_outliers_(self) -> int:
        """The number of training rows that were left out as gross outliers of the target."""
        return self._model.n_outliers
