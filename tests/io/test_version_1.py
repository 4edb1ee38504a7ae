"""Files and outputs written by commit 3d0945e. They must always open: never regenerate them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

import fastlvq
from tests.catalogue import ESTIMATORS
from tests.test_contracts import compute_output

ADDED_AFTER_VERSION_1 = {
    "DROP3",
    "FastCondensing",
    "MidpointsAndWidths",
    "SoftLVQRegressor",
    "CARTRegressor",
    "KNNRegressor",
}
DEFAULTS_DIRECTORY = Path(__file__).parent / "version_1"
VARIANTS_DIRECTORY = DEFAULTS_DIRECTORY / "variants"
with np.load(VARIANTS_DIRECTORY / "answers.npz") as file:
    EXPECTED = dict(file)
# The variants that were fitted on arrays, and those of them that have a kernel state.
ARRAY_VARIANTS = sorted(
    {key.split("/")[0] for key in EXPECTED if key.endswith(("predict", "scale_"))}
)
EMBEDDABLE = [
    name for name in ARRAY_VARIANTS if hasattr(getattr(fastlvq, name.split("-")[0]), "kernel_state")
]


def load_variant(name):
    model = fastlvq.load(VARIANTS_DIRECTORY / f"{name}.npz")
    return model, EXPECTED["points" if model.n_bounds_ == 1 else "boxes"]


def assert_matches_recorded(actual, key):
    if EXPECTED[key].dtype.kind == "f":
        assert_allclose(actual, EXPECTED[key], rtol=1e-5, err_msg=key)
    else:
        assert_array_equal(actual, EXPECTED[key], err_msg=key)


@pytest.mark.parametrize(
    "cls", [cls for cls in ESTIMATORS if cls.__name__ not in ADDED_AFTER_VERSION_1]
)
def test_default_estimator_returns_recorded_output(cls):
    with np.load(DEFAULTS_DIRECTORY / "answers.npz") as expected:
        model = fastlvq.load(DEFAULTS_DIRECTORY / f"{cls.__name__}.npz")
        assert_allclose(compute_output(model, expected["X"]), expected[cls.__name__], rtol=1e-5)


@pytest.mark.parametrize("name", ARRAY_VARIANTS)
@pytest.mark.parametrize("saved_again", [False, True])
def test_variant_returns_recorded_outputs_and_attributes(name, saved_again, tmp_path):
    model, X = load_variant(name)
    if saved_again:
        fastlvq.save(model, tmp_path / "model")
        model = fastlvq.load(tmp_path / "model")
    members = [key.split("/")[1] for key in EXPECTED if key.startswith(f"{name}/")]
    assert len(members) > 1
    for member in set(members) - {"later_prototypes"}:
        value = getattr(model, member)
        assert_matches_recorded(value(X[:30]) if callable(value) else value, f"{name}/{member}")


@pytest.mark.parametrize("name", [name for name in ARRAY_VARIANTS if name.endswith("stream")])
def test_stream_continues_as_recorded(name):
    model, X = load_variant(name)
    model.partial_fit(X, EXPECTED["y"], sample_weight=EXPECTED["weights"])
    assert_allclose(model.prototypes_, EXPECTED[f"{name}/later_prototypes"], atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", EMBEDDABLE)
def test_kernel_state_returns_recorded_predictions(name):
    state, classes = fastlvq.load_kernel_state(VARIANTS_DIRECTORY / f"{name}.npz")
    (model, X), probabilities = load_variant(name), np.empty((30, len(classes)))
    rows = X[:30].reshape(30, -1)
    indices = [fastlvq.kernels.predict_one(state, row) for row in rows]
    assert_array_equal(classes[indices], EXPECTED[f"{name}/predict"])
    if is_classifier(model):
        for row, out in zip(rows, probabilities, strict=True):
            fastlvq.kernels.predict_proba_one(state, row, out)
        assert_allclose(probabilities, EXPECTED[f"{name}/predict_proba"], rtol=1e-3)


@pytest.mark.parametrize("name", ["SymbolicKNN-table", "SymbolicEncoder-table"])
def test_symbolic_table_gives_recorded_output(name):
    table = pd.DataFrame(
        {
            "size": [1.0, 4, 2, 8, 5, 7],
            "tags": list(map(frozenset, ["ac", "bc", "c", "b", "ab", "a"])),
            "mix": [
                {"u": fraction, "v": 1 - fraction} for fraction in (1.0, 0.8, 0.7, 0.3, 0.2, 0.1)
            ],
            "kind": list("zzyyxx"),
        }
    )
    assert_matches_recorded(compute_output(load_variant(name)[0], table), f"{name}/outcome")


def test_feature_names_are_preserved():
    model, X = load_variant("LVQ1-named")
    frame = pd.DataFrame(X[:30], columns=list("abc"))
    assert_matches_recorded(model.predict_proba(frame), "LVQ1-named/outcome")
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[list("cba")])
