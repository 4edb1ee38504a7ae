"""Prediction quality of k-NN, of the editors and of the ranking of label errors."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsClassifier, LocalOutlierFactor
from sklearn.preprocessing import StandardScaler
lazy from cleanlab.rank import get_label_quality_scores

import fastlvq

from ..measurement import measure_time
from .harness import ResultRow, print_columns, read_datasets, read_mixed_tables, read_points
from .inputs import make_seeded

EDITORS = [
    *("WilsonEditing", "RepeatedEditing", "AllKNN", "NeighborhoodCleaning", "TomekLinks"),
    *("PartitionEditing", "Multiedit", "HartCondensing", "ReducedNN", "FastCondensing"),
    *("DROP3", "OneSidedSelection"),
]
DATASET_NAMES = ["banana", "letter", "optdigits", "phoneme", "satimage"]
MAX_ROWS = 6000


def _read_shuffled_points(data_directory, name):
    X, y = read_points(data_directory, name)
    order = np.random.default_rng(0).permutation(len(y))[:MAX_ROWS]
    return X[order], y[order]


def knn_confidence(data_directory):
    """Print confidence minus accuracy, and the fraction of rows with typicality below 0.05.

    Both are in %, and averaged over all datasets and 3 seeds.
    """
    records = []
    for name, X, y in [*read_datasets(data_directory), *read_mixed_tables(data_directory)]:
        for size, seed in [(size, seed) for size in (30, 100, 1000) for seed in range(3)]:
            order = np.random.default_rng(seed).permutation(len(y))
            train, test = order[:size], order[size : size + 500]
            if len(test) < 20 or len(set(y[train])) < 2:
                continue
            X_test = X.take(test, axis=0)
            for estimator_class in (fastlvq.KNNClassifier, fastlvq.SymbolicKNN):
                model = estimator_class().fit(X.take(train, axis=0), y[train])
                accuracy = model.score(X_test, y[test])
                records.append(
                    {
                        "model": estimator_class.__name__,
                        "rows": size,
                        "dataset": name,
                        "probabilities": model.predict_proba(X_test).max(axis=1).mean() - accuracy,
                        "vote_shares": model.vote_shares(X_test).max(axis=1).mean() - accuracy,
                        "atypical": np.mean(model.typicality(X_test) < 0.05),
                    }
                )
    by_dataset = 100 * pd.DataFrame(records).groupby(["model", "rows", "dataset"]).mean()
    by_dataset["absolute, by dataset"] = by_dataset["probabilities"].abs()
    print(by_dataset.groupby(["model", "rows"]).mean().round(1).to_string())


def _score_with_typicality(X, y, X_test):
    return fastlvq.KNNClassifier().fit(X, y).typicality(X_test)


def _score_with_isolation_forest(X, y, X_test):
    return IsolationForest(random_state=0).fit(X).score_samples(X_test)


def _score_with_lof(X, y, X_test):
    return LocalOutlierFactor(novelty=True, n_jobs=-1).fit(X).score_samples(X_test)


def knn_novelty(data_directory, timer=measure_time):
    """Time fit and scoring with a class left out of training. Results: ROC AUC, ours first."""
    for name in ("letter", "optdigits", "satimage"):
        X, y = _read_shuffled_points(data_directory, name)
        is_training, results = np.arange(len(y)) % 3 > 0, []
        for left_out in range(3):
            train_mask = is_training & (y != left_out)
            for method in (_score_with_typicality, _score_with_isolation_forest, _score_with_lof):
                seconds, scores = timer(
                    partial(method, X[train_mask], y[train_mask], X[~is_training]), 0
                )
                results.append((seconds, roc_auc_score(y[~is_training] != left_out, scores)))
        our_result, *peers = np.reshape(results, (-1, 3, 2)).mean(axis=0)
        for peer_name, peer_result in zip(
            ("IsolationForest", "LocalOutlierFactor"), peers, strict=True
        ):
            yield ResultRow(
                peer_name,
                name,
                our_result[0],
                peer_result[0],
                f"{our_result[1]:.3f} and {peer_result[1]:.3f}",
            )


def add_label_noise(y, noise_fraction=0.1):
    """Return `y` with about `noise_fraction` of its labels changed at random."""
    rng, n_classes = np.random.default_rng(2), y.max() + 1
    return (
        y + (rng.random(len(y)) < noise_fraction) * rng.integers(1, n_classes, len(y))
    ) % n_classes


def _score_with_cleanlab(classifier, X, y):
    return -get_label_quality_scores(y, cross_val_predict(classifier, X, y, method="predict_proba"))


def label_errors(data_directory, timer=measure_time):
    """Time against cleanlab on 5-fold probabilities, with 10% of the labels changed.

    Results: average precision, ours first.
    """
    peers = {
        "logistic": LogisticRegression(max_iter=300),
        "10-NN": KNeighborsClassifier(10, weights="distance", n_jobs=-1),
    }
    for name in DATASET_NAMES:
        X, y_true = _read_shuffled_points(data_directory, name)
        X, y = StandardScaler().fit_transform(X), add_label_noise(y_true)
        our_seconds, result = timer(partial(fastlvq.find_label_errors, X, y, scaling=None), 0)
        for peer_name, classifier in peers.items():
            peer_seconds, scores = timer(partial(_score_with_cleanlab, classifier, X, y), 0)
            precisions = [
                average_precision_score(y != y_true, values) for values in (result.scores, scores)
            ]
            yield ResultRow(
                peer_name,
                name,
                our_seconds,
                peer_seconds,
                f"{precisions[0]:.3f} and {precisions[1]:.3f}",
            )


def editors(data_directory, timer=measure_time):
    """Print rows kept, test errors and time: means over five datasets, with 70% of each edited."""
    records = []
    for name in DATASET_NAMES:
        X, y = _read_shuffled_points(data_directory, name)
        n_train = int(0.7 * len(y))
        for editor in ["none", *EDITORS]:
            seconds, kept = 0, (X[:n_train], y[:n_train])
            if editor != "none":
                seconds, kept = timer(
                    partial(
                        make_seeded(getattr(fastlvq, editor), scaling=None).fit_resample, *kept
                    ),
                    0,
                )
            errors = [
                1
                - fastlvq.KNNClassifier(k, scaling=None).fit(*kept).score(X[n_train:], y[n_train:])
                for k in (1, 3)
            ]
            records.append(
                [editor, *(100 * np.array([len(kept[1]) / n_train, *errors])), 1e3 * seconds]
            )
    columns = ["editor", "kept, %", "1-NN error, %", "3-NN error, %", "time, ms"]
    table = pd.DataFrame(records, columns=columns).groupby("editor", sort=False).mean()
    print_columns({name: (table[name], ".1f") for name in table})


TABLES = [knn_confidence, knn_novelty, label_errors, editors]
