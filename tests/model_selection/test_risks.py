"""Predicted risks of rare and noisy outcomes."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from fastlvq import CART, GLVQ, IOLVQ, LVQ3, OLVQ1, HartCondensing, SoftLVQ
from tests.catalogue import NEAREST_PROTOTYPE
from tests.data import as_column, get_data_path


@cache
def load_risk_split(name):
    frame = pd.read_csv(get_data_path(f"risk/{name}.csv.gz"))
    X, y = frame.iloc[:, :-1], pd.factorize(frame["label"], sort=True)[0]
    return train_test_split(X, y, test_size=0.3, random_state=0, stratify=y)


@cache
def predict_by_logistic_regression(name):
    X, X_test, y, _ = load_risk_split(name)
    encoder = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        (
            OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=50),
            make_column_selector(dtype_exclude="number"),
        ),
    )
    model = make_pipeline(encoder, LogisticRegression(max_iter=2000)).fit(X, y)
    return model.predict_proba(X_test)[:, 1]


@pytest.mark.slow
def test_softlvq_log_loss_on_caravan_matches_logistic_regression():
    X, X_test, y, y_test = load_risk_split("caravan")
    models = [SoftLVQ(random_state=seed).fit(X, y) for seed in (0, 1, 7)]
    expected = log_loss(y_test, predict_by_logistic_regression("caravan"))
    for model in models:
        assert log_loss(y_test, model.predict_proba(X_test)) < 1.03 * expected
        assert len(np.unique(model.apply(X))) == len(model.prototypes_)
    assert np.median([len(model.prototypes_) for model in models]) <= 16


@pytest.mark.slow
def test_softlvq_ranks_covid_despite_columns_of_names():
    X, X_test, y, y_test = load_risk_split("covid")
    models = (SoftLVQ(random_state=seed).fit(X, y) for seed in range(4))
    aucs = [roc_auc_score(y_test, model.predict_proba(X_test)[:, 1]) for model in models]
    assert np.mean(aucs) >= 0.76


@pytest.mark.slow
@pytest.mark.parametrize("estimator_class", [IOLVQ, GLVQ])
@pytest.mark.parametrize("name", ["caravan", "covid"])
def test_rare_outcome_is_ranked_nearly_as_well_as_by_logistic_regression(estimator_class, name):
    X, X_test, y, y_test = load_risk_split(name)
    models = (estimator_class(random_state=seed).fit(X, y) for seed in range(3))
    aucs = [roc_auc_score(y_test, model.predict_proba(X_test)[:, 1]) for model in models]
    assert np.mean(aucs) > roc_auc_score(y_test, predict_by_logistic_regression(name)) - 0.07


@pytest.mark.parametrize("seed", range(3))
def test_risk_of_unusual_applicant_is_not_flattened(seed):
    X, _, y, _ = load_risk_split("default")
    model = SoftLVQ(random_state=seed).fit(X, y)
    applicants = X[:3].assign(balance=[0.0, 3000, 5000], income=[300_000.0, 35_000, 35_000])
    applicants["student"] = X["student"].mode()[0]
    rich, indebted, very_indebted = model.predict_proba(applicants)[:, 1]
    assert rich < 0.05
    assert 0.8 < indebted <= very_indebted + 0.01
    assert (model.typicality(applicants)[[0, 2]] < 0.01).all()


@pytest.mark.parametrize("estimator_class", [SoftLVQ, IOLVQ, GLVQ, OLVQ1])
@pytest.mark.parametrize("seed", range(2))
def test_predicted_risk_matches_true_risk_in_each_decile(estimator_class, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(26_000, 4))
    risks = 1 / (1 + np.exp(3 - X[:, 0] - X[:, 1] / 2))
    model = estimator_class(random_state=seed).fit(X[:6000], rng.random(6000) < risks[:6000])
    predicted = model.predict_proba(X[6000:])[:, 1]
    for rows in np.array_split(np.argsort(predicted), 10):
        expected = risks[6000:][rows].mean()
        # Three standard errors of the rate among a tenth of 1,000 validation rows.
        assert predicted[rows].mean() == pytest.approx(expected, abs=3 * np.sqrt(expected / 100))


@pytest.mark.parametrize("estimator_class", [*NEAREST_PROTOTYPE, GLVQ, SoftLVQ])
@pytest.mark.parametrize("seed", range(2))
def test_unrelated_labels_give_the_majority_class_and_its_prior(estimator_class, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(6000, 3)), np.arange(6000) % 5 == 0
    model = estimator_class(random_state=seed).fit(X[:3000], y[:3000])
    assert model.score(X[3000:], y[3000:]) >= 0.795
    assert model.predict_proba(X[3000:])[:, 1].mean() == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize("estimator_class", [SoftLVQ, IOLVQ, GLVQ, OLVQ1, CART])
@pytest.mark.parametrize("seed", range(3))
def test_table_of_counts_gives_its_rates(estimator_class, seed):
    doses, rates = as_column(range(6)), np.linspace(0.1, 0.9, 6)
    counts = np.rint(500 * np.append(1 - rates, rates))
    model = estimator_class(random_state=seed)
    if estimator_class is CART:  # pruning merges the cells that have one majority class
        model.set_params(selection=None)
    model.fit(np.vstack([doses, doses]), np.repeat([0, 1], 6), counts)
    np.testing.assert_allclose(model.predict_proba(doses)[:, 1], rates, atol=0.1)


def make_unrelated_rows(n_rows, seed):
    return np.random.default_rng(seed).normal(size=(n_rows, 30)), np.arange(n_rows) % 2


@pytest.mark.parametrize("seed", range(4))
def test_rows_that_are_given_as_prototypes_do_not_validate_them(seed):
    X, y = make_unrelated_rows(200, seed)
    init = HartCondensing(random_state=seed).fit_resample(X, y)
    model = LVQ3(init=init, random_state=seed).fit(X, y)
    assert model.predict_proba(make_unrelated_rows(500, 9)[0]).max(axis=1).mean() < 0.65


@pytest.mark.parametrize("n_chunks", [1, 5])
@pytest.mark.parametrize("seed", range(4))
def test_repeated_passes_of_partial_fit_do_not_raise_confidence(n_chunks, seed):
    X, y = make_unrelated_rows(200, seed)
    model, rng = LVQ3(random_state=seed), np.random.default_rng(seed)
    for _ in range(20):
        for rows in np.split(rng.permutation(200), n_chunks):
            model.partial_fit(X[rows], y[rows])
    assert model.predict_proba(make_unrelated_rows(500, 9)[0]).max(axis=1).mean() < 0.65


def test_stream_of_discrete_rows_is_calibrated_on_their_repeats():
    rng, model = np.random.default_rng(0), OLVQ1(random_state=0)
    X = rng.integers(2, size=(3000, 3))
    y = X[:, 0] ^ (rng.random(3000) < np.where(np.arange(3000) < 1000, 0.3, 0.05))
    for rows in np.split(np.arange(3000), 30):
        model.partial_fit(X[rows], y[rows])
    accuracy = model.score(X[2000:], y[2000:])
    assert model.predict_proba(X).max(axis=1).mean() == pytest.approx(accuracy, abs=0.04)


@pytest.mark.parametrize("seed", range(3))
def test_risk_does_not_reverse_far_outside_the_training_range(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.uniform(0, 5, 3000), rng.lognormal(0, 2, 3000), rng.normal(size=3000)])
    y = rng.logistic(size=3000) < X[:, 0] - 3 + X[:, 2]
    model = SoftLVQ(random_state=seed).fit(X, y)
    risks = [
        model.predict_proba(np.column_stack([np.full(300, value), X[:300, 1:]]))[:, 1].mean()
        for value in (-1e6, -50, 0, 5, 50, 1e6)
    ]
    assert risks[0] == risks[1] < risks[2] + 0.05
    assert risks[5] == risks[4] > risks[3] - 0.05
