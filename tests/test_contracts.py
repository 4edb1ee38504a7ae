"""The contracts that every estimator keeps."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastlvq
from fastlvq.parallel import row_ranges
from tests.catalogue import (
    CLASSIFIERS,
    CLUSTERERS,
    EDITORS,
    ESTIMATORS,
    NEAREST_PROTOTYPE,
    create_seeded,
)
from tests.data import as_column, load_dataset, make_blobs
from tests.oracles.neighbors import compute_distances
from tests.strategies import tie_prone_datasets


def compute_output(model, X):
    for method in ("predict_proba", "predict_interval", "transform"):
        if hasattr(model, method):
            return getattr(model, method)(X)
    return model.sample_indices_


def get_expected_failures(estimator):
    if isinstance(estimator, fastlvq.CART | fastlvq.CARTRegressor):
        return {}
    if isinstance(estimator, fastlvq.KNNClassifier | fastlvq.SymbolicKNN | fastlvq.KNNRegressor):
        reason = "a weight scales one vote, while repeats take several of the k neighbours"
    else:
        reason = "repeating rows changes the random draws"
    return {
        f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")
    }


# The sparse checks expect four columns from any predict_proba, one for each class of their data.
CHECKED = [cls(4) if cls is fastlvq.FuzzyCMeans else cls() for cls in ESTIMATORS]


@pytest.mark.slow
@parametrize_with_checks(CHECKED, expected_failed_checks=get_expected_failures)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_catalogue_is_complete():
    public = {name for name in fastlvq.__all__ if isinstance(getattr(fastlvq, name), type)}
    assert public == {cls.__name__ for cls in ESTIMATORS}


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_every_parameter_is_documented_and_checked(cls):
    for name in cls().get_params():
        assert re.search(rf"^\s*{name} : ", cls.__doc__, re.MULTILINE), name
        for invalid_value in ("nonsense", np.nan, -1.5):
            with pytest.raises(ValueError, match=f"^{name} must be .*; got"):
                cls(**{name: invalid_value}).fit(*make_blobs())


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_one_seed_gives_one_result_at_any_thread_count(cls, intervals, monkeypatch):
    monkeypatch.setattr(row_ranges, "_MIN_RANGE_COST", 20_000)
    monkeypatch.setattr(row_ranges, "_THREAD_WAKEUP_COST", 1)
    monkeypatch.setattr(row_ranges, "_TASK_PYTHON_COST", 1)
    X, y = make_blobs(1000, 4, intervals=intervals)
    X.setflags(write=False)
    models = [create_seeded(cls) for _ in range(2)]
    if "n_jobs" in cls().get_params():
        models = [create_seeded(cls, n_jobs=n_jobs) for n_jobs in (1, 3)]
    first, second = (model.fit(X, y) for model in models)
    assert_array_equal(
        compute_output(first, X), compute_output(pickle.loads(pickle.dumps(second)), X)
    )


@pytest.mark.parametrize("cls", [fastlvq.IOLVQ, fastlvq.LVQ3])
def test_result_is_independent_of_the_steps_per_kernel_call(cls, monkeypatch):
    X, y = make_blobs(200)
    expected = create_seeded(cls, n_prototypes=20).fit(X, y)
    monkeypatch.setattr("fastlvq.lvq.learner.MAX_RANGE_COST", 80_000)
    assert_array_equal(
        create_seeded(cls, n_prototypes=20).fit(X, y).prototypes_, expected.prototypes_
    )


@given(tie_prone_datasets(max_rows=300))
def test_predictions_follow_the_canonical_distance(data):
    X, y = data
    model = fastlvq.AdaptiveOLVQ(
        n_prototypes=min(len(y), 11), init="random", n_steps=60, scaling=None, random_state=0
    ).fit(X, y)
    d = compute_distances(X, model.prototypes_, model.relevances_)
    assert_array_equal(model.transform(X), d)
    assert_array_equal(model.apply(X), d.argmin(axis=1))
    assert_array_equal(model.predict(X), model.prototype_labels_[d.argmin(axis=1)])
    assert_array_equal(model.predict_proba(X).argmax(axis=1), model.predict(X))


def test_a_tie_goes_to_the_first_prototype_on_every_path():
    model = fastlvq.LVQ1(init=(as_column([0, 2]), ["b", "a"]), n_steps=0).fit(
        as_column([0, 2]), ["b", "a"]
    )
    assert model.predict([[1]]) == "b"
    assert model.predict_proba([[1]]).argmax() == 1
    assert model.decision_function([[1]]) > 0


@pytest.mark.parametrize("cls", CLASSIFIERS)
@pytest.mark.parametrize(
    "labels",
    [
        np.array(["no", "yes"]),
        np.array([7, 3]),
        np.array([False, True]),
        np.array([10, 2], object),
        pd.Categorical(["b", "c"], ["a", "b", "c"]),
    ],
    ids=["text", "non-consecutive", "booleans", "objects", "categorical"],
)
def test_labels_of_any_type_are_predicted(cls, labels):
    X, codes = make_blobs(n_classes=2, deviation=0.3)
    model = create_seeded(cls).fit(X, labels[codes])
    probabilities = model.predict_proba(X)
    assert model.classes_.tolist() == sorted(labels)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(model.classes_[probabilities.argmax(axis=1)], model.predict(X))
    assert np.mean(model.predict(X) == np.asarray(labels[codes])) > 0.9


@pytest.mark.parametrize("cls", CLASSIFIERS)
def test_a_row_of_weight_zero_is_as_if_absent(cls):
    X, y = make_blobs(n_classes=4)
    weights = np.where(y == 3, 0, np.arange(len(y)) % 3)
    has_weight = weights > 0
    absent = create_seeded(cls).fit(X[has_weight], y[has_weight], weights[has_weight])
    probabilities = (
        create_seeded(cls).fit(X, y, weights).predict_proba(X)[:, :3]
    )  # CART keeps the fourth class
    assert_array_equal(probabilities, absent.predict_proba(X))


@pytest.mark.parametrize("cls", [cls for cls in CLASSIFIERS if "Means" not in cls.__name__])
def test_class_weights_move_the_decision_boundary(cls):
    X, y = make_blobs(600, 2, 2, deviation=3)
    unweighted, weighted = (
        create_seeded(cls, class_weight=weight).fit(X, y) for weight in (None, {1: 8})
    )
    assert weighted.predict(X + 0.5).mean() > unweighted.predict(X + 0.5).mean() + 0.05


@pytest.mark.parametrize("cls", CLASSIFIERS)
def test_abstained_rows_have_a_higher_error(cls):
    X, y = make_blobs(2000, deviation=1.5)
    model = create_seeded(cls).fit(X[:1000], y[:1000])
    predictions = model.predict_or_abstain(X[1000:], 0.7)
    is_correct = model.predict(X[1000:]) == y[1000:]
    assert_array_equal(predictions.data, model.predict(X[1000:]))
    assert is_correct[~predictions.mask].mean() > is_correct[predictions.mask].mean() + 0.1


@pytest.mark.parametrize("cls", CLASSIFIERS)
@pytest.mark.parametrize("name", ["fish", "city_temperature"])
def test_defaults_fit_tiny_sets_with_every_class(cls, name):
    X, y = load_dataset(name)
    model = create_seeded(cls).fit(X, y)
    assert set(getattr(model, "prototype_labels_", model.classes_)) == set(y)
    assert model.score(X, y) > 0.4


@pytest.mark.filterwarnings("ignore:Only 1 of the 8 centres")
@pytest.mark.parametrize("cls", CLASSIFIERS + CLUSTERERS + EDITORS)
def test_equal_rows_give_a_finite_model(cls, intervals):
    X = np.ones((40, 2, 2) if intervals else (40, 2))
    assert np.isfinite(compute_output(create_seeded(cls).fit(X, np.arange(40) % 2), X)).all()


def test_pipelines_and_searches_take_intervals():
    X, y = make_blobs(200, intervals=True, deviation=0.5)
    pipeline = make_pipeline(fastlvq.IntervalScaler(), fastlvq.IOLVQ(random_state=0))
    assert GridSearchCV(pipeline, {"iolvq__case": [1, 4]}, cv=3).fit(X, y).best_score_ > 0.9


def test_a_frame_of_intervals_equals_its_array():
    X, y = make_blobs(intervals=True)
    frame = pd.DataFrame(
        {name: pd.arrays.IntervalArray.from_arrays(*X[:, j].T) for j, name in enumerate("abc")}
    )
    model = create_seeded(fastlvq.IOLVQ).fit(frame, y)
    assert_array_equal(model.predict_proba(frame), clone(model).fit(X, y).predict_proba(X))
    assert model.feature_names_in_.tolist() == list("abc")
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[list("cba")])


@pytest.mark.parametrize("n_rows", [50, 30_000])
@pytest.mark.parametrize(
    ("dtypes", "computed"),
    [
        ("f4 f4 i1", "f4"),
        ("f4 f8 i8", "f8"),
        ("Float64 Int64 bool", "f8"),
        ("object object Sparse[int]", "f8"),
        ("Float32 Sparse[float32] f4", "f4"),
    ],
)
def test_a_frame_of_any_numbers_equals_its_array(n_rows, dtypes, computed):
    X = np.random.default_rng(0).integers(0, [100, 100, 2], (n_rows, 3))
    frame = pd.DataFrame(X).astype(dict(enumerate(dtypes.split())))
    model = fastlvq.LVQ1(n_prototypes=2, n_steps=0)
    assert_array_equal(model.fit(frame, X[:, 2]).as_rows(frame), X.astype(computed), strict=True)
    frame.iloc[n_rows - 1, 0] = None
    rows = model.fit(frame, X[:, 2]).as_rows(frame)
    assert np.argwhere(np.isnan(rows)).tolist() == [[n_rows - 1, 0]]


def test_scaling_that_overflows_raises():
    scaler = fastlvq.IntervalScaler().fit(np.array([[0], [1e-30]], "f4"))
    with pytest.raises(ValueError, match="outside the training range that it overflows float32"):
        scaler.transform(np.array([[1e14]], "f4"))


def make_intervals_with(value):
    X, _ = make_blobs(intervals=True)
    X[7, 1, 0] = value
    return X


@pytest.mark.parametrize("cls", ESTIMATORS)
@pytest.mark.parametrize(
    ("X", "message"),
    [
        (make_intervals_with(-np.inf), "infinity, first in row 7, feature 1"),
        (make_intervals_with(-1e200), "overflow float64, first in row 7, feature 1.*Rescale"),
        (make_intervals_with(-1e20).astype("f4"), "overflow float32.*fit in float64"),
        (make_intervals_with(99), "1 inverted.*row 7, feature 1.*swap"),
        (np.zeros((120, 3, 3)), r"shape \(120, 3, 3\).*\(n, p, 2\)"),
        (np.zeros(120), "Reshape your data"),
        (sparse.csr_array((120, 2**22)), "sparse matrix.*limit.*TruncatedSVD"),
    ],
)
def test_invalid_rows_raise_and_leave_the_model_unchanged(cls, X, message):
    valid, y = make_blobs(p=2)
    model = create_seeded(cls).fit(valid, y)
    before = compute_output(model, valid)
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(X, y)
    assert_array_equal(compute_output(model, valid), before)


@pytest.mark.parametrize("cls", CLASSIFIERS + EDITORS)
@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1] * 120, "only one class"),
        ([0, 1] * 59, "120 rows, but 118 labels"),
        ([0, 1, np.nan] * 40, "contains NaN"),
        (np.array(["a", "b", None] * 40), "some are missing"),
        (np.linspace(0, 1, 120), "regression target"),
    ],
)
def test_invalid_labels_raise(cls, y, message):
    model = cls()
    with pytest.raises(ValueError, match=message):
        model.fit(make_blobs()[0], y)
    assert vars(model) == vars(cls())


def test_data_whose_squares_underflow_raises():
    X, y = make_blobs()
    with pytest.raises(ValueError, match=r"underflow in float64\. Rescale"):
        fastlvq.IOLVQ().fit(X * 1e-170, y)


@pytest.mark.parametrize("cls", CLASSIFIERS + CLUSTERERS)
def test_predict_checks_its_rows(cls):
    (points, y), (intervals, _) = make_blobs(), make_blobs(intervals=True)
    with pytest.raises(ValueError, match=r"holds points.*fitted on intervals.*as_intervals"):
        cls().fit(intervals, y).predict(intervals.reshape(-1, 6))
    with pytest.raises(ValueError, match=r"holds intervals.*fitted on points"):
        cls().fit(points, y).predict(intervals)
    many = np.tile(points, (1000, 1))
    many[100_000, 2] = 1e39
    with pytest.raises(ValueError, match="overflow float32, first in row 100000, feature 2"):
        cls().fit(points.astype("f4"), y).predict(many)


@pytest.mark.parametrize("cls", NEAREST_PROTOTYPE)
def test_validation_rows_are_checked(cls):
    X, y = make_blobs()
    with pytest.raises(ValueError, match="both or neither"):
        cls().fit(X, y, X_val=X)
    with pytest.raises(ValueError, match="y_val holds the label 3"):
        cls().fit(X, y, X_val=X, y_val=y + 1)
