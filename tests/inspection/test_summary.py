import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import fastlvq
from fastlvq import GLVQ, IOLVQ, OLVQ1, SoftLVQ
from tests.data import ROOT, make_blobs
from tests.preprocessing.mixed import make_mixed_frame

LEARNT_METRICS = [
    *(IOLVQ(case) for case in (2, 3, 4)),
    *(GLVQ(metric) for metric in ("relevance", "local", "matrix", "local_matrix")),
    *(SoftLVQ(metric) for metric in ("combined", "local", "matrix", "relevance")),
]


def make_planted_data(intervals=False):
    """Return data whose class depends on features 1 and 4 jointly and on 6; the rest are noise."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 8))
    y = np.where(X[:, 6] > 0.7, 2, X[:, 1] + X[:, 4] > 0)
    if intervals:
        X = X[..., None] + rng.uniform(0, 0.3, (800, 8, 1)) * [-1, 1]
    units = 10.0 ** np.array([5, -4, 0, -3, 3, 6, -1, 2])
    return X * (units[:, None] if intervals else units), y


@pytest.mark.parametrize("model", LEARNT_METRICS, ids=repr)
def test_informative_features_have_the_highest_importances(model, intervals):
    importances = (
        model.set_params(random_state=0).fit(*make_planted_data(intervals)).feature_importances_
    )
    assert set(np.argsort(importances)[-3:]) == {1, 4, 6}
    assert importances[[1, 4, 6]].sum() > 0.8
    assert importances.sum() == pytest.approx(1)


@pytest.mark.parametrize("model", [IOLVQ(), GLVQ("matrix"), SoftLVQ()], ids=repr)
def test_importances_do_not_depend_on_units(model):
    X, y = make_planted_data()
    first, second = (
        model.set_params(random_state=0).fit(rows, y).feature_importances_
        for rows in (X, X * 2.0 ** np.arange(-8, 8, 2))
    )
    assert_allclose(first, second, atol=1e-6)


def test_prototype_table_uses_original_units_and_counts_training_rows():
    X = pd.DataFrame(
        {"class": [1.0, 3.0, 10.0, 12.0] * 5, "town": ["Natal", "Natal", "=A1", "=A1"] * 5}
    )
    X["day"] = pd.to_datetime(["2020-01-01", "2020-01-03", "2021-01-01", "2021-01-03"] * 5)
    X["range"] = pd.arrays.IntervalArray.from_arrays(X["class"], 2 * X["class"], closed="both")
    y = np.array(["no", "no", "yes", "yes"] * 5)
    model = fastlvq.KMeansClassifier(n_prototypes=2, scaling="standard").fit(X, y)
    table = model.prototype_table()
    assert table.columns.tolist() == [
        *("class_", "rows_won", "purity", "class", "town", "town_fraction", "day"),
        *("range_lo", "range_hi"),
    ]
    assert table.iloc[1].tolist() == [
        "yes",
        10,
        1,
        11,
        "=A1",
        1,
        pd.Timestamp("2021-01-02"),
        11,
        22,
    ]
    y[0] = "yes"
    assert model.prototype_table(X, y)["purity"].tolist() == [0.9, 1]


@pytest.mark.parametrize("model", [IOLVQ(), GLVQ("matrix"), SoftLVQ()], ids=repr)
@pytest.mark.parametrize("is_training", [True, False])
def test_every_cell_of_prototype_table_matches_pandas(model, is_training):
    X, y = make_mixed_frame(n_rows=600, missing_fraction=0.2)
    X.loc[y == 0, ["income", "colour"]] = None
    model.set_params(random_state=0).fit(X, y)
    X, y = (X, y) if is_training else make_mixed_frame(seed=1)
    table = model.prototype_table() if is_training else model.prototype_table(X, y)
    winners = model.apply(X)
    assert table["rows_won"].sum() == len(y)
    for prototype, rows in X.groupby(winners):
        cells = table.loc[prototype]
        assert cells["rows_won"] == len(rows)
        assert cells["purity"] == np.mean(y[winners == prototype] == cells["class"])
        for name, column in rows.items():
            if column.isna().mean() > 0.5:
                assert pd.isna(cells[name])
            elif name in ("colour", "shop", "size"):
                counts = column.value_counts()
                assert counts[cells[name]] == counts.max()
                assert cells[f"{name}_fraction"] == counts.max() / len(rows)
            else:
                assert cells[name] == column.dropna().infer_objects().median()


def test_missing_values_of_a_class_are_shown_and_kept_by_init():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    X = pd.DataFrame({"lab": rng.normal(5, 1, 200), "ward": rng.choice(["A", "B"], 200)})
    X.loc[y == 1] = None
    model = OLVQ1(random_state=0).fit(X, y)
    table = model.prototype_table().query("rows_won > 0")
    assert_array_equal(table[["lab", "ward"]].isna().all(axis=1), table["class"] == 1)
    assert fastlvq.LVQ3(init=model, n_steps=0).fit(X, y).score(X, y) == 1


def test_file_omits_the_description_of_a_single_row():
    X, y = make_blobs(60)
    X[0] = 99.125
    model = OLVQ1(init=(X[:4] + 0.5, y[:4]), n_steps=0).fit(X, y)
    assert model.prototype_table().loc[0, "x0"] == 99.125
    restored = pickle.loads(pickle.dumps(model)).prototype_table()
    assert restored["x0"].isna().tolist() == [True, False, False, False]


@pytest.mark.parametrize("model", [SoftLVQ(scaling=None), fastlvq.VectorQuantizer(4)], ids=repr)
def test_exemplars_are_the_rows_nearest_to_each_median(model):
    X, y = make_blobs(300)
    exemplars, winners = (
        model.set_params(random_state=0).fit(X, y).find_exemplars(X, 4),
        model.apply(X),
    )
    scaled = X / (X.std(axis=0) if isinstance(model, SoftLVQ) else 1)
    for prototype, indices in enumerate(exemplars):
        members = np.flatnonzero(winners == prototype)
        distances = np.square(scaled[members] - np.median(scaled[members], axis=0)).sum(axis=1)
        assert (winners[indices[indices >= 0]] == prototype).all()
        assert indices[0] in members[distances.argsort()[:3]]
    padded = model.find_exemplars(X[:1], 2)
    assert padded[winners[0]].tolist() == [0, -1]
    assert (padded == -1).sum() == padded.size - 1


def test_subsampled_win_counts_approximate_full_counts():
    X, y = make_blobs(80_000, deviation=2)
    model = OLVQ1(n_prototypes=6, random_state=0).fit(X, y)
    table, winners = model.prototype_table(), model.apply(X)
    is_correct = pd.Series(model.predict(X) == y)
    assert_allclose(table["rows_won"].to_numpy(float), np.bincount(winners), atol=500)
    assert_allclose(table["purity"], is_correct.groupby(winners).mean(), atol=0.04)


def test_clusterer_has_prototype_table():
    model = fastlvq.VectorQuantizer(3, random_state=0).fit(make_blobs()[0])
    assert_array_equal(
        model.prototype_table(), np.c_[np.bincount(model.labels_), model.prototypes_]
    )


@pytest.mark.parametrize("model", [OLVQ1(scaling=None), SoftLVQ(n_steps=500)], ids=repr)
def test_serialization_keeps_the_summary_and_drops_training_rows(model, tmp_path):
    X, y = make_blobs()
    row, expected = X[5].copy(), model.set_params(random_state=0).fit(X, y).prototype_table()
    model.fit(X, y)
    X[:] = 0
    pickled = pickle.dumps(model)
    assert row.tobytes() not in pickled
    fastlvq.save(model, tmp_path / "model.npz")
    for restored in (pickle.loads(pickled), fastlvq.load(tmp_path / "model.npz")):
        assert_frame_equal(restored.prototype_table(), expected)
        assert_array_equal(restored.feature_importances_, model.feature_importances_)


def test_streamed_model_has_importances_but_no_stale_counts():
    X, y = make_planted_data()
    model = IOLVQ(random_state=0).fit(X, y)
    for updated in (model.with_kernel_state(model.kernel_state()), model.partial_fit(X, y)):
        assert updated.prototype_table()["rows_won"].isna().all()
        assert set(np.argsort(updated.feature_importances_)[-3:]) == {1, 4, 6}


def test_version_1_file_raises_for_missing_summary():
    model = fastlvq.load(ROOT / "tests/io/version_1/SoftLVQ.npz")
    for read_attribute in (model.prototype_table, lambda: model.feature_importances_):
        with pytest.raises(AttributeError, match="version 1"):
            read_attribute()
    rows = model.prototypes_
    assert_array_equal(model.explain(rows).labels, model.predict(rows))
    assert model.prototype_table(rows, model.prototype_labels_)["rows_won"].sum() == len(rows)


@pytest.mark.parametrize("n_features", [100, 300])
def test_informative_features_are_found_in_wide_data(n_features):
    X = np.random.default_rng(0).normal(size=(2000, n_features))
    model = fastlvq.KMeansClassifier(n_prototypes=2).fit(X, X[:, 70] + X[:, 99] > 0)
    assert set(np.argsort(model.feature_importances_)[-2:]) == {70, 99}
