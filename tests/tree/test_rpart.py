"""Splits, surrogates, importances and tables against rpart's, with the same folds and limits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastlvq import CART
from tests.data import get_data_path
from tests.processes import run_r
from tests.tree.test_cart import make_round_robin_folds

pytestmark = pytest.mark.integration

RPART_SCRIPT = """
table <- read.csv("table.csv", stringsAsFactors = TRUE, na.strings = "")
table$y <- factor(table$y)
control <- rpart::rpart.control(cp = 0, minsplit = 20, minbucket = 7, maxcompete = 0,
                                maxdepth = depth[1], xval = (seq_len(nrow(table)) - 1) %% 10 + 1)
tree <- rpart::rpart(y ~ ., table, control = control, parms = list(loss = costs))
inner <- tree$frame[tree$frame$var != "<leaf>", ]
write.csv(data.frame(number = rep(as.integer(rownames(inner)), 1 + inner$nsurrogate),
                     rows = rep(inner$n, 1 + inner$nsurrogate),
                     variable = rownames(tree$splits), tree$splits, row.names = NULL), "splits.csv")
write.csv(tree$variable.importance, "importances.csv")
write.csv(predict(tree, table, type = "vector"), "predictions.csv")
result <- tree$cptable
"""


def load_rpart_dataset(name, directory):
    """Load one of the data sets that come with rpart."""
    columns = {"kyphosis": "c(2:4, 1)", "stagec": "c(3:8, 2)"}[name]
    code = f'write.csv(rpart::{name}[, {columns}], "dataset.csv", row.names = FALSE)\n'
    run_r(code + "result <- matrix(0)", directory)
    return pd.read_csv(directory / "dataset.csv")


def fit_cart_and_rpart(frame, directory, depth=30, costs=None):
    frame = frame[frame.iloc[:, :-1].notna().any(axis=1)]  # rpart drops all-missing rows
    X, y = frame.iloc[:, :-1], pd.factorize(frame.iloc[:, -1], sort=True)[0]
    X = X.set_axis([f"v{j}" for j in range(X.shape[1])], axis=1)
    X.assign(y=y).to_csv(directory / "table.csv", index=False)
    matrix = 1 - np.eye(y.max() + 1) if costs is None else costs
    table = run_r(RPART_SCRIPT, directory, depth=[depth], costs=matrix)
    limits = {"min_samples_split": 20, "min_samples_leaf": 7, "max_depth": depth}
    return (
        CART(cv=make_round_robin_folds(len(y)), costs=costs, **limits).fit(X, y).pruned(alpha=0),
        X,
        table,
    )


def compare_splits(model, directory):
    """Assert that `model` has rpart's splits and surrogates; return the importances of extra ones.

    The two may order the sides of a split differently, so a node is identified by its depth and row
    count. rpart drops a categorical surrogate that is wrong for fewer than two rows; CART keeps it.
    """
    nodes, surrogates = model.nodes_, pd.DataFrame(model.surrogates_)
    surrogates["variable"] = [rule.split()[0] for rule in surrogates["rule"]]
    depths, nodes_by_key, extra = {0: 0}, {}, np.zeros(model.n_features_in_)
    for node in np.flatnonzero(nodes["children"]):
        depths |= dict.fromkeys(nodes["children"][node] + np.arange(2), depths[node] + 1)
        nodes_by_key[depths[node], nodes["counts"][node], round(nodes["gains"][node], 5)] = node
    splits = pd.read_csv(directory / "splits.csv").groupby("number")
    scale = nodes["gains"][0] / splits.get_group(1)["improve"].iloc[0]  # 1, unless there are costs
    for number, tests in splits:
        split, expected = tests.iloc[0], tests.iloc[1:]
        node = nodes_by_key[
            int(number).bit_length() - 1, split["rows"], round(scale * split["improve"], 5)
        ]
        if split["variable"] != f"v{nodes['coordinates'][node]}":
            continue  # a tie, since the gains are equal
        assert split["ncat"] > 1 or split["index"] == pytest.approx(nodes["thresholds"][node])
        actual = surrogates[surrogates["node"] == node]
        is_categorical = actual["rule"].str.contains(" i[sn] ")
        is_extra = is_categorical & ((1 - actual["agreement"]) * split["count"] < 1.5)
        for feature, adjusted in actual.loc[is_extra, ["variable", "adjusted"]].to_numpy():
            extra[int(feature[1:])] += adjusted * split["improve"]
        actual, expected = actual[~is_extra], expected[: 5 - is_extra.sum()]
        assert actual["variable"].tolist() == expected["variable"].tolist()
        assert_allclose(actual[["agreement", "adjusted"]], expected[["improve", "adj"]])
        for rule, n_categories, threshold in zip(
            actual["rule"], expected["ncat"], expected["index"], strict=True
        ):
            assert n_categories > 1 or float(rule.split()[2]) == pytest.approx(threshold)
    return extra


@pytest.mark.parametrize("name", ["kyphosis", "stagec"])
@pytest.mark.parametrize("costs", [None, [[0, 1], [2.5, 0]]])
def test_tree_matches_rpart_on_its_own_datasets(name, costs, tmp_path):
    model, X, table = fit_cart_and_rpart(load_rpart_dataset(name, tmp_path), tmp_path, costs=costs)
    extra = compare_splits(model, tmp_path)
    assert (model.predict(X) == pd.read_csv(tmp_path / "predictions.csv")["x"] - 1).all()
    expected = pd.read_csv(tmp_path / "importances.csv", index_col=0)["x"]
    expected = expected.reindex(X.columns).fillna(0) + extra
    assert_allclose(model.feature_importances_, expected / expected.sum())
    path = pd.DataFrame(model.pruning_path_)
    assert_allclose(path.pop("n_leaves") - 1, table[:, 1])
    # With asymmetric costs, rpart's xerror is not on the scale of its rel error, even at the root.
    count = 4 if costs is None else 2
    actual, expected = (path / path["training_error"][0]).to_numpy(), table[:, [0, 2, 3, 4]]
    assert_allclose(actual[:, :count], expected[:, :count], atol=1e-9)


@pytest.mark.parametrize(
    "name",
    [
        *("attrition", "chile_vote", "churn", "crashes", "credit", "health_cover"),
        *("house_votes", "hpc_jobs", "pima", "soybean"),
    ],
)
def test_top_levels_match_rpart_on_real_data(name, tmp_path):
    """Deeper nodes have many tied splits, which the two implementations break differently."""
    model, X, _ = fit_cart_and_rpart(
        pd.read_csv(get_data_path(f"tables/{name}.csv.gz")), tmp_path, depth=4
    )
    compare_splits(model, tmp_path)
    assert (model.predict(X) == pd.read_csv(tmp_path / "predictions.csv")["x"] - 1).mean() > 0.99


def test_text_explains_a_root_only_tree(tmp_path):
    table = load_rpart_dataset("kyphosis", tmp_path)
    model = CART(min_samples_split=20, min_samples_leaf=7, cv=make_round_robin_folds(len(table)))
    text = model.fit(table.iloc[:, :-1], table.iloc[:, -1]).to_text()
    assert "Only the root is kept" in text
    assert "pruned(n_leaves=2)" in text
    assert "Start < 8.5: present" in model.pruned(n_leaves=2).to_text()
