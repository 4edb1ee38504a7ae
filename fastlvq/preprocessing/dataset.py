"""Validated rows with their target, weights and groups."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fastlvq.kernels.runtime.arrays import as_readonly_contiguous
from fastlvq.kernels.runtime.jit import Array
from fastlvq.parallel.row_ranges import gather_rows
from fastlvq.preprocessing.continuous import ContinuousTarget
from fastlvq.preprocessing.subsampling import subsample_evenly
from fastlvq.preprocessing.targets import ClassTarget, Target


@dataclass(frozen=True, eq=False)
class Dataset:
    """Validated rows, in the form that kernels take.

    Attributes
    ----------
    X : ndarray of shape (n, coordinates)
    n_bounds : int
        The number of coordinates per feature: 1 for points, 2 for intervals.
    target : Target or None
        None for a clusterer.
    weights : ndarray of shape (n,) or None
        None if all rows have the same weight.
    groups : ndarray of shape (n,) or None
        The group index of each row, if the user passed ``groups``.
    """

    X: Array
    n_bounds: int
    target: Target | None
    weights: Array | None = None
    groups: Array | None = None

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return len(self.X)

    @property
    def class_target(self) -> ClassTarget:
        """The target of a classifier."""
        assert isinstance(self.target, ClassTarget)
        return self.target

    @property
    def continuous_target(self) -> ContinuousTarget:
        """The target of a regressor."""
        assert isinstance(self.target, ContinuousTarget)
        return self.target

    @property
    def y(self) -> Array:
        """The class index of each row."""
        return self.class_target.indices

    @property
    def classes(self) -> Array:
        """The sorted labels. A subset of the rows may lack some."""
        return self.class_target.classes

    @property
    def n_classes(self) -> int:
        """The number of classes, including any that have no row in this dataset."""
        return len(self.classes)

    @cached_property
    def strata(self) -> Array:
        """The stratum index of each row. Rows without a target form one stratum."""
        if self.target is None:
            return as_readonly_contiguous(np.zeros(self.n_rows, np.intp))
        return self.target.strata

    @property
    def n_strata(self) -> int:
        """The number of strata, which for a classifier are its classes."""
        return 1 if self.target is None else self.target.n_strata

    @property
    def n_features(self) -> int:
        """The number of features."""
        return self.X.shape[1] // self.n_bounds

    def get_stratum_sizes(self) -> Array:
        """Return the number of rows in each stratum."""
        return self._stratum_sizes.copy()

    @cached_property
    def _stratum_sizes(self) -> Array:
        return np.bincount(self.strata, minlength=self.n_strata)

    def get_row_weights(self) -> Array:
        """Return the weight of each row; all ones if `weights` is None."""
        return np.ones(self.n_rows) if self.weights is None else self.weights

    def get_relative_weights(self) -> Array:
        """Return the weight of each row, divided by the mean weight."""
        weights = self.get_row_weights()
        return weights / weights.mean()

    def select_rows(self, rows: Array, n_jobs: int | None = 1) -> Self:
        """Return a copy of the rows with the indices `rows`."""
        return self._make_subset(as_readonly_contiguous(gather_rows(self.X, rows, n_jobs)), rows)

    def slice_rows(self, row_range: slice) -> Self:
        """Return a view of the rows in `row_range`."""
        return self._make_subset(self.X[row_range], row_range)

    def _make_subset(self, X: Array, rows: Array | slice) -> Self:
        weights, groups = (
            None if array is None else array[rows] for array in (self.weights, self.groups)
        )
        target = self.target and self.target.select_rows(rows)
        return type(self)(X, self.n_bounds, target, weights, groups)

    def subsample(self, max_rows: int, rng: np.random.Generator) -> Self:
        """Return `max_rows` random rows, or all rows if there are no more than that."""
        if self.n_rows <= max_rows:
            return self
        return self.select_rows(rng.choice(self.n_rows, max_rows, replace=False))

    def subsample_evenly(self, max_rows: int) -> Self:
        """Return up to `max_rows` evenly distributed rows, without drawing random numbers."""
        rows = subsample_evenly(self.n_rows, max_rows)
        return self if isinstance(rows, slice) else self.select_rows(rows)

    def sample_strata(self, rates: Array, rng: np.random.Generator) -> Self:
        """Keep each row of stratum k with probability ``rates[k]``; weights restore the priors."""
        sample = self.select_rows(np.flatnonzero(rng.random(self.n_rows) < rates[self.strata]))
        if rates.min() == rates.max():
            return sample
        row_rates = rates.clip(max=1)[sample.strata]
        return replace(sample, weights=sample.get_row_weights() * (row_rates.min() / row_rates))

    def compute_class_priors(self) -> Array:
        """Return each class's fraction of the total weight."""
        class_weights = np.bincount(self.y, self.weights, self.n_classes)
        return class_weights / class_weights.sum()

    def get_stratum_indices(self) -> list[Array]:
        """Return the row indices of each stratum, in ascending order."""
        return group_indices_by_class(self.strata, self.n_strata)

    def make_row_sampler(self, rng: np.random.Generator) -> Callable[[int], Array]:
        """Return a function that samples row indices with replacement, in proportion to weight."""
        if self.weights is None:
            return lambda size: rng.integers(self.n_rows, size=size)
        cumulative = np.cumsum(self.weights)
        return lambda size: np.searchsorted(
            cumulative[:-1], rng.random(size) * cumulative[-1], "right"
        )

    def make_tempered_sampler(
        self, exponent: float, rng: np.random.Generator
    ) -> Callable[[int], Array]:
        """Return `make_row_sampler` for class priors that are raised to `exponent`."""
        priors = self.compute_class_priors()
        if self.weights is not None:
            return replace(
                self, weights=self.weights * priors[self.y] ** (exponent - 1)
            ).make_row_sampler(rng)
        # Interpolating over the classes is several times faster than a search over the rows.
        order, edges = (
            np.concatenate(self.get_stratum_indices()),
            np.append(0, self._stratum_sizes.cumsum()),
        )
        cumulative = np.append(0, np.cumsum(priors**exponent))
        return lambda size: order.take(
            np.interp(rng.random(size) * cumulative[-1], cumulative, edges).astype(np.intp),
            mode="clip",
        )


def group_indices_by_class(y: Array, n_classes: int) -> list[Array]:
    """Return the indices in `y` of each class, in ascending order."""
    # NumPy sorts narrow integer types in linear time.
    order = np.argsort(y.astype(np.min_scalar_type(n_classes)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(y, minlength=n_classes))[:-1])


def assign_stratified_folds(y: Array, n_folds: int, rng: np.random.Generator) -> Array:
    """Return a random fold index for each row, distributing each class evenly over the folds."""
    # Narrow integer types stay in the cache during the gather and the scatter.
    permutation, narrow_y = rng.permutation(len(y)), y.astype(np.min_scalar_type(y.max()))
    fold_cycle = np.arange(n_folds, dtype=np.min_scalar_type(-n_folds))
    fold_indices = np.empty(len(y), fold_cycle.dtype)
    rows_by_class = permutation.take(np.argsort(narrow_y.take(permutation), kind="stable"))
    fold_indices[rows_by_class] = np.tile(fold_cycle, len(y) // n_folds + 1)[: len(y)]
    return fold_indices.astype(np.intp)
