"""Files and outputs written by commit e196282. They must always open: never regenerate them."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlvq
from fastlvq.embed import read_checkpoint
from fastlvq.io.format import MODELS
from tests.io.released_models import (
    QUERY_COUNT,
    assert_outputs_close,
    collect_outputs,
    continue_stream,
    get_table,
    read_expected,
    read_header,
)

DIRECTORY = Path(__file__).parent / "version_2"
NAMES = sorted(path.stem for path in DIRECTORY.glob("*-*.npz"))
EXPECTED = read_expected(DIRECTORY)


def load_model(name):
    return fastlvq.load(DIRECTORY / f"{name}.npz")


def assert_outputs_match(name, model):
    actual, expected = collect_outputs(name, model), EXPECTED[name]
    if "typicality" in expected:
        # Version 2 pulled the probabilities of the most novel rows towards uniform.
        is_novel, recorded = expected["typicality"] < 0.02, expected["predict_proba"]
        deviations = actual["predict_proba"] - 1 / recorded.shape[1]
        factors = np.ptp(recorded, axis=1) / np.ptp(deviations, axis=1)
        assert (factors[is_novel] <= 1 + 1e-5).all()
        actual["predict_proba"] -= (is_novel * (1 - factors))[:, None] * deviations
    assert_outputs_close(actual, expected)


def test_fixtures_cover_every_model_kind():
    added_after_version_2 = {"local mixture", "neighbor means", "regression tree"}
    kinds = MODELS.keys() - added_after_version_2
    assert {read_header(DIRECTORY / f"{name}.npz")["kind"] for name in NAMES} == kinds


@pytest.mark.parametrize("name", NAMES)
def test_loaded_model_returns_the_recorded_outputs(name):
    assert_outputs_match(name, load_model(name))


@pytest.mark.parametrize("name", NAMES)
def test_migrated_model_is_whole_after_saving_again(name, tmp_path):
    fastlvq.save(load_model(name), tmp_path / "model.npz")
    assert_outputs_match(name, fastlvq.load(tmp_path / "model.npz"))


@pytest.mark.parametrize("name", ["SoftLVQ-intervals", "GLVQ-intervals"])
def test_range_check_of_a_mixture_is_migrated(name):
    X = get_table(name)
    rows = np.concatenate([X[:1] + shift for shift in (0, -1000, 1000)])
    assert (load_model(name).typicality(rows) == 0).tolist() == [False, True, True]


@pytest.mark.parametrize(("name", "expected"), EXPECTED["continued"].items())
def test_stream_continues_as_recorded(name, expected):
    assert_allclose(continue_stream(name, load_model(name)), expected, rtol=1e-4)


@pytest.mark.parametrize(("name", "expected"), EXPECTED["restored"].items())
def test_checkpoint_restores_the_recorded_prototypes(name, expected):
    model = load_model(name)
    state = read_checkpoint(model.kernel_state(), (DIRECTORY / f"{name}.checkpoint").read_bytes())
    assert not np.allclose(model.prototypes_, expected)
    assert_allclose(model.with_kernel_state(state).prototypes_, expected, rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["IOLVQ-mixed", "SoftLVQ-mixed", "KNNClassifier-mixed", "CART-mixed"]
)
def test_kernel_state_returns_the_probabilities_of_the_loaded_model(name):
    state, classes = fastlvq.load_kernel_state(DIRECTORY / f"{name}.npz")
    rows = load_model(name).as_rows(get_table(name)[:QUERY_COUNT])
    probabilities = np.empty((QUERY_COUNT, len(classes)))
    for row, out in zip(rows, probabilities, strict=True):
        fastlvq.kernels.predict_proba_one(state, row, out)
    assert_allclose(
        probabilities, load_model(name).predict_proba(get_table(name)[:QUERY_COUNT]), rtol=1e-3
    )


def test_stored_pickle_returns_the_recorded_outputs():
    """The pickle holds two of the files, and was written before their attributes were renamed."""
    models = pickle.loads((DIRECTORY / "models.pickle").read_bytes())
    assert len(models) == 2
    for name, model in models.items():
        assert_outputs_match(name, model)
