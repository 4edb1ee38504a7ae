"""Latency of single-row prediction."""

import ctypes
import shutil
import subprocess
import tempfile

import numpy as np
from numba import njit
from sklearn.neighbors import NearestCentroid

import fastlvq
from fastlvq.kernels import predict_one

from ..benchmarks.inputs import make_clusters
from ..measurement import measure_time
from .harness import MissingRequirementError, ResultRow, format_agreement

N_ROWS = 100_000


@njit
def _predict_with_kernel(state, X, predictions):
    for row in range(len(X)):
        predictions[row] = predict_one(state, X[row])


@njit
def _predict_inline(vectors, labels, X, predictions):
    for row in range(len(X)):
        winner, min_distance = 0, np.inf
        for m in range(len(vectors)):
            distance = 0.0
            for j in range(X.shape[1]):
                distance += (X[row, j] - vectors[m, j]) ** 2
            if distance < min_distance:
                winner, min_distance = m, distance
        predictions[row] = labels[winner]


def _time_exported_c(model, X, predictions):
    if not shutil.which("gcc"):
        raise MissingRequirementError("gcc")
    with tempfile.TemporaryDirectory() as directory:
        fastlvq.export_c(model, directory)
        subprocess.run(
            ["gcc", "-O2", "-march=native", "-shared", "-fPIC", "model.c", "-o", "model.so"],
            cwd=directory,
            check=True,
        )
        predict_batch = ctypes.CDLL(f"{directory}/model.so").model_predict_batch
    return measure_time(
        lambda: predict_batch(X.ctypes, ctypes.c_size_t(len(X)), predictions.ctypes)
    )[0]


def _compare_compiled_loops(n_prototypes, n_coordinates):
    X, y = make_clusters(N_ROWS, n_coordinates)
    model = fastlvq.LVQ1(init=(X[:n_prototypes], y[:n_prototypes]), n_steps=0).fit(
        X[:n_prototypes], y[:n_prototypes]
    )
    state = model.kernel_state()
    (kernel_labels, inline_labels, c_labels) = np.empty((3, N_ROWS), np.intc)
    inline_seconds, _ = measure_time(
        lambda: _predict_inline(X[:n_prototypes], y[:n_prototypes], X, inline_labels)
    )
    kernel_seconds, _ = measure_time(lambda: _predict_with_kernel(state, X, kernel_labels))
    yield ResultRow(
        "predict_one",
        f"{n_prototypes}×{n_coordinates}",
        kernel_seconds,
        inline_seconds,
        format_agreement(kernel_labels, inline_labels),
    )
    c_seconds = _time_exported_c(model, X, c_labels)
    yield ResultRow(
        "exported C",
        f"{n_prototypes}×{n_coordinates}",
        c_seconds,
        inline_seconds,
        format_agreement(c_labels, inline_labels),
    )
    yield ResultRow(
        "C against predict_one",
        f"{n_prototypes}×{n_coordinates}",
        c_seconds,
        kernel_seconds,
        format_agreement(c_labels, kernel_labels),
    )


def one_row(_):
    """Time 100,000 calls against a plain inlined `@njit` loop.

    From Python, 1,000 calls against `NearestCentroid`. The C is built by `gcc -O2 -march=native`.
    """
    yield from _compare_compiled_loops(28, 4)
    yield from _compare_compiled_loops(135, 32)
    X, y = make_clusters(1000, 32)
    models = fastlvq.OLVQ1(n_prototypes=135).fit(X, y), NearestCentroid().fit(X, y)
    times = (
        measure_time(lambda model=model: [model.predict(row) for row in X[:, None]])[0]
        for model in models
    )
    yield ResultRow("Python", "135×32", *times)


TABLES = [one_row]
