"""The parameters that estimators of several families share."""

import math
from collections.abc import Mapping
from typing import Any

from fastlvq.cluster.fuzzy import FuzzyConfig
from fastlvq.estimators.declaration import parameter
from fastlvq.model_selection.scaling import PreprocessorFitter
from fastlvq.preprocessing.constraints import (
    FLAG,
    N_JOBS,
    NON_NEGATIVE,
    NONE,
    SEED,
    Constraint,
    allow_integers,
    allow_label_mapping,
    allow_options,
    allow_reals,
)
from fastlvq.preprocessing.scaling import SCALINGS

LEARNING_RATE_CONSTRAINT = allow_reals(0, 1, "(]")

RANDOM_STATE = parameter(
    SEED,
    "The random seed. A given seed gives the same result for any number of threads.",
    default=None,
)
N_JOBS_PARAMETER = parameter(
    N_JOBS,
    """The maximum number of threads; small tasks use fewer. None and -1 mean every core available
    to the process, within ``NUMBA_NUM_THREADS`` and the limits that joblib and threadpoolctl
    set.""",
    default=None,
)
VERBOSE = parameter(FLAG | allow_integers(0), "Whether to show a progress bar.", default=False)
CLASS_WEIGHT = parameter(
    allow_options(None, "balanced") | allow_label_mapping(allow_reals(0, math.inf, "()")),
    'Multiplies the sample weights. "balanced" gives all classes the same total weight.',
    default=None,
)
COSTS_CONSTRAINT = NONE | Constraint(
    lambda v: isinstance(v, Mapping | list | tuple) or hasattr(v, "shape"),
    "a square matrix, or a mapping from (true, predicted) to a cost",
)
COSTS = parameter(
    COSTS_CONSTRAINT,
    """The misclassification costs ``costs[true, predicted]``: a matrix in the order of
    ``classes_``, a pandas frame, or a mapping in which unlisted errors cost 1. ``predict`` then
    gives the class of least expected cost, and the probabilities are unchanged.""",
    default=None,
)

LINEAR_LEARNING_RATE = parameter(
    LEARNING_RATE_CONSTRAINT,
    "The initial learning rate. It decays linearly to 0 over `n_steps`.",
    default=0.03,
)
PER_PROTOTYPE_LEARNING_RATE = parameter(
    LEARNING_RATE_CONSTRAINT,
    """The initial learning rate of each prototype. It decreases when the prototype is attracted,
    and increases when it is repelled.""",
    default=0.3,
)
MIN_LEARNING_RATE = parameter(
    allow_reals(0, 1),
    "The lower bound of the learning rate. Set it to track concept drift in a stream.",
    default=0.0,
)
ONLINE_STEPS = parameter(
    NONE | allow_integers(0),
    "The number of training steps; by default 200 per prototype or 5 per row, whichever is more.",
    default=None,
)

MAX_ITERATIONS = parameter(allow_integers(1), "The maximum number of iterations.", default=300)
TOLERANCE = parameter(
    NON_NEGATIVE,
    """Stop when the sum of the squared shifts of the centres is at most `tol` times the variance of
    the data.""",
    default=1e-4,
)
FUZZIFIER = parameter(
    allow_options("auto") | allow_reals(1, math.inf, "()"),
    """The membership exponent. Near 1, memberships are crisp, as in k-means. Larger values make
    them more uniform, until centres merge. "auto" is 2 if no centres merge at 2, and is otherwise
    reduced towards 1 until none do.""",
    default="auto",
)
ADAPTIVE = parameter(FLAG, "Whether to learn a weight for each feature and cluster.", default=False)


def make_fuzzy_config(estimator: Any) -> FuzzyConfig:
    """Create the fuzzy c-means configuration from the parameters of `estimator`."""
    fuzzifier = None if estimator.fuzzifier == "auto" else float(estimator.fuzzifier)
    return FuzzyConfig(fuzzifier, bool(estimator.adaptive), estimator.tol)


def declare_n_iter_no_change(default: int) -> Any:
    """Declare the parameter ``n_iter_no_change`` of early stopping."""
    description = "Early stopping ends after this many consecutive epochs without improvement."
    return parameter(allow_integers(1), description, default=default)


def declare_scaling(default: str) -> Any:
    """Declare the parameter ``scaling``."""
    return parameter(
        allow_options("auto", "mixed", *SCALINGS),
        """The scaling of numeric features before distances are computed; see docs/tables.md. "auto"
        selects the scaling that separates each class best, or "standard" without labels. "mixed"
        does so only for data with categories, dates or missing values. None keeps the input
        units, as R and imbalanced-learn do.""",
        default=default,
    )


def make_preprocessor_fitter(scaling: str | None, init: Any = "auto") -> PreprocessorFitter:
    """Create the fitter for `scaling`.

    If `scaling` is "auto" or "mixed", explicit prototypes in `init` keep their distance function:
    a fitted model supplies its ``scaling_``, and vectors leave a complete numeric table unscaled.
    """
    if scaling in SCALINGS:
        return PreprocessorFitter(SCALINGS[scaling])
    if hasattr(init, "scaling_"):
        return PreprocessorFitter(SCALINGS[init.scaling_])
    return PreprocessorFitter(keeps_numeric_units=scaling == "mixed" or not isinstance(init, str))


def declare_metric() -> Any:
    """Declare the parameter ``metric`` of neighbour searches."""
    return parameter(
        allow_options("euclidean", "cosine"),
        """The distance between rows. "cosine" is 1 minus the cosine of their angle, and implies
        ``scaling="unit"``. It rejects an all-zero row, which has no direction.""",
        default="euclidean",
    )


def make_metric_preprocessor_fitter(metric: str, scaling: str | None) -> PreprocessorFitter:
    """Create a fitter whose transform makes Euclidean distance rank rows as `metric` does."""
    if metric == "euclidean":
        return make_preprocessor_fitter(scaling)
    if scaling not in ("mixed", "auto", "unit", None):
        raise ValueError(
            f'metric="cosine" normalises each row to unit length, so it is incompatible with '
            f"scaling={scaling!r}. Leave scaling at its default, or scale the columns beforehand."
        )
    return make_preprocessor_fitter("unit")
