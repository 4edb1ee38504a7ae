"""The base class of the prototype classifiers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, Self, cast

import numpy as np
from sklearn.base import ClassifierMixin

from fastlvq.cluster.initializers import DataInitializer, Initializer
from fastlvq.cluster.sizes import CodebookSize
from fastlvq.estimators.base import Estimator
from fastlvq.estimators.declaration import estimator, parameter
from fastlvq.estimators.explaining import ExplanationMixin
from fastlvq.estimators.initialization import (
    INITIALIZATION_METHODS,
    declare_init,
    make_fixed_initializer,
)
from fastlvq.estimators.mixins import (
    ClassesMixin,
    KernelStateMixin,
    PredictionMixin,
    PrototypeMixin,
    ScalingMixin,
)
from fastlvq.estimators.parameters import (
    CLASS_WEIGHT,
    COSTS,
    N_JOBS_PARAMETER,
    RANDOM_STATE,
    VERBOSE,
    declare_n_iter_no_change,
    declare_scaling,
    make_preprocessor_fitter,
)
from fastlvq.inspection.counterfactuals import CounterfactualSearch, make_counterfactual_frame
from fastlvq.inspection.descriptions import describe_rows
from fastlvq.inspection.formatting import make_prototype_frame
from fastlvq.inspection.projection import (
    compute_principal_axes,
    compute_relevance_matrix,
    get_coordinate_names,
)
from fastlvq.inspection.summary import attach_summary, count_wins, get_summary
from fastlvq.kernels.probabilities.calibration import INVERSE_TEMPERATURE
from fastlvq.kernels.runtime.jit import Array
from fastlvq.model_selection.scaling import PreprocessorFitter
from fastlvq.model_selection.trainer import EarlyStopping, Trainer
from fastlvq.model_selection.training_data import TrainingData, prepare_labelled_data
from fastlvq.models.classifiers import ClassifierModel
from fastlvq.preprocessing.constraints import (
    FLAG,
    NONE,
    allow_integers,
    allow_label_mapping,
    allow_options,
    allow_reals,
    check_parameter,
)
from fastlvq.preprocessing.frames import is_frame
from fastlvq.preprocessing.preprocessor import Preprocessor
from fastlvq.preprocessing.table import mark_raw_rows, wrap_raw_rows
from fastlvq.preprocessing.targets import as_labels, encode_labels, find_class_index


@estimator
class PrototypeClassifier[AnyClassifier: ClassifierModel[Any]](
    PrototypeMixin,
    PredictionMixin,
    KernelStateMixin,
    ClassesMixin,
    ScalingMixin,
    ExplanationMixin,
    ClassifierMixin,
    Estimator[AnyClassifier],
):
    """A classifier that predicts from labelled prototypes. Subclasses implement `_make_trainer`."""

    n_prototypes: Any = parameter(
        allow_options("auto") | allow_integers(1) | allow_label_mapping(allow_integers(1)),
        """The total number of prototypes, or the number for each class. With "auto", held-out rows
        select among several sizes, and the probabilities may get an offset for each class.""",
        default="auto",
    )
    allocation: Literal["proportional", "equal"] = parameter(
        allow_options("proportional", "equal"),
        "How a total `n_prototypes` is divided among the classes. Each gets at least one.",
        default="proportional",
    )
    init: Any = declare_init("auto")
    scaling: str | None = declare_scaling("auto")
    early_stopping: bool = parameter(
        FLAG,
        "Stop when the validation error stops improving, and keep the best state.",
        default=False,
    )
    validation_fraction: float | Literal["auto"] = parameter(
        allow_options("auto") | allow_reals(0, 1, "()"),
        """The fraction of the rows in each fold that early stopping holds out, unless ``fit`` gets
        ``X_val``. "auto" is a fifth, or about 2,000 rows of a large table.""",
        default="auto",
    )
    n_iter_no_change: int = declare_n_iter_no_change(3)
    costs: Any = COSTS
    class_weight: Any = CLASS_WEIGHT
    random_state: Any = RANDOM_STATE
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
        """Fit the prototypes.

        If the call fails or is interrupted, the estimator is unchanged.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2), or data frame
            Points, intervals (lower bound first), or columns of any type. Values may be missing.
        y : array-like of shape (n,)
            Labels of any sortable type.
        sample_weight : array-like of shape (n,), optional
            The weight of each row. A row of weight 0 is ignored.
        X_val, y_val : array-like, optional
            A validation set for ``validation_errors_`` and the probability calibration. With
            ``early_stopping`` it also selects the best state, and no rows of `X` are held out.
        groups : array-like of shape (n,), optional
            Rows of one group, such as the visits of one patient, are held out together.

        Returns
        -------
        self
        """
        self._check_parameters()
        data = self._prepare_data(X, y, sample_weight, groups)
        n_rows = data.dataset.n_rows
        data = data.expand_counts()
        data = data.add_validation_set(X_val, y_val, self.class_weight, type(self).__name__)
        trainer = self._make_trainer(data, self._make_initializer(data.preprocessor))
        self._model = self._train_model(data, trainer, n_rows)
        return self

    def _prepare_data(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> TrainingData:
        return prepare_labelled_data(
            X, y, self._make_preprocessor_fitter(), sample_weight, self.class_weight, groups,
            n_jobs=self.n_jobs, keeps_summary_rows=True, is_classifier=True, costs=self.costs,
        )  # fmt: skip

    def _train_model(self, data: TrainingData, trainer: Trainer[Any], n_rows: int) -> AnyClassifier:
        """Return the model of `trainer`, whose summary describes a table of `n_rows`."""
        model = trainer.fit(data, self._make_early_stopping(), self._make_context())
        model = replace(model, support=data.support, costs=data.costs)
        return attach_summary(cast(AnyClassifier, model), data.summary_rows, n_rows)

    def _make_trainer(self, data: TrainingData, initializer: Initializer) -> Trainer[Any]:
        """Return the trainer that the parameters of the subclass describe."""
        raise NotImplementedError

    def _make_preprocessor_fitter(self) -> PreprocessorFitter:
        return make_preprocessor_fitter(self.scaling, self.init)

    def _make_codebook_size(self) -> CodebookSize:
        requested, is_equal = self.n_prototypes, self.allocation == "equal"
        if isinstance(requested, Mapping):
            return CodebookSize(by_label=requested)
        total = None if requested == "auto" else int(requested)
        return CodebookSize(total, is_split_equally=is_equal)

    def _make_initializer(self, preprocessor: Preprocessor) -> Initializer:
        if isinstance(self.init, str):
            return DataInitializer(INITIALIZATION_METHODS[self.init], self._make_codebook_size())
        return make_fixed_initializer(self.init, preprocessor)

    def _make_early_stopping(self) -> EarlyStopping:
        if self.early_stopping:
            fraction = None if self.validation_fraction == "auto" else self.validation_fraction
            return EarlyStopping(self.n_iter_no_change, fraction)
        return EarlyStopping()

    def predict(self, X: Any) -> Array:
        """Predict the most probable class or, with `costs`, the class of least expected cost.

        Without ``class_offsets_``, the most probable class is that of the nearest prototype or, for
        `SoftLVQ`, the one with the highest total likelihood.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2)
            Rows with the same features as the training data.

        Returns
        -------
        ndarray of shape (n,)
            Labels. Ties between prototypes go to the lowest index.
        """
        return self._model.predict(self._validate_table(X), self.n_jobs)

    def predict_proba(self, X: Any) -> Array:
        """Estimate the probability of each class, from its distance to the row.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2)
            Rows with the same features as the training data.

        Returns
        -------
        ndarray of shape (n, n_classes)
            Columns follow ``classes_``. Without `costs`, the argmax of a row agrees with `predict`.
        """
        return self._model.predict_proba(self._validate_table(X), self.n_jobs)

    def decision_function(self, X: Any) -> Array:
        """Score each class, so that ``predict`` gives the class with the highest score.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2)
            Rows with the same features as the training data.

        Returns
        -------
        ndarray of shape (n, n_classes), or (n,) for two classes
            The log-probabilities or, with `costs`, the negated expected costs. For two classes,
            the score of ``classes_[1]`` minus that of the other.
        """
        table, costs = self._validate_table(X), self._model.costs
        scores = self._model.predict_proba(table, self.n_jobs, return_log=not costs.size)
        scores = -scores @ costs if costs.size else scores
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def typicality(self, X: Any) -> Array:
        """Score the similarity of each row to the training data.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2), or data frame
            Rows with the same features as the training data.

        Returns
        -------
        ndarray of shape (n,)
            The fraction of held-out training rows that are at least as far from the model. It is
            uniform on [0, 1] for in-distribution rows, and near 0 for outliers. It is 0 if some
            feature has a value unlike any in training.
        """
        return self._model.compute_typicality(self._validate_table(X), self.n_jobs)

    def prototype_table(self, X: Any = None, y: Any = None) -> Any:
        """Describe the rows that each prototype is nearest to, in the input units and categories.

        Parameters
        ----------
        X, y : array-like, optional
            Rows to describe, and their labels. By default the rows of ``fit``, or a sample of them
            for large data. After ``partial_fit``, the default shows ``prototypes_``, and no counts.

        Returns
        -------
        pandas.DataFrame
            A row for each prototype, with its ``class``; ``rows_won``, the number of those rows;
            and ``purity``, the fraction with its class. Then, for each feature, their median, or
            their mode and its fraction. A value is missing if most of those rows lack it.
        """
        if (X is None) != (y is None):
            raise ValueError("Only one of X and y is None. Pass both or neither.")
        model = self._model
        if X is None:
            summary = get_summary(model)
            rows_won, purity = summary.rows_won, summary.purity
            description = summary.typical_rows, summary.mode_fractions
        else:
            schema, (raw, _) = model.preprocessor.schema, self._validate_table(X).read_rows()
            winners = self.apply(wrap_raw_rows(raw, schema))
            codes = encode_labels(as_labels(y, len(winners)), self.classes_)
            rows_won, purity = count_wins(model, winners, codes)
            description = describe_rows(schema, raw, winners, len(rows_won))
        statistics = {"class": self.prototype_labels_, "rows_won": rows_won, "purity": purity}
        return make_prototype_frame(model, statistics, description if description[0].size else None)

    def find_counterfactuals(self, X: Any, target_class: Any, immutable: Any = ()) -> Any:
        """Change few features of each row, to values from training, so that it gets another class.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2), or data frame
            Rows with the same features as the training data.
        target_class : label
            The class that `predict` must give.
        immutable : list of column names or indices, default=()
            The features that must not change.

        Returns
        -------
        pandas.DataFrame if `X` is a data frame, or else ndarray
            `X` with up to 8 changes in each row. A row that has the class already is unchanged.
            A row is entirely missing if the search finds no change that gives it the class.
        """
        schema, target = (
            self._model.preprocessor.schema,
            find_class_index(target_class, self.classes_),
        )
        raw, _ = self._model.preprocessor.read_rows(self._validate_table(X))
        immutable = [immutable] if isinstance(immutable, str) else immutable
        fixed = {schema.find_feature_index(label, "immutable") for label in immutable}

        def is_target(rows: Array) -> Array:
            return self.predict(wrap_raw_rows(rows, schema)) == self.classes_[target]

        mutable = [index for index in range(schema.n_features) if index not in fixed]
        search = CounterfactualSearch(
            schema, self._get_references(), mutable, target, self._estimate_raw_rows, is_target
        )
        rows, is_found = search.find_rows(raw)
        if is_frame(X):
            return make_counterfactual_frame(X, schema, raw, rows, is_found)
        return mark_raw_rows(np.where(is_found[:, None], rows, np.nan), schema)

    def project(self, X: Any, n_components: int | None = None) -> Array:
        """Project rows onto the principal axes of ``relevance_matrix_``.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2), or data frame
            Rows with the same features as the training data.
        n_components : int, optional
            The maximum number of axes; by default all.

        Returns
        -------
        ndarray of shape (n, n_axes)
            The most relevant axis comes first. The mean of the training rows projects to 0.
        """
        check_parameter("n_components", n_components, NONE | allow_integers(1))
        principal_axes, table = compute_principal_axes(self._model), self._validate_table(X)
        principal_axes = principal_axes._replace(axes=principal_axes.axes[:n_components])

        def fill(rows: Array, out: Array) -> None:
            out[:] = principal_axes.project_rows(rows)

        result = np.empty((len(table), len(principal_axes.axes)))
        return self._model.preprocessor.map_table(
            table, result, fill, row_cost=principal_axes.axes.size, n_jobs=1
        )

    @property
    def feature_importances_(self) -> Array:
        """The importance of each of the p features, unitless and summing to 1.

        It is the feature's fraction of the mean absolute contributions of `explain` in training.
        """
        return get_summary(self._model).importances.copy()

    @property
    def relevance_matrix_(self) -> Array:
        """The metric on standardised features, with trace 1, if it has a linear map.

        It has a row and a column for each of ``coordinate_names_``. If each prototype has its own
        metric, this is their mean.
        """
        return compute_relevance_matrix(self._model)

    @property
    def coordinate_names_(self) -> Array:
        """The name of each coordinate: a number, interval bound, category or missing indicator."""
        return np.array(get_coordinate_names(self._model.preprocessor), object)

    @property
    def prototype_labels_(self) -> Array:
        """The class of each prototype."""
        return self._model.classes[self._model.codebook.labels]

    @property
    def gamma_(self) -> Array:
        """The product γ of each prototype's relevances."""
        return self._model.input_space_prototypes.gamma

    @property
    def beta_(self) -> Array:
        """The product β of the γ of each class."""
        labels = self._model.codebook.labels
        with np.errstate(divide="ignore", over="ignore"):  # an unconstrained γ may be extreme
            products = np.exp(np.bincount(labels, np.log(self.gamma_), len(self.classes_)))
        return np.minimum(products, np.finfo(float).max)

    @property
    def selected_model_(self) -> str | None:
        """The model that ``fit`` kept: "trained", its "initialization", or the "class means".

        It is None for a model from a file that does not record it.
        """
        return self._model.history.selected_model

    @property
    def class_offsets_(self) -> Array:
        """The calibration's term in the log-probability of each class; all 0 if it has none."""
        calibration = self._model.calibration
        if not calibration.class_offsets.size:
            return np.zeros(len(self.classes_))
        return 0 - calibration.constants[INVERSE_TEMPERATURE] * calibration.class_offsets

    @property
    def validation_errors_(self) -> Array:
        """The error rate after each epoch; empty without early stopping or ``X_val``."""
        return self._model.history.validation_errors

    @property
    def n_iter_(self) -> int:
        """The number of epochs run."""
        return self._model.history.n_epochs

    @property
    def n_steps_(self) -> int:
        """The number of training steps that led to the kept model, each of which presents a row."""
        return self._model.history.n_steps
