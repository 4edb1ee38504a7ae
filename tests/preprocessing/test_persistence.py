"""The preprocessor in model files, compiled loops, entry points and exported C."""

import ctypes

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastlvq
from fastlvq import CART, GLVQ, IOLVQ, SoftLVQ
from fastlvq.embed import EntryPoints
from fastlvq.kernels import learn_one, predict_one, predict_proba_one, try_predict_one
from fastlvq.preprocessing.scaling import SCALINGS
from tests.catalogue import ONLINE, create_seeded, get_fitted_attributes
from tests.data import make_blobs
from tests.embed.test_export import assert_compiled_code_matches, run_exported_model
from tests.io.test_version_1 import EMBEDDABLE, load_variant
from tests.preprocessing.mixed import TABLE_CLASSIFIERS, TABLE_ESTIMATORS, make_mixed_frame
from tests.test_contracts import compute_output

COMPILABLE_CLASSIFIERS = [
    estimator_class
    for estimator_class in TABLE_CLASSIFIERS
    if hasattr(estimator_class, "kernel_state")
]


def make_test_frame(missing_fraction):
    """Return rows that are not in the training set, some with unseen categories."""
    frame, y = make_mixed_frame(missing_fraction=missing_fraction, seed=1)
    frame.loc[::7, "colour"] = "new"
    return frame, y


def predict_with_entry_point(state, rows):
    entry_points, pointer, size = EntryPoints(state), ctypes.c_void_p, ctypes.c_int64
    signature = ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer, size, size, pointer)
    predict = signature(entry_points.predict)
    indices = np.empty(len(rows), np.int64)
    predict(entry_points.handle, rows.ctypes.data, *rows.shape, indices.ctypes.data)
    return indices


@pytest.mark.parametrize("estimator_class", TABLE_ESTIMATORS)
def test_save_and_load_preserve_preprocessor(estimator_class, tmp_path):
    model = create_seeded(estimator_class).fit(*make_mixed_frame(pl))
    test_frame = make_test_frame(0.1)[0]
    fastlvq.save(model, tmp_path / "model")
    loaded = fastlvq.load(tmp_path / "model")
    np.testing.assert_equal(get_fitted_attributes(loaded), get_fitted_attributes(model))
    assert_array_equal(compute_output(loaded, test_frame), compute_output(model, test_frame))


@pytest.mark.slow
@pytest.mark.parametrize("estimator_class", COMPILABLE_CLASSIFIERS)
@pytest.mark.parametrize("missing_fraction", [0, 0.1])
def test_compiled_prediction_on_raw_rows_matches_estimator(
    estimator_class, missing_fraction, tmp_path
):
    model = create_seeded(estimator_class).fit(*make_mixed_frame(missing_fraction=missing_fraction))
    test_frame = make_test_frame(missing_fraction)[0]
    fastlvq.save(model, tmp_path / "model")
    rows, expected = model.as_rows(test_frame), model.predict(test_frame)
    probabilities = np.empty((len(test_frame), 3))
    for state in (model.kernel_state(), fastlvq.load_kernel_state(tmp_path / "model")[0]):
        assert_array_equal([predict_one(state, x) for x in rows], expected)
        for x, out in zip(rows, probabilities, strict=True):
            predict_proba_one(state, x, out)
        assert_allclose(probabilities, model.predict_proba(test_frame), rtol=1e-3)
    if estimator_class in (IOLVQ, SoftLVQ, CART):
        assert_array_equal(predict_with_entry_point(state, rows), expected)


@pytest.mark.parametrize("estimator_class", ONLINE)
def test_learn_one_on_raw_rows_matches_partial_fit(estimator_class):
    model = create_seeded(estimator_class).partial_fit(*make_mixed_frame())
    test_frame, y = make_test_frame(0.1)
    state = model.kernel_state(insertion_typicality=0)
    for x, label in zip(model.as_rows(test_frame), y, strict=True):
        learn_one(state, x, label)
    updated = model.with_kernel_state(state)
    assert_array_equal(
        updated.transform(test_frame), model.partial_fit(test_frame, y).transform(test_frame)
    )


@pytest.mark.integration
@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize(("intervals", "dtype"), [(False, "f8"), (True, "f4")])
def test_exported_c_matches_estimator_for_every_scaling(scaling, intervals, dtype, tmp_path, need):
    X, y = make_blobs(400, 5, intervals=intervals)
    X[3, 1] = 1e9
    if intervals:
        X[::11, 2, 1] = np.nan
    model = create_seeded(IOLVQ, scaling=scaling, n_prototypes=12).fit(X.astype(dtype), y)
    assert_compiled_code_matches(
        model, np.concatenate([X, X[:50] * 1e3, X[:1] * 0]), tmp_path, need("gcc")
    )


@pytest.mark.integration
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(
    ("estimator_class", "missing_fraction", "options"),
    [
        (IOLVQ, 0, {}),
        (IOLVQ, 0.1, {"scaling": "unit"}),
        (SoftLVQ, 0.1, {}),
        (GLVQ, 0, {}),
        (CART, 0.1, {}),
    ],
)
def test_exported_c_supports_categories_and_missing_values(
    estimator_class, missing_fraction, options, tmp_path, need
):
    frame, y = make_mixed_frame(missing_fraction=missing_fraction)
    test_frame = make_test_frame(missing_fraction)[0]
    model = create_seeded(estimator_class, **options).fit(frame, y)
    assert_array_equal(model.predict(model.as_rows(test_frame)), model.predict(test_frame))
    assert_compiled_code_matches(model, model.as_rows(test_frame), tmp_path, need("gcc"))


@pytest.mark.integration
@pytest.mark.parametrize("estimator_class", [IOLVQ, SoftLVQ, CART])
@pytest.mark.parametrize("had_missing", [False, True])
def test_compiled_code_rejects_nan_unless_training_had_missing_values(
    estimator_class, had_missing, tmp_path, need
):
    X, y = make_blobs()
    rows = X[:3].copy()
    rows[0, 1], rows[1, :2] = np.nan, (np.nan, np.inf)
    X[::10, 0] = np.nan if had_missing else 0
    model = create_seeded(estimator_class).fit(X, y)
    missing_prediction, complete_prediction = model.predict(rows[[0, 2]])
    expected = [missing_prediction if had_missing else -1, -1, complete_prediction]
    state = model.kernel_state()
    assert [try_predict_one(state, x) for x in rows] == expected
    assert predict_with_entry_point(state, rows).tolist() == expected
    assert run_exported_model(model, rows, tmp_path, need("gcc"))[0].tolist() == expected


@pytest.mark.slow
@pytest.mark.parametrize("name", EMBEDDABLE)
def test_version_1_model_rejects_missing_values(name):
    model, X = load_variant(name)
    X = X.copy()
    X[4, 1] = np.nan
    with pytest.raises(
        ValueError, match=r"NaN, first in row 4, feature 1.*version 1.*Fit it again"
    ):
        model.predict(X)
    assert try_predict_one(model.kernel_state(), X[4].ravel()) == -1


@pytest.mark.parametrize("export", [fastlvq.save, fastlvq.export_c])
def test_pipeline_export_error_suggests_scaling(export, tmp_path):
    pipeline = make_pipeline(StandardScaler(), IOLVQ()).fit(*make_blobs())
    with pytest.raises(TypeError, match=r"not a Pipeline.*scaling="):
        export(pipeline, tmp_path / "model")
    assert not list(tmp_path.iterdir())
