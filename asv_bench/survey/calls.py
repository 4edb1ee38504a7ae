"""Every public call, on every input format. Each generator yields a name and a callable."""

import copy
import io
from functools import cache, partial

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
from matplotlib.figure import Figure
from numba import njit
from sklearn.base import is_classifier, is_regressor

import fastlvq
from fastlvq import distributed, kernels, plot

from ..benchmarks.inputs import make_manifold
from ..benchmarks.interfaces import predict_each

N_COORDINATES = 10
INPUT_FORMATS = [
    *("float64", "float32", "missing", "intervals"),
    *("frame", "text frame", "missing frame", "interval frame"),
    *("polars frame", "polars text frame", "polars missing frame"),
]
METHODS = [
    *("predict", "predict_proba", "decision_function", "predict_or_abstain"),
    *("predict_interval", "predict_jacobian", "typicality", "project", "as_rows"),
    *("transform", "inverse_transform", "apply", "kneighbors"),
]
_CATEGORY_NAMES = np.array(["ash", "beech", "cedar", "douglas fir", "elm", "fig", "ginkgo"])
_N_TEXT_COLUMNS, _MISSING_FRACTION = 3, 0.05


@cache
def make_data(input_format, n_rows):
    """Generate the same values in each `input_format`. Frames have string labels."""
    X, y = make_manifold(n_rows, N_COORDINATES)
    if "interval" in input_format:
        X = np.sort(X.reshape(n_rows, -1, 2))
    if "missing" in input_format:
        X = np.where(np.random.default_rng(0).random(X.shape) < _MISSING_FRACTION, np.nan, X)
    if "frame" not in input_format:
        return X.astype("f4" if input_format == "float32" else "f8"), y
    columns = list(
        X.T if X.ndim == 2 else map(pd.arrays.IntervalArray.from_arrays, *X.T, strict=True)
    )
    if "text" in input_format:
        columns[:_N_TEXT_COLUMNS] = map(_to_categories, columns[:_N_TEXT_COLUMNS])
    columns_by_name = {f"v{j}": column for j, column in enumerate(columns)}
    if "polars" in input_format:
        return pl.DataFrame(columns_by_name, nan_to_null=True), pl.Series(_CATEGORY_NAMES[y])
    return pd.DataFrame(columns_by_name), pd.Series(_CATEGORY_NAMES[y])


def _to_categories(values):
    """Bin `values` into equally frequent categories, which keep part of the class information."""
    ranks = values.argsort().argsort()
    return _CATEGORY_NAMES[ranks * len(_CATEGORY_NAMES) // len(values)]


def _make_estimator(name):
    model = getattr(fastlvq, name)()
    return model.set_params(random_state=0) if "random_state" in model.get_params() else model


@njit
def _predict_proba_each(state, X):
    probabilities = np.empty(state.n_classes)
    for x in X:
        kernels.predict_proba_one(state, x, probabilities)
    return probabilities


@njit
def _predict_values_each(state, X):
    values = np.empty(1)
    for x in X:
        kernels.predict_values_one(state, x, values)
    return values


@njit
def _learn_each(state, X, y):
    for row in range(len(X)):
        kernels.learn_one(state, X[row], y[row])


def _partial_fit_copy(model, X, y):
    copy.copy(model).partial_fit(X, y)


def _is_unsupported(model, method, input_format):
    if method == "project":
        return not hasattr(model, "relevance_matrix_")
    return method == "inverse_transform" and "text" in input_format  # encoding discards the strings


def iterate_estimator_calls(name, input_format, n_rows, directory):
    X, y = make_data(input_format, n_rows)
    model = _make_estimator(name)
    if is_regressor(model):
        y = make_data("float64", n_rows)[1].astype(float)
    yield "fit", partial(getattr(model, "fit_resample", model.fit), X, y)
    if not hasattr(model, "n_bounds_"):  # the caller filtered out "fit"
        model.fit(X, y)
    if hasattr(type(model), "feature_importances_"):  # cached after the first access
        yield "fit, feature_importances_", lambda: model.fit(X, y).feature_importances_
    for method in METHODS:
        if hasattr(model, method) and not _is_unsupported(model, method, input_format):
            has_tolerance = is_regressor(model) and method == "predict_or_abstain"
            yield method, partial(getattr(model, method), X, *[1.0] * has_tolerance)
    if hasattr(model, "predict"):
        yield "predict, one row", partial(model.predict, X[:1])
    if hasattr(model, "predict_proba"):
        yield "predict_proba, one row", partial(model.predict_proba, X[:1])
    if hasattr(model, "typicality"):
        yield "typicality, one row", partial(model.typicality, X[:1])
    if hasattr(model, "explain"):
        yield "explain, 100 rows", partial(model.explain, X[:100])
    if hasattr(model, "find_counterfactuals"):
        target_class = model.classes_[0]
        yield (
            "find_counterfactuals, 100 rows",
            partial(model.find_counterfactuals, X[:100], target_class),
        )
    if hasattr(model, "find_exemplars"):
        yield "find_exemplars", partial(model.find_exemplars, X)
    if hasattr(model, "prototype_table"):
        yield "prototype_table", model.prototype_table
    if hasattr(model, "partial_fit"):
        yield "partial_fit", partial(_partial_fit_copy, model, X, y)
        yield "partial_fit, one row", partial(_partial_fit_copy, model, X[:1], y[:1])
    if is_regressor(model) and "frame" not in input_format:
        yield "predict_values_one", partial(_predict_values_each, model.kernel_state(), X)
    if is_classifier(model) and hasattr(model, "kernel_state") and "frame" not in input_format:
        yield "predict_one", partial(predict_each, model.kernel_state(), X)
        yield "predict_proba_one", partial(_predict_proba_each, model.kernel_state(), X)
        if hasattr(model, "partial_fit"):
            class_indices = np.searchsorted(model.classes_, y)
            yield "learn_one", partial(_learn_each, model.kernel_state(), X, class_indices)
    if input_format == "float64":
        fastlvq.save(model, directory / "model.npz")
        yield "save", partial(fastlvq.save, model, directory / "model.npz")
        yield "load", partial(fastlvq.load, directory / "model.npz")
        if hasattr(model, "kernel_state"):
            yield "export_c", partial(fastlvq.export_c, model, directory)


def _render_plot(function, *arguments):
    figure = Figure()
    function(*arguments, ax=figure.subplots())
    figure.savefig(io.BytesIO())


def iterate_function_calls(n_rows, directory):
    (X, y), (intervals, _) = make_data("float64", n_rows), make_data("intervals", n_rows)
    (frame, labels) = make_data("frame", n_rows)
    (interval_frame, _) = make_data("interval frame", n_rows)
    paired = frame.set_axis(
        [f"v{j // 2}_{('min', 'max')[j % 2]}" for j in range(X.shape[1])], axis=1
    )
    yield "as_intervals, array", partial(fastlvq.as_intervals, X, inverted="swap")
    yield "as_intervals, paired columns", partial(fastlvq.as_intervals, paired, inverted="swap")
    yield "as_intervals, interval frame", partial(fastlvq.as_intervals, interval_frame)
    polars_frame = pl.DataFrame({name: paired[name].to_numpy() for name in paired})
    yield "as_intervals, polars", partial(fastlvq.as_intervals, polars_frame, inverted="swap")
    text_frame = pd.DataFrame(
        {"v": [f"[{lower:.6g}, {upper:.6g}]" for lower, upper in intervals[:, 0].tolist()]}
    )
    yield "as_intervals, text", partial(fastlvq.as_intervals, text_frame)

    individuals = frame.iloc[:, :3].assign(key=np.arange(n_rows) // 10, kind=labels, seen=labels)
    aggregate = partial(fastlvq.aggregate, individuals, "key", sets=["seen"], histograms={"v2": 6})
    yield "aggregate", aggregate
    table = aggregate().iloc[np.arange(n_rows) % (n_rows // 10)]
    yield "SymbolicEncoder, symbolic table", partial(fastlvq.SymbolicEncoder().fit_transform, table)

    path = directory / "rows"
    fastlvq.io.write_lvqpak(path, X.round(5), y)
    yield "write_lvqpak", partial(fastlvq.io.write_lvqpak, path, X.round(5), y)
    yield "read_lvqpak", partial(fastlvq.io.read_lvqpak, path)

    model = _make_estimator("IOLVQ").fit(intervals, y)
    tree = _make_estimator("CART").fit(intervals, y)
    yield "plot.regions", partial(_render_plot, plot.regions, model, intervals, y)
    yield "plot.removed", partial(_render_plot, plot.removed, fastlvq.TomekLinks().fit(X, y), X, y)
    yield "plot.relevances", partial(_render_plot, plot.relevances, model)
    yield "plot.validation_curve", partial(_render_plot, plot.validation_curve, model)
    yield "plot.tree", partial(_render_plot, plot.tree, tree)
    yield "plot.pruning_curve", partial(_render_plot, plot.pruning_curve, tree)
    yield "CART.to_text", tree.to_text

    cosine_model = fastlvq.KNNClassifier(scaling="unit")
    yield "KNNClassifier, cosine", lambda: cosine_model.fit(X, y).predict(X)

    yield "find_label_errors", partial(fastlvq.find_label_errors, X, y)

    models = {"LVQ1": fastlvq.LVQ1()}
    yield "study.compare", partial(fastlvq.study.compare, models, X, y, n_repeats=1, n_folds=4)
    blocks = da.from_array(X, (n_rows // 4, -1))
    kmeans_model = _make_estimator("KMeansClassifier").fit(X, y)
    yield (
        "distributed.fit",
        partial(distributed.fit, _make_estimator("KMeansClassifier"), blocks, y),
    )
    yield "distributed.predict", lambda: distributed.predict(kmeans_model, blocks).compute()
    yield "distributed.partial_fit", lambda: distributed.partial_fit(fastlvq.OLVQ1(), blocks, y)
    yield "distributed.edit", partial(distributed.edit, fastlvq.WilsonEditing(), blocks, y)
