"""Computation and memory scale linearly, up to thousands of classes."""

import tracemalloc

import numpy as np
import pytest

from fastlvq import IOLVQ, LVQ3, OLVQ1, KMeansClassifier
from tests.catalogue import create_seeded

pytestmark = pytest.mark.slow


def make_many_classes(n_classes):
    rng, y = np.random.default_rng(0), np.arange(10 * n_classes) % n_classes
    return 3 * rng.normal(size=(n_classes, 10))[y] + rng.normal(size=(len(y), 10)), y


def test_iolvq_distance_count_is_at_most_linear_in_rows():
    def count_distances_per_epoch(n_classes):
        model = create_seeded(IOLVQ).fit(*make_many_classes(n_classes))
        return model.n_steps_ / model.n_iter_ * len(model.prototypes_)

    assert count_distances_per_epoch(3000) < 10 * count_distances_per_epoch(300)


@pytest.mark.parametrize("estimator_class", [IOLVQ, OLVQ1, LVQ3, KMeansClassifier])
def test_memory_is_at_most_linear_in_rows_and_classes(estimator_class):
    def measure_peak_memory(n_classes):
        X, y = make_many_classes(n_classes)
        tracemalloc.start()
        try:
            create_seeded(estimator_class, n_jobs=1).fit(X, y)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    measure_peak_memory(3)  # loads the kernels
    small_peak, large_peak = measure_peak_memory(600), measure_peak_memory(3000)
    assert large_peak < 6 * small_peak
