"""Measurements that run in every environment, so they must not import fastlvq."""

import pickle
import time
from functools import partial

import numpy as np
from sklearn.metrics import log_loss, roc_auc_score


def measure_time(call, budget_seconds=1.5):
    """Return the minimum time of 2 to 30 calls of `call`, and its result.

    Repetition stops when the calls after the first have taken `budget_seconds`.
    """
    time.sleep(0.1)  # OpenMP threads of the previous peer busy-wait briefly
    times = []
    while len(times) < 2 or (sum(times[1:]) < budget_seconds and len(times) < 30):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def compute_mean_auc(y, probabilities):
    """Return the mean over the classes in `y` of the one-vs-rest area under the ROC curve."""
    return np.mean([roc_auc_score(y == label, probabilities[:, label]) for label in np.unique(y)])


def measure_classifier(model, X, y, train, test):
    """Fit `model` on the `train` rows of the frame `X`, and return its metrics on `test`."""
    start = time.process_time()
    model.fit(X.iloc[train], y[train])
    seconds = time.process_time() - start
    probabilities = model.predict_proba(X.iloc[test])
    return {
        "error, %": 100 * np.mean(probabilities.argmax(axis=1) != y[test]),
        "log loss": log_loss(y[test], probabilities),
        "AUC": compute_mean_auc(y[test], probabilities),
        "fit, processor s": seconds,
        "one row, ms": 1e3 * measure_time(partial(model.predict, X.iloc[test[:1]]), 0.02)[0],
        "size, kB": len(pickle.dumps(model)) / 1e3,
    }


def measure_regressor(model, X, y, train, test):
    """Fit `model` on the `train` rows of the frame `X`; return its RMSE and its processor time."""
    start = time.process_time()
    model.fit(X.iloc[train], y[train])
    seconds = time.process_time() - start
    return float(np.sqrt(np.mean(np.square(model.predict(X.iloc[test]) - y[test])))), seconds


def find_text_columns(X):
    """Return the names of the columns of the frame `X` that are not numeric."""
    return X.select_dtypes(exclude="number").columns.tolist()
