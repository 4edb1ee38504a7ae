"""SoftLVQ against a random forest, an SVM and k-NN, all with default parameters."""

import pickle
import time
from functools import partial

import numpy as np
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import fastlvq

from ..measurement import measure_time
from .harness import ResultRow, read_datasets, read_points

make_forest = partial(RandomForestClassifier, n_jobs=-1, random_state=0)
MODELS = {
    "SoftLVQ": partial(fastlvq.SoftLVQ, random_state=0),
    "forest": make_forest,
    "SVM": lambda: make_pipeline(StandardScaler(), SVC()),
    "5-NN": lambda: make_pipeline(StandardScaler(), KNeighborsClassifier(n_jobs=-1)),
}
_MAX_SVM_ROWS = 50_000


def _make_splits(y):
    if len(y) > 3000:
        return [train_test_split(np.arange(len(y)), test_size=0.2, stratify=y, random_state=0)]
    splitter_class = StratifiedKFold if np.unique(y, return_counts=True)[1].min() >= 10 else KFold
    return list(splitter_class(10, shuffle=True, random_state=0).split(y, y))


def _measure_model(make_model, X, y, splits):
    """Return the error in %, and the means of fit seconds, predict milliseconds and pickled kB."""
    misclassified, costs = [], []
    for train, test in splits:
        start = time.perf_counter()
        model = make_model().fit(X[train], y[train])
        fit_end = time.perf_counter()
        misclassified.append(model.predict(X[test]) != y[test])
        costs.append(
            (fit_end - start, 1e3 * (time.perf_counter() - fit_end), len(pickle.dumps(model)) / 1e3)
        )
    return 100 * np.concatenate(misclassified).mean(), *np.mean(costs, axis=0)


def accuracy(data_directory):
    """Print in each cell: test error in % / fit in s / predict in ms / pickled size in kB.

    Ten-fold cross-validation, or one 80/20 split above 3,000 rows. The peers receive intervals as
    midpoints and widths, standardised for the SVM and 5-NN.
    """
    fastlvq.SoftLVQ().fit(*datasets.load_digits(return_X_y=True))  # compiles
    print("| data | rows |", " | ".join(MODELS), "|\n|---|---|" + "---|" * len(MODELS))
    errors = []
    for name, X, y in read_datasets(data_directory, "*.csv"):
        X_flat = X if X.ndim == 2 else np.hstack([X.mean(axis=2), np.ptp(X, axis=2)])
        results = {
            model_name: _measure_model(
                make_model, X if model_name == "SoftLVQ" else X_flat, y, _make_splits(y)
            )
            for model_name, make_model in MODELS.items()
            if model_name != "SVM" or len(y) <= _MAX_SVM_ROWS
        }
        cells = [
            "{:.1f} / {:.2f} / {:.1f} / {:,.0f}".format(*results[key])
            if key in results
            else "not run"
            for key in MODELS
        ]
        print(f"| {name} | {len(y):,} |", " | ".join(cells), "|", flush=True)
        errors.append([results["SoftLVQ"][0], results["forest"][0]])
    print("\nMean error: SoftLVQ {:.2f}%, forest {:.2f}%.".format(*np.mean(errors, axis=0)))


def softlvq(data_directory):
    """Time SoftLVQ with 260 prototypes against a 100-tree forest on all cores: letter, 80/20."""
    X, y = read_points(data_directory, "letter")
    ((train, test),) = _make_splits(y)
    models = fastlvq.SoftLVQ(n_prototypes=260, random_state=0), make_forest()
    yield ResultRow(
        "fit",
        "16,000 rows",
        *(measure_time(partial(model.fit, X[train], y[train]), 4)[0] for model in models),
    )
    errors = "errors {:.2%} and {:.2%}".format(
        *(1 - model.score(X[test], y[test]) for model in models)
    )
    yield ResultRow(
        "predict",
        "4,000 rows",
        *(measure_time(partial(model.predict, X[test]))[0] for model in models),
        errors,
    )


TABLES = [softlvq, accuracy]
