"""Tests on a real cluster of two worker processes, on the loopback address."""

import os
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import fastlvq
from fastlvq import distributed
from fastlvq.distributed import labelled, shards
from tests.catalogue import create_seeded, get_fitted_attributes
from tests.data import make_blobs
from tests.preprocessing.test_categories import make_level_table
from tests.preprocessing.test_dates import make_year_table
from tests.processes import run_python

pytestmark = [
    pytest.mark.integration,
    pytest.mark.filterwarnings(
        "ignore::ResourceWarning",
        "ignore::pytest.PytestUnraisableExceptionWarning",
    ),
]
CHUNKS = (0, 301, 1, 0, 650, 48)


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def to_dask_array(X):
    """Return `X` in uneven and empty chunks, which also split the columns."""
    return da.from_array(X, (CHUNKS, 2, *X.shape[2:]))


@pytest.fixture
def threaded_scheduler():
    """Use the threaded scheduler, for tests that do not depend on serialization."""
    with dask.config.set(scheduler="threads"):
        yield


def shrink_sample(monkeypatch, n_rows=100):
    monkeypatch.setattr(labelled, "_SAMPLE_ROWS", n_rows)
    monkeypatch.setattr(labelled, "_SAMPLE_ROWS_PER_CLASS", 5)


def make_mixed_table():
    """Return numeric, text, categorical and date columns with missing values, and text labels."""
    X, y = make_blobs(1000, deviation=2)
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({
        "length": X[:, 0] * 1000,
        "width": X[:, 1],
        "town": np.array(["Ely", "Rye", "Wye", "Ayr"])[(y + rng.integers(2, size=1000))],
        "ward": pd.Categorical(np.array(["x", "y", "z"])[np.arange(1000) // 400]),
        "day": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(99, size=1000) + 30 * y, "D"),
    })  # fmt: skip
    return frame.mask(rng.random(frame.shape) < 0.05), pd.Series(np.array(list("abc"))[y])


def to_dask_frame(table):
    """Return `table` as a Dask frame or series, in uneven and empty partitions."""
    stops = np.cumsum(CHUNKS)
    parts = [
        dask.delayed(table[stop - size : stop]) for size, stop in zip(CHUNKS, stops, strict=True)
    ]
    return dd.from_delayed(parts, meta=table[:0])


@pytest.fixture(params=["pandas", "polars", "dask", "masked", "named"])
def tables(request, monkeypatch):
    """Return ``X`` and ``y`` for `distributed`, and the same for a local call."""
    monkeypatch.setattr(shards, "_LOCAL_SHARD_ROWS", 400)
    frame, y = make_mixed_table()
    if request.param == "dask":
        return (to_dask_frame(frame), dd.from_pandas(y, 3)), (frame, y)
    if request.param == "masked":
        X = frame[["length", "width"]].to_numpy()
        masked = np.ma.MaskedArray(np.nan_to_num(X, nan=-9999), np.isnan(X))
        return (da.from_array(masked, (CHUNKS, 1), asarray=False), to_dask_frame(y)), (X, y)
    if request.param == "named":
        lows = frame[["length", "width"]].fillna(0)
        frame = fastlvq.as_intervals(lows.add_suffix("_min").join((lows + 1).add_suffix("_max")))
    if request.param == "polars":
        frame, y = pl.from_pandas(frame), pl.from_pandas(y)
    return (frame, y), (frame, y)


def test_fit_predict_and_edit_match_local_results_on_tables(tables):
    distributed_data, (X, y) = tables
    model = create_seeded(fastlvq.KMeansClassifier, n_clusters=3, max_iter=2)
    local = clone(model).fit(X, y)
    distributed.fit(model, *distributed_data)
    assert model.scaling_ == local.scaling_ is not None
    assert model.categories_ == local.categories_
    assert_array_equal(model.classes_, local.classes_)
    assert_allclose(model.prototypes_, local.prototypes_)
    for method in ("predict", "predict_proba"):
        lazy = distributed.predict(model, distributed_data[0], method)
        expected = getattr(model, method)(X)
        assert (lazy.dtype, lazy.shape[1:]) == (expected.dtype, expected.shape[1:])
        assert_array_equal(lazy.compute(), expected, strict=True)
    for editor in (fastlvq.WilsonEditing(min_class_size=320), fastlvq.TomekLinks(scaling="rank")):
        edited = distributed.edit(clone(editor), *distributed_data)
        np.testing.assert_equal(
            get_fitted_attributes(edited), get_fitted_attributes(editor.fit(X, y))
        )


def test_partial_fit_on_tables_matches_local_accuracy(tables, threaded_scheduler):
    distributed_data, (X, y) = tables
    model = create_seeded(fastlvq.OLVQ1, scaling="minmax")
    distributed.partial_fit(model, *distributed_data, random_state=0)
    local = clone(model).partial_fit(X, y)
    assert (model.scaling_, model.categories_) == ("minmax", local.categories_)
    assert model.score(X, y) > local.score(X, y) - 0.05
    n_steps = model.n_steps_
    assert distributed.partial_fit(model, *distributed_data).n_steps_ == n_steps + 1000


def test_given_prototypes_use_the_preprocessor_of_all_shards(threaded_scheduler):
    frame, y = make_mixed_table()
    model = fastlvq.OLVQ1(init=(frame[::50], y[::50]), scaling="standard")
    rng, chunks = np.random.default_rng(0), np.split(np.arange(1000), [301, 302, 952])
    order = np.concatenate([chunks[index] for index in rng.permutation(4)])[rng.permutation(1000)]
    local = clone(model).partial_fit(frame.iloc[order], y[order])
    distributed.partial_fit(model, to_dask_frame(frame), y, random_state=0)
    assert_allclose(model.prototypes_, local.prototypes_)
    # Each shard lacks some wards, and one has a single row.
    unmixed = distributed.partial_fit(clone(model), to_dask_frame(frame), y, n_mixed=1)
    assert_array_equal(unmixed.as_rows(frame), local.as_rows(frame))
    assert unmixed.n_steps_ == 1000


def test_numeric_categories_may_differ_between_partitions(threaded_scheduler):
    X, y = make_blobs(1000)
    frame = pd.DataFrame({"x": X[:, 0], "ward": np.arange(1000) // 400})
    lazy = dd.from_pandas(frame, 4).astype({"ward": "category"})
    model = distributed.fit(create_seeded(fastlvq.KMeansClassifier), lazy, y)
    assert model.categories_ == {"ward": [0, 1, 2]}


@pytest.mark.parametrize("form", ["array", "masked", "frame", "polars", "blank"])
def test_single_missing_value_enables_editor_scaling(form, threaded_scheduler, monkeypatch):
    shrink_sample(monkeypatch, 30)
    X, y = make_blobs(1000)
    X[:, 0] *= 1000
    editor = fastlvq.WilsonEditing(scaling="mixed")
    assert distributed.edit(editor, to_dask_array(X), y).scaling_ is None
    X[777, 1] = np.nan
    frame = pd.DataFrame(X).add_prefix("x")
    table = {
        "array": lambda: to_dask_array(X),
        "masked": lambda: da.ma.masked_array(
            to_dask_array(np.nan_to_num(X)), to_dask_array(np.isnan(X))
        ),
        "frame": lambda: to_dask_frame(frame),
        "polars": lambda: pl.DataFrame(X),  # NaN is not null there
        "blank": lambda: frame.map(lambda cell: "" if np.isnan(cell) else str(cell)),
    }[form]()
    assert distributed.edit(editor, table, y).scaling_ is not None


@pytest.mark.parametrize(
    "editor", [fastlvq.WilsonEditing(scaling=None), fastlvq.TomekLinks(scaling=None)], ids=repr
)
def test_editing_numeric_data_does_not_depend_on_the_sample(
    editor, threaded_scheduler, monkeypatch
):
    shrink_sample(monkeypatch)
    X, y = make_blobs(1000, deviation=2)
    edited = distributed.edit(clone(editor), to_dask_frame(pd.DataFrame(X)), y)
    np.testing.assert_equal(
        get_fitted_attributes(edited), get_fitted_attributes(clone(editor).fit(X, y))
    )


@pytest.mark.parametrize(
    ("call", "estimator_class"),
    [
        (distributed.fit, fastlvq.BatchLVQ1),
        (distributed.partial_fit, fastlvq.OLVQ1),
        (distributed.edit, fastlvq.WilsonEditing),
    ],
)
def test_values_too_rare_for_the_sample_are_accepted(
    call, estimator_class, threaded_scheduler, monkeypatch
):
    shrink_sample(monkeypatch)
    X, y = make_blobs(1000, deviation=0.5)
    frame = pd.DataFrame(X).add_prefix("x").assign(town="Ely", note=None)
    frame.loc[500:509, "town"], frame.loc[600, "note"] = list("aabbccddee"), "late"
    frame.loc[700, "x0"] = np.nan
    model = call(create_seeded(estimator_class), to_dask_frame(frame), y)
    local = create_seeded(estimator_class).fit(frame, y)
    assert list(model.categories_) == list(local.categories_) == ["town", "note"]
    assert set(model.categories_["town"]) < set(local.categories_["town"])
    if call is distributed.edit:
        assert len(np.setxor1d(model.sample_indices_, local.sample_indices_)) < 50
    else:
        assert model.score(frame, y) > local.score(frame, y) - 0.05


@pytest.mark.parametrize("lazy_name", ["X", "y"])
def test_index_that_dask_sorted_on_one_side_is_refused(lazy_name, threaded_scheduler):
    X, y = make_blobs(1000, deviation=0.5)
    index = np.random.default_rng(0).permutation(1000)
    data = {"X": pd.DataFrame(X, index), "y": pd.Series(y, index)}
    model, lazy = create_seeded(fastlvq.KMeansClassifier), dd.from_pandas(data[lazy_name], 4)
    with pytest.raises(ValueError, match="same index in different orders"):
        distributed.fit(model, **data | {lazy_name: lazy})
    aligned = {name: value.sort_index() for name, value in data.items()}
    assert distributed.fit(model, **aligned | {lazy_name: lazy}).score(pd.DataFrame(X), y) > 0.9


def test_object_column_of_numbers_and_text_predicts_as_without_dask(threaded_scheduler):
    frame, y = pd.DataFrame({"code": [1, 2, "none"] * 100}), np.arange(300) % 3
    model = create_seeded(fastlvq.OLVQ1).fit(frame, y)
    assert_array_equal(distributed.predict(model, dd.from_pandas(frame, 3)).compute(), y)


def test_edit_leaves_the_configuration_unchanged(threaded_scheduler):
    X, y = make_blobs(1000, deviation=2)
    options = set()

    def record_option(block):
        options.add(dask.config.get("optimization.fuse.active"))
        return block

    distributed.edit(fastlvq.TomekLinks(), to_dask_array(X).map_blocks(record_option), y)
    assert options == {dask.config.get("optimization.fuse.active")}


@pytest.mark.parametrize("sample_rows", [2000, 100_000])
def test_target_encoding_and_cycles_hold_on_dask(sample_rows, threaded_scheduler, monkeypatch):
    shrink_sample(monkeypatch, sample_rows)
    frame, y = make_level_table(200, 3000)
    frame["time"] = make_year_table(2023, 0, 3000)["time"]
    lazy, (test, y_test) = dd.from_pandas(frame, 4), make_level_table(200, 3000, 1)
    test["time"] = frame["time"]
    fitted = distributed.fit(create_seeded(fastlvq.BatchLVQ1), lazy, y)
    streamed = distributed.partial_fit(create_seeded(fastlvq.OLVQ1), lazy, y, random_state=0)
    assert min(fitted.score(test, y_test), streamed.score(test, y_test)) > 0.95
    assert streamed.n_steps_ == 3000
    assert_array_equal(distributed.predict(fitted, lazy).compute(), fitted.predict(frame))
    if sample_rows > len(y):
        local = create_seeded(fastlvq.BatchLVQ1).fit(frame, y)
        assert_allclose(fitted.transform(test), local.transform(test), rtol=1e-6)


def test_only_the_sample_and_the_predictions_reach_the_client(client, monkeypatch):
    shrink_sample(monkeypatch)
    frame, y = make_mixed_table()
    lazy, fetched, gather = to_dask_frame(frame).persist(), [], client.gather

    def record_gather(*arguments, **options):
        fetched.append(gather(*arguments, **options))
        return fetched[-1]

    def count_fetched_rows(value):
        if isinstance(value, list | tuple):
            return sum(map(count_fetched_rows, value))
        is_transformed = getattr(value, "ndim", 0) == 2 and value.shape[1] == n_coordinates
        return len(value) if isinstance(value, pd.DataFrame) or is_transformed else 0

    monkeypatch.setattr(client, "gather", record_gather)
    with dask.config.set(scheduler=client.get):
        editor = distributed.edit(fastlvq.WilsonEditing(), lazy, y)
        n_coordinates = editor._model.preprocessor.n_coordinates
        model = distributed.fit(
            create_seeded(fastlvq.BatchLVQ1, n_prototypes=3, max_iter=2), lazy, y
        )
        distributed.predict(model, lazy).compute()
    assert 2 * 100 <= count_fetched_rows(fetched) < 2 * 150


@pytest.mark.parametrize("form", ["partitions", "persisted", "shuffled", "array", "cut", "named"])
def test_no_dask_key_is_assigned_two_tasks(form, client):
    X, y = make_blobs(1000)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    if form in ("array", "cut"):
        table = (to_dask_array(X) if form == "cut" else da.from_array(X, (400, -1))) + 1
    elif form == "named":
        table = fastlvq.as_intervals(pd.DataFrame({"x_min": X[:, 0], "x_max": X[:, 0] + 1}))
    elif form == "shuffled":
        table = dd.from_pandas(frame, 3).shuffle("y", shuffle_method="tasks").drop(columns="y")
    else:
        table = to_dask_frame(frame) if form == "partitions" else dd.from_pandas(frame, 3).persist()
        table = table.drop(columns="y")

    def get_run_spec_warnings():
        return [text for _, text in client.get_scheduler_logs() if "run_spec" in text]

    before = get_run_spec_warnings()
    model = create_seeded(fastlvq.KMeansClassifier, n_clusters=2, max_iter=1)
    predictions = distributed.predict(distributed.fit(model, table, y), table)
    # The scheduler keeps the tasks of a result for as long as the result is referenced.
    held = [predictions.persist()]
    if form not in ("shuffled", "cut"):  # there Dask fuses keys before the shards anew
        held.append((distributed.predict(model, table) + 1).persist())
    distributed.edit(fastlvq.TomekLinks(), table, y)
    assert all(len(result.compute()) == 1000 for result in held)
    assert get_run_spec_warnings() == before


def test_other_containers_and_pipelines_work_and_invalid_input_raises(threaded_scheduler):
    X, y = make_blobs(1000)
    model = create_seeded(fastlvq.KMeansClassifier, n_clusters=2).fit(X, y)
    unsized = to_dask_array(X)[da.from_array(np.ones(1000, bool), (CHUNKS,))]
    for table in (unsized, sparse.coo_array(X), X.tolist(), np.ma.MaskedArray(X)):
        assert_allclose(
            distributed.fit(clone(model), table, list(y)).prototypes_, model.prototypes_
        )
        assert_array_equal(distributed.predict(model, table), model.predict(X))
    # This pipeline raises on a row of zeros.
    log_pipeline = make_pipeline(FunctionTransformer(np.log), model).fit(np.exp(X), y)
    assert_array_equal(
        distributed.predict(log_pipeline, to_dask_array(np.exp(X))), log_pipeline.predict(np.exp(X))
    )
    with pytest.raises(NotFittedError):
        distributed.predict(clone(model), to_dask_array(X))
    with pytest.raises(ValueError, match="X has no rows"):
        distributed.predict(model, to_dask_array(X)[:0])
    with pytest.raises(TypeError, match="Collect it"):
        distributed.predict(model, pl.LazyFrame(X))
    with pytest.raises(ValueError, match="y has 999 labels, but X has 1000 rows"):
        distributed.fit(model, to_dask_array(X), dd.from_pandas(pd.Series(y[1:]), 2))


def test_prediction_matches_local_and_keeps_chunks(intervals):
    X, y = make_blobs(1000, intervals=intervals)
    model = create_seeded(fastlvq.OLVQ1).fit(X, np.array(list("abc"))[y])
    for method in ("predict", "predict_proba", "transform"):
        lazy = distributed.predict(model, to_dask_array(X), method)
        assert lazy.chunks[0] == CHUNKS
        assert_array_equal(lazy.compute(), getattr(model, method)(X))


@pytest.mark.parametrize("estimator_class", [fastlvq.BatchLVQ1, fastlvq.KMeansClassifier])
@pytest.mark.parametrize("sampled", [False, True])
def test_batch_fit_matches_local_fit(estimator_class, sampled, intervals, monkeypatch):
    X, y = make_blobs(1000, intervals=intervals, deviation=2)
    model = create_seeded(estimator_class, n_prototypes=12, max_iter=4)
    if sampled:  # the client sees a tenth of the rows, and the result must be the same
        shrink_sample(monkeypatch)
        model.set_params(init=(X[:12], np.arange(12) % 3))
    local = clone(model).fit(X, y)
    distributed.fit(model, to_dask_array(X), da.from_array(y, 400))
    assert_allclose(model.prototypes_, local.prototypes_)
    assert_array_equal(model.prototype_labels_, local.prototype_labels_)
    assert_allclose(model.validation_errors_, local.validation_errors_)
    assert model.n_steps_ == local.n_steps_


def test_partial_fit_presents_every_row_once_in_shuffled_order():
    X, y = make_blobs(1000, deviation=0.5)
    X, y = X[np.argsort(y)], np.sort(y)
    model = fastlvq.OLVQ1(init=(X[::50], y[::50]))
    rng = np.random.default_rng(0)
    chunks = np.split(np.arange(1000), [301, 302, 952])
    order = np.concatenate([chunks[index] for index in rng.permutation(4)])[rng.permutation(1000)]
    local = clone(model).partial_fit(X[order], y[order])
    assert_array_equal(
        distributed.partial_fit(model, to_dask_array(X), y, random_state=0).prototypes_,
        local.prototypes_,
    )
    assert (
        distributed.partial_fit(
            create_seeded(fastlvq.IOLVQ), to_dask_array(X), y, n_mixed=1, random_state=0
        ).score(X, y)
        > 0.95
    )


@pytest.mark.parametrize(
    "editor",
    [fastlvq.WilsonEditing(min_class_size=300), fastlvq.AllKNN(), fastlvq.TomekLinks()],
    ids=repr,
)
@pytest.mark.parametrize("digits", [0, 1, 9])
def test_editing_matches_local_fit_with_ties(editor, digits, intervals):
    X, y = make_blobs(1000, intervals=intervals, deviation=2)
    X = X.round(digits)
    local = clone(editor).fit(X, y)
    np.testing.assert_equal(
        get_fitted_attributes(distributed.edit(clone(editor), to_dask_array(X), y)),
        get_fitted_attributes(local),
    )


def test_compare_and_grid_search_match_local_on_joblib_dask_backend():
    X, y = make_blobs(200, intervals=True, deviation=2)
    compare = partial(
        fastlvq.study.compare, {"lvq": fastlvq.IOLVQ()}, X, y, n_repeats=1, random_state=0
    )
    search = GridSearchCV(create_seeded(fastlvq.IOLVQ), {"case": [1, 4]}, n_jobs=-1)
    with joblib.parallel_config(backend="dask"):
        runs, scores = compare().runs, search.fit(X, y).cv_results_["mean_test_score"]
    pd.testing.assert_series_equal(runs["error"], compare().runs["error"])
    assert_array_equal(scores, search.set_params(n_jobs=1).fit(X, y).cv_results_["mean_test_score"])


@pytest.mark.parametrize("operation", ["predict", "fit", "edit"])
def test_result_is_correct_after_worker_crash(operation, tmp_path, client):
    marker = tmp_path / "died"

    def exit_once(chunk):
        if len(chunk) == 650 and not marker.exists():
            marker.touch()
            os._exit(1)
        return chunk

    X, y = make_blobs(1000, deviation=2)
    client.wait_for_workers(2)
    crashing_array = to_dask_array(X).rechunk({1: -1}).map_blocks(exit_once, meta=X[:0])
    model = create_seeded(fastlvq.KMeansClassifier, n_clusters=3, max_iter=3).fit(X, y)
    if operation == "predict":
        assert_array_equal(distributed.predict(model, crashing_array), model.predict(X))
    elif operation == "fit":
        assert_allclose(
            distributed.fit(clone(model), crashing_array, y).prototypes_, model.prototypes_
        )
    else:
        kept = distributed.edit(fastlvq.WilsonEditing(), crashing_array, y).sample_indices_
        assert_array_equal(kept, fastlvq.WilsonEditing().fit(X, y).sample_indices_)
    assert marker.exists()


def test_invalid_chunk_is_named_and_model_is_unchanged():
    X, y = make_blobs(1000)
    model = create_seeded(fastlvq.KMeansClassifier).fit(X, y)
    before, X[305, 1] = model.prototypes_, np.inf
    with pytest.raises(ValueError, match=r"chunk 4, row 3 \(row 305 .*infinity.*feature 1"):
        distributed.fit(model, to_dask_array(X), y)
    assert model.prototypes_ is before


@pytest.mark.parametrize("sampled", [False, True])
def test_every_call_names_the_chunk_row_and_column(sampled, threaded_scheduler, monkeypatch):
    if sampled:
        shrink_sample(monkeypatch)
    frame, y = make_mixed_table()
    model = create_seeded(fastlvq.OLVQ1).partial_fit(frame, y)
    frame.loc[305, "width"] = np.inf
    for call in (
        lambda X: distributed.predict(model, X).compute(),
        lambda X: distributed.fit(fastlvq.BatchLVQ1(), X, y),
        lambda X: distributed.partial_fit(model, X, y),
        lambda X: distributed.partial_fit(clone(model), X, y),
        lambda X: distributed.edit(fastlvq.TomekLinks(), X, y),
    ):
        with pytest.raises(ValueError, match=r"chunk 4, row 3\b.*infinity.*'width'"):
            call(to_dask_frame(frame))


def test_text_among_numbers_and_a_missing_column_are_named(threaded_scheduler):
    frame, y = make_mixed_table()
    model = create_seeded(fastlvq.OLVQ1).partial_fit(frame, y)
    with pytest.raises(ValueError, match="lacks the column 'day'"):
        distributed.predict(model, to_dask_frame(frame.drop(columns="day")))
    frame["width"] = frame["width"].astype(object)
    frame.loc[960, "width"] = "wide"
    with pytest.raises(ValueError, match=r"chunk 5, row 8\. Column 'width' holds 'wide'"):
        distributed.predict(model, to_dask_frame(frame)).compute()


@pytest.mark.parametrize("form", ["text", "nullable", "floats", "masked", "local", "local masked"])
def test_missing_labels_raise(form, threaded_scheduler):
    X, y = make_blobs(1000)
    is_missing = np.arange(1000) == 305
    labels = {
        "text": lambda: to_dask_frame(pd.Series(y).astype(str).mask(is_missing)),
        "nullable": lambda: to_dask_frame(pd.Series(y, dtype="Int64").mask(is_missing)),
        "floats": lambda: da.from_array(np.where(is_missing, np.nan, y), 400),
        "masked": lambda: da.ma.masked_array(da.from_array(y, 400), is_missing),
        "local": lambda: pd.Series(y).astype("category").mask(is_missing),
        "local masked": lambda: np.ma.MaskedArray(y, is_missing),
    }[form]()
    location = "chunk 4, row 3" if form in ("text", "nullable") else "row 305 of y"
    with pytest.raises(ValueError, match=f"Reading y .*{location}.*Drop the unlabelled rows"):
        distributed.fit(fastlvq.BatchLVQ1(), to_dask_array(X), labels)


def test_without_dask_the_error_names_the_extra():
    code = """
        import sys, fastlvq
        sys.modules["dask"] = sys.modules["dask.array"] = None
        try:
            fastlvq.distributed.predict(fastlvq.LVQ1(), [[0.0]])
        except ImportError as error:
            print(error)
    """
    assert "fastlvq[dask]" in run_python(code)
