"""Every public call on valid but extreme input: no crash, no warning, and a finite model."""

import io
import re
from contextlib import contextmanager

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import fastlvq
from fastlvq import distributed, kernels, plot
from fastlvq.estimators.declaration import get_declared_parameters
from tests.catalogue import ESTIMATORS, ONLINE, REGRESSORS
from tests.preprocessing.mixed import TABLE_ESTIMATORS
from tests.strategies import CONTAINERS, draw_extreme_weights, extreme_rows

# The validation errors that such input may raise.
EXPECTED_ERRORS = (
    "only one class|is more than|weight is zero|underflow|without a prototype|coordinates"
)
OPTIONS = {
    "adaptive": [False, True],
    "case": [1, 2, 3, 4],
    "class_weight": [None, None, "balanced"],
    "criterion": ["gini", "entropy"],
    "early_stopping": [False, True],
    "fuzzifier": [1.01, 2, 30],
    "init": ["auto", "random", "knn", "kmeans", "k-means++", "unsupervised"],
    "method": ["minmax", "standard"],
    "metric": ["combined", "local", "matrix", "local_matrix", "relevance", "euclidean"],
    "n_clusters": [1, 2],
    "n_neighbors": [1, 2],
    "n_prototypes": ["auto", "auto", 7],
    "n_steps": [2000],
    "random_state": [0],
    "scaling": ["auto", "auto", "mixed", None, "standard", "minmax", "rank", "blend", "unit"],
    "weights": ["uniform", "distance", "prototype", "class"],
}
METHODS = ["predict", "predict_proba", "decision_function", "transform", "apply", "kneighbors"]
FITTED = ["prototypes_", "relevances_", "memberships_", "offset_", "scale_", "sample_indices_"]
fewer_examples = settings(max_examples=settings().max_examples // 3)
pytestmark = pytest.mark.filterwarnings("ignore:Only .* centres are distinct")
ignore_small_chunk_warning = pytest.mark.filterwarnings("ignore:partial_fit fits the scaling")


@contextmanager
def suppress_expected_errors():
    try:
        yield
    except ValueError as error:
        if not re.search(EXPECTED_ERRORS, str(error)):
            raise


def draw_estimator(cls, rng):
    model = cls()
    for name in sorted(OPTIONS.keys() & model.get_params().keys()):
        allowed = get_declared_parameters(cls)[name].constraint
        values = [value for value in OPTIONS[name] if allowed.is_satisfied_by(value)]
        model.set_params(**{name: values[rng.integers(len(values))]})
    if getattr(model, "n_clusters", None) and hasattr(model, "n_prototypes"):
        model.set_params(n_prototypes="auto")
    return model


def draw_labels(X, rng):
    return rng.permutation(len(X)) % rng.choice([2, 3, 7])


def draw_container(X, rng):
    return CONTAINERS[rng.choice(list(CONTAINERS))](X)


def add_missing_values(X, rng):
    """Return `X`, or a copy with missing values in some cells, or in a whole row and feature."""
    if X.dtype.kind != "f" or rng.random() < 0.5:
        return X
    is_missing = rng.random(X.shape[:2]) < rng.choice([0.05, 0.5])
    if rng.random() < 0.3:
        is_missing[rng.integers(len(X))] = is_missing[:, rng.integers(X.shape[1])] = True
    X = X.copy()
    X[is_missing] = np.nan
    return X


def to_native_floats(X):
    return X.astype("f4" if X.dtype.char == "f" else "f8")


def collect_outputs(model, X):
    outputs = {name: getattr(model, name) for name in FITTED if hasattr(model, name)}
    return outputs | {name: getattr(model, name)(X) for name in METHODS if hasattr(model, name)}


def assert_valid_model(model, X):
    outputs = collect_outputs(model, X)
    for name, values in outputs.items():
        assert np.isfinite(values).all(), name
    if "prototypes_" in outputs and X.ndim == 3:
        assert (np.diff(model.prototypes_) >= 0).all()
    if "predict_proba" in outputs:
        assert_allclose(outputs["predict_proba"].sum(axis=1), 1, rtol=1e-5)
    if hasattr(model, "predict_or_abstain"):
        assert_array_equal(model.predict_or_abstain(X).data, outputs["predict"])
    if hasattr(model, "predict_interval"):
        state, out = model.kernel_state(), np.empty(1)
        for row, x in enumerate(to_native_floats(X)[:8].reshape(-1, X[0].size)):
            if state.allows_missing or not np.isnan(x).any():
                kernels.predict_values_one(state, x, out)
                assert out == outputs["predict"][row]
    elif hasattr(model, "kernel_state"):
        state = model.kernel_state()
        for row, x in enumerate(to_native_floats(X)[:8].reshape(-1, X[0].size)):
            if np.isnan(x).any() and not state.allows_missing:
                assert kernels.try_predict_one(state, x) == -1
            elif hasattr(model, "classes_"):
                probabilities = np.empty(len(model.classes_))
                class_index = kernels.predict_proba_one(state, x, probabilities)
                assert model.classes_[class_index] == outputs["predict"][row]
                assert_allclose(probabilities, outputs["predict_proba"][row], rtol=1e-3)
            else:
                assert kernels.predict_one(state, x) == outputs["predict"][row]
    return outputs


@pytest.mark.slow
@pytest.mark.parametrize("cls", ESTIMATORS)
@fewer_examples
@given(extreme_rows())
def test_fit_is_valid_and_independent_of_the_container(cls, tmp_path_factory, data):
    X, rng = data
    if cls in TABLE_ESTIMATORS + REGRESSORS:
        X = add_missing_values(X, rng)
    model, y, container = draw_estimator(cls, rng), draw_labels(X, rng), draw_container(X, rng)
    takes_weights = "sample_weight" in model.fit.__code__.co_varnames
    options = {"sample_weight": draw_extreme_weights(rng, len(X))} if takes_weights else {}
    with suppress_expected_errors():
        outputs = assert_valid_model(
            model.fit(to_native_floats(X), y, **options), to_native_floats(X)
        )
        path = tmp_path_factory.getbasetemp() / "model"
        fastlvq.save(clone(model).fit(container, y, **options), path)
        np.testing.assert_equal(collect_outputs(fastlvq.load(path), container), outputs)


@given(extreme_rows())
def test_scaler_is_independent_of_the_container(data):
    X, rng = data
    scale = fastlvq.IntervalScaler().fit_transform
    assert_array_equal(scale(draw_container(X, rng)), scale(X))


@pytest.mark.slow
@pytest.mark.parametrize("cls", [*ONLINE, fastlvq.VectorQuantizer])
@ignore_small_chunk_warning
@fewer_examples
@given(extreme_rows())
def test_partial_fit_gives_a_valid_model(cls, data):
    X, rng = data
    X, model, y = add_missing_values(X, rng), draw_estimator(cls, rng), draw_labels(X, rng)
    if hasattr(model, "class_weight"):
        model.set_params(class_weight=None)
    for rows in filter(len, np.array_split(np.arange(len(X)), 3)):
        with suppress_expected_errors():
            weights = draw_extreme_weights(rng, len(rows))
            assert_valid_model(
                model.partial_fit(draw_container(X[rows], rng), y[rows], sample_weight=weights), X
            )


@given(extreme_rows())
def test_conversions_and_files_keep_every_value(tmp_path_factory, data):
    X, rng = data
    container, path = draw_container(X, rng), tmp_path_factory.getbasetemp() / "rows"
    intervals = fastlvq.as_intervals(container, layout="points")
    assert_array_equal(intervals, to_native_floats(X if X.ndim == 3 else np.stack([X, X], axis=2)))
    fastlvq.io.write_lvqpak(path, container, y := draw_labels(X, rng))
    rows, labels = fastlvq.io.read_lvqpak(path)
    assert_array_equal(rows.reshape(X.shape), to_native_floats(X))
    assert_array_equal(labels.astype(int), y)
    scaler = fastlvq.IntervalScaler().fit(container)
    sizes = np.abs(to_native_floats(X)).reshape(len(X), X.shape[1], -1).max(axis=(0, 2))
    errors = (scaler.inverse_transform(scaler.transform(container)) - to_native_floats(X)).reshape(
        len(X), X.shape[1], -1
    )
    assert (np.abs(errors) <= 1e-6 * sizes[:, None] + 1e-44).all()


@fewer_examples
@given(extreme_rows())
def test_aggregated_rows_span_their_group(data):
    X, rng = data
    table = CONTAINERS["frame"](X.reshape(len(X), -1)).assign(
        key=draw_labels(X, rng), kind=draw_labels(X, rng)
    )
    groups = fastlvq.aggregate(table.rename(columns=str), "key", modal=["kind"])
    bounds = fastlvq.as_intervals(groups.drop(columns="kind"))
    group_rows = table[table["key"] == 0].iloc[:, :-2]
    assert_array_equal(bounds[0].T, [group_rows.min(), group_rows.max()])
    encoded = fastlvq.SymbolicEncoder().fit_transform(groups)
    assert 0 <= encoded.min() <= encoded.max() <= 1


@pytest.mark.slow
@ignore_small_chunk_warning
@fewer_examples
@given(extreme_rows())
def test_dask_and_studies_accept_extreme_rows(data):
    X, rng = data
    y, blocks = draw_labels(X, rng), da.from_array(X, (len(X) // 3 + 1, *X.shape[1:]))
    with suppress_expected_errors():
        for cls in (fastlvq.KMeansClassifier, fastlvq.BatchLVQ1):
            model = distributed.fit(cls(max_iter=2, random_state=0), blocks, y)
            assert_array_equal(
                distributed.predict(model, blocks), assert_valid_model(model, X)["predict"]
            )
        assert_valid_model(
            distributed.partial_fit(fastlvq.IOLVQ(random_state=0), blocks, y, random_state=0), X
        )
        for editor in (fastlvq.TomekLinks(), fastlvq.WilsonEditing(1)):
            expected = clone(editor).fit(X, y).sample_indices_
            assert_array_equal(distributed.edit(editor, blocks, y).sample_indices_, expected)
        models = {"tree": fastlvq.CART(), "means": fastlvq.KMeansClassifier()}
        result = fastlvq.study.compare(
            models, draw_container(X, rng), y, n_repeats=1, n_folds=2, random_state=0
        )
        assert result.runs["error"].between(0, 1).all()
        assert "corrected t" in repr(result)


@settings(max_examples=settings().max_examples // 10)
@given(extreme_rows().filter(lambda data: data[0].shape[1] > 1))
def test_every_plot_is_drawn(data):
    X, rng = data
    y, figure = draw_labels(X, rng), Figure()
    axes = figure.subplots(6)
    with suppress_expected_errors():
        model = fastlvq.IOLVQ(random_state=0).fit(X, y)
        tree = fastlvq.CART(random_state=0).fit(X, y)
        plot.regions(model, X, y, ax=axes[0])
        plot.removed(fastlvq.TomekLinks().fit(X, y), X, y, ax=axes[1])
        plot.relevances(model, ax=axes[2])
        if len(model.validation_errors_):
            plot.validation_curve(model, ax=axes[3])
        plot.tree(tree, ax=axes[4])
        plot.pruning_curve(tree, ax=axes[5])
        figure.savefig(picture := io.BytesIO(), dpi=50)
        assert picture.getvalue().startswith(b"\x89PNG")


def test_automatic_size_works_on_three_rows():
    model = fastlvq.LVQ1(random_state=0).fit([[0], [1], [5]], [0, 0, 1], [1, 1, 1e-9])
    assert model.predict([[0], [5]]).tolist() == [0, 1]


def test_relevances_stay_finite_at_a_tiny_variance():
    X = 2e-149 * (1 - np.arange(40)[:, None] % 2 * 2.0**-24)
    model = fastlvq.SoftLVQ(random_state=0).fit(X, y := np.arange(40) % 2)
    assert_array_equal(assert_valid_model(model, X)["predict"], y)
