"""A fitted model of each kind that the C runtime distinguishes, with raw rows for it."""

from functools import cache

import numpy as np

import fastlvq
from tests.data import make_blobs
from tests.regression.data import make_interval_targets, make_smooth, make_table


def _make_labelled_table(row_count):
    X, y = make_table(row_count)
    return X, np.array(["cheap", "fair", "dear"])[np.digitize(y, y.quantile([0.6, 0.9]))]


def _make_float32_intervals(row_count):
    return make_blobs(row_count, intervals=True, deviation=2, dtype="f4")


_SEED = {"random_state": 0}
KINDS = {
    "online": (lambda: fastlvq.OLVQ1(class_weight={"dear": 9}, **_SEED), _make_labelled_table),
    "relevances": (lambda: fastlvq.IOLVQ(n_prototypes=21, **_SEED), _make_float32_intervals),
    "two winners": (lambda: fastlvq.LVQ3(n_prototypes=9, scaling=None, **_SEED), make_blobs),
    "frozen": (lambda: fastlvq.KMeansClassifier(3, costs={(1, 0): 9}, **_SEED), make_blobs),
    "mixture": (lambda: fastlvq.SoftLVQ(n_prototypes=19, **_SEED), _make_labelled_table),
    "local maps": (lambda: fastlvq.GLVQ("local_matrix", n_prototypes=6, **_SEED), make_blobs),
    "votes": (lambda: fastlvq.KNNClassifier(4, scaling=None), _make_float32_intervals),
    "cosine": (lambda: fastlvq.KNNClassifier(weights="distance", metric="cosine"), make_blobs),
    "tree": (lambda: fastlvq.CART(**_SEED), _make_labelled_table),
    "float32 tree": (lambda: fastlvq.CART(**_SEED), _make_float32_intervals),
    "local mixture": (lambda: fastlvq.SoftLVQRegressor(11, **_SEED), make_table),
    "interval targets": (lambda: fastlvq.SoftLVQRegressor(5, **_SEED), make_interval_targets),
    "neighbor means": (lambda: fastlvq.KNNRegressor(weights="distance"), make_smooth),
    "leaf means": (lambda: fastlvq.CARTRegressor(**_SEED), make_table),
    "quantizer": (lambda: fastlvq.VectorQuantizer(20, **_SEED), _make_labelled_table),
    "fuzzy": (lambda: fastlvq.FuzzyCMeans(4, adaptive=True, **_SEED), _make_float32_intervals),
}


@cache
def fit_kind(name):
    """Return a model fitted on 300 rows, 100 other rows of which some are novel, and targets."""
    make_model, make_data = KINDS[name]
    X, y = make_data(400)
    model = make_model().fit(X[:300], y[:300])
    rows = model.as_rows(X[300:])
    rows[:5, 1] *= 30
    return model, rows, np.asarray(y[300:])
