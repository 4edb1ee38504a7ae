import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import average_precision_score

from fastlvq import WilsonEditing, find_label_errors
from tests.data import make_blobs
from tests.oracles.neighbors import compute_distances_to_others, find_nearest
from tests.strategies import tie_prone_datasets


@given(tie_prone_datasets(), st.integers(1, 30))
def test_scores_and_suggestions_match_brute_force(data, k):
    X, y = data
    voters = y[find_nearest(compute_distances_to_others(X), min(k, len(y) - 1))]
    votes = 1 / np.arange(2, voters.shape[1] + 2)
    fractions = np.column_stack([(voters == label) @ votes for label in range(y.max() + 1)])
    fractions /= votes.sum()
    is_label = y[:, None] == np.arange(y.max() + 1)
    scores, suggested = find_label_errors(X, y, n_neighbors=k, scaling=None)
    strongest_other = np.where(is_label, 0, fractions).max(axis=1)
    agreements = np.array([fractions[y == label, label].mean() for label in y])
    relative_agreements = np.minimum(2 * agreements / (agreements.max() or 1), 1)
    disagreements = (4 * (1 - fractions[is_label]) + strongest_other) / 5
    assert_allclose(scores, disagreements * relative_agreements, atol=1e-12)
    is_suspect = scores > 0.5
    assert_allclose(fractions[is_suspect, suggested[is_suspect]], fractions[is_suspect].max(axis=1))
    assert_array_equal(suggested[~is_suspect], y[~is_suspect])


@pytest.mark.parametrize("seed", range(3))
def test_rare_class_is_not_relabelled_in_clean_data(seed):
    rng, y = np.random.default_rng(seed), np.arange(2000) % 20 == 0
    weak_signal = rng.normal(size=(2000, 5)) + y[:, None] / 3
    assert np.mean(find_label_errors(weak_signal, y).suggested != y) < 0.005
    y = np.arange(1004) < 4
    assert_array_equal(find_label_errors(weak_signal[:1004] + 50 * y[:, None], y).suggested, y)


def test_ranking_is_more_precise_than_wilson_editing(intervals):
    X, y_true = make_blobs(2000, intervals=intervals)
    is_mislabelled = np.arange(2000) % 10 == 0
    y = (y_true + is_mislabelled) % 3
    scores, suggested = find_label_errors(X, y)
    removed = np.delete(is_mislabelled, WilsonEditing().fit(X, y).sample_indices_)
    assert average_precision_score(is_mislabelled, scores) > removed.mean() + 0.1
    assert np.mean(suggested[is_mislabelled] == y_true[is_mislabelled]) > 0.8


def test_label_error_is_found_in_a_frame_with_strings_and_missing_values():
    frame = pd.DataFrame({"kind": ["cat", "dog"] * 20, "mass": [4.0, 30, np.nan, 25] * 10})
    y = pd.Series(["small", "large"] * 20)
    y[38] = "large"
    result = find_label_errors(frame, y)
    assert_array_equal(np.flatnonzero(result.suggested != y), [38])
    assert result.scores.argmax() == 38


def test_cosine_scores_ignore_row_norms():
    X, y = make_blobs()
    norms = 2.0 ** (np.arange(len(y)) % 9)[:, None]
    scores = find_label_errors(X, y, metric="cosine").scores
    assert_allclose(find_label_errors(X * norms, y, metric="cosine").scores, scores)
    with pytest.raises(ValueError, match="Row 0 of X has zero norm"):
        find_label_errors(X * (norms - 1), y, metric="cosine")


def test_error_names_the_invalid_parameter():
    with pytest.raises(ValueError, match="n_neighbors must be"):
        find_label_errors(*make_blobs(), n_neighbors=0)
