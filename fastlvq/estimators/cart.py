"""Classification and regression trees, with cost-complexity pruning."""

from numbers import Integral
from typing import Any, Literal, Self

from sklearn.base import ClassifierMixin

from fastlvq.estimators.base import Estimator
from fastlvq.estimators.declaration import estimator, parameter
from fastlvq.estimators.explaining import ExplanationMixin
from fastlvq.estimators.mixins import ClassesMixin, KernelStateMixin, PredictionMixin
from fastlvq.estimators.parameters import (
    CLASS_WEIGHT,
    COSTS_CONSTRAINT,
    N_JOBS_PARAMETER,
    VERBOSE,
)
from fastlvq.estimators.regressor import BaseRegressor
from fastlvq.estimators.tree import TreeMixin
from fastlvq.kernels.runtime.jit import Array
from fastlvq.model_selection.regression_data import add_validation_targets, prepare_regression_data
from fastlvq.model_selection.training_data import prepare_labelled_data
from fastlvq.models.regression_tree import RegressionTreeModel
from fastlvq.models.tree import TreeModel
from fastlvq.preprocessing.constraints import (
    allow_options,
)
from fastlvq.tree.cart import TreePreprocessorFitter, train_tree
from fastlvq.tree.regression import train_regression_tree


@estimator
class CART(
    TreeMixin,
    PredictionMixin,
    ExplanationMixin,
    KernelStateMixin,
    ClassesMixin,
    ClassifierMixin,
    Estimator[TreeModel],
):
    """A classification tree, pruned on its misclassification rate as in rpart.

    It grows a large tree, finds the sequence of its optimal subtrees, estimates the error of each,
    and selects one. A split tests a threshold, on either bound of an interval, or a set of
    categories. Rows with a missing value follow surrogate splits.

    Examples
    --------
    >>> model = CART(selection=None).fit([[1], [2], [3], [7], [8], [9]], list("aaabbb"))
    >>> print(model.to_text(["size"]))
    all rows: a (6 rows, 50%)
      size < 5: a (3 rows, 100%) *
      size >= 5: b (3 rows, 100%) *
    """

    criterion: Literal["gini", "entropy"] = parameter(
        allow_options("gini", "entropy"), "The impurity measure.", default="gini", kw_only=False
    )
    costs: Any = parameter(
        COSTS_CONSTRAINT,
        """The misclassification costs ``costs[true, predicted]``, used for growth, leaf labels and
        pruning: a matrix in the order of ``classes_``, a pandas frame, or a mapping in which
        unlisted errors cost 1.""",
        default=None,
    )
    class_weight: Any = CLASS_WEIGHT
    n_jobs: int | None = N_JOBS_PARAMETER
    verbose: int = VERBOSE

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
        """Grow and prune the tree.

        If the call fails or is interrupted, the estimator is unchanged.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2), or data frame
            Points, intervals (lower bound first), or columns of any type. Values may be missing.
        y : array-like of shape (n,)
            Labels of any sortable type.
        sample_weight : array-like of shape (n,), optional
            The weight of each row. A row of weight 0 is ignored, but its class stays in
            ``classes_``.
        X_val, y_val : array-like, optional
            A validation set on which to estimate errors, instead of cross-validation.
        groups : array-like of shape (n,), optional
            Rows of one group, such as a patient's visits, stay in one fold.

        Returns
        -------
        self
        """
        self._check_parameters()
        data = prepare_labelled_data(
            X, y, TreePreprocessorFitter(), sample_weight, self.class_weight, groups,
            n_jobs=self.n_jobs, uses_distances=False, keeps_classes=True, is_classifier=True,
            costs=self.costs,
        )  # fmt: skip
        if isinstance(self.cv, Integral):  # a splitter indexes the given rows
            data = data.expand_counts()
        data = data.add_validation_set(X_val, y_val, self.class_weight, type(self).__name__)
        entropy = self.criterion == "entropy"
        self._model = train_tree(data, *self._plan_growth(data, y, groups, entropy=entropy))
        return self

    def predict(self, X: Any) -> Array:
        """Predict the majority class of each row's leaf or, with `costs`, the lowest-cost class."""
        return self._model.predict(self._validate_table(X), self.n_jobs)

    def predict_proba(self, X: Any) -> Array:
        """Return the class probabilities of each row's leaf, in the order of ``classes_``."""
        return self._model.predict_proba(self._validate_table(X), self.n_jobs)

    def _find_atypical_rows(self, X: Any, min_typicality: float) -> Array:
        is_unsupported = self._model.find_unsupported_rows(self._validate_table(X), self.n_jobs)
        return is_unsupported & (min_typicality > 0)

    @property
    def nodes_(self) -> dict[str, Array]:
        """The node arrays of the selected tree; see docs/cart.md."""
        tree = self._model
        return tree.nodes._asdict() | {
            "alphas": tree.split_alphas,
            "shares": tree.compute_node_probabilities(),
        }


@estimator
class CARTRegressor(TreeMixin, BaseRegressor[RegressionTreeModel]):
    """A regression tree, grown and pruned on the squared error as rpart's ``anova``.

    It handles intervals, categories and missing values as `CART` does. Several outputs are
    standardized, so that they count equally, and the errors of ``pruning_path_`` are then their
    sum.

    Examples
    --------
    >>> X, y = [[1], [2], [3], [7], [8], [9]], [1, 1, 1, 4, 4, 4]
    >>> model = CARTRegressor(selection=None).fit(X, y)
    >>> print(model.to_text(["size"]))
    all rows: 2.5 (6 rows)
      size < 5: 1 (3 rows) *
      size >= 5: 4 (3 rows) *
    """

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
        """Grow and prune the tree, and calibrate its intervals; see `SoftLVQRegressor.fit`."""
        self._check_parameters()
        (data,) = prepare_regression_data(
            X,
            y,
            [TreePreprocessorFitter()],
            sample_weight,
            groups,
            n_jobs=self.n_jobs,
            uses_distances=False,
        )
        data = add_validation_targets(data, X_val, y_val, type(self).__name__)
        self._model = train_regression_tree(data, *self._plan_growth(data, y, groups))
        return self

    @property
    def nodes_(self) -> dict[str, Array]:
        """The node arrays of the selected tree, with each node's prediction in "values"."""
        tree, unit = self._model, self._model.error_unit
        arrays = tree.nodes._asdict() | {"alphas": tree.split_alphas}
        del arrays["answers"], arrays["majorities"]
        arrays |= {name: arrays[name] * unit for name in ("risks", "gains", "alphas")}
        return arrays | {"values": tree.compute_node_values().reshape(-1, *tree.target.row_shape)}
