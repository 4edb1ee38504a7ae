from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.base import clone

from fastlvq import LVQ1, LVQ3, OLVQ1, HartCondensing, VectorQuantizer
from fastlvq.cluster.sizes import apportion_prototypes
from tests.catalogue import NEAREST_PROTOTYPE
from tests.data import make_blobs
from tests.oracles.neighbors import compute_distances, edit_wilson


def fit_without_steps(X, y, **parameters):
    return LVQ1(n_steps=0, random_state=0, **parameters).fit(X, y)


@given(st.lists(st.integers(1, 500), min_size=2, max_size=9), st.floats(0, 1))
def test_apportioned_counts_sum_to_total_within_limits(sizes, fraction):
    sizes = np.array(sizes)
    total = len(sizes) + int(fraction * (sizes.sum() - len(sizes)))
    for weights in (sizes, np.ones(len(sizes))):
        counts = apportion_prototypes(total, weights, sizes)
        assert counts.sum() == total
        assert ((counts >= 1) & (counts <= sizes)).all()


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({"n_prototypes": 5}, [4, 1]),
        ({"n_prototypes": 40}, [38, 2]),
        ({"n_prototypes": 6, "allocation": "equal"}, [3, 3]),
        ({"n_prototypes": 40, "allocation": "equal"}, [30, 10]),
        ({"n_prototypes": {"a": 2, "b": 7}}, [2, 7]),
    ],
)
def test_prototypes_are_allocated_to_classes(parameters, expected):
    counts = Counter(
        fit_without_steps(
            make_blobs(200)[0], ["a"] * 190 + ["b"] * 10, **parameters
        ).prototype_labels_
    )
    assert [counts["a"], counts["b"]] == expected


@pytest.mark.parametrize("init", ["auto", "random", "knn", "kmeans", "k-means++", "unsupervised"])
def test_every_init_method_gives_accurate_codebook(init, intervals):
    X, y = make_blobs(300, intervals=intervals, deviation=0.3)
    model = fit_without_steps(X, y, init=init, n_prototypes=24)
    assert model.prototypes_.shape == (24, *X.shape[1:])
    assert model.score(X, y) > 0.9


def test_random_init_selects_distinct_rows_of_each_class():
    X, y = (np.tile(array.T, 3).T for array in make_blobs(30))
    model = fit_without_steps(X, y, init="random", n_prototypes=18, scaling=None)
    assert len(np.unique(model.prototypes_, axis=0)) == 18
    row_distances = compute_distances(model.prototypes_, X)
    assert_array_equal(row_distances.min(axis=1), 0)
    assert_array_equal(y[row_distances.argmin(axis=1)], model.prototype_labels_)


def test_knn_init_selects_rows_that_5nn_classifies_correctly():
    X, y = make_blobs(400, deviation=2.5)
    rows = compute_distances(
        fit_without_steps(X, y, init="knn", n_prototypes=60, scaling=None).prototypes_, X
    ).argmin(axis=1)
    is_correct = edit_wilson(X, y, 5)
    assert is_correct[rows].all()
    assert is_correct.mean() < 0.8


@pytest.mark.parametrize("estimator_class", NEAREST_PROTOTYPE)
def test_given_prototypes_are_copied(estimator_class, intervals):
    X, y = make_blobs(intervals=intervals)
    vectors = X[:12].copy()
    model = estimator_class(init=(vectors, y[:12]), random_state=0).fit(X, y)
    assert_array_equal(vectors, X[:12])
    assert not np.shares_memory(model.prototypes_, vectors)


def test_init_accepts_fitted_model_or_condensed_set():
    X, y = make_blobs()
    fitted = OLVQ1(n_prototypes=9, random_state=0).fit(X, y)
    assert_array_equal(
        clone(LVQ3(init=fitted, n_steps=0)).fit(X, y).prototypes_, fitted.prototypes_
    )
    condensed = HartCondensing(random_state=0).fit_resample(X, y)
    assert fit_without_steps(X, y, init=condensed).score(X, y) == 1
    assert (
        fit_without_steps(X, y, init=VectorQuantizer(12, random_state=0).fit(X)).score(X, y) > 0.7
    )


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_prototypes": 121}, "121 is more than the number of rows"),
        ({"n_prototypes": 2}, "at least 3"),
        ({"n_prototypes": {0: 1, 1: 1}}, "no count for class 2"),
        ({"n_prototypes": {0: 1, 1: 1, 2: 1, 7: 1}}, "label 7"),
        ({"n_prototypes": {0: 41, 1: 1, 2: 1}}, "class 0, which has only 40 rows"),
        ({"init": (np.zeros((3, 2)), [0, 1, 2])}, r"init has shape \(3, 2\)"),
        ({"init": (np.zeros((3, 3, 2)), [0, 1, 2])}, "X holds points"),
        ({"init": (np.zeros((3, 3)), [0, 1])}, "2 labels in init"),
        ({"init": (np.zeros((3, 3)), [0, 1, 1])}, "no prototype of class 2"),
        ({"init": (np.zeros((3, 3)), [0, 1, 5])}, "label 5"),
        ({"init": (np.full((3, 3), np.inf), [0, 1, 2])}, "init contains infinity"),
        ({"init": np.zeros((3, 3))}, r"\(vectors, labels\)"),
        ({"init": OLVQ1()}, "Fit it first"),
    ],
)
def test_invalid_n_prototypes_or_init_raises(parameters, message):
    with pytest.raises(ValueError, match=message):
        LVQ1(**parameters).fit(*make_blobs())
