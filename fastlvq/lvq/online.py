"""Training by an online rule, on randomly sampled rows."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastlvq.cluster.initializers import DataInitializer, Initializer
from fastlvq.cluster.nearest import NearestPrototypeTrainer
from fastlvq.kernels.online.relevance import SHRINKAGE
from fastlvq.kernels.online.rules import OLVQ1, Rule, updates_two_prototypes
from fastlvq.lvq.class_means import fit_shared_relevances
from fastlvq.lvq.learner import OnlineLearner
from fastlvq.model_selection.trainer import (
    STOCHASTIC_PASSES_PER_EPOCH,
    EarlyStopping,
    EpochIterator,
)
from fastlvq.model_selection.training_data import TrainingData
from fastlvq.models.classifiers import NearestPrototypeModel
from fastlvq.models.prototypes import Prototypes
from fastlvq.models.stream import StreamState
from fastlvq.parallel.context import ExecutionContext
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.messages import warn_user

# The thesis treats a prototype as converged at this learning rate.
CONVERGED_RATE = 0.00005
# Kohonen advises 50 to 200 steps per prototype, and 30 to 50 for a warm-up by OLVQ1.
_STEPS_PER_PROTOTYPE, _WARM_UP_STEPS_PER_PROTOTYPE = 200, 50
# Five draws per row leave under 1% of the rows unseen.
_STEPS_PER_ROW = 5
_EPOCHS_PER_RUN = 10
# With an automatic size, these compete as the shrinkage of the variances. The first keeps the
# relevances nearly equal.
_SHRINKAGES = 3.0, 0.1
# Prototypes have diverged if they lie this many times the range of the data away.
_DIVERGENCE_RATIO = 1000


@dataclass(frozen=True)
class OnlineConfig:
    """The parameters of an online rule, before the length of the run is known.

    Attributes
    ----------
    kind, rate, min_rate, epsilon, stabilize, weights_by_class
        As in `Rule`.
    n_steps : int or None
        The length of the run, or None if it is automatic.
    window : float
        Kohonen's relative window width, defined on unsquared distances.
    """

    kind: int
    rate: float
    min_rate: float
    n_steps: int | None
    stabilize: bool = True
    window: float = 1.0
    epsilon: float = 0.0
    learns_relevances: bool = False
    weights_by_class: bool = False

    def __post_init__(self) -> None:
        if self.min_rate > self.rate:
            raise ValueError(
                f"min_learning_rate must be a number in [0, learning_rate={self.rate}]; "
                f"got {self.min_rate}."
            )

    def choose_step_count(self, n_prototypes: int, n_rows: int) -> int:
        """Return `n_steps`, or enough steps for each prototype and to sample nearly every row."""
        if self.n_steps is not None:
            return int(self.n_steps)
        return max(_STEPS_PER_PROTOTYPE * n_prototypes, _STEPS_PER_ROW * n_rows)

    def count_warm_up_steps(self, initializer: Initializer, n_prototypes: int) -> int:
        """Return the number of OLVQ1 steps that precede a fine-tuning rule."""
        is_needed = updates_two_prototypes(self.kind) and isinstance(initializer, DataInitializer)
        return _WARM_UP_STEPS_PER_PROTOTYPE * n_prototypes if is_needed else 0

    def make_rule(self, n_steps: int, shrinkage: float) -> Rule:
        """Return the rule for a run of `n_steps`, after which it keeps a small learning rate."""
        final_min_rate = min(CONVERGED_RATE, self.rate) if self.kind == OLVQ1 else self.rate / 10
        return Rule(
            kind=self.kind,
            rate=float(self.rate),
            n_steps=int(n_steps),
            min_rate=float(self.min_rate),
            final_min_rate=float(self.min_rate or final_min_rate),
            window=float((1 - self.window) / (1 + self.window)) ** 2,
            epsilon=float(self.epsilon),
            stabilize=bool(self.stabilize),
            weights_by_class=self.weights_by_class,
            shrinkage=shrinkage,
        )

    def make_stream_rule(self, stream: StreamState, shrinkage: float) -> Rule:
        """Return the rule for ``partial_fit``. Without `n_steps`, its rate never decays to 0."""
        n_steps = self.choose_step_count(int(stream.requested_counts.sum()), 0)
        rule = self.make_rule(n_steps, shrinkage)
        return rule._replace(min_rate=rule.final_min_rate) if self.n_steps is None else rule


@dataclass(frozen=True, eq=False)
class OnlineTrainer(NearestPrototypeTrainer):
    """Trains by one of the online rules, on randomly drawn rows."""

    config: OnlineConfig
    shrinkage: float = field(default=SHRINKAGE, kw_only=True)

    passes_per_epoch = STOCHASTIC_PASSES_PER_EPOCH

    @property
    def learns_relevances(self) -> bool:
        """Whether each prototype has a weight for each feature."""
        return self.config.learns_relevances

    def list_variants(self) -> list[Self]:
        """Return the trainers that compete if the size is automatic, the most regularized first."""
        if not self.learns_relevances:
            return [self]
        return [replace(self, shrinkage=shrinkage) for shrinkage in _SHRINKAGES]

    def fit_class_means(self, dataset: Dataset) -> Prototypes:
        """Return one prototype at the mean of each class, with any relevances shared."""
        means = super().fit_class_means(dataset)
        return fit_shared_relevances(means, dataset) if self.learns_relevances else means

    def fit(
        self, data: TrainingData, early_stopping: EarlyStopping, context: ExecutionContext
    ) -> NearestPrototypeModel:
        """Return a trained and calibrated model, and warn if an unstabilized rule diverged."""
        model = super().fit(data, early_stopping, context)
        if not self.config.stabilize:
            low, high = float(data.dataset.X.min()), float(data.dataset.X.max())
            if np.abs(model.codebook.vectors - low).max() > _DIVERGENCE_RATIO * (high - low) > 0:
                message = (
                    f"Prototypes diverged to more than {_DIVERGENCE_RATIO} times the range of X. "
                    "Use stabilize=True."
                )
                warn_user(message, ConvergenceWarning)
        return model

    def iterate_epochs(
        self,
        state: Prototypes,
        dataset: Dataset,
        context: ExecutionContext,
        budget_fraction: float = 1,
    ) -> EpochIterator:
        """Run the rule in equal epochs, after any warm-up."""
        prototype_count, sample_rows = len(state.labels), dataset.make_row_sampler(context.rng)
        n_steps = self.config.choose_step_count(prototype_count, dataset.n_rows)
        n_steps = self._scale_step_count(n_steps, prototype_count, budget_fraction)
        warm_up_steps = self.config.count_warm_up_steps(self.initializer, prototype_count)
        rule = self.config.make_rule(n_steps, self.shrinkage)
        state = replace(state, step_count=-warm_up_steps, shrinkage=self.shrinkage)
        learner = OnlineLearner(state, rule, dataset, context.n_jobs)
        n_epochs = _EPOCHS_PER_RUN if budget_fraction == 1 else 1
        with context.track_progress(warm_up_steps + n_steps, "step") as progress_callback:
            learner.learn_rows(sample_rows, warm_up_steps, progress_callback)
            for epoch in range(1, n_epochs + 1):
                epoch_steps = n_steps * epoch // n_epochs - learner.step_count
                learner.learn_rows(sample_rows, epoch_steps, progress_callback)
                yield learner.get_prototypes()

    def _scale_step_count(self, n_steps: int, prototype_count: int, budget_fraction: float) -> int:
        """Return `budget_fraction` of `n_steps`, but enough for sampled prototypes to converge."""
        min_steps = _WARM_UP_STEPS_PER_PROTOTYPE * prototype_count
        min_steps = min(n_steps, min_steps if self.initializes_from_rows else 1)
        return max(round(budget_fraction * n_steps), min_steps)
