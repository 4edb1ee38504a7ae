"""Synthetic inputs, so that the benchmarks need no files."""

import numpy as np

START_UP_SCRIPT = """
import fastlvq
X, y = fastlvq.datasets.make_thesis_intervals(1, random_state=0)
fastlvq.IOLVQ(random_state=0).fit(X, y).predict(X)
"""
FIRST_CALL_SCRIPT = """
import numpy as np, pandas as pd, fastlvq
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(1000, 10))).add_prefix("x").assign(z=rng.choice([*"abcd"], 1000))
fastlvq.{}(random_state=0).fit(X, X.x0 + X.x1 * X.x2 > 0).predict_proba(X)
"""


def make_sparse_rows(n_rows, n_features, *, seed=0):
    """Generate two classes of non-negative rows that are mostly zeros, like word frequencies."""
    rng = np.random.default_rng(seed)
    y, rates = rng.integers(2, size=n_rows), rng.beta(0.7, 3, n_features)
    is_present = (
        rng.random((n_rows, n_features)) < (rates * rng.lognormal(0, 0.5, (2, n_features)))[y]
    )
    return is_present * rng.lognormal(size=is_present.shape).round(2), y


def make_clusters(n_rows, n_coordinates, dtype="float64", *, intervals=False, n_classes=10, seed=0):
    """Generate classes of three Gaussian clusters each, which overlap slightly in any dimension."""
    rng = np.random.default_rng(seed)
    cluster_indices = np.arange(n_rows) % (3 * n_classes)
    centres = rng.normal(0, 3 / n_coordinates**0.35, (3 * n_classes, n_coordinates)).astype(dtype)
    X = rng.standard_normal((n_rows, n_coordinates), np.dtype(dtype))
    # Add in place, so that the setup does not determine the peak memory.
    for cluster_index in range(len(centres)):
        X[cluster_index :: len(centres)] += centres[cluster_index]
    return np.sort(X.reshape(n_rows, -1, 2)) if intervals else X, cluster_indices % n_classes


def make_manifold(n_rows, n_features, *, n_classes=7, seed=0):
    """Generate skewed rows near a curved 3-D manifold, with imbalanced classes and 5% noise."""
    rng = np.random.default_rng(seed)
    frequencies, phases = rng.normal(0, 1.2, (3, n_features)), rng.uniform(0, 6, n_features)
    latent = rng.normal(size=(n_rows, 3))
    X = np.exp(np.sin(latent @ frequencies + phases)) + rng.exponential(0.05, (n_rows, n_features))
    y = (np.abs(latent[:, 0] + np.sin(2 * latent[:, 1])) * n_classes / 2.5).astype(int) % n_classes
    return X, np.where(rng.random(n_rows) < 0.05, rng.integers(n_classes, size=n_rows), y)
