"""Ridge regression on the coordinates and on ramps of them, from which a mixture starts."""

from typing import Any, NamedTuple

import numpy as np

from fastlvq.kernels.regression.mixture import RAMP_COORDINATE, RAMP_SLOPE, RAMP_START
from fastlvq.kernels.runtime.jit import Array
from fastlvq.model_selection.splits import RowFold
from fastlvq.parallel.row_ranges import map_row_ranges, sum_row_ranges
from fastlvq.parallel.thread_pool import map_tasks
from fastlvq.preprocessing.dataset import Dataset
from fastlvq.preprocessing.subsampling import subsample_evenly

# A coordinate's ramps span equal fractions of its rows. Ridge on them is a random-walk prior.
_RAMPS_PER_COORDINATE, _MAX_RAMPS = 32, 384
_RAMP_SCALES = 0.3, 1.0, 3.0  # their prior relative to that of the coordinates; the best is kept
_QUANTILE_ROWS, _EFFECT_ROWS = 4096, 300
_PENALTIES = 10.0 ** np.arange(6, -7.5, -0.5)  # in units of rows; the strongest first
_BLAS_COST = 2  # of one multiplication, in cost units


class AdditiveModel(NamedTuple):
    """`coefficients` for a constant, the coordinates and the `ramps`, by output."""

    ramps: Array
    coefficients: Array

    def predict(self, X: Array) -> Array:
        """Return the outputs for the rows `X`."""
        return np.concatenate(
            map_row_ranges(
                lambda rows: _make_design(X[rows], self.ramps) @ self.coefficients,
                len(X),
                _BLAS_COST * len(self.coefficients) ** 2,
                1,
            )
        )

    def measure_effects(self, X: Array) -> Array:
        """Return the standard deviation over the rows `X` of each coordinate's terms."""
        X, n_coordinates = X[subsample_evenly(len(X), _EFFECT_ROWS)], X.shape[1]
        design, variances = _make_design(X, self.ramps)[:, 1:], np.zeros(n_coordinates)
        coordinates = self.ramps[:, RAMP_COORDINATE].astype(np.intp)
        for coefficients in self.coefficients[1:].T:
            terms = (design * coefficients).T
            np.add.at(terms, coordinates, terms[n_coordinates:].copy())
            variances += terms[:n_coordinates].var(axis=1)
        return np.sqrt(variances)


def make_ramps(X: Array) -> Array:
    """Return the first three columns of `LocalMixture.ramps`, for coordinates that vary enough."""
    values = np.sort(X[subsample_evenly(len(X), _QUANTILE_ROWS)], axis=0)
    coordinates = np.flatnonzero(np.count_nonzero(np.diff(values, axis=0), axis=0) > 1)
    count = min(_RAMPS_PER_COORDINATE, _MAX_RAMPS // max(len(coordinates), 1))
    ramps: list[tuple[Any, ...]] = []
    for j in coordinates if count > 1 else ():
        knots = np.unique(values[np.linspace(0, len(values) - 1, count + 1).astype(np.intp), j])
        ramps += zip([j] * (len(knots) - 1), knots[:-1], 1 / np.diff(knots), strict=True)
    return np.array(ramps).reshape(-1, 3)


def _make_design(X: Array, ramps: Array) -> Array:
    heights = X[:, ramps[:, RAMP_COORDINATE].astype(np.intp)] - ramps[:, RAMP_START]
    return np.column_stack([np.ones(len(X)), X, (heights * ramps[:, RAMP_SLOPE]).clip(0, 1)])


def _list_priors(covariances: Array, n_ramps: int) -> list[Array]:
    """Return candidates for the prior standard deviations of the coefficients but the constant."""
    is_ramp = np.arange(len(covariances)) >= len(covariances) - n_ramps
    if n_ramps:
        return [np.where(is_ramp, scale, 1) for scale in _RAMP_SCALES]
    # The second suits a target that depends on few of many coordinates.
    squares = np.square(covariances).sum(axis=1)
    return [np.ones(len(squares)), squares / (squares.max() or 1)]


def _solve_ridge_path(gram: Array, right_side: Array) -> Array:
    """Return the solution for `gram` plus each of `_PENALTIES` on its diagonal."""
    variances, axes = np.linalg.eigh(gram)
    return axes @ (axes.T @ right_side / (variances.clip(0) + _PENALTIES[:, None])[:, :, None])


def _add_constants(slopes: Array, means: Array) -> Array:
    """Prepend the constants, given the `means` of the terms and then of the outputs."""
    constants = means[slopes.shape[1] :] - means[: slopes.shape[1]] @ slopes
    return np.concatenate([constants[:, None], slopes], axis=1)


def _solve_from_moments(moments: Array, n_ramps: int) -> Array:
    """Return the coefficients for each prior and penalty, from the result of `_sum_moments`."""
    means = moments[0, 1:] / moments[0, 0]
    scatter = moments[1:, 1:] - np.outer(moments[1:, 0], means)
    gram, products = np.hsplit(scatter, [len(scatter)])
    paths = [
        scales[:, None]
        * _solve_ridge_path(gram * np.outer(scales, scales), scales[:, None] * products)
        for scales in _list_priors(products, n_ramps)
    ]
    return _add_constants(np.concatenate(paths), means)


def _solve_from_rows(dataset: Dataset, rows: Array, ramps: Array) -> Array:
    """Return the result of `_solve_from_moments` by the dual problem, for few, wide `rows`."""
    weights = dataset.get_relative_weights()[rows]
    design, outputs = _make_design(dataset.X[rows], ramps), dataset.continuous_target.outputs[rows]
    values = np.hstack([design[:, 1:], outputs])
    means = np.average(values, axis=0, weights=weights)
    design, outputs = np.hsplit((values - means) * np.sqrt(weights)[:, None], [-outputs.shape[1]])
    paths = []
    for scales in _list_priors(design.T @ outputs, len(ramps)):
        scaled = design * scales
        paths.append((scaled * scales).T @ _solve_ridge_path(scaled @ scaled.T, outputs))
    return _add_constants(np.concatenate(paths), means)


def _sum_moments(dataset: Dataset, rows: Array, ramps: Array) -> Array:
    """Return the weighted products of the terms with the terms and the outputs, over `rows`."""
    factors, outputs = np.sqrt(dataset.get_relative_weights()), dataset.continuous_target.outputs

    def sum_range(row_range: slice) -> Array:
        indices = rows[row_range]
        design = _make_design(dataset.X[indices], ramps) * factors[indices, None]
        return np.hstack(
            [design.T @ design, design.T @ (outputs[indices] * factors[indices, None])]
        )

    n_terms = 1 + dataset.X.shape[1] + len(ramps)
    return sum_row_ranges(sum_range, len(rows), _BLAS_COST * n_terms**2, 1, n_requested=1)


def fit_additive_models(
    dataset: Dataset, ramps: Array, folds: list[RowFold], n_threads: int
) -> tuple[list[AdditiveModel], float]:
    """Return a model for each fold with the best prior and penalty, and its validation loss."""
    all_rows = np.arange(dataset.n_rows)
    is_wide = dataset.X.shape[1] + len(ramps) > dataset.n_rows
    total = None if is_wide else _sum_moments(dataset, all_rows, ramps)

    def fit_fold(fold: RowFold) -> tuple[Array, Array]:
        if total is None:
            path = _solve_from_rows(dataset, fold.train, ramps)
        else:
            held_out = _sum_moments(dataset, np.delete(all_rows, fold.train), ramps)
            path = _solve_from_moments(total - held_out, len(ramps))
        design, weights = _make_design(fold.test.X, ramps), fold.test.get_row_weights()
        target = fold.test.continuous_target
        return path, np.array(
            [weights @ target.compute_row_losses(design @ option) for option in path]
        )

    paths, fold_losses = zip(*map_tasks(fit_fold, folds, n_threads), strict=True)
    losses = np.sum(fold_losses, axis=0)
    return [AdditiveModel(ramps, path[losses.argmin()]) for path in paths], float(losses.min())
