"""SoftLVQ against gradient boosting, a random forest and logistic regression, on tabular data."""

import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from joblib import parallel_config
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
lazy from interpret.glassbox import ExplainableBoostingClassifier
lazy from lightgbm import LGBMClassifier
lazy from matplotlib.figure import Figure

import fastlvq
from run import ROOT

from ..measurement import find_text_columns, measure_classifier, measure_time
from .harness import (
    ResultRow,
    call_peer,
    print_columns,
    read_fashion,
    read_mixed_tables,
    read_points,
)
from .inputs import make_column_transformer, make_splits

N_SPLITS = 2


def _measure_softlvq(*data):
    return measure_classifier(fastlvq.SoftLVQ(random_state=0), *data)


def _measure_lightgbm(X, *data):
    X = X.astype(dict.fromkeys(find_text_columns(X), "category"))
    X = X.set_axis(range(X.shape[1]), axis=1)
    return measure_classifier(LGBMClassifier(verbose=-1), X, *data)


def _measure_ebm(*data):
    # Its default of 14 bags takes seven times as long. Threads let its time be measured.
    model = ExplainableBoostingClassifier(outer_bags=2, n_jobs=2)
    # It warns about plots of missing values and of classes.
    with parallel_config("threading"), warnings.catch_warnings(action="ignore"):
        return measure_classifier(model, *data)


def _measure_pipeline(classifier, *data):
    return measure_classifier(make_pipeline(make_column_transformer(), clone(classifier)), *data)


# Each takes X, y and the indices of one split, and measures a model with default parameters.
MODELS = {
    "SoftLVQ": _measure_softlvq,
    "CatBoost": partial(call_peer, "catboost", "measure_defaults"),
    "EBM": _measure_ebm,
    "LightGBM": _measure_lightgbm,
    "random forest": partial(_measure_pipeline, RandomForestClassifier(n_jobs=-1, random_state=0)),
    "logistic regression": partial(_measure_pipeline, LogisticRegression(max_iter=1000)),
}


def boosting(data_directory):
    """Compare default parameters on two 70/30 splits of each table. CatBoost makes this slow.

    One row is predicted from a frame. Error is also plotted against size, for the manual.
    """
    fastlvq.SoftLVQ().fit(np.arange(200.0).reshape(100, 2), np.arange(100) % 2)  # compiles
    results = pd.DataFrame(
        {"table": name, "model": model, **measure(X, y, *split)}
        for name, X, y in read_mixed_tables(data_directory)
        for split in make_splits(y, N_SPLITS)
        for model, measure in MODELS.items()
    )
    by_table = results.groupby(["table", "model"], sort=False).mean()
    means = np.exp(np.log(by_table).groupby("model", sort=False).mean())
    means[["error, %", "AUC"]] = by_table.groupby("model")[["error, %", "AUC"]].mean()
    formats = {"error, %": ".1f", "log loss": ".3f", "AUC": ".3f", "fit, processor s": ".2f"}
    formats |= {"one row, ms": ".2f", "size, kB": ",.0f"}
    print_columns({name: (means[name], spec) for name, spec in formats.items()})
    print()
    columns = by_table[["error, %", "AUC"]].unstack(sort=False)
    cells = {
        f"{model} {metric}": (columns[metric, model], formats[metric])
        for metric in ("error, %", "AUC")
        for model in ("SoftLVQ", "CatBoost", "EBM")
    }
    print_columns(cells)
    plot_error_against_size(means, ROOT / "docs/error_and_size.png")


def plot_error_against_size(means, path):
    """Plot each model's mean error against its geometric mean size, and save it to `path`."""
    figure = Figure(figsize=(5.5, 3.4), layout="constrained")
    axes = figure.subplots()
    for (name, row), marker in zip(means.iterrows(), "osD^vP", strict=True):
        axes.scatter(row["size, kB"], row["error, %"], marker=marker, label=name)
    axes.legend()
    axes.set(xscale="log", xlabel="pickled size, kB", ylabel="mean test error, %")
    axes.margins(0.15)
    figure.savefig(path, dpi=110)


def descent_threads(data_directory):
    """Time fits on two threads against the same fits on one."""
    tables = {name: (X, y) for name, X, y in read_mixed_tables(data_directory)}
    letter = read_points(data_directory, "letter")
    for name, data in ("cells", tables["cells"]), ("churn", tables["churn"]), ("letter", letter):
        for estimator_class in fastlvq.SoftLVQ, fastlvq.GLVQ:
            fits = (partial(estimator_class(random_state=0, n_jobs=n).fit, *data) for n in (2, 1))
            yield ResultRow(
                estimator_class.__name__, name, *(measure_time(fit, 0)[0] for fit in fits)
            )


def descent_columns(_):
    """Time SoftLVQ on 50 rows of 20,000 columns, against ten times its time on 2,000."""
    X, y = np.random.default_rng(0).normal(size=(50, 20_000)), np.arange(50) % 2
    model = fastlvq.SoftLVQ(random_state=0)
    seconds_20000, seconds_2000 = (
        measure_time(partial(model.fit, X[:, :n], y), 0)[0] for n in (20_000, 2000)
    )
    yield ResultRow("fit", "50 rows", seconds_20000, 10 * seconds_2000)


def softlvq_fashion(_):
    """Time one default fit on the 60,000 training images of Fashion-MNIST."""
    X, y = read_fashion("train")
    model = fastlvq.SoftLVQ(random_state=0).fit(X[:200], y[:200])  # compiles
    start = time.perf_counter()
    model.fit(X, y)
    seconds, error = time.perf_counter() - start, 1 - model.score(*read_fashion("t10k"))
    print(f"{seconds:.1f} s; {len(model.prototypes_)} prototypes; test error {error:.2%}.")


TABLES = [boosting, descent_threads, descent_columns, softlvq_fashion]
