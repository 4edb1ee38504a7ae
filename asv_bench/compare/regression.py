"""The regressors on tables against CatBoost, and as a surrogate model against a neural network."""

import subprocess
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import fastlvq

from ..measurement import measure_regressor
from .harness import MissingRequirementError, ResultRow, call_peer, print_columns
from .inputs import make_column_transformer

LAYER_SIZES = 9, 64, 64, 9
NETWORK_SOURCE = """
#include <math.h>
static void apply_layer(const double *w, const double *x, double *restrict y, int m, int n) {
    for (int k = 0; k < n; k++) y[k] = w[m * n + k];
    for (int j = 0; j < m; j++) for (int k = 0; k < n; k++) y[k] += x[j] * w[j * n + k];
}
static void activate(double *y) { for (int k = 0; k < 64; k++) y[k] /= 1 + exp(-1.702 * y[k]); }
int model_predict(const double *x, double *out) {
    double a[64], b[64];
    apply_layer(w0, x, a, 9, 64), activate(a), apply_layer(w1, a, b, 64, 64), activate(b);
    apply_layer(w2, b, out, 64, 9);
    return 0;
}
"""
HOST_SOURCE = """
#include <stdio.h>
#include <time.h>
int model_predict(const double *, double *);
static double X[5000][9], out[9];
int main(void) {
    if (fread(X, sizeof X, 1, stdin) != 1) return 1;
    double best = 1e9;
    for (int repeat = 0; repeat < 30; repeat++) {
        const clock_t start = clock();
        for (int row = 0; row < 5000; row++) model_predict(X[row], out);
        const double seconds = (double)(clock() - start) / CLOCKS_PER_SEC / 5000;
        best = seconds < best ? seconds : best;
    }
    printf("%g", best);
}
"""


def regression(data_directory):
    """Print RMSE relative to default CatBoost on two 70/30 splits, and the coverage of 90%."""
    if data_directory is None:
        raise MissingRequirementError("--data")
    rows = []
    for path in sorted((data_directory / "regression").glob("*.csv.gz")):
        frame = pd.read_csv(path)
        X, y = frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy(float)
        for seed in range(2):
            train, test = train_test_split(np.arange(len(y)), test_size=0.3, random_state=seed)
            peer_error, peer_seconds = call_peer(
                "catboost", "measure_regression", X, y, train, test
            )
            models = {
                "SoftLVQRegressor": fastlvq.SoftLVQRegressor(random_state=seed, n_jobs=1),
                "CARTRegressor": fastlvq.CARTRegressor(random_state=seed, n_jobs=1),
                "KNNRegressor": fastlvq.KNNRegressor(n_jobs=1),
                "ridge": make_pipeline(make_column_transformer(), RidgeCV(np.logspace(-6, 4, 21))),
            }
            for name, model in models.items():
                model.fit(X.iloc[train], y[train])  # compiles
                error, seconds = measure_regressor(model, X, y, train, test)
                coverage = np.nan
                if name != "ridge":
                    lower, upper = model.predict_interval(X.iloc[test]).T
                    coverage = np.mean((lower <= y[test]) & (y[test] <= upper))
                table_name = path.name.split(".")[0]
                rows.append(
                    (table_name, name, error / peer_error, peer_seconds / seconds, coverage)
                )
    runs = pd.DataFrame(rows, columns=["table", "model", "RMSE", "speed", "coverage"])
    means = np.exp(np.log(runs[["RMSE", "speed"]]).groupby(runs.model, sort=False).mean())
    by_table = runs.pivot_table("RMSE", "table", "model")
    columns = {
        "RMSE, mean": (means.RMSE, ".2f"),
        "RMSE, median": (by_table.median(), ".2f"),
        "RMSE, worst": (by_table.max(), ".2f"),
        "times less processor time": (means.speed, ".1f"),
        "coverage of 90% intervals": (runs.groupby("model").coverage.mean(), ".1%"),
    }
    print_columns(columns)


def _split_layers(parameters):
    shapes = [(m + 1, n) for m, n in pairwise(LAYER_SIZES)]
    parts = np.split(parameters, np.cumsum([m * n for m, n in shapes])[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def _evaluate_network(parameters, X, Y):
    """Return the log of the mean squared error of a network with GELU, and its gradient."""
    layers, inputs, slopes = _split_layers(parameters), [X], []
    for layer in layers[:-1]:
        sums = inputs[-1] @ layer[:-1] + layer[-1]
        gates = 0.5 + 0.5 * np.tanh(0.851 * sums)
        inputs.append(sums * gates)
        slopes.append(gates + 1.702 * inputs[-1] * (1 - gates))
    errors = inputs[-1] @ layers[-1][:-1] + layers[-1][-1] - Y
    loss, gradients = np.square(errors).mean(), []
    errors *= 2 / (errors.size * loss)
    for layer in layers[::-1]:
        gradients += [errors.sum(axis=0), (inputs.pop().T @ errors).ravel()]
        errors = errors @ layer[:-1].T * slopes.pop() if slopes else None
    return np.log(loss), np.concatenate(gradients[::-1])


def _train_network(X, Y):
    """Return the parameters after 10,000 Adam steps and 3,000 iterations of L-BFGS."""
    rng = np.random.default_rng(0)
    parameters = rng.normal(0, 0.15, 5385)
    first_moment, second_moment = np.zeros((2, len(parameters)))
    for step in range(10_000):
        batch = rng.integers(len(X), size=512)
        _, gradient = _evaluate_network(parameters, X[batch], Y[batch])
        first_moment += 0.1 * (gradient - first_moment)
        second_moment += max(0.001, 1 / (step + 1)) * (gradient**2 - second_moment)
        parameters -= 0.005 * (1 - step / 10_000) * first_moment / (second_moment**0.5 + 1e-12)

    def evaluate(values):  # float32 is twice as fast
        loss, gradient = _evaluate_network(*(array.astype("f4") for array in (values, X, Y)))
        return float(loss), gradient.astype(float)

    options = {"maxiter": 3000, "ftol": 0, "gtol": 0}
    return minimize(evaluate, parameters, jac=True, method="L-BFGS-B", options=options).x


def _time_one_row_in_c(directory, X):
    (directory / "host.c").write_text(HOST_SOURCE)
    command = ["gcc", "-O3", "-march=native", "host.c", "model.c", "-lm"]
    subprocess.run(command, cwd=directory, check=True)
    return float(subprocess.check_output(directory / "a.out", input=X.tobytes()))


def surrogate(data_directory):
    """Time a fit of the ignition data on one thread, and a row in C, against a 64×64 network."""
    if data_directory is None:
        raise MissingRequirementError("--data")
    values = pd.read_csv(data_directory / "simulation" / "ignition.csv.gz").to_numpy()
    train = values[:, 0] < 150
    X, Y = np.hsplit(
        (values - values[train].mean(axis=0))[:, 1:] / values[train, 1:].std(axis=0), 2
    )
    model = fastlvq.SoftLVQRegressor(random_state=0, n_jobs=1)
    model.fit(X[:2000], Y[:2000])  # compiles
    with threadpool_limits(1):
        start = time.process_time()
        model.fit(X[train], Y[train])
        middle = time.process_time()
        parameters = _train_network(X[train], Y[train])
        our_seconds, peer_seconds = middle - start, time.process_time() - middle
    error = np.sqrt(np.square(model.predict(X[~train]) - Y[~train]).mean())
    peer_error = np.exp(_evaluate_network(parameters, X[~train], Y[~train])[0] / 2)
    yield ResultRow(
        "fit", "ignition", our_seconds, peer_seconds, f"RMSE {error:.4f} and {peer_error:.4f}"
    )
    with tempfile.TemporaryDirectory() as name:
        fastlvq.export_c(model, directory := Path(name))
        our_seconds = _time_one_row_in_c(directory, X[~train])
        tables = [
            f"static const double w{index}[] = {{{', '.join(map(str, layer.flat))}}};\n"
            for index, layer in enumerate(_split_layers(parameters))
        ]
        (directory / "model.c").write_text("".join(tables) + NETWORK_SOURCE)
        peer_seconds = _time_one_row_in_c(directory, X[~train])
    yield ResultRow("C", "1,000 rows, one at a time", 1000 * our_seconds, 1000 * peer_seconds)


TABLES = [regression, surrogate]
