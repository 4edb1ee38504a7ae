"""Files and outputs of the current format version. They must always open: never regenerate them."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlvq
from fastlvq.embed import read_checkpoint
from fastlvq.io.format import MODELS
from tests.io.released_models import (
    assert_outputs_close,
    collect_outputs,
    continue_stream,
    read_expected,
    read_header,
)

DIRECTORY = Path(__file__).parent / "version_3"
NAMES = sorted(path.stem for path in DIRECTORY.glob("*-*.npz"))
EXPECTED = read_expected(DIRECTORY)


def load_model(name):
    return fastlvq.load(DIRECTORY / f"{name}.npz")


def test_fixtures_cover_every_model_kind_and_class_offsets():
    assert {read_header(DIRECTORY / f"{name}.npz")["kind"] for name in NAMES} == MODELS.keys()
    assert EXPECTED["OLVQ1-points"]["class_offsets_"].any()


@pytest.mark.parametrize("name", NAMES)
def test_loaded_model_returns_the_recorded_outputs(name):
    assert_outputs_close(collect_outputs(name, load_model(name)), EXPECTED[name])


@pytest.mark.parametrize("name", NAMES)
def test_saving_again_writes_the_same_keys_and_values(name, tmp_path):
    original, resaved = DIRECTORY / f"{name}.npz", tmp_path / "model.npz"
    fastlvq.save(load_model(name), resaved)
    assert read_header(resaved)["version"] == 3, "a new version needs its own fixtures"
    with np.load(original) as expected, np.load(resaved) as actual:
        np.testing.assert_equal(dict(actual) | {"header": None}, dict(expected) | {"header": None})
    for section in ("kind", "parameters", "inputs", "model"):
        assert read_header(resaved)[section] == read_header(original)[section]


@pytest.mark.parametrize(("name", "expected"), EXPECTED["continued"].items())
def test_stream_continues_as_recorded(name, expected):
    assert_allclose(continue_stream(name, load_model(name)), expected, rtol=1e-4)


@pytest.mark.parametrize(("name", "expected"), EXPECTED["restored"].items())
def test_checkpoint_restores_the_recorded_prototypes(name, expected):
    model = load_model(name)
    state = read_checkpoint(model.kernel_state(), (DIRECTORY / f"{name}.checkpoint").read_bytes())
    assert not np.allclose(model.prototypes_, expected[: len(model.prototypes_)])
    assert_allclose(model.with_kernel_state(state).prototypes_, expected, rtol=1e-6)
