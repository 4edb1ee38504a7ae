import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlvq
from fastlvq import SymbolicEncoder, SymbolicKNN, aggregate
from tests.data import as_column, make_blobs
from tests.oracles.neighbors import compute_distances, compute_distances_to_others

LOW, HIGH = pd.Interval(0, 1), pd.Interval(1, 2)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([pd.Interval(0, 2), pd.Interval(1, 4)], (1 + 4) / 16),
        ([{"a": 1}, {"a": 0.25, "b": 0.75}], 2 * 0.75**2),
        (["a", "b"], 2),
        ([frozenset("ab"), frozenset("bcd")], 2 * 3 / 4),
        ([{LOW: 1}, {LOW: 0.5, HIGH: 0.5}], 2 * 0.5**2 / 2),
    ],
)
def test_encoded_distances_match_definitions(cells, expected):
    X = SymbolicEncoder().fit_transform(pd.DataFrame({"v": cells, "same": [{"x": 1}] * 2}))
    assert compute_distances(X, X)[0, 1] == pytest.approx(expected)


@pytest.fixture
def groups():
    rng = np.random.default_rng(0)
    key = rng.integers(80, size=3000)
    table = pd.DataFrame(
        {"key": key, "x": rng.normal(size=3000), "z": rng.normal(key % 2), "kind": key % 3}
    )
    table["colour"] = np.where(rng.random(3000) < 0.3 + 0.4 * (key % 2), "red", "blue")
    return aggregate(table, "key", sets=["kind"], histograms={"z": 4}, size=None), np.arange(80) % 2


@pytest.mark.parametrize("estimator_class", [SymbolicKNN, SymbolicEncoder])
def test_symbolic_table_model_survives_save_and_load(estimator_class, groups, tmp_path):
    table, y = groups
    fastlvq.save(estimator_class().fit(table[:50], y[:50]), tmp_path / "model")
    model = fastlvq.load(tmp_path / "model")
    if estimator_class is SymbolicKNN:
        assert model.score(table[50:], y[50:]) > 0.9
    else:
        assert fastlvq.LVQ1().fit(model.transform(table), y).feature_names_in_.tolist() == list(
            model.get_feature_names_out()
        )
    apply_model = getattr(model, "predict", None) or model.transform
    with pytest.raises(ValueError, match="columns of the training table"):
        apply_model(table.iloc[:, ::-1])
    with pytest.raises(ValueError, match="'colour' held modal values in training"):
        apply_model(table.assign(colour=table["kind"]))


def compute_reference_vote_fractions(row_distances, y, k):
    neighbors = np.argsort(row_distances, kind="stable")[:k]
    if row_distances[neighbors[0]] == 0:
        return np.bincount(y[neighbors[row_distances[neighbors] == 0]], minlength=3) / np.sum(
            row_distances[neighbors] == 0
        )
    scores = np.bincount(y[neighbors], minlength=3) * np.bincount(
        y[neighbors], row_distances[neighbors] ** -0.5, 3
    )
    return scores / scores.sum()


def test_symbolic_knn_matches_reference():
    X, y = make_blobs(150, intervals=True, deviation=2)
    model = SymbolicKNN(max_neighbors=12).fit(X[:100], y[:100])
    errors = [
        np.mean(
            [
                compute_reference_vote_fractions(row, y, k).argmax()
                for row in compute_distances_to_others(X[:100])
            ]
            != y[:100]
        )
        for k in range(1, 13)
    ]
    assert_allclose(model.cv_errors_, errors)
    assert model.n_neighbors_ == 1 + np.argmin(errors)
    assert_allclose(
        model.vote_shares(X),
        [
            compute_reference_vote_fractions(row, y, model.n_neighbors_)
            for row in compute_distances(X, X[:100])
        ],
    )


def test_only_zero_distance_neighbors_vote_if_any_exist():
    model = SymbolicKNN(5).fit(as_column([0, 0, 0, 1, 1]), [0, 0, 1, 2, 2])
    assert_array_equal(model.vote_shares([[0]]), [[2 / 3, 1 / 3, 0]])


def test_object_dtype_row_has_same_encoding(groups):
    table = groups[0]
    model = SymbolicEncoder().fit(table)
    assert_array_equal(model.transform(table.iloc[3].to_frame().T), model.transform(table)[3:4])


@pytest.mark.parametrize("cell", [{"a": "much"}, {"a": -1}, {}, frozenset("a")])
def test_invalid_modal_value_error_names_column(cell):
    with pytest.raises(ValueError, match="Column 'mix'"):
        SymbolicEncoder().fit_transform(pd.DataFrame({"mix": [{"a": 1}, cell]}))
