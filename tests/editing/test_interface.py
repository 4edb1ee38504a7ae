import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import cross_val_score
lazy import imblearn

import fastlvq
from tests.catalogue import EDITORS, create_seeded
from tests.data import as_column, make_blobs


@pytest.mark.parametrize("editor_class", EDITORS)
def test_fit_resample_preserves_order_index_and_dtypes(editor_class):
    X, y = make_blobs(200, deviation=2)
    index = pd.Index([f"row {number}" for number in range(200, 0, -1)])
    frame = pd.DataFrame({"a": X[:, 0].astype("f4"), "b": (X[:, 1] * 3).astype("i2")}, index)
    frame["c"] = pd.arrays.IntervalArray.from_arrays(X[:, 2], X[:, 2] + 1)
    labels = pd.Series(pd.Categorical(np.array(list("xyz"))[y], list("wxyz")), index, name="kind")
    editor = create_seeded(editor_class)
    rows, kept_labels = editor.fit_resample(frame, labels)
    kept = editor.sample_indices_
    assert (np.diff(kept) > 0).all()
    pd.testing.assert_frame_equal(rows, frame.iloc[kept])
    pd.testing.assert_series_equal(kept_labels, labels.iloc[kept])
    assert editor.kept_per_class_ == {label: (kept_labels == label).sum() for label in "xyz"}
    n_removed = sum(editor.removed_per_class_.values())
    assert n_removed == editor.removed_per_pass_.sum() == 200 - len(kept) > 0


@pytest.mark.parametrize("editor_class", EDITORS)
def test_every_class_keeps_a_row(editor_class):
    _, y = create_seeded(editor_class).fit_resample(as_column(range(7)), np.arange(7) % 2)
    assert set(y) == {0, 1}


@pytest.mark.parametrize("editor_class", EDITORS)
def test_protect_and_min_class_size_limit_removals(editor_class, intervals):
    X, y = make_blobs(300, deviation=3, intervals=intervals)
    editor = create_seeded(editor_class, protect=[1], min_class_size=90).fit(X, y)
    assert editor.removed_per_class_[1] == 0
    assert 90 <= min(editor.kept_per_class_.values()) < 100
    with pytest.raises(ValueError, match="protect holds the label 'one'"):
        editor_class(protect=["one"]).fit(X, y)


def test_separable_classes_condense_to_min_class_size():
    X, y = as_column([*np.linspace(0, 1, 900), *np.linspace(9, 10, 100)]), [0] * 900 + [1] * 100
    assert fastlvq.HartCondensing().fit(X, y).kept_per_class_ == {0: 1, 1: 1}
    assert fastlvq.HartCondensing(min_class_size=20).fit(X, y).kept_per_class_ == {0: 20, 1: 20}


@pytest.mark.parametrize(
    "editor_class",
    [editor_class for editor_class in EDITORS if "n_neighbors" in editor_class().get_params()],
)
def test_too_many_neighbours_raise(editor_class):
    with pytest.raises(ValueError, match="n_neighbors=12 is more than"):
        editor_class(12).fit(*make_blobs(12))


@pytest.mark.imbalanced_learn
@pytest.mark.parametrize("editor_class", EDITORS)
def test_editor_works_in_an_imbalanced_learn_pipeline(editor_class, intervals):
    pipeline = imblearn.pipeline.make_pipeline(
        fastlvq.IntervalScaler(), create_seeded(editor_class), fastlvq.KNNClassifier(1)
    )
    X, y = make_blobs(300, intervals=intervals, deviation=0.5)
    assert cross_val_score(pipeline, X, y).mean() > 0.7
    assert pipeline.fit(X, y)[-1].n_samples_fit_ == len(pipeline[1].sample_indices_)


@pytest.mark.imbalanced_learn
@pytest.mark.parametrize(
    ("editor", "name", "parameters"),
    [
        (
            fastlvq.WilsonEditing(protect=()),
            "EditedNearestNeighbours",
            {"kind_sel": "mode", "sampling_strategy": "all"},
        ),
        (
            fastlvq.WilsonEditing(vote="unanimous", protect="minority"),
            "EditedNearestNeighbours",
            {},
        ),
        (
            fastlvq.RepeatedEditing(vote="unanimous", protect="minority"),
            "RepeatedEditedNearestNeighbours",
            {},
        ),
        (fastlvq.TomekLinks(protect=()), "TomekLinks", {"sampling_strategy": "all"}),
        (fastlvq.TomekLinks(protect="minority"), "TomekLinks", {}),
    ],
)
def test_selection_matches_imbalanced_learn_without_ties(editor, name, parameters):
    reference = getattr(imblearn.under_sampling, name)(**parameters)
    X, y = make_blobs(3000, n_classes=6)
    y = (y == 0).astype(int)
    reference.fit_resample(X, y)
    assert_array_equal(editor.fit(X, y).sample_indices_, np.sort(reference.sample_indices_))
    assert len(editor.sample_indices_) < len(y)


def make_rare_class_data(shift):
    X, y = np.random.default_rng(0).normal(size=(3000, 5)), np.arange(3000) % 100 == 0
    X[y, 0] += shift
    return X, y


@pytest.mark.parametrize(
    "name", ["WilsonEditing", "RepeatedEditing", "AllKNN", "PartitionEditing", "Multiedit", "DROP3"]
)
def test_rare_class_that_would_lose_most_rows_is_restored(name):
    X, y = make_rare_class_data(2)
    editor, unprotected = (
        create_seeded(getattr(fastlvq, name), **parameters).fit(X, y)
        for parameters in ({}, {"protect": ()})
    )
    assert unprotected.kept_per_class_[True] < 15
    assert editor.kept_per_class_[True] == 30
    assert editor.removed_per_pass_.sum() == editor.removed_per_class_[False]


def test_rare_class_that_keeps_most_rows_is_not_restored():
    X, y = make_rare_class_data(8)
    y[1] = True
    assert fastlvq.WilsonEditing().fit(X, y).removed_per_class_[True] == 1
    assert fastlvq.DROP3().fit(X, y).kept_per_class_[True] < 15


def test_neighborhood_cleaning_protects_the_second_rarest_class():
    X, y = make_rare_class_data(1)
    y = y.astype(int)
    y[1:6] = 2
    assert fastlvq.NeighborhoodCleaning(protect="minority").fit(X, y).kept_per_class_[1] < 15
    kept = fastlvq.NeighborhoodCleaning().fit(X, y).kept_per_class_
    assert (kept[1], kept[2]) == (30, 5)


@pytest.mark.imbalanced_learn
def test_editor_works_as_the_sampler_of_balanced_bagging():
    bagging = imblearn.ensemble.BalancedBaggingClassifier
    X, y = make_blobs(300, deviation=1.5)
    model = bagging(n_estimators=3, sampler=fastlvq.WilsonEditing(), random_state=0).fit(X, y)
    assert model.score(X, y) > 0.7
    assert all(len(member[0].sample_indices_) < len(y) for member in model.estimators_)


@pytest.mark.parametrize("editor_class", EDITORS)
def test_cosine_editing_ignores_row_norms(editor_class):
    X, y = make_blobs(200, deviation=2)
    directions = X / np.linalg.norm(X, axis=1, keepdims=True)
    assert_array_equal(
        create_seeded(editor_class, metric="cosine").fit(X, y).sample_indices_,
        create_seeded(editor_class).fit(directions, y).sample_indices_,
    )
    X[7] = 0
    with pytest.raises(ValueError, match="Row 7 of X has zero norm"):
        editor_class(metric="cosine").fit(X, y)
