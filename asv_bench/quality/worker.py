"""Measure the importable version of fastlvq. Only its public names are used, so any commit runs.

Arguments: the data directory, the CSV file of results, and regular expressions that select the
datasets and the classifiers. Runs that the file already holds are skipped.
"""

import csv
import itertools
import re
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from numba.core.event import install_recorder
from sklearn.base import is_classifier
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from tqdm import tqdm

import fastlvq

from ..measurement import compute_mean_auc
from .datasets import find_datasets, read_dataset
from .report import METRICS, RUN_KEYS, read_results

SEEDS = 0, 1, 2
FOLD_COUNT = 3  # the first fold is the test set


def find_classifiers():
    """Return every public classifier class by name."""
    public = {name: getattr(fastlvq, name) for name in fastlvq.__all__}
    return {
        name: cls for name, cls in public.items() if isinstance(cls, type) and is_classifier(cls())
    }


def split_dataset(dataset, seed):
    """Return the indices of the training and the test rows: stratified, with groups kept whole."""
    splitter = StratifiedKFold if dataset.groups is None else StratifiedGroupKFold
    folds = splitter(FOLD_COUNT, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore"):  # a class may have fewer rows than folds
        return next(folds.split(dataset.y, dataset.y, dataset.groups))


def time_fit(model, X, y, groups):
    """Return the wall-clock seconds of a fit during which no kernel was compiled or loaded."""
    while True:
        with install_recorder("numba:compiler_lock") as compilations:
            start = time.perf_counter()
            model.fit(X, y, groups=groups)
            seconds = time.perf_counter() - start
        if not compilations.buffer:
            return seconds


def compute_metrics(y, predictions, probabilities):
    """Return the error in percent, the log loss, and the mean one-vs-rest AUC of the classes."""
    loss = log_loss(y, probabilities, labels=range(probabilities.shape[1]))
    return 100 * np.mean(predictions != y), loss, compute_mean_auc(y, probabilities)


def measure_run(classifier_class, dataset, seed):
    """Return the `METRICS` of default settings. `seed` sets the split and ``random_state``."""
    (X, y, groups), (train, test) = dataset, split_dataset(dataset, seed)
    rows, model = getattr(X, "iloc", X), classifier_class()
    if "random_state" in model.get_params():
        model.set_params(random_state=seed)
    seconds = time_fit(model, rows[train], y[train], None if groups is None else groups[train])
    probabilities = np.zeros((len(test), y.max() + 1))  # a class may be absent from `train`
    probabilities[:, model.classes_] = model.predict_proba(rows[test])
    return *compute_metrics(y[test], model.predict(rows[test]), probabilities), seconds


def measure_missing_runs(data_directory, results_path, dataset_pattern, classifier_pattern):
    """Append a row to `results_path` for each selected run that it lacks."""
    if not results_path.exists():
        results_path.write_text(",".join([*RUN_KEYS, *METRICS]) + "\n")
    finished, classifiers = set(read_results(results_path).index), find_classifiers()
    paths = find_datasets(data_directory)
    runs = [
        run
        for run in itertools.product(paths, classifiers, SEEDS)
        if re.search(dataset_pattern, run[0])
        and re.search(classifier_pattern, run[1])
        and run not in finished
    ]
    # The file is line-buffered, so that an interrupted benchmark resumes where it stopped.
    with results_path.open("a", buffering=1, newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        for name, dataset_runs in itertools.groupby(tqdm(runs, disable=None), lambda run: run[0]):
            dataset = read_dataset(name, paths[name])
            for run in dataset_runs:
                metrics = measure_run(classifiers[run[1]], dataset, seed=run[2])
                writer.writerow([*run, *(f"{value:.6g}" for value in metrics)])


if __name__ == "__main__":
    measure_missing_runs(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
