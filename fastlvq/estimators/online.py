"""The base class of the online classifiers, which learn one row at a time."""

import copy
from dataclasses import replace
from typing import Any, Self

from fastlvq.cluster.initializers import Initializer
from fastlvq.estimators.declaration import estimator, parameter
from fastlvq.estimators.parameters import LINEAR_LEARNING_RATE, MIN_LEARNING_RATE, ONLINE_STEPS
from fastlvq.estimators.prototype_classifier import PrototypeClassifier
from fastlvq.kernels.one_row.states import State
from fastlvq.lvq.classifier_stream import (
    Chunk,
    add_new_classes,
    initialize_classifier,
    make_chunk,
    update_classifier,
)
from fastlvq.lvq.online import OnlineConfig, OnlineTrainer
from fastlvq.lvq.stream_preprocessor import adapt_model, preprocess_first_chunk
from fastlvq.model_selection.training_data import TrainingData
from fastlvq.models.classifiers import NearestPrototypeModel
from fastlvq.models.learning_states import apply_state
from fastlvq.parallel.context import ExecutionContext
from fastlvq.preprocessing.constraints import FLAG
from fastlvq.preprocessing.costs import make_stream_cost_matrix
from fastlvq.preprocessing.row_metadata import as_weights


@estimator
class OnlineClassifier(PrototypeClassifier[NearestPrototypeModel]):
    """A classifier trained by an online rule. Subclasses implement `_make_config`."""

    learning_rate: float = LINEAR_LEARNING_RATE
    min_learning_rate: float = MIN_LEARNING_RATE
    n_steps: int | None = ONLINE_STEPS
    stabilize: bool = parameter(
        FLAG,
        """Never repel a prototype more often than it has been attracted. False gives the published
        rule, which can diverge where classes overlap.""",
        default=True,
    )

    def _make_config(self) -> OnlineConfig:
        raise NotImplementedError

    def _make_rule_config(self, rule_kind: int, **rule_options: Any) -> OnlineConfig:
        return OnlineConfig(
            rule_kind,
            self.learning_rate,
            self.min_learning_rate,
            self.n_steps,
            self.stabilize,
            **rule_options,
        )

    def _make_trainer(self, data: TrainingData, initializer: Initializer) -> OnlineTrainer:
        return OnlineTrainer(initializer, self._make_config())

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Update the model with each row once, in order, continuing from the current state.

        Learning rates and their schedule persist across calls, so with explicit prototypes in
        `init` any division of a stream into chunks gives the same model. While a class has fewer
        prototypes than requested, its rows become prototypes. If the call fails or is interrupted,
        the estimator is unchanged.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2), or data frame
            Points, intervals (lower bound first), or columns of any type. Values may be missing.
        y : array-like of shape (n,)
            The label of each row.
        classes : array-like, optional
            All labels that can occur in the stream; any other then raises an error. By default,
            ``classes_`` grows as labels appear.
        sample_weight : array-like of shape (n,), optional
            The expected number of updates with a row is its weight divided by the running mean of
            the weights.

        Returns
        -------
        self
        """
        self._check_parameters()
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' is not supported by partial_fit, because a stream has no "
                "known class sizes. Pass a mapping from label to weight."
            )
        config, context = self._make_config(), self._make_context()
        if self.__sklearn_is_fitted__():
            table = self._validate_table(X)
            weights = as_weights(sample_weight, len(table))
            model, table = adapt_model(replace(self._model, lazy_summary=None), X, table, weights)
            raw, has_missing = model.preprocessor.read_rows(table)
            rows = model.preprocessor.transform_rows(raw, has_missing)
            chunk = make_chunk(raw, rows, y, weights, classes)
            model = add_new_classes(model, chunk, self._make_codebook_size())
            is_initial_chunk = False
        else:
            model, chunk = self._start_stream(X, y, classes, sample_weight, context)
            is_initial_chunk = isinstance(self.init, str)
        if self.costs is not None or model.costs.size:
            model = replace(model, costs=make_stream_cost_matrix(self.costs, model.classes))
        self._model = update_classifier(
            model, chunk, self.class_weight, config, context, is_initial_chunk=is_initial_chunk
        )
        return self

    def _start_stream(
        self, X: Any, y: Any, classes: Any, sample_weight: Any, context: ExecutionContext
    ) -> tuple[NearestPrototypeModel, Chunk]:
        """Return the untrained model of a stream, and its first chunk."""
        first = preprocess_first_chunk(X, y, sample_weight, self._make_preprocessor_fitter())
        weights = as_weights(sample_weight, len(first.rows))
        chunk = make_chunk(first.raw, first.rows, y, weights, classes)
        initializer, size = self._make_initializer(first.preprocessor), self._make_codebook_size()
        model = initialize_classifier(first, chunk, initializer, size, self._make_config(), context)
        return model, chunk

    def kernel_state(
        self, capacity: int | None = None, insertion_typicality: float | None = None
    ) -> State:
        """Copy the model into the state that `fastlvq.kernels.learn_one` and its relatives take.

        Parameters
        ----------
        capacity : int, optional
            The most prototypes that the state can hold; by default, 64 more than twice the number
            that was requested or fitted. Beyond it, a new prototype replaces the one that has gone
            longest without winning a row of its class.
        insertion_typicality : float, optional
            ``learn_one`` makes a prototype of a row whose distance is less typical than this: by
            default 0.01, or 0.0001 for a model with ``class_offsets_`` or one prototype per class.
            It also does so for an error that the rule cannot correct. With 0,
            it does neither, and gives the prototypes of ``partial_fit``.

        Returns
        -------
        named tuple
            Arrays and scalars that can be passed to ``@njit`` functions. Learning modifies the
            state, but not this estimator.
        """
        return self._get_export_model().make_kernel_state(capacity, insertion_typicality)

    def with_kernel_state(self, state: State) -> Self:
        """Return an estimator with the updates that `state` received in compiled code.

        Parameters
        ----------
        state : named tuple
            From this model's `kernel_state`, or loaded from its file.

        Returns
        -------
        estimator
            A copy of this estimator with the prototypes, the calibration and the typicality of
            `state`.
        """
        updated = copy.copy(self)
        updated._model = apply_state(self._get_export_model(), state)
        return updated

    def _get_export_model(self) -> NearestPrototypeModel:
        """Return the model with the rule that `partial_fit` would use with these parameters."""
        self._check_parameters()  # invalid parameters would give a file that `load` rejects
        rule = self._make_config().make_stream_rule(
            self._model.get_stream(), self._model.codebook.shrinkage
        )
        return replace(self._model, rule=rule)
