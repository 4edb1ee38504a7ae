import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import PredefinedSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from fastlvq import CARTRegressor, KNNRegressor, plot
from tests.processes import run_r
from tests.regression.data import make_smooth, make_table


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("k", [1, 6])
def test_knn_equals_scikit_learn(weights, k):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(1500, 4)), rng.normal(5, 2, (1000, 2))
    model = KNNRegressor(k, weights=weights, scaling=None).fit(X[:1000], Y)
    reference = KNeighborsRegressor(k, weights=weights).fit(X[:1000], Y)
    assert_allclose(model.predict(X), reference.predict(X), atol=1e-12)
    for queries in (X, None):
        assert_allclose(model.kneighbors(queries, 3), reference.kneighbors(queries, 3))


def test_knn_does_not_depend_on_the_row_order():
    rng = np.random.default_rng(0)
    X, y = rng.integers(2, size=(2000, 3)), np.sort(rng.normal(size=2000))
    order = rng.permutation(2000)
    predictions = KNNRegressor(50).fit(X, y).predict(X)
    assert_allclose(predictions, KNNRegressor(50).fit(X[order], y[order]).predict(X), atol=1e-12)
    assert abs(predictions.mean()) < 0.2


@pytest.mark.parametrize("output_count", [1, 3])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("zero_fraction", [0, 0.8])
def test_unpruned_tree_equals_scikit_learn(output_count, is_weighted, zero_fraction):
    rng = np.random.default_rng(0)
    X = (rng.random((400, 5)) * (rng.random((400, 5)) >= zero_fraction)).astype("f4")
    Y, weights = (
        X[:, :output_count] + rng.normal(size=(400, output_count)),
        rng.uniform(1, 3, 400) if is_weighted else None,
    )
    Y = (Y / Y.std(axis=0)).squeeze()
    limits = {"min_samples_split": 20, "min_samples_leaf": 7}
    model = CARTRegressor(selection=None, **limits).fit(X, Y, weights)
    assert_allclose(
        model.predict(X), DecisionTreeRegressor(**limits).fit(X, Y, weights).predict(X), atol=1e-12
    )


def test_outlier_does_not_change_the_splits_of_other_nodes():
    X, y = make_smooth(300)
    model = CARTRegressor(selection=None)
    expected = model.fit(X, y).predict(X)
    assert_allclose(model.fit(np.vstack([X, [9, 1e4, 0]]), np.append(y, 1e15)).predict(X), expected)


@pytest.mark.integration
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("missing_fraction", [0, 0.05])
def test_pruning_equals_rpart(seed, missing_fraction, tmp_path):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=(400, 3)), rng.integers(6, size=400)])
    X[:, 2] += X[:, 0]
    y = (
        np.sin(2 * X[:, 0])
        + X[:, 1]
        + rng.normal(size=6)[X[:, 3].astype(int)]
        + rng.normal(0, 0.5, 400)
    )
    X[rng.random(400) < missing_fraction, 0] = np.nan
    folds = np.arange(400) % 5
    table = run_r(
        """
        d <- data.frame(X[, 1:3], f = factor(X[, 4]), y = as.vector(y))
        control <- rpart::rpart.control(cp = 0, minsplit = 60, minbucket = 25, xval = folds + 1)
        tree <- rpart::rpart(y ~ ., d, method = "anova", control = control)
        result <- rbind(tree$cptable, matrix(predict(tree), ncol = 5, byrow = TRUE))
        """,
        tmp_path, X=X, y=y, folds=folds,
    )  # fmt: skip
    frame = pd.DataFrame(X).astype({3: "category"})
    model = CARTRegressor(cv=PredefinedSplit(folds), min_samples_split=60, min_samples_leaf=25).fit(
        frame, y
    )
    path, (cp, n_splits, training, estimated, standard_error) = model.pruning_path_, table[:-80].T
    assert_array_equal(path["n_leaves"], n_splits + 1)
    assert_allclose(model.pruned(alpha=0).predict(frame), table[-80:].ravel())
    for name, expected in zip(
        ("alpha", "training_error", "estimated_error", "standard_error"),
        (cp, training, estimated, standard_error),
        strict=True,
    ):
        assert_allclose(path[name] / y.var(), expected, atol=1e-9)


def test_subtrees_are_in_the_units_of_the_target():
    (X, y), (X_test, y_test) = make_table(1500), make_table(3000, 1)
    model = CARTRegressor(random_state=0).fit(X, 1000 * y)
    path = model.pruning_path_
    small = model.pruned(alpha=path["alpha"][3])
    assert small.n_leaves_ == path["n_leaves"][3]
    assert np.square(small.predict(X) - 1000 * y).mean() == pytest.approx(path["training_error"][3])
    assert_array_equal(small.nodes_["values"][small.apply(X)], small.predict(X))
    assert small.to_text().startswith(f"all rows: {1000 * y.mean():.6g} (1500 rows)")
    lower, upper = small.predict_interval(X_test).T
    assert np.mean((lower <= 1000 * y_test) & (1000 * y_test <= upper)) == pytest.approx(
        0.9, abs=0.06
    )
    assert any("rows" in text.get_text() for text in plot.tree(small).texts)
    assert_allclose(plot.pruning_curve(model).lines[0].get_ydata(), path["training_error"])
    plt.close("all")
