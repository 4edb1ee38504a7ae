"""Built-in preprocessing of raw tables, compared with manual preprocessing."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.model_selection import ShuffleSplit, StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fastlvq

from ..benchmarks.inputs import make_clusters, make_manifold
from ..measurement import measure_time
from .harness import ResultRow, call_peer, format_agreement, read_datasets, read_mixed_tables

CLASSIFIERS = [
    getattr(fastlvq, name)
    for name in fastlvq.__all__
    if hasattr(getattr(fastlvq, name), "predict_proba")
    and hasattr(getattr(fastlvq, name), "classes_")
]


def make_column_transformer():
    """One-hot encode categories; impute numeric columns, add missing indicators and standardise."""
    numeric_pipeline = make_pipeline(
        SimpleImputer(strategy="median", add_indicator=True), StandardScaler()
    )
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return ColumnTransformer(
        [("numbers", numeric_pipeline, make_column_selector(dtype_include="number"))],
        remainder=encoder,
    )


def make_seeded(estimator_class, **parameters):
    if "random_state" in estimator_class().get_params():
        parameters["random_state"] = 0
    return estimator_class(**parameters)


def make_unscaled(estimator_class):
    return (
        make_seeded(estimator_class, scaling=None)
        if "scaling" in estimator_class().get_params()
        else make_seeded(estimator_class)
    )


def make_splits(y, n_splits):
    is_stratified = np.unique(y, return_counts=True)[1].min() > 2
    splitter_class = StratifiedShuffleSplit if is_stratified else ShuffleSplit
    return splitter_class(n_splits, test_size=0.3, random_state=0).split(y, y)


def _compute_test_error(model, X, y, train, test):
    return 100 * (
        1 - clone(model).fit(X.take(train, axis=0), y[train]).score(X.take(test, axis=0), y[test])
    )


def mixed_tables(data_directory):
    """Print the mean test error in % on two 70/30 splits of raw and of preprocessed tables."""
    errors = {estimator_class.__name__: [] for estimator_class in CLASSIFIERS}
    for _, X, y in read_mixed_tables(data_directory):
        for train, test in make_splits(y, 2):
            preprocessed = make_column_transformer().fit(X.iloc[train]).transform(X)
            for estimator_class in CLASSIFIERS:
                cases = (
                    (make_seeded(estimator_class), X),
                    (make_unscaled(estimator_class), preprocessed),
                )
                errors[estimator_class.__name__].append(
                    [_compute_test_error(*case, y, train, test) for case in cases]
                )
    means = {name: np.mean(values, axis=0) for name, values in errors.items()}
    print(pd.DataFrame(means, ["raw", "preprocessed"]).T.round(2).to_string())


def scalings(data_directory):
    """Print the test error in % on point and interval datasets, with "auto" and min-max scaling."""
    rows = {}
    for name, X, y in read_datasets(data_directory):
        rows[name] = np.zeros(4)
        splits = list(make_splits(y, 2 if len(y) > 3000 else 10))
        for train, test in splits:
            scaled = fastlvq.IntervalScaler().fit(X[train]).transform(X)
            rows[name] += [
                _compute_test_error(model, X_input, y, train, test) / len(splits)
                for estimator_class in (fastlvq.IOLVQ, fastlvq.LVQ3)
                for model, X_input in (
                    (make_seeded(estimator_class), X),
                    (make_unscaled(estimator_class), scaled),
                )
            ]
    table = pd.DataFrame(rows, ["IOLVQ", "after min-max", "LVQ3", "after min-max"]).T
    table.loc["mean"] = table.mean()
    print(table.round(1).to_string())


def scaling_cost(data_directory):
    """Time a default fit, and prediction on 135×32, with scaling (fastlvq) and without (peer)."""
    for n_rows, n_coordinates in ((10_000, 10), (10_000, 100), (200_000, 10)):
        X, y = make_manifold(n_rows, n_coordinates)
        for estimator_class in (fastlvq.OLVQ1, fastlvq.KMeansClassifier, fastlvq.IOLVQ):
            times = [
                measure_time(partial(model.fit, X, y), 1)[0]
                for model in (make_seeded(estimator_class), make_unscaled(estimator_class))
            ]
            yield ResultRow(
                "fit", f"{estimator_class.__name__}, {n_rows:,}×{n_coordinates}", *times
            )
    for dtype in ("float32", "float64"):
        X, y = make_clusters(500_000, 32, dtype)
        for scaling in ("standard", "rank", "unit"):
            models = [
                make_seeded(fastlvq.OLVQ1, n_prototypes=135, scaling=option).fit(X[:5000], y[:5000])
                for option in (scaling, None)
            ]
            times = [measure_time(partial(model.predict, X), 0.5)[0] for model in models]
            yield ResultRow("predict", f"{scaling}, {dtype}", *times)


def frames(data_directory):
    """Time prediction on frames with text and NaNs, against a ColumnTransformer and CatBoost."""
    for name, X, y in read_mixed_tables(data_directory):
        if name not in ("ames", "chile_vote", "credit", "soybean"):
            continue
        model = make_seeded(fastlvq.OLVQ1).fit(X, y)
        pipeline = make_pipeline(make_column_transformer(), make_unscaled(fastlvq.OLVQ1)).fit(X, y)
        X_large = X.sample(100_000, replace=True, random_state=0)
        (our_seconds, labels), (peer_seconds, peer_labels) = (
            measure_time(partial(estimator.predict, X_large)) for estimator in (model, pipeline)
        )
        yield ResultRow(
            "100,000 rows, ColumnTransformer",
            name,
            our_seconds,
            peer_seconds,
            format_agreement(labels, peer_labels),
        )

        row_index = int(X.isna().any(axis=1).argmax())
        our_seconds = measure_time(partial(model.predict, X.iloc[[row_index]]))[0]
        peer_seconds = call_peer("catboost", "time_one_row", X, y, row_index)
        yield ResultRow("one row, CatBoost", name, our_seconds, peer_seconds)


TABLES = [mixed_tables, scalings, scaling_cost, frames]
