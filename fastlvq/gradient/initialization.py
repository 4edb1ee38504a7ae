"""Choose the rows and the projection that initialize gradient descent."""

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.neighbors.index import Index
from fastlvq.parallel.context import ExecutionContext
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.subsampling import subsample_evenly

# The maximum of rows * coordinates in the sample for the projection, which training refines.
_MAX_PROJECTION_VALUES = 500_000
# The minimum row count of that sample, which takes precedence.
_MIN_PROJECTION_ROWS = 300
# Added to the within-class variances, as a fraction of their mean, before whitening.
_RIDGE = 0.1
# A label is noisy if at most one of this many neighbours has it, and most have one other label.
_NOISE_FILTER_NEIGHBORS = 8
# The row count of the sample from which prototypes are initialized.
_INITIALIZATION_ROWS = 3000
# The minimum row count of that sample per prototype, which takes precedence.
_ROWS_PER_PROTOTYPE = 16


def initialize_projection(dataset: Dataset, rank: int, rng: np.random.Generator) -> Array:
    """Return `rank` directions that whiten the within-class scatter, most discriminative first."""
    n_coordinates = dataset.X.shape[1]
    if rank == 0:
        return np.empty((0, n_coordinates))
    dataset = dataset.subsample(
        max(_MAX_PROJECTION_VALUES // n_coordinates, _MIN_PROJECTION_ROWS), rng
    )
    X, y = dataset.X - dataset.X.mean(axis=0, dtype=np.float64), dataset.y
    class_sums = np.zeros((y.max() + 1, n_coordinates))
    np.add.at(class_sums, y, X)
    residuals = X - (class_sums / np.bincount(y).clip(1)[:, None])[y]

    # Work in the span of the rows, whose dimension is at most their number.
    is_high_dimensional = n_coordinates > len(X)
    basis = np.linalg.qr(X.T)[0] if is_high_dimensional else np.eye(n_coordinates)
    X, residuals = X @ basis, residuals @ basis
    variances, axes = np.linalg.eigh(residuals.T @ residuals)
    relative_variances = variances.clip(0) / max(variances.sum() / n_coordinates, 1e-12)
    whitening = axes / np.sqrt(relative_variances + _RIDGE + 2 * n_coordinates / len(X))
    whitened = X @ whitening
    _, rotation = np.linalg.eigh(whitened.T @ whitened)
    directions = (basis @ (whitening @ rotation[:, ::-1][:, :rank])).T
    directions *= np.sign(np.take_along_axis(directions, np.abs(directions).argmax(1)[:, None], 1))
    padding = rng.normal(0, 0.1 / n_coordinates**0.5, (rank - len(directions), n_coordinates))
    directions = np.vstack([directions, padding])
    return directions / np.sqrt(np.square(directions).sum(axis=1).mean())


def filter_label_noise(
    dataset: Dataset, counts: Array, context: ExecutionContext
) -> tuple[Dataset, float]:
    """Return enough rows to initialize `counts` prototypes, and the fraction removed as noisy.

    A class that would lose half of its rows is rare or overlaps others, so it keeps all of them.
    """
    sample_fraction = max(_INITIALIZATION_ROWS, _ROWS_PER_PROTOTYPE * counts.sum()) / dataset.n_rows
    if sample_fraction < 1:
        class_samples = [
            rows[
                subsample_evenly(
                    len(rows),
                    max(int(sample_fraction * len(rows)), _NOISE_FILTER_NEIGHBORS * count),
                )
            ]
            for rows, count in zip(dataset.get_stratum_indices(), counts, strict=True)
        ]
        dataset = dataset.select_rows(np.sort(np.concatenate(class_samples)))
    if dataset.n_rows <= _NOISE_FILTER_NEIGHBORS:
        return dataset, 0.0
    neighbors = Index(dataset.X).search_excluding_self(
        np.arange(dataset.n_rows), _NOISE_FILTER_NEIGHBORS, context.n_jobs
    )
    votes = np.sort(dataset.y[neighbors], axis=1)
    # A class with a majority of the sorted votes includes the middle one.
    n_majority_votes = (votes == votes[:, [_NOISE_FILTER_NEIGHBORS // 2]]).sum(axis=1)
    is_noisy = (2 * n_majority_votes > _NOISE_FILTER_NEIGHBORS) & (
        (votes == dataset.y[:, None]).sum(axis=1) <= 1
    )
    class_sizes = dataset.get_stratum_sizes()
    n_remaining = class_sizes - np.bincount(dataset.y[is_noisy], minlength=dataset.n_classes)
    is_noisy &= (n_remaining >= np.maximum(counts, class_sizes / 2))[dataset.y]
    return dataset.select_rows(np.flatnonzero(~is_noisy)), float(is_noisy.mean())
