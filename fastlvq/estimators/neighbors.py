"""k-nearest-neighbour classifiers."""

from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import ClassifierMixin

from fastlvq.estimators.base import Estimator
from fastlvq.estimators.declaration import estimator, parameter
from fastlvq.estimators.explaining import ExplanationMixin
from fastlvq.estimators.mixins import (
    ClassesMixin,
    KernelStateMixin,
    PredictionMixin,
    ScalingMixin,
    SymbolicFeaturesMixin,
)
from fastlvq.estimators.parameters import (
    CLASS_WEIGHT,
    COSTS,
    N_JOBS_PARAMETER,
    VERBOSE,
    declare_metric,
    declare_scaling,
    make_metric_preprocessor_fitter,
    make_preprocessor_fitter,
)
from fastlvq.estimators.scaler_fitting import SymbolicPreprocessorFitter
from fastlvq.kernels.one_row.states import State
from fastlvq.kernels.runtime.jit import Array
from fastlvq.model_selection.neighbors import fit_neighbors_model, select_neighbor_count
from fastlvq.model_selection.scaling import PreprocessorFitter
from fastlvq.model_selection.training_data import TrainingData, prepare_labelled_data
from fastlvq.models.neighbors import NeighborsModel, SymbolicNeighborsModel
from fastlvq.models.voters import Voting
from fastlvq.preprocessing.constraints import allow_integers, allow_options, check_neighbor_count
from fastlvq.preprocessing.schema import Feature
from fastlvq.preprocessing.table import Table
from fastlvq.symbolic.encoding import (
    encode_table,
    get_plain_feature,
    get_source_columns,
    infer_symbolic_features,
    make_encoded_schema,
)


@estimator
class _NeighborsClassifier[AnyNeighbors: NeighborsModel](
    PredictionMixin,
    ClassesMixin,
    ExplanationMixin,
    ScalingMixin,
    ClassifierMixin,
    Estimator[AnyNeighbors],
):
    """A classifier by the vote of the nearest training rows. Subclasses implement `_get_voting`."""

    scaling: str | None = declare_scaling("auto")
    costs: Any = COSTS
    class_weight: Any = CLASS_WEIGHT
    n_jobs: int | None = N_JOBS_PARAMETER
    verbose: int = VERBOSE

    def _get_voting(self) -> Voting:
        raise NotImplementedError

    def _prepare_data(
        self, X: Any, y: Any, fitter: PreprocessorFitter, sample_weight: Any, groups: Any
    ) -> TrainingData:
        return prepare_labelled_data(
            X, y, replace(fitter, sorts_rows=True), sample_weight, self.class_weight, groups,
            n_jobs=self.n_jobs, is_classifier=True, costs=self.costs,
        )  # fmt: skip

    def _get_export_model(self) -> AnyNeighbors:
        self._check_parameters()
        model = self._model.with_stored_calibration(self._get_voting(), self._make_context())
        return replace(model, zero_weight_rows=None)  # predictions do not use these rows

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest training rows, nearest first.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2), optional
            The queries. By default the training rows, each excluded from its own neighbours.
            A row of weight 0 has neighbours, but is never a neighbour itself.
        n_neighbors : int, optional
            The number of neighbours; by default the number that vote.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances : ndarray of shape (n, n_neighbors)
            The distances between the scaled rows, to which an interval contributes both bounds.
            Only with `return_distance`.
        indices : ndarray of shape (n, n_neighbors)
            Row indices into the training data. Ties go to the lowest index.
        """
        table = None if X is None else self._validate_table(X)
        k = self._get_voting().k if n_neighbors is None else n_neighbors
        distances, indices = self._model.find_neighbors(
            table, k, self._make_context(), return_distances=return_distance
        )
        return (distances, indices) if return_distance else indices

    def predict(self, X: Any) -> Array:
        """Predict the label of each row of `X` by the vote of its neighbours."""
        return self._model.predict(
            self._validate_table(X), self._get_voting(), self._make_context()
        )

    def predict_proba(self, X: Any) -> Array:
        """Estimate class probabilities, from the votes calibrated on held-out rows.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2), or data frame
            Rows with the same features as the training data.

        Returns
        -------
        ndarray of shape (n, n_classes)
            Columns follow ``classes_``. Without `costs`, the argmax of a row agrees with `predict`.
        """
        return self._model.predict_proba(
            self._validate_table(X), self._get_voting(), self._make_context()
        )

    def vote_shares(self, X: Any) -> Array:
        """Return each class's fraction of the vote, as scikit-learn's ``predict_proba`` does.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2), or data frame
            Rows with the same features as the training data.

        Returns
        -------
        ndarray of shape (n, n_classes)
            Columns follow ``classes_``. The argmax of a row is the winner of the vote.
        """
        return self._model.compute_vote_fractions(
            self._validate_table(X), self._get_voting(), self._make_context()
        )

    def typicality(self, X: Any) -> Array:
        """Score the similarity of each row to the training data.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2), or data frame
            Rows with the same features as the training data.

        Returns
        -------
        ndarray of shape (n,)
            The fraction of held-out training rows that are at least as far from their nearest
            neighbour. It is uniform on [0, 1] for in-distribution rows, and near 0 for outliers.
        """
        return self._model.compute_typicality(
            self._validate_table(X), self._get_voting(), self._make_context()
        )

    @property
    def n_samples_fit_(self) -> int:
        """The number of training rows with a positive weight."""
        return len(self._model.y)


@estimator
class KNNClassifier(KernelStateMixin, _NeighborsClassifier[NeighborsModel]):
    """A classifier by the vote of the k nearest training rows, with exact search.

    Equidistant rows vote in a pseudo-random order that does not depend on the order of the training
    data. A tied vote goes to the tied class with the nearest neighbour.

    Examples
    --------
    >>> KNNClassifier(2).fit([[0], [1]], ["near", "far"]).predict([[0.1]]).tolist()
    ['near']
    """

    n_neighbors: int = parameter(
        allow_integers(1), "The number of neighbours that vote.", default=5, kw_only=False
    )
    weights: Literal["uniform", "distance"] = parameter(
        allow_options("uniform", "distance"),
        """Equal votes, or votes weighted by 1 / distance. With the latter, if any neighbours are at
        distance 0, only they vote.""",
        default="uniform",
    )
    metric: Literal["euclidean", "cosine"] = declare_metric()

    def _get_voting(self) -> Voting:
        return Voting(self.n_neighbors, by_distance=self.weights == "distance")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Store a copy of the training rows.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2), or data frame
            Points, intervals (lower bound first), or columns of any type. Values may be missing.
        y : array-like of shape (n,)
            Labels of any sortable type.
        sample_weight : array-like of shape (n,), optional
            Multiplies each row's vote. A row of weight 0 is never a neighbour.
        groups : array-like of shape (n,), optional
            Rows of one group, such as the visits of one patient, are held out together when the
            probabilities and the typicality are calibrated.

        Returns
        -------
        self
        """
        self._check_parameters()
        preprocessor_fitter = make_metric_preprocessor_fitter(self.metric, self.scaling)
        data = self._prepare_data(X, y, preprocessor_fitter, sample_weight, groups)
        check_neighbor_count(self.n_neighbors, data.dataset.n_rows)
        self._model = fit_neighbors_model(data, is_cosine=self.metric == "cosine")
        return self

    def kernel_state(self) -> State:
        """Copy the model into the named tuple that `fastlvq.kernels.predict_one` takes."""
        return self._model.make_kernel_state(self._get_voting(), self._make_context())


@estimator
class SymbolicKNN(SymbolicFeaturesMixin, _NeighborsClassifier[SymbolicNeighborsModel]):
    """The distance-weighted k-NN of Appice et al. for symbolic data, which selects k itself.

    The vote of a class is proportional to its number of neighbours times the sum of their inverse
    distances. If any neighbours are at distance 0, the vote is the fraction of those neighbours
    that have the class. With ``scaling=None``, a table with categories, sets, modal values or
    histograms uses the distances of `SymbolicEncoder`. Any column may have missing values.
    """

    n_neighbors: Any = parameter(
        allow_options("auto") | allow_integers(1),
        """The number of neighbours that vote. "auto" selects the smallest k with the minimum
        leave-one-out error, where each row is left out with its duplicates and its group. One
        search serves every k.""",
        default="auto",
        kw_only=False,
    )
    max_neighbors: int = parameter(
        allow_integers(1), 'The largest k that "auto" evaluates.', default=30
    )
    weights: Literal["distance"] = parameter(
        allow_options("distance"), "Votes are always weighted by distance.", default="distance"
    )

    def _get_voting(self) -> Voting:
        return Voting(self._model.k, by_distance=True, multiply_by_count=True)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Store a copy of the training rows, and select k; see `KNNClassifier.fit`."""
        self._check_parameters()
        features = infer_symbolic_features(X, can_encode_targets=self.scaling == "auto")
        preprocessor_fitter = make_preprocessor_fitter(self.scaling)
        if features is not None:
            encoded_rows, _ = encode_table(X, features, make_encoded_schema(features)).read_rows()
            X = encoded_rows.reshape(len(encoded_rows), -1, 2)
            uses_encoder_scaling = self.scaling in ("mixed", None)
            preprocessor_fitter = SymbolicPreprocessorFitter(
                preprocessor_fitter.scaling, uses_encoder_scaling, features=features
            )
        data = self._prepare_data(X, y, preprocessor_fitter, sample_weight, groups)
        k = 1 if self.n_neighbors == "auto" else int(self.n_neighbors)
        check_neighbor_count(k, data.dataset.n_rows)
        model = SymbolicNeighborsModel(
            **vars(fit_neighbors_model(data)), features=features, k=k, errors_by_k=np.empty(0)
        )
        if self.n_neighbors == "auto":
            model = select_neighbor_count(model, self.max_neighbors, self._make_context())
        self._model = model
        return self

    def _validate_table(self, X: Any) -> Table:
        features, schema = self._model.features, self._model.preprocessor.schema
        if features is None or isinstance(X, Table):
            return super()._validate_table(X)
        return encode_table(X, features, schema)

    def _describe_features(self) -> tuple[Array, list[str], list[Feature | None]]:
        if (features := self._model.features) is None:
            return super()._describe_features()
        names = [str(feature["name"]) for feature in features]
        return get_source_columns(features).repeat(2), names, list(map(get_plain_feature, features))

    @property
    def n_neighbors_(self) -> int:
        """The number of neighbours in use."""
        return self._model.k

    @property
    def cv_errors_(self) -> Array:
        """The leave-one-out error rate for k = 1, 2 and so on; empty unless "auto" selected k."""
        return self._model.errors_by_k

    @property
    def variables_(self) -> list[dict[str, Any]] | None:
        """The name, kind and domain of each column, as in `SymbolicEncoder`."""
        return self._model.features
