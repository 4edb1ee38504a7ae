"""The base class of editors."""

from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils import Tags

from fastlvq.editing.state import EditState
from fastlvq.estimators.base import Estimator
from fastlvq.estimators.declaration import estimator, parameter
from fastlvq.estimators.mixins import ClassesMixin, ScalingMixin
from fastlvq.estimators.parameters import (
    N_JOBS_PARAMETER,
    VERBOSE,
    declare_metric,
    declare_scaling,
    make_metric_preprocessor_fitter,
)
from fastlvq.kernels.runtime.jit import Array
from fastlvq.model_selection.training_data import prepare_labelled_data
from fastlvq.models.selection import RowSelection
from fastlvq.preprocessing.constraints import Constraint, allow_integers, allow_options
from fastlvq.preprocessing.preprocessor import Preprocessor, check_nonzero_rows
from fastlvq.preprocessing.targets import encode_labels
from fastlvq.preprocessing.validation import take_rows

N_NEIGHBORS_DESCRIPTION = "The number of neighbours that vote."
_LABELS_CONSTRAINT = Constraint(
    lambda v: isinstance(v, list | tuple | set | frozenset | np.ndarray), "a list of labels"
)


def declare_protect(default: str | None) -> Any:
    """Declare the parameter ``protect``."""
    return parameter(
        allow_options(None, "rare", "minority") | _LABELS_CONSTRAINT,
        """The classes from which no row is removed. "rare" protects a class that has under a
        quarter of the rows of the largest class and would lose over half of its rows. "minority" is
        the smallest class, or the first if several tie. None or () protects no class, as in the
        published algorithms.""",
        default=default,
    )


@estimator
class Editor(ClassesMixin, ScalingMixin, Estimator[RowSelection]):
    """An estimator that selects rows. Subclasses implement `_edit`, which removes rows."""

    protect: Any = declare_protect("rare")
    min_class_size: int = parameter(
        allow_integers(0),
        "The minimum number of rows to keep of each class. A smaller class is kept whole.",
        default=1,
    )
    metric: Literal["euclidean", "cosine"] = declare_metric()
    scaling: str | None = declare_scaling("auto")
    n_jobs: int | None = N_JOBS_PARAMETER
    verbose: int = VERBOSE

    _estimator_type = "sampler"  # identifies a sampler to imbalanced-learn
    # The ensembles of imbalanced-learn set a ``sampling_strategy`` unless the type is "bypass".
    _sampling_type = "bypass"
    # Whether ``protect="rare"`` protects the smallest class as well.
    _protects_minority = False
    # Whether each row is queried exactly once, so that the progress bar has a known total.
    _searches_once = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "sampler"
        tags.target_tags.required = True
        return tags

    def _edit(self, state: EditState) -> None:
        raise NotImplementedError

    def fit(self, X: Any, y: Any) -> Self:
        """Select the rows, and store their indices in ``sample_indices_``; see `fit_resample`."""
        self._check_parameters()
        data = prepare_labelled_data(
            X, y, make_metric_preprocessor_fitter(self.metric, self.scaling), n_jobs=self.n_jobs
        )
        self._model = self._select_rows(
            data.preprocessor, data.dataset.X, data.dataset.y, data.dataset.classes
        )
        return self

    def _select_rows(
        self,
        preprocessor: Preprocessor,
        X: Any,
        y: Array,
        classes: Array,
        make_state: Callable[..., EditState] = EditState,
    ) -> RowSelection:
        """Run `_edit` on a state from `make_state`, and return the selected rows."""
        class_sizes, is_protected = np.bincount(y), np.zeros(len(classes), bool)
        context = self._make_context()
        protect_mode = self.protect if isinstance(self.protect, str) else None
        if self.metric == "cosine":
            check_nonzero_rows(preprocessor, X, range(len(y)))
        if protect_mode:
            is_protected[class_sizes.argmin()] = (
                protect_mode == "minority" or self._protects_minority
            )
        elif self.protect is not None:
            protected = encode_labels(np.fromiter(self.protect, object), classes, "protect")
            is_protected[protected] = True
        min_class_sizes = np.where(
            is_protected, class_sizes, np.minimum(class_sizes, self.min_class_size)
        )
        total = len(y) if self._searches_once else None
        with context.track_progress(total, "row") as progress_callback:
            state = make_state(
                X,
                y,
                class_sizes,
                min_class_sizes,
                is_protected,
                context,
                progress_callback,
                is_rare_restore_pending=protect_mode == "rare",
            )
            self._edit(state)
        state.restore_rare_classes()
        return state.make_selection(preprocessor, classes)

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Select the rows, and return them.

        Parameters
        ----------
        X : array-like of shape (n, p) or (n, p, 2), or data frame
            Points, intervals (lower bound first), or columns of any type. Values may be missing.
        y : array-like of shape (n,)
            Labels of any sortable type.

        Returns
        -------
        X, y
            The rows that are kept, with the order, container, index and dtypes of the input.
        """
        kept = self.fit(X, y).sample_indices_
        return take_rows(X, kept), take_rows(y, kept)

    @property
    def sample_indices_(self) -> Array:
        """The indices of the rows that were kept, in ascending order."""
        return self._model.kept

    @property
    def kept_per_class_(self) -> dict[Any, int]:
        """The number of rows that were kept, by label."""
        return dict(zip(self.classes_.tolist(), self._model.kept_per_class.tolist(), strict=True))

    @property
    def removed_per_class_(self) -> dict[Any, int]:
        """The number of rows that were removed, by label."""
        counts = self._model.removed_per_class.tolist()
        return dict(zip(self.classes_.tolist(), counts, strict=True))

    @property
    def removed_per_pass_(self) -> Array:
        """The number of rows that each pass removed."""
        return self._model.removed_per_pass
