"""The classical online LVQ classifiers. They differ only in their `kernels.online.rules`."""

from typing import Literal

from fastlvq.estimators.declaration import estimator, parameter
from fastlvq.estimators.online import OnlineClassifier
from fastlvq.estimators.parameters import PER_PROTOTYPE_LEARNING_RATE
from fastlvq.kernels.online import rules
from fastlvq.lvq.online import OnlineConfig
from fastlvq.preprocessing.constraints import allow_options, allow_reals

_WINDOW = parameter(
    allow_reals(0, 1, "(]"),
    """The width W of Kohonen's window: the ratio of the two unsquared distances must exceed
    (1 - W) / (1 + W).""",
    default=0.3,
)


@estimator
class LVQ1(OnlineClassifier):
    """Kohonen's LVQ1.

    The nearest prototype moves towards a row of its own class, and away from any other row.
    """

    def _make_config(self) -> OnlineConfig:
        return self._make_rule_config(rules.LVQ1)


@estimator
class OLVQ1(OnlineClassifier):
    """Kohonen's optimized LVQ1.

    LVQ1 with a learning rate for each prototype, which converges in fewer steps.
    """

    learning_rate: float = PER_PROTOTYPE_LEARNING_RATE

    def _make_config(self) -> OnlineConfig:
        return self._make_rule_config(rules.OLVQ1)


@estimator
class AdaptiveOLVQ(OnlineClassifier):
    """OLVQ1 with a weight for each feature, learnt from its variance (AEDP and AEDC).

    See chapter 4 of Silva Filho's thesis, cited under `IOLVQ`.
    """

    weights: Literal["prototype", "class"] = parameter(
        allow_options("prototype", "class"),
        "Whether each prototype has its own feature weights, or shares those of its class.",
        default="prototype",
    )
    learning_rate: float = PER_PROTOTYPE_LEARNING_RATE

    def _make_config(self) -> OnlineConfig:
        by_class = self.weights == "class"
        return self._make_rule_config(
            rules.OLVQ1, learns_relevances=True, weights_by_class=by_class
        )


@estimator
class LVQ2(OnlineClassifier):
    """Kohonen's LVQ2.

    If the nearest prototype has the wrong class, the second has the correct one and the row is in
    the window between them, the first is repelled and the second attracted.

    This is a fine-tuning rule: unless `init` gives prototypes, a short run of OLVQ1 precedes it.
    """

    window: float = _WINDOW

    def _make_config(self) -> OnlineConfig:
        return self._make_rule_config(rules.LVQ2, window=self.window)


@estimator
class LVQ21(OnlineClassifier):
    """Kohonen's LVQ2.1.

    If exactly one of the two nearest prototypes has the correct class and the row is in the window
    between them, that one is attracted and the other repelled.

    This is a fine-tuning rule: unless `init` gives prototypes, a short run of OLVQ1 precedes it.
    """

    window: float = _WINDOW

    def _make_config(self) -> OnlineConfig:
        return self._make_rule_config(rules.LVQ21, window=self.window)


@estimator
class LVQ3(OnlineClassifier):
    """Kohonen's LVQ3.

    LVQ2.1, plus a weak attraction when both nearest prototypes have the correct class, which keeps
    them from drifting.

    This is a fine-tuning rule: unless `init` gives prototypes, a short run of OLVQ1 precedes it.
    """

    window: float = _WINDOW
    epsilon: float = parameter(
        allow_reals(0, 1),
        """The fraction of the learning rate that applies when both prototypes have the correct
        class.""",
        default=0.1,
    )

    def _make_config(self) -> OnlineConfig:
        return self._make_rule_config(rules.LVQ3, window=self.window, epsilon=self.epsilon)


@estimator
class DSM(OnlineClassifier):
    """Geva and Sitte's decision surface mapping.

    Only a misclassified row causes an update: the winner is repelled, and the nearest prototype of
    the row's class is attracted. It suits classes that do not overlap.

    This is a fine-tuning rule: unless `init` gives prototypes, a short run of OLVQ1 precedes it.
    """

    def _make_config(self) -> OnlineConfig:
        return self._make_rule_config(rules.DSM)
