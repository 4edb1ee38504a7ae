"""The parameters and the methods that classification and regression trees share."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np

from fastlvq.estimators.declaration import estimator, parameter
from fastlvq.estimators.mixins import MixinBase
from fastlvq.estimators.parameters import RANDOM_STATE
from fastlvq.inspection.tree_text import format_tree, make_surrogate_table
from fastlvq.kernels.runtime.jit import Array
from fastlvq.kernels.tree.nodes import GrowthLimits
from fastlvq.model_selection.training_data import TrainingData
from fastlvq.parallel.context import ExecutionContext
from fastlvq.preprocessing.constraints import (
    NONE,
    Constraint,
    allow_integers,
    allow_options,
    allow_reals,
    check_parameter,
)
from fastlvq.preprocessing.preprocessor import Preprocessor
from fastlvq.tree.folds import FoldFactory, make_cv_folds

# The number of standard errors by which the selected tree may exceed the minimum estimated error.
_STANDARD_ERROR_MARGINS = {"1se": 1.0, "min": 0.0, None: None}
_CV_CONSTRAINT = Constraint(
    lambda v: hasattr(v, "get_n_splits") or isinstance(v, list | tuple),
    "a splitter, or a list of (train, test)",
)
_DEFAULT_MAX_SURROGATES = 5


@estimator
class TreeMixin(MixinBase):
    """Mixin for estimators whose model is a `PrunedTree`."""

    selection: Literal["1se", "min"] | None = parameter(
        allow_options(*_STANDARD_ERROR_MARGINS),
        """The subtree to select: the smallest within one standard error of the minimum estimated
        error ("1se"), the one with the minimum ("min"), or the unpruned tree (None).""",
        default="1se",
    )
    cv: Any = parameter(
        allow_integers(2) | _CV_CONSTRAINT,
        """The cross-validation that estimates errors, unless ``fit`` gets ``X_val``. An integer
        gives that many shuffled, stratified folds, which keep groups and duplicate rows
        together.""",
        default=10,
    )
    max_depth: int | None = parameter(
        NONE | allow_integers(0),
        "The maximum number of splits from the root to a leaf.",
        default=None,
    )
    min_samples_split: int = parameter(
        allow_integers(2), "The minimum number of rows required to split a node.", default=5
    )
    min_samples_leaf: int = parameter(
        allow_integers(1), "The minimum number of rows in a leaf.", default=1
    )
    max_surrogates: int | Literal["auto"] = parameter(
        allow_options("auto") | allow_integers(0),
        """The maximum number of surrogates per split, which route rows with a missing value. "auto"
        is 5, or 0 if ``selection`` is None and the training data is numeric with no missing
        values.""",
        default="auto",
    )
    random_state: Any = RANDOM_STATE

    def _plan_growth(
        self, data: TrainingData, y: Any, groups: Any, *, entropy: bool = False
    ) -> tuple[GrowthLimits, list[FoldFactory], float | None, ExecutionContext]:
        """Return the arguments of `train_tree` that follow `data`."""
        context, folds = self._make_context(), []
        if self.selection and data.validation is None:
            folds = make_cv_folds(self.cv, data, y, groups, context.rng)
        limits = GrowthLimits(
            entropy=entropy,
            max_depth=data.dataset.n_rows if self.max_depth is None else int(self.max_depth),
            min_split=int(self.min_samples_split),
            min_leaf=int(self.min_samples_leaf),
            max_surrogates=min(
                self._resolve_max_surrogates(data.preprocessor), data.preprocessor.n_coordinates
            ),
        )
        return limits, folds, _STANDARD_ERROR_MARGINS[self.selection], context

    def _resolve_max_surrogates(self, preprocessor: Preprocessor) -> int:
        if self.max_surrogates != "auto":
            return int(self.max_surrogates)
        # Finding surrogates takes little time relative to cross-validation, but would slow down
        # the unpruned trees (selection=None) of an ensemble.
        skips_surrogates = self.selection is None and not (
            preprocessor.had_missing or preprocessor.schema.non_numeric_features
        )
        return 0 if skips_surrogates else _DEFAULT_MAX_SURROGATES

    def pruned(self, *, alpha: float | None = None, n_leaves: int | None = None) -> Self:
        """Select another subtree of ``pruning_path_``, without refitting.

        Parameters
        ----------
        alpha : float, optional
            Select the subtree that is optimal at this penalty per leaf.
        n_leaves : int, optional
            Select the largest subtree with at most this many leaves. Pass either this or `alpha`.

        Returns
        -------
        estimator
            A copy of this estimator that uses that subtree.
        """
        path = self._model.path
        if (alpha is None) == (n_leaves is None):
            raise ValueError(f"Pass either alpha or n_leaves; got {alpha=} and {n_leaves=}.")
        if alpha is None:
            check_parameter("n_leaves", n_leaves, allow_integers(1))
            index = np.count_nonzero(path.n_leaves <= n_leaves) - 1
        else:
            check_parameter("alpha", alpha, allow_reals(0, math.inf))
            index = np.count_nonzero(self.pruning_path_["alpha"] > alpha)
        pruned = copy.copy(self)
        pruned._model = replace(self._model, alpha=float(path.alpha[index]))
        return pruned

    def apply(self, X: Any) -> Array:
        """Return the leaf that each row of `X` reaches, as an index into ``nodes_``."""
        return self._model.find_leaves(self._validate_table(X), self.n_jobs)

    def to_text(self, names: Sequence[str] | None = None) -> str:
        """Format the selected tree as text, one node per line. Leaves end with an asterisk.

        Parameters
        ----------
        names : sequence of str, optional
            The feature names; by default those of the training data, or x0, x1 and so on.

        Returns
        -------
        str
        """
        return format_tree(self._model, names)

    @property
    def pruning_path_(self) -> dict[str, Array]:
        """A dict of five arrays, with an entry for each subtree, in ascending order of size.

        The keys are "alpha", the minimum penalty per leaf at which the subtree is optimal;
        "n_leaves"; "training_error"; and "estimated_error" and its "standard_error", which are NaN
        if no error was estimated.
        """
        unit = self._model.error_unit
        return {
            name: values if name == "n_leaves" else values * unit
            for name, values in self._model.path._asdict().items()
        }

    @property
    def alpha_(self) -> float:
        """The penalty per leaf of the selected tree; -1 for the unpruned tree."""
        alpha = self._model.alpha
        return alpha if alpha < 0 else alpha * self._model.error_unit

    @property
    def n_leaves_(self) -> int:
        """The number of leaves of the selected tree."""
        return 1 + int(np.count_nonzero(self._model.nodes.children))

    @property
    def surrogates_(self) -> dict[str, Array]:
        """A dict of four arrays, with an entry for each surrogate split of the selected tree.

        The keys are "node"; "rule", the condition that sends a row left; "agreement" with the
        node's split; and "adjusted", the agreement rescaled so that always choosing the larger side
        scores 0.
        """
        return make_surrogate_table(self._model)

    @property
    def feature_importances_(self) -> Array:
        """Each feature's fraction of the total impurity decrease, as a split or a surrogate."""
        return self._model.compute_importances()

    @property
    def n_folds_(self) -> int:
        """The number of cross-validation folds for which a tree was grown."""
        return self._model.n_folds
