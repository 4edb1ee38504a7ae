"""Interval optimized learning vector quantization."""

from fastlvq.cluster.initializers import Initializer
from fastlvq.estimators.declaration import estimator, parameter
from fastlvq.estimators.online import OnlineClassifier
from fastlvq.estimators.parameters import PER_PROTOTYPE_LEARNING_RATE
from fastlvq.kernels.online import rules
from fastlvq.lvq.iolvq import IOLVQCase, IOLVQTrainer
from fastlvq.lvq.online import OnlineConfig
from fastlvq.model_selection.training_data import TrainingData
from fastlvq.preprocessing.constraints import FLAG, NONE, allow_integers, allow_options

_CASES = {
    1: IOLVQCase(),
    2: IOLVQCase(learns_lambda=True),
    3: IOLVQCase(learns_lambda=True, learns_gamma=True),
    4: IOLVQCase(learns_lambda=True, learns_gamma=True, learns_beta=True),
}


@estimator
class IOLVQ(OnlineClassifier):
    """Interval LVQ with an adaptive distance for each prototype.

    Each epoch has three stages: online learning updates the prototypes and their relevances, a pass
    over all rows fits the relevances to the size of each region, and the validation error is
    measured. The state with the lowest error is kept. It accepts points as well as intervals.

    References
    ----------
    T. M. Silva Filho, Uma abordagem adaptativa de Learning Vector Quantization para
    classificação de dados intervalares, MSc thesis, UFPE, 2013, chapter 5.

    Examples
    --------
    >>> from fastlvq.datasets import make_thesis_intervals
    >>> X, y = make_thesis_intervals(1, random_state=0)
    >>> IOLVQ(case=2, n_prototypes=10, random_state=0).fit(X, y).prototypes_.shape
    (10, 2, 2)
    """

    case: int = parameter(
        allow_options(*_CASES),
        """What the distance learns: nothing (1); the feature relevances λ of each prototype (2);
        also a scale γ for each prototype (3); and also a scale β for each class (4). Cases 3 and 4
        remove any prototype whose region has no row of its class.""",
        default=4,
        kw_only=False,
    )
    learning_rate: float = PER_PROTOTYPE_LEARNING_RATE
    n_steps: int | None = parameter(
        NONE | allow_integers(0),
        """The number of online steps in a run; with `early_stopping`, the maximum. None means
        `max_iter` epochs with early stopping, and otherwise 5 epochs. An epoch of M prototypes on n
        rows is M * n steps, as in the thesis. It is shorter with an automatic size, and above 2,000
        rows.""",
        default=None,
    )
    max_iter: int = parameter(
        allow_integers(1), "The maximum number of epochs with early stopping.", default=50
    )
    early_stopping: bool = parameter(
        FLAG,
        """Stop when the validation error stops improving or all learning rates have converged, and
        keep the best state. If False, run exactly `n_steps` steps on all rows.""",
        default=True,
    )

    def _make_config(self) -> OnlineConfig:
        return self._make_rule_config(
            rules.OLVQ1, learns_relevances=_CASES[self.case].learns_lambda
        )

    def _make_trainer(self, data: TrainingData, initializer: Initializer) -> IOLVQTrainer:
        max_epochs = int(self.max_iter) if self.early_stopping else None
        return IOLVQTrainer(initializer, self._make_config(), _CASES[self.case], max_epochs)
