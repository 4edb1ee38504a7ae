"""SoftLVQ and GLVQ, which learn prototypes and a metric by gradient descent on one loss."""

import math
from dataclasses import replace
from typing import Any

from fastlvq.cluster.initializers import Initializer
from fastlvq.estimators.declaration import estimator, parameter
from fastlvq.estimators.parameters import LEARNING_RATE_CONSTRAINT, declare_n_iter_no_change
from fastlvq.estimators.prototype_classifier import PrototypeClassifier
from fastlvq.gradient.parameter_groups import MetricForm
from fastlvq.gradient.run import GradientConfig
from fastlvq.gradient.trainers import GLVQTrainer, SoftLVQTrainer
from fastlvq.kernels.gradient.losses import Loss
from fastlvq.kernels.runtime.jit import Array
from fastlvq.model_selection.scaling import PreprocessorFitter
from fastlvq.model_selection.training_data import TrainingData
from fastlvq.models.classifiers import ClassifierModel, MixtureModel, NearestPrototypeModel
from fastlvq.preprocessing.constraints import FLAG, NONE, allow_integers, allow_options, allow_reals
from fastlvq.preprocessing.scaling import BLEND, SCALINGS

_METRIC_FORMS = {
    "euclidean": MetricForm(),
    "relevance": MetricForm(shared_relevances=True),
    "local": MetricForm(shared_relevances=True, local_relevances=True),
    "matrix": MetricForm(shared_relevances=True, shared_map=True, keeps_coordinates=False),
    "combined": MetricForm(shared_relevances=True, local_relevances=True, shared_map=True),
    "local_matrix": MetricForm(local_maps=True),
}
# SoftLVQ uses these scalings as given. It derives every other one from `BLEND`.
_FIXED_SCALINGS = None, "standard", "minmax", "rank"

# The next three constants were tuned with those of `gradient.parameter_groups`.
# The maximum rank of the linear map if `n_components` is None.
_GLVQ_MAX_RANK, _SOFTLVQ_MAX_RANK = 32, 20
# SoftLVQ samples the loss derivatives whose magnitude is below this value; see `Loss`.
_SLOPE_QUANTUM = 0.02


def _declare_learning_rate(default: float) -> Any:
    return parameter(
        LEARNING_RATE_CONSTRAINT,
        "The initial learning rate of Adam. It decays linearly to 0 over `n_steps`.",
        default=default,
    )


def _declare_noise(default: float) -> Any:
    description = "The scale of the noise added to training rows, which smooths class boundaries."
    return parameter(allow_reals(0, 10), description, default=default)


@estimator
class _GradientClassifier[AnyClassifier: ClassifierModel[Any]](PrototypeClassifier[AnyClassifier]):
    """A prototype classifier that learns all its parameters from one loss."""

    n_components: int | None = parameter(
        NONE | allow_integers(1),
        """The rank of the linear map; by default the number of coordinates, up to 32 for GLVQ and
        20 for SoftLVQ.""",
        default=None,
    )
    n_steps: int | None = parameter(
        NONE | allow_integers(0),
        """The number of rows presented in a run, rounded up to whole batches. By default 20 per
        training row for GLVQ and 40 for SoftLVQ, but more on small data and fewer on large
        data.""",
        default=None,
    )
    n_iter_no_change: int = declare_n_iter_no_change(4)

    def _make_config(self, data: TrainingData, loss: Loss, max_rank: int) -> GradientConfig:
        form, n_coordinates = _METRIC_FORMS[self.metric], data.dataset.X.shape[1]
        rank = int(self.n_components or min(n_coordinates, max_rank)) if form.has_map else 0
        if rank > n_coordinates:
            raise ValueError(
                f"n_components must be an integer from 1 to the {n_coordinates} coordinates "
                f"(n_features={data.preprocessor.schema.n_features}); got {self.n_components}."
            )
        return GradientConfig(
            form, rank, loss, float(self.learning_rate), float(self.noise), self.n_steps
        )

    @property
    def components_(self) -> Array:
        """The linear map, (rank, n_coordinates), or one per prototype, (M, rank, n_coordinates).

        It exists only if `metric` has a matrix. It applies to coordinates in input units, at the
        centre of the data.
        """
        if not (isinstance(self._model, MixtureModel) and self._model.codebook.has_map):
            raise AttributeError(
                "components_ exists only for a metric with a matrix, such as metric='matrix'."
            )
        return self._model.codebook.compute_components(self._model.preprocessor)


@estimator
class SoftLVQ(_GradientClassifier[MixtureModel]):
    """Prototypes, their offsets and their metric, all fitted to the likelihood of the labels.

    Each prototype gives a row the likelihood ``2 ** -(distance + offset)``. The prediction is the
    class with the highest total, which need not be that of the nearest prototype. The features need
    no prior scaling.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> SoftLVQ(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    metric: str = parameter(
        allow_options("combined", "local", "matrix", "relevance", "euclidean"),
        """The learnt parameters of the distance: relevances per prototype ("local"), a shared
        linear map ("matrix"), both ("combined"), one vector of relevances ("relevance"), or only a
        common scale ("euclidean").""",
        default="combined",
        kw_only=False,
    )
    scaling: str | None = parameter(
        allow_options("auto", "mixed", *SCALINGS),
        """The model learns the scale of each feature, so this sets only the shape of its transform:
        linear for None, "standard" and "minmax", by "rank", or a "blend" of the two. By default the
        transform is initialized to that blend, and the metrics "combined" and "local" then learn
        it. "unit" first normalises each row to unit length.""",
        default="auto",
    )
    learning_rate: float = _declare_learning_rate(0.07)
    noise: float = _declare_noise(1.0)
    early_stopping: bool = parameter(
        FLAG,
        """Keep the state with the lowest log loss on ``X_val`` or, without it, on held-out rows. A
        final run on all rows stops at the same epoch, unless the held-out rows are too few to
        matter.""",
        default=True,
    )

    def _make_preprocessor_fitter(self) -> PreprocessorFitter:
        if self.scaling == "unit":
            return PreprocessorFitter(
                BLEND._replace(name="unit", is_normalized=True), weighs_dates=False
            )
        return PreprocessorFitter(
            SCALINGS[self.scaling] if self.scaling in _FIXED_SCALINGS else BLEND, weighs_dates=False
        )

    def _make_trainer(self, data: TrainingData, initializer: Initializer) -> SoftLVQTrainer:
        loss = Loss(steepness=0.0, quantum=_SLOPE_QUANTUM)  # steepness 0 selects the log loss
        config = self._make_config(data, loss, _SOFTLVQ_MAX_RANK)
        is_scaling_automatic = self.scaling not in (*_FIXED_SCALINGS, "blend")
        config = replace(
            config, learns_transform=is_scaling_automatic and config.form.local_relevances
        )
        n_steps = config.choose_step_count(data.dataset.n_rows)
        return SoftLVQTrainer(initializer, config, data.preprocessor, n_steps)

    @property
    def offsets_(self) -> Array:
        """The offset added to each prototype's distances. A lower one gives a higher likelihood."""
        return self._model.codebook.metric.offsets


@estimator
class GLVQ(_GradientClassifier[MixtureModel | NearestPrototypeModel]):
    """Sato and Yamada's generalised LVQ, and its relevance and matrix variants.

    It minimises a sigmoid of ``(d+ - d-) / (d+ + d-)``, where d+ and d- are the distances to the
    nearest prototypes of the correct class and of another class. It predicts the class of the
    nearest prototype.
    """

    metric: str = parameter(
        allow_options("euclidean", "relevance", "local", "matrix", "local_matrix"),
        "The variant; in order, GLVQ, GRLVQ, LGRLVQ, GMLVQ or LGMLVQ.",
        default="euclidean",
        kw_only=False,
    )
    steepness: float = parameter(
        allow_reals(0, 80, "(]"),
        """The sigmoid is ``1 / (1 + exp(-steepness * x))``. With a high value, only rows near the
        decision boundary contribute to the gradient.""",
        default=4.0,
    )
    learning_rate: float = _declare_learning_rate(0.03)
    noise: float = _declare_noise(0.0)

    def _make_trainer(self, data: TrainingData, initializer: Initializer) -> GLVQTrainer:
        # The sigmoid of `Loss` has base 2, and that of the parameter `steepness` has base e.
        loss = Loss(steepness=float(self.steepness) / math.log(2), quantum=0.0)
        config = self._make_config(data, loss, _GLVQ_MAX_RANK)
        n_steps = config.choose_step_count(data.dataset.n_rows)
        return GLVQTrainer(initializer, config, data.preprocessor, n_steps)
