import os
import re
import subprocess
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import fastlvq
from tests.catalogue import create_seeded
from tests.data import load_dataset, make_blobs
from tests.embed.hosts import (
    NATIVE_FLAGS,
    SANITIZER_FLAGS,
    THRESHOLDS,
    WARNING_FLAGS,
    append_boundary_rows,
    compute_expected_abstentions,
    run_exported_model,
    run_host,
)
from tests.oracles.neighbors import compute_distances

pytestmark = pytest.mark.integration


def assert_output_matches(model, X, host_output):
    assert_array_equal(model.classes_[host_output.indices], model.predict(X))
    if getattr(model, "costs", None) is None:  # the cheapest class may not be the likeliest
        assert_array_equal(host_output.probabilities.argmax(axis=1), host_output.indices)
    assert_array_equal(host_output.probabilities, model.predict_proba(X))
    expected, is_robust = compute_expected_abstentions(model, X)
    assert_array_equal(host_output.abstention_indices[is_robust], expected[is_robust])
    if hasattr(model, "typicality"):
        assert_allclose(host_output.typicality, model.typicality(X), rtol=1e-12)


def assert_compiled_code_matches(model, X, directory, gcc):
    """Assert that two builds of the exported C, and the one-row kernel, match `model`."""
    X = append_boundary_rows(model, X)
    expected, state = model.predict(X), model.kernel_state()
    assert len(set(expected)) > 1  # otherwise there is no decision boundary to test
    for flags in (SANITIZER_FLAGS, NATIVE_FLAGS):
        assert_output_matches(model, X, run_exported_model(model, X, directory, gcc, flags))
    assert_array_equal(
        model.classes_[[fastlvq.kernels.predict_one(state, x) for x in X[-400:]]], expected[-400:]
    )


def test_tree_with_costs_abstains_only_if_no_class_is_probable(tmp_path, need):
    # The fraction of class 1 is 0, 0.2, 0.4 and 1 at the four values of X.
    X = np.arange(4.0).repeat(500)[:, None]
    y = (np.arange(500) < np.array([[0], [100], [200], [500]])).ravel().astype(int)
    model = fastlvq.CART(costs=[[0, 1], [9, 0]], selection=None).fit(X, y, X_val=X, y_val=y)
    assert model.predict_or_abstain(X[::500], *THRESHOLDS).tolist() == [0, 1, None, 1]
    state = model.kernel_state()
    compiled = [fastlvq.kernels.predict_or_abstain_one(state, x, *THRESHOLDS) for x in X[::500]]
    assert compiled == [0, 1, fastlvq.kernels.ABSTAINED, 1]
    assert_output_matches(model, X, run_exported_model(model, X, tmp_path, need("gcc")))


@pytest.mark.parametrize("costs", [None, {(1, 0): 5}])
@pytest.mark.parametrize("name", ["IOLVQ", "SoftLVQ", "KNNClassifier", "CART"])
def test_compiled_code_imputes_and_checks_each_feature(name, costs, tmp_path, need):
    X, y = make_blobs(400, 4)
    X[::9, 1], X[:, 3] = np.nan, 101_325
    model = create_seeded(getattr(fastlvq, name), costs=costs).fit(X, y)
    X[::3, 0], X[1::30, 3] = np.nan, 40 * 101_325
    assert model.predict_or_abstain(X, 0).mask[np.isnan(X[:, 0]) | (X[:, 3] > 101_325)].all()
    assert_compiled_code_matches(model, X, tmp_path, need("gcc"))


def get_case_id(value):
    return value if isinstance(value, str) else type(value).__name__


def make_dataset(name):
    """Return Gaussian rows, rounded if `name` has "lattice" so that rows repeat and tie."""
    X, y = make_blobs(1000, 5, 4, intervals="intervals" in name)
    return X.round() if "lattice" in name else X, y


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("model", "name"),
    [
        # In either dtype, 37 prototypes fill several tiles and leave unused lanes in the last.
        (fastlvq.IOLVQ(n_prototypes=37, max_iter=2), "intervals"),
        (fastlvq.AdaptiveOLVQ(n_prototypes=37), "points"),
        (fastlvq.LVQ1(n_prototypes=37, init="random", n_steps=0), "lattice points"),
        (fastlvq.FuzzyCMeansClassifier(adaptive=True), "intervals"),
        (fastlvq.SoftLVQ(n_prototypes=37), "intervals"),
        (fastlvq.SoftLVQ("local"), "points"),
        (fastlvq.GLVQ("matrix", n_components=2), "intervals"),
        (fastlvq.GLVQ("local_matrix"), "points"),
        # Class weights give class offsets.
        (fastlvq.OLVQ1(class_weight={0: 20}), "points"),
        (fastlvq.SoftLVQ(class_weight={0: 20}), "points"),
        (fastlvq.SoftLVQ(class_weight={0: 20}, costs={(1, 0): 9}), "points"),
        (fastlvq.LVQ3(n_prototypes=8, costs={(1, 0): 9}), "intervals"),
        (fastlvq.KNNClassifier(costs={(1, 0): 9}), "lattice points"),
        (fastlvq.CART(), "lattice intervals"),
        (fastlvq.KNNClassifier(4), "lattice points"),
        (fastlvq.KNNClassifier(6, weights="distance", class_weight={0: 1.7}), "lattice intervals"),
        (fastlvq.KNNClassifier(3, weights="distance", metric="cosine"), "points"),
    ],
    ids=get_case_id,
)
def test_c_and_one_row_kernel_match_predict(model, name, dtype, tmp_path, need):
    X, y = make_dataset(name)
    seed = {"random_state": 0} if "random_state" in model.get_params() else {}
    model = clone(model).set_params(**seed).fit(X.astype(dtype), y)
    assert_compiled_code_matches(model, np.concatenate([X, X[:20] * 1e3]), tmp_path, need("gcc"))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_c_breaks_ties_by_lowest_prototype_index(dtype, intervals, tmp_path, need):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 4, (1000, 3, 2) if intervals else (1000, 3)).astype(dtype)
    X, y = np.sort(X, axis=2) if intervals else X, np.arange(1000) % 5
    model = fastlvq.LVQ1(init=(X[:37], y[:37]), n_steps=0).fit(X, y)
    distance_matrix = compute_distances(X, model.prototypes_)
    first, last = distance_matrix.argmin(axis=1), 36 - distance_matrix[:, ::-1].argmin(axis=1)
    # Some ties are between classes, both within one tile and across two.
    is_class_tie = y[first] != y[last]
    assert (is_class_tie & (first // 8 == last // 8)).any()
    assert (is_class_tie & (first // 16 != last // 16)).any()
    assert_array_equal(model.predict(X), y[first])
    assert_compiled_code_matches(model, X.astype(float), tmp_path, need("gcc"))


@pytest.mark.parametrize(
    ("model", "name", "dtype"),
    [
        (fastlvq.IOLVQ(max_iter=2), "climates", "f8"),
        (fastlvq.AdaptiveOLVQ(), "satimage", "f4"),
        (fastlvq.LVQ1(init="random", n_steps=0), "letter", "f8"),
        (fastlvq.FuzzyCMeansClassifier(adaptive=True), "china_temp", "f4"),
        (fastlvq.SoftLVQ(), "climates", "f8"),
        (fastlvq.SoftLVQ("local"), "phoneme", "f4"),
        (fastlvq.GLVQ("matrix", n_components=2), "china_temp", "f8"),
        (fastlvq.GLVQ("local_matrix"), "banana", "f8"),
        (fastlvq.CART(), "covtype_intervals", "f4"),
    ],
    ids=get_case_id,
)
def test_c_matches_predict_on_real_data(model, name, dtype, tmp_path, need):
    X, y = (array[:3000] for array in load_dataset(name))
    model.set_params(random_state=0).fit(X.astype(dtype), y)
    assert_compiled_code_matches(model, X, tmp_path, need("gcc"))


@pytest.mark.parametrize("cls", [fastlvq.LVQ1, fastlvq.SoftLVQ, fastlvq.CART])
def test_labels_are_escaped_and_invalid_rows_return_bad_value(cls, tmp_path, need):
    X, y = make_blobs(intervals=True)
    labels = np.array(['*/ "x\\', "??/ $name %s\n", "é1"])
    model = cls(random_state=0).fit(X, labels[y])
    X[0, 1, 1], X[1, 0, 0], X[2, 2, 0], X[3, 0, 1] = np.nan, -np.inf, 99, 1e200
    indices, names, *_ = run_exported_model(model, X, tmp_path, need("gcc"))
    assert names == model.classes_.tolist()
    assert_array_equal(indices[:4], -1)
    assert_array_equal(model.classes_[indices[4:]], model.predict(X[4:]))


def test_invalid_arguments_write_no_files(tmp_path):
    with pytest.raises(ValueError, match="name must be"):
        fastlvq.export_c(fastlvq.LVQ1().fit(*make_blobs()), tmp_path, name="../x")
    with pytest.raises(ValueError, match="system headers; got 'stdint'"):
        fastlvq.export_c(fastlvq.LVQ1().fit(*make_blobs()), tmp_path, name="stdint")
    with pytest.raises(TypeError, match="not a SymbolicKNN"):
        fastlvq.export_c(fastlvq.SymbolicKNN().fit(*make_blobs()), tmp_path)
    with pytest.raises(ValueError, match="not fitted"):
        fastlvq.export_c(fastlvq.LVQ1(), tmp_path)
    assert not list(tmp_path.iterdir())


def test_zero_row_returns_bad_value_with_cosine_distance(tmp_path, need):
    X, y = make_blobs()
    model, rows = fastlvq.KNNClassifier(metric="cosine").fit(X, y), X[:2] * [[0], [1]]
    expected, state = [-1, *model.predict(rows[1:])], model.kernel_state()
    assert run_exported_model(model, rows, tmp_path, need("gcc")).indices.tolist() == expected
    assert [fastlvq.kernels.try_predict_one(state, x) for x in rows] == expected


def test_arbitrary_labels_give_valid_unique_constant_names(tmp_path, need):
    X, y = make_blobs(300, 4)
    injection_text = "*/\n#error /* ??/ \\ $name \u202e" + "x" * 200
    frame = pd.DataFrame(X, columns=["Größe (m)", "a b", "a-b", injection_text])
    frame["colour"] = np.array(["red", "dark blue", "温度"])[y]
    model = fastlvq.OLVQ1(random_state=0).fit(frame, np.array([-1, 1, 7])[y])
    name = "m" * 40
    header, _, module = fastlvq.export_c(model, tmp_path, name=name)
    assert "'Größe (m)'" in header.read_text("utf-8")
    subprocess.run(
        [need("gfortran"), "-std=f2008", *WARNING_FLAGS, "-c", module], cwd=tmp_path, check=True
    )
    assert max(map(len, module.read_bytes().splitlines())) <= 132
    assert f"{name}_input_a_b = 2 " in module.read_text("utf-8")

    fastlvq.export_c(model, tmp_path, name="m")
    names = "INPUT_GROE_M INPUT_A_B INPUT_A_MINUS_B INPUT_COLOUR CODE_COLOUR_RED CODE_COLOUR_2"
    names = [*names.split(), "CLASS_MINUS_1", "CLASS_1", "CLASS_7"]
    prints = "".join(f'printf("%d ", M_{name});' for name in names)
    source = f'#include <stdio.h>\n#include "m.h"\nint main(void) {{ {prints} }}\n'
    values = run_host(source, tmp_path, need("gcc"), ["-std=c99", *WARNING_FLAGS]).stdout.split()
    codes = map(model.categories_["colour"].index, ["red", "温度"])
    assert list(map(int, values)) == [0, 1, 2, 4, *codes, 0, 1, 2]


def test_equal_names_get_symbols_or_positions(tmp_path):
    X, y = make_blobs(100, 6)
    frame = pd.DataFrame(X, columns=["H+", "H-", "H2", "CO", "Co", "e-"])
    header = fastlvq.export_c(fastlvq.CART().fit(frame, y), tmp_path)[0].read_text()
    assert re.findall(r"MODEL_INPUT_(\w+)", header) == [
        "H_PLUS",
        "H_MINUS",
        "H2",
        "CO_AT_3",
        "CO_AT_4",
        "E",
    ]


def test_failed_write_replaces_no_file(tmp_path, monkeypatch):
    X, y = make_blobs()
    paths = fastlvq.export_c(fastlvq.LVQ1().fit(X, y), tmp_path)
    expected = {path: path.read_bytes() for path in paths}
    for n_successes in range(3):
        results = [None] * n_successes + [OSError("No space left on device")]
        monkeypatch.setattr(os, "fsync", Mock(side_effect=results))
        with pytest.raises(OSError, match="No space"):
            fastlvq.export_c(fastlvq.CART().fit(X, y), tmp_path)
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == expected


def test_header_defines_indices_for_both_bounds(tmp_path):
    header = fastlvq.export_c(fastlvq.LVQ1().fit(*make_blobs(intervals=True)), tmp_path)[
        0
    ].read_text()
    assert re.findall(r"INPUT_X1_(\w+) (\d)", header) == [("LOWER", "2"), ("UPPER", "3")]
