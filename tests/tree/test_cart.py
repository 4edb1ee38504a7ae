import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.model_selection import GroupKFold, PredefinedSplit
from sklearn.tree import DecisionTreeClassifier

from fastlvq import CART
from tests.data import as_column, load_dataset, make_blobs
from tests.processes import run_r


def make_round_robin_folds(n_rows):
    return PredefinedSplit(np.arange(n_rows) % 10)


def test_pruning_path_matches_rpart_on_iris():
    model = CART(min_samples_split=2, cv=make_round_robin_folds(150)).fit(
        *load_iris(return_X_y=True)
    )
    path, root = model.pruning_path_, 2 / 3
    assert_allclose(path["alpha"] / root, [0.5, 0.44, 0.02, 0.01, 0.005, 0])
    assert_array_equal(path["n_leaves"] - 1, [0, 1, 2, 3, 6, 8])
    assert_allclose(path["training_error"] / root, [1, 0.5, 0.06, 0.04, 0.01, 0], atol=1e-12)
    assert_allclose(path["estimated_error"] / root, [1, 0.5, 0.1, 0.1, 0.06, 0.07])
    assert_allclose(
        path["standard_error"] / root,
        [0.05773503, 0.05773503, 0.0305505, 0.0305505, 0.024, 0.0258328],
        1e-6,
    )
    assert model.n_leaves_ == 7


@pytest.mark.integration
@pytest.mark.parametrize("name", ["banana", "phoneme", "satimage", "climates"])
def test_pruning_path_matches_rpart_on_real_data(name, tmp_path):
    """The complexities of rpart look one level down, so its sequence can miss the best trees."""
    X, y = load_dataset(name)
    y = np.unique(y, return_inverse=True)[1]
    table = run_r(
        """
        control <- rpart::rpart.control(cp = 0, minsplit = 20, minbucket = 7, maxsurrogate = 0,
                                        xval = (seq_along(y) - 1) %% 10 + 1)
        result <- rpart::rpart(factor(y) ~ X, control = control)$cptable
        """,
        tmp_path,
        X=X.reshape(len(X), -1),
        y=y,
    )
    path = (
        CART(min_samples_split=20, min_samples_leaf=7, cv=make_round_robin_folds(len(y)))
        .fit(X, y)
        .pruning_path_
    )
    root = path["training_error"][0]
    leaves, training, estimated = table[:, 1] + 1, table[:, 2] * root, table[:, 3] * root
    _, indices, rpart_indices = np.intersect1d(path["n_leaves"], leaves, return_indices=True)
    assert len(indices) >= 0.9 * len(table)
    assert np.isclose(path["training_error"][indices], training[rpart_indices]).mean() >= 0.95
    assert (np.interp(leaves, path["n_leaves"], path["training_error"]) <= training + 1e-12).all()
    differences = (
        np.abs(path["estimated_error"][indices] - estimated[rpart_indices])
        / path["standard_error"][indices]
    )
    assert differences.max() < 1.5  # the folds' sequences differ for the same reason


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("weighted", [False, True])
def test_splits_match_scikit_learn(criterion, weighted, intervals):
    X, y = make_blobs(4000, 4, intervals=intervals, deviation=3, dtype=np.float32)
    weights = np.random.default_rng(0).uniform(0.1, 1, len(y)) if weighted else None
    limits = {
        "criterion": criterion,
        "max_depth": 5,
        "min_samples_split": 150,
        "min_samples_leaf": 40,
    }
    flat, model = X.reshape(len(X), -1), CART(selection=None, **limits).fit(X, y, weights)
    reference = DecisionTreeClassifier(random_state=0, **limits).fit(flat, y, weights)
    assert model.n_leaves_ == reference.get_n_leaves() > 10
    nodes, leaves, probabilities = model.nodes_, model.apply(X), reference.predict_proba(flat)
    assert_array_equal(model.predict(X), reference.predict(flat))
    assert_allclose(1 - (nodes["risks"] / nodes["masses"])[leaves], probabilities.max(axis=1))
    assert_allclose(
        model.feature_importances_, reference.feature_importances_.reshape(4, -1).sum(axis=1)
    )


def compute_min_risks(nodes, node=0):
    """Return the minimum risk of any pruning under `node` by leaf count, by exhaustive search."""
    risks = {1: nodes["risks"][node]}
    if child := nodes["children"][node]:
        right = compute_min_risks(nodes, child + 1)
        for a, left_risk in compute_min_risks(nodes, child).items():
            for b, right_risk in right.items():
                risks[a + b] = min(risks.get(a + b, np.inf), left_risk + right_risk)
    return risks


@given(st.integers(0, 10_000), st.integers(6, 90), st.booleans())
def test_pruning_path_matches_exhaustive_search(seed, n_rows, weighted):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 8, (n_rows, 3)), np.append([0, 1], rng.integers(0, 3, n_rows - 2))
    weights = rng.integers(1, 4, n_rows) / 10 if weighted else None
    model = CART(selection=None, min_samples_split=2).fit(X, y, weights)
    risks = compute_min_risks(model.nodes_)
    total_weight = model.nodes_["masses"][0]
    path = model.pruning_path_
    uppers = np.append(2, path["alpha"][:-1])
    for upper, lower, leaves, error in zip(uppers, *list(path.values())[:3], strict=True):
        for alpha in (lower + 1e-9, upper - 1e-9):
            assert leaves == min(
                risks, key=lambda count: risks[count] / total_weight + alpha * count
            )
        pruned = model.pruned(alpha=lower)
        assert pruned.n_leaves_ == model.pruned(n_leaves=int(leaves)).n_leaves_ == leaves
        assert 1 - pruned.score(X, y, weights) == pytest.approx(error)


def test_validation_set_selects_the_subtree():
    X, y = make_blobs(1200, deviation=2.5)
    data = {"X": X[:800], "y": y[:800], "X_val": X[800:], "y_val": y[800:]}
    best, one_se = CART(selection="min").fit(**data), CART().fit(**data)
    path = best.pruning_path_
    errors = np.array(
        [1 - best.pruned(alpha=alpha).score(X[800:], y[800:]) for alpha in path["alpha"]]
    )
    assert_allclose(path["estimated_error"], errors)
    assert best.n_leaves_ == path["n_leaves"][errors.argmin()]
    bound = errors.min() + np.sqrt(errors.min() * (1 - errors.min()) / 400)
    assert one_se.n_leaves_ == path["n_leaves"][errors <= bound][0] < best.n_leaves_


def test_cv_accepts_splitters_and_index_pairs():
    X, y = make_blobs(200)
    groups = np.arange(200) // 20
    explicit = CART(cv=list(GroupKFold(4).split(X, y, groups))).fit(X, y)
    grouped = CART(cv=GroupKFold(4)).fit(X, y, groups=groups)
    assert_array_equal(
        explicit.pruning_path_["estimated_error"], grouped.pruning_path_["estimated_error"]
    )
    with pytest.raises(ValueError, match="cv must give pairs"):
        CART(cv=[([0, 999], [1])]).fit(X, y)


def test_pruning_removes_a_split_whose_leaves_agree():
    model = CART(selection=None, min_samples_leaf=3).fit(as_column(range(10)), np.arange(10) == 1)
    assert (model.n_leaves_, model.pruned(alpha=0).n_leaves_) == (2, 1)


def test_tree_with_thousands_of_levels_predicts_and_prints():
    X, y = as_column(range(4000)), np.arange(4000) % 2
    model = CART(selection=None, min_samples_split=2).fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert "[3000]" in model.to_text()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("start", [0, 1, -3])
def test_fit_handles_adjacent_floats_constant_features_and_singleton_classes(dtype, start):
    values = [dtype(start)]
    for _ in range(3):
        values.append(np.nextafter(values[-1], dtype(9)))
    X = np.column_stack([np.ones(4, dtype), values])
    assert_array_equal(
        CART(selection=None, min_samples_split=2).fit(X, range(4)).predict(X), range(4)
    )
    assert CART().fit(X, range(4)).n_leaves_ == 1


def test_text_names_features_and_bounds():
    intervals = pd.arrays.IntervalArray.from_arrays([0] * 6, [1, 2, 3, 7, 8, 9])
    model = CART(selection=None).fit(pd.DataFrame({"a\nb": intervals}), list("xxxyyy"))
    assert model.to_text().splitlines()[1] == r"  'a\nb (upper)' < 5: x (3 rows, 100%) *"
