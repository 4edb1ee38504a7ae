"""Measure the error, the scores and the processor time of one estimator on one split."""

import contextlib
import inspect
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numba.core import event
from sklearn import config_context
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from fastlvq.kernels.runtime.jit import Array
from fastlvq.preprocessing.continuous import ContinuousTarget
from fastlvq.preprocessing.targets import Target
from fastlvq.preprocessing.validation import take_rows
from fastlvq.study.results import KEY_COLUMNS, MEASURES
from fastlvq.study.splits import Split, StudyData

_COMPILER_LOCK_EVENT = "numba:compiler_lock"


class _CompileTimer(threading.local):
    """A thread's nesting `depth` in the compiler lock, and its total CPU `seconds` inside it."""

    depth, start_time, seconds = 0, 0.0, 0.0


class _CompilerLockListener(event.Listener):
    """Accumulates the time for which each thread holds Numba's compiler lock.

    All threads share one instance, since Numba's list of listeners must not change while any
    thread is being timed.
    """

    def __init__(self) -> None:
        self.timer, self.lock, self.reference_count = _CompileTimer(), threading.Lock(), 0

    def on_start(self, _: Any) -> None:
        if not self.timer.depth:
            self.timer.start_time = time.thread_time()
        self.timer.depth += 1

    def on_end(self, _: Any) -> None:
        if self.timer.depth == 1:
            self.timer.seconds += time.thread_time() - self.timer.start_time
        # A thread that is not timed may have taken the lock before this listener was registered.
        self.timer.depth = max(self.timer.depth - 1, 0)


_LISTENER = _CompilerLockListener()


@contextlib.contextmanager
def open_fit_clock() -> Iterator[Callable[[], float]]:
    """Yield a function that returns this thread's CPU time, excluding Numba's compilation."""
    with _LISTENER.lock:
        if not _LISTENER.reference_count:
            event.register(_COMPILER_LOCK_EVENT, _LISTENER)
        _LISTENER.reference_count += 1
    _LISTENER.timer.depth = 0
    try:
        yield lambda: time.thread_time() - _LISTENER.timer.seconds
    finally:
        with _LISTENER.lock:
            _LISTENER.reference_count -= 1
            if not _LISTENER.reference_count:
                event.unregister(_COMPILER_LOCK_EVENT, _LISTENER)


def as_scorers(scoring: Any) -> dict[str, Any]:
    """Return the scorers by name, from any `scoring` that ``cross_validate`` accepts."""
    if scoring is None:
        return {}
    if isinstance(scoring, list | tuple) and all(isinstance(name, str) for name in scoring):
        scoring = {name: name for name in scoring}
    elif isinstance(scoring, str) or callable(scoring):
        scoring = {scoring if isinstance(scoring, str) else "score": scoring}
    elif not isinstance(scoring, Mapping):
        raise ValueError(
            "scoring must be a scorer, the name of one, a list of names, or a mapping from name to "
            f"scorer; got {scoring!r}."
        )
    if reserved := set(scoring) & {*KEY_COLUMNS, *MEASURES}:
        raise ValueError(
            f"scoring has the name {min(reserved)!r}, which is a reserved column. Rename it."
        )
    return {name: get_scorer(scorer) for name, scorer in scoring.items()}


def _has_fit_parameter(model: Any, name: str) -> bool:
    return name in inspect.signature(model.fit).parameters


def _get_group_parameters(model: Any) -> list[str]:
    """Return the names of the parameters of ``model.fit`` that take groups."""
    if isinstance(model, Pipeline):
        names = []
        for step_name, step in model.steps:
            if hasattr(step, "fit"):
                names += [f"{step_name}__{name}" for name in _get_group_parameters(step)]
            if hasattr(step, "fit_resample"):  # later steps get resampled rows
                break
        return names
    splitter = getattr(model, "cv", None)
    splits_groups = hasattr(splitter, "split") and get_routing_for_object(splitter).consumes(
        "split", ["groups"]
    )
    return ["groups"] if splits_groups or _has_fit_parameter(model, "groups") else []


def _clone_with_seed(estimator: Any, seed: int) -> Any:
    model = clone(estimator)
    unseeded = [
        name
        for name, value in model.get_params().items()
        if name.endswith("random_state") and value is None and "init__" not in name
    ]
    return model.set_params(**dict.fromkeys(unseeded, seed))


def measure_estimator(
    estimator: Any, data: StudyData, split: Split, scorers: dict[str, Any], seed: int
) -> tuple[float, ...]:
    """Fit a clone of `estimator` on `split`, and return its `MEASURES`, then its scores."""
    X, y, dataset = data
    train, validation, test = split
    model, fit_parameters = _clone_with_seed(estimator, seed), {}
    if len(validation) and _has_fit_parameter(model, "X_val"):
        fit_parameters = {"X_val": take_rows(X, validation), "y_val": y[validation]}
    else:
        train = np.sort(np.append(train, validation))
    if dataset.groups is not None:
        fit_parameters |= dict.fromkeys(_get_group_parameters(model), dataset.groups[train])
    X_train = take_rows(X, train)
    # A pipeline rejects ``step__parameter`` names while metadata routing is enabled.
    with config_context(enable_metadata_routing=False), open_fit_clock() as clock:
        start_time = clock()
        model.fit(X_train, y[train], **fit_parameters)
        seconds = clock() - start_time
    X_test = take_rows(X, test)
    errors = _compute_errors(model.predict(X_test), y[test], dataset.target)
    scores = (float(scorer(model, X_test, y[test])) for scorer in scorers.values())
    return *errors, _count_epochs(model), seconds, *scores


def _compute_errors(predictions: Array, y: Array, target: Target | None) -> tuple[float, float]:
    """Return the error, and the error with equal weight for each class or output."""
    if isinstance(target, ContinuousTarget):
        values = target.schema.match_values(y, len(y))
        predictions = np.reshape(predictions, values.shape)
        standardized = target.schema.encode(predictions) - target.schema.encode(values)
        return np.sqrt(np.square(predictions - values).mean()), np.sqrt(
            np.square(standardized).mean()
        )
    is_misclassified, codes = predictions != y, np.unique(y, return_inverse=True)[1]
    return is_misclassified.mean(), float(
        np.mean(np.bincount(codes, is_misclassified) / np.bincount(codes))
    )


def _count_epochs(model: Any) -> float:
    """Return the largest ``n_iter_``, or NaN if it is absent or None, as in RidgeClassifier."""
    last_step = model[-1] if isinstance(model, Pipeline) else model
    counts = getattr(last_step, "n_iter_", None)
    return np.nan if counts is None else float(np.max(counts))
