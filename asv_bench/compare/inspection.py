"""Explanations against SHAP and against Shapley values from training rows, and importances."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import pearsonr
from sklearn.model_selection import train_test_split
lazy import shap

import fastlvq

from ..measurement import measure_time
from ..quality.datasets import find_datasets, read_dataset
from .harness import MissingRequirementError, ResultRow, read_mixed_tables

_PEER_ROWS = 40  # SHAP takes one row at a time, so its time for these is scaled to all rows
_ORACLE_ROWS, _ORACLE_WALKS = 30, 200


def _compute_log_odds(model, classes, raw):
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # no column names
        probabilities = model.predict_proba(raw)
    is_own = np.arange(probabilities.shape[1]) == np.reshape(classes, (-1, 1))
    return np.log((probabilities * is_own).sum(axis=1) / (probabilities * ~is_own).sum(axis=1))


def _explain_with_shap(model, background, rows, seed):
    """Run the permutation explainer with its least effort: one order and its reverse per row."""
    function, max_evals = partial(_compute_log_odds, model, 1), 2 * rows.shape[1] + 1
    masker = shap.maskers.Independent(background, len(background))
    explainer = shap.PermutationExplainer(function, masker, seed=seed)
    return explainer(rows, max_evals=max_evals, silent=True).values


def explanations(data_directory):
    """Time `explain` on 1,000 rows against SHAP's permutation explainer, with 100 reference rows.

    Results: the noise of each, as the RMS difference between two runs over that of the values.
    SHAP's time is scaled to equal noise, as the variance is inversely proportional to the effort.
    """
    for name, X, y in read_mixed_tables(data_directory):
        if name not in ("churn", "credit", "email", "attrition"):
            continue
        model = fastlvq.SoftLVQ(random_state=0).fit(X, y)
        raw, rng = np.asarray(model.as_rows(X)), np.random.default_rng(0)
        backgrounds = [rng.choice(len(X), 100, replace=False) for _ in range(2)]
        peer_calls = [
            partial(_explain_with_shap, model, raw[rows], raw[:_PEER_ROWS], seed)
            for seed, rows in enumerate(backgrounds)
        ]
        our_seconds, _ = measure_time(partial(model.explain, X[:1000], 1, X.iloc[backgrounds[0]]))
        peer_seconds, peer_values = measure_time(peer_calls[0])
        ours = [
            model.explain(X[:_PEER_ROWS], 1, X.iloc[rows]).contributions for rows in backgrounds
        ]
        noises = [
            np.sqrt(np.square(first - second).mean() / np.square(first).mean() / 2)
            for first, second in (ours, (peer_values, peer_calls[1]()))
        ]
        result = f"noise {noises[0]:.2f} and {noises[1]:.2f}"
        peer_seconds *= 1000 / _PEER_ROWS * (noises[1] / noises[0]) ** 2
        yield ResultRow("explain", name, our_seconds, peer_seconds, result)


def _estimate_shapley_values(model, training, rows, classes):
    """Walk from random `training` rows to each of the raw `rows`, in random orders."""
    rng, n_features = np.random.default_rng(0), rows.shape[1]
    values = np.zeros((len(rows), n_features))
    for _ in range(_ORACLE_WALKS):
        current = training[rng.integers(len(training), size=len(rows))]
        before = _compute_log_odds(model, classes, current)
        for feature in rng.permutation(n_features):
            current[:, feature] = rows[:, feature]
            after = _compute_log_odds(model, classes, current)
            values[:, feature], before = values[:, feature] + after - before, after
    return values / _ORACLE_WALKS


def faithfulness(data_directory):
    """Print the correlation of SoftLVQ's `explain` with Shapley values against training rows.

    The second column correlates `feature_importances_` with the mean absolute contributions.
    """
    if data_directory is None:
        raise MissingRequirementError("--data")
    results = {}
    for name, path in find_datasets(data_directory).items():
        if not name.startswith(("tables/", "risk/")):
            continue
        X, y, _ = read_dataset(name, path)
        X, X_test, y, _ = train_test_split(X, y, random_state=0)
        model = fastlvq.SoftLVQ(random_state=0).fit(X, y)
        explained, rows = model.explain(X_test[:300]), model.as_rows(X_test[:_ORACLE_ROWS])
        expected = _estimate_shapley_values(
            model, model.as_rows(X), rows, explained.labels[:_ORACLE_ROWS]
        )
        results[name] = {
            "explain": pearsonr(explained.contributions[:_ORACLE_ROWS], expected, axis=None)[0],
            "importances": pearsonr(
                model.feature_importances_, np.abs(explained.contributions).mean(axis=0)
            )[0],
        }
    print(pd.DataFrame(results).T.round(3).to_string())


TABLES = [explanations, faithfulness]
