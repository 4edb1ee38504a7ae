"""Calibration of probabilities, and novelty detection by typicality."""

from collections import defaultdict
from functools import partial

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, KFold
from sklearn.neighbors import LocalOutlierFactor

import fastlvq

from ..measurement import measure_time
from .harness import (
    MissingRequirementError,
    ResultRow,
    print_markdown_table,
    read_datasets,
    read_mixed_tables,
    read_points,
)

MODEL_NAMES = "SoftLVQ", "IOLVQ", "OLVQ1", "stream", "KNNClassifier"
TRAINING_SIZES = 30, 100, 1000
_MAX_TEST_ROWS, _MIN_TEST_ROWS, _N_CHUNKS = 1000, 50, 3


def create_model(model_name, seed):
    model = getattr(fastlvq, model_name)()
    return model.set_params(random_state=seed) if "random_state" in model.get_params() else model


def _fit_model(model_name, X, y, seed):
    """Fit a classifier with default parameters; "stream" is OLVQ1 with `partial_fit` on chunks."""
    if model_name != "stream":
        return create_model(model_name, seed).fit(X, y)
    model = fastlvq.OLVQ1(random_state=seed)
    for indices in np.array_split(np.arange(len(y)), _N_CHUNKS if len(y) >= 100 else 1):
        model.partial_fit(X.take(indices, axis=0), y[indices])
    return model


def measure_calibration(datasets, model_name, n_rows, seeds):
    """Return, by dataset and seed, confidence minus accuracy and the fraction of atypical rows.

    A test row is atypical if its typicality is below 0.05.
    """
    results = defaultdict(list)
    for dataset_index, (name, X, y) in enumerate(datasets):
        for seed in seeds if len(y) >= n_rows + _MIN_TEST_ROWS else ():
            order = np.random.default_rng([dataset_index, seed]).permutation(len(y))
            train, test = order[:n_rows], order[n_rows : n_rows + _MAX_TEST_ROWS]
            if len(set(y[train])) > 1:
                model = _fit_model(model_name, X.take(train, axis=0), y[train], seed)
                X_test = X.take(test, axis=0)
                mean_confidence = model.predict_proba(X_test).max(axis=1).mean()
                overconfidence = mean_confidence - model.score(X_test, y[test])
                results[name].append((overconfidence, np.mean(model.typicality(X_test) < 0.05)))
    return results


def confidence(data_directory, model_names=MODEL_NAMES, seeds=(0,)):
    """Print mean confidence minus accuracy, and the fraction of rows with typicality below 0.05.

    Both are in %, on test rows, by training set size, and averaged over the real datasets.
    """
    datasets = [*read_datasets(data_directory), *read_mixed_tables(data_directory)]

    def make_row(model_name):
        runs = [
            np.vstack(list(measure_calibration(datasets, model_name, n, seeds).values()))
            for n in TRAINING_SIZES
        ]
        overconfidences, atypical_fractions = 100 * np.array([run.mean(axis=0) for run in runs]).T
        return [
            model_name,
            *(f"{value:+.1f}" for value in overconfidences),
            *(f"{value:.1f}" for value in atypical_fractions),
        ]

    header = [
        f"{metric}, {n:,} rows" for metric in ("overconfidence", "atypical") for n in TRAINING_SIZES
    ]
    print_markdown_table(["model", *header], map(make_row, model_names))


def _leave_class_out(data_directory, n_left_out=3, n_rows=3000):
    """Yield training rows without one class, test rows, and the test mask of that class."""
    for name in ("letter", "optdigits", "satimage"):
        X, y = read_points(data_directory, name)
        rng = np.random.default_rng(0)
        for left_out in rng.permutation(y.max() + 1)[:n_left_out]:
            order = rng.permutation(len(y))
            train, test = order[:n_rows], order[n_rows : n_rows + 2000]
            train = train[y[train] != left_out]
            yield name, X[train], y[train], X[test], y[test] == left_out


_DETECTORS = {
    "IsolationForest": partial(IsolationForest, random_state=0),
    "LocalOutlierFactor": partial(LocalOutlierFactor, novelty=True),
}


def novelty(data_directory, model_names=(*_DETECTORS, *MODEL_NAMES)):
    """Print the ROC AUC for detecting the rows of a class that was left out of training."""
    cases = list(_leave_class_out(data_directory))

    def make_row(model_name):
        aucs = defaultdict(list)
        for name, X, y, X_test, is_novel in cases:
            if model_name in _DETECTORS:
                scores = _DETECTORS[model_name]().fit(X).score_samples(X_test)
            else:
                scores = _fit_model(model_name, X, y, 0).typicality(X_test)
            aucs[name].append(roc_auc_score(is_novel, -scores))
        means = [np.mean(values) for values in aucs.values()]
        return [model_name, *(f"{auc:.3f}" for auc in (*means, np.mean(means)))]

    print_markdown_table(
        ["model", "letter", "optdigits", "satimage", "mean"], map(make_row, model_names)
    )


def typicality(data_directory):
    """Time `typicality` of 2,000 rows against `score_samples` of scikit-learn's detectors."""
    for name, X, y, X_test, _ in _leave_class_out(data_directory, 1):
        for peer_name, make_detector in _DETECTORS.items():
            peer_seconds, _ = measure_time(
                partial(make_detector().fit(X).score_samples, X_test), 0.5
            )
            for model_name in ("IOLVQ", "SoftLVQ"):
                our_seconds, _ = measure_time(
                    partial(_fit_model(model_name, X, y, 0).typicality, X_test), 0.2
                )
                yield ResultRow(
                    f"{model_name} against {peer_name}", name, our_seconds, peer_seconds
                )


def stations(data_directory):
    """Print IOLVQ's error, and the error its probabilities predict, in ten folds of china_temp."""
    if data_directory is None:
        raise MissingRequirementError("--data")
    frame = pd.read_csv(data_directory / "interval" / "china_temp.csv")
    X, y = fastlvq.as_intervals(frame.filter(regex="_(lo|hi)$")), frame["label"].to_numpy()
    station_ids = frame["name"].str.rsplit("_", n=1).str[0].to_numpy()
    by_row = list(KFold(10, shuffle=True, random_state=0).split(X))
    by_station = list(GroupKFold(10).split(X, y, station_ids))

    def make_row(tested_on, folds, uses_groups):
        errors = []
        for train, test in folds:
            groups = station_ids[train] if uses_groups else None
            model = fastlvq.IOLVQ(random_state=0).fit(X[train], y[train], groups=groups)
            confidence = model.predict_proba(X[test]).max(axis=1).mean()
            errors.append([1 - model.score(X[test], y[test]), 1 - confidence])
        means = (f"{100 * mean:.0f}" for mean in np.mean(errors, axis=0))
        return [tested_on, "the station" if uses_groups else "none", *means]

    rows = [
        make_row("other years of known stations", by_row, False),
        make_row("new stations", by_station, False),
        make_row("new stations", by_station, True),
    ]
    print_markdown_table(["tested on", "`groups`", "error, %", "expected error, %"], rows)


TABLES = [confidence, novelty, typicality, stations]
