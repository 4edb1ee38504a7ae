"""What all regressors promise."""

import pickle

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

import fastlvq
from fastlvq import CART, CARTRegressor, KNNRegressor, SoftLVQRegressor, distributed, plot, study
from tests.catalogue import REGRESSORS, create_seeded
from tests.regression.data import compute_rmse, make_interval_targets, make_smooth, make_table


@pytest.fixture(params=REGRESSORS)
def model(request):
    return create_seeded(request.param)


def test_table_is_used_as_it_is(model):
    (X, y), test = make_table(1500), make_table(1000, 1)
    assert model.fit(X, y).score(*test) > 0.8
    assert_array_equal(model.predict(pl.from_pandas(test[0])), model.predict(test[0]))


@pytest.mark.parametrize("cls", [SoftLVQRegressor, CARTRegressor])
def test_many_categories_are_target_encoded(cls):
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(200, size=4000), rng.normal(size=200)
    X, y = (
        pd.DataFrame({"shop": [f"s{code}" for code in codes]}),
        effects[codes] + rng.normal(0, 0.1, 4000),
    )
    assert create_seeded(cls).fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) > 0.9


@pytest.mark.parametrize(
    ("convert", "row_shape"),
    [
        (list, ()),
        (pl.Series, ()),
        (lambda y: y[:, None], (1,)),
        (lambda y: pd.DataFrame({"a": y, "b": -y, "c": y}), (3,)),
        (lambda y: pd.arrays.IntervalArray.from_arrays(y, y + 1), (2,)),
        (
            lambda y: pd.DataFrame({"a": pd.arrays.IntervalArray.from_arrays(y, y + 1), "b": y}),
            (2, 2),
        ),
        (lambda y: np.stack([y, y + 1], 1)[:, None], (1, 2)),
    ],
)
def test_predictions_have_the_form_of_the_target(model, convert, row_shape):
    X, y = make_smooth(300)
    model.fit(X, convert(y))
    assert model.predict(X).shape == model.predict_or_abstain(X, 1).shape == (300, *row_shape)
    assert model.predict_interval(X).shape == (300, *row_shape, 2)
    assert model.score(X, convert(y)) > 0.6
    assert model.score(X, model.predict(X)) == 1


def test_predicted_intervals_are_never_inverted(model):
    (X, Y), (X_test, Y_test) = make_interval_targets(800), make_interval_targets(800, 1)
    predictions = model.fit(X, Y).predict(X_test)
    assert (np.diff(predictions) >= 0).all()
    assert model.score(X_test, Y_test) > 0.7


@pytest.mark.slow
def test_intervals_cover_their_fraction_and_widen_with_the_noise(model):
    def make_rows(row_count, seed):
        X, y = make_smooth(row_count, seed, noise=0)
        return X, y + np.random.default_rng(seed).normal(size=row_count) * np.where(
            X[:, 0] > 0, 6, 1.5
        )

    (X_test, y_test), coverages = make_rows(3000, 100), []
    for seed in range(10):
        bounds = [
            model.fit(*make_rows(1500, seed)).predict_interval(X_test),
            model.predict_interval(X_test, 0.5),
        ]
        coverages.append(
            [
                np.mean((lower <= y_test) & (y_test <= upper))
                for lower, upper in map(np.transpose, bounds)
            ]
        )
        widths = np.diff(bounds[0])
        assert widths[X_test[:, 0] > 0].mean() > 1.2 * widths[X_test[:, 0] < 0].mean()
    assert_allclose(np.mean(coverages, axis=0), [0.9, 0.5], atol=0.02)


@pytest.mark.parametrize("uses_groups", [False, True])
def test_repeated_rows_do_not_narrow_the_intervals(model, uses_groups):
    (X, y), (X_test, y_test) = make_smooth(400, noise=1), make_smooth(2000, 1, noise=1)
    groups = np.arange(400).repeat(5)
    X = X[groups] * (1 + uses_groups * 1e-7 * np.random.default_rng(0).normal(size=(2000, 3)))
    lower, upper = (
        model.fit(X, y[groups], groups=groups if uses_groups else None).predict_interval(X_test).T
    )
    assert np.mean((lower <= y_test) & (y_test <= upper)) > 0.85


def test_value_that_training_never_lacked_widens_the_interval(model):
    (X, y), (X_test, y_test) = make_smooth(1000), make_smooth(1000, 1)
    X_test[:, 0] = np.nan
    lower, upper = model.fit(X, y).predict_interval(X_test).T
    assert np.mean((lower <= y_test) & (y_test <= upper)) > 0.85
    assert model.predict_or_abstain(X_test).mask.all()


def test_abstention_follows_the_interval_and_the_novelty(model):
    (X, y), (X_test, _) = make_smooth(1000), make_smooth(1000, 1)
    half_widths = np.diff(model.fit(X, y).predict_interval(X_test))[:, 0] / 2
    tolerance = half_widths.mean()
    result = model.predict_or_abstain(X_test, tolerance, min_typicality=0)
    assert_array_equal(result.mask, half_widths > tolerance)
    assert_array_equal(result.data, model.predict(X_test))
    assert model.predict_or_abstain(X_test).mask.mean() < 0.04
    assert model.predict_or_abstain(X_test + np.array([0, 0, 1])).mask.all()


@pytest.mark.parametrize("tolerance", [-1, np.nan, "small", [1, 2]])
def test_invalid_tolerance_is_refused(model, tolerance):
    X, y = make_smooth(50)
    with pytest.raises(ValueError, match="tolerance must be"):
        model.fit(X, y).predict_or_abstain(X, tolerance)


def test_weights_count_and_zero_weights_are_ignored(model):
    X, y = make_smooth(900)
    is_shifted = np.arange(900) % 3 == 0
    model.fit(X, y + 20 * is_shifted, np.where(is_shifted, 1, 0.001))
    assert np.mean(model.predict(X) - y) > 15
    ignored = model.fit(X, y + 1e6 * is_shifted, ~is_shifted).predict(X)
    assert_allclose(ignored, model.fit(X[~is_shifted], y[~is_shifted]).predict(X))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.nan, "Row 7 of y is missing"),
        (None, "Row 7 of y is missing"),
        (pd.NA, "Row 7 of y is missing"),
        (-np.inf, "Row 7 of y is infinity"),
        (1e200, "Row 7 of y exceeds"),
        ("n/a", "Row 7 of y holds 'n/a'"),
    ],
)
def test_invalid_target_names_its_row_and_keeps_the_model(model, value, message):
    X, y = make_smooth(60)
    expected = model.fit(X, y).predict(X)
    with pytest.raises(ValueError, match=message):
        model.fit(X, [*y[:7].tolist(), value, *y[8:].tolist()])
    assert_array_equal(model.predict(X), expected)


def test_inverted_target_interval_names_its_row(model):
    X, Y = make_interval_targets(60)
    Y[9, 1] = Y[9, 1, ::-1]
    with pytest.raises(ValueError, match="Row 9, column 1, of y has its lower bound above"):
        model.fit(X, Y)


@pytest.mark.parametrize("constant", [0, -3.3, 1e100])
def test_constant_target_is_predicted_exactly(model, constant):
    X, _ = make_smooth(100)
    model.fit(X, np.full(100, constant))
    assert (model.predict_interval(X + 1) == constant).all()


@pytest.mark.parametrize("seed", range(10))
def test_twelve_rows_give_a_finite_model(model, seed):
    (X, y), test = make_smooth(12, seed), make_smooth(500, 100)
    assert np.isfinite(model.fit(X, y).predict_interval(test[0])).all()
    assert compute_rmse(model, *test) < 1.6 * test[1].std()


@pytest.mark.parametrize("factor", [1e-120, 1e120])
def test_units_of_the_target_do_not_matter(model, factor):
    X, y = make_smooth(300)
    assert model.fit(X, y * factor).score(X, y * factor) == pytest.approx(
        model.fit(X, y).score(X, y), abs=0.01
    )


def test_thread_count_does_not_matter(model):
    X, y = make_smooth(4000)
    one, two = (model.set_params(n_jobs=n_jobs).fit(X, y).predict_interval(X) for n_jobs in (1, 2))
    assert_array_equal(one, two)


@pytest.mark.parametrize("make_data", [make_table, make_interval_targets])
def test_saved_and_pickled_models_predict_the_same(model, make_data, tmp_path):
    X, y = make_data(300)
    fastlvq.save(model.fit(X, y), tmp_path / "model.npz")
    for restored in fastlvq.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(restored.predict_interval(X), model.predict_interval(X))
        assert_array_equal(restored.predict_or_abstain(X).mask, model.predict_or_abstain(X).mask)
        assert repr(restored.explain(X[:2])) == repr(model.explain(X[:2]))


def test_explanation_equals_the_definition_for_two_features(model):
    X, y = make_smooth(300)
    X, Y = X[:, :2], pd.DataFrame({"zero": 0 * y, "height": y})
    explained = model.fit(X, Y).explain(X[:5], "height", reference=X[5:6])
    rows, base = X[:5], np.tile(X[5], (5, 1))
    none, first, second, both = (
        model.predict(np.where(mask, rows, base))[:, 1] for mask in ([0, 0], [1, 0], [0, 1], [1, 1])
    )
    assert_allclose(explained.contributions[:, 0], (first - none + both - second) / 2, atol=1e-9)
    assert_allclose(explained.predictions, both)
    assert repr(explained[3]).startswith(f"Row 3 has a predicted height of {both[3]:.4g}:")
    with pytest.raises(ValueError, match="target_class must be one of"):
        model.explain(X[:1], "width")


@pytest.mark.parametrize("method", ["predict", "predict_interval"])
def test_dask_predicts_the_same(model, method):
    X, Y = make_interval_targets(200)
    result = distributed.predict(model.fit(X, Y), da.from_array(X, (70, -1, -1)), method)
    assert_array_equal(result.compute(), getattr(model, method)(X))


def test_study_compares_the_rmse():
    X, y = make_smooth(300)
    estimators = {"soft": SoftLVQRegressor(), "ridge": Ridge(), "knn": KNNRegressor()}
    result = study.compare(
        estimators,
        X,
        y,
        n_repeats=1,
        n_folds=3,
        scoring="neg_root_mean_squared_error",
        random_state=0,
    )
    assert_allclose(result.runs.error, -result.runs.neg_root_mean_squared_error)
    assert result.summary["error"]["mean"].idxmin() == "soft"
    assert "%" not in plot.box_plots(result, "error").get_ylabel()
    plt.close("all")
    with pytest.raises(ValueError, match="all regressors"):
        study.compare({"tree": CART(), "knn": KNNRegressor()}, X, y)


def test_study_takes_generated_interval_targets():
    def generate(random_state):
        return make_interval_targets(300, random_state)

    estimators = {"tree": CARTRegressor()}
    result = study.compare(
        estimators, generator=generate, n_repeats=2, validation=True, random_state=0
    )
    assert result.runs.balanced_error.between(0.05, 0.7).all()


def test_plots_show_the_predictions(model):
    X, y = make_table(300)
    ax = plot.predictions(model.fit(X, y), X, y)
    points = ax.collections[1].get_offsets()
    assert_allclose(points[points[:, 0].argsort(), 1], model.predict(X)[y.argsort()])
    assert ax.get_xlabel() == "observed price"
    assert plot.explanation(model.explain(X[:1])).get_xlabel().startswith("contribution to price")
    plt.close("all")
