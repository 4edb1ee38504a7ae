"""Clustering estimators, which fit prototypes without labels."""

from typing import Any, Literal, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils import ClassifierTags, Tags

from fastlvq.cluster.initializers import DataInitializer, FixedInitializer, Initializer
from fastlvq.cluster.sizes import CodebookSize
from fastlvq.cluster.trainers import train_fuzzy_cmeans
from fastlvq.estimators import parameters
from fastlvq.estimators.base import Estimator
from fastlvq.estimators.declaration import estimator, parameter
from fastlvq.estimators.initialization import (
    GIVEN_PROTOTYPES,
    INITIALIZATION_METHODS,
    preprocess_init_vectors,
)
from fastlvq.estimators.mixins import (
    FuzzyRelevancesMixin,
    KernelStateMixin,
    PrototypeMixin,
    ScalingMixin,
)
from fastlvq.estimators.parameters import declare_scaling, make_preprocessor_fitter
from fastlvq.inspection.formatting import make_prototype_frame
from fastlvq.kernels.online import rules
from fastlvq.kernels.runtime.jit import Array
from fastlvq.lvq.online import OnlineConfig
from fastlvq.lvq.quantizer import initialize_quantizer, train_quantizer, update_quantizer
from fastlvq.lvq.stream_preprocessor import adapt_model, preprocess_first_chunk
from fastlvq.model_selection.training_data import prepare_unlabelled_data
from fastlvq.models.clusters import ClusterModel, FuzzyModel, QuantizerModel
from fastlvq.preprocessing.constraints import allow_integers, allow_options
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.preprocessor import Preprocessor
from fastlvq.preprocessing.row_metadata import as_weights
from fastlvq.preprocessing.validation import count_rows


@estimator
class Clusterer[AnyClusters: ClusterModel](
    PrototypeMixin, KernelStateMixin, ScalingMixin, ClusterMixin, Estimator[AnyClusters]
):
    """An estimator that predicts the index of the nearest prototype."""

    n_clusters: int = parameter(
        allow_integers(1), "The number of prototypes.", default=8, kw_only=False
    )
    init: Any = parameter(
        allow_options("k-means++", "random") | GIVEN_PROTOTYPES,
        """The initialization method, or the initial vectors, which are copied and override
        `n_clusters`.""",
        default="k-means++",
    )
    scaling: str | None = declare_scaling("mixed")
    random_state: Any = parameters.RANDOM_STATE
    n_jobs: int | None = parameters.N_JOBS_PARAMETER
    verbose: int = parameters.VERBOSE

    def _make_initializer(self, preprocessor: Preprocessor) -> Initializer:
        if isinstance(self.init, str):
            return DataInitializer(
                INITIALIZATION_METHODS[self.init], CodebookSize(per_class=self.n_clusters)
            )
        return FixedInitializer(preprocess_init_vectors(self.init, preprocessor), None)

    def predict(self, X: Any) -> Array:
        """Predict the cluster of each row of `X`. This is an alias of `apply`."""
        return self.apply(X)

    def prototype_table(self) -> Any:
        """Return the centres as a data frame, with ``rows_won`` from the last training call."""
        rows_won = np.bincount(self.labels_, minlength=len(self._model.codebook.labels))
        return make_prototype_frame(self._model, {"rows_won": rows_won})

    @property
    def cluster_centers_(self) -> Array:
        """An alias of ``prototypes_``."""
        return self.prototypes_

    @property
    def labels_(self) -> Array:
        """The index of the nearest prototype of each row of the last training call."""
        return self._model.assignments


@estimator
class VectorQuantizer(Clusterer[QuantizerModel]):
    """Competitive learning: each row attracts its nearest prototype.

    Without `n_steps`, ``fit`` ends with two iterations of k-means.
    """

    learning_rate: float = parameters.LINEAR_LEARNING_RATE
    min_learning_rate: float = parameters.MIN_LEARNING_RATE
    n_steps: int | None = parameters.ONLINE_STEPS

    def _make_config(self) -> OnlineConfig:
        # All rows and prototypes have the same class, so the LVQ1 rule only attracts.
        return OnlineConfig(rules.LVQ1, self.learning_rate, self.min_learning_rate, self.n_steps)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the prototypes to randomly drawn rows of `X`; `y` is ignored."""
        self._check_parameters()
        data = prepare_unlabelled_data(
            X, make_preprocessor_fitter(self.scaling, self.init), sample_weight, self.n_jobs
        )
        initializer = self._make_initializer(data.preprocessor)
        self._model = train_quantizer(data, initializer, self._make_config(), self._make_context())
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Update the prototypes with each row of `X` once, in order; `y` is ignored.

        While there are fewer than `n_clusters` prototypes, each new row becomes one.
        """
        self._check_parameters()
        context, is_first_call = self._make_context(), not self.__sklearn_is_fitted__()
        weights = as_weights(sample_weight, count_rows(X))
        if is_first_call:
            fitter = make_preprocessor_fitter(self.scaling, self.init)
            first = preprocess_first_chunk(X, None, weights, fitter)
            chunk = Dataset(first.rows, first.preprocessor.schema.n_bounds, None, weights)
            initializer = self._make_initializer(first.preprocessor)
            model = initialize_quantizer(first, chunk, initializer, context)
        else:
            model, table = adapt_model(self._model, X, self._validate_table(X), weights)
            rows = model.preprocessor.transform_table(table)
            chunk = Dataset(rows, table.schema.n_bounds, None, weights)
        self._model = update_quantizer(
            model, chunk, self._make_config(), context, may_grow=not is_first_call
        )
        return self

    @property
    def n_steps_(self) -> int:
        """The number of training steps, each of which presents one row."""
        return self._model.n_steps


@estimator
class FuzzyCMeans(FuzzyRelevancesMixin, Clusterer[FuzzyModel]):
    """Fuzzy c-means on points or intervals, optionally with an adaptive distance.

    References
    ----------
    F. de A. T. de Carvalho, Fuzzy c-means clustering methods for symbolic interval data, 2007.
    """

    fuzzifier: float | Literal["auto"] = parameters.FUZZIFIER
    adaptive: bool = parameters.ADAPTIVE
    max_iter: int = parameters.MAX_ITERATIONS
    tol: float = parameters.TOLERANCE

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the clusters to `X`; `y` is ignored."""
        self._check_parameters()
        # The adaptive distance shrinks each variance to the mean one, which needs a common unit.
        scaling = "auto" if self.adaptive and self.scaling == "mixed" else self.scaling
        data = prepare_unlabelled_data(
            X, make_preprocessor_fitter(scaling, self.init), sample_weight, self.n_jobs
        )
        initializer = self._make_initializer(data.preprocessor)
        config = parameters.make_fuzzy_config(self)
        self._model = train_fuzzy_cmeans(
            data, initializer, config, int(self.max_iter), self._make_context()
        )
        return self

    def predict_proba(self, X: Any) -> Array:
        """Return the membership of each row of `X` in each cluster, of shape (n, M)."""
        return self._model.compute_memberships(self._validate_table(X), self.n_jobs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # scikit-learn reads the classifier tags of any estimator that has `predict_proba`.
        tags.classifier_tags = ClassifierTags()
        return tags

    @property
    def fuzzifier_(self) -> float:
        """The fuzzifier in use, with "auto" resolved."""
        return self._model.fuzzifier

    @property
    def memberships_(self) -> Array:
        """The membership of each training row in each cluster, of shape (n, M)."""
        return self._model.training_memberships

    @property
    def objectives_(self) -> Array:
        """The sum of ``membership ** fuzzifier * distance`` before each iteration.

        It never increases. Sample weights are divided by their maximum.
        """
        return self._model.objectives

    @property
    def n_iter_(self) -> int:
        """The number of iterations run."""
        return len(self._model.objectives)
