"""Compare any classifiers or regressors by the experimental protocol of Silva Filho's thesis."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.base import clone, is_regressor
from sklearn.utils.parallel import Parallel, delayed

from fastlvq.estimators.base import Estimator
from fastlvq.extras import import_optional
from fastlvq.kernels.runtime.jit import Array
from fastlvq.parallel.context import open_progress_bar
from fastlvq.preprocessing.constraints import (
    FLAG,
    N_JOBS,
    allow_integers,
    allow_reals,
    check_parameter,
)
from fastlvq.study.measurement import as_scorers, measure_estimator
from fastlvq.study.results import KEY_COLUMNS, MEASURES, Comparison
from fastlvq.study.splits import StudyData, assign_repeated_folds, split_by_fold, split_by_fraction


def _clone_single_threaded(estimator: Any) -> Any:
    """Return a clone whose fastlvq estimators default to one thread, as splits run in parallel."""
    model = clone(estimator)
    for name, component in {"": model, **model.get_params()}.items():
        is_fastlvq_estimator = isinstance(component, Estimator) and not name.endswith("init")
        if is_fastlvq_estimator and getattr(component, "n_jobs", 1) is None:
            component.set_params(n_jobs=1)
    return model


def _are_regressors(estimators: list[Any]) -> bool:
    kinds = {hasattr(model, "__sklearn_tags__") and is_regressor(model) for model in estimators}
    if len(kinds) > 1:
        raise ValueError("estimators must be all classifiers or all regressors.")
    return kinds.pop()


def _measure_on_generated_data(
    estimators: list[Any],
    scorers: dict[str, Any],
    generator: Callable[..., Any],
    test_size: float,
    has_validation: bool,
    seed: int,
) -> list[tuple[float, ...]]:
    data = StudyData.from_arrays(
        *generator(random_state=seed), is_regression=_are_regressors(estimators)
    )
    split = split_by_fraction(data, test_size, has_validation, seed)
    return [measure_estimator(estimator, data, split, scorers, seed) for estimator in estimators]


def _measure_on_fold(
    estimators: list[Any],
    scorers: dict[str, Any],
    data: StudyData,
    folds: Array,
    fold: int,
    has_validation: bool,
    seed: int,
) -> list[tuple[float, ...]]:
    split = split_by_fold(folds, fold, has_validation)
    return [measure_estimator(estimator, data, split, scorers, seed) for estimator in estimators]


def compare(
    estimators: Mapping[str, Any],
    X: Any = None,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    generator: Callable[..., Any] | None = None,
    n_repeats: int = 10,
    n_folds: int = 10,
    test_size: float = 0.25,
    validation: bool = False,
    random_state: Any = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Comparison:
    """Measure estimators on the same splits, by repeated cross-validation or by Monte Carlo.

    Parameters
    ----------
    estimators : mapping from name to estimator
        Any scikit-learn classifiers or regressors, or pipelines. They are cloned, and seeded unless
        they have a ``random_state``.
    X, y : array-like or data frame, optional
        The data to cross-validate on. Each estimator gets its rows in the same container.
    groups : array-like of shape (n,), optional
        Rows of one group stay on one side of every split, as duplicate rows always do. `groups` is
        also passed to each estimator or pipeline step whose ``fit`` takes it.
    scoring : str, callable, list or mapping, optional
        Any scikit-learn scorers, which are measured beside the error.
    generator : callable, optional
        Instead of data: ``generator(random_state=seed)`` returns a new ``(X, y)``, or
        ``(X, y, groups)``.
    n_repeats : int, default=10
        The number of repetitions of cross-validation, or of generated data sets.
    n_folds : int, default=10
        The number of stratified folds in each repetition.
    test_size : float, default=0.25
        The fraction of a generated data set that is used for testing.
    validation : bool, default=False
        Hold out as many rows as the test set has, as ``X_val`` for estimators whose ``fit`` takes
        it. The others train on those rows too.
    random_state : int, NumPy generator or None, default=None
        One seed gives the same errors, for any `n_jobs` and backend.
    n_jobs : int, optional
        The number of concurrent splits, on threads or on the active joblib backend; by default
        one per core.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    Comparison
        Print it, or read its ``summary``, ``tests`` and ``runs``.
    """
    pandas = import_optional("pandas", "pandas")
    if not (isinstance(estimators, Mapping) and estimators):
        raise ValueError("estimators must map a name to each estimator, as in {'tree': CART()}.")
    if (X is None) == (generator is None):
        raise ValueError("Pass either X and y, or a generator.")
    if generator is not None and groups is not None:
        raise ValueError("groups requires X and y. Let generator return (X, y, groups) instead.")
    check_parameter("validation", validation, FLAG)
    check_parameter("n_repeats", n_repeats, allow_integers(1))
    check_parameter("n_folds", n_folds, allow_integers(3 if validation else 2))
    check_parameter("test_size", test_size, allow_reals(0, 0.5 if validation else 1, "()"))
    check_parameter("n_jobs", n_jobs, N_JOBS)
    scorers = as_scorers(scoring)
    rng, models = np.random.default_rng(random_state), list(estimators.values())
    is_regression = _are_regressors(models)
    if n_jobs != 1:
        models = list(map(_clone_single_threaded, models))

    if generator is not None:
        seeds = rng.integers(2**32, size=n_repeats).tolist()
        overlap = 0.0  # generated data sets share no rows
        tasks = (
            delayed(_measure_on_generated_data)(
                models, scorers, generator, test_size, validation, seed
            )
            for seed in seeds
        )
    else:
        data = StudyData.from_arrays(X, y, groups, is_regression=is_regression)
        folds_by_repeat = assign_repeated_folds(data, n_folds, n_repeats, rng)
        seeds = rng.integers(2**32, size=n_repeats * n_folds).tolist()
        overlap = 1 / (n_folds - 1)  # the ratio of test rows to training rows
        tasks = (
            delayed(_measure_on_fold)(
                models,
                scorers,
                data,
                folds_by_repeat[split // n_folds],
                split % n_folds,
                validation,
                seed,
            )
            for split, seed in enumerate(seeds)
        )
    rows = []
    with open_progress_bar(verbose, "compare", len(seeds), "split") as progress_callback:
        parallel = Parallel(n_jobs or -1, prefer="threads", return_as="generator")
        for split, results in enumerate(parallel(tasks)):
            rows += [
                (split, name, *result) for name, result in zip(estimators, results, strict=True)
            ]
            progress_callback(1)
    return Comparison(
        pandas.DataFrame(rows, columns=[*KEY_COLUMNS, *MEASURES, *scorers]), overlap, is_regression
    )
