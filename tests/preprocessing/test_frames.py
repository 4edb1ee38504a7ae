"""Frames with every column type as input to every estimator."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from polars.testing import assert_frame_equal
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder

import fastlvq
from fastlvq import IOLVQ, KNNClassifier
from fastlvq.preprocessing.validation import take_rows
from tests.catalogue import EDITORS, create_seeded
from tests.data import make_blobs
from tests.preprocessing.mixed import (
    LIBRARIES,
    SIZES,
    TABLE_CLASSIFIERS,
    TABLE_ESTIMATORS,
    get_library_name,
    make_frame,
    make_mixed_cells,
    make_mixed_frame,
)
from tests.test_contracts import compute_output

parametrize_library = pytest.mark.parametrize("library", LIBRARIES, ids=get_library_name)


@pytest.mark.parametrize("estimator_class", TABLE_CLASSIFIERS)
def test_accuracy_on_mixed_frame_with_missing_values(estimator_class):
    model = create_seeded(estimator_class).fit(*make_mixed_frame())
    # The best single column has an accuracy of 78%.
    assert model.score(*make_mixed_frame(n_rows=600, seed=1)) > (
        0.8 if estimator_class is fastlvq.CART else 0.88
    )


@pytest.mark.parametrize("estimator_class", TABLE_ESTIMATORS)
def test_pandas_and_polars_give_equal_models(estimator_class):
    (pandas_frame, y), (polars_frame, _) = (make_mixed_frame(library) for library in LIBRARIES)
    pandas_model = create_seeded(estimator_class).fit(pandas_frame, y)
    polars_model = create_seeded(estimator_class).fit(polars_frame, pl.Series(y))
    assert pandas_model.categories_ == polars_model.categories_
    assert_array_equal(
        compute_output(pandas_model, polars_frame), compute_output(polars_model, pandas_frame)
    )


@parametrize_library
@pytest.mark.parametrize("names", ["income count member", "income colour shop size member", ""])
@pytest.mark.parametrize("missing_fraction", [0, 0.1])
def test_conversion_is_independent_of_row_count(library, names, missing_fraction):
    frame, y = make_mixed_frame(library, missing_fraction=missing_fraction)
    frame = frame[names.split()] if names else frame
    model = create_seeded(IOLVQ).fit(frame, y)
    rows, probabilities = model.as_rows(frame), model.predict_proba(frame)
    for n_rows in (1, 50, 30_000):
        indices = np.arange(n_rows) * 7 % len(y)
        assert_array_equal(model.as_rows(take_rows(frame, indices)), rows[indices])
        assert_array_equal(model.predict_proba(take_rows(frame, indices)), probabilities[indices])


@pytest.mark.parametrize("estimator_class", TABLE_CLASSIFIERS)
@pytest.mark.parametrize("name", ["income", "colour", "size", "member", "day", "wait"])
def test_missingness_is_used_as_predictor(estimator_class, name):
    cells = make_mixed_cells(missing_fraction=0)[0][name]
    y = np.arange(len(cells)) % 2
    frame = make_frame(
        {name: [None if is_missing else cell for cell, is_missing in zip(cells, y, strict=True)]},
        pd,
    )
    assert create_seeded(estimator_class).fit(frame, y).score(frame, y) > 0.95


@parametrize_library
@pytest.mark.parametrize("estimator_class", TABLE_CLASSIFIERS)
@pytest.mark.parametrize("missing_fraction", [0, 0.1])
def test_unseen_category_is_treated_as_missing(estimator_class, library, missing_fraction):
    cells, y = make_mixed_cells(missing_fraction=missing_fraction)
    model = create_seeded(estimator_class).fit(make_frame(cells, library), y)
    unseen, missing = (
        library.DataFrame(cells | {name: [cell] * len(y) for name in ("colour", "shop", "size")})
        for cell in ("new", None)
    )
    with pytest.warns(UserWarning, match="holds values such as 'new' that training lacked"):
        assert_array_equal(model.predict_proba(unseen), model.predict_proba(missing))


@parametrize_library
@pytest.mark.parametrize("estimator_class", TABLE_CLASSIFIERS)
def test_identifier_column_is_not_stored_or_used(estimator_class, library):
    def make_frame_with_ids(seed):
        cells, y = make_mixed_cells(seed=seed)
        return make_frame(cells | {"id": [f"{seed}-{i}" for i in range(len(y))]}, library), y

    with pytest.warns(UserWarning, match="'id' holds values such as '0-0'.*Drop the column"):
        model = create_seeded(estimator_class).fit(*make_frame_with_ids(0))
    baseline = create_seeded(estimator_class).fit(*make_mixed_frame(library))
    assert model.categories_["id"] == []
    assert (
        model.score(*make_frame_with_ids(1))
        > baseline.score(*make_mixed_frame(library, seed=1)) - 0.04
    )


def test_rare_categories_are_pooled_into_one_indicator():
    towns = ["big"] * 4000 + [f"village {i % 300}" for i in range(900)]
    frame, y = pd.DataFrame({"town": towns}), np.arange(4900) >= 4000
    model = KNNClassifier().fit(frame, y)
    assert model._model.preprocessor.get_output_names()[:2] == ["town=big", "town is rare"]
    assert model.score(frame, y) == 1


@pytest.mark.parametrize("codes", [[1, 2, 1000], [2**60, 2**60 + 1, 2**60 + 2]])
def test_integer_categories_are_equidistant(codes):
    frame = pd.DataFrame({"code": pd.Categorical(codes * 2), "other": 0.5})
    model = KNNClassifier(6).fit(frame, [0, 1, 2] * 2)
    distances, _ = model.kneighbors(frame[:3])
    assert model.categories_ == {"code": codes}
    assert (distances[:, :2] == 0).all()
    assert len(np.unique(distances[:, 2:])) == 1
    assert distances.max() > 0


@parametrize_library
def test_ordered_categories_preserve_order(library):
    frame = make_frame({"size": SIZES}, library)
    model = KNNClassifier(3).fit(frame, [0, 1, 2])
    assert model.categories_ == {"size": SIZES}
    assert model.kneighbors(frame)[1][[0, 2]].tolist() == [[0, 1, 2], [2, 1, 0]]


@pytest.mark.parametrize("estimator_class", TABLE_CLASSIFIERS)
def test_interval_columns_combine_with_categorical_columns(estimator_class):
    X, y = make_blobs(240, 2, intervals=True, deviation=0.3)
    X[::9, 0] = np.nan
    frame = pd.DataFrame(
        {name: pd.arrays.IntervalArray.from_arrays(*X[:, j].T) for j, name in enumerate("ab")}
    )
    frame["colour"] = np.array(["red", "green", "blue"])[y]
    model = create_seeded(estimator_class).fit(frame, y)
    if hasattr(model, "as_rows"):
        assert_array_equal(model.as_rows(frame)[:, :2], X)
    assert model.score(frame, y) > 0.95


@pytest.mark.parametrize("estimator_class", TABLE_CLASSIFIERS)
@pytest.mark.parametrize(
    "labels", [[0, 1, 2], [0.5, 1.5, 2.5], [("a", 0), ("a", 1), ("b", 0)], ["a", 1, 2]]
)
def test_reordered_columns_raise_for_any_label_type(estimator_class, labels):
    X, y = make_blobs()
    frame = (
        pd.DataFrame(X).assign(text=np.array(list("uvw"))[y]).iloc[:, 1:].set_axis(labels, axis=1)
    )
    model = create_seeded(estimator_class).fit(frame, y)
    assert model.score(frame, y) > 0.9
    with pytest.raises(ValueError, match=r"at a different index.*same order"):
        model.predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize("estimator_class", TABLE_ESTIMATORS)
def test_sparse_input_matches_dense_input(estimator_class):
    frame, y = make_mixed_frame(missing_fraction=0)
    X = OneHotEncoder().fit_transform(frame[["colour", "shop", "count"]])
    expected = compute_output(create_seeded(estimator_class).fit(X.toarray(), y), X.toarray())
    assert_array_equal(
        compute_output(create_seeded(estimator_class).fit(X, y), X.tocoo()), expected
    )
    with pytest.raises(ValueError, match=r"sparse matrix.*268,435,456 cells.*TruncatedSVD"):
        estimator_class().fit(sparse.csr_array((240, 2**21)), y)


@pytest.mark.parametrize("estimator_class", TABLE_ESTIMATORS)
def test_masked_cell_is_treated_as_missing(estimator_class):
    X, y = make_blobs()
    mask = np.random.default_rng(0).random(X.shape) < 0.1
    masked = np.ma.array(np.where(mask, -999, X), mask=mask)
    with_nan = np.where(mask, np.nan, X)
    assert_array_equal(
        compute_output(create_seeded(estimator_class).fit(masked, y), masked),
        compute_output(create_seeded(estimator_class).fit(with_nan, y), with_nan),
    )


@pytest.mark.parametrize("estimator_class", EDITORS)
def test_editors_preserve_container_index_and_dtypes(estimator_class):
    frame, y = make_mixed_frame()
    y[::10] = 0
    frame.index = [f"row {i // 2}" for i in range(len(y))]
    labels, editor = pd.Series(y, frame.index, "category", "target"), create_seeded(estimator_class)
    rows, kept_labels = editor.fit_resample(frame, labels)
    kept = editor.sample_indices_
    assert len(kept) < len(y)
    pd.testing.assert_frame_equal(rows, frame.iloc[kept])
    pd.testing.assert_series_equal(kept_labels, labels.iloc[kept])
    frame = make_mixed_frame(pl)[0]
    rows, kept_labels = editor.fit_resample(frame, pl.Series("target", y))
    assert_frame_equal(rows, frame[kept])
    assert kept_labels.equals(pl.Series("target", y[kept]), check_names=True)
    matrix = sparse.csc_array(make_blobs(240)[0])
    rows = editor.fit_resample(matrix, y)[0]
    assert rows.format == "csc"
    assert_array_equal(rows.toarray(), matrix.toarray()[editor.sample_indices_])


@parametrize_library
@pytest.mark.parametrize("estimator_class", [IOLVQ, fastlvq.SoftLVQ, fastlvq.CART])
def test_large_frame_is_converted_in_bounded_memory(library, estimator_class):
    X, y = make_blobs(500, 30)
    cells = {f"x{j}": column for j, column in enumerate(X.T)}
    frame = library.DataFrame(cells | {"colour": np.array(["red", "green", "blue"])[y]})
    model = create_seeded(estimator_class, n_jobs=1).fit(frame, y)
    large = take_rows(frame, np.arange(600_000) % 500)
    expected = model.predict(frame)
    tracemalloc.start()
    try:
        predictions = model.predict(large)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_array_equal(predictions.reshape(-1, 500), np.tile(expected, (1200, 1)))
    assert peak < 600_000 * 31 * 8 / 3


def test_study_errors_are_independent_of_container():
    def compute_errors(X, y):
        models = {"lvq": IOLVQ(), "tree": fastlvq.CART()}
        options = {"n_repeats": 1, "n_folds": 3, "validation": True, "random_state": 0}
        return fastlvq.study.compare(models, X, y, **options).runs["error"].tolist()

    assert compute_errors(*make_mixed_frame(pd)) == compute_errors(*make_mixed_frame(pl))
    X, y = make_blobs()
    assert (
        compute_errors(X, y)
        == compute_errors(sparse.coo_array(X), y)
        == compute_errors(X.tolist(), y.tolist())
    )
