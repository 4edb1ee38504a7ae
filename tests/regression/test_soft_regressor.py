from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.linear_model import RidgeCV

import fastlvq
from fastlvq import SoftLVQRegressor
from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.preprocessing.continuous import ContinuousTarget
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.regression.parameters import MixtureParameters
from fastlvq.regression.projection import compute_error_gradient, solve_local_models
from tests.regression.data import compute_rmse, make_interval_targets, make_smooth, make_table


def make_problem(prototype_count):
    rng = np.random.default_rng(prototype_count)
    X, Y = (as_readonly_contiguous(rng.normal(size=(200, width))) for width in (3, 2))
    dataset = Dataset(X, 1, ContinuousTarget(Y, None), rng.uniform(0.1, 1, 200))
    return MixtureParameters(rng.normal(size=(prototype_count, 15)), 3), dataset


def predict_by_definition(values, X):
    differences, models = X[:, None] - values[:, :3], values[:, 7:].reshape(-1, 2, 4)
    logits = values[:, 6] - (2 ** values[:, 3:6] * differences**2).sum(axis=2)
    local = models[:, :, 0] + np.einsum("nmj,mkj->nmk", differences, models[:, :, 1:])
    return np.einsum("nm,nmk->nk", softmax(np.log(2) * logits, axis=1), local)


@pytest.mark.parametrize("prototype_count", [1, 8, 11])
def test_mixture_and_its_gradient_match_the_definition(prototype_count):
    state, dataset = make_problem(prototype_count)

    def compute_error(values):
        errors = predict_by_definition(values, dataset.X) - dataset.target.outputs
        return dataset.get_relative_weights() @ np.square(errors).sum(axis=1)

    assert_allclose(state.predict(dataset.X), predict_by_definition(state.values, dataset.X))
    error, gradient = compute_error_gradient(state, dataset, 1)
    steps = 1e-6 * np.eye(state.values.size).reshape(-1, *state.values.shape)
    expected = [
        (compute_error(state.values + step) - compute_error(state.values - step)) / 2e-6
        for step in steps
    ]
    assert error == pytest.approx(compute_error(state.values))
    assert_allclose(gradient.ravel(), expected, rtol=1e-5, atol=1e-5)


def test_solved_local_models_have_no_gradient():
    state, dataset = make_problem(11)
    _, gradient = compute_error_gradient(solve_local_models(state, dataset, 1), dataset, 1)
    assert np.abs(replace(state, values=gradient).local_models).max() < 1e-3


@pytest.mark.parametrize("make_data", [make_smooth, make_interval_targets, make_table])
@pytest.mark.parametrize("scaling", ["standard", "blend"])
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_jacobian_matches_finite_differences(make_data, scaling):
    model = SoftLVQRegressor(scaling=scaling, random_state=0).fit(*make_data(500))
    X = model.as_rows(make_data(60, 1)[0])
    jacobians = model.predict_jacobian(X).reshape(60, -1, X[0].size)
    for j, index in enumerate(np.ndindex(X[0].shape)):
        if make_data is make_table and j == 2:
            assert not jacobians[..., j].any()  # a category
            continue
        step = 1.0 if make_data is make_table and j == 3 else 1e-7 * np.nanstd(X[:, *index])
        above, below = X.copy(), X.copy()
        above[:, *index] += step
        below[:, *index] -= step
        expected = (model.predict(above) - model.predict(below)).reshape(60, -1) / (2 * step)
        assert_allclose(jacobians[..., j], expected, rtol=0.01, atol=2e-3 * np.abs(expected).max())


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_smooth_function_is_fitted_precisely(seed):
    (X, y), test = make_smooth(3000, seed, noise=0), make_smooth(2000, 9, noise=0)
    model = SoftLVQRegressor(random_state=seed).fit(X, y)
    assert model.selected_model_ == "variable projection"
    assert compute_rmse(model, *test) < 0.002 * y.std()


@pytest.mark.parametrize(("row_count", "feature_count"), [(60, 5), (80, 300), (500, 30)])
def test_linear_target_is_not_clearly_behind_ridge(row_count, feature_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count + 1000, feature_count))
    y = X @ rng.normal(size=feature_count) + rng.normal(size=len(X))
    ours, ridge = (
        compute_rmse(model.fit(X[1000:], y[1000:]), X[:1000], y[:1000])
        for model in (SoftLVQRegressor(random_state=0), RidgeCV(np.logspace(-3, 4)))
    )
    assert ours < 1.1 * ridge


@pytest.mark.parametrize("outlier", [-1e3, 400, 1e30])
@pytest.mark.parametrize("count", [1, 30])
def test_gross_outliers_of_the_target_are_left_out(outlier, count):
    (X, y), test = make_smooth(600), make_smooth(1000, 1)
    y[:count] = outlier
    model = SoftLVQRegressor(random_state=0).fit(X, y)
    assert model.n_outliers_ == count
    assert compute_rmse(model, *test) < 1.4  # the noise is 1


def test_rare_regime_and_heavy_tail_are_kept():
    X, y = make_smooth(2000)
    is_rare = X[:, 0] > 0.9
    model = SoftLVQRegressor(random_state=0).fit(X, y + 1000 * is_rare)
    assert model.predict(X[is_rare]).mean() > 900
    skewed = np.random.default_rng(0).lognormal(size=2000)
    assert model.fit(X, skewed).predict(X).mean() == pytest.approx(skewed.mean(), rel=0.03)


def test_requested_size_and_validation_rows_are_used():
    (X, y), (X_val, y_val) = make_smooth(500), make_smooth(300, 1)
    model = SoftLVQRegressor(7, random_state=0).fit(X, y, X_val=X_val, y_val=y_val)
    assert model.prototypes_.shape == (7, 3)
    assert compute_rmse(model, X_val, y_val) < 1.5
    with pytest.raises(ValueError, match="more than the number of rows"):
        SoftLVQRegressor(501).fit(X, y)


def test_prototype_table_describes_the_rows_of_each_prototype():
    X, y = make_table(600)
    model = SoftLVQRegressor(6, random_state=0).fit(X, y)
    table, by_prototype = model.prototype_table(), X.assign(price=y).groupby(model.apply(X))
    table = table[table.rows_won > 1]
    assert_array_equal(table.rows_won, by_prototype.size()[table.index])
    expected = by_prototype[["price", "size"]].median().loc[table.index]
    assert_allclose(table[["price", "size"]], expected)


@pytest.mark.parametrize("row_count", [12, 40, 300])
def test_file_holds_no_training_row(row_count, tmp_path):
    X, y = make_smooth(row_count)
    fastlvq.save(SoftLVQRegressor(random_state=0).fit(X, y), tmp_path / "model.npz")
    model = fastlvq.load(tmp_path / "model.npz")
    table = model.prototype_table()[["x0", "x1", "x2"]].to_numpy(float)
    distances = np.abs((model.prototypes_[:, None] - X) / X.std(axis=0)).max(axis=2)
    assert distances.min() > 1e-6
    assert not pd.DataFrame(table[model.prototype_table().rows_won == 1]).notna().any(axis=None)


def test_typicality_is_uniform_on_new_rows():
    model = SoftLVQRegressor(random_state=0).fit(*make_smooth(2000))
    typicality = model.typicality(make_smooth(3000, 1)[0])
    assert_allclose(np.quantile(typicality, [0.05, 0.5, 0.9]), [0.05, 0.5, 0.9], atol=0.04)
