"""Categories, missing values and costs, against exhaustive search and known results."""

import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import fastlvq
from fastlvq import CART, plot
from fastlvq.kernels import predict_one
from tests.data import as_column, make_blobs
from tests.embed.test_export import assert_compiled_code_matches
from tests.io.test_models import rewrite_archive
from tests.preprocessing.mixed import make_mixed_frame
from tests.processes import run_python


def compute_best_gain(class_weights, criterion):
    """Return the best gain by exhaustive search, from the `class_weights` of each category."""

    def compute_impurity(rows):
        fractions = rows.sum(axis=-1, keepdims=True) ** -1 * rows
        terms = (
            1 - fractions if criterion == "gini" else -np.log(np.where(fractions > 0, fractions, 1))
        )
        return (rows * terms).sum(axis=-1)

    left = (
        np.array(list(itertools.product([0, 1], repeat=len(class_weights))))[1:-1] @ class_weights
    )
    total = class_weights.sum(axis=0)
    return (
        compute_impurity(total) - compute_impurity(left) - compute_impurity((total - left).clip(0))
    ).max()


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize(
    ("n_categories", "n_classes", "min_ratio"), [(15, 2, 1), (12, 5, 1), (3, 3, 1), (15, 5, 0.95)]
)
def test_categorical_split_gain_matches_exhaustive_search(
    n_categories, n_classes, min_ratio, criterion
):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        codes, y = rng.integers(n_categories, size=400), rng.integers(n_classes, size=400)
        weights, class_weights = rng.uniform(0.1, 1, 400), np.zeros((n_categories, n_classes))
        np.add.at(class_weights, (codes, y), weights / weights.max())
        X = pd.DataFrame({"kind": pd.Categorical(codes)})
        nodes = CART(criterion, selection=None, max_depth=1).fit(X, y, weights).nodes_
        assert (
            min_ratio - 1e-9
            <= nodes["gains"][0] / compute_best_gain(class_weights, criterion)
            <= 1 + 1e-9
        )


def test_fit_separates_hundreds_of_categories_in_many_classes():
    codes = np.arange(6000) % 300
    X, y = pd.DataFrame({"kind": pd.Categorical(codes)}), codes * 7 % 10
    model = CART(cv=2, random_state=0).fit(X, y)
    assert (model.n_leaves_, model.score(X, y)) == (10, 1)


def test_missing_values_and_unseen_categories_follow_a_surrogate():
    age = np.arange(40.0)
    X = pd.DataFrame({"town": np.where(age < 15, "Natal", "Recife"), "age": -age})
    model = CART().fit(X, age < 15)
    unseen = pd.DataFrame({"town": [None, "Olinda", None, None], "age": [-3, -3, -30, np.nan]})
    assert model.predict(unseen).tolist() == [True, True, False, False]
    assert model.surrogates_["rule"].tolist() == ["age >= -14.5"]
    assert_allclose(model.feature_importances_, 0.5)
    assert not CART(max_surrogates=0).fit(X, age < 15).predict(unseen).any()


@pytest.mark.parametrize("missing_fraction", [0, 0.3])
def test_apply_reproduces_the_leaf_counts_of_training(missing_fraction):
    X, y = make_mixed_frame(n_rows=6000, missing_fraction=missing_fraction)
    y = np.where(np.arange(6000) % 2, y, np.roll(y, 1))  # noise, so that the arrays have to grow
    model = CART(selection=None, min_samples_split=2).fit(X, y)
    nodes = model.nodes_
    reached = np.bincount(model.apply(X), minlength=len(nodes["counts"]))
    assert model.n_leaves_ > 1024
    assert_array_equal(reached, nodes["counts"] * (nodes["children"] == 0))


def test_rules_are_formatted_in_input_units():
    def format_rule(values):
        model = CART(selection=None).fit(pd.DataFrame({"v": values}), list("aaabbb"))
        return model.to_text().splitlines()[1].strip().partition(": ")[0]

    assert format_rule(list("xyxzzz")) == "v in {x, (rare)}"
    assert format_rule([1, 2, 3, None, None, None]) == "v is known"
    sizes = pd.Categorical(list("SMSLLL"), list("SML"), ordered=True)
    assert format_rule(sizes) == "v < L"
    assert format_rule(pd.to_datetime(["2020-01-01"] * 3 + ["2020-01-05"] * 3)) == "v < 2020-01-03"
    assert format_rule(1.7e12 + np.arange(6)) == "v < 1700000000002.5"
    assert format_rule([0.1] * 3 + [0.2] * 3) == "v < 0.15"
    assert format_rule([1.0] * 3 + [np.nextafter(1, 2)] * 3) == "v < 1.0000000000000002"


def test_printed_threshold_is_the_decision_boundary():
    for values in np.random.default_rng(0).normal(size=(20, 2)).round(2):
        model = CART(selection=None).fit(as_column(np.sort(values).repeat(3)), list("aaabbb"))
        printed = float(model.to_text().splitlines()[1].split()[2].rstrip(":"))
        assert model.predict(as_column([np.nextafter(printed, -9), printed])).tolist() == ["a", "b"]


def test_leaves_predict_the_minimum_cost_class(tmp_path):
    X, y = make_blobs(600, deviation=3)
    costs = np.array([[0, 1, 1], [9, 0, 4], [1, 2, 0]])
    model = CART(costs=costs, random_state=0).fit(X, y)
    leaves, predictions = model.apply(X), model.predict(X)
    for leaf in np.unique(leaves):
        assert predictions[leaves == leaf][0] == costs[y[leaves == leaf]].sum(axis=0).argmin()
    path = model.pruning_path_
    assert_allclose(
        path["training_error"][path["alpha"] == model.alpha_], costs[y, predictions].mean()
    )
    assert (predictions != model.predict_proba(X).argmax(axis=1)).any()
    assert_array_equal(model.predict_or_abstain(X, 0), predictions)
    assert_array_equal(model.set_params(costs=None).predict_or_abstain(X, 0), predictions)

    named, reversed_frame = {(1, 0): 9, (1, 2): 4, (2, 1): 2}, pd.DataFrame(costs).iloc[::-1]
    for equivalent in (named, reversed_frame, costs.tolist(), costs * 2.0**-60):
        fastlvq.save(CART(costs=equivalent, random_state=0).fit(X, y), tmp_path / "model")
        assert_array_equal(fastlvq.load(tmp_path / "model").fit(X, y).predict(X), predictions)


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        (np.ones((3, 3)), r"shape \(3, 3\), but y has 2 classes"),
        ([[0, 1], [1]], "square matrix of numbers"),
        ([[0, -1], [1, 0]], "predicting 'b' when the class is 'a'.*not be negative"),
        ([[0, np.nan], [1, 0]], "finite"),
        ([[1, 1], [1, 0]], "correct prediction must be 0"),
        ([[0, 0], [1, 0]], "0 for every error on the class 'a'"),
        ({("a", "c"): 2}, "costs holds the label 'c'"),
        ({"a": 2}, "pairs of labels"),
    ],
)
def test_invalid_costs_raise(costs, message):
    with pytest.raises(ValueError, match=message):
        CART(costs=costs).fit(as_column(range(6)), list("aaabbb"))


@pytest.mark.integration
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("is_frame", [False, True])
def test_deep_tree_with_missing_values_and_costs_is_exported(is_frame, tmp_path, need):
    X, y = (
        make_mixed_frame(missing_fraction=0.3)
        if is_frame
        else make_blobs(300, intervals=True, deviation=3)
    )
    if is_frame:
        X["fee"] = np.where(np.arange(len(y)) % 4, 1, np.nan)
        y = np.where(X["fee"].isna(), 3, y)
    else:
        X[np.random.default_rng(0).random(X.shape) < 0.2] = np.nan
    model = CART(selection=None, costs={(0, 1): 5}).fit(X, y)
    assert "is missing" in model.to_text()
    fastlvq.save(model, tmp_path / "model")
    state, rows = fastlvq.load_kernel_state(tmp_path / "model")[0], model.as_rows(X)
    assert_array_equal([predict_one(state, x) for x in rows], model.predict(X))
    assert_compiled_code_matches(model, rows, tmp_path, need("gcc"))


@pytest.mark.parametrize(
    ("suffix", "modify"),
    [
        ("leaf_masses.masses", np.negative),
        ("leaf_masses.nodes", np.zeros_like),
        ("nodes.sets", lambda sets: sets + 1000),
        ("surrogates.sets", np.zeros_like),
        ("sides", lambda sides: sides + 2),
        ("fallbacks", lambda sides: sides + 2),
        ("slopes", lambda slopes: slopes * 2),
    ],
)
def test_load_rejects_a_corrupt_file(suffix, modify, tmp_path):
    fastlvq.save(CART(selection=None).fit(*make_mixed_frame()), path := tmp_path / "model.npz")

    def corrupt_array(_, arrays):
        (name,) = [name for name in arrays if name.endswith(suffix)]
        arrays[name] = modify(arrays[name])

    rewrite_archive(path, corrupt_array)
    with pytest.raises(ValueError, match="is inconsistent"):
        fastlvq.load(path)


@pytest.mark.integration
def test_fit_works_with_jit_disabled():
    code = """
        import numpy as np, pandas as pd, fastlvq
        x = np.arange(600.0)
        X = pd.DataFrame({"x": np.where(x % 9, x, np.nan), "kind": pd.Categorical(x // 50)})
        print(fastlvq.CART(cv=2).fit(X, x // 200).predict_proba(X).argmax(axis=1).sum())
    """
    assert run_python(code, NUMBA_DISABLE_JIT=1) == "600"


@pytest.mark.parametrize("passes_axes", [False, True])
def test_plot_boxes_do_not_overlap_with_ten_classes(passes_axes):
    X, y = make_blobs(2000, 6, 10)
    X = pd.DataFrame(X).add_prefix("a long measurement ")
    X["kind"] = [f"category {code}" for code in (y + np.arange(2000) % 3).tolist()]
    model = CART(selection=None).fit(X, [f"class number {label}" for label in y])
    ax = plot.tree(model, ax=Figure().subplots() if passes_axes else None)
    ax.figure.draw_without_rendering()
    boxes = [text.get_bbox_patch().get_window_extent() for text in ax.texts]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    texts = [text.get_text() for text in ax.texts]
    assert texts.count("yes") == texts.count("no") == len(ax.collections) - 1 > 7
    assert passes_axes or ax.texts[0].get_fontsize() > 7
