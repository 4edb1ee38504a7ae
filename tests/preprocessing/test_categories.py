"""Category matching, target encoding, and what a model stores of a text column."""

import pickle
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlvq
from fastlvq import CART, IOLVQ, LVQ1, OLVQ1, FuzzyCMeans, KNNClassifier, SoftLVQ, SymbolicKNN
from fastlvq.model_selection.scaling import PreprocessorFitter
from fastlvq.model_selection.training_data import prepare_labelled_data
from fastlvq.preprocessing.category_keys import hash_key, make_key
from fastlvq.preprocessing.scaling import UNSCALED
from tests.catalogue import create_seeded
from tests.embed.test_export import assert_compiled_code_matches
from tests.preprocessing.mixed import LIBRARIES, get_library_name

FAMILIES = [IOLVQ, OLVQ1, SoftLVQ, KNNClassifier, SymbolicKNN, CART]
parametrize_family = pytest.mark.parametrize("estimator_class", FAMILIES)
parametrize_library = pytest.mark.parametrize("library", LIBRARIES, ids=get_library_name)
ALTERNATING = np.arange(60) % 2


def make_level_table(n_levels, n_rows, seed=0, n_classes=2):
    """Return noise columns and a categorical one whose even levels decide the class."""
    rng, levels = np.random.default_rng(seed), np.arange(n_rows) % n_levels
    frame = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=list("abc"))
    cells = pd.Categorical([f"user{level}@example.org" for level in levels])
    return frame.assign(address=cells), levels % n_classes


@parametrize_family
@parametrize_library
@pytest.mark.parametrize(
    ("training", "later"),
    [
        (["Ely", "Rye"], ["ELY", " rye\t"]),
        (["2", "10"], ["2.0", "1e1"]),
        (["2", "10"], [2.0, 10.0]),
        (["True", "false"], [True, False]),
        (["St Ives", "Caf\u00e9"], ["st\u00a0 ives", "CAFE\u0301"]),
    ],
)
def test_other_spellings_match(estimator_class, library, training, later):
    frame = library.DataFrame({"town": training * 30})
    model = create_seeded(estimator_class).fit(frame, ALTERNATING)
    actual = model.predict_proba(library.DataFrame({"town": later * 30}))
    assert_array_equal(actual, model.predict_proba(frame))
    assert_array_equal(actual.argmax(axis=1), ALTERNATING)


def test_keys_and_hashes_never_change():
    """Model files hold these hashes. The expected ones are from ``b2sum -l 64``."""
    assert [make_key(cell) for cell in (" Ely", "2.0", 2.0, "2.5", "", "nan", "inf", "1_2")] == [
        *("ely", 2, 2, 2.5, None, None, "inf", "1_2")
    ]
    assert make_key(str(2**60 + 1)) == 2**60 + 1
    assert hash_key("ely").to_bytes(8, "little").hex() == "5b49827ab3488d33"
    assert hash_key(2).to_bytes(8, "little").hex() == "1bf41ef6fd6f6f6c"


def test_rare_spelling_is_merged_and_frequent_spelling_is_reported():
    cells = ["yes", "no"] * 30
    assert CART().fit(pd.DataFrame({"v": ["\tyes", *cells[1:]]}), ALTERNATING).categories_ == {
        "v": ["no", "yes"]
    }
    with pytest.warns(UserWarning, match="'v' holds both 'YES' and 'yes'.*categorical dtype"):
        model = CART().fit(pd.DataFrame({"v": ["YES", "no"] * 15 + cells[30:]}), ALTERNATING)
    assert model.categories_ == {"v": ["no", "YES"]}


@pytest.mark.parametrize("n_pairs", [1, 50])
def test_declared_levels_with_one_key_stay_apart(n_pairs):
    levels = [f"{letters}{index}" for index in range(n_pairs) for letters in ("Aa", "AA")]
    frame, y = pd.DataFrame({"gene": pd.Categorical(levels * 20)}), [0, 1] * 20 * n_pairs
    model = create_seeded(CART).fit(frame, y)
    assert model.score(frame, y) == 1
    assert model.as_rows(pd.DataFrame({"gene": ["aa0"]})).tolist() == [[-1]]


@pytest.mark.parametrize("estimator_class", [IOLVQ, SoftLVQ, KNNClassifier, CART])
@pytest.mark.parametrize("n_rows", [20, 200])
def test_mostly_unknown_column_is_reported_and_novel(estimator_class, n_rows):
    frame = pd.DataFrame({"town": ["Ely", "Rye"] * 29 + ["Ely", "Wye"]})
    model = create_seeded(estimator_class).fit(frame, ALTERNATING)
    with pytest.warns(UserWarning, match=f"'town' holds values such as 'Ayr'.* of {n_rows} rows"):
        result = model.predict_or_abstain(pd.DataFrame({"town": ["Ayr"] * n_rows}), 0)
    assert result.mask.all()


@pytest.mark.slow
@parametrize_family
@pytest.mark.parametrize(("n_levels", "n_classes"), [(300, 2), (1500, 2), (300, 3)])
@pytest.mark.parametrize("seed", range(2))
def test_many_levels_decide_the_class(estimator_class, n_levels, n_classes, seed):
    training, test = (
        make_level_table(n_levels, 10 * n_levels, seed + offset, n_classes) for offset in (0, 10)
    )
    assert create_seeded(estimator_class).fit(*training).score(*test) > 0.9


def test_target_encoding_serves_more_classes_than_it_has_columns():
    training, test = (make_level_table(200, 2000, seed, n_classes=40) for seed in (0, 1))
    assert KNNClassifier().fit(*training).score(*test) > 0.9


def test_held_out_encoding_is_independent_of_own_label_and_group():
    frame, y = make_level_table(100, 1000)
    groups = np.arange(1000) // 50

    def encode(labels):
        fitter = PreprocessorFitter(UNSCALED)
        data = prepare_labelled_data(frame, labels, fitter, groups=groups, n_jobs=1)
        assert data.preprocessor.get_output_names()[-1] == "address (rate of 1)"
        return data.rows[:, -1], data.preprocessor.encodings[4].table

    swapped = y.copy()
    swapped[:50] = 1 - y[:50]  # the prior and the strata are unchanged
    (held_out, table), (swapped_held_out, swapped_table) = encode(y), encode(swapped)
    assert_allclose(swapped_held_out[:50], held_out[:50])
    assert not np.allclose(swapped_held_out[50:], held_out[50:])
    # Ten rows of one class, and a quarter of a pseudo-row at the prior.
    assert_allclose(np.unique(table.round(9)), [0.125 / 10.25, 10.125 / 10.25])
    assert len(np.unique(swapped_table.round(9))) == 4


@pytest.mark.slow
@parametrize_family
@pytest.mark.parametrize("seed", range(3))
def test_unrelated_levels_do_not_raise_confidence(estimator_class, seed):
    frame, _ = make_level_table(300, 1800, seed)
    y = np.random.default_rng(seed).integers(2, size=1800)
    model = create_seeded(estimator_class).fit(frame, y)
    assert model.predict_proba(make_level_table(300, 1800, seed + 10)[0]).max(axis=1).mean() < 0.56


def test_column_that_identifies_the_groups_is_not_encoded():
    frame, y = make_level_table(300, 1800)
    model = create_seeded(LVQ1).fit(frame, y, groups=frame["address"].cat.codes)
    assert not model._model.preprocessor.has_target_encoding


@pytest.mark.parametrize(
    "estimator_class", [*FAMILIES, fastlvq.WilsonEditing, fastlvq.IntervalScaler]
)
@pytest.mark.parametrize("dtype", [str, "category"])
def test_identifiers_and_free_text_are_not_stored(estimator_class, dtype, tmp_path):
    frame, y = make_level_table(300, 1800)
    notes = [f"private note {row}" if row < 72 else "none" for row in range(1800)]
    remarks = [f"private remark {row}" if row < 9 else "none" for row in range(1800)]
    frame = frame.assign(note=notes, remark=remarks)
    frame = frame.astype(dict.fromkeys(["address", "note", "remark"], dtype))
    model = create_seeded(estimator_class).fit(frame, y)
    fastlvq.save(model, tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        contents = [pickle.dumps(model), *map(archive.read, archive.namelist())]
    if hasattr(model, "kernel_state"):
        contents += [path.read_bytes() for path in fastlvq.export_c(model, tmp_path)]
    stored = b"".join(contents).replace(b"\0", b"").lower()
    assert b"remark" in stored
    assert b"example" not in stored
    assert b"private note" not in stored
    assert b"private remark" not in stored
    assert model.categories_ == {"address": [], "note": ["none"], "remark": ["none"]}


@pytest.mark.integration
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("estimator_class", [IOLVQ, SoftLVQ, KNNClassifier, CART])
def test_target_encoding_holds_in_files_and_compiled_code(estimator_class, tmp_path, need):
    frame, y = make_level_table(100, 1000, n_classes=3)
    fastlvq.save(create_seeded(estimator_class).fit(frame, y), tmp_path / "model")
    model, later = fastlvq.load(tmp_path / "model"), make_level_table(110, 330, 1)[0]
    later["address"] = later["address"].str.upper()
    assert_array_equal(model.predict(later[:100]), y[:100])
    assert_compiled_code_matches(model, model.as_rows(later), tmp_path, need("gcc"))


def test_prototypes_hold_a_category_of_their_class():
    frame, y = make_level_table(100, 1000)
    model = create_seeded(LVQ1).fit(frame, y)
    class_by_code = dict(zip(model.as_rows(frame)[:, 3].tolist(), y.tolist(), strict=True))
    classes = [class_by_code[code] for code in model.prototypes_[:, 3].tolist()]
    assert classes == model.prototype_labels_.tolist()
    assert LVQ1(init=model, n_steps=0).fit(frame[::-1], y[::-1]).score(frame, y) > 0.95
    assert "address (rate of 1) <" in create_seeded(CART).fit(frame, y).to_text()


def test_many_rare_levels_without_labels_are_reported():
    with pytest.warns(UserWarning, match="'address' has 300 categories.*no effect without labels"):
        FuzzyCMeans(2, random_state=0).fit(make_level_table(300, 1800)[0])


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("levels", [[1, 2, 3, 4], ["1", "2", "3", "4"], list(range(1, 101))])
def test_array_of_numeric_categories_is_not_read_as_codes(levels):
    frame = pd.DataFrame({"grade": pd.Categorical(levels * 20), "other": 0.5})
    model = create_seeded(LVQ1).fit(frame, y := np.arange(len(frame)) % 2)
    for rows in (frame, frame[:2]):
        with pytest.raises(ValueError, match=r"'grade' is categorical.*as_rows"):
            model.predict(rows.to_numpy())
    rows = model.as_rows(frame)
    assert_array_equal(model.predict(np.array(rows)), y)
    assert [model.predict(rows[[row]])[0] for row in range(4)] == [0, 1, 0, 1]
    assert_array_equal(model.predict(model.prototypes_), model.prototype_labels_)


def test_saved_knn_lacks_rows_of_zero_weight(tmp_path):
    X = np.random.default_rng(0).normal(size=(100, 2))
    weights = np.arange(100) >= 50
    model = KNNClassifier(scaling=None).fit(X, np.arange(100) % 2, weights)
    fastlvq.save(model, tmp_path / "model")
    with np.load(tmp_path / "model") as arrays:
        stored = b"".join(array.tobytes() for array in arrays.values()) + pickle.dumps(model)
    assert [row.tobytes() in stored for row in X] == weights.tolist()
    loaded = fastlvq.load(tmp_path / "model")
    assert_array_equal(loaded.kneighbors(X), model.kneighbors(X))
    with pytest.raises(ValueError, match="without its rows of weight 0"):
        loaded.kneighbors()


def test_null_in_arrow_string_view_is_missing():
    pa = pytest.importorskip("pyarrow")
    table = pa.table({"v": pa.array(["a", "b", None] * 20, pa.string_view())})
    rows = CART().fit(table, [0, 1, 2] * 20).as_rows(table)
    assert_array_equal(rows[:3, 0], [0, 1, np.nan])
    assert_array_equal(CART().fit(pl.from_arrow(table), [0, 1, 2] * 20).as_rows(table), rows)
